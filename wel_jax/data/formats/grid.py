"""Turning rows of cells, with titles and empty rows among them, into named columns."""

import statistics
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice

from wel_jax.data.cells import as_cell, column_key, tidy
from wel_jax.data.table import Account
from wel_jax.errors import WelError

Row = tuple[int, list[str]]
"""A row's number in its file, and its cells."""
Piece = tuple[Sequence[int], dict[str, Sequence[str]]]
"""Some rows' numbers in their file, and their cells by column name."""

PIECE = 1024
"""The most rows in a piece."""
SAMPLE_ROWS = 60
"""How many of a file's first rows are looked at to learn how it is laid out."""
HEADER_ROWS = 20
"""How many of a file's first rows are searched for known column names."""


def pieces(rows: Iterator[Row], known_names: Collection[str], account: Account) -> Iterator[Piece]:
    """Find the header, and yield the rows under it as named columns, `PIECE` rows at a time.

    Args:
        rows: All rows of a delimited file or a sheet.
        known_names: Column names that mark a header, as `column_key` spells them.
        account: Counts the skipped rows: empty ones, titles, and repeats of the header.
    """
    first_rows = list(islice(rows, SAMPLE_ROWS))
    is_delimited = bool(account.delimiter)
    is_one_column = is_delimited and all(len(cells) <= 1 for _, cells in first_rows)
    filled_rows = _without_empty_rows(chain(first_rows, rows), is_one_column, account)

    sample = list(islice(filled_rows, SAMPLE_ROWS))
    if not sample:
        return
    header_index = _find_header([cells for _, cells in sample], known_names)
    account.skipped["title rows"] = header_index
    _, header = sample[header_index]
    body = chain(sample[header_index + 1 :], filled_rows)
    yield from _body_pieces(body, header, account)


def _without_empty_rows(
    rows: Iterable[Row], is_one_column: bool, account: Account
) -> Iterator[Row]:
    """Yield the rows that have any text, and count the others in the account."""
    for row in rows:
        _, cells = row
        # A lone "" is how a file of one column holds an empty text.
        if "".join(cells).strip() or (is_one_column and cells == [""]):
            yield row
        else:
            account.skipped["empty rows"] += 1


def _body_pieces(body: Iterator[Row], header: list[str], account: Account) -> Iterator[Piece]:
    """Yield the rows under a header as named columns, and skip any that repeat the header."""
    columns = column_names(header)
    width = len(header)
    for first_row in body:  # Each turn takes a whole piece from `body`.
        piece_rows = chain([first_row], islice(body, PIECE - 1))
        numbers = []
        cells: list[str] = []  # Row after row in one flat list, which spares the garbage collector.
        for number, row in piece_rows:
            if row == header and width > 1:
                account.skipped["repeats of the header"] += 1
                continue
            if row == ["```"] and width > 1:  # As a language model ends a table.
                account.skipped["ends of a code block"] += 1
                continue
            if len(row) != width:
                row = _fit_to_width(row, width, number, account)
            numbers.append(number)
            cells += row
        if numbers:
            yield numbers, {name: cells[index::width] for index, name in enumerate(columns)}


def _fit_to_width(row: list[str], width: int, number: int, account: Account) -> list[str]:
    """Give a row as many cells as the header has, by adding or removing blank cells at its end.

    In a file of one column, the delimiter was part of the text, so the cells are joined again.

    Raises:
        WelError: If a cell past the header's last is not blank. `number` is the row's, to name it.
    """
    if width == 1:
        return [f"{account.delimiter} ".join(row)]
    if "".join(row[width:]).strip():
        raise WelError(
            f"{account.place(number)}, has {len(row)} cells, and the header has {width}. Name"
            " every column, and put a text that has the delimiter in quotes."
        )
    padded_row = row + [""] * width
    return padded_row[:width]


def _find_header(rows: Sequence[list[str]], known_names: Collection[str]) -> int:
    """Return the index of the header among a table's first rows, which may start with titles.

    It is the first row with two known column names, or else the first that is as full as the data.

    >>> _find_header([["Batch 3", ""], ["text", "label"], ["Hi", "ok"]], {"text", "label"})
    1
    """
    name_counts = [count_known_names(row, known_names) for row in rows[:HEADER_ROWS]]
    for index, name_count in enumerate(name_counts):
        if name_count >= 2:
            return index
    starts_with_lone_name = len(rows[0]) == 1 and name_counts[0] == 1
    if starts_with_lone_name:
        return 0

    filled_counts = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual_count = statistics.median_low(filled_counts[len(rows) // 3 :])  # Past any titles.
    for index, (row, filled_count) in enumerate(zip(rows, filled_counts)):
        if not row[0].strip():
            filled_count += 1  # A column of row indices often has no name.
        if filled_count >= usual_count:
            return index
    return 0


def count_known_names(row: Iterable[str], known_names: Collection[str]) -> int:
    """Count the cells of a row that are known column names.

    Args:
        row: The cells. Only the start of each is compared, since it may be a long text.
        known_names: The names, as `column_key` spells them.
    """
    return sum(column_key(cell[:80]) in known_names for cell in row)


def column_names(header: Iterable[str]) -> list[str]:
    """Return a distinct name for each column, also where the header has a blank or a repeat.

    Args:
        header: The header's cells.

    >>> column_names(["label", "label", ""])
    ['label', 'label (2)', 'column 3']
    """
    uses: dict[str, int] = {}
    for position, cell in enumerate(header, 1):
        base_name = tidy(as_cell(cell)) or f"column {position}"
        name = base_name
        while name in uses:
            uses[base_name] += 1
            name = f"{base_name} ({uses[base_name]})"
        uses[name] = 1
    return list(uses)
