"""Low-rank adapters (Hu et al., 2022): small trained changes to the kernels of a frozen encoder.

    kernel = frozen kernel + SCALE * down @ up

`up` starts at 0, so a member starts as the pretrained encoder. The change is added to the kernel
before the encoder runs, so every family takes it as it is.
"""

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from wel_jax.models.layers import Params

ADAPTERS = "adapters"
"""The key of the adapters among a member's parameters, beside its heads."""
_SCALE = 2.0


def new_adapters(frozen: Params, rank: int, rng: np.random.Generator) -> Params:
    """Return the first adapters for each dense layer in a frozen encoder's transformer layers."""
    adapters = {}
    for (*layer, name), array in sorted(flatten_dict(frozen).items()):
        if layer[0].startswith("layer_") and name == "kernel" and array.ndim == 2:
            inputs, outputs = array.shape
            down = rng.normal(scale=inputs**-0.5, size=(inputs, rank))
            # Each is a `kernel` so that it has weight decay, which pulls toward the frozen encoder.
            adapters[(*layer, "down", "kernel")] = down.astype(np.float32)
            adapters[(*layer, "up", "kernel")] = np.zeros((rank, outputs), np.float32)
    return unflatten_dict(adapters)


def adapted(frozen: Params | None, member: Params) -> Params:
    """Return a member's whole parameters: the frozen encoder with its changes, and its heads.

    With no frozen encoder the member is whole already. The arrays may be NumPy's or JAX's.
    """
    if frozen is None:
        return member
    arrays = flatten_dict(frozen)
    adapters = flatten_dict(member[ADAPTERS])
    for layer in {path[:-2] for path in adapters}:
        change = adapters[(*layer, "down", "kernel")] @ adapters[(*layer, "up", "kernel")]
        arrays[(*layer, "kernel")] = arrays[(*layer, "kernel")] + _SCALE * change
    heads = {name: params for name, params in member.items() if name != ADAPTERS}
    return {**unflatten_dict(arrays), **heads}
