"""The training loop, for members who train in step with one another. It touches no file."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from wel_jax.config.groups import TrainPlan
from wel_jax.errors import Diverged, WelError
from wel_jax.members import forward, optimisers
from wel_jax.members.attention import fuses_attention
from wel_jax.members.checkpoint_clock import CheckpointClock
from wel_jax.members.divergence import DivergenceWatch
from wel_jax.members.epochs import EpochShapes, epoch_shapes, stacked_batches, training_grid
from wel_jax.members.inputs import TrainInputs
from wel_jax.members.lanes import Lanes
from wel_jax.members.loss_check import split_numbers
from wel_jax.members.loss_scaling import LossScale
from wel_jax.members.member import Member, starting_params
from wel_jax.members.optimisers import Hyperparameters
from wel_jax.members.parallel import stacked, unstacked
from wel_jax.members.progress import Progress, score_on_dev
from wel_jax.members.step import Numbers, Objective, TrainBatch, TrainState, make_train_step
from wel_jax.models.adapters import adapted
from wel_jax.models.encoder import Encoder
from wel_jax.models.families import families
from wel_jax.models.layers import Compute, Params
from wel_jax.runtime import sharding


def _stop_all(member: int, error: Diverged) -> NoReturn:
    """End the training of all members, since one has diverged."""
    raise error


def fit(
    inputs: TrainInputs,
    members: Sequence[Member],
    plan: TrainPlan,
    resume: Progress | None = None,
    on_step: Callable[[float], object] = lambda epochs: None,
    on_losses: Callable[[np.ndarray], object] = lambda losses: None,
    on_diverged: Callable[[int, Diverged], object] = _stop_all,
) -> Iterator[Progress]:
    """Train members together, and yield their progress after each epoch and within a long one.

    The progress has a `state`, from which training can go on, whenever a checkpoint is due.
    A member that has stopped improving, or has diverged, stays in step with the others. What it
    learns after that is not kept.

    Args:
        inputs: What all of them start from and learn on.
        members: What differs between them.
        plan: How they are trained.
        resume: The progress to go on from, or None to begin.
        on_step: Is told after each step how much of an epoch that was, summed over the members.
        on_losses: Is told each step's [members] losses, with NaN for a member that has stopped, or
            has already had all its batches of the epoch.
        on_diverged: Is told the number of a member that diverges, with the error to report.
    """
    mesh = sharding.mesh_for(len(members))
    shapes = epoch_shapes(inputs, members, plan.batch_size)
    most_steps = int(shapes.steps.max())
    numbers, distinct_settings = numbers_of(members, plan, shapes)
    some_wait = len(set(shapes.steps)) > 1  # Members with fewer batches wait for the others.
    objective = objective_of(inputs, plan, len(members))
    train_step = make_train_step(objective, plan.optimiser, mesh, some_wait, distinct_settings)

    progress = resume or first_progress(inputs, members, most_steps)
    watch = DivergenceWatch(members, plan, on_diverged)
    watch.check_resumed(progress, shapes.steps)
    if _has_ended(progress, plan):
        return
    state = progress.state or initial_state(plan, members, shapes, progress.best)
    lanes = Lanes(train_step, with_loss_scale(state, inputs), numbers, inputs.frozen, mesh)
    del state
    clock = CheckpointClock(plan.checkpoint_minutes)

    def until_checkpoint(batches: Iterator[TrainBatch]) -> Iterator[TrainBatch]:
        """Yield batches, and report each as done, until they end or a checkpoint is due."""
        for steps_taken, batch in enumerate(batches, start=1):
            yield batch
            on_step(len(members) / most_steps)
            if clock.is_due_after_step(steps_taken):
                return

    while not _has_ended(progress, plan):
        epoch = progress.epoch + 1
        was_training = progress.is_training(plan.patience)

        # 1. The epoch's steps. A member's losses count while it is training and has batches.
        step = progress.step
        losses = list(progress.open_losses.T)
        batches = stacked_batches(inputs, members, shapes, epoch, step, mesh, plan.accumulate)
        while step < most_steps:
            for step_losses in lanes.train(until_checkpoint(batches)):
                watch.check(step_losses, was_training, epoch)
                is_counted = was_training & watch.is_sound & (step < shapes.steps)
                losses.append(np.where(is_counted, step_losses, np.nan))
                on_losses(losses[-1])
                step += 1
            if step < most_steps:
                yield progress._replace(
                    state=lanes.state_with(lanes.params()),
                    open_losses=np.stack(losses, axis=1),
                    dev_logits=None,
                )
                clock.restart()

        # 2. Their scores on dev, which pick each member's best epoch.
        params = lanes.params()
        dev_logits = _dev_logits(inputs, params, mesh)
        assert inputs.encoder.task is not None
        dev_ce, scores = score_on_dev(dev_logits, inputs.dev_soft, inputs.encoder.task, plan.select)
        watch.check(dev_ce, was_training, epoch)
        is_sound = was_training & watch.is_sound
        dev_ce = np.where(is_sound, dev_ce, np.nan)
        scores = np.where(is_sound, scores, np.where(was_training, np.inf, np.nan))
        progress = progress.after_epoch(params, dev_ce, scores, np.stack(losses, axis=1))
        if _has_ended(progress, plan) or not clock.is_due_after_epoch():
            yield progress._replace(dev_logits=dev_logits)
        else:
            yield progress._replace(dev_logits=dev_logits, state=lanes.state_with(params))
            clock.restart()


def _has_ended(progress: Progress, plan: TrainPlan) -> bool:
    """Tell whether no member has anything left to train."""
    return progress.epoch >= plan.epochs or not progress.is_training(plan.patience).any()


def _dev_logits(inputs: TrainInputs, params: Params, mesh: Mesh) -> np.ndarray:
    """Return the [members, dev items, classes] logits of members with these stacked parameters."""
    if inputs.frozen:
        members = range(len(jax.tree.leaves(params)[0]))
        params = stacked([adapted(inputs.frozen, unstacked(params, member)) for member in members])
    outputs = forward.logits(forward.bind(inputs.encoder, params, mesh), inputs.dev, mesh)
    if inputs.head is None:
        return outputs
    return np.stack(
        [
            inputs.head.crowd_logits(unstacked(params["head"], member), vectors)
            for member, vectors in enumerate(outputs)
        ]
    )


def dry_run(inputs: TrainInputs, members: Sequence[Member], plan: TrainPlan) -> None:
    """Try a user's optimiser on these members' shapes and numbers of steps, without training."""
    if not callable(plan.optimiser):
        return
    params = starting_params(inputs, members[0])
    shapes = epoch_shapes(inputs, members, plan.batch_size)
    for hyper in set(_hyperparameters_of(members, plan, shapes)):
        optimisers.dry_run(plan, hyper, params)


def objective_of(inputs: TrainInputs, plan: TrainPlan, members: int) -> Objective:
    """Return what the gradients are compiled for, where this many members train at once."""
    loss, _ = split_numbers(plan.loss)
    return Objective(training_encoder(inputs, plan, members), inputs.head, loss, plan.accumulate)


def training_encoder(inputs: TrainInputs, plan: TrainPlan, members: int) -> Encoder:
    """Return the inputs' encoder as it is set up for training: its attention kernel and remat.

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
    grid = training_grid(inputs, plan.batch_size)
    rows = math.ceil(grid.rows / (mesh.shape["rows"] * plan.accumulate))
    width = inputs.encoder.window or grid.width
    shape_on_a_device = (
        members // mesh.shape["members"],
        rows * grid.width // width,
        width,
        architecture.heads,
        architecture.hidden // architecture.heads,
    )
    fused = not adds_position_bias and fuses_attention(plan.attention, dtype, shape_on_a_device)
    return inputs.encoder.clone(compute=Compute(dtype, fused=fused, remat=plan.remat))


