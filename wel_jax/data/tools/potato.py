"""Potato's CSV, TSV and JSONL, which have a field for each class of each question.

Most fields are buttons, whose name is the class and whose value only says that they were chosen.
The field of a menu, of a number or of a row in a rating table has the answer as its value.
"""

import functools
import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from wel_jax.data.cells import distinct, folded
from wel_jax.data.export import Columns, Export, expand, ticked
from wel_jax.data.table import Table
from wel_jax.errors import listing

_OTHER_KINDS = {"text_box": "text", "slider": "slider", "_spans": "start", "_data": "start"}
"""Fields that are no classes, and the key that `answers.other_kind` knows each by."""
_VALUE_FIELDS = ("select-one", "number")
"""The names of the one field of a menu and of a number box."""
_SIDE_FIELDS = ("free_response", "_room", "_room_id")
"""Fields beside an answer: the words typed under "Other", and the room that it was given in."""
_VERSION_2_BOOKKEEPING = (
    "annotator_origin",
    "annotator_origin_detail",
    "engine_purpose",
    "engine_request",
)
"""The columns that version 2 may write between its two ids and the answers."""

_VERSION_1_COLUMN = re.compile(r"(?:label_annotations\.(.+?)\.|(.+?):::)(.+)")
"""`label_annotations.QUESTION.FIELD` or `QUESTION:::FIELD`."""
_VERSION_2_COLUMN = re.compile(r"(?:(.+?)\.|(.+?):::)(.+)")
"""`QUESTION.FIELD` or `QUESTION:::FIELD`."""
_SCALE_PREFIX = re.compile(r"^scale_(?=\d+$)")
"""What version 1 puts before the number of a point on a Likert scale."""


def convert(table: Table) -> Export | None:
    """Read a table as Potato's export, or return None if no column is named as Potato does.

    The columns of each question's fields are merged into one column of answers. Each row of a
    rating table becomes a question of its own, named `QUESTION.ROW`.

    Args:
        table: One file's rows, as they were read.
    """
    table = _with_column_per_field(table)
    fields_by_question = _fields_by_question(table)
    if not fields_by_question:
        return None

    class_answers: dict[str, Any] = {}
    other_answers: dict[str, Any] = {}
    for question, fields in fields_by_question.items():
        if _asks_for_classes(question, fields):
            class_answers |= _class_answers(table, question, fields)
        else:
            other_answers[question] = _other_answers(table, fields)

    users = table.matching(["user", "user_id"])
    columns = Columns(
        text=table.matching(["displayed_text"]),
        item=table.matching(["instance_id"]) or table.matching(["id"]),
        annotator=users[0] if users else "",
        label=list(class_answers or other_answers),
    )
    _note_machines(table)
    return Export(table.assign(class_answers | other_answers), "Potato", columns)


def _with_column_per_field(table: Table) -> Table:
    """Add a column `QUESTION:::FIELD` for each field that JSONL still has inside an object.

    Version 2 has all its answers under `labels`. Of version 1, only a question with a name such as
    `label` or `rating` is still an object when the file has been read.
    """
    is_version_2_jsonl = _starts_like_version_2(table) and table.starting("links")
    if is_version_2_jsonl and "labels" in table.cells:
        return expand(table, "labels", _spread_questions)

    for column in table.starting("label_annotations."):
        question = column.removeprefix("label_annotations.")
        if "." not in question:
            table = expand(table, column, functools.partial(_spread_fields, question))
    return table


def _spread_questions(answers: Any) -> list[dict[str, Any]]:
    """Turn one person's answers into one row, with a column for each field of each question.

    >>> _spread_questions({"tone": {"rude": "on"}, "topic": {"food": "on"}})
    [{'tone:::rude': 'on', 'topic:::food': 'on'}]
    """
    row: dict[str, Any] = {}
    for question in answers:
        [cells] = _spread_fields(question, answers[question])
        row.update(cells)
    return [row]


def _spread_fields(question: str, fields: Any) -> list[dict[str, Any]]:
    """Turn the object of one question's fields into one row, with a column for each field."""
    return [{f"{question}:::{field}": fields[field] for field in fields}]


def _starts_like_version_2(table: Table) -> bool:
    """Return whether a table starts with the two ids of version 2, and like it has no texts."""
    first_columns = list(table.cells)[:2]
    text_columns = table.matching(["text", "displayed_text"])
    return first_columns == ["instance_id", "user_id"] and not text_columns


