"""TF-IDF of character n-grams, counted once for each distinct word."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize


class CharacterTfidf(TransformerMixin, BaseEstimator):
    """Character 2- to 5-grams within words. They see spelling, punctuation and emoji.

    It gives what scikit-learn's `TfidfVectorizer` does with `char_wb`, `min_df=2` and
    `sublinear_tf`, which cuts up every occurrence of a word anew.
    """

    def __init__(self, max_features: int = 200_000, dtype: Any = np.float64) -> None:
        self.max_features = max_features
        self.dtype = dtype

    @classmethod
    def of(cls, ngrams: Sequence[str], idf: np.ndarray) -> Self:
        """One that is fitted already."""
        if len(ngrams) != len(idf):
            raise ValueError("the n-grams and their weights differ in number")
        made = cls()
        made.ngrams_, made.idf_ = {ngram: i for i, ngram in enumerate(ngrams)}, idf
        return made

    def fit(self, texts: Iterable[str], y: Any = None) -> Self:
        """Choose the n-grams. It is a `ValueError` if no two texts share one."""
        self.fit_transform(texts)
        return self

    def fit_transform(self, texts: Iterable[str], y: Any = None) -> Any:
        """Fit, and give these texts' rows."""
        counts, counter = self._counts(texts, None)
        found_in = np.bincount(counts.indices, minlength=counts.shape[1])
        if not len(kept := np.flatnonzero(found_in >= 2)):
            raise ValueError("no n-gram is in two texts")
        totals = np.bincount(counts.indices, counts.data, counts.shape[1])
        kept = np.sort(kept[np.argsort(-totals[kept], kind="stable")[: self.max_features]])
        self.ngrams_ = {x: i for i, x in enumerate(counter.get_feature_names_out()[kept])}
        self.idf_ = np.log((1 + counts.shape[0]) / (1 + found_in[kept])) + 1
        return self._weighted(counts[:, kept])

    def transform(self, texts: Iterable[str]) -> Any:
        """[texts, n-grams], each row of length 1 or 0."""
        return self._weighted(self._counts(texts, self.ngrams_)[0])

    def _counts(self, texts: Iterable[str], ngrams: Any) -> tuple[Any, CountVectorizer]:
        words: dict[str, int] = {}
        columns, ends = list[int](), [0]
        for text in texts:
            columns += [words.setdefault(word, len(words)) for word in text.lower().split()]
            ends.append(len(columns))
        shape = len(ends) - 1, len(words)
        uses = sparse.csr_matrix((np.ones(len(columns), self.dtype), columns, ends), shape)
        counter = CountVectorizer(analyzer="char_wb", ngram_range=(2, 5), dtype=self.dtype)
        if ngrams is None:
            return uses @ counter.fit_transform(words), counter
        counter.vocabulary_ = ngrams  # As an argument it would be checked on every call.
        return uses @ counter.transform(words), counter

    def _weighted(self, counts: Any) -> Any:
        counts.data = (1 + np.log(counts.data)) * self.idf_.astype(self.dtype)[counts.indices]
        return normalize(counts, copy=False) if counts.shape[0] else counts
