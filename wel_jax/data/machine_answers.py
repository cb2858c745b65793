"""Gathering machines' answers and confidences as one for each item and machine."""

import json
from collections.abc import Sequence

import numpy as np

from wel_jax.data import missing
from wel_jax.data.answers import as_label, as_set
from wel_jax.data.cells import (
    Inherited,
    as_cell,
    as_structure,
    codes_of,
    distinct,
    folded,
    number,
    recode,
    repeated,
    split_list,
)
from wel_jax.data.controls import Controls, parse_merges
from wel_jax.data.labels import label_key
from wel_jax.data.machine_classes import NO_CLASS, answers_of
from wel_jax.data.machines import CONFIDENCE, MACHINE, confidence_flags, fits
from wel_jax.data.table import Table
from wel_jax.errors import WelError, listing
from wel_jax.machine_labels import MachineLabels
from wel_jax.questions import Task


def answers_that_count(rows: Table, is_textless: np.ndarray, controls: Controls) -> Table:
    """Return the rows in which a machine gives an answer.

    Args:
        rows: The machines' judgements.
        is_textless: A mask of shape `[items]`, true for the items to leave out for lack of a text.
        controls: The flags. `--drop` leaves out a machine's label as it does a person's.
    """
    is_blank = (rows["label"] == "") | missing.is_marker(rows["label"], doubtful=())
    rows = rows.without(is_blank, "blank labels of machines")
    dropped = {label_key(label) for label in controls.drop}
    is_dropped = recode(rows["label"], lambda label: label_key(label) in dropped, bool)
    if controls.multi_label:  # As with a person's "none of these", the answer stays.
        rows = rows.assign({"label": np.where(is_dropped, "[]", rows["label"])})
    else:
        rows = rows.without(is_dropped, "dropped labels of machines")
    return rows.without(is_textless[rows["item"]], "machines' labels with no text")


def excusing_machines_labels(controls: Controls, rows: Table) -> Controls:
    """Return the flags, of which `--drop` and `--merge` may name labels that only machines use.

    Such a word is marked as inherited, so it is not refused for matching none of people's labels.
    """
    cells = distinct(rows["label"])
    ticks = [as_cell(tick) for cell in cells for tick in split_list(cell)]
    used = {label_key(label) for label in (*cells, *ticks)}

    def excused(word: str, label: str) -> str:
        return Inherited(word) if label_key(label) in used else word

    return controls._replace(
        drop=[excused(word, word) for word in controls.drop],
        merge=[excused(word, word.partition("=")[0]) for word in controls.merge],
    )


def gather(
    rows: Table, machines: Sequence[str], item_count: int, controls: Controls, notes: list[str]
) -> MachineLabels:
    """Return what each machine said of each item, with its confidence.

    Of a machine's several answers to an item the first counts, or with `--repeats last` the last.

    Args:
        rows: The machines' answers.
        machines: Their names.
        item_count: The number of all items.
        controls: The flags.
        notes: Gets a line if a machine's answers to an item differ.
    """
    index_by_name = {name: index for index, name in enumerate(machines)}
    if controls.repeats == "last":
        rows = rows.take(np.arange(len(rows))[::-1])
    cell = codes_of(rows["item"], rows[MACHINE])
    labels = rows["label"]
    if controls.multi_label and controls.repeats == "keep":
        labels = _with_ticks_joined(labels, cell)
    differing = int((repeated(cell) & ~repeated(cell, labels)).sum())
    if differing:
        notes.append(f"further answers of a machine to one item, which differ: {differing:,}")

    first = rows.assign({"label": labels}).take(~repeated(cell))
    machine = recode(first[MACHINE], index_by_name.get, int)
    said = np.full((item_count, len(machines)), "", object)
    said[first["item"], machine] = first["label"]
    confidence = np.full(said.shape, np.nan, np.float32)
    confidence_columns = _confidence_columns(rows, machines, controls.confidence)
    for name, column in confidence_columns.items():
        own = first.take(first[MACHINE] == name)
        confidence[own["item"], index_by_name[name]] = confidences(own, column)
    renamed = {label_key(old): new for old, new in parse_merges(controls.merge)}
    columns = {name: cells.removeprefix(CONFIDENCE) for name, cells in confidence_columns.items()}
    return MachineLabels(tuple(machines), said, confidence, renamed, columns)


