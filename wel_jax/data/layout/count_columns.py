"""Find the columns that each count the votes for one class."""

from collections.abc import Sequence

from wel_jax.data import cells, hints, names
from wel_jax.data.cells import column_key
from wel_jax.data.hints import flags
from wel_jax.data.table import Table
from wel_jax.errors import WelError, listing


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
        table: The table that is being read.
        unused: The columns that have no role yet.

    Raises:
        WelError: If some of them may count something else, as `num_likes` may.
    """
    candidates = [column for column in unused if _is_named_as_votes(column)]
    if len(candidates) < 2 or not all(hints.is_numeric(table, column) for column in candidates):
        return []
    metadata = [column for column in candidates if names.METADATA.search(column_key(column))]
    vote_columns = [column for column in candidates if column not in metadata]
    if not vote_columns:
        return []
    if metadata:
        readings = [f"If each counts a class's votes, pass {flags('--counts', candidates)}."]
        if len(vote_columns) > 1:
            only_votes = flags("--counts", vote_columns)
            readings.insert(0, f"If {listing(metadata)} are no votes, pass {only_votes}.")
        raise WelError(
            f"{table.account.name} has counts in {listing(candidates)}. {' '.join(readings)}"
            " If another column has the labels, name it with --label."
        )
    return vote_columns


def _is_named_as_votes(column: str) -> bool:
    """Tell whether a name says that it counts a class, as `votes_ok` does and `n_total` not."""
    key = column_key(column)
    if not names.COUNT_COLUMN.fullmatch(key):
        return False
    counted_thing = key.replace("count", "").replace("votes", "")
    names_something = bool(counted_thing.strip("n_."))
    return names_something and not names.DECOY.search(counted_thing)
