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
    """Return [items] weights: the sum of the AnnoHard scores of each item's annotators.

    An annotator's score is the share of their judgements that match the majority (Cui, 2023).
    """
    return item_weights(train, rank_annotators(train).annohard)


def annosoft(train: Annotations) -> np.ndarray:
    """Return [items] weights: the sum of the AnnoSoft scores of each item's annotators.

    An annotator's score is the mean share of the majorities that they side with (Cui, 2023).
    """
    return item_weights(train, rank_annotators(train).annosoft)


WEIGHTS = {"annohard": annohard, "annosoft": annosoft}


def weigh(plan: TrainPlan, train: Annotations) -> np.ndarray | None:
    """Return the plan's [items] weights for train, with a mean of 1, or None if all are equal."""
    weighting = plan.item_weights
    if weighting == "equal":
        return None
    if not callable(weighting) and train.annotators is None:
        raise WelError(
            f"train.item_weights={weighting} scores annotators, and these annotations do not name"
            " theirs. Pass --annotator COLUMN, or leave it out."
        )
    function = weighting if callable(weighting) else WEIGHTS[weighting]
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
    """Return the settings that record the item weights in `run.json`.

    A built-in weighting is recorded by its name, and a user's function by a checksum of the weights
    that it gives. It also warns of a weighting that gives every item the same weight.
    """
    weighting = plan.item_weights
    weights = weigh(plan, train)
    if weights is None and weighting != "equal":
        log.warning(
            "train.item_weights is the same for every item, as when all have the same annotators."
            " So it changes nothing."
        )
    if not callable(weighting):
        return {"train.item_weights": weighting}
    result = fingerprints.of_arrays(np.ones(1) if weights is None else weights)
    return {"train.item_weights": "your own", "train.item_weights.result": result}
