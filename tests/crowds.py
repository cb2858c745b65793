"""Seeded crowds whose true answers are known, for the consensus's tests and its benchmark."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.annotators.item_prior import Machines

Rng = np.random.Generator


class Crowd(NamedTuple):
    """People's votes, every item's true answer, and the answers that the consensus is told."""

    data: Annotations
    truth: np.ndarray
    known: np.ndarray


def answers_of(rng: Rng, truth: np.ndarray, accuracy: float | np.ndarray) -> np.ndarray:
    """Return answers that are right this often, and otherwise any other class."""
    class_count = truth.max() + 1
    wrong = (truth + rng.integers(1, class_count, len(truth))) % class_count
    return np.where(rng.random(len(truth)) < accuracy, truth, wrong)


def crowd_of(
    truth: np.ndarray, said: Sequence[np.ndarray], known_count: int = 0, named: bool = True
) -> Crowd:
    """Return the crowd in which each person said these answers, with -1 for no vote."""
    by_person = np.array(said)
    by_person = by_person[(by_person >= 0).any(1)]
    annotator, item = np.nonzero(by_person >= 0)
    data = Annotations(
        ids=[str(index) for index in range(len(truth))],
        texts=[(str(index),) for index in range(len(truth))],
        classes=tuple(f"c{index}" for index in range(truth.max() + 1)),
        item=item,
        label=by_person[annotator, item],
        count=np.ones(len(item)),
        annotator=annotator if named else None,
        annotators=tuple(f"p{index}" for index in range(len(by_person))) if named else None,
        fields=(),
    )
    return Crowd(data, truth, np.where(np.arange(len(truth)) < known_count, truth, -1))


def true_accuracies(crowd: Crowd) -> np.ndarray:
    """Return the share of each annotator's votes that are right."""
    is_right = crowd.data.label == crowd.truth[crowd.data.item]
    return np.bincount(np.asarray(crowd.data.annotator), is_right) / crowd.data.workloads


def some_votes(
    rng: Rng, said: Sequence[np.ndarray], per_item: int, effort: np.ndarray | float = 1.0
) -> list[np.ndarray]:
    """Keep this many votes on each item, drawing people in proportion to their effort."""
    by_item = np.array(said).T
    arrival = rng.exponential(size=by_item.shape) / effort
    is_kept = arrival.argsort(1).argsort(1) < per_item
    return list(np.where(is_kept, by_item, -1).T)


def like_machines(
    rng: Rng, truth: np.ndarray, count: int, accuracy: float, likeness: float = 0.95
) -> Machines:
    """Return machines that each repeat one hidden answerer of this accuracy, this often."""
    shared = answers_of(rng, truth, accuracy)
    answers = [
        np.where(rng.random(len(truth)) < likeness, shared, answers_of(rng, truth, accuracy))
        for _ in range(count)
    ]
    return Machines(np.array(answers).T, np.full((len(truth), count), np.nan))


def mixed_skills(rng: Rng) -> Crowd:
    """Twenty people of 40% to 95% give three votes per item, among three classes."""
    truth = rng.integers(3, size=600)
    said = [answers_of(rng, truth, accuracy) for accuracy in np.linspace(0.4, 0.95, 20)]
    return crowd_of(truth, some_votes(rng, said, 3))


def equal_newcomers(rng: Rng) -> Crowd:
    """Three hundred people of 80% give about five votes each, three per item."""
    truth = rng.integers(2, size=500)
    return crowd_of(truth, some_votes(rng, [answers_of(rng, truth, 0.8) for _ in range(300)], 3))


def few_items(rng: Rng) -> Crowd:
    """Three people of 80% judge forty items."""
    truth = rng.integers(3, size=40)
    return crowd_of(truth, [answers_of(rng, truth, 0.8) for _ in range(3)])


def rare_class(rng: Rng, people: int = 2, named: bool = True) -> Crowd:
    """One class is 7% of the items, and each has two votes of 90%."""
    truth = (rng.random(2000) < 0.07).astype(int)
    said = [answers_of(rng, truth, 0.9) for _ in range(people)]
    return crowd_of(truth, some_votes(rng, said, 2), named=named)


def rare_class_in_a_crowd(rng: Rng) -> Crowd:
    """The same, with the two votes drawn from thirty people."""
    return rare_class(rng, people=30)


def rare_class_unnamed(rng: Rng) -> Crowd:
    """The same, with votes that name no one."""
    return rare_class(rng, named=False)


