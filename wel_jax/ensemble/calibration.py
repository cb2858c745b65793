"""Fitting a read-out to dev: the pools' weights, temperature and bias for CE, then sharpness."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from wel_jax.ensemble.readout import Readout, as_readout, pool_logs

_SHARPNESSES = (2 ** np.linspace(-1, 4, 101)).tolist()
_LEAST_SCALE = 1e-3
"""A pool whose coefficient is no more than this is dropped."""


def averaged(pools: np.ndarray, answers: int | tuple[int, ...]) -> Readout:
    """Return the read-out with equal weights for the pools, and for the members within each.

    A pool is a set of members whose probabilities are mixed before calibration, such as a group.

    Args:
        pools: [members], the number of each one's pool.
        answers: The shape of one item's distributions.
    """
    pool_sizes = np.bincount(pools)
    weights = 1 / (pool_sizes[pools] * np.count_nonzero(pool_sizes))
    return Readout.plain(weights, answers)._replace(pools=pools)


def calibrated(start: Readout, probs: np.ndarray, soft: np.ndarray, shrink: float) -> Readout:
    """Fit a read-out's weights for the pools, its temperature and its bias, for the least CE.

    A pool is a set of members whose probabilities are mixed first, such as a group. This is
    logistic regression on the pools' log-probabilities, so it has one optimum. Weights within a
    pool keep their ratios.

    Args:
        start: The read-out to start from, and to stay near.
        probs: The members' [members, items, questions, answers] distributions.
        soft: The annotators' [items, questions, answers] distributions.
        shrink: The penalty on the squared distance from the start. It counts against the CE summed
            over the items, so a large dev split outweighs it and a tiny one does not.
    """
    pool_weights, log_mixtures = pool_logs(probs, start)
    scales, bias = _fit_regression(log_mixtures, soft, pool_weights, start.bias, shrink)
    scales = np.where(scales > _LEAST_SCALE, scales, 0)
    if not scales.any():  # No pool helps, so the bias alone predicts. Weights must not all be 0.
        scales = pool_weights * _LEAST_SCALE
    # A pool's coefficient is its weight over the temperature.
    factor_by_pool = np.zeros(start.pools.max() + 1)
    used_pools = np.unique(start.pools[start.weights > 0])
    factor_by_pool[used_pools] = scales / pool_weights
    weights = start.weights * factor_by_pool[start.pools] / scales.sum()
    return start._replace(weights=weights, temperature=float(1 / scales.sum()), bias=bias)


def _fit_regression(
    log_mixtures: np.ndarray, soft: np.ndarray, scales: np.ndarray, bias: np.ndarray, shrink: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the scales and the bias for which `softmax(scales @ log_mixtures + bias)` fits best.

    Args:
        log_mixtures: [pools, items, questions, answers], the log-probabilities of each pool of
            members.
        soft: [items, questions, answers], the distributions to fit.
        scales: The [pools] coefficients to stay near. The fitted ones are 0 or more.
        bias: The [questions, answers] bias to stay near.
        shrink: The penalty on the squared distance from those two.
    """
    pools = len(scales)
    start = np.concatenate([scales, bias.ravel()])

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the penalised CE per item and its gradient, at these scales and this bias."""
        logits = np.tensordot(point[:pools], log_mixtures, axes=1) + point[pools:].reshape(
            bias.shape
        )
        log_probs = log_softmax(logits, -1)
        offset = point - start
        loss = shrink * offset @ offset - (soft * log_probs).sum()
        logit_gradient = np.exp(log_probs) * soft.sum(-1, keepdims=True) - soft
        scale_gradient = np.tensordot(log_mixtures, logit_gradient, logit_gradient.ndim)
        gradient = (
            np.concatenate([scale_gradient, logit_gradient.sum(0).ravel()]) + 2 * shrink * offset
        )
        return loss / len(soft), gradient / len(soft)

    bounds = [(0, None)] * pools + [(None, None)] * bias.size
    fit = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12)
    return fit.x[:pools], fit.x[pools:].reshape(bias.shape)


def sharpened(
    readout: Readout, mean: np.ndarray, soft: np.ndarray, values: Sequence[float] | None = None
) -> Readout:
    """Fit the powers that sharpen a read-out for the Manhattan and the Wasserstein distance.

    Calibration predicts the mean of the distributions that an item might have, which is best for
    cross-entropy. These two distances are least at the median, which lies nearer to unanimity. The
    result has a `sharpness` for the first, and on a scale a `steepness` for the second.

    Args:
        readout: A calibrated read-out.
        mean: [items, questions, answers], its distributions.
        soft: The annotators' distributions for the same items.
        values: The answers' places on a scale. Without them there is no Wasserstein read-out.
    """

    def manhattan(power: float) -> float:
        """Return the summed Manhattan distance from the annotators' shares at this sharpness."""
        shares = as_readout(mean, readout._replace(sharpness=power), "md")
        return abs(shares - soft).sum()

    def wasserstein(power: float) -> float:
        """Return the summed Wasserstein distance from the annotators' shares at this steepness."""
        shares = as_readout(mean, readout._replace(steepness=power), "wasserstein")
        moved_over_step = abs((shares - soft).cumsum(-1)[..., :-1]).sum(0)
        return (moved_over_step @ np.diff(values or ())).sum()

    steepness = min(_SHARPNESSES, key=wasserstein) if values else 0.0
    return readout._replace(sharpness=min(_SHARPNESSES, key=manhattan), steepness=steepness)
