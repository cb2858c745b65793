"""Finding the labelled items among the rows of a pool."""

from collections import defaultdict

import numpy as np
import pandas as pd

from wel_jax.annotations import Annotations
from wel_jax.data.cells import column_key
from wel_jax.data.table import plain_name
from wel_jax.errors import WelError
from wel_jax.estimates.pool import Pool, hashes_of


def rows_of(items: Annotations, has_ids: bool, pool: Pool) -> np.ndarray:
    """Return [items]: the row of each in the pool, or -1 if it has none. No row is given twice.

    An id decides, unless the pool has another text under it, since labelling tools number their
    tasks anew. Otherwise the text decides.

    Args:
        items: The labelled items.
        has_ids: Whether their files give their ids.
        pool: The pool.
    """
    can_use_ids = has_ids and pool.ids is not None
    can_use_texts = bool(items.fields) and pool.hashes is not None
    if not (can_use_ids or can_use_texts):
        raise WelError(
            f"the labels and {pool.name} have neither ids nor texts in common, so the labelled"
            " items cannot be found in it. Give both an id, or name one with --item or --text."
        )
    rows = np.full(len(items), -1)
    if can_use_ids:
        rows = pd.Index(pool.ids, object).get_indexer(pd.Index(items.ids, object))
        rows[pd.Series(rows).duplicated()] = -1
    if can_use_texts:
        assert pool.hashes is not None
        field_count = len(pool.text_columns)
        hashes = hashes_of([text[-field_count:] for text in items.texts])
        has_text = np.array([any(text) for text in items.texts], bool)
        rows[has_text & (pool.hashes[rows] != hashes)] = -1
        rows = _with_rows_by_text(rows, hashes, items, pool)
    return rows


def _with_rows_by_text(
    rows: np.ndarray, hashes: np.ndarray, items: Annotations, pool: Pool
) -> np.ndarray:
    """Give each item that has no row yet a free one with its text, of these [items] hashes.

    Of several such rows, it gets one in its own group if its file names that. The choice is
    otherwise at random, which leaves a random sample as fair as it was.
    """
    assert pool.hashes is not None
    is_free = np.isin(pool.hashes, hashes[rows < 0])
    is_free[rows[rows >= 0]] = False
    free_rows_by_hash = defaultdict(list)
    for row in np.random.default_rng(0).permutation(np.flatnonzero(is_free)).tolist():
        free_rows_by_hash[pool.hashes[row]].append(row)
    own_groups = [
        (grouping, items.columns[column_key(plain_name(name))])
        for name, grouping in pool.groupings.items()
        if column_key(plain_name(name)) in items.columns
    ]

    def is_in_own_groups(item: int, row: int) -> bool:
        return all(each.names[each.group[row]] == cells[item] for each, cells in own_groups)

    rows = rows.copy()
    for item in np.flatnonzero(rows < 0).tolist():
        free_rows = free_rows_by_hash[hashes[item]]
        if free_rows:
            fitting = (row for row in free_rows if is_in_own_groups(item, row))
            rows[item] = next(fitting, free_rows[0])
            free_rows.remove(rows[item])
    return rows