def _with_ticks_joined(labels: np.ndarray, cell: np.ndarray) -> np.ndarray:
    """Join the ticks that a machine gave an item in a row each. `cell` numbers those pairs."""
    is_one_of_several = np.bincount(cell)[cell] > 1
    ticks_by_cell: dict[int, list[str]] = {}
    for row in np.flatnonzero(is_one_of_several):
        ticks = as_structure(labels[row])
        ticks_by_cell.setdefault(cell[row], []).extend([labels[row]] if ticks is None else ticks)
    joined = labels.copy()
    for row in np.flatnonzero(is_one_of_several):
        joined[row] = json.dumps(ticks_by_cell[cell[row]])
    return joined


def _confidence_columns(
    rows: Table, machines: Sequence[str], flags: Sequence[str]
) -> dict[str, str]:
    """Return the column of `rows` that has each machine's confidence, by the machine's name."""
    columns = {}
    for flag, (pattern, name) in zip(flags, confidence_flags(flags)):
        fitting = [machine for machine in machines if fits(machine, pattern)]
        present = [
            column
            for column in rows.cells
            if column.startswith(CONFIDENCE) and fits(column.removeprefix(CONFIDENCE), name)
        ]
        if fitting and present:
            columns.update(dict.fromkeys(fitting, present[0]))
        elif not isinstance(flag, Inherited):
            lacking = f'there is no column "{name}"' if fitting else f'"{pattern}" is no machine'
            raise WelError(
                f"--confidence {flag}: {lacking}. Give one of {listing(machines)}, and a column"
                " of the file that has its labels."
            )
    return columns


def confidences(rows: Table, column: str) -> np.ndarray:
    """Read a column of confidences as shares, with NaN for a blank.

    They may be shares, or percentages: with a `%`, or in a column that has numbers above 1.
    """
    markers = missing.markers_among(distinct(rows[column]))

    def parse(cell: str) -> float:
        if not cell.strip() or cell in markers:
            return np.nan
        value = number(folded(cell).removesuffix("%").strip().replace(",", "."))
        if value is None or not 0 <= value <= 100:
            raise WelError(
                f'{rows.place(rows[column] == cell)}, has "{cell[:40]}" in'
                f" {column.removeprefix(CONFIDENCE)}. A confidence is a number from 0 to 1, or a"
                " percentage."
            )
        return value

    values = recode(rows[column], parse, float)
    has_sign = recode(rows[column], lambda cell: "%" in folded(cell), bool)
    is_percentage = has_sign | (values[~has_sign] > 1).any()
    return np.where(is_percentage, values / 100, values)


def describe(labels: MachineLabels, task: Task) -> list[str]:
    """Return a line for each machine, with how many items it labelled and how many unusably."""
    is_no_class = answers_of(labels, task)[..., 0] == NO_CLASS
    lines = []
    for index, name in enumerate(labels.names):
        line = f"machine {name}: labels of {(labels.said[:, index] != '').sum():,} items"
        strays = labels.said[is_no_class[:, index], index]
        if len(strays):
            line += f'; none of the classes, such as "{strays[0][:40]}": {len(strays):,}'
        lines.append(line)
    return lines


def of_new_rows(
    table: Table, columns: dict[str, tuple[str, str]], multi_label: bool
) -> MachineLabels:
    """Return what machines say of rows to predict on.

    Args:
        table: The rows.
        columns: By machine, the table's column of its labels, and that of its confidence or "".
        multi_label: Whether a label is a set of classes.
    """
    said = [
        recode(table[label], as_set if multi_label else as_label) for label, _ in columns.values()
    ]
    confidence = [confidences(table, column) for _, column in columns.values()]
    return MachineLabels(tuple(columns), np.stack(said, axis=1), np.stack(confidence, axis=1))
