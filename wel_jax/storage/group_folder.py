"""A group's part of a run's folder: its members' checkpoints, and what resumes their training."""

import dataclasses
import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from wel_jax.annotations import Text, stable_hash
from wel_jax.config.groups import TRUNK
from wel_jax.errors import WelError, first_line
from wel_jax.runtime import fingerprints
from wel_jax.runtime.files import read_arrays, read_json, remove, write_arrays
from wel_jax.runtime.leader import leader_only
from wel_jax.runtime.reuse import reused
from wel_jax.storage import checkpoint, migrate, names
from wel_jax.storage.group_entry import GroupEntry, SavedEncoder
from wel_jax.storage.workdir import Workdir

log = logging.getLogger(__name__)

TOKENIZER = "tokenizer.json"
HEAD_PROGRAM = "head.stablehlo"
FROZEN = "frozen"
"""The checkpoint of the pretrained encoder that members with adapters share."""
ARCHITECTURE = "architecture.json"
_OUT_OF_FOLD = "out_of_fold.npz"
_LOGITS = "logits.npz"
_PROGRESS = "progress-"


class SavedEpoch(NamedTuple):
    """The checkpoint of members who were stopped in the middle of their training."""

    members: list[str]
    epoch: int
    """How many epochs they had finished."""
    step: int
    """How many steps of the next one they had taken."""
    arrays: checkpoint.Arrays


@dataclasses.dataclass(frozen=True)
class GroupFolder(Workdir):
    """The subfolder `members/NAME` of a run. A member's checkpoint is named after the member."""

    @classmethod
    def of(cls, run: Workdir, group: str) -> "GroupFolder":
        """Return the folder of the group of this name in a run's folder."""
        return cls(run.root, run.inputs, f"{names.MEMBERS}/{group}/")

    @leader_only
    def missing(self, members: Sequence[str]) -> list[str]:
        """Return those of the members whose checkpoints are absent or damaged."""
        return [member for member in members if not _is_sound(self.path / member)]

    @leader_only
    def load_member(self, member: str) -> checkpoint.Arrays:
        """Return a member's arrays."""
        return checkpoint.load(self.path / member)

    @leader_only
    def stamp(self, member: str) -> int | None:
        """Return a number that only copies of a member's checkpoint share, or None without one."""
        try:
            return checkpoint.notes(self.path / member)["crc32"]
        except (WelError, KeyError, TypeError):
            return None

    def save_member(self, member: str, arrays: checkpoint.Arrays, notes: Mapping[str, Any]) -> None:
        """Write a member's arrays, with JSON notes about them."""
        self.write(member, lambda path: checkpoint.save(path, arrays, notes))
        self.on_its_host(_remember_as_sound, self.path / member)

    def forget(self, members: Sequence[str]) -> None:
        """Delete these members' checkpoints and the group's out-of-fold logits, before retraining.

        If the shared trunk is among them, all members are deleted, since their top layers fit only
        the trunk that they were trained on.
        """
        if TRUNK in members:
            checkpoints = [name for name in self.written() if "." not in name]
            tops = [name for name in checkpoints if not name.startswith((_PROGRESS, TRUNK))]
            members = [*tops, TRUNK]
        self.remove([*members, _OUT_OF_FOLD])

    def save_encoder(self, model: SavedEncoder, tokenizer_json: str) -> None:
        """Write the tokenizer and the sizes of the encoder that the members start from."""
        self.write_text(TOKENIZER, tokenizer_json)
        self.write_json(ARCHITECTURE, model.as_json())

    @leader_only
    def saved_encoder(self) -> SavedEncoder | None:
        """Return what `save_encoder` wrote, or None if any of it is missing or damaged."""
        try:
            read_tokenizer(self.path)
            sizes = migrate.architecture(read_json(self.path / ARCHITECTURE), self.path)
            return SavedEncoder.from_json(sizes)
        except (WelError, KeyError, TypeError, ValueError):
            return None

    def save_out_of_fold(self, members: Sequence[str], logits: np.ndarray) -> None:
        """Write these members' [members, train and dev items, classes] out-of-fold logits."""
        arrays = {"members": members, "logits": logits.astype(np.float32)}
        self.write(_OUT_OF_FOLD, lambda path: write_arrays(path, arrays))

    @leader_only
    def saved_out_of_fold(self, members: Sequence[str]) -> np.ndarray | None:
        """Return what `save_out_of_fold` wrote of these members, or None if any is missing."""
        by_member = _read_rows(self.path / _OUT_OF_FOLD, "members")
        if not by_member.keys() >= set(members):
            return None
        return np.stack([by_member[member] for member in members])

    @leader_only
    def save_logits(
        self, entry: GroupEntry, texts: Sequence[Text], logits: Mapping[str, np.ndarray]
    ) -> None:
        """Cache some members' [texts, classes] logits, in place of any that were cached before.

        Each is stored under a hash of the member and the texts, so a change to either invalidates
        it.
        """
        sources = self._sources(entry, texts)
        arrays = {"sources": [sources[member] for member in logits], "logits": [*logits.values()]}
        self.write(_LOGITS, lambda path: write_arrays(path, arrays))

    @leader_only
    def saved_logits(self, entry: GroupEntry, texts: Sequence[Text]) -> dict[str, np.ndarray]:
        """Return the cached [texts, classes] logits that are still valid, by member."""
        by_source = _read_rows(self.path / _LOGITS, "sources")
        sources = self._sources(entry, texts)
        return {member: by_source[key] for member, key in sources.items() if key in by_source}

    def _sources(self, entry: GroupEntry, texts: Sequence[Text]) -> dict[str, str]:
        """Return each member's key in the cache of logits: a hash of all that its logits depend on.

        That is the group's entry, its tokenizer and any trunk, the member's arrays, and the texts.
        """
        # A checkpoint's notes hold the checksum of its arrays.
        shared_files = [*self.path.glob(TOKENIZER), *self.path.glob(f"{TRUNK}/notes.json")]
        shared = json.dumps(
            [entry.only(members=()).as_json(), fingerprints.of_files(shared_files), texts]
        )
        shared_hash = stable_hash(shared).hex()
        sources = {}
        for member in entry.members:
            own_hash = fingerprints.of_files([self.path / member / "notes.json"])
            sources[member] = stable_hash(shared_hash, member, own_hash).hex()
        return sources

    def save_epoch(self, epoch: SavedEpoch) -> None:
        """Write the state of a training, and then delete the one before it.

        In that order, a kill between the two costs nothing.
        """
        earlier = self._epoch_names()
        name = f"{_PROGRESS}{epoch.epoch:04}" + (f"-{epoch.step:07}" if epoch.step else "")
        notes = {"members": epoch.members, "epoch": epoch.epoch, "step": epoch.step}
        self.save_member(name, epoch.arrays, notes)
        self.remove(other for other in earlier if other != name)

    @leader_only
    def last_epoch(self) -> SavedEpoch | None:
        """Return the last state that `save_epoch` wrote, or None if there is no sound one."""
        saved = self._epoch_names()
        if not saved:
            return None
        path = self.path / saved[-1]
        try:
            notes = checkpoint.notes(path)
            arrays = migrate.epoch_arrays(checkpoint.load(path))
            step = int(notes.get("step", 0))
            return SavedEpoch(list(notes["members"]), int(notes["epoch"]), step, arrays)
        except (WelError, KeyError, TypeError):
            log.warning("%s is damaged, so those epochs are trained again.", path)
            return None

    @leader_only
    def remove_epochs(self) -> None:
        """Delete all saved epochs, and any scratch folders that a killed process left of them."""
        self.remove(self._epoch_names())
        for path in list(self.path.glob(f".*{_PROGRESS}*")):
            remove(path)

    def _epoch_names(self) -> list[str]:
        """Return the names of the saved epochs, the latest last."""
        return sorted(name for name in self.written() if name.startswith(_PROGRESS))


