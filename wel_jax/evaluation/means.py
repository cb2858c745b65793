"""Intervals for a mean, which hold for rare events and for few items.

The usual interval, the mean and two standard errors, fails where it matters most. A sample that
happens to have few of a rare event also shows little variance, and so claims to be precise.
Wilson's interval mends that for a share, by using the variance that each candidate mean implies.
This module does the same for any values that have known limits.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

_Z = ndtri(0.975)
_IMAGINED_ITEMS = 1.5
"""The fewest with which simulated intervals covered 93% of the time or more, in steps of a half."""


class Margins(NamedTuple):
    """How far a 95% interval reaches on either side of a mean. Both are 0 or more."""

    below: float
    above: float


def margins(
    values: np.ndarray, weights: np.ndarray, limits: tuple[float, float], inflation: float = 1.0
) -> Margins:
    """Return the reach of the 95% interval for the weighted mean of some values.

    If the true mean were `shift` above the sample's, the values' variance would be about
    `variance + skew * shift - shift^2`. The interval ends where the shift is 1.96 standard errors
    by that variance. For values of 0 and 1 it is very nearly Wilson's interval.

    Args:
        values: [items]
        weights: [items], of which at least one is above 0.
        limits: The lowest and the highest that an unseen item's value could be.
        inflation: The factor on the mean's variance. It is above 1 for items that come in clusters,
            and below 1 for a sample that is a large part of its pool.

    >>> below, above = margins(np.zeros(100), np.ones(100), limits=(0, 1))
    >>> below, round(above, 3)
    (0.0, 0.037)
    """
    shares = weights / weights.sum()
    mean = shares @ values
    deviations = values - mean
    one_item = shares @ shares  # The share of one item, which is 1 / items for equal weights.
    second_moment = shares**2 @ deviations**2 / one_item
    third_moment = shares**2 @ deviations**3 / one_item

    # An imagined item at each limit keeps the skew from vanishing where no such item was seen.
    lowest, highest = limits
    room_below, room_above = max(mean - lowest, 0), max(highest - mean, 0)
    imagined = np.array([-room_below, room_above])
    spread = second_moment + one_item * (imagined**2).sum()
    skew = (third_moment + one_item * (imagined**3).sum()) / max(spread, 1e-30)
    # Where rare items could lie on both sides, their skews cancel, so they add variance instead.
    variance = second_moment + _IMAGINED_ITEMS * one_item * room_below * room_above

    # The ends are the roots of shift^2 = stretch * (variance + skew * shift - shift^2).
    stretch = _Z**2 * one_item * inflation
    centre = stretch * skew / (2 * (1 + stretch))
    half_width = np.sqrt(centre**2 + stretch * variance / (1 + stretch))
    below = min(half_width - centre, room_below)
    above = min(half_width + centre, room_above)
    return Margins(float(below), float(above))


def design_effect(values: np.ndarray, clusters: np.ndarray | None) -> float:
    """Return how many times more a mean varies because its items come in clusters, from 1 up.

    Args:
        values: [items]
        clusters: [items], a number that the items of a cluster share, or None if each is alone.

    >>> design_effect(np.array([0.0, 0.0, 1.0, 1.0]), clusters=np.array([0, 0, 1, 1]))
    2.0
    """
    if clusters is None or not len(values):
        return 1.0
    _, cluster, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    deviations = values - values.mean()
    if len(sizes) < 2 or not deviations.any():
        # Nothing shows how alike a cluster's items are, so each cluster counts as one item.
        return float(sizes @ sizes / len(values))
    cluster_totals = np.bincount(cluster, deviations)
    return float(max(cluster_totals @ cluster_totals / (deviations @ deviations), 1))
