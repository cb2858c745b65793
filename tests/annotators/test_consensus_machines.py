"""Machines as evidence in the consensus, against the true answers of simulated crowds."""

import dataclasses
import functools

import crowds
import numpy as np
import pytest

from wel_jax.annotators.consensus import estimate, gains
from wel_jax.annotators.item_prior import Machines
from wel_jax.baselines.out_of_fold import out_of_fold
from wel_jax.machine_labels import MachineLabels
from wel_jax.pipeline import consensus as pipeline

ITEMS = 1000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def people(rng, votes=3, skill=0.7, judged=ITEMS):
    """Ten people judge the first `judged` items, among three classes."""
    truth = rng.integers(3, size=ITEMS)
    said = crowds.some_votes(rng, [crowds.answers_of(rng, truth, skill) for _ in range(10)], votes)
    return crowds.crowd_of(truth, [np.where(np.arange(ITEMS) < judged, x, -1) for x in said])


def one_machine(answers, confidence=np.nan):
    return Machines(answers[:, None], np.broadcast_to(confidence, answers.shape)[:, None])


def accuracy(crowd, machines=None, text_model=None):
    posterior = estimate(crowd.data, text_model, machines=machines).posterior
    return (posterior.argmax(1) == crowd.truth).mean()


def test_a_good_machine_helps_about_as_much_as_bayes_rule_allows(rng):
    crowd = people(rng)
    answers = crowds.answers_of(rng, crowd.truth, 0.9)
    log_odds = crowd.data.votes * np.log(0.7 / 0.15) + np.eye(3)[answers] * np.log(0.9 / 0.05)
    best = (log_odds.argmax(1) == crowd.truth).mean()
    assert accuracy(crowd, one_machine(answers)) > best - 0.015 > accuracy(crowd) + 0.05


def test_random_constant_and_silent_machines_change_nothing(rng):
    crowd = people(rng)
    answers = np.array([rng.integers(3, size=ITEMS), np.full(ITEMS, 1), np.full(ITEMS, -1)]).T
    found = estimate(crowd.data, machines=Machines(answers, rng.random(answers.shape)))
    assert found.machines_counted == (False, False, False)
    np.testing.assert_array_equal(found.posterior, estimate(crowd.data).posterior)


def test_copies_of_a_machine_count_as_one(rng):
    crowd = people(rng)
    six = crowds.like_machines(rng, crowd.truth, 6, accuracy=0.7, likeness=1)
    by_six = estimate(crowd.data, machines=six).posterior
    by_one = estimate(crowd.data, machines=one_machine(six.answers[:, 0])).posterior
    np.testing.assert_allclose(by_six, by_one, atol=0.02)


@pytest.mark.parametrize(("votes", "skill"), [(1, 0.95), (2, 0.8), (3, 0.7)])
def test_like_machines_do_not_outvote_people(rng, votes, skill):
    crowd = people(rng, votes, skill)
    machines = crowds.like_machines(rng, crowd.truth, 3, accuracy=0.7)
    assert accuracy(crowd, machines) >= accuracy(crowd) - 0.005


def test_a_few_second_votes_let_good_machines_overrule_lone_ones(rng):
    truth = rng.integers(3, size=ITEMS)
    first, second = (crowds.answers_of(rng, truth, 0.75) for _ in range(2))
    second[100:] = -1
    machines = crowds.like_machines(rng, truth, 3, accuracy=0.9, likeness=0)
    assert accuracy(crowds.crowd_of(truth, [first, second]), machines) > 0.9


def test_items_with_no_vote_get_a_calibrated_posterior_that_uses_confidence(rng):
    crowd = people(rng, skill=0.85, judged=150)
    confidence = rng.uniform(0.4, 1, ITEMS)
    answers = crowds.answers_of(rng, crowd.truth, confidence)
    answers[-50:] = -1
    found = estimate(crowd.data, machines=one_machine(answers, confidence))
    chance = found.posterior.max(1)[150:-50]
    is_right = (found.posterior.argmax(1) == crowd.truth)[150:-50]
    is_sure = confidence[150:-50] > 0.7
    for half in (is_sure, ~is_sure):
        assert chance[half].mean() == pytest.approx(is_right[half].mean(), abs=0.1)
    assert found.posterior[-50:].max() < 0.45
    assert gains(found)[150:].mean() > gains(found)[:150].mean()


def test_a_machines_habitual_mistake_is_corrected(rng):
    crowd = people(rng, judged=100)
    assert accuracy(crowd, one_machine((crowd.truth + 1) % 3)) > 0.97


def test_known_answers_alone_can_calibrate_a_machine(rng):
    crowd = people(rng, judged=0)
    answers = crowds.answers_of(rng, crowd.truth, 0.8)
    known = np.where(np.arange(ITEMS) < 100, crowd.truth, -1)
    posterior = estimate(crowd.data, known=known, machines=one_machine(answers)).posterior
    assert (posterior.argmax(1) == np.where(known >= 0, known, answers)).all()
    assert posterior[100:].max(1).mean() == pytest.approx(0.8, abs=0.08)


def test_the_text_learns_from_the_machines_labels_of_items_with_no_vote(rng):
    crowd = people(rng, skill=0.85, judged=100)
    features = rng.normal(size=(ITEMS, 60)) + 0.3 * rng.normal(size=(3, 60))[crowd.truth]
    text_model = functools.partial(out_of_fold, features, np.arange(ITEMS) % 10)
    machine = one_machine(crowds.answers_of(rng, crowd.truth, 0.7))
    either_alone = max(accuracy(crowd, machine), accuracy(crowd, text_model=text_model))
    assert accuracy(crowd, machine, text_model) > either_alone + 0.1


@pytest.mark.parametrize(
    ("skill", "note"), [(0.9, "each item's prior: 1 of 1"), (1 / 3, "so they were left out")]
)
def test_the_tables_hold_items_with_no_vote(rng, skill, note):
    crowd = people(rng, judged=100)
    said = np.array(crowd.data.classes, object)[crowds.answers_of(rng, crowd.truth, skill), None]
    machine = MachineLabels(("bot",), said, np.full(said.shape, np.nan))
    found = pipeline.consensus(dataclasses.replace(crowd.data, machines=machine), use_text=False)
    assert len(found.labels) == len(found.revisit) == ITEMS
    assert len(found.suspects) == 300
    np.testing.assert_allclose(found.labels.filter(like="p_").sum(axis=1), 1, atol=1e-6)
    assert found.annotators.notna().all(axis=None)
    assert note in found.notes[-2]
    assert "no person judged: 900" in found.notes[-1]
