"""Words that programs write for a missing value, which are neither ids, names nor labels."""

import re
from collections.abc import Collection

import numpy as np

from wel_jax.data.cells import distinct, number, recode, tidy
from wel_jax.data.labels import label_key
from wel_jax.data.table import Table
from wel_jax.errors import WelError

_ALWAYS = {"<no annotation>", "<no label>", "<na>", "#n/a", "#null!", "\\n", "nan"}
"""What INCEpTION, pandas, Excel, SPSS, databases and NumPy write, in lower case."""
_IN_LABELS = {"NA", "NULL", "null"}
"""What R and SQL write. A class may be called so too."""
_IN_NAMES = {*_IN_LABELS, "N/A", "n/a", "None"}
"""These may be an answer, but name no item, group or person."""
_TWO_CAPITALS = re.compile("[A-Z]{2}")


def markers_among(cells: Collection[str], doubtful: Collection[str] = _IN_NAMES) -> set[str]:
    """Return those of a column's distinct cells that stand for a missing value.

    Args:
        cells: The distinct cells.
        doubtful: The words that are markers in such a column, beside those that always are. `NA` is
            none beside other pairs of capitals, which are initials or the codes of regions.

    >>> markers_among(["7", "NA"]), markers_among(["EU", "NA"])
    ({'NA'}, set())
    """
    short_cells = [cell for cell in cells if len(cell) < 20]
    stripped = [cell.strip() for cell in short_cells]
    markers = {
        cell
        for cell, word in zip(short_cells, stripped)
        if word in doubtful or word.lower() in _ALWAYS
    }
    if markers and any(_TWO_CAPITALS.fullmatch(word) and word != "NA" for word in stripped):
        markers = {cell for cell in markers if cell.strip() != "NA"}
    return markers


def is_marker(column: np.ndarray, doubtful: Collection[str] = _IN_NAMES) -> np.ndarray:
    """Return a mask of the cells that stand for a missing value, as `markers_among` finds them."""
    markers = markers_among(distinct(column), doubtful)
    if not markers:
        return np.zeros(len(column), bool)
    return recode(column, markers.__contains__, bool)


def blanked(column: np.ndarray) -> np.ndarray:
    """Return a column of ids or names with a blank for every marker of a missing value."""
    is_missing = is_marker(column)
    return np.where(is_missing, "", column) if is_missing.any() else column


def without_missing_labels(judged: Table, named: Collection[str], has_gaps: bool) -> Table:
    """Leave out the judgements whose label stands for a missing one.

    `NA` and `NULL` do so among numbers, and in tables that must have a cell where no one judged.
    Beside other such words, as in `None` and `NA`, they are classes, since a program writes one.

    Args:
        judged: A row for each judgement.
        named: The labels that flags name. They are classes, whatever they are called.
        has_gaps: Whether a file has a column for each annotator.

    Raises:
        WelError: If such a label may as well be a class.
    """
    named_keys = {label_key(label) for label in named}
    labels = [label for label in distinct(judged["label"]) if label_key(label) not in named_keys]
    markers = markers_among(labels, doubtful=())
    doubtful = markers_among(labels, _IN_LABELS) - markers
    spellings = {tidy(label) for label in markers_among(labels) - markers}
    if doubtful and len(spellings) == 1:
        classes = set(labels) - markers - doubtful
        are_numbers = all(_is_number_or_truth(label) for label in classes)
        if not (has_gaps or are_numbers):
            label = min(doubtful)
            raise WelError(
                f'{judged.place(judged["label"] == label)}, has the label "{label}". If that means'
                f" no answer, pass --drop {label}. If it is a class, pass --merge {label}={label}."
            )
        markers |= doubtful
    for marker in sorted(markers):
        judged = judged.without(judged["label"] == marker, f'missing labels, written "{marker}"')
    return judged


def _is_number_or_truth(label: str) -> bool:
    """Return whether a label is a number, `true` or `false`."""
    return number(label) is not None or label_key(label) in ("true", "false")
