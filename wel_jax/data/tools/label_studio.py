"""Label Studio's JSON, and its flat CSV, TSV and JSON-MIN."""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from wel_jax.data import names
from wel_jax.data.answers import other_kind
from wel_jax.data.cells import (
    as_structure,
    by_key,
    codes_of,
    column_key,
    folded,
    plain_time,
    recode,
    tidy_id,
    varies,
)
from wel_jax.data.export import Columns, Export, expand
from wel_jax.data.table import Table, plain_name
from wel_jax.errors import listing

LABEL_STUDIO = "Label Studio"

_BOOKKEEPING = ("agreement", "created_at", "updated_at", "lead_time", "history")
"""The columns of a flat export, beside its ids, that are neither a task's field nor an answer."""

_USER_NUMBER = "user_id"
"""The column with each annotator's id, where the JSON may give their address too."""

_TextKey = tuple[str, ...]
"""An item's text fields, each `folded` so that spellings compare equal."""


def convert(table: Table) -> Export | None:
    """Read a table as Label Studio's export, or return None if it does not look like one.

    A flat export is known by `annotation_id` beside `lead_time`, and the nested JSON by
    `annotations` beside `data`.

    Args:
        table: One file's rows, as they were read.
    """
    if table.has("annotation_id", "annotator", "id", "lead_time"):
        return _convert_flat(table)
    for annotations in ("annotations", "completions"):  # The second is the name before version 1.
        if table.has(annotations) and table.starting("data."):
            return _convert_nested(table, table.column(annotations))
    return None


def _convert_flat(table: Table) -> Export:
    """Read a CSV, TSV or JSON-MIN export, which has a row per annotation."""
    table = _merge_choice_columns(table)
    annotation_id = table.column("annotation_id")
    annotator = table.column("annotator")
    item = table.column("id")
    has_no_annotation = (table[annotation_id] == "") & (table[annotator] == "")
    table = _oldest_first(table.without(has_no_annotation, "tasks with no annotation"), item)
    tool_columns = {annotation_id, annotator, item, *_BOOKKEEPING}
    project_columns = [column for column in table.cells if column not in tool_columns]

    # A task's fields are the same on all of its rows. Answers are not, unless everyone agrees.
    varying = [column for column in project_columns if varies(table[column], table[item])]
    fields = [column for column in project_columns if column not in varying]
    everyone_agrees = all(_is_remark_or_confidence(column) for column in varying)
    if everyone_agrees:
        text_columns = table.matching(["text"])
        questions = [column for column in project_columns if column not in text_columns]
    else:
        questions = varying
    columns = Columns(text=fields, item=[item], annotator=annotator, label=questions)
    record = [item, annotation_id, annotator]
    return Export(table, LABEL_STUDIO, columns, record, created="created_at", updated="updated_at")


def _oldest_first(table: Table, item: str) -> Table:
    """Put each task's annotations in the order that they were made. A flat export reverses it."""
    created = recode(table["created_at"], plain_time).astype(str)
    return table.take(np.lexsort((created, codes_of(table[item]))))


def _merge_choice_columns(table: Table) -> Table:
    """Merge each column `QUESTION.choices` into the column `QUESTION`.

    JSON-MIN writes one choice as it is, and several in an object, so they are read as two columns.
    """
    choice_columns = [column for column in table.cells if column.endswith(".choices")]
    for column in choice_columns:
        question = column.removesuffix(".choices")
        merged = np.where(table[column] != "", table[column], table[question])
        other_columns = [other for other in table.cells if other != column]
        table = table.only(other_columns).assign({question: merged})
    return table


def _is_remark_or_confidence(column: str) -> bool:
    """Return whether a column's name suggests an annotator's comment, or how sure they were."""
    key = column_key(column)
    return bool(names.REMARK.search(key) or names.DOUBT.search(key))


