"""Telling whether a user's function or files are still the ones that made some saved work."""

import functools
import hashlib
import inspect
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend import core

from wel_jax.errors import Fault, function_name


def of_files(paths: Iterable[Path]) -> int:
    """A checksum of the files' content, in the order given."""
    checksum = 0
    for path in paths:
        with path.open("rb") as file:
            while chunk := file.read(2**22):
                checksum = zlib.crc32(chunk, checksum)
    return checksum


def of_arrays(*arrays: np.ndarray) -> int:
    """A checksum of arrays, to the precision on which machines agree."""
    return zlib.crc32(b"".join(np.asarray(x, float).round(4).tobytes() for x in arrays))


def of_function(
    function: Callable[..., Any], traced: Callable[..., Any], *sample: Any, finite: str = ""
) -> Any:
    """What a function computes, as JSON.

    Args:
        function: The user's function.
        traced: A new function that calls it, and gives an array. JAX remembers what it traced
            of any older one, with the constants of that time.
        sample: Arguments for `traced`.
        finite: If the result must be finite, the words for where it was not.
    """
    with jax.default_matmul_precision("highest"):
        program, values = of_program(traced, *sample), np.asarray(jax.jit(traced)(*sample), float)
    if (broken := ~np.isfinite(values)).any() and finite:
        raise Fault(f"gives {values[broken][0]} {finite}")
    first = np.nan_to_num(values.ravel()[:32]).tolist()
    return {
        "source": _source(function),
        "jax": jax.__version__,
        "program": program,
        "values": first,
    }


def of_program(traced: Callable[..., Any], *sample: Any) -> str:
    """A hash of the operations and the constants that a function traces to."""
    program = jax.make_jaxpr(traced)(*sample)
    digest = hashlib.sha256(re.sub(r" at 0x\w+|name=\S+", "", str(program)).encode())
    for constant in _constants(program):
        if jax.dtypes.issubdtype(jax.typeof(constant).dtype, jax.dtypes.prng_key):
            constant = jax.random.key_data(constant)
        digest.update(np.asarray(constant).tobytes())
    return digest.hexdigest()[:16]


def same_function(old: Mapping[str, Any] | str, new: Mapping[str, Any]) -> bool:
    """Compare two results of `of_function`. The earliest folders recorded only the source."""
    if isinstance(old, str):
        return old == new["source"]
    # Another JAX writes the same computation another way, and then only the values can tell.
    if old["jax"] == new["jax"] and old["program"] != new["program"]:
        return False
    return np.allclose(old["values"], new["values"], rtol=1e-3, atol=1e-5)


def _constants(part: Any) -> Iterator[Any]:
    """The arrays in a program and in those that it calls, which its text leaves out."""
    if isinstance(part, tuple | list):
        for inner in part:
            yield from _constants(inner)
    elif isinstance(part, core.Literal):
        yield part.val
    elif hasattr(part, "eqns"):
        yield from getattr(part, "consts", ())
        for equation in part.eqns:
            yield from _constants([*equation.invars, *equation.params.values()])


def _source(function: Any) -> str:
    if type(function) is functools.partial and not (function.args or function.keywords):
        function = function.func
    name = "partial" if type(function) is functools.partial else function_name(function)
    if (getattr(function, "__module__", "") or "").startswith("optax"):
        return name
    try:
        source = inspect.getsource(function)
    except (OSError, TypeError):
        source = re.sub(r" at 0x\w+", "", repr(function))
    return f"{name}#{hashlib.sha256(source.encode()).hexdigest()[:8]}"
