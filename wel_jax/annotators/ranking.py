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

    Of multi-label data a score is the mean over the classes.

    >>> data = read_annotations([{"text": "Hi", "labels": {"ann": "ok", "bo": "ok", "cy": "rude"}}])
    >>> rank_annotators(data).annohard.tolist()
    [1.0, 1.0, 0.0]
    """
    if data.annotator is None or data.annotators is None:
        raise WelError("these annotations do not name their annotators. Pass --annotator COLUMN.")
    if data.multi_label:
        each = [rank_annotators(question, strength) for question in data.questions]
        return Ranking(*np.mean(each, 0))
    people, workload = len(data.annotators), data.workloads
    matched = data.count * _majority_credit(data)[data.item, data.label]
    matches = np.bincount(data.annotator, matched, people)
    consensus = np.bincount(data.annotator, matched * data.soft.max(1)[data.item], people)
    shrunk = (matches + strength * matches.sum() / workload.sum()) / (workload + strength)
    scores = matches / np.maximum(workload, 1e-12), consensus / np.maximum(matches, 1e-12), shrunk
    return Ranking(workload, *np.where(workload > 0, scores, np.nan))


def _majority_credit(data: Annotations) -> np.ndarray:
    """Return [items, classes]: 1 for the majority class, or in a tie an equal part for each."""
    is_leading = data.votes >= data.votes.max(1, keepdims=True) - 1e-9
    tie_shares = is_leading / is_leading.sum(1, keepdims=True)
    return np.where(data.has_majority[:, None], data.wins, tie_shares)


def item_weights(data: Annotations, scores: np.ndarray, combine: str = "sum") -> np.ndarray:
    """[items]: the sum of each item's annotators' scores, as in the paper, or their `mean`."""
    if combine not in ("sum", "mean"):
        raise WelError(f'combine is "{combine}". Choose sum or mean.')
    sums = np.bincount(data.item, data.count * scores[data.annotator], len(data))
    return sums if combine == "sum" else sums / data.judges


def is_fixed_panel(data: Annotations) -> bool:
    """Whether every annotator judged every item once, which makes all item weights equal."""
    if data.annotator is None:
        return False
    pairs = np.unique(data.annotator * np.int64(len(data)) + data.item)
    return len(pairs) == len(data.item) == len(data) * np.count_nonzero(data.workloads)
