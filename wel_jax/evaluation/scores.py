"""Scoring the ensemble and its simple rivals, with intervals."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import numpy as np

from wel_jax.ensemble.manifest import Manifest
from wel_jax.ensemble.readout import METHODS, as_readout
from wel_jax.evaluation.judgements import OwnLabels
from wel_jax.evaluation.resampling import Resamples, interval
from wel_jax.losses import TERMS, Loss, TaskTargets, macro_f1, micro_f1, over_questions
from wel_jax.metrics import direction, total_variation
from wel_jax.questions import F1Counts

Scores = dict[str, float]
"""By the metrics' names."""
Intervals = dict[str, list[float]]
"""The two ends of each metric's 95% interval."""

_MEANS = (
    *(TERMS[name] for name in ("ce", "md", "kl", "js", "brier", "wasserstein")),
    total_variation,
)
"""The metrics that are a mean over the items."""
_compiled_score = jax.jit(over_questions, static_argnums=0)


class Prediction(NamedTuple):
    """What one method says of some items."""

    probs: np.ndarray
    """[items, questions, answers]"""
    weights: np.ndarray
    """[members]"""
    ballots: np.ndarray | None = None
    """[items, questions, answers] scores whose highest answer is the label. They are for a method
    whose label is not always its likeliest answer, as with voting or a threshold."""
    own_labels: OwnLabels | None = None
    """What it predicts for each judgement, where the annotators are named."""


def mixture(probs: np.ndarray, weights: np.ndarray) -> Prediction:
    """Return the weighted mean of [members, items, questions, answers] distributions."""
    return Prediction(np.tensordot(weights, probs, axes=1), weights)


def averaging(probs: np.ndarray) -> Prediction:
    """Return the plain mean of [members, items, questions, answers] distributions."""
    return mixture(probs, np.full(len(probs), 1 / len(probs)))


def voting(probs: np.ndarray) -> Prediction:
    """Return the members' mean distribution, with their majority's label.

    A tie goes to the first of the classes.

    Args:
        probs: [members, items, questions, answers]
    """
    votes = np.eye(probs.shape[-1])[probs.argmax(-1)]
    return averaging(probs)._replace(ballots=votes.mean(0))


def constant(distribution: np.ndarray, items: int) -> Prediction:
    """Predict the same [questions, answers] distribution for each of a number of `items`."""
    return Prediction(distribution[None].repeat(items, axis=0), weights=np.ones(1))


def blind_rivals(prior: np.ndarray, items: int) -> dict[str, Prediction]:
    """Return the baselines that ignore the text, by their names in a report.

    The baseline `prior` predicts train's mean shares, and `commonest` is certain of its commonest
    class.

    Args:
        prior: [questions, answers], the mean distribution of train.
        items: How many items to predict.
    """
    commonest = np.eye(prior.shape[-1])[prior.argmax(-1)]
    return {"prior": constant(prior, items), "commonest": constant(commonest, items)}


def rivals(probs: np.ndarray) -> dict[str, Prediction]:
    """Return the baselines `averaging` and `voting` of [members, items, questions, answers]."""
    return {"averaging": averaging(probs), "voting": voting(probs)}


def readouts(calibrated: np.ndarray, model: Manifest) -> dict[str, Prediction]:
    """Return a model's predictions by their names in a report: calibrated, and sharpened.

    `wel` is calibrated, and `wel_md` and `wel_wasserstein` are sharpened for those distances. All
    have the labels that `predict` gives. If the model has thresholds, `likeliest` is added, which
    has the labels that it would give without them.

    Args:
        calibrated: The model's [items, questions, answers] distributions.
        model: The model.
    """
    weights = model.readout.weights
    ballots = ballots_for(model.decide(calibrated), model)
    predictions = {}
    for name in model.readout.names:
        probs = as_readout(calibrated, model.readout, name)
        predictions[METHODS[name]] = Prediction(probs, weights, ballots)
    if model.thresholds:
        predictions["likeliest"] = Prediction(calibrated, weights)
    return predictions


def ballots_for(labels: np.ndarray, model: Manifest) -> np.ndarray:
    """Return [items, questions] labels as one-hot [items, questions, answers] distributions."""
    _, answer_count = model.task.shape
    return np.eye(answer_count)[labels]