def _is_sound(folder: Path) -> bool:
    """Tell whether a checkpoint reads back whole. A sweep reads all links to one only once."""
    try:
        identity = _identity(folder)
    except OSError:
        return checkpoint.is_sound(folder)
    return reused("checkpoints", identity, lambda: checkpoint.is_sound(folder), keep=1000)


def _remember_as_sound(folder: Path) -> None:
    """Spare a sweep from reading back a checkpoint that it has just written."""
    reused("checkpoints", _identity(folder), lambda: True, keep=1000)


def _identity(folder: Path) -> tuple[int, ...]:
    """Return what a checkpoint has in common with the links to it, for as long as it is whole."""
    status = (folder / "notes.json").stat()
    file_count = len(list(folder.rglob("*")))
    return status.st_dev, status.st_ino, status.st_mtime_ns, file_count


def read_tokenizer(folder: Path) -> Tokenizer:
    """Return the tokenizer that is saved in a group's folder."""
    try:
        return Tokenizer.from_file(str(folder / TOKENIZER))
    except Exception as error:  # The Rust tokenizers raise a bare Exception.
        raise WelError(
            f"{folder / TOKENIZER} is missing or damaged ({first_line(error)}). {checkpoint.REMEDY}"
        ) from error


def _read_rows(path: Path, keys_name: str) -> dict[str, np.ndarray]:
    """Read the array `logits` of an `.npz` file as a dict of its rows.

    The keys are in the file's array `keys_name`. A missing or damaged file gives an empty dict.
    """
    arrays = read_arrays(path, keys_name, "logits")
    if not arrays:
        return {}
    keys, logits = arrays
    return dict(zip(keys.tolist(), logits))
