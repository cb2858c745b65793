"""Infer the column that says who made each judgement."""

from collections.abc import Sequence

from wel_jax.data import names
from wel_jax.data.cells import codes_of, column_key, repeated, varies
from wel_jax.data.export import Columns
from wel_jax.data.layout.choosing import only_candidate, row_codes, unused_columns
from wel_jax.data.table import Table


def infer_annotator(table: Table, columns: Columns) -> str:
    """Return the annotator column, or an empty string if the table has none.

    A name such as `rater` is trusted. One such as `user` is the second choice, and is passed over
    if each text has only one user, who may well be its author.

    Args:
        table: The table that is being read. A column that is passed over is noted in its account.
        columns: The roles that are settled so far, which include the texts.

    Raises:
        WelError: If several columns may be the annotator.
    """
    unused = unused_columns(table, columns)
    candidates = table.matching(names.ANNOTATOR, unused)
    if columns.counts:
        # Beside counts, a plural such as "annotators" is their number.
        candidates = [column for column in candidates if not column_key(column).endswith("s")]
    if candidates:
        # An id and a name for the same people are no real choice.
        if _group_rows_alike(table, candidates):
            candidates = candidates[:1]
        return only_candidate(table, candidates, "annotator")

    user = only_candidate(table, table.matching(names.USER, unused), "annotator")
    if not user:
        return ""
    text_codes = row_codes(table, columns.text)
    if repeated(text_codes).any() and not varies(table[user], text_codes):
        table.account.notes.append(f"{user} never varies within a text, so is not the annotator")
        return ""
    return user


def _group_rows_alike(table: Table, column_names: Sequence[str]) -> bool:
    """Tell whether all these columns divide the rows into the same groups of equal cells."""
    first, *others = column_names
    return all((codes_of(table[other]) == codes_of(table[first])).all() for other in others)
