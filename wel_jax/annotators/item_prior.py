"""What an item's answer is likely to be before people vote on it, from its text and from machines.

Each source gives hints: a score for each item and answer. The prior is a softmax of their weighted
sum, and the weights are fitted together to the items that people judged. So sources that say the
same share one weight between them, and a machine gains nothing by agreeing with another.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logit, softmax

_MIN_GAIN = 3.0
"""The nats by which a source must make the votes likelier to be used."""
_PARAMETER_VARIANCE = 2.0
"""The variance of the normal prior on the weights and the biases."""
_ASSUMED_ITEMS = 5.0
"""How many items of the usual mix are added to those on which a machine gave one answer."""
_CONFIDENCE_RANGE = (0.02, 0.98)
"""A confidence is clipped to this, so that 0 and 1 have finite log-odds."""

TextModel = Callable[[np.ndarray], np.ndarray]
"""Maps [items, answers] targets to a score for each item and answer. An item's scores must come
from a model that did not see its target. A row of NaN is no target, and is scored too."""


class Machines(NamedTuple):
    """What the machines answered to one question."""

    answers: np.ndarray
    """[items, machines]: the index of each one's answer, or -1 where it gave none."""
    confidence: np.ndarray
    """[items, machines]: its confidence in that answer, from 0 to 1, or NaN where unknown."""


class Prior(NamedTuple):
    """An item's chances before its votes are seen: `softmax(hints @ weights + biases)`."""

    weights: np.ndarray
    """[hints], none of them negative."""
    biases: np.ndarray
    """[answers]"""

    @classmethod
    def of_counts(cls, counts: np.ndarray) -> "Prior":
        """Return the prior with no hints that gives each answer its share of these counts."""
        log_counts = np.log(counts + 1)
        return cls(np.zeros(0), log_counts - log_counts.mean())

    def extended_to(self, hints: np.ndarray) -> "Prior":
        """Return the same prior for these hints, with a weight of 0 for the new ones at the end."""
        new_weights = np.zeros(hints.shape[-1] - len(self.weights))
        return Prior(np.append(self.weights, new_weights), self.biases)

    def log_chances(self, hints: np.ndarray) -> np.ndarray:
        """Return the `[items, answers]` log prior of items with `[items, answers, hints]` hints."""
        if len(self.weights) == 0:
            return np.broadcast_to(log_softmax(self.biases), hints.shape[:2])
        return log_softmax(np.tensordot(hints, self.weights, 1) + self.biases, axis=1)


