"""The members' logits on held-out items, beside those items' labels, and their file."""

import dataclasses
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from wel_jax.annotations import Annotations
from wel_jax.errors import WelError, first_line, listing
from wel_jax.losses import Targets
from wel_jax.questions import by_answer, yes_no
from wel_jax.runtime.files import read_arrays, write_arrays

HELD_OUT = ("dev", "test")


class Split(NamedTuple):
    """The members' logits on one split, and its items' labels."""

    logits: np.ndarray
    """[members, items, classes]"""
    soft: np.ndarray
    hard: np.ndarray
    """[items], or for multi-label data [items, classes]. Its logits are then the log-odds."""
    ids: np.ndarray | None = None
    votes: np.ndarray | None = None
    has_majority: np.ndarray | None = None
    """Shaped like `hard`: False for a tie, which no score of labels counts."""
    clusters: np.ndarray | None = None
    """[items]: items with one number are resampled together, for intervals."""

    @classmethod
    def of(cls, logits: np.ndarray, labels: Annotations) -> "Split":
        """From [members, items, classes] logits for these items."""
        soft, votes = labels.soft.astype(np.float32), labels.votes.astype(np.float32)
        ids = np.array(labels.ids, str)
        logits, hard = logits.astype(np.float32), labels.hard.astype(np.int32)
        return cls(logits, soft, hard, ids, votes, labels.has_majority, labels.cluster)

    @property
    def probs(self) -> np.ndarray:
        """Each member's distributions."""
        return softmax(by_answer(self.logits, self.hard.ndim == 2), -1)

    @property
    def distributions(self) -> np.ndarray:
        """The annotators' distributions."""
        return yes_no(self.soft) if self.hard.ndim == 2 else self.soft


@dataclasses.dataclass(frozen=True)
class Stack:
    """All that the search needs. `splits` has `dev`, and `test` where there is one.

    >>> stack = Stack.load("model/stack.npz")
    >>> stack.splits["dev"].logits.shape  # Members, items and classes.
    (3, 30, 3)
    """

    splits: Mapping[str, Split]
    members: tuple[str, ...]
    classes: tuple[str, ...]
    values: tuple[float, ...] | None = None

    @classmethod
    def of(cls, logits: np.ndarray, members: tuple[str, ...], data: Annotations) -> "Stack":
        """From [members, items, classes] logits for the data's dev and then test items."""
        parts = {name: part for name in HELD_OUT if len(part := data.part(name))}
        pieces = np.split(logits, [len(parts["dev"])], axis=1)
        splits = {name: Split.of(piece, parts[name]) for name, piece in zip(parts, pieces)}
        return cls(splits, members, data.classes, data.values)

    def targets(self, split: str) -> Targets:
        """One split's labels, as the losses take them."""
        values = None if self.values is None else np.array(self.values, np.float32)
        held = self.splits[split]
        return Targets(held.distributions, held.hard, values, _unless_all(held.has_majority))

    def select(self, members: slice | list[int]) -> "Stack":
        """The stack of only these members."""
        splits = {name: s._replace(logits=s.logits[members]) for name, s in self.splits.items()}
        names = tuple(np.array(self.members)[members].tolist())
        return dataclasses.replace(self, splits=splits, members=names)

    def save(self, path: str | Path, _sources: Sequence[str] = ()) -> None:
        """Write it as an `.npz` file."""
        arrays: dict[str, Any] = {"members": self.members, "classes": self.classes}
        for name, split in self.splits.items():
            arrays |= {f"{name}_{k}": x for k, x in split._asdict().items() if x is not None}
        arrays["values"] = self.values or ()
        arrays |= {"sources": _sources} if _sources else {}
        write_arrays(Path(path), arrays)

    @classmethod
    def load(cls, path: str | Path) -> "Stack":
        """Read and check a stack file, from this package or any other framework."""
        try:
            return _checked(_read(Path(path)))
        except WelError as error:
            raise WelError(f"{path} {error}") from error


def targets_of(data: Annotations) -> Targets:
    """These items' labels, as the losses take them."""
    values = data.values and np.array(data.values, np.float32)
    soft, hard = data.distributions.astype(np.float32), data.hard.astype(np.int32)
    return Targets(soft, hard, values, _unless_all(data.has_majority))


def _unless_all(has_majority: np.ndarray | None) -> np.ndarray | None:
    """Return the mask, or None if it leaves nothing out, which spares the search a product."""
    return None if has_majority is None or has_majority.all() else has_majority


def saved_sources(path: Path, splits: Sequence[str]) -> dict[str, np.ndarray]:
    """Each member's logits on these splits in a run's stack, under the hash of what made them."""
    found = read_arrays(path, "sources", *(f"{split}_logits" for split in splits))
    return dict(zip(found[0].tolist(), np.concatenate(found[1:], 1))) if found else {}


