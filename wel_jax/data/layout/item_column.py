"""Infer the column of item ids, and check that the rows of one item belong together."""

import math
import re

import numpy as np

from wel_jax.data import cells, hints, names
from wel_jax.data.cells import codes_of, column_key, folded, recode, repeated, varies
from wel_jax.data.copies import often_repeat
from wel_jax.data.export import NO_TEXT, Columns
from wel_jax.data.hints import flags
from wel_jax.data.layout.choosing import only_candidate, row_codes, unused_columns
from wel_jax.data.table import Table
from wel_jax.errors import WelError, listing

_DIGIT = re.compile(r"\d")


def infer_item(table: Table, columns: Columns, by_row: bool) -> list[str]:
    """Return the column of item ids as a list of one, or an empty list if there is none.

    Args:
        table: The table that is being read. A column that only numbers the rows is noted in its
            account.
        columns: The roles that are settled so far, which include the texts.
        by_row: Whether a row is a whole item, and not one judgement.

    Raises:
        WelError: If several columns may be the item, and they group the rows differently, or if
            an id may only number the rows.
    """
    item = _id_column(table, columns, by_row)
    if NO_TEXT in columns.text or (item and repeated(table[item[0]]).any()):
        return item
    text_codes = row_codes(table, columns.text)
    if by_row:
        shares_texts = _repeats_labels_with_texts(table, columns, text_codes)
        if shares_texts and not item:
            return list(columns.text)
    else:
        is_plain_id = [column_key(name) for name in item] == ["id"]
        has_text = table[columns.text[0]] != ""
        annotators = table[columns.annotator][has_text]
        # A few copies of a text are ordinary among items that each have one judgement.
        has_many_copies = repeated(text_codes[has_text]).sum() > has_text.sum() / 20
        is_judged_by_several = varies(annotators, text_codes[has_text])
        shares_texts = is_plain_id and has_many_copies and is_judged_by_several
    if shares_texts:
        raise WelError(
            f"{table.account.name} has rows with the same text, and another {item[0]} on each. If"
            f" they are one item, pass {flags('--item', columns.text)}. If each is an item of its"
            f" own, pass {flags('--item', item)}."
        )
    return item


def _repeats_labels_with_texts(table: Table, columns: Columns, text_codes: np.ndarray) -> bool:
    """Tell whether texts often have several rows, which have the same labels in most columns."""
    if not often_repeat(text_codes):
        return False
    label_columns = [*columns.label, *columns.counts]
    constant = [column for column in label_columns if not varies(table[column], text_codes)]
    return len(constant) > len(label_columns) / 2


def _id_column(table: Table, columns: Columns, by_row: bool) -> list[str]:
    """Return the column with a usual name for ids that fits the texts, as a list of one or none."""
    unused = unused_columns(table, columns)
    candidates = [column for name in names.ITEM for column in table.matching([name], unused)]
    if by_row and not candidates:
        for column in unused:
            if column_key(column).endswith("id") and not repeated(table[column]).any():
                return [column]
        return []

    text_codes = row_codes(table, columns.text)
    text_count = text_codes.max() + 1
    id_codes = {column: cells.numbered(table[column], cells.tidy_id) for column in candidates}
    id_counts = {column: codes.max() + 1 for column, codes in id_codes.items()}

    # A column called "task" may name the whole job. It then has far fewer values than the texts.
    candidates = [column for column in candidates if id_counts[column] > text_count / 2]

    # A column called "id" may number the judgements. It then hardly repeats, though the texts do.
    if not by_row and text_count < 0.8 * len(table):
        row_numbers = [column for column in candidates if id_counts[column] >= 0.9 * len(table)]
        for column in row_numbers:
            table.account.notes.append(f"{column} numbers the rows, so it is not the item")
        candidates = [column for column in candidates if column not in row_numbers]

    if not candidates:
        return []
    if len(candidates) > 1:
        one_text_per_id = [
            column for column in candidates if not varies(text_codes, id_codes[column])
        ]
        candidates = one_text_per_id or candidates
    # Columns that group the rows alike are no real choice.
    if all((id_codes[column] == id_codes[candidates[0]]).all() for column in candidates):
        candidates = candidates[:1]
    return [only_candidate(table, candidates, "item")]


def refuse_second_text(table: Table, columns: Columns) -> None:
    """Refuse to merge rows that only another text tells apart, such as a premise's hypotheses.

    Args:
        table: A table with a row per judgement.
        columns: All of its roles. Rows are grouped by `item`, or without one by `text`.

    Raises:
        WelError: If an unused column of prose differs within one annotator's rows of an item.
    """
    if not unused_columns(table, columns):
        return
    item_columns = columns.item or columns.text
    item_codes = row_codes(table, item_columns)
    second_texts = []
    for column in _possible_second_texts(table, columns, item_codes):
        item_and_annotator = codes_of(item_codes, table[columns.annotator])
        if varies(recode(table[column], folded), item_and_annotator):
            second_texts.append(column)
    if not second_texts:
        return

    all_texts = sorted([*columns.text, *second_texts], key=list(table.cells).index)
    two_item_flags = flags("--text", all_texts)
    if columns.item:
        two_item_flags += " " + flags("--item", [*item_columns, *second_texts])
    raise WelError(
        f"{table.account.name} has rows with one {item_columns[0]} that differ in"
        f" {listing(second_texts)}. If they are two items, pass {two_item_flags}. If they are one,"
        f" pass {flags('--item', item_columns)}."
    )


def _possible_second_texts(table: Table, columns: Columns, item_codes: np.ndarray) -> list[str]:
    """Return the unused columns that may be a further text of the item.

    Those that read like one come first, and then those that explain why annotators seem to judge an
    item twice. `item_codes` numbers each row's item.
    """
    # Without annotators, nothing tells a second text from a judge's own words but its length.
    if columns.annotator:
        min_words = 1.5
    elif columns.item:
        min_words = math.inf
    else:
        min_words = 3
    unused = unused_columns(table, columns)
    texts = [column for column in unused if hints.is_context(table, column, item_codes, min_words)]
    if columns.annotator:
        for column in unused:
            if column not in texts and _explains_repeats(
                table, column, item_codes, columns.annotator
            ):
                texts.append(column)
    return texts


def _explains_repeats(table: Table, column: str, item_codes: np.ndarray, annotator: str) -> bool:
    """Tell whether annotators often judge an item again, each time with other words in `column`.

    A column whose name says that it holds a measure, a remark or a round does not count, nor does
    one in which half of the values have digits.
    """
    item_and_annotator = codes_of(item_codes, table[annotator])
    if repeated(item_and_annotator).mean() < 0.2:
        return False
    key = column_key(column)
    if names.MEASURE.search(key) or names.REMARK.search(key) or names.ROUND.search(key):
        return False
    values = hints.sample_values(table, column)
    without_digits = [value for value in values if not _DIGIT.search(value)]
    is_words = len(values) > 1 and len(without_digits) > len(values) / 2
    return is_words and not repeated(item_and_annotator, table[column]).any()
