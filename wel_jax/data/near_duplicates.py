"""Finding texts that are near-duplicates: retweets, edited copies and fillings of one template.

Two texts are compared by the share of their character 4-grams that they have in common, which is
Jaccard's index. MinHash (Broder, 1997) estimates it, and hashing bands of each signature finds the
pairs worth comparing, so the time grows with the number of texts and not with its square. No
statistic of the corpus is used, so two texts stay as alike as they were when more are added.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from wel_jax.annotations import Text
from wel_jax.data.cells import folded

SIMILARITIES = (0.4, 0.8, 0.9, 1.0)
"""How alike near-duplicates are. The later values are for texts that all share one form."""
OVERSIZED_SHARE = 0.15
"""A family with more than this share of the texts would swamp a dev or a test split."""

_FORM_SHARE = 0.25
"""If oversized families hold more than this share of the texts, the texts share a form."""
_FORM_SIMILARITY = 0.1
"""They also do if a typical pair of them is this alike. Unrelated tweets reach about 0.02."""
_TYPICAL_SAMPLE, _FEWEST_FOR_TYPICAL = 100, 10
_SMALLEST_OVERSIZED = 6
_NGRAM = 4
_CHARACTERS = 2000
"""How much of each field is compared."""
_BANDS, _HASHES_PER_BAND = 64, 3
_HASHES = _BANDS * _HASHES_PER_BAND
_SKETCH = 64
_TEXTS_AT_ONCE, _PAIRS_AT_ONCE = 512, 16384
_MIXER = np.uint64(0x9E3779B97F4A7C15)
"""A large odd number. Multiplying by it spreads a value over all 64 bits."""

# Links, mentions and the mark of a retweet differ between copies, and say little of the content.
_NOISE = re.compile(r"https?://\S+|^rt\b|@\w+|<(user|url)>")
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~…]")


class Families(NamedTuple):
    """Texts in families of near-duplicates."""

    family: np.ndarray
    """[texts]: the number of each text's family. A text like no other has one of its own."""
    is_oversized: np.ndarray
    """[texts]: whether its family is too large to be held out."""


def find_families(texts: Sequence[Text]) -> Families:
    """Put each text in the family of the earlier text that is most like it, if any is close.

    A text never changes the family of an earlier one, so families stay as they are when texts are
    added at the end. Pairs and dialogues are close only if every one of their fields is. Where any
    two texts are somewhat alike, or many would fall into huge families, they share a form, such as
    a standard opening, and are not copies. They must then be more alike to be joined.

    Args:
        texts: Texts that all differ, and that have the same number of fields.

    >>> texts = [("The soup was cold again.",), ("Fine.",), ("RT @ann: the soup was cold again",)]
    >>> find_families(texts).family.tolist()
    [0, 1, 0]
    """
    count = len(texts)
    if not count:
        return Families(np.zeros(0, int), np.zeros(0, bool))
    signatures = _signatures(texts)
    nearest, similarity = _nearest_earlier(signatures)
    shares_form = _typical_similarity(signatures) > _FORM_SIMILARITY
    for least_similarity in SIMILARITIES[1:] if shares_form else SIMILARITIES:
        joining = np.flatnonzero(similarity >= least_similarity)
        family = connect(count, nearest[joining], joining)
        sizes = np.bincount(family)[family]
        is_oversized = (sizes > OVERSIZED_SHARE * count) & (sizes >= _SMALLEST_OVERSIZED)
        if is_oversized.sum() <= _FORM_SHARE * count:
            break
    return Families(family, is_oversized)


