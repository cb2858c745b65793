"""Files of labels that lack their texts, which are in another file, or are not needed."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from wel_jax.data import hints, layout, names
from wel_jax.data.cells import codes_of, column_key, folded, recode, repeated, varies
from wel_jax.data.export import Columns, Export
from wel_jax.data.join import cell_per_item, ids_of
from wel_jax.data.table import Table, concatenate
from wel_jax.errors import WelError, listing

NO_TEXT = "(no text)"
"""The column that stands in for texts where there are none."""

_MAX_CLASSES = 30
"""A wordy column with more distinct values than this is taken for texts, and not for classes."""


def has_texts(export: Export) -> bool:
    """Return whether any column has a usual name for texts, or looks like texts.

    Args:
        export: One file's table, with what its tool says of its columns.
    """
    if _text_columns(export, ()):
        return True
    table = export.table
    usual_columns = table.matching(names.USUAL)
    other_columns = [column for column in table.cells if column not in usual_columns]
    wordiest = hints.wordiest(table, other_columns)
    return any(len(hints.sample_values(table, column)) > _MAX_CLASSES for column in wordiest)


def with_ids_for_texts(export: Export, given: Columns) -> Export:
    """Add a column `NO_TEXT` with the items' ids, which tells the items apart as texts would.

    Args:
        export: A file that has no texts.
        given: The columns that the user named.

    Raises:
        WelError: If the file has no ids either.
    """
    table = export.table
    item_names = given.item or export.columns.item
    if item_names:
        id_columns = [table.column(name, "--item") for name in item_names]
    else:
        id_columns = _usual_id_columns(table)[:1]
    if not id_columns:
        raise WelError(
            f"{table.account.name} has no usual column of texts or of ids. Name one with --text or"
            f" --item. Its columns are {listing(table.cells, 40)}."
        )
    table = table.assign({NO_TEXT: ids_of(table, id_columns)})
    return export._replace(table=table, columns=export.columns._replace(item=id_columns))


def lend_texts(exports: list[Export], given: Columns) -> tuple[list[Export], list[Table]]:
    """Copy texts from the files that have them into the files that have only ids and labels.

    An item's split, group and further questions are copied with its text. If all files have texts,
    or none has, nothing changes.

    Args:
        exports: All files that are being read.
        given: The columns that the user named.

    Returns:
        The files that have judgements, each with texts now. And the tables of the files that only
        lent their texts, less the rows that no file borrowed.
    """
    text_columns = [_text_columns(export, given.text) for export in exports]
    if all(text_columns) or not any(text_columns):
        return exports, []
    text_rows = concatenate([export.table for export, texts in zip(exports, text_columns) if texts])
    first_texts = next(texts for texts in text_columns if texts)
    first_borrower = next(export for export, texts in zip(exports, text_columns) if not texts)
    lent_names = [*first_texts, "split", given.split, given.group, *given.also]
    lent_keys = [column_key(name) for name in lent_names]

    judged_exports = []
    lenders = []
    is_borrowed = np.zeros(len(text_rows), bool)
    for export, texts in zip(exports, text_columns):
        table = export.table
        if not texts:
            completed_export, is_borrowed_here = _borrow(export, text_rows, lent_keys, given)
            judged_exports.append(completed_export)
            is_borrowed |= is_borrowed_here
        elif table.matching(names.ANNOTATOR) or table.has(*first_borrower.table.cells):
            judged_exports.append(export)
        else:
            lenders.append(table)
            # It may have a label too, such as a majority, which is not one more vote.
            for column in table.matching(names.LABEL):
                table.account.notes.append(f"{column} is not read")

    lent_tables = []
    for table in lenders:
        is_of_this_file = text_rows.origins == table.account
        lent_tables.append(table.without(~is_borrowed[is_of_this_file], "unlabelled texts"))
    return judged_exports, lent_tables


def _text_columns(export: Export, given_texts: Sequence[str]) -> list[str]:
    """Return a file's text columns: those that the user named, or else the usual ones.

    The list is empty if the file lacks them.
    """
    if given_texts:
        return list(given_texts) if export.table.has(*given_texts) else []
    choices = layout.usual_texts(export, list(export.table.cells))
    return choices[0] if choices else []


def _usual_id_columns(table: Table) -> list[str]:
    """Return the columns that have a usual name for an item's id, the likeliest first."""
    return [column for name in names.ITEM for column in table.matching([name])]


def _borrow(
    export: Export, text_rows: Table, lent_keys: Sequence[str], given: Columns
) -> tuple[Export, np.ndarray]:
    """Add texts to a file of labels, by looking up its ids in the files of texts.

    Args:
        export: The file of labels.
        text_rows: The rows of all files that have texts.
        lent_keys: The columns to copy, as `column_key` spells them. The first is a text.
        given: The columns that the user named.

    Returns:
        The file with the columns that it lacked, which are blank for an unknown id. And per row of
        `text_rows`, whether this file has its id.
    """
    table = export.table
    item_names = given.item or export.columns.item
    id_columns, text_id_columns = _shared_id_columns(table, text_rows, given, item_names)
    item_of_text_row, item_ids = pd.factorize(ids_of(text_rows, text_id_columns))
    row_ids = ids_of(table, id_columns)
    item_of_row = pd.Index(item_ids).get_indexer(row_ids)  # -1 for an unknown id.

    borrowed_cells = {}
    for column in text_rows.matching(lent_keys):
        if not table.has(column):
            item_cells = cell_per_item(text_rows, item_of_text_row, column, column)
            # The index -1 picks the appended blank.
            borrowed_cells[column] = np.append(item_cells, "")[item_of_row]
    table = table.assign(borrowed_cells)

    text_columns = table.matching(lent_keys[:1])
    borrowed_texts = table[text_columns[0] if text_columns else ""]
    _refuse_own_texts(export.table, [*id_columns, *given.names()], row_ids, borrowed_texts)

    # In one order of columns, a row that two files have is seen to be the same.
    shared_columns = [column for column in text_rows.cells if column in table.cells]
    table = table.only([*shared_columns, *table.cells])
    export = export._replace(table=table, columns=export.columns._replace(item=id_columns))
    return export, np.isin(item_of_text_row, item_of_row)


