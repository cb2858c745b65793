"""Choose a config key by cross-validation. Run it as `python examples/grid_search.py`."""

from importlib import resources

import numpy as np
from sklearn.model_selection import GridSearchCV

import wel_jax

data = wel_jax.read_annotations(str(resources.files("wel_jax") / "data/demo.csv"))
texts = [fields[0] for fields in data.texts]


def likelihood(estimator, texts, votes):
    """The cross-entropy against the annotators' shares, negated so that more is better."""
    shares = votes / votes.sum(1, keepdims=True)
    return (shares * np.log(estimator.predict_proba(texts))).sum(1).mean()


estimator = wel_jax.WelClassifier(overrides={"train.epochs": 2})
search = GridSearchCV(estimator, {"linear": [False, True]}, scoring=likelihood, cv=2, refit=False)
search.fit(texts, data.votes)
print(search.best_params_, f"CE {-search.best_score_:.3f}")
