"""Progress on stderr, shown when the `wel_jax` logger is at INFO, as the command sets it."""

import logging
import sys
from typing import Any

from tqdm import tqdm

log = logging.getLogger(__name__)

_BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar:24}| {elapsed} spent, {remaining} left"
_SECONDS_BETWEEN_LOG_LINES = 15


class _LogWriter:
    """A stand-in for a file, through which tqdm writes to the log."""

    def write(self, text: str) -> None:
        """Log the text as one line at INFO, unless it is blank."""
        line = text.strip()
        if line:
            log.info("%s", line)


def progress_bar(label: str, total: float, done: float = 0) -> tqdm:
    """Create a progress bar, which logs a line every 15 seconds if stderr is not a terminal.

    It shows nothing if logging is quieter than INFO, or if there is no work.

    Args:
        label: The words before the bar.
        total: The amount of work, in the unit that the bar's `update` is called with.
        done: How much of it is done already.
    """
    log_options: dict[str, Any] = {}
    if not sys.stderr.isatty():
        log_options = {
            "file": _LogWriter(),
            "mininterval": _SECONDS_BETWEEN_LOG_LINES,
            "delay": _SECONDS_BETWEEN_LOG_LINES,
        }
    return tqdm(
        desc=label,
        # Fractions of an epoch add up to a hair over the total, which tqdm would warn of.
        total=total * (1 + 1e-9),
        initial=done,
        disable=not log.isEnabledFor(logging.INFO) or total == 0,
        bar_format=_BAR_FORMAT,
        smoothing=0.05,
        miniters=0,
        leave=False,
        **log_options,
    )
