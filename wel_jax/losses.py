"""Metrics, which are also the terms of the joint loss.

Each is a pure function of one candidate ensemble: its `probs` [items, classes], the `targets`,
and its `weights` [members]. It returns a scalar, and serves the search, the sweep and the report.
Of multi-label data it is given one class's no and yes at a time, and the results are averaged.

>>> targets = Targets(soft=jnp.array([[0.75, 0.25]]), hard=jnp.array([0]))
>>> float(manhattan(jnp.array([[0.5, 0.5]]), targets, weights=jnp.ones(1)))
0.5
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import xlogy

from wel_jax.questions import AnyArray, F1Counts, Task

__all__ = [
    "Targets",
    "brier",
    "calibration_error",
    "cross_entropy",
    "jensen_shannon",
    "kullback_leibler",
    "l2",
    "macro_f1",
    "manhattan",
    "micro_f1",
    "wasserstein",
]

FLOOR = 1e-12
"""The least probability whose logarithm is taken."""
_CALIBRATION_BINS = 10


class Targets(NamedTuple):
    """The annotators' answers to one question, for the items that are scored."""

    soft: AnyArray
    """[items, classes]: the annotators' distribution."""
    hard: AnyArray
    """[items]: the index of the majority class, or in a tie that of one of the leading classes."""
    values: AnyArray = None
    """[classes]: their places on a scale, or None where they are not ordered."""
    has_majority: AnyArray = None
    """[items]: False for a tie, which no score of labels counts. None where there is no tie."""

    def select(self, items: AnyArray) -> "Targets":
        """Return the labels of the items at these indices."""
        has_majority = None if self.has_majority is None else self.has_majority[items]
        return Targets(self.soft[items], self.hard[items], self.values, has_majority)

    @property
    def counted(self) -> AnyArray:
        """Shaped like `hard`: 1 where there is a majority, and 0 for a tie, which F1 skips."""
        if self.has_majority is None:
            return np.ones(self.hard.shape, np.float32)
        return self.has_majority.astype(np.float32)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class TaskTargets:
    """The `Targets` of all of a task's questions. To JAX it is a pytree whose task is static."""

    task: Task = dataclasses.field(metadata={"static": True})
    soft: AnyArray
    """[items, questions, answers]: the annotators' distributions."""
    hard: AnyArray
    """[items, questions]: the majority's answers."""
    values: AnyArray = None
    """[answers]: their places on a scale, or None where they are not ordered."""
    has_majority: AnyArray = None
    """[items, questions]: False for a tie. None where there is no tie."""

    @classmethod
    def of(
        cls, task: Task, soft: np.ndarray, hard: np.ndarray, has_majority: np.ndarray | None = None
    ) -> "TaskTargets":
        """Return the targets with these fields, on the task's scale if it has one."""
        values = None if task.values is None else np.array(task.values, np.float32)
        if has_majority is not None and has_majority.all():
            has_majority = None  # Then the search need not multiply by a mask of ones.
        return cls(task, soft, hard, values, has_majority)

    def select(self, items: AnyArray) -> "TaskTargets":
        """Return the labels of the items at these indices."""
        selected = self._all_questions.select(items)
        return TaskTargets(self.task, *selected)

    def question(self, index: int) -> Targets:
        """Return the labels of one question, as a loss takes them."""
        has_majority = None if self.has_majority is None else self.has_majority[:, index]
        return Targets(self.soft[:, index], self.hard[:, index], self.values, has_majority)

    @property
    def counted(self) -> AnyArray:
        """[items, questions]: 1 where there is a majority, and 0 for a tie, which F1 leaves out."""
        return self._all_questions.counted

    @property
    def _all_questions(self) -> Targets:
        """The same arrays as `Targets`, which still have their axis of questions."""
        return Targets(self.soft, self.hard, self.values, self.has_majority)


Loss = Callable[[Array, Targets, Array], Array]


# XLA's CPU code reduces a short last axis slowly, and sums fastest as a product. The next three
# functions mean what their docstrings say, and make a sweep about three times faster.
_FEW_CLASSES = 16


