"""A config's groups of members, trained as far as they are not on disk, and their stack."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wel_jax import devices, workdir
from wel_jax.annotations import Annotations
from wel_jax.baselines import linear
from wel_jax.ensemble import Group
from wel_jax.errors import WelError
from wel_jax.members import build
from wel_jax.progress import progress_bar
from wel_jax.schema import LINEAR, MAIN
from wel_jax.settings import Lineup
from wel_jax.stack import HELD_OUT, Stack

log = logging.getLogger(__name__)


def group_folder(folder: Path, name: str = MAIN) -> Path:
    return folder / "members" / name


def full_name(group: Group, member: str) -> str:
    """What the stack and the report call a member."""
    return member if group.folder.name == MAIN else f"{group.folder.name}/{member}"


def assemble(
    lineup: Lineup,
    identity: Mapping[str, Any],
    data: Annotations,
    folder: Path,
    overwrite: bool,
    arguments: list[str] | None = None,
) -> tuple[tuple[Group, ...], Stack]:
    train, dev = data.part("train"), data.part("dev")
    if not overwrite:
        workdir.check(folder, identity)
    # All that can be refused is loaded before the folder is touched.
    starts = {
        name: build.prepare(plan, train, dev)
        for name, plan, views in lineup.encoders
        if overwrite or not build.is_built(group_folder(folder, name), plan, views)
    }
    workdir.claim(folder, identity, overwrite, arguments)
    groups: list[Group] = []
    for name, plan, views in lineup.encoders:
        place = group_folder(folder, name)
        if name in starts:
            build.build(place, plan, views, starts.pop(name), train)
        else:
            log.info("Using the %d members in %s.", len(views), place)
        groups.append(build.open_group(place, plan, views))
    if lineup.linear:
        groups.append(_linear_group(group_folder(folder, LINEAR), train, dev))
    return tuple(groups), _stack(groups, data, folder / "stack.npz")


def _linear_group(folder: Path, train: Annotations, dev: Annotations) -> Group:
    def fit() -> None:
        if not (folder / linear.MEMBER).exists():
            linear.build(folder, train, dev)

    devices.on_leader(fit)
    return linear.LinearGroup(folder)


def _stack(groups: Sequence[Group], data: Annotations, path: Path) -> Stack:
    texts = [text for name in HELD_OUT for text in data.part(name).texts]
    known = _stacked_before(path)
    names = tuple(full_name(group, member) for group in groups for member in group.members)
    with progress_bar("Stacking", len(set(names) - set(known))) as bar:
        for group in groups:
            missing = [m for m in group.members if full_name(group, m) not in known]
            for members in _read_together(group, missing):
                logits = group.only(members).logits(texts)
                known.update(zip((full_name(group, member) for member in members), logits))
                bar.advance(len(members))
    stack = Stack.of(np.stack([known[name] for name in names]), names, data)
    devices.on_leader(lambda: stack.save(path))
    return stack


def _read_together(group: Group, members: list[str]) -> Iterable[list[str]]:
    """Independent members are read one at a time, so memory does not grow with their number."""
    return filter(None, [members] if group.kind == "shared" else [[name] for name in members])


def _stacked_before(path: Path) -> dict[str, np.ndarray]:
    try:
        stack = Stack.load(path)
    except WelError:  # Missing or damaged, it is made again from the members.
        return {}
    logits = np.concatenate([split.logits for split in stack.splits.values()], 1)
    return dict(zip(stack.members, logits))
