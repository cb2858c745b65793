"""Features x learners x weightings, on 70/30 splits of train (Cui, 2023, Section 4.3)."""

import dataclasses
import functools
import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from wel_jax.annotations import Annotations, stable_hash
from wel_jax.annotators.ranking import is_fixed_panel, item_weights, rank_annotators
from wel_jax.baselines import learners
from wel_jax.baselines.catalogue import Feature
from wel_jax.baselines.cells import Job, Result, run_cells
from wel_jax.config.plan import BaselinesPlan
from wel_jax.errors import WelError, first_line
from wel_jax.storage.workdir import Workdir

log = logging.getLogger(__name__)

RANKED = ("annohard", "annosoft", "workload_aware")
SOFT = "soft_labels"
FINAL = -1
"""In place of a split's number: fit on all of train, and predict dev and then test."""
_FITTED_SHARE = 0.7


class Cell(NamedTuple):
    """One model of the grid, by its parts' names."""

    feature: str
    learner: str
    weighting: str

    def __str__(self) -> str:
        """Return the cell's name, such as `tfidf-logistic-none`."""
        return "-".join(self)


def weightings_for(train: Annotations, full: bool) -> tuple[str, ...]:
    """Return the names of the ways to weight items that are worth trying on these annotations.

    `none` and `soft_labels` always are. Weights from the annotators' ranking need their names.

    Args:
        train: The annotations to fit on.
        full: Whether to keep the ranked weightings even if every annotator judged every item, as
            the paper's grid does. All items then weigh the same, which only changes the
            regularisation.
    """
    if train.annotator is None:
        log.info("The annotators are not named, so they cannot be ranked: the grid is unweighted.")
        return "none", SOFT
    if is_fixed_panel(train):
        log.info(
            "The same annotators judged every item, so all items weigh the same, and weighting %s.",
            "only regularises" if full else "is skipped",
        )
        if not full:
            return "none", SOFT
    return "none", *RANKED, SOFT


