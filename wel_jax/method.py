"""Weak Ensemble Learning (Huang, Abeynayake and Cui, 2025), from top to bottom.

Annotators disagree, so no one set of labels is the truth. The method trains several members, each
on its own view of the labels, and mixes them with weights that are searched on the dev split:

    p = sum_m w_m * softmax(logits_m)

Every run goes through `weak_ensemble_learning`. The functions after it are its steps, in order.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.config.groups import GroupPlan
from wel_jax.config.plan import Plan, SearchPlan
from wel_jax.losses import Loss
from wel_jax.members import views
from wel_jax.members.trained import TrainedGroup
from wel_jax.members.views import View
from wel_jax.search import solve
from wel_jax.search.objective import Problems, SplitArrays
from wel_jax.search.solve import Solution
from wel_jax.stack import Stack

TrainGroups: TypeAlias = Callable[[Sequence[Sequence[View]]], Sequence[TrainedGroup]]
"""Trains each group on its members' views. The caller decides where they are saved."""


class Learned(NamedTuple):
    """What the method gives."""

    groups: Sequence[TrainedGroup]
    stack: Stack
    """Every member's logits on dev and test."""
    tuning_stack: Stack
    """The logits that the weights, and any calibration after them, are fitted on."""
    weights: np.ndarray | None
    """[members], 0 where pruned. None if the plan weights the members without the search."""


def weak_ensemble_learning(plan: Plan, data: Annotations, train: TrainGroups) -> Learned:
    """Train members on views of the labels, stack their logits, and search their weights.

    The paper has one group of ten members. A plan may add groups of other kinds.

    Args:
        plan: What to train, and the joint loss.
        data: The annotations, split into train, dev and perhaps test.
        train: Trains the members, or takes those that are saved.
    """
    # 1. Views: each member gets its own labels for the train items.
    views_by_group = [draw_views(group, data) for group in plan.groups]

    # 2. Members: an encoder is fine-tuned on each view, and is then fixed.
    groups = train(views_by_group)
    return weigh_members(groups, plan, data)


def weigh_members(groups: Sequence[TrainedGroup], plan: Plan, data: Annotations) -> Learned:
    """Stack the logits of trained members, and search their weights if the plan asks for that."""
    # 3. The stack: the members' logits on held-out items. All that follows is arithmetic on it.
    stack = stack_members(groups, data)
    tuning_stack = stack_to_tune_on(groups, stack, data)

    # 4 and 5. The search for the weights, which prunes the members that get next to none.
    weights = None
    if plan.readout.method == "search":
        weights = search_weights(tuning_stack, plan).weights
    return Learned(groups, stack, tuning_stack, weights)


def draw_views(group: GroupPlan, data: Annotations) -> list[View]:
    """Return the labels that each member of a group learns from (Section 3.1).

    In a Random view every item has one of its judgements, drawn anew for each member. In a TopAnn
    view a member has the judgements of one annotator. `members/views.py` has both.
    """
    items = views.items_to_learn(group, data)
    drawn = []
    for view_plan in group.views:
        for view in views.draw(view_plan.view, items, view_plan.members, group.seed):
            drawn.append(view._replace(name=view_plan.name or view.name))
    return drawn


def stack_members(groups: Sequence[TrainedGroup], data: Annotations) -> Stack:
    """Return the logits of all groups' members on dev and test, beside those items' labels."""
    logits = np.concatenate([group.logits for group in groups])
    names = tuple(name for group in groups for name in group.member_names)
    return Stack.of(logits, names, data)


def stack_to_tune_on(groups: Sequence[TrainedGroup], stack: Stack, data: Annotations) -> Stack:
    """Return the stack whose `dev` split the weights are fitted on.

    That is the stack itself, unless all groups have folds. Then every item of train and dev has
    logits from members that did not see it, and all of those take the place of dev.
    """
    out_of_fold = [group.out_of_fold for group in groups if group.out_of_fold is not None]
    if len(out_of_fold) < len(groups):
        return stack
    return Stack.of(np.concatenate(out_of_fold), stack.members, items_to_tune_on(groups, data))


def items_to_tune_on(groups: Sequence[TrainedGroup], data: Annotations) -> Annotations:
    """Return the items of `stack_to_tune_on`'s dev split, marked as dev."""
    all_have_folds = all(group.out_of_fold is not None for group in groups)
    items = data.part("train", "dev") if all_have_folds else data.part("dev")
    return dataclasses.replace(items, split=np.full(len(items), "dev"))


def search_weights(stack: Stack, plan: Plan) -> Solution:
    """Return the members' weights with the least joint loss on dev.

    The paper's loss is `-a * F1 + b * CE + c * MD + d * |w|`, whose coefficients are `plan.loss`.
    The result is never worse than equal weights, or than the best member alone.
    """
    setting = solve.one_setting(stack, plan.loss, plan.terms)
    if plan.search.weights:
        return solve.score_given_weights(setting, plan.search.weights)
    return solve.best_of_restarts(setting, plan.search, search_and_prune)


def search_and_prune(
    terms: tuple[Loss, ...], dev: SplitArrays, problems: Problems, plan: SearchPlan
) -> np.ndarray:
    """Search the weights, prune the weak members, and search among the rest until none is pruned.

    Many searches run side by side: the restarts of one setting, or all the settings of a sweep. A
    search stays open while its last round pruned a member, and left it more than one.

    Args:
        terms: The terms of the joint loss.
        dev: The members' distributions on dev, and its labels.
        problems: Each search's coefficients, the weights that it starts from, and its seed.
        plan: The optimiser, its budget, and the weight at or under which a member is pruned.

    Returns:
        [searches, members] weights.
    """
    weights = problems.start.copy()
    is_open = np.count_nonzero(weights, axis=1) > 1
    is_first_round = True
    while is_open.any():
        start = weights[is_open]
        open_problems = Problems(problems.coefs[is_open], start, problems.seed[is_open])
        improved = solve.improve(terms, dev, open_problems, plan, is_first_round)
        pruned = prune(improved, plan.prune)
        weights[is_open] = pruned
        members_left = np.count_nonzero(pruned, axis=1)
        lost_a_member = members_left < np.count_nonzero(start, axis=1)
        is_open[is_open] = lost_a_member & (members_left > 1)
        is_first_round = False
    return weights


def prune(weights: np.ndarray, threshold: float) -> np.ndarray:
    """Set the [searches, members] weights at or under a threshold to 0, and scale up the rest.

    The largest weight of a search always stays.

    >>> prune(np.array([[0.6, 0.2, 0.2]]), threshold=0.2).tolist()
    [[1.0, 0.0, 0.0]]
    """
    is_kept = (weights > threshold) | (weights == weights.max(axis=1, keepdims=True))
    kept = weights * is_kept
    return kept / kept.sum(axis=1, keepdims=True)
