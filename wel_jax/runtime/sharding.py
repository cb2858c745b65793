"""Laying arrays over the devices, and fetching results back to the host."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

_OUTPUTS_AHEAD = 2
_THREADS = 3


def mesh_for(members: int, local: bool = False) -> Mesh:
    """Arrange all the devices in a grid with the axes "members" and "rows".

    The first axis is as long as it can be while each device gets equally many members. The
    devices along the second axis have the same members, and split each batch's rows.

    Args:
        members: How many members run at once.
        local: Whether to use only this host's devices.
    """
    devices = np.array(jax.local_devices() if local else jax.devices())
    members_axis_length = math.gcd(members, len(devices))
    grid = devices.reshape(members_axis_length, -1)
    return Mesh(grid, ("members", "rows"), axis_types=(AxisType.Auto, AxisType.Auto))


def place(tree: Any, mesh: Mesh, spec: PartitionSpec) -> Any:
    """Put a tree of arrays on a mesh's devices.

    Args:
        tree: JAX arrays, or NumPy arrays that every process has whole.
        mesh: The devices, which may belong to several processes.
        spec: The mesh axis over which each leading axis of the arrays is split.
    """
    sharding = NamedSharding(mesh, spec)
    if sharding.is_fully_addressable or isinstance(jax.tree.leaves(tree)[0], jax.Array):
        return jax.device_put(tree, sharding)

    def place_local_slices(array: np.ndarray) -> jax.Array:
        """Give each of this process's devices its own slice of a whole array."""
        return jax.make_array_from_callback(array.shape, sharding, lambda index: array[index])

    return jax.tree.map(place_local_slices, tree)


def fetch(tree: Any) -> Any:
    """Return a tree of JAX arrays as whole NumPy arrays, on every process.

    On a CPU the results are not copies: they share the device's memory.

    Args:
        tree: JAX arrays, which may be spread over several processes.
    """

    def fetch_array(array: jax.Array) -> np.ndarray:
        """Return one array whole, gathering any parts that other processes hold."""
        if array.is_fully_addressable:
            return np.asarray(array)
        return multihost_utils.process_allgather(array, tiled=True)

    return jax.tree.map(fetch_array, tree)


def fetch_behind(outputs: Iterable[jax.Array]) -> Iterator[np.ndarray]:
    """Fetch each output once two more have been started, so that the device never waits.

    Args:
        outputs: A lazy iterable, which starts a computation each time that it is advanced.

    Yields:
        The outputs as NumPy arrays, in order.
    """
    running: deque[jax.Array] = deque()
    for output in outputs:
        running.append(output)
        if len(running) > _OUTPUTS_AHEAD:
            yield fetch(running.popleft())
    for output in running:
        yield fetch(output)


def fetch_side_by_side(
    program: Callable[[Any], jax.Array], inputs: Iterable[Any]
) -> Iterator[np.ndarray]:
    """Run a program on several inputs at once, in threads, and fetch its outputs.

    On a CPU much of a program runs on one core, so another's matrix products fill the rest.

    Args:
        program: A jitted function of one argument.
        inputs: Its arguments, all of one shape.

    Yields:
        The outputs as NumPy arrays, in the order of the inputs.
    """

    def run_and_fetch(argument: Any) -> np.ndarray:
        """Run the program on one input, and wait for its output."""
        return fetch(program(argument))

    remaining_inputs = iter(inputs)
    # The first call compiles the program, so it runs alone.
    for argument in islice(remaining_inputs, 1):
        yield run_and_fetch(argument)

    running: deque[Future[np.ndarray]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for argument in remaining_inputs:
            running.append(pool.submit(run_and_fetch, argument))
            if len(running) > _THREADS:
                yield running.popleft().result()
        for future in running:
            yield future.result()
