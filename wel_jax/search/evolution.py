"""Searching for the members' weights with evosax strategies, many problems at a time.

A strategy proposes unconstrained vectors, called solutions. The softmax of a solution is a set of
weights, so every candidate is non-negative and sums to 1.
"""

import functools
import importlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, PartitionSpec

from wel_jax.config.own_parts import argument_names
from wel_jax.config.plan import SearchPlan
from wel_jax.errors import Fault, blaming
from wel_jax.losses import Loss
from wel_jax.runtime import devices, sharding
from wel_jax.search.objective import Problems, SplitArrays, joint_loss

STRATEGIES = {
    "sep_cma_es": "Sep_CMA_ES",
    "cma_es": "CMA_ES",
    "snes": "SNES",
    "pso": "PSO",
    "de": "DifferentialEvolution",
}
"""Each built-in strategy's name in a config, mapped to its class in `evosax.algorithms`."""

_REMEDY = (
    "It must map (population_size, solution) to an evosax algorithm, or to one and its params."
    " See docs/parts.md."
)
_STARTING_SPREAD = 2
"""The standard deviation of a first population around its centre."""


class _Strategy(NamedTuple):
    """An evosax algorithm, and the params that each of its methods takes."""

    algorithm: Any
    params: Any


def evolves(plan: SearchPlan) -> bool:
    """Tell whether a search uses an evosax strategy, either a built-in one or the user's own.

    Args:
        plan: The search's settings.
    """
    return callable(plan.optimiser) or plan.optimiser in STRATEGIES


def evolve(
    terms: tuple[Loss, ...], split: SplitArrays, problems: Problems, plan: SearchPlan
) -> np.ndarray:
    """Find the best weights of the members for each problem, with the plan's evosax strategy.

    Problems go in blocks whose size depends on the stack alone. So there is one compilation,
    and memory does not grow with the grid.

    Args:
        terms: The losses whose weighted sum is minimised.
        split: The members' probabilities and the targets to score them on.
        problems: Each problem's coefficients of the terms, starting weights and seed.
        plan: The strategy, its population size and the number of generations.

    Returns:
        [problems, members] weights.
    """
    members = len(split.probs)
    dry_run(plan.optimiser, plan.population, members)
    on_cpu = jax.default_backend() == "cpu"
    mesh = sharding.mesh_for(members=1)
    block_size = _problems_per_device(split, plan.population, on_cpu) * mesh.size
    search = _compile(plan.optimiser, terms, plan.population, members, mesh)
    split_on_devices = sharding.place(split, mesh, PartitionSpec())
    problem_count = len(problems.seed)

    def solve_block(first_row: int) -> np.ndarray:
        """Solve the `block_size` problems from `first_row` on, repeating the last to fill up."""
        rows = np.minimum(np.arange(first_row, first_row + block_size), problem_count - 1)
        block = Problems(problems.coefs[rows], problems.start[rows], problems.seed[rows])
        block = sharding.place(block, mesh, PartitionSpec("rows"))
        return sharding.fetch(search(split_on_devices, block, np.int32(plan.generations)))

    # The first block runs alone, because it compiles the search.
    weights = [solve_block(first_row=0)]
    # XLA runs arrays this small on one core, so threads give the other cores a block each.
    threads = devices.cores() if on_cpu and mesh.size == 1 else 1
    with ThreadPoolExecutor(threads) as pool:
        weights.extend(pool.map(solve_block, range(block_size, problem_count, block_size)))
    return np.concatenate(weights)[:problem_count]


