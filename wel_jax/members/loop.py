"""The training loop, for members who train in step with one another. It touches no file."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from scipy.special import log_softmax

from wel_jax.config.groups import TrainPlan
from wel_jax.errors import WelError, function_name
from wel_jax.members import batches, forward, optimisers
from wel_jax.members.attention import fuses_attention
from wel_jax.members.batches import Grid
from wel_jax.members.inputs import TrainInputs
from wel_jax.members.optimisers import Hyperparameters
from wel_jax.members.parallel import BY_MEMBER, BY_MEMBER_AND_ROW, stacked, unstacked
from wel_jax.members.step import TrainBatch, TrainState, make_train_step
from wel_jax.members.views import View
from wel_jax.models.encoder import Encoder
from wel_jax.models.families import families
from wel_jax.models.layers import Compute, Params
from wel_jax.models.text import Corpus
from wel_jax.runtime import sharding

_HEAD_DEVIATION = 0.02
"""The standard deviation of a new head's weights, as in BERT."""
_DIVERGED_LOSS = 1e3
"""A loss of this size or more means that training has diverged."""


class Member(NamedTuple):
    """What may differ between members who train together."""

    view: View
    seed: int
    learning_rate: float
    weight_decay: float

    def rng(self, epoch: int) -> np.random.Generator:
        """Return the member's random generator for an epoch's order of items and its dropout.

        Epochs count from 1. The generator of epoch 0 draws the head's first weights.
        """
        return np.random.default_rng([self.seed, *self.view.stream, epoch])


class Progress(NamedTuple):
    """All that is needed to go on after an epoch, as host arrays with an axis of members."""

    epoch: int
    state: TrainState | None
    """None before the first epoch, and after the last."""
    best: Params
    """Each member's parameters at its epoch of lowest dev CE."""
    dev_ce: np.ndarray
    """[members, epochs so far]"""
    losses: np.ndarray
    """[members, epochs so far, steps], NaN past a member's own last step."""


class _EpochShapes(NamedTuple):
    """How the members' items fill an epoch's batches."""

    grid: Grid
    """The shape of every batch."""
    layouts: list[np.ndarray]
    """Each member's items, packed into rows."""
    steps: np.ndarray
    """[members]: how many batches each has."""


def fit(
    inputs: TrainInputs,
    members: Sequence[Member],
    plan: TrainPlan,
    resume: Progress | None = None,
    on_step: Callable[[float], object] = lambda epochs: None,
    on_losses: Callable[[np.ndarray], object] = lambda losses: None,
) -> Iterator[Progress]:
    """Train members together, and yield their progress after each epoch.

    Args:
        inputs: What all of them start from and learn on.
        members: What differs between them.
        plan: How they are trained.
        resume: The progress to go on from, or None to begin.
        on_step: Is told after each step how much of an epoch that was, summed over the members.
        on_losses: Is told each step's [members] losses, with NaN for a member that has already had
            all its batches of the epoch.
    """
    mesh = sharding.mesh_for(len(members))
    shapes = _epoch_shapes(inputs, members, plan)
    settings = _hyperparameters_of(members, plan, shapes)
    if callable(plan.optimiser):
        # A user's optimiser needs Python numbers, so each member gets only an index to its own.
        distinct_settings = tuple(dict.fromkeys(settings))
        hyper: Any = stacked([distinct_settings.index(of_member) for of_member in settings])
    else:
        distinct_settings = ()
        hyper = stacked([jax.tree.map(np.float32, of_member) for of_member in settings])
    encoder = training_encoder(inputs, plan, len(members))
    some_wait = len(set(shapes.steps)) > 1  # Members with fewer batches wait for the others.
    train_step = make_train_step(encoder, plan, mesh, some_wait, distinct_settings)

    progress = resume or first_progress(inputs, members, shapes.steps.max())
    state: Any = progress.state if resume else initial_state(plan, settings, progress.best)
    state, hyper = sharding.place((state, hyper), mesh, BY_MEMBER)
    members = [_with_further_answers(member, inputs.also) for member in members]

    def take_steps(epoch: int) -> Iterator[jax.Array]:
        """Train for one epoch, and yield each step's losses, which are still on the devices."""
        nonlocal state
        batches_by_member = [
            epoch_batches(inputs.train, member, shapes.grid, layout, epoch)
            for member, layout in zip(members, shapes.layouts)
        ]
        for batch in _stack_batches(batches_by_member, mesh, plan.accumulate):
            state, step_losses = train_step(state, batch, hyper)
            on_step(len(members) / shapes.steps.max())
            yield step_losses

    for epoch in range(progress.epoch + 1, plan.epochs + 1):
        losses_by_step = []
        for step, step_losses in enumerate(sharding.fetch_behind(take_steps(epoch))):
            _check_not_diverged(step_losses, members, epoch, plan)
            losses_by_step.append(np.where(step < shapes.steps, step_losses, np.nan))
            on_losses(losses_by_step[-1])
        dev_ce = _dev_cross_entropy(inputs, state.params, mesh)
        _check_not_diverged(dev_ce, members, epoch, plan)
        losses = np.stack(losses_by_step, axis=1)
        progress = _advance(progress, state, dev_ce, losses, is_last=epoch == plan.epochs)
        yield progress


