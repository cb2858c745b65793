"""From the members' distributions to the ensemble's: pooling, calibration, and read-outs."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

from wel_jax.errors import WelError, listing

METHODS = {"ce": "wel", "md": "wel_md", "wasserstein": "wel_wasserstein"}
"""Each read-out, and the name of its row in a report."""

_FLOOR = 1e-30


class Readout(NamedTuple):
    """How the members' distributions become the ensemble's.

        p = softmax(sum_g W_g ln p_g / temperature + bias)

    A pool is members whose probabilities are mixed: a group, or after a search all members.
    p_g is pool g's weighted mixture, and W_g their total weight. One pool with a
    temperature of 1 and no bias is the plain mixture of Huang et al. (2025).
    """

    weights: np.ndarray
    """[members], 0 where pruned."""
    pools: np.ndarray
    """[members]: the pool that each is in."""
    temperature: float
    bias: np.ndarray
    """[questions, answers]"""
    sharpness: float
    """The `md` read-out raises p to this power, which changes no label."""
    steepness: float = 0.0
    """The `wasserstein` read-out raises the odds of each step up a scale to this power.

    It is 0 where none was fitted.
    """

    @classmethod
    def plain(cls, weights: np.ndarray, answers: int | tuple[int, ...]) -> "Readout":
        """Return the read-out that only mixes the members: one pool, no calibration, no sharpening.

        Args:
            weights: [members] weights.
            answers: The shape of one item's distributions, such as (questions, answers).
        """
        return cls(
            weights,
            pools=np.zeros(len(weights), int),
            temperature=1.0,
            bias=np.zeros(answers),
            sharpness=1.0,
        )

    @property
    def names(self) -> list[str]:
        """The read-outs that it can give: `ce`, `md`, and `wasserstein` if that was fitted."""
        return [name for name in METHODS if name != "wasserstein" or self.steepness]

    def unpruned(self) -> "Readout":
        """Return the same read-out, for only the members whose weight is not 0."""
        kept = self.weights > 0
        return self._replace(weights=self.weights[kept], pools=self.pools[kept])


def pool_logs(probs: np.ndarray, readout: Readout) -> tuple[np.ndarray, np.ndarray]:
    """Mix the members within each pool, and return the pools' weights and log-probabilities.

    A pool is a set of members whose probabilities are mixed, such as a group. One whose members are
    all pruned is left out.

    Args:
        probs: The members' [members, items, questions, answers] distributions.
        readout: Their weights and their pools.

    Returns:
        The [pools] total weights, and the [pools, items, questions, answers] log-probabilities.
    """
    used_pools = np.unique(readout.pools[readout.weights > 0])
    is_in_pool = readout.pools == used_pools[:, None]  # [pools, members]
    pool_weights = is_in_pool @ readout.weights
    weights_within_pool = is_in_pool * readout.weights / pool_weights[:, None]
    mixtures = np.tensordot(weights_within_pool, probs, axes=1)
    return pool_weights, np.log(np.maximum(mixtures, _FLOOR))


def read_out(probs: np.ndarray, readout: Readout, name: str = "ce") -> np.ndarray:
    """Return the ensemble's [items, questions, answers] distributions.

    Args:
        probs: The members' [members, items, questions, answers] distributions.
        readout: How they are mixed and calibrated.
        name: `ce` for calibrated shares, or `md` or `wasserstein` to sharpen them for that
            distance.
    """
    pool_weights, log_mixtures = pool_logs(probs, readout)
    logits = np.tensordot(pool_weights, log_mixtures, axes=1)
    calibrated = softmax(logits / readout.temperature + readout.bias, -1)
    return as_readout(calibrated, readout, name)


def as_readout(calibrated: np.ndarray, readout: Readout, name: str) -> np.ndarray:
    """Return calibrated distributions as they are, or sharpened for a distance.

    Args:
        calibrated: [items, questions, answers] distributions.
        readout: The model's read-out, which says how far to sharpen them.
        name: `ce` leaves them as they are. `md` and `wasserstein` sharpen them for that metric.
    """
    if name not in METHODS:
        raise WelError(f'there is no read-out "{name}". Choose from {listing(METHODS)}.')
    if name not in readout.names:
        raise WelError(
            "this run has no read-out for the Wasserstein distance. If its classes are a scale,"
            " run its training command again, which adds one and trains nothing."
        )
    if name == "ce":
        return calibrated
    if name == "wasserstein":
        share_up_to_step = np.minimum(calibrated.astype(float).cumsum(-1)[..., :-1], 1)
        steepened = expit(readout.steepness * logit(share_up_to_step))
        return np.diff(steepened, prepend=0, append=1)
    return softmax(readout.sharpness * np.log(np.maximum(calibrated, _FLOOR)), -1)
