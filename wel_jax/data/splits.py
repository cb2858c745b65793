"""Dividing items into train, dev and test, where their source does not."""

import dataclasses
import logging

import numpy as np

from wel_jax.annotations import Annotations, stable_hash
from wel_jax.data.cells import codes_of
from wel_jax.data.clusters import Clusters, find_clusters, text_key
from wel_jax.errors import WelError, listing
from wel_jax.questions import in_one_cell

log = logging.getLogger(__name__)

SPLITS = ("train", "dev", "test")


def with_splits(
    data: Annotations,
    dev_share: float,
    test_share: float,
    seed: int,
    draw: str = "stable",
    join_near_duplicates: bool = True,
) -> Annotations:
    """Keep the splits that the source gives, and draw the missing ones from its train items.

    A source that names any split and has no test items gets no test split.

    Args:
        data: The items, whose `split` says what the source gives.
        dev_share: The share of the items to draw for dev.
        test_share: The share to draw for test.
        seed: Seeds the draw.
        draw: With `stable`, an item's split follows from its group or from the first text that it
            copies. With `stratified`, the classes are balanced.
        join_near_duplicates: Whether near-duplicates stay together, as identical texts do.

    Returns:
        The annotations with a `split` and a `cluster` for every item.
    """
    if dev_share + test_share >= 1:
        raise WelError("data.dev_share and data.test_share leave nothing to train on. Lower them.")
    given = _given_splits(data)
    if "dev" in given:
        dev_share = 0
    if (given != "").any():
        test_share = 0
    clusters = find_clusters(data, join_near_duplicates)
    split = np.where(given == "", "train", given)
    free = np.flatnonzero(split == "train")
    method = "given"
    if (dev_share or test_share) and len(free):
        pool = data.select(free)
        is_all = len(pool) == len(data)
        pool_clusters = clusters if is_all else find_clusters(pool, join_near_duplicates)
        shares = np.array([1 - dev_share - test_share, dev_share, test_share])
        split[free], draw = _draw(pool, pool_clusters, shares, seed, draw)
        method = f"{draw}, data.seed={seed}"
    sizes = ", ".join(f"{name} {(split == name).sum():,}" for name in SPLITS if name in split)
    log.info("Split: %s (%s).", sizes, method)
    data = dataclasses.replace(data, split=split, cluster=clusters.number)
    drawn = [name for name, share in [("dev", dev_share), ("test", test_share)] if share]
    _check_splits(data, drawn)
    return data


def _given_splits(data: Annotations) -> np.ndarray:
    """Return each item's split as its source names it, or blank.

    One file of a benchmark names one split on every row, which divides nothing.
    """
    blank = np.full(len(data), "", "U5")
    given = blank if data.split is None else data.split.astype("U5")
    if (given != given[0]).any():
        return given
    if given[0] in ("dev", "test"):
        log.warning(
            'every item is marked "%s", so they are split anew and most are trained on. If these'
            " are held-out items, pass them with --%s, and the training file with --data.",
            given[0],
            given[0],
        )
    return blank


def _draw(
    data: Annotations, clusters: Clusters, shares: np.ndarray, seed: int, draw: str
) -> tuple[np.ndarray, str]:
    """Return each item's split, and the kind of draw that gave it."""
    joined = (clusters.core != clusters.first_core).sum()
    if joined:
        message = "Near-duplicates, joined to an earlier text and kept in its split: %s."
        log.info(message, f"{joined:,}")
    is_free = ~_must_train(data, clusters)
    if draw == "stable":
        chosen = _stable_draw(data, clusters, shares, seed) * is_free
        trains_several_classes = len(np.unique(data.hard[chosen == 0], axis=0)) > 1
        fills_every_split = shares[np.unique(chosen)].sum() > 1 - 1e-9
        if trains_several_classes and fills_every_split:
            return np.array(SPLITS)[chosen], draw
        log.warning("there are too few items for a stable split, so adding more will change it.")
    chosen = np.zeros(len(data), int)
    cluster = codes_of(clusters.number[is_free])
    keys = np.array([text_key(text) for text in data.texts], object)[is_free]
    order = _least_hashes(cluster, keys, seed)
    chosen[is_free] = _assign_stratified(cluster, order, data.strata[is_free], shares)
    return np.array(SPLITS)[chosen], "stratified"


def _must_train(data: Annotations, clusters: Clusters) -> np.ndarray:
    """Return, for each item, whether its cluster is no fair sample and so goes to train.

    That is a cluster with an item that was picked for being hard, or a family of near-duplicates
    that would swamp dev or test.
    """
    is_unfair = clusters.is_oversized
    if is_unfair.any():
        message = "Items in families of near-duplicates too large to hold out, all in train: %s."
        log.info(message, f"{is_unfair.sum():,}")
    if data.picked is not None:
        message = "Items that --next picked, which are no random sample, all in train: %s."
        log.info(message, f"{data.picked.sum():,}")
        is_unfair = is_unfair | data.picked
    must_train = np.isin(clusters.number, clusters.number[is_unfair])
    if must_train.all():
        raise WelError(
            "every item was picked by --next, or has too many near-duplicates to be held out, so"
            " none can give a fair score. Add a random sample of other texts, or pass one as --dev."
        )
    return must_train


