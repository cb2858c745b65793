"""A large, regular file at once through Arrow, several times faster than row by row.

Each reader gives None for anything irregular, and leaves it to the row-by-row reader, which
repairs it or names its line.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from wel_jax.data import opening
from wel_jax.data.cells import as_cell

_SAMPLE = 1000


def read_delimited(
    path: Path, columns: Sequence[str], delimiter: str, encoding: str
) -> pd.DataFrame | None:
    """The rows under a header on line 1, if each further line is one plain row."""
    import pyarrow
    from pyarrow import compute, csv

    with opening.open_bytes(path) as file:
        lines = _count_lines(path, file)
        try:
            table = csv.read_csv(
                file,
                csv.ReadOptions(skip_rows=1, column_names=columns, encoding=encoding),
                csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
                csv.ConvertOptions(column_types=dict.fromkeys(columns, pyarrow.large_string())),
            )
        except pyarrow.ArrowException:
            return None
    if len(table) != lines - 1:
        return None
    cells, idle = {}, np.ones(len(table), bool)  # Empty rows, and repeats of the header.
    for name, (distinct, codes) in zip(columns, _encoded(table)):
        if compute.any(compute.match_substring_regex(distinct, '^ +"')).as_py():
            return None
        trimmed = compute.utf8_trim_whitespace(distinct)
        idle &= compute.is_in(trimmed, pyarrow.array([name, ""])).to_numpy(False)[codes]
        cells[name] = distinct.to_numpy(False)[codes]
    if idle.any():
        return None
    return pd.DataFrame(cells, range(2, lines + 1), dtype=object)


def read_json_lines(path: Path) -> pd.DataFrame | None:
    """The records, if each line is a flat one with the keys and types of the first lines."""
    import pyarrow
    from pyarrow import compute
    from pyarrow.json import ParseOptions, read_json

    with opening.open_bytes(path) as file:
        lines = _count_lines(path, file)
        try:
            # Arrow's own guess at the types would turn some texts into dates.
            sample = pyarrow.array([json.loads(line) for line in islice(file, _SAMPLE)])
            if not _is_flat(schema := pyarrow.schema(list(sample.type))):
                return None
            file.seek(0)
            options = ParseOptions(schema, unexpected_field_behavior="error")
            table = read_json(file, parse_options=options)
            floats = (column for column in table.columns if column.type == pyarrow.float64())
            rounded = any((compute.max(compute.abs(x)).as_py() or 0) >= 2**53 for x in floats)
            return None if rounded or len(table) != lines else _frame(table, table.column_names)
        except (pyarrow.ArrowException, ValueError, OverflowError):
            return None


def read_parquet(path: Path, columns: Sequence[str]) -> pd.DataFrame | None:
    """The rows, if no column is nested."""
    import pyarrow
    from pyarrow import parquet

    with opening.open_bytes(path) as file:
        try:
            source = opening.seekable(path, file)
            if not _is_flat(schema := parquet.read_schema(source)):
                return None
            # As dictionaries, a text that many rows repeat is unpacked once.
            table = parquet.ParquetFile(source, read_dictionary=schema.names).read()
            return _frame(table, columns)
        except (pyarrow.ArrowException, ValueError, OSError):
            return None


def _count_lines(path: Path, file: IO[bytes]) -> int:
    lines, last = 0, b""
    for last in opening.chunks(path, file):
        lines += last.count(b"\n")
    return lines + (not last.endswith(b"\n"))


def _is_flat(schema: Any) -> bool:
    import pyarrow

    return len(schema) > 0 and not any(map(pyarrow.types.is_nested, schema.types))


def _encoded(table: Any) -> Iterator[tuple[Any, np.ndarray]]:
    """Each column's distinct values, and each row's place among them. Missing is -1."""
    for column in table.columns:
        encoded = column.dictionary_encode().combine_chunks()
        yield encoded.dictionary, encoded.indices.fill_null(-1).to_numpy()


def _frame(table: Any, columns: Sequence[str]) -> pd.DataFrame:
    cells = {
        name: np.array([*map(as_cell, distinct.to_pylist()), ""], object)[codes]
        for name, (distinct, codes) in zip(columns, _encoded(table))
    }
    return pd.DataFrame(cells, range(1, len(table) + 1), dtype=object)
