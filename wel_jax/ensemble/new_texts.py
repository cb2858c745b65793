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


def fields_of(given: Any, fields: Sequence[str]) -> list[Text]:
    """Each item's fields, read as a file's would be. Of three or more, the last may come alone."""
    if isinstance(given := as_columns(given), str | bytes) or not np.iterable(given):
        raise WelError("predict takes a list of texts. Wrap a single one: [text].")
    if isinstance(given, Mapping) and any(np.isscalar(x) or x is None for x in given.values()):
        raise WelError("predict takes a list of texts, or a dict of lists. Wrap one: [record].")
    if isinstance(given, Mapping) or hasattr(given, "columns"):
        table: Any = given
        return table_texts(table, fields) if any(len(table[name]) for name in table) else []
    return [_as_text(text, fields) for text in given]


def with_all_fields(texts: Sequence[Text], fields: Sequence[str]) -> list[Text]:
    """The texts, with empty fields before a last one that came alone."""
    return [("",) * (len(fields) - len(text)) + text for text in texts]


def names_of(annotator: Any, texts: Any, count: int) -> list[list[str]]:
    """Each text's annotators, from a name for each, the column that has those, or one name."""
    if np.isscalar(annotator):
        if isinstance(texts, Mapping) or hasattr(texts, "columns"):
            annotator = texts[annotator] if annotator in texts else [annotator] * count
        elif isinstance(texts, list) and all(isinstance(x, dict) and annotator in x for x in texts):
            annotator = [record[annotator] for record in texts]
        else:
            annotator = [annotator] * count
    if len(names := list(map(named_in, annotator))) != count:
        raise WelError(f"there are {count} texts and {len(names)} annotators. Give one for each.")
    return names


def _as_text(text: Input, fields: Sequence[str]) -> Text:
    if isinstance(text, Mapping):
        if missing := [name for name in fields if name not in text]:
            raise WelError(f"a text lacks {listing(missing)}. It needs {listing(fields)}.")
        text = [text[name] for name in fields]
    cells = tuple(text) if isinstance(text, tuple | list | np.ndarray) else (text,)
    if not all(isinstance(cell, str) for cell in cells):
        raise WelError(f"{text!a:.60} is not text. Pass strings, with '' for a missing one.")
    if len(cells) != len(fields) and not (len(cells) == 1 and len(fields) > 2):
        raise WelError(
            f"this ensemble reads {len(fields)} text fields ({listing(fields)}), and got"
            f" {len(cells)}. Give each item all of them."
        )
    return tuple(tidy(as_cell(cell)) for cell in cells)


def gaps(texts: Iterable[Text], fields: Sequence[str]) -> Counter[str]:
    """How many texts lack something, by what is to be said of them."""

    def gap(text: Text) -> str:
        if not any(text):
            return "rows with no text: %d. They keep their place, with an empty text's result."
        if len(text) == 2 and not all(text):
            return "pairs with an empty side: %d. The other side alone decides their result."
        # A dialogue is judged on its last turn, which may well be its first.
        if len(text) < len(fields) and tuple(fields) != TURNS:
            names = listing(fields).replace("%", "%%")
            return f"texts with only the last of the fields {names}: %d. The others are left empty."
        return ""

    return Counter(filter(None, map(gap, texts)))