def one_answer(rng: Rng) -> Crowd:
    """Two people are right 90% of the time, and three always give one answer."""
    truth = rng.integers(2, size=rng.integers(350, 601))
    careful = [answers_of(rng, truth, 0.9) for _ in range(2)]
    return crowd_of(truth, careful + [np.zeros_like(truth)] * 3)


def flippers(rng: Rng) -> Crowd:
    """Two people are right 90% of the time, three flip every answer, and 40 answers are known."""
    truth = rng.integers(2, size=500)
    careful = [answers_of(rng, truth, 0.9) for _ in range(2)]
    return crowd_of(truth, careful + [1 - truth] * 3, known_count=40)


def noisy_flippers(rng: Rng) -> Crowd:
    """The same, but the three flip answers that were right 90% of the time."""
    truth = rng.integers(2, size=500)
    said = [answers_of(rng, truth, accuracy) for accuracy in (0.9, 0.9, 0.1, 0.1, 0.1)]
    return crowd_of(truth, said, known_count=40)


def uneven_workloads(rng: Rng) -> Crowd:
    """A hundred people's workloads follow Zipf's law, and the busiest one answers at random."""
    truth = rng.choice(3, 1000, p=[0.6, 0.3, 0.1])
    accuracies = np.append(1 / 3, rng.uniform(0.6, 0.95, 99))
    said = [answers_of(rng, truth, accuracy) for accuracy in accuracies]
    return crowd_of(truth, some_votes(rng, said, 3, effort=1 / np.arange(1, 101)))


def many_rare_classes(rng: Rng) -> Crowd:
    """Thirty classes follow Zipf's law, and fifteen people of 55% to 90% give three votes each."""
    frequencies = 1 / np.arange(1, 31)
    truth = rng.choice(30, 800, p=frequencies / frequencies.sum())
    said = [answers_of(rng, truth, accuracy) for accuracy in np.linspace(0.55, 0.9, 15)]
    return crowd_of(truth, some_votes(rng, said, 3))


def copying_bloc(rng: Rng, copy_rate: float = 1.0) -> Crowd:
    """Three people are right 85% of the time, and three others copy a fourth, who is 65% right."""
    truth = rng.integers(3, size=500)
    careful = [answers_of(rng, truth, 0.85) for _ in range(3)]
    leader = answers_of(rng, truth, 0.65)
    copiers = [
        np.where(rng.random(500) < copy_rate, leader, answers_of(rng, truth, 0.65))
        for _ in range(3)
    ]
    return crowd_of(truth, [*careful, leader, *copiers])


def loose_bloc(rng: Rng) -> Crowd:
    """The same, but they copy only 80% of the time."""
    return copying_bloc(rng, copy_rate=0.8)


def experts(rng: Rng) -> Crowd:
    """Three people of 96% agree as a bloc would, and four others are 65% right."""
    truth = rng.integers(3, size=500)
    return crowd_of(truth, [answers_of(rng, truth, skill) for skill in [0.96] * 3 + [0.65] * 4])


def hard_items(rng: Rng) -> Crowd:
    """Items differ in difficulty, as in GLAD's model, and eight people give five votes on each."""
    truth = rng.integers(2, size=600)
    ease = rng.lognormal(0.5, 1, 600)
    accuracies = [1 / (1 + np.exp(-skill * ease)) for skill in np.linspace(0.3, 2, 8)]
    said = [answers_of(rng, truth, accuracy) for accuracy in accuracies]
    return crowd_of(truth, some_votes(rng, said, 5))


def own_confusions(rng: Rng) -> Crowd:
    """Six people each take one class for another 70% of the time, as Dawid and Skene allow."""
    truth = rng.integers(4, size=1000)
    said = []
    for _ in range(6):
        mistaken, given = rng.choice(4, 2, replace=False)
        is_confused = (truth == mistaken) & (rng.random(1000) < 0.7)
        said.append(np.where(is_confused, given, answers_of(rng, truth, 0.85)))
    return crowd_of(truth, some_votes(rng, said, 3))


CASES: tuple[Callable[[Rng], Crowd], ...] = (
    *(rare_class, rare_class_in_a_crowd, rare_class_unnamed, one_answer, flippers, noisy_flippers),
    *(uneven_workloads, many_rare_classes, copying_bloc, loose_bloc, experts, mixed_skills),
    *(equal_newcomers, few_items, hard_items, own_confusions),
)
