import numpy as np
import pytest
from scipy import stats

from wel_jax.evaluation.comparison import Scored, estimate


def trial(rng, seeds, of_seeds, of_items, of_both, shift=0.0, items=100):
    """Two methods' losses, whose true means differ by `shift`."""
    counts = rng.multinomial(items, np.full(items, 1 / items), 200) / items
    common, sides = rng.exponential(size=items), []
    for count, mean in zip(seeds, (shift, 0)):
        losses = (
            common + mean + rng.normal(0, of_items, items) + rng.normal(0, of_seeds, (count, 1))
        )
        losses += rng.normal(0, of_both, losses.shape)
        sides.append(Scored(losses.mean(1), losses @ counts.T))
    return sides


@pytest.mark.parametrize("seeds", [(3, 3), (5, 1)])
@pytest.mark.parametrize("noise", [(0.1, 0.1, 0.1), (0.02, 0.2, 0.1), (0.0, 0.2, 0.0)])
def test_the_false_positive_rate_is_held(seeds, noise):
    rng = np.random.default_rng(0)
    wrong = np.mean([estimate(*trial(rng, seeds, *noise)).p < 0.05 for _ in range(300)])
    assert 0.01 < wrong < 0.085


def test_it_finds_a_real_difference_and_items_alone_would_mislead():
    rng = np.random.default_rng(0)
    found = [estimate(*trial(rng, (3, 3), 0.02, 0.2, 0.1, 0.15)) for _ in range(100)]
    assert np.mean([x.p < 0.05 for x in found]) > 0.85
    assert all((x.p < 0.05) == (x.interval[0] * x.interval[1] > 0) for x in found)
    single = [estimate(*trial(rng, (1, 1), 0.1, 0.1, 0.1)).p < 0.05 for _ in range(100)]
    assert np.mean(single) > 0.5


def test_with_no_variation_over_items_it_is_welchs_test():
    ours, theirs = np.array([0.3, 0.35, 0.31]), np.array([0.4, 0.5, 0.42, 0.47])
    found = estimate(*(Scored(x, x[:, None].repeat(9, 1)) for x in (ours, theirs)))
    welch = stats.ttest_ind(ours, theirs, equal_var=False)
    assert found.p == pytest.approx(welch.pvalue)
    assert found.interval == pytest.approx([*welch.confidence_interval()])
