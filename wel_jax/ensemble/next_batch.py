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
from wel_jax.questions import per_question

MOST = 10_000
"""The largest batch. Making one varied takes time in the square of its size."""
_VARIANTS, _SHORTLIST = 4, 3


class Candidate(NamedTuple):
    """A row of the pool."""

    unsure: float
    number: int
    text: Text
    ids: Any


def unsure(model: Ensemble, texts: Sequence[Text]) -> np.ndarray:
    """[texts]: how far the prediction moves when each quarter of the words is left out in turn.

    It is the entropy of the mean prediction less the mean entropy. A text on which the model
    firmly expects people to split scores 0.
    """
    probs = np.stack([mix(model, [_without(x, k) for x in texts])[0] for k in range(_VARIANTS)])
    return per_question(np.maximum(entr(probs.mean(0)).sum(-1) - entr(probs).sum(-1).mean(0), 0))


def _without(text: Text, part: int) -> Text:
    def shorter(field: str) -> str:
        words = field.split()
        # A script with no spaces loses pairs of characters.
        unspaced = len(field) > 20 * len(words)
        words = [field[i : i + 2] for i in range(0, len(field), 2)] if unspaced else words
        first = stable_hash(field)[0]
        kept = [word for i, word in enumerate(words, first) if i % _VARIANTS != part]
        return ("" if unspaced else " ").join(kept) or field

    return tuple(map(shorter, text))


def shortlist(
    model: Ensemble,
    pieces: Iterable[tuple[Sequence[Text], Sequence[Any]]],
    size: int,
    is_known: Callable[[Sequence[Text]], np.ndarray],
) -> tuple[list[Candidate], int, int]:
    """The candidates for a batch of this size, the number of rows, and that of the new texts.

    Texts that are empty, repeated or known to the run are passed over.
    """
    best, met, rows = list[Candidate](), set[bytes](), 0
    for texts, ids in pieces:
        known = is_known(texts)
        new = []
        for i, text in enumerate(texts):
            if any(text) and not known[i] and (key := stable_hash(text_key(text))) not in met:
                met.add(key)
                new.append(i)
        scores = unsure(model, [texts[i] for i in new]).tolist() if new else []
        best += [Candidate(x, rows + i, texts[i], ids[i]) for i, x in zip(new, scores)]
        best = heapq.nlargest(_SHORTLIST * size, best, key=lambda x: x.unsure)
        rows += len(texts)
    return best, rows, len(met)


def varied(candidates: Sequence[Candidate], size: int) -> list[Candidate]:
    """Pick in turn the most unsure, discounted by its likeness to those already picked."""
    features = ngrams([x.text for x in candidates])
    by_ngram, scores = features.T.tocsr(), np.array([x.unsure for x in candidates]) + 1e-9
    likeness, picked = np.zeros(len(scores)), list[int]()
    for _ in range(min(size, len(scores))):
        picked.append(best := int((scores * np.square(1.001 - likeness)).argmax()))
        likeness = np.maximum(likeness, (features[best] @ by_ngram).toarray()[0])
        scores[best] = -1
    return [candidates[i] for i in picked]
