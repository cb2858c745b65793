"""Which texts to label next: a varied few of those that the model is unsure of."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr

from wel_jax.annotations import Text, stable_hash
from wel_jax.baselines.out_of_fold import ngrams
from wel_jax.data.clusters import text_key
from wel_jax.ensemble.model import Ensemble, mix

MOST = 10_000
"""The largest batch. Making one varied takes time in the square of its size."""
_PARTS = 4
"""A text's words are divided into this many parts, which are hidden in turn."""
_CANDIDATES_PER_PICK = 3
_LONGEST_WORD = 20
"""A text whose words are longer than this on average is in a script with no spaces."""


class Candidate(NamedTuple):
    """One of the unlabelled texts, the pool, from which a batch is picked."""

    unsure: float
    """How unsure the model is of it, from 0 up."""
    number: int
    """Its place in the pool."""
    text: Text
    ids: Any
    """The cells that identify its row, which are passed on as they are."""


class Shortlist(NamedTuple):
    """The texts of a pool that the model is most unsure of."""

    candidates: list[Candidate]
    """The most unsure first."""
    rows: int
    """How many rows the pool has."""
    new_texts: int
    """How many different texts it has that the run does not know."""


def unsure(model: Ensemble, texts: Sequence[Text]) -> np.ndarray:
    """Return [texts]: how unsure the model is of each.

    To measure that, we hide a quarter of a text's words at a time. The more the prediction changes,
    the higher the result: it is the entropy of the mean prediction less the mean entropy. So a text
    on which the model firmly expects people to split scores 0.
    """
    by_variant = []
    for part in range(_PARTS):
        shortened = [tuple(_without_part(field, part) for field in text) for text in texts]
        distributions, _ = mix(model, shortened)
        by_variant.append(distributions)
    probs = np.stack(by_variant)
    entropy_of_mean = entr(probs.mean(0)).sum(-1)
    mean_entropy = entr(probs).sum(-1).mean(0)
    by_question = np.maximum(entropy_of_mean - mean_entropy, 0)
    return by_question.mean(1)


def _without_part(field: str, part: int) -> str:
    """Return a field without every fourth word. The four values of `part` drop each word once.

    If that would leave nothing, the field is returned whole.
    """
    words = field.split()
    separator = " "
    if len(field) > _LONGEST_WORD * len(words):  # With no spaces, pairs of characters are dropped.
        words = [field[start : start + 2] for start in range(0, len(field), 2)]
        separator = ""
    offset = stable_hash(field)[0]  # So the part that drops the first word varies by text.
    kept = [word for number, word in enumerate(words, offset) if number % _PARTS != part]
    return separator.join(kept) or field


def shortlist(
    model: Ensemble,
    pieces: Iterable[tuple[Sequence[Text], Sequence[Any]]],
    size: int,
    is_known: Callable[[Sequence[Text]], np.ndarray],
) -> Shortlist:
    """Find the unlabelled texts that the model is most unsure of, as candidates for a batch.

    Texts that are empty, repeated or already in the run's data are passed over.

    Args:
        model: The model whose doubts decide.
        pieces: The unlabelled texts in chunks. Each is some texts, and the ids of their rows.
        size: The size of the batch. There are a few times as many candidates.
        is_known: Tells which of some texts the run has met.
    """
    best: list[Candidate] = []
    new_hashes: set[bytes] = set()
    rows = 0
    for texts, ids in pieces:
        new_rows = []
        for row, (text, is_old) in enumerate(zip(texts, is_known(texts))):
            text_hash = stable_hash(text_key(text))
            if any(text) and not is_old and text_hash not in new_hashes:
                new_hashes.add(text_hash)
                new_rows.append(row)
        if new_rows:
            scores = unsure(model, [texts[row] for row in new_rows]).tolist()
            for row, score in zip(new_rows, scores):
                best.append(Candidate(score, rows + row, texts[row], ids[row]))
        best = heapq.nlargest(
            _CANDIDATES_PER_PICK * size, best, key=lambda candidate: candidate.unsure
        )
        rows += len(texts)
    return Shortlist(best, rows, len(new_hashes))


def varied(candidates: Sequence[Candidate], size: int) -> list[Candidate]:
    """Pick up to `size` candidates that are unsure and unlike each other.

    Each pick is the most unsure one, after a discount for its likeness to those already picked.
    """
    features = ngrams([candidate.text for candidate in candidates])
    features_by_ngram = features.T.tocsr()
    # The 1e-9, and the 1.001 below, keep every score above 0, so that likeness still ranks texts
    # that the model is sure of, and doubt still ranks copies.
    scores = np.array([candidate.unsure for candidate in candidates]) + 1e-9
    likeness = np.zeros(len(candidates))  # The cosine with the nearest of those picked.
    picked = []
    for _ in range(min(size, len(candidates))):
        discounted = scores * np.square(1.001 - likeness)
        best = int(discounted.argmax())
        picked.append(candidates[best])
        cosines = (features[best] @ features_by_ngram).toarray()[0]
        likeness = np.maximum(likeness, cosines)
        scores[best] = -1  # It is never picked again.
    return picked
