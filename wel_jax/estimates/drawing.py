"""Drawing a random sample of a pool for people to label."""

from typing import Any

import numpy as np
import pandas as pd

from wel_jax.data.cells import column_key
from wel_jax.data.own_tables import AT_RANDOM, PICKED_BY, WITHIN
from wel_jax.errors import WelError
from wel_jax.estimates.pool import Grouping, Pool


def draw_rows(grouping: Grouping, count: int, is_free: np.ndarray, seed: int) -> np.ndarray:
    """Return up to `count` rows of each group, drawn from those that are free.

    The groups take turns, so that labelling only the start of the list still gives a fair sample.
    With one seed, a larger sample includes a smaller one.
    """
    shuffled = np.random.default_rng(seed).permutation(len(is_free))
    shuffled = shuffled[is_free[shuffled]]
    turn = pd.Series(shuffled).groupby(grouping.group[shuffled]).cumcount().to_numpy()
    is_drawn = turn < count
    return shuffled[is_drawn][np.argsort(turn[is_drawn], kind="stable")]


def columns_to_label(pool: Pool, rows: np.ndarray, by: str) -> dict[str, list[Any]]:
    """Return the ids, the texts and the groups of some rows, with a mark of how they were drawn.

    No prediction is among them, since it would sway the annotators.
    """
    if pool.ids is None and not pool.texts:
        raise WelError(
            f"{pool.name} has no usual column of ids or of texts, so a drawn item could not be"
            " found again. Name one with --item or --text."
        )
    columns: dict[str, list[Any]] = {}
    if pool.ids is None:  # Without an id, two drawn copies of a text would be read as one item.
        columns["id"] = [f"row {row + 1}" for row in rows]
    else:
        parts = [key.split("|", len(pool.id_columns) - 1) for key in pool.ids[rows]]
        columns |= {name: list(cells) for name, cells in zip(pool.id_columns, zip(*parts))}
    for field, name in enumerate(pool.text_columns):
        columns[name] = [pool.texts[row][field] for row in rows]
    if by:
        grouping = pool.groupings[by]
        columns[by] = [grouping.names[group] for group in grouping.group[rows]]
    for name, cells in pool.kept.items():
        if column_key(name) in ("label", column_key(PICKED_BY)):
            raise WelError(f'a sample has a column "{name}" of its own. Leave it out of --keep.')
        columns.setdefault(name, cells[rows].tolist())
    columns[PICKED_BY] = [WITHIN + by if by else AT_RANDOM] * len(rows)
    return columns