def _convert_nested(table: Table, annotations: str) -> Export:
    """Read a full JSON export, which has a row per task with a list in the column `annotations`."""
    item = ["id"] if "id" in table.cells else []
    fields = table.starting("data.")
    table = expand(table.only([*item, *fields, annotations]), annotations, _annotation_rows)
    table = table.without(table["cancelled"] == "", "tasks with no annotation")
    table = table.without(table["cancelled"] == "True", "cancelled annotations")

    # Spans and free text are no question beside classes, nor are numbers beside choices.
    answers = table.starting("answer.")
    examples = {column: as_structure(max(table[column], default="")) for column in answers}
    usable = [column for column, example in examples.items() if example and not other_kind(example)]
    choices = [column for column in usable if {"choices", "rating"} & set(examples[column])]
    choice_cells = {plain_name(column): table[column] for column in choices}
    questions = [plain_name(column) for column in choices] or usable or answers
    other_answers = [column for column in answers if column not in choices]

    record = [*item, "annotation_id", "completed_by"]
    times = ["created_at", "updated_at"]
    table = table.assign({**choice_cells, "completed_by": _with_addresses(table)})
    table = table.only([*record, *times, _USER_NUMBER, *fields, *questions, *other_answers])
    columns = Columns(text=fields, item=item, annotator="completed_by", label=questions)
    return Export(table, LABEL_STUDIO, columns, record, created="created_at", updated="updated_at")


def _with_addresses(table: Table) -> list[str]:
    """Return each row's annotator as their e-mail address if any row gives it, or else their id."""
    has_both = (table[_USER_NUMBER] != "") & (table["user_address"] != "")
    address_by_number = dict(zip(table[_USER_NUMBER][has_both], table["user_address"][has_both]))
    return [
        address or address_by_number.get(number, number)
        for number, address in zip(table[_USER_NUMBER], table["user_address"])
    ]


def _annotation_rows(annotations: list[Any]) -> Iterator[dict[str, Any]]:
    """Yield a row for each annotation of one task: who made it, its id, and its answers."""
    for annotation in annotations:
        user = annotation.get("completed_by")
        if not isinstance(user, dict):
            user = {"id": user}
        is_cancelled = bool(annotation.get("was_cancelled") or annotation.get("skipped"))
        answers = {} if is_cancelled else _answers_by_question(annotation.get("result") or [])
        yield {
            _USER_NUMBER: user.get("id"),
            "user_address": user.get("email"),
            "created_at": annotation.get("created_at"),
            "updated_at": annotation.get("updated_at"),
            "annotation_id": annotation.get("id", json.dumps(annotation)),
            "cancelled": is_cancelled,
            **answers,
        }


def _answers_by_question(results: list[Any]) -> dict[str, Any]:
    """Return the values of one annotation's results, each under the name `answer.QUESTION`.

    Differing classes for one question are merged key by key. Of spans or free text, the last stays.
    """
    answers: dict[str, Any] = {}
    for result in results:
        if "value" not in result:
            continue
        name = f"answer.{result['from_name']}"
        value = {**result["value"]}
        if name in answers and answers[name] != value and not other_kind(value):
            value = by_key([answers[name], value])
        answers[name] = value
    return answers


def with_one_name_each(exports: Sequence[Export]) -> list[Export]:
    """Call each Label Studio user by their e-mail address in all files, if any file gives it.

    One export may write a user's id where another writes their address. The same annotation in
    both shows that they are one person, and that the two files are of one installation.

    Args:
        exports: All files, with their columns resolved. Those of other tools stay as they are.
    """
    if len(exports) == 1:
        return list(exports)
    annotators = {
        index: _annotators_by_record(export)
        for index, export in enumerate(exports)
        if export.tool == LABEL_STUDIO and export.columns.annotator
    }
    renamed = list(exports)
    for index, other in itertools.permutations(annotators, 2):
        address_by_id = {}
        for record in annotators[index].keys() & annotators[other].keys():
            (name, created), (other_name, other_created) = (
                annotators[index][record],
                annotators[other][record],
            )
            is_same_record = not (created and other_created) or created == other_created
            if is_same_record and name.isdigit() and "@" in other_name:
                address_by_id[name] = other_name
        if address_by_id:
            export = renamed[index]
            column = export.columns.annotator
            cells = [address_by_id.get(tidy_id(name), name) for name in export.table[column]]
            renamed[index] = export._replace(table=export.table.assign({column: cells}))
            note = listing(f"{number} is {address}" for number, address in address_by_id.items())
            export.table.account.notes.append(f"as another file shows, annotator {note}")
    return renamed


