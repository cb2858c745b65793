"""Find the columns that each count the votes for one class."""

from collections import Counter
from collections.abc import Sequence

from wel_jax.data import cells, hints, names
from wel_jax.data.cells import column_key
from wel_jax.data.table import Table
from wel_jax.errors import listing


def unpack_counts(table: Table, column: str) -> tuple[Table, list[str]]:
    """Spread a column of objects such as `{"ok": 2, "rude": 1}` over a new column per class.

    Args:
        table: The table that is being read.
        column: The one column that --counts names.

    Returns:
        The table with new columns such as `votes.ok`, and their names. If the column holds no
        objects, nothing is added and the names are just `[column]`.
    """
    parsed = cells.recode(table[column], cells.as_structure)
    records = [record if isinstance(record, dict) else {} for record in parsed]
    new_columns = {}
    for class_name, votes in cells.by_key(records).items():
        new_columns[f"{column}.{class_name}"] = [cells.as_cell(count) for count in votes]
    return table.assign(new_columns), list(new_columns) or [column]


def infer_counts(table: Table, unused: Sequence[str]) -> list[str]:
    """Return the columns that count votes, such as `n_ok` and `n_rude`, or none if under two do.

    Args:
        table: The table that is being read. Doubts are noted in its account.
        unused: The columns that have no role yet.
    """
    candidates = [column for column in unused if _is_named_as_votes(column)]
    if len(candidates) < 2 or not all(hints.is_numeric(table, column) for column in candidates):
        return []
    vote_columns = _without_metadata(table, candidates)
    return vote_columns if len(vote_columns) > 1 else []


def _is_named_as_votes(column: str) -> bool:
    """Tell whether a name says that it counts a class, as `votes_ok` does and `n_total` not."""
    key = column_key(column)
    if not names.COUNT_COLUMN.fullmatch(key):
        return False
    counted_thing = key.replace("count", "").replace("votes", "")
    names_something = bool(counted_thing.strip("n_."))
    return names_something and not names.DECOY.search(counted_thing)


def _without_metadata(table: Table, candidates: Sequence[str]) -> list[str]:
    """Drop the columns such as `num_likes` from the candidates for counts of votes.

    All are kept if most rows add up to one total, as votes do. A note in the table's account says
    what was dropped, or that the totals differ so widely that some column may not be votes.
    """
    samples = [table[column][: hints.SAMPLE_ROWS] for column in candidates]
    row_totals = [sum(cells.number(cell) or 0 for cell in row) for row in zip(*samples)]
    usual_total, rows_with_usual_total = Counter(row_totals).most_common(1)[0]
    most_rows_agree = len(row_totals) > 1 and rows_with_usual_total > len(row_totals) / 2
    if most_rows_agree and usual_total != 0:
        return list(candidates)

    metadata = [column for column in candidates if names.METADATA.search(column_key(column))]
    notes = table.account.notes
    if metadata:
        notes.append(f"not read as votes, unless --counts says so: {listing(metadata)}")
    elif max(row_totals) > 5 * min(row_totals):
        notes.append(
            f"the counts add up to between {min(row_totals):g} and {max(row_totals):g}; if some"
            " are no votes, pass --counts or --label"
        )
    return [column for column in candidates if column not in metadata]
