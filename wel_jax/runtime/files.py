"""Writing files so that a crash leaves the old version or the new one, never half of either."""

import atexit
import contextlib
import functools
import json
import logging
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from wel_jax.errors import WelError, first_line

log = logging.getLogger(__name__)

FORMAT = 3
"""The format that this release writes. It reads every earlier one too."""


def cache_folder() -> Path:
    """Return where downloads and compiled programs are kept. All of it can be deleted."""
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("WEL_CACHE") or Path(root) / "wel-jax")


@functools.cache
def writable_cache(folder: Path) -> Path:
    """Create a cache folder and return it. If it is not writable, return a temporary one.

    The temporary folder is deleted when the process ends.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        log.warning("cannot write the cache %s (%s), so it is not kept.", folder, error.strerror)
        folder = Path(tempfile.mkdtemp(prefix="wel-jax-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def remove(path: Path) -> None:
    """Delete a file or a folder. A folder is renamed first, so it is never seen half deleted."""
    if path.is_dir() and not path.is_symlink():
        doomed = path.with_name(f".{path.name}.old")
        shutil.rmtree(doomed, ignore_errors=True)
        shutil.rmtree(path.rename(doomed))
    else:
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path`, a file or a folder, when the block succeeds."""
    scratch = path.with_name(f".partial-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        remove(scratch)
        yield scratch
        if scratch.is_dir():
            remove(path)
        scratch.replace(path)
    except OSError as error:
        raise WelError(
            f"cannot write {path}: {error.strerror or first_line(error)}. Free some disk space or"
            " choose another place, then run the same command again. Finished work is kept."
        ) from error
    finally:
        with contextlib.suppress(OSError):
            remove(scratch)


def open_for_writing(path: Path) -> TextIO:
    """Open a UTF-8 file that keeps its line endings as they are written."""
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


@contextlib.contextmanager
def staged_text(path: Path) -> Iterator[TextIO]:
    """Yield an open UTF-8 file that becomes `path` when the block succeeds."""
    with staged(path) as scratch, open_for_writing(scratch) as file:
        yield file


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 file, whole or not at all."""
    with staged_text(path) as file:
        file.write(text)


def write_json(path: Path, value: Any) -> None:
    """Write a JSON file, whole or not at all."""
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, default=str) + "\n")


def read_json(path: Path, remedy: str = "") -> Any:
    """Read a JSON file that this package wrote. If that fails, the message ends in `remedy`."""
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise WelError(f"{path} is missing or damaged ({first_line(error)}). {remedy}") from error


def read_versioned(path: Path, remedy: str) -> dict[str, Any]:
    """Read a JSON file that has a `format` number, and refuse one from a later release.

    If the file is missing or damaged, the error's message ends in `remedy`.
    """
    saved = read_json(path, remedy)
    if not isinstance(saved, dict) or not isinstance(saved.get("format"), int):
        raise WelError(f"{path} is damaged, or was not written by wel-jax. {remedy}")
    if saved["format"] > FORMAT:
        raise WelError(
            f"{path} has format {saved['format']}, and this release reads up to"
            f" {FORMAT}. Upgrade wel-jax."
        )
    return saved


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write an `.npz` file, whole or not at all."""
    with staged(path) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_arrays(path: Path, *names: str) -> list[np.ndarray]:
    """Return the named arrays of an `.npz` file, or an empty list if it is missing or damaged."""
    try:
        with np.load(path, allow_pickle=False) as file:
            return [file[name] for name in names]
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return []


def check_empty(folder: str | Path) -> None:
    """Raise a `WelError` if the path for a new folder is a file, or a folder with content."""
    path = Path(folder)
    if path.is_file() or any(path.glob("*")):
        raise WelError(f"{folder} is not empty, and is left as it is. Name a new folder.")


def check_replaceable(path: Path, reason: str, flag: str) -> None:
    """Refuse to write over a file if there is a reason not to. Every output passes through here.

    Args:
        path: The file.
        reason: Why it must stay, or an empty string if it may be replaced.
        flag: The flag that names another place.
    """
    if reason:
        raise WelError(
            f"{path} would be overwritten, and {reason}. Move or rename it, or pass another {flag}."
        )
