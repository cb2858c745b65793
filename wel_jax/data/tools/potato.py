"""Potato's CSV, TSV and JSONL, which have a field for each class of each question."""

import json
import re
from collections.abc import Mapping

from wel_jax.data.export import Columns, Export, ticked
from wel_jax.data.table import Table

_OTHER_KINDS = {"text_box": "text", "slider": "slider", "_spans": "start"}
"""Fields that are no classes, and the key that `answers.other_kind` knows each by."""

_VERSION_1_COLUMN = re.compile(r"(?:label_annotations\.(.+?)\.|(.+?):::)(.+)")
"""`label_annotations.QUESTION.FIELD` or `QUESTION:::FIELD`."""
_VERSION_2_COLUMN = re.compile(r"(?:(.+?)\.|(.+?):::)(.+)")
"""`QUESTION.FIELD` or `QUESTION:::FIELD`."""


def convert(table: Table) -> Export | None:
    """Read a table as Potato's export, or return None if no column is named as Potato does.

    The columns of each question's fields are merged into one column of answers.

    Args:
        table: One file's rows, as they were read.
    """
    fields_by_question = _fields_by_question(table)
    if not fields_by_question:
        return None
    class_questions = []
    for question, fields in fields_by_question.items():
        has_classes = any(field not in _OTHER_KINDS for field in fields)
        asks_for_classes = has_classes and question != "span_annotation"
        if asks_for_classes:
            class_questions.append(question)
        table = table.assign({question: _merge_fields(table, fields, asks_for_classes)})

    users = table.matching(["user", "user_id"])
    columns = Columns(
        text=table.matching(["displayed_text"]),
        item=table.matching(["instance_id"]) or table.matching(["id"]),
        annotator=users[0] if users else "",
        label=class_questions or list(fields_by_question),
    )
    return Export(table, "Potato", columns)


def _fields_by_question(table: Table) -> dict[str, dict[str, str]]:
    """Find the columns that hold Potato's answers, by question and by field (mostly a class)."""
    # Version 2 leaves the texts out, and has only these two columns beside the answers.
    undotted_columns = [column for column in table.cells if "." not in column]
    is_version_2 = undotted_columns == ["instance_id", "user_id"] and not table.has("text")
    pattern = _VERSION_2_COLUMN if is_version_2 else _VERSION_1_COLUMN

    fields_by_question: dict[str, dict[str, str]] = {}
    for column in table.cells:
        match = pattern.fullmatch(column)
        if match:
            question_before_dot, question_before_colons, field = match.groups()
            question = question_before_dot or question_before_colons
            fields_by_question.setdefault(question, {})[field.removeprefix("scale_")] = column
    return fields_by_question


def _merge_fields(table: Table, fields: Mapping[str, str], asks_for_classes: bool) -> list[str]:
    """Return each row's answer to one question, from the columns of that question's fields.

    Ticked classes become a JSON list. Free text, sliders and spans become a JSON object, whose
    key tells `answers.other_kind` that they are no classes.
    """
    is_ticked = {
        field: ~table.is_one_of(column, "", "false")
        for field, column in fields.items()
        if field not in _OTHER_KINDS
    }
    first_field, first_column = next(iter(fields.items()))
    if not asks_for_classes:
        kind = _OTHER_KINDS.get(first_field, "start")
        return [json.dumps({kind: cell}) if cell else "" for cell in table[first_column]]
    if first_field == "select-one":  # A menu has one field, with the class as its value.
        return list(table[first_column])
    return ticked(is_ticked)
