"""The command `wel baselines`."""

import argparse
import logging
from collections.abc import Mapping, Sequence

from wel_jax.baselines.grid import Cell
from wel_jax.cli import common
from wel_jax.evaluation.report import Results
from wel_jax.report.tables import Table, title_of
from wel_jax.storage.names import STACK
from wel_jax.studies.classical import CellScores, run_baselines

log = logging.getLogger(__name__)

_METRICS = ("balanced_accuracy", "f1", "ce", "md")
_CELLS_SHOWN = 15
_ANNOTATORS_AT_EACH_END = 10


def main(args: argparse.Namespace) -> None:
    """Run the grid, and print the ranking and the best cells."""
    plan = common.start(args)
    with common.experiment_for(args, plan, "baselines") as experiment:
        baselines = run_baselines(experiment)
    folder = experiment.folder.path
    log.info("Saved in %s. To weight the best models: wel search %s", folder, folder / STACK)
    common.show(
        _both_ends(baselines.ranking) if baselines.ranking else None,
        _cells_table(baselines.cells),
        _effects_table(baselines.effects),
        _refitted_table(baselines.results),
    )


def _both_ends(ranking: Table) -> Table:
    """Return the ranking, or of a long one only the best and the worst annotators."""
    if len(ranking.rows) <= 2 * _ANNOTATORS_AT_EACH_END:
        return ranking
    gap = ["..."] + [None] * (len(ranking.header) - 1)
    best = ranking.rows[:_ANNOTATORS_AT_EACH_END]
    worst = ranking.rows[-_ANNOTATORS_AT_EACH_END:]
    note = f"All {len(ranking.rows):,} are in ranking.csv."
    return ranking._replace(rows=[*best, gap, *worst], note=note)


def _cells_table(cells: Sequence[CellScores]) -> Table:
    """Return a table of the grid's best models. `cells` come best first, with failures last."""
    figures = [*_METRICS, "train_seconds", "test_seconds"]
    rows = [
        [*row.cell, *(row.scores[name] for name in figures)]
        for row in cells[:_CELLS_SHOWN]
        if not row.error
    ]
    header = [*Cell._fields, *(title_of(name) for name in figures)]
    title = f"The best of {len(cells)} cells by F1, on 30% of train"
    failures = sum(bool(row.error) for row in cells)
    note = f"{failures} failed. grid.csv has their errors." if failures else ""
    return Table(header, rows, title, note)


def _effects_table(effects: Mapping[str, Mapping[str, Sequence[float]]]) -> Table:
    """Return a row for each weighting, with what it changes in each metric."""
    rows = []
    for weighting, by_metric in effects.items():
        cells = [
            f"{change:+.4f} [{low:+.4f}, {high:+.4f}]" for change, low, high in by_metric.values()
        ]
        rows.append([weighting, *cells])
    title = "Change from no weighting, over all features and learners, with 95% intervals"
    return Table(["weighting", "F1", "CE", "MD"], rows, title)


def _refitted_table(results: Results) -> Table:
    """Return a row for each cell that was fitted on all of train, with its dev and test scores."""
    splits = next(iter(results.values()))
    columns = [(split, metric) for split in splits for metric in _METRICS]
    header = ["model", *(f"{split} {title_of(metric)}" for split, metric in columns)]
    rows = [
        [name, *(by_split[split][metric] for split, metric in columns)]
        for name, by_split in results.items()
    ]
    title = "Refitted on all of train: the best by F1 and the ten best by CE, lowest dev CE first"
    return Table(header, rows, title)
