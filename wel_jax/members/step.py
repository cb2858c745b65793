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

from wel_jax.members import optimisers
from wel_jax.members.loss_check import with_params
from wel_jax.members.loss_scaling import LossScale
from wel_jax.members.optimisers import Hyperparameters, Optimiser
from wel_jax.members.parallel import BY_MEMBER, BY_MEMBER_AND_ROW, ON_EVERY_DEVICE, over_members
from wel_jax.models.adapters import adapted
from wel_jax.models.encoder import Encoder
from wel_jax.models.heads import Head
from wel_jax.models.layers import Batch, Params
from wel_jax.models.precision import exact_if_float32


class TrainState(NamedTuple):
    """A member's trained parameters, and its optimiser's state."""

    params: Params
    opt_state: optimisers.State
    loss_scale: LossScale | None = None
    """None unless it trains in float16."""


class Judges(NamedTuple):
    """The judgements in a batch, for a head that knows the annotators."""

    slots: Any
    """[rows, judgements]: the slot of the item that each is about."""
    annotator: Any
    """[rows, judgements]"""


class TrainBatch(NamedTuple):
    """What one step learns from. Every array starts with the batch's rows.

    A case is an item, or with `judges` one judgement.
    """

    tokens: Batch
    labels: Any
    """[rows, cases, classes], and after those the weighted answers to any further questions."""
    weights: Any
    """[rows, cases]: each case's share of the loss, 0 for an empty place."""
    seeds: Any
    """[rows], for dropout."""
    judges: Judges | None = None


class Numbers(NamedTuple):
    """One member's settings that are inputs of the compiled step, so that any values share it."""

    hyper: Any
    """Its `Hyperparameters`, or for a user's optimiser its index in `distinct_settings`."""
    clip: Any
    dropout: Any
    loss_params: dict[str, Any]


class Objective(NamedTuple):
    """What the program that computes the gradients is compiled for."""

    encoder: Encoder
    head: Head | None
    loss: Callable[..., Array]
    """Without those of its params that are among the `Numbers`."""
    accumulate: int


def batch_loss(
    objective: Objective, params: Params, batch: TrainBatch, numbers: Numbers, frozen: Params | None
) -> Array:
    """Return one member's loss on a batch: the weighted sum of its cases' losses.

    Args:
        objective: The model and the loss.
        params: What the member trains.
        batch: The batch.
        numbers: Its dropout, and the params of its loss.
        frozen: The encoder that `params` has adapters for, or None.
    """
    encoder = objective.encoder
    encoder = encoder.clone(compute=encoder.compute._replace(dropout=numbers.dropout))
    with exact_if_float32(jnp.float32):
        whole_params = adapted(frozen, params)
    outputs: Any = encoder.apply({"params": whole_params}, batch.tokens, batch.seeds)
    annotator = None
    if batch.judges:
        outputs = jnp.take_along_axis(outputs, batch.judges.slots[..., None], axis=1)
        annotator = batch.judges.annotator.ravel()
    logits = outputs.reshape(-1, outputs.shape[-1])
    penalties: Any = 0
    if objective.head:
        vectors, further_logits = jnp.split(logits, [encoder.architecture.hidden], axis=1)
        logits, penalties = objective.head.apply(params["head"], vectors, annotator)
        logits = jnp.concatenate([logits, further_logits], axis=1)

    labels = batch.labels.reshape(-1, batch.labels.shape[-1])
    loss = with_params(objective.loss, numbers.loss_params)
    with jax.default_matmul_precision("highest"):
        losses = item_losses(encoder, loss, logits, labels) + penalties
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
    objective: Objective,
    frozen: Params | None,
    params: Params,
    batch: TrainBatch,
    numbers: Numbers,
    loss_scale: LossScale | None,
) -> tuple[Array, Params, Array]:
    """Return one member's loss, its gradients and the batch's total weight.

    All three are summed over the pieces of `objective.accumulate`, and over the devices that share
    the batch's rows.
    """

    def of_piece(piece: TrainBatch) -> tuple[Array, Params, Array]:
        """Return the loss, the gradients and the total weight of some of the batch's rows."""
        loss_of = partial(batch_loss, objective, batch=piece, numbers=numbers, frozen=frozen)
        loss, pull_back = jax.vjp(loss_of, params)
        if loss_scale is None:
            (grads,) = pull_back(jnp.ones_like(loss))
        else:
            (scaled_grads,) = pull_back(loss_scale.factor)
            grads = optax.tree.scale(1 / loss_scale.factor, scaled_grads)
        return loss, grads, piece.weights.sum()

    def add_piece(sums: Any, piece: TrainBatch) -> tuple[Any, None]:
        """Add one piece's results to the sums so far, as a step of `jax.lax.scan`."""
        return optax.tree.add(sums, of_piece(piece)), None

    def in_pieces(array: Array) -> Array:
        """Cut a [rows, ...] array into [pieces, rows per piece, ...]."""
        return array.reshape(objective.accumulate, -1, *array.shape[1:])

    if objective.accumulate == 1:
        sums = of_piece(batch)
    else:
        zeros = jnp.zeros(()), optax.tree.zeros_like(params), jnp.zeros(())
        sums, _ = jax.lax.scan(add_piece, zeros, jax.tree.map(in_pieces, batch))
    return jax.lax.psum(sums, "rows") if jax.lax.axis_size("rows") > 1 else sums


