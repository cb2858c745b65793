"""Scores on each slice of the items, and which slices are clearly worse than the rest."""

from collections.abc import Mapping
from typing import NamedTuple, TypedDict

import numpy as np
from scipy.special import stdtr

from wel_jax.data.groupings import values_in_order
from wel_jax.evaluation.means import design_effect, margins
from wel_jax.evaluation.scores import Intervals, Prediction, per_item
from wel_jax.losses import TaskTargets, sign

_RISK = 0.05
"""The most that the chance may be of naming any slice wrongly, however many there are."""
_TESTED = ("f1", "ce")
_FEWEST_CLUSTERS = 10
"""A slice of fewer independent items than this is scored, and not tested."""


class Slice(TypedDict):
    """The scores on the items that have one value in one column."""

    column: str
    value: str
    items: int
    results: dict[str, float]
    intervals: Intervals
    worse: list[str]
    """The metrics in which it is clearly worse than the other items."""


class _ItemScores(NamedTuple):
    """A metric as a weighted mean over items."""

    values: np.ndarray
    weights: np.ndarray
    clusters: np.ndarray

    def select(self, is_chosen: np.ndarray) -> "_ItemScores":
        """Return those of the chosen items that have any weight."""
        return _ItemScores(*(array[is_chosen & (self.weights > 0)] for array in self))

    @property
    def mean(self) -> float:
        """The metric."""
        return float(np.average(self.values, weights=self.weights))

    @property
    def variance(self) -> float:
        """The variance of one item's value."""
        return float(np.average(np.square(self.values - self.mean), weights=self.weights))

    @property
    def inflation(self) -> float:
        """How many times more the mean varies because the items come in clusters."""
        return design_effect((self.values - self.mean) * self.weights, self.clusters)

    @property
    def worth(self) -> float:
        """How many independent items of one weight these count for."""
        return float(self.weights.sum() ** 2 / (self.weights @ self.weights) / self.inflation)


def score_slices(
    prediction: Prediction,
    targets: TaskTargets,
    clusters: np.ndarray,
    columns: Mapping[str, np.ndarray],
) -> list[Slice]:
    """Score each value of each column, and test it against the other items.

    The tests are corrected for their number by Holm's method.

    Args:
        prediction: A model's prediction, with its labels as `ballots`.
        targets: The items' labels.
        clusters: [items], a number that items which are not independent share.
        columns: By its name, each item's cell in a column.
    """
    scores = _item_scores(prediction, targets, clusters)
    slices: list[Slice] = []
    tests: list[tuple[float, int, str]] = []
    for column, cells in columns.items():
        for value in values_in_order(cells, column):
            is_in = cells == value
            result = Slice(
                column=column,
                value=value,
                items=int(is_in.sum()),
                results={},
                intervals={},
                worse=[],
            )
            for metric, of_all in scores.items():
                inside, outside = of_all.select(is_in), of_all.select(~is_in)
                if len(inside.values):
                    highest = 1 if metric == "f1" else of_all.values.max()
                    result["results"][metric] = inside.mean
                    result["intervals"][metric] = _interval(inside, highest)
                if metric in _TESTED and _have_enough_items(inside, outside):
                    tests.append((_p_of_worse(metric, inside, outside), len(slices), metric))
            slices.append(result)

    for rank, (p_value, index, metric) in enumerate(sorted(tests)):
        if p_value > _RISK / (len(tests) - rank):
            break
        slices[index]["worse"].append(metric)
    return slices


def _item_scores(
    prediction: Prediction, targets: TaskTargets, clusters: np.ndarray
) -> dict[str, _ItemScores]:
    """Return F1, CE and MD, each as a weighted mean over the items."""
    assert prediction.ballots is not None
    counts = targets.task.f1_counts(prediction.ballots.argmax(-1), targets.hard, targets.counted)
    hits, sizes = (np.asarray(by_class, float).sum(1) for by_class in counts)
    losses = per_item(prediction, targets)
    equal = np.ones(len(hits))
    return {
        "f1": _ItemScores(hits / np.maximum(sizes, 1), sizes, clusters),
        "ce": _ItemScores(losses["ce"], equal, clusters),
        "md": _ItemScores(losses["md"], equal, clusters),
    }


def _interval(scores: _ItemScores, highest: float) -> list[float]:
    """Return the ends of a metric's 95% interval, given the highest that an item could score.

    A loss has a long tail, which a small slice may not have met. That widens the upper end alone.
    """
    values, weights, _ = scores
    below, _ = margins(values, weights, (0, values.max()), scores.inflation)
    _, above = margins(values, weights, (0, highest), scores.inflation)
    return [scores.mean - below, scores.mean + above]


def _have_enough_items(*sides: _ItemScores) -> bool:
    """Tell whether a slice and the rest can be compared."""
    return all(len(np.unique(side.clusters)) >= _FEWEST_CLUSTERS for side in sides)


def _p_of_worse(metric: str, inside: _ItemScores, outside: _ItemScores) -> float:
    """Return the one-sided p-value of Welch's test that a slice scores worse than the rest.

    A few items can look alike by chance, so each side is taken to vary at least as the other does.
    """
    variance = max(inside.variance, outside.variance)
    if not variance:
        return float(sign(metric) * (inside.mean - outside.mean) <= 0)
    standard_error = np.sqrt(variance * (1 / inside.worth + 1 / outside.worth))
    excess_loss = sign(metric) * (inside.mean - outside.mean)
    degrees_of_freedom = max(min(inside.worth, outside.worth) - 1, 1)
    return float(stdtr(degrees_of_freedom, -excess_loss / standard_error))
