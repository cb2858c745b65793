import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest
from sklearn.linear_model import LinearRegression

from wel_jax.estimates.fairness import _chance_of_gap
from wel_jax.estimates.pool import Grouping
from wel_jax.estimates.predictors import Predictions
from wel_jax.estimates.regression import fit_slopes
from wel_jax.estimates.shares import Sample, estimate_shares
from wel_jax.evaluation.means import margins
from wel_jax.questions import OneLabel

TASK = OneLabel(("no", "yes"))


@pytest.mark.parametrize("hits", [0, 1, 3, 30, 50, 97, 100])
def test_a_share_alone_has_wilsons_interval(hits):
    below, above = margins(1.0 * (np.arange(100) < hits), np.ones(100), (0, 1))
    wilson = binomtest(hits, 100).proportion_ci(method="wilson")
    assert [hits / 100 - below, hits / 100 + above] == pytest.approx(wilson, abs=0.002)


def test_the_slopes_and_the_held_out_residuals_are_those_of_least_squares():
    rng = np.random.default_rng(0)
    x, stratum = rng.normal(size=(40, 2)), np.arange(40) % 2
    y = x @ [[1.0], [-2.0]] + 3 * stratum[:, None] + 0.05 * rng.normal(size=(40, 1))
    fit = fit_slopes(x, y, stratum)
    with_stratum = np.c_[x, stratum]
    assert fit.slopes[:, 0] == pytest.approx(
        LinearRegression().fit(with_stratum, y).coef_[0, :2], abs=0.005
    )
    without_first = LinearRegression().fit(with_stratum[1:], y[1:])
    assert fit.held_out[0, 0] == pytest.approx(x[0] @ without_first.coef_[0, :2], abs=0.005)


def as_answers(shares):
    return np.stack([1 - shares, shares], -1)[:, None]


def simulate(share_by_group, sizes, separation, labelled, repeats=300):
    """Return the coverage, and the width over the sample's own, of the pool and of each group."""
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(len(sizes)), sizes)
    truth = 1.0 * (rng.random(len(group)) < np.array(share_by_group)[group])
    probs = as_answers(expit(rng.normal(size=len(group)) + separation * truth - 1))
    groups = Grouping([str(number) for number in range(len(sizes))], group)
    wanted = [truth.mean(), *groups.means(truth)]
    outcomes = []
    for _ in range(repeats):
        by_group = [np.flatnonzero(group == number) for number in range(len(sizes))]
        rows = np.concatenate([rng.choice(each, labelled, replace=False) for each in by_group])
        sample = Sample(rows, as_answers(truth[rows]), groups)
        shares = estimate_shares(sample, Predictions.of(TASK, probs, None), groups)[1::2]
        ends = np.array([[*each.estimate[1:], *each.alone[1:]] for each in shares]).T
        assert ends.min() >= 0 and ends.max() <= 1
        covers = (ends[0] <= wanted) & (wanted <= ends[1])
        outcomes.append([covers, ends[1] - ends[0], ends[3] - ends[2]])
    coverage, width, own_width = np.mean(outcomes, 0)
    return coverage, width / own_width


def test_intervals_cover_in_groups_of_unlike_size_and_share():
    coverage, width = simulate([0.03, 0.3, 0.7], [6000, 1500, 250], separation=2.5, labelled=100)
    assert coverage.min() > 0.92 and coverage[[0, 2, 3]].max() < 0.98
    assert width[2:].max() < 0.7


def test_a_useless_predictor_costs_nothing():
    coverage, width = simulate([0.3], [5000], separation=0, labelled=100)
    assert 0.92 < coverage[0] < 0.98 and width[0] < 1.01


def test_tiny_groups_are_covered_and_a_whole_one_is_exact():
    coverage, _ = simulate([0.1, 0.5, 0.5], [500, 500, 8], separation=2.5, labelled=8, repeats=200)
    assert coverage[:3].min() > 0.91 and coverage[3] == 1


def test_the_bound_on_a_gap_is_no_less_than_the_exact_chance():
    values = 1.0 * (np.arange(10_000) < 10)
    sampled = 1.0 * (np.arange(100) < 3)
    bound = _chance_of_gap(values, Grouping.whole(10_000), sampled, np.zeros(100, int))
    exact = binomtest(3, 100, 0.001, alternative="greater").pvalue
    assert exact < bound < 20 * exact
