"""Measure disagreement on an ordered scale, where a near miss is not like a far one."""

from typing import NamedTuple

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.annotators.agreement import beyond_chance

_FITTING_STEPS = 60


def distance(data: Annotations) -> np.ndarray:
    """Return how far apart on the scale two votes of an item are, drawn with replacement.

    Args:
        data: Annotations whose classes have `values`.

    Returns:
        An array of shape `[items]`.
    """
    shares = data.votes / data.votes.sum(1, keepdims=True)
    values = np.array(data.values)
    class_distances = abs(np.subtract.outer(values, values))
    return ((shares @ class_distances) * shares).sum(1)


class Habits(NamedTuple):
    """How each annotator uses the scale, as `[annotators]`, with NaN for one who shares no item."""

    weighted_kappa: np.ndarray
    """As `agreement.kappas`, where a disagreement counts the square of its distance."""
    offset: np.ndarray
    """How far above the average annotator they rate the same item."""
    noise: np.ndarray
    """The standard deviation of their ratings around the item's level plus their offset."""


class _Ratings(NamedTuple):
    """One entry for each annotator on each item that they share with someone.

    Attributes:
        annotator: Who rated.
        item: What they rated.
        votes: How many votes they gave it, which is usually 1.
        value_sum: The sum of those votes' values on the scale.
        square_sum: The sum of the squares of those values.
        panel_size: How many annotators rated the item.
        shared_items: Of shape `[annotators]`, how many entries each has.
    """

    annotator: np.ndarray
    item: np.ndarray
    votes: np.ndarray
    value_sum: np.ndarray
    square_sum: np.ndarray
    panel_size: np.ndarray
    shared_items: np.ndarray

    def mean_per_annotator(self, values: np.ndarray) -> np.ndarray:
        """Average a value per entry over each annotator's entries. One with none gets 0."""
        sums = np.bincount(self.annotator, values, len(self.shared_items))
        return sums / np.maximum(self.shared_items, 1)

    def sum_on_item(self, values: np.ndarray) -> np.ndarray:
        """Return, for each entry, the sum of the values of all entries on its item."""
        return np.bincount(self.item, values)[self.item]

    def sum_of_others(self, values: np.ndarray) -> np.ndarray:
        """Return, for each entry, the sum of the values of the other entries on its item."""
        return self.sum_on_item(values) - values


def habits(data: Annotations) -> Habits:
    """Fit rating = the item's level + the annotator's offset + noise, by least squares.

    Args:
        data: Annotations with named annotators, whose classes have `values`.
    """
    ratings = _shared_ratings(data)
    offset = _fit_offsets(ratings)
    shares_an_item = ratings.shared_items > 0
    return Habits(
        weighted_kappa=np.where(shares_an_item, _weighted_kappas(ratings), np.nan),
        offset=np.where(shares_an_item, offset, np.nan),
        noise=np.where(shares_an_item, _fit_noise(ratings, offset), np.nan),
    )


def _shared_ratings(data: Annotations) -> _Ratings:
    """Add up each annotator's votes on each item, and keep the items with several annotators."""
    assert data.annotator is not None
    keys = data.annotator * np.int64(len(data)) + data.item
    distinct_keys, entry_of_judgement = np.unique(keys, return_inverse=True)
    annotator, item = np.divmod(distinct_keys, len(data))
    panel_size = np.bincount(item)[item]
    is_shared = panel_size > 1
    values = np.array(data.values)[data.label]
    return _Ratings(
        annotator=annotator[is_shared],
        item=item[is_shared],
        votes=np.bincount(entry_of_judgement, data.count)[is_shared],
        value_sum=np.bincount(entry_of_judgement, data.count * values)[is_shared],
        square_sum=np.bincount(entry_of_judgement, data.count * values**2)[is_shared],
        panel_size=panel_size[is_shared],
        shared_items=np.bincount(annotator[is_shared], minlength=len(data.workloads)),
    )


def _weighted_kappas(ratings: _Ratings) -> np.ndarray:
    """Return each annotator's kappa against the others on their items, with squared distances.

    The mean of `(a - b)^2` is that of `a^2 + b^2 - 2ab`. By chance, `a` and `b` are independent.
    """
    mean = ratings.mean_per_annotator
    others_votes = ratings.sum_of_others(ratings.votes)
    rating = ratings.value_sum / ratings.votes
    others_rating = ratings.sum_of_others(ratings.value_sum) / others_votes
    square = ratings.square_sum / ratings.votes
    others_square = ratings.sum_of_others(ratings.square_sum) / others_votes

    both_squares = mean(square + others_square)
    observed = both_squares - 2 * mean(rating * others_rating)
    expected = both_squares - 2 * mean(rating) * mean(others_rating)
    return beyond_chance(observed, expected)


def _fit_offsets(ratings: _Ratings) -> np.ndarray:
    """Fit the annotators' offsets and the items' levels in turn, and return the centred offsets."""
    rating = ratings.value_sum / ratings.votes
    offset = np.zeros(len(ratings.shared_items))
    for _ in range(_FITTING_STEPS):
        corrected = rating - offset[ratings.annotator]
        item_level = ratings.sum_on_item(corrected) / ratings.panel_size
        offset += ratings.mean_per_annotator(corrected - item_level)
    mean_offset = offset @ ratings.shared_items / max(ratings.shared_items.sum(), 1)
    return offset - mean_offset


def _fit_noise(ratings: _Ratings, offset: np.ndarray) -> np.ndarray:
    """Return the standard deviation of each annotator's ratings, once their `offset` is removed.

    A rating is compared with the mean of the others on its item alone. Their noise is part of that
    difference, and is taken out of it.
    """
    corrected = ratings.value_sum / ratings.votes - offset[ratings.annotator]
    other_count = ratings.panel_size - 1
    others_mean = ratings.sum_of_others(corrected) / other_count
    squared_difference = ratings.mean_per_annotator(np.square(corrected - others_mean))

    variance = np.zeros(len(offset))
    for _ in range(_FITTING_STEPS):
        others_variance = ratings.sum_of_others(variance[ratings.annotator])
        due_to_others = ratings.mean_per_annotator(others_variance / np.square(other_count))
        remainder = np.maximum(squared_difference - due_to_others, 0)
        # Half steps, so that two who only meet each other get half each.
        variance = (variance + remainder) / 2
    return np.sqrt(variance)
