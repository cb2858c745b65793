"""Which texts to label next: a varied few that the model is unsure of, and a random sample."""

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
RANDOM_SHARE = 0.25
"""The share of a batch that is drawn at random, unless the user gives another."""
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
    random: list[Candidate]
    """A random sample of the pool, however sure the model is of it."""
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
    random_size: int,
    is_known: Callable[[Sequence[Text]], np.ndarray],
) -> Shortlist:
    """Find the unlabelled texts that the model is most unsure of, and draw others at random.

    Texts that are empty or already in the run's data are passed over, and none is listed twice.

    Args:
        model: The model whose doubts decide.
        pieces: The unlabelled texts in chunks. Each is some texts, and the ids of their rows.
        size: The size of the batch. There are a few times as many candidates.
        random_size: How many texts to draw at random.
        is_known: Tells which of some texts the run has met.
    """
    rng = np.random.default_rng(0)
    best: list[Candidate] = []
    tickets: list[tuple[float, bytes, Candidate]] = []
    doubt_by_hash: dict[bytes, float] = {}
    rows = 0
    for texts, ids in pieces:
        has_text = np.array([any(text) for text in texts], bool)
        new_rows = np.flatnonzero(has_text & ~is_known(texts)).tolist()
        hashes = [stable_hash(text_key(texts[row])) for row in new_rows]
        first_rows: dict[bytes, int] = {}
        for row, text_hash in zip(new_rows, hashes):
            if text_hash not in doubt_by_hash:
                first_rows.setdefault(text_hash, row)
        if first_rows:
            doubts = unsure(model, [texts[row] for row in first_rows.values()]).tolist()
            doubt_by_hash.update(zip(first_rows, doubts))

        for row, text_hash in zip(new_rows, hashes):
            candidate = Candidate(doubt_by_hash[text_hash], rows + row, texts[row], ids[row])
            # Every row gets a ticket, so a text is drawn as readily as it is common.
            tickets.append((rng.random(), text_hash, candidate))
            if first_rows.get(text_hash) == row:
                best.append(candidate)
        best = heapq.nlargest(
            _CANDIDATES_PER_PICK * size, best, key=lambda candidate: candidate.unsure
        )
        tickets = _lowest_tickets(tickets, random_size)
        rows += len(texts)
    return Shortlist(best, [candidate for _, _, candidate in tickets], rows, len(doubt_by_hash))


def _lowest_tickets(
    tickets: list[tuple[float, bytes, Candidate]], count: int
) -> list[tuple[float, bytes, Candidate]]:
    """Return the lowest tickets of `count` different texts. Each has a number and a text's hash."""
    lowest_by_text: dict[bytes, tuple[float, bytes, Candidate]] = {}
    for ticket in sorted(tickets):
        lowest_by_text.setdefault(ticket[1], ticket)
    return list(lowest_by_text.values())[:count]


def varied(candidates: Sequence[Candidate], size: int) -> list[Candidate]:
    """Pick up to `size` candidates that are unsure and unlike each other.

    Each pick is the most unsure one, after a discount for its likeness to those already picked.
    """
    if not candidates:
        return []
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
