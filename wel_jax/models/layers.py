"""What every encoder family is built from: the packed batch, dense layers, dropout, attention."""

from typing import Any, Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from wel_jax.models.architecture import Architecture
from wel_jax.models.precision import half_product

Params = dict[str, Any]

# Every dropout in a network has a number, its site, so that each draws a different mask. Site 0
# follows the embeddings, and then each layer has these three.
AFTER_VALUES = 1
AFTER_ATTENTION = 2
AFTER_FEED_FORWARD = 3
DROPOUT_SITES_PER_LAYER = 3

# 2**32 divided by the golden ratio. Its multiples spread evenly over the 32-bit numbers.
_GOLDEN_RATIO_STEP = 0x9E3779B9
MASKED_SCORE = -1e9  # Low enough for the softmax to give exactly 0.
_SLOT_BIT = 32.0
"""A slot's bit in fused attention. With heads 64 wide, one that differs lowers a score by 256."""


class Batch(NamedTuple):
    """Rows of tokens. Each row holds a few whole items, which cannot attend to one another.

    An item's number within its row is called its slot.
    """

    inputs: Any
    """[rows, width] ids, or [rows, width, hidden] states of a frozen trunk."""
    types: Any
    """[rows, width]: each token's type, which tells the two texts of a pair apart."""
    positions: Any
    """[rows, width]: each token's position in its item, or in its window if there are several."""
    slots: Any
    """[rows, width]: which of its row's items a token belongs to, or -1 for padding."""
    starts: Any
    """[rows, slots]: where each item begins."""


class Compute(NamedTuple):
    """Settings for how the layers compute, which do not change what parameters they have."""

    dtype: Any = jnp.float32
    """The number format of the matrix products."""
    dropout: Any = 0.0
    """The share of values that are dropped in training. It may be a traced scalar."""
    fused: bool = False
    """Use the device's attention kernel."""
    remat: bool = False
    """Recompute activations for the gradient, to save memory."""


class Block(nn.Module):
    """The base class of every family's transformer `Layer`."""

    architecture: Architecture
    compute: Compute
    index: int
    """The layer's place in the encoder, from 0."""
    first_only: bool
    """Give only each item's first token, [rows, slots, hidden], for `[CLS]` pooling."""

    def apply_dropout(self, values: Array, seeds: Array | None, site: int) -> Array:
        """Apply dropout with a mask that no other place in the network uses.

        Args:
            values: [rows, width, ...] activations.
            seeds: [rows] random uint32 values, or None for no dropout.
            site: The place in this layer: `AFTER_VALUES`, `AFTER_ATTENTION` or
                `AFTER_FEED_FORWARD`.
        """
        site_in_network = DROPOUT_SITES_PER_LAYER * self.index + site
        return dropout(values, seeds, site_in_network, self.compute.dropout)

    def select_output_tokens(self, states: Array, batch: Batch) -> Array:
        """Keep only each item's first token if this layer is `first_only`, and else all tokens.

        Args:
            states: [rows, width, hidden] token states.
            batch: The batch that they belong to.

        Returns:
            [rows, slots, hidden] first tokens, or `states` unchanged.
        """
        if not self.first_only:
            return states
        return jnp.take_along_axis(states, batch.starts[..., None], axis=1)


def relative_positions(width: int) -> np.ndarray:
    """Return each query's position minus each key's, as a [queries, keys] matrix.

    The difference between two tokens of an item is the same wherever in a row the item is packed.

    Args:
        width: The number of tokens in a row.

    >>> relative_positions(3).tolist()
    [[0, -1, -2], [1, 0, -1], [2, 1, 0]]
    """
    return np.subtract.outer(np.arange(width), np.arange(width))


def dense(inputs: Array, features: int, dtype: Any, name: str, bias: bool = True) -> Array:
    """Add a dense layer to the Flax module that is being called, and apply it.

    Args:
        inputs: [..., input features]
        features: The number of output features.
        dtype: The number format to multiply in.
        name: The new layer's name among the module's parameters.
        bias: Whether the layer adds a bias.

    Returns:
        [..., features]
    """
    if dtype == jnp.bfloat16 and jax.default_backend() == "cpu":
        layer = nn.Dense(features, use_bias=bias, dot_general=_cpu_bfloat16_dot, name=name)
    else:
        layer = nn.Dense(features, use_bias=bias, dtype=dtype, name=name)
    outputs = layer(inputs.reshape(-1, inputs.shape[-1]))
    return outputs.reshape(*inputs.shape[:-1], features)


def _cpu_bfloat16_dot(inputs: Array, kernel: Array, *_args: Any, **_kwargs: Any) -> Array:
    """Multiply two matrices in bfloat16, in place of the `dot_general` that `nn.Dense` calls.

    The further arguments of `dot_general` are ignored, since this is always `inputs @ kernel`.
    """
    return half_product(inputs, kernel)


def gelu(values: Array) -> Array:
    """Apply the exact GELU activation, by `erf`, which costs half of the `erfc` in `jax.nn.gelu`.

    Args:
        values: An array of any shape.
    """
    return 0.5 * values * (1 + jax.lax.erf(values * 0.5**0.5))


