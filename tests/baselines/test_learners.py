import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from wel_jax.baselines import (
    WeightedClassifier,
    learners,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("learner", learners.LEARNERS)
def test_weights_change_every_learners_fit(learner):
    # Half of the items follow one rule and half its opposite. The weights pick the rule.
    X = np.random.default_rng(0).normal(size=(1200, 2))
    first = np.arange(1200) % 2 == 0
    y = ((X[:, 0] > 0) == first).astype(int)
    probes = np.random.default_rng(1).normal([1.2, 0], 0.3, (50, 2))

    def probability(weights):
        model = learners.classifier(learner, 0, {}).fit(X, y, weights)
        probs = model.predict_proba(probes)
        np.testing.assert_allclose(probs.sum(1), 1, atol=1e-5)
        return probs[:, 1].mean()

    assert probability(np.where(first, 1.0, 0.02)) > probability(np.where(first, 0.02, 1.0)) + 0.05


@pytest.mark.parametrize("learner", learners.LEARNERS)
def test_a_class_of_one_item_and_soft_labels(learner):
    X, y = np.random.default_rng(0).normal(size=(30, 3)), np.array([2] + [0, 1] * 14 + [0])
    for labels in (y, np.eye(4)[y] * 0.8 + [0.2, 0, 0, 0]):
        params = learners.tune(learner, 0, False, X, [labels], None).params
        probs = learners.fit_and_predict(learner, 0, params, (4,), X, [labels], None, X).probs
        np.testing.assert_allclose(probs.sum(1), 1, atol=1e-5)


def test_oversampling_levels_hard_labels_and_leaves_soft_ones():
    X, y, model = np.zeros((100, 1)), np.arange(100) < 10, WeightedClassifier(LogisticRegression())
    assert model.fit(X, y).predict_proba(X[:1])[0] == pytest.approx([0.5, 0.5], abs=0.01)
    assert model.fit(X, np.tile([0.8, 0.2], (100, 1))).predict_proba(X[:1])[0] == pytest.approx(
        [0.8, 0.2], abs=0.01
    )
