"""Which items belong together: those of one group, copies of one text, and near-duplicates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wel_jax.annotations import Annotations, Text, stable_hash
from wel_jax.data.cells import codes_of, folded
from wel_jax.data.near_duplicates import connect, find_families


class Clusters(NamedTuple):
    """Items in sets that a split, a fold or a resample must not cut. Every array is [items]."""

    core: np.ndarray
    """A number that the items of one text or one group share, directly or through others."""
    number: np.ndarray
    """The item's cluster: its core, with the cores that began with a near-duplicate of it."""
    family: np.ndarray
    """A number that a text shares with its near-duplicates, whatever their groups."""
    is_oversized: np.ndarray
    """Whether the item has too many near-duplicates to be held out."""

    @property
    def first_core(self) -> np.ndarray:
        """The core that the item's cluster began with."""
        return self.core[_first_of_each(self.number)][self.number]


def text_key(text: Text) -> str:
    """Return what two spellings of one item's text have in common."""
    return "\x1f".join(folded(field) for field in text)


def text_hashes(salt: str, texts: Sequence[Text]) -> np.ndarray:
    """Return a 64-bit number for each text, which its other spellings share."""
    hashes = b"".join(stable_hash(salt, text_key(text)) for text in texts)
    return np.frombuffer(hashes, "<u8")


def text_numbers(texts: Sequence[Text]) -> np.ndarray:
    """Return a number for each text that its copies share, counting up by first appearance."""
    return codes_of(np.array([text_key(text) for text in texts], object))


def find_clusters(data: Annotations, join_near_duplicates: bool = True) -> Clusters:
    """Join the items that share a text or a group, and then their near-duplicates.

    A group follows an earlier text only if its first item is a near-duplicate of that. Otherwise
    a few common phrases would chain all groups into one, and a new item could move its group.

    Args:
        data: The items.
        join_near_duplicates: Whether to look for near-duplicates.
    """
    text_number = text_numbers(data.texts)
    core = _cores(text_number, data.group)
    if not join_near_duplicates:
        return Clusters(core, core, text_number, np.zeros(len(data), bool))
    families = find_families([data.texts[item] for item in _first_of_each(text_number)])
    family = families.family[text_number]
    first_of_family = _first_of_each(family)[family]
    followed_core = core[first_of_family[_first_of_each(core)]]
    cores = np.arange(len(followed_core))
    number = connect(len(cores), cores, followed_core)[core]
    return Clusters(core, number, family, families.is_oversized[text_number])


def _cores(text_number: np.ndarray, group: np.ndarray | None) -> np.ndarray:
    """Return one number for the items that share a text or a group, directly or through others."""
    if group is None:
        return text_number
    group_number = codes_of(group)
    grouped = np.flatnonzero(group != "")
    first_of_group = _first_of_each(group_number)[group_number[grouped]]
    texts = text_number.max() + 1
    return connect(texts, text_number[grouped], text_number[first_of_group])[text_number]


def cluster_numbers(data: Annotations) -> np.ndarray:
    """Return each item's cluster, counting up from 0. Data that was split keeps its clusters."""
    return find_clusters(data).number if data.cluster is None else codes_of(data.cluster)


def _first_of_each(numbers: np.ndarray) -> np.ndarray:
    """Return the index at which each of the numbers 0, 1, 2 and so on first appears."""
    return np.unique(numbers, return_index=True)[1]


class Copies(NamedTuple):
    """Which of some texts repeat known ones. Both arrays are [texts], and exclude each other."""

    is_same: np.ndarray
    is_near: np.ndarray


def find_copies(known: Sequence[Text], texts: Sequence[Text]) -> Copies:
    """Return which of the texts are among the known ones, or are near-duplicates of those."""
    every_text = [*known, *texts]
    text_number = text_numbers(every_text)
    families = find_families([every_text[index] for index in _first_of_each(text_number)])
    family = families.family[text_number]
    is_same = np.isin(text_number[len(known) :], text_number[: len(known)])
    is_related = np.isin(family[len(known) :], family[: len(known)])
    return Copies(is_same, is_related & ~is_same)
