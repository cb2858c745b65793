"""Read multi-label data, in which a judgement is a set of classes, however a file spells it.

A class that is in a judgement's set is a "tick".
"""

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from wel_jax.data.cells import codes_of, distinct, folded, number, recode
from wel_jax.data.export import Export, ticked
from wel_jax.data.set_cells import parse_sets
from wel_jax.data.shapes import MARKS, count_classes
from wel_jax.data.table import Table
from wel_jax.errors import WelError

_EMPTY_SET = "[]"
_TICK_WORDS = MARKS | {"y": 1, "n": 0, "✓": 1, "✔": 1, "on": 1, "checked": 1, "unchecked": 0}


class _MarkSpellings(NamedTuple):
    """The distinct cells of one class's column, by what they mean."""

    yes: list[str]
    no: list[str]
    neither: list[str]


def are_marks(table: Table, columns: Sequence[str]) -> bool:
    """Tell whether these columns say only yes or no. A column's own name counts as a yes."""
    return all(not _mark_spellings(table, column).neither for column in columns)


def _mark_spellings(table: Table, column: str) -> _MarkSpellings:
    """Sort a column's distinct cells into those that mean yes, no, and neither.

    A word that the column's name ends in means yes, as `rude` does in `tone.rude`.
    """
    spellings = _MarkSpellings(yes=[], no=[], neither=[])
    for cell in distinct(table[column]):
        word = folded(cell)
        value = _TICK_WORDS.get(word, number(word))
        repeats_column_name = value is None and folded(column).endswith(word)
        if value == 1 or repeats_column_name:
            spellings.yes.append(cell)
        elif value == 0:
            spellings.no.append(cell)
        else:
            spellings.neither.append(cell)
    return spellings


def from_marks(table: Table, columns: Sequence[str]) -> np.ndarray:
    """Combine a column of yes or no for each class into one column of sets.

    Args:
        table: The table. Empty cells among explicit noes are noted in its account.
        columns: The column of each class.

    Returns:
        For each row, the JSON list of the classes that it ticks, or an empty string if all of its
        cells are empty.

    Raises:
        WelError: If a cell means neither yes nor no.
    """
    is_blank = {column: recode(table[column], str.strip) == "" for column in columns}
    is_answered = ~np.all(list(is_blank.values()), axis=0)
    is_ticked = {}
    for class_name, column in zip(count_classes(columns), columns):
        spellings = _mark_spellings(table, column)
        if spellings.neither:
            raise _not_a_mark_error(table, column, spellings.neither[0])
        is_ticked[class_name] = _is_among(table[column], set(spellings.yes))
        spells_out_no = any(cell.strip() for cell in spellings.no)
        gaps = (is_blank[column] & is_answered).sum()
        if spells_out_no and gaps:
            table.account.notes.append(f"empty cells of {column}, read as not ticked: {gaps:,}")
    return np.where(is_answered, np.array(ticked(is_ticked), object), "")


def _is_among(column: np.ndarray, wanted: Collection[str]) -> np.ndarray:
    """Return a mask of the column's cells that are among the wanted ones."""
    return recode(column, lambda cell: cell in wanted, bool)


def _not_a_mark_error(table: Table, column: str, cell: str) -> WelError:
    """Build the error for a cell of a class's column that means neither yes nor no."""
    if number(folded(cell)) is None:
        remedy = "Correct it, or if these columns hold labels, pass them to --label."
    else:
        remedy = "Totals and shares do not say what went together: give each judgement a row."
    return WelError(
        f'{table.place(table[column] == cell)}, has "{cell[:40]}" in {column}. A column per class'
        f" marks one person's ticks, with 1 or 0. {remedy}"
    )


def from_slots(table: Table, columns: Sequence[str]) -> list[str]:
    """Combine columns such as `tag1` and `tag2`, which hold a label each, into one column of sets.

    Returns:
        For each row, the JSON list of its labels, or an empty string if it has none.
    """
    slots = [table[column] for column in columns]
    label_sets = []
    for row in zip(*slots):
        labels = [cell for cell in row if cell.strip()]
        label_sets.append(json.dumps(labels) if labels else "")
    return label_sets


