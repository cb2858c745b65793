"""Progress bars on stderr, shown when the `wel_jax` logger is at INFO, as the command sets it."""

import contextlib
import logging
import sys
from collections.abc import Iterator

from tqdm import tqdm


class Bar:
    def __init__(self, bar: tqdm) -> None:
        self._bar = bar

    def advance(self, amount: float = 1) -> None:
        if not self._bar.disable:
            self._bar.update(min(amount, max(0, self._bar.total - self._bar.n)))

    def skip(self, amount: float) -> None:
        """Leave out work that was done earlier, so that it does not flatter the time left."""
        if not self._bar.disable:
            self._bar.total = max(self._bar.n + 1e-9, self._bar.total - amount)


@contextlib.contextmanager
def progress_bar(label: str, total: float) -> Iterator[Bar]:
    terminal = sys.stderr.isatty()
    with tqdm(
        desc=label,
        total=total,
        bar_format="{desc} {percentage:3.0f}%|{bar:24}| {elapsed} spent, {remaining} left",
        mininterval=0.2 if terminal else 15,
        maxinterval=60,
        miniters=0,
        smoothing=0.05,
        delay=1,
        disable=not total or not logging.getLogger("wel_jax").isEnabledFor(logging.INFO),
    ) as bar:
        yield Bar(bar)
