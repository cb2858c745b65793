"""Build `Annotations` from files whose columns' roles are known."""

import dataclasses
import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.data import lewidi, machine_answers, machines, own_tables, shapes
from wel_jax.data.cells import as_cell, distinct, recode, repeated
from wel_jax.data.classes import classify, further_question, with_annotators
from wel_jax.data.controls import apply_controls
from wel_jax.data.export import Export
from wel_jax.data.join import BY, cell_per_item, join
from wel_jax.data.labels import label_key
from wel_jax.data.options import Options
from wel_jax.data.table import Table, concatenate, plain_name
from wel_jax.errors import WelError
from wel_jax.machine_labels import MachineLabels


class Assembled(NamedTuple):
    """Annotations, and the rows that they were made from.

    Attributes:
        annotations: The result.
        judgements: The rows of the main question that were kept, with those of machines.
        items: The first row of each of the annotations' items.
    """

    annotations: Annotations
    judgements: Table
    items: Table


class _Items(NamedTuple):
    """Some of the joined table's items, such as those that people judged.

    Attributes:
        numbers: Their numbers in the joined table, ascending, of shape `[kept items]`.
        index_by_number: For each number in that table, the index among the kept items, or -1.
        first_rows: The first row of each in that table.
        text_fields: For each field of text, its cells, of shape `[kept items]`.
    """

    numbers: np.ndarray
    index_by_number: np.ndarray
    first_rows: Table
    text_fields: list[np.ndarray]

    def ids(self) -> list[str]:
        """Return the ids that the files give, or else the items' numbers, counted from 1."""
        if "id" in self.first_rows.cells:
            return self.first_rows["id"].tolist()
        return [str(number + 1) for number in self.numbers]


def assemble(
    exports: Sequence[Export], flags: Options, drops_textless: bool, notes: list[str]
) -> Assembled:
    """Join the files, keep the judgements that count, find the classes, and build the annotations.

    Args:
        exports: The files, with their columns resolved.
        flags: The reading flags.
        drops_textless: Whether items without any text are left out.
        notes: Gets lines on what was merged or left out.
    """
    controls = flags.controls
    columns = exports[0].columns
    further_names = list(dict.fromkeys(flags.given.also))
    machine_rows, peoples_rows, *further_tables = join(exports, further_names, controls)
    if len(machine_rows) and (peoples_rows["label"] == "").all():
        raise WelError(
            f"{machine_rows.account.name} has only machines' labels, which count for nothing until"
            " they are checked against people's. Add a file or a --label column of people's."
        )
    controls = machine_answers.excusing_machines_labels(controls, machine_rows)
    rows = concatenate([peoples_rows, machine_rows]) if len(machine_rows) else peoples_rows

    check_any_left(rows)
    text_fields = _texts_per_item(rows, len(columns.text))
    # Without ids, nothing tells one blank text's rows from another's.
    if drops_textless or "id" not in rows.cells:
        lacks_needed_text = np.all([field == "" for field in text_fields], axis=0)
    else:
        lacks_needed_text = np.zeros(len(text_fields[0]), bool)
    has_gaps = any(export.shape == "wide" for export in exports)
    kept_rows = apply_controls(peoples_rows, lacks_needed_text, controls, notes, has_gaps)
    check_any_left(kept_rows)
    machines.check_people(kept_rows, exports, controls, notes)
    machine_names = sorted(distinct(machine_rows[machines.MACHINE]))
    machine_rows = machine_answers.answers_that_count(machine_rows, lacks_needed_text, controls)
    items = _items_with_numbers(rows, np.unique(kept_rows["item"]), text_fields)
    machine_only = np.setdiff1d(machine_rows["item"], items.numbers)
    _note_gaps(items, len(text_fields[0]) - len(items.numbers) - len(machine_only), notes)

    question = classify(kept_rows, _declared_classes(exports, items.first_rows), controls, notes)
    group_columns = [export.columns.group for export in exports if export.columns.group]
    all_groups = _groups(rows, group_columns[0]) if group_columns else None
    for role in ("group", "split"):
        if getattr(flags.given, role):
            _check_items_have(role, exports, kept_rows)

    # With a row per tick, a person's answer to a further question is on each of their rows.
    has_row_per_tick = len(question.judged) < len(kept_rows)
    further_controls = controls._replace(repeats="first") if has_row_per_tick else controls
    further_questions = [
        further_question(name, table, items.index_by_number, further_controls, notes)
        for name, table in zip(further_names, further_tables)
    ]

    annotations = Annotations(
        ids=items.ids(),
        texts=list(zip(*items.text_fields)),
        classes=question.classes,
        values=question.values,
        item=items.index_by_number[question.judged["item"]],
        label=question.label,
        count=question.judged["count"],
        fields=tuple(plain_name(column) for column in columns.text),
        split=items.first_rows["split"].astype("U5"),
        group=None if all_groups is None else all_groups[items.numbers],
        picked=_picked(rows, items.numbers),
        columns=_further_columns(rows, items.numbers),
        tie_seed=controls.seed,
        also=tuple(further_questions),
    )
    annotations = with_annotators(annotations, question.judged)
    if not machine_names:
        return Assembled(annotations, kept_rows, items.first_rows)

    labels = machine_answers.gather(
        machine_rows, machine_names, len(text_fields[0]), controls, notes
    )
    notes += machine_answers.describe(labels, annotations.task)
    annotations = dataclasses.replace(annotations, machines=labels.select(items.numbers))
    if len(machine_only):
        notes.append(f"items that only machines labelled: {len(machine_only):,}")
        further_items = _items_with_numbers(rows, machine_only, text_fields)
        unjudged = _without_votes(annotations, further_items, labels, all_groups)
        annotations = dataclasses.replace(annotations, machine_only=unjudged)
    all_kept = concatenate([kept_rows.only(["item"]), machine_rows.only(["item"])])
    return Assembled(annotations, all_kept, items.first_rows)


