"""How far each two annotators agree on the items that both judged."""

import numpy as np
from scipy.sparse import csr_array

from wel_jax.annotations import Annotations
from wel_jax.annotators.agreement import beyond_chance

BUSIEST = 100
"""Pairs grow with the square of the annotators, so only this many of the busiest are compared."""


class _Grid:
    """The judgements of some annotators, for sums over the items that each two of them share.

    Args:
        data: Annotations that name their annotators.
        annotators: The indices of those to compare, ascending.
    """

    def __init__(self, data: Annotations, annotators: np.ndarray) -> None:
        """Place the judgements in cells by annotator and item, and count the shared items."""
        assert data.annotator is not None
        self._is_kept = np.isin(data.annotator, annotators)
        rows = np.searchsorted(annotators, data.annotator[self._is_kept])
        items = data.item[self._is_kept]
        self._cells = rows, items
        self._shape = len(annotators), len(data)
        _, cell = np.unique(rows * np.int64(len(data)) + items, return_inverse=True)
        counts = data.count[self._is_kept]
        self._share_of_cell = counts / np.bincount(cell, counts)[cell]
        self.judged = self.cell_means(np.ones(len(data.item)))
        self.shared_items = (self.judged @ self.judged.T).toarray().round()

    def cell_means(self, values: np.ndarray) -> csr_array:
        """Return [annotators, items]: the mean of [judgements] values, by annotator and item."""
        weighted = self._share_of_cell * values[self._is_kept]
        means = csr_array((weighted, self._cells), self._shape)
        means.eliminate_zeros()
        return means

    def mean_product(self, first: csr_array, second: csr_array) -> np.ndarray:
        """Return [annotators, annotators]: the mean, on shared items, of `first * second`.

        `first` is taken from the row's annotator, and `second` from the column's.
        """
        return (first @ second.T).toarray() / np.maximum(self.shared_items, 1)

    def mean(self, values: csr_array) -> np.ndarray:
        """Average [annotators, items] values over the items that each two annotators share.

        In the [annotators, annotators] result, the values are those of the row's annotator.
        """
        return self.mean_product(values, self.judged)


def pairs(data: Annotations) -> dict[str, np.ndarray]:
    """Return columns with a row for each two of the busiest annotators who share an item.

    They have the share of those items that they agree on, Cohen's kappa, and on a scale the
    kappa with quadratic weights. Several questions pool their agreement and their chance.
    """
    busiest = np.sort(np.argsort(-data.workloads, kind="stable")[:BUSIEST])
    grid = _Grid(data, busiest)
    agreement, chance = _agreement_and_chance(data, grid)
    first, second = np.nonzero(np.triu(grid.shared_items, k=1))
    names = np.array(data.annotators, object)[busiest]
    columns = {
        "annotator": names[first],
        "other": names[second],
        "shared_items": grid.shared_items[first, second].astype(int),
        "agreement": agreement[first, second],
        "kappa": beyond_chance(1 - agreement, 1 - chance)[first, second],
    }
    if data.values is not None:
        ratings = np.array(data.values)[data.label]
        columns["weighted_kappa"] = _weighted_kappa(ratings, grid)[first, second]
    return columns


def _agreement_and_chance(data: Annotations, grid: _Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return two [annotators, annotators] arrays: how often two agree, and would by chance."""
    agreement = np.zeros(grid.shared_items.shape)
    chance = np.zeros(grid.shared_items.shape)
    for question in data.questions:
        for answer in range(len(question.classes)):
            gave_answer = grid.cell_means(question.label == answer)
            rate = grid.mean(gave_answer)
            agreement += grid.mean_product(gave_answer, gave_answer)
            chance += rate * rate.T
    return agreement / len(data.questions), chance / len(data.questions)


def _weighted_kappa(ratings: np.ndarray, grid: _Grid) -> np.ndarray:
    """Return [annotators, annotators]: kappa with quadratic weights, for [judgements] ratings."""
    rating = grid.cell_means(ratings)
    mean_rating = grid.mean(rating)
    mean_square = grid.mean(grid.cell_means(np.square(ratings)))
    # The mean of (a - b)² is that of a², plus that of b², less twice that of ab.
    both_squares = mean_square + mean_square.T
    observed = both_squares - 2 * grid.mean_product(rating, rating)
    expected = both_squares - 2 * mean_rating * mean_rating.T
    return beyond_chance(observed, expected)
