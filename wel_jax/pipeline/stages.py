"""A run: its stages in order. Each returns a value, and only the last writes the results."""

import dataclasses
import logging
import time
from collections.abc import Sequence

import numpy as np

from wel_jax import method
from wel_jax.annotations import Annotations
from wel_jax.config.groups import TRUNK, GroupPlan
from wel_jax.config.plan import Plan
from wel_jax.ensemble.audience import Audience
from wel_jax.ensemble.familiarity import fit_familiarity
from wel_jax.ensemble.manifest import Manifest
from wel_jax.ensemble.readout import Readout, read_out
from wel_jax.ensemble.weighting import fit_readout
from wel_jax.evaluation.acceptance import fit_acceptance
from wel_jax.evaluation.machines import given_machines
from wel_jax.evaluation.scores import Prediction
from wel_jax.evaluation.thresholds import fit_thresholds, labels_to_catch
from wel_jax.machines.evidence import fit_evidence
from wel_jax.machines.teaching import with_taught_members
from wel_jax.members.groups import group_data, group_settings, train_groups
from wel_jax.members.kinds import GroupData
from wel_jax.members.trained import TrainedGroup
from wel_jax.members.views import View
from wel_jax.pipeline import few_items
from wel_jax.pipeline.dry_runs import dry_run_search
from wel_jax.pipeline.experiment import Experiment
from wel_jax.pipeline.people import fit_people, viewpoints_by_split
from wel_jax.pipeline.results import OUTPUTS, RunResult, save_result
from wel_jax.report.summary import summarise
from wel_jax.runtime.reuse import reused
from wel_jax.stack import Stack
from wel_jax.storage.record import Settings
from wel_jax.storage.run_folder import Claim

log = logging.getLogger(__name__)


def run(experiment: Experiment) -> RunResult:
    """Train, weight, score and save an ensemble, reusing the members that the folder has."""
    started = time.perf_counter()

    # 1. Refuse what would otherwise fail after hours of training.
    experiment = checked(experiment)
    plan, data = experiment.plan, experiment.data

    # 2. The method: views, members, their stack, and any search for their weights.
    training = Training(experiment, "run", plan.groups, OUTPUTS)
    learned = method.weak_ensemble_learning(plan, data, training.train)
    folder = training.claim.folder

    # 3. Calibrate the ensemble, learn which texts it knows, and choose any thresholds.
    manifest = _fit_model(plan, data, learned)
    what_is_learned = plan.data, plan.machines, tuple(group.folds for group in plan.groups)
    familiarity = reused("familiarity", what_is_learned, lambda: fit_familiarity(data))
    dev = learned.stack.splits["dev"]
    dev_probs = read_out(dev.distributions, manifest.readout)
    unfamiliar = {
        name: familiarity.is_unfamiliar(data.part(name).texts) for name in learned.stack.splits
    }
    # A promise must hold both from the text alone and given machines' labels.
    given = given_machines(dev_probs, data.part("dev"), manifest)
    ways = [dev_probs, given.probs] if given else [dev_probs]
    labels = labels_to_catch(plan.threshold, data.part("dev"))
    thresholds = fit_thresholds(plan.threshold, labels, ways, dev)
    manifest = dataclasses.replace(manifest, thresholds=thresholds)
    acceptance = fit_acceptance(plan.threshold, manifest, ways, dev, unfamiliar["dev"])
    manifest = dataclasses.replace(manifest, acceptance=acceptance)

    # 4. Learn how each annotator differs from the crowd.
    splits = list(learned.stack.splits)
    viewpoints = folder.on_its_host(viewpoints_by_split, folder, manifest, data, splits)
    people, people_facts = folder.on_its_host(
        fit_people, plan.annotators, data, experiment.roster, dev_probs, viewpoints["dev"]
    )
    judges = {
        name: Audience.of_judgements(people, data.part(name), viewpoints[name])
        for name in splits
        if people
    }

    # 5. Score.
    single = single_stack(learned.groups[0], data)
    rivals = _without_machines(plan, data, learned)
    report = summarise(
        plan, data, learned.stack, single, manifest, judges, people_facts, rivals, unfamiliar
    )
    seconds = folder.seconds_so_far() + time.perf_counter() - started
    report = dataclasses.replace(report, seconds=round(seconds, 1))

    # 6. Save. A replacement takes the place of the earlier run only once all of it is there.
    result = RunResult(manifest, people, familiarity, learned.stack, report)
    save_result(folder, result, data, experiment.checks, viewpoints[report.last_split])
    training.claim.finish()
    return result