def _refuse_own_texts(
    table: Table, named: Sequence[str], row_ids: np.ndarray, borrowed_texts: np.ndarray
) -> None:
    """Refuse a file that borrows texts, yet seems to have other texts under an unusual name.

    It may be a second batch whose ids restart, and its labels would then go to the wrong texts.

    Args:
        table: The file, before it borrowed anything.
        named: Its columns that have a role already.
        row_ids: Per row, the item's id.
        borrowed_texts: Per row, the text that the other files have for that id.
    """
    usual_keys = names.USUAL - set(names.TEXT)
    columns_with_role = table.matching(usual_keys | {column_key(name) for name in named})
    items = codes_of(row_ids)
    borrowed_are_phrases = hints.mean_word_count(set(borrowed_texts[:200])) > 1.5
    min_words = 1.5 if borrowed_are_phrases else 0
    for column in table.cells:
        if column in columns_with_role or not _has_text_per_item(table, column, items, min_words):
            continue
        if (recode(table[column], folded) != recode(borrowed_texts, folded)).any():
            raise WelError(
                f"{table.account.name} seems to have texts of its own in {column}, which are not"
                " those of the same ids in the other files. Give the column of texts one name in"
                " all files, or remove this one if it is not the text."
            )


def _has_text_per_item(table: Table, column: str, items: np.ndarray, min_words: float) -> bool:
    """Return whether a column has one text for each item, and mostly a different one.

    Args:
        table: A file's rows.
        column: The column to look at.
        items: Per row, its item's number, counting from 0.
        min_words: Unless its name is a text's, the column must have more words than this per cell.
    """
    if hints.is_numeric(table, column):
        return False
    has_name_of_text = table.matching(names.TEXT, [column])
    if not (has_name_of_text or hints.is_context(table, column, items, min_words)):
        return False
    cells = table[column]
    item_count = items.max() + 1
    return all(cells) and len(set(cells)) > item_count / 2 and not varies(cells, items)


def _shared_id_columns(
    table: Table, text_rows: Table, given: Columns, item_names: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Choose the id columns on which the most rows of a file of labels find their text.

    Args:
        table: The file of labels.
        text_rows: The rows of all files that have texts.
        given: The columns that the user named.
        item_names: The id columns that the user or the tool named, if any.

    Returns:
        The id columns of `table`, and those of `text_rows`.

    Raises:
        WelError: If no row finds a text, or if another column may as well be the id.
    """
    candidates = product(_id_choices(table, item_names), _id_choices(text_rows, item_names))
    id_columns: list[str] = []
    text_id_columns: list[str] = []
    most_matches = 0
    for label_side, text_side in candidates:
        matches = _count_matches(table, label_side, text_rows, text_side)
        if matches > most_matches:
            most_matches = matches
            id_columns = label_side
            text_id_columns = text_side
    if not most_matches:
        raise WelError(
            f"{table.account.name} has no usual column of texts, nor an id of"
            f" {text_rows.account.name}. Name the id that they share with --item."
            f" {hints.for_text(table, list(table.cells))}"
        )

    # An id that never repeats may number the judgements, while another column names the text.
    id_column = id_columns[0]
    if not item_names and column_key(id_column) == "id" and not repeated(table[id_column]).any():
        for rival in _other_possible_ids(table, id_column, given, len(text_rows)):
            if _count_matches(table, [rival], text_rows, text_id_columns) > 0.8 * most_matches:
                raise WelError(
                    f"{table.account.name} may name the texts of {text_rows.account.name} in"
                    f" {rival} or in {id_column}. Pass {hints.flags('--item', [rival])}, or"
                    f" {hints.flags('--item', id_columns)}."
                )
    return id_columns, text_id_columns


def _id_choices(table: Table, item_names: Sequence[str]) -> list[list[str]]:
    """Return each set of columns that may be the id: the named ones, or else each usual one."""
    if item_names and table.has(*item_names):
        return [[table.column(name) for name in item_names]]
    return [[column] for column in _usual_id_columns(table)]


def _count_matches(
    table: Table, id_columns: Sequence[str], other_table: Table, other_id_columns: Sequence[str]
) -> int:
    """Count the rows of a table whose id occurs in the other table."""
    ids = pd.Index(ids_of(table, id_columns))
    return ids.isin(ids_of(other_table, other_id_columns)).sum()


def _other_possible_ids(table: Table, id_column: str, given: Columns, text_count: int) -> list[str]:
    """Return the columns that look like ids and differ from `id_column`, the most varied first.

    A column looks like ids if it has no other role, and if its name ends in "id" or it has many
    values: over ten, or over half as many as there are texts.
    """
    usual_keys = names.USUAL - set(names.ITEM)
    columns_with_role = table.matching(usual_keys | {column_key(name) for name in given.names()})
    value_counts = {
        column: len(set(table[column])) for column in table.cells if column not in columns_with_role
    }
    possible_ids = []
    for column in sorted(value_counts, key=lambda column: -value_counts[column]):
        key = column_key(column)
        has_many_values = value_counts[column] > min(10, text_count / 2)
        looks_like_id = key.endswith("id") or (has_many_values and not names.MEASURE.search(key))
        differs = (table[column] != table[id_column]).any()
        if looks_like_id and differs and not names.ROUND.search(key):
            possible_ids.append(column)
    return possible_ids
