"""Read what is known of the annotators. That is done only when a user asks for it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wel_jax.data import names
from wel_jax.data.cells import column_key, folded, number, numbered, recode, tidy, tidy_id
from wel_jax.data.controls import person_key
from wel_jax.data.formats import read_table
from wel_jax.data.formats.documents import NO_LABELS
from wel_jax.data.shapes import without_total
from wel_jax.data.table import Table, concatenate
from wel_jax.errors import WelError, listing

# The usual headers of a column of people's names, the likeliest first.
_NAME_COLUMNS = (
    *names.ANNOTATOR,
    *names.USER,
    "participant_id",
    "participant",
    "id",
    "name",
    "email",
)
# The last two are what Prolific puts in place of an answer.
_MISSING = (*names.MISSING, "data_expired", "consent_revoked")
# The header of a column of ids or times, such as `session_id` or `started_at`, or of an index.
_ID_OR_TIME_COLUMN = re.compile(r"(^|_)(id|time|date|timestamp|at)$|^unnamed")
# A name such as `Ann7`. The group is what stands before its number.
_NUMBERED_NAME = re.compile(r"(\D+)\d+")


class Profiles(NamedTuple):
    """People, and their values of some traits."""

    names: tuple[str, ...]
    traits: dict[str, np.ndarray]
    """Per trait, a string for each person, empty where it is not known."""


def read_profiles(
    sources: Sequence[Any],
    traits: Sequence[str],
    annotators: Sequence[str],
    column: str = "",
    encoding: str = "",
) -> Profiles:
    """Read tables with a row per person, or with a person's traits on each of their rows.

    Args:
        sources: Files, or tables in memory.
        traits: The columns to use. By default, all that put people into groups.
        annotators: The names in the annotations, by which the column of names is found.
        column: The header of the annotations' column of annotators, if the user named it. It is
            tried first as the column of names.
        encoding: The encoding of text files, or an empty string to detect it.
    """
    tables = []
    for source in sources:
        path_or_table = Path(source) if isinstance(source, str) else source
        table = read_table(path_or_table, [*traits, column, NO_LABELS], encoding)
        tables.append(without_total(table))
    table = concatenate(tables)

    name_column, name_of_row = _find_names(table, annotators, column)
    table = table.assign({name_column: name_of_row}).take(name_of_row != "")
    person_of_row = numbered(table[name_column], person_key)
    _, first_rows = np.unique(person_of_row, return_index=True)
    if traits:
        values_by_trait = _named_traits(table, traits, name_column, person_of_row)
    else:
        values_by_trait = _likely_traits(table, name_column, person_of_row)
    return Profiles(tuple(table[name_column][first_rows]), values_by_trait)


def _named_traits(
    table: Table, traits: Sequence[str], name_column: str, person_of_row: np.ndarray
) -> dict[str, np.ndarray]:
    """Return each person's value of the traits that the user names, and refuse a second value."""
    trait_columns = [table.column(trait, "--trait") for trait in traits]
    values_by_trait = {}
    for column in trait_columns:
        values, contradicts = _value_per_person(table[column], person_of_row)
        if contradicts.any():
            person = table[name_column][contradicts.argmax()]
            raise WelError(
                f'{table.place(contradicts)}, gives "{person}" a second value of {column}.'
                " A trait has one value for each annotator: correct it, or leave it out."
            )
        values_by_trait[column] = values
    return values_by_trait


def _likely_traits(
    table: Table, name_column: str, person_of_row: np.ndarray
) -> dict[str, np.ndarray]:
    """Return each person's value in every column that has one per person, and makes groups."""
    values_by_trait = {}
    for column in table.cells:
        values, contradicts = _value_per_person(table[column], person_of_row)
        if column != name_column and not contradicts.any() and _makes_groups(column, values):
            values_by_trait[column] = values
    if not values_by_trait:
        raise WelError(
            f"{table.account.name} has no column that puts its annotators into groups. Name one"
            f" with --trait. Its columns are {listing(table.cells)}."
        )
    return values_by_trait


def _find_names(table: Table, annotators: Sequence[str], preferred: str) -> tuple[str, np.ndarray]:
    """Find the first column of a table of profiles that names any of the annotators.

    The column `preferred` is tried first, and then those with a usual header, such as `annotator`
    or `email`. If the table has none of these, every column is tried.

    Returns:
        The column, and its cells as the annotations would spell them.
    """
    annotator_keys = {person_key(name) for name in annotators}
    usual_columns = []
    for header in (column_key(preferred), *_NAME_COLUMNS):
        usual_columns += table.matching([header])
    prefix = _prefix_before_numbers(annotators)

    for column in usual_columns or table.cells:
        cells = recode(table[column], tidy_id)
        # The annotations may say Ann7 where the profiles say 7.
        if prefix and "".join(cells).isdigit():
            cells = np.where(cells == "", "", prefix + cells)
        if annotator_keys.intersection(recode(cells, person_key)):
            return column, cells
    if usual_columns and usual_columns[0] in table.matching(names.ANNOTATOR):  # All are new people.
        return usual_columns[0], recode(table[usual_columns[0]], tidy_id)
    raise WelError(
        f"{table.account.name} names none of the annotators, who are"
        f" {listing(annotators, limit=5)}."
        ' Give it a column "annotator" with those names.'
    )


def _prefix_before_numbers(annotators: Sequence[str]) -> str:
    """Return the prefix if all names are one prefix and a number, or else an empty string.

    >>> _prefix_before_numbers(["Ann1", "Ann7"]), _prefix_before_numbers(["Ann1", "Bo"])
    ('Ann', '')
    """
    prefixes = set()
    for name in annotators:
        match = _NUMBERED_NAME.fullmatch(name)
        prefixes.add(match[1] if match else "")
    return prefixes.pop() if len(prefixes) == 1 else ""


def _value_per_person(
    cells: np.ndarray, person_of_row: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each person's first value in a column, and a mask of the rows that give another.

    Cells such as `n/a` count as blank. A person with only blank cells has an empty value.
    """
    cells = recode(cells, lambda cell: "" if folded(cell) in _MISSING else tidy_id(tidy(cell)))
    is_filled = cells != ""
    values = np.full(person_of_row.max(initial=-1) + 1, "", object)
    # The last write to a place wins, so writing backwards leaves each person's first value.
    backwards = np.flatnonzero(is_filled)[::-1]
    values[person_of_row[backwards]] = cells[backwards]
    differs = recode(cells, folded) != recode(values, folded)[person_of_row]
    return values, is_filled & differs


def _makes_groups(column: str, values: np.ndarray) -> bool:
    """Tell whether a column, with these values for its people, puts them into groups.

    Names, addresses and times single people out. Numbers such as ages can be put into bands.
    """
    key = column_key(column)
    if key in _NAME_COLUMNS or _ID_OR_TIME_COLUMN.search(key):
        return False
    distinct_values = pd.unique(values[values != ""])
    if len(distinct_values) < 2:
        return False
    has_few_values = len(distinct_values) <= max(2, len(values) / 2)
    # A few words may stand among numbers, as "over 60" does.
    word_count = sum(number(value) is None for value in distinct_values)
    is_mostly_numbers = word_count <= len(distinct_values) / 4
    return has_few_values or is_mostly_numbers
