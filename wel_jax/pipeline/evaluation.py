"""Scoring a saved model on new annotations, beside the rivals that ignore the text."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.config.load import Config
from wel_jax.data.cells import column_key
from wel_jax.data.table import plain_name
from wel_jax.ensemble.audience import Audience, warn_of_strangers
from wel_jax.ensemble.model import Ensemble, having_read, predict_crowd, unfamiliar
from wel_jax.evaluation import scores
from wel_jax.evaluation.acceptance import Accepted, accepted
from wel_jax.evaluation.decisions import ClassScores, per_class
from wel_jax.evaluation.judgements import Judgements
from wel_jax.evaluation.machines import GIVEN_MACHINES, given_machines
from wel_jax.evaluation.people import with_people
from wel_jax.evaluation.resampling import Resamples, interval
from wel_jax.evaluation.scores import Intervals, Prediction, Scores
from wel_jax.evaluation.slices import Slice, score_slices
from wel_jax.evaluation.thresholds import Caught, caught
from wel_jax.losses import metrics_for
from wel_jax.metrics import ANNOTATOR_F1, chosen_metrics
from wel_jax.pipeline.new_annotations import LeftOut, describe_left_out, without_learned
from wel_jax.pipeline.saved_metrics import metrics_to_report
from wel_jax.report.verdict import (
    describe_accepted,
    describe_given_machines,
    describe_scores,
    describe_slices,
)
from wel_jax.stack import targets_of


class Evaluation(NamedTuple):
    """What `wel evaluate` tells, under the keys of its `--json`."""

    items: int
    results: dict[str, Scores]
    """By method."""
    intervals: dict[str, Intervals]
    per_class: dict[str, ClassScores]
    caught: dict[str, Caught]
    """By the label of each of the model's thresholds."""
    accepted: Accepted | None
    """What it accepts without review, if it has a rule for that."""
    unfamiliar: float | None
    """The share of the texts that are unlike those that it learned from."""
    slices: list[Slice]
    leaks: LeftOut | None
    """How many items were left out because the model has learned from them."""
    ties: int
    verdict: list[str]
    """In sentences."""


def evaluate(
    model: Ensemble,
    folder: Path,
    data: Annotations,
    by: Sequence[str] = (),
    config: Config | None = None,
) -> Evaluation:
    """Score a model on those of some annotated items that it did not learn from.

    Args:
        model: The model.
        folder: Its folder, which has the texts that it learned from.
        data: Annotations in its classes.
        by: The columns, among the data's, whose values are each scored too.
        config: Its `metrics` are reported too, beside the built-in ones that the run had.
    """
    data, left_out = without_learned(data, {folder: model})
    manifest = model._manifest
    targets = targets_of(data)
    probs = predict_crowd(model, data.texts)
    section = metrics_to_report([folder], config, targets)
    metrics = metrics_for(model.values is not None, chosen_metrics(section))
    resamples = Resamples.of(len(data), data.cluster)
    results, samples = {}, {}
    methods = _methods(model, probs, data, wants_f1=bool(section.get(ANNOTATOR_F1)))
    for method, prediction in methods.items():
        results[method] = scores.score(prediction, targets, metrics)
        samples[method] = scores.bootstrap(prediction, targets, metrics, resamples)

    against_prior = interval(samples["wel"]["ce"] - samples["prior"]["ce"])
    verdict = describe_scores(
        results,
        against_prior,
        items=len(data),
        ties=data.ties,
        split="new",
        multi_label=data.multi_label,
    )
    verdict += describe_given_machines(results)
    is_unfamiliar = unfamiliar(model, data.texts)
    passed = None
    if manifest.acceptance and is_unfamiliar is not None:
        passed = accepted(manifest, probs, targets, is_unfamiliar)
        verdict += describe_accepted(passed, manifest.acceptance)
    if data.has_mostly_lone_votes and (manifest.acceptance or manifest.thresholds):
        verdict.append(
            "Most of these items have one person's label. A promise is about the majority's, so if"
            " people disagree, these scores are worse than the ones that it covers."
        )
    slices = []
    if by:
        assert data.cluster is not None
        columns = {name: data.columns[column_key(plain_name(name))] for name in by}
        slices = score_slices(methods["wel"], targets, data.cluster, columns)
        verdict += describe_slices(slices)
    verdict += describe_left_out("the model", left_out[folder])
    return Evaluation(
        items=len(data),
        results=results,
        intervals={method: scores.intervals(by_metric) for method, by_metric in samples.items()},
        per_class=per_class(data, probs, manifest.decide(probs), manifest.prior),
        caught={
            threshold.label: caught(threshold, probs, targets) for threshold in manifest.thresholds
        },
        accepted=passed,
        unfamiliar=None if is_unfamiliar is None else float(is_unfamiliar.mean()),
        slices=slices,
        leaks=left_out[folder],
        ties=data.ties,
        verdict=verdict,
    )


def _methods(
    model: Ensemble, probs: np.ndarray, data: Annotations, wants_f1: bool
) -> dict[str, Prediction]:
    """Return the predictions to score by name: the model's, and the baselines that ignore the text.

    `probs` are the model's calibrated [items, questions, answers] distributions. If the data names
    its annotators, each prediction also gets its labels for them, to be scored by their error, and
    if the caller `wants_f1` by that too.
    """
    methods = scores.readouts(probs, model._manifest)
    methods |= scores.blind_rivals(model._manifest.prior, len(data))
    given = given_machines(probs, data, model._manifest)
    added = {GIVEN_MACHINES: given} if given else {}
    if not data.annotators:
        return methods | added
    judges, is_seen = None, None
    if model._people:
        judges = having_read(Audience.of_judgements(model._people, data), model, data.texts)
        is_stranger = judges.annotators < 0
        is_seen = model._people.judged[judges.annotators] & ~is_stranger
        name_by_judgement = np.array(data.annotators, object)[data.annotator]
        warn_of_strangers(Counter(name_by_judgement[is_stranger]))
    real = Judgements(data, is_seen, wants_f1)
    return with_people(methods, real, model._manifest, judges) | added
