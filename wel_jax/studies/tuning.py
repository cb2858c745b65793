"""Searching the hyperparameters of the encoder, or of the members on a shared trunk.

Each trial is a cell, as in a sweep. Its loss is that of its members alone, on dev.
"""

import dataclasses
import itertools
import logging
import math
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import optuna
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import TrialState

from wel_jax.annotations import Annotations
from wel_jax.config.groups import PAPERS_COUNT
from wel_jax.config.plan import Plan
from wel_jax.config.values import Values, base_values
from wel_jax.evaluation.scores import averaging, score
from wel_jax.losses import TERMS, sign
from wel_jax.members import optimisers
from wel_jax.pipeline import stages
from wel_jax.pipeline.cells import Cell, check_cells, run_cells, run_missing
from wel_jax.pipeline.dry_runs import dry_run_search, term_fingerprint
from wel_jax.pipeline.experiment import Experiment
from wel_jax.report.tables import Table, save_csv
from wel_jax.runtime.reuse import reusing
from wel_jax.stack import Stack, targets_of
from wel_jax.storage import names
from wel_jax.storage.library import Library
from wel_jax.storage.record import Settings
from wel_jax.storage.run_folder import RunFolder
from wel_jax.studies.grid import Setting

log = logging.getLogger(__name__)

_TABLE, _JOURNAL = "trials.csv", "trials.log"
_ENCODER_KEYS = ("learning_rate", "epochs", "warmup", "batch_size")
"""The keys of the `train` section that tuning the encoder searches."""
_AFTER_THE_STACK = ("threshold.", "readout.", "search.", "annotators.", "metrics.")
_ENDED = (TrialState.COMPLETE, TrialState.PRUNED)


class Trial(NamedTuple):
    """One setting that was tried."""

    values: Mapping[str, float]
    """By the config's dotted keys."""
    dev_loss: float | None
    """The joint loss on dev, or None for a trial that was pruned."""
    deviation: float | None = None
    """Its standard deviation, where several seeds were trained."""


def tune(experiment: Experiment) -> list[Trial]:
    """Run the trials that the folder lacks, score each on dev alone, and save and return all."""
    plan, data = experiment.plan, experiment.data
    if not plan.values["members.count"]:
        plan = plan.changed({"members.count": PAPERS_COUNT})
    experiment = dataclasses.replace(experiment, plan=plan)
    dry_run_search(plan, data)
    claim = experiment.claim(f"tune {plan.tune.target}", _settings(plan, data), [_TABLE, _JOURNAL])
    with reusing():
        check_cells([_cell(experiment, {})])
        with claim as folder:
            if plan.tune.target == "members":
                trials = _tune_members(experiment)
            else:
                with folder.writing(_JOURNAL) as journal:
                    trials = _tune_encoder(experiment, journal)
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
        settings[f"terms.{name}"] = term_fingerprint(term, data.part("dev"))
    return settings


def _cell(experiment: Experiment, changes: Values) -> Cell:
    """Return the cell that trains only what a trial scores, with some keys changed.

    That is one whole encoder, or for tuning the members one of them for each seed.
    """
    plan = experiment.plan
    count = 0 if plan.groups[0].trunk else 1
    values = {key: value for key, value in plan.values.items() if not key.startswith("groups.")}
    values = {key: value for key, value in values.items() if not key.startswith(_AFTER_THE_STACK)}
    values |= {key: base for key, base in base_values().items() if key.startswith(_AFTER_THE_STACK)}
    values |= {
        "members.count": plan.tune.member_seeds if plan.tune.target == "members" else count,
        "linear": False,
        "readout.method": "average",
        "annotators.model": False,
        **changes,
    }
    setting = Setting({key: f"{value:.6g}" for key, value in changes.items()})
    folder = RunFolder(experiment.folder.root / names.TRIALS / setting.folder_name)
    of_trial = dataclasses.replace(
        experiment,
        plan=Plan.of(values),
        data=dataclasses.replace(experiment.data, machines=None, machine_only=None),
        folder=folder.of_seed(plan.seed),
        overwrite=True,
    )
    return Cell(setting.name or "these settings", lambda: of_trial)


def _dev_losses(experiment: Experiment, logits: np.ndarray) -> list[float]:
    """Return each member's joint loss, from their [members, dev items, classes] logits.

    Each is scored alone, so the term `l2` on the weights is left out.
    """
    plan, dev = experiment.plan, experiment.data.part("dev")
    all_terms = {**TERMS, **plan.terms}
    terms = {name: all_terms[name] for name in plan.loss if plan.loss[name] and name != "l2"}
    losses = []
    for probs in dev.task.predicted(logits):
        scores = score(averaging(probs[None]), targets_of(dev), terms)
        losses.append(sum(sign(name) * plan.loss[name] * scores[name] for name in terms))
    return losses