def dropout(values: Array, seeds: Array | None, site: int, rate: Any) -> Array:
    """Set a random share of the values to zero, and scale up the rest to keep the same mean.

    Args:
        values: [rows, a, b, ...]. The mask is [rows, a, b], and any further axes share it.
        seeds: [rows] random uint32 values, or None to predict, which drops nothing.
        site: A number that no other dropout in the network has.
        rate: The share to drop.
    """
    if seeds is None:
        return values
    # Hashing a counter fuses with the arithmetic around it, where `jax.random` makes its bits in
    # a pass of their own. A row's mask is also the same on whichever device the row lands.
    site_offset = jnp.uint32(site * _GOLDEN_RATIO_STEP % 2**32)
    site_seeds = _hash_uint32(seeds + site_offset)
    counter = jnp.arange(values.shape[1] * values.shape[2], dtype=jnp.uint32).reshape(
        1, *values.shape[1:3]
    )
    random_bits = _hash_uint32(site_seeds[:, None, None] + counter)
    is_kept = random_bits >= jnp.asarray(rate * 2.0**32).astype(jnp.uint32)
    scale = jnp.where(is_kept, 1 / (1 - rate), 0.0).astype(values.dtype)
    further_axes = (1,) * (values.ndim - 3)
    return values * scale.reshape(scale.shape + further_axes)


def _hash_uint32(bits: Array) -> Array:
    """Hash each number with MurmurHash3's finaliser, where each input bit affects all outputs."""
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def attend(
    query: Array,
    key: Array,
    value: Array,
    query_slots: Array,
    key_slots: Array,
    fused: bool,
    bias: Any = None,
) -> Array:
    """Compute scaled dot-product attention with several heads, within each item of a row.

    Args:
        query: [rows, queries, heads, size]
        key: [rows, keys, heads, size]
        value: [rows, keys, heads, size]
        query_slots: [rows, queries], the item that each belongs to, or -1 for padding.
        key_slots: [rows, keys], likewise.
        fused: Whether to use the device's attention kernel. It is only used if there is no bias,
            and there are as many queries as keys.
        bias: None, or an array to add to the [rows, heads, queries, keys] scores.

    Returns:
        [rows, queries, heads, size]: each query's weighted mean of the values.
    """
    if fused and bias is None and query.shape == key.shape:
        return _fused_attention(query, key, value, query_slots, key_slots)
    head_size = query.shape[-1]
    queries = (query * head_size**-0.5).transpose(0, 2, 1, 3)  # [rows, heads, queries, size]
    scores = (queries @ key.transpose(0, 2, 3, 1)).astype(jnp.float32)
    if bias is not None:
        scores = scores + bias
    is_same_item = query_slots[:, None, :, None] == key_slots[:, None, None, :]
    scores = scores + jnp.where(is_same_item, 0.0, MASKED_SCORE)
    # This is a softmax, which is faster for dividing last, where the array is smaller.
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
    values = value.transpose(0, 2, 1, 3)
    totals = jnp.matmul(weights.astype(value.dtype), values, preferred_element_type=jnp.float32)
    means = totals / weights.sum(-1, keepdims=True)
    return means.astype(value.dtype).transpose(0, 2, 1, 3)


def _fused_attention(
    query: Array, key: Array, value: Array, query_slots: Array, key_slots: Array
) -> Array:
    """Compute attention in one call to JAX's kernel, which on a GPU is cuDNN's.

    The arguments and the result are those of `attend`.
    """
    if jax.default_backend() == "gpu":
        return attend_without_mask(query, key, value, query_slots, key_slots, kernel="cudnn")
    is_same_item = query_slots[:, None, :, None] == key_slots[:, None, None, :]
    return jax.nn.dot_product_attention(query, key, value, mask=is_same_item)


def attend_without_mask(
    query: Array,
    key: Array,
    value: Array,
    query_slots: Array,
    key_slots: Array,
    kernel: Literal["cudnn", "xla"],
) -> Array:
    """Compute what `attend` does with one of JAX's kernels, and give that kernel no mask.

    cuDNN would turn a mask into a dense bias and compute its gradient, and it takes the offsets of
    packed items only on Hopper GPUs and not under `vmap`. So each query and key gets a few more
    features instead, which spell its slot in bits of -1 and 1. They add the same to all scores
    within an item, and so much less to any other that its weight is 0.
    """
    _, width, heads, size = query.shape
    bit_count = 8 if width < 2**8 else 16  # cuDNN's heads are multiples of 8 wide.

    to_even_width = [(0, 0), (0, width % 2)]  # JAX gives cuDNN no odd width in training.

    def with_slot(features: Array, slots: Array) -> Array:
        """Append the bits of each token's slot to its features in every head."""
        features = jnp.pad(features, [*to_even_width, (0, 0), (0, 0)])
        slots = jnp.pad(slots, to_even_width, constant_values=-1)
        bits = ((slots[..., None] + 1) >> jnp.arange(bit_count)) & 1
        code = (_SLOT_BIT * (2 * bits - 1)).astype(features.dtype)
        return jnp.concatenate([features, code[:, :, None].repeat(heads, axis=2)], axis=-1)

    attended = jax.nn.dot_product_attention(
        with_slot(query, query_slots),
        with_slot(key, key_slots),
        jnp.pad(value, [*to_even_width, (0, 0), (0, bit_count)]),
        scale=size**-0.5,
        implementation=kernel,
    )
    return attended[:, :width, :, :size]