def _dev_cross_entropy(inputs: TrainInputs, params: Params, mesh: Mesh) -> np.ndarray:
    """Return [members]: the mean cross-entropy on dev of members with these stacked parameters."""
    assert inputs.encoder.task is not None
    outputs = forward.logits(forward.bind(inputs.encoder, params, mesh), inputs.dev, mesh)
    logs = log_softmax(inputs.encoder.task.answer_logits(outputs), -1)
    by_question = -(inputs.dev_soft * logs).sum(-1)
    return by_question.reshape(len(outputs), -1).mean(1)


def _epoch_shapes(inputs: TrainInputs, members: Sequence[Member], plan: TrainPlan) -> _EpochShapes:
    """Pack each member's items into the rows of batches of one shape."""
    lengths = inputs.train.lengths
    grid = batches.grid_for(lengths, plan.batch_size)
    layouts = [
        batches.pack(lengths[member.view.items], grid.width, grid.slots) for member in members
    ]
    steps = np.array([math.ceil(len(layout) / grid.rows) for layout in layouts])
    return _EpochShapes(grid, layouts, steps)


def _hyperparameters_of(
    members: Sequence[Member], plan: TrainPlan, shapes: _EpochShapes
) -> list[Hyperparameters]:
    """Return each member's settings for the optimiser."""
    steps_by_member = shapes.steps.tolist()
    return [hyperparameters(member, plan, steps) for member, steps in zip(members, steps_by_member)]


def dry_run(inputs: TrainInputs, members: Sequence[Member], plan: TrainPlan) -> None:
    """Try a user's optimiser on these members' shapes and numbers of steps, without training."""
    if not callable(plan.optimiser):
        return
    params = unstacked(first_progress(inputs, members[:1], steps=1).best, member=0)
    settings = _hyperparameters_of(members, plan, _epoch_shapes(inputs, members, plan))
    for hyper in set(settings):
        optimisers.dry_run(plan, hyper, params)


def _with_further_answers(member: Member, also: np.ndarray | None) -> Member:
    """Return the member with more columns after its labels: the answers to the `--also` questions.

    `also` has those as [train items, answers]. If it is None, the member is returned as it is.
    """
    if also is None:
        return member
    labels = np.hstack([member.view.labels, also[member.view.items]])
    return member._replace(view=member.view._replace(labels=labels))


def training_encoder(inputs: TrainInputs, plan: TrainPlan, members: int) -> Encoder:
    """Return the inputs' encoder as it is set up for training: dropout, attention kernel and remat.

    `members` is how many train at once. That decides the shapes on which the fused attention kernel
    is tried.
    """
    architecture = inputs.encoder.architecture
    dtype = inputs.encoder.compute.dtype
    adds_position_bias = hasattr(families()[architecture.family], "Shared")
    if adds_position_bias and plan.attention == "fused":
        raise WelError(
            f"{architecture.family} has no fused attention. Pass --config.train.attention=auto."
        )
    mesh = sharding.mesh_for(members)
    grid = batches.grid_for(inputs.train.lengths, plan.batch_size)
    shape_on_a_device = (
        members // mesh.shape["members"],
        math.ceil(grid.rows / (mesh.shape["rows"] * plan.accumulate)),
        grid.width,
        architecture.heads,
        architecture.hidden // architecture.heads,
    )
    fused = not adds_position_bias and fuses_attention(plan.attention, dtype, shape_on_a_device)
    return inputs.encoder.clone(compute=Compute(dtype, float(plan.dropout), fused, plan.remat))


