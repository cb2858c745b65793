"""The members' logits on held-out items, beside those items' labels."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.losses import TaskTargets
from wel_jax.questions import Task
from wel_jax.stack.file import read_stack, write_stack
from wel_jax.stack.split import HELD_OUT, Split, targets_of

__all__ = ["HELD_OUT", "Split", "Stack", "targets_of"]


@dataclasses.dataclass(frozen=True)
class Stack:
    """Every member's logits on the held-out items, with those items' labels.

    It is all that the search for the weights needs. `splits` has `dev`, and any `test`.

    >>> stack = Stack.load("model/stack.npz")
    >>> stack.splits["dev"].logits.shape  # Members, items and classes.
    (3, 30, 3)
    """

    splits: Mapping[str, Split]
    members: tuple[str, ...]
    """The members' names."""

    @classmethod
    def of(cls, logits: np.ndarray, members: tuple[str, ...], data: Annotations) -> "Stack":
        """Return the stack of some members' logits.

        Args:
            logits: [members, items, classes], for the dev items and then the test items.
            members: The members' names.
            data: Annotations that were split.
        """
        dev = data.part("dev")
        test = data.part("test")
        splits = {"dev": Split.of(logits[:, : len(dev)], dev)}
        if len(test):
            splits["test"] = Split.of(logits[:, len(dev) :], test)
        return cls(splits, members)

    @property
    def task(self) -> Task:
        """The questions that the members answer."""
        return self.splits["dev"].task

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes' names, in the order of the logits."""
        return self.task.classes

    @property
    def values(self) -> tuple[float, ...] | None:
        """The classes' places on a scale, where they are ordered."""
        return self.task.values

    def targets(self, split: str) -> TaskTargets:
        """Return the labels of the split `dev` or `test`, as the losses take them."""
        return self.splits[split].targets

    def select(self, members: slice | list[int]) -> "Stack":
        """Return the stack of only the members at these indices."""
        splits = {
            name: split._replace(logits=split.logits[members])
            for name, split in self.splits.items()
        }
        names = np.array(self.members)[members]
        return Stack(splits, tuple(names.tolist()))

    def save(self, path: str | Path) -> None:
        """Write the stack as an `.npz` file."""
        write_stack(Path(path), self.splits, self.members)

    @classmethod
    def load(cls, path: str | Path) -> "Stack":
        """Read and check a stack file, from this package or any other framework.

        Raises:
            WelError: If the file is missing or is no sound stack.
        """
        splits, members = read_stack(Path(path))
        return cls(splits, members)
