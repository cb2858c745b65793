"""The command `wel predict --next`, which picks the texts to label next."""

import argparse
import itertools
import logging
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from wel_jax.annotations import Text
from wel_jax.cli.arguments import reading
from wel_jax.data.inputs import Inputs, read_inputs
from wel_jax.data.own_tables import PICKED_BY, PICKER
from wel_jax.ensemble.model import Ensemble
from wel_jax.ensemble.next_batch import MOST, Candidate, shortlist, varied
from wel_jax.errors import WelError
from wel_jax.report.predictions import (
    SUBMISSIONS,
    predicted_columns,
    save_predictions,
    save_tasks,
    write_csv,
)
from wel_jax.storage.known_texts import KnownTexts

log = logging.getLogger(__name__)

_SUFFIXES = (".json", ".csv", ".tsv", ".jsonl", ".parquet")


def write_next_batch(model: Ensemble, args: argparse.Namespace, source: Path) -> None:
    """Pick a batch from the command's file, and write it as Label Studio tasks or as a table.

    Args:
        model: The model whose doubts decide.
        args: The parsed command.
        source: The path of its file, which the output must not replace.
    """
    _check_flags(args)
    batch = _pick(model, args)
    texts = [candidate.text for candidate in batch]
    id_columns = {name: [candidate.ids[name] for candidate in batch] for name in batch[0].ids}
    given_fields = model.fields[-len(texts[0]) :]
    text_columns = {
        name: [text[index] for text in texts] for index, name in enumerate(given_fields)
    }
    mark = {PICKED_BY: [PICKER] * len(batch)}

    if args.out and args.out.suffix.lower() == ".json":
        others = {name: cells for name, cells in id_columns.items() if name not in text_columns}
        save_tasks(args.out, text_columns | others | mark, source)
    else:
        columns = predicted_columns(
            model, Inputs(id_columns | text_columns, texts), audience=None, readout="ce"
        )
        columns["unsure"] = [round(candidate.unsure, 7) for candidate in batch]
        if args.out:
            save_predictions(args.out, [columns | mark], model, source)
        else:
            write_csv(sys.stdout, [columns | mark])
    if args.out:
        log.info("Wrote %s.", args.out)


def _check_flags(args: argparse.Namespace) -> None:
    """Refuse a size, a flag or an output that does not suit a batch."""
    if not 1 <= args.next <= MOST:
        raise WelError(f"--next must be from 1 to {MOST:,}, not {args.next}.")
    for flag in ("annotator", "panel", "profiles", "readout"):
        if getattr(args, flag):
            raise WelError(f"--next picks texts for anyone to label. Leave out --{flag}.")
    if args.out:
        name = args.out.name.lower()
        if not name.endswith(_SUFFIXES) or name.endswith(SUBMISSIONS):
            raise WelError("a batch goes in a .json for Label Studio, or a table. Change --out.")


def _pick(model: Ensemble, args: argparse.Namespace) -> list[Candidate]:
    """Pick the texts to label next from the command's file, out of those that are new to the run.

    They are texts that the model is unsure of, and that are unlike each other.
    """
    known = KnownTexts(args.folder, len(model.fields))
    if not known.has_record:
        log.warning("this model has no record of its texts, so it may pick some that it knows.")
    candidates, row_count, new_count = shortlist(
        model, _read_pool(model, args), args.next, known.in_any_split
    )
    # A picked text goes to train, and would pull its near-duplicates out of dev or test with it.
    is_like_held_out = known.like_held_out([candidate.text for candidate in candidates])
    candidates = list(itertools.compress(candidates, ~is_like_held_out))
    if not candidates:
        raise WelError(f"{args.file} has no text that is new to this run. Name unlabelled texts.")
    batch = varied(candidates, args.next)
    log.info(
        f"Picked {len(batch):,} of {new_count:,} new texts. Rows that are empty, repeated or in the"
        f" run's data: {row_count - new_count:,}."
    )
    return batch


def _read_pool(
    model: Ensemble, args: argparse.Namespace
) -> Iterator[tuple[Sequence[Text], list[dict[str, str]]]]:
    """Yield the command's file in pieces: some texts, and each one's id cells by column name."""
    for inputs in read_inputs(args.file, model.fields, **reading(args)):
        rows = range(len(inputs.texts))
        ids = [{name: cells[row] for name, cells in inputs.ids.items()} for row in rows]
        yield inputs.texts, ids
