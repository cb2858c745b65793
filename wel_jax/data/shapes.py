"""A sheet of any shape, as a flat table of judgements."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from wel_jax.data import names
from wel_jax.data.cells import as_cell, as_structure, column_key, folded, number, recode, tidy
from wel_jax.data.layout import Columns, split_list
from wel_jax.data.sheet import Sheet
from wel_jax.errors import WelError

_MARKS = {"": 0.0, "false": 0.0, "no": 0.0, "true": 1.0, "yes": 1.0, "x": 1.0}


def judgements(sheet: Sheet, shape: str, columns: Columns) -> pd.DataFrame:
    """The columns `row` (a position in the sheet), `annotator`, `label` and `count`.

    An annotator is None where they are not named, and a label is empty where it was left blank.
    """
    row, annotator, label, count = _SHAPES[shape](sheet, columns)
    cells = {"annotator": annotator, "label": label}
    frame = pd.DataFrame(cells, range(len(row)), dtype=object).assign(row=row, count=count)
    return frame.sort_values("row", kind="stable", ignore_index=True)


def refuse_several(place: str, cell: str) -> NoReturn:
    raise WelError(
        f"{place}, has several labels in one judgement: {cell[:80]}. This is multi-label data,"
        " which is not supported. Make a yes-or-no column for each label, and train on each."
    )


def _one_label(sheet: Sheet, column: str) -> np.ndarray:
    def unwrap(cell: str) -> str:
        value = as_structure(cell)
        while isinstance(value, list | dict):
            if isinstance(value, dict):  # As Label Studio writes choices and ratings into a CSV.
                value = value.get("choices", value.get("rating", list(value.values())))
            elif len(value) > 1:
                refuse_several(sheet.place(int((sheet[column] == cell).argmax())), cell)
            else:
                value = value[0] if value else ""
        label = tidy(cell if value is None else as_cell(value))
        return label.replace(",", ".") if sheet.decimal_comma and _is_decimal(label) else label

    return recode(sheet[column], unwrap)


def _is_decimal(cell: str) -> bool:
    return bool(re.fullmatch(r"-?\d+,\d+", cell))


def _people(sheet: Sheet, columns: Columns, rows: np.ndarray) -> np.ndarray | None:
    return sheet[columns.annotator][rows] if columns.annotator else None


def _long(sheet: Sheet, columns: Columns) -> tuple[Any, ...]:
    rows = np.arange(len(sheet.frame))
    return rows, _people(sheet, columns, rows), _one_label(sheet, columns.label[0]), 1.0


def _wide(sheet: Sheet, columns: Columns) -> tuple[Any, ...]:
    rows, labels = [], []
    for column in columns.label:
        cells = _one_label(sheet, column)
        rows.append(np.flatnonzero(cells != ""))
        labels.append(cells[rows[-1]])
    people = np.repeat(np.array(columns.label, object), list(map(len, rows)))
    return np.concatenate(rows), people, np.concatenate(labels), 1.0


def _lists(sheet: Sheet, columns: Columns) -> tuple[Any, ...]:
    rows, people, labels = [], [], []
    listed = recode(sheet[columns.annotator], split_list) if columns.annotator else None
    for row, entries in enumerate(recode(sheet[columns.label[0]], _entries)):
        if listed is not None and entries and len(listed[row]) != len(entries):
            raise WelError(
                f"{sheet.place(row)}, lists {len(entries)} labels and {len(listed[row])}"
                " annotators. Give each label its annotator, in the same order."
            )
        for position, (who, label) in enumerate(entries):
            if isinstance(label, list):
                refuse_several(sheet.place(row), as_cell(label))
            rows.append(row)
            labels.append(label)
            people.append(who if listed is None else as_cell(listed[row][position]))
    named = any(who is not None for who in people)
    return np.array(rows, int), [who or "" for who in people] if named else None, labels, 1.0


def _entries(cell: str) -> list[tuple[str | None, Any]]:
    """Each entry's annotator, if it names one, and its label. Several labels stay a list."""

    def field(entry: dict[str, Any], usual: Sequence[str]) -> Any:
        return next((value for key, value in entry.items() if column_key(key) in usual), None)

    def entry(who: Any, label: Any) -> tuple[str | None, Any]:
        if isinstance(label, dict):
            who = field(label, names.ANNOTATOR + names.USER) if who is None else who
            label = field(label, names.LABEL)
        if isinstance(label, list) and len(label) < 2:
            label = label[0] if label else ""
        name = None if who is None else as_cell(who)
        return name, label if isinstance(label, list) else tidy(as_cell(label))

    parsed = split_list(cell)
    pairs = parsed.items() if isinstance(parsed, dict) else ((None, label) for label in parsed)
    return [entry(who, label) for who, label in pairs]


def _counts(sheet: Sheet, columns: Columns) -> tuple[Any, ...]:
    if len(columns.counts) < 2:
        raise WelError("--counts names one column per class. Repeat it for each class.")

    def read(column: str) -> np.ndarray:
        def count(cell: str) -> float:
            value = folded(cell)
            decimal = sheet.decimal_comma and _is_decimal(value)
            votes = _MARKS.get(value, number(value.replace(",", ".") if decimal else value))
            if votes is None or not 0 <= votes < 1e12:
                raise WelError(
                    f'{sheet.place(int((sheet[column] == cell).argmax()))}, has "{cell[:40]}" in'
                    f" {column}. A count is a number from 0 up, such as 3 or 0.25."
                )
            return votes

        return recode(sheet[column], count).astype(float)

    votes = np.stack([read(column) for column in columns.counts], 1)
    if columns.annotator and (several := ((votes >= 1).sum(1) > 1)).any():
        row = int(several.argmax())
        refuse_several(sheet.place(row), " and ".join(np.array(columns.counts)[votes[row] > 0]))
    rows, classes = np.nonzero(votes)
    labels = np.array(count_classes(columns.counts), object)[classes]
    return rows, _people(sheet, columns, rows), labels, votes[rows, classes]


def count_classes(columns: Sequence[str]) -> list[str]:
    """The columns' names, less the words that they share: `votes_ok` is `ok`."""

    def shared(names: Sequence[str]) -> int:
        letters = takewhile(lambda column: len(set(column)) == 1, zip(*names))
        return len(re.sub(r"[^._: ]*$", "", "".join(column[0] for column in letters)))

    start, end = shared(columns), shared([name[::-1] for name in columns])
    short = [name[start : len(name) - end] for name in columns]
    return short if all(short) else list(columns)


_SHAPES = {"long": _long, "wide": _wide, "lists": _lists, "counts": _counts}
