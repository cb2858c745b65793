"""Many runs in one process. This is the one way to train many settings, for sweeps and for tuning.

Each cell is an ordinary run in a folder of its own. Cells are taken a few dozen at a time: their
encoders are trained together, and then each goes through the usual stages, which find the members
already there.
"""

import contextlib
import dataclasses
import json
import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from wel_jax import method
from wel_jax.annotations import stable_hash
from wel_jax.config.part_sources import describe_parts
from wel_jax.config.values import SECTIONS_OF_ONE_COMMAND
from wel_jax.errors import Diverged, Uncertified, WelError
from wel_jax.members.kinds import GroupData, find_kind
from wel_jax.pipeline import stages
from wel_jax.pipeline.dry_runs import term_fingerprint
from wel_jax.pipeline.experiment import Experiment
from wel_jax.pipeline.results import OUTPUTS
from wel_jax.pipeline.sharing import OnEpoch, Order, train_once
from wel_jax.runtime import fingerprints, progress
from wel_jax.runtime.files import FORMAT, read_json
from wel_jax.runtime.leader import leader_only
from wel_jax.runtime.reuse import reused
from wel_jax.storage import names
from wel_jax.storage.library import Library
from wel_jax.storage.run_folder import Claim, Occupied, RunFolder

log = logging.getLogger(__name__)

_CELLS_AT_ONCE = 32
"""Only so many are in memory, however large the grid is."""


class Cell(NamedTuple):
    """One run to make."""

    name: str
    """What messages call it."""
    experiment: Callable[[], Experiment]
    """Gives its plan, its data and its folder, when they are needed."""


class Outcome(NamedTuple):
    """How a cell ended."""

    status: Literal["done", "diverged", "uncertified"]
    message: str = ""


class _Claimed(NamedTuple):
    """A cell that is ready to train."""

    experiment: Experiment
    """As it was given, which is what `stages.run` takes."""
    checked: Experiment
    """As `stages.run` will see it, with any groups that machines teach."""
    inputs: list[GroupData]
    claim: Claim

    @property
    def orders(self) -> list[Order]:
        """The groups that it needs."""
        pairs = zip(self.checked.plan.groups, self.inputs)
        return [Order(self.claim.folder, *pair, self.checked.data) for pair in pairs]


def check_cells(cells: Sequence[Cell]) -> list[Outcome | None]:
    """Refuse any cell that could not be run, and return the outcome of each that has ended before.

    Nothing is written.
    """
    outcomes = []
    for cell in cells:
        with _blaming(cell), _quietly():
            claimed = _claim(cell.experiment())
            outcome = _saved_outcome(claimed.claim.folder, _request_of(claimed))
            if outcome is None:
                _check_training(claimed)
        outcomes.append(outcome)
    return outcomes


def _check_training(cell: _Claimed) -> None:
    """Refuse a cell whose groups cannot be trained, as with a wrong encoder or too many layers."""
    for order in cell.orders:
        saved = None if cell.claim.starts_afresh else order.folder
        find_kind(order.group.kind).prepare(order.group, order.inputs, saved)


def run_missing(
    cells: Sequence[Cell], earlier: Sequence[Outcome | None], folder: Path
) -> list[Outcome]:
    """Run the cells that have no `earlier` outcome, and return the outcomes of all.

    They use the members of any other run in `folder`.
    """
    missing = [cell for cell, outcome in zip(cells, earlier) if outcome is None]
    log.info(
        f"Runs: {len(cells):,}, of which {len(cells) - len(missing):,} are up to date. Any member"
        " that is trained already is used again."
    )
    new = iter(run_cells(missing, _library_of(folder)) if missing else ())
    return [outcome or next(new) for outcome in earlier]


def _library_of(folder: Path) -> Library:
    """Return the library of all runs in a sweep's folder, and of any that the folder itself is."""
    library = Library()

    def add_all() -> None:
        """Add each folder that has a `run.json`."""
        for pattern in ("", "seed*/", f"{names.CELLS}/*/seed*/", f"{names.TRIALS}/*/seed*/"):
            for record in sorted(folder.glob(pattern + names.RECORD)):
                library.add(RunFolder(record.parent))

    leader_only(add_all)()
    return library


def run_cells(
    cells: Sequence[Cell], library: Library, on_epoch: OnEpoch | None = None
) -> list[Outcome]:
    """Make each cell's run. One that diverges, or cannot keep a promise, does not stop the others.

    Args:
        cells: The cells, with those that can share work side by side.
        library: The runs whose members may be used again. The new ones join it.
        on_epoch: Is told of each epoch of training.
    """
    outcomes: list[Outcome] = []
    for first in range(0, len(cells), _CELLS_AT_ONCE):
        some = cells[first : first + _CELLS_AT_ONCE]
        if len(cells) > _CELLS_AT_ONCE:
            log.info("Runs %d to %d of %d.", first + 1, first + len(some), len(cells))
        with _quietly():
            outcomes += _run_together(some, library, on_epoch)
    return outcomes


