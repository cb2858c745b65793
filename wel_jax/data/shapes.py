"""Turn a table of any shape into a flat list of judgements.

There are four shapes:

- `long` has a row per judgement. A further column may repeat one more label for each item.
- `wide` has a row per item, and a column of labels for each annotator.
- `lists` has a row per item, and all of its judgements in one cell.
- `counts` has a column for each class, which holds the number of its votes.
"""

import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wel_jax.data import cells, hints, missing, names
from wel_jax.data.answers import as_label, as_set, other_kind
from wel_jax.data.cells import as_cell, codes_of, column_key, folded, number, recode, split_list
from wel_jax.data.export import Columns, Export, ticked
from wel_jax.data.table import Table
from wel_jax.errors import WelError

MARKS = {"": 0.0, "false": 0.0, "no": 0.0, "true": 1.0, "yes": 1.0, "x": 1.0}
"""The words that may stand in a column of counts, and the number of votes that each means."""

_MAX_COUNT = 1e12
# A number with a comma for its decimal point, such as 2,5.
_DECIMAL_COMMA = re.compile(r"-?\d+,\d+")
# What follows the last dot, underscore, colon or space of a name, or all of it if it has none.
_LAST_WORD = re.compile(r"[^._: ]*$")


class _Judgements(NamedTuple):
    """A table's judgements. A field has an entry per judgement, or one value that all share."""

    rows: np.ndarray  # The table's row that each comes from.
    labels: np.ndarray
    annotators: np.ndarray | list[str] | None = None
    statuses: np.ndarray | str = ""
    counts: np.ndarray | float = 1.0


class _Entry(NamedTuple):
    """One judgement in a cell that lists several."""

    annotator: str | None
    label: str
    status: str


def judgements(part: Export) -> tuple[np.ndarray, dict[str, Any]]:
    """List the judgements of a table in the order of its rows.

    A row with no judgement gets one with a blank label, so that it can be accounted for.

    Args:
        part: A table whose columns and shape are resolved.

    Returns:
        The row that each judgement comes from, and the new columns `annotator`, `label`, `status`
        and `count`. All have the shape `[judgements]`. An annotator who is not named is None.
    """
    table = part.table
    read_shape = _SHAPE_READERS[part.shape]
    judged = read_shape(part)
    if part.shape != "lists":  # The entries of a list have their own statuses and annotators.
        statuses = _statuses(table, part.columns)[judged.rows]
        if part.shape == "long":  # A row's status is of its person's answer, which comes first.
            statuses[len(table) :] = ""
        judged = judged._replace(statuses=statuses)
        if part.columns.annotator and judged.annotators is None:
            judged = judged._replace(annotators=table[part.columns.annotator][judged.rows])

    unjudged_rows = np.flatnonzero(np.bincount(judged.rows, minlength=len(table)) == 0)
    rows = np.concatenate([judged.rows, unjudged_rows])
    order = np.argsort(rows, kind="stable")

    def in_row_order(values: Any, blank: Any, dtype: type) -> np.ndarray:
        """Append `blank` for each row with no judgement, and sort by row."""
        column: np.ndarray = np.full(len(rows), blank, dtype)
        column[: len(judged.rows)] = values
        return column[order]

    new_columns = {
        "annotator": in_row_order(judged.annotators, None, object),
        "label": in_row_order(judged.labels, "", object),
        "status": in_row_order(judged.statuses, "", object),
        "count": in_row_order(judged.counts, 1.0, float),
    }
    return rows[order], new_columns


def without_total(table: Table) -> Table:
    """Drop a last row of the word "Total" and then only numbers, as spreadsheets often have."""
    last_row = [folded(column[-1]) for column in table.cells.values() if column[-1].strip()]
    if not last_row or last_row[0].rstrip(":") not in ("total", "totals", "sum"):
        return table
    if any(number(cell) is None for cell in last_row[1:]):
        return table
    is_last_row = np.arange(len(table)) == len(table) - 1
    return table.without(is_last_row, "a total row")


def count_classes(columns: Sequence[str]) -> list[str]:
    """Name the class of each column of counts, by dropping the words that all the columns share.

    The columns keep their whole names if one of them would be left with nothing.

    >>> count_classes(["votes_no_n", "votes_neutral_n"])
    ['no', 'neutral']
    """
    prefix_length = _shared_words_length(columns)
    suffix_length = _shared_words_length([name[::-1] for name in columns])
    classes = [name[prefix_length : len(name) - suffix_length] for name in columns]
    return classes if all(classes) else list(columns)


