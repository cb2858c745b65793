"""Files of labels that are read without any texts, so that ids must tell their items apart."""

import numpy as np

from wel_jax.data import hints
from wel_jax.data.cells import column_key, repeated
from wel_jax.data.export import NO_TEXT, Columns, Export
from wel_jax.data.join import ids_of
from wel_jax.data.texts import usual_id_columns
from wel_jax.errors import WelError, listing


def with_ids_for_texts(export: Export, given: Columns) -> Export:
    """Add a column `NO_TEXT`, which tells a file's items apart as texts would.

    It has the items' ids, or for want of those, the rows' numbers.

    Args:
        export: A file that has no texts.
        given: The columns that flags name in it.
    """
    table = export.table
    item_names = given.item or export.columns.item
    id_columns = [column for name in item_names for column in table.columns(name, "--item")]
    id_columns = id_columns or usual_id_columns(table)[:1]
    if id_columns:
        stand_ins = ids_of(table, id_columns)
    else:
        stand_ins = np.arange(len(table)).astype(str).astype(object)
    table = table.assign({NO_TEXT: stand_ins})
    return export._replace(table=table, columns=export.columns._replace(item=id_columns))


def check_items_are_known(export: Export, given: Columns, file_count: int) -> None:
    """Refuse a file with no texts in which nothing surely says which rows are of one item.

    Args:
        export: The file, with its columns resolved.
        given: The columns that flags name in it.
        file_count: How many files are read. Rows' numbers cannot join several.
    """
    table, columns = export.table, export.columns
    if not columns.item and (file_count > 1 or not export.by_row):
        known_columns = [name for name in table.cells if name != NO_TEXT]
        raise WelError(
            f"{table.account.name} has no usual column of texts or of ids. Its columns are"
            f" {listing(known_columns, 40)}. {_hint_for_key(export)}"
        )
    is_plain_id = not given.item and [column_key(name) for name in columns.item] == ["id"]
    is_by_person = columns.annotator and not export.by_row and not export.tool
    has_one_row_per_id = file_count == 1 and not repeated(table[NO_TEXT]).any()
    has_other_columns = bool(set(table.cells) - set(columns.names()))
    if is_plain_id and is_by_person and has_one_row_per_id and has_other_columns:
        raise WelError(
            f"{table.account.name} has no usual column of texts, and its {columns.item[0]} may"
            f" only number the rows. {_hint_for_key(export)} If each row is an item of its own,"
            f" pass {hints.flags('--item', columns.item)}."
        )


def _hint_for_key(export: Export) -> str:
    """Say how to name a long table's item, which is a column that no annotator repeats."""
    table, columns = export.table, export.columns
    unused = [name for name in table.cells if name not in columns.names()]
    for column in sorted(unused, key=lambda name: -len(set(table[name]))):
        is_shared = repeated(table[column]).any()
        if (
            columns.annotator
            and is_shared
            and not repeated(table[column], table[columns.annotator]).any()
        ):
            return f"If {column} says what was judged, pass {hints.flags('--item', [column])}."
    return "Name one with --text or --item. If the texts are in another file, name that too."
