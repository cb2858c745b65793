"""The learning rate and the dropout that suit an encoder, for keys that are left at `auto`."""

import dataclasses
import logging
from typing import NamedTuple

from wel_jax.config.groups import GroupPlan
from wel_jax.models.layers import Architecture

log = logging.getLogger(__name__)

_SMALL, _BASE = 25_000_000, 150_000_000
"""The most parameters in the layers of a small encoder, such as a MiniLM, and of a base one."""


class Recipe(NamedTuple):
    """The settings that depend on the encoder."""

    learning_rate: float
    dropout: float


def recipe_for(architecture: Architecture) -> Recipe:
    """Return the usual settings for an encoder of this family and size."""
    if architecture.family == "modernbert":  # It was pretrained with no dropout.
        return Recipe(5e-5, 0.0)
    size = layer_parameters(architecture)
    if size <= _SMALL:
        return Recipe(1e-4, 0.1)
    return Recipe(3e-5 if size <= _BASE else 1e-5, 0.1)


def layer_parameters(architecture: Architecture) -> int:
    """Return about how many parameters an encoder's layers have, without its embeddings."""
    per_layer = architecture.hidden * (4 * architecture.hidden + 2 * architecture.intermediate)
    return architecture.layers * per_layer


def with_recipe(group: GroupPlan, architecture: Architecture) -> GroupPlan:
    """Return the group with a number for each of its rates and its dropout that is `auto`."""
    recipe = recipe_for(architecture)
    train, members = group.train, group.members
    if train.learning_rate == "auto":
        train = dataclasses.replace(train, learning_rate=recipe.learning_rate)
    if train.dropout == "auto":
        train = dataclasses.replace(train, dropout=recipe.dropout)
    if members.learning_rate == "auto":
        members = dataclasses.replace(members, learning_rate=recipe.learning_rate)
    if train != group.train:
        log.info("Learning rate %g, dropout %g.", train.learning_rate, train.dropout)
    return dataclasses.replace(group, train=train, members=members)
