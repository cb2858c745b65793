"""The best of the baselines as a member: logistic regression on character n-grams."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from wel_jax.annotations import Annotations, Text
from wel_jax.baselines.features import CHARACTERS, judged_text
from wel_jax.baselines.ngrams import CharacterTfidf, HashedTfidf, hash_ngrams
from wel_jax.config.groups import GroupPlan
from wel_jax.errors import WelError
from wel_jax.members import heads
from wel_jax.members.item_weights import weight_settings
from wel_jax.members.kinds import Entry
from wel_jax.models.text import MAX_CHARACTERS
from wel_jax.runtime import checkpoint, hosts
from wel_jax.runtime.workdir import Workdir

MEMBER = "chars"
_MOST_COEFFICIENTS = 4_000_000


@dataclasses.dataclass(frozen=True, eq=False)
class LinearGroup:
    """The trained member."""

    vectorizer: HashedTfidf
    kernel: np.ndarray
    bias: np.ndarray
    characters: int = CHARACTERS
    """How much of a text it reads."""

    def logits(self, texts: Sequence[Text]) -> np.ndarray:
        """[1, texts, classes]"""
        rows = self.vectorizer.transform(judged_text(text, self.characters) for text in texts)
        return (rows @ self.kernel + self.bias)[None].astype(np.float32)

    @classmethod
    def of(
        cls,
        ngrams: Iterable[str],
        idf: np.ndarray,
        kernel: np.ndarray,
        bias: np.ndarray,
        characters: int = CHARACTERS,
    ) -> "LinearGroup":
        """Return the member with these rows of `idf` and `kernel`, which it keeps by hash."""
        hashes = hash_ngrams(ngrams)
        if not len(hashes) == len(idf) == len(kernel):
            raise ValueError("the n-grams and their weights differ in number")
        order = hashes.argsort()
        return cls(HashedTfidf(hashes[order], idf[order]), kernel[order], bias, characters)

    def save(self, folder: Path) -> None:
        """Write it as arrays, so that nothing is pickled."""
        arrays = {"kernel": self.kernel, "bias": self.bias, **self.vectorizer._asdict()}
        checkpoint.save(folder / MEMBER, arrays, {"characters": self.characters})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vectorizer = state["vectorizer"]
        if isinstance(vectorizer, CharacterTfidf):  # A pickle of format 1 or 2.
            arrays = vectorizer.idf_, state["kernel"], state["bias"]
            characters = state.get("characters", MAX_CHARACTERS)
            state = vars(self.of(vectorizer.ngrams_, *arrays, characters))
        vars(self).update(state)


def settings(plan: GroupPlan, train: Annotations) -> dict[str, Any]:
    """Only the item weights and the folds change it."""
    return weight_settings(plan.train, train) | {"members.folds": plan.members.folds}


def prepare(
    plan: GroupPlan, train: Annotations, dev: Annotations, folder: Path | None
) -> Callable[[Workdir], Entry]:
    """Give the function that fits it."""
    fit = heads.fitter(plan, train, dev, MEMBER)

    def run(workdir: Workdir) -> Entry:
        if not (heads.is_fitted(plan, workdir.path, MEMBER) and _opens(workdir.path)):
            vectorizer, rows = _features(train, heads.texts_of(plan, train, dev))
            head = fit(workdir, rows)
            with workdir.writing(MEMBER):
                group = LinearGroup.of(vectorizer.ngrams_, vectorizer.idf_, head.kernel, head.bias)
                group.save(workdir.path)
        return {"members": [MEMBER]}

    return lambda workdir: hosts.on_leader(run, workdir)


def _opens(folder: Path) -> bool:
    try:
        return bool(load(folder, {}, ""))
    except WelError:
        return False


def load(folder: Path, entry: Entry, precision: str) -> LinearGroup:
    """Read the member."""
    arrays, notes = checkpoint.load(folder / MEMBER), checkpoint.notes(folder / MEMBER)
    characters = notes.get("characters", MAX_CHARACTERS)
    try:
        idf, kernel, bias = arrays["idf"], arrays["kernel"], arrays["bias"]
        if "hashes" not in arrays:  # Formats 1 and 2 list the n-grams.
            return LinearGroup.of(notes["ngrams"], idf, kernel, bias, characters)
        return LinearGroup(HashedTfidf(arrays["hashes"], idf), kernel, bias, characters)
    except (KeyError, ValueError) as error:
        raise WelError(f"{folder / MEMBER} is damaged. {checkpoint.REMEDY}") from error


def _features(train: Annotations, texts: Sequence[Text]) -> tuple[CharacterTfidf, Any]:
    """A vectorizer of the train texts, which come first, and all texts' rows."""
    read = [judged_text(text) for text in texts]
    # The time goes with the coefficients, of which a few items cannot determine millions.
    coefficients = min(_MOST_COEFFICIENTS, 1000 * max(len(train), 400))
    vectorizer = CharacterTfidf(min(200_000, coefficients // len(train.classes)), np.float32)
    try:
        seen = vectorizer.fit_transform(read[: len(train)])
    except ValueError:  # No n-gram is in two texts. Then it learns the prior.
        return vectorizer.fit(["a", "a"]), vectorizer.transform(read)
    return vectorizer, sparse.vstack([seen, vectorizer.transform(read[len(train) :])], "csr")
