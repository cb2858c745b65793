"""CSV and TSV as people save them: with any delimiter, and with quotes that are only text."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from wel_jax.data import names
from wel_jax.data.cells import column_key
from wel_jax.data.formats.grid import SAMPLE_ROWS, Row
from wel_jax.errors import WelError

MAX_CELL_LENGTH = 50_000_000

_SAMPLE_LINES = 500
"""How many of a file's first lines are looked at to learn how it is laid out."""
_DECLARED_DELIMITER = re.compile(r'"?sep=([^"\n\r ])"?\1*\s*', re.IGNORECASE)
"""Excel's first line `sep=;`, which may be quoted, or padded with more of the delimiter."""
_THOUSANDS_COMMA = re.compile(r"(?<=\d),(?=\d{3}\b)")
"""The comma in a number such as 1,000."""


class _Fit(NamedTuple):
    """How well a delimiter splits a file. Fits compare field by field, and greater is better."""

    usual_names: int
    """The most usual column names in any one of the first rows."""
    evenness: float
    """The share of rows that have `width` cells, or 0 if `width` is 1."""
    width: int
    """The commonest number of cells in a row."""


class _Layout(NamedTuple):
    """What a file's first lines show about its rows."""

    delimiter: str
    width: int
    """The commonest number of cells in a row."""
    cell_patterns: set[str]
    """The `_cell_pattern` of every cell there that is not blank."""


def split_rows(path: Path, lines: Iterator[str], notes: list[str]) -> tuple[str, Iterator[Row]]:
    """Find a file's delimiter, and split its lines into rows of cells.

    Args:
        path: The file's path, for its suffix and for messages.
        lines: Its lines, with their line ends.
        notes: Receives a note if any row takes several lines.

    Returns:
        The delimiter, and an iterator over all rows, the header among them.
    """
    csv.field_size_limit(MAX_CELL_LENGTH)
    sample = list(islice(lines, _SAMPLE_LINES))
    # Of delimiters that fit equally well, the first is chosen.
    candidates = list("\t,;|" if ".tsv" in path.suffixes else ",;\t|")
    # Excel may declare the delimiter on a first line of its own, as in `sep=;`.
    declaration = _DECLARED_DELIMITER.fullmatch(sample[0]) if sample else None
    if declaration:
        candidates = [declaration[1]]
        sample[0] = "\n"  # Blanked and not removed, so that the lines keep their numbers.

    fits = {candidate: _measure_fit(sample, candidate) for candidate in candidates}
    delimiter = max(fits, key=lambda candidate: fits[candidate])
    # The forms of ordinary cells, such as `rater_0`, later tell a swallowed row from a long text.
    patterns = {_cell_pattern(cell) for row in _csv_reader(sample, delimiter) for cell in row}
    layout = _Layout(delimiter, fits[delimiter].width, patterns - {""})
    return delimiter, _numbered_rows(path, chain(sample, lines), layout, notes)


def _cell_pattern(cell: str) -> str:
    """Return a cell's start with every number as 0, so that ids of one kind compare equal.

    >>> _cell_pattern(" rater_17")
    'rater_0'
    """
    return re.sub(r"\d+", "0", cell[:80].strip())


def _measure_fit(lines: list[str], delimiter: str) -> _Fit:
    """Split a file's first lines at a delimiter, and measure how much they look like a table."""
    rows = [row for row in islice(_csv_reader(lines, delimiter), SAMPLE_ROWS) if row]
    if not rows:
        rows = [[""]]
    usual_names = 0
    for row in rows[:10]:
        keys = {column_key(cell[:40]) for cell in row}
        usual_names = max(usual_names, len(keys & names.USUAL))
    width, rows_of_that_width = Counter(len(row) for row in rows).most_common(1)[0]
    evenness = rows_of_that_width / len(rows) if width > 1 else 0.0
    return _Fit(usual_names, evenness, width)


