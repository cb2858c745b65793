"""Writing rows of predictions, or of texts to label, in each format and a piece at a time."""

import functools
import itertools
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TextIO

from wel_jax.data.table import plain_name
from wel_jax.errors import WelError
from wel_jax.questions import OneLabel, Task, in_one_cell
from wel_jax.report.tables import write_rows
from wel_jax.runtime.files import open_for_writing
from wel_jax.storage.predictions_file import writing_predictions

Columns = dict[str, list[Any]]

TASK_A, TASK_B = "_test_soft.tsv", "_test_pe.tsv"
"""How the names of the 2025 shared task's submissions end."""
_TASK_OF_2023 = "_results.tsv"
SUBMISSIONS = (TASK_A, TASK_B, _TASK_OF_2023)
_FORMATS_FOR_LABELLING = (".json", ".csv", ".tsv", ".jsonl", ".parquet")


def write_csv(file: TextIO, pieces: Iterable[Columns], delimiter: str = ",") -> None:
    """Write the pieces as one table, and flush after each so that a pipe gets it at once."""
    for number, piece in enumerate(pieces):
        if number == 0:
            write_rows(file, [list(piece)], delimiter)
        columns = {**piece, "label": [in_one_cell(label) for label in piece["label"]]}
        write_rows(file, zip(*columns.values()), delimiter)
        file.flush()


def _write_jsonl(file: TextIO, pieces: Iterable[Columns]) -> None:
    """Write a JSON object on a line for each row."""
    for piece in pieces:
        for row in zip(*piece.values()):
            record = dict(zip(piece, row))
            file.write(json.dumps(record, ensure_ascii=False) + "\n")


def write_json(file: TextIO, pieces: Iterable[Columns]) -> None:
    """Write one JSON list, with an object on a line for each row."""
    separator = "[\n"
    for piece in pieces:
        for row in zip(*piece.values()):
            file.write(separator + json.dumps(dict(zip(piece, row))))
            separator = ",\n"
        file.flush()
    file.write("[]\n" if separator == "[\n" else "\n]\n")


def _write_submission_of_2023(file: TextIO, pieces: Iterable[Columns]) -> None:
    """Write each row's hard label, p(0) and p(1), with no header."""
    for piece in pieces:
        write_rows(file, zip(piece["label"], piece["p_0"], piece["p_1"]), delimiter="\t")


def _write_task_a(file: TextIO, pieces: Iterable[Columns]) -> None:
    """Write a submission to Task A of the 2025 shared task: each row's id and its list of shares.

    In multi-label data, each class has a pair of shares, for no and for yes.
    """
    for piece in pieces:
        names = list(piece)
        names_after_ids = names[names.index("label") :]
        share_columns = [piece[name] for name in names_after_ids if name.startswith("p_")]
        lists: list[Any] = [list(shares) for shares in zip(*share_columns)]
        if _has_sets(piece):
            lists = [[[1 - share, share] for share in shares] for shares in lists]
        _write_lists(file, piece, lists)


def _write_task_b(file: TextIO, pieces: Iterable[Columns]) -> None:
    """Write Task B of the 2025 shared task: each row's id, and its annotators' labels."""
    for piece in pieces:
        _write_lists(file, piece, piece["labels"])


def _has_sets(piece: Columns) -> bool:
    """Return whether a piece's labels are lists of classes."""
    return isinstance(piece["label"][0], list)


def _write_lists(file: TextIO, piece: Columns, lists: Iterable[Any]) -> None:
    """Write each row's id, which is in the piece's first column, beside its list."""
    first_column = next(iter(piece))
    if first_column == "label":
        raise WelError("a submission needs each item's id. Name that column with --item.")
    write_rows(file, zip(piece[first_column], map(_in_brackets, lists)), delimiter="\t")


def _in_brackets(value: Any) -> str:
    """Return nested lists as a submission has them, with no quotes around a string."""
    if isinstance(value, list):
        return f"[{', '.join(_in_brackets(entry) for entry in value)}]"
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def _write_parquet(path: Path, pieces: Iterable[Columns]) -> None:
    """Write the pieces as one Parquet file."""
    import pyarrow
    from pyarrow import parquet

    def as_table(piece: Columns) -> pyarrow.Table:
        """Return one piece of the predictions as an Arrow table."""
        # The type cannot be inferred from a piece whose sets are all empty.
        label_type = pyarrow.list_(pyarrow.string()) if _has_sets(piece) else None
        return pyarrow.table({**piece, "label": pyarrow.array(piece["label"], label_type)})

    tables = map(as_table, pieces)
    first = next(tables)
    with parquet.ParquetWriter(path, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


_TEXT_WRITERS: dict[str, Callable[[TextIO, Iterable[Columns]], None]] = {
    _TASK_OF_2023: _write_submission_of_2023,
    TASK_A: _write_task_a,
    TASK_B: _write_task_b,
    ".jsonl": _write_jsonl,
    ".csv": write_csv,
    ".tsv": functools.partial(write_csv, delimiter="\t"),
}
"""By the ending of a file's name. The first that fits counts."""


def save_rows(path: Path, pieces: Iterable[Columns], task: Task | None, source: Path) -> None:
    """Write rows in the format that the file's name asks for.

    Args:
        path: The file.
        pieces: The rows, which have a column `label`.
        task: That of the model which predicted them, if any.
        source: The file of their texts, which must not be replaced.
    """
    name = path.name.lower()
    if not name.endswith((*_TEXT_WRITERS, ".parquet")) or path.is_dir():
        raise WelError(f"--out {path} must be a file ending in .csv, .tsv, .jsonl or .parquet.")
    if name.endswith(_TASK_OF_2023) and not (
        isinstance(task, OneLabel) and task.classes == ("0", "1")
    ):
        raise WelError(
            f"{path.name} names a Le-Wi-Di submission, which needs the classes 0 and 1. For an"
            " ordinary table, choose a name that does not end in _results.tsv."
        )
    with writing_predictions(path, [source]) as scratch:
        if name.endswith(".parquet"):
            _write_parquet(scratch, pieces)
        else:
            ending = next(ending for ending in _TEXT_WRITERS if name.endswith(ending))
            with open_for_writing(scratch) as file:
                _TEXT_WRITERS[ending](file, pieces)


def check_name_for_labelling(path: Path) -> None:
    """Refuse an `--out` that is no format for texts to label."""
    name = path.name.lower()
    if not name.endswith(_FORMATS_FOR_LABELLING) or name.endswith(SUBMISSIONS):
        raise WelError(
            "texts to label go in a .json for Label Studio, or in a .csv, .tsv, .jsonl or .parquet"
            " table. Change --out."
        )


def save_tasks(path: Path, columns: Columns, source: Path) -> None:
    """Write rows of texts to `path` as Label Studio tasks, without replacing their file `source`.

    The tasks have no prediction, which would sway the annotators.
    """
    names = [plain_name(name) for name in columns]
    tasks = [{"data": dict(zip(names, row))} for row in zip(*columns.values())]
    with writing_predictions(path, [source]) as scratch, open_for_writing(scratch) as file:
        json.dump(tasks, file, indent=1, ensure_ascii=False)
