"""Any supported file as a table of strings, whole or a piece at a time."""

import dataclasses
import re
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from wel_jax.data import bulk, delimited, names, nested, opening
from wel_jax.data.cells import as_cell, column_key, tidy
from wel_jax.data.delimited import Row
from wel_jax.errors import WelError, closest, first_line, listing

PIECE = 8192
_EXPORT_PREFIX = re.compile(r"^(data\.|input[.:]|answer\.|output:)", re.IGNORECASE)


def plain_name(column: str) -> str:
    """A column's name without its export's prefix."""
    return _EXPORT_PREFIX.sub("", column)


@dataclasses.dataclass
class Sheet:
    name: str
    frame: pd.DataFrame
    """Every cell is a string. The index is each row's number in the file."""
    unit: str = "row"
    """What those numbers count."""
    format: str = ""
    """`parquet` or `json`, where it is one of them."""
    delimiter: str = ""
    encoding: str = ""
    notes: list[str] = dataclasses.field(default_factory=list)
    """What was dropped, merged or assumed."""

    def __getitem__(self, column: str) -> np.ndarray:
        return self.frame[column].to_numpy()

    @property
    def columns(self) -> list[str]:
        return list(self.frame.columns)

    @property
    def decimal_comma(self) -> bool:
        return self.delimiter == ";"

    def place(self, row: int) -> str:
        return f"{self.name}, {self.unit} {self.frame.index[row]}"

    def matching(self, wanted: Collection[str], among: Sequence[str] | None = None) -> list[str]:
        """The columns with one of these names, in any case, with or without an export's prefix."""
        keys = {column: column_key(column) for column in (self.columns if among is None else among)}
        return [c for c, k in keys.items() if k in wanted or plain_name(k) in wanted]

    def column(self, name: str, flag: str) -> str:
        """The column that a flag names."""
        found = [name] if name in self.frame else self.matching([column_key(name)])
        if not found:
            shown = [plain_name(column) for column in self.columns]
            raise WelError(
                f'{self.name} has no column "{name}". Its columns are {listing(self.columns, 40)}.'
                + (closest(name, shown, f"{flag} ") or f" Name one with {flag}.")
            )
        if len(found) > 1 or f"{found[0]} (2)" in self.frame:
            raise WelError(f'{self.name} has two columns named "{name}". Rename one of them.')
        return found[0]

    def without(self, dropped: np.ndarray, reason: str) -> "Sheet":
        if not dropped.any():
            return self
        self.notes.append(f"{reason}, left out: {dropped.sum():,}")
        return dataclasses.replace(self, frame=self.frame[~dropped])


def read_sheet(path: Path, wanted: Sequence[str] = (), encoding: str = "") -> Sheet:
    """The whole file. Equal cells share one string, so a text repeated on many rows costs once."""
    pool: dict[str, str] = {}
    frames: list[pd.DataFrame] = []
    for piece in pieces(path, wanted, encoding):
        large = not frames and len(piece.frame) == PIECE and len(piece.columns) > 1
        if large and (whole := _at_once(path, piece)) is not None:
            return dataclasses.replace(piece, frame=whole)
        cells = piece.frame.to_numpy().ravel().tolist()
        shared = np.array(list(map(pool.setdefault, cells, cells)), object)
        frames.append(_frame(shared, piece.columns, piece.frame.index))
    frame = pd.concat(frames)
    ragged = any(len(part.columns) != len(frame.columns) for part in frames)
    return dataclasses.replace(piece, frame=frame.fillna("") if ragged else frame)


def _at_once(path: Path, first: Sheet) -> pd.DataFrame | None:
    if first.format == "parquet":
        return bulk.read_parquet(path, first.columns)
    if first.format == "json" and first.unit == "line" and first.encoding == "utf-8":
        return bulk.read_json_lines(path)
    if first.delimiter and first.encoding in ("utf-8", "cp1252") and first.frame.index[0] == 2:
        return bulk.read_delimited(path, first.columns, first.delimiter, first.encoding)
    return None


