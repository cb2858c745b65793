"""The number format and the attention kernel that suit the device."""

import functools
import logging
from typing import Any

import jax
import jax.numpy as jnp

from wel_jax.errors import first_line
from wel_jax.members.encoder import attend

log = logging.getLogger(__name__)


def compute_type(precision: str) -> Any:
    """bfloat16 on TPUs and on GPUs from Ampere on, which multiply it natively."""
    if precision == "auto":
        device = jax.local_devices()[0]
        capability = str(getattr(device, "compute_capability", "0")).partition(".")[0]
        native = device.platform == "tpu" or (capability.isdigit() and int(capability) >= 8)
        precision = "bfloat16" if native else "float32"
    return jnp.dtype(precision)


@functools.cache
def fuses_attention(choice: str, dtype: Any, width: int, head_size: int) -> bool:
    """Whether to use the fused kernel. cuDNN takes only some shapes, so `auto` tries it out."""
    if choice != "auto" or jax.default_backend() == "cpu":
        return choice == "fused"
    x, mask = jnp.ones((2, width, 2, head_size), dtype), jnp.ones((2, width, width), bool)
    try:
        jax.jit(jax.grad(lambda x: attend(x, x, x, mask, True).sum()))(x).block_until_ready()
    except Exception as error:  # Each unsupported case raises a type of its own.
        log.info("Fused attention is off: %s.", first_line(error))
        return False
    return True
