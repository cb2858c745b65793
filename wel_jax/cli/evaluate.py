"""The command `wel evaluate`."""

import argparse
import json
from collections.abc import Sequence

from wel_jax.cli import common
from wel_jax.cli.arguments import reading
from wel_jax.data.groupings import shown
from wel_jax.ensemble.model import Ensemble
from wel_jax.evaluation.slices import Slice
from wel_jax.pipeline.evaluation import Evaluation, evaluate
from wel_jax.pipeline.new_annotations import annotations_for
from wel_jax.report import tables
from wel_jax.report.tables import Table
from wel_jax.runtime import process


def main(args: argparse.Namespace) -> None:
    """Print a saved run's scores on new annotations."""
    process.tune_process()
    model = Ensemble.load(args.folder)
    by = args.by or []
    data = annotations_for(model, [args.folder], args.files, reading(args), by)
    evaluation = evaluate(model, args.folder, data, by, common.metrics_config(args))
    if args.json:
        print(json.dumps(evaluation._asdict(), indent=1))
        return
    common.show(
        common.paragraph(evaluation.verdict),
        _crowd_table(evaluation),
        _annotators_table(evaluation),
        tables.classes_table(evaluation.per_class),
        tables.caught_table(evaluation.caught),
        _slices_table(evaluation.slices),
    )


def _slices_table(slices: Sequence[Slice]) -> Table | None:
    """Return each slice's scores with their intervals, or None if there are no slices."""
    if not slices:
        return None
    metrics = ("f1", "ce", "md")
    rows = []
    for each in slices:
        cells = {
            metric: tables.with_interval(score, each["intervals"][metric])
            for metric, score in each["results"].items()
        }
        scores = [cells.get(metric, "") for metric in metrics]
        worse = ", ".join(map(tables.title_of, each["worse"]))
        rows.append([each["column"], shown(each["value"]), each["items"], *scores, worse])
    header = ["column", "value", "items", *map(tables.title_of, metrics), "clearly worse in"]
    return Table(header, rows, "Each slice, with 95% intervals")


def _crowd_table(evaluation: Evaluation) -> Table:
    """Return each method's scores against the annotators' shares, with their intervals.

    The method `blind` is left out, since it differs from `wel` only on each annotator's own label.
    """
    results = {method: scores for method, scores in evaluation.results.items() if method != "blind"}
    table = tables.intervals_table(results, evaluation.intervals, first_column="method")
    return table._replace(title=f"{evaluation.items:,} items, with 95% intervals")


def _annotators_table(evaluation: Evaluation) -> Table | None:
    """Return the errors on each annotator's own label, or None where they are not named."""
    # `people_table` takes scores by split, so these get a split of a made-up name.
    results = {method: {"new": scores} for method, scores in evaluation.results.items()}
    intervals = {method: {"new": ends} for method, ends in evaluation.intervals.items()}
    table = tables.people_table(results, "new", intervals)
    return table._replace(title="Each annotator's own label") if table else None
