"""Judge what a column looks like, and spell the flags that a message suggests.

A user will copy the flags as they stand, so a hint must give the right result.
"""

import re
import shlex
from collections import Counter
from collections.abc import Sequence

import numpy as np

from wel_jax.data import names
from wel_jax.data.cells import column_key, folded, number, repeated, tidy_id, varies
from wel_jax.data.table import Table, plain_name

SAMPLE_ROWS = 200
"""How many of a table's first rows a quick guess looks at."""

_MAX_FLAGS_SHOWN = 60
_MAX_SCALE_VALUES = 30
# A date such as 2024-05-17 or 17/5/24, or a time such as 9:30.
_DATE_OR_TIME = re.compile(r"\d+[/.-]\d+[/.-]\d+|\d:\d\d")
# A character of a script that has no spaces between words: Thai, Lao, Japanese or Chinese.
_UNSPACED_CHARACTER = re.compile("[\u0e00-\u0eff\u3040-\u9fff]")
_NOT_LABEL_NAMES = (names.MEASURE, names.DECOY, names.REMARK, names.DOUBT, names.METADATA)


def flags(flag: str, columns: Sequence[str]) -> str:
    """Spell a flag once for each column, as it is typed in a shell.

    >>> flags("--label", ["tone", "how rude", "-1"])
    "--label tone --label 'how rude' --label=-1"
    """
    spelled = []
    for column in columns[:_MAX_FLAGS_SHOWN]:
        # After a space, a name that starts with a dash would be read as another flag.
        separator = "=" if column.startswith("-") else " "
        spelled.append(f"{flag}{separator}{shlex.quote(column)}")
    if len(columns) > _MAX_FLAGS_SHOWN:
        spelled.append("and so on")
    return " ".join(spelled)


def sample_values(table: Table, column: str) -> set[str]:
    """Return the distinct values in up to 5,000 evenly spaced rows of a column, without blanks.

    Each value is cut to 200 characters and `folded`, so spellings of one value count once.
    """
    step = len(table) // 5000 + 1
    sample = set(table[column][::step])
    return {folded(tidy_id(cell[:200])) for cell in sample} - {""}


def mean_word_count(cells: set[str]) -> float:
    """Return the mean number of words in these cells.

    A date, a time or a JSON object has none. In a script without spaces, such as Chinese, every two
    characters count as a further word.

    >>> mean_word_count({"a fine old film", "2024-05-17 09:30"})
    2.0
    """
    total = 0.0
    for cell in cells:
        if _DATE_OR_TIME.search(cell[:12]) or cell.startswith(("[{", '{"')):
            continue
        total += len(cell.split()) + len(_UNSPACED_CHARACTER.findall(cell)) / 2
    return total / max(len(cells), 1)


def shared_start(texts: Sequence[str]) -> str:
    """Return the longest prefix that all of these texts have.

    >>> shared_start(["votes_no", "votes_neutral"])
    'votes_n'
    """
    prefix = ""
    for letters in zip(*texts):
        if len(set(letters)) > 1:
            break
        prefix += letters[0]
    return prefix


def is_numeric(table: Table, column: str) -> bool:
    """Tell whether at least half of the filled cells in a column's first rows are numbers.

    Half is enough, since a stray cell is better named where it is read than taken for a sign of
    another shape. A comma may stand for the decimal point.
    """
    filled = [cell for cell in table[column][:SAMPLE_ROWS] if cell.strip()]
    numeric = [cell for cell in filled if number(folded(cell).replace(",", ".")) is not None]
    return len(numeric) >= len(filled) / 2


def columns_sharing_values(table: Table, columns: Sequence[str]) -> list[str]:
    """Return those of the columns that have few values, and share a value with another of them."""
    values_by_column = {}
    for column in columns:
        column_values = sample_values(table, column)
        if len(column_values) <= _MAX_SCALE_VALUES:
            values_by_column[column] = column_values
    columns_per_value: Counter[str] = Counter()
    for column_values in values_by_column.values():
        columns_per_value.update(column_values)
    return [
        column
        for column, column_values in values_by_column.items()
        if any(columns_per_value[value] > 1 for value in column_values)
    ]


def is_context(table: Table, column: str, item: np.ndarray, length: float) -> bool:
    """Tell whether a column looks like a further text of the item, such as a hypothesis.

    Args:
        table: The table that has the column.
        column: The column's name.
        item: The number of each row's item, of shape `[rows]`.
        length: The mean number of words that the cells must exceed, unless the column has a usual
            name for a second text.
    """
    key = column_key(column)
    cells = table[column]
    if key not in names.CONTEXT and mean_word_count(sample_values(table, column)) <= length:
        return False
    # A comment that several rows of an item share is what was judged, and not a judge's own.
    if names.REMARK.search(key) and repeated(item, cells).mean() < 0.3:
        return False
    if names.MEASURE.search(key):
        return False
    blank_share = (cells == "").mean()
    return not blank_share > 0.2


def is_likely_label(table: Table, column: str, groupings: Sequence[np.ndarray] = ()) -> bool:
    """Tell whether a column looks like labels: a few short values, under no name that denies it.

    Args:
        table: The table that has the column.
        column: The column's name.
        groupings: Arrays of shape `[rows]`, such as each row's annotator or item. Labels must vary
            within the groups of each, or else the column describes those annotators or items.
    """
    key = plain_name(column_key(column))
    if any(pattern.search(key) for pattern in _NOT_LABEL_NAMES):
        return False
    classes = sample_values(table, column)
    filled = table[column] != ""
    max_classes = min(50, max(3, 0.6 * filled.sum()))
    if not 1 < len(classes) <= max_classes or mean_word_count(classes) > 8:
        return False
    if any(_is_measurement(value) for value in classes):
        return False
    return all(varies(table[column][filled], groups[filled]) for groups in groupings)


def _is_measurement(cell: str) -> bool:
    """Tell whether a cell is a date, a time, or a number finer than a rating's half steps."""
    if _DATE_OR_TIME.search(cell):
        return True
    value = number(cell)
    return value is not None and value % 0.5 != 0


def wordiest(table: Table, columns: Sequence[str]) -> list[str]:
    """Return the column that most looks like texts as a list of one, or an empty list if none does.

    That is the column of prose with the most words in its distinct cells. Annotators' remarks are
    passed over.
    """
    total_words = {}
    for column in columns:
        if names.REMARK.search(column_key(column)):
            continue
        column_values = sample_values(table, column)
        mean_words = mean_word_count(column_values)
        if mean_words > 1.5:
            total_words[column] = mean_words * len(column_values)
    if not total_words:
        return []
    return [max(total_words, key=lambda column: total_words[column])]


def for_text(table: Table, columns: Sequence[str]) -> str:
    """Write the hint that tells the user how to name the text, which may be among these columns."""
    likeliest = wordiest(table, columns)
    if likeliest:
        return f"Name it, as in {flags('--text', likeliest)}."
    return "If one is the text, name it with --text. If the texts are in another file, name it too."
