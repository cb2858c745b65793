"""Files of labels that lack their texts, and borrow them from another file."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from wel_jax.data import hints, layout, missing, names
from wel_jax.data.cells import codes_of, column_key, folded, recode, repeated, varies
from wel_jax.data.export import Columns, Export
from wel_jax.data.join import cell_per_item, ids_of
from wel_jax.data.table import Table, concatenate
from wel_jax.data.tools.label_studio import LABEL_STUDIO
from wel_jax.errors import WelError

_MAX_CLASSES = 30
"""A wordy column with more distinct values than this is taken for texts, and not for classes."""
_WORDS_IN_A_PHRASE = 1.5
_WORDS_IN_A_SENTENCE = 2.5
"""Cells that have more words than these on average are phrases, or sentences."""


def has_texts(export: Export, given: Columns) -> bool:
    """Return whether a file has texts: under a given name, a usual one, or as it seems, another.

    Texts under another name do not count once flags say what an item is.

    Args:
        export: One file's table, with what its tool says of its columns.
        given: The columns that flags name in it.
    """
    if _text_columns(export, given):
        return True
    table = export.table
    if given.item:
        return False
    with_role = table.matching(names.USUAL)
    with_role += [
        column for name in given.names() if table.has(name) for column in table.columns(name)
    ]
    others = [column for column in table.cells if column not in with_role]
    on_one_scale = hints.columns_sharing_values(table, others)
    for column in hints.wordiest(table, [name for name in others if name not in on_one_scale]):
        values = hints.sample_values(table, column)
        if len(values) > _MAX_CLASSES or hints.mean_word_count(values) > _WORDS_IN_A_SENTENCE:
            return True
    return False


def lend_texts(exports: Sequence[Export], given: Sequence[Columns]) -> list[Export | Table]:
    """Copy texts from the files that have them into the files that have only ids and labels.

    An item's split, group and further questions are copied with its text. If all files have texts,
    or none has, nothing changes.

    Args:
        exports: All files that are being read.
        given: The columns that flags name in each.

    Returns:
        For each file that has judgements, its export, which has texts now. For each that only lent
        its texts, its table, less the rows that no file borrowed.
    """
    text_columns = [_text_columns(export, named) for export, named in zip(exports, given)]
    with_texts = [index for index, texts in enumerate(text_columns) if texts]
    without_texts = [index for index, texts in enumerate(text_columns) if not texts]
    results: list[Export | Table] = list(exports)
    if not (with_texts and without_texts):
        return results
    text_rows = concatenate([exports[index].table for index in with_texts])
    of_lender = given[with_texts[0]]
    if exports[with_texts[0]].tool == LABEL_STUDIO and not of_lender.item:
        of_lender = of_lender._replace(item=_imported_id(exports[with_texts[0]].table))
    lent_names = [*text_columns[with_texts[0]], "split", of_lender.split, of_lender.group]
    lent_keys = [column_key(name) for name in (*lent_names, *of_lender.also)]

    is_borrowed = np.zeros(len(text_rows), bool)
    borrowers = []
    for index in without_texts:
        borrower, is_borrowed_here = _borrow(
            exports[index], given[index], text_rows, of_lender, lent_keys
        )
        results[index] = borrower
        borrowers.append((borrower, given[index]))
        is_borrowed |= is_borrowed_here
    for index in with_texts:
        table = exports[index].table
        if not _has_judgements(exports[index], given[index], *borrowers[0]):
            is_of_this_file = text_rows.origins == table.account
            results[index] = table.without(~is_borrowed[is_of_this_file], "unlabelled texts")
    return results


def _imported_id(tasks: Table) -> list[str]:
    """Return the column of the ids that Label Studio's tasks were imported with, as a list of one.

    Raises:
        WelError: If there is none. Its own numbers for the tasks may mean nothing in another file.
    """
    imported = [name for name in usual_id_columns(tasks) if name != "id"]
    if not imported:
        raise WelError(
            f"{tasks.account.name} has only Label Studio's own numbers for its tasks, and another"
            " file has no texts. If that has these numbers, pass --item id. If not, add the texts"
            " to it."
        )
    return imported[:1]


def _has_judgements(export: Export, given: Columns, borrower: Export, of_borrower: Columns) -> bool:
    """Return whether a file of texts has votes of its own, and not just a label such as a majority.

    Args:
        export: The file of texts.
        given: The columns that flags name in it.
        borrower: A file of labels that has no texts of its own.
        of_borrower: The columns that flags name in that.
    """
    table = export.table
    if given.machine or {*given.label, *given.counts} - {*of_borrower.label, *of_borrower.counts}:
        return True
    keys = [column_key(column) for column in table.cells]
    for pattern in (names.ANNOTATOR_COLUMN, names.NAMED_ANNOTATOR):
        if sum(bool(pattern.fullmatch(key)) for key in keys) > 1:
            return True
    if given.annotator or export.columns.label or table.matching(names.ANNOTATOR):
        return True
    label_columns = [
        column for name in given.label if table.has(name) for column in table.columns(name)
    ]
    label_columns = label_columns or table.matching(names.LABEL)
    if len(label_columns) != 1:
        return len(given.label) > 0 or len(given.counts) > 0
    if table[label_columns[0]][0].startswith(("[", "{")) and not export.multi_label:
        return True
    # One label for each text is a vote only beside a file that is just like it.
    other = borrower.table
    other_has_one_vote = not repeated(ids_of(other, borrower.columns.item)).any()
    other_is_unnamed = not (of_borrower.annotator or other.matching(names.ANNOTATOR + names.USER))
    has_several_votes = repeated(table[_text_columns(export, given)[0]]).mean() > 0.3
    is_alike = other.has(label_columns[0]) and other_is_unnamed
    return is_alike and (other_has_one_vote or has_several_votes)


def _text_columns(export: Export, given: Columns) -> list[str]:
    """Return a file's text columns: those that flags name in it, or else any usual ones.

    A column of single words that `--item` names is only a key, even if it is called `post`.
    """
    table = export.table
    if given.text:
        return [name for text in given.text for name in table.columns(text, "--text")]
    keys = [
        column
        for column in table.matching([column_key(name) for name in given.item])
        if hints.mean_word_count(hints.sample_values(table, column)) <= _WORDS_IN_A_PHRASE
    ]
    choices = layout.usual_texts(export, [name for name in table.cells if name not in keys])
    return choices[0] if choices else []


def usual_id_columns(table: Table) -> list[str]:
    """Return the columns that have a usual name for an item's id, the likeliest first."""
    return [column for name in names.ITEM for column in table.matching([name])]


