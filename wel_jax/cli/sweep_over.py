"""The command `wel sweep --over`."""

import argparse
import logging
import shlex

from wel_jax.cli import common
from wel_jax.config.load import Loader
from wel_jax.errors import WelError
from wel_jax.pipeline.few_items import asks_for_fine_tuning, may_stay_frozen
from wel_jax.report.sweep_tables import RUNS, Summary
from wel_jax.report.tables import Table
from wel_jax.studies import grid
from wel_jax.studies.sweeping import Request, sweep_over

log = logging.getLogger(__name__)

_ROWS_SHOWN = 32
_OF_COEFFICIENTS = ("sweep.grid.", "sweep.sizes", "sweep.subsets")


def main(args: argparse.Namespace) -> None:
    """Train every setting of a grid, and print their scores and the command that gives the best."""
    request = _request(args)
    summary = sweep_over(request)
    log.info("Wrote %s, the summary and each run in %s.", RUNS, request.folder)
    if not summary.best:
        raise WelError(
            f"every setting failed in some seed, as {request.folder / RUNS} shows. Each run's"
            " outcome.json says why. Try other values, such as lower learning rates."
        )
    advice = []
    for row in summary.best:
        setting = request.settings[row]
        folder = request.folder_of(setting).of_seed(request.seeds[0]).root
        seeds = [f"--seeds={args.seeds}"] if args.seeds else []
        command = shlex.join(["wel", "run", *request.flags_of(setting), *seeds])
        advice.append(f"The best is in {folder}. To train it alone:\n{command}")
    common.show(_shortened(summary), *advice)


def _request(args: argparse.Namespace) -> Request:
    """Set up the devices, and return the sweep that the flags ask for, or refuse them."""
    if args.stack:
        raise WelError(
            "--over trains runs, and a stack is trained already. Leave out one of them. To sweep a"
            " stack's coefficients, pass --config.sweep.grid.TERM=A,B."
        )
    overrides = common.overrides_of(args)
    for key in overrides:
        if key.startswith(_OF_COEFFICIENTS):
            raise WelError(f"{key} is for a sweep without --over. Leave it out.")
    sweeps_data = any(flag.startswith(("data.name=", "data.files=")) for flag in args.over)
    plan = common.start(args, needs_data=not sweeps_data)
    loader = Loader(args.config or "base", overrides)
    axes = {axis.key: axis for axis in grid.parse_axes(args.over, loader, overrides)}
    flags = common.repeatable(args)
    sweeps_fine_tuning = any(map(asks_for_fine_tuning, axes)) and "members.kind" not in axes
    if sweeps_fine_tuning and may_stay_frozen(plan):
        # The setting that has the default value must be fine-tuned too, like those beside it.
        loader = Loader(args.config or "base", {**overrides, "members.kind": "encoder"})
        flags = [*flags, "--config.members.kind=encoder"]

    seeds = list(range(plan.seed, plan.seed + (args.seeds or 1)))
    if "seed" in axes:
        if args.seeds:
            raise WelError("--seeds and --over seed= both list the seeds. Leave one out.")
        seeds = [int(seed) for seed in axes.pop("seed").values]
    plan.seeded(seeds[-1])  # It refuses a seed that is too large.
    settings = grid.settings_of(list(axes.values()), plan.sweep.sample, plan.seed, len(seeds))
    folder = args.workdir or common.default_folder(args, "sweep")
    return Request(loader, grid.validated(settings, loader), seeds, folder, args.overwrite, flags)


def _shortened(summary: Summary) -> Table:
    """Return a sweep's table for the terminal. Of a long one, that is only the best rows."""
    table = summary.table
    if len(table.rows) <= _ROWS_SHOWN:
        return table
    shown = dict.fromkeys([*summary.best, *summary.ranking[:_ROWS_SHOWN]])
    note = f"{table.note} These are the best {len(shown)} of {len(table.rows):,} settings."
    return table._replace(rows=[table.rows[row] for row in shown], note=note)
