"""`wel sweep`"""

import argparse
import logging
import shlex
from pathlib import Path

import numpy as np

from wel_jax.cli import common
from wel_jax.config.plan import Plan, SweepPlan
from wel_jax.errors import WelError, listing
from wel_jax.report.tables import TITLES, Table, save_csv, scores_table
from wel_jax.runtime import hosts
from wel_jax.runtime.claim import IDENTITY, held, recorded
from wel_jax.runtime.files import staged
from wel_jax.runtime.seeds import check_one_run
from wel_jax.runtime.workdir import Workdir
from wel_jax.search.sweep import Sweep, settings_from, sweep, sweep_metrics
from wel_jax.stack import Stack

log = logging.getLogger(__name__)

_PLOTS = ("sweep-tradeoff.png", "sweep-weights.png")


def main(args: argparse.Namespace) -> None:
    """Sweep a stack, and print the best settings and the command that applies the first."""
    plan = common.start(args, needs_data=args.stack is None)
    section = plan.sweep
    settings = settings_from(section.grid, plan.loss, section.sample, plan.seed)
    path, folder = hosts.on_leader(_places, args, plan)
    stack = hosts.on_leader(Stack.load, path)
    if section.select not in (metrics := sweep_metrics(stack, settings.names, plan.terms)):
        raise WelError(f'sweep.select is "{section.select}". Choose from {listing(metrics)}.')
    with held(home := Workdir(folder, (path,))):
        hosts.on_leader(home.check, "sweep.csv", *_PLOTS * section.plots)
        result = sweep(stack, settings, plan.terms, plan.search, section.sizes, section.subsets)
        order = result.ranked(section.select)
        hosts.on_leader(_save, result, order, section, home)
    log.info("Wrote sweep.csv%s in %s.", " and two plots" * section.plots, folder)

    best, select = order[0], TITLES.get(section.select, section.select)
    shown = {k: c for k, c in result.columns().items() if not k.startswith(("w_", "test_"))}
    styles = ["g" if key.startswith(("coef", "size", "members")) else ".4f" for key in shown]
    rows = [[format(c[i], style) for c, style in zip(shown.values(), styles)] for i in order[:5]]
    scores = {split: {m: v[best] for m, v in s.items()} for split, s in result.scores.items()}
    coefs = [f"--config.loss.{n}={shown[f'coef_{n}'][best]:.12g}" for n in settings.names]
    weights = ",".join(f"{w:.8g}" for w in result.weights[best] if result.sizes is None)
    command = hosts.on_leader(_command, args, path, [*coefs, f"--config.search.weights={weights}"])
    apply = "To apply it" if result.sizes is None else "To apply its coefficients to all members"
    table = Table(list(shown), rows, f"The best of {len(order):,} settings, by dev {select}")
    common.show(table, scores_table({"best": scores}), f"{apply}:\n{shlex.join(command)}")


def _places(args: argparse.Namespace, plan: Plan) -> tuple[Path, Path]:
    """The stack, and the folder for the results."""
    if args.stack is None:
        folder = common.folder_for(args, plan)
        check_one_run(folder, f"Name one's stack, as in {folder / 'seed0/stack.npz'}")
        if not (folder / "stack.npz").exists():
            command = shlex.join(["wel", "run", *common.repeatable(args), "--workdir", str(folder)])
            raise WelError(f"{folder} has no stack.npz to sweep. Make it first: {command}")
        return folder / "stack.npz", folder
    if args.stack.with_name(IDENTITY).exists():
        return args.stack, args.workdir or args.stack.parent
    return args.stack, common.folder_for(args, plan, f"{args.stack.stem}-sweep")


def _command(args: argparse.Namespace, stack: Path, coefs: list[str]) -> list[str]:
    """`wel run` with the flags that made the stack's run, or `wel search` for any other stack."""
    flags = _overlaid(common.repeatable(args), coefs)
    in_run = stack.with_name(IDENTITY).exists()
    if not (made_with := in_run and recorded(stack.parent).get("arguments")):
        return ["wel", "search", str(stack), *(x for x in flags if x.startswith("--config"))]
    # The sweep scored plain mixtures.
    plain = ["--config.readout.method=search", "--config.readout.calibrate=False"]
    return ["wel", "run", *_overlaid(made_with, flags, plain), f"--workdir={stack.parent}"]


def _overlaid(*commands: list[str]) -> list[str]:
    """Lists of `--flag=value` as one, where a later list's flag replaces an earlier one's."""
    merged: list[str] = []
    for words in commands:
        flags = {word.partition("=")[0] for word in words}
        merged = [word for word in merged if word.partition("=")[0] not in flags] + words
    return merged


def _save(result: Sweep, order: np.ndarray, section: SweepPlan, workdir: Workdir) -> None:
    columns = result.columns()
    rows = (row.tolist() for row in np.column_stack(list(columns.values())))
    save_csv(workdir, "sweep.csv", list(columns), rows)
    if section.plots:
        from wel_jax.report import figures

        dev, select = result.scores["dev"], TITLES.get(section.select, section.select)
        trade_off = figures.trade_off(dev["f1"], dev["ce"], dev["md"], order[0])
        weights = figures.weights_map(result.weights, order, select)
        for name, figure in zip(_PLOTS, [trade_off, weights]):
            with workdir.writing(name) as path, staged(path) as scratch:
                figure.savefig(scratch, format="png", dpi=110)
