"""The optimiser: a function from `Hyperparameters` to any optax transformation."""

from collections.abc import Collection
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
_FIELDS = {"learning_rate": "learning_rate", "weight_decay": "weight_decay"}
_FIELDS |= {"warmup": "warmup_steps"}


class Hyperparameters(NamedTuple):
    """The optimiser's settings that may differ between members who train together."""

    learning_rate: Any
    weight_decay: Any
    warmup_steps: Any
    steps: Any


def schedule(hyper: Hyperparameters) -> optax.Schedule:
    """The learning rate by step: a linear rise to the peak, and a linear fall toward 0."""
    peak, _, warmup, steps = hyper
    return lambda t: peak * jnp.minimum((t + 1) / (warmup + 1), (steps - t) / (steps - warmup))


def adamw(hyper: Hyperparameters) -> optax.GradientTransformation:
    """AdamW on that schedule. Only kernels decay, so an unseen word keeps its vector."""

    def is_kernel(params: Params) -> Params:
        return jax.tree.map_with_path(lambda path, _: path[-1].key == "kernel", params)

    return optax.adamw(schedule(hyper), weight_decay=hyper.weight_decay, mask=is_kernel)


def _transformation(plan: TrainPlan, hyper: Hyperparameters) -> Any:
    own = plan.optimiser(hyper) if callable(plan.optimiser) else adamw(hyper)
    if not (hasattr(own, "init") and hasattr(own, "update")):
        raise Fault(f"returns a {type(own).__name__}")
    return optax.chain(optax.clip_by_global_norm(plan.clip), own)


def _is_key(x: Any) -> bool:
    return jax.dtypes.issubdtype(jax.typeof(x).dtype, jax.dtypes.prng_key)


def _plain(state: Any) -> State:
    return [jax.random.key_data(x) if _is_key(x) else x for x in jax.tree.leaves(state)]


def init(plan: TrainPlan, hyper: Hyperparameters, params: Params) -> State:
    """One member's state before its first step."""
    return _plain(_transformation(plan, hyper).init(params))


def descend(
    plan: TrainPlan, hyper: Hyperparameters, params: Params, state: State, grads: Params, loss: Any
) -> tuple[Any, State]:
    """One member's next parameters and state, from its clipped gradients."""
    transformation = _transformation(plan, hyper)
    shapes, tree = jax.tree.flatten(jax.eval_shape(transformation.init, params))
    leaves = [jax.random.wrap_key_data(x) if _is_key(s) else x for x, s in zip(state, shapes)]
    updates, new = transformation.update(
        grads, jax.tree.unflatten(tree, leaves), params, value=loss
    )
    kept = [jnp.asarray(x, old.dtype) for x, old in zip(_plain(new), state)]
    return optax.apply_updates(params, updates), kept


def fingerprint(plan: TrainPlan, chosen: Collection[str]) -> Any:
    """What a folder keeps of the optimiser. A user's is tried on a small model.

    It is refused if it ignores one of the `chosen` config keys.
    """
    if not callable(plan.optimiser):
        return plan.optimiser
    rng, usual = np.random.default_rng(0), Hyperparameters(0.01, 0.1, 2, 20)
    dense, norm = {"kernel": (3, 2), "bias": (2,)}, {"scale": (3,), "bias": (3,)}
    shapes = {
        "head": dense,
        "layer_0": {"up": dense},
        "embeddings": {"words": (2, 3), "norm": norm},
    }
    sizes, tree = jax.tree.flatten(shapes, lambda x: isinstance(x, tuple))
    sample = jax.tree.unflatten(tree, [np.float32(rng.normal(size=size)) for size in sizes])

    def moved(hyper: Hyperparameters) -> Any:
        def step(now: tuple[Any, State], t: jax.Array) -> tuple[Any, None]:
            grads = jax.tree.map(lambda x: jnp.sin(x + t), now[0])
            return descend(plan, hyper, *now, grads, 1 / (t + 1)), None

        def run(first: Params) -> jax.Array:
            start = first, [*map(jnp.asarray, init(plan, hyper, first))]
            (last, _), _ = jax.lax.scan(step, start, jnp.arange(hyper.steps, dtype=jnp.float32))
            return jnp.concatenate(
                [x.ravel() for x in jax.tree.leaves(optax.tree.sub(last, first))]
            )

        return run

    with blaming("train.optimiser", plan.optimiser, _WANTED):
        where = "within 20 steps on a small model"
        found = fingerprints.of_function(plan.optimiser, moved(usual), sample, finite=where)
        program = fingerprints.of_program(moved(usual), sample)
        for key in sorted(chosen):
            if field := _FIELDS.get(key.partition(".")[2]):
                doubled = usual._replace(**{field: 2 * getattr(usual, field)})
                if fingerprints.of_program(moved(doubled), sample) == program:
                    raise WelError(
                        f"{key} is set, and train.optimiser ({function_name(plan.optimiser)}) does"
                        f" not use hyper.{field}. Use it there, or leave the key out."
                    )
    return found


def rehearse(plan: TrainPlan, hyper: Hyperparameters, params: Params) -> None:
    """Trace a user's optimiser with a real member's shapes and steps, and name it if it fails."""

    def step(own: Params) -> Any:
        new, _ = descend(plan, hyper, own, [*map(jnp.asarray, init(plan, hyper, own))], own, 0.0)
        if jax.tree.map(jnp.shape, new) != jax.tree.map(jnp.shape, own):
            raise Fault("changes the parameters' shapes")

    if callable(plan.optimiser):
        with blaming("train.optimiser", plan.optimiser, f"It had {hyper}. {_WANTED}"):
            jax.eval_shape(step, params)