def _problems_per_device(split: SplitArrays, population: int, on_cpu: bool) -> int:
    """Choose how many searches one device runs at once, so that their memory stays bounded.

    Each search holds the predicted probabilities of a whole population of candidates. The limits
    are lower on a CPU, where all of those should stay in the cache.
    """
    most_probabilities = 2**19 if on_cpu else 2**26
    most_problems = 16 if on_cpu else 256
    probabilities_per_problem = population * split.probs[0].size
    return int(np.clip(most_probabilities // probabilities_per_problem, 1, most_problems))


def _weights_by_rank(population: Array, fitness: Array, state: Any, params: Any) -> Array:
    """Give each candidate the weight of its rank, where the lowest `fitness` ranks first.

    This is a `fitness_shaping_fn` for evosax. A rank is found by counting the candidates that are
    ahead, which compiles far faster than evosax's own sorting. Of tied candidates the earlier one
    is ahead, so the ranks are distinct and the weights keep their sum where F1 is flat.
    """
    indices = np.arange(len(fitness))
    # Each matrix is [candidate, rival].
    rival_is_earlier = indices[:, None] > indices
    candidate_fitness = fitness[:, None]
    rival_is_as_good = candidate_fitness >= fitness
    rival_is_better = candidate_fitness > fitness
    rival_is_ahead = jnp.where(rival_is_earlier, rival_is_as_good, rival_is_better)
    ranks = rival_is_ahead.sum(1)
    return params.weights[ranks]


def built_in(name: str, population_size: int, solution: np.ndarray) -> Any:
    """Create the evosax algorithm of a built-in strategy.

    Args:
        name: A key of `STRATEGIES`.
        population_size: The number of candidates in each generation.
        solution: [members]: an example, from which evosax takes the shape of a candidate.
    """
    # Importing evosax starts the JAX backend, so it waits until the devices are configured.
    from evosax import algorithms

    algorithm_class = getattr(algorithms, STRATEGIES[name])
    if name in ("pso", "de"):  # These two do not weight their candidates by rank.
        return algorithm_class(population_size, solution)
    return algorithm_class(population_size, solution, fitness_shaping_fn=_weights_by_rank)


def _make_strategy(optimiser: Any, population: int, members: int) -> _Strategy:
    """Create the evosax algorithm and params for a config's `search.optimiser`.

    That is a key of `STRATEGIES`, or the user's function, which returns an algorithm or a pair of
    an algorithm and its params. Without params, the algorithm's defaults are used.
    """
    create = optimiser if callable(optimiser) else functools.partial(built_in, optimiser)
    solution = np.zeros(members, np.float32)
    # Some algorithms take other arguments between these two, so names are used where they fit.
    if {"population_size", "solution"} <= set(argument_names(create)):
        created = create(population_size=population, solution=solution)
    else:
        created = create(population, solution)

    algorithm, params = created if isinstance(created, tuple) else (created, None)
    if not hasattr(algorithm, "ask"):
        raise Fault(f"returns a {type(algorithm).__name__}")
    if params is None:
        params = algorithm.default_params
    return _Strategy(algorithm, params)


def _random_key(seed: Array, counter: Array | int) -> Array:
    """Make the random key number `counter` of a uint32 seed.

    Any two 32-bit words make a key. Splitting one would be a fifth of the time to compile.
    """
    words = jnp.stack([seed, jnp.asarray(counter, jnp.uint32)])
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def _initial_state(
    strategy: _Strategy, fitness: Callable[[Array], Array], centre: Array, seed: Array
) -> Any:
    """Create the evosax state from which a strategy starts to search around `centre`.

    An algorithm that keeps a population gets random solutions near the centre, and their fitness.
    One that keeps several distributions gets a random mean for each. Any other gets the centre as
    its mean.
    """
    from evosax.algorithms.population_based.base import PopulationBasedAlgorithm

    algorithm, params = strategy
    key = _random_key(seed, counter=0)

    def sample_near_centre(count: int) -> Array:
        """Draw [count, members] solutions from a normal distribution around the centre."""
        return centre[None] + _STARTING_SPREAD * jax.random.normal(key, (count, len(centre)))

    if isinstance(algorithm, PopulationBasedAlgorithm):
        population = sample_near_centre(algorithm.population_size)
        return algorithm.init(key, population, fitness(population), params)
    distributions = getattr(algorithm, "num_populations", 0)
    if distributions:
        return algorithm.init(key, sample_near_centre(distributions), params)
    return algorithm.init(key, centre, params)


def _minimise(
    strategy: _Strategy,
    fitness: Callable[[Array], Array],
    centre: Array,
    seed: Array,
    generations: Array | int,
) -> Any:
    """Run a strategy for some generations, and return its last evosax state.

    Args:
        strategy: The algorithm and its params.
        fitness: Maps [population, members] solutions to [population] losses.
        centre: The [members] solution to start around.
        seed: A uint32, from which all random keys are made.
        generations: How many times to propose and score a population.
    """
    algorithm, params = strategy

    def run_generation(index: Array, state: Any) -> Any:
        """Ask the algorithm for solutions, tell it their losses, and return its new state."""
        ask_key = _random_key(seed, 2 * index + 1)
        solutions, state = algorithm.ask(ask_key, state, params)
        tell_key = _random_key(seed, 2 * index + 2)
        state, _metrics = algorithm.tell(tell_key, solutions, fitness(solutions), state, params)
        return state

    state = _initial_state(strategy, fitness, centre, seed)
    return jax.lax.fori_loop(0, generations, run_generation, state)


@functools.lru_cache(maxsize=16)
def dry_run(optimiser: Any, population: int, members: int) -> None:
    """Try a user's strategy on a simple problem, so that a faulty one is reported early.

    Args:
        optimiser: The config's `search.optimiser`. Only a function is tried, not a built-in name.
        population: The number of candidates in each generation.
        members: The number of weights to search for. With one there is no search, and no trial.

    Raises:
        WelError: If the strategy fails, or proposes NaN or infinity. The message names it.
    """
    if not callable(optimiser) or members <= 1:
        return
    with blaming("search.optimiser", optimiser, _REMEDY):
        strategy = _make_strategy(optimiser, population, members)

        def propose_after_trial(centre: Array, seed: Array) -> Array:
            """Minimise a sum of squares for three generations, and return the next proposals."""
            state = _minimise(strategy, _sum_of_squares, centre, seed, generations=3)
            solutions, _ = strategy.algorithm.ask(jax.random.key(0), state, strategy.params)
            return solutions

        solutions = jax.jit(propose_after_trial)(np.ones(members, np.float32), np.uint32(0))
        if not np.isfinite(solutions).all():
            raise Fault("gives NaN or infinity within three generations")


def _sum_of_squares(solutions: Array) -> Array:
    """Return the [population] squared lengths of [population, members] solutions."""
    return (solutions**2).sum(-1)


def _solve_problem(
    strategy: _Strategy,
    terms: tuple[Loss, ...],
    split: SplitArrays,
    problem: Problems,
    generations: Array,
) -> Array:
    """Search for the [members] weights that minimise one problem's joint loss on a split.

    `problem` is a single row of `Problems`. The search begins at its starting weights, and members
    that start at 0 stay at 0. If the best weights have a NaN, the starting ones are returned.
    """
    is_included = problem.start > 0

    def to_weights(solution: Array) -> Array:
        """Turn a [members] solution into weights, by a softmax over the included members."""
        return jax.nn.softmax(solution, where=is_included)

    def solution_loss(solution: Array) -> Array:
        """Return the joint loss of the ensemble that a [members] solution stands for."""
        return joint_loss(terms, split, problem.coefs, to_weights(solution))

    centre = jnp.log(jnp.where(is_included, problem.start, 1))
    state = _minimise(strategy, jax.vmap(solution_loss), centre, problem.seed, generations)
    # An algorithm with several populations has a best solution for each.
    best_solutions = state.best_solution.reshape(-1, len(problem.start))
    best_weights = to_weights(best_solutions[state.best_fitness.argmin()])
    return jnp.where(jnp.isnan(best_weights).any(), problem.start, best_weights)


@functools.lru_cache(maxsize=16)
def _compile(
    optimiser: Any, terms: tuple[Loss, ...], population: int, members: int, mesh: Mesh
) -> Callable[..., Array]:
    """Build the jitted function that solves a block of problems, shared out among the devices.

    It maps a split, a block of `Problems` and a number of generations to [problems, members]
    weights.
    """
    # evosax works out its params with dozens of tiny programs, unless it is traced. So a built-in
    # strategy is made inside `search`. A user's is made here, as it may need concrete numbers.
    user_strategy = _make_strategy(optimiser, population, members) if callable(optimiser) else None
    importlib.import_module("evosax.algorithms")  # Its constants must not be traced.

    @jax.default_matmul_precision("highest")
    def search(split: SplitArrays, problem: Problems, generations: Array) -> Array:
        """Solve one problem, with the user's strategy or else with a new built-in one."""
        strategy = user_strategy or _make_strategy(optimiser, population, members)
        return _solve_problem(strategy, terms, split, problem, generations)

    search_block = jax.vmap(search, in_axes=(None, 0, None))
    replicated = PartitionSpec()
    by_rows = PartitionSpec("rows")
    sharded_search = jax.shard_map(
        search_block,
        mesh=mesh,
        in_specs=(replicated, by_rows, replicated),
        out_specs=by_rows,
        check_vma=False,
    )
    compiler_options = {}
    if jax.default_backend() == "cpu":
        # On a CPU, LLVM's full optimiser costs seconds and gains nothing.
        compiler_options["xla_backend_optimization_level"] = 1
    return jax.jit(sharded_search, compiler_options=compiler_options)
