"""Metrics, which are also the terms of the joint loss.

Each is a pure function of one candidate ensemble: its `probs` [items, classes], the `targets`,
and its `weights` [members]. It returns a scalar, and serves the search, the sweep and the report.
Of multi-label data it is given one class's no and yes at a time, and the results are averaged.
The built-in ones take NumPy's arrays or JAX's, so that scoring a model needs no JAX.

>>> targets = Targets(soft=np.array([[0.75, 0.25]]), hard=np.array([0]))
>>> float(manhattan(np.array([[0.5, 0.5]]), targets, weights=np.ones(1)))
0.5
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from wel_jax.questions import AnyArray, Task, library_of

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


@dataclasses.dataclass(frozen=True)
class TaskTargets:
    """The `Targets` of all of a task's questions."""

    task: Task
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
        selected = self.all_questions.select(items)
        return TaskTargets(self.task, *selected)

    def question(self, index: int) -> Targets:
        """Return the labels of one question, as a loss takes them."""
        has_majority = None if self.has_majority is None else self.has_majority[:, index]
        return Targets(self.soft[:, index], self.hard[:, index], self.values, has_majority)

    @property
    def counted(self) -> AnyArray:
        """[items, questions]: 1 where there is a majority, and 0 for a tie, which F1 leaves out."""
        return self.all_questions.counted

    @property
    def all_questions(self) -> Targets:
        """The same arrays as `Targets`, which still have their axis of questions."""
        return Targets(self.soft, self.hard, self.values, self.has_majority)


Loss = Callable[[AnyArray, Targets, AnyArray], AnyArray]


# XLA's CPU code reduces a short last axis slowly, and sums fastest as a product. The next three
# functions mean what their docstrings say, and make a sweep about three times faster.
_FEW_CLASSES = 16


def _mean(values: AnyArray) -> AnyArray:
    """Return `values.mean()`, for [items] values."""
    return values @ library_of(values).ones_like(values) / len(values)


def _mean_total(cell_loss: Callable[..., AnyArray], probs: AnyArray, soft: AnyArray) -> AnyArray:
    """Return `cell_loss(probs, soft).sum(-1).mean()`, for [items, classes] arrays."""
    class_count = probs.shape[1]
    if class_count > _FEW_CLASSES:
        return cell_loss(probs, soft).sum(-1).mean()
    totals = cell_loss(probs[:, 0], soft[:, 0])
    for column in range(1, class_count):
        totals = totals + cell_loss(probs[:, column], soft[:, column])
    return _mean(totals)


def predicted_labels(probs: AnyArray) -> AnyArray:
    """Return `probs.argmax(-1)`."""
    class_count = probs.shape[-1]
    if class_count > _FEW_CLASSES:
        return probs.argmax(-1)
    arrays = library_of(probs)
    highest = probs[..., 0]
    likeliest = arrays.zeros(highest.shape, np.int32)
    for column in range(1, class_count):
        likeliest = arrays.where(probs[..., column] > highest, column, likeliest)
        highest = arrays.maximum(highest, probs[..., column])
    return likeliest


def _cross_entropy_cells(probs: AnyArray, soft: AnyArray) -> AnyArray:
    """Return `-soft * ln p` for each class, with p clipped at `FLOOR`."""
    arrays = library_of(probs)
    return -soft * arrays.log(arrays.maximum(probs, FLOOR))


def entropy_cells(shares: AnyArray) -> AnyArray:
    """Return `-p * ln p` for each share, which is 0 where the share is."""
    return _cross_entropy_cells(shares, shares)


def _relative_entropy_cells(probs: AnyArray, soft: AnyArray) -> AnyArray:
    """Return each class's part of KL(soft || p)."""
    return _cross_entropy_cells(probs, soft) - entropy_cells(soft)


def _jensen_shannon_cells(probs: AnyArray, soft: AnyArray) -> AnyArray:
    """Return each class's part of the Jensen-Shannon divergence."""
    middle = (probs + soft) / 2
    at_ends = (entropy_cells(probs) + entropy_cells(soft)) / 2
    return entropy_cells(middle) - at_ends


def _half_absolute_cells(probs: AnyArray, soft: AnyArray) -> AnyArray:
    """Return half of each class's distance from its share."""
    return abs(probs - soft) / 2


def _absolute_cells(probs: AnyArray, soft: AnyArray) -> AnyArray:
    """Return each class's distance from its share."""
    return abs(probs - soft)


def _squared_cells(probs: AnyArray, soft: AnyArray) -> AnyArray:
    """Return the square of each class's distance from its share."""
    return (probs - soft) ** 2


def _earth_moved(probs: AnyArray, soft: AnyArray, values: AnyArray) -> AnyArray:
    """Return the earth mover's distance between each two [..., classes] distributions."""
    # This is the probability that must be moved over each step between two classes.
    surplus = (probs - soft).cumsum(-1)[..., :-1]
    return abs(surplus) @ (values[1:] - values[:-1])


