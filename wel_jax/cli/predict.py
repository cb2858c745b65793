"""The command `wel predict`."""

import argparse
import logging
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from wel_jax.cli.arguments import reading
from wel_jax.data.inputs import read_inputs
from wel_jax.data.machine_classes import answers_of
from wel_jax.ensemble.audience import Audience, strangers, warn_of_strangers
from wel_jax.ensemble.machine_inputs import read_machine_labels
from wel_jax.ensemble.model import Ensemble, count_cut, log_cut, people_of
from wel_jax.ensemble.new_texts import count_gaps
from wel_jax.errors import WelError
from wel_jax.report.predictions import (
    TASK_A,
    TASK_B,
    Columns,
    predicted_columns,
    save_predictions,
    write_csv,
)
from wel_jax.runtime import process
from wel_jax.storage.predictions_file import check_out

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_NOTICES = 30


def main(args: argparse.Namespace) -> None:
    """Predict a file's texts a piece at a time, or with `--next` pick some of them to label."""
    process.tune_process()
    source = Path("/dev/stdin") if str(args.file) == "-" else args.file
    if args.out:
        check_out(args.out, [source])
    model = Ensemble.load(args.folder, precision=args.precision)
    for label, at in model._manifest.thresholds:
        verb = "includes" if model.multi_label else "is"
        log.info('The label %s "%s" from a probability of %.4f up.', verb, label, at)
    if args.next is not None:
        if args.machine or args.confidence:
            raise WelError("--next picks by the texts alone. Leave out --machine and --confidence.")
        from wel_jax.cli.next_batch import write_next_batch

        write_next_batch(model, args, source)
        return

    _check_audience_flags(args)
    if args.profiles:
        model = model.with_profiles(args.profiles)
    panel = None if args.panel is None else Audience.of_panel(people_of(model), args.panel)
    pieces = _predict_pieces(model, panel, args)
    if args.out:
        save_predictions(args.out, pieces, model, source)
        log.info("Wrote %s.", args.out)
    else:
        write_csv(sys.stdout, pieces)


def _is_submission(args: argparse.Namespace, *tasks: str) -> bool:
    """Tell whether `--out` ends in one of `tasks`, the endings of the 2025 shared task's files."""
    return str(args.out).lower().endswith(tasks)


def _check_audience_flags(args: argparse.Namespace) -> None:
    """Refuse flags that contradict each other on whom the prediction is for."""
    if args.panel is not None and (args.annotator or _is_submission(args, TASK_B)):
        other = "--annotator" if args.annotator else args.out.name
        raise WelError(f"{other} is for each row's own annotators. Leave out --panel.")
    is_for_people = args.annotator or args.panel or _is_submission(args, TASK_A, TASK_B)
    if args.profiles and not is_for_people:
        raise WelError("--profiles is for predicting people. Pass --annotator or --panel too.")


def _choose_readout(model: Ensemble, args: argparse.Namespace) -> str:
    """Return the read-out to predict with, which is `--readout` if that is given.

    Otherwise a submission to Task A gets shares sharpened for that task's distance, and any other
    output the calibrated ones, `ce`.
    """
    if args.readout:
        return args.readout
    if _is_submission(args, TASK_A):
        return "wasserstein" if model.values else "md"
    return "ce"


def _predict_pieces(
    model: Ensemble, panel: Audience | None, args: argparse.Namespace
) -> Iterator[Columns]:
    """Predict the command's file a piece at a time, and yield each piece's columns.

    At the end it logs the incomplete texts, the unknown annotators and the texts that were cut.
    """
    readout = _choose_readout(model, args)
    is_task_b = _is_submission(args, TASK_B)
    uses_own_annotators = not panel and (args.annotator or _is_submission(args, TASK_A, TASK_B))
    rows = 0
    cut = 0
    gaps: Counter[str] = Counter()
    unknown_annotators: Counter[str] = Counter()
    last_notice = time.monotonic()
    flags = reading(args)
    machines, confidence = flags.pop("machine", ()), flags.pop("confidence", ())
    rows_with_machine = 0
    for inputs in read_inputs(args.file, model.fields, **flags):
        assert inputs.table is not None
        labels = read_machine_labels(inputs.table, model._manifest, machines, confidence)
        if labels:
            rows_with_machine += int((answers_of(labels, model.task)[..., 0] >= 0).any(1).sum())
        audience = panel
        if uses_own_annotators and inputs.people:
            audience = Audience.of_rows(people_of(model), inputs.people)
            unknown_annotators.update(strangers(audience, inputs.people))
        elif is_task_b:
            raise WelError(f"{args.out.name} needs each item's annotators. Pass --annotator COL.")
        yield predicted_columns(model, inputs, audience, readout, is_task_b, labels)
        rows += len(inputs.texts)
        cut += count_cut(model, inputs.texts)
        gaps += count_gaps(inputs.texts, model.fields)
        if time.monotonic() - last_notice > _SECONDS_BETWEEN_NOTICES:
            last_notice = time.monotonic()
            log.info("%s rows so far.", f"{rows:,}")
    for message, count in gaps.items():
        log.warning(message, count)
    if machines:
        message = "Rows with a machine's label: %s of %s. The texts alone decide any others."
        log.info(message, f"{rows_with_machine:,}", f"{rows:,}")
    warn_of_strangers(unknown_annotators)
    log_cut(model, cut, rows)
