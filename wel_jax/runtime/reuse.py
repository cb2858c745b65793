"""Doing a slow step once for all the runs of a sweep. Outside a sweep, nothing is kept."""

import contextlib
import contextvars
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

Result = TypeVar("Result")

_results: contextvars.ContextVar[dict[str, dict[Hashable, Any]] | None] = contextvars.ContextVar(
    "results", default=None
)


@contextlib.contextmanager
def reusing() -> Iterator[None]:
    """Let `reused` keep results for the length of the block."""
    token = _results.set(defaultdict(dict))
    try:
        yield
    finally:
        _results.reset(token)


def reused(step: str, key: Hashable, compute: Callable[[], Result], keep: int = 2) -> Result:
    """Return `compute()`, or within `reusing` the result that it gave for an equal key.

    Args:
        step: A name for this kind of work.
        key: All that the result depends on.
        compute: Does the work.
        keep: How many results of this step to keep, so that memory does not grow with the sweep.
    """
    results = _results.get()
    if results is None:
        return compute()
    kept = results[step]
    result = kept.pop(key) if key in kept else compute()
    kept[key] = result  # The one that was used last is the last to be dropped.
    while len(kept) > keep:
        del kept[next(iter(kept))]
    return result
