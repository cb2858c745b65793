"""Opening what earlier releases stored. The rest of the package knows only today's format."""

import contextlib
import itertools
import sys
import types
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wel_jax.annotations import Text
from wel_jax.errors import WelError
from wel_jax.runtime.files import read_arrays, read_json

TEXT_HASHES = "members/seen.npz"
"""Up to format 2, a run and a saved model had a salted hash of each of their texts here."""

_FIELD_SEPARATOR = " | "
_MOST_WAYS_TO_SPLIT = 1000


def texts_from_items_table(run: Path, fields: int) -> dict[str, dict[str, Text]] | None:
    """Return the texts of a run of format 1 or 2 by split and id, from its `items.csv`.

    That table joins a text's fields. The run's hashes tell where to part them again.
    """
    from wel_jax.data.formats import read_table

    try:
        table = read_table(run / "items.csv")
    except WelError:
        return None
    if not {"id", "split", "text"} <= table.cells.keys():
        return None
    ways = [_ways_to_split(joined, fields) for joined in table["text"]]
    is_known = hashed_texts(
        run, [way for of_text in ways for way in of_text], ("train", "dev", "test")
    )
    known = iter(itertools.repeat(False) if is_known is None else is_known)
    by_split: dict[str, dict[str, Text]] = {"train": {}, "dev": {}, "test": {}}
    for key, split, of_text in zip(table["id"], table["split"], ways):
        matching = [way for way in of_text if next(known)]
        if split in by_split:
            by_split[split][key] = (matching or of_text)[-1]
    return by_split if by_split["train"] and by_split["dev"] else None


def _ways_to_split(joined: str, fields: int) -> list[Text]:
    """Return the texts of so many fields that `items.csv` would show as this cell."""
    # A reader strips the space before the separator that follows an empty first field.
    if fields > 1 and joined.startswith("| "):
        joined = " " + joined
    parts = joined.split(_FIELD_SEPARATOR)
    parts = [""] * (fields - len(parts)) + parts
    ways = []
    all_cuts = itertools.combinations(range(1, len(parts)), fields - 1)
    for cuts in itertools.islice(all_cuts, _MOST_WAYS_TO_SPLIT):
        spans = itertools.pairwise([0, *cuts, len(parts)])
        ways.append(tuple(_FIELD_SEPARATOR.join(parts[start:end]) for start, end in spans))
    return ways


def hashed_texts(run: Path, texts: Sequence[Text], splits: Sequence[str]) -> np.ndarray | None:
    """Return whether each text is in one of these splits, by the `TEXT_HASHES` of a folder.

    The result is None for a folder with no such file.
    """
    from wel_jax.data.clusters import text_hashes

    salt = read_arrays(run / TEXT_HASHES, "salt")
    if not salt:
        return None
    # The first release kept no hashes of test.
    known = [hashes for split in splits for hashes in read_arrays(run / TEXT_HASHES, split)]
    return np.isin(text_hashes(str(salt[0]), texts), np.concatenate([np.zeros(0, "<u8"), *known]))


def purpose_of(name: str, names: Collection[str]) -> str:
    """Return what a file was written for, in a folder whose record does not say.

    Args:
        name: The file, relative to the folder.
        names: All that commands wrote there.
    """
    if name.startswith(("scores.", "differences.", "comparison.")):
        return "a comparison"
    if name.startswith("tables/"):
        return "a study"
    if name in ("labels.csv", "suspects.csv", "revisit.csv", "consensus.html"):
        return "a consensus"
    is_shared_table = name in ("items.csv", "annotators.csv") and "ensemble.json" not in names
    if is_shared_table or name in ("pairs.csv", "groups.csv", "audit.html"):
        if "consensus.html" in names:
            return "a consensus"
        if "audit.html" in names:
            return "an audit"
    return "a run"


class _Dropped:
    """Stands for a class of an old pickle whose value is needed no more."""

    def __new__(cls, *fields: Any) -> "_Dropped":
        return super().__new__(cls)


def provide_pickled_names() -> None:
    """Let `pickle` find the classes that an `Ensemble` of format 1 or 2 held, and that are gone."""
    module = types.ModuleType("wel_jax.ensemble.seen")
    vars(module)["SeenTexts"] = _Dropped
    sys.modules[module.__name__] = module


def majorities(run: Path, soft: np.ndarray, hard: np.ndarray) -> np.ndarray:
    """Return `has_majority` for a split in the stack of a run of format 1 or 2, which lacks it.

    Args:
        run: The run's folder.
        soft: [items, classes], the split's shares.
        hard: Its labels, in which a hash broke each tie unless a shared task published them.
    """
    with contextlib.suppress(WelError, KeyError, TypeError):
        dataset = read_json(run / "report.json")["config"]["data"]["name"]
        if dataset in ("armis", "convabuse", "hsbrexit", "mdagreement"):
            return np.ones(hard.shape, bool)
    if hard.ndim == 2:
        return abs(soft - 0.5) > 1e-6
    return (soft > soft.max(1, keepdims=True) - 1e-6).sum(1) == 1
