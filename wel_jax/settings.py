"""A config, as the line-up of its members and the identity of their folder."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from wel_jax.annotations import Annotations
from wel_jax.config import function_identity
from wel_jax.language import resolve_encoder
from wel_jax.members.build import Blueprint, Top
from wel_jax.members.train import Recipe
from wel_jax.members.views import VIEWS, View
from wel_jax.schema import MAIN, flatten, group_configs
from wel_jax.text import Preprocessing

log = logging.getLogger(__name__)

# These change the memory or the speed of training, and its result only by rounding.
_NEUTRAL = ("members.count", "train.accumulate", "train.remat", "train.attention")


class Encoders(NamedTuple):
    """One group of members with the same encoder."""

    name: str
    plan: Blueprint
    views: Sequence[View]


class Lineup(NamedTuple):
    encoders: Sequence[Encoders]
    linear: bool = False


def lineup(config: ConfigDict, train: Annotations) -> Lineup:
    def encoders(name: str, own: ConfigDict) -> Encoders:
        views = VIEWS[own.members.view](train, own.members.count, own.seed)
        if len(views) < own.members.count:
            log.warning("train has %d annotators, so there are that many members.", len(views))
        return Encoders(name, blueprint(own, train), views)

    return Lineup([encoders(*group) for group in group_configs(config).items()], config.linear)


def blueprint(config: ConfigDict, train: Annotations) -> Blueprint:
    members, (encoder, reason) = config.members, resolve_encoder(config.encoder.name, train.texts)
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
    command: str, config: ConfigDict, plans: dict[str, Blueprint], data: Annotations
) -> dict[str, Any]:
    """The settings that these groups on disk must have been trained with, to be used again."""
    settings, configs = {"command": command, "data": data.digest()}, group_configs(config)
    for name, plan in plans.items():
        unused = () if plan.top else tuple(f"members.{field}" for field in Top._fields)
        own = {
            key: function_identity(value) if callable(value) else value
            for key, value in flatten(configs[name])
            if key.startswith(("text.", "encoder.", "members.", "train."))
            and key not in _NEUTRAL + unused
        }
        prefix = "" if name == MAIN else f"groups.{name}."
        settings |= {prefix + k: v for k, v in (own | {"encoder.name": plan.encoder}).items()}
    return settings | {"seed": config.seed}
