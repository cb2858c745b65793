"""Qualtrics' CSV and TSV, which have three header rows, and its xlsx, which has two."""

import re

import numpy as np

from wel_jax.data.export import Columns, Export
from wel_jax.data.table import Table

# The statuses of responses that no participant gave, in an export of words and in one of numbers.
_NOT_REAL = ("survey preview", "survey test", "spam", "imported spam", "offline survey preview")
_NOT_REAL_CODES = ("1", "2", "8", "9", "12", "17")

_QUESTION_ID = re.compile(r'(^|")(\d+_)?Q(ID)?\d')
"""An id such as `Q1`, `QID1` or `2_QID1`, at the start or after a quotation mark."""


def header_rows(table: Table) -> np.ndarray:
    """Mark the further header rows that Qualtrics writes under the column names.

    The first has the questions' wording, and the second has their import ids.

    Args:
        table: A file's rows, from its first.

    Returns:
        A boolean per row. All are false if the table is not from Qualtrics.
    """
    first_rows = table.take(slice(2))
    is_wording_row = first_rows.is_one_of("responseid", "response id", "responseid")
    header_count = 1 if is_wording_row[:1].any() else 0
    for cells in first_rows.cells.values():
        for row_number, cell in enumerate(cells, 1):
            if '{"ImportId"' in cell:
                header_count = max(header_count, row_number)
    return np.arange(len(table)) < header_count


def convert(table: Table) -> Export | None:
    """Read a table as Qualtrics' export, or return None if it has no further header rows.

    Previews, spam and unfinished responses are left out.

    Args:
        table: One file's rows, as they were read.
    """
    is_header = header_rows(table)
    if not is_header.any():
        return None
    questions = []
    for column, cells in table.cells.items():
        last_header_cell = cells[is_header][-1]
        name_and_id = f"{column} {last_header_cell}"
        is_free_text = "_TEXT" in name_and_id
        if _QUESTION_ID.search(name_and_id) and not is_free_text:
            questions.append(column)
    wording = {column: table[column][0] for column in questions}

    table = table.without(is_header, "further header rows")
    table = table.without(
        table.is_one_of("status", *_NOT_REAL, *_NOT_REAL_CODES), "previews and spam"
    )
    table = table.without(table.is_one_of("finished", "false", "0"), "unfinished responses")
    record = table.matching(["responseid"])
    return Export(table, "Qualtrics", Columns(label=questions), record=record, wording=wording)
