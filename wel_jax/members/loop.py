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
from wel_jax.questions import by_answer
from wel_jax.runtime import devices


class Member(NamedTuple):
    """What may differ between members who train together."""

    view: View
    seed: int
    learning_rate: float
    weight_decay: float

    def rng(self, epoch: int) -> np.random.Generator:
        """Its random numbers: for epoch 0 the head's, and then the order's and dropout's."""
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


def fit(
    inputs: TrainInputs,
    members: Sequence[Member],
    plan: TrainPlan,
    resume: Progress | None = None,
    on_step: Callable[[float], object] = lambda epochs: None,
    on_losses: Callable[[np.ndarray], object] = lambda losses: None,
) -> Iterator[Progress]:
    """Train, and yield after each epoch.

    `on_step` is told how many members' epochs a step was, and `on_losses` their losses in it.
    """
    mesh = devices.mesh_for(len(members))
    grid, layouts, steps = _epoch_shapes(inputs, members, plan)
    each = [hyperparameters(member, plan, count) for member, count in zip(members, steps.tolist())]
    fixed = tuple(dict.fromkeys(each)) if callable(plan.optimiser) else ()
    encoder = training_encoder(inputs, plan, len(members))
    train_step = make_train_step(encoder, plan, mesh, len(set(steps)) > 1, fixed)
    progress = resume or first_progress(inputs, members, steps.max())
    state = progress.state if resume else initial_state(plan, each, progress.best)
    members = [_with_further_answers(member, inputs.also) for member in members]
    hyper: Any = [fixed.index(x) if fixed else jax.tree.map(np.float32, x) for x in each]
    state, hyper = devices.place((state, stacked(hyper)), mesh, BY_MEMBER)

    def run_epoch(epoch: int) -> Iterator[jax.Array]:
        nonlocal state
        own = [epoch_batches(inputs.train, m, grid, x, epoch) for m, x in zip(members, layouts)]
        for batch in _side_by_side(own, mesh, plan.accumulate):
            state, loss = train_step(state, batch, hyper)
            on_step(len(members) / steps.max())
            yield loss

    for epoch in range(progress.epoch + 1, plan.epochs + 1):
        losses = []
        for step, loss in enumerate(devices.fetch_behind(run_epoch(epoch))):
            losses.append(np.where(step < steps, _finite(loss, members, epoch, plan), np.nan))
            on_losses(losses[-1])
        logits = forward.logits(forward.bind(inputs.encoder, state.params, mesh), inputs.dev, mesh)
        logs = log_softmax(by_answer(logits, encoder.multi_label), -1)
        dev_ce = -(inputs.dev_soft * logs).sum(-1).reshape(len(members), -1).mean(1)
        _finite(dev_ce, members, epoch, plan)
        progress = _advance(progress, state, dev_ce, np.stack(losses, 1), epoch == plan.epochs)
        yield progress


def _epoch_shapes(
    inputs: TrainInputs, members: Sequence[Member], plan: TrainPlan
) -> tuple[Grid, list[np.ndarray], np.ndarray]:
    """The shape of every batch, and each member's rows and its steps in an epoch."""
    grid = batches.grid_for(inputs.train.lengths, plan.batch_size)
    layouts = [batches.pack(inputs.train.lengths[m.view.items], *grid[1:]) for m in members]
    return grid, layouts, np.array([math.ceil(len(layout) / grid.rows) for layout in layouts])


def rehearse(inputs: TrainInputs, members: Sequence[Member], plan: TrainPlan) -> None:
    """Try a user's optimiser on these members' shapes and numbers of steps."""
    if callable(plan.optimiser):
        params = unstacked(first_progress(inputs, members[:1], 1).best, 0)
        steps = _epoch_shapes(inputs, members, plan)[2].tolist()
        for hyper in {hyperparameters(x, plan, count) for x, count in zip(members, steps)}:
            optimisers.rehearse(plan, hyper, params)


def _with_further_answers(member: Member, also: np.ndarray | None) -> Member:
    if also is None:
        return member
    labels = np.hstack([member.view.labels, also[member.view.items]])
    return member._replace(view=member.view._replace(labels=labels))


def training_encoder(inputs: TrainInputs, plan: TrainPlan, members: int) -> Encoder:
    """The encoder with dropout, and with the attention kernel that suits so many members."""
    sizes, dtype = inputs.encoder.architecture, inputs.encoder.compute.dtype
    mesh, grid = devices.mesh_for(members), batches.grid_for(inputs.train.lengths, plan.batch_size)
    rows = math.ceil(grid.rows / (mesh.shape["rows"] * plan.accumulate))
    heads = sizes.heads, sizes.hidden // sizes.heads
    shape = members // mesh.shape["members"], rows, grid.width, *heads
    biased = hasattr(families()[sizes.family], "Shared")
    if biased and plan.attention == "fused":
        raise WelError(
            f"{sizes.family} has no fused attention. Pass --config.train.attention=auto."
        )
    fused = not biased and fuses_attention(plan.attention, dtype, shape)
    return inputs.encoder.clone(compute=Compute(dtype, float(plan.dropout), fused, plan.remat))


def hyperparameters(member: Member, plan: TrainPlan, steps_per_epoch: int) -> Hyperparameters:
    """A member's settings for the optimiser. The warm-up always ends before training does."""
    steps = steps_per_epoch * plan.epochs
    warmup = min(round(plan.warmup * steps if plan.warmup < 1 else plan.warmup), steps - 1)
    return Hyperparameters(member.learning_rate, member.weight_decay, warmup, steps)