def _csv_reader(lines: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    """Return a CSV reader that skips spaces after a delimiter. If strict, bad quotes raise."""
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def unquoted_rows(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """Return a CSV reader that takes every quotation mark for text, so that each line is a row."""
    return csv.reader(lines, delimiter=delimiter, quoting=csv.QUOTE_NONE)


def _recording(lines: Iterable[str], record: list[str]) -> Iterator[str]:
    """Yield the lines, and append each to `record` as it is taken."""
    for line in lines:
        record.append(line)
        yield line


def _numbered_rows(
    path: Path, lines: Iterable[str], layout: _Layout, notes: list[str]
) -> Iterator[Row]:
    """Yield each row of a delimited file, with the number of the line that it starts on.

    A stray quotation mark makes the CSV reader swallow the delimiters and lines after it. In a
    TSV such lines are split again at their tabs. Any other file is refused.
    """
    is_tsv = layout.delimiter == "\t"
    width = layout.width
    row_lines: list[str] = []  # The lines that the reader took for the current row.
    line_number = 1
    multiline_starts: list[int] = []
    try:
        for row in _csv_reader(_recording(lines, row_lines), layout.delimiter):
            is_multiline = len(row_lines) > 1
            is_suspect = is_multiline or ((is_tsv or len(row) < width) and '"' in row_lines[0])
            if is_suspect and _has_stray_quote(row_lines, row, layout):
                if not is_tsv:
                    raise csv.Error("a quotation mark opens and does not close where its cell ends")
                # Many writers of TSV never quote, so a quote is only text.
                yield from enumerate(unquoted_rows(row_lines, "\t"), line_number)
            else:
                if is_multiline:
                    multiline_starts.append(line_number)
                yield line_number, row
            line_number += len(row_lines)
            row_lines.clear()
    except csv.Error as error:
        raise WelError(
            f'{path}, line {line_number}: {error}. Put a cell that has a " in quotes, and write'
            ' that mark twice, as in "say ""hi""". If the quotes are right, save it as xlsx or'
            " JSONL."
        ) from error
    # In one column, nothing tells two stray quotes from a text with line breaks, so say so.
    if multiline_starts:
        notes.append(
            f"rows with line breaks in quotes, each read as one: {len(multiline_starts):,},"
            f" the first on line {multiline_starts[0]}"
        )


def _has_stray_quote(lines: list[str], row: list[str], layout: _Layout) -> bool:
    """Return whether the CSV reader, in making `row` of `lines`, took mere text for quoting.

    That is so if the quoting is faulty, or if two quotes enclose lines that are each a whole row.
    """
    if not _quoting_is_valid(lines, layout.delimiter):
        return True
    filled_lines = [line for line in lines if line.strip()]
    if layout.delimiter == "\t":
        return _are_whole_tsv_rows(filled_lines, len(row), layout.width)
    return _are_whole_csv_rows(filled_lines, layout)


def _quoting_is_valid(lines: list[str], delimiter: str) -> bool:
    """Return whether a strict CSV reader accepts the lines, less spaces after closing quotes."""
    padded_closing_quote = rf'" +(?={re.escape(delimiter)}|\s*$)'
    trimmed_lines = [re.sub(padded_closing_quote, '"', line) for line in lines]
    try:
        list(_csv_reader(trimmed_lines, delimiter, strict=True))
    except csv.Error:
        return False
    return True


def _are_whole_tsv_rows(lines: list[str], cells_read: int, width: int) -> bool:
    """Return whether lines that were read as one row have the tabs to be a row each.

    Args:
        lines: The lines, none of them blank.
        cells_read: How many cells the CSV reader made of them.
        width: How many cells the file's rows usually have.
    """
    tabs_per_row = width - 1
    tab_counts = [line.count("\t") for line in lines]
    if len(lines) > 1:
        return min(tab_counts) > 0 and sum(tab_counts) >= 2 * tabs_per_row
    return tab_counts == [tabs_per_row] and cells_read < width


def _are_whole_csv_rows(lines: list[str], layout: _Layout) -> bool:
    """Return whether several lines that were read as one row look like a row each, not like prose.

    Prose has commas too, but with a space after them, and not before a label or after an id.
    """
    if layout.width <= 1 or len(lines) <= 1:
        return False
    delimiter = re.escape(layout.delimiter)
    lines = [_THOUSANDS_COMMA.sub("", line) for line in lines]
    unspaced_delimiter_counts = {len(re.findall(rf"{delimiter}(?! )", line)) for line in lines}
    if unspaced_delimiter_counts != {layout.width - 1}:
        return False
    all_have_familiar_cell = all(_has_familiar_cell(line, layout) for line in lines)
    delimiters_before_text = len(re.findall(rf"{delimiter}\S", "".join(lines)))
    return all_have_familiar_cell or delimiters_before_text > layout.width


def _has_familiar_cell(line: str, layout: _Layout) -> bool:
    """Return whether a line has a cell like one in the file's first lines, such as a label."""
    (cells,) = unquoted_rows([line], layout.delimiter)
    return any(_cell_pattern(cell) in layout.cell_patterns for cell in cells)
