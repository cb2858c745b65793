"""Metrics, which are also the terms of the joint loss.

Each is a pure function of one candidate ensemble: its `probs` [items, classes], the `targets`,
and its `weights` [members]. It returns a scalar, and serves the search, the sweep and the report.
Of multi-label data it is given one class's no and yes at a time, and the results are averaged.

>>> targets = Targets(soft=jnp.array([[0.75, 0.25]]), hard=jnp.array([0]))
>>> float(manhattan(jnp.array([[0.5, 0.5]]), targets, weights=jnp.ones(1)))
0.5
"""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import xlogy

__all__ = ["Targets", "brier", "calibration_error", "cross_entropy", "jensen_shannon"]
__all__ += ["kullback_leibler", "l2", "macro_f1", "manhattan", "micro_f1", "wasserstein"]

FLOOR = 1e-12


class Targets(NamedTuple):
    """The annotators' labels for the items that are scored."""

    soft: Any
    """[items, classes]: the annotators' distribution."""
    hard: Any
    """[items]: the index of the majority class, or in a tie that of one of the leading classes."""
    values: Any = None
    """[classes]: their places on a scale, or None where they are not ordered."""
    has_majority: Any = None
    """[items]: False for a tie, which no score of labels counts. None where there is no tie."""

    def select(self, items: Any) -> "Targets":
        """Return the labels of the items at these indices."""
        has_majority = None if self.has_majority is None else self.has_majority[items]
        return Targets(self.soft[items], self.hard[items], self.values, has_majority)

    @property
    def counted(self) -> Any:
        """Shaped like `hard`: 1 where a score of labels counts the item, and 0 for a tie."""
        if self.has_majority is None:
            return np.ones(self.hard.shape, np.float32)
        return self.has_majority.astype(np.float32)


Loss = Callable[[Array, Targets, Array], Array]


# XLA's CPU code reduces a short last axis slowly, and sums fastest as a product. These three
# helpers mean what their docstrings say, and make a sweep about three times faster.
_FEW_CLASSES = 16


def _mean(x: Array) -> Array:
    """`x.mean()`"""
    return jnp.dot(x, jnp.ones_like(x), precision="highest") / len(x)


def _mean_total(cell: Callable[[Array, Array], Array], probs: Array, soft: Array) -> Array:
    """`cell(probs, soft).sum(-1).mean()`"""
    if probs.shape[1] > _FEW_CLASSES:
        return cell(probs, soft).sum(-1).mean()
    return _mean(functools.reduce(operator.add, map(cell, _columns(probs), _columns(soft))))


def _predicted(probs: Array) -> Array:
    """`probs.argmax(-1)`"""
    if probs.shape[1] > _FEW_CLASSES:
        return probs.argmax(-1)
    best, index = probs[:, 0], jnp.zeros(len(probs), jnp.int32)
    for c, column in enumerate(_columns(probs)):
        best, index = jnp.maximum(best, column), jnp.where(column > best, c, index)
    return index


def _columns(x: Array) -> list[Array]:
    return [x[:, c] for c in range(x.shape[1])]


def micro_f1(probs: Array, targets: Targets, weights: Array) -> Array:
    """Micro F1 against the hard label, which with one label per item equals accuracy."""
    if probs.ndim == 3:
        hits, sizes = _ticks(probs, targets)
        return hits.sum() / jnp.maximum(sizes.sum(), 1)
    is_right = (_predicted(probs) == targets.hard).astype(probs.dtype)
    if targets.has_majority is None:
        return _mean(is_right)
    counted = targets.counted
    return jnp.dot(is_right, counted, precision="highest") / jnp.maximum(counted.sum(), 1)


def macro_f1(probs: Array, targets: Targets, weights: Array) -> Array:
    """The mean of the classes' F1, over those that are predicted or true at least once.

    Of multi-label data every class counts, as in scikit-learn.
    """
    if probs.ndim == 3:
        hits, sizes = _ticks(probs, targets)
        return (hits / jnp.maximum(sizes, 1)).mean()
    said, true = (jax.nn.one_hot(x, probs.shape[1]) for x in (_predicted(probs), targets.hard))
    said, true = said * targets.counted[:, None], true * targets.counted[:, None]
    sizes = said.sum(0) + true.sum(0)
    f1_by_class = 2 * (said * true).sum(0) / jnp.maximum(sizes, 1)
    return f1_by_class.sum() / jnp.maximum(jnp.sign(sizes).sum(), 1)