def from_memory(table: Any, name: str = "the table") -> Sheet:
    """A DataFrame, a dict of columns, or a list of records."""
    if not isinstance(table, list):
        table = pd.DataFrame(table)
        table = table.reset_index(drop=not any(table.index.names)).to_dict("records")
    if not table or not all(isinstance(record, dict) for record in table):
        raise WelError(
            f"{name} must be a DataFrame, a dict of columns or a list of dicts, with rows."
        )
    numbered = [(n, nested.flat(f"{name}, row {n},", record)) for n, record in enumerate(table, 1)]
    return Sheet(name, _frame_of_records(numbered))


def pieces(path: Path, wanted: Sequence[str] = (), encoding: str = "") -> Iterator[Sheet]:
    """A few thousand rows at a time. `wanted` are column names that help to find the header."""
    known = names.USUAL | {column_key(name) for name in wanted}
    blank = Sheet(str(path), pd.DataFrame())
    with opening.open_bytes(path) as file:
        magic = file.read(4)
        file.seek(0)
        if magic == b"PAR1":
            blank.format, frames = "parquet", _parquet(path, file)
        elif magic == b"PK\x03\x04":
            frames = _by_row(blank, _workbook(path, file, known, blank.notes), known)
        else:
            frames = _text_frames(
                path, opening.decoded(path, file, encoding, blank.notes), blank, known
            )
        empty = True
        for frame in frames:
            empty = False
            yield dataclasses.replace(blank, frame=frame)
    if empty:
        raise WelError(f"{path} has no rows of data. Check that the export finished.")


def _text_frames(path: Path, text: Any, blank: Sheet, known: Collection[str]) -> Iterator[Any]:
    start = text.read(4096).lstrip()
    text.seek(0)
    blank.encoding = text.encoding.removesuffix("-sig")
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if suffixes & {".json", ".jsonl", ".ndjson"} or re.match(r'(\[\s*)?\{\s*"', start):
        blank.format = "json"
        blank.unit, records = nested.records(path, text) if start else ("", iter(()))
        return _by_record(records)
    blank.unit = "line"
    first = {column_key(cell.strip('"')) for cell in re.split("[,;\t|]", start.partition("\n")[0])}
    if ".txt" in suffixes and sum(name in known for name in first) < 2:
        return _by_record((n, {"text": line}) for n, line in enumerate(text, 1))
    blank.delimiter, rows = delimited.split_rows(path, text)
    return _by_row(blank, rows, known)


def _batched(things: Iterable[Any]) -> Iterator[list[Any]]:
    remaining = iter(things)
    while batch := list(islice(remaining, PIECE)):
        yield batch


def _frame(cells: Any, columns: Sequence[str], index: Any) -> pd.DataFrame:
    grid = np.asarray(cells, object).reshape(len(index), len(columns))
    return pd.DataFrame(grid, index, list(columns), dtype=object)


def _frame_of_records(batch: list[nested.Record]) -> pd.DataFrame:
    columns = list(dict.fromkeys(chain.from_iterable(record for _, record in batch)))
    cells = [[record.get(column, "") for column in columns] for _, record in batch]
    return _frame(cells, columns, [number for number, _ in batch])


def _by_record(records: Iterable[nested.Record]) -> Iterator[pd.DataFrame]:
    return map(_frame_of_records, _batched(records))


