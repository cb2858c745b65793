"""What every encoder family is built from: the packed batch, dense layers, dropout, attention."""

import dataclasses
from typing import Any, Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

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
_MASKED_SCORE = -1e9  # Low enough for the softmax to give exactly 0.


@dataclasses.dataclass(frozen=True)
class Architecture:
    """An encoder's family and sizes."""

    layers: int
    heads: int
    epsilon: float
    """What the layer norms add to the variance."""
    hidden: int
    intermediate: int
    """The width inside each layer's feed-forward network."""
    words: int
    """The number of rows in the table of word embeddings. `positions` and `types` are alike."""
    positions: int
    types: int
    family: str = "bert"
    """The name of its file in `models/families`."""
    options: tuple[tuple[str, Any], ...] = ()
    """The sizes that only this family has, as (name, value) pairs."""

    def option(self, name: str) -> Any:
        """Look up one of the sizes that only this family has.

        Args:
            name: Its name in `options`.
        """
        return dict(self.options)[name]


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
    dropout: float = 0.0
    """The share of values that are dropped in training."""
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


def dropout(values: Array, seeds: Array | None, site: int, rate: float) -> Array:
    """Set a random share of the values to zero, and scale up the rest to keep the same mean.

    Args:
        values: [rows, a, b, ...]. The mask is [rows, a, b], and any further axes share it.
        seeds: [rows] random uint32 values, or None to predict, which drops nothing.
        site: A number that no other dropout in the network has.
        rate: The share to drop.
    """
    if seeds is None or rate == 0:
        return values
    # Hashing a counter fuses with the arithmetic around it, where `jax.random` makes its bits in
    # a pass of their own. A row's mask is also the same on whichever device the row lands.
    site_offset = jnp.uint32(site * _GOLDEN_RATIO_STEP % 2**32)
    site_seeds = _hash_uint32(seeds + site_offset)
    counter = jnp.arange(values.shape[1] * values.shape[2], dtype=jnp.uint32).reshape(
        1, *values.shape[1:3]
    )
    random_bits = _hash_uint32(site_seeds[:, None, None] + counter)
    is_kept = random_bits >= jnp.uint32(rate * 2**32)
    scale = jnp.where(is_kept, 1 / (1 - rate), 0.0).astype(values.dtype)
    further_axes = (1,) * (values.ndim - 3)
    return values * scale.reshape(scale.shape + further_axes)


def _hash_uint32(bits: Array) -> Array:
    """Hash each number with MurmurHash3's finaliser, where each input bit affects all outputs."""
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def attend(
    query: Array, key: Array, value: Array, mask: Array, fused: bool, bias: Any = None
) -> Array:
    """Compute scaled dot-product attention with several heads.

    Args:
        query: [rows, queries, heads, size]
        key: [rows, keys, heads, size]
        value: [rows, keys, heads, size]
        mask: [rows, queries, keys], true where a query may attend to a key.
        fused: Whether to use the device's attention kernel. It is only used if there is no bias,
            and there are as many queries as keys.
        bias: None, or an array to add to the [rows, heads, queries, keys] scores.

    Returns:
        [rows, queries, heads, size]: each query's weighted mean of the values.
    """
    if fused and bias is None and query.shape == key.shape:
        return _fused_attention(query, key, value, mask)
    head_size = query.shape[-1]
    scores = jnp.einsum("rqhd,rkhd->rhqk", query * head_size**-0.5, key)
    if bias is not None:
        scores = scores + bias
    scores = jnp.where(mask[:, None], scores.astype(jnp.float32), _MASKED_SCORE)
    weights = jax.nn.softmax(scores).astype(value.dtype)
    return jnp.einsum("rhqk,rkhd->rqhd", weights, value)


def _fused_attention(query: Array, key: Array, value: Array, mask: Array) -> Array:
    """Compute attention in one call to JAX's kernel, which on a GPU is cuDNN's.

    `query`, `key`, `value` and the result are [rows, width, heads, size]. `mask` is [rows, width,
    width], and true where a query may attend to a key.
    """
    rows, width, heads, _ = query.shape
    # cuDNN trains only on even widths, so the tokens are padded to a multiple of 8.
    padding = (0, -width % 8)
    token_padding = [(0, 0), padding, (0, 0), (0, 0)]
    query = jnp.pad(query, token_padding)
    key = jnp.pad(key, token_padding)
    value = jnp.pad(value, token_padding)
    padded_width = query.shape[1]
    mask = jnp.pad(mask, [(0, 0), padding, padding])
    mask = mask | jnp.eye(padded_width, dtype=bool)[None]  # An added token attends to itself.
    # Under vmap, cuDNN's batching rule needs a mask for each head.
    mask = jnp.broadcast_to(mask[:, None], (rows, heads, padded_width, padded_width))
    kernel: Literal["cudnn", "xla"] = "cudnn" if jax.default_backend() == "gpu" else "xla"
    attended = jax.nn.dot_product_attention(query, key, value, mask=mask, implementation=kernel)
    return attended[:, :width]
