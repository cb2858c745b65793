"""Choosing the attention kernel for training, by trying it on the shapes that will run."""

import functools
import logging
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike

from wel_jax.errors import WelError, first_line
from wel_jax.members.parallel import over_members
from wel_jax.models.layers import attend
from wel_jax.models.precision import exact_if_float32

log = logging.getLogger(__name__)

_TRIAL_ITEMS_PER_ROW = 3
_RELATIVE_TOLERANCE = 0.05


@functools.cache
def fuses_attention(choice: str, dtype: DTypeLike, shape: tuple[int, ...]) -> bool:
    """Decide whether training uses the fused attention kernel.

    cuDNN takes only some devices and shapes, so on an accelerator the kernel is tried first.

    Args:
        choice: The value of `train.attention`: "plain", "fused", or "auto" for fused on an
            accelerator where it works.
        dtype: The number format that attention computes in.
        shape: The queries' shape on one device, [members, rows, width, heads, head size].

    Raises:
        WelError: If the choice is "fused", and the kernel cannot be used.
    """
    if choice == "plain":
        return False
    if jax.default_backend() == "cpu":
        return choice == "fused"

    if jax.default_backend() == "gpu" and dtype == jnp.float32:
        fault = "on a GPU it takes only half precision, and this run computes in float32"
    else:
        fault = _try_fused_kernel(dtype, shape)
    if not fault:
        return True
    if choice == "fused":
        raise WelError(
            f"train.attention=fused cannot be used: {fault}. Pass --config.train.attention=auto."
        )
    log.info("Fused attention is off: %s.", fault)
    return False


def attention_gradient(fused: bool) -> Callable[[ArrayLike, ArrayLike], jax.Array]:
    """Return a jitted function that differentiates attention for each member, as training does.

    Args:
        fused: Whether it uses the fused kernel.

    Returns:
        A function of states, [members, rows, width, heads, head size], and their slots, [members,
        rows, width]. The states serve as queries, keys and values. It gives the gradient of the
        sum of attention's squared outputs, shaped like the states.
    """

    def squared_output(states: jax.Array, slots: jax.Array) -> jax.Array:
        """Return the sum of the squares of self-attention's outputs."""
        output = attend(states, states, states, slots, slots, fused)
        return jnp.square(output).sum()

    def member_gradient(states: jax.Array, slots: jax.Array) -> jax.Array:
        """Return the gradient of `squared_output` by one member's states."""
        with exact_if_float32(states.dtype):
            return jax.grad(squared_output)(states, slots)

    return jax.jit(over_members(member_gradient))


def _try_fused_kernel(dtype: DTypeLike, shape: tuple[int, ...]) -> str:
    """Compare fused with plain attention on random states of this dtype and shape.

    Returns:
        What went wrong, in words, or an empty string if the fused kernel works.
    """
    rng = np.random.default_rng(0)
    states = rng.normal(scale=0.5, size=shape).astype(dtype)
    # As in a packed batch, a row holds a few items, and a token attends only to its own item.
    slots = np.sort(rng.integers(_TRIAL_ITEMS_PER_ROW, size=shape[:3]))
    try:
        fused_gradient = np.asarray(attention_gradient(fused=True)(states, slots), float)
        plain_gradient = np.asarray(attention_gradient(fused=False)(states, slots), float)
    except Exception as error:  # Each unsupported case raises a type of its own.
        return first_line(error)
    difference = np.linalg.norm(fused_gradient - plain_gradient)
    if difference <= _RELATIVE_TOLERANCE * np.linalg.norm(plain_gradient):
        return ""
    return "its result differs from plain attention's"
