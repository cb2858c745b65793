"""A run: its stages in order, each skipped as far as its result is on disk."""

import contextlib
import logging
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.config.groups import MAIN, GroupPlan, most_members
from wel_jax.config.plan import Plan
from wel_jax.ensemble.manifest import MANIFEST, Manifest
from wel_jax.ensemble.people import PEOPLE, People
from wel_jax.ensemble.readout import read_out
from wel_jax.ensemble.weighting import choose_method, fit_readout
from wel_jax.errors import WelError
from wel_jax.evaluation.leaks import count_leaks
from wel_jax.evaluation.thresholds import fit_thresholds, labels_to_catch
from wel_jax.members.curves import event_file
from wel_jax.members.folds import learned_from
from wel_jax.members.kinds import Entry, find_kind
from wel_jax.pipeline.experiment import Experiment
from wel_jax.pipeline.people import fit_people
from wel_jax.pipeline.stacking import SINGLE, STACK, stack_members, to_weight_on
from wel_jax.report import publish
from wel_jax.report.summary import summarise
from wel_jax.runtime import hosts
from wel_jax.runtime.claim import claimed
from wel_jax.runtime.workdir import Workdir
from wel_jax.search import evolution
from wel_jax.search.objective import SplitArrays, check_terms, resolve
from wel_jax.stack import Split, Stack
from wel_jax.storage import migrate
from wel_jax.storage.texts import TEXTS, RunTexts

log = logging.getLogger(__name__)


def run(experiment: Experiment) -> dict[str, Any]:
    """Train, stack, weight, score and save. Give the content of `report.json`."""
    started, plan, data = time.perf_counter(), experiment.plan, experiment.data

    # 1. Refuse what would otherwise fail after hours of training.
    rehearse_losses(plan, data)
    method, reason = choose_method(plan)
    wanted = labels_to_catch(plan.threshold, data.part("dev"))

    # 2. Train the members, and stack their logits on dev and test.
    outputs = TEXTS, PEOPLE, MANIFEST, *publish.OUTPUTS
    with trained(experiment, "run", plan.groups, outputs) as (workdir, groups, stack, single):
        # 3. Fit the weights, the calibration and any thresholds on dev.
        log.info("Weights: %s, because %s.", method, reason)
        numbers = np.repeat(np.arange(len(groups)), [len(group["members"]) for group in groups])
        held_out = hosts.on_leader(to_weight_on, workdir.path, groups, stack, data)
        readout = fit_readout(held_out, numbers, method, plan)
        dev_probs = read_out(stack.splits["dev"].probs, readout)
        thresholds = fit_thresholds(
            plan.threshold, wanted, [dev_probs], stack.targets("dev"), data.classes
        )
        names, prior = (data.classes, data.values, data.fields), data.part("train").prior
        manifest = Manifest(*names, groups, readout, prior, thresholds)

        # 4. Learn how each annotator differs from the crowd.
        fitted = hosts.on_leader(fit_people, plan.annotators, data, experiment.roster, dev_probs)
        people, facts = fitted

        # 5. Score.
        seconds = publish.seconds_before(workdir) + time.perf_counter() - started
        report = summarise(plan, data, stack, single, manifest, people)
        report["readout"] |= {"method": method, "reason": reason}
        report |= {"seconds": round(seconds, 1), "leaks": _leaks(plan, data), "annotators": facts}

        # 6. Save the model, and then the report.
        hosts.on_leader(_save, workdir, manifest, RunTexts.of(data), people)
        hosts.on_leader(_log_scores, workdir, report)
        results = report, manifest, people, stack, data, experiment.checks
        hosts.on_leader(publish.publish, workdir, *results)
    return report