def numbers_of(
    members: Sequence[Member], plan: TrainPlan, shapes: EpochShapes
) -> tuple[Numbers, tuple[Hyperparameters, ...]]:
    """Return the members' stacked `Numbers`, and the distinct settings of a user's optimiser.

    A user's optimiser needs Python numbers, so each member then gets only an index to its own.
    """
    settings = _hyperparameters_of(members, plan, shapes)
    distinct_settings = tuple(dict.fromkeys(settings)) if callable(plan.optimiser) else ()
    by_member = []
    for member, hyper in zip(members, settings):
        numbers = Numbers(hyper, plan.clip, member.dropout, dict(member.loss_params))
        numbers = jax.tree.map(np.float32, numbers)
        if distinct_settings:
            numbers = numbers._replace(hyper=np.int32(distinct_settings.index(hyper)))
        by_member.append(numbers)
    return stacked(by_member), distinct_settings


def _hyperparameters_of(
    members: Sequence[Member], plan: TrainPlan, shapes: EpochShapes
) -> list[Hyperparameters]:
    """Return each member's settings for the optimiser."""
    steps_by_member = shapes.steps.tolist()
    return [hyperparameters(member, plan, steps) for member, steps in zip(members, steps_by_member)]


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
    plan: TrainPlan, members: Sequence[Member], shapes: EpochShapes, params: Params
) -> TrainState:
    """Return the members' state before their first step.

    Args:
        plan: It names the optimiser.
        members: Those who train together.
        shapes: How many steps they take.
        params: Their stacked parameters.
    """
    settings = _hyperparameters_of(members, plan, shapes)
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


def with_loss_scale(state: TrainState, inputs: TrainInputs) -> TrainState:
    """Return stacked members' state, with a loss scale only if they train in float16."""
    if inputs.encoder.compute.dtype != jnp.float16:
        return state._replace(loss_scale=None)
    members = len(jax.tree.leaves(state.params)[0])
    return state._replace(loss_scale=state.loss_scale or LossScale.first(members))


def first_progress(inputs: TrainInputs, members: Sequence[Member], steps: int) -> Progress:
    """Return the progress before any step, of members whose longest epoch has this many."""
    params = stacked([starting_params(inputs, member) for member in members])
    return Progress.at_start(params, len(members), steps)
