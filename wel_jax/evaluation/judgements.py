"""Scores of the labels that are predicted for single judgements."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from wel_jax.annotations import Annotations
from wel_jax.evaluation.resampling import Resamples
from wel_jax.metrics import ANNOTATOR_F1
from wel_jax.questions import F1Counts

ANNOTATOR_ERROR = "annotator_error"
ERROR_ON_SEEN, ERROR_ON_UNSEEN = f"{ANNOTATOR_ERROR}_seen", f"{ANNOTATOR_ERROR}_unseen"

_Totals = Callable[[np.ndarray | sparse.csr_array], np.ndarray]
"""Sums [items, ...] values over each of some samples of the items, into [samples, ...]."""


class Judgements(NamedTuple):
    """The real judgements that are scored, and what is asked of them."""

    data: Annotations
    """Annotations that name their annotators."""
    is_seen: np.ndarray | None = None
    """[judgements]: whether its annotator has any in train. None where that is not known."""
    wants_f1: bool = False


class OwnLabels(NamedTuple):
    """The label that a method predicts for each judgement."""

    labels: np.ndarray
    """[judgements, questions]"""
    real: Judgements

    @property
    def item_errors(self) -> np.ndarray:
        """[items]: the mean error on each item's annotators."""
        errors, _ = self._errors_among(np.ones(len(self.labels), bool))
        return errors

    def scores(self) -> dict[str, float]:
        """Return the method's scores by their names."""
        by_name = self._scores(lambda values: np.asarray(values.sum(0))[None])
        return {name: float(values[0]) for name, values in by_name.items()}

    def resampled(self, resamples: Resamples) -> dict[str, np.ndarray]:
        """Return the [resamples] values of each score, by its name."""
        by_name = self._scores(resamples.totals)
        if ANNOTATOR_F1 in by_name:
            # A resample loses some of a person's few labels, which shifts their macro F1.
            by_name[ANNOTATOR_F1] += self.scores()[ANNOTATOR_F1] - by_name[ANNOTATOR_F1].mean()
        return by_name

    def _scores(self, totals: _Totals) -> dict[str, np.ndarray]:
        """Return each score on the samples that `totals` sums over."""
        is_seen = self.real.is_seen
        among = {ANNOTATOR_ERROR: np.ones(len(self.labels), bool)}
        if is_seen is not None and is_seen.any() and not is_seen.all():
            among |= {ERROR_ON_SEEN: is_seen, ERROR_ON_UNSEEN: ~is_seen}
        scores = {}
        for name, is_counted in among.items():
            errors, has_any = self._errors_among(is_counted)
            items = totals(has_any)
            overall = errors.sum() / has_any.sum()  # For a sample that has none of those items.
            scores[name] = np.where(items > 0, totals(errors) / np.maximum(items, 1), overall)
        if self.real.wants_f1:
            scores[ANNOTATOR_F1] = self._mean_macro_f1(totals)
        return scores

    def _errors_among(self, is_counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each item's mean error on some [judgements], and whether it has any of them."""
        data = self.real.data
        counts = data.count * is_counted
        sums = np.bincount(data.item, errors_of(self.labels, data) * counts, len(data))
        sizes = np.bincount(data.item, counts, len(data))
        return sums / np.where(sizes > 0, sizes, 1), sizes > 0

    def _mean_macro_f1(self, totals: _Totals) -> np.ndarray:
        """Return [samples]: each annotator's macro F1 on their own labels, averaged over them."""
        data = self.real.data
        assert data.annotator is not None
        by_judgement = data.task.f1_counts(self.labels, data.answers, data.count[:, None])
        people, person = np.unique(data.annotator, return_inverse=True)

        def by_person(counts: np.ndarray) -> np.ndarray:
            """Sum [judgements, columns] counts into [samples, people, columns]."""
            judgement, column = np.nonzero(counts)
            width = counts.shape[1]
            cells = data.item[judgement], person[judgement] * width + column
            shape = len(data), len(people) * width
            by_item = sparse.csr_array((counts[judgement, column], cells), shape)
            return totals(by_item).reshape(-1, len(people), width)

        f1 = data.task.macro_f1(F1Counts(*map(by_person, by_judgement)))
        has_judged = by_person(data.count[:, None])[..., 0] > 0
        return (f1 * has_judged).sum(1) / has_judged.sum(1)


def errors_of(labels: np.ndarray, data: Annotations) -> np.ndarray:
    """Return [judgements]: the error of the [judgements, questions] labels predicted for them.

    A wrong class counts 1. In multi-label data the error is the share of the classes that are
    wrong. On a scale it is the distance, over the scale's length plus one step, as in the 2025
    shared task: 6 for ratings from 1 to 6.
    """
    if data.values is None:
        return np.asarray((labels != data.answers).mean(1))
    values = np.array(data.values)
    distances = abs(values[labels] - values[data.answers])
    return np.asarray((distances / np.ptp(values) * (1 - 1 / len(values))).mean(1))
