"""An encoder of any family with a classification head, whole or cut into a trunk and a top."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from wel_jax.models.families import families
from wel_jax.models.layers import Architecture, Batch, Compute, Params, dropout
from wel_jax.models.precision import exact_if_float32


class Encoder(nn.Module):
    """Embeddings, layers and a head, whose parameters are `embeddings`, `layer_<i>` and `head`.

    What all layers of a family use is under `shared`, and a trunk and its tops each have a copy.
    """

    architecture: Architecture
    classes: int = 0
    """0 for no head."""
    pooling: str = "cls"
    """Or `mean`, or `pooler`: `cls` and then a dense layer with tanh, as in transformers' BERT.

    Or `layers`: the means of up to four layers from the middle to the top, side by side.
    """
    compute: Compute = Compute()
    start: int | None = None
    """The first layer to run, on a trunk's states. None starts from tokens."""
    stop: int | None = None
    multi_label: bool = False
    """Whether each logit is the log-odds of a class of its own."""
    also: tuple[int, ...] = ()
    """How many answers each further question has. Their logits, from `also`, follow in training."""
    windowed: bool = False
    """Whether an item may be several windows, which are encoded apart and pooled together."""

    @nn.compact
    def __call__(self, batch: Batch, seeds: Array | None = None) -> Array:
        """Give [rows, slots, classes] logits, or with no head [rows, width, hidden] states.

        With no head and the pooling `layers`, it gives [rows, slots, features].

        `seeds`, a random word per row, turns dropout on.
        """
        family, depth = families()[self.architecture.family], self.architecture.layers
        if self.start is None:
            x = family.Embeddings(self.architecture, name="embeddings")(batch)
            x = dropout(x, seeds, 0, self.compute.dropout)
        else:
            x = batch.inputs.astype(jnp.float32)
        layer = nn.remat(family.Layer) if self.compute.remat else family.Layer
        shared = []
        if hasattr(family, "Shared"):
            shared = [family.Shared(self.architecture, name="shared")(x.shape[1])]
        starting, by_first = batch.positions == 0, self.pooling in ("cls", "pooler")
        tapped, means = {round(depth * k / 6) - 1 for k in range(3, 7)}, []

        def mean(x: Array) -> Array:
            pooled = jnp.where(starting, batch.slots, -1) if by_first else batch.slots
            inside = jax.nn.one_hot(pooled, batch.starts.shape[1], axis=1)
            with exact_if_float32(jnp.float32):
                return inside @ x / jnp.maximum(inside.sum(-1, keepdims=True), 1)

        apart = batch._replace(slots=starting.cumsum(1)) if self.windowed else batch
        for i in range(depth)[self.start : self.stop]:
            first_only = i == depth - 1 and self.classes > 0 and by_first and not self.windowed
            module = layer(self.architecture, self.compute, i, first_only, name=f"layer_{i}")
            with exact_if_float32(self.compute.dtype):
                x = module(x, apart, seeds, *shared)
            if self.pooling == "layers" and i in tapped:
                means.append(mean(x))
        if means:
            x = jnp.concatenate(means, -1)
        elif self.classes and (self.windowed or not by_first):
            x = mean(x)
        if not self.classes:
            return x
        with exact_if_float32(jnp.float32):
            if self.pooling == "pooler":
                x = jnp.tanh(nn.Dense(x.shape[-1], name="pooler")(x))
            x = dropout(x, seeds, 3 * depth + 1, self.compute.dropout)
            logits = nn.Dense(self.classes, name="head")(x)
            if not self.also or seeds is None:
                return logits
            return jnp.concatenate([logits, nn.Dense(sum(self.also), name="also")(x)], -1)


def trunk_and_top(encoder: Encoder, layers: int) -> tuple[Encoder, Encoder]:
    """Cut an encoder below its top `layers`. The top reads the trunk's states."""
    cut = encoder.architecture.layers - layers
    return encoder.clone(classes=0, stop=cut), encoder.clone(start=cut)


def own_params(part: Encoder, params: Params) -> Params:
    """Those of a whole encoder's parameters that a trunk or a top uses."""
    names = [f"layer_{i}" for i in range(part.architecture.layers)[part.start : part.stop]]
    names += ["embeddings"] * (part.start is None) + ["head"] * (part.classes > 0)
    names += ["also"] * bool(part.classes and part.also)
    names += ["shared"] * ("shared" in params)
    return {name: params[name] for name in names}
