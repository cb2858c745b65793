"""A working folder, in which a command replaces or deletes only what a command wrote."""

import contextlib
import dataclasses
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from wel_jax.errors import WelError
from wel_jax.runtime.files import (
    check_replaceable,
    read_json,
    remove,
    staged,
    write_json,
    write_text,
)
from wel_jax.storage import migrate

RECORD = ".written.json"

Purpose = Literal["a run", "a study", "a comparison", "an audit", "a consensus"]
"""What a file was written for. A command replaces only the files of its own purpose."""
_REPLACES_TOO = {"a consensus": "an audit"}
"""A consensus includes the audit."""

# People open and edit these, so they count as ours only while their checksum is the recorded one.
_EDITABLE = re.compile(r"(tables/|annotators/)?[^/]+\.(csv|html|md|png|tex)")

# A folder with no record is searched for these names. Each file must start as ours do.
_UNRECORDED = {
    "items.csv": rb"id,(split,)?text,votes_.*,majority,disagreement",
    "annotators.csv": rb"annotator,workload,shared_items,rate_",
    "sweep.csv": rb"coef_f1,coef_ce,coef_md,coef_l2,",
    "ranking.csv": rb"annotator,workload,annohard,annosoft,",
    "grid.csv": rb"feature,learner,weighting,balanced_accuracy,",
    "trials.csv": rb"(train|members)\.learning_rate,.*dev_loss",
    "report.html": rb"(?s).*wel-jax report</title>",
    "tables/table-*.*": rb"(?s)(## |\\begin\{table\}).*\(Tables? \d|"
    rb"(train,dev|view,|terms,|parameter,over|method,)",
    "annotators/annotators.csv": rb"annotator,workload,shared_items,rate_",
    "annotators/groups.csv": rb"trait,group,people,judgements,",
    "annotators/report.html": rb"(?s).*wel-jax report</title>",
    **dict.fromkeys(
        ("run.json", "ensemble.json", "report.json", "baselines.json", "texts.json"),
        rb'\{\s*"format": \d+,',
    ),
}
# These cannot be told by their start, or may be damaged. They are ours beside the file named.
_MEMBERS = ["members/*/tokenizer.json", "members/*/architecture.json", "members/*/curves/*.csv"]
_MEMBERS += ["members/seen.npz", "members/single.npz", "annotators/model.npz"]
_BESIDE = {
    "run.json": ("ensemble.json", "stack.npz", "trials.log", "cells/*-*-*-*.npz", *_MEMBERS),
    "ensemble.json": ("run.json", *_MEMBERS),
    "sweep.csv": ("sweep-tradeoff.png", "sweep-weights.png"),
}
_CHECKPOINT = re.compile(r"trunk|chars|(random|topann|soft|own|progress)-\d+")


class _Entry(NamedTuple):
    """What the record says of one name."""

    checksum: int | None
    """That of a file which people may edit, and otherwise None."""
    purpose: str


