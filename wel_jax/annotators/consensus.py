"""Infer each item's true answer from its votes, who gave them, its text and machines' labels.

`voting` says how likely an item's votes are under each answer, and `item_prior` how likely each
answer is beforehand. This module fits both by expectation-maximisation. It fits people's votes
alone first. The text and the machines then join, if they help to predict those votes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, softmax

from wel_jax.annotations import Annotations
from wel_jax.annotators.copying import possible_copies
from wel_jax.annotators.item_prior import (
    Machines,
    Prior,
    TextModel,
    fit_prior,
    is_useful,
    posterior_and_likelihood,
    text_hints,
    useful_machine_hints,
)
from wel_jax.annotators.voting import Origins, Shrinkage, VoteModel, assumed_confusion

_ALIKE = Shrinkage(attention=4.0, habit=4.0, matrix=None)
"""For a crowd whose members are much alike."""
_DIVERSE = Shrinkage(attention=2.0, habit=0.1, matrix=None)
"""For a crowd in which a few votes should be enough to show who always gives one answer."""
_MATRIX_SHRINKAGES = (3.0, 10.0, 30.0, 100.0, 1000.0)
"""The values of `Shrinkage.matrix` that the votes' likelihood chooses from."""
_STEPS = 25
"""The most steps in one stage of the fit."""
_SETTLED = 1e-4
"""A stage ends early once a step moves an item's posterior by less than this, on average."""
_DAMPING = 0.2
"""The share of the posterior that a step keeps. All items move at once, so a whole step could
swing back and forth."""
_NATS_PER_CHOICE = 5.0
"""How much likelier the votes must become for each copier, and for a diverse crowd."""
_NATS_PER_DIVERSE_ANNOTATOR = 0.25
"""A diverse crowd must gain this too. With light shrinkage, people who agree by chance vouch for
one another, which flatters the likelihood."""
_UNCHECKED_DISCOUNT = 0.15
"""How far the machines' echo is below 1 when no item has a second vote or a known answer."""
_ITEMS_THAT_HALVE_DISCOUNT = 20
"""How many items with one of those it takes to halve that."""
_RULED_OUT = -1e3
"""The log-likelihood of an answer other than the known one."""
_LEAST_EFFECTIVE_SHARE = 0.1
"""However unsure the consensus is, a vote counts for this much in the interval of a quality."""


class Estimate(NamedTuple):
    """What is inferred of one question."""

    posterior: np.ndarray
    """[items, answers]: the chance that each is the true one."""
    crowd: np.ndarray
    """[true, said]: the chance of each vote."""
    text_counted: bool
    """Whether the text helped to predict people's votes, and so is part of the prior."""
    informed: bool
    """Whether there was a second vote, a known answer, a control task, or a useful text or machine
    to check the votes against. If not, the posterior follows from the assumed accuracy alone."""
    machines_counted: tuple[bool, ...] = ()
    """For each machine, whether it helped to predict people's votes, and so is in the prior."""


class _Fit(NamedTuple):
    """The state of the fit, on the items that have a vote or a known answer."""

    votes: VoteModel
    origins: Origins
    known_evidence: np.ndarray
    """[items, answers]: log-likelihoods that rule out all but an item's known answer."""
    evidence: np.ndarray
    """[items, answers]: the log-likelihood of the votes and the known answer, if that is true."""
    prior: Prior
    hints: np.ndarray
    """[items, answers, hints]: what the prior reads."""
    echoes: np.ndarray
    """[hints]: the share of each one's weight in the posterior that the prior is fitted to."""
    shrinkage: Shrinkage = _ALIKE

    def posterior(self) -> np.ndarray:
        """Return `[items, answers]`: the chance that each is the true one."""
        return softmax(self.evidence + self.prior.log_chances(self.hints), axis=1)

    def score(self) -> float:
        """Return the log-likelihood of the votes and known answers, less a charge for copiers."""
        log_joint = self.evidence + self.prior.log_chances(self.hints)
        _, log_likelihood = posterior_and_likelihood(log_joint)
        return log_likelihood - _NATS_PER_CHOICE * self.votes.copier_count

    def with_votes_refitted(self, posterior: np.ndarray) -> "_Fit":
        """Return the fit after one step that learns from this posterior how people vote."""
        evidence, origins = self.votes.refit(posterior, self.origins, self.shrinkage)
        return self._replace(evidence=evidence + self.known_evidence, origins=origins)

    def with_prior_refitted(self) -> "_Fit":
        """Return the fit after one step that learns the prior."""
        echoed_prior = self.prior._replace(weights=self.prior.weights * self.echoes)
        targets = self._replace(prior=echoed_prior).posterior()
        return self._replace(prior=fit_prior(self.prior, self.hints, targets))


