import numpy as np
import pytest
from scipy.stats import binom

from wel_jax.evaluation.guarantees import (
    Promise,
    Trials,
    cut_with_few_errors,
    cut_with_few_misses,
    shortfall,
)


def trials(scores, is_wrong, clusters=None):
    return Trials.of(np.array([scores], float), np.array(is_wrong, bool), clusters)


def test_with_no_confidence_a_cut_just_reaches_its_aim():
    some = trials([0.9, 0.8, 0.6, 0.4, 0.3, 0.1], [1, 0, 0, 1, 0, 1])
    assert [cut_with_few_errors(some, Promise(x, 0)) for x in (0.1, 0.35, 0.5)] == [None, 0.6, 0.3]
    positives = trials([0.8, 0.6, 0.3], [0, 0, 0])
    assert [cut_with_few_misses(positives, Promise(x, 0)) for x in (0, 0.4)] == [0.3, 0.6]


def test_five_percent_takes_45_right_items():
    promise = Promise(0.05, 0.9)
    enough, too_few = (trials(np.linspace(0.5, 1, count), [0] * count) for count in (45, 30))
    assert cut_with_few_errors(enough, promise) == 0.5
    assert cut_with_few_errors(too_few, promise) is None
    lack = shortfall(cut_with_few_errors, too_few, promise)
    assert lack.possible_rate == 0.08 and 30 * lack.growth == pytest.approx(45, abs=1)
    hopeless = trials(np.linspace(0.5, 1, 300), np.arange(300) % 3 == 0)
    assert shortfall(cut_with_few_errors, hopeless, promise).growth is None


def test_a_recalls_cut_is_the_binomial_order_statistic():
    scores = np.arange(200) / 200
    misses = int(binom.ppf(0.1, 200, 0.1)) - 1
    assert cut_with_few_misses(trials(scores, [0] * 200), Promise(0.1, 0.9)) == scores[misses]


@pytest.mark.parametrize(("slope", "copies"), [(0.6, 1), (0, 1), (0.6, 4)])
def test_a_promise_fails_no_more_often_than_stated(slope, copies):
    """An item's chance of being wrong falls as its score rises, or is just too high throughout."""
    rng, broken, accepted = np.random.default_rng(0), [], []
    floor = 0 if slope else 0.155
    for _ in range(300):
        scores = rng.random(600 // copies)
        is_wrong = rng.random(len(scores)) < floor + slope * (1 - scores)
        clusters = np.arange(len(scores)).repeat(copies)
        cut = cut_with_few_errors(
            trials(scores[clusters], is_wrong[clusters], clusters), Promise(0.15, 0.9)
        )
        broken.append(cut is not None and floor + slope * (1 - cut) / 2 > 0.15)
        accepted.append(0 if cut is None else 1 - cut)
    assert np.mean(broken) <= 0.1
    if (slope, copies) == (0.6, 1):  # Half could be accepted with endless labels.
        assert np.mean(accepted) > 0.33
