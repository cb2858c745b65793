"""Scoring a run and its rivals, for its report."""

import platform
from collections.abc import Mapping
from importlib import metadata
from typing import NamedTuple

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.config.part_sources import describe_parts
from wel_jax.config.plan import Plan
from wel_jax.config.values import nest
from wel_jax.ensemble.audience import Audience
from wel_jax.ensemble.manifest import Manifest
from wel_jax.ensemble.readout import read_out
from wel_jax.evaluation import scores
from wel_jax.evaluation.acceptance import accepted
from wel_jax.evaluation.decisions import ClassScores, per_class, referrals
from wel_jax.evaluation.judgements import Judgements
from wel_jax.evaluation.leaks import count_leaks
from wel_jax.evaluation.machines import (
    GIVEN_MACHINES,
    RIVAL_PREFIX,
    WITHOUT_MACHINES,
    given_machines,
    machines_as_rivals,
)
from wel_jax.evaluation.people import task_a, usual, with_people
from wel_jax.evaluation.report import PeopleFacts, Report, Results, TaskScore
from wel_jax.evaluation.resampling import Resamples, interval
from wel_jax.evaluation.scores import Intervals, Prediction
from wel_jax.evaluation.thresholds import Caught, caught, choices, labels_to_catch
from wel_jax.losses import TERMS, Loss, TaskTargets, metrics_for, sign
from wel_jax.metrics import ANNOTATOR_F1, chosen_metrics
from wel_jax.models.language import resolve_encoder
from wel_jax.runtime import devices
from wel_jax.runtime.reuse import reused
from wel_jax.stack import Split, Stack

_LIBRARIES = (
    *("wel-jax", "jax", "flax", "optax", "evosax", "transformers", "tokenizers", "numpy"),
    *("scikit-learn", "orbax-checkpoint", "tensorflow-datasets", "ml-collections"),
)
_PAIRED_RIVALS = (
    "single",
    "prior",
    "commonest",
    "blind",
    "usual",
    WITHOUT_MACHINES,
    GIVEN_MACHINES,
)


class _HeldOut(NamedTuple):
    """A held-out split, with what the model and its rivals predict for it."""

    data: Annotations
    targets: TaskTargets
    resamples: Resamples
    methods: dict[str, Prediction]
    """By the rows' names in the report."""
    judges: Audience | None
    """Each judgement's annotator, if the model knows any."""

    @property
    def probs(self) -> np.ndarray:
        """The model's calibrated [items, questions, answers] distributions."""
        return self.methods["wel"].probs


