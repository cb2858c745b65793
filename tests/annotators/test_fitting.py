import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import betabinom, wasserstein_distance

from wel_jax import Annotations
from wel_jax.annotators import fitting, model, panels


def crowd(bias, scale=0.0, items=1500, votes=4, ordered=False, seed=0, work=None):
    """Train, dev and test, judged by people with these corrections, and each item's true logits."""
    rng, (people, classes) = np.random.default_rng(seed), bias.shape
    truth = rng.normal(0, 1.2, (items, classes))
    if ordered:
        truth = np.outer(truth[:, 0], np.linspace(-1, 1, classes))
    truth -= truth.mean(1, keepdims=True)
    who = np.concatenate([rng.choice(people, votes, False, work) for _ in range(items)])
    item = np.repeat(np.arange(items), votes)
    logits = truth[item] * (1 + np.broadcast_to(scale, people)[who, None]) + bias[who]
    data = Annotations(
        *([str(i) for i in range(items)], [("",)] * items, tuple(map(str, range(classes)))),
        *(item, (logits + rng.gumbel(size=logits.shape)).argmax(1), np.ones(len(item)), who),
        annotators=tuple(f"p{n}" for n in range(people)),
        values=tuple(map(float, range(classes))) if ordered else None,
        split=np.array(["train"] * 4 + ["dev", "test"])[np.arange(items) % 6],
    )
    return data, softmax(truth, 1)


def fitted(data, probs, memberships=None):
    none = np.zeros((len(data.annotators), 0), np.int32)
    memberships = none if memberships is None else memberships
    dev = probs[data.indices("dev")]
    found, shrink = fitting.fit(data.part("train"), data.part("dev"), dev, memberships)
    return found, np.asarray(model.corrections(found, memberships)), shrink


def surprises(data, probs, found, corrections):
    """The mean negative log-likelihood on test: knowing the annotator, and blind."""
    test = data.part("test")
    blind = probs[data.indices("test")][test.item]
    own = np.asarray(model.personal(found.centre, blind, corrections[test.annotator]))
    return [-np.log(p[np.arange(len(p)), test.label]).mean() for p in (own, blind)]


def test_a_correction_by_hand():
    centre, probs = np.log([0.5, 0.5]), np.array([[0.8, 0.2]])
    # Odds of 4 are squared by the scale, and halved by the bias.
    said = model.personal(centre, probs, np.array([[0, np.log(2), 1]]))
    np.testing.assert_allclose(said, [[8 / 9, 1 / 9]], rtol=1e-5)
    np.testing.assert_allclose(model.personal(np.log([0.1, 0.9]), probs, np.zeros(3)), probs, 1e-5)


def test_planted_biases_and_scales_are_recovered():
    rng = np.random.default_rng(1)
    bias, scale = rng.normal(0, 0.8, (20, 3)), rng.uniform(-0.7, 0.7, 20)
    bias -= bias.mean(1, keepdims=True) + (bias.mean(0) - bias.mean())
    data, probs = crowd(bias, scale, items=3000)
    found, corrections, _ = fitted(data, probs)
    own = corrections[:, :3] - corrections[:, :3].mean(1, keepdims=True)
    assert np.corrcoef(own.ravel(), bias.ravel())[0, 1] > 0.95
    assert abs(own - bias).mean() < 0.2
    assert np.corrcoef(corrections[:, 3], scale)[0, 1] > 0.7
    knowing, blind = surprises(data, probs, found, corrections)
    assert knowing < blind - 0.08


@pytest.mark.parametrize(("people", "votes"), [(5, 4), (600, 4), (600, 1)])
def test_with_nothing_planted_it_does_no_worse_than_the_crowd(people, votes):
    data, probs = crowd(np.zeros((people, 3)), votes=votes)
    knowing, blind = surprises(data, probs, *fitted(data, probs)[:2])
    assert knowing < blind + 3e-3  # What fitting a few weights on dev costs by chance.


def test_someone_who_labelled_little_stays_nearer_to_the_crowd():
    bias = np.outer(np.resize([1.5, -1.5], 60), [-0.5, 0.5])
    work = np.r_[np.full(10, 60.0), np.ones(50)]
    data, probs = crowd(bias, work=work / work.sum(), items=900, votes=3)
    lean = np.diff(fitted(data, probs)[1][:, :2])[:, 0] * np.sign(bias[:, 1])
    assert lean[:10].mean() == pytest.approx(1.5, abs=0.3)
    assert 0.1 < lean[10:].mean() < 0.6 * lean[:10].mean()


def test_on_a_scale_a_few_ratings_show_a_shift():
    shift = np.random.default_rng(2).normal(0, 1.2, 300)
    data, probs = crowd(np.outer(shift, np.linspace(-1, 1, 7)), ordered=True)
    on_scale = surprises(data, probs, *fitted(data, probs)[:2])[0]
    unordered = Annotations(**{**vars(data), "values": None})
    assert on_scale < surprises(data, probs, *fitted(unordered, probs)[:2])[0] - 0.02


def test_a_trait_predicts_people_who_never_labelled():
    group = np.arange(60) % 2
    data, probs = crowd(np.outer(2 * group - 1, [-0.6, 0.6]))
    # Three more: one of each group, and one with no profile.
    lean = np.diff(fitted(data, probs, np.r_[1 + group, 1, 2, 0][:, None])[1][-3:, :2])[:, 0]
    np.testing.assert_allclose(lean, [-1.2, 1.2, 0], atol=0.3)


def test_a_panels_shares_are_scipys_beta_binomial_medians():
    rng = np.random.default_rng(0)
    means, sizes = (
        rng.multinomial(1000, rng.dirichlet([1] * 4, 200)) / 1000,
        rng.integers(1, 9, 200),
    )
    under = means.cumsum(1)[:, :-1].clip(1e-9, 1 - 1e-9)
    expected = betabinom.ppf(0.5 - 1e-9, sizes[:, None], 5 * under, 5 * (1 - under))
    shares = panels.median_shares(means, sizes, 5.0, along_scale=True)
    np.testing.assert_allclose(shares.cumsum(1)[:, :-1], expected / sizes[:, None], atol=1e-9)
    for found in (shares, panels.median_shares(means, sizes, 5.0, along_scale=False)):
        assert found.min() >= 0 and found.sum(1) == pytest.approx(1)
    values = [0, 1, 3, 7]
    theirs = [wasserstein_distance(values, values, *pair) for pair in zip(shares, means)]
    ours = panels.distances(shares[:, None], means[:, None], values)
    np.testing.assert_allclose(ours, theirs, atol=1e-9)