def _inputs(metric: Loss, prediction: Prediction) -> tuple[np.ndarray, np.ndarray]:
    """Return the `probs` and the `weights` to call a metric with.

    F1 gets the prediction's ballots if it has any, since their highest answer is the label. A
    built-in metric that ignores the weights gets a single 1, so that it is not compiled again for
    each number of members.
    """
    probs = prediction.probs
    if metric in (micro_f1, macro_f1) and prediction.ballots is not None:
        probs = prediction.ballots
    ignores_weights = direction(metric) is not None and metric is not TERMS["l2"]
    weights = np.ones(1) if ignores_weights else prediction.weights
    return np.asarray(probs, np.float32), weights.astype(np.float32)


def score(prediction: Prediction, targets: TaskTargets, metrics: Mapping[str, Loss]) -> Scores:
    """Return each metric of a prediction, and any scores on annotators' own labels."""
    scores = {}
    with jax.default_matmul_precision("highest"):
        for name, metric in metrics.items():
            probs, weights = _inputs(metric, prediction)
            scores[name] = float(_compiled_score(metric, probs, targets, weights))
    if prediction.own_labels:
        scores |= prediction.own_labels.scores()
    return scores


def per_item(prediction: Prediction, targets: TaskTargets) -> dict[str, np.ndarray]:
    """Return the [items] F1, CE and MD of each item alone. A tied item has an F1 of 0."""
    names = ("f1", "ce", "md")
    return {name: _score_each_item(TERMS[name], prediction, targets) for name in names}


def _score_each_item(metric: Loss, prediction: Prediction, targets: TaskTargets) -> np.ndarray:
    """Return [items]: a metric of each item alone."""
    probs, weights = _inputs(metric, prediction)
    one_item_each = np.arange(len(probs), dtype=np.int32)[:, None]
    return np.asarray(_score_subsets(metric, probs, weights, targets, one_item_each), float)


@jax.jit(static_argnums=0)
def _score_subsets(
    metric: Loss, probs: jax.Array, weights: jax.Array, targets: TaskTargets, subsets: jax.Array
) -> jax.Array:
    """Return [subsets]: a metric on each row of a [subsets, size] array of item indices."""

    def score_subset(items: jax.Array) -> jax.Array:
        """Return the metric on the items at these indices."""
        return over_questions(metric, probs[items], targets.select(items), weights)

    with jax.default_matmul_precision("highest"):
        return jax.lax.map(score_subset, subsets)


def bootstrap(
    prediction: Prediction, targets: TaskTargets, metrics: Mapping[str, Loss], resamples: Resamples
) -> dict[str, np.ndarray]:
    """Return each metric of a prediction on each of the resamples, by the metric's name."""
    samples = {}
    for name, metric in metrics.items():
        probs, weights = _inputs(metric, prediction)
        if metric in (micro_f1, macro_f1):
            samples[name] = _resampled_f1(
                probs.argmax(-1), targets, is_micro=metric is micro_f1, resamples=resamples
            )
        elif metric in _MEANS:
            samples[name] = resamples.means(_score_each_item(metric, prediction, targets))
        else:
            by_batch = [
                _score_subsets(metric, probs, weights, targets, batch)
                for batch in resamples.batches()
            ]
            samples[name] = np.concatenate(by_batch)
    if prediction.own_labels:
        samples |= prediction.own_labels.resampled(resamples)
    return samples


def intervals(samples: Mapping[str, np.ndarray]) -> Intervals:
    """Return the 95% interval of each metric, from what `bootstrap` gave."""
    return {metric: interval(values) for metric, values in samples.items()}


def _resampled_f1(
    labels: np.ndarray, targets: TaskTargets, is_micro: bool, resamples: Resamples
) -> np.ndarray:
    """Return [resamples]: micro or macro F1 of [items, questions] labels on each resample.

    F1 is a ratio of two counts that add up over the items, so only those counts are resampled.
    """
    by_item = targets.task.f1_counts(labels, targets.hard, targets.counted)
    if is_micro:
        hits = resamples.totals(by_item.hits.sum(1))
        sizes = resamples.totals(by_item.sizes.sum(1))
        return hits / np.maximum(sizes, 1)
    occurs = by_item.sizes.any(0)
    hits = resamples.totals(by_item.hits[:, occurs])
    sizes = resamples.totals(by_item.sizes[:, occurs])
    return targets.task.macro_f1(F1Counts(hits, sizes))
