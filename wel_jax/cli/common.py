"""What the commands that take a config have in common."""

import argparse
import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from wel_jax.cli.arguments import as_flags, reading
from wel_jax.config.load import load_plan, split_spec
from wel_jax.config.plan import Plan
from wel_jax.config.validation import validate
from wel_jax.errors import WelError
from wel_jax.pipeline.start import start_devices
from wel_jax.report import escape
from wel_jax.report.tables import Table, as_text
from wel_jax.runtime import hosts, process

if TYPE_CHECKING:
    from wel_jax.pipeline.experiment import Experiment

_KEY_OF_FLAG = {
    "data": "data.files",
    "dev": "data.dev",
    "test": "data.test",
    "profiles": "annotators.profiles",
    "trait": "annotators.traits",
}
_SECTIONS_OF_ONE_COMMAND = ("hosts.", "sweep.", "tune.")
"""Their keys say how this command runs, and not what it makes, so they are not shown again."""


def start(args: argparse.Namespace, needs_data: bool = True) -> Plan:
    """Make the plan of a command's config and flags, and start the devices as it says.

    Args:
        args: The parsed command.
        needs_data: Whether to refuse a plan that names no data.
    """
    overrides = {f"data.{name}": value for name, value in reading(args).items()}
    for flag, key in _KEY_OF_FLAG.items():
        if getattr(args, flag, None):
            overrides[key] = getattr(args, flag)
    plan = load_plan(args.config or "base", overrides | args.overrides)
    if args.command == "study" and args.seeds:
        if plan.study.seeds not in (1, args.seeds):
            raise WelError("--seeds and study.seeds are the same, and they differ. Leave one out.")
        plan = plan.changed({"study.seeds": args.seeds})
    if needs_data and not (plan.data.name or plan.data.files):
        raise WelError(
            f"wel {args.command} needs data. Pass --data FILE, or a config that has some, such as"
            " --config demo or --config hsbrexit:fast."
        )
    # A run is checked beside its folder's record, which only the first host can read.
    if args.command != "run":
        validate(plan, args.command)
    process.tune_process()
    start_devices(plan)
    if not hosts.is_leader():
        logging.getLogger("wel_jax").setLevel(logging.ERROR)
    return plan


def default_folder(args: argparse.Namespace, *last_words: str) -> Path:
    """Return a folder in `checkpoints` named after the config, its variant, the data and more."""
    source, variant = split_spec(args.config or "")
    data_name = Path(args.data[0]).name.partition(".")[0] if args.data else ""
    words = [Path(source).stem, variant, data_name, *last_words]
    return Path("checkpoints", "-".join(word for word in words if word))


def folder_for(args: argparse.Namespace, plan: Plan, suffix: str = "") -> Path:
    """Return `--workdir`, or else the default folder for the plan's seed, ending in `suffix`."""
    runs_several_seeds = args.command == "run" and args.seeds
    seed_word = "seeds" if runs_several_seeds else f"seed{plan.seed}"
    return args.workdir or default_folder(args, seed_word, suffix)


def experiment_for(
    args: argparse.Namespace, plan: Plan, suffix: str = ""
) -> AbstractContextManager["Experiment"]:
    """Open a command's experiment in its folder, whose default name ends in `suffix`."""
    from wel_jax.pipeline.experiment import open_experiment

    arguments = repeatable(args) if args.command == "run" else None
    folder = folder_for(args, plan, suffix)
    return open_experiment(plan, args.command, folder, args.overwrite, arguments)


def repeatable(args: argparse.Namespace) -> list[str]:
    """Return the flags that name a command's config and data, so that it can be shown again."""
    given = {flag: getattr(args, flag, None) for flag in ("config", *_KEY_OF_FLAG)}
    given |= reading(args)
    for key, value in args.overrides.items():
        if not key.startswith(_SECTIONS_OF_ONE_COMMAND):
            given[f"config.{key}"] = value
    return as_flags(given)


def show(*results: Table | str | None) -> None:
    """Print tables and texts, but no None, with empty lines between. Only the first host prints."""
    if not hosts.is_leader():
        return
    blocks = [
        as_text(result) if isinstance(result, Table) else f"{result}\n"
        for result in results
        if result is not None
    ]
    print("\n".join(blocks), end="")


def paragraph(sentences: Sequence[str]) -> str:
    """Return the sentences for a terminal, with each on a line of its own."""
    return "\n".join(escape.terminal(sentence) for sentence in sentences)
