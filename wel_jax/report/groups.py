"""How groups of annotators differ: their predicted shares on the same texts."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.annotators.traits import Group
from wel_jax.ensemble.audience import Audience
from wel_jax.ensemble.people import People
from wel_jax.ensemble.viewpoints import Viewpoints
from wel_jax.report.audit import groups_table
from wel_jax.report.tables import Table

_MOST_ITEMS = 1000
_MOST_PEOPLE = 500
_EXAMPLES_PER_TRAIT = 3
_SMALLEST_GAP = 0.01


class DividingText(NamedTuple):
    """A text on which the groups of one trait are predicted to differ."""

    trait: str
    text: str
    label: str
    """The class on which they differ most."""
    sides: list[tuple[str, str]]
    """The group that gives the class the highest share, and then the one with the lowest. Each is
    its name and that share, as in "40%"."""


class GroupComparison(NamedTuple):
    """How the groups of annotators differ."""

    table: Table
    examples: list[DividingText]


def compare_groups(
    groups: Sequence[Group],
    people: People,
    held_out: Annotations,
    probs: np.ndarray,
    viewpoints: Viewpoints | None = None,
) -> GroupComparison:
    """Predict every group's shares on the same texts, and find the texts that divide them most.

    Groups judged different texts, so their own rates may differ for that reason alone.

    Args:
        groups: The groups to show.
        people: The annotator model.
        held_out: The items to predict.
        probs: The crowd's [items, questions, answers] distributions for them.
        viewpoints: Those of any members that know the annotators, on the same items.
    """
    items = _thinned(np.arange(len(held_out)), _MOST_ITEMS)
    viewpoints = viewpoints and viewpoints.select(items)
    table = groups_table(groups, held_out.task)
    rows = []
    shares_by_trait: dict[str, dict[str, np.ndarray]] = {}
    for group, row in zip(groups, table.rows):
        panel = Audience(people, _thinned(group.annotators, _MOST_PEOPLE), viewpoints=viewpoints)
        shares = held_out.task.shares(panel.shares(probs[items]))
        shares_by_trait.setdefault(group.trait, {})[group.value] = shares
        rows.append([*row, *shares.mean(0)])
    header = [*table.header, *(f"p_{name}" for name in held_out.classes)]

    examples = []
    for trait, shares_by_group in shares_by_trait.items():
        examples += _dividing_texts(trait, shares_by_group, held_out.select(items))
    return GroupComparison(table._replace(header=header, rows=rows), examples)


def _dividing_texts(
    trait: str, shares_by_group: Mapping[str, np.ndarray], data: Annotations
) -> list[DividingText]:
    """Return the few texts on which a trait's groups differ most.

    Args:
        trait: The trait's name.
        shares_by_group: Each group's predicted [items, classes] shares, by its value of the trait.
        data: Those items.
    """
    group_names = list(shares_by_group)
    shares = np.array(list(shares_by_group.values()))
    if data.values:  # On a scale, groups differ by how many of them stay at or under a step.
        shares = shares.cumsum(-1)
    gaps = np.ptp(shares, axis=0)  # [items, classes]
    most_divided_first = np.argsort(-gaps.max(1), kind="stable")
    examples = []
    for item in most_divided_first[:_EXAMPLES_PER_TRAIT]:
        if gaps[item].max() < _SMALLEST_GAP:
            break
        widest_class = gaps[item].argmax()
        by_group = shares[:, item, widest_class]
        extremes = by_group.argmax(), by_group.argmin()
        sides = [(group_names[group], f"{by_group[group]:.0%}") for group in extremes]
        label = data.classes[widest_class] + (" or lower" if data.values else "")
        examples.append(DividingText(trait, " | ".join(data.texts[item]), label, sides))
    return examples


def _thinned(indices: np.ndarray, most: int) -> np.ndarray:
    """Return evenly spaced entries of `indices`, no more than `most` of them."""
    return indices[:: math.ceil(len(indices) / most)]