def estimate(
    data: Annotations,
    text_model: TextModel | None = None,
    known: np.ndarray | None = None,
    checks: np.ndarray | None = None,
    machines: Machines | None = None,
) -> Estimate:
    """Infer the true answers to one question.

    An item with neither a vote nor a known answer teaches the fit nothing. Its posterior is its
    prior: what the text and the machines have come to mean on the items that people judged.

    Args:
        data: People's judgements on that question. An item may have none.
        text_model: Scores each item's answers from its text, for a prior. None ignores the texts.
        known: `[items]`, the answers that are known, and -1 for the others.
        checks: `[annotators, 2]`: how many control tasks each got right, and how many they met.
        machines: The machines' answers to that question, if there are any.
    """
    if known is None:
        known = np.full(len(data), -1)
    is_judged = (data.judges > 0) | (known >= 0)
    judged = data if is_judged.all() else data.select(np.flatnonzero(is_judged))
    is_checked = (data.judges > 1) | (known >= 0)
    can_check_votes = is_checked.any() or checks is not None
    if can_check_votes:
        fit = _fit_votes(judged, known[is_judged], checks)
    else:
        fit = _take_votes_on_trust(judged)

    # Each source is learned from, and judged by, people's votes alone.
    peoples_fit = fit
    targets = np.full((len(data), len(data.classes)), np.nan)
    targets[is_judged] = peoples_fit.posterior()
    hints = np.zeros((*targets.shape, 0))

    def predicts_votes(source_hints: np.ndarray) -> bool:
        """Return whether a source's hints, for all items, help to predict people's votes."""
        return is_useful(source_hints[is_judged], peoples_fit.evidence, peoples_fit.prior)

    text_counted = False
    if text_model is not None:
        hints_of_text = text_hints(text_model, targets)
        text_counted = predicts_votes(hints_of_text)
        if text_counted:
            hints = hints_of_text
            fit = _refine_with_hints(fit, hints_of_text[is_judged], echo=1.0)

    machines_counted: tuple[bool, ...] = ()
    if machines is not None:
        # The text model can learn more from machines only on items that people did not judge.
        model_to_teach = None if is_judged.all() else text_model
        hints_of_machines, machines_counted = useful_machine_hints(
            machines, targets, model_to_teach, predicts_votes
        )
        if any(machines_counted):
            hints = np.concatenate([hints, hints_of_machines], axis=-1)
            echo = _machine_echo(checked_items=int(is_checked.sum()))
            fit = _refine_with_hints(fit, hints_of_machines[is_judged], echo)

    informed = bool(can_check_votes or text_counted or any(machines_counted))
    posterior = np.exp(fit.prior.log_chances(hints))
    posterior[is_judged] = fit.posterior()
    if informed:
        crowd = fit.votes.crowd(posterior[is_judged])
    else:
        crowd = assumed_confusion(data)
        votes_per_answer = judged.tallies[:, 0].sum(0)
        posterior[~is_judged] = softmax(Prior.of_counts(votes_per_answer).biases)
    return Estimate(posterior, crowd, text_counted, informed, machines_counted)


def _first_fit(votes: VoteModel, known: np.ndarray) -> _Fit:
    """Return the fit before any step, which trusts everyone alike."""
    is_another_answer = known[:, None] != np.arange(votes.answer_count)
    is_ruled_out = (known[:, None] >= 0) & is_another_answer
    known_evidence = np.where(is_ruled_out, _RULED_OUT, 0).astype(np.float32)
    evidence, origins = votes.first_evidence()
    prior = Prior.of_counts(votes.first_counts())
    no_hints = np.zeros((*evidence.shape, 0))
    evidence = evidence + known_evidence
    return _Fit(votes, origins, known_evidence, evidence, prior, no_hints, echoes=np.zeros(0))


def _take_votes_on_trust(data: Annotations) -> _Fit:
    """Return the fit in which each item's only vote has the assumed accuracy."""
    fit = _first_fit(VoteModel(data, checks=None), known=np.full(len(data), -1))
    evidence = data.tallies[:, 0] @ np.log(assumed_confusion(data).T)
    uniform_prior = Prior(np.zeros(0), np.zeros(len(data.classes)))
    return fit._replace(evidence=evidence, prior=uniform_prior)


def _fit_votes(data: Annotations, known: np.ndarray, checks: np.ndarray | None) -> _Fit:
    """Fit people's votes alone, from each start that is worth trying, and return the likeliest fit.

    A fit keeps to the neighbourhood of its start. One start trusts everyone, and so follows the
    majority. Another trusts people as far as the known answers bear them out. Each is tried with
    independent annotators, and with any blocs that may copy.
    """
    return max(_candidate_fits(data, known, checks), key=_Fit.score)


