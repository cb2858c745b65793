"""Telling a user's functions apart by their code, where two of them have the same name."""

import functools
import hashlib
import inspect
import sys
import sysconfig
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from wel_jax.config.own_parts import Part
from wel_jax.config.values import Values

_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def describe_parts(values: Values) -> dict[str, str]:
    """Return `name#hash` for each of the user's functions among a config's values, by key.

    The hash covers the function's source, and that of the helpers and the constants that it uses.
    """
    described = {}
    for key, value in values.items():
        if isinstance(value, Part):
            content = "\n".join(_content(value.func, visited=[]))
            digest = hashlib.sha256(content.encode(errors="replace")).hexdigest()
            described[key] = f"{value.__name__}#{digest[:8]}"
    return described


def _content(value: Any, visited: list[Any]) -> Iterator[str]:
    """Yield texts that change if a value does, following what it refers to."""
    if isinstance(value, int | float | str | None):
        yield repr(value)
    elif hasattr(value, "__array__") and not isinstance(value, type):
        yield repr(np.asarray(value).tolist())
    elif not any(value is earlier for earlier in visited):
        visited.append(value)
        yield _own_text(value)
        for referred in _referred_to(value):
            yield from _content(referred, visited)


def _own_text(value: Any) -> str:
    """Return the source of a user's function, and the name of anything else."""
    if not _is_users_function(value):
        return str(getattr(value, "__name__", type(value).__name__))
    try:
        return inspect.getsource(value)
    except OSError:  # It was typed at a prompt.
        return value.__code__.co_code.hex()


def _referred_to(value: Any) -> list[Any]:
    """Return the helpers, the arguments, the methods or the entries on which a value depends."""
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, tuple | list):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, type):
        own_attributes = vars(value).items()
        return [each for name, each in own_attributes if name == "__call__" or name[0] != "_"]
    if hasattr(value, "__wrapped__"):  # As by `jax.jit`, or by Flax.
        return [value.__wrapped__]
    if _is_users_function(value):
        return _used_by(value)
    if isinstance(value, types.SimpleNamespace) or _is_users_module(type(value).__module__):
        return [type(value), getattr(value, "__dict__", None)]
    return []


def _used_by(function: types.FunctionType) -> list[Any]:
    """Return a function's defaults, and what its names stand for, within the user's modules too."""
    names = list(_names_in(function.__code__))
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    for module in [each for each in used if inspect.ismodule(each)]:
        if _is_users_module(module.__name__):
            used += [vars(module)[name] for name in names if name in vars(module)]
    enclosed = inspect.getclosurevars(function).nonlocals
    return [function.__defaults__, function.__kwdefaults__, enclosed, *used]


def _is_users_module(name: str) -> bool:
    """Tell whether the module of this name is a config or a notebook, or a file of the user's."""
    if name not in sys.modules or name == "__main__":
        return True
    path = getattr(sys.modules[name], "__file__", None)
    return bool(path) and not (name.startswith("wel_jax") or str(path).startswith(_LIBRARY_FOLDERS))


def _is_users_function(value: Any) -> bool:
    """Tell whether a value is a Python function that belongs to no installed library."""
    if not inspect.isfunction(value) or hasattr(value, "__wrapped__"):
        return False
    is_ours = (value.__module__ or "").startswith("wel_jax.")
    return not is_ours and not value.__code__.co_filename.startswith(_LIBRARY_FOLDERS)


def _names_in(code: types.CodeType) -> Iterator[str]:
    """Yield the global names that some code may use, with those of the functions within it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)
