"""Toloka's TSV of assignments."""

from collections.abc import Sequence

import numpy as np

from wel_jax.data.cells import column_key, recode
from wel_jax.data.export import Columns, Export
from wel_jax.data.labels import label_key
from wel_jax.data.table import Table

_UNSUBMITTED_STATUSES = ("active", "skipped", "expired")
"""The statuses of a page of tasks that was handed out and never handed in."""


def convert(table: Table) -> Export | None:
    """Read a table as Toloka's export, or return None if it does not look like one.

    It is known by `INPUT:` beside `OUTPUT:` columns, or by the ids of the task and the worker. Any
    other column may be missing. Assignments that were rejected or never submitted are left out, as
    are training tasks. So are control tasks, once their answers are checked.

    Args:
        table: One file's rows, as they were read.
    """
    inputs = table.starting("input:")
    outputs = table.starting("output:")
    if not ((inputs and outputs) or table.has("assignment:task_id", "assignment:worker_id")):
        return None
    for status in ("rejected", *_UNSUBMITTED_STATUSES):
        has_status = table.is_one_of("assignment:status", status)
        table = table.without(has_status, f"{status} assignments")
    # Only a training task has a hint, which is shown after a wrong answer.
    table = table.without(~table.is_one_of("hint:text", ""), "training tasks")
    table = _with_unticked_boxes(table, outputs)

    task_columns = table.matching(["assignment:task_id"])
    worker = ""
    record = []
    if table.has("assignment:worker_id"):
        worker = table.column("assignment:worker_id")
        assignment_columns = table.matching(["assignment:assignment_id"])
        record = [*(task_columns or inputs), worker, *assignment_columns, *outputs]

    is_control, checks = _check_control_tasks(table, outputs, worker)
    table = table.without(is_control, "control tasks")
    columns = Columns(text=inputs, item=task_columns, annotator=worker, label=outputs)
    return Export(table, "Toloka", columns, record=record, checks=checks)


def _with_unticked_boxes(table: Table, outputs: Sequence[str]) -> Table:
    """Write `false` in the blanks of each output whose only value is `true`.

    By default, Toloka writes nothing for a checkbox that the worker left unticked.
    """
    for column in outputs:
        is_ticked = table.is_one_of(column, "true")
        is_blank = table.is_one_of(column, "")
        is_checkbox = is_ticked.any() and (is_ticked | is_blank).all()
        if is_checkbox and is_blank.any():
            table = table.assign({column: np.where(is_blank, "false", table[column])})
            table.account.notes.append(f"blanks in {column}, read as false: {is_blank.sum():,}")
    return table


def _check_control_tasks(
    table: Table, outputs: Sequence[str], worker_column: str
) -> tuple[np.ndarray, dict[str, list[tuple[str, bool]]]]:
    """Compare the answers in each column `OUTPUT:NAME` with the right ones in `GOLDEN:NAME`.

    Returns:
        Per row, whether it is a control task, which is one with any right answer. And per output
        column, the worker of each of its control rows, with whether they were right.
    """
    is_control = np.zeros(len(table), bool)
    checks = {}
    for golden_column in table.starting("golden:"):
        right_answers = recode(table[golden_column], label_key)
        is_checked = right_answers != ""
        is_control |= is_checked
        question = column_key(golden_column).partition(":")[2]
        for output in table.matching([question], outputs):
            is_right = recode(table[output], label_key) == right_answers
            checks[output] = list(zip(table[worker_column][is_checked], is_right[is_checked]))
    return is_control, checks
