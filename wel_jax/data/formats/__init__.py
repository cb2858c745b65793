"""Reading any supported file or object as a `Table`, whole or a piece at a time."""

import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, TextIO

import numpy as np
import pandas as pd
import pyarrow

from wel_jax.data import names
from wel_jax.data.cells import as_cell, column_key
from wel_jax.data.formats import delimited, frames, grid, opening, own, records
from wel_jax.data.table import Account, Table
from wel_jax.errors import WelError, first_line

# The first four bytes of each binary format. An xlsx workbook is a zip archive.
_PARQUET_SIGNATURE = b"PAR1"
_ZIP_SIGNATURE = b"PK\x03\x04"

_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_JSON_START = re.compile(r'(\[\s*)?\{\s*"')
"""The start of a JSON object, or of a list of objects."""

_ROW_NUMBER = "\0number"
"""The column of row numbers while pieces are joined. The NUL keeps it apart from the user's."""
_BYTES_PER_CELL = 8
"""A table holds each cell as a pointer to a string."""


def read_table(source: Any, wanted: Sequence[str] = (), encoding: str = "") -> Table:
    """Read a whole file, or a table in memory, as columns of strings.

    Args:
        source: A `Path`, a DataFrame, a dataset, a dict of columns or a list of dicts.
        wanted: Column names that the user gave. They help to find a file's header.
        encoding: A text file's encoding. It is detected if this is blank.
    """
    if isinstance(source, Path):
        account = Account(as_cell(str(source)))
        return as_table(pieces(source, wanted, encoding, account), account)
    account = Account("the table")
    return as_table(records.pieces(_as_records(source), account), account)


def _as_records(source: Any) -> list[Any]:
    """Return a table in memory as a list with a dict per row. Refuse one that has no rows."""
    problem = "the table must be a DataFrame, a dict of columns or a list of dicts, with rows"
    source = frames.as_columns(source)
    if isinstance(source, Mapping):
        source = {as_cell(name): cells for name, cells in source.items()}
    try:
        if not isinstance(source, list):
            source = _frame_records(pd.DataFrame(source, dtype=object))
    except (ValueError, TypeError) as error:
        raise WelError(f"{problem} ({first_line(error)}).") from error
    if not source or not all(isinstance(record, dict) for record in source):
        raise WelError(f"{problem}.")
    return source


def _frame_records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Return a dict per row of a DataFrame. Its index counts as a column if it has a name."""
    index_has_name = any(frame.index.names)
    frame = frame.reset_index(drop=not index_has_name)
    columns = grid.column_names(str(name) for name in frame.columns)
    return [dict(zip(columns, row)) for row in frame.itertuples(index=False, name=None)]


def as_table(table_pieces: Iterable[grid.Piece], account: Account) -> Table:
    """Join pieces into one table. A column that a piece lacks is blank in that piece's rows.

    Args:
        table_pieces: At least one piece, all from the same source.
        account: The source's account, which every row of the table will point to.

    Raises:
        WelError: If the table would be over the size limit.
    """
    arrow_tables = []
    column_names: set[str] = set()
    row_count = 0
    for numbers, cells in table_pieces:
        column_names.update(cells)
        row_count += len(numbers)
        opening.check_size(account.name, _BYTES_PER_CELL * row_count * len(column_names))
        arrays = {name: _arrow_strings(column) for name, column in cells.items()}
        arrays[_ROW_NUMBER] = pyarrow.array(numbers, "int64")
        arrow_tables.append(pyarrow.table(arrays))

    joined = pyarrow.concat_tables(arrow_tables, promote_options="default")
    columns = {
        name: _shared_strings(joined[name]) for name in joined.column_names if name != _ROW_NUMBER
    }
    return Table(columns, joined[_ROW_NUMBER].to_numpy(), np.full(row_count, account), account)


def _arrow_strings(cells: Sequence[str]) -> pyarrow.Array:
    """Return cells as an Arrow array, replacing any half of an emoji, which UTF-8 cannot hold."""
    try:
        return pyarrow.array(cells, pyarrow.large_string())
    except UnicodeEncodeError:
        return pyarrow.array([as_cell(cell) for cell in cells], pyarrow.large_string())


def _shared_strings(column: pyarrow.ChunkedArray) -> np.ndarray:
    """Return an Arrow column as a NumPy array in which equal cells are one Python string.

    A text that is on many rows then takes up memory once. Missing cells become blank.
    """
    encoded = column.fill_null("").dictionary_encode().combine_chunks()
    distinct_cells = encoded.dictionary.to_numpy(zero_copy_only=False)
    return distinct_cells[encoded.indices.to_numpy()]


def pieces(
    path: Path, wanted: Sequence[str], encoding: str, account: Account
) -> Iterator[grid.Piece]:
    """Yield the rows of a file of any supported format, about a thousand at a time.

    Args:
        path: The file, which may be gzipped.
        wanted: Column names that the user gave. They help to find the header.
        encoding: A text file's encoding. It is detected if this is blank.
        account: Receives the counts of skipped rows, and notes on how the file was read.

    Raises:
        WelError: If the file cannot be read, or has no rows.
    """
    known_names = names.USUAL | {column_key(name) for name in wanted if name}
    has_rows = False
    with opening.open_bytes(path) as file:
        signature = file.peek(4)[:4]
        if signature in (_PARQUET_SIGNATURE, _ZIP_SIGNATURE):
            for piece in _binary_pieces(path, file, signature, known_names, account):
                has_rows = True
                yield piece
        else:
            with opening.open_text(path, file, encoding, account.notes) as text:
                for piece in _text_pieces(path, text, known_names, account):
                    has_rows = True
                    yield piece
    if not has_rows:
        raise WelError(f"{path} has no rows of data. Check that the export finished.")


def _binary_pieces(
    path: Path, file: IO[bytes], signature: bytes, known_names: Collection[str], account: Account
) -> Iterator[grid.Piece]:
    """Read a Parquet file or an Excel workbook, whichever its first bytes say that it is."""
    from wel_jax.data.formats import parquet, workbook

    is_gzipped = not isinstance(file, io.BufferedReader)
    if is_gzipped:
        # Both formats are read from their ends, which is slow through gzip.
        file = io.BytesIO(file.read())
    if signature == _PARQUET_SIGNATURE:
        return parquet.pieces(path, file)
    rows = workbook.read_rows(path, file, known_names, account.notes)
    return own.as_written(grid.pieces(iter(rows), known_names, account))


def _text_pieces(
    path: Path, text: TextIO, known_names: Collection[str], account: Account
) -> Iterator[grid.Piece]:
    """Read a text file as JSON, as a text per line or as a delimited table.

    Its name and its first characters decide. A `.txt` file is a table only if its first line has
    at least two known column names.
    """
    start = text.read(4096).lstrip()
    text.seek(0)
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}  # Two, as in `.json.gz`.
    if suffixes & _JSON_SUFFIXES or _JSON_START.match(start):
        return records.json_pieces(text, known_names, account)

    account.unit = "line"
    top_line = start.partition("\n")[0]
    header_keys = {column_key(cell.strip('"')) for cell in re.split("[,;\t|]", top_line)}
    if ".txt" in suffixes and len(header_keys.intersection(known_names)) < 2:
        return records.pieces(text, account)

    delimiter, rows = delimited.split_rows(path, text, account.notes)
    account.delimiter = delimiter
    return own.as_written(grid.pieces(rows, known_names, account))
