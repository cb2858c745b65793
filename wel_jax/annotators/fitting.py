"""Fitting the annotator model: its corrections on train, and how far to trust them on dev.

The encoder has learned train's labels, so its predictions there would flatter it, and making them
would take long. On train a judgement's signal therefore comes from the other votes on its item.
Dev then says how the corrections carry over to the signal of a text that the encoder has not seen.
"""

from collections.abc import Callable, Sequence
from typing import Any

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
    personal_logits,
    signal,
    surprise,
)

SHRINKS = (0.25, 1.0, 4.0)
"""The strengths of the penalty that dev chooses from."""
# How far people are expected to differ at a shrinkage of 1: in their liking for one class, in a
# shift along a scale and a liking for its ends, and in how strongly they react to the text.
_CLASS, _SHIFT, _SCALE = 0.6, 1.0, 0.3
_GROUP = 0.5
"""How far groups are expected to differ, as a share of that."""
_TRUST = 3.0
"""How firmly the few weights that are fitted on dev are held to no change."""
_OTHERS = 2.0
"""How many votes for the prior stand beside an item's other votes."""


def fit(
    train: Annotations,
    dev: Annotations,
    dev_probs: np.ndarray,
    memberships: np.ndarray,
    shrinks: Sequence[float] = SHRINKS,
) -> tuple[AnnotatorModel, float | None]:
    """The model and its shrinkage, which is None where no correction helps on dev.

    Args:
        train: The judgements that the corrections are fitted to.
        dev: Those that choose the shrinkage, and weigh the biases and the scales.
        dev_probs: `[dev items, classes]`, the crowd's predicted distributions.
        memberships: `[people, traits]`, as in `Roster`. The annotators come first.
        shrinks: The strengths of the penalty to try.
    """
    centre = np.log(train.prior + 1e-4).astype(np.float32)
    classes, held = len(centre), _judgements(dev)
    from_votes, from_text = _from_other_votes(train, centre), signal(dev_probs, centre)[dev.item]

    def on_dev(model: AnnotatorModel) -> tuple[float, AnnotatorModel]:
        each = (model.own + model.by_group[memberships].sum(1))[held.person]
        features = np.stack([from_text, each[:, :-1], each[:, -1:] * from_text])
        loss, weights, bias = _regress(features, centre, held, 1.0)
        kept = np.r_[[weights[1]] * classes, weights[2]].astype(np.float32)
        shared = np.r_[bias, weights[0] - 1].astype(np.float32)
        return loss, AnnotatorModel(centre, shared, model.own * kept, model.by_group * kept)

    sizes = (), (len(memberships),), (memberships.max(initial=0) + 1,)
    crowd = AnnotatorModel(centre, *(np.zeros([*n, classes + 1], np.float32) for n in sizes))
    # Corrections must pay for their two weights, as in Akaike's criterion.
    found: list[Any] = [(on_dev(crowd)[0] - 2, crowd, None)]
    for shrink in shrinks:
        found.append((*on_dev(_on_train(train, from_votes, crowd, memberships, shrink)), shrink))
    return min(found, key=lambda one: one[0])[1:]


def _judgements(data: Annotations) -> Judgements:
    person, label = (np.asarray(x, np.int32) for x in (data.annotator, data.label))
    return Judgements(person, label, data.count.astype(np.float32))


def _trends(data: Annotations) -> np.ndarray:
    """[2, classes] for a scale: a shift along it, and a liking for its ends. Else [0, classes]."""
    if data.values is None:
        return np.zeros((0, len(data.classes)), np.float32)
    place = np.interp(data.values, [data.values[0], data.values[-1]], [-1, 1])
    return np.array([place, place**2 - (place**2).mean()], np.float32)