def summarise(
    plan: Plan,
    data: Annotations,
    stack: Stack,
    single: Stack,
    model: Manifest,
    judges: Mapping[str, Audience],
    people_facts: PeopleFacts | None,
    without_machines: Mapping[str, Prediction] | None,
    unfamiliar: Mapping[str, np.ndarray],
) -> Report:
    """Score a model and its rivals on dev and test.

    Args:
        plan: The run's plan.
        data: Its annotations, which were split.
        stack: The members' logits.
        single: Those of the main encoder alone.
        model: The model.
        judges: By split, each judgement's annotator. It is empty if the model knows nobody.
        people_facts: What is to be said of its annotator model.
        without_machines: By split, its predictions without any members that machines taught.
        unfamiliar: By split, whether each item is unlike those that it learned from.
    """
    metrics = reported_metrics(plan, data)
    splits = {
        name: _predict(name, plan, data, stack, single, model, judges.get(name))
        for name in stack.splits
    }
    for name, split in splits.items():
        _add_machine_methods(split, data, model, (without_machines or {}).get(name))
    results = _score(splits, metrics)
    last_split = list(splits)[-1]
    intervals, paired = _intervals(last_split, splits[last_split], metrics)
    tasks = {}
    if data.annotators:
        tasks = {name: _task_scores(split, model) for name, split in splits.items()}

    dev, main = splits["dev"], plan.groups[0]
    encoder, _ = resolve_encoder(main.encoder.name, data.part("train").texts, main.kind)
    saved_model = model.as_json()
    trains_on_dev = any(group.folds for group in plan.groups)
    leaks = reused("leaks", (plan.data, trains_on_dev), lambda: count_leaks(data, trains_on_dev))
    # With `members.kind=auto`, the data chose these two.
    as_trained = {"members.kind": main.kind, "members.folds": main.folds}
    return Report(
        config=nest({**plan.values, **as_trained}),
        parts=describe_parts(plan.values),
        versions=_versions(),
        encoder=encoder,
        pretrained=_pinned_encoders(model),
        devices=devices.describe(),
        classes=data.classes,
        multi_label=data.multi_label,
        also={extra.name: extra.task.classes for extra in data.also},
        items={name: len(data.indices(name)) for name in ("train", *splits)},
        ties={name: split.data.ties for name, split in splits.items()},
        members=stack.members,
        weights=model.readout.weights.tolist(),
        readout={**saved_model["readout"], "method": plan.readout.method},
        loss=_joint_loss(plan, results, model),
        results=results,
        intervals=intervals,
        paired=paired,
        tasks=tasks,
        threshold=saved_model["threshold"],
        thresholds=dict(model.thresholds),
        threshold_choices={
            label: choices(label, dev.probs, dev.targets)
            for label in labels_to_catch(plan.threshold, dev.data)
        },
        caught={name: _caught(split, model) for name, split in splits.items()},
        acceptance=saved_model.get("acceptance"),
        accepted={
            name: accepted(model, split.probs, split.targets, unfamiliar[name])
            for name, split in splits.items()
            if model.acceptance
        },
        unfamiliar={name: float(marks.mean()) for name, marks in unfamiliar.items()},
        per_class={name: _per_class(split, model) for name, split in splits.items()},
        referrals={
            name: referrals(split.probs, model.decide(split.probs), split.targets)
            for name, split in splits.items()
        },
        leaks={name: counts._asdict() for name, counts in leaks.items()},
        annotators=people_facts,
        machine_only=len(data.machine_only or ()),
    )


def reported_metrics(plan: Plan, data: Annotations) -> dict[str, Loss]:
    """Return what a run's report scores: the usual metrics, the plan's terms, and its `metrics`."""
    used_terms = {name: term for name, term in TERMS.items() if plan.loss.get(name)}
    further = used_terms | plan.terms | chosen_metrics(plan.metrics)
    return metrics_for(ordered=data.values is not None, extra=further)


def _predict(
    name: str,
    plan: Plan,
    data: Annotations,
    stack: Stack,
    single: Stack,
    model: Manifest,
    judges: Audience | None,
) -> _HeldOut:
    """Return a held-out split with the predictions of the model and of every baseline.

    Args:
        name: `dev` or `test`.
        plan: The run's plan.
        data: The run's annotations, which were split.
        stack: The members' logits.
        single: The logits of the main encoder alone.
        model: The model.
        judges: Each judgement's annotator, if the model knows any.
    """
    split = stack.splits[name]
    items = data.part(name)
    methods = scores.readouts(read_out(split.distributions, model.readout), model)
    methods |= _rivals(split, single.splits[name], model)
    if data.annotators:
        train = data.part("train")
        is_seen = (train.workloads > 0)[items.annotator]
        real = Judgements(items, is_seen, wants_f1=bool(plan.metrics.get(ANNOTATOR_F1)))
        methods = with_people(methods, real, model, judges)
        methods["usual"] = usual(train, real)
    resamples = Resamples.of(len(items), split.clusters)
    return _HeldOut(items, split.targets, resamples, methods, judges)


def _add_machine_methods(
    split: _HeldOut, data: Annotations, model: Manifest, without_machines: Prediction | None
) -> None:
    """Add to a split's methods the machines, and those that show what they gained."""
    rivals = machines_as_rivals(data, split.data)
    given = given_machines(split.probs, split.data, model)
    if without_machines:
        split.methods[WITHOUT_MACHINES] = without_machines
    if rivals and given:
        split.methods.update({GIVEN_MACHINES: given, **rivals})


