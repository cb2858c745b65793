"""Annotation tools' exports: which columns mean what, and which rows are no judgements."""

import dataclasses
import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from wel_jax.data import lewidi
from wel_jax.data.cells import as_cell, as_structure, codes_of, folded, recode, tidy_id
from wel_jax.data.sheet import Sheet
from wel_jax.errors import WelError


@dataclasses.dataclass(frozen=True)
class Export:
    """A sheet, and what its tool's format says about it. A plain table has only the sheet."""

    sheet: Sheet
    tool: str = ""
    item: str = ""
    annotator: str = ""
    texts: Sequence[str] = ()
    """The columns that may be the text."""
    questions: Sequence[str] = ()
    """The columns that may be the label."""
    record: Sequence[str] = ()
    """The columns that identify a row, however often it is exported."""
    controls: Mapping[str, Sequence[tuple[str, bool]]] = dataclasses.field(default_factory=dict)
    """For each question, who answered a control task, and whether rightly."""


def recognise(sheet: Sheet) -> Export:
    for marks, convert in _TOOLS:
        if len(found := sheet.matching(marks)) == len(marks):
            by_mark = {mark: sheet.matching([mark], found)[0] for mark in marks}
            return convert(sheet, *by_mark.values())
    if sheet.matching(["annotations"]) and _starting(sheet, "data."):
        return _label_studio_json(sheet)
    return Export(sheet)


def _starting(sheet: Sheet, prefix: str) -> list[str]:
    return [column for column in sheet.columns if folded(column).startswith(prefix)]


def _without_status(sheet: Sheet, column: str, *statuses: str) -> Sheet:
    for found in sheet.matching([column]):
        for status in statuses:
            sheet = sheet.without(recode(sheet[found], folded) == status, f"{status} assignments")
    return sheet


def _le_wi_di(sheet: Sheet, soft: str) -> Export:
    own = {"id", "annotators", "annotations", "split", lewidi.SOFT, lewidi.HARD}
    texts = [column for column in sheet.columns if column not in own]
    return Export(sheet, "Le-Wi-Di", "id", "annotators", texts, ["annotations"])


def _mechanical_turk(sheet: Sheet, item: str, worker: str) -> Export:
    sheet = _without_status(sheet, "assignmentstatus", "rejected")
    columns = _starting(sheet, "input."), _starting(sheet, "answer.")
    return Export(
        sheet, "Mechanical Turk", item, worker, *columns, sheet.matching(["assignmentid"])
    )


def _toloka(sheet: Sheet, item: str, worker: str) -> Export:
    sheet = _without_status(sheet, "assignment:status", "rejected")
    controls, is_control = {}, np.zeros(len(sheet.frame), bool)
    for golden in _starting(sheet, "golden:"):
        truth = recode(sheet[golden], lambda cell: folded(tidy_id(cell)))
        is_control |= (checked := truth != "")
        for output in _starting(sheet, "output:"):
            if folded(output).partition(":")[2] == folded(golden).partition(":")[2]:
                right = recode(sheet[output], lambda cell: folded(tidy_id(cell))) == truth
                controls[output] = list(zip(sheet[worker][checked], right[checked]))
    sheet = sheet.without(is_control, "control tasks")
    columns = _starting(sheet, "input:"), _starting(sheet, "output:")
    record = [item, worker, *sheet.matching(["assignment:assignment_id"])]
    return Export(sheet, "Toloka", item, worker, *columns, record, controls)