def _candidate_fits(
    data: Annotations, known: np.ndarray, checks: np.ndarray | None
) -> Iterator[_Fit]:
    """Yield the fit from each start, one at a time to save memory."""
    for copies in [None, *possible_copies(data)]:
        votes = VoteModel(data, checks, copies)
        start = _first_fit(votes, known)
        yield _fit_from(start)
        if (known >= 0).any():
            evidence = votes.evidence_as_on_known_items(known) + start.known_evidence
            yield _fit_from(start._replace(evidence=evidence))


def _fit_from(start: _Fit) -> _Fit:
    """Fit the annotators' attention and habits, and then their confusion matrices.

    The matrices come second, because they can explain the same votes in many ways. They then keep
    close to the simpler account wherever the votes do not speak against it.
    """
    alike = _refine(start._replace(shrinkage=_ALIKE))
    diverse = _refine(start._replace(shrinkage=_DIVERSE))
    margin = _NATS_PER_CHOICE + _NATS_PER_DIVERSE_ANNOTATOR * start.votes.annotator_count
    simple_fit = diverse if diverse.score() > alike.score() + margin else alike
    return _refine(_with_best_shrinkage(simple_fit))


def _refine(fit: _Fit) -> _Fit:
    """Fit the annotators and the prior to the posterior, and update that, until it settles."""
    posterior = fit.posterior()
    for _ in range(_STEPS):
        fit = fit.with_prior_refitted()
        fit = fit.with_votes_refitted(posterior)
        change = fit.posterior() - posterior
        posterior = posterior + (1 - _DAMPING) * change
        if abs(change).sum(1).mean() < _SETTLED:
            break
    return fit


def _with_best_shrinkage(fit: _Fit) -> _Fit:
    """Return the fit with the one of `_MATRIX_SHRINKAGES` that makes the votes likeliest."""
    posterior = fit.posterior()
    candidates = [
        fit._replace(shrinkage=fit.shrinkage._replace(matrix=value)) for value in _MATRIX_SHRINKAGES
    ]
    return max(candidates, key=lambda candidate: candidate.with_votes_refitted(posterior).score())


def _refine_with_hints(fit: _Fit, hints: np.ndarray, echo: float) -> _Fit:
    """Add `[items, answers, hints]` hints with this echo to the prior, and fit everything again."""
    all_hints = np.concatenate([fit.hints, hints], axis=-1)
    echoes = np.append(fit.echoes, np.full(hints.shape[-1], echo))
    fit = fit._replace(prior=fit.prior.extended_to(all_hints), hints=all_hints, echoes=echoes)
    fit = _refine(_with_best_shrinkage(fit))
    return _refine(_with_best_shrinkage(fit))


def _machine_echo(checked_items: int) -> float:
    """Return the share of the machines' weight in the posterior that this weight is fitted to.

    Where a lone vote differs from a machine's answer, nothing tells which of the two errs more. An
    echo below 1 settles that for the person. Items with a second vote or a known answer do tell, so
    the echo nears 1 as there are more of them.
    """
    halvings = checked_items / _ITEMS_THAT_HALVE_DISCOUNT
    return 1 - _UNCHECKED_DISCOUNT * 0.5**halvings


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

    The interval is Jeffreys's. Where the consensus is unsure whether votes are right, they count as
    fewer, which widens it.

    Args:
        data: The judgements, with named annotators.
        right: `[judgements]`, the chance that each is right.
        checks: `[annotators, 2]`: how many control tasks each got right, and how many they met.

    Returns:
        An array of shape `[3, annotators]`: the share, and the interval's low and high end.
    """
    annotator = np.asarray(data.annotator)
    total = data.workloads
    hits = np.bincount(annotator, right * data.count, len(total))
    if checks is not None:
        hits = hits + checks[:, 0]
        total = total + checks[:, 1]
    share = np.minimum(hits / total, 1)

    effective_total = total
    # On a scale `right` is a closeness, which varies far less than the interval allows for already.
    if data.values is None:
        # This is the missing information principle: of the variance of being right or wrong, the
        # part that the consensus leaves open tells nothing about the annotator.
        open_variance = np.bincount(annotator, right * (1 - right) * data.count, len(total))
        smoothed_share = (hits + 1) / (total + 2)
        whole_variance = total * smoothed_share * (1 - smoothed_share)
        effective_share = np.maximum(1 - open_variance / whole_variance, _LEAST_EFFECTIVE_SHARE)
        effective_total = total * effective_share

    effective_hits = share * effective_total
    effective_misses = effective_total - effective_hits
    low = betaincinv(effective_hits + 0.5, effective_misses + 0.5, 0.025)
    high = betaincinv(effective_hits + 0.5, effective_misses + 0.5, 0.975)
    # With no hit, or no miss, Jeffreys's interval is taken to reach that end of the range.
    low[effective_hits < 0.5] = 0
    high[effective_misses < 0.5] = 1
    return np.array([share, np.minimum(low, share), np.maximum(high, share)])
