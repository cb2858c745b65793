"""A config's sections, as the few values that each stage takes."""

import logging
from typing import Any

from ml_collections import ConfigDict

from wel_jax.annotations import Annotations
from wel_jax.config import flatten, function_identity
from wel_jax.language import default_encoder
from wel_jax.members.build import Blueprint, Top
from wel_jax.members.train import Recipe
from wel_jax.search.solve import Options, optimiser_named
from wel_jax.text import Preprocessing

log = logging.getLogger(__name__)

# These change the memory or the speed of training, and its result only by rounding.
_NEUTRAL = ("members.count", "train.accumulate", "train.remat", "train.attention")


def blueprint(config: ConfigDict, train: Annotations) -> Blueprint:
    members, encoder = config.members, config.encoder.name
    if encoder == "auto":
        encoder, reason = default_encoder(train.texts)
        log.info("Encoder: %s, because %s. --config.encoder.name changes it.", encoder, reason)
    else:
        log.info("Encoder: %s", encoder)
    top = Top(members.layers, members.epochs, members.learning_rate)
    return Blueprint(
        encoder,
        Preprocessing(**config.text),
        config.encoder.pooling,
        Recipe(**config.train),
        config.seed,
        top if members.trunk == "shared" else None,
    )


def identity(command: str, config: ConfigDict, plan: Blueprint, data: Annotations) -> dict[str, Any]:
    """The settings that members on disk must have been trained with, to be used again."""
    unused = () if plan.top else tuple(f"members.{field}" for field in Top._fields)
    settings = {
        key: function_identity(value) if callable(value) else value
        for key, value in flatten(config)
        if key.startswith(("seed", "text.", "encoder.", "members.", "train."))
        and key not in _NEUTRAL + unused
    }
    return {"command": command, "data": data.digest(), **settings, "encoder.name": plan.encoder}


def search_options(config: ConfigDict) -> Options:
    optimiser_named(config.search.optimiser)
    return Options(**config.search, seed=config.seed)
