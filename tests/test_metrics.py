import numpy as np
import pandas as pd
import pytest
import toy
from scipy import stats
from scipy.spatial import distance
from sklearn.metrics import f1_score

from wel_jax import WelError, read_annotations
from wel_jax.evaluation.judgements import Judgements, OwnLabels
from wel_jax.evaluation.resampling import Resamples, interval
from wel_jax.losses import TERMS, Targets
from wel_jax.metrics import BUILT_IN, Criterion

RNG = np.random.default_rng(0)
PROBS = RNG.dirichlet([1, 1, 1], 50).astype(np.float32)
SOFT = (RNG.multinomial(5, [0.5, 0.3, 0.2], 50) / 5).astype(np.float32)


def scored(name, probs=PROBS, soft=SOFT):
    return float(BUILT_IN[name](probs, Targets(soft, soft.argmax(1)), np.ones(1)))


def test_distances_and_the_correlation_are_scipys():
    expected = {
        "js": (distance.jensenshannon(PROBS, SOFT, axis=1) ** 2).mean(),
        "kl": stats.entropy(SOFT, PROBS, axis=1).mean(),
        "tv": np.mean([distance.cityblock(*pair) / 2 for pair in zip(PROBS, SOFT)]),
        "entropy_correlation": stats.pearsonr(stats.entropy(PROBS.T), stats.entropy(SOFT.T))[0],
    }
    assert {name: scored(name) for name in expected} == pytest.approx(expected, abs=1e-5)
    assert scored("entropy_correlation", probs=PROBS[:1].repeat(50, 0)) == 0


def test_soft_f1_is_dices_overlap_and_on_labels_macro_f1():
    overlaps = [1 - distance.braycurtis(*pair) for pair in zip(PROBS.T, SOFT.T)]
    assert scored("soft_f1") == pytest.approx(np.mean(overlaps), abs=1e-6)
    predicted, actual = PROBS.argmax(1), SOFT.argmax(1)
    expected = f1_score(actual, predicted, average="macro")
    assert scored("soft_f1", np.eye(4)[predicted], np.eye(4)[actual]) == pytest.approx(expected)


def test_scores_on_judgements_are_those_of_pandas_and_scikit_learn():
    data = read_annotations(toy.judgements())
    labels = np.where(RNG.random(data.answers.shape) < 0.7, data.answers, 0)
    own = OwnLabels(labels, Judgements(data, is_seen=data.annotator < 3, wants_f1=True))
    rows = pd.DataFrame({"item": data.item, "who": data.annotator, "said": data.answers[:, 0]})
    rows = rows.assign(predicted=labels[:, 0], wrong=(labels != data.answers)[:, 0])
    by_person = [
        f1_score(x["said"], x["predicted"], average="macro") for _, x in rows.groupby("who")
    ]
    expected = {
        f"annotator_error{suffix}": rows.query(among).groupby("item")["wrong"].mean().mean()
        for suffix, among in {"": "who >= 0", "_seen": "who < 3", "_unseen": "who == 3"}.items()
    }
    expected["annotator_f1"] = np.mean(by_person)
    assert own.scores() == pytest.approx(expected)
    for name, samples in own.resampled(Resamples.of(len(data))).items():
        low, high = interval(samples)
        assert low < expected[name] < high < low + 0.3


def test_only_a_users_metric_takes_a_sign():
    metrics = {**TERMS, **BUILT_IN, "mine": lambda probs, targets, weights: 0}
    signs = [Criterion.of(name, metrics).sign for name in ("ce", "soft_f1", "mine", "-mine")]
    assert signs == [1, -1, 1, -1]
    with pytest.raises(WelError, match="Write f1"):
        Criterion.of("-f1", metrics)
