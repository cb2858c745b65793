"""The number format and the attention kernel that suit the device."""

import functools
import logging
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from wel_jax.errors import first_line
from wel_jax.members.encoder import attend

log = logging.getLogger(__name__)


def compute_type(precision: str) -> Any:
    """`auto` is bfloat16 on the devices that multiply it natively, and else float32."""
    if precision == "auto":
        precision = "bfloat16" if _gains_from_half() else "float32"
    return jnp.dtype(precision)


def _gains_from_half() -> bool:
    """TPUs, GPUs from Ampere on, and CPUs with AVX-512 BF16, as Linux lists their features."""
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        features = Path("/proc/cpuinfo")
        return features.exists() and "avx512_bf16" in features.read_text().split()
    capability = str(getattr(device, "compute_capability", "0")).partition(".")[0]
    return device.platform == "tpu" or (capability.isdigit() and int(capability) >= 8)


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