def _read(path: Path) -> dict[str, np.ndarray]:
    if not path.is_file():
        raise WelError("is not a file. Name a stack, such as the stack.npz in a run's folder.")
    fields = [f"{split}_{field}" for split in HELD_OUT for field in Split._fields]
    try:
        if not zipfile.is_zipfile(path):
            raise ValueError("it is not a whole .npz archive")
        with np.load(path, allow_pickle=False) as file:
            known = {*fields, "members", "classes", "values", "sources"}
            return {key: file[key] if key in known else np.empty(0) for key in file.files}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise WelError(
            f"cannot be read ({first_line(error)}). Write it with numpy.savez, from arrays of"
            " numbers and strings, not objects."
        ) from error


def _checked(arrays: dict[str, np.ndarray]) -> Stack:
    tested = any(f"test_{field}" in arrays for field in Split._fields[:3])
    splits = {name: _checked_split(arrays, name) for name in HELD_OUT[: 1 + tested]}
    count, _, classes = splits["dev"].logits.shape
    if tested and splits["test"].logits.shape[::2] != (count, classes):
        raise WelError(
            f"has dev_logits of shape {splits['dev'].logits.shape} and test_logits of shape"
            f" {splits['test'].logits.shape}. Both need the same members and classes."
        )

    multi_label = {split.hard.ndim == 2 for split in splits.values()}
    if True in multi_label and (False in multi_label or np.size(arrays.get("values", ()))):
        raise WelError(
            "is multi-label only in part. Give every split's hard labels the shape [items,"
            " classes], and omit values."
        )

    def names(key: str, size: int) -> tuple[str, ...]:
        given = arrays.get(key, np.arange(size))
        if given.shape != (size,):
            raise WelError(f"has {given.size} {key} for logits with {size}. Correct or omit {key}.")
        return tuple(given.astype(str).tolist())

    values = arrays.get("values", np.empty(0))
    numbers = values.shape == (classes,) and values.dtype.kind in "iuf"
    if values.size and not (numbers and (np.diff(values) > 0).all()):
        raise WelError(f"needs {classes} ascending numbers in values. Correct or omit values.")
    scale = tuple(values.astype(float).tolist()) or None
    return Stack(splits, names("members", count), names("classes", classes), scale)


def _checked_split(arrays: dict[str, np.ndarray], split: str) -> Split:
    keys = [f"{split}_{field}" for field in Split._fields]
    for key in keys[:3]:
        if key not in arrays:
            raise WelError(
                f"has no {key}. Its arrays are {listing(arrays)}. A split needs {split}_logits"
                f" [members, items, classes], {split}_soft [items, classes] and {split}_hard."
            )
        if arrays[key].dtype.kind not in "biuf":
            raise WelError(f"has {arrays[key].dtype} in {key}. Write it as numbers.")
    logits, soft, hard = (arrays[key] for key in keys[:3])
    several = hard.ndim == 2
    shaped = logits.ndim == 3 and logits.size and (several or logits.shape[2] > 1)
    if not shaped or soft.shape != logits.shape[1:] or hard.shape != soft.shape[: 1 + several]:
        raise WelError(
            f"has {keys[0]} of shape {logits.shape}, {keys[1]} {soft.shape} and {keys[2]}"
            f" {hard.shape}. They must be [members, items, classes], [items, classes] and"
            " [items], with two classes or more. Multi-label hard labels are [items, classes]."
        )
    logits, shares = logits.astype(np.float32), yes_no(soft.astype(float)) if several else soft
    # A logit of -inf is the logarithm of a zero probability, and is fine beside a finite one.
    infinite = ~np.isfinite(by_answer(logits, several).max(-1))
    unsummed, last = abs(shares.sum(-1) - 1) > 0.03 + 1e-6, shares.shape[-1] - 1
    faults = [
        (keys[0], infinite, "NaN or infinity", "Drop or redo that member"),
        (keys[1], ~(shares >= 0).all(-1), "NaN or a negative share", "Write shares from 0 to 1"),
        (keys[1], unsummed, "a sum more than .03 from 1", "Divide each row by its sum"),
        (keys[2], ~np.isin(hard, range(last + 1)), "a label that is no class", f"Use 0 to {last}"),
    ]
    for key, wrong, fault, remedy in faults:
        if wrong.any():
            raise WelError(f"has {fault} at {key}{np.argwhere(wrong)[0].tolist()}. {remedy}.")
    ids, votes, has_majority, clusters = (arrays.get(key) for key in keys[3:])
    if has_majority is not None and (has_majority.shape, has_majority.dtype) != (hard.shape, bool):
        raise WelError(
            f"needs a boolean for each label in {split}_has_majority. Correct or omit it."
        )
    if clusters is not None and clusters.shape != hard.shape[:1]:
        raise WelError(f"needs a value for each item in {split}_clusters. Correct or omit it.")
    soft, hard = soft.astype(np.float32), hard.astype(np.int32)
    return Split(logits, soft, hard, ids, votes, has_majority, clusters)
