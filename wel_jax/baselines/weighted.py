"""Any classifier, made to take item weights and soft labels, and to give probabilities."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier
from sklearn.utils import get_tags
from sklearn.utils.validation import check_array, check_is_fitted, has_fit_parameter

Folds = list[tuple[np.ndarray, np.ndarray]]
"""For each fold, the indices to train on and the indices to validate on."""

_CALIBRATION_FOLDS = 3


class _Examples(NamedTuple):
    """Training examples with one label each. An item may be in several. Each is [examples]."""

    items: np.ndarray
    """Each example's row in the matrix of features."""
    labels: np.ndarray
    """The index of its class."""
    weights: np.ndarray

    def take(self, indices: np.ndarray) -> "_Examples":
        """Return the examples at these indices, which may repeat."""
        return _Examples(self.items[indices], self.labels[indices], self.weights[indices])


class WeightedClassifier(ClassifierMixin, BaseEstimator):
    """A wrapper that lets any classifier take item weights and soft labels, and give probabilities.

    An estimator that takes no weights gets items drawn in proportion to them. One without
    probabilities is Platt-scaled.

    Args:
        estimator: A scikit-learn classifier.
        oversample: Whether to repeat items of the smaller classes until all are level. That happens
            in `fit`, so never in a validation fold, and not for soft labels.
        random_state: The seed for repeating and drawing items, and for the folds of Platt scaling.

    >>> WeightedClassifier(DummyClassifier()).fit([[0]], [[0.8, 0.2]]).predict_proba([[0]]).tolist()
    [[0.8, 0.2]]
    """

    def __init__(self, estimator: Any, oversample: bool = True, random_state: int = 0) -> None:
        """Store the parameters as they are, as scikit-learn requires."""
        self.estimator = estimator
        self.oversample = oversample
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a clone of `estimator`.

        Args:
            X: [items, features], dense or sparse.
            y: [items] labels, or [items, classes] soft labels, whose classes are 0, 1 and so on.
            sample_weight: [items] weights, or None for equal ones. An item at 0 is left out.
        """
        X = self._as_matrix(X)
        y = np.asarray(y)
        rng = np.random.default_rng(self.random_state)
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
        if y.ndim == 2:
            self.classes_ = np.arange(y.shape[1])
            examples = _expand_soft_labels(y, weights)
        else:
            self.classes_, labels = np.unique(y, return_inverse=True)
            items = np.flatnonzero(weights)
            examples = _Examples(items, labels[items], weights[items])
            if self.oversample:
                examples = examples.take(_oversample(examples.labels, rng))
        self.model_ = _fit_clone(self.estimator, X, examples, rng)
        self.n_features_in_ = X.shape[1]
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict each item's probability of each class.

        Args:
            X: [items, features], dense or sparse.

        Returns:
            [items, classes], in the order of `classes_`. A class with no training weight gets 0.
        """
        check_is_fitted(self)
        X = self._as_matrix(X)
        probs = np.zeros((X.shape[0], len(self.classes_)))
        probs[:, self.model_.classes_] = self.model_.predict_proba(X)
        return probs

    def predict(self, X: Any) -> np.ndarray:
        """Predict each item's likeliest class.

        Args:
            X: [items, features], dense or sparse.
        """
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def _as_matrix(self, X: Any) -> Any:
        """Validate a matrix of features, and make it dense if the estimator takes no sparse one."""
        X = check_array(X, accept_sparse="csr")
        if sparse.issparse(X) and not get_tags(self.estimator).input_tags.sparse:
            return X.astype(np.float32).toarray()
        return X


def _expand_soft_labels(soft_labels: np.ndarray, item_weights: np.ndarray) -> _Examples:
    """Make one example for each item and class, weighted by the item's weight times its share.

    `soft_labels` is [items, classes] and `item_weights` is [items]. Examples whose weight would be
    0 are left out.
    """
    weights = soft_labels * item_weights[:, None]
    items, labels = np.nonzero(weights)
    return _Examples(items, labels, weights[items, labels])


def _fit_clone(estimator: Any, X: Any, examples: _Examples, rng: np.random.Generator) -> Any:
    """Fit a clone of a classifier to weighted rows of `X`, making up for what it cannot do.

    If it takes no weights, the examples are resampled by weight. If it gives no probabilities, it
    is Platt-scaled. If there is only one class, a model that always predicts that one is returned.
    """
    model = clone(estimator)
    fit_options = {}
    if has_fit_parameter(model, "sample_weight"):
        fit_options["sample_weight"] = examples.weights
    else:
        examples = examples.take(_resample_by_weight(examples.weights, rng))
    if "n_neighbors" in model.get_params():
        model.set_params(n_neighbors=min(model.n_neighbors, len(examples.items)))
    if len(np.unique(examples.labels)) == 1:
        model = DummyClassifier()
    elif not hasattr(model, "predict_proba"):
        model = CalibratedClassifierCV(model, cv=_calibration_folds(examples, rng))
    return model.fit(X[examples.items], examples.labels, **fit_options)


def _oversample(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return every index into `labels`, with repeats that make each class as large as any."""
    indices_by_class = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    largest_size = max(len(indices) for indices in indices_by_class)
    # `np.resize` goes round the shuffled indices until it has enough.
    repeated = [np.resize(rng.permutation(indices), largest_size) for indices in indices_by_class]
    return np.concatenate(repeated)


def _resample_by_weight(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw as many indices as there are weights, each about as often as its weight says.

    This is systematic resampling: the shuffled weights are laid end to end, and evenly spaced
    points pick among them. It adds the least noise, as equal weights draw each index once.
    """
    order = rng.permutation(len(weights))
    interval_ends = weights[order].cumsum()
    points = (np.arange(len(weights)) + 0.5) * weights.mean()
    return order[np.searchsorted(interval_ends, points)]


def _calibration_folds(examples: _Examples, rng: np.random.Generator) -> Folds:
    """Split examples into three random folds, keeping the examples of one item together.

    Both sides of each fold have every class, even if an example must then be on both.
    """
    fold_by_item = rng.permutation(examples.items.max() + 1) % _CALIBRATION_FOLDS
    fold_by_example = fold_by_item[examples.items]
    folds = []
    for fold in range(_CALIBRATION_FOLDS):
        train = _add_missing_classes(np.flatnonzero(fold_by_example != fold), examples.labels)
        validation = _add_missing_classes(np.flatnonzero(fold_by_example == fold), examples.labels)
        folds.append((train, validation))
    return folds


def _add_missing_classes(indices: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Add to some indices into `labels` the first index of each class that they lack.

    >>> _add_missing_classes(np.array([0]), labels=np.array([0, 0, 1, 1])).tolist()
    [0, 2]
    """
    classes, first_indices = np.unique(labels, return_index=True)
    is_missing = ~np.isin(classes, labels[indices])
    return np.union1d(indices, first_indices[is_missing])
