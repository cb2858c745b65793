"""A file per kind of member, found here by its name, which is the config's `members.kind`."""

import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np

from wel_jax.annotations import Annotations, Text
from wel_jax.config.groups import GroupPlan
from wel_jax.errors import WelError, listing
from wel_jax.runtime.workdir import Workdir

Entry = Mapping[str, Any]
"""A group in `ensemble.json`: its `kind`, `folder` and `members`, and what else `load` needs."""


class Group(Protocol):
    """Trained members in memory. It can be pickled, and used by several threads at once."""

    def logits(self, texts: Sequence[Text]) -> np.ndarray:
        """[members, texts, classes]"""

    def save(self, folder: Path) -> None:
        """Write what `Kind.load` reads, with a checkpoint named after each member."""


class Kind(Protocol):
    """The three functions in a kind's file."""

    def settings(self, plan: GroupPlan, train: Annotations) -> dict[str, Any]:
        """The config keys that saved members depend on, with their values as JSON."""

    def prepare(
        self, plan: GroupPlan, train: Annotations, dev: Annotations, folder: Path | None
    ) -> Callable[[Workdir], Entry]:
        """Check all that can be refused, and give a function that trains what `folder` lacks."""

    def load(self, folder: Path, entry: Entry, precision: str) -> Group:
        """Read the members that the entry names."""


def find_kind(name: str) -> Kind:
    """The kind of this name. The two sorts of encoder members have one file."""
    known = [module.name for module in pkgutil.iter_modules(__path__)]
    name = "encoder" if name in ("independent", "shared") else name
    if name not in known:
        raise WelError(f'there is no members.kind "{name}". Choose from {listing(known)}.')
    return cast(Kind, importlib.import_module(f"{__name__}.{name}"))


def load_group(
    run: Path, entry: Entry, members: Sequence[str], precision: str = "float32"
) -> Group:
    """Read some of a group's members from a run's folder."""
    chosen = {**entry, "members": members}
    return find_kind(entry["kind"]).load(run / entry["folder"], chosen, precision)
