"""A config, as the blueprint of its members and the identity of their folder."""

import logging
from typing import Any

from ml_collections import ConfigDict

from wel_jax.annotations import Annotations
from wel_jax.config import flatten, function_identity
from wel_jax.language import default_encoder
from wel_jax.members.build import Blueprint, Top
from wel_jax.members.train import Recipe
from wel_jax.text import Preprocessing

log = logging.getLogger(__name__)

# These change the memory or the speed of training, and its result only by rounding.
_NEUTRAL = ("members.count", "train.accumulate", "train.remat", "train.attention")


def encoder_name(config: ConfigDict, train: Annotations) -> tuple[str, str]:
    """The encoder, and the reason for it where it was left to choose."""
    name = config.encoder.name
    return default_encoder(train.texts) if name == "auto" else (name, "")


def blueprint(config: ConfigDict, train: Annotations) -> Blueprint:
    members, (encoder, reason) = config.members, encoder_name(config, train)
    log.info("Encoder: %s%s", encoder, reason and f", because {reason} (see encoder.name)")
    top = Top(*(members[field] for field in Top._fields))
    return Blueprint(
        encoder,
        Preprocessing(**config.text),
        config.encoder.pooling,
        Recipe(**config.train),
        config.seed,
        top if members.trunk == "shared" else None,
    )


def identity(
    command: str, config: ConfigDict, plan: Blueprint, data: Annotations
) -> dict[str, Any]:
    """The settings that members on disk must have been trained with, to be used again."""
    unused = () if plan.top else tuple(f"members.{field}" for field in Top._fields)
    settings = {
        key: function_identity(value) if callable(value) else value
        for key, value in flatten(config)
        if key.startswith(("seed", "text.", "encoder.", "members.", "train."))
        and key not in _NEUTRAL + unused
    }
    return {"command": command, "data": data.digest(), **settings, "encoder.name": plan.encoder}
