"""`wel predict`"""

import argparse
import itertools
import logging
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from wel_jax.cli.arguments import reading
from wel_jax.data.inputs import Inputs, read_inputs
from wel_jax.data.own_tables import PICKED_BY, PICKER
from wel_jax.ensemble.audience import Audience, strangers, warn_of_strangers
from wel_jax.ensemble.model import Ensemble, count_cut, people_of, say_cut
from wel_jax.ensemble.new_texts import gaps
from wel_jax.errors import WelError
from wel_jax.report.predictions import (
    TASK_A,
    TASK_B,
    Columns,
    predicted_columns,
    save_predictions,
    save_tasks,
    write_csv,
)
from wel_jax.runtime import devices
from wel_jax.storage.known_texts import KnownTexts
from wel_jax.storage.predictions_file import check_out

log = logging.getLogger(__name__)


def main(args: argparse.Namespace) -> None:
    """Predict a file's texts, a piece at a time."""
    devices.tune_process()
    source = Path("/dev/stdin") if str(args.file) == "-" else args.file
    if args.out:
        check_out(args.out, [source])
    model = Ensemble.load(args.folder, precision=args.precision)
    for name, at in model._manifest.thresholds:
        verb = "includes" if model.multi_label else "is"
        log.info('The label %s "%s" from a probability of %.4f up.', verb, name, at)
    task_a, task_b = (str(args.out).lower().endswith(ending) for ending in (TASK_A, TASK_B))
    if args.next is not None:
        return _next_batch(model, args, source)
    if args.panel is not None and (args.annotator or task_b):
        other = "--annotator" if args.annotator else args.out.name
        raise WelError(f"{other} is for each row's own annotators. Leave out --panel.")
    if args.profiles:
        if not (args.annotator or args.panel or task_a or task_b):
            raise WelError("--profiles is for predicting people. Pass --annotator or --panel too.")
        model = model.with_profiles(args.profiles)
    panel = None if args.panel is None else Audience.of_panel(people_of(model), args.panel)
    readout = args.readout or (("wasserstein" if model.values else "md") if task_a else "ce")

    def pieces() -> Iterator[Columns]:
        rows, shown, lacking, unknown = 0, time.monotonic(), Counter[str](), Counter[str]()
        cut = 0
        for inputs in read_inputs(args.file, model.fields, **reading(args)):
            audience = panel
            if inputs.people and not panel and (args.annotator or task_a or task_b):
                audience = Audience.of_rows(people_of(model), inputs.people)
                unknown.update(strangers(audience, inputs.people))
            elif task_b:
                raise WelError(
                    f"{args.out.name} needs each item's annotators. Pass --annotator COL."
                )
            yield predicted_columns(model, inputs, audience, readout, each=task_b)
            rows += len(inputs.texts)
            cut += count_cut(model, inputs.texts)
            lacking += gaps(inputs.texts, model.fields)
            if time.monotonic() - shown > 30:
                shown = time.monotonic()
                log.info("%s rows so far.", f"{rows:,}")
        for message, count in lacking.items():
            log.warning(message, count)
        warn_of_strangers(unknown)
        say_cut(model, cut, rows)

    if args.out:
        save_predictions(args.out, pieces(), model, source)
        log.info("Wrote %s.", args.out)
    else:
        write_csv(sys.stdout, pieces())


def _next_batch(model: Ensemble, args: argparse.Namespace, source: Path) -> None:
    from wel_jax.ensemble.next_batch import MOST, shortlist, varied

    if not 1 <= args.next <= MOST:
        raise WelError(f"--next must be from 1 to {MOST:,}, not {args.next}.")
    if others := [x for x in ("annotator", "panel", "profiles", "readout") if getattr(args, x)]:
        raise WelError(f"--next picks texts for anyone to label. Leave out --{others[0]}.")
    if args.out and (
        args.out.suffix.lower() not in (".json", ".csv", ".tsv", ".jsonl", ".parquet")
        or args.out.name.lower().endswith((TASK_A, TASK_B, "_results.tsv"))
    ):
        raise WelError("a batch goes in a .json for Label Studio, or a table. Change --out.")
    known = KnownTexts(args.folder, len(model.fields))
    if not known.has_record:
        log.warning("this model has no record of its texts, so it may pick some that it knows.")
    read = read_inputs(args.file, model.fields, **reading(args))
    pieces = (
        (x.texts, [{k: x.ids[k][i] for k in x.ids} for i in range(len(x.texts))]) for x in read
    )
    candidates, rows, new = shortlist(model, pieces, args.next, known.in_any_split)
    # A picked text goes to train, and would take a held-out text that is like it along.
    is_like_held_out = known.like_held_out([candidate.text for candidate in candidates])
    candidates = list(itertools.compress(candidates, ~is_like_held_out))
    if not candidates:
        raise WelError(f"{args.file} has no text that is new to this run. Name unlabelled texts.")
    batch = varied(candidates, args.next)
    message = "Picked %s of %s new texts. Rows that are empty, repeated or in the run's data: %s."
    log.info(message, *(f"{x:,}" for x in (len(batch), new, rows - new)))
    ids, texts = {k: [x.ids[k] for x in batch] for k in batch[0].ids}, [x.text for x in batch]
    fields = dict(zip(model.fields[-len(texts[0]) :], map(list, zip(*texts))))
    mark = {PICKED_BY: [PICKER] * len(batch)}
    if args.out and args.out.suffix.lower() == ".json":
        other_columns = {name: cells for name, cells in ids.items() if name not in fields}
        save_tasks(args.out, fields | other_columns | mark, source)
    else:
        columns = predicted_columns(model, Inputs(ids | fields, texts), None, "ce")
        columns["unsure"] = [round(x.unsure, 7) for x in batch]
        columns |= mark
        if not args.out:
            return write_csv(sys.stdout, [columns])
        save_predictions(args.out, [columns], model, source)
    log.info("Wrote %s.", args.out)
