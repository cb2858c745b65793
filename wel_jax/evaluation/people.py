"""Scoring predictions for named annotators, beside rivals that know less."""

from collections.abc import Mapping

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.annotators.agreement import label_counts
from wel_jax.annotators.panels import distances
from wel_jax.ensemble.audience import Audience, answer, own_labels
from wel_jax.ensemble.manifest import Manifest, median_class
from wel_jax.ensemble.people import People
from wel_jax.evaluation.scores import Prediction, ballots_for


def annotator_errors(labels: np.ndarray, data: Annotations) -> np.ndarray:
    """Return [items]: the mean error of the labels that were predicted for each item's annotators.

    A wrong class counts 1. In multi-label data the error is the share of the classes that are
    wrong. On a scale it is the distance, over the scale's length plus one step, as in the 2025
    shared task: 6 for ratings from 1 to 6.

    Args:
        labels: [judgements, questions], the label that is predicted for each judgement.
        data: The real judgements.
    """
    if data.values is None:
        by_question = (labels != data.answers).astype(float)
    else:
        values = np.array(data.values)
        distances_on_scale = abs(values[labels] - values[data.answers])
        by_question = distances_on_scale / np.ptp(values) * (1 - 1 / len(values))
    errors = by_question.mean(1)
    return np.bincount(data.item, errors * data.count) / np.bincount(data.item, data.count)


def with_people(
    methods: Mapping[str, Prediction], data: Annotations, model: Manifest, people: People | None
) -> dict[str, Prediction]:
    """Add to each method its error on the annotators' own labels, and add two more methods.

    Only the model's own methods, whose names start with `wel`, are told who the annotator is. The
    added `blind` is the same model when it is not told. The added `panel` predicts each item's
    shares among the annotators who really judged it.

    Args:
        methods: Predictions for the data's items, by their names in a report.
        data: Annotations that name their annotators.
        model: The model behind `wel`.
        people: Its annotator model. Without one there is no `panel`, and `wel` is blind too.
    """
    crowd = methods["wel"]
    blind_labels = model.decide_for_people(crowd.probs)[data.item]
    model_errors = annotator_errors(blind_labels, data)
    added = {"blind": crowd._replace(errors=model_errors)}
    if people:
        audience = Audience.of_judgements(people, data)
        model_errors = annotator_errors(own_labels(model, crowd.probs, audience), data)
        of_panel = answer(model, crowd.probs, audience, readout="ce")
        ballots = ballots_for(of_panel.labels, model)
        added["panel"] = Prediction(of_panel.probs, crowd.weights, ballots, model_errors)

    with_errors = {}
    for name, prediction in methods.items():
        errors = model_errors if name.startswith("wel") else _errors_of_rival(prediction, data)
        with_errors[name] = prediction._replace(errors=errors)
    return with_errors | added


def _errors_of_rival(rival: Prediction, data: Annotations) -> np.ndarray:
    """Return the [items] errors of a method that gives every annotator of an item one label."""
    if data.values:
        labels = median_class(rival.probs)  # That is its best guess at one rating.
    elif rival.ballots is not None:
        labels = rival.ballots.argmax(-1)
    else:
        labels = rival.probs.argmax(-1)
    return annotator_errors(labels[data.item], data)


def usual(train: Annotations, data: Annotations) -> Prediction:
    """Return the prediction of a baseline that knows the annotators and ignores the text.

    Each annotator's label is their commonest one in `train`, or on a scale their median. The
    distribution of an item of `data` is the mean of its annotators' label rates in `train`.
    """
    # A trace of the prior breaks ties, and gives rates to those who have no judgement in train.
    counts = label_counts(train) + 1e-3 * train.prior
    rates_by_annotator = counts / counts.sum(-1, keepdims=True)
    rates = rates_by_annotator[data.annotator]  # [judgements, questions, answers]
    labels = median_class(rates) if data.values else rates.argmax(-1)
    totals = np.zeros((len(data), *data.task.shape))
    np.add.at(totals, data.item, rates)
    probs = totals / totals.sum(-1, keepdims=True)
    return Prediction(probs, weights=np.ones(1), errors=annotator_errors(labels, data))


def task_a(
    crowd: np.ndarray, data: Annotations, model: Manifest, people: People | None
) -> np.ndarray:
    """Return [items]: the score of Task A in the 2025 shared task.

    That is the distance between an item's real shares and those predicted for its own annotators:
    Wasserstein on a scale, and otherwise Manhattan.

    Args:
        crowd: The model's calibrated [items, questions, answers] distributions.
        data: Annotations that name their annotators.
        model: The model.
        people: Its annotator model. Without one, the crowd's shares are used.
    """
    audience = Audience.of_judgements(people, data) if people else None
    readout = "wasserstein" if data.values else "md"
    shares = answer(model, crowd, audience, readout).shares
    return distances(shares, data.distributions, data.values)
