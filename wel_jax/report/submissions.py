"""The files that the Le-Wi-Di shared tasks take. The ending of a file's name says which it is."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

from wel_jax.data.labels import label_key
from wel_jax.errors import WelError, listing
from wel_jax.questions import OneLabel, Task
from wel_jax.report.tables import write_rows

TASK_A, TASK_B = "_test_soft.tsv", "_test_pe.tsv"
"""How the names of the 2025 shared task's submissions end."""
_TASK_OF_2023 = "_results.tsv"
SUBMISSIONS = (TASK_A, TASK_B, _TASK_OF_2023)

_ORDER_BY_DATASET: dict[str, Sequence[object]] = {
    "csc": range(7),  # Its file has a share for 0, although nobody gave that rating.
    "mp": range(2),
    "paraphrase": range(-5, 6),
    "varierrnli": ("contradiction", "entailment", "neutral"),
}
"""The classes that each dataset's submission lists, whichever of them a model has."""

_Piece = dict[str, list[Any]]


def write_submission(file: TextIO, path: Path, pieces: Iterable[_Piece], task: Task) -> None:
    """Write predictions as the submission that a path names, with no header.

    Args:
        file: Where to write.
        path: Its name, such as `CSC_test_soft.tsv`.
        pieces: The columns of some rows at a time.
        task: That of the model which predicted them.
    """
    name = path.name.lower()
    if name.endswith(_TASK_OF_2023):
        if not (isinstance(task, OneLabel) and task.classes == ("0", "1")):
            raise WelError(
                f"{path.name} names a Le-Wi-Di submission, which needs the classes 0 and 1. For an"
                " ordinary table, choose a name that does not end in _results.tsv."
            )
        for piece in pieces:
            write_rows(file, zip(piece["label"], piece["p_0"], piece["p_1"]), delimiter="\t")
        return
    order = _class_order(path, task)
    for piece in pieces:
        first_column = next(iter(piece))
        if first_column == "label":
            raise WelError("a submission needs each item's id. Name that column with --item.")
        lists = (_shares if name.endswith(TASK_A) else _labels)(piece, task, order)
        write_rows(file, zip(piece[first_column], map(_in_brackets, lists)), delimiter="\t")


def _class_order(path: Path, task: Task) -> list[int | None]:
    """Return the model's index of each class that a submission lists, or None if it lacks one."""
    dataset = path.name.lower().partition("_test_")[0]
    listed = [str(name) for name in _ORDER_BY_DATASET.get(dataset, task.classes)]
    index_by_key = {label_key(name): index for index, name in enumerate(task.classes)}
    order = [index_by_key.get(label_key(name)) for name in listed]
    if not set(order) >= set(index_by_key.values()):
        raise WelError(
            f"{path.name} names a submission for the classes {listing(listed)}, and the model has"
            f" {listing(task.classes)}. Use that dataset's model, or another name."
        )
    return order


def _shares(piece: _Piece, task: Task, order: Sequence[int | None]) -> list[Any]:
    """Return each row's list for Task A. In multi-label data a class has a share of no and yes."""
    zeros = [0.0] * len(piece["label"])
    columns = [zeros if index is None else piece[f"p_{task.classes[index]}"] for index in order]
    if task.multi_label:
        return [[[1 - share, share] for share in shares] for shares in zip(*columns)]
    return [list(shares) for shares in zip(*columns)]


def _labels(piece: _Piece, task: Task, order: Sequence[int | None]) -> list[Any]:
    """Return each row's list for Task B. In multi-label data each class has one of 0s and 1s."""
    if not task.multi_label:
        return piece["labels"]
    return [
        [[0] * len(by_class[0]) if index is None else by_class[index] for index in order]
        for by_class in piece["labels"]
    ]


def _in_brackets(value: Any) -> str:
    """Return nested lists as a submission has them, with no quotes around a string."""
    if isinstance(value, list):
        return f"[{', '.join(_in_brackets(entry) for entry in value)}]"
    return f"{value:.7g}" if isinstance(value, float) else str(value)
