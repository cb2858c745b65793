"""The paper's eight learners, and one cell's work. This is all that a worker process imports."""

import time
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier

from wel_jax.baselines.cells import Result
from wel_jax.baselines.weighted import Folds, WeightedClassifier

Candidates = dict[str, list[Any]]
"""The values to try for each of an estimator's parameters."""

_TUNING_FOLDS = 3
_SMALLEST_PROBABILITY = 1e-12


class Learner(NamedTuple):
    """A scikit-learn estimator, and the values of its parameters that tuning tries."""

    estimator: Any
    few: Candidates
    """The values that are tried by default."""
    more: Candidates
    """The values that the full grid adds. They replace those in `few` for the same parameter."""


_FEW_FOR_FORESTS: Candidates = {"min_samples_leaf": [1, 3]}
_MORE_FOR_FORESTS: Candidates = {"max_features": ["sqrt", "log2"], "n_estimators": [100, 300]}
LEARNERS = {
    "bernoulli_nb": Learner(
        BernoulliNB(),
        few={"alpha": [0.1, 1.0]},
        more={"alpha": [0.01, 0.1, 1.0, 10]},
    ),
    "gaussian_nb": Learner(
        GaussianNB(),
        few={"var_smoothing": [1e-9, 0.1]},
        more={"var_smoothing": [1e-9, 1e-3, 0.1, 1.0]},
    ),
    "mlp": Learner(
        MLPClassifier((64,), learning_rate_init=3e-3, max_iter=15),
        few={"alpha": [1e-3, 0.3]},
        more={"hidden_layer_sizes": [(64,), (256,)], "max_iter": [15, 60]},
    ),
    "logistic": Learner(
        LogisticRegression(max_iter=200),
        few={"C": [0.3, 1.0, 3.0, 10.0, 30.0]},
        more={"C": [0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0]},
    ),
    "random_forest": Learner(
        RandomForestClassifier(),
        few=_FEW_FOR_FORESTS,
        more=_MORE_FOR_FORESTS,
    ),
    "extra_trees": Learner(
        # Without bootstrapping every item ends in a pure leaf, and its weight hardly matters.
        ExtraTreesClassifier(bootstrap=True),
        few=_FEW_FOR_FORESTS,
        more=_MORE_FOR_FORESTS,
    ),
    "svm": Learner(
        SGDClassifier(max_iter=50),
        few={"alpha": [1e-4, 1e-3]},
        more={"alpha": [1e-5, 1e-4, 1e-3, 1e-2]},
    ),
    "knn": Learner(
        KNeighborsClassifier(metric="cosine"),
        few={"n_neighbors": [5, 25]},
        more={"n_neighbors": [3, 5, 11, 25, 51], "weights": ["uniform", "distance"]},
    ),
}


def classifier(learner: str, seed: int, params: Mapping[str, Any]) -> WeightedClassifier:
    """Create an unfitted classifier for one of the `LEARNERS`.

    Args:
        learner: Its name.
        seed: The seed for the `WeightedClassifier`, and for the estimator in it if that takes one.
        params: Parameters to set, under names such as `estimator__alpha`.
    """
    estimator = clone(LEARNERS[learner].estimator)
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=seed)
    return WeightedClassifier(estimator, random_state=seed).set_params(**params)


def stratified_positions(
    hard: np.ndarray, seed: int | Sequence[int], clusters: np.ndarray | None = None
) -> np.ndarray:
    """Shuffle each class's items, and give each item its position in that order, from 0 up to 1.

    Cutting the positions makes a stratified split: those under 0.7 are 70% of every class. A
    class's first item is at 0, so even a class of one is on the training side of a cut.

    Args:
        hard: [items] labels.
        seed: The seed of the shuffle.
        clusters: [items] ids of groups that must not be split, or None. The items of a cluster
            share one position, in the class of the first of them.

    Returns:
        [items]: the share of each item's class that comes before it.

    >>> sorted(stratified_positions(np.array([0, 0, 0, 0]), seed=0).tolist())
    [0.0, 0.25, 0.5, 0.75]
    """
    if clusters is None:
        clusters = np.arange(len(hard))
    _, first_items, cluster_by_item, cluster_sizes = np.unique(
        clusters, return_index=True, return_inverse=True, return_counts=True
    )
    cluster_labels = hard[first_items]
    cluster_positions = np.zeros(len(cluster_labels))
    rng = np.random.default_rng(seed)
    for label in np.unique(cluster_labels):
        shuffled_clusters = rng.permutation(np.flatnonzero(cluster_labels == label))
        sizes = cluster_sizes[shuffled_clusters]
        items_before = sizes.cumsum() - sizes
        cluster_positions[shuffled_clusters] = items_before / sizes.sum()
    return cluster_positions[cluster_by_item]


