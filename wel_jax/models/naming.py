"""Translating between our nested Flax parameters and the named tensors of transformers."""

import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from wel_jax.models.layers import Params

Names = Iterable[tuple[str, str]]
"""Pairs of an array's path in our parameters and its name in transformers' base model."""


def of_modules(modules: Mapping[str, str], bias: bool = True) -> Iterator[tuple[str, str]]:
    """Yield the Flax path and the transformers name of each array in dense layers and norms.

    Args:
        modules: Each module's Flax path, mapped to its name in transformers. A path that ends in
            `norm` is a layer norm, and any other is a dense layer.
        bias: Whether the modules have biases.

    >>> list(of_modules({"head": "classifier"}))
    [('head/kernel', 'classifier.weight'), ('head/bias', 'classifier.bias')]
    """
    for flax_path, torch_name in modules.items():
        weight_name = "scale" if flax_path.endswith("norm") else "kernel"
        yield f"{flax_path}/{weight_name}", f"{torch_name}.weight"
        if bias:
            yield f"{flax_path}/bias", f"{torch_name}.bias"


def repeat_for_layers(layers: int, prefix: str, modules: Mapping[str, str]) -> dict[str, str]:
    """Expand the module names of one layer into the full names for every layer.

    Args:
        layers: The number of layers.
        prefix: What transformers writes before a layer's number.
        modules: Each module's Flax name within a layer, mapped to its name in transformers.

    >>> repeat_for_layers(2, "layers", {"up": "mlp.Wi"})
    {'layer_0/up': 'layers.0.mlp.Wi', 'layer_1/up': 'layers.1.mlp.Wi'}
    """
    return {
        f"layer_{index}/{flax_name}": f"{prefix}.{index}.{torch_name}"
        for index in range(layers)
        for flax_name, torch_name in modules.items()
    }


def from_tensors(tensors: Mapping[str, np.ndarray], names: Names, base: str) -> Params:
    """Build nested Flax parameters from the tensors of a transformers checkpoint.

    Args:
        tensors: The checkpoint's tensors, by name.
        names: The Flax path and the transformers name of each array to take.
        base: A regular expression for a prefix to ignore, such as `bert|roberta`. A checkpoint
            with a head has it before the names of the base model's tensors.

    Raises:
        KeyError: If the checkpoint lacks one of the names.
    """
    by_base_name = {}
    for name, tensor in tensors.items():
        name = re.sub(rf"^({base})\.", "", name)
        # Older checkpoints call a layer norm's weight and bias gamma and beta.
        name = name.replace(".gamma", ".weight").replace(".beta", ".bias")
        by_base_name[name] = tensor
    flat_params = {
        flax_path: _transpose_if_kernel(flax_path, by_base_name[torch_name])
        for flax_path, torch_name in names
    }
    return unflatten_dict(flat_params, sep="/")


def to_tensors(params: Params, names: Names) -> dict[str, np.ndarray]:
    """Turn nested Flax parameters into the named tensors of a transformers checkpoint.

    Args:
        params: The parameters.
        names: The Flax path and the transformers name of each array to take.
    """
    flat_params = flatten_dict(params, sep="/")
    return {
        torch_name: _transpose_if_kernel(flax_path, flat_params[flax_path])
        for flax_path, torch_name in names
    }


def _transpose_if_kernel(flax_path: str, array: np.ndarray) -> np.ndarray:
    """Convert an array from Flax's layout to PyTorch's, or back, and make it contiguous.

    Only a dense layer's kernel differs: it is [in, out] in Flax, and [out, in] in PyTorch.
    """
    if flax_path.endswith("kernel"):
        array = array.T
    return np.ascontiguousarray(array)
