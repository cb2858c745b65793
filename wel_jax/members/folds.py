"""Cross-fitting: members learn from train and dev, and each item is scored by one that did not."""

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.data.clusters import cluster_numbers, text_hashes
from wel_jax.errors import WelError
from wel_jax.members.views import View


def assign_folds(items: Annotations, folds: int, seed: int) -> np.ndarray:
    """Divide items into folds of about one size, keeping each cluster together.

    A cluster is the items of one group, with copies and near-duplicates of their texts.

    Returns:
        [folds, items]: whether each fold holds the item out.
    """
    cluster = cluster_numbers(items)
    clusters = cluster.max() + 1
    if clusters < folds:
        raise WelError(
            f"members.folds is {folds}, and train and dev have only {clusters} different texts or"
            " groups. Lower it."
        )
    # Clusters take turns in the order of their least hash, which no order of the rows changes.
    least_hash = np.full(clusters, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(least_hash, cluster, text_hashes(f"fold {seed}", items.texts))
    rank = least_hash.argsort().argsort()
    fold_of_item = rank[cluster] % folds
    return fold_of_item == np.arange(folds)[:, None]


def without_fold(view: View, fold: int, is_held_out: np.ndarray) -> View:
    """Return a member's view without the items of one fold, under a name such as `soft-00-fold2`.

    With folds, a member is trained once for each fold, on all items but that fold's.

    Args:
        view: The member's view of all items.
        fold: The fold's number.
        is_held_out: [items], whether each is in that fold.
    """
    is_kept = ~is_held_out[view.items]
    if not is_kept.any():
        raise WelError(f"all items of {view.name} are in one fold. Pass --config.members.folds=0.")
    name = f"{view.name}-fold{fold}"
    stream = (*view.stream, fold + 1)  # Each fold gets random numbers of its own.
    return View(name, stream, view.items[is_kept], view.labels[is_kept])
