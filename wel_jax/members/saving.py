"""Training in waves, with checkpoints on the way, so that a stopped run goes on where it was."""

import dataclasses
import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.config.groups import TrainPlan
from wel_jax.errors import Diverged
from wel_jax.members import loop
from wel_jax.members.curves import Curves
from wel_jax.members.inputs import TrainInputs
from wel_jax.members.item_weights import weigh
from wel_jax.members.loss_check import split_numbers
from wel_jax.members.loss_scaling import LossScale
from wel_jax.members.member import Member
from wel_jax.members.memory import fitting_wave, how_many_at_once, memory_advice
from wel_jax.members.parallel import unstacked
from wel_jax.members.progress import Progress
from wel_jax.members.step import TrainState
from wel_jax.members.views import View
from wel_jax.runtime.progress import progress_bar
from wel_jax.storage.group_folder import GroupFolder, SavedEpoch

log = logging.getLogger(__name__)

_OPTIMISER_ARRAY = "optimiser_"
_HISTORY = ("dev_ce", "dev_scores", "losses", "open_losses")


class Trainee(NamedTuple):
    """A member to train, and the folder in which it is saved under its view's name."""

    member: Member
    folder: GroupFolder

    @property
    def name(self) -> str:
        """The name of its checkpoint."""
        return self.member.view.name


class Observer:
    """Is told how training goes. This one ends it as soon as a member diverges."""

    def on_diverged(self, trainee: Trainee, error: Diverged) -> None:
        """React to a member that has diverged. If this returns, the others go on without it."""
        raise error

    def on_epoch(self, epoch: int, dev_logits: np.ndarray) -> None:
        """React to a wave's [members, dev items, classes] logits after an epoch."""


def make_members(
    views: Sequence[View], seed: int, plan: TrainPlan, train: Annotations
) -> list[Member]:
    """Return a member for each view of `train`, with the plan's numbers and item weights."""
    item_weights = weigh(plan, train)
    _, loss_params = split_numbers(plan.loss)
    return [
        Member(
            view.weighted(item_weights),
            seed,
            learning_rate=float(plan.learning_rate),
            weight_decay=plan.weight_decay,
            dropout=float(plan.dropout),
            loss_params=loss_params,
        )
        for view in views
    ]


def common_plan(plan: TrainPlan) -> TrainPlan:
    """Return a plan less what `make_members` takes. Members train together if the rest is equal."""
    loss, _ = split_numbers(plan.loss)
    return dataclasses.replace(
        plan, learning_rate="auto", weight_decay=0, dropout="auto", loss=loss, item_weights="equal"
    )


def train_and_save(
    inputs: TrainInputs, trainees: Sequence[Trainee], plan: TrainPlan, observer: Observer
) -> None:
    """Train each member that has no checkpoint in its folder, and save it.

    They are trained in waves. A wave is as many members as the devices can train at the same time.
    Its progress is kept in its first member's folder, and a wave that was stopped goes on first.

    Args:
        inputs: What all of the members start from and learn on.
        trainees: The members, which may belong to several runs.
        plan: How they are trained, beside what each has of its own.
        observer: Is told how it goes.
    """
    finished = {
        folder: folder.written() for folder in dict.fromkeys(each.folder for each in trainees)
    }
    pending = [each for each in trainees if each.name not in finished[each.folder]]
    if not pending:
        return
    stopped = _stopped_waves(trainees, pending, inputs)
    label = (
        f"Training {pending[0].name}" if len(pending) == 1 else f"Training {len(pending)} members"
    )
    with progress_bar(label, len(pending) * plan.epochs) as bar, memory_advice():
        while pending:
            wave, progress = next(stopped, ([], None))
            if progress:
                members = [each.member for each in wave]
                _, fitting_plan = fitting_wave(inputs, members, plan, size=len(wave))
            else:
                size, fitting_plan = fitting_wave(inputs, [each.member for each in pending], plan)
                wave = pending[:size]
            epochs_before = bar.n
            bar.update(len(wave) * progress.epoch if progress else 0)
            _train_wave(inputs, wave, fitting_plan, progress, bar.update, observer)
            bar.update(epochs_before + len(wave) * plan.epochs - bar.n)  # It may have ended early.
            done = {(each.folder, each.name) for each in wave}
            pending = [each for each in pending if (each.folder, each.name) not in done]


def _keys(trainees: Sequence[Trainee], home: GroupFolder) -> list[str]:
    """Return what the checkpoint of a wave in `home` calls its members."""
    return [os.path.relpath(each.folder.path / each.name, home.path) for each in trainees]


