"""Reading the tables that wel-jax wrote for people, so that they give what was written."""

import json

import numpy as np

from wel_jax.data.cells import folded, recode
from wel_jax.data.export import Export
from wel_jax.data.formats.own import is_own
from wel_jax.data.table import Table

PICKED_BY = "picked_by"
PICKER = "wel --next"
"""The texts that `predict --next` picks have this in that column, which labelling tools keep."""
AT_RANDOM = "random sample"
"""And those that it or `estimate --draw` draws have this."""
WITHIN = f"{AT_RANDOM} within "
"""Or this and the name of a column, if a sample was drawn for each of that column's values."""

_LABEL_COLUMNS = ("label", "consensus", "majority")


def with_sets_as_lists(table: Table) -> Table:
    """Spell the sets of labels in one of our tables as JSON lists, which need no guess to read.

    We join a set's classes with `|`, so an empty cell is a set with no class.
    """
    if not is_own(table.cells):
        return table
    classes = {name.removeprefix("p_") for name in table.cells if name.startswith("p_")}

    def as_list(cell: str) -> str:
        labels = cell.split("|") if cell.strip() else []
        is_list_already = cell.startswith(('["', "[]"))
        is_someone_elses = bool(classes) and not classes.issuperset(labels)
        return cell if is_list_already or is_someone_elses else json.dumps(labels)

    columns = [name for name in _LABEL_COLUMNS if name in table.cells]
    return table.assign({name: recode(table[name], as_list) for name in columns})


def picking_marks(table: Table) -> dict[str, np.ndarray]:
    """Return a `PICKED_BY` column that has only our marks, if the table has such a column."""
    columns = table.matching([PICKED_BY])
    if not columns:
        return {}

    def as_mark(cell: str) -> str:
        mark = folded(cell)
        return mark if mark in (PICKER, AT_RANDOM) or mark.startswith(WITHIN) else ""

    return {PICKED_BY: recode(table[columns[0]], as_mark)}


def without_mark_as_a_role(export: Export) -> Export:
    """Return the export with the column of picking marks as neither a text nor a question."""
    marks = export.table.matching([PICKED_BY])
    texts = [name for name in export.columns.text if name not in marks]
    labels = [name for name in export.columns.label if name not in marks]
    return export._replace(columns=export.columns._replace(text=texts, label=labels))
