"""The command `wel evaluate`."""

import argparse
import json
import logging
import shlex
from collections.abc import Sequence
from pathlib import Path

from wel_jax.annotations import Annotations
from wel_jax.cli import common
from wel_jax.cli.arguments import as_flags, reading
from wel_jax.ensemble.model import Ensemble
from wel_jax.pipeline.evaluation import Evaluation, evaluate
from wel_jax.pipeline.new_annotations import read_for
from wel_jax.pipeline.recorded import common_reading
from wel_jax.report import tables
from wel_jax.report.tables import Table
from wel_jax.runtime import process

log = logging.getLogger(__name__)


def main(args: argparse.Namespace) -> None:
    """Print a saved run's scores on new annotations."""
    process.tune_process()
    model = Ensemble.load(args.folder)
    data = annotations_for(model, [args.folder], args.files, args)
    evaluation = evaluate(model, args.folder, data)
    if args.json:
        print(json.dumps(evaluation._asdict(), indent=1))
        return
    common.show(
        common.paragraph(evaluation.verdict),
        _crowd_table(evaluation),
        _annotators_table(evaluation),
        tables.classes_table(evaluation.per_class),
        tables.caught_table(evaluation.caught),
    )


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


def annotations_for(
    model: Ensemble, folders: Sequence[Path], files: Sequence[str], args: argparse.Namespace
) -> Annotations:
    """Read annotation files to score a model on, with the model's classes.

    The command's reading flags apply first. For any that it does not give, those that the runs in
    `folders` were trained with are used.

    Args:
        model: The model to be scored on them.
        folders: The folders of the runs that will be scored.
        files: The annotation files.
        args: The parsed command.
    """
    given = reading(args)
    recorded = common_reading(folders)
    if model.multi_label:
        recorded["multi_label"] = True
    filled_in = {name: value for name, value in recorded.items() if name not in (*given, "seed")}
    flags = as_flags(filled_in)
    if flags:
        log.info("Reading as the run did, where the files allow: %s", shlex.join(flags))
    return read_for(model, files, given, recorded)
