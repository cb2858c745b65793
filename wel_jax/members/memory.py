"""How many members to train at once, and in how many pieces, so that they fit a device's memory."""

import contextlib
import dataclasses
import logging
import math
import re
from collections.abc import Iterator, Sequence

import jax
import numpy as np
from jax.sharding import NamedSharding

from wel_jax.config.groups import TrainPlan
from wel_jax.errors import WelError
from wel_jax.members import loop
from wel_jax.members.epochs import epoch_shapes, stacked_batches, training_grid
from wel_jax.members.inputs import TrainInputs
from wel_jax.members.member import Member
from wel_jax.members.parallel import BY_MEMBER, BY_MEMBER_AND_ROW, ON_EVERY_DEVICE
from wel_jax.members.recipes import is_small
from wel_jax.members.step import compile_gradients
from wel_jax.runtime import hosts, sharding

log = logging.getLogger(__name__)

_TOPS_PER_DEVICE = 16
_SMALL_ENCODERS_PER_ACCELERATOR = 4
"""A batch of a small encoder leaves most of an accelerator idle."""
_USABLE_SHARE = 0.9
"""The rest of a device's memory is left for scoring dev, and for the allocator's waste."""
_USE_A_SMALLER_MODEL = (
    "Lower text.max_length or text.windows, choose a smaller encoder.name, or train adapters with"
    " --config.members.trunk=adapters and a members.count of 1 or more."
)
_USE_SMALLER_STEPS = (
    "Raise --config.train.accumulate to take each batch in more pieces, or pass"
    " --config.train.remat=True to recompute activations. Neither changes the result, and finished"
    " members are kept."
)


def how_many_at_once(pending: int, inputs: TrainInputs) -> int:
    """Return how many of the `pending` members are worth training at the same time.

    Members that train only the top layers of a shared trunk are small, so each device takes many.
    Whole encoders are spread evenly: as many on each device, or as many devices for each.
    """
    devices = jax.device_count()
    are_tops = inputs.encoder.start is not None
    if are_tops:
        return min(pending, _TOPS_PER_DEVICE * devices)
    are_light = jax.default_backend() != "cpu" and is_small(inputs.encoder.architecture)
    most = min(pending, devices * (_SMALL_ENCODERS_PER_ACCELERATOR if are_light else 1))
    return max(size for size in range(1, most + 1) if devices % size == 0 or size % devices == 0)


def fitting_wave(
    inputs: TrainInputs,
    members: Sequence[Member],
    plan: TrainPlan,
    size: int | None = None,
    remedy: str = _USE_A_SMALLER_MODEL,
) -> tuple[int, TrainPlan]:
    """Choose how many of these members to train next, and a plan with which they fit the devices.

    First fewer members train at once, then each batch is taken in pieces, and last the activations
    are recomputed. None of that changes the result.

    Args:
        inputs: What they start from and learn on.
        members: The members that are still to be trained.
        plan: How they are trained.
        size: The number of members, if that is fixed because they are being resumed.
        remedy: What to tell the user if not even one member fits.

    Raises:
        WelError: If not even one member fits.
    """
    most = size or how_many_at_once(len(members), inputs)
    limit = hosts.on_leader(device_memory)
    if limit is None:
        return most, plan
    for count, lighter_plan in _ever_lighter(inputs, plan, most, can_shrink=size is None):
        needed = bytes_needed(inputs, members[:count], lighter_plan)
        if needed <= _USABLE_SHARE * limit:
            if (count, lighter_plan) != (most, plan):
                log.info(
                    f"To fit the device's {limit / 1e9:.1f} GB: members at once {count},"
                    f" train.accumulate={lighter_plan.accumulate},"
                    f" train.remat={lighter_plan.remat}."
                )
            return count, lighter_plan
    if size is not None and size > 1:
        remedy = (
            f"{size} members were stopped together, and go on together. Use a device like the one"
            " that they began on, or pass --overwrite."
        )
    raise WelError(
        f"training needs {needed / 1e9:.2g} GB even with the least memory that it can take, and the"
        f" device has {limit / 1e9:.2g} GB. {remedy}"
    )


def _ever_lighter(
    inputs: TrainInputs, plan: TrainPlan, count: int, can_shrink: bool
) -> Iterator[tuple[int, TrainPlan]]:
    """Yield a number of members with a plan, and then ones that take less and less memory."""
    yield count, plan
    while can_shrink and count > 1:
        count = how_many_at_once(count // 2, inputs)
        yield count, plan
    rows = math.ceil(
        training_grid(inputs, plan.batch_size).rows / sharding.mesh_for(count).shape["rows"]
    )
    while plan.accumulate < rows:
        plan = dataclasses.replace(plan, accumulate=min(2 * plan.accumulate, rows))
        yield count, plan
    if not plan.remat:
        yield count, dataclasses.replace(plan, remat=True)


def device_memory() -> int | None:
    """Return how many bytes a device has for JAX, or None for one that does not say, as a CPU."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


def bytes_needed(inputs: TrainInputs, members: Sequence[Member], plan: TrainPlan) -> int:
    """Return the most memory that a device holds in a step, by compiling it without running it."""
    mesh = sharding.mesh_for(len(members))
    shapes = epoch_shapes(inputs, members, plan.batch_size)
    numbers, _ = loop.numbers_of(members, plan, shapes)
    params = loop.first_progress(inputs, members, steps=1).best
    state = loop.with_loss_scale(loop.initial_state(plan, members, shapes, params), inputs)
    batch = next(stacked_batches(inputs, members, shapes, 1, 0, mesh, plan.accumulate))

    def described(tree: object, spec: jax.sharding.PartitionSpec) -> object:
        """Return the shapes that a tree of host arrays would have on the devices."""
        layout = NamedSharding(mesh, spec)
        return jax.tree.map(
            lambda array: jax.ShapeDtypeStruct(
                array.shape, jax.dtypes.canonicalize_dtype(array.dtype), sharding=layout
            ),
            tree,
        )

    program = compile_gradients(loop.objective_of(inputs, plan, len(members)), mesh).lower(
        described(inputs.frozen, ON_EVERY_DEVICE),
        described(state.params, BY_MEMBER),
        described(batch, BY_MEMBER_AND_ROW),
        described(numbers, BY_MEMBER),
        described(state.loss_scale, BY_MEMBER),
    )
    use = program.compile().memory_analysis()
    of_gradients = use.argument_size_in_bytes + use.temp_size_in_bytes + use.output_size_in_bytes
    of_optimiser = sum(np.asarray(array).nbytes for array in state.opt_state)
    return of_gradients + of_optimiser // mesh.shape["members"]


@contextlib.contextmanager
def memory_advice(remedy: str = _USE_SMALLER_STEPS) -> Iterator[None]:
    """Turn running out of memory within the block into a message that names the remedies."""
    try:
        yield
    except (MemoryError, jax.errors.JaxRuntimeError) as error:
        if not re.search("MemoryError|RESOURCE_EXHAUSTED|Out of memory", repr(error)):
            raise
        raise WelError(f"training ran out of memory. {remedy}") from error
