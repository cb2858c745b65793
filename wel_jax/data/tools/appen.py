"""The full and the aggregated report of Appen, formerly Figure Eight and CrowdFlower."""

import numpy as np

from wel_jax.data.cells import recode, varies
from wel_jax.data.export import Columns, Export
from wel_jax.data.labels import label_key
from wel_jax.data.table import Table


def convert(table: Table) -> Export | None:
    """Read a table as Appen's report, or return None if it lacks a report's own columns.

    Tainted judgements are left out. So are test questions, once their answers are checked.

    Args:
        table: One file's rows, as they were read.
    """
    if table.has("_unit_id", "_worker_id"):
        return _convert_full(table)
    if table.has("_unit_id", "_trusted_judgments"):
        return _convert_aggregated(table)
    return None


def _convert_aggregated(table: Table) -> Export:
    """Read the aggregated report, which has a row per item with the answer that won."""
    questions = [column for column in table.cells if f"{column}:confidence" in table.cells]
    table = table.without(table.is_one_of("_golden", "true", "1"), "control tasks")
    table.account.notes.append(
        "this aggregated report has one answer per item; the full report has each person's"
    )
    item = table.column("_unit_id")
    return Export(table, "Appen", Columns(item=[item], label=questions))


def _convert_full(table: Table) -> Export:
    """Read the full report, which has a row per judgement."""
    item = table.column("_unit_id")
    worker = table.column("_worker_id")
    job_columns = [column for column in table.cells if not _is_added_by_appen(column)]
    # A question has right answers, or differs between the rows of an item. The rest are texts.
    questions = [
        column
        for column in job_columns
        if f"{column}_gold" in table.cells or varies(table[column], table[item])
    ]
    texts = [column for column in job_columns if column not in questions]

    table = table.without(table.is_one_of("_tainted", "true", "1"), "tainted judgements")
    is_test = table.is_one_of("_golden", "true", "1")
    checks = {column: _check_answers(table, is_test, column, worker) for column in job_columns}
    table = table.without(is_test, "control tasks")
    columns = Columns(text=texts, item=[item], annotator=worker, label=questions)
    return Export(table, "Appen", columns, record=table.matching(["_id"]), checks=checks)


def _is_added_by_appen(column: str) -> bool:
    """Return whether a column is Appen's bookkeeping, or holds or explains the right answers."""
    return column.startswith("_") or column.endswith(("_gold", "_gold_reason"))


def _check_answers(
    table: Table, is_test: np.ndarray, question: str, worker_column: str
) -> list[tuple[str, bool]]:
    """Return the worker, and whether they were right, for each test row of one question.

    The column `QUESTION_gold` has the right answers, and checkboxes give several answers, one on
    each line. By Appen's default, one right answer is enough. A job may be stricter, which shows in
    `_missed`. That is a verdict on the whole row, so it counts where the row tests nothing else.
    """
    gold_column = f"{question}_gold"
    tests = table.take(is_test & (table[gold_column] != ""))
    answers = recode(tests[question], _labels_on_lines)
    right_answers = recode(tests[gold_column], _labels_on_lines)
    is_right = (answers & right_answers).astype(bool)

    is_missed = tests.is_one_of("_missed", "true", "1")
    for column in tests.cells:
        if column.endswith("_gold") and column != gold_column:
            is_missed &= tests[column] == ""
    return list(zip(tests[worker_column], is_right & ~is_missed))


def _labels_on_lines(cell: str) -> set[str]:
    """Return the `label_key` of each line of a cell."""
    return {label_key(line) for line in cell.splitlines()}
