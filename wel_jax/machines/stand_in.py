"""Can a machine stand in for an annotator? The test of Calderon, Reichart and Dror (2025).

Each person is left out in turn. On each of their items, they and the machine are both scored
against the other people. The machine passes if it holds its own against half of the people or more.
"""

from typing import NamedTuple

import numpy as np

from wel_jax.annotations import UNNAMED, Annotations
from wel_jax.annotators.agreement import pairwise_agreement
from wel_jax.data.machine_classes import NO_ANSWER

MARGIN = 0.1
"""How much more often a person may win, for a machine's lower cost. It suits crowd workers."""
FEWEST_ITEMS = 30
"""A person is tested if they share this many items with the machine and with another person."""
FEWEST_PEOPLE = 3
"""The authors ask for this many tested people before the result counts."""
_FALSE_DISCOVERY_RATE = 0.05
_TIE_TOLERANCE = 1e-9


class StandIn(NamedTuple):
    """How one machine compares with people. A figure is None if the data cannot give it."""

    items: int
    """How many items it shares with people."""
    no_class: int
    """On how many of those its answer is none of the classes."""
    people_tested: int
    winning_rate: float | None
    """The share of the tested people against whom it holds its own."""
    advantage: float | None
    """The share of items on which it scores at least as well as a person, averaged over people."""
    agreement: float | None
    """The chance that a person drawn from an item gives its answer."""
    peoples_agreement: float | None
    """The chance that two people on those items give the same answer."""
    margin: float

    @property
    def passes(self) -> bool | None:
        """Whether it can stand in for an annotator, or None with too few people to say."""
        if self.winning_rate is None or self.people_tested < FEWEST_PEOPLE:
            return None
        return self.winning_rate >= 0.5


def compare(data: Annotations, answers: np.ndarray, margin: float = MARGIN) -> StandIn:
    """Compare one machine with the people.

    Args:
        data: People's judgements.
        answers: [items, questions], the machine's answers, from `answers_of`.
        margin: By how much a person's share of wins may exceed the machine's.
    """
    is_labelled = answers[:, 0] != NO_ANSWER
    agreement_by_item = _scores_of(answers, data.tallies / data.judges[:, None, None], failed=0)
    has_several = is_labelled & (data.judges >= 2)
    # Where people can be compared with each other, both agreements are of those same items.
    compared = has_several if has_several.any() else is_labelled
    peoples_agreement = None
    if has_several.any():
        peoples_agreement = pairwise_agreement(data.select(np.flatnonzero(has_several)))
    winning_rate, advantage, people_tested = _alternative_annotator_test(data, answers, margin)
    return StandIn(
        items=int(is_labelled.sum()),
        no_class=int((is_labelled & (answers[:, 0] < 0)).sum()),
        people_tested=people_tested,
        winning_rate=winning_rate,
        advantage=advantage,
        agreement=float(agreement_by_item[compared].mean()) if compared.any() else None,
        peoples_agreement=peoples_agreement,
        margin=margin,
    )


def _scores_of(answers: np.ndarray, score_by_answer: np.ndarray, failed: float) -> np.ndarray:
    """Return [rows]: the score of each row's answers, as a mean over the questions.

    Args:
        answers: [rows, questions]
        score_by_answer: [rows, questions, answers]
        failed: The score of an answer that is no class.
    """
    chosen = np.take_along_axis(score_by_answer, answers.clip(0)[..., None], axis=-1)[..., 0]
    return np.where(answers[:, 0] >= 0, chosen.mean(1), failed)


def _alternative_annotator_test(
    data: Annotations, answers: np.ndarray, margin: float
) -> tuple[float | None, float | None, int]:
    """Return a machine's winning rate and advantage, and the number of people who were tested."""
    if data.annotator is None or data.annotators is None:
        return None, None, 0
    person, person_wins, machine_wins = _contests(data, answers)
    items_by_person = np.bincount(person, minlength=len(data.annotators))
    tested = [
        index
        for index in np.flatnonzero(items_by_person >= FEWEST_ITEMS)
        if data.annotators[index] != UNNAMED
    ]
    if not tested:
        return None, None, 0
    from scipy import stats

    def mean_by_person(values: np.ndarray) -> np.ndarray:
        return np.bincount(person, values, len(items_by_person))[tested] / items_by_person[tested]

    # A one-sided t-test for each person, that their lead over the machine is below the margin.
    lead = person_wins.astype(float) - machine_wins
    mean_lead = mean_by_person(lead)
    freedom = items_by_person[tested] - 1
    squared_error = (mean_by_person(lead**2) - mean_lead**2) / freedom
    t_values = (mean_lead - margin) / np.sqrt(np.maximum(squared_error, 1e-30))
    p_values = stats.false_discovery_control(stats.t.cdf(t_values, freedom), method="by")
    winning_rate = float(np.mean(p_values <= _FALSE_DISCOVERY_RATE))
    return winning_rate, float(mean_by_person(machine_wins).mean()), len(tested)


def _contests(data: Annotations, answers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Score each person and the machine against the other people, on each item that they share.

    The score is the share of the others who agree, or on a scale, the negative root of their mean
    squared distance. A tie is a win for both.

    Returns:
        For each pair of a person and an item: the person, whether they win, and whether the
        machine does.
    """
    assert data.annotator is not None
    voters, first_judgement = np.unique(data.voters, return_index=True)
    item = data.item[first_judgement]
    own_votes = data.count_answers(data.voters, len(voters))
    is_contest = (answers[item, 0] != NO_ANSWER) & (data.judges[item] >= 2)
    item, own_votes = item[is_contest], own_votes[is_contest]

    others = (data.tallies[item] - own_votes).clip(0)
    score_by_answer = others / np.maximum(others.sum(-1, keepdims=True), _TIE_TOLERANCE)
    if data.values:
        squared_distances = np.subtract.outer(data.values, data.values) ** 2
        score_by_answer = -np.sqrt(score_by_answer @ squared_distances)
    own_shares = own_votes / own_votes.sum(-1, keepdims=True)
    person_score = (own_shares * score_by_answer).sum(-1).mean(1)
    machine_score = _scores_of(answers[item], score_by_answer, -np.inf if data.values else 0)
    return (
        data.annotator[first_judgement][is_contest],
        person_score >= machine_score - _TIE_TOLERANCE,
        machine_score >= person_score - _TIE_TOLERANCE,
    )