def _mean(values: Array) -> Array:
    """Return `values.mean()`, for [items] values."""
    return jnp.dot(values, jnp.ones_like(values), precision="highest") / len(values)


def _mean_total(cell_loss: Callable[[Array, Array], Array], probs: Array, soft: Array) -> Array:
    """Return `cell(probs, soft).sum(-1).mean()`, for [items, classes] arrays."""
    class_count = probs.shape[1]
    if class_count > _FEW_CLASSES:
        return cell_loss(probs, soft).sum(-1).mean()
    totals = cell_loss(probs[:, 0], soft[:, 0])
    for column in range(1, class_count):
        totals = totals + cell_loss(probs[:, column], soft[:, column])
    return _mean(totals)


def _predicted(probs: Array) -> Array:
    """Return `probs.argmax(-1)`."""
    class_count = probs.shape[-1]
    if class_count > _FEW_CLASSES:
        return probs.argmax(-1)
    highest = probs[..., 0]
    likeliest = jnp.zeros(highest.shape, jnp.int32)
    for column in range(1, class_count):
        likeliest = jnp.where(probs[..., column] > highest, column, likeliest)
        highest = jnp.maximum(highest, probs[..., column])
    return likeliest


def micro_f1(probs: Array, targets: Targets, weights: Array) -> Array:
    """Return micro F1 against the hard label, which for one question equals accuracy."""
    is_right = (_predicted(probs) == targets.hard).astype(probs.dtype)
    if targets.has_majority is None:
        return _mean(is_right)
    counted = targets.counted
    return jnp.dot(is_right, counted, precision="highest") / jnp.maximum(counted.sum(), 1)


def macro_f1(probs: Array, targets: Targets, weights: Array) -> Array:
    """Return the mean of the classes' F1, over those that are predicted or true at least once."""
    class_count = probs.shape[1]
    counted = targets.counted[:, None]
    is_predicted = jax.nn.one_hot(_predicted(probs), class_count) * counted
    is_actual = jax.nn.one_hot(targets.hard, class_count) * counted
    # F1 is twice the true positives, over the predicted positives plus the actual ones.
    sizes = is_predicted.sum(0) + is_actual.sum(0)
    f1_by_class = 2 * (is_predicted * is_actual).sum(0) / jnp.maximum(sizes, 1)
    scored_classes = jnp.sign(sizes).sum()
    return f1_by_class.sum() / jnp.maximum(scored_classes, 1)


def cross_entropy(probs: Array, targets: Targets, weights: Array) -> Array:
    """Return the mean of -sum_c soft * ln p, with p clipped at 1e-12 (Uma et al., 2020)."""
    return -_mean_total(lambda p, soft: soft * jnp.log(jnp.maximum(p, FLOOR)), probs, targets.soft)


def manhattan(probs: Array, targets: Targets, weights: Array) -> Array:
    """Return the mean L1 distance to the soft label (Rizzi et al., 2024), in [0, 2]."""
    return _mean_total(lambda p, soft: jnp.abs(p - soft), probs, targets.soft)


def l2(probs: Array, targets: Targets, weights: Array) -> Array:
    """Return the weights' Euclidean norm, not squared. It is least for equal weights."""
    return jnp.sqrt(jnp.square(weights).sum())


def kullback_leibler(probs: Array, targets: Targets, weights: Array) -> Array:
    """Return the mean KL(soft || p) in nats: the cross-entropy less the labels' own entropy."""
    entropy = -xlogy(targets.soft, targets.soft).sum(-1).mean()
    return cross_entropy(probs, targets, weights) - entropy


def jensen_shannon(probs: Array, targets: Targets, weights: Array) -> Array:
    """Return the mean of (KL(p || m) + KL(soft || m)) / 2 with m their midpoint, in [0, ln 2]."""
    middle = (probs + targets.soft) / 2
    ends = (xlogy(probs, probs) + xlogy(targets.soft, targets.soft)) / 2
    return (ends - xlogy(middle, middle)).sum(-1).mean()


