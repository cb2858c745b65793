"""Trying a training loss before it is used, and recording what it computes."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from wel_jax.config.own_parts import Part
from wel_jax.errors import Fault, blaming
from wel_jax.runtime import fingerprints

_WANTED = "It must map [items, classes] logits and labels to [items] losses."
_ITEMS = 7


def loss_fingerprint(loss: Callable[..., jax.Array], classes: int) -> dict[str, object]:
    """Try a training loss on made-up logits, and return a record of its values and gradients.

    A later command compares that record with its own, to tell whether the loss has changed. A loss
    that fails, has the wrong shape or is not finite is a `WelError`.

    Args:
        loss: The config's `train.loss`.
        classes: How many classes the question that it will see has.
    """
    rng = np.random.default_rng(0)
    logits = rng.normal(scale=2, size=(_ITEMS, classes)).astype(np.float32)
    shares = rng.dirichlet([1] * classes, _ITEMS).astype(np.float32)
    unanimous_shares = np.eye(classes, dtype=np.float32)[np.arange(_ITEMS) % classes]

    def with_gradient(logits: jax.Array, labels: jax.Array) -> jax.Array:
        """Return the items' losses and then their gradient by the logits, as one flat array."""
        losses, pull_back = jax.vjp(lambda varied_logits: loss(varied_logits, labels), logits)
        (gradient,) = pull_back(jnp.ones_like(losses))
        return jnp.concatenate([losses, gradient.ravel()])

    with blaming("train.loss", loss, _WANTED):
        shape = jax.eval_shape(loss, logits, shares).shape
        if shape != (_ITEMS,):
            raise Fault(f"returns shape {shape} for {_ITEMS} items")
        where = "as a loss or a gradient, on ordinary logits"
        fingerprint = fingerprints.of_function(
            loss, with_gradient, logits, shares, sample_description=where
        )
        if not np.isfinite(jax.jit(with_gradient)(logits, unanimous_shares)).all():
            raise Fault("gives NaN or infinity as a loss or a gradient, where a label's share is 0")
    return fingerprint


def with_params(loss: Callable[..., jax.Array], params: Mapping[str, Any]) -> Callable[..., Any]:
    """Return a training loss with these values, which may be traced, for some of its params."""
    if not (isinstance(loss, Part) and params):
        return loss
    return loss.taking({**dict(loss.params), **params})


@functools.lru_cache(maxsize=64)
def split_numbers(loss: Callable[..., jax.Array]) -> tuple[Callable[..., Any], dict[str, float]]:
    """Take out of a training loss those of its params that can be inputs of a compiled program.

    Members whose losses differ only in those can then train together. A number cannot be an input
    if the loss branches on it, or uses it as a size or an index.

    Returns:
        The loss without them, and their values by name.
    """
    if not isinstance(loss, Part):
        return loss, {}
    sample = np.full((_ITEMS, 2), 0.5, np.float32)
    numbers = {}
    for name, value in loss.params:
        if type(value) in (int, float):
            with contextlib.suppress(Exception):  # The loss is the user's, and may raise anything.
                jax.eval_shape(
                    lambda traced: with_params(loss, traced)(sample, sample), {name: 1.0}
                )
                numbers[name] = float(value)
    return loss.taking({name: value for name, value in loss.params if name not in numbers}), numbers
