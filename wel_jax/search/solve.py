"""What surrounds the search of `method.py`: the optimisers, restarts, and many settings at once."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from wel_jax.config.plan import SearchPlan
from wel_jax.errors import WelError
from wel_jax.losses import Loss, sign
from wel_jax.search import classic, evolution
from wel_jax.search.objective import Problems, SplitArrays, check_terms, evaluate, resolve
from wel_jax.stack import Stack

_RESTARTS = 32
_SETTINGS_AT_ONCE = 256
_BARRED = 1e30
"""What is added to the loss of a candidate that a setting may not take."""

Search: TypeAlias = Callable[[tuple[Loss, ...], SplitArrays, Problems, SearchPlan], np.ndarray]
"""Gives [searches, members] weights, as `method.search_and_prune` does."""


class Setting(NamedTuple):
    """One joint loss, a weighted sum of terms, with the dev split that it is computed on."""

    terms: Mapping[str, Loss]
    coefs: np.ndarray
    """[terms], from 0 up."""
    dev: SplitArrays


class Solution(NamedTuple):
    """The best weights that were found, and their joint loss on dev."""

    weights: np.ndarray
    """One per member, 0 where pruned."""
    loss: float


def one_setting(stack: Stack, coefs: Mapping[str, float], own_terms: Mapping[str, Loss]) -> Setting:
    """Return the joint loss on a stack's dev split, leaving out the terms whose coefficient is 0.

    Args:
        stack: The members' logits.
        coefs: Each term's coefficient, by name.
        own_terms: The user's own terms, by name. Each is tried first, and a faulty one refused.
    """
    names = [name for name, coefficient in coefs.items() if coefficient]
    terms = resolve(names, own_terms, ordered=stack.values is not None)
    dev = SplitArrays.of(stack, "dev")
    check_terms(own_terms, dev)
    return Setting(terms, np.array([coefs[name] for name in names]), dev)


def score_given_weights(setting: Setting, weights: Sequence[float]) -> Solution:
    """Return the user's own weights, scaled to a sum of 1, with their joint loss."""
    members = len(setting.dev.probs)
    if len(weights) != members or not any(weights):
        raise WelError(
            f"search.weights needs {members} numbers, one per member, and not all 0. Leave it out"
            " to search for them."
        )
    scaled = np.array([weights], float) / sum(weights)
    values = evaluate(list(setting.terms.values()), setting.dev, scaled)
    loss = _joint_losses(setting.coefs * _signs(setting.terms), values)
    return Solution(scaled[0], float(loss[0]))


def best_of_restarts(setting: Setting, plan: SearchPlan, search: Search) -> Solution:
    """Search for one joint loss's best weights from several seeds, and return the best of all.

    In a sweep, each setting can take weights that another found. A lone setting cannot, so an
    evosax strategy, which runs many searches at once anyway, gets 32 times as many seeds.
    """
    if evolution.evolves(plan):
        plan = dataclasses.replace(plan, seeds=plan.seeds * _RESTARTS)
    all_members = np.ones((1, len(setting.dev.probs)), bool)
    weights, losses = solve(
        setting.terms, setting.dev, setting.coefs[None], all_members, plan, search
    )
    return Solution(weights[0], float(losses[0]))


