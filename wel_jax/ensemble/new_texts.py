"""Texts to predict on that are given in Python, and what is said of incomplete ones."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from wel_jax.annotations import Text
from wel_jax.data.cells import as_cell, tidy
from wel_jax.data.formats.frames import as_columns
from wel_jax.data.inputs import named_in, table_texts
from wel_jax.data.lewidi import TURNS
from wel_jax.errors import WelError, listing

Input = str | Sequence[str] | Mapping[str, str]
"""One text: a string, a sequence of its fields, or a mapping from the fields' names to them."""


def is_table(value: object) -> bool:
    """Return whether a value is a DataFrame or a dict of columns."""
    return isinstance(value, Mapping) or hasattr(value, "columns")


def fields_of(texts: Any, fields: Sequence[str]) -> list[Text]:
    """Return each text's fields, tidied as a file's would be.

    Args:
        texts: A table, or a list of `Input`s.
        fields: The names of the model's fields. If there are three or more, as in a dialogue, a
            text may give only the last.
    """
    texts = as_columns(texts)
    if isinstance(texts, str | bytes) or not np.iterable(texts):
        raise WelError("predict takes a list of texts. Wrap a single one: [text].")
    if not is_table(texts):
        return [_as_text(text, fields) for text in texts]
    table: Any = texts
    columns = [table[name] for name in table]
    if any(column is None or np.isscalar(column) for column in columns):
        raise WelError("predict takes a list of texts, or a dict of lists. Wrap one: [record].")
    has_rows = any(len(column) for column in columns)
    return table_texts(table, fields) if has_rows else []


def with_all_fields(texts: Sequence[Text], fields: Sequence[str]) -> list[Text]:
    """Pad each text at the front with empty fields, to the number of the model's `fields`."""
    return [("",) * (len(fields) - len(text)) + text for text in texts]


def names_of(annotator: Any, texts: Any, count: int) -> list[list[str]]:
    """Return the names of each text's annotators.

    Args:
        annotator: A name for each text, the column of `texts` that has those, or one name for all.
        texts: The table or the list that the user gave.
        count: How many texts that holds.
    """
    cells = _annotator_column(annotator, texts, count) if np.isscalar(annotator) else annotator
    names = [named_in(cell) for cell in cells]
    if len(names) != count:
        raise WelError(f"there are {count} texts and {len(names)} annotators. Give one for each.")
    return names


def _annotator_column(name: Any, texts: Any, count: int) -> Iterable[Any]:
    """Return the column `name` of the texts, or if there is none, that name `count` times."""
    if is_table(texts) and name in texts:
        return texts[name]
    if isinstance(texts, list) and all(isinstance(text, dict) and name in text for text in texts):
        return [record[name] for record in texts]
    return [name] * count


def _as_text(text: Input, fields: Sequence[str]) -> Text:
    """Return one input as a tuple of tidied fields, or refuse one that the model cannot read."""
    if isinstance(text, Mapping):
        missing = [name for name in fields if name not in text]
        if missing:
            raise WelError(f"a text lacks {listing(missing)}. It needs {listing(fields)}.")
        text = [text[name] for name in fields]
    cells = tuple(text) if isinstance(text, tuple | list | np.ndarray) else (text,)
    if not all(isinstance(cell, str) for cell in cells):
        raise WelError(f"{text!a:.60} is not text. Pass strings, with '' for a missing one.")
    is_last_field_alone = len(cells) == 1 and len(fields) > 2
    if len(cells) != len(fields) and not is_last_field_alone:
        raise WelError(
            f"this ensemble reads {len(fields)} text fields ({listing(fields)}), and got"
            f" {len(cells)}. Give each item all of them."
        )
    return tuple(tidy(as_cell(cell)) for cell in cells)


def count_gaps(texts: Iterable[Text], fields: Sequence[str]) -> Counter[str]:
    """Count the texts that lack a field, by the warning that describes what they lack.

    Each warning is a format for logging, with a `%d` for its count.
    """
    warnings = (_gap_warning(text, fields) for text in texts)
    return Counter(warning for warning in warnings if warning)


def _gap_warning(text: Text, fields: Sequence[str]) -> str:
    """Return the warning for a text's missing fields, or an empty string if it lacks none.

    The warning is a format for logging, with a `%d` for the number of such texts.
    """
    if not any(text):
        return "rows with no text: %d. They keep their place, with an empty text's result."
    if len(text) == 2 and not all(text):
        return "pairs with an empty side: %d. The other side alone decides their result."
    # A dialogue is judged on its last turn, which may well be its first.
    if len(text) < len(fields) and tuple(fields) != TURNS:
        names = listing(fields).replace("%", "%%")
        return f"texts with only the last of the fields {names}: %d. The others are left empty."
    return ""
