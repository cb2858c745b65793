"""Who said what about which item, and the hard and soft labels that follow."""

import copy
import dataclasses
import hashlib
import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wel_jax.questions import chosen, joined, yes_no

Text = tuple[str, ...]
"""An item's fields: one text, a pair, or a dialogue's turns."""
UNNAMED = "(unnamed)"
"""The annotator of a judgement that names no one, where others do."""


class Extra(NamedTuple):
    """Another question about the same items, which is used in training only."""

    name: str
    classes: tuple[str, ...]
    distributions: np.ndarray
    """Per item, and all 0 where no one answered."""


@dataclasses.dataclass(frozen=True, eq=False)
class Annotations:
    """Items, and their judgements as flat arrays, so memory follows the judgements.

    >>> data = read_annotations({"text": ["Hi", "You again?"], "labels": ["ok,ok", "ok,rude"]})
    >>> data.classes, data.soft.tolist()
    (('ok', 'rude'), [[1.0, 0.0], [0.5, 0.5]])
    """

    ids: Sequence[str]
    texts: Sequence[Text]
    classes: tuple[str, ...]
    item: np.ndarray
    """Per judgement, an index into `ids`."""
    label: np.ndarray
    """Per judgement, an index into `classes`, or in multi-label data a truth value for each."""
    count: np.ndarray
    """Per judgement, how many votes it stands for. That is 1, except in a table of counts, and
    where one person's several judgements of an item share one vote."""
    annotator: np.ndarray | None = None
    """Per judgement, an index into `annotators`. None where they are not named."""
    annotators: tuple[str, ...] | None = None
    values: tuple[float, ...] | None = None
    """The classes' places on a scale, ascending, where they are ordered."""
    fields: tuple[str, ...] = ("text",)
    stored_soft: np.ndarray | None = None
    stored_hard: np.ndarray | None = None
    """A benchmark's own labels, which take the place of the derived ones. -1 is none."""
    split: np.ndarray | None = None
    """Per item, `train`, `dev`, `test`, or empty where the source does not say."""
    group: np.ndarray | None = None
    """Per item, the name of a group that a split must not cut."""
    tie_seed: int = 0
    also: tuple[Extra, ...] = ()
    count_as_read: np.ndarray | None = None
    """`count` before anyone's judgements shared a vote. None where none do."""
    picked: np.ndarray | None = None
    """Per item, whether `predict --next` picked it for being hard. None where none was."""
    cluster: np.ndarray | None = None
    """Per item, a number that it shares with its group, its copies and its near-duplicates. It is
    set when the data is split."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def multi_label(self) -> bool:
        """Whether a judgement is a set of classes."""
        return self.label.ndim == 2

    @cached_property
    def questions(self) -> tuple["Annotations", ...]:
        """The data itself, or for multi-label data a yes/no question for each class."""
        if not self.multi_label:
            return (self,)

        def question(c: int, name: str) -> Annotations:
            classes, label = (f"not {name}", name), self.label[:, c].astype(np.int8)
            return dataclasses.replace(self, classes=classes, label=label, also=())

        return tuple(question(*pair) for pair in enumerate(self.classes))

    @cached_property
    def judges(self) -> np.ndarray:
        """[items]: how many people judged each."""
        # Three thirds of a vote must count as one person.
        return np.bincount(self.item, self.count, len(self)).round(9)

    @property
    def times_given(self) -> np.ndarray:
        """[judgements]: how many times each was given, with a person's repeats counted in full."""
        return self.count if self.count_as_read is None else self.count_as_read

    @cached_property
    def votes(self) -> np.ndarray:
        """[items, classes]: the votes for each class."""
        if self.multi_label:
            return np.stack([question.votes[:, 1] for question in self.questions], 1)
        shape = len(self), len(self.classes)
        cells = self.item.astype(np.int64) * shape[1] + self.label
        return np.bincount(cells, self.count, shape[0] * shape[1]).reshape(shape)

    @cached_property
    def soft(self) -> np.ndarray:
        """[items, classes]: the share of each item's judgements that chose each class."""
        if self.stored_soft is not None:
            return self.stored_soft
        return self.votes / (self.judges if self.multi_label else self.votes.sum(1))[:, None]

    @property
    def tallies(self) -> np.ndarray:
        """The votes for each answer of each question, as `questions.py` lays them out."""
        return joined([question.votes for question in self.questions], self.multi_label)

    @property
    def distributions(self) -> np.ndarray:
        """The same as shares."""
        return yes_no(self.soft) if self.multi_label else self.soft

    @cached_property
    def has_majority(self) -> np.ndarray:
        """Shaped like `hard`: whether that is a real majority or a benchmark's published label.

        A tie has no majority, so no score of labels counts it.
        """
        if self.multi_label:
            return np.stack([question.has_majority for question in self.questions], 1)
        has_one_leader = self._leading.sum(1) == 1
        if self.stored_hard is None:
            return has_one_leader
        return has_one_leader | (self.stored_hard >= 0)

    @cached_property
    def tied(self) -> np.ndarray:
        """[items]: whether several answers to one question share the most votes."""
        return np.any([question._leading.sum(1) > 1 for question in self.questions], 0)

    @property
    def ties(self) -> int:
        """How many items lack a majority on any of their questions."""
        return int((~self.has_majority).reshape(len(self), -1).any(1).sum())

    @property
    def wins(self) -> np.ndarray:
        """[items, classes]: whether each class is the item's majority label, or part of it."""
        has_majority = self.has_majority if self.multi_label else self.has_majority[:, None]
        return chosen(self.hard, len(self.classes)) & has_majority

    @cached_property
    def hard(self) -> np.ndarray:
        """[items]: the majority class. For multi-label data [items, classes], 1 where most tick.

        So that every item has a label to train on, a tie goes to the class with the lowest hash of
        the seed, the item's text and the class's name. That favours no class, and does not depend
        on the order of the rows. `has_majority` tells such items from the others.
        """
        if self.multi_label:
            return np.stack([question.hard for question in self.questions], 1)
        hard = self._leading.argmax(1)
        for i in np.flatnonzero(self.tied).tolist():
            tied, text = np.flatnonzero(self._leading[i]), self.texts[i]
            hard[i] = min(tied, key=lambda c: stable_hash(self.tie_seed, *text, self.classes[c]))
        if self.stored_hard is None:
            return hard
        return np.where(self.stored_hard >= 0, self.stored_hard, hard)

    @property
    def strata(self) -> np.ndarray:
        """[items]: the majority class to balance a split by, which of several is the rarest."""
        if not self.multi_label:
            return self.hard
        rarest = np.where(self.hard, self.hard.sum(0), np.inf).argmin(1)
        return np.where(self.hard.any(1), rarest, len(self.classes))

    @cached_property
    def _leading(self) -> np.ndarray:
        return self.votes >= self.votes.max(1, keepdims=True) - 1e-9

    @property
    def prior(self) -> np.ndarray:
        """The mean of the `distributions`."""
        return (total := self.distributions.sum(0)) / total.sum(-1, keepdims=True)

    @property
    def workloads(self) -> np.ndarray:
        """[annotators]: how many judgements each gave."""
        if self.annotator is None:
            return np.zeros(0)
        return np.bincount(self.annotator, self.count, len(self.annotators or ()))

    def select(self, items: np.ndarray) -> "Annotations":
        """The items at these distinct indices, with their judgements and the same classes."""
        place = np.full(len(self), -1)
        place[items] = np.arange(len(items))
        kept = place[self.item] >= 0
        rows: dict[str, Any] = dict.fromkeys(("label", "count", "count_as_read", "annotator"), kept)
        rows |= dict.fromkeys(("stored_soft", "stored_hard", "split", "group"), items)
        rows |= dict.fromkeys(("picked", "cluster"), items)
        arrays = {k: getattr(self, k)[rows[k]] for k in rows if getattr(self, k) is not None}
        ids, texts = [self.ids[i] for i in items], [self.texts[i] for i in items]
        arrays["item"] = place[self.item[kept]]
        also = tuple(x._replace(distributions=x.distributions[items]) for x in self.also)
        return dataclasses.replace(self, ids=ids, texts=texts, also=also, **arrays)

    def with_one_vote_each(self) -> "Annotations":
        """Return the annotations with each person's judgements of one item sharing one vote."""
        if self.annotator is None:
            return self
        voter = self.voters
        total = np.bincount(voter, self.count)[voter]
        is_repeated = total > 1 + 1e-6
        if not is_repeated.any():
            return self
        count = np.where(is_repeated, self.count / total, self.count)
        return dataclasses.replace(self, count=count, count_as_read=self.count)

    @cached_property
    def voters(self) -> np.ndarray:
        """[judgements]: a number that the judgements of one person on one item share.

        A judgement that names no one is taken to be by a person of its own.
        """
        judgements = np.arange(len(self.item))
        if self.annotator is None or self.annotators is None:
            return judgements
        pairs = self.annotator * np.int64(len(self)) + self.item
        if UNNAMED in self.annotators:
            is_unnamed = self.annotator == self.annotators.index(UNNAMED)
            pairs = np.where(is_unnamed, -1 - judgements, pairs)
        return np.unique(pairs, return_inverse=True)[1]

    def copy(self) -> "Annotations":
        """The same with arrays of its own, for a user's function, which may change them."""
        arrays = {k: getattr(self, k) for k in self.__dataclass_fields__}
        return Annotations(**{name: copy.copy(value) for name, value in arrays.items()})

    def indices(self, split: str) -> np.ndarray:
        """The indices of one split's items."""
        return np.flatnonzero(self.split == split)

    def part(self, split: str) -> "Annotations":
        """The items of one split."""
        return self.select(self.indices(split))

    def digest(self) -> str:
        """A checksum of all that training and scoring see."""
        split = None if self.split is None else self.split.tolist()
        names = [self.ids, self.texts, self.classes, self.values, self.annotators, split]
        checksum = hashlib.sha256(json.dumps(names).encode())
        arrays = self.item, self.label, self.times_given, self.annotator, self.soft, self.hard
        for array in (*arrays, *(extra.distributions for extra in self.also)):
            if array is not None:
                checksum.update(np.asarray(array, "<f8").tobytes())
        return checksum.hexdigest()[:16]


def stable_hash(*parts: object) -> bytes:
    """A hash that is the same in every process and on every machine."""
    joined = "\x1f".join(map(str, parts))
    return hashlib.blake2b(joined.encode(errors="replace"), digest_size=8).digest()
