"""Holding out people as well as items, to score a model on annotators that it never met."""

import logging

import numpy as np

from wel_jax.annotations import Annotations, stable_hash
from wel_jax.errors import WelError, listing

log = logging.getLogger(__name__)


def with_unseen_annotators(data: Annotations, share: float, seed: int) -> Annotations:
    """Remove the judgements of some annotators from train and dev. Test keeps everyone's.

    They are drawn from those who judged a test item, by a hash of their names.

    Args:
        data: Annotations that were split.
        share: The share of those annotators to hold out. It is at least one of them.
        seed: Seeds the draw.
    """
    if data.annotator is None or data.annotators is None:
        raise WelError("data.unseen_share needs the annotators' names. Pass --annotator COLUMN.")
    if data.also:
        raise WelError("--also would still learn from all annotators. Leave out data.unseen_share.")
    names = data.annotators
    is_test_item = np.asarray(data.split == "test")
    is_in_test = is_test_item[data.item]
    candidates = np.unique(data.annotator[is_in_test]).tolist()
    if len(candidates) < 2:
        raise WelError("data.unseen_share needs a test split with two annotators or more.")
    candidates.sort(key=lambda annotator: stable_hash("unseen", seed, names[annotator]))
    count = min(max(round(share * len(candidates)), 1), len(candidates) - 1)

    is_kept = is_in_test | ~np.isin(data.annotator, candidates[:count])
    remaining = data.with_judgements(is_kept)
    remaining = remaining.select(np.flatnonzero(remaining.judges > 0))
    if not (len(remaining.indices("train")) and len(remaining.indices("dev"))):
        raise WelError("data.unseen_share leaves train or dev with no judgement. Lower it.")
    shown = listing((names[annotator] for annotator in candidates[:count]), limit=5)
    log.info(
        f"Unseen annotators: {count:,} of {len(candidates):,} ({shown}). Train and dev lose their"
        f" {(~is_kept).sum():,} judgements, and {len(data) - len(remaining):,} items with those."
    )
    return remaining