def _annotators_by_record(export: Export) -> dict[tuple[str, ...], tuple[str, str]]:
    """Return who made each annotation of a file and when, under its id and its task's texts."""
    table = export.table
    ids = map(tidy_id, table[table.column("annotation_id")])
    texts = [map(folded, table[column]) for column in export.columns.text]
    names_and_times = zip(
        map(tidy_id, table[export.columns.annotator]), map(plain_time, table["created_at"])
    )
    return dict(zip(zip(ids, *texts), names_and_times))


def with_tasks_matched(parts: Sequence[tuple[Export, Table]]) -> list[tuple[Export, Table]]:
    """Give each Label Studio task the id that the other files give its text.

    Label Studio numbers tasks itself, so its numbers mean nothing in another file. A new text gets
    the id that was imported with it, or else its number, unless another text has that.

    Args:
        parts: Each file's export, and its items in the columns `id`, `text0`, `text1` and so on.

    Returns:
        The same parts in the same order, with new ids for the items of Label Studio's files.
    """
    matched_parts = list(parts)
    has_task_numbers = [
        export.tool == LABEL_STUDIO and list(export.columns.item) == ["id"] for export, _ in parts
    ]
    if not any(has_task_numbers):
        return matched_parts

    text_by_id: dict[str, _TextKey] = {}
    id_by_text: dict[_TextKey, str] = {}
    # The other files go first, since their ids stay.
    for index in sorted(range(len(parts)), key=lambda index: has_task_numbers[index]):
        export, items = parts[index]
        texts = _text_keys(items, len(export.columns.text))
        ids = items["id"].tolist()
        if has_task_numbers[index] and text_by_id:
            ids = _match_tasks(export.table, index + 1, ids, texts, text_by_id, id_by_text)
            matched_parts[index] = (export, items.assign({"id": ids}))
        # Where files disagree, the earlier one holds.
        text_by_id = dict(zip(ids, texts)) | text_by_id
        id_by_text = dict(zip(texts, ids)) | id_by_text
    return matched_parts


def _text_keys(items: Table, field_count: int) -> list[_TextKey]:
    """Return a tuple per row of its columns `text0`, `text1` and so on, each `folded`."""
    folded_columns = [map(folded, items[f"text{field}"]) for field in range(field_count)]
    return list(zip(*folded_columns))


def _match_tasks(
    table: Table,
    file_number: int,
    task_ids: list[str],
    texts: list[_TextKey],
    text_by_id: dict[str, _TextKey],
    id_by_text: Mapping[_TextKey, str],
) -> list[str]:
    """Return a new id for each row of a Label Studio file, to agree with the earlier files.

    Args:
        table: The file's rows. Its account is told how many tasks joined earlier items.
        file_number: Its place among the files, to make an id where all candidates are taken.
        task_ids: Per row, Label Studio's number for the task.
        texts: Per row, the task's text.
        text_by_id: The text of each id that is taken. The new ids are added to it.
        id_by_text: The id of each text in the earlier files.
    """
    imported_ids = table["data.id"]
    tasks_in_file = set(zip(task_ids, texts))
    new_id_by_task: dict[str, str] = {}
    new_ids = list(task_ids)
    for row, (task_id, text) in enumerate(zip(task_ids, texts)):
        if text_by_id.get(task_id) == text:
            continue
        earlier_id = id_by_text.get(text, "")
        if (earlier_id, text) in tasks_in_file:
            earlier_id = ""  # Two tasks of one file stay two items, even with one text.
        if task_id not in new_id_by_task:
            candidates = [earlier_id, tidy_id(imported_ids[row]), task_id]
            free_id = _first_free_id(candidates, text, text_by_id)
            new_id_by_task[task_id] = free_id or f"{task_id} of file {file_number}"
        new_ids[row] = new_id_by_task[task_id]
        text_by_id[new_ids[row]] = text

    joined_ids = set(new_id_by_task.values()) & set(id_by_text.values())
    if joined_ids:
        table.account.notes.append(f"tasks joined to earlier items by text: {len(joined_ids):,}")
    return new_ids


def _first_free_id(
    candidates: Sequence[str], text: _TextKey, text_by_id: Mapping[str, _TextKey]
) -> str:
    """Return the first candidate id that is neither blank nor another text's, or else a blank."""
    for candidate in candidates:
        is_taken = candidate in text_by_id and text_by_id[candidate] != text
        if candidate and not is_taken:
            return candidate
    return ""
