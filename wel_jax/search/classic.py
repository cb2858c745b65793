"""The paper's two optimisers, and greedy selection. Each gives the best shares for one problem."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from wel_jax.config.plan import SearchPlan
from wel_jax.losses import Loss
from wel_jax.search.objective import Problems, SplitArrays, joint_loss

Fitness = Callable[[np.ndarray], np.ndarray]
"""[candidates, size] non-negative shares, which need not sum to 1, to [candidates] losses."""


def differential_evolution(fitness: Fitness, size: int, seed: int, plan: SearchPlan) -> np.ndarray:
    """SciPy's (Storn and Price, 1997), with its own population of 15 per member."""
    from scipy import optimize

    options = {"tol": 0, "polish": False, "vectorized": True, "updating": "deferred", "rng": seed}
    return optimize.differential_evolution(
        lambda shares: fitness(shares.T), [(0, 1)] * size, maxiter=plan.generations, **options
    ).x


def parzen(fitness: Fitness, size: int, seed: int, plan: SearchPlan) -> np.ndarray:
    """Optuna's default sampler (Akiba et al., 2019), with one trial per generation."""
    import optuna

    def trial_loss(trial: Any) -> float:
        shares = [trial.suggest_float(f"w{m}", 0, 1) for m in range(size)]
        return float(fitness(np.array([shares]))[0])

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(trial_loss, n_trials=plan.generations)
    return np.array([study.best_params[f"w{m}"] for m in range(size)])


def greedy(fitness: Fitness, size: int, seed: int, plan: SearchPlan) -> np.ndarray:
    """Forward selection with replacement (Caruana et al., 2004), one pick per generation."""
    picks, seen = np.zeros(size), []
    for _ in range(plan.generations):
        losses = fitness(candidates := picks + np.eye(size))
        picks = candidates[losses.argmin()]
        seen.append((losses.min(), picks))
    return min(seen, key=lambda pair: pair[0])[1]


METHODS = {"scipy": differential_evolution, "optuna": parzen, "greedy": greedy}


@functools.partial(jax.jit, static_argnums=0)
def _losses(terms: tuple[Loss, ...], split: SplitArrays, coefs: Any, weights: Any) -> Any:
    return jax.vmap(functools.partial(joint_loss, terms, split, coefs))(weights)


def one_by_one(
    terms: tuple[Loss, ...], split: SplitArrays, problems: Problems, plan: SearchPlan
) -> np.ndarray:
    """Solve each problem in turn with the plan's method. Give the [problems, members] weights."""
    method, placed = METHODS[str(plan.optimiser)], jax.device_put(split)

    def solve(coefs: np.ndarray, start: np.ndarray, seed: int) -> np.ndarray:
        def weights(shares: np.ndarray) -> np.ndarray:
            full = np.zeros((len(shares), len(start)), np.float32)
            full[:, start > 0] = shares + 1e-12
            return full / full.sum(1, keepdims=True)

        def fitness(shares: np.ndarray) -> np.ndarray:
            return np.asarray(_losses(terms, placed, coefs, weights(shares)))

        return weights(method(fitness, int((start > 0).sum()), int(seed), plan)[None])[0]

    return np.stack([solve(*problem) for problem in zip(*problems)])
