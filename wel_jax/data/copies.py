"""Counting a judgement once, however many times it was exported."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from wel_jax.annotations import UNNAMED
from wel_jax.data import missing, names, shapes
from wel_jax.data.cells import (
    codes_of,
    column_key,
    distinct,
    plain_time,
    recode,
    repeated,
    tidy_id,
    varies,
)
from wel_jax.data.export import Columns, Export
from wel_jax.data.table import Table

EXPORTED_TWICE = "records exported twice"
OCCASION = "occasion"
"""The column that tells a person's judgements of one item apart: a record's id, time or round."""
RECORD = "record"
"""The column with the id that a tool gave to a judgement, which stays when that is edited."""
CREATED, UPDATED = "created", "updated"
"""The columns with the times at which a tool's record was made and last edited."""
_OFTEN = 1 / 3
"""Where this share of the rows repeat an item, the table has several rows for each by design."""


def without_copied_rows(export: Export) -> Export:
    """Drop each row of a file that an earlier row of it repeats.

    Rows that name no annotator and have no id of their own stay: they are different people's votes.
    """
    if not (export.columns.label or export.columns.counts):  # It has only machines' labels.
        return export
    table = shapes.without_total(export.table) if export.by_row else export.table
    is_identified = _identifies_its_rows(export, table)
    if is_identified.any():
        columns = list(export.record or table.cells)
        if export.record:  # Exports that were pasted together may number their records alike.
            columns += [*export.columns.text, *([export.created] if export.created else [])]
        table = table.without(_repeats_a_row(table, columns) & is_identified, EXPORTED_TWICE)
    return export._replace(table=table)


def _repeats_a_row(table: Table, columns: Sequence[str]) -> np.ndarray:
    """Return a mask of the rows that equal an earlier one in these columns.

    A row that one column shows to be unique is not compared further, so short columns go first.
    """
    rows = np.arange(len(table))
    codes = np.zeros(len(table), int)
    for column in sorted(columns, key=lambda name: len(table[name][0])):
        codes = codes_of(codes, table[column][rows])
        has_twin = np.bincount(codes)[codes] > 1
        rows, codes = rows[has_twin], codes[has_twin]
    is_repeat = np.zeros(len(table), bool)
    is_repeat[rows] = repeated(codes)
    return is_repeat


def _identifies_its_rows(part: Export, table: Table) -> np.ndarray:
    """Return, for each row, whether an equal row in the same file must be a copy of it."""
    is_whole_item = bool(part.columns.item) and part.by_row
    if part.record or is_whole_item or _has_record_column(table, part.columns):
        return np.ones(len(table), bool)
    if part.columns.annotator and not part.by_row:
        names_item = np.any(
            [table[name] != "" for name in part.columns.item or part.columns.text], 0
        )
        return names_item & (recode(table[part.columns.annotator], str.strip) != "")
    return np.zeros(len(table), bool)


def _has_record_column(table: Table, columns: Columns) -> bool:
    """Return whether an id or a time tells the judgements apart, and is not just the text's."""
    candidates = [name for name in table.cells if names.RECORD.fullmatch(column_key(name))]
    candidates += [name for name in table.matching(["id"]) if name not in columns.item]
    if columns.annotator or not candidates:
        return bool(candidates)
    item = codes_of(*(table[name] for name in columns.item or columns.text))
    answer = codes_of(*(table[name] for name in [*columns.label, *columns.counts]))
    for name in candidates:
        is_per_judgement = column_key(name).endswith("id") or varies(table[name], item)
        if is_per_judgement and not varies(answer, codes_of(item, table[name])):
            return True
    return False


def record_columns(export: Export) -> dict[str, np.ndarray]:
    """Return those of the columns `OCCASION`, `RECORD`, `CREATED` and `UPDATED` that a file has.

    The occasion is a tool's id of the record, or else the first column with a usual name for a
    record's id, its time or its round.
    """
    table = export.table
    described = {*export.columns.names(), *export.columns.text}
    id_columns = [name for name in export.record if name not in described]
    if id_columns:
        ids = recode(table[id_columns[0]], tidy_id)
        for name in id_columns[1:]:
            ids = ids + "|" + recode(table[name], tidy_id)
        times = {CREATED: export.created, UPDATED: export.updated}
        columns = {role: recode(table[name], plain_time) for role, name in times.items() if name}
        return {OCCASION: ids, RECORD: ids, **columns}
    for name in table.cells:
        key = column_key(name)
        if names.RECORD.fullmatch(key) or names.ROUND.search(key):
            return {OCCASION: recode(table[name], tidy_id)}
    return {}


