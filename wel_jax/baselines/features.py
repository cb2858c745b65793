"""Texts as vectors, by scikit-learn transformers."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.validation import check_is_fitted

from wel_jax.annotations import Text
from wel_jax.baselines.vectors import read_vectors
from wel_jax.errors import WelError, listing
from wel_jax.models.hub import load_pretrained
from wel_jax.models.text import clean, readable

CHARACTERS = 20_000
"""How much of each of an item's fields the classical models read."""


@functools.cache
def stemmer(language: str) -> Callable[[str], str]:
    """NLTK's rule-based stemmers, which need no data to be downloaded."""
    if language == "none":
        return str
    from nltk.stem import ISRIStemmer, SnowballStemmer

    if language not in SnowballStemmer.languages:
        known = listing(["none", *SnowballStemmer.languages])
        raise WelError(f'there is no stemmer for "{language}". Choose from {known}.')
    rules = ISRIStemmer() if language == "arabic" else SnowballStemmer(language)
    return functools.lru_cache(2**17)(rules.stem)


class TextCleaner(TransformerMixin, BaseEstimator):
    """Lower-cases, cleans as the papers do, and stems. It learns nothing.

    >>> TextCleaner().transform(["Running dogs! #tag"])
    ['run dog']
    """

    def __init__(self, language: str = "english", stem: bool = True) -> None:
        self.language = language
        self.stem = stem

    def fit(self, texts: Iterable[str], y: Any = None) -> Self:
        """Do nothing."""
        return self

    def transform(self, texts: Iterable[str]) -> list[str]:
        """Each text as its cleaned words, joined by spaces."""
        keep = {"english": "ascii", "arabic": "arabic"}.get(self.language, "letters")
        stem = stemmer(self.language if self.stem else "none")
        return [" ".join(map(stem, clean(text, keep).lower().split())) for text in texts]

    def __sklearn_is_fitted__(self) -> bool:
        return True


def word_tfidf(language: str) -> Pipeline:
    """The paper's TF-IDF: the 3,000 commonest stemmed unigrams and bigrams, sublinear."""
    words = TfidfVectorizer(ngram_range=(1, 2), max_features=3000, token_pattern=r"\S+")
    return make_pipeline(TextCleaner(language), words.set_params(sublinear_tf=True))


def judged_text(text: Text, characters: int = CHARACTERS) -> str:
    """One text or a pair as it is, and of a dialogue the last turn, which is the one judged."""
    return " ".join(readable(field, characters) for field in (text[-1:] if len(text) > 2 else text))


class SifVectorizer(TransformerMixin, BaseEstimator):
    """Smooth inverse frequency sentence vectors (Arora et al., 2017).

    A text is the mean of its words' vectors, each weighted by `a / (a + p(word))`, less its
    projection on the training texts' first singular vector. One with no known word is zero.

    Give either `vectors`, a file or a mapping from lower-case words, or `encoder`, a pretrained
    model whose tokens and embedding table then stand in for words and their vectors.
    """

    def __init__(
        self,
        vectors: str | Path | Mapping[str, np.ndarray] | None = None,
        encoder: str | None = None,
        a: float = 1e-3,
    ) -> None:
        self.vectors = vectors
        self.encoder = encoder
        self.a = a

    def fit(self, texts: Iterable[str], y: Any = None) -> Self:
        """Learn the words' frequencies, and the component to remove."""
        self.fit_transform(texts)
        return self

    def fit_transform(self, texts: Iterable[str], y: Any = None) -> np.ndarray:
        """`fit` and `transform`, reading the vectors once."""
        words, table, size = self._look_up(list(texts))
        counts = Counter(word for text in words for word in text)
        if not any(word in table for word in counts):
            raise WelError("no word of these texts has a vector. Use vectors of their language.")
        self.frequencies_ = {word: count / counts.total() for word, count in counts.items()}
        means = self._means(words, table, size)
        self.component_ = np.linalg.eigh(means.T @ means)[1][:, -1]
        return self._without_component(means)

    def transform(self, texts: Iterable[str]) -> np.ndarray:
        """[texts, dimension]"""
        check_is_fitted(self)
        return self._without_component(self._means(*self._look_up(list(texts))))

    def _look_up(self, texts: list[str]) -> tuple[list[list[Any]], Mapping[Any, np.ndarray], int]:
        if (self.vectors is None) == (self.encoder is None):
            raise WelError("SifVectorizer needs one of vectors= and encoder=.")
        if self.encoder is not None:
            tokenizer, rows = _embeddings(self.encoder)
            encodings = tokenizer.encode_batch(list(map(readable, texts)), add_special_tokens=False)
            tokens = [e.ids for e in encodings]
            return tokens, {token: rows[token] for text in tokens for token in text}, rows.shape[1]
        words = [text.lower().split() for text in texts]
        if isinstance(self.vectors, Mapping):
            return words, self.vectors, len(next(iter(self.vectors.values()), ()))
        assert self.vectors is not None
        return words, *read_vectors(self.vectors, {word for text in words for word in text})

    def _means(self, words: list[list[Any]], table: Mapping[Any, Any], size: int) -> np.ndarray:
        means = np.zeros((len(words), size))
        for row, text in zip(means, words):
            if known := [word for word in text if word in table]:
                weights = [self.a / (self.a + self.frequencies_.get(word, 0)) for word in known]
                row[:] = np.array(weights) @ np.array([table[word] for word in known]) / len(known)
        return means

    def _without_component(self, means: np.ndarray) -> np.ndarray:
        return (means - np.outer(means @ self.component_, self.component_)).astype(np.float32)


@functools.lru_cache(maxsize=1)
def _embeddings(encoder: str) -> tuple[Any, np.ndarray]:
    pretrained = load_pretrained(encoder)
    pretrained.tokenizer.no_padding()
    pretrained.tokenizer.no_truncation()
    return pretrained.tokenizer, pretrained.params["embeddings"]["words"]
