"""Prodigy's JSONL, of binary and choice tasks, and of their reviews."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from wel_jax.data.cells import distinct, folded, recode
from wel_jax.data.export import Columns, Export, expand
from wel_jax.data.table import Table
from wel_jax.errors import WelError

_SPAN_VIEWS = ("ner", "ner_manual", "spans", "spans_manual")
_START_TIME = re.compile(r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d")
"""The id of a session that was given no name, which is the time that the server started."""


def convert(table: Table) -> Export | None:
    """Read a table as Prodigy's export, or return None if it lacks `_input_hash` or `answer`.

    Ignored tasks and rejected choice tasks are left out. Of a review, the annotators' versions
    under it are read. A task that was flagged keeps its answer.

    Args:
        table: One file's rows, as they were read.
    """
    if not table.has("_input_hash", "answer"):
        return None
    if "versions" in table.cells:
        table = expand(table, "versions", _version_rows)
        table.account.notes.append("the reviewed versions are read, and not the reviewer's verdict")
    decisions = recode(table[table.column("answer")], folded)  # Accept, reject or ignore.
    is_choice = (table["accept"] != "") | (table["options"] != "")
    _refuse_task_per_class(table, is_choice)

    people = _annotator_ids(table)
    labels = _task_labels(table, decisions, is_choice)
    table = table.assign({"answer": labels, "_annotator_id": people})
    is_unanswered = (decisions == "ignore") | (is_choice & (decisions == "reject"))
    table = table.without(is_unanswered, "ignored or rejected tasks")
    table = _with_person_column(table)

    item = table.column("_input_hash")
    annotator = "_annotator_id" if (people != "").any() else ""
    texts = table.matching(["text"])
    columns = Columns(text=texts, item=[item], annotator=annotator, label=["answer"])
    # Equal rows with neither a name nor a time may be the votes of different people.
    is_identified = (table["_annotator_id"] != "") | (table["_timestamp"] != "")
    record = []
    if is_identified.all():
        record = [item, "_annotator_id", "answer", "_timestamp", "_task_hash"]
    return Export(table, "Prodigy", columns, record=record)


def _annotator_ids(table: Table) -> np.ndarray:
    """Return who answered each row, which is its `_annotator_id` or else its `_session_id`.

    Older tasks and a review's list of sessions have only the session. If the other rows give that
    session exactly one annotator, these rows get the same.
    """
    annotators = table["_annotator_id"]
    sessions = table["_session_id"]
    annotators_by_session: dict[str, set[str]] = {}
    for session, annotator in set(zip(sessions, annotators)):
        if session and annotator:
            annotators_by_session.setdefault(session, set()).add(annotator)

    def annotator_of(session: str) -> str:
        candidates = list(annotators_by_session.get(session, ()))
        return candidates[0] if len(candidates) == 1 else session

    return np.where(annotators != "", annotators, recode(sessions, annotator_of))


def _with_person_column(table: Table) -> Table:
    """Add a column `_person` for --annotator, in which one person's sessions have one name.

    Prodigy calls a session `DATASET-NAME`, or else by the time that the server started. So one
    person may have several ids, but two people may have such ids too. They therefore stay apart
    unless the user names this column, and the account says where that would make a difference.
    """

    def person_of(annotator: str) -> str:
        if _START_TIME.fullmatch(annotator):
            return table.account.name
        return annotator.rpartition("-")[2]

    ids_by_person: dict[str, list[str]] = {}
    for annotator in distinct(table["_annotator_id"]):
        ids_by_person.setdefault(person_of(annotator), []).append(annotator)
    for ids in ids_by_person.values():
        if len(ids) > 1:
            table.account.notes.append(
                f"if {ids[0]} and {ids[1]} are one person's sessions, pass --annotator _person"
            )
            break
    return table.assign({"_person": recode(table["_annotator_id"], person_of)})


def _refuse_task_per_class(table: Table, is_choice: np.ndarray) -> None:
    """Refuse a file whose binary tasks, the rows that are no choice, ask about several labels."""
    asked_labels = set(table["label"][~is_choice]) - {""}
    if len(asked_labels) > 1:
        label = max(asked_labels)
        raise WelError(
            f"{table.place(table['label'] == label)}, asks of {label}, and other tasks of"
            f" {min(asked_labels)}. This is multi-label data with a task for each class, which"
            " leaves sets unfinished. Keep the tasks of one label, or pass choice tasks with"
            " --multi-label."
        )


def _task_labels(table: Table, decisions: np.ndarray, is_choice: np.ndarray) -> np.ndarray:
    """Return each row's label: the accepted options of a choice task, or else the decision.

    Tasks of spans or of free text get an answer that `answers.other_kind` knows, so that they are
    later refused by name.
    """
    labels = np.where(is_choice, table["accept"], decisions)
    has_only_spans = (table["label"] == "") & ~table.is_one_of("spans", "", "[]")
    is_span_task = has_only_spans | table.is_one_of("_view_id", *_SPAN_VIEWS)
    is_text_task = table.is_one_of("_view_id", "text_input")
    labels[is_span_task & ~is_choice] = '{"start": "..."}'
    labels[is_text_task & ~is_choice] = '{"text": "..."}'
    return labels


def _version_rows(versions: list[Any]) -> Iterator[dict[str, Any]]:
    """Yield a row per annotator of a reviewed task. Those who answered alike share a version.

    What a version lacks is left blank, since the row would otherwise keep what the reviewer did.
    """
    for version in versions:
        own_session = version.get("_session_id")
        for session in version.get("sessions") or [own_session]:
            # A version is a copy of one session's task, so its annotator is only that session's.
            annotator = version.get("_annotator_id") if session == own_session else None
            yield {
                "answer": version.get("answer", ""),
                "label": version.get("label"),
                "_view_id": version.get("_view_id"),
                "accept": version.get("accept", ""),
                "_annotator_id": annotator or "",
                "_session_id": session or "",
                "_timestamp": version.get("_timestamp", ""),
                "_task_hash": version.get("_task_hash", ""),
            }
