"""Prodigy's JSONL, of binary and choice tasks, and of their reviews."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from wel_jax.data.cells import folded, recode
from wel_jax.data.export import Columns, Export, expand
from wel_jax.data.table import Table
from wel_jax.errors import WelError

_SPAN_VIEWS = ("ner", "ner_manual", "spans", "spans_manual")


def convert(table: Table) -> Export | None:
    """Read a table as Prodigy's export, or return None if it lacks `_input_hash` or `answer`.

    Ignored tasks and rejected choice tasks are left out. Of a review, the annotators' versions
    under it are read.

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

    people = np.where(table["_annotator_id"] != "", table["_annotator_id"], table["_session_id"])
    labels = _task_labels(table, decisions, is_choice)
    table = table.assign({"answer": labels, "_annotator_id": people})
    is_unanswered = (decisions == "ignore") | (is_choice & (decisions == "reject"))
    table = table.without(is_unanswered, "ignored or rejected tasks")

    item = table.column("_input_hash")
    annotator = "_annotator_id" if (people != "").any() else ""
    texts = table.matching(["text"])
    columns = Columns(text=texts, item=[item], annotator=annotator, label=["answer"])
    record = [item, "_annotator_id", "answer", "_timestamp", "_task_hash"]
    return Export(table, "Prodigy", columns, record=record)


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
    """Yield a row per annotator of a reviewed task. Those who answered alike share a version."""
    for version in versions:
        annotators = version.get("sessions") or [version.get("_session_id", "")]
        for annotator in annotators:
            yield {
                "answer": version.get("answer"),
                "label": version.get("label"),
                "_view_id": version.get("_view_id"),
                "accept": version.get("accept", ""),
                "_annotator_id": annotator,
            }
