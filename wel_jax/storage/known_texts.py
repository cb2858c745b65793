"""Telling which texts a saved run has met."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from wel_jax.annotations import Text
from wel_jax.data.clusters import find_copies, text_key
from wel_jax.data.splits import SPLITS
from wel_jax.storage import migrate
from wel_jax.storage.texts import RunTexts


class KnownTexts:
    """The texts of the run in a folder. A shipped model has none, and then no text is known.

    Args:
        folder: The run's folder.
        fields: How many fields its texts have.
    """

    def __init__(self, folder: Path, fields: int) -> None:
        """Read the run's texts, if the folder has them."""
        self._folder = folder
        self._fields = fields
        saved = RunTexts.load(folder, fields)
        self.texts = saved or RunTexts(train={}, dev={}, test={})
        self.has_record = saved is not None or (folder / migrate.TEXT_HASHES).exists()

    def overlap(self, texts: Sequence[Text]) -> dict[str, np.ndarray]:
        """Tell which of some texts the run has learned from, as three [texts] masks.

        `train` and `dev` mark the texts that are in those splits of the run. `near_duplicates`
        marks those that are nearly the same as one of them. A text is in at most one mask. The
        run's own test texts never count as near-duplicates, so that they score as they do in its
        report.
        """
        taught = {text_key(text) for text in self.texts.machine_only}
        was_taught = np.array([text_key(text) in taught for text in self._padded(texts)], bool)
        in_train = self._in_splits(texts, ["train"]) | was_taught
        in_dev = self._in_splits(texts, ["dev"]) & ~in_train
        is_near = find_copies(self.texts.learned, self._padded(texts)).is_near
        return {
            "train": in_train,
            "dev": in_dev,
            "near_duplicates": is_near & ~self.in_any_split(texts) & ~was_taught,
        }

    def learned_from(self, texts: Sequence[Text]) -> np.ndarray:
        """Return whether people's labels of each text trained or tuned the run."""
        return self._in_splits(texts, ["train", "dev"])

    def learned_like(self, texts: Sequence[Text]) -> np.ndarray:
        """Return whether each text, or a near-duplicate of it, trained or tuned the run."""
        copies = find_copies(self.texts.learned, self._padded(texts))
        return copies.is_same | copies.is_near

    def in_any_split(self, texts: Sequence[Text]) -> np.ndarray:
        """Return whether each text is one of the run's."""
        return self._in_splits(texts, SPLITS)

    def like_held_out(self, texts: Sequence[Text]) -> np.ndarray:
        """Return whether each text is a near-duplicate of one in the run's dev or test split."""
        held_out = [*self.texts.dev.values(), *self.texts.test.values()]
        return find_copies(held_out, self._padded(texts)).is_near

    def _in_splits(self, texts: Sequence[Text], splits: Sequence[str]) -> np.ndarray:
        """Return whether each text is in one of these splits."""
        texts = self._padded(texts)
        keys = [text_key(text) for text in texts]
        is_known = np.zeros(len(texts), bool)
        for split in splits:
            is_known |= np.array([key in self._keys[split] for key in keys], bool)
        by_hash = migrate.hashed_texts(self._folder, texts, splits)
        return is_known if by_hash is None else is_known | by_hash

    def _padded(self, texts: Sequence[Text]) -> list[Text]:
        """Pad each text at the front with empty fields, to the run's number of fields."""
        return [(("",) * self._fields + text)[-self._fields :] for text in texts]

    @cached_property
    def _keys(self) -> dict[str, set[str]]:
        """The run's texts by split, each as a key that its other spellings share."""
        parts = zip(SPLITS, (self.texts.train, self.texts.dev, self.texts.test))
        return {split: {text_key(text) for text in part.values()} for split, part in parts}
