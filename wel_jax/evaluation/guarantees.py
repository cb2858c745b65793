"""Cuts on a score that keep a promise on new items, by learn-then-test (Angelopoulos et al., 2021).

A cut that just reaches its aim on dev misses it on new items about half of the time. So each cut is
a hypothesis, "this one fails too often", and is used only if dev's labels refute that. Both kinds
of promise here bound a rate of failures:

- Few of the items that reach the cut are wrong. This serves a precision, and accepted items.
- Few of the items of one class fall under the cut. This serves a recall.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import betainc

from wel_jax.evaluation.means import design_effect

_START_RATIO = 3.0
"""Each further start of the walk takes in about this many times as many items as the one before."""
_STEP_RATIO = 1.03
_FEWEST_TO_GO_BY = 10
"""A cut that fewer dev items reach says too little of what more labels would show."""
_MOST_GROWTH = 100
"""A promise that needs a dev split more than this many times as large counts as out of reach."""


class Promise(NamedTuple):
    """At most `rate` of the items fail, and this is so with a probability of `confidence`."""

    rate: float
    confidence: float
    """With 0 there is no promise, and the rate need only hold on dev."""


class Trials(NamedTuple):
    """Dev's items, on which cuts are tried. Several models may have to keep the same promise."""

    scores: np.ndarray
    """[models, items], from 0 to 1."""
    is_wrong: np.ndarray
    """[models, items]: whether it is a failure for the item to reach the cut."""
    worth: float
    """How many independent items each counts for, which is under 1 if they come in clusters."""

    @classmethod
    def of(cls, scores: np.ndarray, is_wrong: np.ndarray, clusters: np.ndarray | None) -> "Trials":
        """Return the trials of these [models, items] scores, given the [items] clusters if any."""
        is_wrong = np.broadcast_to(is_wrong, scores.shape)
        surprises = ~is_wrong[0] - scores[0]
        return cls(scores, is_wrong, worth=1 / design_effect(surprises, clusters))


Chooser = Callable[[Trials, Promise], float | None]
"""Returns the best cut that keeps a promise, or None if there is none."""


class Shortfall(NamedTuple):
    """What can be said of a promise that dev cannot certify."""

    possible_rate: float | None
    """The lowest rate, in whole hundredths, that it can certify, if any under 1."""
    growth: float | None
    """How many times as large dev would have to be, or None if more labels would not help."""


def p_value(failures: np.ndarray, items: np.ndarray, rate: float) -> np.ndarray:
    """Return the binomial chance of so few failures, if each item failed at this rate.

    The counts may be fractions.

    >>> round(float(p_value(np.array(0), np.array(45), 0.05)), 3)
    0.099
    """
    successes = items - failures
    return np.where(successes > 0, betainc(np.maximum(successes, 1e-9), failures + 1, 1 - rate), 1)


def cut_with_few_misses(trials: Trials, promise: Promise) -> float | None:
    """Return the highest cut under which few enough of the items fall.

    A higher cut never misses fewer, so one exact test for each cut keeps the promise.
    """
    cuts = np.unique(trials.scores)
    item_count = trials.scores.shape[1]
    misses = item_count - np.min([_count_at_least(cuts, scores) for scores in trials.scores], 0)
    if promise.confidence:
        chances = p_value(misses * trials.worth, np.array(item_count * trials.worth), promise.rate)
        is_kept = chances <= 1 - promise.confidence
    else:
        is_kept = misses <= promise.rate * item_count + 1e-9
    return float(cuts[is_kept].max()) if is_kept.any() else None


def cut_with_few_errors(trials: Trials, promise: Promise) -> float | None:
    """Return the lowest cut from which up few enough of the items are wrong.

    We walk from strict cuts to loose ones, and test each. The chance of a false promise can be
    spent again on each cut until one fails, and is then lost. The strictest cuts have few items,
    and may fail by bad luck. So that chance is divided among several starts along the walk, each of
    which adds its part to what is left. This is the fallback procedure of Wiens (2003).
    """
    cuts = np.unique(trials.scores)[::-1]
    reached = np.array([_count_at_least(cuts, scores) for scores in trials.scores])
    errors = np.array(
        [_count_at_least(cuts, row[wrong]) for row, wrong in zip(trials.scores, trials.is_wrong)]
    )
    if not promise.confidence:
        is_kept = (errors <= promise.rate * reached + 1e-9).all(0)
        is_kept &= np.isin(cuts, trials.scores[~trials.is_wrong])  # Lower adds only errors.
        return float(cuts[is_kept].min()) if is_kept.any() else None
    if not (len(cuts) and promise.rate):
        return None

    chances = p_value(errors * trials.worth, reached * trials.worth, promise.rate).max(0)
    sizes = reached.min(0) * trials.worth
    right_items = (~trials.is_wrong).sum(1).min() * trials.worth
    lowest_kept = None
    allowance = 0.0
    for index, new_allowance in _walk(sizes, right_items, promise).items():
        allowance += new_allowance
        if chances[index] <= allowance:
            lowest_kept = float(cuts[index])
        else:
            allowance = 0.0
    return lowest_kept


