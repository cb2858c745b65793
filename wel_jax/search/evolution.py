"""evosax strategies on a softmax-parameterised simplex, compiled for a block of problems."""

import functools
import importlib
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, PartitionSpec

from wel_jax.config.plan import SearchPlan
from wel_jax.errors import Fault, blaming
from wel_jax.losses import Loss
from wel_jax.runtime import devices
from wel_jax.search.objective import Problems, SplitArrays, joint_loss

STRATEGIES = {"sep_cma_es": "Sep_CMA_ES", "cma_es": "CMA_ES", "snes": "SNES", "pso": "PSO"}
STRATEGIES["de"] = "DifferentialEvolution"

_WANTED = (
    "It must map (population_size, solution) to an evosax algorithm, or to one and its params."
    " See docs/parts.md."
)


def evolves(plan: SearchPlan) -> bool:
    """Whether the plan's optimiser is an evosax strategy."""
    return callable(plan.optimiser) or plan.optimiser in STRATEGIES


def evolve(
    terms: tuple[Loss, ...], split: SplitArrays, problems: Problems, plan: SearchPlan
) -> np.ndarray:
    """Solve all problems with the plan's evosax strategy, and give the [problems, members] weights.

    Problems go in blocks whose size depends on the stack alone. So there is one compilation,
    and memory does not grow with the grid.
    """
    rehearse(plan.optimiser, plan.population, len(split.probs))
    on_cpu, mesh = jax.default_backend() == "cpu", devices.mesh_for(1)
    # On a CPU a block's probabilities should stay in the cache.
    cells = (2**19 if on_cpu else 2**26) // (plan.population * split.probs[0].size)
    block = int(np.clip(cells, 1, 16 if on_cpu else 256)) * mesh.size
    program = _compile(plan.optimiser, terms, plan.population, len(split.probs), mesh)
    placed = devices.place(split, mesh, PartitionSpec())
    count = len(problems.seed)

    def solve(first: int) -> np.ndarray:
        rows = np.minimum(np.arange(first, first + block), count - 1)
        chunk = devices.place(Problems(*(x[rows] for x in problems)), mesh, PartitionSpec("rows"))
        return devices.fetch(program(placed, chunk, np.int32(plan.generations)))

    blocks = [solve(0)]  # The first compiles.
    # XLA runs arrays this small on one core, so threads give the other cores a block each.
    with ThreadPoolExecutor(devices.cores() if on_cpu and mesh.size == 1 else 1) as pool:
        blocks += pool.map(solve, range(block, count, block))
    return np.concatenate(blocks)[:count]


def _weights_by_rank(population: Array, fitness: Array, state: Any, params: Any) -> Array:
    """evosax's rank weights, by counting where it sorts, which compiles far faster.

    Tied candidates take distinct ranks, so the weights keep their sum where F1 is flat.
    """
    order = np.arange(len(fitness))
    own = fitness[:, None]
    ahead = jnp.where(order[:, None] > order, own >= fitness, own > fitness)
    return params.weights[ahead.sum(1)]


def built_in(name: str, population_size: int, solution: np.ndarray) -> Any:
    """One of the `STRATEGIES`, with evosax's default parameters."""
    # Importing evosax starts the JAX backend, so it waits until the devices are configured.
    from evosax import algorithms

    ranked = {} if name in ("pso", "de") else {"fitness_shaping_fn": _weights_by_rank}
    return getattr(algorithms, STRATEGIES[name])(population_size, solution, **ranked)


def _strategy(part: Any, population: int, members: int) -> tuple[Any, Any]:
    """An evosax algorithm and its params."""
    make = part if callable(part) else functools.partial(built_in, part)
    # Some algorithms take other arguments between these two.
    named = {"population_size", "solution"} <= {*inspect.signature(make).parameters}
    given: dict[str, Any] = {
        "population_size": population,
        "solution": np.zeros(members, np.float32),
    }
    made = make(**given) if named else make(*given.values())
    strategy, params = made if isinstance(made, tuple) else (made, None)
    if not hasattr(strategy, "ask"):
        raise Fault(f"returns a {type(strategy).__name__}")
    return strategy, strategy.default_params if params is None else params


