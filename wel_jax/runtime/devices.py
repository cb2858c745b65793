"""Describing the devices that JAX has found."""

import logging
import os
import sys

import jax

from wel_jax.errors import WelError

log = logging.getLogger(__name__)


def announce(require_accelerator: bool) -> None:
    """Log which devices are used.

    Args:
        require_accelerator: Whether to refuse to fall back to the CPU.

    Raises:
        WelError: If an accelerator is required, and JAX sees none.
    """
    if require_accelerator and jax.default_backend() == "cpu":
        raise WelError(
            "require_accelerator is set, and JAX sees only the CPU. Install the cuda or tpu extra"
            " (pip install '.[cuda]'), or pass --config.require_accelerator=False."
        )
    on_hosts = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    log.info("Devices: %s%s", describe(), on_hosts)


def describe() -> str:
    """Return the devices in words, as in `4 x NVIDIA A100` or `1 x cpu (8 cores)`."""
    kind = jax.devices()[0].device_kind
    description = f"{jax.device_count()} x {kind}"
    if kind == "cpu":
        description += f" ({cores()} cores)"
    return description


def cores() -> int:
    """Return how many CPU cores this process may use."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