def checked(experiment: Experiment) -> Experiment:
    """Suit the members to the data, and refuse what would fail only after the training."""
    plan = few_items.suited_to(experiment.plan, experiment.data)
    plan, data = with_taught_members(plan, experiment.data)
    dry_run_search(plan, data)
    labels_to_catch(plan.threshold, data.part("dev"))
    return dataclasses.replace(experiment, plan=plan, data=data)


class Training:
    """Trains groups of members in an experiment's folder.

    The folder is claimed once the views are known, since its work depends on them.

    Args:
        experiment: The data and the folder.
        command: The command's name in the folder's record.
        groups: The groups to train.
        outputs: The other names that the command will write.
    """

    claim: Claim
    """Where the members are. It is set by `train`, and the caller finishes it."""

    def __init__(
        self,
        experiment: Experiment,
        command: str,
        groups: Sequence[GroupPlan],
        outputs: Sequence[str],
    ) -> None:
        """Keep the arguments. Nothing is checked or written until `train` is called."""
        self._experiment = experiment
        self._command = command
        self._groups = groups
        self._outputs = outputs

    def train(self, views_by_group: Sequence[Sequence[View]]) -> list[TrainedGroup]:
        """Train the members that the folder lacks, each on its view, and return every group."""
        inputs = self.claim_for(views_by_group)
        return train_groups(self.claim, self._groups, inputs, self._experiment.data)

    def claim_for(self, views_by_group: Sequence[Sequence[View]]) -> list[GroupData]:
        """Set `claim`, and return what each group learns from. Nothing is written.

        A folder whose work was made with other settings is refused.
        """
        data = self._experiment.data
        inputs = [
            group_data(group, views, data) for group, views in zip(self._groups, views_by_group)
        ]
        settings: dict[str, object] = {}
        for group, group_inputs in zip(self._groups, inputs):
            settings.update(group_settings(group, group_inputs))
        self.claim = self._experiment.claim(self._command, settings, self._outputs)
        return inputs


def settings_of(group: GroupPlan, data: Annotations) -> Settings:
    """Return all that a group's saved members would depend on, if it were trained on this data."""
    return group_settings(group, group_data(group, method.draw_views(group, data), data))


def single_stack(group: TrainedGroup, data: Annotations) -> Stack:
    """Return the stack of one model alone: a group's trunk, or its first member."""
    return Stack.of(group.single_logits[None], members=(TRUNK,), data=data)


def _fit_model(plan: Plan, data: Annotations, learned: method.Learned) -> Manifest:
    """Fit the ensemble's weights, its calibration and machines' evidence, as its manifest."""
    log.info("Weights: %s.", plan.readout.method)
    readout = _fit_readout(plan, learned)
    entries = tuple(group.entry for group in learned.groups)
    prior = data.part("train").prior
    evidence = None
    tuning_items = method.items_to_tune_on(learned.groups, data)
    if tuning_items.machines:
        probs = read_out(learned.tuning_stack.splits["dev"].distributions, readout)
        evidence = fit_evidence(probs, tuning_items.machines, tuning_items.distributions, data.task)
    return Manifest(data.task, data.fields, entries, readout, prior, machines=evidence)


def _fit_readout(plan: Plan, learned: method.Learned) -> Readout:
    """Fit the weights and the calibration of some trained groups, on people's labels."""
    group_sizes = [len(group.entry.members) for group in learned.groups]
    group_of_member = np.repeat(np.arange(len(group_sizes)), group_sizes)
    return fit_readout(learned.tuning_stack, group_of_member, plan.readout, learned.weights)


def _without_machines(
    plan: Plan, data: Annotations, learned: method.Learned
) -> dict[str, Prediction] | None:
    """Return, by split, what the ensemble would predict without the members that machines taught.

    The result is None if it has none.
    """
    pairs = zip(plan.groups, learned.groups)
    of_people = [trained for group, trained in pairs if not group.is_taught_by_machines]
    if len(of_people) == len(learned.groups):
        return None
    plan = dataclasses.replace(plan, search=dataclasses.replace(plan.search, weights=()))
    alone = method.weigh_members(of_people, plan, data)
    readout = _fit_readout(plan, alone)
    return {
        name: Prediction(read_out(split.distributions, readout), readout.weights)
        for name, split in alone.stack.splits.items()
    }
