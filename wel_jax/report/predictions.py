"""Predictions as columns, and their file formats, all written a piece at a time."""

import functools
import itertools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from wel_jax.annotators.agreement import disagreement
from wel_jax.data.inputs import Inputs
from wel_jax.data.table import plain_name
from wel_jax.ensemble.audience import Audience, answer, own_labels
from wel_jax.ensemble.model import Ensemble, mix
from wel_jax.errors import WelError
from wel_jax.questions import as_shares, in_one_cell, named
from wel_jax.report.tables import write_rows
from wel_jax.runtime.files import open_for_writing
from wel_jax.storage.predictions_file import writing_predictions

Columns = dict[str, list[Any]]

TASK_A, TASK_B = "_test_soft.tsv", "_test_pe.tsv"
"""How the names of the 2025 shared task's submissions end."""


def predicted_columns(
    model: Ensemble, inputs: Inputs, audience: Audience | None, readout: str, each: bool = False
) -> Columns:
    """The columns that `wel predict` writes. With `each`, `labels` has every member's own too."""
    crowd, spread = mix(model, inputs.texts)
    probs, shares, labels = answer(model._manifest, crowd, audience, readout)
    numbers = {f"p_{name}": x for name, x in zip(model.classes, as_shares(shares).T)}
    numbers |= {"disagreement": disagreement(probs), "spread": spread}
    ours, ids = {"label": named(labels, model.classes)}, inputs.ids
    if each and audience:
        own = own_labels(model._manifest, crowd, audience)
        own = own if model.multi_label else np.array(model.classes, object)[own]
        ends = audience.sizes(len(crowd)).cumsum()[:-1]
        ours["labels"] = [x.T.tolist() for x in np.split(own, ends)]
    ours |= {name: np.round(values, 7).tolist() for name, values in numbers.items()}
    return {f"input_{name}" if name in ours else name: cells for name, cells in ids.items()} | ours


def write_csv(file: TextIO, pieces: Iterable[Columns], delimiter: str = ",") -> None:
    """Write the pieces under one header."""
    for number, piece in enumerate(pieces):
        write_rows(file, [list(piece)] * (number == 0), delimiter)
        cells = piece | {"label": [*map(in_one_cell, piece["label"])]}
        write_rows(file, zip(*cells.values()), delimiter)
        file.flush()


def _write_jsonl(file: TextIO, pieces: Iterable[Columns]) -> None:
    for piece in pieces:
        records = (dict(zip(piece, row)) for row in zip(*piece.values()))
        file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def _write_submission(file: TextIO, pieces: Iterable[Columns]) -> None:
    """Le-Wi-Di 2023: no header, and the hard label, p(0) and p(1)."""
    for piece in pieces:
        write_rows(file, zip(piece["label"], piece["p_0"], piece["p_1"]), "\t")


def _write_shares(file: TextIO, pieces: Iterable[Columns]) -> None:
    """Le-Wi-Di 2025, Task A: the id and a list of shares, or of each class's no and yes."""
    for piece in pieces:
        shares = zip(*(cells for name, cells in _after_ids(piece) if name.startswith("p_")))
        several = isinstance(piece["label"][0], list)
        _write_lists(file, piece, ([[1 - x, x] if several else x for x in row] for row in shares))


def _write_labels(file: TextIO, pieces: Iterable[Columns]) -> None:
    """Le-Wi-Di 2025, Task B: the id and a list of labels, in the order of its annotators."""
    for piece in pieces:
        _write_lists(file, piece, piece["labels"])


def _after_ids(piece: Columns) -> Iterable[tuple[str, list[Any]]]:
    return itertools.dropwhile(lambda column: column[0] != "label", piece.items())


def _write_lists(file: TextIO, piece: Columns, lists: Iterable[Any]) -> None:
    if (first := next(iter(piece))) == "label":
        raise WelError("a submission needs each item's id. Name that column with --item.")
    write_rows(file, zip(piece[first], map(_spelled, lists)), "\t")


def _spelled(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_spelled, value))}]"
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def _write_parquet(path: Path, pieces: Iterable[Columns]) -> None:
    import pyarrow
    from pyarrow import parquet

    def as_table(piece: Columns) -> pyarrow.Table:
        kind = pyarrow.list_(pyarrow.string()) if isinstance(piece["label"][0], list) else None
        return pyarrow.table(piece | {"label": pyarrow.array(piece["label"], kind)})

    tables = map(as_table, pieces)
    first = next(tables)
    with parquet.ParquetWriter(path, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


_TEXT_FORMATS: dict[str, Any] = {"_results.tsv": _write_submission, ".jsonl": _write_jsonl}
_TEXT_FORMATS |= {TASK_A: _write_shares, TASK_B: _write_labels}
_TEXT_FORMATS |= {".csv": write_csv, ".tsv": functools.partial(write_csv, delimiter="\t")}


def save_predictions(path: Path, pieces: Iterable[Columns], model: Ensemble, source: Path) -> None:
    """Write the format that the name asks for, of the predictions for the file `source`."""
    ending = next((e for e in [*_TEXT_FORMATS, ".parquet"] if path.name.lower().endswith(e)), None)
    if ending is None or path.is_dir():
        raise WelError(f"--out {path} must be a file ending in .csv, .tsv, .jsonl or .parquet.")
    if ending == "_results.tsv" and (model.classes != ("0", "1") or model.multi_label):
        raise WelError(
            f"{path.name} names a Le-Wi-Di submission, which needs the classes 0 and 1. For an"
            " ordinary table, choose a name that does not end in _results.tsv."
        )
    with writing_predictions(path, [source]) as scratch:
        if ending == ".parquet":
            _write_parquet(scratch, pieces)
        else:
            with open_for_writing(scratch) as file:
                _TEXT_FORMATS[ending](file, pieces)


def save_tasks(path: Path, columns: Columns, source: Path) -> None:
    """Write Label Studio tasks. They have no prediction, which would sway the annotators."""
    names = [plain_name(name) for name in columns]
    tasks = [{"data": dict(zip(names, row))} for row in zip(*columns.values())]
    with writing_predictions(path, [source]) as scratch, open_for_writing(scratch) as file:
        json.dump(tasks, file, indent=1, ensure_ascii=False)