def _shared_words_length(column_names: Sequence[str]) -> int:
    """Count the characters of the whole words, with separators, that all these names start with."""
    shared_prefix = hints.shared_start(column_names)
    return len(_LAST_WORD.sub("", shared_prefix))


def _statuses(table: Table, columns: Columns) -> np.ndarray:
    """Return each row's status, such as `rejected`, or blanks if the table has no such column.

    A column that is only called `status`, and never varies within an item, may hold a verdict on
    the text itself. Then only `draft` and `discarded` are kept from it.
    """
    candidates = [name for name in table.matching(names.STATUS) if name not in columns.names()]
    if not candidates:
        return np.full(len(table), "", object)
    column = candidates[0]
    statuses = table[column]
    if column_key(column) != "status":
        return statuses
    item_codes = codes_of(*(table[name] for name in columns.item or columns.text))
    if cells.varies(statuses, item_codes):
        return statuses
    if table.is_one_of(column, "rejected", "tainted", "cancelled").any():
        note = f"{column} never varies within an item; to obey it, name it answer_status"
        table.account.notes.append(note)
    return recode(statuses, lambda cell: cell if folded(cell) in ("draft", "discarded") else "")


def _read_labels(table: Table, column: str, multi_label: bool) -> np.ndarray:
    """Read each cell of a column as one label, or as a set of labels if `multi_label`."""
    if multi_label:
        return recode(table[column], as_set)
    labels = recode(table[column], as_label)
    return recode(labels, lambda label: _with_decimal_point(table, label))


def _with_decimal_point(table: Table, cell: str) -> str:
    """Turn a number such as `2,5` into `2.5`, if the table's file is separated by semicolons."""
    if table.account.delimiter == ";" and _DECIMAL_COMMA.fullmatch(cell):
        return cell.replace(",", ".")
    return cell


def _read_long(part: Export) -> _Judgements:
    """Read a table in which each row is one judgement, whose label is in the first label column.

    Any further label column has one label for each item, such as a model's. That counts once, as
    the judgement of an annotator who is named after the column.
    """
    table, columns = part.table, part.columns
    rows = np.arange(len(table))
    labels = _read_labels(table, columns.label[0], part.multi_label)
    if len(columns.label) == 1:
        return _Judgements(rows, labels)
    annotators = table[columns.annotator]
    item_codes = codes_of(*(table[name] for name in columns.item or columns.text))
    for column in columns.label[1:]:
        item_labels = _read_labels(table, column, part.multi_label)
        filled_rows = np.flatnonzero(item_labels != "")
        first_rows = filled_rows[~cells.repeated(item_codes[filled_rows])]
        rows = np.concatenate([rows, first_rows])
        labels = np.concatenate([labels, item_labels[first_rows]])
        annotators = np.concatenate([annotators, np.full(len(first_rows), column, object)])
    return _Judgements(rows, labels, annotators)


def _read_wide(part: Export) -> _Judgements:
    """Read a table with a column of labels per annotator, who is named after that column."""
    label_columns = part.columns.label
    labels = np.stack(
        [_read_labels(part.table, column, part.multi_label) for column in label_columns], axis=1
    )
    is_judgement = labels != ""
    if part.multi_label:  # An empty cell may count, as a set of nothing.
        is_judgement[:] = True
    rows, annotator_indices = np.nonzero(is_judgement)
    annotators = np.array(label_columns, object)[annotator_indices]
    return _Judgements(rows, labels[rows, annotator_indices], annotators)


def _read_lists(part: Export) -> _Judgements:
    """Read a table in which one cell lists all of a row's judgements.

    The annotators come from a column of parallel lists if there is one, or else from the entries.
    An entry with no status of its own has its row's.
    """
    table = part.table
    label_cells = table[part.columns.label[0]]
    entries_by_row = recode(label_cells, lambda cell: _parse_entries(cell, part.multi_label))
    entry_counts = np.fromiter(map(len, entries_by_row), int)
    rows = np.repeat(np.arange(len(table)), entry_counts)
    entries = [entry for row_entries in entries_by_row for entry in row_entries]

    labels = np.array([entry.label for entry in entries], object)
    entry_statuses = np.array([entry.status for entry in entries], object)
    row_statuses = _statuses(table, part.columns)
    statuses = np.where(entry_statuses != "", entry_statuses, row_statuses[rows])

    annotators = None
    if part.columns.annotator:
        annotators = _listed_annotators(table, part.columns.annotator, entry_counts)
    elif any(entry.annotator is not None for entry in entries):
        annotators = [entry.annotator or "" for entry in entries]
    return _Judgements(rows, labels, annotators, statuses)


