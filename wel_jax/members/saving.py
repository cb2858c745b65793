"""Training with a checkpoint after every epoch, so that a stopped run goes on where it was."""

import contextlib
import logging
import re
import time
from collections.abc import Callable, Iterator, Sequence

import jax

from wel_jax.annotations import Annotations
from wel_jax.config.groups import TrainPlan
from wel_jax.errors import WelError
from wel_jax.members import loop
from wel_jax.members.curves import Curves
from wel_jax.members.inputs import TrainInputs
from wel_jax.members.item_weights import weigh
from wel_jax.members.loop import Member, Progress
from wel_jax.members.parallel import unstacked
from wel_jax.members.step import TrainState
from wel_jax.members.views import View
from wel_jax.runtime.progress import progress_bar
from wel_jax.storage.group_folder import GroupFolder, SavedEpoch

log = logging.getLogger(__name__)

_TOPS_PER_DEVICE = 16
_OPTIMISER_ARRAY = "optimiser_"


def make_members(
    views: Sequence[View], seed: int, plan: TrainPlan, train: Annotations
) -> list[Member]:
    """Return a member to train for each view of `train`.

    Each has the plan's learning rate and weight decay, and its view gets the plan's item weights.
    """
    item_weights = weigh(plan, train)
    learning_rate = float(plan.learning_rate)
    return [
        Member(view.weighted(item_weights), seed, learning_rate, plan.weight_decay)
        for view in views
    ]


def how_many_at_once(pending: int, inputs: TrainInputs) -> int:
    """Return how many of the `pending` members to train at the same time, which bounds the memory.

    Members that train only the top layers of a shared trunk are small, so each device takes many.
    Whole encoders are at most one to a device, and their number must divide that of the devices.
    """
    devices = jax.device_count()
    are_tops = inputs.encoder.start is not None
    if are_tops:
        return min(pending, _TOPS_PER_DEVICE * devices)
    return max(size for size in range(1, min(pending, devices) + 1) if devices % size == 0)


def train_and_save(
    folder: GroupFolder, inputs: TrainInputs, members: Sequence[Member], plan: TrainPlan
) -> None:
    """Train each member that has no checkpoint in the folder, and save it.

    They are trained in waves. A wave is as many members as the devices can train at the same time.

    Args:
        folder: The group's folder. A wave that was stopped there goes on first.
        inputs: What all of the members start from and learn on.
        members: The members, whose checkpoints are named after their views.
        plan: How they are trained.
    """
    by_name = {member.view.name: member for member in members}
    finished = folder.written()
    pending = [name for name in by_name if name not in finished]
    if not pending:
        return
    stopped = _stopped_wave(folder, list(by_name), inputs)
    epochs_done = len(set(stopped.members) & set(pending)) * stopped.epoch if stopped else 0
    label = f"Training {pending[0]}" if len(pending) == 1 else f"Training {len(pending)} members"
    with progress_bar(label, len(pending) * plan.epochs, epochs_done) as bar, memory_advice():
        while pending:
            names = (
                stopped.members if stopped else pending[: how_many_at_once(len(pending), inputs)]
            )
            progress = _as_progress(stopped) if stopped else None
            stopped = None
            wave = [by_name[name] for name in names]
            _train_wave(folder, inputs, wave, plan, progress, bar.update)
            pending = [name for name in pending if name not in names]


@contextlib.contextmanager
def memory_advice() -> Iterator[None]:
    """Turn running out of memory within the block into a message that names the remedies."""
    try:
        yield
    except (MemoryError, jax.errors.JaxRuntimeError) as error:
        if not re.search("MemoryError|RESOURCE_EXHAUSTED|Out of memory", repr(error)):
            raise
        raise WelError(
            "training ran out of memory. Pass --config.train.accumulate=4 to take each batch in"
            " pieces, or --config.train.remat=True to recompute activations. Neither changes the"
            " result, and finished members are kept."
        ) from error


def _stopped_wave(folder: GroupFolder, wanted: list[str], inputs: TrainInputs) -> SavedEpoch | None:
    """Return the last saved epoch of members whose training was interrupted, to resume from.

    The result is None if there is no such epoch, if any of its members is no longer `wanted`, or if
    these devices cannot train that many members at once.
    """
    stopped = folder.last_epoch()
    if stopped is None or set(stopped.members) - set(wanted):
        return None
    if how_many_at_once(len(stopped.members), inputs) != len(stopped.members):
        return None
    log.info("Resuming %s after epoch %d.", ", ".join(stopped.members), stopped.epoch)
    return stopped


def _train_wave(
    folder: GroupFolder,
    inputs: TrainInputs,
    wave: Sequence[Member],
    plan: TrainPlan,
    progress: Progress | None,
    on_step: Callable[[float], object],
) -> None:
    """Train some members at the same time, and save each at its epoch of lowest dev CE.

    The state after each epoch is saved too, until all members are.

    Args:
        folder: The group's folder.
        inputs: What the members start from and learn on.
        wave: The members.
        plan: How they are trained.
        progress: The progress to resume from, or None to begin.
        on_step: Is told after each step how much of an epoch that was, summed over the members.
    """
    started = time.time()
    names = [member.view.name for member in wave]
    with Curves(folder, names, progress) as curves:
        epochs = loop.fit(inputs, wave, plan, progress, on_step, curves.add_step)
        for progress in epochs:
            curves.add_epoch(progress)
            folder.save_epoch(_as_saved_epoch(names, progress))
    assert progress is not None
    seconds_each = round((time.time() - started) / len(wave), 1)
    finished = folder.written()
    for number, name in enumerate(names):
        dev_ce = progress.dev_ce[number]
        notes = {"epoch": int(dev_ce.argmin()) + 1, "dev_ce": float(dev_ce.min())}
        if name not in finished:
            params = unstacked(progress.best, number)
            if inputs.vocabulary:
                # Training had only the embeddings of its own tokens. New texts need all.
                params = inputs.vocabulary.expand(params)
            folder.save_member(name, params, {**notes, "seconds": seconds_each})
        log.info("%s: dev CE %.4f, at epoch %d.", name, notes["dev_ce"], notes["epoch"])
    folder.remove_epochs()


def _as_saved_epoch(names: list[str], progress: Progress) -> SavedEpoch:
    """Return the progress of the members with these names as a checkpoint to resume from.

    If their best parameters are their latest ones, those are stored only once.
    """
    arrays: dict[str, object] = {"dev_ce": progress.dev_ce, "losses": progress.losses}
    if progress.state is None or progress.best is not progress.state.params:
        arrays["best"] = progress.best
    if progress.state is not None:
        arrays["params"] = progress.state.params
        for number, array in enumerate(progress.state.opt_state):
            arrays[f"{_OPTIMISER_ARRAY}{number:05}"] = array
    return SavedEpoch(names, progress.epoch, arrays)


def _as_progress(saved: SavedEpoch) -> Progress:
    """Return the progress that `_as_saved_epoch` made into a checkpoint."""
    arrays = saved.arrays
    state = None
    if "params" in arrays:
        opt_state = [arrays[name] for name in sorted(arrays) if name.startswith(_OPTIMISER_ARRAY)]
        state = TrainState(arrays["params"], opt_state)
    best = arrays.get("best") or arrays["params"]
    return Progress(saved.epoch, state, best, arrays["dev_ce"], arrays["losses"])
