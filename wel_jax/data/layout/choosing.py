"""Small steps that the inference of every role shares."""

from collections.abc import Sequence

import numpy as np

from wel_jax.data.cells import codes_of
from wel_jax.data.export import Columns
from wel_jax.data.hints import flags
from wel_jax.data.table import Table
from wel_jax.errors import WelError, listing


def unused_columns(table: Table, columns: Columns) -> list[str]:
    """Return the table's columns that have no role in `columns` yet, in the table's order."""
    used = set(columns.names())
    return [column for column in table.cells if column not in used]


def row_codes(table: Table, column_names: Sequence[str]) -> np.ndarray:
    """Number the rows from 0, giving one number to rows that are equal in all the named columns."""
    return codes_of(*(table[column] for column in column_names))


def only_candidate(table: Table, candidates: Sequence[str], role: str) -> str:
    """Return the one candidate for an optional role, or an empty string if there is none.

    Args:
        table: The table that has the candidates.
        candidates: The columns that may have the role.
        role: The role as its flag spells it, such as `item`.

    Raises:
        WelError: If there are several candidates.
    """
    if not candidates:
        return ""
    if len(candidates) > 1:
        hint = f"Name it, as in {flags(f'--{role}', candidates[:1])}."
        raise unclear_role_error(table, candidates, role, hint)
    return table.column(candidates[0])


def unclear_role_error(table: Table, candidates: Sequence[str], role: str, hint: str) -> WelError:
    """Build the error for a role that has several candidates, or none.

    Args:
        table: The table that is being read.
        candidates: The columns that may have the role.
        role: The role as its flag spells it, such as `text`.
        hint: The message's last sentences, which say what to pass.
    """
    if candidates:
        return WelError(
            f"{table.account.name} has several columns that may be the {role}:"
            f" {listing(candidates, 40)}. Choose one. {hint}"
        )
    return WelError(
        f"{table.account.name} has no column with a usual name for the {role}. Its columns are"
        f" {listing(table.cells, 40)}. {hint}"
    )
