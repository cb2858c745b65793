"""Progress on stderr, shown when the `wel_jax` logger is at INFO, as the command sets it."""

import contextlib
import logging
import sys
import time
from collections.abc import Iterator

from tqdm import tqdm

log = logging.getLogger(__name__)

_FORMAT = "{desc} {percentage:3.0f}%|{bar:24}| {elapsed} spent, {remaining} left"
_LINE_EVERY = 15


class Bar:
    """A bar on a terminal, and a line now and then in a log file."""

    def __init__(self, label: str, total: float) -> None:
        self._label, self._total, self._done = label, total, 0.0
        self._started = self._shown = time.monotonic()
        live = sys.stderr.isatty() and log.isEnabledFor(logging.INFO) and total > 0
        self._bar = tqdm(
            desc=label,
            total=total,
            bar_format=_FORMAT,
            smoothing=0.05,
            miniters=0,
            leave=False,
            disable=not live,
        )

    def advance(self, amount: float = 1) -> None:
        amount = min(amount, max(0, self._total - self._done))
        self._done += amount
        self._bar.update(amount)
        if self._bar.disable and (now := time.monotonic()) - self._shown > _LINE_EVERY:
            self._shown, spent = now, now - self._started
            log.info(
                "%s",
                tqdm.format_meter(
                    self._done, self._total, spent, prefix=self._label, bar_format=_FORMAT
                ),
            )

    def skip(self, amount: float) -> None:
        """Leave out work that was done earlier, so that it does not flatter the time left."""
        self._total = self._bar.total = max(self._done + 1e-9, self._total - amount)

    def close(self) -> None:
        self._bar.close()


@contextlib.contextmanager
def progress_bar(label: str, total: float) -> Iterator[Bar]:
    with contextlib.closing(Bar(label, total)) as bar:
        yield bar
