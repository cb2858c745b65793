"""PyTorch's `pytorch_model.bin`, read without PyTorch and without running anything in it.

It is a pickle, which may name any function to call. Here the few names that tensors need are
replaced by stand-ins, and any other is refused.

The pickle describes each tensor as a view of a flat buffer, which PyTorch calls a storage. The
storages' bytes come after the pickle.
"""

import pickle
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import jax.numpy as jnp
import numpy as np

from wel_jax.errors import WelError

# The dtype of `torch.FloatStorage`, `torch.HalfStorage` and so on.
_STORAGE_DTYPES = {
    "Float": "<f4",
    "Half": "<f2",
    "Double": "<f8",
    "BFloat16": jnp.bfloat16,
    "Long": "<i8",
    "Int": "<i4",
    "Short": "<i2",
    "Byte": "u1",
    "Char": "i1",
    "Bool": "?",
}
_ZIP_SIGNATURE = b"PK"


class _StateDict(dict[str, Any]):
    """A stand-in for OrderedDict. PyTorch sets an attribute on it, which a plain dict refuses."""


def _rebuild_tensor(
    storage: np.ndarray, offset: int, shape: Sequence[int], strides: Sequence[int], *_unused: Any
) -> np.ndarray:
    """Return a tensor as a view of a flat array, in place of PyTorch's function of this name.

    PyTorch counts `offset` and `strides` in elements, and NumPy in bytes. NumPy refuses a view that
    reaches outside its buffer.
    """
    return np.ndarray(
        shape,
        storage.dtype,
        buffer=storage.view(np.uint8).data,
        offset=offset * storage.itemsize,
        strides=[stride * storage.itemsize for stride in strides],
    )


class _TensorUnpickler(pickle.Unpickler):
    """An unpickler that builds NumPy arrays in place of PyTorch's tensors, and nothing else.

    It adds an array of zeros to `storages` for each storage that the pickle names. The caller
    fills those in, and so fills the tensors, which are views of them.
    """

    def __init__(self, file: IO[bytes], path: Path, storages: dict[str, np.ndarray]) -> None:
        """Read from `file`. Its `path` is for error messages, and for its size."""
        super().__init__(file)
        self.path = path
        self.storages = storages

    def find_class(self, module: str, name: str) -> Any:
        """Return the stand-in for a class or function that the pickle names, or refuse it.

        The stand-in for a storage class is its key in `_STORAGE_DTYPES`.
        """
        storage_type = name.removesuffix("Storage")
        if module == "torch" and storage_type in _STORAGE_DTYPES:
            return storage_type
        # A pickle can set attributes on what it gets, so it gets new lambdas and not our own code.
        stand_ins: dict[str, Callable[..., Any]] = {
            "collections.OrderedDict": lambda *args: _StateDict(*args),
            "torch._utils._rebuild_tensor": lambda *args: _rebuild_tensor(*args),
            "torch._utils._rebuild_tensor_v2": lambda *args: _rebuild_tensor(*args),
            "torch._utils._rebuild_parameter": lambda tensor, *_unused: tensor,
        }
        full_name = f"{module}.{name}"
        if full_name not in stand_ins:
            raise WelError(
                f"{self.path} would run {full_name[:80]}, so it is not opened. If you trust it,"
                " save the model with transformers' save_pretrained, and set encoder.name to that"
                " folder."
            )
        return stand_ins[full_name]

    def persistent_load(self, storage_id: Any) -> np.ndarray:
        """Return the array for a storage that the pickle refers to, allocating it the first time.

        Its bytes come later in the file. The storages together may not be larger than the file.
        """
        _tag, storage_type, key, _device, element_count = storage_id[:5]
        if key not in self.storages:
            dtype = np.dtype(_STORAGE_DTYPES[storage_type])
            allocated_bytes = sum(storage.nbytes for storage in self.storages.values())
            if allocated_bytes + element_count * dtype.itemsize > self.path.stat().st_size:
                raise ValueError("it is shorter than its tensors")
            self.storages[key] = np.zeros(element_count, dtype)
        return self.storages[key]


def read_pickled(path: Path) -> dict[str, np.ndarray]:
    """Read the tensors in a file that `torch.save` wrote, by name.

    Args:
        path: The file, in PyTorch's zipped format or in the one before it.

    Raises:
        WelError: If the file names a function that tensors do not need.
    """
    with path.open("rb") as file:
        if file.peek(2).startswith(_ZIP_SIGNATURE):
            state_dict = _read_zipped_format(file, path)
        else:
            state_dict = _read_legacy_format(file, path)
    return {name: value for name, value in state_dict.items() if isinstance(value, np.ndarray)}


def _read_zipped_format(file: IO[bytes], path: Path) -> dict[str, Any]:
    """Read a PyTorch state dict from a zip archive of one pickle and a file per storage."""
    archive = zipfile.ZipFile(file)
    root_folder = archive.namelist()[0].partition("/")[0]
    storages: dict[str, np.ndarray] = {}
    state_dict = _TensorUnpickler(archive.open(f"{root_folder}/data.pkl"), path, storages).load()
    for key, storage in storages.items():
        _fill_storage(storage, archive.open(f"{root_folder}/data/{key}"))
    return state_dict


def _read_legacy_format(file: IO[bytes], path: Path) -> dict[str, Any]:
    """Read a PyTorch state dict from five pickles in a row, followed by the storages' bytes."""
    storages: dict[str, np.ndarray] = {}
    pickles = [_TensorUnpickler(file, path, storages).load() for _ in range(5)]
    _magic_number, _version, _system, state_dict, storage_keys = pickles
    for key in storage_keys:
        file.read(8)  # Skip the storage's length, which the pickle has given already.
        _fill_storage(storages[key], file)
    return state_dict


def _fill_storage(storage: np.ndarray, file: Any) -> None:
    """Overwrite an array with the next bytes of a binary file, which must have enough of them."""
    bytes_read = file.readinto(storage.view(np.uint8).data)
    if bytes_read != storage.nbytes:
        raise ValueError("it is cut short")
