"""What every command that trains starts with: its folder and its data."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from wel_jax.annotations import Annotations
from wel_jax.annotators.traits import Roster, roster_for
from wel_jax.config.keys import flatten
from wel_jax.config.plan import Plan
from wel_jax.data import sources
from wel_jax.errors import WelError
from wel_jax.runtime import hosts
from wel_jax.runtime.claim import IDENTITY, Claim, find_claim, held, recorded
from wel_jax.runtime.files import read_json
from wel_jax.runtime.seeds import begun
from wel_jax.runtime.workdir import Workdir

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Experiment:
    """A plan and its data, with a locked folder to work in."""

    plan: Plan
    data: Annotations
    checks: Mapping[str, tuple[int, int]]
    """For each annotator who met control tasks, how many they got right, of how many."""
    home: Workdir
    overwrite: bool
    notes: Mapping[str, Any]
    """What `run.json` keeps of how it was asked for."""
    roster: Roster | None
    """The annotators and their groups, where they are named."""

    def claim(self, command: str, settings: Mapping[str, Any], outputs: Sequence[str]) -> Claim:
        """Find where a command may work, whose saved work depends on `settings`."""
        identity = self.identity(command, settings)
        return find_claim(self.home, identity, self.overwrite, outputs, self.notes)

    def identity(self, command: str, settings: Mapping[str, Any]) -> dict[str, Any]:
        """All that a command's saved work depends on."""
        identity = {"command": command, "data": self.data.digest(), "seed": self.plan.seed}
        if any(group.members.folds for group in self.plan.groups):
            identity["data.join_near_duplicates"] = self.plan.data.join_near_duplicates
        return {**identity, **settings}


@contextlib.contextmanager
def open_experiment(
    plan: Plan,
    folder: Path,
    overwrite: bool,
    arguments: list[str] | None = None,
    source: Any = None,
    profiles: Any = None,
    **keywords: Any,
) -> Iterator[Experiment]:
    """Read and split the data, and lock the folder.

    Args:
        plan: Keys that it leaves to their defaults take those of the folder's earlier work.
        folder: The folder to work in.
        overwrite: Replace its earlier work.
        arguments: The command's flags, so that it can be shown again.
        source: Data to use in place of the plan's.
        profiles: A file or a table to use in place of the plan's.
        keywords: Reading options to use in place of the plan's.
    """
    if not overwrite and (record := hosts.on_leader(_config_record, folder)):
        plan = Plan.of(plan.keys.resumed(record))
    reading = sources.load(plan.data, source, **keywords)
    weighted = (key for key in plan.keys.differing() if key.endswith("train.also_weight"))
    if not reading.annotations.also and (key := next(weighted, None)):
        raise WelError(f"{key} weighs further questions. Name one with --also, or leave it out.")
    given = source, keywords.get("dev"), keywords.get("test")
    profiles = (plan.annotators.profiles or None) if profiles is None else profiles
    inputs = sources.input_files(plan.data, *given, profiles)
    options = {"seed": plan.data.seed} | sources.reading_options(vars(plan.data), keywords)
    data, tables = reading.annotations, sources.tables(plan.data, *given)
    roster = roster_for(data, profiles, plan.annotators.traits, tables, options)
    notes = {"arguments": arguments, "reading": options, "config": plan.keys.record()}
    with held(home := Workdir(folder, inputs)):
        yield Experiment(plan, data, reading.checks, home, overwrite, notes, roster)


def recorded_reading(folder: Path) -> dict[str, Any]:
    """The reading flags of the run in a folder, if it still has its records."""
    saved, config = _records(folder)
    return saved.get("reading") or sources.reading_options(config.get("data", {}), {})


def _config_record(folder: Path) -> dict[str, Any] | None:
    places = folder, *sorted(folder.glob("study-seed*")), *begun(folder)
    saved, config = _records(next((x for x in places if (x / IDENTITY).exists()), folder))
    return saved and (saved.get("config") or {"values": dict(flatten(config)) | saved["settings"]})


def _records(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """`run.json`, and the report's config, which alone has some of the first release's keys."""
    saved, config = {}, {}
    with contextlib.suppress(WelError, KeyError, TypeError):
        saved = recorded(folder)
        config = read_json(folder / "report.json")["config"]
    return saved, config


def warn_if_slow(plan: Plan, members: int) -> None:
    """Tell a CPU user what they are in for, before anything is downloaded."""
    if plan.cpu_minutes and jax.default_backend() == "cpu":
        minutes = plan.cpu_minutes * plan.groups[0].train.epochs * members
        time = f"{minutes:.0f} minutes" if minutes < 120 else f"{minutes / 60:.0f} hours"
        log.warning(
            f"there is no accelerator. On two CPU cores, training {members} members may take about"
            f" {time}. --config {plan.data.name}:fast is made for laptops, and takes minutes."
        )
