"""A working folder belongs to one job. This checks that, and clears it when told to."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from wel_jax import devices
from wel_jax.errors import WelError
from wel_jax.files import locked, read_json, remove, write_json

FORMAT = 1
IDENTITY = "run.json"

# The marker of completion goes first, and only what a command wrote is ever deleted.
_OUTPUTS = (
    *("report.json", "ensemble.json", "report.html", "stack.npz", "items.csv", "annotators.csv"),
    *("members", "sweep.csv", "sweep-*.png", "trials.*", "cells", "grid.csv"),
    *("ranking.csv", "baselines.json"),
)
_WORK = ("members/**/notes.json", "ensemble.json", "stack.npz", "trials.*", "cells/*.npz")


def read_versioned(path: Path) -> dict[str, Any]:
    """One of a run's JSON files, unless a later release wrote it."""
    saved = read_json(path)
    if not isinstance(saved, dict) or not isinstance(saved.get("format"), int):
        raise WelError(f"{path} was not written by wel-jax. Name another folder.")
    if saved["format"] > FORMAT:
        raise WelError(
            f"{path} has format {saved['format']}, and this release reads up to {FORMAT}."
            " Upgrade wel-jax."
        )
    return saved


@contextlib.contextmanager
def held(folder: Path) -> Iterator[None]:
    """Lock a folder. Of several hosts, the first holds it for all."""
    with contextlib.ExitStack() as stack:
        devices.on_leader(lambda: stack.enter_context(locked(folder)))
        yield


def check(folder: Path, settings: Mapping[str, Any]) -> None:
    """Refuse a folder whose finished work came from other settings."""
    remedy = "Pass another --workdir, or --overwrite to delete that work and start again."
    if not (folder / IDENTITY).exists():
        if found := [path for name in _WORK + _OUTPUTS[:1] for path in folder.glob(name)]:
            raise WelError(f"{folder} holds {found[0].name} from something else. {remedy}")
    elif (differing := _differences(folder, settings)) and _has_work(folder):
        raise WelError(f"{folder} holds another run: {'; '.join(differing)}. {remedy}")


def claim(
    folder: Path, settings: Mapping[str, Any], overwrite: bool, arguments: list[str] | None = None
) -> None:
    """Make the folder this job's. `arguments` are kept so that its command can be shown again."""
    if not overwrite:
        check(folder, settings)

    def write() -> None:
        kept, claimed = {}, (folder / IDENTITY).exists()
        if overwrite or (claimed and _differences(folder, settings)):
            for path in [path for name in _OUTPUTS for path in folder.glob(name)]:
                remove(path)
        elif claimed:  # A group that is left out stays on disk, and so must its settings.
            kept = read_versioned(folder / IDENTITY)["settings"]
        identity = {"format": FORMAT, "settings": {**kept, **settings}, "arguments": arguments}
        write_json(folder / IDENTITY, identity)

    devices.on_leader(write)


def _differences(folder: Path, settings: Mapping[str, Any]) -> list[str]:
    saved = read_versioned(folder / IDENTITY)["settings"]
    keys = ["command"] if saved["command"] != settings["command"] else saved
    # Keys that only one side has are of other groups, or of releases whose defaults agree.
    return [
        "the data or its split differs"
        if key == "data"
        else f"{key} was {saved[key]} and is now {settings[key]}"
        for key in keys
        if settings.get(key, saved[key]) != saved[key]
    ]


def _has_work(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in _WORK)
