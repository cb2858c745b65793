"""The optimiser: a function from `Hyperparameters` to any optax transformation."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from wel_jax.config.groups import TrainPlan
from wel_jax.errors import Fault, WelError, blaming, function_name
from wel_jax.models.layers import Params
from wel_jax.runtime import fingerprints

State = list[Any]
"""An optimiser's state as plain arrays, so that any can be stacked, fetched and saved."""

_WANTED = "It must map `hyper` to an optax transformation. See docs/parts.md."
_FIELD_OF_KEY = {
    "learning_rate": "learning_rate",
    "weight_decay": "weight_decay",
    "warmup": "warmup_steps",
}
"""The field of `Hyperparameters` that each key of a config's section sets."""
_SMALL_MODEL = {
    "head": {"kernel": (3, 2), "bias": (2,)},
    "layer_0": {"up": {"kernel": (3, 2), "bias": (2,)}},
    "embeddings": {"words": (2, 3), "norm": {"scale": (3,), "bias": (3,)}},
}
"""The shapes of the parameters that a user's optimiser is tried on."""


class Hyperparameters(NamedTuple):
    """The optimiser's settings that may differ between members who train together.

    Each is a scalar: a Python number, or a JAX array that may be traced.
    """

    learning_rate: Any
    """The peak of the schedule."""
    weight_decay: Any
    warmup_steps: Any
    """How many steps come before the peak."""
    steps: Any
    """How many steps the whole training takes."""


class Optimiser(NamedTuple):
    """What of a plan decides how gradients are applied."""

    optimiser: Any
    """The config's `train.optimiser`."""
    clip: Any
    """The norm to clip gradients to. It may be traced."""


def schedule(hyper: Hyperparameters) -> optax.Schedule:
    """Return the learning rate's schedule: a linear rise to the peak, and a linear fall toward 0.

    Args:
        hyper: One member's peak learning rate and counts of steps.

    >>> rate_at = schedule(Hyperparameters(1.0, weight_decay=0.0, warmup_steps=1, steps=5))
    >>> [float(rate_at(step)) for step in range(5)]
    [0.5, 1.0, 0.75, 0.5, 0.25]
    """

    def learning_rate_at(step: Any) -> jax.Array:
        """Return the learning rate at a step, which counts from 0."""
        rising = (step + 1) / (hyper.warmup_steps + 1)
        falling = (hyper.steps - step) / (hyper.steps - hyper.warmup_steps)
        return hyper.learning_rate * jnp.minimum(rising, falling)

    return learning_rate_at


def adamw(hyper: Hyperparameters) -> optax.GradientTransformation:
    """Return the default optimiser: AdamW, with its learning rate from `schedule`.

    Only the kernels of dense layers decay, so an unseen word keeps its vector.

    Args:
        hyper: One member's settings.
    """

    def mark_kernels(params: Params) -> Params:
        """Return a tree like `params` that is True for each dense layer's kernel."""
        return jax.tree.map_with_path(lambda path, _: path[-1].key == "kernel", params)

    return optax.adamw(schedule(hyper), weight_decay=hyper.weight_decay, mask=mark_kernels)


def _build_optimiser(
    plan: TrainPlan | Optimiser, hyper: Hyperparameters
) -> optax.GradientTransformationExtraArgs:
    """Return the user's optimiser or AdamW, with gradient clipping before it."""
    optimiser = plan.optimiser(hyper) if callable(plan.optimiser) else adamw(hyper)
    if not (hasattr(optimiser, "init") and hasattr(optimiser, "update")):
        raise Fault(f"returns a {type(optimiser).__name__}")
    return optax.chain(optax.clip_by_global_norm(plan.clip), optimiser)


def _is_random_key(leaf: Any) -> bool:
    """Tell whether an array, or the description of one, is a JAX random key."""
    return jax.dtypes.issubdtype(jax.typeof(leaf).dtype, jax.dtypes.prng_key)


def _flatten_state(optax_state: optax.OptState) -> State:
    """Return an optax state as a list of plain arrays, with each random key as its integers."""
    leaves = jax.tree.leaves(optax_state)
    return [jax.random.key_data(leaf) if _is_random_key(leaf) else leaf for leaf in leaves]


def _unflatten_state(state: State, template: optax.OptState) -> optax.OptState:
    """Undo `_flatten_state`, given a template with the optax state's structure and dtypes."""
    template_leaves, structure = jax.tree.flatten(template)
    leaves = [
        jax.random.wrap_key_data(array) if _is_random_key(template_leaf) else array
        for array, template_leaf in zip(state, template_leaves)
    ]
    return jax.tree.unflatten(structure, leaves)


def init(plan: TrainPlan, hyper: Hyperparameters, params: Params) -> State:
    """Return the optimiser's state for one member, before its first step.

    Args:
        plan: The training settings, which name the optimiser.
        hyper: The member's own settings.
        params: The parameters that it trains.
    """
    optimiser = _build_optimiser(plan, hyper)
    return _flatten_state(optimiser.init(params))


