"""CSV and TSV as people save them: any delimiter, title rows, and quotes that do not close."""

import csv
import re
import statistics
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from wel_jax.data.cells import column_key
from wel_jax.data.names import USUAL
from wel_jax.errors import WelError

Row = tuple[int, list[str]]
"""A line number, and the cells that start on it."""

MAX_CELL = 50_000_000
SAMPLE = 60


def split_rows(path: Path, lines: Iterator[str]) -> tuple[str, Iterator[Row]]:
    """The delimiter, and every row."""
    csv.field_size_limit(MAX_CELL)
    head = list(islice(lines, 500))
    if head and (declared := re.fullmatch(r'"?sep=(.)"?\1*\s*', head[0], re.IGNORECASE)):
        head[0], delimiter = "\n", declared[1]
    else:
        order = "\t,;|" if ".tsv" in path.suffixes else ",;\t|"
        delimiter = max(order, key=lambda candidate: _fit(head, candidate))
    return delimiter, _rows(path, chain(head, lines), delimiter)


def _fit(head: list[str], delimiter: str) -> tuple[int, float]:
    """How many usual column names this delimiter brings out, and how even it makes the rows."""
    rows = [row for row in islice(_reader(head, delimiter), SAMPLE) if row]
    if not rows:
        return 0, 0
    named = max(len(USUAL.intersection(column_key(cell[:40]) for cell in row)) for row in rows[:10])
    width, count = Counter(map(len, rows)).most_common(1)[0]
    return named, count / len(rows) + width / 1e6 if width > 1 else 0


def _reader(lines: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _rows(path: Path, lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    taken: list[str] = []

    def recorded() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    number = 1
    try:
        for row in _reader(recorded(), delimiter):
            if len(taken) == 1 or _is_well_quoted(taken, delimiter):
                yield number, row
            elif delimiter == "\t":  # Many writers of TSV never quote, so a quote is only text.
                yield from enumerate((x.rstrip("\r\n").split("\t") for x in taken), number)
            else:
                raise csv.Error("a quotation mark opens and does not close where its cell ends")
            number += len(taken)
            taken.clear()
    except csv.Error as error:
        raise WelError(
            f'{path}, line {number}: {error}. Put a cell that has a " in quotes, and write that'
            ' mark twice, as in "say ""hi""".'
        ) from error


def _is_well_quoted(lines: list[str], delimiter: str) -> bool:
    """A stray quote would otherwise swallow the rows after it without a word."""
    unpadded = [re.sub(rf'" +(?={re.escape(delimiter)}|\s*$)', '"', line) for line in lines]
    try:
        return bool(list(_reader(unpadded, delimiter, strict=True)))
    except csv.Error:
        return False


def find_header(rows: Sequence[list[str]], known: Collection[str]) -> int:
    """The first of these rows that is as full as the table, or that has known column names."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = statistics.median_low(filled[len(filled) // 3 :])
    named = [sum(column_key(cell[:80]) in known for cell in row) for row in rows[:20]]
    # A row's index column often has no name.
    full = (i for i, row in enumerate(rows) if filled[i] + (not row[0].strip()) >= usual)
    first_full = next(full, 0)
    if named[0] == len(rows[0]) == 1 and max(named) == 1:
        return 0
    return next((i for i, n in enumerate(named) if n >= 2), first_full)
