"""Running the trained members on dev and test, as far as their logits are not saved."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wel_jax.annotations import Annotations, Text, stable_hash
from wel_jax.ensemble.manifest import full_name
from wel_jax.members import folds
from wel_jax.members.kinds import Entry, load_group
from wel_jax.members.trunk import TRUNK
from wel_jax.runtime import fingerprints
from wel_jax.runtime.progress import progress_bar
from wel_jax.runtime.workdir import Workdir
from wel_jax.stack import HELD_OUT, Split, Stack, saved_sources

STACK = "stack.npz"
SINGLE = "members/single.npz"
"""The stack of the main group's trunk alone, where it is no member."""


def stack_members(
    workdir: Workdir, groups: Sequence[Entry], data: Annotations
) -> tuple[Stack, Stack]:
    """Make and save the stack of these groups' members, and give the main encoder's beside it.

    That is the main group's trunk, or where it has none, its first member.
    """
    splits = [name for name in HELD_OUT if len(data.indices(name))]
    texts = [text for name in splits for text in data.part(name).texts]
    sources = [_sources(workdir.path, group, texts) for group in groups]
    wanted, trunk = [key for own in sources for key in own], {}
    if groups[0]["kind"] == "shared":  # Its own top runs with the others, in one pass.
        trunk = _sources(workdir.path, {**groups[0], "members": [TRUNK]}, texts)
        sources[0] |= trunk
    known = saved_sources(workdir.path / STACK, splits)
    known |= saved_sources(workdir.path / SINGLE, splits)
    with progress_bar("Stacking", len({*wanted, *trunk} - set(known))) as bar:
        for group, own in zip(groups, sources):
            missing = [key for key in own if key not in known]
            # Independent members are read one at a time, so memory does not grow with their number.
            together = [[key] for key in missing] if group["kind"] == "independent" else [missing]
            for keys in filter(None, together):
                chosen = [own[key] for key in keys]
                known.update(zip(keys, _logits(workdir.path, group, chosen, texts, data)))
                bar.update(len(keys))

    def saved(name: str, keys: list[str], members: Sequence[str]) -> Stack:
        stack = Stack.of(np.stack([known[key] for key in keys]), tuple(members), data)
        with workdir.writing(name) as path:
            stack.save(path, keys)
        return stack

    names = [full_name(group, member) for group in groups for member in group["members"]]
    stack = saved(STACK, wanted, names)
    return stack, saved(SINGLE, [*trunk], [TRUNK]) if trunk else stack.select([0])


def _logits(
    run: Path, group: Entry, members: list[str], texts: Sequence[Text], data: Annotations
) -> np.ndarray:
    """On the texts of dev and test. Members with folds have learned dev, so theirs are saved."""
    if not group.get("folds"):
        return load_group(run, group, members).logits(texts)
    saved = folds.saved(run / group["folder"], members)
    assert saved is not None
    dev, test = saved[:, len(data.indices("train")) :], data.part("test").texts
    return np.hstack([dev, load_group(run, group, members).logits(test)]) if test else dev


def to_weight_on(run: Path, groups: Sequence[Entry], stack: Stack, data: Annotations) -> Stack:
    """The stack, but if all groups have folds, with train and dev in the place of dev."""
    if not all(group.get("folds") for group in groups):
        return stack
    saved: Any = [folds.saved(run / group["folder"], group["members"]) for group in groups]
    return dataclasses.replace(
        stack, splits={"dev": Split.of(np.vstack(saved), folds.pooled(data))}
    )


def _sources(run: Path, group: Entry, texts: Sequence[Text]) -> dict[str, str]:
    """The group's members, each under a hash of all that its logits on these texts depend on."""
    folder, rules = run / group["folder"], {k: v for k, v in group.items() if k != "members"}
    # A checkpoint's notes hold its checksum.
    shared = [*folder.glob("tokenizer.json"), *folder.glob("trunk/notes.json")]
    common = stable_hash(json.dumps([rules, fingerprints.of_files(shared), texts])).hex()
    own = {name: fingerprints.of_files([folder / name / "notes.json"]) for name in group["members"]}
    return {stable_hash(common, name, own[name]).hex(): name for name in own}
