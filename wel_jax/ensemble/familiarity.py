"""Whether a text is like those that a model learned from, judged by its spelling.

A model answers with the same assurance whatever it is given, so its own doubt cannot tell. Spelling
can: another language, another script and gibberish all have runs of letters that the training texts
lack. This says nothing of a new topic in the same language.
"""

import dataclasses
import math
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wel_jax.annotations import Annotations, Text
from wel_jax.data.clusters import cluster_numbers
from wel_jax.runtime.files import read_arrays, write_arrays

_MARKED_SHARE = 0.01
"""The share of ordinary texts that the cut is chosen to mark."""
_NGRAM_LENGTHS = (3, 4)
_BUCKET_BITS = 20
"""An n-gram is known only by a hash of this many bits, so that a saved model lists none."""
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, which mixes bits well.
_COMMON = 20
"""An n-gram that this many training texts have is as familiar as any."""
_LEAST_CUT = 0.2
"""Training texts from a few templates hardly vary. One typing slip must not then mark a text."""
_SHORT_TEXT = 60
"""A text with this many n-grams counts for half as much evidence as a very long one."""
_RARE_SCRIPT = 0.005
"""A script in which less than this share of a field's texts are written is unfamiliar there."""
_MOST_CHARACTERS = 500
_MOST_TEXTS_LEARNED = 20_000
_NAMES_AND_LINKS = re.compile(r"https?://\S+|[@#]\w+|<\w+>")
_WORD = re.compile(r"[^\W\d_]+")
_SPACE = ord(" ")


class _Spelling(NamedTuple):
    """What is measured of one field of some texts."""

    scripts: np.ndarray
    """[texts]: the script of most of its letters, such as LATIN, or else `none` or `empty`."""
    buckets: np.ndarray
    """[n-grams]: the hash of each n-gram of each word."""
    owners: np.ndarray
    """[n-grams]: the text that it is in."""

    def rarity(self, frequencies: np.ndarray, usual: float) -> np.ndarray:
        """Return [texts]: how far its n-grams' log-frequencies are below the usual, on average.

        A short text's average is noisy, so it is drawn toward 0.

        Args:
            frequencies: [n-grams], in how many training texts each is.
            usual: The mean log-frequency of the training texts' n-grams.
        """
        shortfalls = usual - _log_frequencies(frequencies)
        totals = np.bincount(self.owners, shortfalls, len(self.scripts))
        counts = np.bincount(self.owners, minlength=len(self.scripts))
        return totals / np.sqrt(np.maximum(counts, 1) * (counts + _SHORT_TEXT))


@dataclasses.dataclass(frozen=True, eq=False)
class Familiarity:
    """How the training texts are spelled. It holds no text, and no piece that only one has."""

    buckets: np.ndarray
    """[known n-grams]: their hashes."""
    frequencies: np.ndarray
    """[known n-grams]: in how many training texts each is, from 2 up."""
    usual: np.ndarray
    """[fields]: the mean log-frequency of the n-grams of each field."""
    scripts: np.ndarray
    """The usual scripts, each after the number of its field, as in `0 LATIN`."""
    cut: float
    """A text is unfamiliar if the rarity of one of its fields is above this."""

    def is_unfamiliar(self, texts: Sequence[Text]) -> np.ndarray:
        """Return [texts]: whether each is empty, in an unusual script, or unusually spelled.

        A dialogue that comes as its last turn alone is judged on that.
        """
        frequency_by_bucket = np.zeros(2**_BUCKET_BITS, self.frequencies.dtype)
        frequency_by_bucket[self.buckets] = self.frequencies
        is_marked = np.array([not any(text) for text in texts], bool)
        field_count = len(self.usual)
        for field in range(field_count):
            from_end = field_count - field
            rows = [row for row, text in enumerate(texts) if len(text) >= from_end]
            spelling = _spelling([texts[row][-from_end] for row in rows])
            rarity = spelling.rarity(frequency_by_bucket[spelling.buckets], self.usual[field])
            has_usual_script = np.isin(f"{field} " + spelling.scripts, self.scripts)
            is_marked[rows] |= (rarity > self.cut) | ~has_usual_script
        return is_marked

    def save(self, path: Path) -> None:
        """Write it as an `.npz` file."""
        write_arrays(path, vars(self))

    @classmethod
    def load(cls, path: Path) -> "Familiarity | None":
        """Read what `save` wrote, or return None if the file is missing or damaged."""
        arrays = read_arrays(path, *(field.name for field in dataclasses.fields(cls)))
        if not arrays:
            return None
        buckets, frequencies, usual, scripts, cut = arrays
        return cls(buckets, frequencies, usual, scripts, float(cut))


