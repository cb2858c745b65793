"""The resamples of a bootstrap, which draw items in whole clusters."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import ndtri, stdtrit

_BATCHES, _RESAMPLES_PER_BATCH = 10, 100
_ROWS_PER_PIECE = 25


class Resamples:
    """A thousand seeded resamples of some items. Methods that share them can be compared in pairs.

    The items of one cluster, such as a thread or a template, rise and fall together. So whole
    clusters are drawn, with replacement, until a resample is full.

    Args:
        clusters: [items], a value that the items of each cluster share.
    """

    def __init__(self, clusters: np.ndarray) -> None:
        """Sort the items by cluster, and count both."""
        _, cluster, self._sizes = np.unique(clusters, return_inverse=True, return_counts=True)
        self._items_by_cluster = np.argsort(cluster, kind="stable").astype(np.int32)
        self.items = len(clusters)
        self.clusters = len(self._sizes)

    @classmethod
    def of(cls, items: int, clusters: np.ndarray | None = None) -> "Resamples":
        """Return the resamples of a number of `items`. Without `clusters`, each is drawn alone."""
        return cls(np.arange(items) if clusters is None else clusters)

    @cached_property
    def size(self) -> int:
        """How many items a resample has.

        A bootstrap over few clusters is too narrow. Smaller resamples widen it by as much as
        Student's interval is wider than the normal one. Clusters of unequal sizes count as fewer
        (Kish, 1965).
        """
        if self.clusters == self.items:
            return self.items
        if self.clusters == 1:
            return 1
        effective = max(self.items**2 / np.square(self._sizes).sum(), 2)
        widening = stdtrit(effective - 1, 0.975) / ndtri(0.975)
        return max(1, round(self.items * (effective - 1) / effective / widening**2))

    def batches(self) -> Iterator[np.ndarray]:
        """Yield [100, size] arrays of item indices, with a row for each resample."""
        rng = np.random.default_rng(0)
        for _ in range(_BATCHES):
            if self.clusters == self.items:
                shape = _RESAMPLES_PER_BATCH, self.items
                yield rng.integers(self.items, size=shape, dtype=np.int32)
            else:
                yield np.stack([self._draw_clusters(rng) for _ in range(_RESAMPLES_PER_BATCH)])

    def totals(self, values: np.ndarray | sparse.csr_array) -> np.ndarray:
        """Return [resamples, ...]: the sum of [items, ...] values over each resample."""
        values = values.astype(float)
        return np.concatenate([counts @ values for counts in self._counts])

    def means(self, values: np.ndarray) -> np.ndarray:
        """Return [resamples]: the mean of [items] values over each resample."""
        return self.totals(values) / self.size

    def _draw_clusters(self, rng: np.random.Generator) -> np.ndarray:
        """Return the items of one resample. The last cluster that is drawn may be cut short."""
        drawn = np.zeros(0, int)
        while self._sizes[drawn].sum() < self.size:
            # Drawing about an eighth of the clusters at a time keeps the loop short.
            drawn = np.append(drawn, rng.integers(self.clusters, size=self.clusters // 8 + 1))
        sizes = self._sizes[drawn]
        # `starts` is where each drawn cluster begins in `_items_by_cluster`, and `within` numbers
        # its items from 0.
        starts = (self._sizes.cumsum() - self._sizes)[drawn]
        within = np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
        # Each cluster starts at a random item, so that cutting it short favours none.
        within = (within + np.repeat(rng.integers(sizes), sizes)) % np.repeat(sizes, sizes)
        return self._items_by_cluster[np.repeat(starts, sizes) + within][: self.size]

    @cached_property
    def _counts(self) -> list[np.ndarray]:
        """How often each resample draws each item, as a list of [25 resamples, items] arrays.

        They are kept as bytes, and in pieces, so that only one piece at a time is turned into
        floats.
        """
        pieces = []
        for batch in self.batches():
            counts = np.array([np.bincount(row, minlength=self.items) for row in batch], np.uint8)
            pieces += np.split(counts, _RESAMPLES_PER_BATCH // _ROWS_PER_PIECE)
        return pieces


def interval(samples: np.ndarray) -> list[float]:
    """Return the ends of the central 95% of the samples."""
    return np.quantile(samples, [0.025, 0.975]).tolist()