def _listed_annotators(table: Table, column: str, label_counts: np.ndarray) -> list[str]:
    """Flatten a column of lists of annotators into one name for each label.

    `label_counts` has each row's number of labels. Rows with none are skipped, and a row that lists
    another number of annotators is refused.
    """
    names_by_row = recode(table[column], split_list)
    name_counts = np.fromiter(map(len, names_by_row), int)
    has_labels = label_counts > 0
    mismatched = has_labels & (label_counts != name_counts)
    if mismatched.any():
        row = mismatched.argmax()
        raise WelError(
            f"{table.place(row)}, lists {label_counts[row]} labels and {name_counts[row]}"
            " annotators. Give each label its annotator, in the same order."
        )
    return [as_cell(name) for row_names in names_by_row[has_labels] for name in row_names]


def _parse_entries(cell: str, multi_label: bool) -> list[_Entry]:
    """Parse a cell that lists judgements, or maps each annotator to theirs."""
    parsed = split_list(cell)
    if isinstance(parsed, dict):
        return [_parse_entry(answer, name, multi_label) for name, answer in parsed.items()]
    return [_parse_entry(answer, None, multi_label) for answer in parsed]


def _parse_entry(answer: Any, annotator: Any, multi_label: bool) -> _Entry:
    """Parse one judgement: a bare answer, or a dict with fields such as `rater` and `label`.

    `annotator` is the key that the judgement stood under, or None. It outranks the dict's field.
    """
    status = ""
    if isinstance(answer, dict) and other_kind(answer) != "spans":
        if annotator is None:
            annotator = _field(answer, names.ANNOTATOR + names.USER)
        status = as_cell(_field(answer, names.STATUS))
        label_field = _field(answer, names.LABEL)
        answer = answer.get("value") if label_field is None else label_field
    if annotator is not None:
        annotator = as_cell(annotator)
    label = as_set(answer) if multi_label else as_label(answer)
    return _Entry(annotator, label, status)


def _field(record: dict[Any, Any], usual_names: Sequence[str]) -> Any:
    """Return the value of the record's first key that has one of the usual names, or None."""
    for key, value in record.items():
        if column_key(str(key)) in usual_names:
            return value
    return None


def _read_counts(part: Export) -> _Judgements:
    """Read a table with a column of votes per class. Each count above zero is one judgement."""
    table = part.table
    count_columns = part.columns.counts
    if len(count_columns) < 2:
        raise WelError("--counts names one column per class. Repeat it for each class.")
    votes_by_class = [
        recode(table[column], functools.partial(_parse_count, table, column), float)
        for column in count_columns
    ]
    votes = np.stack(votes_by_class, axis=1)  # [rows, classes]
    classes = count_classes(count_columns)
    rows, class_indices = np.nonzero(votes)
    labels = np.array(classes, object)[class_indices]
    if part.columns.annotator:
        # One person's several marks are one answer, so each of them gets the whole set as a label.
        row_has_several = (votes >= 1).sum(axis=1) > 1
        is_one_of_several = row_has_several[rows]
        is_marked = votes[rows[is_one_of_several]] > 0
        labels[is_one_of_several] = ticked(dict(zip(classes, is_marked.T)))
    return _Judgements(rows, labels, counts=votes[rows, class_indices])


def _parse_count(table: Table, column: str, cell: str) -> float:
    """Return the number of votes in a cell of this column, which has a number or a mark."""
    word = folded(cell)
    if word in MARKS:
        return MARKS[word]
    if missing.markers_among([cell]):
        return 0.0
    votes = number(_with_decimal_point(table, word))
    if votes is None or not 0 <= votes < _MAX_COUNT:
        raise WelError(
            f'{table.place(table[column] == cell)}, has "{cell[:40]}" in {column}. A count is'
            " a number from 0 up, such as 3 or 0.25."
        )
    return votes


_SHAPE_READERS = {
    "long": _read_long,
    "wide": _read_wide,
    "lists": _read_lists,
    "counts": _read_counts,
}
