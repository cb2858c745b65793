"""The command `wel sweep`."""

import argparse
import logging
import shlex
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wel_jax.cli import common
from wel_jax.config.plan import Plan, SweepPlan
from wel_jax.errors import WelError
from wel_jax.metrics import Criterion, chosen_metrics
from wel_jax.report.tables import Table, save_csv, scores_table, title_of
from wel_jax.runtime.files import staged
from wel_jax.runtime.leader import leader_only
from wel_jax.search.objective import SplitArrays, check_terms
from wel_jax.search.sweep import Sweep, settings_from, sweep, sweep_metrics
from wel_jax.stack import Stack
from wel_jax.storage import names
from wel_jax.storage.run_folder import RunFolder
from wel_jax.storage.workdir import Workdir

log = logging.getLogger(__name__)

_TABLE = "sweep.csv"
_PLOTS = ("sweep-tradeoff.png", "sweep-weights.png")
_SETTINGS_SHOWN = 5


def main(args: argparse.Namespace) -> None:
    """Sweep any keys with `--over`, or else the joint loss's coefficients on a stack."""
    if args.over:
        from wel_jax.cli import sweep_over  # A sweep of a stack need not load the trainers.

        sweep_over.main(args)
        return
    for flag in ("seeds", "profiles", "trait"):
        if getattr(args, flag):
            raise WelError(f"--{flag} is for a sweep that trains. Add --over KEY=A,B.")
    _sweep_coefficients(args)


def _sweep_coefficients(args: argparse.Namespace) -> None:
    """Sweep a stack, and print the best settings and the command that applies the first."""
    plan = common.start(args, needs_data=args.stack is None)
    section = plan.sweep
    settings = settings_from(section.grid, plan.loss, section.sample, plan.seed)
    stack_path, results_path = _stack_and_folder(args, plan)
    stack = leader_only(Stack.load)(stack_path)
    further = chosen_metrics(plan.metrics)
    check_terms(further, SplitArrays.of(stack, "dev"), "metric")
    Criterion.of(section.select, sweep_metrics(stack, settings.names, plan.terms) | further)

    folder = RunFolder(results_path, (stack_path,))
    with folder.lock():
        folder.check(_TABLE, *(_PLOTS if section.plots else ()))
        result = sweep(
            stack, settings, plan.terms, plan.search, section.sizes, section.subsets, further
        )
        best_first = result.ranked(section.select)
        _save(result, best_first, section, folder)
    log.info("Wrote %s%s in %s.", _TABLE, " and two plots" if section.plots else "", results_path)

    best = best_first[0]
    command = _command_to_apply(args, stack_path, _flags_of(result, best))
    lead_in = "To apply its coefficients to all members" if section.sizes else "To apply it"
    common.show(
        _best_settings_table(result, best_first, section.select),
        scores_table({"best": result.scores_of(best)}),
        f"{lead_in}:\n{shlex.join(command)}",
    )


def _best_settings_table(result: Sweep, best_first: np.ndarray, metric: str) -> Table:
    """Return the first few rows of a sweep in this order, without their weights and test scores."""
    columns = {}
    for name, values in result.columns().items():
        if not name.startswith(("w_", "test_")):
            style = "g" if name.startswith(("coef", "size", "members")) else ".4f"
            columns[name] = [format(value, style) for value in values[best_first[:_SETTINGS_SHOWN]]]
    title = f"The best of {len(best_first):,} settings, by dev {title_of(metric)}"
    return Table(list(columns), list(zip(*columns.values())), title)


def _flags_of(result: Sweep, row: int) -> list[str]:
    """Return the flags that set one row's coefficients and its members' weights.

    If sizes were swept, a row is a mean over subsets of the members, so its weights are left empty.
    """
    coefficients = zip(result.settings.names, result.settings.coefs[row])
    flags = [f"--config.loss.{name}={coefficient:.12g}" for name, coefficient in coefficients]
    weights = result.weights[row] if result.sizes is None else ()
    listed_weights = ",".join(f"{weight:.8g}" for weight in weights)
    return [*flags, f"--config.search.weights={listed_weights}"]


@leader_only
def _stack_and_folder(args: argparse.Namespace, plan: Plan) -> tuple[Path, Path]:
    """Return the path of the stack to sweep, and the folder for the results.

    Without a stack on the command line, it is that of the run which the flags name. The results go
    to `--workdir`, or else to the folder of the stack's run, or else to a new default folder.
    """
    if args.stack is None:
        run = RunFolder(common.folder_for(args, plan))
        run.check_one_run(f"Name one's stack, as in {run.of_seed(0).root / names.STACK}")
        if not run.has(names.STACK):
            command = ["wel", "run", *common.repeatable(args), "--workdir", str(run.root)]
            raise WelError(
                f"{run.root} has no {names.STACK} to sweep. Make it first: {shlex.join(command)}"
            )
        return run.root / names.STACK, run.root
    if RunFolder(args.stack.parent).has(names.RECORD):
        return args.stack, args.workdir or args.stack.parent
    return args.stack, common.folder_for(args, plan, f"{args.stack.stem}-sweep")


def _command_to_apply(args: argparse.Namespace, stack: Path, setting: Sequence[str]) -> list[str]:
    """Return the command that applies the flags of a setting.

    That is `wel run` with the flags that made the stack's run, or `wel search` for another stack.
    """
    flags = _merged_flags(common.repeatable(args), setting)
    record = RunFolder(stack.parent).record()
    if not (record and record.arguments):
        config_flags = [flag for flag in flags if flag.startswith("--config")]
        return ["wel", "search", str(stack), *config_flags]
    # The sweep scored mixtures with no calibration, so the run must do the same to match it.
    plain_mixture = ["--config.readout.method=search", "--config.readout.calibrate=False"]
    run_flags = _merged_flags(record.arguments, flags, plain_mixture)
    return ["wel", "run", *run_flags, f"--workdir={stack.parent}"]


def _merged_flags(*lists: Sequence[str]) -> list[str]:
    """Join lists of `--flag=value`, in which a later list's flag replaces an earlier one's."""
    merged: list[str] = []
    for flags in lists:
        replaced = {flag.partition("=")[0] for flag in flags}
        merged = [flag for flag in merged if flag.partition("=")[0] not in replaced]
        merged += flags
    return merged


@leader_only
def _save(result: Sweep, best_first: np.ndarray, section: SweepPlan, folder: Workdir) -> None:
    """Write a sweep's table and, unless the plan turns them off, its plots."""
    columns = result.columns()
    rows = (row.tolist() for row in np.column_stack(list(columns.values())))
    save_csv(folder, _TABLE, list(columns), rows)
    if not section.plots:
        return
    from wel_jax.report import figures

    dev = result.scores["dev"]
    trade_off = figures.trade_off(dev["f1"], dev["ce"], dev["md"], best_first[0])
    weights_map = figures.weights_map(result.weights, best_first, title_of(section.select))
    for name, figure in zip(_PLOTS, [trade_off, weights_map]):
        with folder.writing(name) as path, staged(path) as scratch:
            figure.savefig(scratch, format="png", dpi=110)
