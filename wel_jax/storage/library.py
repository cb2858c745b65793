"""Finding members that other runs have trained with the same settings, and linking them in."""

import json
import re
from collections.abc import Collection
from typing import Literal

from wel_jax.annotations import stable_hash
from wel_jax.config.groups import MAIN, TOP_LAYER_KEYS, TRUNK
from wel_jax.config.values import GROUP_SECTIONS
from wel_jax.runtime.leader import leader_only
from wel_jax.storage import names
from wel_jax.storage.group_folder import ARCHITECTURE, TOKENIZER, GroupFolder
from wel_jax.storage.record import Settings
from wel_jax.storage.replacement import link_into
from wel_jax.storage.run_folder import RunFolder

Piece = Literal["trunk", "members"]
"""The part of a group that is lent. Runs whose members differ may still have one trunk."""

_OWNER = re.compile(rf"(?:{names.CURVES}/([^/.]+).*|([^/.]+))")
"""Matches a member's checkpoint or one of its curves, but no file of the whole group."""


class Library:
    """The runs whose trained members may be used again, by what those depend on."""

    def __init__(self) -> None:
        """Start with no run."""
        self._lenders: dict[str, dict[tuple[RunFolder, str], None]] = {}

    @leader_only
    def add(self, run: RunFolder) -> None:
        """Offer all that a run has trained so far."""
        for group in sorted(path.name for path in (run.path / names.MEMBERS).glob("*/")):
            for piece in ("trunk", "members"):
                key = key_of(run, group, piece)
                self._lenders.setdefault(key, {})[run, group] = None

    @leader_only
    def lend(
        self, run: RunFolder, group: str, piece: Piece, members: Collection[str] | None = None
    ) -> None:
        """Link into a run what it lacks of a group, as far as other runs have it.

        Args:
            run: The run, whose `run.json` is written.
            group: The group's name.
            piece: Whether to take only its trunk.
            members: The checkpoints to take, or None for all.
        """
        key = key_of(run, group, piece)
        folder = GroupFolder.of(run, group)
        for lender, its_group in self._lenders.get(key, ()):
            # The lender may have been replaced since it was added.
            if lender.root == run.root or key_of(lender, its_group, piece) != key:
                continue
            source = GroupFolder.of(lender, its_group)
            present = set(folder.written())
            for name in source.written():
                if name not in present and _is_wanted(name, piece, members, present):
                    link_into(folder, name, source.path / name)
            if members and set(members) <= set(folder.written()):
                return
            if members is None and any("." not in name for name in folder.written()):
                return  # Such a group has one member, and only a checkpoint's name has no dot.


def _is_wanted(
    name: str, piece: Piece, members: Collection[str] | None, present: Collection[str]
) -> bool:
    """Tell whether to take a file of a group, given the names that are `present` already."""
    match = _OWNER.fullmatch(name)
    if not match:
        return piece == "members" or name in (TOKENIZER, ARCHITECTURE)
    owner = match[1] or match[2]
    return owner not in present and (members is None or owner in members)


@leader_only
def key_of(run: RunFolder, group: str, piece: Piece) -> str:
    """Return a hash of all that a piece of a run's group depends on, by its `run.json`."""
    record = run.record()
    if record is None:
        return str(run.root)
    settings = _settings_of(group, record.settings)
    if piece == "trunk":
        of_tops = (*TOP_LAYER_KEYS, "members.view")
        settings = {key: value for key, value in settings.items() if not key.startswith(of_tops)}
    elif settings.get("members.trunk") == "shared":
        settings[TRUNK] = GroupFolder.of(run, group).stamp(TRUNK)  # Tops fit only their own.
    return stable_hash(piece, json.dumps(settings, sort_keys=True)).hex()


def _settings_of(group: str, of_run: Settings) -> dict[str, object]:
    """Return those of a run's settings that one group depends on, without the group's prefix."""
    prefix = "" if group == MAIN else f"groups.{group}."
    settings = {key: of_run.get(key) for key in ("data", "data.join_near_duplicates")}
    for full_key, value in of_run.items():
        key = full_key.removeprefix(prefix)
        if full_key.startswith(prefix) and key.startswith((*GROUP_SECTIONS, "labels.")):
            is_function = isinstance(value, dict)
            settings[key] = value.get("program", value) if is_function else value
    # A regression has no luck in it, unless the seed draws its folds.
    if settings.get("members.kind") == "encoder" or settings.get("members.folds"):
        settings["seed"] = of_run.get("seed")
    return settings
