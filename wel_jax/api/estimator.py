"""The whole job as a scikit-learn classifier."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from wel_jax.annotations import Annotations, Text
from wel_jax.config.load import Config, load_plan
from wel_jax.data.formats.frames import as_columns
from wel_jax.ensemble import Ensemble
from wel_jax.ensemble.new_texts import fields_of
from wel_jax.errors import WelError
from wel_jax.pipeline import stages
from wel_jax.pipeline.experiment import open_experiment
from wel_jax.pipeline.start import start_devices

_WANTED = (
    "y must be a label for each text, or [texts, classes] votes or shares, such as the `votes` of"
    " read_annotations"
)


class WelClassifier(ClassifierMixin, BaseEstimator):
    """Trains as `wel run` does, on a dev split that it holds out and with no test split.

    Args:
        config: What `load_config` takes, or what it gave.
        overrides: Values by dotted key. `set_params` adds to them, so that a grid search can have
            any key of the config as a parameter.

    Attributes:
        classes_: The labels. For votes they are a table's columns, or 0, 1 and so on.
        ensemble_: The trained `Ensemble`, whose `save` writes it.

    >>> data = read_annotations("export.csv")
    >>> texts, settings = [text for text, in data.texts], {"members.kind": "linear"}
    >>> WelClassifier(overrides=settings).fit(texts, data.votes).predict(["a stripe herd"]).tolist()
    [2]
    """

    def __init__(self, config: Config = "base", overrides: Mapping[str, Any] | None = None) -> None:
        self.config = config
        self.overrides = overrides

    def set_params(self, **params: Any) -> Self:
        """Set `config`, `overrides`, or keys of the config."""
        super().set_params(**{k: params.pop(k) for k in ("config", "overrides") if k in params})
        if params:
            load_plan(self.config, overrides := {**(self.overrides or {}), **params})
            self.overrides = overrides
        return self

    def fit(self, X: Any, y: Any) -> Self:
        """Train on texts, or on a table or tuples whose columns are each text's fields."""
        plan = load_plan(self.config, self.overrides)
        if "data.test_share" in plan.keys.differing() and plan.data.test_share:
            raise WelError("the estimator holds out no test split. Leave out data.test_share.")
        start_devices(plan := plan.changed({"data.test_share": 0.0}))
        X, (classes, votes) = _rows(X), _votes(y)
        if not isinstance(X, list):
            fields = tuple(map(str, X)) if hasattr(X, "keys") else ("text",)
        else:
            count = 1 if not X or np.ndim(X[0]) == 0 else len(X[0])
            fields = ("text",) if count == 1 else tuple(f"text{i + 1}" for i in range(count))
        data = _annotations(fields_of(X, fields), fields, classes, votes)
        with (
            tempfile.TemporaryDirectory(prefix="wel-jax-") as folder,
            open_experiment(plan, Path(folder), False, None, data) as experiment,
        ):
            stages.run(experiment)
            self.classes_, self.ensemble_ = classes, Ensemble.load(folder)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """[texts, classes]: how people would split, in the order of `classes_`."""
        check_is_fitted(self)
        return self.ensemble_.predict_proba(_rows(X))

    def predict(self, X: Any) -> np.ndarray:
        """Each text's label."""
        check_is_fitted(self)
        places = {name: c for c, name in enumerate(self.ensemble_.classes)}
        return self.classes_[np.array([places[x] for x in self.ensemble_.predict(_rows(X))], int)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of texts whose label is `y`'s, or for votes, one with the most."""
        classes, votes = _votes(y)
        said = self.predict(X).astype(object)[:, None] == classes.astype(object)
        right = (said & (votes == votes.max(1, keepdims=True))).any(1)
        return float(np.average(right, weights=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        return tags


def _rows(X: Any) -> Any:
    """A table as it is, and any other texts as a list."""
    X = as_columns(X)
    is_table = isinstance(X, Mapping) or hasattr(X, "columns")
    return X if is_table or isinstance(X, str) or not np.iterable(X) else list(X)


def _votes(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and [texts, classes] votes."""
    names = getattr(y, "columns", None)
    try:
        if (y := np.asarray(y)).ndim == 1 or y.shape[1:] == (1,):
            classes, labels = np.unique(y.ravel(), return_inverse=True)
            if not all(np.isscalar(x) and x == x for x in classes):
                raise ValueError("it has a missing label, or lists")
            return classes, np.eye(len(classes))[labels]
        if (
            y.ndim != 2
            or not ((votes := y.astype(float)) >= 0).all()
            or not np.isfinite(votes).all()
        ):
            raise ValueError("it is not a table of numbers from 0 up")
        if not votes.any(1).all():
            raise ValueError(f"row {votes.any(1).argmin()} has no vote")
    except (ValueError, TypeError) as error:
        raise WelError(f"{_WANTED} ({str(error).split('.')[0]}).") from error
    return np.arange(y.shape[1]) if names is None else np.array(list(names)), votes


def _annotations(
    texts: list[Text], fields: tuple[str, ...], classes: np.ndarray, votes: np.ndarray
) -> Annotations:
    if len(texts) != len(votes):
        raise WelError(f"X has {len(texts)} texts and y {len(votes)} rows. Give a row for each.")
    if len(classes) < 2:
        raise WelError("y has one class. Give texts of two or more.")
    item, label = np.nonzero(votes)
    ids, names = [str(i) for i in range(len(texts))], tuple(map(str, classes))
    return Annotations(ids, texts, names, item, label, votes[item, label], fields=fields)
