"""Searching the hyperparameters of the encoder, or of the members on a shared trunk."""

import dataclasses
import itertools
import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import optuna
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import TrialState

from wel_jax.annotations import Annotations
from wel_jax.config.groups import PAPERS_COUNT, TRUNK, GroupPlan, TrainPlan, ViewPart
from wel_jax.config.plan import Plan
from wel_jax.errors import WelError
from wel_jax.evaluation.scores import averaging, score
from wel_jax.losses import TERMS, Loss, sign
from wel_jax.members import forward, loop, optimisers
from wel_jax.members.inputs import TrainInputs, for_whole_encoder
from wel_jax.members.loop import Member
from wel_jax.members.recipes import with_recipe
from wel_jax.members.saving import how_many_at_once, make_members, memory_advice
from wel_jax.members.trunk import train_trunk, trunk_member
from wel_jax.members.views import draw
from wel_jax.models.hub import load_pretrained
from wel_jax.models.layers import Compute, Params
from wel_jax.pipeline import stages
from wel_jax.pipeline.experiment import Experiment
from wel_jax.report.tables import Table, save_csv
from wel_jax.runtime import fingerprints, sharding
from wel_jax.runtime.progress import progress_bar
from wel_jax.stack import targets_of
from wel_jax.storage.group_folder import GroupFolder
from wel_jax.storage.record import Settings

log = logging.getLogger(__name__)

_TABLE, _JOURNAL = "trials.csv", "trials.log"
_ENCODER_KEYS = ("learning_rate", "epochs", "warmup", "batch_size")
"""The keys of the `train` section that tuning the encoder searches."""
_ENDED = (TrialState.COMPLETE, TrialState.PRUNED)


class Trial(NamedTuple):
    """One setting that was tried."""

    values: Mapping[str, float]
    """By the config's dotted keys."""
    dev_loss: float | None
    """The joint loss on dev, or None for a trial that was pruned."""
    deviation: float | None = None
    """Its standard deviation, where several seeds were trained."""


class _Tuning(NamedTuple):
    """What every trial works with."""

    plan: Plan
    group: GroupPlan
    whole: TrainInputs
    """What a whole encoder trains on."""
    train: Annotations
    dev: Annotations


def tune(experiment: Experiment) -> list[Trial]:
    """Run the trials that the folder lacks, on train and dev alone, and save and return all."""
    plan, data = experiment.plan, experiment.data
    if not plan.values["members.count"]:
        plan = plan.changed({"members.count": PAPERS_COUNT})
    stages.dry_run_search(plan, data)
    settings = _settings(plan, data)
    claim = experiment.claim(f"tune {plan.tune.target}", settings, [_TABLE, _JOURNAL])
    pretrained = load_pretrained(settings["encoder.name"])
    group = with_recipe(plan.groups[0], pretrained.architecture)
    train, dev = data.part("train"), data.part("dev")
    tuning = _Tuning(plan, group, for_whole_encoder(pretrained, group, train, dev), train, dev)
    with claim as folder, memory_advice():
        if plan.tune.target == "members":
            trials = _tune_members(tuning, GroupFolder.of(folder, group.name))
        else:
            with folder.writing(_JOURNAL) as journal:
                trials = _tune_encoder(tuning, journal)
        table = trials_table(trials, plan)
        save_csv(folder, _TABLE, table.header, table.rows)
    return trials


def trials_table(trials: list[Trial], plan: Plan) -> Table:
    """Return a row for each trial, with its values and its loss on dev."""
    if plan.tune.target == "members":
        rows = [[*trial.values.values(), trial.deviation, trial.dev_loss] for trial in trials]
        return Table([*trials[0].values, "deviation", "dev_loss"], rows)
    rows = [[*trial.values.values(), trial.dev_loss] for trial in trials]
    return Table([*trials[0].values, "dev_loss"], rows)


