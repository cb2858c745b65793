"""Scores for annotators, and the item weights that follow (Cui, 2023, Section 3)."""

from typing import NamedTuple

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.errors import WelError


class Ranking(NamedTuple):
    """One entry per annotator. A score is NaN for one with no judgement here."""

    workload: np.ndarray
    annohard: np.ndarray
    """The share of their judgements that match the majority. A tie of two is half a match."""
    annosoft: np.ndarray
    """The mean, over those matches, of the item's largest class share. With no match it is 0."""
    workload_aware: np.ndarray
    """AnnoHard, shrunk toward everyone's mean the fewer their judgements."""


def rank_annotators(data: Annotations, strength: float = 20.0) -> Ranking:
    """Score each annotator. `workload_aware` adds `strength` judgements of average quality.

    A score is the mean over the questions, of which multi-label data has one for each class.

    >>> data = read_annotations([{"text": "Hi", "labels": {"ann": "ok", "bo": "ok", "cy": "rude"}}])
    >>> rank_annotators(data).annohard.tolist()
    [1.0, 1.0, 0.0]
    """
    if data.annotator is None or data.annotators is None:
        raise WelError("these annotations do not name their annotators. Pass --annotator COLUMN.")
    by_question = [_rank_on_question(question, strength) for question in data.questions]
    return Ranking(*np.mean(by_question, axis=0))


def _rank_on_question(data: Annotations, strength: float) -> Ranking:
    """Score each annotator on the annotations of one question.

    `strength` is how many judgements of average quality the score `workload_aware` adds to theirs.
    """
    assert data.annotator is not None
    workload = data.workloads
    matched = data.count * _majority_credit(data)[data.item, data.label]
    matches = np.bincount(data.annotator, matched, len(workload))
    largest_share = data.soft.max(1)[data.item]
    matched_shares = np.bincount(data.annotator, matched * largest_share, len(workload))

    annohard = matches / np.maximum(workload, 1e-12)
    annosoft = matched_shares / np.maximum(matches, 1e-12)
    added_matches = strength * matches.sum() / workload.sum()
    workload_aware = (matches + added_matches) / (workload + strength)
    scores = np.where(workload > 0, [annohard, annosoft, workload_aware], np.nan)
    return Ranking(workload, *scores)


def _majority_credit(data: Annotations) -> np.ndarray:
    """Return [items, classes]: how far a vote for each class matches the item's majority.

    That is 1 for the majority class and 0 for the others. Classes that tie share the 1 equally.
    """
    is_leading = data.votes >= data.votes.max(1, keepdims=True) - 1e-9
    tie_shares = is_leading / is_leading.sum(1, keepdims=True)
    return np.where(data.has_majority[:, None], data.wins, tie_shares)


def item_weights(data: Annotations, scores: np.ndarray, combine: str = "sum") -> np.ndarray:
    """Return [items] weights from the scores of each item's annotators.

    Args:
        data: Annotations that name their annotators.
        scores: [annotators]
        combine: `sum`, as in the paper, or `mean`.
    """
    if combine not in ("sum", "mean"):
        raise WelError(f'combine is "{combine}". Choose sum or mean.')
    sums = np.bincount(data.item, data.count * scores[data.annotator], len(data))
    return sums if combine == "sum" else sums / data.judges


def is_fixed_panel(data: Annotations) -> bool:
    """Tell whether every annotator judged every item once, which makes all item weights equal."""
    if data.annotator is None:
        return False
    pairs = np.unique(data.annotator * np.int64(len(data)) + data.item)
    has_no_repeats = len(pairs) == len(data.item)
    return has_no_repeats and len(pairs) == len(data) * np.count_nonzero(data.workloads)