def _run_together(
    cells: Sequence[Cell], library: Library, on_epoch: OnEpoch | None
) -> list[Outcome]:
    """Train some cells' encoders together, and then finish each cell."""
    with contextlib.ExitStack() as locks:
        claimed = []
        for cell in cells:
            experiment = cell.experiment()
            locks.enter_context(experiment.folder.lock())
            claimed.append(_claim(experiment))
            claimed[-1].claim.begin()
        failed = train_once([order for each in claimed for order in each.orders], library, on_epoch)

        outcomes = []
        for cell, each in zip(cells, claimed):
            with _blaming(cell):
                outcome = _finish(each, library, failed.get(each.claim.folder))
            # A replacement that failed has not taken the place of the earlier run.
            folder = each.claim.home if outcome.status == "done" else each.claim.folder
            _save_outcome(folder, _request_of(each), outcome)
            level = logging.INFO if outcome.status == "done" else logging.WARNING
            log.log(level, "%s: %s", cell.name, outcome.message or "done.")
            outcomes.append(outcome)
        return outcomes


def _claim(experiment: Experiment) -> _Claimed:
    """Check a cell, and decide where it will work. Nothing is written.

    Work with the same settings is kept even with `--overwrite`, so that a replacement resumes.
    """
    checked = stages.checked(experiment)
    groups = checked.plan.groups
    views = [method.draw_views(group, checked.data) for group in groups]
    keeping = dataclasses.replace(checked, overwrite=False)
    try:
        training = stages.Training(keeping, "run", groups, OUTPUTS)
        inputs = training.claim_for(views)
    except Occupied:
        if not experiment.overwrite:
            raise
        training = stages.Training(checked, "run", groups, OUTPUTS)
        inputs = training.claim_for(views)
    return _Claimed(experiment, checked, inputs, training.claim)


def _finish(cell: _Claimed, library: Library, failure: Diverged | None) -> Outcome:
    """Take a cell whose encoders are trained through the stages of a run."""
    if failure:
        return Outcome("diverged", str(failure))
    for order in cell.orders:
        order.borrow(library, "members")
    try:
        stages.run(dataclasses.replace(cell.experiment, overwrite=False))
    except Diverged as error:
        return Outcome("diverged", str(error))
    except Uncertified as error:
        return Outcome("uncertified", str(error))
    finally:
        library.add(cell.claim.home)
    return Outcome("done")


def _request_of(cell: _Claimed) -> str:
    """Return a hash of all that a cell's results depend on."""
    record = cell.claim.record
    values = {
        key: value
        for key, value in record.values.items()
        if not key.startswith(SECTIONS_OF_ONE_COMMAND)
    }
    files = tuple(path for path in cell.claim.home.inputs if path.is_file())
    checksum = reused("files", files, lambda: fingerprints.of_files(files))
    plan = cell.experiment.plan
    dev = cell.experiment.data.part("dev")
    programs = [
        reused("terms", (term, plan.data), partial(term_fingerprint, term, dev), keep=100)[
            "program"
        ]
        for term in (*plan.terms.values(), *plan.metrics.values())
        if callable(term)
    ]
    request = [values, record.settings, describe_parts(plan.values), programs, checksum]
    return stable_hash(json.dumps(request, default=str)).hex()


@leader_only
def _save_outcome(folder: RunFolder, request: str, outcome: Outcome) -> None:
    """Note in a cell's folder how a request ended, and how many files that left."""
    files = len({*folder.written(), names.OUTCOME})
    note = {"format": FORMAT, "request": request, "files": files, **outcome._asdict()}
    folder.write_json(names.OUTCOME, note)


@leader_only
def _saved_outcome(folder: RunFolder, request: str) -> Outcome | None:
    """Return how this request ended in a folder, or None if it has not, or a file is gone since."""
    with contextlib.suppress(WelError, KeyError, TypeError):
        note = read_json(folder.path / names.OUTCOME)
        if note["request"] == request and note["files"] <= len(folder.written()):
            return Outcome(note["status"], note["message"])
    return None


@contextlib.contextmanager
def _blaming(cell: Cell) -> Iterator[None]:
    """Put a cell's name before the message of any mistake in the block."""
    try:
        yield
    except WelError as error:
        raise WelError(f"with {cell.name}: {error}") from error


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Log only warnings, progress and this module's lines in the block, and not each run's own."""
    package = logging.getLogger("wel_jax")
    usual_levels = {logger: logger.level for logger in (package, log, progress.log)}
    level = package.getEffectiveLevel()
    log.setLevel(level)
    progress.log.setLevel(level)
    package.setLevel(max(level, logging.WARNING))
    try:
        yield
    finally:
        for logger, usual_level in usual_levels.items():
            logger.setLevel(usual_level)