def micro_f1(probs: AnyArray, targets: Targets, weights: AnyArray) -> AnyArray:
    """Return micro F1 against the hard label, which for one question equals accuracy."""
    is_right = (predicted_labels(probs) == targets.hard).astype(probs.dtype)
    if targets.has_majority is None:
        return _mean(is_right)
    counted = targets.counted
    return is_right @ counted / counted.sum().clip(1)


def macro_f1(probs: AnyArray, targets: Targets, weights: AnyArray) -> AnyArray:
    """Return the mean of the classes' F1, over those that are predicted or true at least once."""
    classes = np.arange(probs.shape[1], dtype=np.int32)[None]
    counted = targets.counted[:, None]
    is_predicted = (predicted_labels(probs)[:, None] == classes).astype(probs.dtype) * counted
    is_actual = (targets.hard[:, None] == classes).astype(probs.dtype) * counted
    # F1 is twice the true positives, over the predicted positives plus the actual ones.
    sizes = is_predicted.sum(0) + is_actual.sum(0)
    f1_by_class = 2 * (is_predicted * is_actual).sum(0) / sizes.clip(1)
    scored_classes = (sizes > 0).astype(probs.dtype).sum()
    return f1_by_class.sum() / scored_classes.clip(1)


def cross_entropy(probs: AnyArray, targets: Targets, weights: AnyArray) -> AnyArray:
    """Return the mean of -sum_c soft * ln p, with p clipped at 1e-12 (Uma et al., 2020)."""
    return _mean_total(_cross_entropy_cells, probs, targets.soft)


def manhattan(probs: AnyArray, targets: Targets, weights: AnyArray) -> AnyArray:
    """Return the mean L1 distance to the soft label (Rizzi et al., 2024), in [0, 2]."""
    return _mean_total(_absolute_cells, probs, targets.soft)


def l2(probs: AnyArray, targets: Targets, weights: AnyArray) -> AnyArray:
    """Return the weights' Euclidean norm, not squared. It is least for equal weights."""
    return library_of(weights).sqrt((weights**2).sum())


def kullback_leibler(probs: AnyArray, targets: Targets, weights: AnyArray) -> AnyArray:
    """Return the mean KL(soft || p) in nats: the cross-entropy less the labels' own entropy."""
    return _mean_total(_relative_entropy_cells, probs, targets.soft)


def jensen_shannon(probs: AnyArray, targets: Targets, weights: AnyArray) -> AnyArray:
    """Return the mean of (KL(p || m) + KL(soft || m)) / 2 with m their midpoint, in [0, ln 2]."""
    return _mean_total(_jensen_shannon_cells, probs, targets.soft)


def total_variation(probs: AnyArray, targets: Targets, weights: AnyArray) -> AnyArray:
    """Return the mean total variation distance to the soft label, which is half of MD."""
    return _mean_total(_half_absolute_cells, probs, targets.soft)


def brier(probs: AnyArray, targets: Targets, weights: AnyArray) -> AnyArray:
    """Return the mean squared Euclidean distance to the annotators' distribution."""
    return _mean_total(_squared_cells, probs, targets.soft)


def calibration_error(probs: AnyArray, targets: Targets, weights: AnyArray) -> AnyArray:
    """Return the expected calibration error of the label, in ten equal bins (Guo et al., 2017).

    Items with a tied vote are skipped. The members' `weights` are unused: all terms take them.
    """
    confidence = probs.max(-1)
    is_right = (predicted_labels(probs) == targets.hard).astype(probs.dtype)
    gaps = (is_right - confidence) * targets.counted
    bins = (confidence * _CALIBRATION_BINS).clip(max=_CALIBRATION_BINS - 1).astype(np.int32)
    is_in_bin = bins[None] == np.arange(_CALIBRATION_BINS)[:, None]
    gap_by_bin = is_in_bin.astype(gaps.dtype) @ gaps
    return abs(gap_by_bin).sum() / targets.counted.sum().clip(1)


def wasserstein(probs: AnyArray, targets: Targets, weights: AnyArray) -> AnyArray:
    """Return the mean earth mover's distance to the soft label, in the scale's own units."""
    return _earth_moved(probs, targets.soft, targets.values).mean()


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


_CELL_LOSSES: Mapping[Loss, Callable[..., AnyArray]] = {
    cross_entropy: _cross_entropy_cells,
    manhattan: _absolute_cells,
    kullback_leibler: _relative_entropy_cells,
    jensen_shannon: _jensen_shannon_cells,
    total_variation: _half_absolute_cells,
    brier: _squared_cells,
}
MEANS_OVER_ITEMS = (*_CELL_LOSSES, wasserstein)
"""The metrics that `by_item` can take apart, so that a resample only averages them anew."""


def by_item(metric: Loss, probs: np.ndarray, targets: TaskTargets) -> np.ndarray:
    """Return [items]: one of the `MEANS_OVER_ITEMS` for each item, averaged over the questions.

    Args:
        metric: The metric.
        probs: [items, questions, answers], the predicted distributions.
        targets: The labels of those items.
    """
    if metric is wasserstein:
        return np.asarray(_earth_moved(probs, targets.soft, targets.values).mean(1))
    cell_losses = _CELL_LOSSES[metric](probs, targets.soft)
    return np.asarray(cell_losses.sum(-1).mean(1))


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
