"""The `wel` command: arguments in, exit status out."""

import gc
import sys
from collections.abc import Sequence
from typing import NoReturn

from wel_jax.cli import signals

__all__ = ["main"]

# Imports and tracing make millions of lasting objects, and searching them for garbage every 700,
# as Python does, is a third of a command's start.
_NEW_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main(argv: Sequence[str] | None = None) -> NoReturn:
    """Set up the process, run the command that the arguments name, and exit with its status.

    Args:
        argv: The words after `wel`. By default they are those of the command line.
    """
    signals.listen()
    gc.set_threshold(_NEW_OBJECTS_BETWEEN_COLLECTIONS)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    if argv is None:
        argv = sys.argv[1:]
    status = execute(argv)
    signals.finish(status)


def execute(argv: Sequence[str]) -> int:
    """Run one command in this process, and return its exit status.

    Args:
        argv: The words after `wel`.
    """
    # Imported late, so that `main` handles Ctrl-C before any slow import begins.
    from wel_jax.cli.dispatch import dispatch

    return dispatch(argv)
