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
    """Return [items]: the sum of how often each of its annotators sides with the majority.

    That is the AnnoHard of Cui (2023).
    """
    return item_weights(train, rank_annotators(train).annohard)


def annosoft(train: Annotations) -> np.ndarray:
    """Return [items]: the sum of how large the majorities are that its annotators side with.

    That is the AnnoSoft of Cui (2023).
    """
    return item_weights(train, rank_annotators(train).annosoft)


WEIGHTS = {"annohard": annohard, "annosoft": annosoft}


def weigh(plan: TrainPlan, train: Annotations) -> np.ndarray | None:
    """Return the plan's [items] weights for train, with a mean of 1, or None if all are equal."""
    part = plan.item_weights
    if part == "equal":
        return None
    if not callable(part) and train.annotators is None:
        raise WelError(
            f"train.item_weights={part} scores annotators, and these annotations do not name"
            " theirs. Pass --annotator COLUMN, or leave it out."
        )
    function = part if callable(part) else WEIGHTS[part]
    with blaming("train.item_weights", function, _WANTED):
        weights = np.asarray(function(train.copy()), float)
        _check_weights(weights, train)
        if not np.array_equal(weights, np.asarray(function(train.copy()), float)):
            raise Fault("gives other weights each time")
    weights = weights / weights.mean()
    return None if np.allclose(weights, 1) else weights


def _check_weights(weights: np.ndarray, train: Annotations) -> None:
    """Raise a `Fault` unless these are a number from 0 up for each item, and not all 0."""
    if weights.shape != (len(train),):
        raise Fault(f"returns shape {weights.shape} for {len(train)} items")
    is_wrong = ~np.isfinite(weights) | (weights < 0)
    if is_wrong.any():
        first_wrong = is_wrong.argmax()
        raise Fault(f'gives {weights[first_wrong]} for item "{train.ids[first_wrong]}"')
    if not weights.any():
        raise Fault("gives 0 for every item")


def weight_settings(plan: TrainPlan, train: Annotations) -> dict[str, object]:
    """Return what a folder records of the item weights. A user's function goes by its result."""
    part = plan.item_weights
    weights = weigh(plan, train)
    if weights is None and part != "equal":
        log.warning(
            "train.item_weights is the same for every item, as when all have the same annotators."
            " So it changes nothing."
        )
    if not callable(part):
        return {"train.item_weights": part}
    result = fingerprints.of_arrays(np.ones(1) if weights is None else weights)
    return {"train.item_weights": "your own", "train.item_weights.result": result}