def hyperparameters(member: Member, plan: TrainPlan, steps_per_epoch: int) -> Hyperparameters:
    """Return a member's learning rate, weight decay and numbers of steps, for the optimiser.

    A `plan.warmup` under 1 is a share of all steps, and otherwise a number of steps. It is cut to
    end at least one step before the training does.
    """
    steps = steps_per_epoch * plan.epochs
    is_share = plan.warmup < 1
    warmup_steps = round(plan.warmup * steps if is_share else plan.warmup)
    return Hyperparameters(
        member.learning_rate, member.weight_decay, min(warmup_steps, steps - 1), steps
    )


def initial_state(
    plan: TrainPlan, settings: Sequence[Hyperparameters], params: Params
) -> TrainState:
    """Return the members' state before their first step.

    Args:
        plan: It names the optimiser.
        settings: Each member's settings for it.
        params: Their stacked parameters.
    """
    init_by_settings = {hyper: jax.jit(partial(optimisers.init, plan, hyper)) for hyper in settings}
    if callable(plan.optimiser):
        states = [
            jax.device_get(init_by_settings[hyper](unstacked(params, member)))
            for member, hyper in enumerate(settings)
        ]
        return TrainState(params, stacked(states))
    # AdamW's state is all zeros, so only its shapes are needed.
    arrays = init_by_settings[settings[0]].eval_shape(unstacked(params, member=0))
    zeros = [np.zeros((len(settings), *array.shape), array.dtype) for array in arrays]
    return TrainState(params, zeros)


def first_progress(inputs: TrainInputs, members: Sequence[Member], steps: int) -> Progress:
    """Return the progress at epoch 0, with a new head for each member where the inputs have none.

    Args:
        inputs: What the members start from.
        members: Those who train together.
        steps: The most steps that any of them has in an epoch.
    """
    params = stacked([{**_new_heads(inputs, member), **inputs.params} for member in members])
    no_dev_ce = np.empty((len(members), 0), np.float32)
    no_losses = np.empty((len(members), 0, steps), np.float32)
    return Progress(epoch=0, state=None, best=params, dev_ce=no_dev_ce, losses=no_losses)


def _new_heads(inputs: TrainInputs, member: Member) -> Params:
    """Return random first parameters for a member's `head`, and for `also` if it is needed.

    `also` is the head for the further questions, which only training predicts.
    """
    assert inputs.encoder.task is not None
    view = member.view
    totals = view.labels.sum(0) if view.weights is None else view.weights @ view.labels
    # Starting at the class prior spares the first steps from learning the imbalance.
    biases = {"head": inputs.encoder.task.starting_bias(totals, len(view.items))}
    if inputs.also is not None:
        biases["also"] = np.log(inputs.also.mean(0) + 1e-4)
    rng = member.rng(epoch=0)
    heads = {}
    for name, bias in biases.items():
        kernel = rng.normal(
            scale=_HEAD_DEVIATION, size=(inputs.encoder.architecture.hidden, len(bias))
        )
        heads[name] = {"kernel": kernel.astype(np.float32), "bias": bias}
    return heads


def epoch_batches(
    corpus: Corpus, member: Member, grid: Grid, layout: np.ndarray, epoch: int
) -> Iterator[TrainBatch]:
    """Yield one member's batches for an epoch. They depend on no device and no other member.

    Args:
        corpus: The train items' tokens.
        member: The member, whose view has its items and their labels.
        grid: The shape of a batch.
        layout: Its items, packed into rows by `batches.pack`.
        epoch: The epoch's number, from 1.
    """
    view = member.view
    rng = member.rng(epoch)
    shuffled = batches.reshuffle(layout, corpus.lengths[view.items], rng)
    steps = batches.in_steps(shuffled, grid.rows)
    weights = np.ones(len(view.items), np.float32) if view.weights is None else view.weights
    # Batches differ in their numbers of items. So each item's loss is divided by the mean number,
    # and not by that of its own batch.
    weights = weights * np.float32(len(steps) / len(view.items))
    for slots in steps:
        is_filled = slots >= 0
        tokens = batches.gather(corpus, np.where(is_filled, view.items[slots], -1), grid.width)
        dropout_seeds = rng.integers(2**32, size=grid.rows, dtype=np.uint32)
        yield TrainBatch(tokens, view.labels[slots], is_filled * weights[slots], dropout_seeds)