def initial_state(plan: TrainPlan, each: Sequence[Hyperparameters], params: Params) -> TrainState:
    """The state of members with these settings and stacked parameters, before their first step."""
    inits = {hyper: jax.jit(partial(optimisers.init, plan, hyper)) for hyper in each}
    if callable(plan.optimiser):
        states = [jax.device_get(inits[x](unstacked(params, m))) for m, x in enumerate(each)]
        return TrainState(params, stacked(states))
    shapes = inits[each[0]].eval_shape(unstacked(params, 0))  # AdamW's is all zeros.
    return TrainState(params, [np.zeros((len(each), *x.shape), x.dtype) for x in shapes])


def first_progress(inputs: TrainInputs, members: Sequence[Member], steps: int) -> Progress:
    """The progress at epoch 0, with a new head for each member where the inputs have none."""

    def heads(member: Member) -> Params:
        # Starting at the class prior spares the first steps from learning the imbalance.
        view, rng = member.view, member.rng(0)
        votes = (view.labels.sum(0) if view.weights is None else view.weights @ view.labels) + 1
        rest = len(view.items) + 2 - votes if inputs.encoder.multi_label else votes.sum()
        biases = {"head": np.log(votes / rest)}
        if inputs.also is not None:
            biases["also"] = np.log(inputs.also.mean(0) + 1e-4)

        def kernel(outputs: int) -> np.ndarray:
            shape = inputs.encoder.architecture.hidden, outputs
            return rng.normal(0, 0.02, shape).astype(np.float32)

        return {name: {"kernel": kernel(len(x)), "bias": x} for name, x in biases.items()}

    params = stacked([{**heads(member), **inputs.params} for member in members])
    empty = np.empty((len(members), 0, steps), np.float32)
    return Progress(0, None, params, empty[:, :, 0], empty)


def epoch_batches(
    corpus: Corpus, member: Member, grid: Grid, layout: np.ndarray, epoch: int
) -> Iterator[TrainBatch]:
    """One member's batches for an epoch. They do not depend on the devices or on other members."""
    rng, items = member.rng(epoch), member.view.items
    steps = batches.in_steps(batches.reshuffle(layout, corpus.lengths[items], rng), grid.rows)
    # Steps hold different numbers of items, which must not change what an item weighs.
    weights = (
        np.ones(len(items), np.float32) if member.view.weights is None else member.view.weights
    )
    weights = weights * np.float32(len(steps) / len(items))
    for slots in steps:
        tokens = batches.gather(corpus, np.where(slots < 0, -1, items[slots]), grid.width)
        seeds = rng.integers(2**32, size=grid.rows, dtype=np.uint32)
        yield TrainBatch(tokens, member.view.labels[slots], (slots >= 0) * weights[slots], seeds)


def _side_by_side(own: list[Iterator[TrainBatch]], mesh: Mesh, pieces: int) -> Iterator[TrainBatch]:
    """All members' next batches on the devices. One who has none left gets weights of 0."""

    def pad(x: np.ndarray) -> np.ndarray:
        extra = -x.shape[1] % (mesh.shape["rows"] * pieces)
        return np.pad(x, [(0, 0), (0, extra)] + [(0, 0)] * (x.ndim - 2))

    for step in zip_longest(*own):
        first = next(filter(None, step))
        batch = stacked([x or first._replace(weights=first.weights * 0) for x in step])
        # Empty rows make it split evenly. A loss may be undefined on labels that are all zero.
        padded = jax.tree.map(pad, batch)
        padded.labels[:, batch.labels.shape[1] :] = batch.labels[:, :1]
        yield devices.place(padded, mesh, BY_MEMBER_AND_ROW)


def _finite(losses: Any, members: Sequence[Member], epoch: int, plan: TrainPlan) -> np.ndarray:
    for loss, member in zip(losses, members):
        # Layer normalisation can keep a ruined model's loss finite, but not small.
        if not abs(loss) < 1e3:
            own = f" and train.optimiser ({function_name(plan.optimiser)})"
            raise WelError(
                f"member {member.view.name} diverged in epoch {epoch}: its loss is {loss:.3g} at a"
                f" learning rate of {member.learning_rate:g}. Lower the rate, or check train.loss"
                f" ({function_name(plan.loss)}){own * callable(plan.optimiser)}."
            )
    return losses


def _advance(
    old: Progress, state: TrainState, dev_ce: np.ndarray, losses: np.ndarray, last: bool
) -> Progress:
    # Copies, because the next step overwrites the device's arrays.
    state = jax.tree.map(np.array, devices.fetch(state._replace(opt_state=[]) if last else state))
    better = dev_ce < old.dev_ce.min(1, initial=np.inf)

    def choose(new: np.ndarray, kept: np.ndarray) -> np.ndarray:
        return np.where(better.reshape(-1, *[1] * (new.ndim - 1)), new, kept)

    best = state.params if better.all() else jax.tree.map(choose, state.params, old.best)
    curves = np.hstack([old.dev_ce, dev_ce[:, None]]), np.hstack([old.losses, losses[:, None]])
    return Progress(old.epoch + 1, None if last else state, best, *curves)
