"""Reading rows from a pipe, as they arrive."""

import codecs
import csv
import functools
import json
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from wel_jax.data import names
from wel_jax.data.cells import column_key
from wel_jax.data.formats import delimited, grid, records
from wel_jax.data.table import Account
from wel_jax.errors import WelError, first_line

log = logging.getLogger(__name__)

_LineParser = Callable[[str], list[Any]]
"""Takes the next line, and returns a list of the record that it completes, or an empty list."""

_JSON_LIST_START = re.compile(r'\s*\[\s*(\{\s*"|$)')
"""A line that opens a list of objects, or has only the opening bracket."""
_JSON_OBJECT_START = re.compile(r'\s*\{\s*"')
"""A line that opens an object and its first key."""
_MAX_READ_BYTES = 256 * 2**10


def pieces(
    pipe: Any, fields: Sequence[str], columns_named: bool, encoding: str, account: Account
) -> Iterator[grid.Piece]:
    """Yield the whole lines that have come through a pipe, without waiting to fill a piece.

    The first line that is not blank decides how all are read: as JSON objects, as a table with a
    header, or as a text per line.

    Args:
        pipe: A binary stream that has `read1`, such as `sys.stdin.buffer`.
        fields: The names of the model's text fields. In a text per line, tabs separate them.
        columns_named: Whether the user named a column, which rules out a text per line.
        encoding: The stream's encoding, or blank for UTF-8.
        account: The stream's account.

    Raises:
        WelError: At a line that cannot be read, after the rows before it were yielded.
    """
    account.unit = "line"
    parse: _LineParser | None = None
    line_number = 0
    for lines in _arriving_lines(pipe, encoding):
        new_records: list[Any] = []
        for line in lines:
            line_number += 1
            if parse is None:
                if not line.strip():
                    continue
                parse = _choose_parser(line, fields, columns_named)
                # The blank lines before this one may turn out to be empty texts.
                for _ in range(line_number - 1):
                    new_records += parse("")
            try:
                new_records += parse(line)
            except (ValueError, csv.Error) as error:
                yield from records.pieces(new_records, account)
                raise WelError(
                    f"{account.name}, line {line_number}, cannot be read ({first_line(error)})."
                    " Correct it."
                ) from error
        yield from records.pieces(new_records, account)
    if isinstance(parse, _TableParser) and parse.unfinished_row:
        raise WelError(f"{account.name} ends within a quoted text. Close or double its quote.")


def _choose_parser(top_line: str, fields: Sequence[str], columns_named: bool) -> _LineParser:
    """Return the parser for JSON objects, for a table or for plain texts, by the first line."""
    if _JSON_LIST_START.match(top_line):
        raise WelError("standard input is a JSON list. Send an object per line, or name the file.")
    if _JSON_OBJECT_START.match(top_line):
        return _parse_json_line
    delimiter = max(",\t;", key=top_line.count)
    if columns_named or _is_header(top_line, delimiter, fields):
        log.info("Standard input is read as a table, whose first line is its header.")
        return _TableParser(delimiter)
    log.info("Standard input is read as a text per line.")
    return functools.partial(_parse_text_line, fields)


def _is_header(line: str, delimiter: str, fields: Sequence[str]) -> bool:
    """Return whether a line names a column of texts, by a usual name or as one of the `fields`."""
    (cells,) = csv.reader([line], delimiter=delimiter)
    if any(cell.startswith(" ") for cell in cells):
        return False  # In a sentence, a space follows each comma.
    text_keys = {column_key(name) for name in [*fields, *names.TEXT]}
    return any(column_key(cell) in text_keys for cell in cells)


def _parse_json_line(line: str) -> list[Any]:
    """Return a list of the line's JSON value, or an empty list for a blank line."""
    return [json.loads(line)] if line.strip() else []


def _parse_text_line(fields: Sequence[str], line: str) -> list[dict[str, str]]:
    """Split a line at its tabs into one record. If it has too few, the first fields are blank.

    >>> _parse_text_line(["context", "reply"], "Hello")
    [{'context': '', 'reply': 'Hello'}]
    """
    cells = line.split("\t", len(fields) - 1)
    record = dict.fromkeys(fields, "")
    record.update(zip(fields[-len(cells) :], cells))
    return [record]


class _TableParser:
    """Parses a delimited table line by line. A quoted text may take several lines."""

    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        self.header: list[str] = []
        self.unfinished_row = ""  # The lines so far of a row whose quote is still open.

    def __call__(self, line: str) -> list[dict[str, str]]:
        """Take the next line, and return a list of the record that it completes.

        The list is empty for the header, for a blank line, and while a quote is open.
        """
        row_text = self.unfinished_row + line
        self.unfinished_row = ""
        try:
            row = next(csv.reader([row_text], delimiter=self.delimiter, strict=True), [])
        except csv.Error as error:
            if self.delimiter == "\t":  # In a TSV, a stray quote is text.
                (row,) = delimited.unquoted_rows([row_text], "\t")
            elif "end of data" in str(error):  # A quote is still open.
                self.unfinished_row = row_text + "\n"
                return []
            else:
                raise
        if not self.header:
            self.header = grid.column_names(row)
            return []
        if len(row) > len(self.header):
            raise ValueError("it has more cells than the header")
        return [dict(zip(self.header, row))] if row else []


def _arriving_lines(pipe: Any, encoding: str) -> Iterator[list[str]]:
    """Yield the lines that each read from a pipe completes, decoded and without their line ends."""
    try:
        decoder = codecs.getincrementaldecoder(encoding or "utf-8-sig")()
        unfinished_line = ""
        while True:
            chunk = pipe.read1(_MAX_READ_BYTES)  # Unlike `read`, it returns what has come so far.
            if not chunk:
                break
            lines = (unfinished_line + decoder.decode(chunk)).split("\n")
            unfinished_line = lines.pop()
            yield [line.removesuffix("\r") for line in lines]
        last_line = unfinished_line + decoder.decode(b"", True)
        if last_line:
            yield [last_line]
    except (UnicodeError, LookupError) as error:
        raise WelError(
            f"standard input cannot be decoded ({first_line(error)}). Name its --encoding."
        ) from error
