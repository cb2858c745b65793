"""The number format that suits the device, and products that really are in that format."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental.layout import Layout, with_layout_constraint

# The major versions of NVIDIA's compute capability.
_VOLTA_AND_TURING = 7
_AMPERE = 8


def compute_type(precision: str) -> Any:
    """Return the dtype that a config's precision stands for.

    Args:
        precision: A dtype's name, or `auto` for the fastest on this process's device.
    """
    return jnp.dtype(_fastest_on(jax.local_devices()[0]) if precision == "auto" else precision)


def _fastest_on(device: Any) -> str:
    """Return the name of the fastest number format that a JAX device can train in.

    That is bfloat16 on TPUs, on GPUs from Ampere on, and on CPUs for which Linux lists the feature
    AVX-512 BF16. The V100 and the T4 lack it, but are fast in float16.
    """
    if device.platform == "tpu":
        return "bfloat16"
    if device.platform == "cpu":
        cpu_info = Path("/proc/cpuinfo")
        has_bfloat16 = cpu_info.exists() and "avx512_bf16" in cpu_info.read_text().split()
        return "bfloat16" if has_bfloat16 else "float32"
    capability = str(getattr(device, "compute_capability", "0"))  # Such as "8.6".
    major_version = capability.partition(".")[0]
    generation = int(major_version) if major_version.isdigit() else 0
    if generation >= _AMPERE:
        return "bfloat16"
    return "float16" if generation == _VOLTA_AND_TURING else "float32"


def exact_if_float32(dtype: Any) -> AbstractContextManager[Any]:
    """Return a context in which float32 matrix products are computed in full precision.

    Without it, float32 means TF32 on a GPU and bfloat16 on a TPU.

    Args:
        dtype: The format that was asked for. Any but float32 gets the device's default precision.
    """
    return jax.default_matmul_precision("highest" if dtype == jnp.float32 else "default")


@jax.custom_vjp
def half_product(inputs: Array, kernel: Array) -> Array:
    """Compute `inputs @ kernel` on a CPU, multiplying in bfloat16 for it and for its gradients.

    Args:
        inputs: [tokens, inputs], in float32.
        kernel: [inputs, outputs], in float32.

    Returns:
        [tokens, outputs], in float32.
    """
    product, _ = _half_product_forward(inputs, kernel)
    return product


def _row_major_einsum(pattern: str, left: Array, right: Array) -> Array:
    """Multiply two bfloat16 matrices into float32, with both laid out row by row in memory.

    XLA's CPU kernels for bfloat16 read rows and give float32. Left to itself, XLA folds a
    transpose into the product, which then runs in float32 or not at all.
    """
    row_major = Layout((0, 1))
    left = with_layout_constraint(left, row_major)
    right = with_layout_constraint(right, row_major)
    return jnp.einsum(pattern, left, right, preferred_element_type=jnp.float32)


def _half_product_forward(inputs: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    """Return `inputs @ kernel` computed in bfloat16, and the rounded factors for the gradient."""
    inputs = inputs.astype(jnp.bfloat16)
    kernel = kernel.astype(jnp.bfloat16)
    product = _row_major_einsum("ti,io->to", inputs, kernel)
    return product, (inputs, kernel)


def _half_product_backward(
    factors: tuple[Array, Array], output_gradient: Array
) -> tuple[Array, Array]:
    """Return the gradients of `inputs @ kernel` for both factors, multiplying in bfloat16.

    In the patterns, `t` is tokens, `i` is input features and `o` is output features.
    """
    inputs, kernel = factors
    output_gradient = output_gradient.astype(jnp.bfloat16)
    inputs_gradient = _row_major_einsum("to,io->ti", output_gradient, kernel)
    kernel_gradient = _row_major_einsum("it,to->io", inputs.T, output_gradient)
    return inputs_gradient, kernel_gradient


half_product.defvjp(_half_product_forward, _half_product_backward)
