"""Searching the hyperparameters of the encoder, or of the members on a shared trunk."""

import dataclasses
import itertools
import logging
import math
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import TrialState
from scipy.special import softmax

from wel_jax.annotations import Annotations
from wel_jax.config.plan import Plan
from wel_jax.errors import WelError
from wel_jax.evaluation.scores import averaging, score
from wel_jax.losses import TERMS, sign
from wel_jax.members import forward, loop
from wel_jax.members.inputs import TrainInputs, for_whole_encoder
from wel_jax.members.recipes import with_recipe
from wel_jax.members.saving import how_many_at_once, memory_advice
from wel_jax.members.trunk import above_trunk, members_on, train_trunk, training_of_members
from wel_jax.models.hub import load_pretrained
from wel_jax.models.layers import Compute, Params
from wel_jax.pipeline import stages
from wel_jax.pipeline.experiment import Experiment
from wel_jax.questions import by_answer
from wel_jax.report.tables import save_csv
from wel_jax.runtime import devices, fingerprints
from wel_jax.runtime.claim import claimed
from wel_jax.runtime.progress import progress_bar
from wel_jax.runtime.workdir import Workdir
from wel_jax.stack import targets_of

log = logging.getLogger(__name__)

Record = dict[str, Any]
"""A trial: config keys and their values, and `dev_loss`, which is None unless it finished."""

_RANGES = ("learning_rate", "epochs", "warmup")
_TUNED = (*_RANGES, "batch_size")


def tune(experiment: Experiment) -> list[Record]:
    """Run the trials, on train and dev alone, and write and give them."""
    plan = stages.without_folds(experiment.plan, "tune")
    group, ranges = plan.groups[0], vars(plan.tune)
    for key in _RANGES:
        if len(ends := ranges[key]) != 2 or ends[0] > ends[1]:
            raise WelError(f"tune.{key} is a range. Give its two ends, the lower first.")
    for key in ("batch_size", "member_rates", "member_decays"):
        if not ranges[key]:
            raise WelError(f"tune.{key} is empty. List the values to try.")
    if group.members.kind != "encoder":
        raise WelError("wel tune is for encoders. Leave out members.kind.")
    if (of_members := plan.tune.target == "members") and group.members.trunk != "shared":
        raise WelError("tune.target=members needs a trunk. Pass --config.members.trunk=shared.")
    stages.rehearse_losses(plan, experiment.data)
    train, dev = experiment.data.part("train"), experiment.data.part("dev")
    # An optimiser must use what is tuned.
    tuned = {"train.learning_rate", "train.weight_decay" if of_members else "train.warmup"}
    views = ((group.members.view, group.members.count),)
    with_tops = dataclasses.replace(group, views=views, chosen=group.chosen | tuned)
    settings = stages.group_settings([with_tops], experiment.data)
    if not of_members:
        settings = {k: v for k, v in settings.items() if k.removeprefix("train.") not in _TUNED}
        settings |= {f"tune.{key}": list(ranges[key]) for key in _TUNED}
        settings |= {f"loss.{name}": coef for name, coef in plan.loss.items()}
        settings |= {f"terms.{name}": _fingerprint(term, dev) for name, term in plan.terms.items()}
    claim = experiment.claim(f"tune {plan.tune.target}", settings, ["trials.csv", "trials.log"])
    pretrained = load_pretrained(settings["encoder.name"])
    group = with_recipe(group, pretrained.architecture)
    plan = dataclasses.replace(plan, groups=(group, *plan.groups[1:]))
    whole = for_whole_encoder(pretrained, group, train, dev)
    with claimed(claim) as workdir, memory_advice():
        if of_members:
            trials = _members(plan, whole, train, dev, workdir.inside(f"members/{group.name}"))
        else:
            with workdir.writing("trials.log") as journal:
                trials = _encoder(plan, whole, train, dev, journal)
        save_csv(workdir, "trials.csv", list(trials[0]), [list(trial.values()) for trial in trials])
    return trials


def _fingerprint(term: Any, dev: Annotations) -> dict[str, Any]:
    first = dev.questions[0]
    probs = np.random.default_rng(0).dirichlet(np.ones(len(first.classes)), len(dev))
    targets = targets_of(first)._replace(has_majority=None)
    return fingerprints.of_function(term, lambda *x: term(*x), probs, targets, np.ones(1))


