"""Views: the items and labels that each member learns from (Huang et al., 2025, Section 3.1).

A view maps a random key and the train annotations to [items, classes] label shares. It is also
told its `member`'s number if it takes that argument.
"""

import inspect
import logging
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.config.groups import ViewPart
from wel_jax.errors import Fault, WelError, blaming
from wel_jax.questions import as_shares, chosen

log = logging.getLogger(__name__)

OWN = "own"
"""What the members on a user's view are called."""
_WANTED = (
    "It must map (key, annotations) to [items, classes] label shares, the same for the same key."
    " See docs/parts.md."
)


class View(NamedTuple):
    """The train items and the labels that one member learns from."""

    name: str
    stream: tuple[int, ...]
    """With the seed, the source of all of this member's randomness."""
    items: np.ndarray
    labels: np.ndarray
    """[len(items), classes] shares."""
    weights: np.ndarray | None = None
    """[len(items)], with a mean of 1. None where all count alike."""

    def weighted(self, weights: np.ndarray | None) -> "View":
        """The view with these weights for all of train, and without the items at 0."""
        if weights is None:
            return self
        if not (kept := weights[self.items] > 0).any():
            raise WelError(f"train.item_weights is 0 for all items of {self.name}. Raise some.")
        own = weights[items := self.items[kept]]
        own = (own / own.mean()).astype(np.float32)
        return self._replace(items=items, labels=self.labels[kept], weights=own)


def random(key: jax.Array, train: Annotations) -> np.ndarray:
    """For each item, one of its judgements, drawn uniformly."""
    if train.multi_label:  # A whole set is drawn, so that what goes together stays together.
        order = np.lexsort((*train.label.T, train.item))
        answers, counts = train.label[order], train.count[order]
    else:
        answers, counts = np.eye(len(train.classes)), train.votes.ravel()
    draws = np.random.default_rng(np.asarray(jax.random.key_data(key))).random(len(train))
    points = train.judges.cumsum() - (1 - draws) * train.judges
    return answers[counts.cumsum().searchsorted(points, "right") % len(answers)]


def topann(key: jax.Array, train: Annotations, member: int) -> tuple[np.ndarray, np.ndarray]:
    """The labels of the `member`-th busiest annotator, and their items. Ties go by name."""
    own = train.annotator == _busiest(train)[member]
    votes = np.zeros((len(train), len(train.classes)), np.float32)
    given = chosen(train.label[own], len(train.classes))
    np.add.at(votes, train.item[own], given * train.count[own, None])
    counts = np.bincount(train.item[own], train.count[own], len(train)).astype(np.float32)
    return votes / np.where(counts, counts, 1)[:, None], counts > 0


def soft(key: jax.Array, train: Annotations) -> np.ndarray:
    """Every annotator at once. One such member is the paper's BERT-CE, and the shared trunk."""
    shares = train.distributions  # A benchmark's own are rounded.
    return as_shares(shares / shares.sum(-1, keepdims=True))


VIEWS: dict[str, Callable[..., Any]] = {"random": random, "topann": topann, "soft": soft}


def _busiest(train: Annotations) -> list[int]:
    if train.annotator is None or train.annotators is None:
        raise WelError(
            "members.view=topann gives each member one annotator, and these annotations do not"
            " name theirs. Pass --annotator COLUMN, or use --config.members.view=random."
        )
    names, workloads = train.annotators, train.workloads
    return sorted(np.flatnonzero(workloads).tolist(), key=lambda a: (-workloads[a], names[a]))


def draw(part: ViewPart, train: Annotations, count: int, seed: int) -> list[View]:
    """The views of `count` members, by a built-in view's name or by a user's function."""
    name, function = (OWN, part) if callable(part) else (part, VIEWS[part])
    if name == "topann" and (people := len(_busiest(train))) < count:
        log.warning("train has %d annotators, so there are that many TopAnn members.", people)
        count = people

    def view(member: int) -> View:
        words: Any = np.array([seed, member], np.uint32)
        key = jax.random.wrap_key_data(words, impl="threefry2x32")
        told = {"member": member} if "member" in inspect.signature(function).parameters else {}
        found = _checked(function(key, train.copy() if name == OWN else train, **told), train)
        return View(f"{name}-{member:02}", ([*VIEWS, OWN].index(name) + 1, member), *found)

    with blaming("members.view", function, _WANTED):
        views = [view(member) for member in range(count)]
        if name == OWN and not np.array_equal(views[0].labels, view(0).labels):
            raise Fault("gives other labels each time")
    return views


def _checked(result: Any, train: Annotations) -> tuple[np.ndarray, np.ndarray]:
    """A view's result as the indices of its items, and their labels."""
    labels, seen = result if isinstance(result, tuple) else (result, np.ones(len(train), bool))
    labels, seen, shape = np.asarray(labels, np.float32), np.asarray(seen), train.soft.shape
    if labels.shape != shape:
        raise Fault(f"returns shape {labels.shape}, for {shape[0]} items and {shape[1]} classes")
    if seen.shape != shape[:1] or seen.dtype != bool:
        raise Fault(f"returns a second array that is not {shape[0]} booleans, one for each item")
    sums = np.ones(len(train)) if train.multi_label else labels.sum(1)
    faults = {
        "NaN or infinity": ~np.isfinite(labels).all(1),
        "a share that is not from 0 to 1": ((labels < 0) | (labels > 1 + 1e-5)).any(1),
        "shares that sum to neither 1 nor 0": (abs(sums - 1) > 0.03) & (sums != 0),
    }
    for fault, wrong in faults.items():
        if (wrong & seen).any():
            raise Fault(f'gives {fault} for item "{train.ids[(wrong & seen).argmax()]}"')
    if not len(items := np.flatnonzero(seen & (sums != 0))):
        raise Fault("leaves a member no item")
    return items, labels[items]
