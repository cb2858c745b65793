"""The groups into which a column of `--by` divides the items."""

import re

import numpy as np

from wel_jax.data.cells import distinct, number
from wel_jax.errors import WelError

_MOST_GROUPS = 1000
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


def values_in_order(cells: np.ndarray, column: str) -> list[str]:
    """Return a column's different values, as a reader would sort them, with any blank one last.

    >>> values_in_order(np.array(["week 10", "", "week 9"], object), "week")
    ['week 9', 'week 10', '']
    >>> values_in_order(np.array(["March", "Jan", "Feb"], object), "month")
    ['Jan', 'Feb', 'March']

    Raises:
        WelError: If there are too many to be groups.
    """
    all_values = list(distinct(cells))
    if len(all_values) > _MOST_GROUPS:
        raise WelError(
            f"{column} has {len(all_values):,} values, and --by takes up to {_MOST_GROUPS:,}. Name"
            " a coarser column, such as a month in place of a time."
        )
    values = [value for value in all_values if value]
    if all(number(value) is not None for value in values):
        values.sort(key=lambda value: number(value) or 0)
    elif all(value.isalpha() and value[:3].lower() in _MONTHS for value in values):
        values.sort(key=lambda value: _MONTHS.index(value[:3].lower()))
    else:
        values.sort(key=lambda value: re.sub(r"\d+", lambda digits: digits[0].zfill(20), value))
    return values + [""] * (len(all_values) - len(values))


def shown(value: str) -> str:
    """Return a group's name for a table or a sentence."""
    return value or "(blank)"
