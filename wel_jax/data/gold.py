"""Reading the known answers to some of the items."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.data.classes import in_classes
from wel_jax.data.clusters import text_key
from wel_jax.data.formats import read_table
from wel_jax.data.read import TO_COUNT_VOTES, Reading, read
from wel_jax.data.table import Table
from wel_jax.errors import WelError, listing

_SHARED_OPTIONS = ("text", "item", "label", "counts", "multi_label", "merge", "drop", "encoding")
"""The options for reading the votes that apply to the known answers too."""
_ANSWER_COLUMNS = ("gold", "gold_label", "truth", "ground_truth", "true_label")
"""The usual names of a column of known answers."""


def read_gold(
    source: Any, data: Annotations, options: Mapping[str, Any], notes: list[str]
) -> np.ndarray:
    """Read the known answers, and line them up with the annotated items.

    Args:
        source: A file or a table with a row per item, which has its id or its text, and its answer.
        data: The annotations.
        options: The options that the annotations were read with. They apply to the source too, as
            far as it has the columns that they name.
        notes: Receives the account of how the source was read.

    Returns:
        The answers, shaped and numbered like `data.hard`, with -1 where none is known.

    Raises:
        WelError: If an answer is no class of `data`, an item has two, or no item has one.
    """
    if isinstance(source, str):
        source = Path(source)
    table = read_table(source, (), options.get("encoding") or "")
    reading = _read_answers(source, table, options)
    name = f"the known answers in {table.account.name}"
    remedy = "Spell them as in the votes. A class that no one chose can be added with --order."
    gold = in_classes(
        reading.annotations, data.classes, data.values, name, "the votes have", remedy
    )
    _refuse_two_answers(gold, name)

    gold_rows = _find_gold_rows(data, gold, name)
    is_known = gold_rows >= 0
    unused_count = len(gold) - len(np.unique(gold_rows[is_known]))
    notes.extend(reading.account)
    notes.append(f"  known answers: {is_known.sum():,}; for no item with votes: {unused_count:,}")
    answers = gold.hard[gold_rows]
    answers[~is_known] = -1
    return answers


def _read_answers(source: Any, table: Table, options: Mapping[str, Any]) -> Reading:
    """Read a source of known answers as annotations, with the options that the votes had.

    If `table`, the source's content, has a column such as `gold`, that one is read as the label.
    """
    inherited = {key: options[key] for key in _SHARED_OPTIONS if options.get(key)}
    answer_columns = table.matching(_ANSWER_COLUMNS)
    if answer_columns:
        inherited["label"] = answer_columns[:1]
        inherited["counts"] = ()
    try:
        return read(source, (), (), {}, inherited, TO_COUNT_VOTES)
    except WelError as error:
        raise WelError(
            f"{error} Flags are for the votes, so here call the columns id, text and label."
        ) from error


def _refuse_two_answers(gold: Annotations, name: str) -> None:
    """Refuse known answers that disagree about an item. `name` is theirs, for the message."""
    is_split = gold.distributions.max(axis=-1) < 1  # [items, questions]
    has_two_answers = is_split.any(axis=1)
    if has_two_answers.any():
        item_id = gold.ids[has_two_answers.argmax()]
        raise WelError(f'{name} give "{item_id}" two labels. Keep one.')


def _find_gold_rows(data: Annotations, gold: Annotations, name: str) -> np.ndarray:
    """Return, per item of `data`, the index of the same item in `gold`, or -1 if it is not there.

    Items are matched by text if both sides have texts, and otherwise by id. A table with no ids
    has its rows' numbers for them, so texts are the safer key.

    Raises:
        WelError: If no item is matched. `name` is that of the known answers, for the message.
    """
    by_text = bool(gold.fields and data.fields)
    data_keys = [text_key(text) for text in data.texts] if by_text else data.ids
    gold_keys = [text_key(text) for text in gold.texts] if by_text else gold.ids
    row_by_key = {key: row for row, key in enumerate(gold_keys)}
    gold_rows = np.array([row_by_key.get(key, -1) for key in data_keys])
    if (gold_rows < 0).all():
        missing = "texts" if by_text else f"ids, such as {listing(data.ids[:3])}"
        raise WelError(f"{name} are for none of the items. Give them their {missing}.")
    return gold_rows
