"""Training with a checkpoint after every epoch, so that a stopped run goes on where it was."""

import contextlib
import logging
import re
import time
from collections.abc import Iterator, Sequence
from typing import Any

import jax

from wel_jax.config.groups import TrainPlan
from wel_jax.errors import WelError
from wel_jax.members import loop
from wel_jax.members.curves import Curves
from wel_jax.members.inputs import TrainInputs
from wel_jax.members.loop import Member, Progress
from wel_jax.members.parallel import unstacked
from wel_jax.members.step import TrainState
from wel_jax.runtime import checkpoint, hosts
from wel_jax.runtime.files import remove
from wel_jax.runtime.progress import progress_bar
from wel_jax.runtime.workdir import Workdir

log = logging.getLogger(__name__)

PROGRESS = "progress-"
_TOPS_PER_DEVICE = 16


def how_many_at_once(pending: int, inputs: TrainInputs) -> int:
    """How many of the pending members train together. Memory follows this, not their total."""
    count = jax.device_count()
    if inputs.encoder.start is not None:
        return min(pending, _TOPS_PER_DEVICE * count)
    return max(size for size in range(1, min(pending, count) + 1) if count % size == 0)


def train_and_save(
    workdir: Workdir, inputs: TrainInputs, members: Sequence[Member], plan: TrainPlan
) -> None:
    """Give each member that lacks one a checkpoint in `workdir`, named after its view."""
    by_name = {member.view.name: member for member in members}
    done = hosts.on_leader(workdir.written)
    if not (pending := [name for name in by_name if name not in done]):
        return
    names, progress = hosts.on_leader(lambda: _resumable(workdir, list(by_name), inputs))
    label = f"Training {pending[0] if len(pending) == 1 else f'{len(pending)} members'}"
    earlier = len(set(names) & set(pending)) * progress.epoch if progress else 0
    with progress_bar(label, len(pending) * plan.epochs, earlier) as bar, memory_advice():
        while pending:
            names, started = names or pending[: how_many_at_once(len(pending), inputs)], time.time()
            together = [by_name[name] for name in names]
            with Curves(workdir, names, progress) as curves:
                epochs = loop.fit(inputs, together, plan, progress, bar.update, curves.add_step)
                for progress in epochs:
                    hosts.on_leader(curves.add_epoch, progress)
                    hosts.on_leader(_save_progress, workdir, names, progress)
            hosts.on_leader(_save_members, workdir, names, progress, inputs, time.time() - started)
            pending, names, progress = [name for name in pending if name not in names], [], None


@contextlib.contextmanager
def memory_advice() -> Iterator[None]:
    """Turn running out of memory into a message that names the remedies."""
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


def _save_progress(workdir: Workdir, names: list[str], progress: Progress) -> None:
    arrays: dict[str, Any] = {"dev_ce": progress.dev_ce, "losses": progress.losses}
    if progress.state is None or progress.best is not progress.state.params:
        arrays["best"] = progress.best
    if progress.state is not None:
        arrays["params"] = progress.state.params
        arrays |= {f"optimiser_{i:05}": x for i, x in enumerate(progress.state.opt_state)}
    # The new one is whole before the old one goes, so a kill between them costs nothing.
    earlier, latest = _saved_epochs(workdir), f"{PROGRESS}{progress.epoch:04}"
    with workdir.writing(latest) as path:
        checkpoint.save(path, arrays, {"members": names, "epoch": progress.epoch})
    workdir.remove(name for name in earlier if name != latest)


def _saved_epochs(workdir: Workdir) -> list[str]:
    return sorted(name for name in workdir.written() if name.startswith(PROGRESS))


def _resumable(
    workdir: Workdir, wanted: list[str], inputs: TrainInputs
) -> tuple[list[str], Progress | None]:
    """The members that were under way, if they are still wanted and fit these devices."""
    if not (saved := _saved_epochs(workdir)):
        return [], None
    try:
        notes, arrays = checkpoint.notes(path := workdir.path / saved[-1]), checkpoint.load(path)
        names, epoch, state = list(notes["members"]), int(notes["epoch"]), None
    except (WelError, KeyError, TypeError):
        log.warning("%s is damaged, so those epochs are trained again.", workdir.path / saved[-1])
        return [], None
    if set(names) - set(wanted) or how_many_at_once(len(names), inputs) != len(names):
        return [], None
    log.info("Resuming %s after epoch %d.", ", ".join(names), epoch)
    if "params" in arrays:
        leaves = [arrays[name] for name in sorted(arrays) if name.startswith("optimiser_")]
        if adam := arrays.get("adam"):  # As the first releases saved it. Its schedule counts too.
            leaves = jax.tree.leaves([adam["count"], adam["mu"], adam["nu"], adam["count"].copy()])
        state = TrainState(arrays["params"], leaves)
    best = arrays.get("best") or arrays["params"]
    return names, Progress(epoch, state, best, arrays["dev_ce"], arrays["losses"])


def _save_members(
    workdir: Workdir, names: list[str], progress: Progress, inputs: TrainInputs, seconds: float
) -> None:
    for member, (name, dev_ce) in enumerate(zip(names, progress.dev_ce)):
        epoch, best = int(dev_ce.argmin()) + 1, float(dev_ce.min())
        if name not in workdir.written():
            params = unstacked(progress.best, member)
            notes = {"epoch": epoch, "dev_ce": best, "seconds": round(seconds / len(names), 1)}
            with workdir.writing(name) as path:
                whole = inputs.vocabulary.expand(params) if inputs.vocabulary else params
                checkpoint.save(path, whole, notes)
        log.info("%s: dev CE %.4f, at epoch %d.", name, best, epoch)
    workdir.remove(_saved_epochs(workdir))
    for path in list(workdir.path.glob(f".*{PROGRESS}*")):  # What a kill left half made.
        remove(path)
