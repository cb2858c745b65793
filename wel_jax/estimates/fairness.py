"""Refusing a sample that is plainly not a random one of its pool."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import bdtr, bdtrc

from wel_jax.errors import WelError
from wel_jax.estimates.pool import Grouping, Pool
from wel_jax.estimates.predictors import Predictions, Predictor

_RISK = 1e-3
"""The most that the chance may be of refusing a random sample."""
_RISK_OF_NEEDLESS_STRATA = 0.01


def check_is_random(
    pool: Pool,
    predictions: Predictions,
    rows: np.ndarray,
    strata: Grouping,
    is_eligible: np.ndarray,
) -> None:
    """Refuse a sample that differs from its pool by far more than chance could explain.

    That can be seen only in what is known of every row: the predictions, and the texts' lengths and
    copies. A sample that was chosen by something else passes.

    Args:
        pool: The pool.
        predictions: What a run and machines say of it.
        rows: [sampled items], their rows.
        strata: The parts of the pool that were each sampled at a rate of their own.
        is_eligible: [pool's rows], whether a row could have been in the sample.
    """
    eligible = Grouping(strata.names, strata.group[is_eligible])
    sampled_strata = strata.group[rows]
    chances = [
        (_chance_of_gap(values[is_eligible], eligible, values[rows], sampled_strata), meaning)
        for meaning, values in _known_of_all(pool, predictions)
    ]
    if not chances or min(chances)[0] * len(chances) >= _RISK:
        return
    raise WelError(
        f"the {len(rows):,} labelled items are not a random sample of {pool.name}: they differ from"
        f" it in {min(chances)[1]}, by far more than chance allows. No estimate from them can be"
        " trusted. Draw a sample with --draw N --out FILE, and have that labelled. If these were"
        " drawn at random within groups, name that column with --by."
    )


def _known_of_all(pool: Pool, predictions: Predictions) -> Iterator[Predictor]:
    """Yield each number that every row of the pool has."""
    question_count, _ = predictions.task.shape
    for question in range(question_count):
        yield from predictions.predictors(question)
    if predictions.probs is not None:
        yield Predictor("how sure the run is", predictions.probs.max(-1).mean(1))
    if pool.lengths is not None:
        yield Predictor("the length of their texts", pool.lengths > np.median(pool.lengths))
        meaning = "how often their texts recur (copies of a text need ids of their own)"
        yield Predictor(meaning, np.log(pool.copies))


def _chance_of_gap(
    values: np.ndarray, strata: Grouping, sampled: np.ndarray, sampled_strata: np.ndarray
) -> float:
    """Bound the chance that a random sample's total is this far from the expected one.

    Bennett's inequality holds for rare values too, where a normal approximation would not.

    Args:
        values: [rows of the pool]
        strata: Those rows' strata.
        sampled: [sampled items], their values.
        sampled_strata: [sampled items], their strata.
    """
    means = strata.means(values)
    deviations = values - means[strata.group]
    gap = (sampled - means[sampled_strata]).sum()
    variance = strata.means(np.square(deviations))[sampled_strata].sum()
    reach = (np.sign(gap) * deviations).max()
    if variance < 1e-12 or reach <= 0:
        return 1.0
    relative_gap = reach * abs(gap) / variance
    exponent = (1 + relative_gap) * np.log1p(relative_gap) - relative_gap
    return float(2 * np.exp(-variance / reach**2 * exponent))


def is_in_proportion(grouping: Grouping, rows: Sequence[int] | np.ndarray) -> bool:
    """Tell whether a sample of these rows has each group as often as a random one might."""
    counts = np.bincount(grouping.group[rows], minlength=len(grouping.names))
    shares = grouping.sizes / len(grouping.group)
    so_few, so_many = bdtr(counts, len(rows), shares), bdtrc(counts - 1, len(rows), shares)
    least_chance = 2 * np.minimum(so_few, so_many).min()
    return bool(least_chance * len(counts) >= _RISK_OF_NEEDLESS_STRATA)
