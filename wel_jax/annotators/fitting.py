"""Fitting the annotator model: its corrections on train, and how far to trust them on dev.

The encoder has learned train's labels, so its predictions there would flatter it, and making them
would take long. On train a judgement's signal therefore comes from the other votes on its item.
Dev then says how the corrections carry over to the signal of a text that the encoder has not seen.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.optimize import minimize
from scipy.sparse import csr_array

from wel_jax.annotations import Annotations
from wel_jax.annotators.model import (
    AnnotatorModel,
    Judgements,
    corrections,
    negative_log_likelihood,
    personal_logits,
    signal,
)

SHRINKS = (0.25, 1.0, 4.0)
"""The strengths of the penalty that dev chooses from."""
# How far people are expected to differ, at a shrinkage of 1.
_SPREAD_OF_CLASS_LIKING = 0.6
_SPREAD_OF_TREND = 1.0
"""That of a shift along a scale, and of a liking for its ends."""
_SPREAD_OF_REACTION = 0.3
"""That of how strongly they react to the text."""
_GROUP_SPREAD = 0.5
"""How far groups are expected to differ, as a share of how far people do."""
_PENALTY_ON_DEV = 3.0
"""How firmly the few weights that are fitted on dev are held to no change."""
_PRIOR_VOTES = 2.0
"""How many votes for the prior stand beside an item's other votes."""


class _Prior(NamedTuple):
    """What turns standard normal draws into an annotator model."""

    spread: Any
    """[people + groups, classes + trends + 1]: the standard deviation of each term."""
    trends: Any
    """[trends, classes]"""
    crowd: AnnotatorModel
    """The model with no corrections."""
    memberships: Any
    """[people, traits]"""


def fit(
    train: Annotations,
    dev: Annotations,
    dev_probs: np.ndarray,
    memberships: np.ndarray,
    shrinks: Sequence[float] = SHRINKS,
) -> tuple[AnnotatorModel, float | None]:
    """Fit the annotator model of one question.

    Args:
        train: The judgements, of one question, that the corrections are fitted to.
        dev: Those that choose the shrinkage, and weigh the biases and the scales.
        dev_probs: `[dev items, classes]`, the crowd's predicted distributions.
        memberships: `[people, traits]`, as in `Roster`. The annotators come first.
        shrinks: The strengths of the penalty to try.

    Returns:
        The model, and its shrinkage. That is None where no correction helps on dev.
    """
    (prior,) = train.prior
    centre = np.log(prior + 1e-4).astype(np.float32)
    train_signals = _signals_from_other_votes(train, centre)
    dev_signals = signal(dev_probs, centre)[dev.item]
    dev_judgements = _judgements(dev)

    crowd = _without_corrections(centre, memberships)
    crowd_loss, _ = _weigh_on_dev(crowd, memberships, dev_signals, dev_judgements)
    # Corrections must pay for their two weights, as in Akaike's criterion.
    least_loss = crowd_loss - 2
    best_model, best_shrink = crowd, None
    for shrink in shrinks:
        fitted = _fit_on_train(train, train_signals, crowd, memberships, shrink)
        loss, weighed = _weigh_on_dev(fitted, memberships, dev_signals, dev_judgements)
        if loss < least_loss:
            least_loss, best_model, best_shrink = loss, weighed, shrink
    return best_model, best_shrink


def _without_corrections(centre: np.ndarray, memberships: np.ndarray) -> AnnotatorModel:
    """Return the model that predicts the crowd for each of these people."""
    width = len(centre) + 1
    return AnnotatorModel(
        centre,
        shared=np.zeros(width, np.float32),
        own=np.zeros((len(memberships), width), np.float32),
        by_group=np.zeros((memberships.max(initial=0) + 1, width), np.float32),
    )