def solve(
    terms: Mapping[str, Loss],
    dev: SplitArrays,
    coefs: np.ndarray,
    allowed: np.ndarray,
    plan: SearchPlan,
    search: Search,
) -> tuple[np.ndarray, np.ndarray]:
    """Find the best weights for each of many settings, or sets of coefficients, of the joint loss.

    Each setting gets the best of these candidates that uses only its `allowed` members: equal
    weights, each member alone, and whatever any setting's search found.

    Args:
        terms: The terms of the joint loss, by name.
        dev: The members' distributions on dev, and its labels.
        coefs: [settings, terms] coefficients, from 0 up.
        allowed: [settings, members], whether the setting may use each member.
        plan: The optimiser, its budget and its seeds.
        search: The search to run.

    Returns:
        The [settings, members] weights, and their [settings] joint losses.
    """
    functions = tuple(terms.values())
    signed_coefs = coefs * _signs(terms)
    # Scaling a loss does not move its optimum, so settings in the same ratio share a search.
    ratios = (signed_coefs / coefs.max(1, keepdims=True)).astype(np.float32)
    distinct, distinct_of_setting = np.unique(
        np.hstack([ratios, allowed]), axis=0, return_inverse=True
    )
    ratios, member_masks = np.split(distinct, [len(terms)], axis=1)
    equal_weights = member_masks / member_masks.sum(1, keepdims=True)

    # Every search has a seed of its own, so that neighbouring settings explore other places.
    seeds = np.random.SeedSequence(plan.seed).generate_state(plan.seeds * len(distinct))
    repeats = (plan.seeds, 1)
    problems = Problems(np.tile(ratios, repeats), np.tile(equal_weights, repeats), seeds)
    searched = search(functions, dev, problems, plan)

    each_alone = np.eye(allowed.shape[1])
    candidates = np.concatenate([np.unique(equal_weights, axis=0), each_alone, searched])
    values = evaluate(functions, dev, candidates)
    best = _best_candidates(ratios, member_masks > 0, candidates, values)[distinct_of_setting]
    weights = candidates[best] / candidates[best].sum(1, keepdims=True)
    return weights, _joint_losses(signed_coefs, values[best])


def improve(
    terms: tuple[Loss, ...],
    dev: SplitArrays,
    problems: Problems,
    plan: SearchPlan,
    is_first_round: bool,
) -> np.ndarray:
    """Run the plan's optimiser once on each problem.

    Args:
        terms: The terms of the joint loss.
        dev: The members' distributions on dev, and its labels.
        problems: Each search's signed coefficients, its start and its seed.
        plan: The optimiser and its budget.
        is_first_round: Whether no member has been pruned yet. In later rounds the start is nearly
            right, so an evosax strategy gets a third of the generations.

    Returns:
        [problems, members] weights. Where the optimiser found none better, they are the start.
    """
    if evolution.evolves(plan):
        if not is_first_round:
            plan = dataclasses.replace(plan, generations=max(1, plan.generations // 3))
        weights = evolution.evolve(terms, dev, problems, plan)
    else:
        weights = classic.solve_each(terms, dev, problems, plan)
    loss_before = _joint_losses(problems.coefs, evaluate(terms, dev, problems.start))
    loss_after = _joint_losses(problems.coefs, evaluate(terms, dev, weights))
    return np.where((loss_after < loss_before)[:, None], weights, problems.start)


def _best_candidates(
    coefs: np.ndarray, allowed: np.ndarray, candidates: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Return, for each setting, the index of the candidate with the least loss that it may take.

    A setting is one set of coefficients. The loss is linear in those, so every setting can cheaply
    try the weights that any other has found. F1 has many local optima, and this helps as a far
    larger population would.

    Args:
        coefs: [settings, terms] signed coefficients.
        allowed: [settings, members], whether the setting may use each member.
        candidates: [candidates, members] weights.
        values: [candidates, terms], each term's value for each candidate.
    """
    # A setting may not take a candidate that uses a member which the setting does not allow, or
    # whose value is not finite in a term which the setting uses. One product counts both kinds.
    used_or_not_finite = np.hstack([candidates > 0, ~np.isfinite(values)]).astype(np.float32)
    barred_or_needed = np.hstack([~allowed, coefs != 0]).astype(np.float32)
    finite_values = np.nan_to_num(values.astype(float), posinf=0, neginf=0)
    best = []
    for first in range(0, len(coefs), _SETTINGS_AT_ONCE):
        rows = slice(first, first + _SETTINGS_AT_ONCE)
        conflicts = barred_or_needed[rows] @ used_or_not_finite.T
        losses = coefs[rows] @ finite_values.T + _BARRED * conflicts
        best.append(losses.argmin(1))
    return np.concatenate(best)


def _signs(terms: Mapping[str, Loss]) -> np.ndarray:
    """Return -1 for each term of which more is better, and 1 for each of the others."""
    return np.array([sign(name) for name in terms])


def _joint_losses(signed_coefs: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the sum of [..., terms] values times their coefficients. A NaN counts as infinity.

    A term whose coefficient is 0 is left out, so that it cannot spoil the sum.
    """
    with np.errstate(invalid="ignore"):
        losses = np.where(signed_coefs == 0, 0, signed_coefs * values.astype(float)).sum(-1)
    return np.where(np.isnan(losses), np.inf, losses)