def _losses_of(cell: Cell) -> list[float]:
    """Return the dev loss of each member of a finished cell."""
    experiment = cell.experiment()
    stack = Stack.load(experiment.folder.path / names.STACK)
    return _dev_losses(experiment, stack.splits["dev"].logits)


def _tune_encoder(experiment: Experiment, journal: Path) -> list[Trial]:
    """Train one model per trial with Optuna, and prune those behind the others' median.

    That is Appendix B of Huang et al. (2025). The journal keeps the trials, so a search resumes.
    """
    plan = experiment.plan
    study = _open_study(journal)
    for number in range(len(study.get_trials(states=_ENDED)), plan.tune.trials):
        # A seed per trial makes a resumed search draw what an unbroken one would.
        seed = int(np.random.SeedSequence([plan.seed, number]).generate_state(1)[0])
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=4, seed=seed)
        trial = study.ask()
        try:
            study.tell(trial, _run_trial(experiment, trial))
        except optuna.TrialPruned:
            study.tell(trial, state=TrialState.PRUNED)
    trials = []
    for ended in study.get_trials(states=_ENDED):
        values = {f"train.{key}": ended.params[key] for key in _ENCODER_KEYS}
        trials.append(Trial(values, ended.value if ended.state == TrialState.COMPLETE else None))
    return trials


def _run_trial(experiment: Experiment, trial: optuna.Trial) -> float:
    """Train one encoder with the settings that a trial draws, and return its joint loss on dev.

    The journal has all that is needed of it, so the encoder is then deleted.

    Raises:
        optuna.TrialPruned: If it falls behind the other trials, or diverges.
    """
    changes = _draw_changes(experiment, trial)
    cell = _cell(experiment, changes)

    def prune_if_behind(epoch: int, dev_logits: np.ndarray) -> None:
        """Report an epoch's loss to Optuna, and end the trial if it says so."""
        (loss,) = _dev_losses(experiment, dev_logits)
        trial.report(loss, epoch)
        if epoch < changes["train.epochs"] and trial.should_prune():
            raise optuna.TrialPruned

    try:
        (outcome,) = run_cells([cell], Library(), prune_if_behind)
        if outcome.status != "done":
            raise optuna.TrialPruned
        (loss,) = _losses_of(cell)
    finally:
        shutil.rmtree(cell.experiment().folder.root.parent, ignore_errors=True)
    log.info("Trial %d: dev loss %.4f.", trial.number, loss)
    return loss


def _draw_changes(experiment: Experiment, trial: optuna.Trial) -> Values:
    """Return the values that a trial draws for the four tuned keys."""
    ranges = experiment.plan.tune
    rate = trial.suggest_float("learning_rate", *ranges.learning_rate, log=True)
    epochs = trial.suggest_int("epochs", *ranges.epochs)
    batch_size = trial.suggest_categorical("batch_size", list(ranges.batch_size))
    # The paper's best trial warmed up for longer than it trained, and learned nothing.
    items = len(experiment.data.indices("train"))
    half_the_steps = max(1, epochs * math.ceil(items / batch_size) // 2)
    shortest, longest = (min(int(end), half_the_steps) for end in ranges.warmup)
    warmup = trial.suggest_int("warmup", shortest, longest)
    values = rate, epochs, warmup, batch_size
    return {f"train.{key}": value for key, value in zip(_ENCODER_KEYS, values)}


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


def _tune_members(experiment: Experiment) -> list[Trial]:
    """Try every pair of a learning rate and a weight decay for the members on a shared trunk.

    All cells share one trunk. A pair's trial has the mean dev loss of its members.
    """
    ranges = experiment.plan.tune
    settings = [
        {"members.learning_rate": rate, "members.weight_decay": decay}
        for rate, decay in dict.fromkeys(
            itertools.product(ranges.member_rates, ranges.member_decays)
        )
    ]
    cells = [_cell(experiment, changes) for changes in settings]
    outcomes = run_missing(cells, check_cells(cells), experiment.folder.root)
    trials = []
    for changes, cell, outcome in zip(settings, cells, outcomes):
        losses = _losses_of(cell) if outcome.status == "done" else []
        deviation = float(np.std(losses, ddof=1)) if len(losses) > 1 else None
        trials.append(Trial(changes, float(np.mean(losses)) if losses else None, deviation))
    return trials
