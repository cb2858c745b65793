"""Writing a stack's file, and reading and checking one, which any framework may have written.

The checks' messages start with a verb, since `read_stack` puts the file's name before them.
"""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wel_jax.errors import WelError, first_line, listing
from wel_jax.questions import Task, task_for
from wel_jax.runtime.files import write_arrays
from wel_jax.stack.split import HELD_OUT, Split

Arrays = Mapping[str, np.ndarray]
"""A file's arrays, by their names."""

_REQUIRED = ("logits", "soft", "hard")
_OPTIONAL = ("ids", "votes", "has_majority", "clusters")
"""The fields of a `Split` that the file has, each under a name such as `dev_logits`."""
_SUM_TOLERANCE = 0.03 + 1e-6
"""How far an item's shares, which may be rounded, may sum from 1."""


def write_stack(path: Path, splits: Mapping[str, Split], members: Sequence[str]) -> None:
    """Write a stack's file.

    Args:
        path: The file.
        splits: `dev`, and perhaps `test`.
        members: The members' names.
    """
    task = splits["dev"].task
    arrays: dict[str, Any] = {"members": members, "classes": task.classes}
    for name, split in splits.items():
        for field in _REQUIRED + _OPTIONAL:
            if getattr(split, field) is not None:
                arrays[f"{name}_{field}"] = getattr(split, field)
    arrays["values"] = task.values or ()
    write_arrays(path, arrays)


def read_stack(path: Path) -> tuple[dict[str, Split], tuple[str, ...]]:
    """Read and check a stack's file, and return its splits and its members' names.

    Raises:
        WelError: If the file is missing or is no sound stack.
    """
    try:
        arrays = _read_archive(path)
        splits = _checked_splits(arrays)
        member_count = len(splits["dev"].logits)
        return splits, _names(arrays, "members", member_count)
    except WelError as error:
        raise WelError(f"{path} {error}") from error


def _read_archive(path: Path) -> Arrays:
    """Read an `.npz` file's arrays by name, or raise a `WelError`.

    An array whose name is not part of a stack is not loaded. It is returned empty, so that a
    message can still list its name.
    """
    if not path.is_file():
        raise WelError("is not a file. Name a stack, such as the stack.npz in a run's folder.")
    known = {f"{split}_{field}" for split in HELD_OUT for field in _REQUIRED + _OPTIONAL}
    known |= {"members", "classes", "values"}
    try:
        if not zipfile.is_zipfile(path):
            raise ValueError("it is not a whole .npz archive")
        with np.load(path, allow_pickle=False) as file:
            return {key: file[key] if key in known else np.empty(0) for key in file.files}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise WelError(
            f"cannot be read ({first_line(error)}). Write it with numpy.savez, from arrays of"
            " numbers and strings, not objects."
        ) from error


def _checked_splits(arrays: Arrays) -> dict[str, Split]:
    """Return the split `dev`, and `test` if the file has it, with the classes' names.

    Each is checked alone, and then both must have the same members and classes.
    """
    splits = {"dev": _checked_split(arrays, "dev")}
    member_count, _, class_count = splits["dev"].logits.shape
    if any(f"test_{field}" in arrays for field in _REQUIRED):
        splits["test"] = _checked_split(arrays, "test")
        test_members, _, test_classes = splits["test"].logits.shape
        if (test_members, test_classes) != (member_count, class_count):
            raise WelError(
                f"has dev_logits of shape {splits['dev'].logits.shape} and test_logits of shape"
                f" {splits['test'].logits.shape}. Both need the same members and classes."
            )

    values = arrays.get("values", np.empty(0))
    are_sets = [split.task.multi_label for split in splits.values()]
    if any(are_sets) and (values.size or not all(are_sets)):
        raise WelError(
            "is multi-label only in part. Give every split's hard labels the shape [items,"
            " classes], and omit values."
        )
    scale = _checked_scale(values, class_count)
    task = task_for(_names(arrays, "classes", class_count), scale, multi_label=all(are_sets))
    return {name: split._replace(task=task) for name, split in splits.items()}


def _names(arrays: Arrays, key: str, count: int) -> tuple[str, ...]:
    """Return the `count` names in the array `key`, or numbers if the file has no such array."""
    names = arrays.get(key, np.arange(count))
    if names.shape != (count,):
        raise WelError(f"has {names.size} {key} for logits with {count}. Correct or omit {key}.")
    return tuple(names.astype(str).tolist())


