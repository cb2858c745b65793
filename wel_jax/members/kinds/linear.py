"""The best of the baselines as a member: logistic regression on character n-grams."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from wel_jax.annotations import Annotations, Text
from wel_jax.baselines.features import CHARACTERS, judged_text
from wel_jax.baselines.ngrams import CharacterTfidf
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

    vectorizer: CharacterTfidf
    kernel: np.ndarray
    bias: np.ndarray
    characters: int = CHARACTERS
    """How much of a text it reads."""

    def logits(self, texts: Sequence[Text]) -> np.ndarray:
        """[1, texts, classes]"""
        rows = self.vectorizer.transform(judged_text(text, self.characters) for text in texts)
        return (rows @ self.kernel + self.bias)[None].astype(np.float32)

    def save(self, folder: Path) -> None:
        """Write it as arrays and a list of n-grams, so that nothing is pickled."""
        arrays = {"kernel": self.kernel, "bias": self.bias, "idf": self.vectorizer.idf_}
        ngrams = list(self.vectorizer.ngrams_)
        checkpoint.save(folder / MEMBER, arrays, {"characters": self.characters, "ngrams": ngrams})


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
                LinearGroup(vectorizer, head.kernel, head.bias).save(workdir.path)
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
    try:
        vectorizer = CharacterTfidf.of(notes["ngrams"], arrays["idf"])
    except (KeyError, ValueError) as error:
        raise WelError(f"{folder / MEMBER} is damaged. {checkpoint.REMEDY}") from error
    characters = notes.get("characters", MAX_CHARACTERS)
    return LinearGroup(vectorizer, arrays["kernel"], arrays["bias"], characters)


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