def _weigh_on_dev(
    model: AnnotatorModel, memberships: np.ndarray, signals: Any, judged: Judgements
) -> tuple[float, AnnotatorModel]:
    """Fit how far to trust the text, the people's biases and their scales, with one weight each.

    Args:
        model: Corrections that were fitted on train.
        memberships: [people, traits]
        signals: [judgements, classes], the signal in the crowd's prediction for each one's item.
        judged: The judgements of dev.

    Returns:
        The loss on dev, and the model with those weights applied.
    """
    by_person = model.own + model.by_group[memberships].sum(1)
    biases, scales = by_person[judged.person, :-1], by_person[judged.person, -1:]
    features = np.stack([signals, biases, scales * signals])
    loss, weights, shared_bias = _regress(features, model.centre, judged, start=1.0)
    text_weight, bias_weight, scale_weight = weights
    factors = np.array([bias_weight] * len(model.centre) + [scale_weight], np.float32)
    shared = np.append(shared_bias, text_weight - 1).astype(np.float32)
    return loss, AnnotatorModel(model.centre, shared, model.own * factors, model.by_group * factors)


def _judgements(data: Annotations) -> Judgements:
    """Return the judgements of one question in the types that JAX computes with."""
    person = np.asarray(data.annotator, np.int32)
    label = np.asarray(data.label, np.int32)
    return Judgements(person, label, data.count.astype(np.float32))


def _trends(data: Annotations) -> np.ndarray:
    """Return [trends, classes]: a shift along a scale and a liking for its ends, if it is one."""
    if data.values is None:
        return np.zeros((0, len(data.classes)), np.float32)
    shift = np.interp(data.values, [data.values[0], data.values[-1]], [-1, 1])
    liking_for_ends = shift**2 - (shift**2).mean()
    return np.array([shift, liking_for_ends], np.float32)


def _signals_from_other_votes(train: Annotations, centre: np.ndarray) -> np.ndarray:
    """Return [judgements, classes]: the signal in the votes that others gave to each one's item.

    A regression says how an excess of votes over the prior moves a further person's logits.
    """
    other_votes = train.votes.astype(np.float32)[train.item]
    votes_by_person = csr_array((train.count, (train.voters, train.label)), other_votes.shape)
    own_votes = votes_by_person[train.voters].tocoo()
    other_votes[own_votes.row, own_votes.col] -= own_votes.data

    prior = np.exp(centre)
    other_people = other_votes.sum(1, keepdims=True)
    excess = (other_votes - other_people * prior) / (other_people + _PRIOR_VOTES)
    excess_along_trends = [np.outer(excess @ trend, trend) for trend in _trends(train)]
    features = np.stack([excess / (prior + 0.02), *excess_along_trends])
    _, weights, bias = _regress(features, centre, _judgements(train), start=0.0)
    logits = np.tensordot(weights, features, 1) + bias
    return logits - logits.mean(1, keepdims=True)


