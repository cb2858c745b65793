"""Texts to predict on, read a piece at a time in the same way as annotations."""

import logging
import re
import sys
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from wel_jax.annotations import Text
from wel_jax.data import formats, names
from wel_jax.data.cells import as_cell, as_structure, as_texts
from wel_jax.data.formats import stream
from wel_jax.data.lewidi import PANEL
from wel_jax.data.table import Account, Table
from wel_jax.data.tools.qualtrics import header_rows
from wel_jax.errors import WelError, listing

log = logging.getLogger(__name__)

_USUAL_IDS = (*names.ITEM, "hitid", "assignment:task_id", "_input_hash")
"""The usual names of an item's id, and those of Mechanical Turk, Toloka and Prodigy."""
_ID_SUFFIX = re.compile(r"[ _-](id|ID)$|[a-z]I[dD]$")
"""The end of a column's name such as `case_id` or `pairID`."""
_FILE_PIECES_AT_ONCE = 8


class Inputs(NamedTuple):
    """Some rows of a file to predict on."""

    ids: dict[str, list[str]]
    """The input's id columns, if it has any, and then those that are to be kept."""
    texts: list[Text]
    people: list[list[str]] | None = None
    """Per row, the annotators that it names."""
    table: Table | None = None
    """The rows with all of their columns."""


class _InputColumns(NamedTuple):
    """The columns that `Inputs` are taken from."""

    texts: list[str]
    ids: list[str]
    people: str
    """Blank if the rows name no annotators."""
    kept: list[str]


def read_inputs(
    source: Any,
    fields: Sequence[str],
    text: Sequence[str] = (),
    item: Sequence[str] = (),
    encoding: str = "",
    annotator: str = "",
    keep: Sequence[str] = (),
) -> Iterator[Inputs]:
    """Yield the texts to predict on, with their ids and annotators, some rows at a time.

    Args:
        source: A file's `Path`, which is `-` for standard input, or a table in memory.
        fields: The text fields that the model was trained on. A dialogue that comes as its last
            turn alone gives texts of that one field.
        text: The columns of texts. By default, those named like the `fields`, or usual ones.
        item: The columns of ids. By default, the first that is named like an id.
        encoding: The text encoding. If blank, a file's is detected and a pipe's is UTF-8.
        annotator: The column of each row's annotators. By default, only a Le-Wi-Di file has one.
        keep: Further columns to carry beside the ids, or patterns such as `meta.*`.
    """
    columns = None
    named = [*text, *item, *keep, annotator]
    for table in tables_of(source, fields, named, encoding):
        columns = columns or _choose_columns(table, fields, text, item, annotator, keep)
        yield _take_inputs(table, columns)


def tables_of(
    source: Any, fields: Sequence[str], named: Sequence[str], encoding: str
) -> Iterator[Table]:
    """Yield the rows of a file, of standard input or of a table in memory, some at a time.

    Args:
        source: As for `read_inputs`.
        fields: The names of the text fields that are expected.
        named: The columns that the user named.
        encoding: The text encoding, or blank.
    """
    if not isinstance(source, Path):
        yield formats.read_table(source)
        return
    is_piped = str(source) == "-"
    account = Account("standard input" if is_piped else str(source))
    if is_piped:
        pieces = stream.pieces(sys.stdin.buffer, fields, any(named), encoding, account)
    else:
        pieces = formats.pieces(source, [*fields, *named], encoding, account)
    # A file gives enough rows to fill batches, and a pipe is not kept waiting.
    pieces_at_once = 1 if is_piped else _FILE_PIECES_AT_ONCE

    row_count = 0
    is_first = True
    for first_piece in pieces:
        table = formats.as_table([first_piece, *islice(pieces, pieces_at_once - 1)], account)
        if is_first:
            table = table.without(header_rows(table), "further header rows")
            is_first = False
        row_count += len(table)
        yield table

    if is_first:
        raise WelError(f"{account.name} has no rows. Check the command that writes them.")
    losses_and_notes = account.lines()[1:]  # The first line is the total.
    if losses_and_notes:
        log.info("  %s rows kept; %s", f"{row_count:,}", "; ".join(losses_and_notes))


