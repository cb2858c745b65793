"""Dividing items into train, dev and test, where their source does not."""

import dataclasses
import logging

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from wel_jax.annotations import Annotations, stable_hash
from wel_jax.data.cells import codes_of, folded
from wel_jax.errors import WelError

log = logging.getLogger(__name__)

SPLITS = ("train", "dev", "test")


def with_splits(data: Annotations, dev_share: float, test_share: float, seed: int) -> Annotations:
    """Keep the splits that the source gives, and draw the missing ones from its train items.

    A source that names any split and has no test items gets no test split.
    """
    if dev_share + test_share >= 1:
        raise WelError("data.dev_share and data.test_share leave nothing to train on. Lower them.")
    given = np.full(len(data), "", "U5") if data.split is None else data.split.astype("U5")
    if (given == given[0]).all():  # One file of a benchmark says "train" on every row.
        given = np.full(len(data), "", "U5")
    shares = [0 if "dev" in given else dev_share, 0 if (given != "").any() else test_share]
    split = np.where(given == "", "train", given)
    texts = np.array(["\x1f".join(map(folded, text)) for text in data.texts], object)
    if any(shares):
        free = np.flatnonzero(split == "train")
        groups = _groups(texts[free], None if data.group is None else data.group[free])
        wanted = np.array([1 - sum(shares), *shares])
        split[free] = np.array(SPLITS)[_deal(groups, texts[free], data.hard[free], wanted, seed)]
    sizes = ", ".join(f"{name} {(split == name).sum():,}" for name in SPLITS if name in split)
    log.info("Split: %s (%s).", sizes, f"stratified, data.seed={seed}" if any(shares) else "given")
    if leaked := sum(map(set(texts[split == "train"]).__contains__, texts[split != "train"])):
        log.info("The given split has %d dev or test texts that are in train too.", leaked)
    data = dataclasses.replace(data, split=split)
    _check(data)
    return data


def _groups(texts: np.ndarray, named: np.ndarray | None) -> np.ndarray:
    """Items that share a text or a named group, directly or through others, get one number."""
    by_text = codes_of(texts)
    if named is None:
        return by_text
    linked, size = named != "", 2 * len(texts)
    edges = by_text[linked], len(texts) + codes_of(named)[linked]
    graph = coo_array((np.ones(linked.sum()), edges), shape=(size, size))
    return codes_of(connected_components(graph, directed=False)[1][by_text])


def _deal(
    groups: np.ndarray, texts: np.ndarray, hard: np.ndarray, shares: np.ndarray, seed: int
) -> np.ndarray:
    """Give each group, largest first, to the split that most lacks its classes.

    Groups of one size come in the order of a seeded hash of their texts, so the order of the
    rows does not matter.
    """
    counts = np.zeros((groups.max() + 1, hard.max() + 1))
    np.add.at(counts, (groups, hard), 1)
    hashes = np.array([int.from_bytes(stable_hash(seed, text)) for text in texts], np.uint64)
    order = np.full(len(counts), 2**64 - 1, np.uint64)
    np.minimum.at(order, groups, hashes)
    open_splits = np.flatnonzero(shares)
    quota = shares[open_splits, None] * np.maximum(counts.sum(0), 1)
    filled, chosen = np.zeros_like(quota), np.zeros(len(counts), int)
    for group in np.lexsort((order, -counts.sum(1))):
        # Counting only part of the group lets a rare class reach the small splits early.
        place = (((filled + counts[group] / 4) / quota) @ counts[group]).argmin()
        filled[place] += counts[group]
        chosen[group] = open_splits[place]
    return chosen[groups]


def _check(data: Annotations) -> None:
    for name in SPLITS:
        present = np.unique(data.hard[data.split == name])
        if not len(present) and name != "test":
            raise WelError(
                f"the {name} split has no items, of {len(data)} in all. Label more items, use a"
                " finer --group, or give the split with --split or --dev."
            )
        if len(present) == 1:
            raise WelError(
                f'every {name} item has the majority label "{data.classes[present[0]]}",'
                " so nothing can be learned or measured there. Add items of another class, or"
                " divide the data another way with --split or --config.data.dev_share."
            )