def connect(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Give one number to all things that are linked, directly or through others.

    Args:
        count: How many things there are.
        first: [links], the index of the thing at one end of each link.
        second: [links], the index of the thing at its other end.

    Returns:
        [count] numbers, which count up from 0 in the order of each set's first thing.
    """
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    _, numbers = connected_components(graph, directed=False)
    return numbers


def _typical_similarity(signatures: np.ndarray) -> float:
    """Return the median similarity of pairs from an even sample, or 0 for a handful of texts."""
    if len(signatures) < _FEWEST_FOR_TYPICAL:
        return 0.0
    sample = np.unique(np.linspace(0, len(signatures) - 1, _TYPICAL_SAMPLE).astype(int))
    first, second = np.triu_indices(len(sample), 1)
    return float(np.median(_similarities(signatures, sample[first], sample[second])))


def _nearest_earlier(signatures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each text, the most similar earlier one that was found, and their similarity."""
    nearest = np.arange(len(signatures))
    best_similarity = np.zeros(len(signatures), np.float32)
    # Most pairs share only a common word. A short sketch, which stays in the cache, rules them out.
    sketches = signatures[:, :, -_SKETCH:].astype(np.uint8)
    for band in range(_BANDS):
        for earlier, later in _pairs_in_band(signatures, band):
            is_new = nearest[later] != earlier
            earlier, later = earlier[is_new], later[is_new]
            is_likely = _similarities(sketches, earlier, later) >= SIMILARITIES[0] / 2
            earlier, later = earlier[is_likely], later[is_likely]
            similarity = _similarities(signatures, earlier, later)
            is_closer = similarity > best_similarity[later]
            nearest[later[is_closer]] = earlier[is_closer]
            best_similarity[later[is_closer]] = similarity[is_closer]
    return nearest, best_similarity


def _pairs_in_band(signatures: np.ndarray, band: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the indices of earlier and of later texts whose signatures are equal in one band.

    Each text is paired with the last such text before itself, and then with the first. All pairs
    would be too many where thousands of texts are alike.
    """
    start = band * _HASHES_PER_BAND
    hashes = signatures[:, :, start : start + _HASHES_PER_BAND].reshape(len(signatures), -1)
    buckets = np.zeros(len(signatures), np.uint64)
    for column in hashes.T:
        buckets = buckets * _MIXER + column
    order = np.argsort(buckets, kind="stable").astype(np.int32)
    sorted_buckets = buckets[order]
    followers = np.flatnonzero(sorted_buckets[1:] == sorted_buckets[:-1]) + 1
    firsts = np.searchsorted(sorted_buckets, sorted_buckets[followers])
    is_past_second = firsts < followers - 1
    yield order[followers - 1], order[followers]
    yield order[firsts[is_past_second]], order[followers[is_past_second]]


def _similarities(signatures: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Estimate Jaccard's index for each pair of texts, in the field where it is lowest."""
    similarities = np.empty(len(first), np.float32)
    for start in range(0, len(first), _PAIRS_AT_ONCE):
        piece = slice(start, start + _PAIRS_AT_ONCE)
        is_equal = signatures[first[piece]] == signatures[second[piece]]
        matches = is_equal.sum(axis=2, dtype=np.uint8)
        similarities[piece] = matches.min(axis=1) / signatures.shape[2]
    return similarities


def _signatures(texts: Sequence[Text]) -> np.ndarray:
    """Return [texts, fields, hashes]: for each hash function, a field's least hashed n-gram."""
    multipliers = np.random.RandomState(0).randint(2**31, size=_HASHES).astype(np.uint32) * 2 + 1
    signatures = np.empty((len(texts), len(texts[0]), _HASHES), np.uint16)
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        piece = texts[start : start + _TEXTS_AT_ONCE]
        fields = [_content(field) for text in piece for field in text]
        ngrams, offsets = _hashed_ngrams(fields)
        least = [np.minimum.reduceat(ngrams * multiplier, offsets) for multiplier in multipliers]
        # The low 16 bits tell two n-grams apart nearly as well, in half the memory.
        low_bits = np.stack(least, axis=1).astype(np.uint16)
        signatures[start : start + len(piece)] = low_bits.reshape(len(piece), -1, _HASHES)
    return signatures


def _content(field: str) -> str:
    """Return a field's words in lower case, between spaces, and at least one n-gram long."""
    plain = folded(field[:_CHARACTERS])
    words = _PUNCTUATION.sub(" ", _NOISE.sub(" ", plain)).split()
    content = " ".join(words) or plain
    return f" {content} ".ljust(_NGRAM)


def _hashed_ngrams(fields: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return a 32-bit hash of every n-gram of the fields, and where each field's hashes start."""
    encoded = "".join(fields).encode("utf-32-le", errors="replace")
    characters = np.frombuffer(encoded, "<u4").astype(np.uint64)
    lengths = np.array([len(field) for field in fields])
    counts = lengths - _NGRAM + 1
    field_of_ngram = np.repeat(np.arange(len(fields)), counts)
    # No n-gram starts in a field's last characters, so each field shifts the later ones.
    positions = np.arange(counts.sum()) + field_of_ngram * (_NGRAM - 1)
    hashes = np.zeros(len(positions), np.uint64)
    for step in range(_NGRAM):
        hashes = (hashes + characters[positions + step]) * _MIXER
        hashes ^= hashes >> np.uint64(29)
    return (hashes >> np.uint64(32)).astype(np.uint32), counts.cumsum() - counts
