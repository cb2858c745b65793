"""Search, prune, and search again, with any optimiser."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from wel_jax.errors import WelError, closest, listing
from wel_jax.losses import Loss, sign
from wel_jax.search import classic, evolution
from wel_jax.search.objective import Evidence, check_terms, evaluate, resolve
from wel_jax.search.problem import Budget, Optimiser, Problems
from wel_jax.stack import Stack

OPTIMISERS: dict[str, Optimiser] = {
    **{name: functools.partial(evolution.evolve, name) for name in evolution.STRATEGIES},
    **{name: functools.partial(classic.one_by_one, m) for name, m in classic.METHODS.items()},
}


class Options(NamedTuple):
    """The config's `search` section, and its seed."""

    optimiser: str
    population: int
    generations: int
    seeds: int
    prune: float
    seed: int

    @classmethod
    def of(cls, config: ConfigDict) -> "Options":
        if (name := config.search.optimiser) not in OPTIMISERS:
            raise WelError(
                f'search.optimiser is "{name}". Choose from {listing(OPTIMISERS)}.'
                + closest(name, OPTIMISERS)
            )
        return cls(**config.search, seed=config.seed)


class Solution(NamedTuple):
    weights: np.ndarray
    """One per member, 0 where pruned."""
    loss: float


def search(
    stack: Stack, coefs: Mapping[str, float], own: Mapping[str, Loss], options: Options
) -> Solution:
    """The weights with the least joint loss on dev."""
    names = [name for name in coefs if coefs[name]]
    terms = resolve(names, own, stack.values is not None)
    check_terms(own, evidence := Evidence.of(stack, "dev"))
    allowed = np.ones((1, len(stack.members)), bool)
    setting = np.array([[coefs[name] for name in names]])
    weights, losses = solve(terms, evidence, setting, allowed, options)
    return Solution(weights[0], float(losses[0]))


def solve(
    terms: Mapping[str, Loss],
    evidence: Evidence,
    coefs: np.ndarray,
    allowed: np.ndarray,
    options: Options,
) -> tuple[np.ndarray, np.ndarray]:
    """[settings, members] weights and [settings] losses, for [settings, terms] coefficients.

    `allowed` says which members each setting may use. No result is worse than equal weights on
    those, or than the best of them alone.
    """
    signed = coefs * np.array([sign(name) for name in terms])
    # Scaling a loss does not move its optimum, so settings in the same ratio share a search.
    ratios = (signed / coefs.max(1, keepdims=True)).astype(np.float32)
    distinct, place = np.unique(np.hstack([ratios, allowed]), axis=0, return_inverse=True)
    ratios, members = distinct[:, : len(terms)], distinct[:, len(terms) :]
    equal = members / members.sum(1, keepdims=True)
    functions = tuple(terms.values())

    singles = evaluate(functions, evidence, np.eye(equal.shape[1]))
    alone = np.where(members > 0, _combine(ratios[:, None], singles[None]), np.nan)
    candidates = [equal, np.eye(equal.shape[1], dtype=np.float32)[np.nanargmin(alone, 1)]]
    seeds = np.random.SeedSequence(options.seed).generate_state(options.seeds)
    coefs_again, starts = (np.tile(x, (options.seeds, 1)) for x in (ratios, equal))
    problems = Problems(coefs_again, starts, seeds.repeat(len(equal)))
    found = _pruned_search(functions, evidence, problems, options)
    candidates += np.split(found, options.seeds)

    values = np.stack([evaluate(functions, evidence, weights) for weights in candidates])
    best = _combine(ratios[None], values).argmin(0), np.arange(len(equal))
    weights = np.stack(candidates)[best].astype(float)
    return (weights / weights.sum(1, keepdims=True))[place], _combine(signed, values[best][place])


def _combine(coefs: np.ndarray, values: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        losses = np.where(coefs == 0, 0, coefs * values.astype(float)).sum(-1)
    return np.where(np.isnan(losses), np.inf, losses)


def _pruned_search(
    terms: tuple[Loss, ...], evidence: Evidence, problems: Problems, options: Options
) -> np.ndarray:
    """Drop members at or under the threshold and search among the rest, until none drops."""
    optimiser = OPTIMISERS[options.optimiser]
    budget = Budget(options.population, options.generations)
    weights = problems.start.copy()
    rows = np.flatnonzero((weights > 0).sum(1) > 1)
    while len(rows):
        coefs, start = problems.coefs[rows], weights[rows]
        found = optimiser(terms, evidence, Problems(coefs, start, problems.seed[rows]), budget)
        old, new = (_combine(coefs, evaluate(terms, evidence, w)) for w in (start, found))
        found = np.where((new < old)[:, None], found, start)
        kept = (found > options.prune) | (found == found.max(1, keepdims=True))
        weights[rows] = found * kept / (found * kept).sum(1, keepdims=True)
        rows = rows[(kept.sum(1) < (start > 0).sum(1)) & (kept.sum(1) > 1)]
        # evosax goes on from the last answer, which is nearly right, and so needs less time.
        if options.optimiser in evolution.STRATEGIES:
            budget = budget._replace(generations=max(1, options.generations // 3))
    return weights
