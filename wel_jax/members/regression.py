"""Logistic regression on soft labels, at the strength that does best on held-out items."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from wel_jax.annotations import Annotations

STRENGTHS = (0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
"""scikit-learn's `C`, for rows of length 1."""
_PRIOR = 0.1
"""Each class has an empty row of this weight, so that one which no item has stays possible."""
_CLOSE = 1e-5
"""How far the loss per item may be from its least."""


class Head(NamedTuple):
    """`logits = rows @ kernel + bias`"""

    kernel: np.ndarray
    bias: np.ndarray
    held_out: np.ndarray
    """[items, classes]: each held-out item's logits, from a fit without it."""
    ce: float
    """Of those."""


def fit_head(
    rows: Any,
    train: Annotations,
    dev: Annotations,
    weights: np.ndarray | None,
    folds: np.ndarray | None,
) -> Head:
    """Fit on train, and choose the strength on dev, or else on the `folds` of train.

    Args:
        rows: float32 features, dense or sparse, of the train items and without `folds` of dev's.
        train: What is learned.
        dev: Unused with `folds`.
        weights: Of the train items, or None for equal ones.
        folds: [folds, train items], whether each is held out.
    """
    shares, weights = train.distributions, np.ones(len(train)) if weights is None else weights
    if folds is None:
        shares, weights = np.r_[shares, dev.distributions], np.r_[weights, np.ones(len(dev))]
        folds = np.arange(len(shares))[None] >= len(train)
    if not train.multi_label:
        return _tuned(rows, shares, weights, folds)
    *arrays, ces = zip(*(_tuned(rows, x, weights, folds) for x in shares.swapaxes(0, 1)))
    kernel, bias, held_out = (np.stack([x[..., 1] for x in each], -1) for each in arrays)
    return Head(kernel, bias, held_out, float(np.mean(ces)))


def _tuned(rows: Any, shares: np.ndarray, weights: np.ndarray, folds: np.ndarray) -> Head:
    """One question's head. With several folds it is fitted once more, on all items."""
    classes, scored, least = shares.shape[1], folds.any(0), np.inf
    targets = shares * weights[:, None]
    # With two classes, only the second has a logit, as in scikit-learn. The last row is the bias.
    points = [np.zeros((rows.shape[1] + 1, classes if classes > 2 else 1))] * len(folds)
    for strength in STRENGTHS:
        points = [_solve(rows, targets * ~x[:, None], strength, p) for x, p in zip(folds, points)]
        logits = sum(_logits(rows, p)[:-1] * x[:, None] for x, p in zip(folds, points))
        if (ce := -(shares * log_softmax(logits, 1))[scored].sum(1).mean()) >= least:
            break
        least, best = ce, (strength, np.mean(points, 0), logits)
    strength, point, logits = best
    point = _padded(_solve(rows, targets, strength, point) if len(folds) > 1 else point)
    return Head(point[:-1].astype(np.float32), point[-1], np.asarray(logits), float(least))


def _padded(columns: np.ndarray) -> np.ndarray:
    return columns if columns.shape[1] > 1 else np.hstack([0 * columns, columns])


def _logits(rows: Any, point: np.ndarray) -> np.ndarray:
    """Of the rows, and then of an empty one."""
    return _padded(np.r_[rows @ point[:-1].astype(np.float32), point[-1:] * 0] + point[-1])


def _solve(rows: Any, targets: np.ndarray, strength: float, start: np.ndarray) -> np.ndarray:
    """The least of the summed cross-entropy plus |kernel|² / (2 strength), by Newton's method."""
    targets = np.r_[targets, np.full((1, targets.shape[1]), _PRIOR)]
    totals, probs = targets.sum(1, keepdims=True), dict[str, np.ndarray]()

    def pulled_back(by_logit: np.ndarray, point: np.ndarray) -> np.ndarray:
        own = by_logit[:, -point.shape[1] :]
        by_kernel = rows.T @ own[:-1].astype(np.float32) + point[:-1] / strength
        return np.r_[by_kernel, own.sum(0)[None]].ravel()

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(_logits(rows, point := flat.reshape(start.shape)), 1)
        total = np.square(point[:-1]).sum() / (2 * strength) - (targets * logs).sum()
        return total, pulled_back(np.exp(logs) * totals - targets, point)

    def curvature(flat: np.ndarray, direction: np.ndarray) -> np.ndarray:
        if not np.array_equal(probs.get("at", ()), flat):
            found = np.exp(log_softmax(_logits(rows, flat.reshape(start.shape)), 1))
            probs.update(at=flat.copy(), found=found)
        change, p = _logits(rows, along := direction.reshape(start.shape)), probs["found"]
        return pulled_back(totals * p * (change - (p * change).sum(1, keepdims=True)), along)

    options = {"gtol": (_CLOSE * totals.sum() / strength) ** 0.5, "initial_trust_radius": 100}
    found = minimize(loss, start.ravel(), (), "trust-ncg", True, hessp=curvature, options=options)
    return found.x.reshape(start.shape)
