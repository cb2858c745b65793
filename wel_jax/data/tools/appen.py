"""The full report of Appen, formerly Figure Eight and CrowdFlower."""

import numpy as np

from wel_jax.data.cells import recode, varies
from wel_jax.data.export import Columns, Export
from wel_jax.data.labels import label_key
from wel_jax.data.table import Table


def convert(table: Table) -> Export | None:
    """Read a table as Appen's report, or return None if it lacks `_unit_id` or `_worker_id`.

    Tainted judgements are left out. So are test questions, once their answers are checked.

    Args:
        table: One file's rows, as they were read.
    """
    if not table.has("_unit_id", "_worker_id"):
        return None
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

    The column `QUESTION_gold` has the right answers. There may be several, one on each line.
    """
    gold_column = f"{question}_gold"
    tests = table.take(is_test & (table[gold_column] != ""))
    right_answers = recode(
        tests[gold_column], lambda cell: {label_key(line) for line in cell.splitlines()}
    )
    return [
        (worker, label_key(answer) in accepted)
        for worker, answer, accepted in zip(tests[worker_column], tests[question], right_answers)
    ]
