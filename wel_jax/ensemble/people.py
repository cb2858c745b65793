"""The people whom a model knows, and their file."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wel_jax.annotators.model import AnnotatorModel
from wel_jax.annotators.profiles import Profiles
from wel_jax.annotators.traits import Roster, Trait
from wel_jax.runtime.files import read_arrays, write_arrays
from wel_jax.storage import migrate
from wel_jax.storage.names import ANNOTATOR_MODEL


class People(NamedTuple):
    """The annotator model, with the names and the groups of the people whom it describes."""

    roster: Roster
    model: AnnotatorModel
    judged: np.ndarray
    """[people]: whether they have judgements in train."""
    concentration: float = 1.0
    """How closely a panel's real shares follow the predicted ones. See `annotators/panels.py`."""

    @property
    def known(self) -> np.ndarray:
        """[people]: whether judgements or a profile say anything of them."""
        return self.judged | (self.roster.groups >= 0).any(1)

    def with_profiles(self, profiles: Profiles) -> "People":
        """Return these people and the profiles' newcomers, who are known by their traits alone."""
        roster = self.roster.with_profiles(profiles)
        old_count = len(self.judged)
        new_count = len(roster.names) - old_count
        # Those with judgements keep their groups, since their own corrections were fitted to match.
        roster.groups[:old_count][self.judged] = self.roster.groups[self.judged]
        corrections = np.pad(self.model.own, [(0, new_count), (0, 0), (0, 0)])
        judged = np.pad(self.judged, (0, new_count))
        return People(roster, self.model._replace(own=corrections), judged, self.concentration)

    def save(self, path: Path) -> None:
        """Write the roster and the annotator model as an `.npz` file."""
        notes = json.dumps([self.roster.names, self.roster.traits, self.concentration])
        arrays = {"notes": np.frombuffer(notes.encode(), np.uint8), "groups": self.roster.groups}
        write_arrays(path, {**arrays, "judged": self.judged, **self.model._asdict()})

    @classmethod
    def load(cls, run: Path) -> "People | None":
        """Read the people of a run's folder, or return None if their file is missing or damaged."""
        arrays = read_arrays(
            run / ANNOTATOR_MODEL, "notes", "groups", "judged", *AnnotatorModel._fields
        )
        if not arrays:
            return None
        notes, groups, judged, *model_arrays = arrays
        names, traits, concentration = json.loads(notes.tobytes())
        roster = Roster(tuple(names), tuple(Trait(*trait) for trait in traits), groups)
        model = AnnotatorModel(*migrate.annotator_arrays(model_arrays))
        return cls(roster, model, judged, concentration)