def _stack_batches(
    batches_by_member: list[Iterator[TrainBatch]], mesh: Mesh, pieces: int
) -> Iterator[TrainBatch]:
    """For each step, stack all members' next batches into one, and yield it on the devices.

    Args:
        batches_by_member: Each member's batches. One who has none left gets weights of 0.
        mesh: The devices.
        pieces: Into how many pieces each device cuts its rows, for gradient accumulation.
    """
    row_multiple = mesh.shape["rows"] * pieces

    def pad_rows(array: np.ndarray) -> np.ndarray:
        """Add rows of zeros to a [members, rows, ...] array, until its rows divide evenly."""
        padding = [(0, 0)] * array.ndim
        padding[1] = (0, -array.shape[1] % row_multiple)
        return np.pad(array, padding)

    for next_batches in zip_longest(*batches_by_member):
        any_batch = next(batch for batch in next_batches if batch is not None)
        waiting = any_batch._replace(weights=any_batch.weights * 0)
        stacked_batch = stacked([waiting if batch is None else batch for batch in next_batches])
        padded = jax.tree.map(pad_rows, stacked_batch)
        # A loss may be undefined on labels that are all zero, so the added rows copy the first.
        real_rows = stacked_batch.labels.shape[1]
        padded.labels[:, real_rows:] = stacked_batch.labels[:, :1]
        yield sharding.place(padded, mesh, BY_MEMBER_AND_ROW)


def _check_not_diverged(
    losses: np.ndarray, members: Sequence[Member], epoch: int, plan: TrainPlan
) -> None:
    """Stop with a message if any of the [members] losses shows that its member has diverged."""
    for loss, member in zip(losses, members):
        # Layer normalisation can keep a ruined model's loss finite, but not small.
        if abs(loss) < _DIVERGED_LOSS:
            continue
        suspects = f"train.loss ({function_name(plan.loss)})"
        if callable(plan.optimiser):
            suspects += f" and train.optimiser ({function_name(plan.optimiser)})"
        raise WelError(
            f"member {member.view.name} diverged in epoch {epoch}: its loss is {loss:.3g} at a"
            f" learning rate of {member.learning_rate:g}. Lower the rate, or check {suspects}."
        )


def _advance(
    earlier: Progress, state: TrainState, dev_ce: np.ndarray, losses: np.ndarray, is_last: bool
) -> Progress:
    """Return the progress after one more epoch.

    Args:
        earlier: The progress before it.
        state: The members' state after it, on the devices.
        dev_ce: [members], their cross-entropy on dev.
        losses: [members, steps], their losses in it.
        is_last: Whether training ends here, so that the state need not be kept.
    """
    if is_last:
        state = state._replace(opt_state=[])
    # These are copies, because the next step overwrites the devices' arrays.
    state = jax.tree.map(np.array, sharding.fetch(state))
    has_improved = dev_ce < earlier.dev_ce.min(1, initial=np.inf)

    def keep_better(latest: np.ndarray, best_so_far: np.ndarray) -> np.ndarray:
        """Take the latest [members, ...] parameters for the members whose dev CE improved."""
        by_member = has_improved.reshape(-1, *[1] * (latest.ndim - 1))
        return np.where(by_member, latest, best_so_far)

    best = state.params
    if not has_improved.all():
        best = jax.tree.map(keep_better, state.params, earlier.best)
    return Progress(
        epoch=earlier.epoch + 1,
        state=None if is_last else state,
        best=best,
        dev_ce=np.hstack([earlier.dev_ce, dev_ce[:, None]]),
        losses=np.hstack([earlier.losses, losses[:, None]]),
    )
