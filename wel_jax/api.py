"""The whole job, and the search alone, as Python calls."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from ml_collections import ConfigDict

from wel_jax import devices, experiment
from wel_jax.annotations import Annotations
from wel_jax.config import add_own_terms, load_config
from wel_jax.data import sources
from wel_jax.data.read import read_annotations
from wel_jax.ensemble import Ensemble
from wel_jax.report.publish import publish
from wel_jax.schema import check
from wel_jax.search.solve import Options, search
from wel_jax.stack import Stack
from wel_jax.workdir import held

Config: TypeAlias = str | Path | ConfigDict


def _resolved(config: Config) -> ConfigDict:
    if not isinstance(config, ConfigDict):
        return load_config(config)
    add_own_terms(config := copy.deepcopy(config))
    check(config, load_config(), "the config")
    return config


def train(
    data: Any = None,
    *,
    workdir: str | Path,
    config: Config = "base",
    overwrite: bool = False,
    **reading: Any,
) -> Ensemble:
    """Do what `wel run` does, saving in `workdir`, and return the ensemble.

    `data` is `Annotations`, or anything that `read_annotations` takes, which also gets the
    other keywords. Without it the config's data is used.
    """
    settings = _resolved(config)
    checks: Mapping[str, tuple[int, int]] = {}
    devices.join_hosts(**settings.hosts)
    devices.announce(settings.require_accelerator)
    if data is None:
        data, _, checks = sources.load(settings.data)
    else:
        if not isinstance(data, Annotations):
            data = read_annotations(data, **{"seed": settings.data.seed, **reading})
        data = sources.divided(data, settings.data)
    with held(Path(workdir)):
        run = experiment.run(settings, data, Path(workdir), overwrite)
        publish(run, checks, Path(workdir))
    return run.ensemble


def search_weights(stack: Stack | str | Path, config: Config = "base") -> np.ndarray:
    """Do what `wel search` does: one weight per member, 0 where pruned."""
    settings = _resolved(config)
    stack = stack if isinstance(stack, Stack) else Stack.load(stack)
    return search(stack, dict(settings.loss), dict(settings.terms), Options.of(settings)).weights
