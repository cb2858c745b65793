"""A large, regular CSV file at once through Arrow, several times faster than row by row."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from wel_jax.data import opening


def read_regular(
    path: Path, columns: Sequence[str], delimiter: str, encoding: str
) -> pd.DataFrame | None:
    """The rows under a header on line 1, or None unless each further line is one plain row.

    Anything else is left to the row-by-row reader, which repairs it or names its line.
    """
    import pyarrow
    from pyarrow import compute, csv

    with opening.open_bytes(path) as file:
        lines, last = 0, b""
        for last in opening.chunks(path, file):
            lines += last.count(b"\n")
        lines += not last.endswith(b"\n")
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
    for name, column in zip(columns, table.columns):
        encoded = column.dictionary_encode().combine_chunks()
        distinct, codes = encoded.dictionary, encoded.indices.to_numpy()
        if compute.any(compute.match_substring_regex(distinct, '^ +"')).as_py():
            return None
        trimmed = compute.utf8_trim_whitespace(distinct)
        idle &= compute.is_in(trimmed, pyarrow.array([name, ""])).to_numpy(False)[codes]
        cells[name] = distinct.to_numpy(False)[codes]
    if idle.any():
        return None
    return pd.DataFrame(cells, range(2, lines + 1), dtype=object)
