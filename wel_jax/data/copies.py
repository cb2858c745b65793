"""Counting a judgement once, however many times it was exported."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from wel_jax.annotations import UNNAMED
from wel_jax.data import names, shapes
from wel_jax.data.cells import codes_of, column_key, distinct, recode, repeated, tidy_id, varies
from wel_jax.data.export import Columns, Export
from wel_jax.data.labels import label_key
from wel_jax.data.table import Table
from wel_jax.data.tools.label_studio import LABEL_STUDIO
from wel_jax.errors import WelError

_EXPORTED_TWICE = "records exported twice"
_OCCASION = "occasion"
_TOO_MANY_FOR_CHANCE = 10
"""Where fewer votes than this stand in another file too, two people may simply agree."""


def without_copied_rows(parts: Sequence[Export]) -> list[Export]:
    """Drop each row that an earlier row repeats, in its own file or in another.

    Rows that name no annotator and have no id of their own stay: they are different people's votes.
    """
    earlier_hashes = pd.Index([], np.uint64)
    kept = []
    for part in parts:
        table = shapes.without_total(part.table) if part.by_row else part.table
        is_identified = _identifies_its_rows(part, table)
        names_people = bool(part.columns.annotator) or part.shape == "wide"
        is_comparable = len(parts) > 1 and names_people
        if is_identified.any() or is_comparable:
            hashes = _row_hashes(part, table)
            is_copy = hashes.duplicated() & is_identified
            if is_comparable:
                is_copy |= hashes.isin(earlier_hashes)
                earlier_hashes = earlier_hashes.append(hashes)
            table = table.without(is_copy, _EXPORTED_TWICE)
        kept.append(part._replace(table=table))
    return kept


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


def _row_hashes(part: Export, table: Table) -> pd.Index:
    """Hash each row's record id, or else all of its cells, with the split that its file is."""
    columns = list(part.record or table.cells)
    if part.tool == LABEL_STUDIO:  # Each of its projects numbers its records from 1.
        columns += part.columns.text
    cells = pd.DataFrame({column: table[column] for column in columns}, dtype=object)
    return pd.Index(pd.util.hash_pandas_object(cells.assign(_=part.split), index=False))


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


def occasions(part: Export) -> dict[str, np.ndarray]:
    """Return a column that tells a person's judgements of one item apart, if the file has one.

    It is the first column with a record's id, its time or its round.
    """
    for name in part.table.cells:
        key = column_key(name)
        if names.RECORD.fullmatch(key) or names.ROUND.search(key):
            return {_OCCASION: recode(part.table[name], tidy_id)}
    return {}


def without_copied_judgements(judged: Table) -> Table:
    """Drop each judgement that an earlier file has too, whatever else differs on their rows.

    That is the same person's same label on the same item, on the same occasion. Weekly exports
    repeat earlier weeks in this way, often with another row number or export date.
    """
    if len(distinct(judged.origins)) < 2:
        return judged
    judgement = codes_of(judged["item"], judged["annotator"], judged["label"], judged[_OCCASION])
    within_file = pd.Series(codes_of(judgement, judged.origins))
    times_before_in_file = within_file.groupby(within_file).cumcount().to_numpy()
    is_copy = repeated(judgement, times_before_in_file) & (judged["annotator"] != UNNAMED)
    return judged.without(is_copy, _EXPORTED_TWICE)


def without_earlier_exports(judged: Table) -> Table:
    """Drop a file that names no annotators if a larger one has every one of its votes.

    Raises:
        WelError: The file has one vote on each item, so it may as well be a person who agrees.
    """
    is_unnamed = pd.isna(judged["annotator"]) & (judged["label"] != "")
    unnamed = judged.take(is_unnamed & (judged["question"] == ""))
    files = distinct(unnamed.origins)
    if len(files) < 2:
        return judged
    vote = codes_of(unnamed["item"], recode(unnamed["label"], label_key))
    tallies = {
        file: np.bincount(vote, unnamed["count"] * (unnamed.origins == file)) for file in files
    }
    for earlier, later in itertools.permutations(files, 2):
        size = tallies[earlier].sum()
        is_within = (tallies[earlier] <= tallies[later]).all() and size < tallies[later].sum()
        if not is_within or size < _TOO_MANY_FOR_CHANCE:
            continue
        if not has_several_voters(unnamed.take(unnamed.origins == earlier)):
            raise WelError(
                f"every label in {earlier.name} is in {later.name} too, and neither names its"
                f" annotators. If it is an earlier export, name only {later.name}. If they are two"
                " people's files, give each an annotator column."
            )
        judged = judged.without(judged.origins == earlier, _EXPORTED_TWICE)
    return judged


def has_several_voters(judged: Table) -> bool:
    """Return whether these judgements give most of their items more than one vote."""
    answers = judged.take(judged["question"] == "")
    votes = np.bincount(codes_of(answers["item"]), answers["count"])
    return bool((votes > 1 + 1e-6).sum() > len(votes) / 2)
