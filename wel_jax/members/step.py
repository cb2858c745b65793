"""One step of training: the loss, its gradients, and the compiled program."""

from functools import lru_cache, partial
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.sharding import Mesh

from wel_jax.config.groups import TrainPlan
from wel_jax.members import optimisers
from wel_jax.members.optimisers import Hyperparameters
from wel_jax.members.parallel import BY_MEMBER, BY_MEMBER_AND_ROW, over_members
from wel_jax.models.encoder import Encoder
from wel_jax.models.layers import Batch, Params


class TrainState(NamedTuple):
    """A member's parameters, and its optimiser's state."""

    params: Params
    opt_state: optimisers.State


class TrainBatch(NamedTuple):
    """What one step learns from. Every array starts with the batch's rows."""

    tokens: Batch
    labels: Any
    """[rows, slots, classes], and after those the weighted answers to any further questions."""
    weights: Any
    """[rows, slots]: each item's share of the loss, 0 for an empty slot."""
    seeds: Any
    """[rows], for dropout."""


def batch_loss(encoder: Encoder, plan: TrainPlan, params: Params, batch: TrainBatch) -> Array:
    """The weighted sum of the items' losses."""
    logits: Any = encoder.apply({"params": params}, batch.tokens, batch.seeds)
    logits, labels = (x.reshape(-1, x.shape[-1]) for x in (logits, batch.labels))
    with jax.default_matmul_precision("highest"):
        return item_losses(encoder, plan.loss, logits, labels) @ batch.weights.ravel()


def item_losses(encoder: Encoder, loss: Any, logits: Array, labels: Array) -> Array:
    """[items]: the mean `loss` of the run's questions, plus the further ones' cross-entropy."""
    ends = [*accumulate([encoder.classes, *encoder.also])][:-1]
    (logits, *others), (labels, *answers) = jnp.split(logits, ends, 1), jnp.split(labels, ends, 1)
    if encoder.multi_label:
        pairs = jnp.stack([0 * logits, logits], -1), jnp.stack([1 - labels, labels], -1)
        losses = jax.vmap(loss, 1)(*pairs).mean(0)
    else:
        losses = loss(logits, labels)
    return sum(map(optax.softmax_cross_entropy, others, answers), losses)


def gradients(encoder: Encoder, plan: TrainPlan, params: Params, batch: TrainBatch) -> Any:
    """One member's loss, its gradients and the batch's total weight, over all devices' rows."""

    def of_piece(piece: TrainBatch) -> Any:
        return *jax.value_and_grad(batch_loss, 2)(encoder, plan, params, piece), piece.weights.sum()

    if plan.accumulate == 1:
        sums = of_piece(batch)
    else:
        pieces = jax.tree.map(lambda x: x.reshape(plan.accumulate, -1, *x.shape[1:]), batch)
        zero = jnp.zeros(()), optax.tree.zeros_like(params), jnp.zeros(())
        sums, _ = jax.lax.scan(lambda sums, x: (optax.tree.add(sums, of_piece(x)), 0), zero, pieces)
    return jax.lax.psum(sums, "rows") if jax.lax.axis_size("rows") > 1 else sums


@lru_cache(maxsize=8)
def make_train_step(
    encoder: Encoder, plan: TrainPlan, mesh: Mesh, waits: bool, fixed: tuple[Hyperparameters, ...]
) -> Any:
    """The step for members on a mesh. It overwrites their state, and gives it and their losses.

    Its last argument has each member's `Hyperparameters`, or if some are `fixed`, an index into
    those. optax's schedules take only Python numbers, so a user's optimiser needs them fixed.
    """
    differentiate = _differentiate(encoder, plan, mesh)

    def update(state: TrainState, grads: Params, loss: Array, weight: Any, hyper: Any) -> Any:
        each = [partial(optimisers.descend, plan, own) for own in fixed or [hyper]]
        updated = TrainState(*jax.lax.switch(hyper if fixed else 0, each, *state, grads, loss))
        # At a weight of 0 a member waits, while others end a longer epoch.
        return optax.tree.where(weight > 0, updated, state) if waits else updated

    # On a CPU two programs are a tenth faster than one, and so is not asking who `waits`.
    descend = jax.jit(jax.vmap(update), donate_argnums=0)

    def train_step(state: TrainState, batch: TrainBatch, hyper: Any) -> Any:
        loss, grads, weight = differentiate(state.params, batch)
        return descend(state, grads, loss, weight, hyper), loss

    return train_step


@lru_cache(maxsize=8)
def _differentiate(encoder: Encoder, plan: TrainPlan, mesh: Mesh) -> Any:
    each, specs = over_members(partial(gradients, encoder, plan)), (BY_MEMBER, BY_MEMBER_AND_ROW)
    sharded = jax.shard_map(each, mesh=mesh, in_specs=specs, out_specs=BY_MEMBER, check_vma=False)
    return jax.jit(sharded)
