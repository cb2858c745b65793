"""The whole job, and the search alone, as Python calls."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wel_jax import method
from wel_jax.config.load import Config, load_plan
from wel_jax.config.validation import validate
from wel_jax.ensemble import Ensemble
from wel_jax.pipeline import stages
from wel_jax.pipeline.experiment import GivenData, open_experiment
from wel_jax.pipeline.start import start_devices
from wel_jax.stack import Stack

__all__ = ["search_weights", "train"]


def train(
    data: Any = None,
    *,
    workdir: str | Path,
    config: Config = "base",
    overwrite: bool = False,
    profiles: Any = None,
    trait: str | Sequence[str] = (),
    **reading: Any,
) -> Ensemble:
    """Do what `wel run` does, and return the ensemble.

    Args:
        data: `Annotations`, or anything that `read_annotations` takes. By default, the config's.
        workdir: The folder to save in. Work that it holds is used again.
        config: What `load_config` takes, or what it gave.
        overwrite: Replace work in the folder that came from other settings.
        profiles: A file or a table of what is known of the annotators.
        trait: The columns of it to use, or with no `profiles`, the data's.
        reading: Keywords of `read_annotations`. They win over the config's `data` section.

    >>> config = load_config("base", {"encoder.name": "encoder", "members.count": 2})
    >>> train("export.csv", drop="mango", config=config, workdir="two").classes
    ('apple', 'zebra')
    """
    plan = load_plan(config)
    start_devices(plan)
    if trait:
        plan = plan.changed({"annotators.traits": trait})
    if profiles is not None:
        name = profiles if isinstance(profiles, str | Path) else "a table"
        plan = plan.changed({"annotators.profiles": name})
    given = GivenData(data, profiles, reading)
    with open_experiment(plan, "run", Path(workdir), overwrite, given=given) as experiment:
        stages.run(experiment)
        return experiment.folder.on_its_host(Ensemble.load, workdir)


def search_weights(stack: Stack | str | Path, config: Config = "base") -> np.ndarray:
    """Do what `wel search` does, and return one weight per member, 0 where pruned.

    Args:
        stack: The members' logits, or their file.
        config: What `load_config` takes, or what it gave. Its `loss` and `search` are used.

    >>> weights = search_weights("model/stack.npz", load_config("base", {"loss.f1": 0}))
    >>> weights.shape, round(float(weights.sum()), 5)
    ((3,), 1.0)
    """
    plan = load_plan(config)
    validate(plan, "search")
    start_devices(plan)
    if not isinstance(stack, Stack):
        stack = Stack.load(stack)
    return method.search_weights(stack, plan).weights
