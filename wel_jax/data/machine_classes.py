"""Matching what machines said with the classes, which only people's labels define."""

import re
from collections.abc import Mapping

import numpy as np

from wel_jax.data.cells import as_cell, as_structure, recode
from wel_jax.data.labels import label_key
from wel_jax.machine_labels import MachineLabels
from wel_jax.questions import Task

NO_ANSWER = -1
"""The machine did not label the item."""
NO_CLASS = -2
"""The machine's answer is none of the people's classes."""

_SEPARATOR = re.compile(r"[|;,#\n]")
_SAME_MEANING = {"true": "1", "false": "0", "1": "true", "0": "false"}


def answers_of(labels: MachineLabels, task: Task) -> np.ndarray:
    """Return [items, machines, questions]: each answer's index, `NO_ANSWER` or `NO_CLASS`."""
    index_by_key = {label_key(name): index for index, name in enumerate(task.classes)}
    for key, twin in _SAME_MEANING.items():
        if twin in index_by_key:
            index_by_key.setdefault(key, index_by_key[twin])
    for key, new_name in labels.renamed.items():
        if label_key(new_name) in index_by_key:
            index_by_key[key] = index_by_key[label_key(new_name)]

    question_count, _ = task.shape
    parse = _parse_set if task.multi_label else _parse_label
    cells = labels.said.ravel()
    distinct_cells = list(dict.fromkeys(cells))
    by_cell = np.full((len(distinct_cells), question_count), NO_ANSWER, np.int16)
    for row, cell in enumerate(distinct_cells):
        if cell:
            by_cell[row] = parse(cell, index_by_key, question_count)
    row_by_cell = {cell: row for row, cell in enumerate(distinct_cells)}
    rows = recode(cells, row_by_cell.get, int)
    return by_cell[rows].reshape(*labels.said.shape, question_count)


def _parse_label(cell: str, index_by_key: Mapping[str, int], question_count: int) -> list[int]:
    """Return the index of the class that a cell names, perhaps in quotes or in bold."""
    without_emphasis = index_by_key.get(label_key(cell.strip("*_`\"' ")), NO_CLASS)
    return [index_by_key.get(label_key(cell), without_emphasis)]


def _parse_set(cell: str, index_by_key: Mapping[str, int], question_count: int) -> list[int]:
    """Return 1 for each class that a cell ticks, and 0 for the others.

    Ticks that are no class are passed over. A cell that has only such ticks is no set at all.
    """
    entries = as_structure(cell)
    ticks: list[str] = []
    for entry in map(as_cell, entries if isinstance(entries, list) else [cell]):
        ticks += [entry] if label_key(entry) in index_by_key else _SEPARATOR.split(entry)
    ticked = {index_by_key[key] for key in map(label_key, ticks) if key in index_by_key}
    if ticks and not ticked:
        return [NO_CLASS] * question_count
    return [int(index in ticked) for index in range(question_count)]
