"""Training the encoders of several runs, with each trunk and each member trained only once."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wel_jax import method
from wel_jax.annotations import Annotations
from wel_jax.config.groups import TRUNK, GroupPlan
from wel_jax.errors import Diverged
from wel_jax.members.groups import group_data, stack_tops_together
from wel_jax.members.kinds import GroupData
from wel_jax.members.kinds.encoder import checkpoint_names, train_together
from wel_jax.members.saving import Observer, Trainee
from wel_jax.storage.group_entry import GroupEntry
from wel_jax.storage.group_folder import GroupFolder
from wel_jax.storage.library import Library, Piece, key_of
from wel_jax.storage.run_folder import RunFolder

OnEpoch = Callable[[int, np.ndarray], object]
"""Is told an epoch's number, and the [members, dev items, classes] logits after it."""


class Order(NamedTuple):
    """A group that one run needs."""

    run: RunFolder
    group: GroupPlan
    inputs: GroupData
    data: Annotations
    """All of the run's items."""

    @property
    def folder(self) -> GroupFolder:
        """Where the group is saved."""
        return GroupFolder.of(self.run, self.group.name)

    def borrow(self, library: Library, piece: Piece) -> None:
        """Take from other runs what they have of the group, or of its trunk."""
        is_fine_tuned = self.group.kind == "encoder"
        wanted = checkpoint_names(self.group, self.inputs) if is_fine_tuned else None
        library.lend(self.run, self.group.name, piece, wanted)


class _Recorder(Observer):
    """Notes each member that diverges, and lets the others go on."""

    def __init__(self, on_epoch: OnEpoch | None) -> None:
        """Start with no error."""
        self.errors: dict[Path, Diverged] = {}
        """By the path that the member's checkpoint would have had."""
        self._on_epoch = on_epoch

    def on_diverged(self, trainee: Trainee, error: Diverged) -> None:
        """Note the error."""
        self.errors[trainee.folder.path / trainee.name] = error

    def on_epoch(self, epoch: int, dev_logits: np.ndarray) -> None:
        """Pass the news on."""
        if self._on_epoch:
            self._on_epoch(epoch, dev_logits)


def train_once(
    orders: Sequence[Order], library: Library, on_epoch: OnEpoch | None = None
) -> dict[RunFolder, Diverged]:
    """Give some runs all of their fine-tuned members: first the trunks, and then the rest.

    What the library has is linked in. The rest trains together where it can, and joins the library.

    Returns:
        The error of each run in which a member diverged.
    """
    recorder = _Recorder(on_epoch)
    fine_tuned = [order for order in orders if order.group.kind == "encoder"]
    trunks = [_trunk_of(order) for order in fine_tuned if _has_trunk(order)]
    _, failed = _train_distinct(trunks, "trunk", library, recorder)
    remaining = [order for order in fine_tuned if order.run not in failed]
    trained, failed_later = _train_distinct(remaining, "members", library, recorder)
    _stack_tops([(order, entry) for order, entry in trained if order.run not in failed_later])
    return failed | failed_later


def _has_trunk(order: Order) -> bool:
    """Tell whether a group has a trunk, under its members or alone."""
    return TRUNK in checkpoint_names(order.group, order.inputs)


def _trunk_of(order: Order) -> Order:
    """Return the order for a group's trunk alone."""
    if order.group.trunk is None:
        return order
    trunk = order.group.trunk_alone()
    inputs = group_data(trunk, method.draw_views(trunk, order.data), order.data)
    return order._replace(group=trunk, inputs=inputs)


def _train_distinct(
    orders: Sequence[Order], piece: Piece, library: Library, recorder: _Recorder
) -> tuple[list[tuple[Order, GroupEntry]], dict[RunFolder, Diverged]]:
    """Train the largest of each set of like orders, and lend its members to the others.

    Returns:
        Those largest orders with their entries, and the error of each run that lacks a member
        because it diverged.
    """
    alike = defaultdict(list)
    for order in orders:
        alike[key_of(order.run, order.group.name, piece)].append(order)
    largest = [max(same, key=lambda order: len(order.inputs.views)) for same in alike.values()]
    for order in largest:
        order.borrow(library, piece)
    groups = [(order.group, order.inputs, order.folder) for order in largest]
    entries = train_together(groups, recorder)

    failed = {}
    for lender, same in zip(largest, alike.values()):
        library.add(lender.run)
        for order in same:
            if order is not lender:
                order.borrow(library, piece)
            for name in checkpoint_names(order.group, order.inputs):
                if lender.folder.path / name in recorder.errors:
                    failed[order.run] = recorder.errors[lender.folder.path / name]
    return list(zip(largest, entries)), failed


def _stack_tops(trained: Sequence[tuple[Order, GroupEntry]]) -> None:
    """Cache the held-out logits of the groups on shared trunks, those of each trunk together."""
    by_trunk = defaultdict(list)
    for order, entry in trained:
        if order.group.trunk:
            trunk = key_of(order.run, order.group.name, "trunk"), order.folder.stamp(TRUNK)
            by_trunk[trunk, order.group.trunk.top_layers].append((order, entry))
    for on_one_trunk in by_trunk.values():
        first, _ = on_one_trunk[0]
        groups = [(entry, order.folder) for order, entry in on_one_trunk]
        first.run.on_its_host(stack_tops_together, groups, first.data)
