import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from wel_jax.evaluation import scores
from wel_jax.evaluation.resampling import Resamples, interval
from wel_jax.losses import TERMS, TaskTargets, manhattan, metrics_for
from wel_jax.questions import LabelSet, OneLabel


def targets_for(soft):
    _, questions, answers = soft.shape
    task = LabelSet(tuple("abcd")) if questions > 1 else OneLabel(tuple("abcd"[:answers]))
    return TaskTargets.of(task, soft, soft.argmax(-1))


def test_voting_labels_by_majority_and_keeps_the_mean_distribution():
    probs = np.array([[[0.4, 0.6]], [[0.4, 0.6]], [[1.0, 0.0]]])[:, :, None]
    targets = targets_for(np.array([[[0.0, 1.0]]]))
    voted, averaged = (
        scores.score(f(probs), targets, metrics_for(False))
        for f in (scores.voting, scores.averaging)
    )
    assert (voted["f1"], averaged["f1"]) == (1, 0)
    assert voted["ce"] == averaged["ce"] == pytest.approx(-np.log(0.4))
    assert scores.voting(probs[1:]).ballots.argmax() == 0


def test_the_bootstrap_matches_the_binomial_interval():
    hard = (np.arange(400) < 80).astype(int)
    said = scores.constant(np.array([[0.9, 0.1]]), 400)
    samples = scores.bootstrap(
        said, targets_for(np.eye(2)[hard, None]), {"f1": TERMS["f1"]}, Resamples.of(400)
    )
    expected = np.array(stats.binom.interval(0.95, 400, 0.8)) / 400
    assert interval(samples["f1"]) == pytest.approx(expected, abs=0.008)


def test_an_interval_is_that_of_resampling_the_items():
    rng = np.random.default_rng(0)
    probs, soft = rng.dirichlet([1] * 3, (2, 80, 1))
    said, targets = scores.averaging(probs[None]), targets_for(soft)
    # A user's term is resampled whole, and a built-in one item by item.
    drawn = scores.bootstrap(
        said, targets, {"md": manhattan, "own": lambda *x: manhattan(*x)}, Resamples.of(80)
    )
    np.testing.assert_allclose(drawn["md"], drawn["own"], atol=1e-5)
    assert drawn["md"].std() == pytest.approx(abs(probs - soft).sum(-1).std() / 80**0.5, rel=0.1)


@pytest.mark.parametrize("multi_label", [False, True])
def test_f1_on_resamples_is_the_metric_on_each(multi_label):
    rng = np.random.default_rng(0)
    shape = ([1, 0.5], (25, 4)) if multi_label else ([1, 1, 0.2, 0.01], (25, 1))
    probs, soft = (rng.dirichlet(*shape) for _ in range(2))
    said, targets = scores.averaging(probs[None]), targets_for(soft)
    drawn = scores.bootstrap(
        said, targets, {x: TERMS[x] for x in ("f1", "macro_f1")}, Resamples.of(25)
    )
    for k, items in enumerate(np.random.default_rng(0).integers(25, size=(9, 25), dtype="i4")):
        for name, average in (("f1", "micro"), ("macro_f1", "macro")):
            labels = soft[items].argmax(-1), probs[items].argmax(-1)
            assert drawn[name][k] == pytest.approx(
                f1_score(*labels, average=average, zero_division=0)
            )
