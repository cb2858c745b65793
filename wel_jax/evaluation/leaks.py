"""How much of a held-out split the model could know from what it learned."""

from typing import NamedTuple

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.data.clusters import find_clusters, text_numbers


class Leaks(NamedTuple):
    """Counts of one split's items, which exclude each other."""

    train: int
    """Items whose text the members were trained on."""
    dev: int
    """Items whose text is in dev, which tuned the model."""
    related: int
    """Items with a near-duplicate or a fellow of their group among either."""


def count_leaks(data: Annotations, trains_on_dev: bool) -> dict[str, Leaks]:
    """Return the leaks of dev and of test.

    Args:
        data: Annotations that were split.
        trains_on_dev: Whether members with folds learn from dev too.
    """
    text = text_numbers(data.texts)
    clusters = find_clusters(data)

    def leaks(split: str, trained: np.ndarray, tuned: np.ndarray) -> Leaks:
        scored = data.indices(split)
        in_train = np.isin(text[scored], text[trained])
        in_dev = np.isin(text[scored], text[tuned]) & ~in_train
        is_related = np.isin(clusters.family[scored], clusters.family[trained | tuned])
        is_related |= np.isin(clusters.core[scored], clusters.core[trained | tuned])
        is_related &= ~in_train & ~in_dev
        return Leaks(int(in_train.sum()), int(in_dev.sum()), int(is_related.sum()))

    is_train = np.asarray(data.split == "train")
    is_dev = np.asarray(data.split == "dev")
    return {
        "dev": leaks("dev", is_train, np.zeros(len(data), bool)),
        "test": leaks("test", is_train | (is_dev & trains_on_dev), is_dev),
    }
