"""Parquet files, which are measured before they are unpacked."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import pyarrow
from pyarrow import compute, parquet

from wel_jax.data.formats import grid, opening, records

_PIECE_BYTES = 16 * 2**20
_MIN_BYTES_PER_CELL = 8
_CASTABLE_TYPES = ("string", "large_string", "int64")
"""Arrow can turn columns of these types into cells by itself, which is faster than Python."""


def pieces(path: Path, file: IO[bytes]) -> Iterator[grid.Piece]:
    """Yield the rows of a Parquet file, in pieces of at most about 16 MB.

    Args:
        path: The file's path, for messages.
        file: Its bytes.
    """
    library_errors = (pyarrow.ArrowException, OSError, ValueError, OverflowError)
    with opening.reporting_damage(path, *library_errors):
        reader = parquet.ParquetFile(file)
        size = _check_unpacked_size(path, file, reader.metadata)
        rows_that_fit = _PIECE_BYTES * reader.metadata.num_rows // (size + 1)
        columns = grid.column_names(reader.schema_arrow.names)
        first_number = 1
        for batch in reader.iter_batches(min(grid.PIECE, rows_that_fit + 1)):
            batch.validate(full=True)
            numbers = range(first_number, first_number + len(batch))
            yield numbers, _batch_cells(path, batch, columns)
            first_number += len(batch)


def _batch_cells(
    path: Path, batch: pyarrow.RecordBatch, columns: Sequence[str]
) -> dict[str, Sequence[str]]:
    """Return a batch's columns as strings, under these names. Structs become dotted columns."""
    cells = {}
    for name, column in zip(columns, batch.columns):
        if column.type in _CASTABLE_TYPES:
            cells[name] = column.cast("large_string")
        else:
            cells.update(records.flatten({name: column.to_pylist()}, str(path)))
    return cells


def _check_unpacked_size(path: Path, file: IO[bytes], metadata: parquet.FileMetaData) -> int:
    """Return how many bytes a Parquet file's columns take when unpacked, or refuse too many.

    The metadata is checked first. It counts a repeated text once, so the data is measured too.
    """
    row_groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    columns = [metadata.schema.column(index) for index in range(metadata.num_columns)]
    declared_size = sum(group.total_byte_size for group in row_groups)
    min_row_size = sum(max(_MIN_BYTES_PER_CELL, column.length) for column in columns)
    opening.check_size(path, max(declared_size, metadata.num_rows * min_row_size))

    text_columns = [column.path for column in columns if column.physical_type == "BYTE_ARRAY"]
    try:
        return _measure_batches(path, file, packed_columns=text_columns, batch_rows=2**17)
    except OSError:  # Arrow cannot keep delta-encoded texts packed, so unpack a few at a time.
        return _measure_batches(path, file, packed_columns=[], batch_rows=16)


def _measure_batches(
    path: Path, file: IO[bytes], packed_columns: list[str], batch_rows: int
) -> int:
    """Add up a Parquet file's unpacked bytes batch by batch, and refuse it once they are too many.

    The `packed_columns` are read as dictionaries, so a repeated text is held in memory once.
    """
    reader = parquet.ParquetFile(file, read_dictionary=packed_columns)
    size = 0
    for batch in reader.iter_batches(batch_rows):
        size += sum(_unpacked_bytes(column) for column in batch.columns)
        opening.check_size(path, size)
    return size


def _unpacked_bytes(array: pyarrow.Array) -> int:
    """Return an Arrow array's size in bytes, counting a repeated text each time that it occurs."""
    # Arrow keeps texts in three buffers: which are missing, their offsets, and their bytes.
    if isinstance(array, pyarrow.DictionaryArray) and array.dictionary.type.num_buffers == 3:
        text_lengths = compute.binary_length(array.dictionary).take(array.indices)
        return compute.sum(text_lengths).as_py() or 0
    if isinstance(array, pyarrow.StructArray):
        return sum(_unpacked_bytes(field) for field in array.flatten())
    if pyarrow.types.is_nested(array.type):
        return _unpacked_bytes(array.values)
    return array.nbytes