def _walk(sizes: np.ndarray, right_items: float, promise: Promise) -> dict[int, float]:
    """Return the indices of the cuts to test, in order, with the allowance that each one adds.

    Args:
        sizes: [cuts], how many items reach each, ascending.
        right_items: How many of all the items are not wrong.
        promise: What the cuts must keep.
    """
    risk = 1 - promise.confidence
    largest = min(sizes[-1], right_items / max(1 - promise.rate, 1e-9))
    room = max(largest / _fewest_items(promise.rate, risk), 1)
    start_count = 1 + int(math.log(room, _START_RATIO))
    first = _fewest_items(promise.rate, risk / start_count)
    starts = first * _START_RATIO ** np.arange(start_count)

    # In smaller steps than these, one wrong item would end the walk too soon.
    steps = [float(first)]
    while steps[-1] < sizes[-1]:
        steps.append(max(steps[-1] * _STEP_RATIO, steps[-1] + 0.5 / promise.rate))
    stops = np.searchsorted(sizes, [*starts, *steps]).clip(max=len(sizes) - 1).tolist()
    allowances = dict.fromkeys(sorted(stops), 0.0)
    for index in stops[:start_count]:
        allowances[index] += risk / start_count
    return allowances


def _fewest_items(rate: float, risk: float) -> int:
    """Return how many items, with no failure among them, refute this rate at this risk."""
    return math.ceil(math.log(risk) / math.log(max(1 - rate, 1e-9)))


def _count_at_least(cuts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return, for each cut, how many of the values are at least that."""
    return len(values) - np.searchsorted(np.sort(values), cuts)


def just_under(cut: float, scores: np.ndarray) -> float:
    """Return the point midway to the next lower score, so that rounding moves no item across it."""
    return float((cut + scores[scores < cut].max(initial=0)) / 2)


def shortfall(choose: Chooser, trials: Trials, promise: Promise) -> Shortfall:
    """Find what dev can certify in place of a promise, and how many labels the promise would take.

    The second supposes that further items would score as dev's do.
    """
    looser_rates = np.arange(math.floor(100 * promise.rate + 1e-6) + 1, 100) / 100
    possible_rates = (
        rate for rate in looser_rates if choose(trials, promise._replace(rate=rate)) is not None
    )
    possible_rate = next(possible_rates, None)

    # The surest items become one score, so that no cut rests on a lucky few of them.
    kept_apart = min(_FEWEST_TO_GO_BY, (~trials.is_wrong[0]).sum())
    ceiling = np.sort(trials.scores[0])[-kept_apart] if kept_apart else 1
    capped = trials._replace(scores=np.minimum(trials.scores, ceiling))
    for growth in np.geomspace(1, _MOST_GROWTH, 200)[1:]:
        if choose(capped._replace(worth=trials.worth * growth), promise) is not None:
            return Shortfall(possible_rate, float(growth))
    return Shortfall(possible_rate, growth=None)


def advice(lack: Shortfall, setting: str, promise: Promise, dev_items: int) -> str:
    """Return the sentences that end the refusal of a promise.

    Args:
        lack: What can be said of it.
        setting: The key and the value that dev can certify, or "" if there is none.
        promise: The promise.
        dev_items: The size of dev.
    """
    sentences = (
        [f"It can {'certify' if promise.confidence else 'reach'} {setting}."] if setting else []
    )
    if lack.growth:
        more = math.ceil((lack.growth - 1) * dev_items)
        sentences.append(f"What you ask would take about {more:,} more labelled items in dev.")
        sentences.append("Ask for less, or lower threshold.confidence, or label more.")
    elif not promise.rate and promise.confidence:
        sentences.append("No number of labels can certify that nothing fails. Ask for less, or")
        sentences.append("set threshold.confidence=0 for a threshold that holds only on dev.")
    else:
        sentences.append("More labels in dev would not help: ask for less, or improve the model.")
    return " ".join([*sentences, "The trained members are kept."])