def fit_prior(start: Prior, hints: np.ndarray, posterior: np.ndarray) -> Prior:
    """Move the prior toward the one that best predicts the posterior.

    Args:
        start: The prior to start from.
        hints: `[items, answers, hints]`.
        posterior: `[items, answers]`, the chance that each is the true one.
    """
    if hints.shape[-1] == 0:
        return Prior.of_counts(posterior.sum(0))

    def cross_entropy(log_prior: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the loss, and the posterior that goes with it."""
        return -(posterior * log_prior).sum(), posterior

    prior, _ = _minimise(cross_entropy, start, hints, max_steps=5)
    return prior


def is_useful(hints: np.ndarray, evidence: np.ndarray, base_rates: Prior) -> bool:
    """Return whether a source's hints make the votes clearly likelier than base rates alone do.

    Args:
        hints: `[items, answers, hints]`, of that source.
        evidence: `[items, answers]`, the log-likelihood of the votes under each answer.
        base_rates: The prior to start from.
    """
    if not hints.any():
        return False

    def negative_log_likelihood(log_prior: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the loss with each item's answer summed out, and the posterior."""
        posterior, log_likelihood = posterior_and_likelihood(evidence + log_prior)
        return -log_likelihood, posterior

    no_hints = hints[..., :0]
    _, loss_without = _minimise(negative_log_likelihood, base_rates, no_hints, max_steps=30)
    _, loss_with = _minimise(negative_log_likelihood, base_rates, hints, max_steps=30)
    return bool(loss_without - loss_with > _MIN_GAIN)


def posterior_and_likelihood(log_joint: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the softmax of each row, and the sum of the rows' logsumexp, with one exponential."""
    largest = log_joint.max(1, keepdims=True)
    joint = np.exp(log_joint - largest)
    total = joint.sum(1, keepdims=True)
    return joint / total, float((np.log(total) + largest).sum())


def _minimise(
    loss_and_posterior: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: Prior,
    hints: np.ndarray,
    max_steps: int,
) -> tuple[Prior, float]:
    """Fit a prior by L-BFGS, with a small L2 penalty, and return it with its loss in nats.

    Args:
        loss_and_posterior: Maps the `[items, answers]` log prior to a loss and a posterior. The
            loss's gradient by the logits must be the prior less that posterior.
        start: The prior to start from. Weights that it lacks start at 0.
        hints: `[items, answers, hints]`.
        max_steps: The most steps that L-BFGS takes.
    """
    item_count, answer_count, hint_count = hints.shape
    start = start.extended_to(hints)

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the penalised loss per item, and its gradient."""
        log_prior = Prior(*np.split(parameters, [hint_count])).log_chances(hints)
        loss, posterior = loss_and_posterior(log_prior)
        logit_gradient = np.exp(log_prior) - posterior
        gradient = np.append(np.tensordot(logit_gradient, hints, 2), logit_gradient.sum(0))
        loss += parameters @ parameters / (2 * _PARAMETER_VARIANCE)
        gradient += parameters / _PARAMETER_VARIANCE
        return loss / item_count, gradient / item_count

    result = minimize(
        loss_and_gradient,
        np.append(start.weights, start.biases),
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, None)] * hint_count + [(None, None)] * answer_count,
        options={"maxiter": max_steps},
    )
    return Prior(*np.split(result.x, [hint_count])), result.fun * item_count


def text_hints(text_model: TextModel, targets: np.ndarray) -> np.ndarray:
    """Return the text model's scores, centred and scaled, as `[items, answers, 1]` hints."""
    scores = text_model(targets)
    centred = scores - scores.mean(0)
    return centred[..., None] / max(centred.std(), 1e-6)


def useful_machine_hints(
    machines: Machines,
    targets: np.ndarray,
    text_model: TextModel | None,
    predicts_votes: Callable[[np.ndarray], bool],
) -> tuple[np.ndarray, tuple[bool, ...]]:
    """Return the `[items, answers, hints]` hints of the useful machines, and which those are.

    Args:
        machines: Their answers.
        targets: `[items, answers]`, what people made of each item, and NaN where none judged it.
        text_model: If given, it learns the useful machines' answers, and gives one more hint.
        predicts_votes: Says whether hints are of use.
    """
    kept_hints = []
    is_counted = []
    for answers, confidence in zip(machines.answers.T, machines.confidence.T):
        hints = _machine_hints(answers, confidence, targets)
        is_counted.append(predicts_votes(hints))
        if is_counted[-1]:
            kept_hints.append(hints)
    if not kept_hints:
        return np.zeros((*targets.shape, 0)), tuple(is_counted)

    # Copies of a machine split its weight, and so would pay less L2 penalty. This undoes that.
    all_hints = np.concatenate(kept_hints, axis=-1) / np.sqrt(len(kept_hints))
    if text_model is not None:
        shares = _machine_shares(machines.answers[:, is_counted], targets.shape[1])
        hints = text_hints(text_model, shares)
        if predicts_votes(hints):
            all_hints = np.concatenate([all_hints, hints], axis=-1)
    return all_hints, tuple(is_counted)


def _machine_hints(answers: np.ndarray, confidence: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return one machine's `[items, answers, 3]` hints, which are 0 where it gave no answer.

    The first marks its answer. The second does so by how much surer it is than usual. The third is
    what people made of the other items that it gave this answer, which shows its habitual mistakes.

    Args:
        answers: `[items]`, its answers, and -1 where it gave none.
        confidence: `[items]`, its confidence in them, and NaN where that is unknown.
        targets: `[items, answers]`, what people made of each item, and NaN where none judged it.
    """
    has_answer = answers >= 0
    marks = (answers[:, None] == np.arange(targets.shape[1])).astype(float)
    if len(np.unique(answers[has_answer])) < 2:
        return np.zeros((*marks.shape, 3))  # One answer to everything tells no two items apart.
    centred_marks = marks - marks[has_answer].mean(0)

    has_confidence = has_answer & ~np.isnan(confidence)
    extra_confidence = np.zeros(len(answers))
    if has_confidence.any():
        log_odds = logit(np.clip(confidence[has_confidence], *_CONFIDENCE_RANGE))
        extra_confidence[has_confidence] = (log_odds - log_odds.mean()) / max(log_odds.std(), 1e-3)

    counted = np.nan_to_num(targets)
    usual_mix = softmax(Prior.of_counts(counted.sum(0)).biases)
    on_other_items = marks @ (marks.T @ counted) - counted * has_answer[:, None]
    on_other_items += _ASSUMED_ITEMS * usual_mix
    mix_given_answer = on_other_items / on_other_items.sum(1, keepdims=True)
    meaning = np.log(mix_given_answer / usual_mix)

    hints = np.stack([centred_marks, marks * extra_confidence[:, None], meaning], axis=-1)
    return hints * has_answer[:, None, None]


def _machine_shares(answers: np.ndarray, answer_count: int) -> np.ndarray:
    """Return `[items, answers]`: the share of machines with each answer, or NaN if none gave one.

    Args:
        answers: `[items, machines]`, and -1 where a machine gave none.
        answer_count: The number of possible answers.
    """
    counts = (answers[..., None] == np.arange(answer_count)).sum(1)
    totals = counts.sum(1, keepdims=True)
    return counts / np.where(totals > 0, totals, np.nan)