def _without_votes(
    judged: Annotations, items: _Items, labels: MachineLabels, groups: np.ndarray | None
) -> Annotations:
    """Return items that only machines labelled, with the classes of those that people judged.

    `labels` and `groups` are of all items, by their numbers in the joined table.
    """
    no_votes = np.zeros(0, int)
    return Annotations(
        ids=items.ids(),
        texts=list(zip(*items.text_fields)),
        classes=judged.classes,
        values=judged.values,
        item=no_votes,
        label=judged.label[no_votes],
        count=judged.count[no_votes],
        fields=judged.fields,
        split=items.first_rows["split"].astype("U5"),
        group=None if groups is None else groups[items.numbers],
        machines=labels.select(items.numbers),
    )


def check_any_left(table: Table) -> None:
    """Refuse a table that has no rows left, and say what became of them."""
    if not len(table):
        reasons = "; ".join(table.account.lines())
        raise WelError(
            f"{table.account.name} has no judgement to keep ({reasons}). Check it, and --label."
        )


def _check_items_have(role: str, exports: Sequence[Export], rows: Table) -> None:
    """Refuse a file that lacks the column of `--group` or `--split`, if it has items of its own.

    Args:
        role: `group` or `split`.
        exports: The files. One that is a split as a whole needs no column for that.
        rows: The judgements of all of them.
    """
    having = [export for export in exports if getattr(export.columns, role)]
    covering_accounts = {export.table.account for export in having}
    is_covered = recode(rows.origins, covering_accounts.__contains__, bool)
    has_own_item = ~np.isin(rows["item"], rows["item"][is_covered])
    for export in exports:
        account = export.table.account
        needs_column = role == "group" or not export.split
        if needs_column and (has_own_item & (rows.origins == account)).any():
            column = getattr(having[0].columns, role)
            raise WelError(
                f'{account.name} has items of its own, and no column "{column}" for --{role}. Add'
                " that column to it."
            )


def _texts_per_item(rows: Table, field_count: int) -> list[np.ndarray]:
    """Return each field of text as an array of shape `[items]`. An item's rows must agree on it."""
    remedy = ", or name what identifies an item with --item: that may be the text column"
    return [
        cell_per_item(rows, rows["item"], f"text{field}", "text", remedy)
        for field in range(field_count)
    ]


def _groups(rows: Table, group_column: str) -> np.ndarray:
    """Return each item's group. Its rows must agree, or the message names the `group_column`."""
    remedy = ", or name a --group that each item has only one of"
    return cell_per_item(rows, rows["item"], "group", group_column, remedy)


