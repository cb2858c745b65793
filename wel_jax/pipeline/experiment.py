"""What every command that trains starts with: a valid plan, its data, and a locked folder."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax

from wel_jax.annotations import Annotations
from wel_jax.annotators.traits import Roster, roster_for
from wel_jax.config.plan import Plan
from wel_jax.config.validation import Command, validate
from wel_jax.config.values import Values, as_json, base_values, changed_keys, same_value
from wel_jax.data import sources
from wel_jax.errors import WelError
from wel_jax.runtime.reuse import reused
from wel_jax.storage.record import RunRecord, Settings
from wel_jax.storage.run_folder import Claim, RunFolder

log = logging.getLogger(__name__)

_USUAL_BEST_EPOCH = 3


class GivenData(NamedTuple):
    """What a call from Python gives in place of the files that a config names."""

    source: Any = None
    """`Annotations`, or anything that `read_annotations` takes."""
    profiles: Any = None
    """A file or a table of what is known of the annotators."""
    keywords: Mapping[str, Any] = {}
    """Keywords of `read_annotations`."""


@dataclasses.dataclass(frozen=True)
class Experiment:
    """A plan and its data, with a folder to work in."""

    plan: Plan
    data: Annotations
    checks: Mapping[str, tuple[int, int]]
    """For each annotator who met control tasks, how many they got right, of how many."""
    roster: Roster | None
    """The annotators and their groups, where they are named."""
    folder: RunFolder
    overwrite: bool
    arguments: Sequence[str] | None
    """The command's flags, so that it can be shown again."""
    reading: Mapping[str, Any]
    """The flags that the data was read with."""
    carried: Values
    """The defaults of an earlier release that the folder goes on with."""

    def record(self, command: str, settings: Settings) -> RunRecord:
        """Return the `run.json` of a command whose saved work depends on these settings too."""
        shared: dict[str, object] = {
            "command": command,
            "data": self.data.digest(),
            "seed": self.plan.seed,
        }
        if any(group.folds for group in self.plan.groups):
            shared["data.join_near_duplicates"] = self.plan.data.join_near_duplicates
        values = {key: as_json(value) for key, value in self.plan.values.items()}
        return RunRecord({**shared, **settings}, values, self.reading, self.arguments, self.carried)

    def claim(self, command: str, settings: Settings, outputs: Sequence[str]) -> Claim:
        """Decide where a command may work, or refuse.

        Args:
            command: Its name in the folder's record.
            settings: What its saved work depends on, beside the data and the seed.
            outputs: The names that it will write.
        """
        return self.folder.claim(self.record(command, settings), self.overwrite, outputs)


@contextlib.contextmanager
def open_experiment(
    plan: Plan,
    command: Command,
    path: Path,
    overwrite: bool = False,
    arguments: Sequence[str] | None = None,
    given: GivenData | None = None,
) -> Iterator[Experiment]:
    """Do what `read_experiment` does, and lock the folder for the length of the block."""
    experiment = read_experiment(plan, command, path, overwrite, arguments, given)
    with experiment.folder.lock():
        yield experiment


def read_experiment(
    plan: Plan,
    command: Command,
    path: Path,
    overwrite: bool = False,
    arguments: Sequence[str] | None = None,
    given: GivenData | None = None,
) -> Experiment:
    """Check a plan, and read and split its data. Nothing is written.

    Args:
        plan: What to do.
        command: The command that will do it.
        path: The folder to work in.
        overwrite: Whether its earlier work may be replaced.
        arguments: The command's flags, for the folder's record.
        given: Data to use in place of the plan's files.
    """
    given = given or GivenData()
    earlier = None if overwrite else RunFolder(path).any_record()
    carried = _values_to_carry(plan, earlier)
    if carried:
        plan = plan.changed(carried)
    validate(plan, command, earlier.values if earlier else None)

    # A sweep's cells, which never have given data, read their files once.
    reading = reused(
        "data", plan.data, lambda: sources.load(plan.data, given.source, **given.keywords)
    )
    data = reading.annotations
    _check_further_questions(plan, data)
    _check_machines(plan, data, command)
    profiles = given.profiles
    if profiles is None:
        profiles = plan.annotators.profiles or None
    given_sources = given.source, given.keywords.get("dev"), given.keywords.get("test")
    flags = {"seed": plan.data.seed, **sources.reading_options(vars(plan.data), given.keywords)}
    tables = sources.tables(plan.data, *given_sources)
    traits = plan.annotators.traits
    roster = reused(
        "roster",
        (plan.data, plan.annotators.profiles, traits),
        lambda: roster_for(data, profiles, traits, tables, flags),
    )

    folder = RunFolder(path, sources.input_files(plan.data, *given_sources, profiles))
    return Experiment(
        plan, data, reading.checks, roster, folder, overwrite, arguments, flags, carried
    )


def _values_to_carry(plan: Plan, earlier: RunRecord | None) -> Values:
    """Return the defaults of an earlier release that a folder needs, where the plan has today's."""
    carried = {}
    for key, value in (earlier.carried if earlier else {}).items():
        base_key = key.split(".", 2)[2] if key.startswith("groups.") else key
        has_default = key in plan.values and same_value(plan.values[key], base_values()[base_key])
        if has_default and value != plan.values[key]:
            carried[key] = value
    if carried:
        shown = ", ".join(f"{key}={value}" for key, value in sorted(carried.items()))
        log.info("The folder is an earlier release's, and goes on with %s.", shown)
    return carried


def _check_further_questions(plan: Plan, data: Annotations) -> None:
    """Refuse a weight for further questions where the data has none."""
    for group in plan.groups:
        if not data.also and changed_keys(group.values, ("train.also_weight",)):
            raise WelError(
                f"{group.prefix}train.also_weight weighs further questions. Name one with --also,"
                " or leave it out."
            )


def _check_machines(plan: Plan, data: Annotations, command: Command) -> None:
    """Refuse a `machines` key that would have no effect, and say if a command uses people alone."""
    if data.machines and command != "run":
        log.info("wel %s learns from people's labels alone.", command)
    keys = changed_keys(plan.values, ("machines.",))
    if keys and command == "run" and not data.machines:
        raise WelError(f"{keys[0]} is for machines' labels. Pass --machine, or leave it out.")


def warn_if_slow(plan: Plan, members: int) -> None:
    """Tell a CPU user how long so many members will take, before anything is downloaded."""
    if not (plan.cpu_minutes and plan.data.name and jax.default_backend() == "cpu"):
        return
    epochs, patience = plan.values["train.epochs"], plan.values["train.patience"]
    if patience:
        epochs = min(epochs, _USUAL_BEST_EPOCH + patience)
    minutes = plan.cpu_minutes * epochs * members
    duration = f"{minutes:.0f} minutes" if minutes < 120 else f"{minutes / 60:.0f} hours"
    log.warning(
        f"there is no accelerator. On two CPU cores, {members} members of BERT-base's size, at"
        f" about {epochs} epochs each, may take {duration}. --config {plan.data.name}:fast is made"
        " for laptops, and takes minutes."
    )
