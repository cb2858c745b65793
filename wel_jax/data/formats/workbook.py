"""Excel workbooks, which are measured before they are unpacked."""

import datetime
import re
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from wel_jax.data.cells import as_cell
from wel_jax.data.formats import grid, opening
from wel_jax.errors import WelError, listing

_SHEET_FILE = re.compile(r"xl/worksheets/[^/]+$")
"""The name of a sheet's XML file within the zip archive."""
_SHARED_TEXT = re.compile(rb"<(?:\w+:)?si\b(/>|.*?si>|.*)", re.DOTALL)
"""An `<si>` element, which holds a text that cells share. Group 1 is all that follows its name."""
_SHARED_TEXT_INDEX = re.compile(rb' t="s"[^<>]*>\s*<[\w:]*v>(\d+)')
"""A cell that refers to a shared text. Group 1 is that text's index."""
_CELL_ROW = re.compile(rb' r="[A-Z]+(\d+)"[^<>/]*>')
"""The address of a cell that has content, such as `r="B7"`. Group 1 is its row's number."""
_CELL_COLUMN = re.compile(rb' r="([A-Z]+)\d+"[^<>/]*>')
"""The same address. Group 1 is its column's letters."""
_BYTES_PER_CELL = 64
"""About what a loaded cell takes up in memory, even an empty one."""


def read_rows(
    path: Path, file: IO[bytes], known_names: Collection[str], notes: list[str]
) -> list[grid.Row]:
    """Read the one sheet of a workbook that has the most known column names.

    Args:
        path: The workbook's path, for messages.
        file: Its bytes.
        known_names: Column names that mark a header, as `column_key` spells them.
        notes: Receives a note that names the sheets that were not read.

    Returns:
        The sheet's rows, numbered from 1. A merged cell's value is in each of its rows.
    """
    library_errors = (CalamineError, zipfile.BadZipFile, OSError, ValueError, RuntimeError)
    with opening.reporting_damage(path, *library_errors):
        _check_archive(path, zipfile.ZipFile(file))
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        sheet = _choose_sheet(book, known_names)
        value_rows = sheet.to_python(skip_empty_area=False)
    rows = [_row_cells(values) for values in value_rows]
    other_titles = [title for title in book.sheet_names if title != sheet.name]
    if other_titles:
        notes.append(f'read the sheet "{sheet.name}", and not {listing(other_titles)}')
    _fill_merged_cells(rows, sheet)
    return list(enumerate(rows, 1))


def _choose_sheet(book: CalamineWorkbook, known_names: Collection[str]) -> CalamineSheet:
    """Return the sheet that has the most known column names in one of its first rows."""
    titles = book.sheet_names
    if len(titles) == 1:
        return book.get_sheet_by_name(titles[0], load_merged_cells=True)

    def most_known_names(title: str) -> int:
        """Return the most known names in one of a sheet's first rows, or -1 if it is empty."""
        sheet = book.get_sheet_by_name(title, load_merged_cells=False)
        first_rows = sheet.to_python(nrows=grid.HEADER_ROWS)
        counts = [grid.count_known_names(map(str, row), known_names) for row in first_rows]
        return max(counts, default=-1)

    return book.get_sheet_by_name(max(titles, key=most_known_names), load_merged_cells=True)


def _row_cells(values: list[Any]) -> list[str]:
    """Return a row's values as strings, or an empty list if they are all blank.

    A date is written with the time of midnight, so that it reads like those that have a time.
    """
    if values.count("") == len(values):
        return []
    return [
        f"{value} 00:00:00" if type(value) is datetime.date else as_cell(value) for value in values
    ]


def _fill_merged_cells(rows: list[list[str]], sheet: CalamineSheet) -> None:
    """Copy each merged cell's value down its first column, in place. Empty rows stay empty."""
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        # Slices and not indices, since the merged range may lie outside the rows' cells.
        for row in rows[top + 1 : bottom + 1]:
            if row:
                row[left : left + 1] = rows[top][left : left + 1] or [""]


def _check_archive(path: Path, archive: zipfile.ZipFile) -> None:
    """Refuse a zip archive that is no workbook, or that would be too large once it is loaded."""
    opening.check_size(path, sum(entry.file_size for entry in archive.infolist()))
    sheet_files = [name for name in archive.namelist() if _SHEET_FILE.match(name)]
    if not sheet_files:
        raise WelError(f"{path} is not an Excel workbook. Unzip it, or save it as .xlsx or CSV.")
    text_lengths = _shared_text_lengths(archive)
    for name in sheet_files:
        opening.check_size(path, _loaded_size(archive.read(name), text_lengths))


def _shared_text_lengths(archive: zipfile.ZipFile) -> dict[bytes, int]:
    """Return the length of each of a workbook's shared texts, by its index as the XML spells it."""
    text_files = [name for name in archive.namelist() if "sharedstrings" in name.lower()]
    xml = b"".join(archive.read(name) for name in text_files)
    return {b"%d" % index: len(text) for index, text in enumerate(_captures(_SHARED_TEXT, xml))}


def _loaded_size(sheet_xml: bytes, text_lengths: dict[bytes, int]) -> int:
    """Estimate from a sheet's XML how many bytes of memory it will take.

    A sheet is loaded as a full rectangle, with a copy of a shared text in each of its cells.
    """
    text_indices = _captures(_SHARED_TEXT_INDEX, sheet_xml)
    text_bytes = sum(text_lengths.get(index, 0) for index in text_indices)
    height = max(map(int, _captures(_CELL_ROW, sheet_xml)), default=0)
    column_letters = set(_captures(_CELL_COLUMN, sheet_xml))
    width = max(map(_column_number, column_letters), default=0)
    return text_bytes + _BYTES_PER_CELL * height * width


def _captures(pattern: re.Pattern[bytes], xml: bytes) -> Iterator[bytes]:
    """Yield group 1 of each match. Unlike `findall`, this never holds them all in memory."""
    for match in pattern.finditer(xml):
        yield match[1]


def _column_number(letters: bytes) -> int:
    """Return the number of a spreadsheet's column, counting from 1.

    >>> _column_number(b"AB")
    28
    """
    number = 0
    for letter in letters:
        number = 26 * number + (letter - ord("A") + 1)
    return number