def _dev_losses(plan: Plan, inputs: TrainInputs, best: Params, dev: Annotations) -> list[float]:
    """The joint loss of each member alone, in float32. There are no weights to regularise."""
    mesh = devices.mesh_for(len(best["head"]["bias"]))
    members = forward.bind(inputs.encoder.clone(compute=Compute()), best, mesh)
    terms = {k: {**TERMS, **plan.terms}[k] for k, coef in plan.loss.items() if coef and k != "l2"}
    probs = softmax(by_answer(forward.logits(members, inputs.dev, mesh), dev.multi_label), -1)
    scores = [score(averaging(x[None]), targets_of(dev), terms) for x in probs]
    return [sum(sign(k) * plan.loss[k] * value for k, value in s.items()) for s in scores]


def _encoder(
    plan: Plan, inputs: TrainInputs, train: Annotations, dev: Annotations, journal: Path
) -> list[Record]:
    """Huang et al. (2025), Appendix B: a model per trial, pruned by the others' median."""
    group, ranges = plan.groups[0], plan.tune
    name = "soft" if group.members.trunk == "shared" else group.members.view
    (first,) = members_on(name, 1, plan.seed, group.train, train)

    def objective(trial: optuna.Trial) -> float:
        rate = trial.suggest_float("learning_rate", *ranges.learning_rate, log=True)
        epochs = trial.suggest_int("epochs", *ranges.epochs)
        size = trial.suggest_categorical("batch_size", list(ranges.batch_size))
        # The paper's best trial warmed up for longer than it trained, and learned nothing.
        most = max(1, epochs * math.ceil(len(train) / size) // 2)
        warmup = trial.suggest_int("warmup", *(min(int(end), most) for end in ranges.warmup))
        how = dataclasses.replace(group.train, epochs=epochs, batch_size=size, warmup=warmup)
        member = first._replace(learning_rate=rate)
        with progress_bar(f"Trial {trial.number}", epochs) as bar:
            loop.rehearse(inputs, [member], how)
            try:
                for progress in loop.fit(inputs, [member], how, on_step=bar.update):
                    (loss,) = _dev_losses(plan, inputs, progress.best, dev)
                    trial.report(loss, progress.epoch)
                    if progress.epoch < epochs and trial.should_prune():
                        raise optuna.TrialPruned
            except WelError as diverged:
                log.warning("%s", diverged)
                raise optuna.TrialPruned from diverged
        log.info("Trial %d: dev loss %.4f.", trial.number, loss)
        return loss

    study = _open_study(journal)
    ended = (TrialState.COMPLETE, TrialState.PRUNED)
    while (done := len(study.get_trials(states=ended))) < ranges.trials:
        # A seed per trial makes a resumed search draw what an unbroken one would.
        seed = int(np.random.SeedSequence([plan.seed, done]).generate_state(1)[0])
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=4, seed=seed)
        trial = study.ask()
        try:
            study.tell(trial, objective(trial))
        except optuna.TrialPruned:
            study.tell(trial, state=TrialState.PRUNED)
    return [
        {f"train.{key}": trial.params[key] for key in _TUNED}
        | {"dev_loss": trial.value if trial.state == TrialState.COMPLETE else None}
        for trial in study.get_trials(states=ended)
    ]


def _open_study(path: Path) -> optuna.Study:
    """The study on disk. A trial that a kill cut short is closed, and is drawn again."""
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
    if done := sum(trial.state != TrialState.FAIL for trial in study.trials):
        log.info("Resuming, with %d trials done.", done)
    return study


def _members(
    plan: Plan, whole: TrainInputs, train: Annotations, dev: Annotations, workdir: Workdir
) -> list[Record]:
    """Every rate, decay and seed as one member, all trained together under `vmap`."""
    train_trunk(workdir, group := plan.groups[0], whole, train)
    inputs, how = above_trunk(workdir, group, whole), training_of_members(group)
    pairs = list(itertools.product(plan.tune.member_rates, plan.tune.member_decays))
    seeds = range(plan.seed, plan.seed + plan.tune.member_seeds)
    drawn = [members_on(group.members.view, 1, seed, how, train)[0] for seed in seeds]
    members = [x._replace(learning_rate=a, weight_decay=b) for a, b in pairs for x in drawn]
    loop.rehearse(inputs, members, how)
    size, losses = how_many_at_once(len(members), inputs), []
    with progress_bar(f"Training {len(members)} members", len(members) * how.epochs) as bar:
        for first in range(0, len(members), size):
            *_, last = loop.fit(inputs, members[first : first + size], how, on_step=bar.update)
            losses += _dev_losses(plan, inputs, last.best, dev)
    keys = "members.learning_rate", "members.weight_decay", "deviation", "dev_loss"
    by_pair = np.reshape(losses, (len(pairs), -1))
    spreads = by_pair.std(1, ddof=1).tolist() if len(seeds) > 1 else [None] * len(pairs)
    rows = zip(pairs, spreads, by_pair.mean(1).tolist())
    return [dict(zip(keys, (*pair, spread, mean))) for pair, spread, mean in rows]
