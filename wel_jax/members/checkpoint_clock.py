"""When a training's progress is due to be saved."""

import time

import jax

from wel_jax.runtime import hosts

_SHARE_AT_AN_EPOCHS_END = 0.1
"""An epoch's end is saved once this share of the interval has passed. On a GPU a short epoch takes
less time than its checkpoint would."""
_STEPS_BETWEEN_HOSTS_CLOCKS = 20


class CheckpointClock:
    """Measures the time since the last checkpoint. Hosts must agree, so they all ask the first.

    Args:
        minutes: The longest time between two checkpoints.
    """

    def __init__(self, minutes: float) -> None:
        """Start the clock."""
        self._interval = 60 * minutes
        self.restart()

    def restart(self) -> None:
        """Note that a checkpoint has just been saved."""
        self._last_save = time.monotonic()

    def is_due_after_step(self, steps_taken: int) -> bool:
        """Tell whether to save within an epoch. Several hosts ask only now and then."""
        if jax.process_count() > 1 and steps_taken % _STEPS_BETWEEN_HOSTS_CLOCKS:
            return False
        return self._has_passed(self._interval)

    def is_due_after_epoch(self) -> bool:
        """Tell whether to save at an epoch's end."""
        return self._has_passed(_SHARE_AT_AN_EPOCHS_END * self._interval)

    def _has_passed(self, seconds: float) -> bool:
        """Tell whether the last checkpoint is at least so old."""
        return hosts.on_leader(lambda: time.monotonic() - self._last_save >= seconds)
