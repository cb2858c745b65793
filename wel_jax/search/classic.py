"""The paper's two optimisers, and greedy selection, which solve one problem at a time.

Each searches for the members' shares: non-negative numbers, which become weights once they are
divided by their sum.
"""

import functools
from collections.abc import Callable

import jax
import numpy as np
from jax import Array

from wel_jax.config.plan import SearchPlan
from wel_jax.losses import Loss
from wel_jax.search.objective import Problems, SplitArrays, joint_loss

Fitness = Callable[[np.ndarray], np.ndarray]
"""Maps [candidates, size] non-negative shares, which need not sum to 1, to [candidates] losses."""

_SMALLEST_SHARE = 1e-12  # Added to every share, so that their sum is never 0.


def differential_evolution(fitness: Fitness, size: int, seed: int, plan: SearchPlan) -> np.ndarray:
    """Minimise a loss with SciPy's differential evolution (Storn and Price, 1997).

    Args:
        fitness: Maps [candidates, size] shares to [candidates] losses.
        size: The number of members. SciPy uses a population of 15 per member.
        seed: The random seed.
        plan: Gives the number of generations.

    Returns:
        The best [size] shares, each between 0 and 1.
    """
    from scipy import optimize

    result = optimize.differential_evolution(
        lambda shares: fitness(shares.T),  # SciPy passes [size, candidates].
        bounds=[(0, 1)] * size,
        maxiter=plan.generations,
        tol=0,
        polish=False,
        vectorized=True,
        updating="deferred",
        rng=seed,
    )
    return result.x


def parzen(fitness: Fitness, size: int, seed: int, plan: SearchPlan) -> np.ndarray:
    """Minimise a loss with Optuna's tree-structured Parzen estimator (Akiba et al., 2019).

    Args:
        fitness: Maps [candidates, size] shares to [candidates] losses.
        size: The number of members.
        seed: The random seed.
        plan: Gives the number of generations. Each is one trial.

    Returns:
        The best [size] shares, each between 0 and 1.
    """
    import optuna

    share_names = [f"w{member}" for member in range(size)]

    def trial_loss(trial: optuna.Trial) -> float:
        """Let Optuna suggest a share for each member, and return the loss of those shares."""
        shares = [trial.suggest_float(name, 0, 1) for name in share_names]
        losses = fitness(np.array([shares]))
        return float(losses[0])

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(trial_loss, n_trials=plan.generations)
    return np.array([study.best_params[name] for name in share_names])


def greedy(fitness: Fitness, size: int, seed: int, plan: SearchPlan) -> np.ndarray:
    """Minimise a loss by forward selection with replacement (Caruana et al., 2004).

    Each step adds one more copy of the member that then gives the lowest loss.

    Args:
        fitness: Maps [candidates, size] shares to [candidates] losses.
        size: The number of members.
        seed: Not used, since nothing is random.
        plan: Gives the number of generations. Each is one step.

    Returns:
        [size]: the number of copies of each member, at the step with the lowest loss.
    """
    copies = np.zeros(size)
    copies_by_step = []
    loss_by_step = []
    for _ in range(plan.generations):
        candidates = copies + np.eye(size)  # Row m has one more copy of member m.
        losses = fitness(candidates)
        copies = candidates[losses.argmin()]
        copies_by_step.append(copies)
        loss_by_step.append(losses.min())
    return copies_by_step[np.argmin(loss_by_step)]


METHODS = {"scipy": differential_evolution, "optuna": parzen, "greedy": greedy}


def solve_each(
    terms: tuple[Loss, ...], split: SplitArrays, problems: Problems, plan: SearchPlan
) -> np.ndarray:
    """Find the best weights of the members for each problem in turn, with one of the `METHODS`.

    Args:
        terms: The losses whose weighted sum is minimised.
        split: The members' probabilities and the targets to score them on.
        problems: Each problem's coefficients of the terms, starting weights and seed.
        plan: The method and the number of generations.

    Returns:
        [problems, members] weights.
    """
    split_on_device = jax.device_put(split)
    weights = []
    for coefs, start, seed in zip(problems.coefs, problems.start, problems.seed):
        is_included = start > 0
        weights.append(_solve_problem(terms, split_on_device, coefs, is_included, int(seed), plan))
    return np.stack(weights)


def _solve_problem(
    terms: tuple[Loss, ...],
    split: SplitArrays,
    coefs: np.ndarray,
    is_included: np.ndarray,
    seed: int,
    plan: SearchPlan,
) -> np.ndarray:
    """Find the [members] weights that minimise the sum of `terms`, weighted by `coefs`, on a split.

    The plan's method searches only over the members that the mask `is_included` marks. The others
    get the weight 0.
    """

    def fitness(shares: np.ndarray) -> np.ndarray:
        """Return the [candidates] losses of [candidates, included members] shares."""
        weights = _shares_to_weights(shares, is_included)
        return np.asarray(_candidate_losses(terms, split, coefs, weights))

    method = METHODS[str(plan.optimiser)]
    best_shares = method(fitness, int(is_included.sum()), seed, plan)
    return _shares_to_weights(best_shares[None], is_included)[0]


def _shares_to_weights(shares: np.ndarray, is_included: np.ndarray) -> np.ndarray:
    """Turn [candidates, included members] shares into [candidates, members] weights that sum to 1.

    The members that the mask `is_included` leaves out get the weight 0.
    """
    all_shares = np.zeros((len(shares), len(is_included)), np.float32)
    all_shares[:, is_included] = shares + _SMALLEST_SHARE
    return all_shares / all_shares.sum(1, keepdims=True)


@functools.partial(jax.jit, static_argnums=0)
def _candidate_losses(
    terms: tuple[Loss, ...], split: SplitArrays, coefs: Array, weights: Array
) -> Array:
    """Return the [candidates] joint losses of [candidates, members] weights on a split."""
    loss_of_weights = functools.partial(joint_loss, terms, split, coefs)
    return jax.vmap(loss_of_weights)(weights)
