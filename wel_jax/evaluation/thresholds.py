"""Catching a class from a chosen probability up, and what each such threshold would do."""

import logging
from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.config.plan import ThresholdPlan
from wel_jax.data.labels import label_key
from wel_jax.ensemble.manifest import Threshold, covered
from wel_jax.errors import Uncertified, WelError, listing
from wel_jax.evaluation.guarantees import (
    Promise,
    Trials,
    advice,
    cut_with_few_errors,
    cut_with_few_misses,
    just_under,
    shortfall,
)
from wel_jax.losses import TaskTargets
from wel_jax.questions import Task
from wel_jax.stack import Split

log = logging.getLogger(__name__)

_RECALLS = (1.0, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.3, 0.1)
_ROUND_DOWN = 1 - 6e-4
"""A number that is multiplied by this and rounded to four figures is lower than it was."""


class Caught(TypedDict):
    """What a threshold does on some items. A score is None where it is undefined."""

    at: float
    precision: float | None
    recall: float | None
    flagged: float
    """The share of all items that reach it."""


def labels_to_catch(plan: ThresholdPlan, dev: Annotations) -> list[str]:
    """Return the labels that a threshold is, or could be, set for. A question has at most one.

    If the plan names several classes of one question, they become one label, joined by commas. If
    it names none, each question gets its rarest class among those that are the majority label of a
    dev item. The rarest of all then comes first.

    Raises:
        WelError: If the plan needs a class and names none, or names what no threshold can catch.
    """
    task = dev.task
    wins = dev.wins.sum(0)
    winners = [task.classes[index] for index in np.argsort(wins, kind="stable") if wins[index]]
    if not plan.label:
        _, answer_count = task.shape
        if plan.at and answer_count > 2:
            raise WelError("threshold.at needs the class to catch. Name it with threshold.label.")
        return [names[0] for names in _by_question(winners, task)]

    labels = []
    for names in _by_question(_named_classes(plan.label, task), task):
        if not any(name in winners for name in names):
            raise WelError(
                f'threshold.label is "{plan.label}", which names the majority label of no dev item.'
                f" Choose from {listing(name for name in task.classes if name in winners)}."
            )
        is_ambiguous = len(names) > 1 and any("," in name for name in names)
        if is_ambiguous or not task.leaves_a_rival(names, winners):
            raise WelError(
                f'threshold.label is "{plan.label}". Name classes that have no comma, and leave out'
                " one that is the majority label of a dev item."
            )
        labels.append(",".join(names))
    return labels


def _named_classes(label: str, task: Task) -> list[str]:
    """Return the classes that a user's `threshold.label` names, in the task's order.

    The label is one class, or several with commas between them. An unknown class is a `WelError`.
    """
    class_by_key = {label_key(name): name for name in task.classes}
    words = [label] if label_key(label) in class_by_key else label.split(",")
    named = {class_by_key.get(label_key(word.strip())) for word in words}
    if None in named:
        raise WelError(
            f'threshold.label is "{label}", which names a class that the data lacks. Choose'
            f" from {listing(task.classes)}."
        )
    return [name for name in task.classes if name in named]


def _by_question(names: Sequence[str], task: Task) -> list[list[str]]:
    """Group classes by the question that they answer, and keep their order."""
    question_by_name = dict(zip(task.classes, task.question_of_class.tolist()))
    groups: dict[int, list[str]] = {}
    for name in names:
        groups.setdefault(question_by_name[name], []).append(name)
    return list(groups.values())


def _truth(label: str, targets: TaskTargets) -> tuple[np.ndarray, np.ndarray]:
    """Return two [items] masks for a threshold's label, which names one class or several.

    The first says whether the item's hard label is one of those classes. The second says whether
    the item has a majority, and so counts in precision and recall.
    """
    question, is_caught = covered(label, targets.task)
    return is_caught[targets.hard[:, question]], targets.counted[:, question] > 0


