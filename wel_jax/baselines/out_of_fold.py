"""A quick text model that scores each item without having seen it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge

from wel_jax.annotations import Text
from wel_jax.baselines.features import judged_text
from wel_jax.baselines.ngrams import CharacterTfidf
from wel_jax.data.clusters import text_hashes

_PENALTY = 2.0
_MANY = 10_000
"""With more items than this, three folds leave enough to learn from. Otherwise there are ten."""


def ngrams(texts: Sequence[Text]) -> Any:
    """[texts, n-grams], of length 1. It has one empty column if no two texts share any."""
    try:
        return CharacterTfidf(dtype=np.float32).fit_transform(map(judged_text, texts))
    except ValueError:
        return sparse.csr_matrix((len(texts), 1), dtype=np.float32)


def folds_of(texts: Sequence[Text]) -> np.ndarray:
    """[texts]: a fold for each, which its copies share, whatever the order of the rows."""
    return text_hashes("fold", texts) % (3 if len(texts) > _MANY else 10)


def out_of_fold(features: Any, folds: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """[items, answers]: what ridge regression on the other folds adds to their mean `targets`."""
    # The targets add up to 1, so the last need not be fitted.
    scores, model = np.zeros(targets.shape), Ridge(_PENALTY, solver="sparse_cg", tol=1e-2)
    for held in (folds == fold for fold in np.unique(folds)):
        if not held.all():
            seen = targets[~held, :-1].astype(np.float32)
            said = model.fit(features[~held], seen).predict(features[held])
            scores[held, :-1] = said.reshape(-1, seen.shape[1]) - seen.mean(0)
    scores[:, -1] = -scores.sum(1)
    return scores