def _by_row(sheet: Sheet, rows: Iterator[Row], known: Collection[str]) -> Iterator[pd.DataFrame]:
    skipped = {"title rows": 0, "empty rows": 0, "repeats of the header": 0}

    def filled() -> Iterator[Row]:
        for number, row in chain(start, rows):
            # A lone "" is how one column holds an empty text.
            if any(map(str.strip, row)) or (row == [""] and one_column):
                yield number, row
            else:
                skipped["empty rows"] += 1

    start = list(islice(rows, delimited.SAMPLE))
    one_column = bool(sheet.delimiter) and all(len(row) <= 1 for _, row in start)
    remaining = filled()
    if not (head := list(islice(remaining, delimited.SAMPLE))):
        return
    skipped["title rows"] = top = delimited.find_header([row for _, row in head], known)
    header = head[top][1]
    columns = _column_names(header)

    def fitted() -> Iterator[Row]:
        for number, row in chain(head[top + 1 :], remaining):
            if row == header:
                skipped["repeats of the header"] += 1
            elif len(row) == len(header):
                yield number, row
            elif len(header) == 1:
                yield number, [f"{sheet.delimiter} ".join(row)]
            elif "".join(row[len(header) :]).strip():
                raise WelError(
                    f"{sheet.name}, {sheet.unit} {number}, has {len(row)} cells, and the header"
                    f" has {len(header)}. Name every column, and put a text that has the"
                    " delimiter in quotes."
                )
            else:
                yield number, (row + [""] * len(header))[: len(header)]

    for batch in _batched(fitted()):
        yield _frame([row for _, row in batch], columns, [number for number, _ in batch])
    sheet.notes += [f"{what}, left out: {count:,}" for what, count in skipped.items() if count]


def _column_names(header: list[str]) -> list[str]:
    columns: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = base = tidy(cell) or f"column {position}"
        copies = 1
        while name in columns:
            copies += 1
            name = f"{base} ({copies})"
        columns[name] = None
    return list(columns)


def _parquet(path: Path, file: IO[bytes]) -> Iterator[pd.DataFrame]:
    import pyarrow
    from pyarrow import parquet

    try:
        table = parquet.ParquetFile(opening.seekable(path, file))
        groups = map(table.metadata.row_group, range(table.num_row_groups))
        size = max(sum(group.total_byte_size for group in groups), table.metadata.num_rows * 8)
        opening.check_size(path, size, "when unpacked")
        first = 1
        for batch in table.iter_batches(PIECE):
            numbers = range(first, first := first + len(batch))
            if any(pyarrow.types.is_nested(kind) for kind in batch.schema.types):
                rows = zip(numbers, batch.to_pylist())
                yield from _by_record((n, nested.flat(f"{path}, row {n},", x)) for n, x in rows)
            else:
                cells = [list(map(as_cell, column.to_pylist())) for column in batch.columns]
                yield _frame(np.array(cells, object).T, _column_names(batch.schema.names), numbers)
    except (pyarrow.ArrowException, OSError) as error:
        raise WelError(f"{path} is damaged ({first_line(error)}). Export it again.") from error


def _workbook(
    path: Path, file: IO[bytes], known: Collection[str], notes: list[str]
) -> Iterator[Row]:
    import openpyxl

    def rows(page: Any) -> Iterator[Row]:
        page.reset_dimensions()  # Some writers record a wrong size.
        return enumerate(([as_cell(x) for x in row] for row in page.iter_rows(values_only=True)), 1)

    def named(page: Any) -> int:
        top = [row for _, row in islice(rows(page), 20)]
        return max((sum(column_key(cell) in known for cell in row) for row in top), default=-1)

    file = opening.seekable(path, file)
    with zipfile.ZipFile(file) as archive:
        opening.check_size(path, sum(e.file_size for e in archive.infolist()), "when unpacked")
    try:
        with warnings.catch_warnings(action="ignore"):  # About styles, which are not read.
            pages = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        page = max(pages, key=named)
        if others := [other.title for other in pages if other is not page]:
            notes.append(f'read the sheet "{page.title}", and not {listing(others)}')
        yield from rows(page)
    except (KeyError, ValueError, OSError, SyntaxError) as error:
        raise WelError(
            f"{path} is not an Excel workbook, or is damaged ({first_line(error)}). Unzip it if it"
            " is an archive, or save it as .xlsx or CSV."
        ) from error
