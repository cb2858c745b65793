"""The tables of items, of annotators, and of their pairs and groups."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.annotators.agreement import disagreement, kappas, label_counts
from wel_jax.annotators.pairs import BUSIEST, pairs
from wel_jax.annotators.ranking import rank_annotators
from wel_jax.annotators.scales import distance, habits
from wel_jax.annotators.traits import SMALLEST_GROUP, Group
from wel_jax.data.controls import person_key
from wel_jax.questions import as_shares, in_one_cell, named, per_question
from wel_jax.report.tables import Table, from_columns, save_csv
from wel_jax.runtime.workdir import Workdir

ITEMS, ANNOTATORS, GROUPS, PAIRS = "items.csv", "annotators.csv", "groups.csv", "pairs.csv"
CAUTION = (
    "Low agreement can be a minority's view, not carelessness. Read an annotator's items before"
    " you exclude them."
)


class Predicted(NamedTuple):
    """A run's predictions for some of the items."""

    items: np.ndarray
    probs: np.ndarray
    labels: np.ndarray


def annotators_table(data: Annotations, checks: Mapping[str, tuple[int, int]]) -> Table | None:
    """A row per annotator, or None where they are not named.

    The lowest kappa is first, or on a scale the most noise.
    """
    if data.annotator is None or data.annotators is None:
        return None
    ranking, agreement = rank_annotators(data), kappas(data)
    rates = as_shares(label_counts(data)) / np.maximum(ranking.workload, 1e-9)[:, None]
    columns: dict[str, Any] = {
        "annotator": data.annotators,
        "workload": whole(ranking.workload),
        "shared_items": agreement.shared,
        **{f"rate_{name}": rates[:, c] for c, name in enumerate(data.classes)},
        **{name: getattr(ranking, name) for name in ("annohard", "annosoft")},
        **dict(zip(("kappa", "kappa_low", "kappa_high"), agreement[1:])),
    }
    if checks:
        right, total = np.array([checks.get(person_key(x), (0, 0)) for x in data.annotators]).T
        accuracy = np.where(total > 0, right / np.maximum(total, 1), np.nan)
        columns |= {"control_tasks": total, "control_accuracy": accuracy}
    rank, title = agreement.kappa, "Annotators, lowest kappa first"
    if data.values is not None:
        columns |= habits(data)._asdict()
        rank, title = -columns["noise"], "Annotators, noisiest first"
    return from_columns(columns, np.argsort(rank, kind="stable"))._replace(
        title=title, note=CAUTION
    )


def pairs_table(data: Annotations) -> Table | None:
    """A row per two annotators who share items, those who share most first."""
    if not data.annotators:
        return None
    order = np.argsort(-(columns := pairs(data))["shared_items"], kind="stable")
    note = f"Only the {BUSIEST} busiest are compared." * (len(data.annotators) > BUSIEST)
    return from_columns(columns, order)._replace(note=note)


def items_table(data: Annotations, predicted: Predicted | None = None) -> Table:
    """A row per item, the most contested first, and among equals, those with more votes.

    On a scale, an item is contested as far as its votes lie apart.
    """

    def cells(labels: np.ndarray) -> list[str]:
        return [*map(in_one_cell, named(labels, data.classes))]

    contested = disagreement(data.tallies)
    columns: dict[str, Any] = {"id": data.ids}
    if data.split is not None and (data.split != "").any():
        columns["split"] = data.split
    columns["text"] = [" | ".join(text) if data.fields else "" for text in data.texts]
    columns |= {"judgements": whole(data.judges)} if data.multi_label else {}
    columns |= {f"votes_{name}": whole(data.votes[:, c]) for c, name in enumerate(data.classes)}
    majorities = cells(data.wins)
    if not data.multi_label:
        majorities = ["".join(names) for names in named(data.wins, data.classes)]
    columns |= {"majority": majorities, "disagreement": contested}
    if predicted is not None:
        soft = data.distributions
        labels, probs = np.full(len(data), "", object), np.full(soft.shape, np.nan)
        labels[predicted.items], probs[predicted.items] = cells(predicted.labels), predicted.probs
        columns["prediction"] = labels
        columns |= {f"p_{name}": x for name, x in zip(data.classes, as_shares(probs).T)}
        columns["error"] = per_question(abs(probs - soft).sum(-1))
    if data.values is not None:
        columns["distance"] = contested = distance(data)
    return from_columns(columns, np.lexsort((-data.judges, -contested.round(9))))


def whole(numbers: np.ndarray) -> np.ndarray:
    """The numbers as integers, unless the counts are fractions."""
    rounded = numbers.round()
    return rounded.astype(int) if np.allclose(numbers, rounded, rtol=0, atol=1e-9) else numbers


def weakest(annotators: Table, count: int) -> Table:
    """The first rows and the main columns of the annotators' table."""
    wanted: tuple[str, ...] = (
        "annotator",
        "workload",
        "shared_items",
        "kappa",
        "control_a",
        "quality",
    )
    scaled = "noise" in annotators.header
    wanted += ("weighted_kappa", "offset", "noise") if scaled else ("annohard",)
    kept = [i for i, name in enumerate(annotators.header) if name.startswith(wanted)]
    rows = [[row[i] for i in kept] for row in annotators.rows[:count]]
    title = f"{annotators.title} ({len(rows)} of {len(annotators.rows):,})"
    return Table([annotators.header[i] for i in kept], rows, title, CAUTION)


def groups_table(groups: Sequence[Group], classes: Sequence[str]) -> Table:
    """A row per group, with the share of its judgements that each class got."""
    header = ["trait", "group", "people", "judgements", *(f"rate_{name}" for name in classes)]
    rows = []
    for trait, value, members, votes in groups:
        total = votes.sum(-1).max()
        rates = as_shares(votes[None])[0] / total
        rows.append([trait, value, len(members), whole(total).item(), *rates])
    note = f"Groups of under {SMALLEST_GROUP} people are left out."
    return Table(header, rows, "Groups of annotators", note)


def save_tables(workdir: Workdir, tables: Mapping[str, Table | None]) -> None:
    """Write all of these tables or none, and delete an earlier one that is now None."""
    workdir.check(*(name for name, table in tables.items() if table))
    workdir.remove(name for name, table in tables.items() if table is None)
    for name, table in tables.items():
        if table:
            save_csv(workdir, name, table.header, table.rows)
