"""Item weights: how much each train item counts, as a function of the annotations."""

import logging

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.annotators.ranking import item_weights, rank_annotators
from wel_jax.config.groups import TrainPlan
from wel_jax.errors import Fault, WelError, blaming
from wel_jax.runtime import fingerprints

log = logging.getLogger(__name__)

_WANTED = (
    "It must map the annotations to [items] weights from 0 up, the same each time. See"
    " docs/parts.md."
)


def annohard(train: Annotations) -> np.ndarray:
    """The sum over an item's annotators of how often each sides with the majority (Cui, 2023)."""
    return item_weights(train, rank_annotators(train).annohard)


def annosoft(train: Annotations) -> np.ndarray:
    """The same sum, of how large the majorities are that each sides with (Cui, 2023)."""
    return item_weights(train, rank_annotators(train).annosoft)


WEIGHTS = {"annohard": annohard, "annosoft": annosoft}


def weigh(plan: TrainPlan, train: Annotations) -> np.ndarray | None:
    """[items]: the plan's weights with a mean of 1, or None where all are equal."""
    if (part := plan.item_weights) == "equal":
        return None
    if not callable(part) and train.annotators is None:
        raise WelError(
            f"train.item_weights={part} scores annotators, and these annotations do not name"
            " theirs. Pass --annotator COLUMN, or leave it out."
        )
    function = part if callable(part) else WEIGHTS[part]
    with blaming("train.item_weights", function, _WANTED):
        weights, again = (np.asarray(function(train.copy()), float) for _ in range(2))
        if weights.shape != (len(train),):
            raise Fault(f"returns shape {weights.shape} for {len(train)} items")
        if (wrong := ~np.isfinite(weights) | (weights < 0)).any():
            raise Fault(f'gives {weights[wrong][0]} for item "{train.ids[wrong.argmax()]}"')
        if not weights.any():
            raise Fault("gives 0 for every item")
        if not np.array_equal(weights, again):
            raise Fault("gives other weights each time")
    return None if np.allclose(weights / weights.mean(), 1) else weights / weights.mean()


def weight_settings(plan: TrainPlan, train: Annotations) -> dict[str, object]:
    """What a folder keeps of the weights. A user's function is known by its result."""
    weights, part = weigh(plan, train), plan.item_weights
    if weights is None and part != "equal":
        log.warning(
            "train.item_weights is the same for every item, as when all have the same annotators."
            " So it changes nothing."
        )
    if not callable(part):
        return {"train.item_weights": part}
    result = fingerprints.of_arrays(np.ones(1) if weights is None else weights)
    return {"train.item_weights": "your own", "train.item_weights.result": result}
