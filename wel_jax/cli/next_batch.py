"""The command `wel predict --next`, which picks the texts to label next."""

import argparse
import itertools
import logging
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from wel_jax.annotations import Text
from wel_jax.cli.arguments import reading
from wel_jax.data.clusters import find_copies
from wel_jax.data.inputs import Inputs, read_inputs
from wel_jax.data.own_tables import AT_RANDOM, PICKED_BY, PICKER
from wel_jax.ensemble.model import Ensemble
from wel_jax.ensemble.next_batch import MOST, RANDOM_SHARE, Candidate, shortlist, varied
from wel_jax.errors import WelError
from wel_jax.report.predictions import Request, predict_rows
from wel_jax.report.row_files import (
    check_name_for_labelling,
    save_rows,
    save_tasks,
    write_csv,
    write_json,
)
from wel_jax.storage.known_texts import KnownTexts

log = logging.getLogger(__name__)


def write_next_batch(model: Ensemble, args: argparse.Namespace, source: Path) -> None:
    """Pick a batch from the command's file, and write it as Label Studio tasks or as a table.

    Args:
        model: The model whose doubts decide.
        args: The parsed command.
        source: The path of its file, which the output must not replace.
    """
    _check_flags(args)
    picked, drawn = _pick(model, args)
    batch = picked + drawn
    texts = [candidate.text for candidate in batch]
    id_columns = {name: [candidate.ids[name] for candidate in batch] for name in batch[0].ids}
    given_fields = model.fields[-len(texts[0]) :]
    text_columns = {
        name: [text[index] for text in texts] for index, name in enumerate(given_fields)
    }
    mark = {PICKED_BY: [PICKER] * len(picked) + [AT_RANDOM] * len(drawn)}

    if args.out and args.out.suffix.lower() == ".json":
        others = {name: cells for name, cells in id_columns.items() if name not in text_columns}
        save_tasks(args.out, text_columns | others | mark, source)
    else:
        columns = predict_rows(model, Inputs(id_columns | text_columns, texts), Request()).columns
        columns["unsure"] = [round(candidate.unsure, 7) for candidate in batch]
        if args.out:
            save_rows(args.out, [columns | mark], model.task, source)
        elif args.json:
            write_json(sys.stdout, [columns | mark])
        else:
            write_csv(sys.stdout, [columns | mark])
    if args.out:
        log.info("Wrote %s.", args.out)


def _check_flags(args: argparse.Namespace) -> None:
    """Refuse a size, a flag or an output that does not suit a batch."""
    if not 1 <= args.next <= MOST:
        raise WelError(f"--next must be from 1 to {MOST:,}, not {args.next}.")
    for flag in ("annotator", "panel", "profiles", "readout", "explain"):
        if getattr(args, flag):
            raise WelError(f"--next picks texts for anyone to label. Leave out --{flag}.")
    if args.out:
        check_name_for_labelling(args.out)


def _pick(model: Ensemble, args: argparse.Namespace) -> tuple[list[Candidate], list[Candidate]]:
    """Choose the texts to label next from the command's file, out of those that are new to the run.

    Returns:
        Texts that the model is unsure of and that are unlike each other, and a random sample.
    """
    known = KnownTexts(args.folder, len(model.fields))
    if not known.has_record:
        log.warning("this model has no record of its texts, so it may pick some that it knows.")
    random_size = round(args.next * (RANDOM_SHARE if args.random is None else args.random))
    candidates, drawn, row_count, new_count = shortlist(
        model, _read_pool(model, args), args.next, random_size, known.in_any_split
    )
    # A picked text goes to train, and would take its near-duplicates there with it. Those of dev,
    # of test and of the random sample must stay free.
    texts = [candidate.text for candidate in candidates]
    copies = find_copies([candidate.text for candidate in drawn], texts)
    is_free = ~(known.like_held_out(texts) | copies.is_same | copies.is_near)
    picked = varied(list(itertools.compress(candidates, is_free)), args.next - len(drawn))
    if not (picked or drawn):
        raise WelError(f"{args.file} has no text that is new to this run. Name unlabelled texts.")
    log.info(
        f"Picked {len(picked) + len(drawn):,} of {new_count:,} new texts, {len(drawn):,} of them at"
        f" random. Rows that are empty, repeated or in the run's data: {row_count - new_count:,}."
    )
    return picked, drawn


def _read_pool(
    model: Ensemble, args: argparse.Namespace
) -> Iterator[tuple[Sequence[Text], list[dict[str, str]]]]:
    """Yield the command's file in pieces: some texts, and each one's id cells by column name."""
    for inputs in read_inputs(args.file, model.fields, keep=args.keep or (), **reading(args)):
        rows = range(len(inputs.texts))
        ids = [{name: cells[row] for name, cells in inputs.ids.items()} for row in rows]
        yield inputs.texts, ids
