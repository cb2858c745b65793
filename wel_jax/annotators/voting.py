"""How people vote, given an item's true answer.

Each annotator has a confusion matrix, as in Dawid and Skene (1979). Few give enough votes to fill
one, so it is shrunk toward a simpler account of them, like that of MACE (Hovy et al., 2013): they
attend to a share of the items, and then make the mistakes that the whole crowd makes. On the other
items they guess, by a habit of their own. A member of a bloc may also copy a vote.

A vote is judged by what its annotator's other votes show, so it cannot vouch for itself.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from wel_jax.annotations import Annotations
from wel_jax.annotators.copying import PossibleCopies

_ASSUMED_ACCURACY = 0.8
"""How often a vote is taken to be right before any is seen."""
_ATTENTIVE_ACCURACY = 0.95
"""The same, for a vote that is no guess."""
_ASSUMED_VOTES = 10.0
"""How many votes these assumptions count for."""
_NEAR_MISS_DECAY = 0.4
"""On a scale, how likely a mistake is taken to be, compared with one that is a step nearer."""
_FIRST_ATTENTION = 0.75
"""The share of votes that are taken to be no guesses before any is seen."""
_LABEL_SMOOTHING = 0.5
"""How many votes for each answer are added to an annotator's, for their first label rates."""
_FIRST_COPY_RATE = 0.9
"""How often a member of a bloc is taken to copy at the start of a fit."""


def assumed_confusion(data: Annotations, accuracy: float = _ASSUMED_ACCURACY) -> np.ndarray:
    """Return the `[true, said]` matrix that is assumed before any vote is seen.

    On a scale, most mistakes are near misses. Otherwise all are equally likely.
    """
    positions = np.arange(len(data.classes))
    steps_apart = abs(positions[:, None] - positions)
    is_right = steps_apart == 0
    closeness = _NEAR_MISS_DECAY**steps_apart if data.values else 1.0
    # The 1e-6 keeps every mistake possible, however far off it is.
    mistakes = np.where(is_right, 0, closeness) + 1e-6
    wrong_chances = (1 - accuracy) * mistakes / mistakes.sum(1, keepdims=True)
    return np.where(is_right, accuracy, 0) + wrong_chances


class _Groups:
    """A grouping of the judgements, such as by annotator, to add up their values."""

    def __init__(self, group: np.ndarray, group_count: int, count: np.ndarray) -> None:
        """Take each judgement's group, the number of groups, and each judgement's votes."""
        self.group = group.astype(np.int32, copy=False)
        self.count = count
        # There is one entry in each column, so the matrix shares these two arrays.
        column_starts = np.arange(len(group) + 1, dtype=np.int32)
        self.matrix = csc_array((count, self.group, column_starts), (group_count, len(group)))

    def total(self, values: np.ndarray) -> np.ndarray:
        """Add up `[judgements, ...]` values, once for each vote, into `[groups, ...]`."""
        return self.matrix @ values

    def total_of_others(self, values: np.ndarray) -> np.ndarray:
        """Return, for each judgement, the total of its group less its own vote."""
        others = self.total(values).take(self.group, axis=0)
        one_vote = np.minimum(self.count, 1)
        others -= (values.T * one_vote).T
        return np.maximum(others, 0, out=others)  # Rounding could leave it below 0.


class Shrinkage(NamedTuple):
    """How many votes it takes for what an annotator does to outweigh what is expected of them."""

    attention: float
    """How many votes of the crowd's attention they start with."""
    habit: float
    """How many guesses of each answer they start with."""
    matrix: float | None
    """How many votes the simpler account of them counts for, in each row of their own confusion
    matrix. With None no matrix is learned, neither theirs nor the crowd's."""


class Origins(NamedTuple):
    """How each vote may have come about. Each step of the fit refines this."""

    attended: np.ndarray
    """[judgements, true]: the chance that it is no guess, given that answer and no copying."""
    copied: np.ndarray
    """[possible copies, true]: the chance that it is a copy, if that is the answer."""


