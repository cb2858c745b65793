"""Catching a class from a chosen probability up, and what each such threshold would do."""

import logging
from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.config.plan import ThresholdPlan
from wel_jax.data.labels import label_key
from wel_jax.ensemble.manifest import Threshold, covered
from wel_jax.errors import WelError, listing
from wel_jax.losses import TaskTargets
from wel_jax.questions import Task

log = logging.getLogger(__name__)

_RECALLS = (1.0, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.3, 0.1)
_FEWEST_POSITIVES = 30
"""With fewer of a label's items on dev, the user is warned that its threshold is rough."""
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
    plan: ThresholdPlan,
    labels: Sequence[str],
    probs_by_model: Sequence[np.ndarray],
    dev: TaskTargets,
) -> tuple[Threshold, ...]:
    """Return the thresholds that meet the plan on dev, or none if it asks for none.

    A label for which no threshold meets the plan is left out with a warning, so that one rare class
    does not stop the others. If that holds for every label, it is a `WelError`.

    Args:
        plan: The recall or the precision to reach, or the threshold itself.
        labels: What needs a threshold, from `labels_to_catch`.
        probs_by_model: The [items, questions, answers] distributions on dev of each model that will
            use the thresholds. All of them must meet the plan.
        dev: The labels of those items.
    """
    if not (plan.recall or plan.precision):
        if plan.label and not plan.at:
            log.warning(
                "threshold.label alone gives a table of thresholds, and changes no label. To use"
                " one, set threshold.at, threshold.recall or threshold.precision too."
            )
        return tuple(Threshold(label, plan.at) for label in labels if plan.at)
    thresholds = []
    for label in labels:
        is_majority, counted = _truth(label, dev)
        coverage = covered(label, dev.task)
        probs = np.stack(
            [coverage.probability(model_probs)[counted] for model_probs in probs_by_model]
        )
        try:
            thresholds.append(
                choose_threshold(label, probs, is_majority[counted], plan.recall, plan.precision)
            )
        except WelError:
            if label == labels[-1] and not thresholds:
                raise
    _warn_of_unmet(labels if plan.label else dev.task.classes, thresholds, dev.task)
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


def choose_threshold(
    name: str, probs: np.ndarray, is_positive: np.ndarray, recall: float, precision: float
) -> Threshold:
    """Return the highest threshold that reaches `recall`, or the lowest that reaches `precision`.

    It lies midway between two items' probabilities, so that rounding cannot move either across it.

    Args:
        name: The label to catch.
        probs: [items], its probability on dev, or [models, items] where several must all reach it.
        is_positive: [items], whether it is the majority's label.
        recall: The share of the positive items to catch, or 0 to aim at `precision`.
        precision: The share of the caught items that must be positive, or 0 to aim at `recall`.
    """
    probs = np.atleast_2d(probs)
    cuts = np.unique(probs)
    hits = np.stack([_count_at_least(cuts, model[is_positive]) for model in probs])
    flagged = np.stack([_count_at_least(cuts, model) for model in probs])
    recalls = hits.min(0) / max(is_positive.sum(), 1)
    precisions = (hits / np.maximum(flagged, 1)).min(0)
    reached = np.flatnonzero((recalls >= recall - 1e-9) & (precisions >= precision - 1e-9))
    if not len(reached):
        raise WelError(
            f'no threshold reaches a precision of {precision:g} for "{name}" on dev. The best is'
            f" {precisions.max():.3f}. Lower threshold.precision and run again: the members"
            " are kept."
        )
    if not recall:
        # Of the cuts that are precise enough, keep those with the most recall.
        reached = reached[recalls[reached] == recalls[reached[0]]]
    best = reached[-1]
    if is_positive.sum() < _FEWEST_POSITIVES:
        log.warning(
            'dev has only %d items of "%s", so the threshold is rough.', is_positive.sum(), name
        )
    next_below = cuts[best - 1] if best else 0
    return Threshold(name, float((cuts[best] + next_below) / 2))


def _count_at_least(cuts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return, for each cut, how many of the values are at least that."""
    return len(values) - np.searchsorted(np.sort(values), cuts)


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
