"""Predicting and scoring with a saved run, as the commands do."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from wel_jax.config.load import Config
from wel_jax.data.formats.frames import as_columns
from wel_jax.ensemble.audience import Audience
from wel_jax.ensemble.model import Ensemble, people_of
from wel_jax.ensemble.new_texts import fields_of, is_table
from wel_jax.errors import WelError
from wel_jax.pipeline import evaluation
from wel_jax.pipeline.new_annotations import annotations_for
from wel_jax.pipeline.prediction import Tally, predict_pieces
from wel_jax.report.predictions import Request

Names = str | Sequence[str]
"""One name, or several."""


def predict(
    run: str | Path | Ensemble,
    texts: Any,
    *,
    keep: Names = (),
    explain: bool = False,
    readout: str = "ce",
    annotator: str = "",
    panel: Any = None,
    machine: Names = (),
    confidence: Names = (),
    text: Names = (),
    item: Names = (),
    encoding: str = "",
) -> pd.DataFrame:
    """Do what `wel predict` does, and return its table, with `unfamiliar` and any `action`.

    Args:
        run: A run's folder, or its model.
        texts: A file, a table, or a list of texts.
        keep: The columns to carry through.
        explain: Whether to add the words that moved each prediction.
        readout: `ce` is calibrated. `md` and `wasserstein` are sharpened for those distances.
        annotator: The column that names whom to predict each row for.
        panel: Whom to predict every row for: a list of names, or a dict of traits and their values.
        machine: The machines whose labels count too, each as `NAME` or `NAME=COLUMN`.
        confidence: Their confidences, each as `MACHINE=COLUMN`.
        text: The columns of texts.
        item: The columns of ids.
        encoding: That of the file.

    >>> predict("model", ["a stripe herd", ""])[["label", "unfamiliar"]].values.tolist()[0]
    ['zebra', 0]
    """
    model = run if isinstance(run, Ensemble) else Ensemble.load(run)
    if annotator and panel is not None:
        raise WelError("a prediction is for an annotator or for a panel. Leave one out.")
    audience = None if panel is None else Audience.of_panel(people_of(model), panel)
    names = {"keep": keep, "machine": machine, "confidence": confidence, "text": text, "item": item}
    flags = {flag: _as_list(value) for flag, value in names.items()}
    pieces = predict_pieces(
        model,
        _as_source(texts, model.fields),
        {**flags, "annotator": annotator, "encoding": encoding},
        Request(readout, explain=explain),
        Tally(),
        audience,
        for_own_annotators=bool(annotator),
    )
    return pd.concat([pd.DataFrame(piece) for piece in pieces], ignore_index=True)


def evaluate(
    run: str | Path, data: Any, *, by: Names = (), config: Config | None = None, **reading: Any
) -> dict[str, Any]:
    """Do what `wel evaluate` does, and return what it prints with `--json`.

    Args:
        run: A run's folder.
        data: New annotations, as `read_annotations` takes them.
        by: The columns for each of whose values there are scores too, under `slices`.
        config: What `load_config` takes, or what it gave. Its `metrics` are reported too.
        reading: Keywords of `read_annotations`. Those of the run fill in for the others.

    >>> scored = evaluate("model", "export.csv", by="split")
    >>> scored["items"], [each["value"] for each in scored["slices"]]
    (30, ['test'])
    """
    folder = Path(run)
    model = Ensemble.load(folder)
    columns = _as_list(by)
    annotations = annotations_for(model, [folder], data, reading, columns)
    return evaluation.evaluate(model, folder, annotations, columns, config)._asdict()


def _as_list(names: Any) -> list[str]:
    """Return a keyword's value as the words of a repeated flag."""
    if isinstance(names, dict):
        return [f"{name}={column}" for name, column in names.items()]
    return [names] if isinstance(names, str) else list(names)


def _as_source(texts: Any, fields: Sequence[str]) -> Any:
    """Return a file as its `Path`, a table as it is, and a list of texts as a table."""
    if isinstance(texts, str | Path):
        return Path(texts)
    texts = as_columns(texts)
    is_records = isinstance(texts, list) and texts and isinstance(texts[0], dict)
    if is_table(texts) or is_records:
        return texts
    return [dict(zip(fields[-len(text) :], text)) for text in fields_of(texts, fields)]