def _is_version_2_table(table: Table) -> bool:
    """Return whether a table has only the columns that version 2 writes to CSV and TSV."""
    if not _starts_like_version_2(table):
        return False
    other_columns = list(table.cells)[2:]
    questions = {column.partition(".")[0] for column in other_columns if "." in column}
    undotted_columns = {column for column in other_columns if "." not in column}
    return undotted_columns <= questions.union(_VERSION_2_BOOKKEEPING)


def _fields_by_question(table: Table) -> dict[str, dict[str, str]]:
    """Find the columns that hold Potato's answers, by question and by field (mostly a class)."""
    pattern = _VERSION_2_COLUMN if _is_version_2_table(table) else _VERSION_1_COLUMN
    fields_by_question: dict[str, dict[str, str]] = {}
    for column in table.cells:
        match = pattern.fullmatch(column)
        if not match:
            continue
        question_before_dot, question_before_colons, field = match.groups()
        question = question_before_dot or question_before_colons
        if question == "slider" and not _starts_like_version_2(table):
            # Version 1 names a slider the other way round.
            question, field = field, question
        if field not in _SIDE_FIELDS:
            fields_by_question.setdefault(question, {})[field] = column
    return fields_by_question


def _asks_for_classes(question: str, fields: Mapping[str, str]) -> bool:
    """Return whether a question's answers are classes, and not free text, a slider or spans."""
    if question == "span_annotation":
        return False
    return any(field not in _OTHER_KINDS for field in fields)


def _other_answers(table: Table, fields: Mapping[str, str]) -> list[str]:
    """Return each row's free text, slider's value or spans as a JSON object.

    The object's key tells `answers.other_kind` that the answer is no class.
    """
    field, column = next(iter(fields.items()))
    kind = _OTHER_KINDS.get(field, "start")
    return [json.dumps({kind: cell}) if cell else "" for cell in table[column]]


def _class_answers(table: Table, question: str, fields: Mapping[str, str]) -> dict[str, Any]:
    """Return a column with each row's answer to a question, or one for each row of a rating table.

    The buttons that were chosen become a JSON list of their classes.
    """
    if _are_buttons(table, question, fields):
        is_chosen_by_class = {}
        for field, column in fields.items():
            name = _SCALE_PREFIX.sub("", field)
            is_chosen_by_class[name] = _is_chosen(table, question, field, column)
        return {question: ticked(is_chosen_by_class)}

    answers = {}
    for field, column in fields.items():
        name = question if field in _VALUE_FIELDS else f"{question}.{field}"
        answers[name] = table[column]
    return answers


def _are_buttons(table: Table, question: str, fields: Mapping[str, str]) -> bool:
    """Return whether a question's fields are buttons, and do not have the answers as their values.

    A button writes the same thing whenever it is chosen: its own name, its key, or a word such as
    `on`. Beside other buttons, one that was not chosen may write `false`.
    """
    each_has_one_value = True
    for field, column in fields.items():
        values = {folded(cell) for cell in distinct(table[column])} - {""}
        own_names = {folded(field), folded(f"{question}:::{field}")}
        if values & own_names:
            return True
        if len(fields) > 1:
            values.discard("false")
        if field in _VALUE_FIELDS or len(values) > 1:
            each_has_one_value = False
    return each_has_one_value


def _is_chosen(table: Table, question: str, field: str, column: str) -> np.ndarray:
    """Return a mask of the rows in which one button of a question was chosen."""
    cells = table[column]
    # A button may write its own name, so `False` is a vote where that is the class.
    unchosen_words = {"", "false"} - {folded(field)}
    is_chosen = ~table.is_one_of(column, *unchosen_words)
    if _is_version_2_table(table):
        # If it stored every click, Potato repeats the last one under the question's bare name.
        final_answers = table[question]
        is_chosen &= (final_answers == "") | (final_answers == cells)
    return is_chosen


def _note_machines(table: Table) -> None:
    """Name in the account the annotators that the file declares to be tools or language models."""
    is_machine = table.is_one_of("annotator_origin", "tool", "llm")
    is_machine |= table.is_one_of("annotator_origin.kind", "tool", "llm")
    if is_machine.any():
        machines = listing(distinct(table["user_id"][is_machine]))
        table.account.notes.append(f"annotators that are machines (see --exclude): {machines}")
