"""Mechanical Turk's batch CSV, from plain forms and from crowd forms."""

from typing import Any

import numpy as np

from wel_jax.data.cells import by_key
from wel_jax.data.export import Columns, Export, expand, ticked
from wel_jax.data.formats.records import flatten
from wel_jax.data.table import Table


def convert(table: Table) -> Export | None:
    """Read a table as Mechanical Turk's batch, or return None if it lacks `HITId` or `WorkerId`.

    Rejected assignments are left out. A crowd form's boolean per option becomes one answer.

    Args:
        table: One file's rows, as they were read.
    """
    if not table.has("hitid", "workerid"):
        return None
    # Names are spelled as in the batch, so that a field such as `Input.WorkerId` is no rival.
    table = table.without(table.is_one_of("AssignmentStatus", "rejected"), "rejected assignments")
    packed_columns = table.matching(["taskanswers"])
    for column in packed_columns:
        table = expand(table, column, _unpack_answers)
    answers = [column for column in table.starting("answer.") if column not in packed_columns]
    table = _with_unticked_boxes(table, answers)
    table, answers = _merge_options(table, answers)
    columns = Columns(
        text=table.starting("input."),
        item=[table.column("HITId")],
        annotator=table.column("WorkerId"),
        label=answers,
    )
    return Export(table, "Mechanical Turk", columns, record=table.matching(["assignmentid"]))


def _unpack_answers(forms: list[dict[str, Any]]) -> list[dict[str, str]]:
    """Turn the JSON of a crowd form's `taskAnswers` into one row, with a column per field.

    The columns are named as in a batch CSV that does not pack them, less any final `.label`.

    >>> _unpack_answers([{"tone": {"label": "rude"}}])
    [{'Answer.tone': 'rude'}]
    """
    columns = flatten(by_key(forms), "taskAnswers", prefix="Answer.")
    return [{name.removesuffix(".label"): "".join(cells) for name, cells in columns.items()}]


def _with_unticked_boxes(table: Table, answers: list[str]) -> Table:
    """Write `true` and `false` in each answer whose only value is `on`.

    That is a plain form's checkbox. A browser sends `on` if it is ticked, and otherwise nothing.
    """
    for column in answers:
        is_ticked = table.is_one_of(column, "on")
        is_blank = table.is_one_of(column, "")
        if is_ticked.any() and (is_ticked | is_blank).all():
            table = table.assign({column: np.where(is_ticked, "true", "false").tolist()})
            table.account.notes.append(f'{column} is read as true where it says "on", else false')
    return table


def _merge_options(table: Table, answers: list[str]) -> tuple[Table, list[str]]:
    """Give each question that has a boolean column per option one column of the ticked options.

    Returns:
        The table with the new columns, and `answers` with those in place of the booleans.
    """
    options_by_question = _boolean_options(table, answers)
    # Buttons that each have a name of their own are the options of one question, called "choice".
    lone_buttons = {}
    for question, options in options_by_question.items():
        if len(options) == 1:
            lone_buttons[question] = next(iter(options.values()))
    has_own_choice = "choice" in options_by_question or "Answer.choice" in answers
    buttons_name = "other choice" if has_own_choice else "choice"

    for question, options in [*options_by_question.items(), (buttons_name, lone_buttons)]:
        if len(options) > 1:
            is_ticked = {
                option: table.is_one_of(column, "true") for option, column in options.items()
            }
            table = table.assign({f"Answer.{question}": ticked(is_ticked)})
            answers = [column for column in answers if column not in options.values()]
            answers.append(f"Answer.{question}")
    return table, answers


def _boolean_options(table: Table, answers: list[str]) -> dict[str, dict[str, str]]:
    """Find the true-or-false columns named `Answer.QUESTION.OPTION`, by question and by option."""
    options_by_question: dict[str, dict[str, str]] = {}
    for column in answers:
        question, _, option = column[len("answer.") :].partition(".")
        if option and table.is_one_of(column, "true", "false", "").all():
            options_by_question.setdefault(question, {})[option] = column
    # A classifier writes its class under `label` alone, and its classes may be True and False.
    return {
        question: options
        for question, options in options_by_question.items()
        if list(options) != ["label"]
    }
