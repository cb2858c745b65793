"""Argilla 1 and 2, as records or as a dataset on the Hugging Face hub."""

import functools
import re
from itertools import zip_longest
from typing import Any

import numpy as np

from wel_jax.data.cells import as_cell, as_structure
from wel_jax.data.export import Columns, Export, expand
from wel_jax.data.table import Table

_SAMPLE_ROWS = 5000
_RESPONSE_KEYS = ("value", "user_id", "status")
_RESPONSES_FIRST = re.compile(r"^responses\.(.+)")
"""A column's name of the form `responses.QUESTION`. Group 1 is the question."""


def convert(table: Table) -> Export | None:
    """Read a table as Argilla's export, or return None if it has no column of responses.

    Each question becomes one column, whose cells are JSON lists of `{value, user_id, status}`.

    Args:
        table: One file's rows, as they were read.
    """
    is_version_1_records = "responses" in table.cells and table.starting("fields.")
    if is_version_1_records:
        table = expand(table, "responses", _group_by_question)
    responses = {
        _RESPONSES_FIRST.sub(r"\1.responses", name): cells
        for name, cells in _response_columns(table).items()
    }
    if not responses:
        return None
    if "_server_id" in table.cells and not _have_statuses(responses):
        table.account.notes.append(
            "no response has a status, so any drafts and discarded responses count too; to leave"
            " them out, export with to_datasets() or flatten=True"
        )
    columns = Columns(text=table.starting("fields."), label=list(responses))
    return Export(table.assign(responses), "Argilla", columns, shape="lists")


def _have_statuses(responses: dict[str, list[str]]) -> bool:
    """Return whether any response has a status, which Argilla 2 omits from nested records."""
    return any('"status":' in cell for cells in responses.values() for cell in cells)


def _group_by_question(responses: list[Any]) -> list[dict[str, Any]]:
    """Regroup one record's responses, which Argilla 1 lists by user, into a list per question.

    Returns:
        One row, with a column `responses.QUESTION` per question, and `responses` blanked.
    """
    row: dict[str, Any] = {"responses": ""}
    for response in responses:
        answers = response.get("values") or {}
        for question, answer in answers.items():
            entry = {key: response.get(key) for key in _RESPONSE_KEYS} | answer
            row.setdefault(f"responses.{question}", []).append(entry)
    return [row]


def _response_columns(table: Table) -> dict[str, list[str]]:
    """Return each question's responses as a JSON list per row, from any of Argilla's layouts.

    A question Q has the columns `Q.responses`, `Q.responses.users` and `Q.responses.status`, or
    the columns `Q.value`, `Q.user_id` and `Q.status`, or one column of whole responses.
    """
    responses = {}
    for column in table.cells:
        question = column.removesuffix(".value")
        if column.endswith(".responses") and f"{column}.users" in table.cells:
            responses[column] = _join_responses(
                table[column], table[f"{column}.users"], table[f"{column}.status"]
            )
        elif column.endswith(".value") and table.has(f"{question}.user_id"):
            responses[f"{question}.responses"] = _join_responses(
                table[column], table[f"{question}.user_id"], table[f"{question}.status"]
            )
        elif _holds_whole_responses(table, column):
            responses[column] = [as_cell(_as_list(as_structure(cell))) for cell in table[column]]
    return responses


def _holds_whole_responses(table: Table, column: str) -> bool:
    """Return whether a column's first filled cell lists objects with a `value` and a `user_id`."""
    # A question may have no response until late in the file. Other columns get a short look.
    is_question = column.startswith("responses.") or f"{column}-suggestion" in table.cells
    cells = table[column] if is_question else table[column][:_SAMPLE_ROWS]
    first_filled = next((cell for cell in cells if len(cell) > len("[]")), "")
    if "user_id" not in first_filled:
        return False
    entries = _as_list(as_structure(first_filled))
    if not entries or not isinstance(entries[0], dict):
        return False
    return "value" in entries[0] and "user_id" in entries[0]


def _as_list(responses: Any) -> list[Any]:
    """Return responses as a list of objects, which the hub may hold as an object of lists.

    Anything that is neither gives an empty list.

    >>> _as_list({"value": ["ok", "rude"], "user_id": ["ann"]})
    [{'value': 'ok', 'user_id': 'ann'}, {'value': 'rude', 'user_id': None}]
    """
    if isinstance(responses, list):
        return responses
    if not isinstance(responses, dict):
        return []
    if not all(isinstance(values, list) for values in responses.values()):
        return []
    return [dict(zip(responses, entry)) for entry in zip_longest(*responses.values())]


def _join_responses(values: np.ndarray, users: np.ndarray, statuses: np.ndarray) -> list[str]:
    """Join three columns of parallel lists into a JSON list of response objects per row."""
    parse = functools.cache(_parse_entries)  # Most cells are repeats.
    cells = []
    for value, user, status in zip(values, users, statuses):
        lists = {"value": parse(value), "user_id": parse(user), "status": parse(status)}
        cells.append(as_cell(_as_list(lists)))
    return cells


def _parse_entries(cell: str) -> Any:
    """Return the entries that a cell lists. Any other cell is one entry, or none if it is blank."""
    entries = as_structure(cell)
    if entries is not None:
        return entries
    return [cell] if cell.strip() else []