def _regress(
    features: np.ndarray, centre: np.ndarray, judged: Judgements, start: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """Fit the logits `centre + weights @ features + bias` to some judgements.

    Args:
        features: [features, judgements, classes]
        centre: [classes], the logarithm of the prior.
        judged: The judgements.
        start: The value that every weight is held near. The bias is held near 0.

    Returns:
        The loss, the [features] weights and the [classes] bias.
    """
    origin = np.array([start] * len(features) + [0] * len(centre), np.float32)
    loss, point = _minimise(_regression_loss, origin, origin, features, centre, judged)
    return loss, point[: len(features)], point[len(features) :]


@jax.jit
@jax.value_and_grad
def _regression_loss(
    point: Array, origin: Array, features: Array, centre: Array, judged: Judgements
) -> Array:
    """Return the loss of `_regress` at a point, which is the weights and then the bias."""
    weights, bias = point[: len(features)], point[len(features) :]
    logits = centre + (weights[:, None, None] * features).sum(0) + bias
    penalty = _PENALTY_ON_DEV * jnp.square(point - origin).sum()
    return negative_log_likelihood(logits, judged) + penalty


def _fit_on_train(
    train: Annotations,
    signals: np.ndarray,
    crowd: AnnotatorModel,
    memberships: np.ndarray,
    shrink: float,
) -> AnnotatorModel:
    """Return the likeliest corrections under a Gaussian prior, which outweighs a few judgements.

    Args:
        train: The judgements.
        signals: [judgements, classes], the signal of each one's item.
        crowd: The model with no corrections.
        memberships: [people, traits]
        shrink: The prior's variance is divided by this.
    """
    trends = _trends(train)
    people = len(memberships)
    workloads = np.pad(train.workloads, (0, people - len(train.workloads)))
    group_workloads = np.bincount(memberships.ravel(), workloads.repeat(memberships.shape[1]), 1)

    spread_by_term = [_SPREAD_OF_CLASS_LIKING] * len(crowd.centre)
    spread_by_term += [_SPREAD_OF_TREND] * len(trends) + [_SPREAD_OF_REACTION]
    # There is a row per person and per group. The first group is that of no one, and stays at 0.
    factor_by_row = [1] * people + [0] + [_GROUP_SPREAD] * (len(group_workloads) - 1)
    spread = np.outer(factor_by_row, np.array(spread_by_term) / shrink**0.5).astype(np.float32)
    prior = _Prior(spread, trends, crowd, memberships)

    # In these units the loss curves about equally in all directions, so few steps are needed.
    workload_by_row = np.concatenate([workloads, group_workloads])
    curvature = 1 + 0.15 * workload_by_row[:, None] * spread**2
    units = (curvature**-0.5).astype(np.float32)
    start = np.zeros_like(units)
    _, point = _minimise(_penalised_loss, start, units, prior, signals, _judgements(train))
    return jax.tree.map(np.asarray, _as_model(point * units, prior))


@jax.jit
def _as_model(draws: Array, prior: _Prior) -> AnnotatorModel:
    """Return the model that these standard normal draws, shaped like `prior.spread`, stand for."""
    classes = len(prior.crowd.centre)
    boundaries = [classes, classes + len(prior.trends)]
    class_likings, trend_weights, scale = jnp.split(draws * prior.spread, boundaries, axis=1)
    bias = class_likings + (trend_weights[:, :, None] * prior.trends).sum(1)
    own, by_group = jnp.split(jnp.hstack([bias, scale]), [len(prior.crowd.own)])
    return prior.crowd._replace(own=own, by_group=by_group)


@jax.jit
@jax.value_and_grad
def _penalised_loss(
    point: Array, units: Array, prior: _Prior, signals: Array, judged: Judgements
) -> Array:
    """Return the negative log-posterior of the draws `point * units`, given the judgements."""
    draws = point * units
    model = _as_model(draws, prior)
    by_judgement = corrections(model, prior.memberships)[judged.person]
    logits = personal_logits(model.centre, signals, by_judgement)
    return negative_log_likelihood(logits, judged) + jnp.square(draws).sum() / 2


def _minimise(
    loss_and_gradient: Callable[..., Any], start: np.ndarray, *arguments: Any
) -> tuple[float, np.ndarray]:
    """Minimise a convex JAX function with SciPy, and return its least value and where that is.

    Args:
        loss_and_gradient: Takes a point, and then the `arguments`.
        start: The first point.
        arguments: They are put on the device once.
    """
    on_device = jax.device_put(arguments)

    def for_scipy(flat_point: np.ndarray) -> tuple[float, np.ndarray]:
        point = flat_point.astype(np.float32).reshape(start.shape)
        loss, gradient = loss_and_gradient(point, *on_device)
        return float(loss), np.asarray(gradient, float).ravel()

    options = {"maxiter": 50, "maxcor": 6, "maxls": 10, "ftol": 1e-6}
    result = minimize(for_scipy, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return float(result.fun), result.x.astype(np.float32).reshape(start.shape)