def _items_with_numbers(rows: Table, numbers: np.ndarray, text_fields: list[np.ndarray]) -> _Items:
    """Return some of the items of the joined table.

    Args:
        rows: All rows of that table.
        numbers: The items' numbers, ascending.
        text_fields: For each field of text, its cells, of shape `[all items]`.
    """
    item_count = len(text_fields[0])
    index_by_number = np.full(item_count, -1)
    index_by_number[numbers] = np.arange(len(numbers))
    kept_fields = [field[numbers] for field in text_fields]
    first_rows = np.flatnonzero(~repeated(rows["item"]))
    first_row_of_item = np.zeros(item_count, int)
    first_row_of_item[rows["item"][first_rows]] = first_rows
    return _Items(numbers, index_by_number, rows.take(first_row_of_item[numbers]), kept_fields)


def _note_gaps(items: _Items, unlabelled_count: int, notes: list[str]) -> None:
    """Add lines to `notes` on the items that have no label, and on pairs that lack a side."""
    if unlabelled_count:
        notes.append(f"items with no judgement, left out: {unlabelled_count:,}")
    if len(items.text_fields) == 2:
        has_empty_side = (items.text_fields[0] == "") | (items.text_fields[1] == "")
        if has_empty_side.any():
            notes.append(f"pairs with an empty side, kept: {has_empty_side.sum():,}")


def _declared_classes(exports: Sequence[Export], items: Table) -> list[str]:
    """List the classes that a table of counts, or a benchmark, has even where nobody chose one."""
    classes = []
    for export in exports:
        classes += shapes.count_classes(export.columns.counts)
    for soft_label in set(items[lewidi.SOFT]):
        share_by_class = json.loads(soft_label or "{}")
        classes += [as_cell(name) for name in share_by_class]
    return classes


def _picked(rows: Table, item_numbers: np.ndarray) -> np.ndarray | None:
    """Return a mask of the items that `predict --next` picked, or None if no row is marked so."""
    is_picked_row = rows[own_tables.PICKED_BY] == own_tables.PICKER
    if not is_picked_row.any():
        return None
    return np.isin(item_numbers, rows["item"][is_picked_row])


def _further_columns(rows: Table, item_numbers: np.ndarray) -> dict[str, np.ndarray]:
    """Return the items' cells in each column of `--by`, and any marks of how they were drawn."""
    columns = {}
    remedy = ", or name a --by that each item has only one of"
    for column in rows.cells:
        if column.startswith(BY):
            name = column.removeprefix(BY)
            columns[name] = cell_per_item(rows, rows["item"], column, name, remedy)[item_numbers]
    if own_tables.PICKED_BY in rows.cells:
        marked = rows.take(rows[own_tables.PICKED_BY] != "")
        marks = np.full(rows["item"].max() + 1, "", object)
        marks[marked["item"]] = marked[own_tables.PICKED_BY]
        columns[own_tables.PICKED_BY] = marks[item_numbers]
    return columns


def with_stored_labels(annotations: Annotations, items: Table) -> Annotations:
    """Add a benchmark's published labels, so that scores follow its rounding and its ties.

    Args:
        annotations: The benchmark's votes.
        items: A row for each item, with the organisers' soft and hard label where there is one.
    """
    index_by_key = {label_key(name): index for index, name in enumerate(annotations.classes)}
    soft = annotations.soft.copy()
    hard = np.full(len(annotations), -1)
    for item, (soft_label, hard_label) in enumerate(zip(items[lewidi.SOFT], items[lewidi.HARD])):
        share_by_class = json.loads(soft_label)
        if share_by_class:
            shares = list(share_by_class.values())
            if not all(isinstance(share, int | float) for share in shares):
                raise WelError(f"{items.place(item)}, is multi-label data. Pass --multi-label.")
            class_indices = [index_by_key[label_key(as_cell(name))] for name in share_by_class]
            soft[item] = 0
            soft[item, class_indices] = shares
        hard[item] = index_by_key.get(label_key(hard_label), -1)
    return dataclasses.replace(annotations, stored_soft=soft, stored_hard=hard)
