"""Search, prune, and search again, with any optimiser."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from wel_jax.config.plan import SearchPlan
from wel_jax.errors import WelError
from wel_jax.losses import Loss, sign
from wel_jax.search import classic, evolution
from wel_jax.search.objective import Problems, SplitArrays, check_terms, evaluate, resolve
from wel_jax.stack import Stack

_RESTARTS = 32


class Solution(NamedTuple):
    """The best weights that were found, and their joint loss on dev."""

    weights: np.ndarray
    """One per member, 0 where pruned."""
    loss: float


def search(
    stack: Stack, coefs: Mapping[str, float], own: Mapping[str, Loss], plan: SearchPlan
) -> Solution:
    """The weights with the least joint loss on dev."""
    names = [name for name in coefs if coefs[name]]
    terms = resolve(names, own, stack.values is not None)
    check_terms(own, split := SplitArrays.of(stack, "dev"))
    setting = np.array([[coefs[name] for name in names]])
    if plan.weights:
        given = np.array([plan.weights], float)
        if given.size != len(stack.members) or not given.any():
            raise WelError(
                f"search.weights needs {len(stack.members)} numbers, one per member, and not all"
                " 0. Leave it out to search for them."
            )
        values = evaluate(list(terms.values()), split, given := given / given.sum())
        return Solution(given[0], float(_combine(setting * list(map(sign, names)), values)[0]))
    # Alone, a setting has no neighbours to learn from, but evosax's block has room for restarts.
    if evolution.evolves(plan):
        plan = dataclasses.replace(plan, seeds=plan.seeds * _RESTARTS)
    allowed = np.ones((1, len(stack.members)), bool)
    weights, losses = solve(terms, split, setting, allowed, plan)
    return Solution(weights[0], float(losses[0]))


def solve(
    terms: Mapping[str, Loss],
    split: SplitArrays,
    coefs: np.ndarray,
    allowed: np.ndarray,
    plan: SearchPlan,
) -> tuple[np.ndarray, np.ndarray]:
    """Search each row of [settings, terms] coefficients. Give its [members] weights and its loss.

    `allowed` says which members each setting may use. No result is worse than equal weights on
    those, than the best of them alone, or than what another setting found among them.
    """
    signed = coefs * np.array([sign(name) for name in terms])
    # Scaling a loss does not move its optimum, so settings in the same ratio share a search.
    ratios = (signed / coefs.max(1, keepdims=True)).astype(np.float32)
    distinct, place = np.unique(np.hstack([ratios, allowed]), axis=0, return_inverse=True)
    ratios, members = distinct[:, : len(terms)], distinct[:, len(terms) :]
    equal = members / members.sum(1, keepdims=True)
    functions = tuple(terms.values())

    # Every search has a seed of its own, so that neighbouring settings explore other places.
    seeds = np.random.SeedSequence(plan.seed).generate_state(plan.seeds * len(equal))
    coefs_again, starts = (np.tile(x, (plan.seeds, 1)) for x in (ratios, equal))
    found = _pruned_search(functions, split, Problems(coefs_again, starts, seeds), plan)

    pool = np.concatenate([np.unique(equal, axis=0), np.eye(equal.shape[1]), found])
    values = evaluate(functions, split, pool)
    best = _best_of_pool(ratios, members > 0, pool, values)[place]
    return pool[best] / pool[best].sum(1, keepdims=True), _combine(signed, values[best])


def _best_of_pool(
    coefs: np.ndarray, allowed: np.ndarray, pool: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """For each setting, the candidate with the least loss among those with no other members.

    The loss is linear in the coefficients, so every setting can try what any other has found.
    F1 is rugged, and this does for it what a far larger population would.
    """
    broken, values = ~np.isfinite(values), np.nan_to_num(values.astype(float), posinf=0, neginf=0)
    faults = np.hstack([pool > 0, broken]).astype(np.float32)
    minded = np.hstack([~allowed, coefs != 0]).astype(np.float32)
    steps = (slice(first, first + 256) for first in range(0, len(coefs), 256))
    losses = (coefs[rows] @ values.T + 1e30 * (minded[rows] @ faults.T) for rows in steps)
    return np.concatenate([loss.argmin(1) for loss in losses])


def _combine(coefs: np.ndarray, values: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        losses = np.where(coefs == 0, 0, coefs * values.astype(float)).sum(-1)
    return np.where(np.isnan(losses), np.inf, losses)


def _pruned_search(
    terms: tuple[Loss, ...], split: SplitArrays, problems: Problems, plan: SearchPlan
) -> np.ndarray:
    """Drop members at or under the threshold and search among the rest, until none drops."""
    # evosax goes on from the last answer, which is nearly right, and so needs less time.
    again = dataclasses.replace(plan, generations=max(1, plan.generations // 3))
    weights = problems.start.copy()
    rows = np.flatnonzero((weights > 0).sum(1) > 1)
    while len(rows):
        coefs, start = problems.coefs[rows], weights[rows]
        left = Problems(coefs, start, problems.seed[rows])
        if evolution.evolves(plan):
            found, plan = evolution.evolve(terms, split, left, plan), again
        else:
            found = classic.one_by_one(terms, split, left, plan)
        old, new = (_combine(coefs, evaluate(terms, split, w)) for w in (start, found))
        found = np.where((new < old)[:, None], found, start)
        kept = (found > plan.prune) | (found == found.max(1, keepdims=True))
        weights[rows] = found * kept / (found * kept).sum(1, keepdims=True)
        rows = rows[(kept.sum(1) < (start > 0).sum(1)) & (kept.sum(1) > 1)]
    return weights
