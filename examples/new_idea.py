"""A new loss with a parameter, a new head and a new metric, swept into a LaTeX table.

wel sweep --config examples/new_idea.py --over params.gamma=1,2 --over members.head=crowd,TwoLayers
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from wel_jax import load_config


def focal(logits, labels, gamma):
    """Lin et al. (2017): what the model is already sure of counts less."""
    logs = jax.nn.log_softmax(logits)
    return -(labels * (1 - jnp.exp(logs)) ** gamma * logs).sum(-1)


class TwoLayers(nn.Module):
    """A head with a hidden layer."""

    classes: int
    width: int

    @nn.compact
    def __call__(self, vectors):
        hidden = nn.gelu(nn.Dense(self.width)(vectors))
        return nn.Dense(self.classes)(hidden)


def far_off(probs, targets, weights):
    """The share of the items on which some class is wrong by over a quarter."""
    return (abs(probs - targets.soft).max(-1) > 0.25).mean()


def get_config():
    config = load_config("base", {"data.name": "demo"})
    config.params.gamma = 2.0
    config.params.width = 64
    config.train.loss = focal
    config.members.head = TwoLayers
    config.metrics.far_off = far_off
    return config
