"""Opening a column of objects that has a name such as `annotations`, yet is no list of labels."""

from collections.abc import Sequence

from wel_jax.data import names
from wel_jax.data.cells import as_structure, by_key, column_key, recode
from wel_jax.data.formats.records import flatten
from wel_jax.data.table import Table

_ANSWER_KEYS = {*names.LABEL, "value", "choices", "taxonomy", "start", "start_offset"}
"""An object with one of these keys is one person's answer."""


def with_objects_opened(table: Table, named_columns: Sequence[str]) -> Table:
    """Replace a column of nested objects by a dotted column for each key within them.

    An object in a column of labels is usually kept whole, since its keys are annotators. It is
    opened if the user names something in it, as in `annotations.tone`, or if it holds further
    objects that are no answers.

    Args:
        table: One file's rows.
        named_columns: The columns that flags name.
    """
    for column in table.matching(names.LABEL):
        prefix = f"{column_key(column)}."
        is_named_within = any(column_key(name).startswith(prefix) for name in named_columns)
        if not (is_named_within or _holds_other_objects(table[column][0])):
            continue
        parsed = recode(table[column], as_structure)
        objects = [value if isinstance(value, dict) else {} for value in parsed]
        opened = flatten(by_key(objects), table.account.name, prefix=f"{column}.")
        if opened:
            table = table.only(name for name in table.cells if name != column).assign(opened)
    return table


def _holds_other_objects(cell: str) -> bool:
    """Return whether a cell is an object of objects, none of which looks like an answer."""
    outer = as_structure(cell) if cell.startswith("{") else None
    if not (isinstance(outer, dict) and outer):
        return False
    for inner in outer.values():
        if not isinstance(inner, dict) or _ANSWER_KEYS & {column_key(str(key)) for key in inner}:
            return False
    return True