def _settings(plan: Plan, data: Annotations) -> Settings:
    """Return the settings that saved trials depend on.

    A user's optimiser that ignores one of the hyperparameters to be tuned is refused here.
    """
    group = plan.groups[0]
    settings = dict(stages.settings_of(group, data))
    if plan.tune.target == "members":
        optimisers.fingerprint(group.train, ["members.learning_rate", "members.weight_decay"])
        return settings
    optimisers.fingerprint(group.train, ["train.learning_rate", "train.warmup"])
    for key in _ENCODER_KEYS:
        del settings[f"train.{key}"]
        settings[f"tune.{key}"] = list(getattr(plan.tune, key))
    for name, coefficient in plan.loss.items():
        settings[f"loss.{name}"] = coefficient
    for name, term in plan.terms.items():
        settings[f"terms.{name}"] = _term_fingerprint(term, data.part("dev"))
    return settings


def _term_fingerprint(term: Loss, dev: Annotations) -> Mapping[str, object]:
    """Return a record of what a user's loss term computes, to tell later whether it has changed.

    The term is run on seeded random predictions for dev's first question.
    """
    first = dev.questions[0]
    probs = np.random.default_rng(0).dirichlet(np.ones(len(first.classes)), len(dev))
    targets = targets_of(first).question(0)._replace(has_majority=None)
    weights = np.ones(1)
    # The wrapper is new, so that JAX traces the term again with its present constants.
    return fingerprints.of_function(
        term, lambda *arguments: term(*arguments), probs, targets, weights
    )


def _dev_losses(tuning: _Tuning, inputs: TrainInputs, params: Params) -> list[float]:
    """Return each member's joint loss on dev, from their parameters with a leading axis of members.

    It is computed in float32. Each is scored alone, so the term `l2` on the weights is left out.
    """
    plan = tuning.plan
    all_terms = {**TERMS, **plan.terms}
    terms = {name: all_terms[name] for name in plan.loss if plan.loss[name] and name != "l2"}
    mesh = sharding.mesh_for(len(params["head"]["bias"]))
    run_members = forward.bind(inputs.encoder.clone(compute=Compute()), params, mesh)
    logits = forward.logits(run_members, inputs.dev, mesh)
    losses = []
    for probs in tuning.dev.task.predicted(logits):
        scores = score(averaging(probs[None]), targets_of(tuning.dev), terms)
        losses.append(sum(sign(name) * plan.loss[name] * scores[name] for name in terms))
    return losses


def _first_member(view: ViewPart, seed: int, plan: TrainPlan, train: Annotations) -> Member:
    """Return member number 0 of those that this kind of view gives for a seed, ready to train."""
    return make_members(draw(view, train, count=1, seed=seed), seed, plan, train)[0]


def _tune_encoder(tuning: _Tuning, journal: Path) -> list[Trial]:
    """Train one model per trial with Optuna, and prune those behind the others' median.

    That is Appendix B of Huang et al. (2025). The journal keeps the trials, so a search resumes.
    """
    plan = tuning.plan
    study = _open_study(journal)
    for number in range(len(study.get_trials(states=_ENDED)), plan.tune.trials):
        # A seed per trial makes a resumed search draw what an unbroken one would.
        seed = int(np.random.SeedSequence([plan.seed, number]).generate_state(1)[0])
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=4, seed=seed)
        trial = study.ask()
        try:
            study.tell(trial, _run_trial(tuning, trial))
        except optuna.TrialPruned:
            study.tell(trial, state=TrialState.PRUNED)
    trials = []
    for ended in study.get_trials(states=_ENDED):
        values = {f"train.{key}": ended.params[key] for key in _ENCODER_KEYS}
        trials.append(Trial(values, ended.value if ended.state == TrialState.COMPLETE else None))
    return trials


def _run_trial(tuning: _Tuning, trial: optuna.Trial) -> float:
    """Train one encoder with the settings that a trial draws, and return its joint loss on dev.

    Raises:
        optuna.TrialPruned: If it falls behind the other trials, or diverges.
    """
    group, inputs = tuning.group, tuning.whole
    training = _draw_training(tuning, trial)
    view = "soft" if group.trunk else group.views[0].view
    member = _first_member(view, group.seed, training, tuning.train)
    with progress_bar(f"Trial {trial.number}", training.epochs) as bar:
        loop.dry_run(inputs, [member], training)
        try:
            for progress in loop.fit(inputs, [member], training, on_step=bar.update):
                (loss,) = _dev_losses(tuning, inputs, progress.best)
                trial.report(loss, progress.epoch)
                if progress.epoch < training.epochs and trial.should_prune():
                    raise optuna.TrialPruned
        except WelError as diverged:
            log.warning("%s", diverged)
            raise optuna.TrialPruned from diverged
    log.info("Trial %d: dev loss %.4f.", trial.number, loss)
    return loss