def _validation_score(model: WeightedClassifier, X: Any, y: np.ndarray) -> float:
    """Score a fitted model on validation items, so that higher is better.

    For [items] hard labels the score is the accuracy, which equals the paper's micro F1. For
    [items, classes] soft labels it is minus the cross-entropy.
    """
    if y.ndim == 1:
        return float((model.predict(X) == y).mean())
    log_probs = np.log(np.maximum(model.predict_proba(X), _SMALLEST_PROBABILITY))
    return float((y * log_probs).sum(1).mean())


def _stratified_folds(y: np.ndarray, seed: int, clusters: np.ndarray | None) -> Folds:
    """Split items into up to three folds with like shares of each class, keeping clusters whole.

    `y` is [items] labels, or [items, classes] soft labels, which count as their likeliest class.
    """
    hard_labels = y if y.ndim == 1 else y.argmax(1)
    positions = stratified_positions(hard_labels, seed, clusters)
    fold_by_item = (positions * _TUNING_FOLDS).astype(int)
    folds = []
    for fold in np.unique(fold_by_item):
        train = np.flatnonzero(fold_by_item != fold)
        validation = np.flatnonzero(fold_by_item == fold)
        folds.append((train, validation))
    return folds


def tune(
    learner: str,
    seed: int,
    full: bool,
    X: Any,
    ys: Sequence[np.ndarray],
    weights: np.ndarray | None,
    clusters: np.ndarray | None = None,
) -> Result:
    """Choose a learner's parameters by three-fold cross-validation, summed over the questions.

    Args:
        learner: A name in `LEARNERS`.
        seed: The seed of the learner and of the folds.
        full: Whether to try the full grid of parameters, and not only a few.
        X: [items, features], dense or sparse.
        ys: For each question, [items] labels or [items, classes] soft labels.
        weights: [items] weights for training, or None.
        clusters: [items] ids of groups that stay within one fold, or None.

    Returns:
        The cell's result, which has only `params`.
    """
    candidates = dict(LEARNERS[learner].few)
    if full:
        candidates.update(LEARNERS[learner].more)
    grid = {f"estimator__{name}": values for name, values in candidates.items()}
    model = classifier(learner, seed, params={})
    fit_options = {} if weights is None else {"sample_weight": weights}

    scores_by_question = []
    for y in ys:
        folds = _stratified_folds(y, seed, clusters)
        search = GridSearchCV(
            model, grid, scoring=_validation_score, cv=folds, refit=False, error_score="raise"
        )
        # Few iterations are part of these learners' regularisation, so not converging is no news.
        with warnings.catch_warnings(action="ignore"):
            search.fit(X, y, **fit_options)
        scores_by_question.append(search.cv_results_["mean_test_score"])
    # Every question's search lists the candidates in the same order.
    best_candidate = np.nanargmax(sum(scores_by_question))
    return Result(params=search.cv_results_["params"][best_candidate])


def fit_and_predict(
    learner: str,
    seed: int,
    params: Mapping[str, Any],
    answers: tuple[int, ...],
    X: Any,
    ys: Sequence[np.ndarray],
    weights: np.ndarray | None,
    held_out: Any,
) -> Result:
    """Fit a learner to each question, and predict the held-out items.

    Args:
        learner: A name in `LEARNERS`.
        seed: The learner's seed.
        params: Its parameters, from `tune`.
        answers: The shape of one item's prediction: (classes,) or (questions, classes).
        X: The training items' [items, features], dense or sparse.
        ys: For each question, [items] labels or [items, classes] soft labels.
        weights: [items] weights for training, or None.
        held_out: The [held-out items, features] to predict.

    Raises:
        ValueError: If a prediction is not finite.
    """
    start_time = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        models = [classifier(learner, seed, params).fit(X, y, weights) for y in ys]
        trained_time = time.perf_counter()
        class_count = answers[-1]
        probs = np.zeros((held_out.shape[0], len(ys), class_count), np.float32)
        for question, model in enumerate(models):
            probs[:, question, model.classes_] = model.predict_proba(held_out)
    if not np.isfinite(probs).all():
        raise ValueError("it predicts NaN")
    return Result(
        params,
        probs=probs.reshape(-1, *answers),
        train_seconds=trained_time - start_time,
        test_seconds=time.perf_counter() - trained_time,
    )
