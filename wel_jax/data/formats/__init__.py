"""Any supported file or object as a `Table`, whole or a piece at a time."""

import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow

from wel_jax.data import names
from wel_jax.data.cells import as_cell, column_key
from wel_jax.data.formats import delimited, frames, grid, opening, own, records
from wel_jax.data.table import Account, Table
from wel_jax.errors import WelError, first_line

_NUMBER = "\0number"


def read_table(source: Any, wanted: Sequence[str] = (), encoding: str = "") -> Table:
    """A file, a DataFrame, a dict of columns or a list of records, whole."""
    if isinstance(source, Path):
        account = Account(as_cell(str(source)))
        return as_table(pieces(source, wanted, encoding, account), account)
    account = Account("the table")
    return as_table(records.pieces(_records(source), account), account)


def _records(source: Any) -> list[Any]:
    problem = "the table must be a DataFrame, a dict of columns or a list of dicts, with rows"
    if isinstance(source := frames.as_columns(source), Mapping):
        source = {as_cell(name): cells for name, cells in source.items()}
    try:
        if not isinstance(source, list):
            frame = pd.DataFrame(source, dtype=object)
            frame = frame.reset_index(drop=not any(frame.index.names))
            columns = grid.column_names(map(str, frame.columns))
            source = [dict(zip(columns, row)) for row in frame.itertuples(False, None)]
    except (ValueError, TypeError) as error:
        raise WelError(f"{problem} ({first_line(error)}).") from error
    if not source or not all(isinstance(record, dict) for record in source):
        raise WelError(f"{problem}.")
    return source


def as_table(found: Iterable[grid.Piece], account: Account) -> Table:
    """Pieces as one table. Equal cells share one string, so a text on many rows costs once."""
    parts, columns, rows = [], set[str](), 0
    for numbers, cells in found:
        columns, rows = columns | set(cells), rows + len(numbers)
        opening.check_size(account.name, 8 * rows * len(columns))
        arrays = {name: _strings(column) for name, column in cells.items()}
        parts.append(pyarrow.table({**arrays, _NUMBER: pyarrow.array(numbers, "int64")}))
    whole, shared = pyarrow.concat_tables(parts, promote_options="default"), {}
    for name in (name for name in whole.column_names if name != _NUMBER):
        encoded = whole[name].fill_null("").dictionary_encode().combine_chunks()
        shared[name] = encoded.dictionary.to_numpy(False)[encoded.indices.to_numpy()]
    return Table(shared, whole[_NUMBER].to_numpy(), np.full(rows, account), account)


def _strings(cells: Sequence[str]) -> pyarrow.Array:
    try:
        return pyarrow.array(cells, pyarrow.large_string())
    except UnicodeEncodeError:
        return _strings(list(map(as_cell, cells)))


def pieces(
    path: Path, wanted: Sequence[str], encoding: str, account: Account
) -> Iterator[grid.Piece]:
    """About a thousand rows at a time. `wanted` are column names that help to find the header."""
    known, piece = names.USUAL | {column_key(name) for name in wanted if name}, None
    with opening.open_bytes(path) as file:
        if (magic := file.peek(4)[:4]) in (b"PAR1", b"PK\x03\x04"):
            from wel_jax.data.formats import parquet, workbook

            # These are read from their ends, which is slow through gzip.
            whole = file if isinstance(file, io.BufferedReader) else io.BytesIO(file.read())
            rows = [] if magic == b"PAR1" else workbook.rows(path, whole, known, account.notes)
            found = own.as_written(grid.pieces(iter(rows), known, account))
            for piece in parquet.pieces(path, whole) if magic == b"PAR1" else found:
                yield piece
        else:
            with opening.decoded(path, file, encoding, account.notes) as text:
                for piece in _text_pieces(path, text, known, account):
                    yield piece
    if piece is None:
        raise WelError(f"{path} has no rows of data. Check that the export finished.")


def _text_pieces(
    path: Path, text: TextIO, known: Collection[str], account: Account
) -> Iterator[grid.Piece]:
    start, suffixes = text.read(4096).lstrip(), {suffix.lower() for suffix in path.suffixes[-2:]}
    text.seek(0)
    if suffixes & {".json", ".jsonl", ".ndjson"} or re.match(r'(\[\s*)?\{\s*"', start):
        return records.from_json(text, account)
    account.unit = "line"
    first = {column_key(cell.strip('"')) for cell in re.split("[,;\t|]", start.partition("\n")[0])}
    if ".txt" in suffixes and sum(name in known for name in first) < 2:
        return records.pieces(text, account)
    account.delimiter, rows = delimited.split_rows(path, text, account.notes)
    return own.as_written(grid.pieces(rows, known, account))
