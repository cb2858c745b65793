"""A folder's work belongs to one set of settings. Other work replaces it only once it is whole.

The new work is made in `.next`. Renaming that to `.whole` is the moment at which it takes over:
from then on it is read there, until its files have been linked into their usual places.
"""

import contextlib
import logging
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from wel_jax.errors import WelError
from wel_jax.runtime import fingerprints, hosts
from wel_jax.runtime.files import FORMAT, WHOLE, read_versioned, remove, staged
from wel_jax.runtime.lock import locked
from wel_jax.runtime.seeds import check_one_run
from wel_jax.runtime.workdir import Workdir

log = logging.getLogger(__name__)

IDENTITY = "run.json"
NEXT = ".next"

_WORK = re.compile(r"members/[^/]+/[^/.]+|ensemble\.json|stack\.npz|trials\.\w+|cells/.+")

# Work from before these keys existed was made with these.
_IMPLIED = {"train.optimiser": "adamw", "train.item_weights": "equal", "members.folds": 0}
_IMPLIED["data.join_near_duplicates"] = False

Json = Mapping[str, Any]


class Occupied(WelError):
    """A folder holds work that was made with other settings."""


class Claim(NamedTuple):
    """Where a command will work."""

    home: Workdir
    workdir: Workdir
    """`home`, or the folder within it where a replacement is made."""
    settings: Json
    fresh: bool
    """Whether what `workdir` holds is to be deleted first."""
    notes: Json
    """What `run.json` keeps beside the settings."""


@contextlib.contextmanager
def held(workdir: Workdir) -> Iterator[None]:
    """Lock a folder, and end a replacement that was cut short. The first host holds it for all."""

    def hold() -> None:
        stack.enter_context(locked(workdir.root))
        settle(workdir)

    with contextlib.ExitStack() as stack:
        hosts.on_leader(hold)
        yield


def find_claim(
    home: Workdir, settings: Json, overwrite: bool, outputs: Sequence[str], notes: Json
) -> Claim:
    """Decide where to work, or refuse. Nothing is written. `outputs` are names to be written."""
    pending = Workdir(home.root / NEXT)

    def decide() -> tuple[bool, bool] | str:
        check_one_run(home.root, "Pass --seeds N again, or another --workdir")
        home.check(IDENTITY, *outputs)
        resumable = (pending.root / IDENTITY).exists() and not _differences(pending, settings)
        if not any(map(_WORK.fullmatch, home.written())):
            stale = (home.root / IDENTITY).exists() and bool(_differences(home, settings))
            return False, overwrite or stale
        if not overwrite and not (differing := _differences(home, settings)):
            return False, False
        if overwrite or resumable:
            return True, not resumable
        return "; ".join(differing)

    hosts.check_same(settings)
    if isinstance(decision := hosts.on_leader(decide), str):
        raise Occupied(
            f"{home.root} holds another run: {decision}. Pass another --workdir, or --overwrite to"
            " replace that work."
        )
    replacing, fresh = decision
    return Claim(home, pending if replacing else home, settings, fresh, notes)


@contextlib.contextmanager
def claimed(claim: Claim) -> Iterator[Workdir]:
    """Work under a claim. If the block succeeds, its work replaces the folder's."""
    home, workdir, settings, fresh, notes = claim

    def begin() -> None:
        kept = {}
        if fresh:
            workdir.remove(reversed(workdir.written()))
        elif (workdir.root / IDENTITY).exists():
            # A group that is left out stays on disk, and so must its settings.
            kept = recorded(workdir.root)["settings"]
        workdir.write_json(IDENTITY, {"format": FORMAT, "settings": {**kept, **settings}, **notes})

    def replace() -> None:
        home.check(*(names := workdir.written()))
        inside = (path.relative_to(workdir.root).as_posix() for path in workdir.root.rglob("*"))
        for name in (name for name in inside if (workdir.root / name).is_file()):
            if "/." not in f"/{name}" and not f"{name}/".startswith(tuple(f"{x}/" for x in names)):
                workdir.check(name)  # That folder is about to go, and this is the user's.
        workdir.root.rename(home.root / WHOLE)
        settle(home)

    hosts.on_leader(begin)
    if workdir != home:
        log.info("The earlier work in %s is kept until its replacement is whole.", home.root)
    yield workdir
    if workdir != home:
        hosts.on_leader(replace)


def recorded(folder: Path) -> dict[str, Any]:
    """A folder's `run.json`."""
    remedy = "Restore it from a copy, or train again with --overwrite."
    saved = read_versioned(folder / IDENTITY, remedy)
    kinds = {"settings": dict, "config": dict, "reading": dict, "arguments": list}
    sound = all(isinstance(saved.get(key) or kind(), kind) for key, kind in kinds.items())
    if not sound or "command" not in (saved.get("settings") or {}):
        raise WelError(f"{folder / IDENTITY} is damaged. {remedy}")
    return saved


def settle(home: Workdir) -> None:
    """Put a whole replacement's files in their places. It can be stopped and begun again."""
    if not (whole := Workdir(home.root / WHOLE)).root.exists():
        return
    home.remove(reversed(home.written()))
    for name in whole.written():
        with home.writing(name) as path, staged(path) as scratch:
            if (source := whole.root / name).is_symlink():
                scratch.symlink_to(source.readlink())
            elif source.is_dir():
                shutil.copytree(source, scratch, copy_function=link)
            else:
                link(source, scratch)
    remove(whole.root)


def link(source: str | Path, target: str | Path) -> None:
    """Give a file a second name, or copy it."""
    try:
        os.link(source, target)
    except OSError:  # Some file systems have no hard links.
        shutil.copyfile(source, target)


def _differences(workdir: Workdir, settings: Json) -> list[str]:
    try:
        saved = recorded(workdir.root)["settings"]
    except WelError as error:
        return [str(error).partition(". Restore")[0].rstrip(".")]
    if saved["command"] != settings["command"]:
        return [f"command was {saved['command']} and is now {settings['command']}"]
    return differences(saved, settings)


def differences(saved: Json, settings: Json) -> list[str]:
    """In words, how some settings differ from saved ones."""
    groups = {"", *(f"groups.{key.split('.')[1]}." for key in saved if key.startswith("groups."))}
    saved = {group + key: value for group in groups for key, value in _IMPLIED.items()} | {**saved}
    # Keys that only one side has are of other groups, or of releases whose defaults agree.
    changes = (_difference(key, saved[key], settings[key]) for key in saved if key in settings)
    return list(dict.fromkeys(filter(None, changes)))


def _difference(key: str, old: Any, new: Any) -> str:
    if old == new or (isinstance(new, dict) and fingerprints.same_function(old, new)):
        return ""
    if isinstance(old, dict) or isinstance(new, dict) or ".result" in key:
        return f"{key.partition('.result')[0]} computes something else"
    if key == "data":
        return "the data or its split differs"
    if key.endswith(".checksum"):
        return f"the content of {key.removesuffix('.checksum')} differs"
    return f"{key} was {old} and is now {new}"
