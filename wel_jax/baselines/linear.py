"""The best of the baselines as an ensemble's member: logistic regression on character n-grams.

It is saved as arrays and a list of n-grams, so that nothing is pickled.
"""

import dataclasses
import logging
import warnings
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from wel_jax import checkpoint
from wel_jax.annotations import Annotations, Text
from wel_jax.baselines.features import character_tfidf, judged_text

log = logging.getLogger(__name__)

MEMBER = "chars"
_STRENGTHS = (0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
_MOST_COEFFICIENTS = 4_000_000


def build(folder: Path, train: Annotations, dev: Annotations) -> None:
    """Fit it to the soft labels, at the strength with the lowest dev CE, and save it."""
    vectorizer, texts = character_tfidf(), [judged_text(text) for text in train.texts]
    classes = len(train.classes)
    vectorizer.max_features = min(vectorizer.max_features, _MOST_COEFFICIENTS // classes)
    try:
        vectorizer.fit(texts)
    except ValueError:  # No n-gram is in two texts. Then it learns the prior.
        vectorizer = character_tfidf().fit(["a", "a"])
    seen, held = vectorizer.transform(texts), vectorizer.transform(map(judged_text, dev.texts))

    # An item is a weighted row per class. An empty row of each keeps those that train lacks.
    items, labels = np.nonzero(train.soft)
    weights = np.r_[train.soft[items, labels], np.full(classes, 0.1)]
    rows = sparse.vstack([seen[items], sparse.csr_matrix((classes, seen.shape[1]))], "csr")
    model, best, arrays = LogisticRegression(max_iter=200, warm_start=True), np.inf, {}
    for strength in _STRENGTHS:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", "'C' was deprecated", FutureWarning)
            model.set_params(C=strength).fit(rows, np.r_[labels, np.arange(classes)], weights)
        # With two classes, scikit-learn keeps the second one's logit alone.
        missing = classes - len(model.coef_)
        kernel = np.pad(model.coef_.T, ((0, 0), (missing, 0))).astype(np.float32, order="C")
        bias = np.pad(model.intercept_, (missing, 0))
        ce = float(-(dev.soft * log_softmax(held @ kernel + bias, 1)).sum(1).mean())
        if ce >= best:
            break
        best, arrays = ce, {"kernel": kernel, "bias": bias, "idf": vectorizer.idf_}
    ngrams = vectorizer.get_feature_names_out().tolist()
    checkpoint.save(folder / MEMBER, arrays, {"dev_ce": best, "ngrams": ngrams})
    log.info("%s: dev CE %.4f.", MEMBER, best)


@dataclasses.dataclass(frozen=True)
class LinearGroup:
    """The saved member. It is read when it is first needed."""

    folder: Path
    members: tuple[str, ...] = (MEMBER,)
    kind: str = "linear"

    def logits(self, texts: Sequence[Text]) -> np.ndarray:
        """[1, texts, classes]"""
        vectorizer, arrays = self._saved
        logits = vectorizer.transform(map(judged_text, texts)) @ arrays["kernel"] + arrays["bias"]
        return logits[None].astype(np.float32)

    def only(self, members: Sequence[str]) -> Self:
        return dataclasses.replace(self)

    def describe(self) -> dict[str, Any]:
        return {"kind": self.kind, "members": self.members}

    @cached_property
    def _saved(self) -> tuple[TfidfVectorizer, dict[str, np.ndarray]]:
        arrays = checkpoint.load(self.folder / MEMBER)
        ngrams = checkpoint.notes(self.folder / MEMBER)["ngrams"]
        vectorizer = character_tfidf().set_params(vocabulary=ngrams)
        vectorizer.idf_ = arrays["idf"]
        return vectorizer, arrays
