"""The consensus of simulated crowds, against their true answers."""

import crowds
import numpy as np
import pytest

from wel_jax.annotators.consensus import doubts, estimate, quality
from wel_jax.annotators.copying import possible_copies


def accuracy(crowd: crowds.Crowd, labels: np.ndarray) -> float:
    return (labels == crowd.truth)[crowd.known < 0].mean()


def consensus_of(crowd: crowds.Crowd) -> np.ndarray:
    return estimate(crowd.data, known=crowd.known).posterior


@pytest.mark.parametrize("case", crowds.CASES)
def test_it_keeps_up_with_the_majority_and_knows_how_sure_to_be(case):
    samples = [case(np.random.default_rng(seed)) for seed in range(3)]
    scores = []
    for crowd in samples:
        posterior = consensus_of(crowd)
        chance = posterior.max(1)[crowd.known < 0].mean()
        scores.append(
            [accuracy(crowd, posterior.argmax(1)), accuracy(crowd, crowd.data.hard), chance]
        )
    ours, majority, stated_chance = np.mean(scores, axis=0)
    assert ours >= majority - 0.01
    assert stated_chance == pytest.approx(ours, abs=0.06)


@pytest.mark.parametrize(
    ("case", "least"),
    [
        (crowds.rare_class, 0.97),
        (crowds.rare_class_in_a_crowd, 0.97),
        (crowds.rare_class_unnamed, 0.97),
        (crowds.one_answer, 0.87),
        (crowds.flippers, 0.87),
        (crowds.noisy_flippers, 0.87),
    ],
)
def test_it_holds_where_the_majority_fails(case, least):
    crowd = case(np.random.default_rng(10))
    assert accuracy(crowd, consensus_of(crowd).argmax(1)) >= least


@pytest.mark.parametrize("case", [crowds.copying_bloc, crowds.loose_bloc])
def test_a_bloc_counts_as_the_one_person_it_copies(case):
    crowd = case(np.random.default_rng(0))
    by_person = crowd.data.label.reshape(7, -1)
    without_copiers = crowds.crowd_of(crowd.truth, by_person[:4])
    majority_without_copiers = accuracy(crowd, without_copiers.data.hard)
    assert accuracy(crowd, consensus_of(crowd).argmax(1)) >= majority_without_copiers


def test_only_votes_that_follow_a_bloc_members_may_be_copies():
    crowd = crowds.copying_bloc(np.random.default_rng(0))
    (copies,) = possible_copies(crowd.data)
    assert set(crowd.data.annotator[copies.judgement]) == {4, 5, 6}
    assert copies.is_repeat.all()
    assert possible_copies(crowds.one_answer(np.random.default_rng(0)).data) == []


@pytest.mark.parametrize("case", [c for c in crowds.CASES if c is not crowds.rare_class_unnamed])
def test_quality_follows_true_accuracy_and_its_interval_covers_it(case):
    crowd = case(np.random.default_rng(0))
    data = crowd.data
    share, low, high = quality(data, 1 - doubts(data, consensus_of(crowd)), None)
    true_accuracy = crowds.true_accuracies(crowd)
    assert ((low <= true_accuracy) & (true_accuracy <= high)).mean() >= 0.85
    is_busy = data.workloads >= 100
    np.testing.assert_allclose(share[is_busy], true_accuracy[is_busy], atol=0.08)


def test_control_tasks_show_whom_to_trust():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=60)
    crowd = crowds.crowd_of(truth, [crowds.answers_of(rng, truth, skill) for skill in (0.65, 1.0)])
    checks = np.array([[26, 40], [40, 40]])
    assert accuracy(crowd, estimate(crowd.data, checks=checks).posterior.argmax(1)) > 0.95
