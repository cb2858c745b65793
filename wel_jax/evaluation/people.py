"""Scoring predictions for named annotators, beside rivals that know less."""

from collections.abc import Mapping

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.annotators.agreement import label_counts
from wel_jax.annotators.panels import distances
from wel_jax.ensemble.audience import Audience, answer, own_labels
from wel_jax.ensemble.manifest import Manifest, median_class
from wel_jax.evaluation.judgements import Judgements, OwnLabels
from wel_jax.evaluation.scores import Prediction, ballots_for


def with_people(
    methods: Mapping[str, Prediction], real: Judgements, model: Manifest, judges: Audience | None
) -> dict[str, Prediction]:
    """Add to each method its label for each judgement, and add two more methods.

    Only the model's own methods, whose names start with `wel`, are told who the annotator is. The
    added `blind` is the same model when it is not told. The added `panel` predicts each item's
    shares among the annotators who really judged it.

    Args:
        methods: Predictions for some items, by their names in a report.
        real: Those items' judgements.
        model: The model behind `wel`.
        judges: Each judgement's annotator. It is None for a model that knows nobody, and then there
            is no `panel`, and `wel` is blind too.
    """
    crowd = methods["wel"]
    of_model = OwnLabels(model.decide_for_people(crowd.probs)[real.data.item], real)
    added = {"blind": crowd._replace(own_labels=of_model)}
    if judges:
        of_model = OwnLabels(own_labels(model, crowd.probs, judges), real)
        of_panel = answer(model, crowd.probs, judges, readout="ce")
        ballots = ballots_for(of_panel.labels, model)
        added["panel"] = Prediction(of_panel.probs, crowd.weights, ballots, of_model)

    with_labels = {}
    for name, prediction in methods.items():
        labels = of_model if name.startswith("wel") else _labels_of_rival(prediction, real)
        with_labels[name] = prediction._replace(own_labels=labels)
    return with_labels | added


def _labels_of_rival(rival: Prediction, real: Judgements) -> OwnLabels:
    """Return the labels of a method that gives every annotator of an item the same one."""
    if real.data.values:
        labels = median_class(rival.probs)  # That is its best guess at one rating.
    elif rival.ballots is not None:
        labels = rival.ballots.argmax(-1)
    else:
        labels = rival.probs.argmax(-1)
    return OwnLabels(labels[real.data.item], real)


def usual(train: Annotations, real: Judgements) -> Prediction:
    """Return the prediction of a baseline that knows the annotators and ignores the text.

    Each annotator's label is their commonest one in `train`, or on a scale their median. The
    distribution of an item is the mean of its annotators' label rates in `train`.
    """
    data = real.data
    # A trace of the prior breaks ties, and gives rates to those who have no judgement in train.
    counts = label_counts(train) + 1e-3 * train.prior
    rates_by_annotator = counts / counts.sum(-1, keepdims=True)
    rates = rates_by_annotator[data.annotator]  # [judgements, questions, answers]
    labels = median_class(rates) if data.values else rates.argmax(-1)
    totals = np.zeros((len(data), *data.task.shape))
    np.add.at(totals, data.item, rates)
    probs = totals / totals.sum(-1, keepdims=True)
    return Prediction(probs, weights=np.ones(1), own_labels=OwnLabels(labels, real))


def task_a(
    crowd: np.ndarray, data: Annotations, model: Manifest, judges: Audience | None
) -> np.ndarray:
    """Return [items]: the score of Task A in the 2025 shared task.

    That is the distance between an item's real shares and those predicted for its own annotators:
    Wasserstein on a scale, and otherwise Manhattan.

    Args:
        crowd: The model's calibrated [items, questions, answers] distributions.
        data: Annotations that name their annotators.
        model: The model.
        judges: Each judgement's annotator. With None, the crowd's shares are used.
    """
    readout = "wasserstein" if data.values else "md"
    shares = answer(model, crowd, judges, readout).shares
    return distances(shares, data.distributions, data.values)
