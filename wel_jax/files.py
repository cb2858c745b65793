"""Writing files so that a crash leaves the old version or the new one, never half of either."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wel_jax.errors import WelError, first_line


def cache_folder() -> Path:
    """Where downloads and compiled programs are kept. All of it can be deleted."""
    root = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("WEL_CACHE") or Path(root) / "wel-jax")


def remove(path: Path) -> None:
    """Delete a file, or a folder that is first renamed so that half of it is never seen."""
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


def write_text(path: Path, text: str) -> None:
    with staged(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    """A JSON file that this package wrote."""
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise WelError(
            f"{path} is missing or damaged ({first_line(error)}). Restore it from a copy, or"
            " train again with --overwrite."
        ) from error


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder against other processes. The system frees it if this one is killed."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise WelError(
            f"another command is working in {folder}. Wait for it, or pass another --workdir."
        ) from None
    except OSError as error:
        raise WelError(
            f"cannot work in {folder}: {error.strerror}. Pass another --workdir."
        ) from error
    try:
        yield
    finally:
        lock.release()