def brier(probs: Array, targets: Targets, weights: Array) -> Array:
    """Return the mean squared Euclidean distance to the annotators' distribution."""
    return _mean_total(lambda p, soft: jnp.square(p - soft), probs, targets.soft)


def calibration_error(probs: Array, targets: Targets, weights: Array) -> Array:
    """Return the expected calibration error of the label, in ten equal bins (Guo et al., 2017).

    Items with a tied vote are skipped. The members' `weights` are unused: all terms take them.
    """
    confidence = probs.max(-1)
    is_right = (_predicted(probs) == targets.hard).astype(probs.dtype)
    gaps = is_right - confidence
    bins = jnp.minimum(confidence * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(jnp.int32)
    gap_by_bin = jax.ops.segment_sum(gaps * targets.counted, bins, _CALIBRATION_BINS)
    return jnp.abs(gap_by_bin).sum() / jnp.maximum(targets.counted.sum(), 1)


def wasserstein(probs: Array, targets: Targets, weights: Array) -> Array:
    """Return the mean earth mover's distance to the soft label, in the scale's own units."""
    # This is the probability that must be moved over each step between two classes.
    surplus = jnp.cumsum(probs - targets.soft, -1)[:, :-1]
    return jnp.dot(jnp.abs(surplus), jnp.diff(targets.values), precision="highest").mean()


TERMS: Mapping[str, Loss] = {
    "f1": micro_f1,
    "macro_f1": macro_f1,
    "ce": cross_entropy,
    "md": manhattan,
    "l2": l2,
    "kl": kullback_leibler,
    "js": jensen_shannon,
    "brier": brier,
    "ece": calibration_error,
    "wasserstein": wasserstein,
}
OF_LABELS = ("f1", "macro_f1")
"""The terms that score the label alone. More is better, so the joint loss subtracts them."""


def over_questions(loss: Loss, probs: Array, targets: TaskTargets, weights: Array) -> Array:
    """Return the mean of a loss over a task's questions, or F1 pooled over all of its classes.

    Args:
        loss: A function of one question.
        probs: [items, questions, answers], the candidate's distributions.
        targets: The labels of those items.
        weights: [members], the candidate's weights.
    """
    # Only multi-label data needs pooling. With one label, the plain F1 is the same and faster.
    if loss in (micro_f1, macro_f1) and targets.task.multi_label:
        return _pooled_f1(probs, targets, is_micro=loss is micro_f1)
    question_count, _ = targets.task.shape
    if question_count == 1:
        return loss(probs[:, 0], targets.question(0), weights)
    question_axes = Targets(soft=1, hard=1, values=None, has_majority=1)
    for_each_question = jax.vmap(loss, in_axes=(1, question_axes, None))
    return for_each_question(probs, targets._all_questions, weights).mean(0)


def _pooled_f1(probs: Array, targets: TaskTargets, is_micro: bool) -> Array:
    """Return micro or macro F1 over all classes, from [items, questions, answers] distributions."""
    by_item = targets.task.f1_counts(_predicted(probs), targets.hard, targets.counted)
    totals = F1Counts(by_item.hits.sum(0), by_item.sizes.sum(0))
    if is_micro:
        return totals.hits.sum() / jnp.maximum(totals.sizes.sum(), 1)
    return targets.task.macro_f1(totals)


def sign(term: str) -> float:
    """Return -1 for a term where higher is better, such as F1, and 1 for any other."""
    return -1.0 if term in OF_LABELS else 1.0


def metrics_for(ordered: bool, extra: Mapping[str, Loss] | None = None) -> dict[str, Loss]:
    """Return the metrics that a report shows, by name.

    Args:
        ordered: Whether the classes are a scale, which adds the Wasserstein distance.
        extra: Further terms to show. `l2` is left out, since it scores no prediction.
    """
    names = ["f1", "macro_f1", "ce", "md"]
    if ordered:
        names.append("wasserstein")
    metrics = {name: TERMS[name] for name in names}
    metrics.update(extra or {})
    metrics.pop("l2", None)
    return metrics