class VoteModel:
    """The votes on one question, and the steps that fit how their annotators vote."""

    def __init__(
        self, data: Annotations, checks: np.ndarray | None, copies: PossibleCopies | None = None
    ) -> None:
        """Group the judgements. Unnamed votes are treated as those of one annotator.

        Args:
            data: The judgements on one question.
            checks: `[annotators, 2]`: how many control tasks each got right, and how many they met.
            copies: The votes that may be copies. By default none are.
        """
        self.data = data
        self.answer_count = len(data.classes)
        self.annotator = np.zeros_like(data.item) if data.annotator is None else data.annotator
        self.annotator_count = max(len(data.workloads), 1)
        self.checks = np.zeros((self.annotator_count, 2)) if checks is None else checks
        self.copies = copies or PossibleCopies(np.zeros(0, int), np.zeros(0, bool))

        annotator_and_label = self.annotator.astype(np.int64) * self.answer_count + data.label
        used_pairs, pair = np.unique(annotator_and_label, return_inverse=True)
        count = data.count.astype(np.float32)
        self.all_together = _Groups(np.zeros_like(data.item), 1, count)
        self.by_item = _Groups(data.item, len(data), count)
        self.by_label = _Groups(data.label, self.answer_count, count)
        self.by_annotator = _Groups(self.annotator, self.annotator_count, count)
        self.by_annotator_and_label = _Groups(pair, len(used_pairs), count)
        followers = self.copies.judgement
        self.by_copier = _Groups(self.annotator[followers], self.annotator_count, count[followers])

    @property
    def copier_count(self) -> int:
        """The number of annotators who may copy."""
        return len(np.unique(self.by_copier.group))

    def crowd(self, posterior: np.ndarray) -> np.ndarray:
        """Return the `[true, said]` confusion matrix of all the votes together."""
        counts = self.by_label.total(posterior[self.data.item]).T
        return _normalised(counts + _ASSUMED_VOTES * assumed_confusion(self.data))

    def _label_rates(self) -> np.ndarray:
        """Return `[annotators, said]`: how often each gives each label, smoothed."""
        label_counts = self.data.count_answers(self.annotator, self.annotator_count)[:, 0]
        return _normalised(label_counts + _LABEL_SMOOTHING)

    def _variety(self) -> np.ndarray:
        """Return, for each judgement, how much its annotator's labels vary, from 0 to 1.

        It is the chance that two of their labels differ, over the most that anyone has.
        """
        chance_to_differ = 1 - np.square(self._label_rates()).sum(1)
        variety = chance_to_differ / chance_to_differ.max()
        return variety.astype(np.float32)[self.annotator]

    def first_counts(self) -> np.ndarray:
        """Return `[answers]`: a first guess at how many votes are on items with each true answer.

        It is the votes for each answer, with less weight for people whose labels vary less.
        """
        return self.by_label.total(self._variety())

    def first_evidence(self) -> tuple[np.ndarray, Origins]:
        """Weigh the votes before anything is known of the answers. The result is that of `refit`.

        Everyone is taken to give each label as often as they do, but to favour the true one. So a
        label says nothing when it comes from someone who gives it all the time.
        """
        label_rates = self._label_rates().astype(np.float32)
        assumed_matrix = assumed_confusion(self.data).astype(np.float32)
        row_totals = label_rates @ assumed_matrix.T  # [annotators, true]
        chances = assumed_matrix.T[self.data.label] / row_totals[self.annotator]
        chances *= label_rates[self.annotator, self.data.label, None]

        attention = _FIRST_ATTENTION * self._variety()
        even_habits = np.full_like(attention, 1 / self.answer_count)
        attentive_chances = self._assumed_chances(_ATTENTIVE_ACCURACY)
        _, attended = _attend_or_guess(attention, attentive_chances, even_habits)
        copy_rates = np.full(len(self.copies.judgement), _FIRST_COPY_RATE)
        return self._evidence(chances, attended, copy_rates)

    def evidence_as_on_known_items(self, known: np.ndarray) -> np.ndarray:
        """Return `[items, answers]` log-likelihoods, if all vote as they did on the known items.

        Args:
            known: `[items]`, the answers that are known, and -1 for the others.
        """
        truth = known[self.data.item, None] == np.arange(self.answer_count)
        assumed_chances = self._assumed_chances(_ASSUMED_ACCURACY)
        chances = self._own_chances(truth.astype(np.float32), assumed_chances, shrinkage=1.0)
        return self.by_item.total(np.log(chances))

    def refit(
        self, posterior: np.ndarray, origins: Origins, shrinkage: Shrinkage
    ) -> tuple[np.ndarray, Origins]:
        """Fit how the annotators vote to the posterior, and weigh their votes again.

        Args:
            posterior: `[items, answers]`, the chance that each is the true one.
            origins: Those of the step before.
            shrinkage: How far the annotators are taken to be alike.

        Returns:
            The `[items, answers]` log-likelihood of an item's votes if that answer is true, and the
            new origins.
        """
        # `truth` is [judgements, true]: the chance that this is the answer and the vote is no copy.
        truth = posterior.astype(np.float32).take(self.data.item, axis=0)
        copied_truth = truth[self.copies.judgement] * origins.copied
        truth[self.copies.judgement] -= copied_truth
        copy_rates = self._copy_rates(copied_truth.sum(1))

        chances, attended = self._simpler_account(truth, origins, shrinkage)
        if shrinkage.matrix is not None:
            chances = self._own_chances(truth, chances, shrinkage.matrix)
        return self._evidence(chances, attended, copy_rates)

    def _simpler_account(
        self, truth: np.ndarray, origins: Origins, shrinkage: Shrinkage
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fit attention and habits to the `truth` of `refit`, and return `_attend_or_guess`."""
        attended_truth = truth * origins.attended
        attended_votes = _row_sums(attended_truth)
        guesses = np.maximum(_row_sums(truth) - attended_votes, 0)
        attention = self._attention(attended_votes, guesses, shrinkage.attention)
        habits = self._habits(guesses, shrinkage.habit)
        if shrinkage.matrix is None:
            attentive_chances = self._assumed_chances(_ATTENTIVE_ACCURACY)
        else:
            attentive_chances = self._attentive_chances(attended_truth)
        return _attend_or_guess(attention, attentive_chances, habits)

    def _assumed_chances(self, accuracy: float) -> np.ndarray:
        """Return each vote's `[judgements, true]` chance, if votes are right this often."""
        matrix = assumed_confusion(self.data, accuracy).astype(np.float32)
        return matrix.T.take(self.data.label, axis=0)

    def _attention(
        self, attended_votes: np.ndarray, guesses: np.ndarray, shrinkage: float
    ) -> np.ndarray:
        """Return, for each judgement, the share of its annotator's other votes that are no guesses.

        Control tasks count too.

        Args:
            attended_votes: `[judgements]`, the chance that each is neither a guess nor a copy.
            guesses: `[judgements]`, the chance that each is a guess.
            shrinkage: How many votes of the crowd's attention an annotator starts with.
        """
        all_votes = attended_votes + guesses
        crowd_attended = attended_votes @ self.data.count + _ASSUMED_VOTES * _FIRST_ATTENTION
        crowd_attention = crowd_attended / (all_votes @ self.data.count + _ASSUMED_VOTES)

        # Guessing gets some control tasks right too, so a wrong one stands for more than one guess.
        right_checks, all_checks = self.checks.T
        guessed_checks = (all_checks - right_checks) / (1 - 1 / self.answer_count)
        attended_checks = np.maximum(all_checks - guessed_checks, 0)

        attended_before = attended_checks + shrinkage * crowd_attention
        total_before = all_checks + shrinkage
        attended = self.by_annotator.total_of_others(attended_votes)
        total = self.by_annotator.total_of_others(all_votes)
        attended += attended_before[self.annotator]
        total += total_before[self.annotator]
        return np.minimum(attended / total, 1 - 1e-4)

    def _habits(self, guesses: np.ndarray, shrinkage: float) -> np.ndarray:
        """Return, for each judgement, the share of its annotator's other guesses with its label.

        Args:
            guesses: `[judgements]`, the chance that each is a guess.
            shrinkage: How many guesses of each answer an annotator starts with.
        """
        same_label = self.by_annotator_and_label.total_of_others(guesses)
        any_label = self.by_annotator.total_of_others(guesses)
        newcomer_total = shrinkage * self.answer_count
        return (same_label + shrinkage) / (any_label + newcomer_total)

    def _attentive_chances(self, attended_truth: np.ndarray) -> np.ndarray:
        """Return each vote's `[judgements, true]` chance by the crowd's other attentive votes.

        Args:
            attended_truth: `[judgements, true]`, how much each counts toward each true answer.
        """
        chances = self.by_label.total_of_others(attended_truth)
        chances += _ASSUMED_VOTES * self._assumed_chances(_ATTENTIVE_ACCURACY)
        chances /= self.all_together.total_of_others(attended_truth) + _ASSUMED_VOTES
        return chances

    def _own_chances(self, truth: np.ndarray, expected: np.ndarray, shrinkage: float) -> np.ndarray:
        """Return each vote's `[judgements, true]` chance by its annotator's own confusion matrix.

        Args:
            truth: `[judgements, true]`, how much each vote counts toward each row of the matrix.
            expected: `[judgements, true]`, the chances that the matrix is shrunk toward.
            shrinkage: How many votes those count for.
        """
        chances = self.by_annotator_and_label.total_of_others(truth)
        chances += shrinkage * expected
        chances /= self.by_annotator.total_of_others(truth) + shrinkage
        return chances

    def _copy_rates(self, copied: np.ndarray) -> np.ndarray:
        """Return, for each possible copy, the share of its annotator's others that are copies."""
        copies = self.by_copier.total_of_others(copied)
        occasions = self.by_copier.total_of_others(np.ones_like(copied))
        return (copies + 0.5) / (occasions + 1)

    def _evidence(
        self, chances: np.ndarray, attended: np.ndarray, copy_rates: np.ndarray
    ) -> tuple[np.ndarray, Origins]:
        """Allow for copying, and add up the log-likelihoods of each item's votes.

        Args:
            chances: `[judgements, true]`, each vote's chance if it is no copy. It is overwritten.
            attended: `[judgements, true]`, the chance that it is no guess.
            copy_rates: `[possible copies]`, how often each one's annotator copies.
        """
        followers = self.copies.judgement
        by_copying = (copy_rates * self.copies.is_repeat)[:, None]
        chances[followers] = by_copying + (1 - copy_rates)[:, None] * chances[followers]
        copied = (by_copying / chances[followers]).astype(np.float32)
        log_chances = np.log(chances, out=chances)
        return self.by_item.total(log_chances), Origins(attended, copied)


def _attend_or_guess(
    attention: np.ndarray, attentive_chances: np.ndarray, habits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each vote's chance by the simpler account, and the chance that it is no guess.

    Both are `[judgements, true]`.

    Args:
        attention: `[judgements]`, how often its annotator attends.
        attentive_chances: `[judgements, true]`, its chance if they do. It is overwritten.
        habits: `[judgements]`, its chance if they guess.
    """
    by_attending = attentive_chances
    by_attending *= attention[:, None]
    by_guessing = (1 - attention) * habits
    chances = by_attending + by_guessing[:, None]
    return chances, np.divide(by_attending, chances, out=by_attending)


def _normalised(counts: np.ndarray) -> np.ndarray:
    """Return each row's shares."""
    return counts / counts.sum(1, keepdims=True)


def _row_sums(values: np.ndarray) -> np.ndarray:
    """Return `values.sum(1)`, which is several times slower than this for short rows."""
    return np.einsum("ij->i", values)
