"""Machines as one more view: the items that only they labelled train members of their own."""

import dataclasses
import logging

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.config.groups import taught_groups
from wel_jax.config.plan import Plan
from wel_jax.data.clusters import find_clusters
from wel_jax.data.machine_classes import answers_of
from wel_jax.machine_labels import MachineLabels
from wel_jax.machines.evidence import fit_evidence

log = logging.getLogger(__name__)

_FEWEST_ITEMS = 20
_TRUST_WITHOUT_EVIDENCE = 1.0
"""Where no person checked a machine, the odds of its answer are taken to be e times the usual."""


def with_taught_members(plan: Plan, data: Annotations) -> tuple[Plan, Annotations]:
    """Add the members that machines teach.

    Returns:
        The plan with those groups, and the data whose `machine_only` is what they learn from. That
        is None if there are no such groups.
    """
    if data.machines is None:
        return plan, data
    lessons = _lessons(plan, data) if plan.machines.teach else None
    if lessons is None:
        return plan, dataclasses.replace(data, machine_only=None)
    groups = (*plan.groups, *taught_groups(plan.values))
    return dataclasses.replace(plan, groups=groups), dataclasses.replace(data, machine_only=lessons)


def _lessons(plan: Plan, data: Annotations) -> Annotations | None:
    """Return the items that only machines labelled, with soft labels, or None if they are too few.

    An item's soft label is how people voted on the train items that got the same machine labels.
    That undoes a machine's bias, uses its confidence, and weighs several against each other.
    """
    unjudged = data.machine_only
    if unjudged is None or unjudged.machines is None:
        return None
    has_answer = (answers_of(unjudged.machines, data.task)[..., 0] >= 0).any(1)
    is_marked_held_out = (unjudged.split == "dev") | (unjudged.split == "test")
    is_unfair = _is_like_a_scored_item(plan, data) | is_marked_held_out
    if is_unfair.any():
        message = "Machine-labelled items that are, or are like, held-out ones, not learned: %s."
        log.info(message, f"{is_unfair.sum():,}")
    items = unjudged.select(np.flatnonzero(has_answer & ~is_unfair))
    if len(items) < _FEWEST_ITEMS:
        log.info("Only machines labelled %d further items, too few to train on.", len(items))
        return None
    log.info("Items that only machines labelled, for members of their own: %s.", f"{len(items):,}")

    assert items.machines is not None
    distributions = from_machines_alone(data.part("train"), items.machines)
    labels = data.task.for_users(distributions.argmax(-1))
    return dataclasses.replace(
        items,
        item=np.arange(len(items)),
        label=labels,
        count=np.ones(len(items)),
        stored_soft=data.task.shares(distributions).astype(np.float32),
    )


def _is_like_a_scored_item(plan: Plan, data: Annotations) -> np.ndarray:
    """Return, for each machine-only item, whether it shares a cluster with an item that is scored.

    Those are dev and test, and with folds, train too.
    """
    everything = data.with_machine_only_items()
    clusters = find_clusters(everything, plan.data.join_near_duplicates)
    scores_train = all(group.folds for group in plan.groups)
    is_scored = np.asarray(data.split != "train") | scores_train
    is_like = np.zeros(len(everything) - len(data), bool)
    for number in (clusters.number, clusters.family):
        is_like |= np.isin(number[len(data) :], number[: len(data)][is_scored])
    return is_like


def from_machines_alone(train: Annotations, labels: MachineLabels) -> np.ndarray:
    """Return [items, questions, answers]: what people would say, given only machines' labels.

    Args:
        train: Items with people's labels and the machines', on which those are calibrated.
        labels: What some of those machines said of the items to predict.
    """
    assert train.machines is not None
    # The prior takes the place of a prediction from the text.
    prior = _smoothed_prior(train)[None]
    evidence = fit_evidence(
        text_probs=prior.repeat(len(train), axis=0),
        labels=train.machines.only(labels.names),
        soft=train.distributions,
        task=train.task,
        trust=_TRUST_WITHOUT_EVIDENCE,
    )
    return evidence.combine(prior.repeat(len(labels.said), axis=0), labels, train.task)


def _smoothed_prior(train: Annotations) -> np.ndarray:
    """Return [questions, answers]: the mean distribution, with half an item more of each answer."""
    totals = train.prior * len(train) + 0.5
    return totals / totals.sum(-1, keepdims=True)
