"""A finished run's insides: its report, its stack, and every member."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np

from wel_jax.annotations import Text
from wel_jax.ensemble.manifest import Manifest
from wel_jax.ensemble.model import CHUNK, Texts
from wel_jax.ensemble.new_texts import fields_of, with_all_fields
from wel_jax.members.kinds import Group, load_group
from wel_jax.stack import Stack
from wel_jax.storage.names import MANIFEST, STACK
from wel_jax.storage.run_folder import RunFolder


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run's folder, which is read as its parts are asked for.

    >>> run = Run("model")
    >>> run.report["items"], run.stack.members
    ({'train': 90, 'dev': 30, 'test': 30}, ('random-00', 'random-01', 'random-02'))
    >>> run.predict_members(["cider core", "a stripe"])["random-02"].shape
    (2, 3)
    """

    folder: str | Path

    def __post_init__(self) -> None:
        """Refuse a folder that does not hold a finished run."""
        RunFolder(Path(self.folder)).check_finished()

    @functools.cached_property
    def report(self) -> dict[str, Any]:
        """The content of `report.json`."""
        return RunFolder(Path(self.folder)).report()

    @functools.cached_property
    def stack(self) -> Stack:
        """Every member's logits on dev and test, with those items' labels."""
        return Stack.load(Path(self.folder, STACK))

    def predict_members(self, texts: Texts) -> dict[str, np.ndarray]:
        """Return each member's [texts, classes] shares before calibration, by its name.

        Pruned members are among them, except in a model that `Ensemble.save` wrote.

        Args:
            texts: As for `Ensemble.predict_proba`.
        """
        folder = Path(self.folder)
        manifest = Manifest.read(folder / MANIFEST)
        task = manifest.task
        items = with_all_fields(fields_of(texts, manifest.fields), manifest.fields)
        weights = manifest.weight_by_member
        shares_by_member = {}
        for group in manifest.groups:
            saved_members = [
                member
                for member in group.members
                if weights[group.full_name(member)] or (folder / group.folder / member).exists()
            ]
            for entry in group.loaded_together(saved_members):
                members = load_group(folder, entry)
                logits = _logits_in_chunks(members, items, len(entry.members), len(task.classes))
                for member, shares in zip(entry.members, task.shares(task.predicted(logits))):
                    shares_by_member[group.full_name(member)] = shares
        return shares_by_member


def _logits_in_chunks(
    members: Group, texts: list[Text], member_count: int, class_count: int
) -> np.ndarray:
    """Return the members' [members, texts, classes] logits, in float64. There may be no texts."""
    chunks = [np.empty((member_count, 0, class_count))]
    for first in range(0, len(texts), CHUNK):
        chunks.append(members.logits(texts[first : first + CHUNK]))
    return np.concatenate(chunks, axis=1)