def _stopped_waves(
    trainees: Sequence[Trainee], pending: Sequence[Trainee], inputs: TrainInputs
) -> Iterator[tuple[list[Trainee], Progress]]:
    """Yield each wave whose training was interrupted, with its last saved progress.

    One is passed over if any of its members is no longer wanted, or if these devices cannot train
    that many members at once.
    """
    for home in dict.fromkeys(each.folder for each in trainees):
        saved = home.last_epoch()
        if saved is None or not set(saved.members) & set(_keys(pending, home)):
            continue
        by_key = dict(zip(_keys(trainees, home), trainees))
        is_wanted = set(saved.members) <= set(by_key)
        if is_wanted and how_many_at_once(len(saved.members), inputs) == len(saved.members):
            wave = [by_key[key] for key in saved.members]
            names = ", ".join(dict.fromkeys(each.name for each in wave))
            within = f" and {saved.step} steps" if saved.step else ""
            log.info("Resuming %s after epoch %d%s.", names, saved.epoch, within)
            yield wave, _as_progress(saved)
        else:
            log.info(
                "%d members were stopped together, and these devices or settings cannot go on with"
                " all of them. They begin again.",
                len(saved.members),
            )


def _train_wave(
    inputs: TrainInputs,
    wave: Sequence[Trainee],
    plan: TrainPlan,
    resume: Progress | None,
    on_step: Callable[[float], object],
    observer: Observer,
) -> None:
    """Train some members at the same time, and save each at its best epoch on dev.

    Their progress is saved on the way too, until all members are.

    Args:
        inputs: What the members start from and learn on.
        wave: The members.
        plan: How they are trained.
        resume: The progress to resume from, or None to begin.
        on_step: Is told after each step how much of an epoch that was, summed over the members.
        observer: Is told how it goes.
    """
    started = time.time()
    home = wave[0].folder
    members = [each.member for each in wave]

    def on_diverged(number: int, error: Diverged) -> None:
        """Pass on which of the wave has diverged."""
        observer.on_diverged(wave[number], error)

    progress = resume  # A wave that was stopped while it was being saved has nothing to train.
    with Curves([(each.folder, each.name) for each in wave], resume) as curves:
        stages = loop.fit(inputs, members, plan, resume, on_step, curves.add_step, on_diverged)
        for progress in stages:
            if progress.dev_logits is not None:
                curves.add_epoch(progress)
                observer.on_epoch(progress.epoch, progress.dev_logits)
            if progress.state is not None:
                home.save_epoch(_as_saved_epoch(_keys(wave, home), progress))
    assert progress is not None
    seconds_each = round((time.time() - started) / len(wave), 1)
    for number in np.flatnonzero(~progress.has_diverged).tolist():
        _save_member(inputs, wave[number], progress, number, seconds_each)
    home.remove_epochs()


def _save_member(
    inputs: TrainInputs, trainee: Trainee, progress: Progress, number: int, seconds: float
) -> None:
    """Save the member of this number in a finished wave, at its best epoch, unless it is saved."""
    epoch = int(progress.best_epochs[number])
    dev_ce = float(progress.dev_ce[number, epoch - 1])
    if trainee.name not in trainee.folder.written():
        params = unstacked(progress.best, number)
        if inputs.vocabulary and not inputs.frozen:
            # Training had only the embeddings of its own tokens. New texts need all.
            params = inputs.vocabulary.expand(params)
        notes = {"epoch": epoch, "dev_ce": dev_ce, "seconds": seconds}
        trainee.folder.save_member(trainee.name, params, notes)
    log.info("%s: dev CE %.4f, at epoch %d.", trainee.name, dev_ce, epoch)


def _as_saved_epoch(keys: list[str], progress: Progress) -> SavedEpoch:
    """Return the progress of the members with these keys as a checkpoint to resume from.

    If their best parameters are their latest ones, those are stored only once.
    """
    history = {name: getattr(progress, name) for name in _HISTORY}
    # Orbax takes no empty array.
    arrays = {name: array for name, array in history.items() if array.size}
    arrays["steps"] = np.array([progress.losses.shape[2]])
    state = progress.state
    assert state is not None
    arrays["params"] = state.params
    if progress.best is not state.params:
        arrays["best"] = progress.best
    for number, array in enumerate(state.opt_state):
        arrays[f"{_OPTIMISER_ARRAY}{number:05}"] = array
    if state.loss_scale:
        arrays["loss_scale"] = state.loss_scale._asdict()
    return SavedEpoch(keys, progress.epoch, progress.step, arrays)


def _as_progress(saved: SavedEpoch) -> Progress:
    """Return the progress that `_as_saved_epoch` made into a checkpoint."""
    arrays = saved.arrays
    state = None
    if "params" in arrays:
        opt_state = [arrays[name] for name in sorted(arrays) if name.startswith(_OPTIMISER_ARRAY)]
        loss_scale = LossScale(**arrays["loss_scale"]) if "loss_scale" in arrays else None
        state = TrainState(arrays["params"], opt_state, loss_scale)
    best = arrays.get("best") or arrays["params"]
    start = Progress.at_start(best, len(saved.members), steps=int(arrays["steps"][0]))
    history = {name: arrays[name] for name in _HISTORY if name in arrays}
    return start._replace(epoch=saved.epoch, state=state, **history)