def _ticks(probs: Array, targets: Targets) -> tuple[Array, Array]:
    """[classes] each: the numerator and the denominator of F1, for multi-label data."""
    said, true = (x.astype(probs.dtype) for x in (probs[..., 1] > probs[..., 0], targets.hard))
    said, true = said * targets.counted, true * targets.counted
    return 2 * (said * true).sum(0), (said + true).sum(0)


def cross_entropy(probs: Array, targets: Targets, weights: Array) -> Array:
    """Mean of -sum_c soft * ln p, with p clipped at 1e-12 (Uma et al., 2020)."""
    return -_mean_total(lambda p, soft: soft * jnp.log(jnp.maximum(p, FLOOR)), probs, targets.soft)


def manhattan(probs: Array, targets: Targets, weights: Array) -> Array:
    """Mean L1 distance to the annotators' distribution (Rizzi et al., 2024), in [0, 2]."""
    return _mean_total(lambda p, soft: jnp.abs(p - soft), probs, targets.soft)


def l2(probs: Array, targets: Targets, weights: Array) -> Array:
    """The weights' Euclidean norm, not squared. It is least for equal weights."""
    return jnp.sqrt(jnp.square(weights).sum())


def kullback_leibler(probs: Array, targets: Targets, weights: Array) -> Array:
    """Mean KL(soft || p) in nats: the cross-entropy less the labels' own entropy."""
    return cross_entropy(probs, targets, weights) + xlogy(targets.soft, targets.soft).sum(-1).mean()


def jensen_shannon(probs: Array, targets: Targets, weights: Array) -> Array:
    """Mean of (KL(p || m) + KL(soft || m)) / 2 with m their midpoint, in [0, ln 2]."""
    middle = (probs + targets.soft) / 2
    ends = (xlogy(probs, probs) + xlogy(targets.soft, targets.soft)) / 2
    return (ends - xlogy(middle, middle)).sum(-1).mean()


def brier(probs: Array, targets: Targets, weights: Array) -> Array:
    """Mean squared Euclidean distance to the annotators' distribution."""
    return _mean_total(lambda p, soft: jnp.square(p - soft), probs, targets.soft)


def calibration_error(probs: Array, targets: Targets, weights: Array) -> Array:
    """Expected calibration error against the hard label, in ten equal bins (Guo et al., 2017)."""
    confidence = probs.max(-1)
    gaps = (_predicted(probs) == targets.hard).astype(probs.dtype) - confidence
    bins = jnp.minimum(confidence * 10, 9).astype(jnp.int32)
    gap_by_bin = jax.ops.segment_sum(gaps * targets.counted, bins, 10)
    return jnp.abs(gap_by_bin).sum() / jnp.maximum(targets.counted.sum(), 1)


def wasserstein(probs: Array, targets: Targets, weights: Array) -> Array:
    """Mean earth mover's distance between the distributions, in the scale's own units."""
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


def over_questions(loss: Loss, probs: Array, targets: Targets, weights: Array) -> Array:
    """A loss on one question, or its mean over several. F1 counts all of their ticks together."""
    if probs.ndim == 2 or loss in (micro_f1, macro_f1):
        return loss(probs, targets, weights)
    return jax.vmap(loss, (1, Targets(1, 1, None, 1), None))(probs, targets, weights).mean(0)


def sign(term: str) -> float:
    """-1 for a term of which more is better, and else 1."""
    return -1.0 if term in OF_LABELS else 1.0


def metrics_for(ordered: bool, extra: Mapping[str, Loss] | None = None) -> dict[str, Loss]:
    """What every report shows, and then any `extra` terms."""
    names = ["f1", "macro_f1", "ce", "md", *(["wasserstein"] if ordered else [])]
    shown = {name: TERMS[name] for name in names} | dict(extra or {})
    return {name: loss for name, loss in shown.items() if name != "l2"}
