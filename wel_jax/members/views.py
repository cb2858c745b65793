"""Views: the items and labels that each member learns from (Huang et al., 2025, Section 3.1).

A view maps a random key and the train annotations to [items, classes] label shares. It is also
told its `member`'s number if it takes that argument.
"""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.config.groups import GroupPlan, ViewPart
from wel_jax.config.own_parts import argument_names
from wel_jax.errors import Fault, WelError, blaming

log = logging.getLogger(__name__)

OWN = "own"
"""What the members on a user's view are called."""
_SUM_TOLERANCE = 0.03
"""How far an item's shares, which may be rounded, may sum from 1."""
_WANTED = (
    "It must map (key, annotations) to [items, classes] label shares, the same for the same key."
    " See docs/parts.md."
)


class View(NamedTuple):
    """The train items and the labels that one member learns from."""

    name: str
    stream: tuple[int, ...]
    """Numbers that no other member has. With the run's seed, they seed its random generator."""
    items: np.ndarray
    labels: np.ndarray
    """[len(items), classes] shares."""
    weights: np.ndarray | None = None
    """[len(items)], with a mean of 1. None where all count alike."""

    def weighted(self, weights: np.ndarray | None) -> "View":
        """Return the view with item weights, and without the items whose weight is 0.

        `weights` has an entry for every train item. The view's own are scaled to a mean of 1. If it
        is None, the view is returned as it is.
        """
        if weights is None:
            return self
        is_kept = weights[self.items] > 0
        if not is_kept.any():
            raise WelError(f"train.item_weights is 0 for all items of {self.name}. Raise some.")
        items = self.items[is_kept]
        item_weights = (weights[items] / weights[items].mean()).astype(np.float32)
        return self._replace(items=items, labels=self.labels[is_kept], weights=item_weights)


def random(key: jax.Array, train: Annotations) -> np.ndarray:
    """Return [items, classes]: for each item, one of its judgements, drawn uniformly.

    Args:
        key: The member's random key.
        train: The annotations to draw from.
    """
    lottery = train.task.lottery(train.item, train.answers, train.count, train.votes)
    draws = np.random.default_rng(np.asarray(jax.random.key_data(key))).random(len(train))
    # All votes lie along one line, item after item. Each item draws a point in its own stretch.
    points = train.judges.cumsum() - (1 - draws) * train.judges
    tickets = lottery.votes.cumsum().searchsorted(points, side="right")
    return lottery.labels[tickets % len(lottery.labels)]


def topann(key: jax.Array, train: Annotations, member: int) -> tuple[np.ndarray, np.ndarray]:
    """Return one annotator's [items, classes] labels, and the [items] mask of what they judged.

    Args:
        key: Unused, since nothing is drawn.
        train: Annotations that name their annotators.
        member: The annotator's rank by workload, from 0 for the busiest. Ties go by name.
    """
    is_theirs = train.annotator == _busiest(train)[member]
    items = train.item[is_theirs]
    counts = train.count[is_theirs]
    votes = np.zeros((len(train), len(train.classes)), np.float32)
    np.add.at(votes, items, train.task.marks(train.answers[is_theirs]) * counts[:, None])
    totals = np.bincount(items, counts, len(train)).astype(np.float32)
    is_judged = totals > 0
    return votes / np.where(is_judged, totals, 1)[:, None], is_judged


def soft(key: jax.Array, train: Annotations) -> np.ndarray:
    """Return [items, classes]: the shares of all annotators at once.

    One such member is the paper's BERT-CE, and the shared trunk.

    Args:
        key: Unused, since nothing is drawn.
        train: The annotations.
    """
    distributions = train.distributions  # A benchmark's own are rounded.
    return train.task.shares(distributions / distributions.sum(-1, keepdims=True))


VIEWS: dict[str, Callable[..., Any]] = {"random": random, "topann": topann, "soft": soft}


