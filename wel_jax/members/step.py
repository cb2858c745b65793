"""One step of training: the loss, its gradients, and the compiled program."""

from collections.abc import Callable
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
    """Return one member's loss on a batch: the weighted sum of its items' losses."""
    logits: Any = encoder.apply({"params": params}, batch.tokens, batch.seeds)
    logits_by_slot = logits.reshape(-1, logits.shape[-1])
    labels_by_slot = batch.labels.reshape(-1, batch.labels.shape[-1])
    with jax.default_matmul_precision("highest"):
        losses = item_losses(encoder, plan.loss, logits_by_slot, labels_by_slot)
        return losses @ batch.weights.ravel()


def item_losses(
    encoder: Encoder, loss: Callable[[Array, Array], Array], logits: Array, labels: Array
) -> Array:
    """Return each item's loss: the mean over the task's questions, plus any further questions'.

    Further questions are the `--also` columns. Their loss is cross-entropy, and their labels
    already carry their weights.

    Args:
        encoder: Says which task the first columns are for, and how wide each further question is.
        loss: Maps one question's [items, answers] logits and labels to [items].
        logits: [items, classes], followed by the columns of the further questions.
        labels: The shares to learn, in the same columns.
    """
    task = encoder.task
    assert task is not None
    boundaries = list(accumulate([encoder.classes, *encoder.also]))[:-1]
    outputs, *further_logits = jnp.split(logits, boundaries, axis=1)
    shares, *further_labels = jnp.split(labels, boundaries, axis=1)
    answer_logits = task.answer_logits(outputs)
    distributions = task.distributions(shares)
    if len(task.questions) == 1:
        losses = loss(answer_logits[:, 0], distributions[:, 0])
    else:
        losses = jax.vmap(loss, in_axes=1)(answer_logits, distributions).mean(0)
    for question_logits, question_labels in zip(further_logits, further_labels):
        losses = losses + optax.softmax_cross_entropy(question_logits, question_labels)
    return losses


def gradients(
    encoder: Encoder, plan: TrainPlan, params: Params, batch: TrainBatch
) -> tuple[Array, Params, Array]:
    """Return one member's loss, its gradients and the batch's total weight.

    All three are summed over the pieces of `plan.accumulate`, and over the devices that share the
    batch's rows.
    """
    loss_and_gradients = jax.value_and_grad(partial(batch_loss, encoder, plan))

    def of_piece(piece: TrainBatch) -> tuple[Array, Params, Array]:
        """Return the loss, the gradients and the total weight of some of the batch's rows."""
        loss, grads = loss_and_gradients(params, piece)
        return loss, grads, piece.weights.sum()

    def add_piece(sums: Any, piece: TrainBatch) -> tuple[Any, None]:
        """Add one piece's results to the sums so far, as a step of `jax.lax.scan`."""
        return optax.tree.add(sums, of_piece(piece)), None

    def in_pieces(array: Array) -> Array:
        """Cut a [rows, ...] array into [pieces, rows per piece, ...]."""
        return array.reshape(plan.accumulate, -1, *array.shape[1:])

    if plan.accumulate == 1:
        sums = of_piece(batch)
    else:
        zeros = jnp.zeros(()), optax.tree.zeros_like(params), jnp.zeros(())
        sums, _ = jax.lax.scan(add_piece, zeros, jax.tree.map(in_pieces, batch))
    return jax.lax.psum(sums, "rows") if jax.lax.axis_size("rows") > 1 else sums


@lru_cache(maxsize=8)
def make_train_step(
    encoder: Encoder,
    plan: TrainPlan,
    mesh: Mesh,
    some_wait: bool,
    distinct_settings: tuple[Hyperparameters, ...],
) -> Callable[[TrainState, TrainBatch, Any], tuple[TrainState, Array]]:
    """Compile the step of members who train together.

    Args:
        encoder: The model.
        plan: The loss and the optimiser.
        mesh: The devices, by member and by row.
        some_wait: Whether some members have fewer steps in an epoch, and must wait for the others.
        distinct_settings: The members' distinct settings as Python numbers, if the optimiser is a
            user's, since optax's schedules take no others. It is empty for the built-in one.

    Returns:
        A function of the members' stacked state, which it overwrites, of their batches, and of
        each one's `Hyperparameters` or its index in `distinct_settings`. It gives their new state
        and losses.
    """
    differentiate = _compile_gradients(encoder, plan, mesh)

    def update(state: TrainState, grads: Params, loss: Array, weight: Any, hyper: Any) -> Any:
        """Apply one member's gradients, and return its new state."""
        if distinct_settings:
            branches = [
                partial(optimisers.apply_gradients, plan, settings)
                for settings in distinct_settings
            ]
            params, opt_state = jax.lax.switch(hyper, branches, *state, grads, loss)
        else:
            params, opt_state = optimisers.apply_gradients(plan, hyper, *state, grads, loss)
        updated = TrainState(params, opt_state)
        # A member whose batch weighs 0 is waiting, while others end a longer epoch.
        return optax.tree.where(weight > 0, updated, state) if some_wait else updated

    # On a CPU, compiling the update apart from the gradients makes a step a tenth faster. So does
    # leaving out the choice between the old and the new state when no member waits.
    update_members = jax.jit(jax.vmap(update), donate_argnums=0)

    def train_step(state: TrainState, batch: TrainBatch, hyper: Any) -> tuple[TrainState, Array]:
        """Take one step for all members, and return their new state and [members] losses."""
        loss, grads, weight = differentiate(state.params, batch)
        return update_members(state, grads, loss, weight, hyper), loss

    return train_step


@lru_cache(maxsize=8)
def _compile_gradients(encoder: Encoder, plan: TrainPlan, mesh: Mesh) -> Any:
    """Compile `gradients` for stacked parameters and batches that are spread over a mesh."""
    for_all_members = over_members(partial(gradients, encoder, plan))
    sharded = jax.shard_map(
        for_all_members,
        mesh=mesh,
        in_specs=(BY_MEMBER, BY_MEMBER_AND_ROW),
        out_specs=BY_MEMBER,
        check_vma=False,
    )
    return jax.jit(sharded)