def _prodigy(sheet: Sheet, item: str, answer: str) -> Export:
    def cells(column: str) -> np.ndarray:
        return sheet[column] if column in sheet.frame else np.full(len(sheet.frame), "", object)

    answers, is_choice = recode(sheet[answer], folded), (cells("accept") + cells("options")) != ""
    asked = set(cells("label")[~is_choice]) - {""}
    if len(asked) > 1:
        raise WelError(
            f"{sheet.name} asks about several labels ({', '.join(sorted(asked))}), which is"
            " multi-label data. Export the tasks of one label at a time."
        )
    who = np.where(cells("_annotator_id") != "", cells("_annotator_id"), cells("_session_id"))
    added = {"answer": np.where(is_choice, cells("accept"), answers), "_annotator_id": who}
    judged = dataclasses.replace(sheet, frame=sheet.frame.assign(**added).astype(object))
    refused = (answers == "ignore") | (is_choice & (answers == "reject"))
    judged = judged.without(refused, "ignored or rejected tasks")
    record = [item, "_annotator_id", "answer", *judged.matching(["_timestamp", "_task_hash"])]
    annotator = "_annotator_id" if (who != "").any() else ""
    return Export(judged, "Prodigy", item, annotator, judged.matching(["text"]), ["answer"], record)


def _label_studio_csv(sheet: Sheet, record: str, annotator: str, item: str, _: str) -> Export:
    own = {record, annotator, item, "agreement", "created_at", "updated_at", "lead_time"}
    others, items = [c for c in sheet.columns if c not in own], codes_of(sheet[item])
    # A task's fields are the same on all of its rows. Answers, somewhere, are not.
    varying = [c for c in others if codes_of(items, sheet[c]).max() > items.max()]
    fields = [column for column in others if column not in varying]
    questions = varying or [c for c in others if c not in sheet.matching(["text"])]
    return Export(sheet, "Label Studio", item, annotator, fields, questions, [record])


def _label_studio_json(sheet: Sheet) -> Export:
    dropped: Counter[str] = Counter()
    rows, answers = [], []
    for row, cell in enumerate(sheet[sheet.matching(["annotations"])[0]]):
        try:
            found = list(_label_studio_answers(as_structure(cell) or [], dropped))
        except (AttributeError, KeyError, TypeError) as error:
            raise WelError(
                f"{sheet.place(row)}, is not a Label Studio task ({error!r}). Export as JSON again."
            ) from error
        dropped["tasks with no annotation"] += not found
        rows += [row] * len(found)
        answers += found
    sheet.notes += [f"{what}, left out: {count:,}" for what, count in dropped.items() if count]
    fields = _starting(sheet, "data.")
    tasks = sheet.frame.filter(["id", *fields]).iloc[rows]
    given = pd.DataFrame(answers, tasks.index, dtype=object).fillna("")
    questions = [c for c in given.columns if c not in ("completed_by", "annotation_id")]
    frame = pd.DataFrame({**given, **tasks}, tasks.index, dtype=object)
    item = "id" if "id" in frame else ""
    record = [*filter(None, [item]), "annotation_id", "completed_by"]
    flat = dataclasses.replace(sheet, frame=frame)
    return Export(flat, "Label Studio", item, "completed_by", fields, questions, record)


def _label_studio_answers(annotations: list[Any], dropped: Counter[str]) -> Iterator[Any]:
    for annotation in annotations:
        if annotation.get("was_cancelled") or not annotation.get("result"):
            dropped["cancelled or empty annotations"] += 1
            continue
        who = annotation.get("completed_by")
        who = who.get("email") or who.get("id") if isinstance(who, dict) else who
        identity = annotation.get("id", json.dumps(annotation))
        answers = {"completed_by": as_cell(who), "annotation_id": as_cell(identity)}
        for result in annotation["result"]:
            value = result.get("value", {})
            if (answer := value.get("choices", value.get("rating"))) is not None:
                answers[result["from_name"]] = as_cell(answer)
        yield answers


_TOOLS: list[tuple[list[str], Callable[..., Export]]] = [
    (["le_wi_di_soft_label"], _le_wi_di),
    (["hitid", "workerid"], _mechanical_turk),
    (["assignment:task_id", "assignment:worker_id"], _toloka),
    (["_input_hash", "answer"], _prodigy),
    (["annotation_id", "annotator", "id", "lead_time"], _label_studio_csv),
]