def apply_gradients(
    plan: TrainPlan | Optimiser,
    hyper: Hyperparameters,
    params: Params,
    state: State,
    grads: Params,
    loss: Any,
) -> tuple[Any, State]:
    """Take one optimiser step for one member.

    Args:
        plan: The training settings, which name the optimiser and the norm to clip gradients to.
        hyper: The member's own settings.
        params: The parameters that it trains.
        state: The optimiser's state, from `init` or the last step.
        grads: The loss's gradients, shaped like `params`.
        loss: The batch's scalar loss, which some optimisers use.

    Returns:
        The new parameters, and the new state with the same dtypes as the old.
    """
    optimiser = _build_optimiser(plan, hyper)
    optax_state = _unflatten_state(state, template=jax.eval_shape(optimiser.init, params))
    updates, new_optax_state = optimiser.update(grads, optax_state, params, value=loss)
    new_arrays = _flatten_state(new_optax_state)
    new_state = [jnp.asarray(new, old.dtype) for new, old in zip(new_arrays, state)]
    return optax.apply_updates(params, updates), new_state


def fingerprint(plan: TrainPlan, changed_keys: Collection[str]) -> object:
    """Return what `run.json` records of the optimiser, to tell later whether it has changed.

    The built-in one is recorded by its name. A user's is run for 20 steps on a tiny model, and
    recorded by its traced program and by how far it moves the parameters.

    Args:
        plan: The training settings, which name the optimiser.
        changed_keys: Config keys that do not have their defaults.

    Raises:
        WelError: If a user's optimiser fails, or ignores one of those keys.
    """
    if not callable(plan.optimiser):
        return plan.optimiser
    rng = np.random.default_rng(0)
    shapes, structure = jax.tree.flatten(_SMALL_MODEL, is_leaf=lambda node: isinstance(node, tuple))
    params = jax.tree.unflatten(structure, [np.float32(rng.normal(size=shape)) for shape in shapes])
    usual = Hyperparameters(learning_rate=0.01, weight_decay=0.1, warmup_steps=2, steps=20)
    with blaming("train.optimiser", plan.optimiser, _WANTED):
        where = "within 20 steps on a small model"
        trial = _trial_run(plan, usual)
        record = fingerprints.of_function(plan.optimiser, trial, params, sample_description=where)
        usual_program = fingerprints.of_program(trial, params)
        for key in sorted(changed_keys):
            field = _FIELD_OF_KEY.get(key.partition(".")[2])
            if field is None:
                continue
            # If doubling a setting leaves the program as it was, the optimiser ignores it.
            doubled = usual._replace(**{field: 2 * getattr(usual, field)})
            if fingerprints.of_program(_trial_run(plan, doubled), params) == usual_program:
                raise WelError(
                    f"{key} is set, and train.optimiser ({function_name(plan.optimiser)}) does"
                    f" not use hyper.{field}. Use it there, or leave the key out."
                )
    return record


def _trial_run(plan: TrainPlan, hyper: Hyperparameters) -> Callable[[Params], jax.Array]:
    """Return a function that trains on made-up gradients, and gives how far each number moved."""

    def step(carry: tuple[Params, State], number: jax.Array) -> tuple[tuple[Params, State], None]:
        """Apply made-up gradients and a made-up loss, which vary with the step's number."""
        params, state = carry
        grads = jax.tree.map(lambda array: jnp.sin(array + number), params)
        return apply_gradients(plan, hyper, params, state, grads, loss=1 / (number + 1)), None

    def run(first_params: Params) -> jax.Array:
        """Take all the steps, and return each parameter's change as one flat array."""
        state = [jnp.asarray(array) for array in init(plan, hyper, first_params)]
        step_numbers = jnp.arange(hyper.steps, dtype=jnp.float32)
        (last_params, _), _ = jax.lax.scan(step, (first_params, state), step_numbers)
        changes = jax.tree.leaves(optax.tree.sub(last_params, first_params))
        return jnp.concatenate([change.ravel() for change in changes])

    return run


def dry_run(plan: TrainPlan, hyper: Hyperparameters, params: Params) -> None:
    """Check a user's optimiser before training, by tracing one step without computing it.

    Args:
        plan: The training settings. Nothing is checked if they name the built-in optimiser.
        hyper: A real member's settings.
        params: A real member's parameters. Only their shapes and dtypes are used.

    Raises:
        WelError: If the optimiser fails, or changes the parameters' shapes.
    """
    if not callable(plan.optimiser):
        return

    def check_one_step(old_params: Params) -> None:
        """Take one step, and raise a `Fault` if that changes the parameters' shapes."""
        state = [jnp.asarray(array) for array in init(plan, hyper, old_params)]
        # The parameters stand in for gradients, which have the same shapes.
        new_params, _ = apply_gradients(plan, hyper, old_params, state, grads=old_params, loss=0.0)
        if jax.tree.map(jnp.shape, new_params) != jax.tree.map(jnp.shape, old_params):
            raise Fault("changes the parameters' shapes")

    with blaming("train.optimiser", plan.optimiser, f"It had {hyper}. {_WANTED}"):
        jax.eval_shape(check_one_step, params)
