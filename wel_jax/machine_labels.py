"""What machines, such as language models or rules, said of some items."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class MachineLabels:
    """Machines' answers as they wrote them. Only people's labels say what the classes are."""

    names: tuple[str, ...]
    said: np.ndarray
    """[items, machines] strings, blank where a machine gave no answer."""
    confidence: np.ndarray
    """[items, machines], from 0 to 1, and NaN where it is not known."""
    renamed: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """The new name of each label that `--merge` renames, by the label's key."""
    confidence_columns: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """By machine, the column that its confidence was read from."""

    def select(self, items: np.ndarray) -> "MachineLabels":
        """Return the labels of the items at these indices."""
        return dataclasses.replace(self, said=self.said[items], confidence=self.confidence[items])

    def only(self, names: Sequence[str]) -> "MachineLabels":
        """Return the labels of the machines with these names."""
        columns = [self.names.index(name) for name in names]
        said, confidence = self.said[:, columns], self.confidence[:, columns]
        return dataclasses.replace(self, names=tuple(names), said=said, confidence=confidence)

    def at_rows(self, rows: np.ndarray, row_count: int) -> "MachineLabels":
        """Return labels of `row_count` rows, with each item's at its row, and none at the others.

        An item whose row is -1 is left out.
        """
        said = np.full((row_count, len(self.names)), "", object)
        confidence = np.full(said.shape, np.nan)
        has_row = rows >= 0
        said[rows[has_row]] = self.said[has_row]
        confidence[rows[has_row]] = self.confidence[has_row]
        return dataclasses.replace(self, said=said, confidence=confidence)

    def followed_by(self, other: "MachineLabels") -> "MachineLabels":
        """Return these labels, and then the same machines' labels of further items."""
        said = np.concatenate([self.said, other.said])
        confidence = np.concatenate([self.confidence, other.confidence])
        return dataclasses.replace(self, said=said, confidence=confidence)