def _checked_scale(values: np.ndarray, class_count: int) -> list[float] | None:
    """Return the classes' places on a scale, or None if `values` is empty."""
    if not values.size:
        return None
    has_number_per_class = values.shape == (class_count,) and values.dtype.kind in "iuf"
    if not (has_number_per_class and (np.diff(values) > 0).all()):
        raise WelError(f"needs {class_count} ascending numbers in values. Correct or omit values.")
    return values.astype(float).tolist()


def _checked_split(arrays: Arrays, name: str) -> Split:
    """Return the split `dev` or `test`, checked on its own. Its classes are only numbered."""
    logits, soft, hard = (_numbers(arrays, name, field) for field in _REQUIRED)
    task = _task_of_shapes(name, logits, soft, hard)
    logits = logits.astype(np.float32)
    _check_numbers(name, task, logits, soft, hard)

    optional = {field: arrays.get(f"{name}_{field}") for field in _OPTIONAL}
    split = Split(logits, soft.astype(np.float32), hard.astype(np.int32), task, **optional)
    mask = split.has_majority
    if mask is not None and (mask.shape != hard.shape or mask.dtype != bool):
        raise WelError(
            f"needs a boolean for each label in {name}_has_majority. Correct or omit it."
        )
    if split.clusters is not None and split.clusters.shape != (len(hard),):
        raise WelError(f"needs a value for each item in {name}_clusters. Correct or omit it.")
    return split


def _numbers(arrays: Arrays, split: str, field: str) -> np.ndarray:
    """Return an array that a split needs. Refuse one that is missing or holds no numbers."""
    key = f"{split}_{field}"
    if key not in arrays:
        raise WelError(
            f"has no {key}. Its arrays are {listing(arrays)}. A split needs {split}_logits"
            f" [members, items, classes], {split}_soft [items, classes] and {split}_hard."
        )
    if arrays[key].dtype.kind not in "biuf":
        raise WelError(f"has {arrays[key].dtype} in {key}. Write it as numbers.")
    return arrays[key]


def _task_of_shapes(split: str, logits: np.ndarray, soft: np.ndarray, hard: np.ndarray) -> Task:
    """Return the task, with numbered classes, that a split's shapes imply. Refuse other shapes."""
    if logits.ndim == 3 and logits.size and soft.shape == logits.shape[1:]:
        item_count, class_count = soft.shape
        are_sets = hard.shape == (item_count, class_count)
        are_single_labels = hard.shape == (item_count,) and class_count > 1
        if are_sets or are_single_labels:
            return task_for([str(number) for number in range(class_count)], multi_label=are_sets)
    raise WelError(
        f"has {split}_logits of shape {logits.shape}, {split}_soft {soft.shape} and {split}_hard"
        f" {hard.shape}. They must be [members, items, classes], [items, classes] and"
        " [items], with two classes or more. Multi-label hard labels are [items, classes]."
    )


def _check_numbers(
    split: str, task: Task, logits: np.ndarray, soft: np.ndarray, hard: np.ndarray
) -> None:
    """Refuse logits, shares and labels that are impossible, and say where the first one is."""

    def refuse(field: str, is_wrong: np.ndarray, fault: str, remedy: str) -> None:
        """Raise a `WelError` that names the first place at which a mask is true, if any.

        Args:
            field: The array that is checked: `logits`, `soft` or `hard`.
            is_wrong: The mask, whose last axis is the questions.
            fault: What is wrong there, in words.
            remedy: What to do about it.
        """
        if is_wrong.any():
            place = np.argwhere(task.for_users(is_wrong, question_axis=-1))[0].tolist()
            raise WelError(f"has {fault} at {split}_{field}{place}. {remedy}.")

    # A logit of -inf is the logarithm of a zero probability, and is fine beside a finite one.
    is_infinite = ~np.isfinite(task.answer_logits(logits).max(-1))
    refuse("logits", is_infinite, "NaN or infinity", "Drop or redo that member")

    distributions = task.distributions(soft.astype(float))
    is_no_share = ~(distributions >= 0).all(-1)
    refuse("soft", is_no_share, "NaN or a negative share", "Write shares from 0 to 1")
    is_unsummed = abs(distributions.sum(-1) - 1) > _SUM_TOLERANCE
    refuse("soft", is_unsummed, "a sum more than .03 from 1", "Divide each row by its sum")

    _, answer_count = task.shape
    is_no_answer = ~np.isin(task.with_question_axis(hard), range(answer_count))
    refuse("hard", is_no_answer, "a label that is no class", f"Use 0 to {answer_count - 1}")