def _stable_draw(
    data: Annotations, clusters: Clusters, shares: np.ndarray, seed: int
) -> np.ndarray:
    """Return the index of each item's split, by a hash of its cluster's first text or group."""
    cluster = clusters.core
    keys = np.array([text_key(text) for text in data.texts], object)
    is_grouped = np.zeros(len(data), bool)
    if data.group is not None:
        is_grouped = data.group != ""
        keys[is_grouped] = [f"group {name}" for name in data.group[is_grouped]]
    joined_groups = len(set(keys[is_grouped])) - len(set(cluster[is_grouped]))
    if joined_groups:
        log.warning(
            "groups that share a text stay on one side, so %d of them follow another. A batch"
            " that joins two groups in this way can move one of them.",
            joined_groups,
        )
    # A cluster's groups decide, where it has any, since their texts come and go.
    is_deciding = is_grouped | ~np.isin(cluster, cluster[is_grouped])
    least = _least_hashes(cluster[is_deciding], keys[is_deciding], seed)
    # The least of several hashes is no longer uniform, so a second hash gives the place.
    place = np.array([int.from_bytes(stable_hash(number)) / 2**64 for number in least.tolist()])
    return np.searchsorted(shares.cumsum()[:-1], place, "right")[clusters.first_core]


def _least_hashes(cluster: np.ndarray, keys: np.ndarray, seed: int) -> np.ndarray:
    """Return the least hash of each cluster's keys, which the order of the rows does not change.

    Args:
        cluster: The number of each item's cluster, of shape `[items]`.
        keys: A string for each item.
        seed: Seeds the hashes.
    """
    hashes = np.array([int.from_bytes(stable_hash(seed, key)) for key in keys], np.uint64)
    least = np.full(cluster.max() + 1, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(least, cluster, hashes)
    return least


def _assign_stratified(
    cluster: np.ndarray, order: np.ndarray, strata: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Give each cluster, largest first, to the split that most lacks items of its classes.

    Args:
        cluster: The number of each item's cluster, of shape `[items]`.
        order: A number for each cluster, which sorts those of one size.
        strata: The class to balance each item by, of shape `[items]`.
        shares: The share of the items that each split should get.

    Returns:
        The index of each item's split.
    """
    class_counts = np.zeros((len(order), strata.max() + 1))  # [clusters, classes]
    np.add.at(class_counts, (cluster, strata), 1)
    open_splits = np.flatnonzero(shares)
    quota = shares[open_splits, None] * np.maximum(class_counts.sum(0), 1)  # [splits, classes]
    assigned = np.zeros_like(quota)
    split_of_cluster = np.zeros(len(order), int)
    largest_first = np.lexsort((order, -class_counts.sum(1)))
    for next_cluster in largest_first:
        counts = class_counts[next_cluster]
        # Counting only part of the cluster lets a rare class reach the small splits early.
        fullness = (assigned + counts / 4) / quota
        emptiest = (fullness @ counts).argmin()
        assigned[emptiest] += counts
        split_of_cluster[next_cluster] = open_splits[emptiest]
    return split_of_cluster[cluster]


def _check_splits(data: Annotations, drawn: list[str]) -> None:
    """Refuse splits that are of no use, and warn if one is left without some class.

    Train and dev must have items. Of the splits that were not drawn, train must have several
    majority labels. For dev and test it is enough that people split differently on their items,
    which cross-entropy can measure.

    Args:
        data: The items, with their splits.
        drawn: The names of the splits that were drawn, and not given by the source.
    """
    is_majority = data.task.marks(data.hard_by_question)  # [items, classes]
    for name in SPLITS:
        is_in_split = data.split == name
        majorities = is_majority[is_in_split]
        if not len(majorities):
            if name == "test":
                continue
            raise WelError(
                f"the {name} split has no items, of {len(data)} in all. Label more items, use a"
                " finer --group, or give the split with --split or --dev."
            )
        has_one_majority = (majorities == majorities[0]).all()
        shares = data.soft[is_in_split]
        has_equal_shares = (shares == shares[0]).all()
        is_useless = has_one_majority if name == "train" else has_equal_shares
        if name not in drawn and is_useless:
            label = in_one_cell(data.task.marked_classes(majorities[:1])[0])
            raise WelError(
                f'every {name} item has the majority label "{label}",'
                " so nothing can be learned or measured there. Add items of another class, or"
                " divide the data another way with --split or --config.data.dev_share."
            )
        absent_classes = np.flatnonzero(is_majority.any(0) & ~majorities.any(0))
        if (drawn or has_one_majority) and len(absent_classes):
            log.warning(
                "no %s item has the majority label %s, so %s. Label more such items, give the"
                " split with --split, or try another data.seed or data.draw=stratified.",
                name,
                listing((f'"{data.classes[index]}"' for index in absent_classes), 5),
                "it is hardly learned" if name == "train" else "F1 does not measure it",
            )