def _draw_training(tuning: _Tuning, trial: optuna.Trial) -> TrainPlan:
    """Return the plan for training a whole encoder, with the four tuned keys drawn by a trial."""
    ranges, group = tuning.plan.tune, tuning.group
    rate = trial.suggest_float("learning_rate", *ranges.learning_rate, log=True)
    epochs = trial.suggest_int("epochs", *ranges.epochs)
    batch_size = trial.suggest_categorical("batch_size", list(ranges.batch_size))
    # The paper's best trial warmed up for longer than it trained, and learned nothing.
    half_the_steps = max(1, epochs * math.ceil(len(tuning.train) / batch_size) // 2)
    shortest, longest = (min(int(end), half_the_steps) for end in ranges.warmup)
    warmup = trial.suggest_int("warmup", shortest, longest)
    whole = group.trunk.train if group.trunk else group.train
    return dataclasses.replace(
        whole, learning_rate=rate, epochs=epochs, batch_size=batch_size, warmup=warmup
    )


def _open_study(path: Path) -> optuna.Study:
    """Open the study in a journal. A trial that a kill cut short is closed, and is drawn again."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    # The folder's lock is held, so a lock or a half-written line here is a dead process's.
    path.with_name(path.name + ".lock").unlink(missing_ok=True)
    if path.exists():
        with path.open("r+b") as journal:
            journal.truncate(journal.read().rfind(b"\n") + 1)
    storage = JournalStorage(JournalFileBackend(str(path), JournalFileOpenLock(str(path))))
    pruner = optuna.pruners.MedianPruner(n_startup_trials=2)
    study = optuna.create_study(
        storage=storage, pruner=pruner, study_name="wel", load_if_exists=True
    )
    for trial in study.get_trials(states=[TrialState.RUNNING]):
        study.tell(trial.number, state=TrialState.FAIL)
    done = sum(trial.state != TrialState.FAIL for trial in study.trials)
    if done:
        log.info("Resuming, with %d trials done.", done)
    return study


def _tune_members(tuning: _Tuning, folder: GroupFolder) -> list[Trial]:
    """Try every pair of a learning rate and a weight decay for the members on a shared trunk.

    The trunk is trained first, unless it is saved. Then its top layers are retrained once for each
    pair and seed, many at once. A pair's trial has the mean dev loss over the seeds.
    """
    group, ranges = tuning.group, tuning.plan.tune
    assert group.trunk is not None
    folder.forget(folder.missing([TRUNK]))
    trunk = trunk_member(group.trunk, group.seed, tuning.train)
    inputs = train_trunk(folder, group.trunk, trunk, tuning.whole)
    pairs = list(itertools.product(ranges.member_rates, ranges.member_decays))
    seeds = range(group.seed, group.seed + ranges.member_seeds)
    by_seed = [
        _first_member(group.views[0].view, seed, group.train, tuning.train) for seed in seeds
    ]
    members = [
        member._replace(learning_rate=rate, weight_decay=decay)
        for rate, decay in pairs
        for member in by_seed
    ]
    loop.dry_run(inputs, members, group.train)
    wave_size = how_many_at_once(len(members), inputs)
    losses = []
    with progress_bar(f"Training {len(members)} members", len(members) * group.train.epochs) as bar:
        for first in range(0, len(members), wave_size):
            wave = members[first : first + wave_size]
            *_, last_epoch = loop.fit(inputs, wave, group.train, on_step=bar.update)
            losses += _dev_losses(tuning, inputs, last_epoch.best)
    trials = []
    for (rate, decay), seed_losses in zip(pairs, np.reshape(losses, (len(pairs), len(seeds)))):
        values = {"members.learning_rate": rate, "members.weight_decay": decay}
        deviation = float(seed_losses.std(ddof=1)) if len(seeds) > 1 else None
        trials.append(Trial(values, float(seed_losses.mean()), deviation))
    return trials