def resolve_empty_answers(part: Export, judged: Table, rule: str) -> Table:
    """Decide for each empty answer whether it ticks nothing or is missing.

    Args:
        part: The file that the judgements come from. The decisions are noted in its account.
        judged: Its judgements, with the columns `label` and `annotator`.
        rule: How to read an empty answer. With `nothing`, it ticks nothing. With `missing`, it is
            missing, and so is `[]`. With `unasked`, it is missing, but `[]` ticks nothing. With no
            rule, it ticks nothing if someone submitted it.

    Returns:
        The judgements, whose label is `[]` if they tick nothing, and blank if they are missing.
    """
    labels = judged["label"]
    is_empty_list = labels == _EMPTY_SET
    is_empty = labels == ""
    # doccano writes an empty list for the texts that no one has seen, too.
    if part.tool == "doccano" or rule == "missing":
        is_empty |= is_empty_list
    has_annotator = recode(judged["annotator"], lambda name: bool(name and name.strip()), bool)
    # The rest only stand in for rows that have no judgement.
    is_answer = has_annotator | is_empty_list | (part.shape == "long")

    if not rule:
        ticks_nothing = is_empty & _was_submitted(part, has_annotator)
    elif rule == "nothing":
        ticks_nothing = is_empty & is_answer
    else:
        ticks_nothing = np.zeros(len(judged), bool)
    is_missing = is_empty & is_answer & ~ticks_nothing

    for mask, reading, other_rule in [
        (ticks_nothing, "that ticked nothing", "missing"),
        (is_missing, "that are missing", "nothing"),
    ]:
        if mask.any():
            note = f"empty cells, read as answers {reading}: {mask.sum():,}"
            if not rule:
                note += f" (see --empty {other_rule})"
            part.table.account.notes.append(note)

    labels = np.where(is_empty, "", labels)
    return judged.assign({"label": np.where(ticks_nothing, _EMPTY_SET, labels)})


def _was_submitted(part: Export, has_annotator: np.ndarray) -> np.ndarray:
    """Return a mask of the judgements that someone is known to have handed in, even if empty.

    `has_annotator` marks the judgements that name their annotator, which is usually the proof.
    """
    if part.shape == "wide":  # Every annotator has a cell in every row, seen or not.
        return np.zeros_like(has_annotator)
    if part.shape == "long" and not part.columns.annotator:
        exports_only_submitted = part.tool not in ("", "doccano")
        return np.full_like(has_annotator, exports_only_submitted)
    return has_annotator


def ticks(
    judged: Table, whole: Sequence[str], merge: bool, notes: list[str]
) -> tuple[np.ndarray, Table]:
    """Split each judgement's set of labels into a row per tick.

    Args:
        judged: The judgements, with the columns `item`, `label`, `count` and perhaps `annotator`.
        whole: Labels that must not be split, even if they contain a separator.
        merge: Whether an annotator's rows of one item become one judgement. That happens only if no
            row has two labels.
        notes: Gets lines on how the labels were split and merged.

    Returns:
        The index in `judged` of each judgement's first row, and a table with a row per tick. That
        has the tick's `label`, its `count` and the number of its `judgement`.

    Raises:
        WelError: If the sets are vectors of zeros and ones.
    """
    labels_by_cell = parse_sets(distinct(judged["label"]), whole, notes)
    if _are_binary_vectors(labels_by_cell.values()):
        raise WelError(
            f"{judged.place(0)}, has a list of zeros and ones, which names no class. Give each"
            " class a column, and pass those to --counts."
        )
    label_sets = recode(judged["label"], lambda cell: labels_by_cell[cell])
    set_sizes = np.fromiter(map(len, label_sets), int)

    if merge and set_sizes.max() < 2 and "annotator" in judged.cells:
        judgement_of_row = codes_of(judged["item"], judged["annotator"])
    else:
        judgement_of_row = np.arange(len(judged))
    _, first_rows = np.unique(judgement_of_row, return_index=True)
    if len(first_rows) < len(judged):
        # The merged rows are no longer repeats, so this note replaces the one that counted them.
        notes[:] = [note for note in notes if "(see --repeats)" not in note]
        notes.append("an annotator's rows of one item are read as one set (see --repeats)")

    row_of_tick = np.repeat(np.arange(len(judged)), set_sizes)
    tick_columns = {
        "label": [label for labels in label_sets for label in labels],
        "judgement": judgement_of_row[row_of_tick],
    }
    return first_rows, judged.only(["count"]).take(row_of_tick).assign(tick_columns)


def _are_binary_vectors(label_sets: Collection[list[str]]) -> bool:
    """Tell whether all the lists have one length of three or more, and hold only `0` and `1`."""
    lengths = {len(labels) for labels in label_sets}
    if len(lengths) != 1 or min(lengths) < 3:
        return False
    return all(label in ("0", "1") for labels in label_sets for label in labels)
