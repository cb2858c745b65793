"""TF-IDF of character n-grams, counted once for each distinct word."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from wel_jax.annotations import stable_hash


class CharacterTfidf(TransformerMixin, BaseEstimator):
    """Character 2- to 5-grams within words. They see spelling, punctuation and emoji.

    It gives what scikit-learn's `TfidfVectorizer` does with `char_wb`, `min_df=2` and
    `sublinear_tf`, which cuts up every occurrence of a word anew.
    """

    def __init__(self, max_features: int = 200_000, dtype: Any = np.float64) -> None:
        """Keep the `max_features` commonest n-grams, and give rows of this `dtype`."""
        self.max_features = max_features
        self.dtype = dtype

    def fit(self, texts: Iterable[str], y: Any = None) -> Self:
        """Choose the n-grams. It is a `ValueError` if no two texts share one."""
        self.fit_transform(texts)
        return self

    def fit_transform(self, texts: Iterable[str], y: Any = None) -> Any:
        """Choose the n-grams as `fit` does, and return these texts' sparse rows."""
        word_counts, words = _word_counts(texts, self.dtype)
        counter = _ngram_counter(self.dtype)
        counts = word_counts @ counter.fit_transform(words)
        text_count, ngram_count = counts.shape
        texts_with_ngram = np.bincount(counts.indices, minlength=ngram_count)
        candidates = np.flatnonzero(texts_with_ngram >= 2)
        if not len(candidates):
            raise ValueError("no n-gram is in two texts")
        totals = np.bincount(counts.indices, counts.data, ngram_count)
        commonest_first = candidates[np.argsort(-totals[candidates], kind="stable")]
        kept = np.sort(commonest_first[: self.max_features])
        kept_ngrams = counter.get_feature_names_out()[kept]
        self.ngrams_ = {ngram: column for column, ngram in enumerate(kept_ngrams)}
        self.idf_ = np.log((1 + text_count) / (1 + texts_with_ngram[kept])) + 1
        return _weighted(counts[:, kept], self.idf_)

    def transform(self, texts: Iterable[str]) -> Any:
        """Return sparse [texts, n-grams] rows, each of length 1 or 0."""
        word_counts, words = _word_counts(texts, self.dtype)
        counter = _ngram_counter(self.dtype)
        counter.vocabulary_ = self.ngrams_  # As an argument it would be checked on every call.
        return _weighted(word_counts @ counter.transform(words), self.idf_)


class HashedTfidf(NamedTuple):
    """A fitted `CharacterTfidf` that knows its n-grams only by their hashes.

    The n-grams are pieces of the training texts, names and addresses among them. A model that is
    shipped must not list them.
    """

    hashes: np.ndarray
    """[n-grams], ascending, so that their order tells nothing either."""
    idf: np.ndarray
    """[n-grams]"""

    def transform(self, texts: Iterable[str]) -> Any:
        """Return sparse [texts, n-grams] rows, each of length 1 or 0."""
        word_counts, words = _word_counts(texts, np.float64)
        if not words:
            return sparse.csr_matrix((word_counts.shape[0], len(self.hashes)))
        counter = _ngram_counter(np.float64)
        counts_by_word = counter.fit_transform(words)
        hashes = hash_ngrams(counter.get_feature_names_out())
        columns = self.hashes.searchsorted(hashes).clip(max=len(self.hashes) - 1)
        known = np.flatnonzero(self.hashes[columns] == hashes)
        shape = len(hashes), len(self.hashes)
        # This matrix moves each n-gram of these texts to its fitted column, and drops unknown ones.
        to_columns = sparse.csr_matrix((np.ones(len(known)), (known, columns[known])), shape)
        return _weighted(word_counts @ (counts_by_word @ to_columns), self.idf)


def hash_ngrams(ngrams: Iterable[str]) -> np.ndarray:
    """Return a 64-bit hash of each n-gram, which is the same on every machine."""
    return np.frombuffer(b"".join(stable_hash(ngram) for ngram in ngrams), "<u8")


def _ngram_counter(dtype: Any) -> CountVectorizer:
    """Return a new counter of the character 2- to 5-grams within words."""
    return CountVectorizer(analyzer="char_wb", ngram_range=(2, 5), dtype=dtype)


def _word_counts(texts: Iterable[str], dtype: Any) -> tuple[Any, list[str]]:
    """Return sparse [texts, words] counts, and the distinct words in lower case."""
    words: dict[str, int] = {}
    columns: list[int] = []
    row_ends = [0]
    for text in texts:
        columns += [words.setdefault(word, len(words)) for word in text.lower().split()]
        row_ends.append(len(columns))
    shape = len(row_ends) - 1, len(words)
    return sparse.csr_matrix((np.ones(len(columns), dtype), columns, row_ends), shape), list(words)


def _weighted(counts: Any, idf: np.ndarray) -> Any:
    """Turn sparse [texts, n-grams] counts into sublinear TF-IDF rows of length 1, in place."""
    counts.data = (1 + np.log(counts.data)) * idf.astype(counts.dtype)[counts.indices]
    return normalize(counts, copy=False) if counts.shape[0] else counts
