"""The best of the baselines as a member: logistic regression on character n-grams."""

import dataclasses
import logging
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from wel_jax.annotations import Annotations, Text
from wel_jax.baselines.features import CHARACTERS, character_tfidf, judged_text
from wel_jax.config.plan import GroupPlan
from wel_jax.errors import WelError
from wel_jax.members.item_weights import weigh, weight_settings
from wel_jax.members.kinds import Entry
from wel_jax.models.text import MAX_CHARACTERS
from wel_jax.runtime import checkpoint, hosts
from wel_jax.runtime.workdir import Workdir

log = logging.getLogger(__name__)

MEMBER = "chars"
_STRENGTHS = (0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
_MOST_COEFFICIENTS = 4_000_000


@dataclasses.dataclass(frozen=True, eq=False)
class LinearGroup:
    """The trained member."""

    vectorizer: TfidfVectorizer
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
        ngrams = self.vectorizer.get_feature_names_out().tolist()
        checkpoint.save(folder / MEMBER, arrays, {"characters": self.characters, "ngrams": ngrams})


def settings(plan: GroupPlan, train: Annotations) -> dict[str, Any]:
    """Only the item weights change it."""
    return weight_settings(plan.train, train)


def prepare(
    plan: GroupPlan, train: Annotations, dev: Annotations, folder: Path | None
) -> Callable[[Workdir], Entry]:
    """Give the function that fits it. There is nothing to refuse."""

    def run(workdir: Workdir) -> Entry:
        try:
            load(workdir.path, {}, "")
        except WelError:  # Missing or damaged.
            with workdir.writing(MEMBER):
                fit(train, dev, weigh(plan.train, train)).save(workdir.path)
        return {"members": [MEMBER]}

    return lambda workdir: hosts.on_leader(run, workdir)


def load(folder: Path, entry: Entry, precision: str) -> LinearGroup:
    """Read the member."""
    arrays, notes = checkpoint.load(folder / MEMBER), checkpoint.notes(folder / MEMBER)
    try:
        vectorizer = character_tfidf().set_params(vocabulary=notes["ngrams"])
        vectorizer.idf_ = arrays["idf"]
    except (KeyError, ValueError) as error:
        raise WelError(f"{folder / MEMBER} is damaged. {checkpoint.REMEDY}") from error
    characters = notes.get("characters", MAX_CHARACTERS)
    return LinearGroup(vectorizer, arrays["kernel"], arrays["bias"], characters)


def fit(train: Annotations, dev: Annotations, weights: np.ndarray | None = None) -> LinearGroup:
    """Fit it to the soft labels, at the strength with the lowest dev CE."""
    vectorizer, texts = character_tfidf(), [judged_text(text) for text in train.texts]
    classes = len(train.classes)
    # The time goes with the coefficients, of which a few items cannot determine millions.
    coefficients = min(_MOST_COEFFICIENTS, 1000 * max(len(train), 400))
    vectorizer.max_features = min(vectorizer.max_features, coefficients // classes)
    try:
        vectorizer.fit(texts)
    except ValueError:  # No n-gram is in two texts. Then it learns the prior.
        vectorizer = character_tfidf().fit(["a", "a"])
    seen, held = vectorizer.transform(texts), vectorizer.transform(map(judged_text, dev.texts))
    # Newton's method is the quicker one for a rare yes, of which there may be hundreds.
    solver = "newton-cg" if train.multi_label else "lbfgs"
    scale = 1 if weights is None else weights[:, None]
    pairs = [(x.soft * scale, y.soft) for x, y in zip(train.questions, dev.questions)]
    kernels, biases, ces = zip(*(_regress(seen, x, held, y, solver) for x, y in pairs))
    log.info("%s: dev CE %.4f.", MEMBER, np.mean(ces))
    if train.multi_label:
        return LinearGroup(vectorizer, np.stack(kernels, 1)[..., 1].copy(), np.stack(biases)[:, 1])
    return LinearGroup(vectorizer, kernels[0], biases[0])


def _regress(
    seen: Any, soft: np.ndarray, held: Any, dev_soft: np.ndarray, solver: str
) -> tuple[np.ndarray, np.ndarray, float]:
    """One question's kernel, bias and dev CE."""
    # An item is a weighted row per class. An empty row of each keeps those that train lacks.
    (items, labels), classes = np.nonzero(soft), soft.shape[1]
    weights = np.r_[soft[items, labels], np.full(classes, 0.1)]
    rows = sparse.vstack([seen[items], sparse.csr_matrix((classes, seen.shape[1]))], "csr")
    model, least = LogisticRegression(solver=solver, max_iter=200, warm_start=True), np.inf
    for strength in _STRENGTHS:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", "'C' was deprecated", FutureWarning)
            model.set_params(C=strength).fit(rows, np.r_[labels, np.arange(classes)], weights)
        # With two classes, scikit-learn keeps the second one's logit alone.
        missing = classes - len(model.coef_)
        kernel = np.pad(model.coef_.T, ((0, 0), (missing, 0))).astype(np.float32, order="C")
        bias = np.pad(model.intercept_, (missing, 0))
        ce = float(-(dev_soft * log_softmax(held @ kernel + bias, 1)).sum(1).mean())
        if ce >= least:
            break
        least, best = ce, (kernel, bias, ce)
    return best
