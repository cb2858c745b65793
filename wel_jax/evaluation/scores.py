"""Scoring the ensemble and its simple rivals, with intervals."""

import functools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import jax
import numpy as np

from wel_jax.ensemble.manifest import Manifest
from wel_jax.ensemble.readout import METHODS, as_readout
from wel_jax.losses import OF_LABELS, TERMS, Loss, Targets, over_questions

Scores = dict[str, float]

ANNOTATOR_ERROR = "annotator_error"
_MEANS = [TERMS[name] for name in ("f1", "ce", "md", "kl", "js", "brier", "wasserstein")]
"""The metrics that are a mean over the items, though F1 is not for multi-label data."""
_scored = jax.jit(over_questions, static_argnums=0)


class Prediction(NamedTuple):
    """What one method says of some items."""

    probs: np.ndarray
    """Distributions."""
    weights: np.ndarray
    """[members]"""
    ballots: np.ndarray | None = None
    """Like `probs`. Their largest is the label, where that is not the likeliest answer."""
    errors: np.ndarray | None = None
    """[items]: the mean error on their annotators' own labels, where those are named."""


def mixture(probs: np.ndarray, weights: np.ndarray) -> Prediction:
    """The weighted mean of the members' distributions."""
    return Prediction(np.tensordot(weights, probs, 1), weights)


def averaging(probs: np.ndarray) -> Prediction:
    """The mixture with equal weights."""
    return mixture(probs, np.full(len(probs), 1 / len(probs)))


def voting(probs: np.ndarray) -> Prediction:
    """The members' majority label, ties to the lowest class, with their mean distribution."""
    ballots = (probs.argmax(-1)[..., None] == np.arange(probs.shape[-1])).mean(0)
    return averaging(probs)._replace(ballots=ballots)


def constant(prior: np.ndarray, items: int) -> Prediction:
    """The same distribution for every item."""
    return Prediction(prior[None].repeat(items, 0), np.ones(1))


def rivals(probs: np.ndarray) -> dict[str, Prediction]:
    """The simple ways to combine the members, by their names in a report."""
    return {"averaging": averaging(probs), "voting": voting(probs)}


def readouts(calibrated: np.ndarray, model: Manifest) -> dict[str, Prediction]:
    """A model's rows, from its distributions. Their label is `predict`'s.

    With a threshold that is not always the likeliest class, which then has a row of its own.
    """
    weights, ballots = model.readout.weights, ballots_for(model.decide(calibrated), model)
    said = {METHODS[x]: as_readout(calibrated, model.readout, x) for x in model.readout.names}
    rows = {method: Prediction(probs, weights, ballots) for method, probs in said.items()}
    return rows | ({"likeliest": Prediction(calibrated, weights)} if model.thresholds else {})


def ballots_for(labels: np.ndarray, model: Manifest) -> np.ndarray:
    """Distributions that are certain of these labels."""
    return np.eye(model.prior.shape[-1])[labels]


def _inputs(name: str, prediction: Prediction) -> tuple[np.ndarray, np.ndarray]:
    """A metric's `probs` and `weights`. Where those are unused, one shape saves a compilation."""
    weights = np.ones(1) if name in TERMS and name != "l2" else prediction.weights
    by_ballot = name in OF_LABELS and prediction.ballots is not None
    probs = np.asarray(prediction.ballots if by_ballot else prediction.probs)
    return probs.astype(np.float32), weights.astype(np.float32)


def score(prediction: Prediction, targets: Targets, metrics: Mapping[str, Loss]) -> Scores:
    """Each metric of a prediction, by name."""

    def one(name: str) -> float:
        probs, weights = _inputs(name, prediction)
        with jax.default_matmul_precision("highest"):
            return float(_scored(metrics[name], probs, targets, weights))

    own = {} if prediction.errors is None else {ANNOTATOR_ERROR: float(prediction.errors.mean())}
    return {name: one(name) for name in metrics} | own


def per_item(prediction: Prediction, targets: Targets) -> dict[str, np.ndarray]:
    """F1, CE and MD for each item alone. With one label per item, their means are the scores."""
    return {name: _each(name, TERMS[name], prediction, targets) for name in ("f1", "ce", "md")}


def _each(name: str, metric: Loss, prediction: Prediction, targets: Targets) -> np.ndarray:
    items = np.arange(len(prediction.probs), dtype=np.int32)[:, None]
    return np.asarray(_resampled(metric, *_inputs(name, prediction), targets, items), float)


@jax.jit(static_argnums=0)
def _resampled(
    metric: Loss, probs: jax.Array, weights: jax.Array, targets: Targets, draws: jax.Array
) -> jax.Array:
    def one(items: jax.Array) -> jax.Array:
        drawn = Targets(targets.soft[items], targets.hard[items], targets.values)
        return over_questions(metric, probs[items], drawn, weights)

    with jax.default_matmul_precision("highest"):
        return jax.lax.map(one, draws)


def bootstrap(
    prediction: Prediction, targets: Targets, metrics: Mapping[str, Loss]
) -> dict[str, np.ndarray]:
    """Each metric on 1,000 resamples of the items. They are the same for every method."""

    def one(name: str, metric: Loss) -> np.ndarray:
        probs, weights = _inputs(name, prediction)
        if metric is TERMS["macro_f1"] or (metric is TERMS["f1"] and probs.ndim == 3):
            return _resampled_f1(probs.argmax(-1), targets.hard, metric is TERMS["f1"])
        if metric in _MEANS:
            return resampled_mean(_each(name, metric, prediction, targets))
        draws = _draws(len(targets.hard))
        return np.concatenate([_resampled(metric, probs, weights, targets, d) for d in draws])

    own = {} if prediction.errors is None else {ANNOTATOR_ERROR: resampled_mean(prediction.errors)}
    return {name: one(name, metric) for name, metric in metrics.items()} | own


def _resampled_f1(said: np.ndarray, true: np.ndarray, micro: bool) -> np.ndarray:
    """From labels, or from [items, classes] ticks. It needs only each class's two counts."""
    if not (ticks := true.ndim == 2):
        said, true = (x[:, None] == np.unique([said, true]) for x in (said, true))
    hits, sizes = (_totals(x) for x in (2 * said * true, 1 * said + true))
    if micro:
        return hits.sum(1) / np.maximum(sizes.sum(1), 1)
    return (hits / np.maximum(sizes, 1)).sum(1) / (ticks | (sizes > 0)).sum(1)


def resampled_mean(values: np.ndarray) -> np.ndarray:
    """The mean of [items] values on each of `bootstrap`'s resamples."""
    return _totals(values) / len(values)


def _totals(values: np.ndarray) -> np.ndarray:
    values = np.asarray(values, float)
    return np.concatenate([counts @ values for counts in _counts(len(values))])


@functools.lru_cache(maxsize=2)
def _counts(items: int) -> list[np.ndarray]:
    """How often each resample has each item, as [25, items] pieces."""
    pieces = (piece for drawn in _draws(items) for piece in np.split(drawn, 4))
    return [np.array([np.bincount(x, minlength=items) for x in piece], "u1") for piece in pieces]


def _draws(items: int) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(0)
    return (rng.integers(items, size=(100, items), dtype=np.int32) for _ in range(10))


def interval(samples: np.ndarray) -> list[float]:
    """The ends of the central 95% of the samples."""
    return np.quantile(samples, [0.025, 0.975]).tolist()
