"""Writing rows of predictions, or of texts to label, in each format and a piece at a time."""

import functools
import itertools
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TextIO

from wel_jax.data.table import plain_name
from wel_jax.errors import WelError
from wel_jax.questions import Task, in_one_cell
from wel_jax.report.submissions import SUBMISSIONS, write_submission
from wel_jax.report.tables import write_rows
from wel_jax.runtime.files import open_for_writing
from wel_jax.storage.predictions_file import writing_predictions

Columns = dict[str, list[Any]]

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


def _write_parquet(path: Path, pieces: Iterable[Columns]) -> None:
    """Write the pieces as one Parquet file."""
    import pyarrow
    from pyarrow import parquet

    def as_table(piece: Columns) -> pyarrow.Table:
        """Return one piece of the predictions as an Arrow table."""
        # The type cannot be inferred from a piece whose sets are all empty.
        has_sets = isinstance(piece["label"][0], list)
        label_type = pyarrow.list_(pyarrow.string()) if has_sets else None
        return pyarrow.table({**piece, "label": pyarrow.array(piece["label"], label_type)})

    tables = map(as_table, pieces)
    first = next(tables)
    with parquet.ParquetWriter(path, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


_TEXT_WRITERS: dict[str, Callable[[TextIO, Iterable[Columns]], None]] = {
    ".jsonl": _write_jsonl,
    ".csv": write_csv,
    ".tsv": functools.partial(write_csv, delimiter="\t"),
}
"""By the ending of a file's name."""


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
    with writing_predictions(path, [source]) as scratch:
        if name.endswith(".parquet"):
            _write_parquet(scratch, pieces)
            return
        with open_for_writing(scratch) as file:
            if task and name.endswith(SUBMISSIONS):
                write_submission(file, path, pieces, task)
            else:
                _TEXT_WRITERS[Path(name).suffix or name](file, pieces)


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
