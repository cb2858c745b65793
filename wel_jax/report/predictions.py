"""Predictions as columns, and their file formats, all written a piece at a time."""

import functools
import itertools
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from wel_jax.annotators.agreement import disagreement
from wel_jax.data.inputs import Inputs
from wel_jax.data.table import plain_name
from wel_jax.ensemble.audience import Audience, answer, own_labels
from wel_jax.ensemble.machine_inputs import with_machine_labels
from wel_jax.ensemble.model import Ensemble, mix
from wel_jax.errors import WelError
from wel_jax.machine_labels import MachineLabels
from wel_jax.questions import in_one_cell
from wel_jax.report.tables import write_rows
from wel_jax.runtime.files import open_for_writing
from wel_jax.storage.predictions_file import writing_predictions

Columns = dict[str, list[Any]]

TASK_A, TASK_B = "_test_soft.tsv", "_test_pe.tsv"
"""How the names of the 2025 shared task's submissions end."""
_TASK_OF_2023 = "_results.tsv"
SUBMISSIONS = (TASK_A, TASK_B, _TASK_OF_2023)


def predicted_columns(
    model: Ensemble,
    inputs: Inputs,
    audience: Audience | None,
    readout: str,
    per_annotator: bool = False,
    machine_labels: MachineLabels | None = None,
) -> Columns:
    """Predict some rows, and return the columns that `wel predict` writes.

    Args:
        model: The model.
        inputs: The rows' texts, and their ids, which become the first columns.
        audience: Whom to predict for, or None for the crowd.
        readout: `ce` for calibrated shares in the `p_` columns, or `md` or `wasserstein` for shares
            that are sharpened for that distance.
        per_annotator: Add the column `labels`, with the label of each of a row's annotators.
        machine_labels: What machines say of the rows, if that is to count.
    """
    crowd, spread = mix(model, inputs.texts)
    crowd = with_machine_labels(crowd, model._manifest, machine_labels)
    predicted = answer(model._manifest, crowd, audience, readout)
    columns = {"label": model.task.named(predicted.labels)}
    if per_annotator and audience:
        columns["labels"] = _annotators_labels(model, crowd, audience)
    shares = model.task.shares(predicted.shares)
    numbers = {f"p_{name}": shares[:, index] for index, name in enumerate(model.classes)}
    numbers |= {"disagreement": disagreement(predicted.probs), "spread": spread}
    columns |= {name: np.round(values, 7).tolist() for name, values in numbers.items()}
    id_columns = {
        f"input_{name}" if name in columns else name: cells for name, cells in inputs.ids.items()
    }
    return id_columns | columns


def _annotators_labels(model: Ensemble, crowd: np.ndarray, audience: Audience) -> list[Any]:
    """Return, for each row, the labels that its own annotators are predicted to give.

    A row's entry lists a class for each annotator. In multi-label data it has a list for each class
    instead, with a 0 or 1 for each annotator.

    Args:
        model: The model.
        crowd: The crowd's [rows, questions, answers] distributions.
        audience: Each row's annotators.
    """
    labels = own_labels(model._manifest, crowd, audience)
    if not model.multi_label:
        labels = np.array(model.task.named(labels), object)
    row_ends = audience.sizes(len(crowd)).cumsum()[:-1]
    return [of_row.T.tolist() for of_row in np.split(labels, row_ends)]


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


def save_predictions(path: Path, pieces: Iterable[Columns], model: Ensemble, source: Path) -> None:
    """Write predictions in the format that the file's name asks for.

    Args:
        path: The file.
        pieces: The predictions.
        model: The model that made them.
        source: The file of their texts, which must not be replaced.
    """
    name = path.name.lower()
    if not name.endswith((*_TEXT_WRITERS, ".parquet")) or path.is_dir():
        raise WelError(f"--out {path} must be a file ending in .csv, .tsv, .jsonl or .parquet.")
    if name.endswith(_TASK_OF_2023) and (model.classes != ("0", "1") or model.multi_label):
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


def save_tasks(path: Path, columns: Columns, source: Path) -> None:
    """Write rows of texts to `path` as Label Studio tasks, without replacing their file `source`.

    The tasks have no prediction, which would sway the annotators.
    """
    names = [plain_name(name) for name in columns]
    tasks = [{"data": dict(zip(names, row))} for row in zip(*columns.values())]
    with writing_predictions(path, [source]) as scratch, open_for_writing(scratch) as file:
        json.dump(tasks, file, indent=1, ensure_ascii=False)