def _minimise(
    strategy: Any, params: Any, fitness: Any, centre: Array, seed: Array, generations: Any
) -> Any:
    """A strategy's state after some generations, from a centre."""
    from evosax.algorithms.population_based.base import PopulationBasedAlgorithm

    def key(counter: Any) -> Array:
        # Any two words make a key. Splitting one would be a fifth of the time to compile.
        words = jnp.stack([seed, jnp.asarray(counter, jnp.uint32)])
        return jax.random.wrap_key_data(words, impl="threefry2x32")

    def generation(index: Array, state: Any) -> Any:
        solutions, state = strategy.ask(key(2 * index + 1), state, params)
        return strategy.tell(key(2 * index + 2), solutions, fitness(solutions), state, params)[0]

    def around(count: int) -> Array:
        return centre[None] + 2 * jax.random.normal(key(0), (count, len(centre)))

    if isinstance(strategy, PopulationBasedAlgorithm):
        first = around(strategy.population_size)
        state = strategy.init(key(0), first, fitness(first), params)
    else:
        several = getattr(strategy, "num_populations", 0)
        state = strategy.init(key(0), around(several) if several else centre, params)
    return jax.lax.fori_loop(0, generations, generation, state)


@functools.lru_cache(maxsize=16)
def rehearse(part: Any, population: int, members: int) -> None:
    """Try a user's strategy on a bowl, and name it if it fails or asks for NaN."""
    if callable(part) and members > 1:
        with blaming("search.optimiser", part, _WANTED):
            strategy, params = _strategy(part, population, members)

            def asked(start: Array, seed: Array) -> Array:
                state = _minimise(strategy, params, lambda x: (x**2).sum(-1), start, seed, 3)
                return strategy.ask(jax.random.key(0), state, params)[0]

            if not np.isfinite(jax.jit(asked)(np.ones(members, np.float32), np.uint32(0))).all():
                raise Fault("gives NaN or infinity within three generations")


@functools.lru_cache(maxsize=16)
def _compile(
    part: Any, terms: tuple[Loss, ...], population: int, members: int, mesh: Mesh
) -> Callable[..., Array]:
    # evosax works out its params with dozens of tiny programs, unless it is traced. A user's
    # strategy may need its numbers there and then.
    own = _strategy(part, population, members) if callable(part) else None
    importlib.import_module("evosax.algorithms")  # Its constants must not be traced.

    @jax.default_matmul_precision("highest")
    def search(split: SplitArrays, problem: Problems, generations: Array) -> Array:
        def weights(solution: Array) -> Array:
            return jax.nn.softmax(solution, where=problem.start > 0)

        @jax.vmap
        def fitness(solution: Array) -> Array:
            return joint_loss(terms, split, problem.coefs, weights(solution))

        centre = jnp.log(jnp.where(problem.start > 0, problem.start, 1))
        strategy = own or _strategy(part, population, members)
        state = _minimise(*strategy, fitness, centre, problem.seed, generations)
        best = weights(state.best_solution.reshape(-1, members)[state.best_fitness.argmin()])
        return jnp.where(jnp.isnan(best).any(), problem.start, best)

    whole, rows = PartitionSpec(), PartitionSpec("rows")
    batched, specs = jax.vmap(search, (None, 0, None)), (whole, rows, whole)
    sharded = jax.shard_map(batched, mesh=mesh, in_specs=specs, out_specs=rows, check_vma=False)
    # On a CPU, LLVM's full optimiser costs seconds and gains nothing.
    quick = {"xla_backend_optimization_level": 1} if jax.default_backend() == "cpu" else {}
    return jax.jit(sharded, compiler_options=quick)
