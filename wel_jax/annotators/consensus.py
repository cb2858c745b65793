"""Infer each item's true answer from its votes, from who gave them, and from its text.

This is the model of Dawid and Skene (1979), in which each annotator has a confusion matrix. Here
that is shrunk toward the crowd's, tilted by how often they are right in all. A vote is judged by
the matrix that the annotator's other votes give, so it cannot vouch for itself.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import betaincinv, log_softmax, logsumexp, softmax

from wel_jax.annotations import Annotations

_SHRINKAGES = (3.0, 10.0, 30.0, 100.0)
"""How many votes the crowd's row of a matrix may count for. The votes' likelihood chooses."""
_FIRST_SHRINKAGE = 10.0
_STEPS_THAT_CHOOSE_SHRINKAGE = (4, 14)
_ASSUMED_ACCURACY = 0.8
"""How often a vote is taken to be right before any is seen."""
_ASSUMED_VOTES = 10.0
"""How many votes that assumption counts for."""
_NEAR_MISS_DECAY = 0.4
"""On a scale, how likely a mistake is taken to be, compared with one that is a step nearer."""
_NEWCOMER_VOTES = 5.0
"""How many votes of average quality an annotator starts with."""
_ROUNDS = 2
"""How often the text model is fitted."""
_STEPS_PER_ROUND = 20
_DAMPING = 0.3
"""The share of the posterior that a step keeps. All items move at once, so a whole step could
swing back and forth."""
_MIN_TEXT_GAIN = 3.0
"""The nats by which the text must make the votes likelier to be used."""
_RULED_OUT = -1e3
"""The log-likelihood of an answer other than the known one."""

TextModel = Callable[[np.ndarray], np.ndarray]
"""Maps [items, answers] targets to a score for each item and answer. An item's scores must come
from a model that did not see its target."""


class Estimate(NamedTuple):
    """What is inferred of one question."""

    posterior: np.ndarray
    """[items, answers]: the chance that each is the true one."""
    crowd: np.ndarray
    """[true, said]: the chance of each vote."""
    text_weight: float
    """0 where the text was of no use."""
    informed: bool
    """Whether there was a second vote, a known answer, a control task or a useful text to check the
    votes against. If not, the posterior follows from the assumed accuracy alone."""


def estimate(
    data: Annotations,
    text_model: TextModel | None = None,
    known: np.ndarray | None = None,
    checks: np.ndarray | None = None,
) -> Estimate:
    """Infer the true answers to one question, by expectation-maximisation.

    Each step fits the confusion matrices and the prior to the posterior, and then updates that.

    Args:
        data: The judgements on that question.
        text_model: Scores each item's answers from its text, for a prior. None ignores the texts.
        known: `[items]`, the answers that are known, and -1 for the others.
        checks: `[annotators, 2]`: how many control tasks each got right, and how many they met.
    """
    if known is None:
        known = np.full(len(data), -1)
    can_check_votes = (data.judges > 1).any() or (known >= 0).any() or checks is not None
    votes = _Votes(data, checks)
    assumed_matrix = _assumed_confusion(data)
    # Evidence is the [items, answers] log-likelihood of what was seen, if that answer is true.
    known_evidence = _evidence_of_known(known, len(data.classes))
    first_evidence = votes.sum_by_item @ np.log(assumed_matrix.T[data.label]) + known_evidence

    evidence = first_evidence
    posterior = softmax(evidence, axis=1)
    prior = _Prior.uniform(len(data.classes))
    text_scores = np.zeros(evidence.shape)
    shrinkage = _FIRST_SHRINKAGE
    for _ in range(_ROUNDS):
        if text_model:
            # The targets leave out the text's scores, so that the model does not learn from itself.
            targets = softmax(evidence + prior.biases, axis=1)
            text_scores = _standardise_if_useful(text_model(targets), evidence)
        if not (can_check_votes or text_scores.any()):
            return Estimate(
                softmax(first_evidence, axis=1), assumed_matrix, text_weight=0.0, informed=False
            )
        for step in range(_STEPS_PER_ROUND):
            confusion = votes.fit_confusion(posterior, assumed_matrix)
            if step in _STEPS_THAT_CHOOSE_SHRINKAGE and data.annotators:
                log_prior = prior.log_chances(text_scores) + known_evidence
                shrinkage = _best_shrinkage(votes, confusion, log_prior)
            evidence = votes.evidence(confusion, shrinkage) + known_evidence
            prior, _ = _fit_prior(prior, text_scores, evidence, max_steps=3)
            undamped = softmax(evidence + prior.log_chances(text_scores), axis=1)
            posterior = _DAMPING * posterior + (1 - _DAMPING) * undamped

    text_weight = float(prior.text_weight) if text_scores.any() else 0.0
    return Estimate(undamped, confusion.crowd, text_weight, informed=True)


def _evidence_of_known(known: np.ndarray, answer_count: int) -> np.ndarray:
    """Return `[items, answers]` log-likelihoods that rule out all but an item's known answer.

    They are 0 for an item whose entry in `known` is -1.
    """
    is_known = known[:, None] >= 0
    is_another_answer = known[:, None] != np.arange(answer_count)
    return np.where(is_known & is_another_answer, _RULED_OUT, 0)


def _assumed_confusion(data: Annotations) -> np.ndarray:
    """Return the `[true, said]` matrix that is assumed before any vote is seen.

    On a scale, most mistakes are near misses. Otherwise all are equally likely.
    """
    positions = np.arange(len(data.classes))
    steps_apart = abs(positions[:, None] - positions)
    is_right = steps_apart == 0
    closeness = _NEAR_MISS_DECAY**steps_apart if data.values else 1.0
    # The 1e-6 keeps every mistake possible, however far off it is.
    mistakes = np.where(is_right, 0, closeness) + 1e-6
    wrong_chances = (1 - _ASSUMED_ACCURACY) * mistakes / mistakes.sum(1, keepdims=True)
    return np.where(is_right, _ASSUMED_ACCURACY, 0) + wrong_chances


class _Confusion(NamedTuple):
    """The crowd's confusion matrix, and each judgement's column of its annotator's matrix.

    Attributes:
        crowd: `[true, said]`, the chance of each vote.
        expected: `[judgements, true]`, the chance of the judgement's label by the crowd's matrix,
            tilted by how often its annotator is right.
        same_label_votes: `[judgements, true]`, how many of its annotator's other votes gave that
            label to items with each true answer. None if the annotators are not named.
        all_votes: The same, for all of the annotator's other votes.
    """

    crowd: np.ndarray
    expected: np.ndarray
    same_label_votes: np.ndarray | None = None
    all_votes: np.ndarray | None = None


class _Votes:
    """The judgements, with sparse matrices that add up rows of shape `[judgements, ...]`."""

    def __init__(self, data: Annotations, checks: np.ndarray | None) -> None:
        """Build the matrices.

        Args:
            data: The judgements on one question.
            checks: `[annotators, 2]`: how many control tasks each got right, and how many they met.
                None if there were none.
        """
        self.data = data
        self.count = data.count.astype(np.float32)
        self.sum_by_item = self._summing_matrix(data.item)
        self.sum_by_label = self._summing_matrix(data.label, len(data.classes))
        if data.annotator is not None:
            annotator_count = len(data.workloads)
            # A pair is an annotator with one of the labels that they use.
            pair_keys = data.annotator.astype(np.int64) * len(data.classes) + data.label
            _, self.pair = np.unique(pair_keys, return_inverse=True)
            self.sum_by_pair = self._summing_matrix(self.pair)
            self.sum_by_annotator = self._summing_matrix(data.annotator, annotator_count)
            self.checks = np.zeros((annotator_count, 2)) if checks is None else checks

    def _summing_matrix(self, group: np.ndarray, min_groups: int = 0) -> csr_array:
        """Return a `[groups, judgements]` matrix with each judgement's count in its group's row."""
        shape = (max(min_groups, group.max() + 1), len(group))
        return csr_array((self.count, (group, np.arange(len(group)))), shape)

    def fit_confusion(self, posterior: np.ndarray, assumed_matrix: np.ndarray) -> _Confusion:
        """Count how the crowd and each annotator vote on the items of each true answer.

        Args:
            posterior: `[items, answers]`, the chance that each is the true one.
            assumed_matrix: `[true, said]`, which smooths the crowd's counts.
        """
        label = self.data.label
        annotator = self.data.annotator
        truth = posterior.astype(np.float32)[self.data.item]  # [judgements, true]
        counts = (self.sum_by_label @ truth).T + _ASSUMED_VOTES * assumed_matrix
        crowd = counts / counts.sum(1, keepdims=True)
        expected = crowd.astype(np.float32).T[label]
        if annotator is None:
            return _Confusion(crowd, expected)

        # Multiply the chance of a right vote by the annotator's odds, and normalise again.
        crowd_accuracy = np.trace(counts) / counts.sum()
        odds = self._odds_of_being_right(truth, annotator, crowd_accuracy)
        expected[np.arange(len(label)), label] *= odds
        expected /= 1 + np.outer(odds - 1, crowd.diagonal()).astype(np.float32)

        this_vote = truth * self.count[:, None]
        same_label_votes = np.maximum((self.sum_by_pair @ truth)[self.pair] - this_vote, 0)
        all_votes = np.maximum((self.sum_by_annotator @ truth)[annotator] - this_vote, 0)
        return _Confusion(crowd, expected, same_label_votes, all_votes)

    def _odds_of_being_right(
        self, truth: np.ndarray, annotator: np.ndarray, crowd_accuracy: float
    ) -> np.ndarray:
        """Return, for each judgement, its annotator's odds of being right over the crowd's odds.

        They come from the annotator's other votes and control tasks.

        Args:
            truth: `[judgements, answers]`, the posterior of each judgement's item.
            annotator: `[judgements]`, who gave each.
            crowd_accuracy: The share of all votes that are right.
        """
        right_checks, all_checks = self.checks.T
        hits = truth[np.arange(len(truth)), self.data.label] * self.count
        right_per_annotator = np.bincount(annotator, hits, len(self.checks)) + right_checks
        total_per_annotator = self.data.workloads + all_checks
        right = right_per_annotator[annotator] - hits
        wrong = total_per_annotator[annotator] - self.count - right
        relative_right = right / crowd_accuracy + _NEWCOMER_VOTES
        relative_wrong = wrong / (1 - crowd_accuracy) + _NEWCOMER_VOTES
        return relative_right / relative_wrong

    def evidence(self, confusion: _Confusion, shrinkage: float) -> np.ndarray:
        """Return the `[items, answers]` log-likelihood of an item's votes, if that answer is true.

        Args:
            confusion: How the annotators vote.
            shrinkage: How many votes the expected chances count for, beside an annotator's own.
        """
        if confusion.same_label_votes is None or confusion.all_votes is None:
            return self.sum_by_item @ np.log(confusion.expected)
        chances = confusion.same_label_votes + shrinkage * confusion.expected
        chances /= confusion.all_votes + shrinkage
        return self.sum_by_item @ np.log(chances)


def _best_shrinkage(votes: _Votes, confusion: _Confusion, log_prior: np.ndarray) -> float:
    """Return the one of `_SHRINKAGES` that makes the votes likeliest.

    The shrinkage is how many votes the crowd's confusion matrix counts for, beside an annotator's
    own. `log_prior` is `[items, answers]`.
    """

    def log_likelihood(shrinkage: float) -> float:
        """Return the log-likelihood of all votes, with each item's true answer summed out."""
        return logsumexp(votes.evidence(confusion, shrinkage) + log_prior, axis=1).sum()

    return max(_SHRINKAGES, key=log_likelihood)