@lru_cache(maxsize=8)
def make_train_step(
    objective: Objective,
    optimiser: Any,
    mesh: Mesh,
    some_wait: bool,
    distinct_settings: tuple[Hyperparameters, ...],
) -> Callable[[TrainState, TrainBatch, Numbers, Params | None], tuple[TrainState, Array]]:
    """Compile the step of members who train together.

    Args:
        objective: The model and the loss.
        optimiser: The config's `train.optimiser`.
        mesh: The devices, by member and by row.
        some_wait: Whether some members have fewer steps in an epoch, and must wait for the others.
        distinct_settings: The members' distinct settings as Python numbers, if the optimiser is a
            user's, since optax's schedules take no others. It is empty for the built-in one.

    Returns:
        A function of the members' stacked state, which it overwrites, of their batches and their
        `Numbers`, and of any frozen encoder. It gives their new state and losses.
    """
    differentiate = compile_gradients(objective, mesh)

    def update(state: TrainState, grads: Params, loss: Array, weight: Any, numbers: Numbers) -> Any:
        """Apply one member's gradients, and return its new state and the loss to report."""
        apply = partial(optimisers.apply_gradients, Optimiser(optimiser, numbers.clip))
        arguments = state.params, state.opt_state, grads, loss
        if distinct_settings:
            branches = [partial(apply, settings) for settings in distinct_settings]
            params, opt_state = jax.lax.switch(numbers.hyper, branches, *arguments)
        else:
            params, opt_state = apply(numbers.hyper, *arguments)
        updated = state._replace(params=params, opt_state=opt_state)
        if state.loss_scale is not None:
            is_finite = jnp.isfinite(optax.tree.norm(grads))
            updated = optax.tree.where(is_finite, updated, state)
            updated = updated._replace(loss_scale=state.loss_scale.after_step(is_finite))
            # Otherwise every step would be skipped, and the member saved as if it had learned.
            loss = jnp.where(is_finite | state.loss_scale.can_fall, loss, jnp.nan)
        if some_wait:  # A member whose batch weighs 0 is waiting, while others end a longer epoch.
            updated = optax.tree.where(weight > 0, updated, state)
        return updated, loss

    # On a CPU, compiling the update apart from the gradients makes a step a tenth faster. So does
    # leaving out the choice between the old and the new state when no member waits.
    update_members = jax.jit(jax.vmap(update), donate_argnums=0)

    def train_step(
        state: TrainState, batch: TrainBatch, numbers: Numbers, frozen: Params | None
    ) -> tuple[TrainState, Array]:
        """Take one step for all members, and return their new state and [members] losses."""
        loss, grads, weight = differentiate(frozen, state.params, batch, numbers, state.loss_scale)
        return update_members(state, grads, loss, weight, numbers)

    return train_step


@lru_cache(maxsize=8)
def compile_gradients(objective: Objective, mesh: Mesh) -> Any:
    """Compile `gradients` for stacked members that are spread over a mesh."""

    def for_all_members(frozen: Params | None, *stacked_arguments: Any) -> Any:
        """Return the results of `gradients` for each of a device's members."""
        return over_members(partial(gradients, objective, frozen))(*stacked_arguments)

    sharded = jax.shard_map(
        for_all_members,
        mesh=mesh,
        in_specs=(ON_EVERY_DEVICE, BY_MEMBER, BY_MEMBER_AND_ROW, BY_MEMBER, BY_MEMBER),
        out_specs=BY_MEMBER,
        check_vma=False,
    )
    return jax.jit(sharded)
