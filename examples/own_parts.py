"""A config that replaces the training loss, the optimiser, the view and the search strategy.

wel run --config examples/own_parts.py --seeds 3 --workdir mine
"""

import jax
import jax.numpy as jnp
import optax

from wel_jax import load_config


def focal(logits, labels):
    """Lin et al. (2017): what the model is already sure of counts less."""
    logs = jax.nn.log_softmax(logits)
    return -(labels * (1 - jnp.exp(logs)) ** 2 * logs).sum(-1)


def lion(hyper):
    """Lion on a cosine schedule. Its steps are larger than Adam's, so its rate is lower."""
    peak = hyper.learning_rate / 3
    rate = optax.warmup_cosine_decay_schedule(0, peak, hyper.warmup_steps, hyper.steps)
    return optax.lion(rate, weight_decay=hyper.weight_decay)


def another_crowd(key, train):
    """The shares in a crowd that might have been, given each item's votes."""
    return jax.random.dirichlet(key, train.votes + 0.1)


def annealing(population_size, solution):
    # Importing evosax starts JAX, which on several hosts must wait until they have joined.
    from evosax.algorithms import SimulatedAnnealing

    strategy = SimulatedAnnealing(population_size, solution)
    return strategy, strategy.default_params.replace(temperature_init=0.1)


def get_config():
    config = load_config("base:fast", {"data.name": "demo", "members.count": 3})
    config.train.loss = focal
    config.train.optimiser = lion
    config.members.view = another_crowd
    config.search.optimiser = annealing
    return config