def _choose_columns(
    table: Table,
    fields: Sequence[str],
    text: Sequence[str],
    item: Sequence[str],
    annotator: str,
    keep: Sequence[str],
) -> _InputColumns:
    """Choose the columns of texts, ids and annotators, and log the choice.

    `fields` are the model's text fields. The other arguments are the columns that the user named,
    and may be empty.
    """
    texts = find_text_columns(table, fields, text)
    ids = [table.column(name, "--item") for name in item] or id_columns(table)[:1]
    people = table.column(annotator, "--annotator") if annotator else ""
    # A Le-Wi-Di test file has no votes, so only its panel says who was asked.
    if PANEL in table.cells and people in ("", "annotators"):
        people = PANEL
    log.info("%s: text: %s; id: %s", table.account.name, listing(texts), listing(ids) or "none")
    kept = [column for pattern in keep for column in table.columns(pattern, "--keep")]
    return _InputColumns(texts, ids, people, kept)


def _take_inputs(table: Table, columns: _InputColumns) -> Inputs:
    """Return the ids, the texts and the annotators that a table has in these columns."""
    ids = {name: [cell.strip() for cell in table[name]] for name in columns.ids}
    ids |= {name: table[name].tolist() for name in columns.kept if name not in ids}
    people = [named_in(cell) for cell in table[columns.people]] if columns.people else None
    return Inputs(ids, row_texts(table, columns.texts), people, table)


def row_texts(table: Table, columns: Sequence[str]) -> list[Text]:
    """Return a tuple per row, with its tidied text from each of these columns."""
    text_columns = [as_texts(table[column]) for column in columns]
    return list(zip(*text_columns))


def named_in(cell: Any) -> list[str]:
    """Return the annotators that a cell names.

    Args:
        cell: One name, or a list of names, which may be spelled out as a string. An empty cell
            gives one blank name, which stands for an unknown annotator.

    >>> named_in("ann"), named_in('["ann", 7]'), named_in(None)
    (['ann'], ['ann', '7'], [''])
    """
    text = as_cell(cell)
    structure = as_structure(text)
    if structure and isinstance(structure, list):
        return [as_cell(name) for name in structure]
    return [text]


def table_texts(source: Any, fields: Sequence[str]) -> list[Text]:
    """Return the text of each row of a table in memory.

    Args:
        source: A DataFrame or a dict of columns.
        fields: The text fields that the model was trained on, by which the columns are chosen.
    """
    table = formats.read_table(source)
    return row_texts(table, find_text_columns(table, fields, ()))


def id_columns(table: Table) -> list[str]:
    """Return the columns that may be an item's id: usual names first, then such as `case_id`."""
    usual_ids = [column for name in _USUAL_IDS for column in table.matching([name])]
    people = table.matching(names.ANNOTATOR + names.USER)
    other_ids = [
        column for column in table.cells if _ID_SUFFIX.search(column) and column not in people
    ]
    return usual_ids + other_ids


def find_text_columns(table: Table, fields: Sequence[str], given_names: Sequence[str]) -> list[str]:
    """Return the table's columns for the model's text `fields`: the user's, or else the usual.

    There must be one for each field, but a dialogue may come as its last turn alone.
    """
    wanted = given_names or usual_text_names(table, fields)
    is_last_turn_alone = len(wanted) == 1 and len(fields) > 2
    if len(wanted) != len(fields) and not is_last_turn_alone:
        raise WelError(
            f"this run reads {len(fields)} text fields ({listing(fields)}). Pass --text for each."
        )
    return [table.column(name, "--text") for name in wanted]


def usual_text_names(table: Table, fields: Sequence[str]) -> Sequence[str]:
    """Return the model's `fields` if the table has them, or else usual names of texts that it has.

    If it has neither, the result is the names that an error should report as missing.
    """
    choices: list[Sequence[str]] = [fields]
    if len(fields) == 2:
        choices += names.PAIRS
    else:
        choices += [["text"], fields[-1:]]
        choices += [[name] for name in names.TEXT]
    for choice in choices:
        if table.has(*choice):
            return choice
    return fields if len(fields) > 1 else ["text"]
