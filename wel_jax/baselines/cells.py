"""Running cells in parallel, each kept on disk as it ends, so that a stopped grid resumes."""

import functools
import json
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed

from wel_jax.errors import WelError
from wel_jax.runtime.files import read_arrays, write_arrays
from wel_jax.runtime.progress import progress_bar
from wel_jax.storage.workdir import Workdir

log = logging.getLogger(__name__)

_LONGEST_ERROR_MESSAGE = 200


class Result(NamedTuple):
    """What tuning or fitting one cell gives."""

    params: Mapping[str, Any] = {}
    """The learner's parameters."""
    probs: np.ndarray = np.empty(0)
    """After fitting, the predictions for the held-out items."""
    train_seconds: float = 0.0
    test_seconds: float = 0.0
    error: str = ""
    """Why the cell failed, if it did."""


Job = Callable[[], Result]
"""A cell's work with all of its inputs, which is sent to another process."""


def run_cells(
    label: str, make_jobs: Mapping[str, Callable[[], Job]], folder: Workdir, processes: int
) -> dict[str, Result]:
    """Run the cells that have no saved result, in parallel, and return every cell's result by name.

    A cell is one model of the baselines' grid. Each new result is saved as it arrives, unless the
    cell failed.

    Args:
        label: What the progress bar says.
        make_jobs: For each cell, a function that prepares its inputs and returns its job. It is not
            called if the cell's result is saved.
        folder: Where the results are kept.
        processes: How many cells run at once, or -1 for one on each core.
    """
    results = {}
    for name in make_jobs:
        saved = _load(folder.path / f"{name}.npz")
        if saved is not None:
            results[name] = saved
    if results:
        log.info("%s: %d of %d cells are done already.", label, len(results), len(make_jobs))

    attempts = []
    for name, make_job in make_jobs.items():
        if name not in results:
            try:
                attempts.append(delayed(_attempt)(name, make_job()))
            except WelError as error:  # Its features could not be made.
                results[name] = Result(error=str(error))
    run_in_parallel = Parallel(processes, return_as="generator_unordered", batch_size=1)
    with progress_bar(label, len(attempts)) as bar:
        for name, result in run_in_parallel(attempts):
            if not result.error:
                folder.write(f"{name}.npz", functools.partial(_save, result))
            results[name] = result
            bar.update()
    return results


def _attempt(name: str, job: Job) -> tuple[str, Result]:
    """Run a cell's job, and return its name and its result. An error does not stop other cells."""
    try:
        return name, job()
    except Exception as error:
        message = f"{type(error).__name__}: {error}".splitlines()[0]
        return name, Result(error=message[:_LONGEST_ERROR_MESSAGE])


def _save(result: Result, path: Path) -> None:
    """Write a cell's result as an `.npz` file."""
    notes = result._asdict()
    probs = notes.pop("probs")
    write_arrays(path, {"notes": json.dumps(notes), "probs": probs})


def _load(path: Path) -> Result | None:
    """Read what `_save` wrote, or return None if the file is missing or damaged."""
    arrays = read_arrays(path, "notes", "probs")
    if not arrays:
        return None
    notes, probs = arrays
    return Result(probs=probs, **json.loads(str(notes)))
