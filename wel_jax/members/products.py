"""A matrix product in bfloat16, laid out as the CPU's fast kernels need it."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental.layout import Layout, with_layout_constraint


def _multiply(pattern: str, a: Array, b: Array) -> Array:
    # XLA's CPU kernels for bfloat16 read rows and give float32. Left to itself, XLA folds a
    # transpose into the product, which then runs in float32 or not at all.
    a, b = (with_layout_constraint(x, Layout((0, 1))) for x in (a, b))
    return jnp.einsum(pattern, a, b, preferred_element_type=jnp.float32)


@jax.custom_vjp
def half_product(x: Array, kernel: Array) -> Array:
    """`x @ kernel`, from and to float32, with it and its gradients multiplied in bfloat16."""
    return _forward(x, kernel)[0]


def _forward(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    halves = x.astype(jnp.bfloat16), kernel.astype(jnp.bfloat16)
    return _multiply("ti,io->to", *halves), halves


def _backward(halves: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    (x, kernel), gradient = halves, gradient.astype(jnp.bfloat16)
    return _multiply("to,io->ti", gradient, kernel), _multiply("it,to->io", x.T, gradient)


half_product.defvjp(_forward, _backward)