@dataclasses.dataclass(frozen=True)
class Workdir:
    """A folder and its record of what was written. Names are relative, with `/` between parts."""

    root: Path
    inputs: tuple[Path, ...] = ()
    """The files that the command reads, which it must never replace."""
    prefix: str = ""
    purpose: Purpose = "a run"

    @property
    def path(self) -> Path:
        """Where this part of the folder is."""
        return self.root / self.prefix

    def inside(self, name: str) -> "Workdir":
        """A subfolder, which shares the record."""
        return dataclasses.replace(self, prefix=f"{self.prefix}{name}/")

    def written(self) -> list[str]:
        """The names that were written for this purpose and that still exist, oldest first."""
        names = [
            name.removeprefix(self.prefix)
            for name, entry in self._record().items()
            if name.startswith(self.prefix) and entry.purpose == self.purpose
        ]
        return [name for name in names if os.path.lexists(self.path / name)]

    def check(self, *names: str) -> None:
        """Refuse if writing any of these would replace an input, or something of the user's."""
        record = self._record()
        for name in names:
            reason = self._protection(self.prefix + name, record)
            check_replaceable(self.path / name, reason, "--workdir")

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield the path of a file or a checkpoint to write, and record it."""
        self.check(name)
        path, name = self.path / name, self.prefix + name
        others = {other: entry for other, entry in self._record().items() if other != name}
        # The name goes in first, so that a kill cannot leave a file of ours unrecorded.
        self._save_record(others | {name: _Entry(None, self.purpose)})
        try:
            yield path
        finally:
            if not os.path.lexists(path):
                self._save_record(others)
            elif _EDITABLE.fullmatch(name) and not path.is_symlink():
                self._save_record(others | {name: _Entry(_checksum(path), self.purpose)})

    def write_text(self, name: str, text: str) -> None:
        """Write and record a UTF-8 file."""
        with self.writing(name) as path:
            write_text(path, text)

    def write_json(self, name: str, value: Any) -> None:
        """Write and record a JSON file."""
        with self.writing(name) as path:
            write_json(path, value)

    def link(self, name: str, target: str) -> None:
        """Make and record a relative link, unless the name is taken or links cannot be made."""
        with contextlib.suppress(WelError), self.writing(name) as path, staged(path) as scratch:
            scratch.symlink_to(target)

    def remove(self, names: Iterable[str]) -> None:
        """Delete those of these that are ours, and the subfolders that this leaves empty."""
        record = self._record()
        for name in [self.prefix + name for name in names]:
            if name in record and not self._protection(name, record):
                remove(self.root / name)
                del record[name]
                self._save_record(record)
                with contextlib.suppress(OSError):
                    for parent in Path(name).parents[:-1]:
                        (self.root / parent).rmdir()

    def _protection(self, name: str, record: dict[str, _Entry]) -> str:
        """Why this name may not be replaced, or nothing."""
        if not os.path.lexists(path := self.root / name):
            return ""
        if path.exists() and any(one.exists() and path.samefile(one) for one in self.inputs):
            return "it is an input of this command"
        if name not in record:
            return "wel-jax did not write it"
        if path.is_dir() and {x.name for x in path.glob("[!.]*")} - {"arrays", "notes.json"}:
            return "it holds a file that wel-jax did not write"
        checksum, purpose = record[name]
        if purpose not in (self.purpose, _REPLACES_TOO.get(self.purpose)):
            return f"it belongs to {purpose}"
        edited = checksum is not None and _checksum(path) not in (checksum, 0)
        return "it was changed after wel-jax wrote it" if edited else ""

    def _record(self) -> dict[str, _Entry]:
        """Read what commands wrote here, by name."""
        try:
            saved = read_json(self.root / RECORD)
            checksums, purposes = dict(saved["written"].items()), dict(saved.get("purposes", {}))
        except (WelError, KeyError, TypeError, AttributeError, ValueError):
            checksums, purposes = _recognised(self.root), {}
        record = {}
        for name, checksum in checksums.items():
            # A folder may come from anyone, and its record must not point outside it.
            if not Path(name).anchor and ".." not in Path(name).parts:
                purpose = purposes.get(name) or migrate.purpose_of(name, checksums)
                record[name] = _Entry(checksum, purpose)
        return record

    def _save_record(self, record: dict[str, _Entry]) -> None:
        checksums = {name: entry.checksum for name, entry in record.items()}
        purposes = {name: entry.purpose for name, entry in record.items()}
        write_json(self.root / RECORD, {"written": checksums, "purposes": purposes})


def _checksum(path: Path) -> int:
    """It is 0 for an empty file, which can be replaced with no loss."""
    return zlib.crc32(path.read_bytes()) if path.is_file() else -1


def _recognised(root: Path) -> dict[str, int | None]:
    """The record of a folder that has none, from its files' names and first bytes."""

    def starts(path: Path, pattern: bytes) -> bool:
        with path.open("rb") as file:
            return bool(re.match(pattern, file.read(2**16)))

    files = [(path, start) for name, start in _UNRECORDED.items() for path in root.glob(name)]
    found = [path for path, start in files if path.is_file() and starts(path, start)]
    witnesses = [name for name in _BESIDE if root / name in found]
    found += [path for name in witnesses for glob in _BESIDE[name] for path in root.glob(glob)]
    if {"run.json", "ensemble.json"} & set(witnesses):
        found += [path for path in root.glob("members/*/*/") if _CHECKPOINT.fullmatch(path.name)]
    ours = [p for p in found if p.parent.name != "curves" or _CHECKPOINT.fullmatch(p.stem)]
    return dict.fromkeys(path.relative_to(root).as_posix() for path in ours)