def fit_familiarity(data: Annotations) -> Familiarity:
    """Learn how the texts of train are spelled, and those that only machines labelled.

    The cut comes from scoring each of them as if it were new, by the other texts alone. Copies and
    near-duplicates would vouch for one another, so a whole cluster counts as one text.
    """
    train = data.part("train")
    texts, clusters = list(train.texts), cluster_numbers(train)
    if data.machine_only:
        texts += data.machine_only.texts
        clusters = np.append(clusters, np.arange(len(train), len(texts)))
    stride = math.ceil(len(texts) / _MOST_TEXTS_LEARNED)
    texts, clusters = texts[::stride], clusters[::stride]
    spellings = [_spelling(field) for field in zip(*texts)]

    cluster_and_bucket = np.concatenate(
        [
            clusters[each.owners].astype(np.int64) << _BUCKET_BITS | each.buckets
            for each in spellings
        ]
    )
    bucket_per_cluster = np.unique(cluster_and_bucket) % 2**_BUCKET_BITS
    frequency_by_bucket = np.bincount(bucket_per_cluster, minlength=2**_BUCKET_BITS)

    usual_by_field, rarities, scripts = [], [], []
    for field, spelling in enumerate(spellings):
        in_other_texts = frequency_by_bucket[spelling.buckets] - 1
        usual = _log_frequencies(in_other_texts).sum() / max(len(in_other_texts), 1)
        usual_by_field.append(usual)
        rarities.append(spelling.rarity(in_other_texts, usual))
        names, counts = np.unique(spelling.scripts, return_counts=True)
        scripts += [f"{field} {name}" for name in names[counts >= _RARE_SCRIPT * len(texts)]]

    rarest_first = np.sort(np.max(rarities, axis=0))[::-1]
    # A new text is rarer than the k-th rarest of n with a chance of k / (n + 1).
    rank = max(round(_MARKED_SHARE * (len(texts) + 1)), 1)
    known = np.flatnonzero(frequency_by_bucket >= 2)
    return Familiarity(
        buckets=known.astype(np.uint32),
        frequencies=frequency_by_bucket[known].astype(np.uint16),
        usual=np.array(usual_by_field),
        scripts=np.array(scripts),
        cut=max(float(rarest_first[rank - 1]), _LEAST_CUT),
    )


def _log_frequencies(frequencies: np.ndarray) -> np.ndarray:
    """Return the logarithms of n-grams' frequencies, in which all common ones are alike."""
    return np.log(frequencies.clip(1, _COMMON), dtype=float)


def _spelling(fields: Sequence[str]) -> _Spelling:
    """Return the main script of each of some strings, and the hashed n-grams of their words."""
    words = [_spaced_words(field) for field in fields]
    codes = np.frombuffer("".join(words).encode("utf-32-le"), "<u4")
    owners = np.repeat(np.arange(len(words)), [len(spaced) for spaced in words])
    is_letter = codes != _SPACE
    scripts = _main_scripts(codes[is_letter], owners[is_letter], len(fields))
    scripts[[not field for field in fields]] = "empty"

    # Each round lengthens the n-gram that starts at each character by one.
    hashes = codes.astype(np.uint64) * _MULTIPLIER
    is_in_one_word = np.ones(len(codes), bool)
    buckets, ngram_owners = [], []
    for length in range(2, max(_NGRAM_LENGTHS) + 1):
        hashes = (hashes[:-1] + codes[length - 1 :]) * _MULTIPLIER
        is_in_one_word = is_in_one_word[:-1]
        if length > 2:  # Only the first and the last character may be a space.
            is_in_one_word = is_in_one_word & is_letter[length - 2 : -1]
        if length in _NGRAM_LENGTHS:
            buckets.append(hashes[is_in_one_word] >> np.uint64(64 - _BUCKET_BITS))
            ngram_owners.append(owners[: len(hashes)][is_in_one_word])
    return _Spelling(scripts, np.concatenate(buckets).astype(int), np.concatenate(ngram_owners))


def _spaced_words(field: str) -> str:
    """Return a string's words in lower case, with a space between them and at each end.

    Links, user names and hashtags are spelled oddly in any language. They count only if there is
    nothing else.

    >>> _spaced_words("@bo Yes, 2 cafés!"), _spaced_words("#ok")
    (' yes cafés ', ' ok ')
    """
    start = field[:_MOST_CHARACTERS].lower()
    words = _WORD.findall(_NAMES_AND_LINKS.sub(" ", start)) or _WORD.findall(start)
    return f" {' '.join(words)} "


def _main_scripts(letters: np.ndarray, owners: np.ndarray, text_count: int) -> np.ndarray:
    """Return [texts]: the script of most of each one's letters, or `none` if it has no letter.

    A letter's script is the first word of its name in Unicode.

    Args:
        letters: The code points of all the texts' letters.
        owners: The text that each is in.
        text_count: The number of texts.
    """
    used_letters = np.flatnonzero(np.bincount(letters))
    names = [unicodedata.name(chr(code), "UNNAMED").split()[0] for code in used_letters]
    scripts = ["none", *sorted(set(names))]
    script_by_letter = np.zeros(letters.max(initial=0) + 1, int)
    script_by_letter[used_letters] = [scripts.index(name) for name in names]
    cells = owners * len(scripts) + script_by_letter[letters]
    counts = np.bincount(cells, minlength=text_count * len(scripts)).reshape(-1, len(scripts))
    return np.array(scripts, object)[counts.argmax(1)]
