"""A wave's members on the devices, and taking their steps.

A lane is members whose step is one call of a compiled program. On accelerators a whole wave is one
lane. On a CPU much of a small member's step runs on one core, so each member is a lane of its own,
and several lanes run side by side in threads.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from wel_jax.members.parallel import BY_MEMBER, BY_MEMBER_AND_ROW, ON_EVERY_DEVICE
from wel_jax.members.step import Numbers, TrainBatch, TrainState
from wel_jax.models.layers import Params
from wel_jax.runtime import devices, sharding


class Lanes:
    """Holds the state of members who train together, which each step replaces.

    Args:
        train_step: The result of `make_train_step`.
        state: The members' stacked state, on the host.
        numbers: Their stacked settings.
        frozen: The encoder that they have adapters for, or None.
        mesh: The devices.
    """

    def __init__(
        self,
        train_step: Callable[..., tuple[TrainState, jax.Array]],
        state: TrainState,
        numbers: Numbers,
        frozen: Params | None,
        mesh: Mesh,
    ) -> None:
        """Divide the members into lanes, and put each lane's arrays on the devices."""
        self._train_step = train_step
        self._mesh = mesh
        self._members = [slice(None)]
        if jax.default_backend() == "cpu" and mesh.size == 1:
            self._members = [slice(member, member + 1) for member in range(len(numbers.clip))]
        lanes = range(len(self._members))
        self._states = [self._place(state, lane, BY_MEMBER) for lane in lanes]
        self._numbers = [self._place(numbers, lane, BY_MEMBER) for lane in lanes]
        self._frozen = frozen and sharding.place(frozen, mesh, ON_EVERY_DEVICE)

    def train(self, batches: Iterable[TrainBatch]) -> Iterator[np.ndarray]:
        """Take a step on each of some stacked batches, and yield its [members] losses."""
        if len(self._members) > 1:
            return self._train_side_by_side(iter(batches))
        return sharding.fetch_behind(self._step(0, batch) for batch in batches)

    def params(self) -> Params:
        """Return a copy of the members' stacked parameters, on the host."""
        return _joined([state.params for state in self._states])

    def state_with(self, params: Params) -> TrainState:
        """Return a copy of their whole state on the host, given that of `params`."""
        the_rest = _joined([state._replace(params={}) for state in self._states])
        return the_rest._replace(params=params)

    def _train_side_by_side(self, batches: Iterator[TrainBatch]) -> Iterator[np.ndarray]:
        """Run the lanes in threads. The next batch is made while they work."""

        def step_and_wait(lane: int, batch: TrainBatch) -> np.ndarray:
            """Take one lane's step, and wait for its losses."""
            return np.asarray(self._step(lane, batch))

        batch = next(batches, None)
        is_first_step = True
        with ThreadPoolExecutor(devices.cores() + 1) as pool:
            while batch is not None:
                running: list[Future[np.ndarray]] = []
                for lane in range(len(self._members)):
                    running.append(pool.submit(step_and_wait, lane, batch))
                    if is_first_step:  # It may compile the program, so it runs alone.
                        running[0].result()
                        is_first_step = False
                batch = next(batches, None)
                yield np.concatenate([future.result() for future in running])

    def _step(self, lane: int, batch: TrainBatch) -> jax.Array:
        """Start one lane's step on its part of a stacked batch, and return its losses."""
        own_batch = self._place(batch, lane, BY_MEMBER_AND_ROW)
        arguments = self._states[lane], own_batch, self._numbers[lane], self._frozen
        self._states[lane], losses = self._train_step(*arguments)
        return losses

    def _place(self, tree: Any, lane: int, spec: jax.sharding.PartitionSpec) -> Any:
        """Put one lane's part of a stacked tree on the devices."""
        own_part = jax.tree.map(lambda array: array[self._members[lane]], tree)
        return sharding.place(own_part, self._mesh, spec)


def _joined(trees: list[Any]) -> Any:
    """Join the lanes' trees into new arrays on the host, which no later step overwrites."""
    on_host = sharding.fetch(trees)
    if jax.default_backend() != "cpu":  # There is one lane, and fetching it has made a copy.
        return on_host[0]
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *on_host)
