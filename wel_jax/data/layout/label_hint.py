"""Suggest flags for a table whose labels could not be inferred.

A user will copy the flags as they stand, so each suggestion must give the right result.
"""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from wel_jax.data import hints
from wel_jax.data.cells import repeated
from wel_jax.data.hints import flags
from wel_jax.data.layout.choosing import row_codes
from wel_jax.data.table import Table
from wel_jax.errors import listing

_BINARY_VALUES = {"0", "1", "true", "false"}
# What follows the last dot, underscore or colon of a name, or the whole name if it has none.
_LAST_PART = re.compile(r"[^._:]*$")


def suggest_label_flags(
    table: Table,
    candidates: Sequence[str],
    texts: Sequence[str],
    annotator: str,
    are_questions: bool,
) -> str:
    """Write the sentences of an error message that tell the user how to name the labels.

    Args:
        table: The table that is being read.
        candidates: The columns that may hold the labels.
        texts: The text columns, or none if they are not known.
        annotator: The annotator column, or an empty string if none is known.
        are_questions: Whether the candidates are known to be questions. If so, they may be the
            labels even where all annotators agree.
    """
    probable_texts = texts or hints.wordiest(table, candidates)
    # With no text at all, the blank column makes all rows one item.
    item_codes = row_codes(table, probable_texts or [""])

    annotator_flag = ""
    if not annotator:
        annotator = _guess_annotator(table, candidates, item_codes)
        if annotator:
            annotator_flag = " " + flags("--annotator", [annotator])

    nested = [column for column in candidates if table[column][0].startswith("[{")]
    flat = [column for column in candidates if column not in (*texts, annotator, *nested)]
    likely_labels = _likely_labels(table, flat, annotator, item_codes) or nested
    if are_questions and not likely_labels:
        not_texts = [column for column in flat if column not in probable_texts]
        likely_labels = [column for column in not_texts if hints.is_likely_label(table, column)]
    if not likely_labels:
        return "None of them looks like classes. If one is, name it with --label."

    binary = [
        column for column in likely_labels if hints.sample_values(table, column) <= _BINARY_VALUES
    ]
    one_hot = _one_hot_columns(table, binary)
    if one_hot:
        return f"If each marks a class, pass {flags('--counts', one_hot)}{annotator_flag}."

    on_one_scale = [] if annotator or nested else hints.columns_sharing_values(table, likely_labels)
    if len(on_one_scale) > 1:
        advice = _advice_for_one_scale(table, on_one_scale, has_texts=bool(texts))
    else:
        advice = f"Name the question, as in {flags('--label', likely_labels[:1])}{annotator_flag}."
        if len(likely_labels) > 1:
            advice += f" The others that may be labels are {listing(likely_labels[1:])}."
    if len(binary) > 1:
        counts_flags = flags("--counts", _with_commonest_prefix(binary))
        advice += f" If each is a class to tick, pass --multi-label {counts_flags}{annotator_flag}."
    return advice


def _often_repeats(column: np.ndarray) -> bool:
    """Tell whether more than 30% of a column's values equal an earlier one."""
    return bool(repeated(column).mean() > 0.3)


def _guess_annotator(table: Table, candidates: Sequence[str], item_codes: np.ndarray) -> str:
    """Return the first candidate that behaves like annotators' names, or an empty string.

    A person judges many items, but each of them once. `item_codes` numbers each row's item.
    """
    has_several_items = item_codes.any()
    if not (has_several_items and _often_repeats(item_codes)):
        return ""
    for column in candidates:
        repeats_within_item = repeated(item_codes, table[column]).any()
        if not repeats_within_item and _often_repeats(table[column]):
            return column
    return ""


def _likely_labels(
    table: Table, candidates: Sequence[str], annotator: str, item_codes: np.ndarray
) -> list[str]:
    """Return the candidates that look like classes, and describe neither annotators nor items.

    A column that is constant for each annotator, or for each item, describes them. That can be seen
    only where there is an `annotator` column, and annotators or items have several rows.
    """
    groupings = []
    if annotator:
        groupings = [keys for keys in (table[annotator], item_codes) if _often_repeats(keys)]
    return [column for column in candidates if hints.is_likely_label(table, column, groupings)]


def _name_prefix(column: str) -> str:
    """Return a name up to its last dot, underscore or colon: `tone.` for `tone.rude`."""
    return _LAST_PART.sub("", column)


def _one_hot_columns(table: Table, binary_columns: Sequence[str]) -> list[str]:
    """Return a group of these 0/1 columns in which every row has exactly one 1, or else none.

    All the columns together are tried first, and then each group whose names share a prefix.
    """
    prefixes = ["", *(_name_prefix(column) for column in binary_columns)]
    for prefix in dict.fromkeys(prefixes):
        group = [column for column in binary_columns if column.startswith(prefix)]
        if len(group) < 2:
            continue
        ones_per_row = sum(table.is_one_of(column, "1", "1.0", "true") for column in group)
        if np.all(ones_per_row == 1):
            return group
    return []


def _with_commonest_prefix(column_names: Sequence[str]) -> list[str]:
    """Return the columns that have the commonest prefix, or all if no two share a prefix."""
    prefix_counts = Counter(_name_prefix(column) for column in column_names)
    prefix, count = prefix_counts.most_common(1)[0]
    if count < 2:
        return list(column_names)
    return [column for column in column_names if column.startswith(prefix)]


def _advice_for_one_scale(table: Table, column_names: Sequence[str], has_texts: bool) -> str:
    """Say what to pass for each thing that several columns with the same values may be.

    They may be annotators, counts of votes, or questions. In a table that has no column of texts,
    long headers may be the texts of a survey form.
    """
    advice = f"If each is an annotator, pass {flags('--label', column_names)}."
    if all(hints.is_numeric(table, column) for column in column_names):
        advice += f" If each counts a class's votes, pass {flags('--counts', column_names)}."
    advice += " If each is a question, pass one --label."
    if not has_texts and len(column_names) > 2 and hints.mean_word_count(set(column_names)) >= 2.5:
        advice += ' If each is a text of a survey form, head it as in "How rude? [text]".'
    return advice
