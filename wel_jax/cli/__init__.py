"""The `wel` command: arguments in, exit status out."""

import importlib
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from wel_jax.cli.arguments import parse
from wel_jax.errors import WelError
from wel_jax.report import escape

__all__ = ["main"]


class _Messages(logging.Handler):
    """Progress and warnings on stderr, clear of any progress bar."""

    last = ""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        # Every member of a group would say the same about the same texts.
        if (message := prefix + escape.terminal(record.getMessage())) != self.last:
            tqdm.write(message, file=sys.stderr)
        self.last = message


def execute(argv: Sequence[str]) -> int:
    """Run one command, and give its exit status."""
    logger = logging.getLogger("wel_jax")
    handler, level = _Messages(), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        args = parse(argv)
        # Each command imports what it needs, so that `inspect` and `--help` never load JAX.
        importlib.import_module(f"wel_jax.cli.{args.command}").main(args)
        sys.stdout.flush()
    except WelError as error:
        print(f"error: {escape.terminal(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as stop:
        print("\nStopped. Finished work is kept, and the same command goes on.", file=sys.stderr)
        return 128 + (stop.args[0] if stop.args else signal.SIGINT)
    except BrokenPipeError:  # As in `wel predict ... | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        print(
            f"error: {escape.terminal(str(error))}. Check the path and the disk.", file=sys.stderr
        )
        return 2
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = True
    return 0


def _stop(number: int, frame: object) -> NoReturn:
    raise KeyboardInterrupt(number)


def _unraisable(event: "sys.UnraisableHookArgs") -> None:
    # When one read of a damaged checkpoint fails, the others finish after Orbax stopped waiting.
    if str(event.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(event)


def main(argv: Sequence[str] | None = None) -> NoReturn:
    signal.signal(signal.SIGTERM, _stop)
    sys.unraisablehook = _unraisable
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    sys.exit(execute(sys.argv[1:] if argv is None else argv))
