"""The `wel` command: arguments in, exit status out."""

import gc
import sys
from collections.abc import Sequence
from typing import NoReturn

from wel_jax.cli import signals

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> NoReturn:
    """Run the command that the arguments name, and exit with its status."""
    signals.listen()
    # Imports and tracing make millions of lasting objects, and searching them for garbage every
    # 700, as Python does, is a third of a command's start.
    gc.set_threshold(100_000)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    signals.finish(execute(sys.argv[1:] if argv is None else argv))


def execute(argv: Sequence[str]) -> int:
    """Run one command, and give its exit status."""
    from wel_jax.cli.dispatch import dispatch  # Not before Ctrl-C is taken care of.

    return dispatch(argv)
