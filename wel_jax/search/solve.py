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

_RESTARTS = 32


class Options(NamedTuple):
    """The config's `search` section, and its seed."""

    optimiser: str
    population: int
    generations: int
    seeds: int
    prune: float
    weights: tuple[float, ...]
    """If given, these are used and nothing is searched."""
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
    setting = np.array([[coefs[name] for name in names]])
    if options.weights:
        given = np.array([options.weights], float)
        if given.size != len(stack.members) or not given.any():
            raise WelError(
                f"search.weights needs {len(stack.members)} numbers, one per member, and not all"
                " 0. Leave it out to search for them."
            )
        values = evaluate(list(terms.values()), evidence, given := given / given.sum())
        return Solution(given[0], float(_combine(setting * list(map(sign, names)), values)[0]))
    # Alone, a setting has no neighbours to learn from, but evosax's block has room for restarts.
    if options.optimiser in evolution.STRATEGIES:
        options = options._replace(seeds=options.seeds * _RESTARTS)
    allowed = np.ones((1, len(stack.members)), bool)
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
    seeds = np.random.SeedSequence(options.seed).generate_state(options.seeds * len(equal))
    coefs_again, starts = (np.tile(x, (options.seeds, 1)) for x in (ratios, equal))
    found = _pruned_search(functions, evidence, Problems(coefs_again, starts, seeds), options)

    pool = np.concatenate([np.unique(equal, axis=0), np.eye(equal.shape[1]), found])
    values = evaluate(functions, evidence, pool)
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
