"""Doing what touches a folder on the first host alone. It imports no JAX on a single host."""

import contextvars
import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_is_alone = contextvars.ContextVar("is_alone", default=False)
"""Whether the first host is within such a call already, while the others wait for it."""


def leader_only(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make a function run on the first host alone, and give its result or its error to every host.

    A shared file system may show a file to some hosts late, so only one looks at a folder. Every
    host must call the function. It may itself call others that are marked in this way.
    """

    @functools.wraps(function)
    def on_first_host(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if _is_alone.get() or not _has_several_hosts():
            return function(*args, **kwargs)
        from wel_jax.runtime import hosts

        token = _is_alone.set(True)
        try:
            return hosts.on_leader(lambda: function(*args, **kwargs))
        finally:
            _is_alone.reset(token)

    return on_first_host


def _has_several_hosts() -> bool:
    """Return whether this process has joined others, which it cannot have done without JAX."""
    jax = sys.modules.get("jax")
    return jax is not None and jax.distributed.is_initialized()
