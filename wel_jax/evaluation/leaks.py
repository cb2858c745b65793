"""How much of a held-out split the model could know from what it learned."""

from typing import NamedTuple

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.data.clusters import find_clusters, text_numbers


class Leaks(NamedTuple):
    """How many of a held-out split's items the model could know. An item counts at most once."""

    train: int
    """Items whose text the members were trained on."""
    dev: int
    """Items whose text is in dev, which tuned the model."""
    related: int
    """Other items, which have a near-duplicate or an item of their own group in train or dev."""


def count_leaks(data: Annotations, trains_on_dev: bool) -> dict[str, Leaks]:
    """Count the items of dev and of test that the model could know, which flatter its scores.

    An item leaks if its text, a near-duplicate of it or an item of its group was trained on. For
    test, those in dev count too, since dev tuned the model.

    Args:
        data: Annotations that were split.
        trains_on_dev: Whether members with folds learn from dev too.
    """
    text_number = text_numbers(data.texts)
    clusters = find_clusters(data)

    def leaks_of(split: str, is_trained_on: np.ndarray, is_tuned_on: np.ndarray) -> Leaks:
        """Count one split's leaks.

        Args:
            split: `dev` or `test`.
            is_trained_on: [all items], whether the members learned from each.
            is_tuned_on: [all items], whether each chose the epoch, the weights or the calibration.
        """
        items = data.indices(split)
        in_train = np.isin(text_number[items], text_number[is_trained_on])
        in_dev = np.isin(text_number[items], text_number[is_tuned_on]) & ~in_train
        is_seen = is_trained_on | is_tuned_on
        # Near-duplicates share a `family`. Items that a group or a text links share a `core`.
        has_seen_near_duplicate = np.isin(clusters.family[items], clusters.family[is_seen])
        has_seen_group = np.isin(clusters.core[items], clusters.core[is_seen])
        is_related = (has_seen_near_duplicate | has_seen_group) & ~in_train & ~in_dev
        return Leaks(
            train=int(in_train.sum()), dev=int(in_dev.sum()), related=int(is_related.sum())
        )

    is_train = np.asarray(data.split == "train")
    is_dev = np.asarray(data.split == "dev")
    return {
        "dev": leaks_of("dev", is_trained_on=is_train, is_tuned_on=np.zeros(len(data), bool)),
        "test": leaks_of(
            "test", is_trained_on=is_train | (is_dev & trains_on_dev), is_tuned_on=is_dev
        ),
    }
