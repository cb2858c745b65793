"""Scoring the ensemble and its simple rivals, with intervals."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import numpy as np

from wel_jax.ensemble.manifest import Manifest
from wel_jax.ensemble.readout import METHODS, as_readout
from wel_jax.evaluation.resampling import Resamples
from wel_jax.losses import OF_LABELS, TERMS, Loss, Targets, macro_f1, micro_f1, over_questions

Scores = dict[str, float]

ANNOTATOR_ERROR = "annotator_error"
_MEANS = [TERMS[name] for name in ("ce", "md", "kl", "js", "brier", "wasserstein")]
"""The metrics that are a mean over the items."""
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


def blind_rivals(prior: np.ndarray, items: int) -> dict[str, Prediction]:
    """Return the rivals that ignore the text, by their names in a report.

    `prior` predicts the mean shares of train, and `commonest` is certain of its commonest class.
    """
    commonest = np.eye(prior.shape[-1])[prior.argmax(-1)]
    return {"prior": constant(prior, items), "commonest": constant(commonest, items)}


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
    """F1, CE and MD for each item alone. A tied item has an F1 of 0."""
    return {name: _each(name, TERMS[name], prediction, targets) for name in ("f1", "ce", "md")}


def _each(name: str, metric: Loss, prediction: Prediction, targets: Targets) -> np.ndarray:
    items = np.arange(len(prediction.probs), dtype=np.int32)[:, None]
    return np.asarray(_resampled(metric, *_inputs(name, prediction), targets, items), float)


@jax.jit(static_argnums=0)
def _resampled(
    metric: Loss, probs: jax.Array, weights: jax.Array, targets: Targets, draws: jax.Array
) -> jax.Array:
    def one(items: jax.Array) -> jax.Array:
        return over_questions(metric, probs[items], targets.select(items), weights)

    with jax.default_matmul_precision("highest"):
        return jax.lax.map(one, draws)


def bootstrap(
    prediction: Prediction, targets: Targets, metrics: Mapping[str, Loss], resamples: Resamples
) -> dict[str, np.ndarray]:
    """Return each metric of a prediction on each of the resamples, by the metric's name."""

    def resampled(name: str, metric: Loss) -> np.ndarray:
        probs, weights = _inputs(name, prediction)
        if metric in (micro_f1, macro_f1):
            return _resampled_f1(probs.argmax(-1), targets, metric is micro_f1, resamples)
        if metric in _MEANS:
            return resamples.means(_each(name, metric, prediction, targets))
        batches = resamples.batches()
        return np.concatenate([_resampled(metric, probs, weights, targets, x) for x in batches])

    samples = {name: resampled(name, metric) for name, metric in metrics.items()}
    if prediction.errors is not None:
        samples[ANNOTATOR_ERROR] = resamples.means(prediction.errors)
    return samples


def _resampled_f1(
    labels: np.ndarray, targets: Targets, is_micro: bool, resamples: Resamples
) -> np.ndarray:
    """Return F1 on each resample, from labels or from [items, classes] ticks.

    It needs only two counts for each class.
    """
    predicted, actual, counted = labels, targets.hard, targets.counted
    are_ticks = actual.ndim == 2
    if not are_ticks and is_micro:
        right = resamples.totals((predicted == actual) * counted)
        return right / np.maximum(resamples.totals(counted), 1)
    if not are_ticks:
        classes = np.unique([predicted, actual])
        predicted, actual = predicted[:, None] == classes, actual[:, None] == classes
        counted = counted[:, None]
    hits = resamples.totals(2 * counted * predicted * actual)
    sizes = resamples.totals(counted * predicted + counted * actual)
    if is_micro:
        return hits.sum(1) / np.maximum(sizes.sum(1), 1)
    scored_classes = (are_ticks | (sizes > 0)).sum(1)
    return (hits / np.maximum(sizes, 1)).sum(1) / np.maximum(scored_classes, 1)
