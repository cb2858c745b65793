"""The shares that a panel is likeliest to be near, for the Manhattan or Wasserstein distance.

Those distances are least at a median. The number of a panel who choose a class, or who stay at or
under a step of a scale, is taken to be beta-binomial around the predicted share. So the median is a
whole number of people, and a small panel is more often unanimous than its mean suggests.
"""

import functools
from collections.abc import Sequence

import numpy as np
from scipy.special import betaln, softmax

_CONCENTRATIONS = (2.0, 3.0, 5.0, 8.0, 15.0, 30.0, 100.0)
_LARGEST = 100
"""A larger panel is counted as this many people."""
_MEANS = np.linspace(0, 1, 1001)


@functools.lru_cache(1024)
def _medians(size: int, concentration: float) -> np.ndarray:
    """Tabulate the median share of a panel who choose a class, for each expected share in `_MEANS`.

    The number who choose it is beta-binomial. `size` is the number of people, and the higher
    `concentration` is, the more closely their share follows the expected one.
    """
    counts = np.arange(size + 1)
    means = _MEANS.clip(1e-9, 1 - 1e-9)[:, None]
    # The beta-binomial chance of each count, up to a factor that the softmax takes out.
    log_beta = betaln(counts + concentration * means, size - counts + concentration * (1 - means))
    chances = softmax(log_beta - betaln(counts + 1, size - counts + 1), axis=1)
    median_counts = (chances.cumsum(1) < 0.5 - 1e-9).sum(1)
    return median_counts / size


def median_shares(
    means: np.ndarray, sizes: np.ndarray, concentration: float, along_scale: bool
) -> np.ndarray:
    """Return the median shares of each item's panel, as [items, questions, answers].

    A panel is the people who judge an item. The median is the prediction with the least expected
    Manhattan distance from their real shares, or along a scale the least Wasserstein distance.

    Args:
        means: [items, questions, answers], the panels' expected shares.
        sizes: [items], how many people each panel has.
        concentration: How closely a panel's shares follow the expected ones.
        along_scale: Take the median of the share up to each step, and not that of each answer.
    """
    expected = means.cumsum(-1)[..., :-1] if along_scale else means
    places = (expected * (len(_MEANS) - 1)).round().astype(int)  # The nearest of `_MEANS`.
    sizes = sizes.clip(1, _LARGEST)
    medians = np.empty(expected.shape)
    for size in np.unique(sizes).tolist():
        medians[sizes == size] = _medians(size, concentration)[places[sizes == size]]
    if along_scale:
        return np.diff(medians, prepend=0, append=1)
    # Each class has its own median, so they need not add up. The means fill what is missing.
    medians += np.maximum(1 - medians.sum(-1, keepdims=True), 0) * means
    return medians / medians.sum(-1, keepdims=True)


def distances(shares: np.ndarray, soft: np.ndarray, values: Sequence[float] | None) -> np.ndarray:
    """Return [items]: how far two [items, questions, answers] arrays of distributions are apart.

    It is the Wasserstein distance on a scale of these `values`, and without them the Manhattan
    distance. The questions are averaged.
    """
    if values is None:
        return abs(shares - soft).sum(-1).mean(1)
    moved_over_step = abs((shares - soft).cumsum(-1)[..., :-1])
    return moved_over_step.mean(1) @ np.diff(values)


def fit_concentration(
    means: np.ndarray, sizes: np.ndarray, soft: np.ndarray, values: Sequence[float] | None
) -> float:
    """Return the concentration whose median shares lie nearest to some panels' real shares.

    A panel is the people who judged an item. The concentration says how closely a panel's shares
    follow the expected ones, as the parameter of a beta-binomial distribution.

    Args:
        means: [items, questions, answers], the panels' expected shares.
        sizes: [items], how many people each panel has.
        soft: Their real shares, shaped like `means`.
        values: The answers' places on a scale, if they have any.
    """

    def distance(concentration: float) -> float:
        """Return the summed distance from the real shares to the medians at this concentration."""
        shares = median_shares(means, sizes, concentration, along_scale=values is not None)
        return distances(shares, soft, values).sum()

    return min(_CONCENTRATIONS, key=distance)