def fit_thresholds(
    plan: ThresholdPlan, labels: Sequence[str], probs_by_model: Sequence[np.ndarray], dev: Split
) -> tuple[Threshold, ...]:
    """Return the thresholds that keep the plan's promise, or none if it asks for none.

    A label for which dev cannot certify one is left out with a warning, so that one rare class does
    not stop the others. If that holds for every label, it is a `WelError`.

    Args:
        plan: The recall or the precision to reach, or the threshold itself.
        labels: What needs a threshold, from `labels_to_catch`.
        probs_by_model: The [items, questions, answers] distributions on dev of each model that will
            use the thresholds. All of them must keep the promise.
        dev: The labels and the clusters of those items.
    """
    if not (plan.recall or plan.precision):
        if plan.label and not plan.at:
            log.warning(
                "threshold.label alone gives a table of thresholds, and changes no label. To use"
                " one, set threshold.at, threshold.recall or threshold.precision too."
            )
        return tuple(Threshold(label, plan.at) for label in labels if plan.at)
    task = dev.targets.task
    thresholds, refusals = [], []
    for label in labels:
        coverage = covered(label, task)
        probs = np.stack([coverage.probability(model_probs) for model_probs in probs_by_model])
        try:
            thresholds.append(_choose_threshold(label, probs, dev, plan))
        except WelError as refusal:
            refusals.append(refusal)
    if refusals and not thresholds:
        raise refusals[-1]
    for reason in refusals:
        log.warning("%s", reason)
    _warn_of_unmet(labels if plan.label else task.classes, thresholds, task)
    return tuple(thresholds)


def _warn_of_unmet(labels: Sequence[str], thresholds: Sequence[Threshold], task: Task) -> None:
    """Warn of the labels that were left without a threshold on their question."""
    served = {covered(threshold.label, task).question for threshold in thresholds}
    unmet = [label for label in labels if covered(label, task).question not in served]
    if unmet:
        message = (
            "dev gives no such threshold for %s. Those are predicted from a probability of 0.5 up."
        )
        log.warning(message, listing(sorted(unmet)))


def _choose_threshold(label: str, probs: np.ndarray, dev: Split, plan: ThresholdPlan) -> Threshold:
    """Return the highest threshold that keeps a recall, or the lowest that keeps a precision.

    Args:
        label: What to catch.
        probs: [models, items], its probability on dev by each model that must keep the promise.
        dev: The labels and the clusters of those items.
        plan: The recall or the precision, and how sure it must be.
    """
    is_positive, has_majority = _truth(label, dev.targets)
    if plan.recall:
        key, aim, choose = "recall", plan.recall, cut_with_few_misses
        counts = has_majority & is_positive
    else:
        key, aim, choose = "precision", plan.precision, cut_with_few_errors
        counts = has_majority
    clusters = None if dev.clusters is None else dev.clusters[counts]
    trials = Trials.of(probs[:, counts], ~is_positive[counts], clusters)
    promise = Promise(1 - aim, plan.confidence)
    cut = choose(trials, promise)
    if cut is None:
        lack = shortfall(choose, trials, promise)
        possible = f"threshold.{key}={1 - lack.possible_rate:.2g}" if lack.possible_rate else ""
        raise Uncertified(
            f'dev has {(has_majority & is_positive).sum():,} items of "{label}", which cannot'
            f" certify threshold.{key}={aim:g} with {plan.confidence:.0%} confidence."
            f" {advice(lack, possible, promise, len(counts))}"
        )
    return Threshold(label, just_under(cut, probs[:, has_majority]))


def caught(threshold: Threshold, probs: np.ndarray, targets: TaskTargets) -> Caught:
    """Return a threshold's precision and recall, and the share of the items that it flags.

    Args:
        threshold: The threshold.
        probs: [items, questions, answers], the predicted distributions.
        targets: The labels of those items.
    """
    is_majority, counted = _truth(threshold.label, targets)
    is_flagged = covered(threshold.label, targets.task).probability(probs) >= threshold.at
    is_positive = is_majority[counted]
    flagged = is_flagged[counted]
    return {
        "at": threshold.at,
        "precision": float(is_positive[flagged].mean()) if flagged.any() else None,
        "recall": float(flagged[is_positive].mean()) if is_positive.any() else None,
        "flagged": float(is_flagged.mean()),
    }


def choices(label: str, probs: np.ndarray, dev: TaskTargets) -> list[Caught]:
    """Return a menu of thresholds for a label, each with its precision and recall on dev.

    They are chosen to reach recalls from 100% down to 10%. Each is rounded down to four figures
    before it is scored, so that a user who copies one into a config gets the same result.

    Args:
        label: What to catch.
        probs: [items, questions, answers], the predicted distributions on dev.
        dev: The labels of those items.
    """
    is_majority, counted = _truth(label, dev)
    probability = covered(label, dev.task).probability(probs)
    likeliest_first = np.sort(probability[is_majority & counted])[::-1]
    counts_to_catch = np.ceil(np.array(_RECALLS) * len(likeliest_first) - 1e-9).astype(int)
    lowest_caught = likeliest_first[counts_to_catch - 1]
    cuts = {float(f"{lowest * _ROUND_DOWN:.4g}") for lowest in lowest_caught}
    return [caught(Threshold(label, at), probs, dev) for at in sorted(cuts)]