@contextlib.contextmanager
def trained(
    experiment: Experiment, command: str, groups: Sequence[GroupPlan], outputs: Sequence[str] = ()
) -> Iterator[tuple[Workdir, tuple[Entry, ...], Stack, Stack]]:
    """Train what the folder lacks of these groups, and yield where they are and their stack.

    The main encoder's own stack comes last. With `overwrite` they replace the folder's earlier
    work only if the block succeeds too. `outputs` are the names that the block will write.
    """
    data = experiment.data
    claim = experiment.claim(command, group_settings(groups, data), [STACK, SINGLE, *outputs])
    # Every group is prepared before any is trained, since that is where a mistake shows.
    trainers = []
    for group in groups:
        folder = None if claim.fresh else claim.workdir.path / "members" / group.name
        trainers.append(
            find_kind(group.members.kind).prepare(group, *learned_from(group, data), folder)
        )
    with claimed(claim) as workdir:
        entries = []
        for group in groups:
            entry: Any = {"kind": group.members.kind, "folder": f"members/{group.name}"}
            entry |= {"folds": group.members.folds} if group.members.folds else {}
            entries.append({**entry, **trainers.pop(0)(workdir.inside(entry["folder"]))})
        stacks = hosts.on_leader(stack_members, workdir, entries, data)
        yield workdir, tuple(entries), *stacks


def without_folds(plan: Plan, command: str) -> Plan:
    """The plan for a command that scores on dev, and so cannot train on it."""
    if plan.groups[0].members.folds and "members.folds" in plan.groups[0].chosen:
        raise WelError(f"wel {command} does not train on dev. Leave out members.folds.")
    return plan.changed({"members.folds": 0}) if plan.groups[0].members.folds else plan


def group_settings(groups: Sequence[GroupPlan], data: Annotations) -> dict[str, Any]:
    """The config keys that these groups' saved members depend on."""
    settings: dict[str, Any] = {}
    for group in groups:
        prefix, kind = "" if group.name == MAIN else f"groups.{group.name}.", group.members.kind
        train, _ = learned_from(group, data)
        own = {"members.kind": kind, **find_kind(kind).settings(group, train)}
        settings |= {prefix + key: value for key, value in own.items()}
    return settings


def rehearse_losses(plan: Plan, data: Annotations) -> None:
    """Try the joint loss on a stack of the class prior, so that a faulty term is named at once.

    A user's search strategy is tried too.
    """
    evolution.rehearse(plan.search.optimiser, plan.search.population, most_members(plan.groups))
    dev, count = data.part("dev"), plan.groups[0].members.count
    logits = np.tile(np.log(data.part("train").soft.mean(0) + 1e-6), (count, len(dev), 1))
    logits += np.random.default_rng(0).normal(size=logits.shape)
    stack = Stack({"dev": Split.of(logits, dev)}, (), data.classes, data.values)
    names = [name for name, coef in plan.loss.items() if coef or name in plan.terms]
    check_terms(resolve(names, plan.terms, data.values is not None), SplitArrays.of(stack, "dev"))


def _leaks(plan: Plan, data: Annotations) -> dict[str, dict[str, int]]:
    """Count what dev and test share with what the model learned from."""
    trains_on_dev = any(group.members.folds for group in plan.groups)
    by_split = count_leaks(data, trains_on_dev)
    return {split: leaks._asdict() for split, leaks in by_split.items()}


def _save(workdir: Workdir, manifest: Manifest, texts: RunTexts, people: People | None) -> None:
    workdir.remove([publish.REPORT])  # It marks a finished run.
    with workdir.writing(TEXTS) as path:
        texts.save(path)
    workdir.remove([migrate.TEXT_HASHES])
    if people is None:
        workdir.remove([PEOPLE])
    else:
        with workdir.writing(PEOPLE) as path:
            people.save(path)
    workdir.write_json(MANIFEST, manifest.as_json())


def _log_scores(workdir: Workdir, report: dict[str, Any]) -> None:
    scores = report["results"]["wel"]
    with event_file(workdir, "curves") as add:
        add(0, {f"ensemble/{x}_{name}": scores[x][name] for x in scores for name in scores[x]})