class _Prior(NamedTuple):
    """An item's chances before its votes are seen: `softmax(text_weight * scores + biases)`."""

    text_weight: float
    biases: np.ndarray
    """[answers]"""

    @classmethod
    def uniform(cls, answer_count: int) -> "_Prior":
        """Return the prior that ignores the text, and favours no answer."""
        return cls(0.0, np.zeros(answer_count))

    @classmethod
    def from_vector(cls, parameters: np.ndarray) -> "_Prior":
        """Unpack the optimiser's vector, which holds the text's weight and then the biases."""
        return cls(parameters[0], parameters[1:])

    def log_chances(self, text_scores: np.ndarray) -> np.ndarray:
        """Return the log prior of items with these text scores. Both are `[items, answers]`."""
        return log_softmax(self.text_weight * text_scores + self.biases, axis=1)


def _fit_prior(
    start: _Prior, text_scores: np.ndarray, evidence: np.ndarray, max_steps: int
) -> tuple[_Prior, float]:
    """Fit the prior that makes the votes likeliest, with a small L2 penalty.

    Args:
        start: The prior to start from.
        text_scores: `[items, answers]`, what the text model says.
        evidence: `[items, answers]`, the log-likelihood of the votes under each answer.
        max_steps: The most steps that L-BFGS takes.

    Returns:
        The prior, whose text weight is not negative, and its loss in nats over all items.
    """
    item_count = len(text_scores)

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the penalised negative log-likelihood per item, and its gradient."""
        log_prior = _Prior.from_vector(parameters).log_chances(text_scores)
        # This is logsumexp and softmax at once, with one exponential for both.
        log_joint = log_prior + evidence
        largest = log_joint.max(1, keepdims=True)
        joint = np.exp(log_joint - largest)
        total = joint.sum(1, keepdims=True)
        log_likelihood = (np.log(total) + largest).sum()
        loss = parameters @ parameters / 4 - log_likelihood  # A normal prior of variance 2.

        prior_minus_posterior = np.exp(log_prior) - joint / total
        weight_gradient = (prior_minus_posterior * text_scores).sum()
        gradient = np.append(weight_gradient, prior_minus_posterior.sum(0)) + parameters / 2
        return loss / item_count, gradient / item_count

    result = minimize(
        loss_and_gradient,
        np.append(start.text_weight, start.biases),
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, None)] + [(None, None)] * len(start.biases),
        options={"maxiter": max_steps},
    )
    return _Prior.from_vector(result.x), result.fun * item_count


def _standardise_if_useful(text_scores: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """Return the text model's scores, centred and scaled, or zeros if they are of no use.

    They are of use if a prior made from them makes the votes likelier by `_MIN_TEXT_GAIN` nats.

    Args:
        text_scores: `[items, answers]`, what the text model says.
        evidence: `[items, answers]`, the log-likelihood of the votes under each answer.
    """
    centred = text_scores - text_scores.mean(0)
    standardised = centred / max(centred.std(), 1e-6)
    no_scores = np.zeros_like(standardised)
    start = _Prior.uniform(text_scores.shape[1])
    _, loss_without_text = _fit_prior(start, no_scores, evidence, max_steps=30)
    _, loss_with_text = _fit_prior(start, standardised, evidence, max_steps=30)
    return standardised if loss_without_text - loss_with_text > _MIN_TEXT_GAIN else no_scores


def doubts(data: Annotations, posterior: np.ndarray) -> np.ndarray:
    """Return the chance that each judgement is wrong, as an array of shape `[judgements]`.

    On a scale it is the expected distance from the true answer, as a share of the scale's length.

    Args:
        data: The judgements on one question.
        posterior: `[items, answers]`, the chance that each is the true one.
    """
    if data.values is None:
        return 1 - posterior[data.item, data.label]
    distances = abs(np.subtract.outer(data.values, data.values)) / np.ptp(data.values)
    expected_distances = posterior @ distances
    return expected_distances[data.item, data.label]


def gains(inferred: Estimate) -> np.ndarray:
    """Return by how much one more vote is expected to lower each item's `1 - sum(posterior^2)`.

    Args:
        inferred: The estimate so far. The new vote is taken to follow its crowd's matrix.

    Returns:
        An array of shape `[items]`.
    """
    vote_chances = inferred.posterior @ inferred.crowd  # [items, said]
    squared_posterior = np.square(inferred.posterior)
    certainty_now = squared_posterior.sum(1)
    certainty_after_vote = (squared_posterior @ np.square(inferred.crowd) / vote_chances).sum(1)
    return np.maximum(certainty_after_vote - certainty_now, 0)


def quality(data: Annotations, right: np.ndarray, checks: np.ndarray | None) -> np.ndarray:
    """Return the share of each annotator's votes that are right, with a 95% interval.

    The interval is Jeffreys's, and takes the consensus as given.

    Args:
        data: The judgements, with named annotators.
        right: `[judgements]`, the chance that each is right.
        checks: `[annotators, 2]`: how many control tasks each got right, and how many they met.

    Returns:
        An array of shape `[3, annotators]`: the share, and the interval's low and high end.
    """
    total = data.workloads
    hits = np.bincount(np.asarray(data.annotator), right * data.count, len(total))
    if checks is not None:
        hits = hits + checks[:, 0]
        total = total + checks[:, 1]
    misses = np.maximum(total - hits, 0)
    share = np.minimum(hits / total, 1)
    low = betaincinv(hits + 0.5, misses + 0.5, 0.025)
    high = betaincinv(hits + 0.5, misses + 0.5, 0.975)
    return np.array([share, np.minimum(low, share), np.maximum(high, share)])
