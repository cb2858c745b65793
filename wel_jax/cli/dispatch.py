"""Running a command, and turning what goes wrong into one message."""

import contextlib
import importlib
import logging
import os
import re
import signal
import sys
from collections.abc import Iterator, Sequence

from wel_jax.cli import signals
from wel_jax.cli.arguments import parse
from wel_jax.errors import WelError, first_line
from wel_jax.report import escape

_ERROR_STATUS = 2
_BROKEN_PIPE_STATUS = 141  # What a shell reports for a process that SIGPIPE ended.
# The names of the libraries through which JAX's hosts talk, as their errors give them.
_LOST_HOST_ERROR = re.compile("Gloo|NCCL|[Cc]oordination service")


class _StderrHandler(logging.Handler):
    """A log handler that prints progress and warnings on stderr, clear of any progress bar."""

    last_message = ""

    def emit(self, record: logging.LogRecord) -> None:
        """Print a record's message, unless it repeats the one before."""
        from tqdm import tqdm

        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        message = prefix + escape.terminal(record.getMessage())
        # Every member of a group would say the same about the same texts.
        if message != self.last_message:
            tqdm.write(message, file=sys.stderr)
        self.last_message = message


def dispatch(argv: Sequence[str]) -> int:
    """Parse and run one command, and return its exit status.

    Args:
        argv: The words after `wel`.
    """
    with _logging_to_stderr():
        try:
            args = parse(argv)
            # Each command imports what it needs, so that `inspect` and `--help` never load JAX.
            command = importlib.import_module(f"wel_jax.cli.{args.command}")
            command.main(args)
            sys.stdout.flush()
        except (Exception, KeyboardInterrupt) as error:
            return _report_failure(error)
    return 0


@contextlib.contextmanager
def _logging_to_stderr() -> Iterator[None]:
    """Send the package's log to stderr alone, from the level INFO up, while the block runs."""
    logger = logging.getLogger("wel_jax")
    previous_level = logger.level
    handler = _StderrHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
        logger.propagate = True


def _report_failure(error: BaseException) -> int:
    """Tell the user why a command ended early, and return its exit status.

    An error of no expected kind is a bug, and is raised again so that its traceback shows.
    """
    if signals.received or isinstance(error, KeyboardInterrupt):
        signals.say_stopped()
        first_signal = signals.received[0] if signals.received else signal.SIGINT
        return signals.exit_status(first_signal)
    if isinstance(error, BrokenPipeError):  # As in `wel predict ... | head`.
        # Python flushes stdout at exit, which would fail again.
        null_device = os.open(os.devnull, os.O_WRONLY)
        os.dup2(null_device, sys.stdout.fileno())
        return _BROKEN_PIPE_STATUS

    if isinstance(error, OSError):
        message = f"{error}. Check the path and the disk."
    elif isinstance(error, WelError):
        message = str(error)
    elif _LOST_HOST_ERROR.search(str(error)):
        message = f"lost another host ({first_line(error)[:100]}). Run the same command to resume."
    else:
        raise error
    print(f"error: {escape.terminal(message)}", file=sys.stderr)
    return _ERROR_STATUS