def _from_other_votes(train: Annotations, centre: np.ndarray) -> np.ndarray:
    """[judgements, classes]: the signal in the votes that others gave to each one's item."""
    others, prior = train.votes.astype(np.float32)[train.item], np.exp(centre)
    shape = len(others), len(centre)
    votes_by_person = csr_array((train.count, (train.voters, train.label)), shape)
    own_votes = votes_by_person[train.voters].tocoo()
    others[own_votes.row, own_votes.col] -= own_votes.data
    total = others.sum(1, keepdims=True)
    excess = (others - total * prior) / (total + _OTHERS)
    along = (np.outer(excess @ trend, trend) for trend in _trends(train))
    features = np.stack([excess / (prior + 0.02), *along])
    _, weights, bias = _regress(features, centre, _judgements(train), 0.0)
    logits = np.tensordot(weights.astype(np.float32), features, 1) + bias.astype(np.float32)
    return logits - logits.mean(1, keepdims=True)


def _regress(
    features: np.ndarray, centre: np.ndarray, judged: Judgements, start: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """Logistic regression on [features, judgements, classes]: the loss, weights and bias."""
    origin = np.r_[[start] * len(features), np.zeros(len(centre))].astype(np.float32)
    loss, point = _minimise(_regression_loss, origin, origin, features, centre, judged)
    return loss, point[: len(features)], point[len(features) :]


@jax.jit
@jax.value_and_grad
def _regression_loss(
    point: Array, origin: Array, features: Array, centre: Array, judged: Judgements
) -> Array:
    weights, bias = point[: len(features)], point[len(features) :]
    logits = centre + (weights[:, None, None] * features).sum(0) + bias
    return surprise(logits, judged) + _TRUST * jnp.square(point - origin).sum()


def _on_train(
    train: Annotations,
    signals: np.ndarray,
    crowd: AnnotatorModel,
    memberships: np.ndarray,
    shrink: float,
) -> AnnotatorModel:
    """The likeliest corrections under a Gaussian prior, which outweighs a few judgements."""
    trends, classes, people = _trends(train), len(crowd.centre), len(memberships)
    spreads = np.r_[[_CLASS] * classes, [_SHIFT] * len(trends), _SCALE] / shrink**0.5
    work = np.pad(train.workloads, (0, people - len(train.workloads)))
    of_groups = np.bincount(memberships.ravel(), work.repeat(memberships.shape[1]), 1)
    # A row per person and per group. The first group is that of no one.
    rows = np.r_[np.ones(people), 0, [_GROUP] * (len(of_groups) - 1)]
    spread = (rows[:, None] * spreads).astype(np.float32)
    # In these units the loss curves about equally in all directions, so few steps are needed.
    units = ((1 + 0.15 * np.r_[work, of_groups][:, None] * spread**2) ** -0.5).astype(np.float32)
    fixed = spread, trends, crowd, memberships
    _, point = _minimise(_penalised_loss, units * 0, units, fixed, signals, _judgements(train))
    return jax.tree.map(np.asarray, _as_model(point * units, *fixed[:3]))


@jax.jit
def _as_model(draws: Array, spread: Array, trends: Array, crowd: AnnotatorModel) -> AnnotatorModel:
    """The model of standard normal draws: per row one for each class and trend, and the scale."""
    terms, classes = draws * spread, len(crowd.centre)
    bias = terms[:, :classes] + (terms[:, classes:-1, None] * trends).sum(1)
    own, by_group = jnp.split(jnp.hstack([bias, terms[:, -1:]]), [len(crowd.own)])
    return crowd._replace(own=own, by_group=by_group)


@jax.jit
@jax.value_and_grad
def _penalised_loss(
    point: Array, units: Array, fixed: Any, signals: Array, judged: Judgements
) -> Array:
    model = _as_model(draws := point * units, *fixed[:3])
    logits = personal_logits(model.centre, signals, corrections(model, fixed[3])[judged.person])
    return surprise(logits, judged) + jnp.square(draws).sum() / 2


def _minimise(
    loss: Callable[..., Any], start: np.ndarray, *arguments: Any
) -> tuple[float, np.ndarray]:
    """The least value of a convex function that gives its gradient too, and where that is."""
    placed = jax.device_put(arguments)

    def flat(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(point.astype(np.float32).reshape(start.shape), *placed)
        return float(value), np.asarray(gradient, float).ravel()

    options = {"maxiter": 50, "maxcor": 6, "maxls": 10, "ftol": 1e-6}
    found = minimize(flat, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return float(found.fun), found.x.astype(np.float32).reshape(start.shape)
