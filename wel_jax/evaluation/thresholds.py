"""Catching a class from a chosen probability up, and what each such threshold would do."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.config.plan import ThresholdPlan
from wel_jax.data.labels import label_key
from wel_jax.ensemble.manifest import Threshold, covered
from wel_jax.errors import WelError, listing
from wel_jax.losses import Targets
from wel_jax.questions import as_shares, chosen

log = logging.getLogger(__name__)

_RECALLS = (1.0, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.3, 0.1)


def labels_to_catch(plan: ThresholdPlan, dev: Annotations) -> list[str]:
    """What needs a threshold: the named classes as one, or else the rarest that wins on dev.

    Multi-label data has one for each of the named classes, or else for all, the rarest first.
    """
    wins = dev.wins.sum(0)
    present = [dev.classes[c] for c in np.argsort(wins, kind="stable") if wins[c]]
    if not plan.label:
        if plan.at and len(dev.classes) > 2 and not dev.multi_label:
            raise WelError("threshold.at needs the class to catch. Name it with threshold.label.")
        return present if dev.multi_label else present[:1]
    known = {label_key(name): name for name in dev.classes}
    words = [plan.label] if label_key(plan.label) in known else plan.label.split(",")
    asked = {known.get(label_key(word.strip())) for word in words}
    names = [name for name in dev.classes if name in asked]
    if None in asked:
        raise WelError(
            f'threshold.label is "{plan.label}", which names a class that the data lacks. Choose'
            f" from {listing(dev.classes)}."
        )
    if not (all if dev.multi_label else any)(name in present for name in names):
        raise WelError(
            f'threshold.label is "{plan.label}", which names the majority label of no dev item.'
            f" Choose from {listing(name for name in dev.classes if name in present)}."
        )
    if dev.multi_label:
        return names
    if set(present) <= asked or (names[1:] and any("," in name for name in names)):
        raise WelError(
            f'threshold.label is "{plan.label}". Name classes that have no comma, and leave out one'
            " that is the majority label of a dev item."
        )
    return [",".join(names)]


def _probability(label: str, probs: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """Return [items]: the summed probability of the classes that a threshold's label lists."""
    return as_shares(probs)[:, covered(label, classes)].sum(1)


def _truth(label: str, targets: Targets, classes: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return two [items] masks: whether the label is the majority's, and whether there is one."""
    wanted = covered(label, classes)
    is_majority = chosen(targets.hard, len(classes))[:, wanted].sum(1) > 0
    counted = targets.counted > 0
    if counted.ndim == 2:
        counted = counted[:, wanted].all(1)
    return is_majority, counted


def fit_thresholds(
    plan: ThresholdPlan,
    labels: Sequence[str],
    models: Sequence[np.ndarray],
    dev: Targets,
    classes: Sequence[str],
) -> tuple[Threshold, ...]:
    """Return the thresholds that meet the plan on dev, if it asks for any.

    Of several, one that cannot be met is left out, so that a rare class does not stop the others.

    Args:
        plan: The recall or the precision to reach, or the threshold itself.
        labels: What needs a threshold, from `labels_to_catch`.
        models: The distributions on dev of each model that will use the thresholds.
        dev: The labels of those items.
        classes: The classes' names.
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
        is_majority, counted = _truth(label, dev, classes)
        probs = np.stack([_probability(label, model, classes)[counted] for model in models])
        try:
            thresholds.append(
                choose_threshold(label, probs, is_majority[counted], plan.recall, plan.precision)
            )
        except WelError:
            if label == labels[-1] and not thresholds:
                raise
    unmet = set(labels if plan.label else classes) - {threshold.label for threshold in thresholds}
    if unmet and dev.hard.ndim == 2:
        message = "dev gives no such threshold for %s. Those are said from one half up."
        log.warning(message, listing(sorted(unmet)))
    return tuple(thresholds)


def choose_threshold(
    name: str, probs: np.ndarray, true: np.ndarray, recall: float, precision: float
) -> Threshold:
    """Return the highest threshold that reaches `recall`, or the lowest that reaches `precision`.

    It lies midway between two items' probabilities, so that rounding cannot move either across it.

    Args:
        name: The label to catch.
        probs: [items], its probability on dev, or [models, items] where several must all reach it.
        true: [items], whether it is the majority's label.
        recall: The share of its items to catch, or 0.
        precision: The share of the caught items that must be its own, or 0.
    """
    probs = np.atleast_2d(probs)
    cuts = np.unique(probs)
    hits = np.stack([_count_from(cuts, model[true]) for model in probs])
    flagged = np.stack([_count_from(cuts, model) for model in probs])
    recalls = hits.min(0) / max(true.sum(), 1)
    precisions = (hits / np.maximum(flagged, 1)).min(0)
    reached = np.flatnonzero((recalls >= recall - 1e-9) & (precisions >= precision - 1e-9))
    if not len(reached):
        raise WelError(
            f'no threshold reaches a precision of {precision:g} for "{name}" on dev. The best is'
            f" {precisions.max():.3f}. Lower threshold.precision and run again: the members"
            " are kept."
        )
    if not recall:
        reached = reached[recalls[reached] == recalls[reached[0]]]
    best = reached[-1]
    if true.sum() < 30:
        log.warning('dev has only %d items of "%s", so the threshold is rough.', true.sum(), name)
    next_below = cuts[best - 1] if best else 0
    return Threshold(name, float((cuts[best] + next_below) / 2))


def _count_from(cuts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return, for each cut, how many of the values are at least that."""
    return len(values) - np.searchsorted(np.sort(values), cuts)


def caught(
    threshold: Threshold, probs: np.ndarray, classes: Sequence[str], targets: Targets
) -> dict[str, Any]:
    """A threshold's precision and recall, None where undefined, and the share that it flags."""
    is_majority, counted = _truth(threshold.label, targets, classes)
    is_flagged = _probability(threshold.label, probs, classes) >= threshold.at
    true, flagged = is_majority[counted], is_flagged[counted]
    return {
        "at": threshold.at,
        "precision": float(true[flagged].mean()) if flagged.any() else None,
        "recall": float(flagged[true].mean()) if true.any() else None,
        "flagged": float(is_flagged.mean()),
    }


def choices(
    label: str, probs: np.ndarray, classes: Sequence[str], dev: Targets
) -> list[dict[str, Any]]:
    """What some thresholds catch, from all of the label's items to a tenth of them.

    Each is rounded down to four figures first, so one that is copied gives the same row.
    """
    is_majority, counted = _truth(label, dev, classes)
    ranked = np.sort(_probability(label, probs, classes)[is_majority & counted])[::-1]
    last = ranked[np.ceil(np.array(_RECALLS) * len(ranked) - 1e-9).astype(int) - 1]
    cuts = sorted({float(f"{x * (1 - 6e-4):.4g}") for x in last})
    return [caught(Threshold(label, at), probs, classes, dev) for at in cuts]