def often_repeat(codes: np.ndarray) -> bool:
    """Return whether at least a third of these numbers, and at least four, equal an earlier one."""
    is_repeat = repeated(codes)
    return bool(is_repeat.sum() >= max(4, _OFTEN * len(codes)))


def without_repeated_columns(judged: Table, export: Export) -> Table:
    """Count an item's labels once where a table repeats them, as on a row for each run of a model.

    That is so if an annotator's items often have several rows, all of which have the same label.

    Args:
        judged: One file's judgements, with the number of each one's `item`.
        export: That file.
    """
    if not len(judged) or export.record:
        return judged
    is_copy = np.zeros(len(judged), bool)
    if export.shape == "wide":
        for annotator in export.columns.label:
            is_theirs = judged["annotator"] == annotator
            is_copy[is_theirs] = _are_repeats_of_labels(judged.take(is_theirs))
    elif export.by_row:
        is_copy = _are_repeats_of_rows(judged)
    elif export.columns.annotator and not export.multi_label and export.shape == "long":
        is_copy = _are_repeats_of_labels(judged)
    return judged.without(is_copy, "labels that further rows of an item repeat")


def _are_repeats_of_labels(judged: Table) -> np.ndarray:
    """Return a mask of a person's further judgements of an item, if many repeat and all agree."""
    occasions = [judged[OCCASION]] if OCCASION in judged.cells else []
    vote = codes_of(judged["item"], judged["annotator"], *occasions)
    if not often_repeat(vote) or varies(judged["label"], vote):
        return np.zeros(len(judged), bool)
    annotators = recode(judged["annotator"], lambda name: (name or "").strip())
    is_named = missing.blanked(annotators) != ""
    return repeated(vote) & is_named


def _are_repeats_of_rows(judged: Table) -> np.ndarray:
    """Return a mask of the judgements on an item's further rows, if many repeat and all agree."""
    row = codes_of(judged.numbers)
    content = codes_of(judged["annotator"], judged["label"], judged["count"])
    item_of_row = codes_of(judged["item"], judged[OCCASION])[~repeated(row)]
    if not often_repeat(item_of_row):
        return np.zeros(len(judged), bool)
    content_of_row = codes_of(pd.Series(content).groupby(row).agg(tuple).to_numpy())
    if varies(content_of_row, item_of_row):
        return np.zeros(len(judged), bool)
    return repeated(item_of_row)[row]


def without_edited_records(judged: Table) -> Table:
    """Keep only the latest version of a tool's record whose label differs between the files.

    That is the one that was updated last, or else the one in the file that was named last.
    """
    has_record = (judged[RECORD] != "") & judged["annotator"].astype(bool)
    if not has_record.any():
        return judged
    record = codes_of(judged[RECORD], judged["item"], judged["annotator"], judged["question"])
    is_edited = np.bincount(record[~repeated(record, judged["label"])])[record] > 1
    file = codes_of(judged.origins)
    oldest_first = np.lexsort((file, judged[UPDATED].astype(str)))
    latest_file = np.zeros(len(judged), int)
    latest_file[record[oldest_first]] = file[oldest_first]  # The last write to a place wins.
    is_outdated = has_record & is_edited & (file != latest_file[record])
    return judged.without(is_outdated, "records that a later export has edited")


def without_copied_judgements(judged: Table) -> Table:
    """Drop each judgement that an earlier file has too, whatever else differs on their rows.

    That is the same person's same label on the same item, on the same occasion. Weekly exports
    repeat earlier weeks in this way, often with another row number or export date.
    """
    if len(distinct(judged.origins)) < 2:
        return judged
    judgement = codes_of(judged["item"], judged["annotator"], judged["label"], judged[OCCASION])
    within_file = pd.Series(codes_of(judgement, judged.origins))
    times_before_in_file = within_file.groupby(within_file).cumcount().to_numpy()
    is_copy = repeated(judgement, times_before_in_file) & (judged["annotator"] != UNNAMED)
    return judged.without(is_copy, EXPORTED_TWICE)
