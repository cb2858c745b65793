"""The command `wel predict`."""

import argparse
import logging
import sys
from pathlib import Path

from wel_jax.cli.arguments import reading
from wel_jax.ensemble.audience import Audience
from wel_jax.ensemble.model import Ensemble, people_of
from wel_jax.errors import WelError
from wel_jax.pipeline.prediction import Tally, predict_pieces
from wel_jax.report import explanations
from wel_jax.report.predictions import Request
from wel_jax.report.row_files import save_rows, write_csv, write_json
from wel_jax.report.submissions import SUBMISSIONS, TASK_A, TASK_B
from wel_jax.runtime import process
from wel_jax.runtime.files import open_for_writing
from wel_jax.storage.predictions_file import check_out, writing_predictions

log = logging.getLogger(__name__)


def main(args: argparse.Namespace) -> None:
    """Predict a file's texts a piece at a time, or with `--next` pick some of them to label."""
    process.tune_process()
    source = Path("/dev/stdin") if str(args.file) == "-" else args.file
    _check_output_flags(args)
    page = args.out.with_suffix(".html") if args.out and args.explain else None
    for path in filter(None, (args.out, page)):
        check_out(path, [source])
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
    request = Request(_choose_readout(model, args), _is_submission(args, TASK_B), args.explain)
    for_own_annotators = not panel and bool(args.annotator or _is_submission(args, TASK_A, TASK_B))
    flags = reading(args) | {"keep": args.keep or ()}
    tally = Tally()
    pieces = predict_pieces(model, args.file, flags, request, tally, panel, for_own_annotators)
    if args.json:
        write_json(sys.stdout, pieces)
    elif args.out in (None, page):
        write_csv(sys.stdout, pieces)
    else:
        save_rows(args.out, pieces, model.task, source)
        log.info("Wrote %s.", args.out)
    if page:
        html = explanations.render(args.file.name, model.fields, tally.explained, tally.rows)
        with writing_predictions(page, [source]) as scratch, open_for_writing(scratch) as file:
            file.write(html)
        log.info("Open %s in a browser, to see the words in their texts.", page)
    elif args.explain:
        log.info("With --out FILE, --explain also writes a page that shows the words in the texts.")


def _check_output_flags(args: argparse.Namespace) -> None:
    """Refuse flags that contradict each other on what is written."""
    if args.random is not None and args.next is None:
        raise WelError("--random is the share of a batch. Pass --next N too, or leave it out.")
    if args.json and args.out:
        raise WelError("--json prints the rows. For a file, leave it out and name it NAME.jsonl.")
    for flag in ("keep", "explain"):
        if getattr(args, flag) and _is_submission(args, *SUBMISSIONS):
            raise WelError(f"{args.out.name} names a submission, which has no room for --{flag}.")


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
