"""Correcting predictions with a labelled sample: the regression estimator of survey sampling.

    share = mean_pool(x) @ slopes + mean_sample(y - x @ slopes)

Here `y` is what people said, and `x` is what a run or a machine said. Whatever the slopes, the
second term undoes the first one's bias. Good slopes leave little for it to undo, and so narrow the
interval. With one predictor this is PPI++ (Angelopoulos et al., 2023).
"""

from typing import NamedTuple

import numpy as np

from wel_jax.evaluation.means import margins

_PENALTIES = (1e-3, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
"""The ridge penalties to try, as multiples of the largest squared singular value."""
FEWEST_PER_STRATUM = 5
"""With fewer labelled items than this, a stratum's own mean is too noisy to rely on."""


class Design(NamedTuple):
    """How a sample was drawn from a pool, or from a group of it."""

    weights: np.ndarray
    """[sampled items]: how many of the pool's items each stands for."""
    stratum: np.ndarray
    """[sampled items]: the number of the part of the pool that each was drawn from."""
    pool_size: int


class Predicted(NamedTuple):
    """What the regression says of one answer."""

    explained: np.ndarray
    """[sampled items]: `x @ slopes`."""
    held_out: np.ndarray
    """The same, where each item's slopes were fitted without it."""
    pool_mean: float
    """The mean of `x @ slopes` over the pool."""


class Fit(NamedTuple):
    """A regression of people's answers to one question on the predictors."""

    slopes: np.ndarray
    """[predictors, answers]"""
    explained: np.ndarray
    """[sampled items, answers]: `x @ slopes`."""
    held_out: np.ndarray
    """The same, where each item's slopes were fitted without it."""


class Share(NamedTuple):
    """An estimated share, with its 95% interval."""

    share: float
    low: float
    high: float


def fit_slopes(predictors: np.ndarray, answers: np.ndarray, stratum: np.ndarray) -> Fit:
    """Fit a ridge regression with an intercept for each stratum, and slopes that all share.

    The penalty is the one that best predicts each item from the others. If no slopes do that best,
    all are 0, and the estimate is the sample's own. So a useless predictor costs next to nothing.

    Args:
        predictors: [sampled items, predictors]
        answers: [sampled items, answers], people's shares.
        stratum: [sampled items], the number of the part of the pool that each was drawn from.
    """
    nothing = np.zeros(answers.shape)
    best = Fit(np.zeros((predictors.shape[1], answers.shape[1])), nothing, nothing)
    targets = _centred(answers, stratum)
    left, singular, right = np.linalg.svd(_centred(predictors, stratum), full_matrices=False)
    if singular.max(initial=0) < 1e-9:
        return best

    # An item has a hand in its stratum's mean, which leaves the slopes this share of it.
    sizes = np.bincount(stratum)[stratum]
    free_share = np.maximum(1 - 1 / sizes, 1e-9)
    least_error = np.square(targets).sum()
    for penalty in np.array(_PENALTIES) * singular[0] ** 2:
        shrinkage = singular / (singular**2 + penalty)
        slopes = right.T @ (shrinkage[:, None] * (left.T @ targets))
        explained = predictors @ slopes
        residuals = _centred(answers - explained, stratum)
        leverage = np.square(left) @ (singular * shrinkage) / free_share
        held_out_residuals = residuals / (1 - leverage[:, None])
        error = np.square(held_out_residuals).sum()
        if error < least_error:
            least_error = error
            best = Fit(slopes, explained, explained + residuals - held_out_residuals)
    return best


def _centred(values: np.ndarray, stratum: np.ndarray) -> np.ndarray:
    """Return [items, columns] values less the mean of each item's stratum."""
    totals = np.zeros((stratum.max() + 1, values.shape[1]))
    np.add.at(totals, stratum, values)
    return values - totals[stratum] / np.bincount(stratum)[stratum, None]


def corrected_share(
    observed: np.ndarray, design: Design, predicted: Predicted | None = None
) -> Share:
    """Estimate one class's share in a pool, or in a group of it.

    Args:
        observed: [sampled items], that class's share of each, by people.
        design: How the sample was drawn.
        predicted: The regression's prediction. Without one, the estimate is the sample's own.
    """
    weights, stratum, pool_size = design
    nothing = np.zeros(len(observed))
    explained, held_out, pool_mean = predicted or Predicted(nothing, nothing, pool_mean=0)
    share = pool_mean + np.average(observed - explained, weights=weights)

    # Each stratum counts by its known size, so how the strata differ adds no doubt.
    offsets = _stratum_offsets(observed - held_out, stratum)
    residuals = observed - held_out - offsets
    expected = explained + offsets
    limits = min(-expected.max(), residuals.min()), max(1 - expected.min(), residuals.max())
    # Nor does an item that stands only for itself.
    unseen_share = max(weights @ (weights - 1) / (weights @ weights), 0)
    below, above = margins(residuals, weights, limits, inflation=unseen_share)

    # The labelled items are known, and each of the others is between 0 and 1.
    least = observed.sum() / pool_size
    most = least + (pool_size - len(observed)) / pool_size
    share = np.clip(share, least, most)
    return Share(float(share), float(max(share - below, least)), float(min(share + above, most)))


def _stratum_offsets(values: np.ndarray, stratum: np.ndarray) -> np.ndarray:
    """Return [items]: how far the mean of each one's stratum is above the mean of all.

    It is 0 throughout if any stratum has too few items for that.
    """
    if np.bincount(stratum)[stratum].min() < FEWEST_PER_STRATUM:
        return np.zeros(len(values))
    return values - _centred(values[:, None], stratum)[:, 0] - values.mean()


def labels_to_halve(labelled: int, pool_size: int) -> int:
    """Return about how many more labelled items would halve an interval.

    Its squared width goes with `1 / labelled - 1 / pool_size`, which must fall to a quarter.

    >>> labels_to_halve(100, 10**9), labels_to_halve(100, 500)
    (300, 150)
    """
    needed = 4 * labelled / (1 + 3 * labelled / pool_size)
    return round(needed) - labelled