def _borrow(
    export: Export, given: Columns, text_rows: Table, of_lender: Columns, lent_keys: Sequence[str]
) -> tuple[Export, np.ndarray]:
    """Add texts to a file of labels, by looking up its ids in the files of texts.

    Args:
        export: The file of labels.
        given: The columns that flags name in it.
        text_rows: The rows of all files that have texts.
        of_lender: The columns that flags name in the first of those.
        lent_keys: The columns to copy, as `column_key` spells them. The first is a text.

    Returns:
        The file with the columns that it lacked, which are blank for an unknown id. And per row of
        `text_rows`, whether this file has its id.
    """
    table = export.table
    item_names = given.item or export.columns.item
    id_columns, text_id_columns = _shared_id_columns(
        table, text_rows, given, item_names, of_lender.item or item_names
    )
    text_ids = missing.blanked(ids_of(text_rows, text_id_columns))
    # A text with no id is lent to no one, so each gets a key of its own that no row can have.
    text_ids = np.where(text_ids == "", np.arange(len(text_rows)).astype(object), text_ids)
    item_of_text_row, item_ids = pd.factorize(text_ids)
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
    table: Table, assigned_columns: Sequence[str], row_ids: np.ndarray, borrowed_texts: np.ndarray
) -> None:
    """Refuse a file that takes its texts from other files by id, yet seems to have other texts.

    It may be a second batch whose ids restart, and its labels would then go to the wrong texts.

    Args:
        table: The file, before it borrowed anything.
        assigned_columns: Its columns that have a role already.
        row_ids: Per row, the item's id.
        borrowed_texts: Per row, the text that the other files have for that id.
    """
    # A usual name for anything but a text, such as `rater`, rules a column out.
    usual_keys = names.USUAL - set(names.TEXT)
    columns_with_role = table.matching(usual_keys | {column_key(name) for name in assigned_columns})
    items = codes_of(row_ids)
    borrowed_are_phrases = (
        hints.mean_word_count(set(borrowed_texts[: hints.SAMPLE_ROWS])) > _WORDS_IN_A_PHRASE
    )
    min_words = _WORDS_IN_A_PHRASE if borrowed_are_phrases else 0
    for column in table.cells:
        if column in columns_with_role or not _has_text_per_item(table, column, items, min_words):
            continue
        # Letter case and spacing do not count as a difference.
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
    table: Table,
    text_rows: Table,
    given: Columns,
    item_names: Sequence[str],
    text_item_names: Sequence[str],
) -> tuple[list[str], list[str]]:
    """Choose the id columns on which the most rows of a file of labels find their text.

    Args:
        table: The file of labels.
        text_rows: The rows of all files that have texts.
        given: The columns that the user named.
        item_names: The id columns that the user or the tool named in `table`, if any.
        text_item_names: The same for `text_rows`.

    Returns:
        The id columns of `table`, and those of `text_rows`.

    Raises:
        WelError: If the two keys differ in length, if no row finds a text, or if another column
            may as well be the id.
    """
    both_have_keys = item_names and text_rows.has(*text_item_names)
    if both_have_keys and len(item_names) != len(text_item_names):
        raise WelError(
            f"{table.account.name} has the key {' + '.join(item_names)}, and"
            f" {text_rows.account.name} has {' + '.join(text_item_names)}. Name as many columns of"
            " each with --item. Where the texts' key has a usual name, name only the labels' key."
        )
    candidates = product(_id_choices(table, item_names), _id_choices(text_rows, text_item_names))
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
            f"{table.account.name} has no usual column of texts, and none of its ids occur in"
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
    return [[column] for column in usual_id_columns(table)]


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
