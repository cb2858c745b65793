"""Reading the tables that wel-jax wrote for people, so that they give what was written."""

import json

import numpy as np

from wel_jax.data.cells import recode
from wel_jax.data.export import Export
from wel_jax.data.formats.own import is_own
from wel_jax.data.table import Table

PICKED_BY = "picked_by"
PICKER = "wel --next"
"""A batch of `predict --next` has this in that column, which labelling tools carry through."""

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
    """Return a `PICKED_BY` column that is blank but on picked rows, if the table has such marks."""
    columns = table.matching([PICKED_BY])
    if not columns:
        return {}
    is_picked = table.is_one_of(columns[0], PICKER)
    return {PICKED_BY: np.where(is_picked, PICKER, "").astype(object)}


def without_mark_as_a_role(export: Export) -> Export:
    """Return the export with the column of picking marks as neither a text nor a question."""
    marks = export.table.matching([PICKED_BY])
    texts = [name for name in export.columns.text if name not in marks]
    labels = [name for name in export.columns.label if name not in marks]
    return export._replace(columns=export.columns._replace(text=texts, label=labels))