@dataclasses.dataclass(eq=False)
class Grid:
    """Tunes and fits cells: the combinations of a feature, a learner and a weighting of the items.

    A split here is a numbered random 70/30 division of train. Each feature and each weighting is
    made once per split.
    """

    data: Annotations
    clusters: np.ndarray
    """Per train item. Items with one number stay on one side of every split and fold."""
    features: Mapping[str, Feature]
    workdir: Workdir
    seed: int
    plan: BaselinesPlan

    def __post_init__(self) -> None:
        """Start the caches, and choose the suffix of the names under which cells are saved."""
        self._matrices = functools.cache(self._make_matrices)
        self._labels = functools.cache(self._make_labels)
        # The splits depend on the clusters, so results that were saved with others do not apply.
        self._suffix = ""
        if self.clusters.max() + 1 < len(self.clusters):
            self._suffix = f"-{stable_hash(*self.clusters.tolist()).hex()[:8]}"

    @property
    def _saved_shape(self) -> tuple[int, ...]:
        """The shape of one item's saved prediction: (classes,), or (classes, 2) if multi-label."""
        return self.data.task.for_users(self.data.prior, question_axis=0).shape

    def sides(self, split: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the items to fit on, and of those to predict.

        A `split` from 0 up seeds a stratified 70/30 division of train. `FINAL` fits on all of
        train, and predicts dev and then test.
        """
        train = self.data.indices("train")
        if split == FINAL:
            return train, np.concatenate([self.data.indices("dev"), self.data.indices("test")])
        strata = self.data.strata[train]
        positions = learners.stratified_positions(strata, [self.seed, split], self.clusters)
        is_fitted = positions < _FITTED_SHARE
        if is_fitted.all():
            raise WelError(
                f"{len(train)} train items are too few to split 70/30. Label more, or use a"
                " finer --group."
            )
        return train[is_fitted], train[~is_fitted]

    def tune(self, cells: Sequence[Cell]) -> dict[Cell, Result]:
        """Choose each cell's hyperparameters, by cross-validation within the first split's 70%.

        Unless the grid is full, a cell with item weights is not tuned itself. It takes the
        hyperparameters of the same feature and learner with no weighting.
        """
        name_by_cell = {}
        make_jobs = {}
        for cell in cells:
            is_tuned_itself = self.plan.full or cell.weighting == SOFT
            tuned_cell = cell if is_tuned_itself else cell._replace(weighting="none")
            name = f"{tuned_cell}-tuned{self._suffix}"
            name_by_cell[cell] = name
            make_jobs[name] = functools.partial(self._tuning_job, tuned_cell)
        results = run_cells("Tuning", make_jobs, self.workdir, self.plan.jobs)
        return {cell: results[name] for cell, name in name_by_cell.items()}

    def fit(
        self, label: str, tuned: Mapping[Cell, Result], splits: Sequence[int]
    ) -> dict[Cell, list[Result]]:
        """Fit each cell on each split. One whose tuning failed has that failure for every split.

        Args:
            label: What the progress bar says.
            tuned: The cells, with what `tune` gave for them.
            splits: The splits' numbers, or `FINAL`.
        """
        make_jobs = {}
        for cell, tuning in tuned.items():
            for split in splits:
                if not tuning.error:
                    make_job = functools.partial(self._fitting_job, cell, tuning, split)
                    make_jobs[self._fit_name(cell, split)] = make_job
        results = run_cells(label, make_jobs, self.workdir, self.plan.jobs)
        return {
            cell: [results.get(self._fit_name(cell, split), tuning) for split in splits]
            for cell, tuning in tuned.items()
        }

    def _fit_name(self, cell: Cell, split: int) -> str:
        """Return the name under which a cell's fit on one split is saved."""
        return f"{cell}-{'final' if split == FINAL else split}{self._suffix}"

    def _tuning_job(self, cell: Cell) -> Job:
        """Return a function that tunes a cell on the 70% side of the first split."""
        first_split = 0
        features, _ = self._matrices(cell.feature, first_split)
        labels, weights = self._labels(cell.weighting, first_split)
        fitted_items, _ = self.sides(first_split)
        clusters = self.clusters[np.isin(self.data.indices("train"), fitted_items)]
        learner_arguments = cell.learner, self.seed, self.plan.full
        return functools.partial(
            learners.tune, *learner_arguments, features, labels, weights, clusters
        )

    def _fitting_job(self, cell: Cell, tuning: Result, split: int) -> Job:
        """Return a function that fits a tuned cell on a split, and predicts its held-out items."""
        features, held_out_features = self._matrices(cell.feature, split)
        labels, weights = self._labels(cell.weighting, split)
        learner_arguments = cell.learner, self.seed, tuning.params, self._saved_shape
        return functools.partial(
            learners.fit_and_predict,
            *learner_arguments,
            features,
            labels,
            weights,
            held_out_features,
        )

    def _make_matrices(self, feature_name: str, split: int) -> tuple[Any, Any]:
        """Return a feature's matrices for a split's items to fit on, and for its held-out items.

        The feature's transformer is fitted on the former alone.
        """
        feature = self.features[feature_name]
        fitted_items, held_out_items = self.sides(split)
        transformer = clone(feature.transformer)
        try:
            fitted = transformer.fit_transform([feature.texts[item] for item in fitted_items])
            return fitted, transformer.transform([feature.texts[item] for item in held_out_items])
        except ValueError as error:  # Such as a vocabulary that cleaning left empty.
            raise WelError(first_line(error)) from error

    def _make_labels(self, weighting: str, split: int) -> tuple[list[Any], np.ndarray | None]:
        """Return each question's labels for a split's items to fit on, and any item weights.

        The annotators are ranked on those items alone.
        """
        fitted_items, _ = self.sides(split)
        fitted = self.data.select(fitted_items)
        if weighting == SOFT:
            return [question.soft for question in fitted.questions], None
        labels = [question.hard for question in fitted.questions]
        if weighting not in RANKED:
            return labels, None
        scores = getattr(rank_annotators(fitted), weighting)
        return labels, item_weights(fitted, scores, self.plan.combine)
