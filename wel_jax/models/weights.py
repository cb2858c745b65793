"""A model's tensors, from any of the files that the hub holds them in."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
from flax.serialization import msgpack_restore
from flax.traverse_util import flatten_dict
from safetensors.numpy import load_file

from wel_jax.errors import WelError, first_line, listing
from wel_jax.models.pickled import read_pickled

Tensors = dict[str, np.ndarray]


def _read_flax(path: Path) -> Tensors:
    """Read a Flax checkpoint, and give its arrays PyTorch's names and layout.

    PyTorch calls every array but a bias `weight`, and stores a dense layer's kernel transposed.
    """
    params = msgpack_restore(path.read_bytes())
    tensors = {}
    for (*module_path, flax_name), array in flatten_dict(params).items():
        torch_name = "bias" if flax_name == "bias" else "weight"
        full_name = ".".join([*module_path, torch_name])
        tensors[full_name] = array.T if flax_name == "kernel" else array
    return tensors


FORMATS: dict[str, Callable[[Path], Tensors]] = {
    "model.safetensors": load_file,
    "flax_model.msgpack": _read_flax,
    "pytorch_model.bin": read_pickled,
}
"""Each format's file name and its reader, the preferred format first."""


def patterns(name: str) -> list[str]:
    """Return glob patterns for a format's files: the whole file, an index of shards, and shards.

    Args:
        name: One of the file names in `FORMATS`.

    >>> patterns("model.safetensors")
    ['model.safetensors', 'model.safetensors.index.json', 'model-*.safetensors']
    """
    return [name, f"{name}.index.json", name.replace(".", "-*.")]


def weight_files(folder: Path) -> tuple[str, list[Path]]:
    """Find the files of a model's weights, in the most preferred format that its folder has.

    Args:
        folder: The model's folder.

    Returns:
        The format's key in `FORMATS` and its files, or `("", [])` if there are no weights. Shards
        that an index lists are returned whether or not they exist.
    """
    for format_name in FORMATS:
        whole_file, index_file, shard_pattern = patterns(format_name)
        if (folder / whole_file).is_file():
            return format_name, [folder / whole_file]
        if (folder / index_file).is_file():
            shard_names = _read_shard_names(folder / index_file)
            return format_name, [folder / shard_name for shard_name in shard_names]
        shards = sorted(folder.glob(shard_pattern))
        if shards:
            return format_name, shards
    return "", []


def _read_shard_names(index: Path) -> list[str]:
    """Return the sorted file names, without any folders, that a JSON index of shards lists."""
    try:
        file_by_tensor = json.loads(index.read_bytes())["weight_map"]
        return sorted({Path(file).name for file in file_by_tensor.values()})
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise WelError(f"{index} is damaged. Delete and fetch it again.") from error


def read_tensors(name: str, folder: Path) -> Tensors:
    """Read all tensors of a model as float32, without running anything in its files.

    Args:
        name: The model's name, for error messages.
        folder: The model's folder.

    Raises:
        WelError: If the weights are missing or damaged.
    """
    format_name, paths = weight_files(folder)
    if not paths:
        raise WelError(f"{name} has no {listing(FORMATS)}. Set encoder.name to a complete model.")
    read_file = FORMATS[format_name]
    tensors: Tensors = {}
    for path in paths:
        try:
            for tensor_name, tensor in read_file(path).items():
                tensors[tensor_name] = np.asarray(tensor, np.float32)
        except WelError:
            raise
        except Exception as error:  # Each format's library raises types of its own.
            raise WelError(
                f"{path} is missing or damaged ({first_line(error)}). Fetch it again."
            ) from error
    return tensors
