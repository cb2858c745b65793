"""A folder in which a command replaces or deletes only what was written for the same purpose."""

import contextlib
import dataclasses
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, TypeVar

from wel_jax.errors import WelError
from wel_jax.runtime.files import (
    check_replaceable,
    read_json,
    remove,
    staged,
    write_json,
    write_text,
)
from wel_jax.runtime.leader import leader_only
from wel_jax.storage import migrate
from wel_jax.storage.lock import locked

Result = TypeVar("Result")

LEDGER = ".written.json"

Purpose = Literal[
    "a run", "a sweep", "a study", "a comparison", "an audit", "a consensus", "an estimate"
]
"""What a file was written for."""
_REPLACES_TOO = {"a consensus": "an audit"}
"""A consensus includes the audit."""

_EDITABLE = re.compile(r"(tables/|annotators/)?[^/]+\.(csv|html|md|png|svg|tex)")
"""People open and edit these, so they count as ours only while their checksum is the same."""
_PARTS_OF_A_CHECKPOINT = {"arrays", "notes.json"}
_EMPTY_FILE_CHECKSUM = 0


class _Entry(NamedTuple):
    """What the ledger says of one file."""

    checksum: int | None
    """That of a file which people may edit, and otherwise None."""
    purpose: str


@dataclasses.dataclass(frozen=True)
class Workdir:
    """A folder, with a ledger: the file `.written.json`, which lists what commands wrote in it.

    A command replaces or deletes only files that the ledger lists, so a user's own are safe. Names
    are relative, with `/` between their parts. On several hosts, the first alone reads and writes,
    and the others get its results.
    """

    root: Path
    inputs: tuple[Path, ...] = ()
    """The files that the command reads, which it must never replace."""
    prefix: str = ""
    """The subfolder that this value stands for, with a `/` at its end."""
    purpose: Purpose = "a run"

    @property
    def path(self) -> Path:
        """Where this part of the folder is."""
        return self.root / self.prefix

    def inside(self, name: str) -> Self:
        """Return the subfolder of this name, which shares the ledger."""
        return dataclasses.replace(self, prefix=f"{self.prefix}{name}/")

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Keep other commands out of the folder for the length of the block."""
        with contextlib.ExitStack() as stack:
            self.on_its_host(lambda: stack.enter_context(locked(self.root)))
            yield

    @leader_only
    def on_its_host(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call a function on the one host that sees the folder, and return its result on all."""
        return function(*arguments)

    @leader_only
    def written(self) -> list[str]:
        """Return the names that were written for this purpose and still exist, oldest first."""
        names = []
        for name, entry in self._read_ledger().items():
            is_ours = name.startswith(self.prefix) and entry.purpose == self.purpose
            if is_ours and os.path.lexists(self.root / name):
                names.append(name.removeprefix(self.prefix))
        return names

    @leader_only
    def check(self, *names: str) -> None:
        """Raise a `WelError` if writing any of these names would replace a file that must stay.

        Such a file is an input, a user's own, one that a user edited, or another kind of command's.
        """
        ledger = self._read_ledger()
        for name in names:
            reason = self._reason_to_keep(self.prefix + name, ledger)
            check_replaceable(self.path / name, reason, "--workdir")

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield the path at which to write a file or a checkpoint, and record it as ours.

        A file that must stay is refused first. The block runs on every host that enters it, so on
        several hosts use `write` instead.
        """
        self.check(name)
        path = self.path / name
        full_name = self.prefix + name
        others = self._read_ledger()
        others.pop(full_name, None)
        # The name goes in first, so that a kill cannot leave a file of ours out of the ledger.
        self._save_ledger({**others, full_name: _Entry(checksum=None, purpose=self.purpose)})
        try:
            yield path
        finally:
            if not os.path.lexists(path):
                self._save_ledger(others)
            elif _EDITABLE.fullmatch(full_name):
                self._save_ledger({**others, full_name: _Entry(_checksum(path), self.purpose)})

    @leader_only
    def write(self, name: str, save: Callable[[Path], object]) -> None:
        """Write a file or a checkpoint with a function that saves it at a path."""
        with self.writing(name) as path:
            save(path)

    def write_text(self, name: str, text: str) -> None:
        """Write a UTF-8 file of this name."""
        self.write(name, lambda path: write_text(path, text))

    def write_bytes(self, name: str, content: bytes) -> None:
        """Write a binary file of this name."""

        def save(path: Path) -> None:
            """Write the content at a path, whole or not at all."""
            with staged(path) as scratch:
                scratch.write_bytes(content)

        self.write(name, save)

    def write_json(self, name: str, value: Any) -> None:
        """Write a JSON file of this name."""
        self.write(name, lambda path: write_json(path, value))

    @leader_only
    def remove(self, names: Iterable[str]) -> None:
        """Delete the files of these names, and any subfolders that this leaves empty.

        A file that a command did not write, or that must stay for another reason, is skipped.
        """
        ledger = self._read_ledger()
        for name in [self.prefix + name for name in names]:
            if name not in ledger or self._reason_to_keep(name, ledger):
                continue
            remove(self.root / name)
            del ledger[name]
            self._save_ledger(ledger)
            with contextlib.suppress(OSError):  # A subfolder that is not empty stays.
                for parent in Path(name).parents[:-1]:
                    (self.root / parent).rmdir()

    def _reason_to_keep(self, name: str, ledger: dict[str, _Entry]) -> str:
        """Say why a file may not be replaced, or return an empty string if it may.

        Args:
            name: Its path from the folder's root.
            ledger: What commands wrote in the folder, by such paths.
        """
        path = self.root / name
        if not os.path.lexists(path):
            return ""
        existing_inputs = [file for file in self.inputs if file.exists()]
        if path.exists() and any(path.samefile(file) for file in existing_inputs):
            return "it is an input of this command"
        if name not in ledger:
            return "wel-jax did not write it"
        if path.is_dir() and {part.name for part in path.glob("[!.]*")} - _PARTS_OF_A_CHECKPOINT:
            return "it holds a file that wel-jax did not write"
        checksum, purpose = ledger[name]
        if purpose not in (self.purpose, _REPLACES_TOO.get(self.purpose)):
            return f"it belongs to {purpose}"
        if checksum is not None and _checksum(path) not in (checksum, _EMPTY_FILE_CHECKSUM):
            return "it was changed after wel-jax wrote it"
        return ""

    def _read_ledger(self) -> dict[str, _Entry]:
        """Return what commands wrote in the whole folder, by full name and oldest first."""
        try:
            saved = read_json(self.root / LEDGER)
            checksums = dict(saved["written"].items())
            purposes = dict(saved.get("purposes", {}))
        except (WelError, KeyError, TypeError, AttributeError, ValueError):
            checksums = dict.fromkeys(migrate.recognise_files(self.root))
            purposes = {}
        ledger = {}
        for name, checksum in checksums.items():
            # A folder may come from anyone, and its ledger must not point outside it.
            if not Path(name).anchor and ".." not in Path(name).parts:
                purpose = purposes.get(name) or migrate.purpose_of(name, checksums)
                ledger[name] = _Entry(checksum, purpose)
        return ledger

    def _save_ledger(self, ledger: dict[str, _Entry]) -> None:
        """Write the ledger's file."""
        checksums = {name: entry.checksum for name, entry in ledger.items()}
        purposes = {name: entry.purpose for name, entry in ledger.items()}
        write_json(self.root / LEDGER, {"written": checksums, "purposes": purposes})


def _checksum(path: Path) -> int:
    """Return a checksum of a file's content, or -1 if the path is not a file."""
    return zlib.crc32(path.read_bytes()) if path.is_file() else -1
