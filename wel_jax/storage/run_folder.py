"""A run's folder: its files, its lock, and what may be resumed in it."""

import contextlib
import dataclasses
import logging
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from wel_jax.errors import WelError
from wel_jax.runtime import hosts
from wel_jax.runtime.files import read_versioned
from wel_jax.runtime.leader import leader_only
from wel_jax.storage import names, replacement
from wel_jax.storage.record import RunRecord, Settings, differences
from wel_jax.storage.workdir import Workdir

log = logging.getLogger(__name__)

_COSTLY = re.compile(r"members/[^/]+/[^/.]+|ensemble\.json|stack\.npz|trials\.\w+|cells/.+")
"""Names of work that took long to make. A folder with none may be used for other settings."""


class Occupied(WelError):
    """A folder holds work that was made with other settings."""


class _Decision(NamedTuple):
    """Where a command may work."""

    is_replacement: bool = False
    starts_afresh: bool = False
    refusal: str = ""


@dataclasses.dataclass(frozen=True)
class RunFolder(Workdir):
    """The folder of a run, of several seeds' runs, or of another command that trains.

    Its work belongs to one set of settings. The same settings resume it, and others replace it
    only when asked to, and only once the new work is whole.
    """

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Keep other commands out, and finish a replacement that was cut short."""
        with super().lock():
            self.on_its_host(replacement.settle, self)
            yield

    @leader_only
    def has(self, name: str) -> bool:
        """Return whether the folder has a file of this name."""
        return (self.path / name).is_file()

    @leader_only
    def record(self) -> RunRecord | None:
        """Return the folder's `run.json`, or None if that is missing or damaged."""
        try:
            return RunRecord.read(self.path / names.RECORD)
        except WelError:
            return None

    @leader_only
    def any_record(self) -> RunRecord | None:
        """Return the folder's `run.json`, or else that of its first study's or seed's run."""
        studies = [RunFolder(path) for path in sorted(self.path.glob("study-seed*"))]
        for folder in (self, *studies, *self.begun_seeds()):
            if folder.has(names.RECORD):
                return folder.record()
        return None

    @leader_only
    def report(self) -> dict[str, Any]:
        """Return the content of the folder's `report.json`."""
        remedy = "A shipped model has none. In a run, the training command writes it again."
        return read_versioned(self.path / names.REPORT, remedy)

    def seconds_so_far(self) -> float:
        """Return how long the commands that finished in this folder took."""
        try:
            return float(self.report()["seconds"])
        except (WelError, KeyError, TypeError, ValueError):
            return 0.0

    def check_finished(self) -> None:
        """Refuse a folder that does not hold one saved model."""
        self.check_one_run()
        if not self.has(names.MANIFEST):
            raise WelError(
                f"{self.root} holds no saved ensemble. Name the --workdir of a finished `wel run`."
                " If this one was stopped, the same command resumes it."
            )

    def check_one_run(self, remedy: str = "") -> None:
        """Refuse a folder of several seeds where one run is wanted, with this advice."""
        seeds = self.begun_seeds()
        if seeds and not (self.has(names.RECORD) or self.has(names.MANIFEST)):
            remedy = remedy or f"Name one, as in {seeds[0].root}"
            raise WelError(f"{self.root} holds a run for each of several seeds. {remedy}.")

    def of_seed(self, seed: int) -> "RunFolder":
        """Return the subfolder with one seed's whole run."""
        return RunFolder(self.root / f"seed{seed}", self.inputs)

    @leader_only
    def begun_seeds(self) -> list["RunFolder"]:
        """Return the seeds' runs in this folder, finished or not, from the lowest seed up."""
        paths = [record.parent for record in self.path.glob(f"seed[0-9]*/{names.RECORD}")]
        paths.sort(key=lambda path: (len(path.name), path.name))
        return [RunFolder(path) for path in paths]

    def finished_runs(self) -> list["RunFolder"]:
        """Return the run of each of the folder's seeds, or the folder itself if it is one run."""
        if not self.begun_seeds() or self.has(names.MANIFEST):
            return [self]
        remedy = "Run its `wel run --seeds` command again: that trains only what is missing."
        if not self.has(names.SEEDS):
            raise WelError(f"the seeds in {self.root} are not finished. {remedy}")
        seeds = read_versioned(self.path / names.SEEDS, remedy).get("seeds")
        if not (isinstance(seeds, list) and seeds and all(isinstance(x, int) for x in seeds)):
            raise WelError(f"{self.path / names.SEEDS} is damaged. {remedy}")
        return [self.of_seed(seed) for seed in seeds]

    def claim(self, record: RunRecord, overwrite: bool, outputs: Sequence[str]) -> "Claim":
        """Decide where a command will work. Nothing is written until the claim begins.

        Args:
            record: How the work is asked for, and what it depends on.
            overwrite: Whether it may replace the folder's work.
            outputs: The names that it will write, which must not be in the way of any file.

        Raises:
            Occupied: If the folder holds other work, and may not be overwritten.
        """
        hosts.check_same(record.settings)
        self.check_one_run("Pass --seeds N again, or another --workdir")
        self.check(names.RECORD, *outputs)
        decision = self._decide(record.settings, overwrite)
        if decision.refusal:
            raise Occupied(
                f"{self.root} holds another run: {decision.refusal}. Pass another --workdir, or"
                " --overwrite to replace that work."
            )
        folder = RunFolder(self.root / names.NEXT) if decision.is_replacement else self
        return Claim(self, folder, record, decision.starts_afresh)

    @leader_only
    def _decide(self, settings: Settings, overwrite: bool) -> _Decision:
        """Choose between going on with the folder's work, starting anew, and refusing."""
        changes = self._differences(settings)
        if not any(_COSTLY.fullmatch(name) for name in self.written()):
            is_stale = self.has(names.RECORD) and bool(changes)
            return _Decision(starts_afresh=overwrite or is_stale)
        if not overwrite and not changes:
            return _Decision()
        can_resume_replacement = not RunFolder(self.root / names.NEXT)._differences(settings)
        if overwrite or can_resume_replacement:
            return _Decision(is_replacement=True, starts_afresh=not can_resume_replacement)
        return _Decision(refusal="; ".join(changes))

    def _differences(self, settings: Settings) -> list[str]:
        """Say how these settings differ from the folder's, or that it has no sound record."""
        try:
            saved = RunRecord.read(self.path / names.RECORD)
        except WelError as error:
            cause, _, _ = str(error).partition(". Restore")
            return [cause.rstrip(".")]
        return differences(saved.settings, settings)


@dataclasses.dataclass(frozen=True)
class Claim:
    """A command's right to work in a folder. As a context manager, it begins and finishes."""

    home: RunFolder
    folder: RunFolder
    """Where the work is made: `home`, or the subfolder for its replacement."""
    record: RunRecord
    starts_afresh: bool
    """Whether what `folder` holds is to be deleted first."""

    def begin(self) -> None:
        """Clear the folder if the work starts afresh, and write its `run.json`."""
        if self.starts_afresh:
            self.folder.remove(reversed(self.folder.written()))
        # A group that is left out stays on disk, and so must its settings.
        earlier = self.folder.record()
        settings = {**(earlier.settings if earlier else {}), **self.record.settings}
        record = dataclasses.replace(self.record, settings=settings)
        self.folder.write_json(names.RECORD, record.as_json())
        if self.folder != self.home:
            message = "The earlier work in %s is kept until its replacement is whole."
            log.info(message, self.home.root)

    def finish(self) -> None:
        """Let the work take the place of the earlier one, if it is a replacement."""
        if self.folder != self.home:
            self.home.on_its_host(replacement.take_over, self.home, self.folder)

    def __enter__(self) -> RunFolder:
        self.begin()
        return self.folder

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        if error_type is None:
            self.finish()
