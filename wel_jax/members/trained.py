"""A group of members after training, as a value. It imports nothing that is slow to load."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from wel_jax.storage.group_entry import GroupEntry


class TrainedGroup(NamedTuple):
    """Trained members, with their logits on the items that they did not learn from."""

    entry: "GroupEntry"
    logits: np.ndarray
    """[members, dev items and then test items, classes]"""
    single_logits: np.ndarray
    """[the same items, classes], of one model alone: the group's trunk, or its first member."""
    out_of_fold: np.ndarray | None
    """With folds, [members, train items and then dev items, classes]."""

    @property
    def member_names(self) -> list[str]:
        """What the stack and the report call its members."""
        return [self.entry.full_name(member) for member in self.entry.members]
