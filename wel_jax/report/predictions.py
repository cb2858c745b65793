"""Predictions as the columns that `wel predict` writes."""

from typing import Any, NamedTuple

import numpy as np

from wel_jax.annotators.agreement import disagreement
from wel_jax.data.inputs import Inputs
from wel_jax.ensemble.audience import Audience, answer, own_labels
from wel_jax.ensemble.explanation import Explanation, explain
from wel_jax.ensemble.machine_inputs import with_machine_labels
from wel_jax.ensemble.model import Ensemble, having_read, mix, unfamiliar
from wel_jax.machine_labels import MachineLabels
from wel_jax.report.explanations import as_cell
from wel_jax.report.row_files import Columns

ACCEPT, REVIEW = "accept", "review"


class Request(NamedTuple):
    """What is asked of each row, beside its label and its shares."""

    readout: str = "ce"
    """`ce` for calibrated shares in the `p_` columns, or `md` or `wasserstein` for shares that are
    sharpened for that distance."""
    per_annotator: bool = False
    """Whether to add the column `labels`, with the label of each of a row's annotators."""
    explain: bool = False


class Predicted(NamedTuple):
    """The predictions for some rows."""

    columns: Columns
    """What `wel predict` writes."""
    explanations: list[list[Explanation]]
    """Each row's, if they were asked for."""


def predict_rows(
    model: Ensemble,
    inputs: Inputs,
    request: Request,
    audience: Audience | None = None,
    machine_labels: MachineLabels | None = None,
) -> Predicted:
    """Predict some rows.

    Args:
        model: The model.
        inputs: The rows' texts, and their ids, which become the first columns.
        request: What to give for each.
        audience: Whom to predict for, or None for the crowd.
        machine_labels: What machines say of the rows, if that is to count.
    """
    manifest = model._manifest
    crowd, spread = mix(model, inputs.texts)
    crowd = with_machine_labels(crowd, manifest, machine_labels)
    audience = audience and having_read(audience, model, inputs.texts)
    predicted = answer(manifest, crowd, audience, request.readout)
    columns = {"label": model.task.named(predicted.labels)}
    if request.per_annotator and audience:
        columns["labels"] = _annotators_labels(model, crowd, audience)
    shares = model.task.shares(predicted.shares)
    numbers = {f"p_{name}": shares[:, index] for index, name in enumerate(model.classes)}
    numbers |= {"disagreement": disagreement(predicted.probs), "spread": spread}
    columns |= {name: np.round(values, 7).tolist() for name, values in numbers.items()}

    is_unfamiliar = unfamiliar(model, inputs.texts)
    if is_unfamiliar is not None:
        columns["unfamiliar"] = is_unfamiliar.astype(int).tolist()
        if manifest.acceptance:
            # The promise is about the crowd's label, so a person's other one is never accepted.
            is_crowds = (predicted.labels == manifest.decide(crowd)).all(1)
            is_accepted = manifest.accepts(crowd, is_unfamiliar) & is_crowds
            columns["action"] = np.where(is_accepted, ACCEPT, REVIEW).tolist()
    explanations = []
    if request.explain:
        explanations = explain(model, inputs.texts, predicted.labels)
        columns["explanation"] = [as_cell(of_row) for of_row in explanations]
    return Predicted(_with_input_columns(inputs.ids, columns), explanations)


def _with_input_columns(inputs: Columns, predicted: Columns) -> Columns:
    """Put the input's columns before the predicted ones. One that clashes starts with `input_`."""
    columns: Columns = {}
    for name, cells in inputs.items():
        new_name = name
        while new_name in predicted or (new_name != name and new_name in inputs):
            new_name = f"input_{new_name}"
        columns[new_name] = cells
    return columns | predicted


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