def _rivals(split: Split, single: Split, model: Manifest) -> dict[str, Prediction]:
    """Return the baselines' predictions on a split, by their names in the report.

    They are the main encoder alone, whose logits `single` has, the members' average and their vote,
    two that ignore the text, and each group alone if there are several.
    """
    by_member = split.distributions
    rivals = {"single": scores.averaging(single.distributions), **scores.rivals(by_member)}
    rivals |= scores.blind_rivals(model.prior, len(split.hard))
    if len(model.groups) > 1:
        group_ends = np.cumsum([len(group.members) for group in model.groups])
        for group, of_group in zip(model.groups, np.split(by_member, group_ends)):
            rivals[f"{group.name}_alone"] = scores.averaging(of_group)
    return rivals


def _score(splits: Mapping[str, _HeldOut], metrics: Mapping[str, Loss]) -> Results:
    """Return every method's scores on every split."""
    results: Results = {}
    for name, split in splits.items():
        for method, prediction in split.methods.items():
            results.setdefault(method, {})[name] = scores.score(prediction, split.targets, metrics)
    return results


def _intervals(
    name: str, split: _HeldOut, metrics: Mapping[str, Loss]
) -> tuple[dict[str, dict[str, Intervals]], dict[str, dict[str, Intervals]]]:
    """Return the 95% bootstrap intervals on the split of this `name`.

    Returns:
        Those of each method's own scores, and those of the model's scores less each main
        baseline's. Both are by method, then by `name`, and then by metric.
    """
    samples = {
        method: scores.bootstrap(prediction, split.targets, metrics, split.resamples)
        for method, prediction in split.methods.items()
    }
    own, paired = {}, {}
    for method, by_metric in samples.items():
        own[method] = {name: scores.intervals(by_metric)}
        if method in _PAIRED_RIVALS or method.startswith(RIVAL_PREFIX):
            gaps = {metric: samples["wel"][metric] - by_metric[metric] for metric in by_metric}
            paired[method] = {name: scores.intervals(gaps)}
    return own, paired


def _task_scores(split: _HeldOut, model: Manifest) -> dict[str, TaskScore]:
    """Return the 2025 shared task's scores on a split whose annotators are named.

    Task A is the distance from each item's real shares, and Task B the error on each annotator's
    own label.
    """
    own_labels = split.methods["wel"].own_labels
    assert own_labels is not None
    errors_by_task = {
        "A": task_a(split.probs, split.data, model, split.judges),
        "B": own_labels.item_errors,
    }
    return {
        task: TaskScore(
            score=float(errors.mean()), interval=interval(split.resamples.means(errors))
        )
        for task, errors in errors_by_task.items()
    }


def _caught(split: _HeldOut, model: Manifest) -> dict[str, Caught]:
    """Return what each of the model's thresholds catches on a split, by its label."""
    return {
        threshold.label: caught(threshold, split.probs, split.targets)
        for threshold in model.thresholds
    }


def _per_class(split: _HeldOut, model: Manifest) -> dict[str, ClassScores]:
    """Return how well the model finds each class on a split."""
    return per_class(split.data, split.probs, model.decide(split.probs), model.prior)


def _joint_loss(plan: Plan, results: Results, model: Manifest) -> float:
    """Return the plan's joint loss on dev. As in the search, no threshold moves the labels."""
    without_thresholds = results.get("likeliest", results["wel"])
    terms = {"l2": float(np.linalg.norm(model.readout.weights)), **without_thresholds["dev"]}
    used = {name: coefficient for name, coefficient in plan.loss.items() if coefficient}
    return sum(sign(name) * coefficient * terms[name] for name, coefficient in used.items())


def _pinned_encoders(model: Manifest) -> dict[str, str]:
    """Return the name and the commit of each group's encoder, where it came from the hub."""
    return {
        group.name: group.encoder.model.pinned
        for group in model.groups
        if group.encoder and group.encoder.model.pinned
    }


def _versions() -> dict[str, str]:
    """Return the version of Python and of each main library."""
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:  # A checkout runs without being installed.
            versions[name] = "not installed"
    return versions