def _busiest(train: Annotations) -> list[int]:
    """Return the annotators of train, from the one with the most judgements down."""
    if train.annotator is None or train.annotators is None:
        raise WelError(
            "members.view=topann gives each member one annotator, and these annotations do not"
            " name theirs. Pass --annotator COLUMN, or use --config.members.view=random."
        )
    names, workloads = train.annotators, train.workloads
    active = np.flatnonzero(workloads).tolist()
    return sorted(active, key=lambda annotator: (-workloads[annotator], names[annotator]))


def items_to_learn(group: GroupPlan, data: Annotations) -> Annotations:
    """Return the items that a group's views are drawn from: people's, or only machines'."""
    if not group.is_taught_by_machines:
        return data.part(*group.splits_to_learn)
    assert data.machine_only is not None
    return data.machine_only


def draw(part: ViewPart, train: Annotations, count: int, seed: int) -> list[View]:
    """Return the views of some members.

    Args:
        part: A built-in view's name, or a user's function.
        train: The annotations to draw from.
        count: How many members. TopAnn has no more than there are annotators.
        seed: The run's seed.
    """
    name = OWN if callable(part) else part
    function = part if callable(part) else VIEWS[part]
    if name == "topann":
        people = len(_busiest(train))
        if people < count:
            log.warning("train has %d annotators, so there are that many TopAnn members.", people)
            count = people
    with blaming("members.view", function, _WANTED):
        views = [_draw_one(name, function, train, seed, member) for member in range(count)]
        if name == OWN:
            first_again = _draw_one(name, function, train, seed, member=0)
            if not np.array_equal(views[0].labels, first_again.labels):
                raise Fault("gives other labels each time")
    return views


def _draw_one(
    name: str, function: Callable[..., Any], train: Annotations, seed: int, member: int
) -> View:
    """Call a view's function for one member, and return the checked result as a `View`.

    Args:
        name: A built-in view's name, or `own` for a user's function.
        function: The function that gives the labels.
        train: The annotations to draw from.
        seed: The run's seed.
        member: The member's number among those with this kind of view.
    """
    key_data: Any = np.array([seed, member], np.uint32)
    key = jax.random.wrap_key_data(key_data, impl="threefry2x32")
    annotations = train.copy() if name == OWN else train  # A user's function may change them.
    if "member" in argument_names(function):
        result = function(key, annotations, member=member)
    else:
        result = function(key, annotations)
    items, labels = _checked(result, train)
    view_number = [*VIEWS, OWN].index(name) + 1
    return View(f"{name}-{member:02}", stream=(view_number, member), items=items, labels=labels)


def _checked(result: Any, train: Annotations) -> tuple[np.ndarray, np.ndarray]:
    """Check what a view's function returned, and raise a `Fault` if it is unusable.

    `result` is [items, classes] shares, or a pair of those and an [items] mask of the items to
    learn from. An item whose shares are all 0 is left out too.

    Returns:
        The indices of the items to learn from, and their shares.
    """
    labels, is_seen = result if isinstance(result, tuple) else (result, np.ones(len(train), bool))
    labels = np.asarray(labels, np.float32)
    is_seen = np.asarray(is_seen)
    item_count, class_count = train.soft.shape
    if labels.shape != (item_count, class_count):
        raise Fault(
            f"returns shape {labels.shape}, for {item_count} items and {class_count} classes"
        )
    if is_seen.shape != (item_count,) or is_seen.dtype != bool:
        raise Fault(f"returns a second array that is not {item_count} booleans, one for each item")
    with np.errstate(invalid="ignore"):  # Infinite shares are refused below.
        sums = train.task.distributions(labels).sum(-1)
    faults = {
        "NaN or infinity": ~np.isfinite(labels),
        "a share that is not from 0 to 1": (labels < 0) | (labels > 1 + 1e-5),
        "shares that sum to neither 1 nor 0": (abs(sums - 1) > _SUM_TOLERANCE) & (sums != 0),
    }
    for fault, is_wrong in faults.items():
        is_faulty_item = is_wrong.any(1) & is_seen
        if is_faulty_item.any():
            raise Fault(f'gives {fault} for item "{train.ids[is_faulty_item.argmax()]}"')
    items = np.flatnonzero(is_seen & sums.any(1))
    if not len(items):
        raise Fault("leaves a member no item")
    return items, labels[items]
