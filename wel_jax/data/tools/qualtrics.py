"""Qualtrics' CSV and TSV, which have three header rows, and its xlsx, which has two."""

import re

import numpy as np

from wel_jax.data.export import Columns, Export
from wel_jax.data.table import Table

_PREVIEWS_AND_SPAM = {
    "1": "survey preview",
    "2": "survey test",
    "8": "spam",
    "9": "survey preview spam",
    "12": "imported spam",
    "17": "offline survey preview",
    "40": "ex spam",
}
"""The statuses of responses that no participant gave, by their codes in an export of numbers."""
_UNANSWERED = "-99"
"""What an export may be told to write for a question that was seen and left unanswered."""

_IMPORT_ID = re.compile(r"""\{["']ImportId["']""")
"""The start of a cell in the last header row. The legacy format has single quotation marks."""
_QUESTION_ID = re.compile(r"""(^|["'])(\d+_)?Q(ID)?\d""")
"""An id such as `Q1`, `QID1` or `2_QID1`, at the start or after a quotation mark."""
_NO_CHOICE = re.compile(r"_TEXT|_(DO|FIRST_CLICK|LAST_CLICK|PAGE_SUBMIT|CLICK_COUNT)(?![A-Za-z])")
"""What Qualtrics adds to a question's id for free text, for display order and for timings."""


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
            if _IMPORT_ID.search(cell):
                header_count = max(header_count, row_number)
    return np.arange(len(table)) < header_count


def convert(table: Table) -> Export | None:
    """Read a table as Qualtrics' export, or return None if it has no further header rows.

    Previews, spam, synthetic and unfinished responses are left out.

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
        if _QUESTION_ID.search(name_and_id) and not _NO_CHOICE.search(name_and_id):
            questions.append(column)
    wording = {column: table[column][0] for column in questions}

    table = table.without(is_header, "further header rows")
    # Names are spelled as in the export, so that a survey's own `status` is not taken for them.
    is_preview_or_spam = table.is_one_of(
        "Status", *_PREVIEWS_AND_SPAM, *_PREVIEWS_AND_SPAM.values()
    )
    table = table.without(is_preview_or_spam, "previews and spam")
    table = table.without(table.is_one_of("Status", "256", "synthetic"), "synthetic responses")
    table = table.without(table.is_one_of("Finished", "false", "0"), "unfinished responses")
    table = _with_unanswered_blank(table, questions)
    record = table.matching(["responseid"])
    return Export(table, "Qualtrics", Columns(label=questions), record=record, wording=wording)


def _with_unanswered_blank(table: Table, questions: list[str]) -> Table:
    """Blank the cells that mark a question as seen and unanswered, and count them in a note."""
    unanswered_count = 0
    for column in questions:
        is_unanswered = table[column] == _UNANSWERED
        unanswered_count += is_unanswered.sum()
        table = table.assign({column: np.where(is_unanswered, "", table[column])})
    if unanswered_count:
        table.account.notes.append(f"{_UNANSWERED}, read as unanswered: {unanswered_count:,}")
    return table
