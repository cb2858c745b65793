"""A table with what is known of its columns, and the functions that the tools' readers share."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wel_jax.data.cells import as_cell, as_structure, by_key
from wel_jax.data.table import Table
from wel_jax.errors import WelError

NO_TEXT = "(no text)"
"""The column that stands in for texts where there are none."""


class Columns(NamedTuple):
    """Column names by role, as the flags or a tool give them, or as they were resolved.

    Attributes:
        text: The text, or the texts of a pair.
        item: The columns that together identify an item.
        annotator: Who made the judgement.
        label: One column of labels, or one for each annotator.
        counts: A column of votes for each class, in place of `label`.
        split: Whether the item is in train, dev or test.
        group: The group that the item belongs to.
        also: The answers to further questions.
        machine: The columns that each hold one machine's labels.
        confidence: The columns that hold machines' confidence.
        by: The columns whose cell is kept for each item, so that results can be sliced by them.
    """

    text: Sequence[str] = ()
    item: Sequence[str] = ()
    annotator: str = ""
    label: Sequence[str] = ()
    counts: Sequence[str] = ()
    split: str = ""
    group: str = ""
    also: Sequence[str] = ()
    machine: Sequence[str] = ()
    confidence: Sequence[str] = ()
    by: Sequence[str] = ()

    def names(self) -> list[str]:
        """List every column that has a role. One of `by` is left free to have another."""
        single_columns = [name for name in (self.annotator, self.split, self.group) if name]
        answers = [*self.label, *self.counts, *self.also, *self.machine, *self.confidence]
        return [*self.text, *self.item, *answers, *single_columns]


class Export(NamedTuple):
    """One file's table, and what is known about how to read it.

    Attributes:
        table: The file's rows.
        tool: The annotation tool that wrote the file, or blank for a plain table.
        columns: The columns' roles. Until they are resolved, a tool lists all the columns that may
            be the text or the label.
        record: The columns that identify a row, however often it is exported.
        shape: `long`, `wide`, `lists` or `counts`, or blank while it is still to be inferred.
        checks: For each question, the answers to control tasks: who answered, and whether rightly.
        wording: What each question asked, where its column's name does not say.
        split: The split that the whole file is, if any.
        multi_label: Whether an answer is read as a set of classes.
        updated: The column that says when each record was last edited, if any.
        created: The column that says when each record was made, if any.
    """

    table: Table
    tool: str = ""
    columns: Columns = Columns()
    record: Sequence[str] = ()
    shape: str = "long"
    checks: Mapping[str, Sequence[tuple[str, bool]]] = {}
    wording: Mapping[str, str] = {}
    split: str = ""
    multi_label: bool = False
    updated: str = ""
    created: str = ""

    @property
    def by_row(self) -> bool:
        """Tell whether a row is a whole item, and not one judgement."""
        if self.shape == "counts":
            # With an annotator column, a row's counts are one person's marks.
            return not self.columns.annotator
        return self.shape != "long"


def ticked(marks: Mapping[str, np.ndarray]) -> list[str]:
    """Return a cell for each row, with the JSON list of the classes that the row ticks.

    Args:
        marks: For each class, a mask of shape `[rows]` that is true where the class is ticked.

    >>> ticked({"rude": np.array([True, False]), "spam": np.array([True, False])})
    ['["rude", "spam"]', '[]']
    """
    cells = []
    for row_marks in zip(*marks.values()):
        classes = [name for name, is_ticked in zip(marks, row_marks) if is_ticked]
        cells.append(json.dumps(classes))
    return cells


def expand(table: Table, column: str, rows_of: Callable[[Any], Iterable[dict[str, Any]]]) -> Table:
    """Replace each row by one row for each record that is nested in one of its cells.

    Args:
        table: The table to expand.
        column: The column whose cells hold nested lists or dicts.
        rows_of: From a parsed cell to its records, each a dict from column names to values.

    Returns:
        A table whose rows are copies of the old ones, each with one record's values written over
        it, except for values of None. A row with no records is kept once.

    Raises:
        WelError: If `rows_of` fails on a cell.
    """
    records_by_row: list[list[dict[str, Any]]] = []
    for row, cell in enumerate(table[column]):
        try:
            records = list(rows_of(as_structure(cell) or []))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise WelError(
                f"{table.place(row)}, has faulty {column} ({error!r}). Export it again."
            ) from error
        records_by_row.append(records or [{}])

    record_counts = [len(records) for records in records_by_row]
    table = table.take(np.repeat(np.arange(len(table)), record_counts))
    all_records = [record for records in records_by_row for record in records]
    for key, new_values in by_key(all_records).items():
        cells = [old if new is None else as_cell(new) for old, new in zip(table[key], new_values)]
        table = table.assign({as_cell(key): cells})
    return table
