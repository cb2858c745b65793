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
from wel_jax.errors import WelError
from wel_jax.pipeline.start import start_devices
from wel_jax.report import escape
from wel_jax.report.tables import Table, as_text
from wel_jax.runtime import devices, hosts

if TYPE_CHECKING:
    from wel_jax.pipeline.experiment import Experiment

_FLAGS = {"data": "data.files", "dev": "data.dev", "test": "data.test"}
_FLAGS |= {"profiles": "annotators.profiles", "trait": "annotators.traits"}
_PASSING = ("hosts.", "sweep.", "tune.")


def start(args: argparse.Namespace, needs_data: bool = True, one_host: bool = False) -> Plan:
    """Make the plan of the config and the flags, and start the devices as it says."""
    overrides = {f"data.{name}": value for name, value in reading(args).items()}
    for flag, key in _FLAGS.items():
        if value := getattr(args, flag, None):
            overrides[key] = value
    if args.command == "study" and args.seeds:
        if "study.seeds" in args.overrides:
            raise WelError("--seeds and study.seeds are the same. Leave one out.")
        overrides["study.seeds"] = args.seeds
    if "data.files" in overrides:
        overrides["data.name"] = ""
    plan = load_plan(args.config or "base", overrides | args.overrides)
    if needs_data and not (plan.data.name or plan.data.files):
        raise WelError(
            f"wel {args.command} needs data. Pass --data FILE, or a config that has some, such as"
            " --config demo or --config hsbrexit:fast."
        )
    if one_host and plan.hosts.coordinator:
        raise WelError(f"wel {args.command} runs on one host. Leave out hosts.coordinator.")
    devices.tune_process()
    start_devices(plan)
    if not hosts.is_leader():
        logging.getLogger("wel_jax").setLevel(logging.ERROR)
    return plan


def default_folder(args: argparse.Namespace, *last: str) -> Path:
    """A folder named after the config, its variant, the data and some last words."""
    source, variant = split_spec(args.config or "")
    data = Path(args.data[0]).name.partition(".")[0] if args.data else ""
    return Path("checkpoints", "-".join(filter(None, [Path(source).stem, variant, data, *last])))


def folder_for(args: argparse.Namespace, plan: Plan, suffix: str = "") -> Path:
    """`--workdir`, or the default folder of the plan's seed, or that of several."""
    seed = "seeds" if args.command == "run" and args.seeds else f"seed{plan.seed}"
    return args.workdir or default_folder(args, seed, suffix)


def experiment_for(
    args: argparse.Namespace, plan: Plan, suffix: str = ""
) -> AbstractContextManager["Experiment"]:
    """Open the experiment in the command's folder."""
    from wel_jax.pipeline.experiment import open_experiment

    arguments = repeatable(args) if args.command == "run" else None
    return open_experiment(plan, folder_for(args, plan, suffix), args.overwrite, arguments)


def repeatable(args: argparse.Namespace) -> list[str]:
    """The flags that name the config and the data, so that a command can be shown again."""
    given = {flag: getattr(args, flag, None) for flag in ("config", *_FLAGS)} | reading(args)
    given |= {f"config.{k}": v for k, v in args.overrides.items() if not k.startswith(_PASSING)}
    return as_flags(given)


def show(*results: Table | str) -> None:
    """Print on the first host alone."""
    if hosts.is_leader():
        print("\n".join(as_text(r) if isinstance(r, Table) else r + "\n" for r in results), end="")


def paragraph(sentences: Sequence[str]) -> str:
    """Return the sentences for a terminal, with each on a line of its own."""
    return "\n".join(escape.terminal(sentence) for sentence in sentences)
