"""Training members to disk, a wave at a time, so that a stopped run goes on where it was."""

import contextlib
import logging
import re
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax

from wel_jax import checkpoint, devices
from wel_jax.errors import WelError
from wel_jax.files import remove, write_text
from wel_jax.hub import Params
from wel_jax.members.forward import unstacked
from wel_jax.members.step import State
from wel_jax.members.train import Job, Progress, Recipe, Task, fit
from wel_jax.progress import progress_bar

log = logging.getLogger(__name__)

_PROGRESS = "progress"
_TOPS_PER_DEVICE = 16


def wave_size(pending: int, shared: bool) -> int:
    """How many members train at once. Memory depends on this, and not on their total."""
    count = jax.device_count()
    if shared:
        return min(pending, _TOPS_PER_DEVICE * count)
    return max(size for size in range(1, min(pending, count) + 1) if count % size == 0)


def train_to_disk(
    folder: Path,
    task: Task,
    jobs: Sequence[Job],
    recipe: Recipe,
    finish: Callable[[Params], Params] = lambda params: params,
) -> None:
    """Give each job that lacks one a checkpoint in `folder`, named after its view.

    `finish` turns a member's trained parameters into the saved ones.
    """
    shared = "embeddings" not in task.params
    pending = [job for job in jobs if not (folder / job.view.name).exists()]
    label = pending[0].view.name if len(pending) == 1 else f"{len(pending)} members"
    with progress_bar(f"Training {label}", len(pending) * recipe.epochs) as bar:
        while pending:
            wave, progress = _resumable(folder, jobs, shared)
            wave = wave or pending[: wave_size(len(pending), shared)]
            bar.skip(len(wave) * progress.epoch if progress else 0)
            started = time.perf_counter()
            progress = _train(folder, task, wave, recipe, progress, bar.advance)
            _save_members(folder, wave, progress, finish, time.perf_counter() - started)
            pending = [job for job in pending if not (folder / job.view.name).exists()]


def _train(
    folder: Path,
    task: Task,
    wave: list[Job],
    recipe: Recipe,
    progress: Progress | None,
    advance: Callable[[float], object],
) -> Progress:
    epochs = fit(task, wave, recipe, progress, lambda share: advance(share * len(wave)))
    with memory_advice():
        for progress in epochs:
            _save_progress(folder, wave, progress)
    assert progress is not None
    return progress


@contextlib.contextmanager
def memory_advice() -> Iterator[None]:
    try:
        yield
    except (MemoryError, jax.errors.JaxRuntimeError) as error:
        if not (
            isinstance(error, MemoryError)
            or re.search("RESOURCE_EXHAUSTED|Out of memory", str(error))
        ):
            raise
        raise WelError(
            "training ran out of memory. Pass --config.train.accumulate=4 to take each batch in"
            " pieces, or --config.train.remat=True to recompute activations. Neither changes the"
            " result, and finished members are kept."
        ) from error


def _save_progress(folder: Path, wave: list[Job], progress: Progress) -> None:
    arrays: dict[str, Any] = {"dev_ce": progress.dev_ce, "losses": progress.losses}
    if progress.state is None or progress.best is not progress.state.params:
        arrays["best"] = progress.best
    if progress.state is not None:
        arrays |= {"params": progress.state.params, "adam": progress.state.adam._asdict()}
    notes = {"members": [job.view.name for job in wave], "epoch": progress.epoch}

    def write() -> None:
        # The new one is whole before the old one goes, so a kill between them costs nothing.
        earlier = _saved_epochs(folder)
        checkpoint.save(latest := folder / f"{_PROGRESS}-{progress.epoch:04}", arrays, notes)
        for path in earlier:
            if path != latest:
                remove(path)
        for job, losses, dev_ce in zip(wave, progress.losses, progress.dev_ce):
            write_text(folder / "curves" / f"{job.view.name}.csv", _curve(losses, dev_ce))

    devices.on_leader(write)


def _curve(losses: np.ndarray, dev_ce: np.ndarray) -> str:
    lines = ["step,epoch,loss,dev_ce"]
    for epoch, (steps, ce) in enumerate(zip(losses, dev_ce), 1):
        for loss in steps[~np.isnan(steps)]:
            lines.append(f"{len(lines)},{epoch},{loss:.6g},")
        lines[-1] += f"{ce:.6g}"
    return "\n".join(lines) + "\n"


def _saved_epochs(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"{_PROGRESS}-*"))


def _resumable(
    folder: Path, jobs: Sequence[Job], shared: bool
) -> tuple[list[Job], Progress | None]:
    """The wave that was under way, if it is still wanted and fits these devices."""
    if not (saved := _saved_epochs(folder)):
        return [], None
    notes, by_name = checkpoint.notes(saved[-1]), {job.view.name: job for job in jobs}
    wave = [by_name[name] for name in notes["members"] if name in by_name]
    if not wave or wave_size(len(wave), shared) != len(notes["members"]):
        return [], None
    log.info("Resuming %s after epoch %d.", ", ".join(notes["members"]), notes["epoch"])
    arrays = checkpoint.load(saved[-1])
    state = None
    if "adam" in arrays:
        state = State(arrays["params"], optax.ScaleByAdamState(**arrays["adam"]))
    best = arrays.get("best") or arrays["params"]
    return wave, Progress(notes["epoch"], state, best, arrays["dev_ce"], arrays["losses"])


def _save_members(
    folder: Path,
    wave: list[Job],
    progress: Progress,
    finish: Callable[[Params], Params],
    seconds: float,
) -> None:
    def write() -> None:
        for member, (job, dev_ce) in enumerate(zip(wave, progress.dev_ce)):
            epoch, best = int(dev_ce.argmin()) + 1, float(dev_ce.min())
            if not (path := folder / job.view.name).exists():
                params = finish(unstacked(progress.best, member))
                notes = {"epoch": epoch, "dev_ce": best, "seconds": round(seconds / len(wave), 1)}
                checkpoint.save(path, params, notes)
            log.info("%s: dev CE %.4f, at epoch %d.", job.view.name, best, epoch)
        for path in list(folder.glob(f"*{_PROGRESS}-*")):  # With what a kill left half made.
            remove(path)

    devices.on_leader(write)
