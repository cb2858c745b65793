"""Training losses besides the default. Each maps [items, classes] logits and labels to [items]."""

import jax
import jax.numpy as jnp
import optax
from jax import Array

__all__ = ["ordinal_cross_entropy"]


def ordinal_cross_entropy(logits: Array, labels: Array) -> Array:
    """Return a cross-entropy for ordered classes, which counts a near miss as less than a far one.

    Each boundary between two neighbouring classes poses a binary question: is the rating below
    it or above it? The loss is the usual cross-entropy plus that of each of these questions. Both
    parts are least at the labels' own distribution. The second lets a few hundred ratings teach a
    scale of many classes.

    Args:
        logits: [items, classes], with the classes from low to high.
        labels: [items, classes] shares of the votes.

    Returns:
        [items] losses.
    """
    log_probs = jax.nn.log_softmax(logits)
    # These have a column for each boundary: [items, classes - 1].
    log_prob_below = jax.lax.cumlogsumexp(log_probs, axis=1)[:, :-1]
    log_prob_above = jax.lax.cumlogsumexp(log_probs, axis=1, reverse=True)[:, 1:]
    share_below = jnp.cumsum(labels, axis=1)[:, :-1]
    log_likelihoods = share_below * log_prob_below + (1 - share_below) * log_prob_above
    boundary_loss = -log_likelihoods.sum(axis=1)
    return optax.softmax_cross_entropy(logits, labels) + boundary_loss
