"""The tables of items, of annotators, and of their pairs and groups."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.annotators.agreement import disagreement, kappas, label_counts
from wel_jax.annotators.pairs import BUSIEST, pairs
from wel_jax.annotators.ranking import rank_annotators
from wel_jax.annotators.scales import distance, habits
from wel_jax.annotators.traits import SMALLEST_GROUP, Group
from wel_jax.data.controls import person_key
from wel_jax.questions import Task, in_one_cell
from wel_jax.report.tables import Columns, Table, from_columns, save_csv
from wel_jax.storage.workdir import Workdir

ITEMS, ANNOTATORS, GROUPS, PAIRS = "items.csv", "annotators.csv", "groups.csv", "pairs.csv"
CAUTION = (
    "Low agreement can be a minority's view, not carelessness. Read an annotator's items before"
    " you exclude them."
)


class Predicted(NamedTuple):
    """A run's predictions for some of the items."""

    items: np.ndarray
    probs: np.ndarray
    """[items, questions, answers]"""
    labels: np.ndarray
    """[items, questions]"""


def annotators_table(data: Annotations, checks: Mapping[str, tuple[int, int]]) -> Table | None:
    """Return a row per annotator, or None where they are not named.

    The lowest kappa is first, or on a scale the most noise.

    Args:
        data: The annotations.
        checks: For each annotator who met control tasks, how many they got right, of how many.
    """
    if data.annotator is None or data.annotators is None:
        return None
    ranking = rank_annotators(data)
    shared_items, kappa, kappa_low, kappa_high = kappas(data)
    rates = data.task.shares(label_counts(data)) / np.maximum(ranking.workload, 1e-9)[:, None]
    columns: Columns = {
        "annotator": data.annotators,
        "workload": whole(ranking.workload),
        "shared_items": shared_items,
        **{f"rate_{name}": rates[:, index] for index, name in enumerate(data.classes)},
        "annohard": ranking.annohard,
        "annosoft": ranking.annosoft,
        "kappa": kappa,
        "kappa_low": kappa_low,
        "kappa_high": kappa_high,
    }
    if checks:
        right, total = np.array(
            [checks.get(person_key(name), (0, 0)) for name in data.annotators]
        ).T
        columns["control_tasks"] = total
        columns["control_accuracy"] = np.where(total > 0, right / np.maximum(total, 1), np.nan)
    if data.values is None:
        order = np.argsort(kappa, kind="stable")
        title = "Annotators, lowest kappa first"
    else:
        on_scale = habits(data)
        columns |= on_scale._asdict()
        order = np.argsort(-on_scale.noise, kind="stable")
        title = "Annotators, noisiest first"
    return from_columns(columns, order)._replace(title=title, note=CAUTION)


def pairs_table(data: Annotations) -> Table | None:
    """Return a row per two annotators who share items, those who share most first."""
    if not data.annotators:
        return None
    columns = pairs(data)
    table = from_columns(columns, np.argsort(-columns["shared_items"], kind="stable"))
    if len(data.annotators) > BUSIEST:
        return table._replace(note=f"Only the {BUSIEST} busiest are compared.")
    return table


def items_table(data: Annotations, predicted: Predicted | None = None) -> Table:
    """Return a row per item, the most contested first, and among equals, those with more votes.

    On a scale, an item is contested as far as its votes lie apart.

    Args:
        data: The annotations.
        predicted: A run's predictions, which add columns.
    """
    columns: Columns = {"id": data.ids}
    if data.split is not None and (data.split != "").any():
        columns["split"] = data.split
    columns["text"] = [" | ".join(text) if data.fields else "" for text in data.texts]
    winners = data.task.marked_classes(data.wins)
    if data.multi_label:
        columns["judgements"] = whole(data.judges)
        majorities = [in_one_cell(names) for names in winners]
    else:
        majorities = [names[0] if names else "" for names in winners]
    for index, name in enumerate(data.classes):
        columns[f"votes_{name}"] = whole(data.votes[:, index])
    columns["majority"] = majorities
    contested = disagreement(data.tallies)
    columns["disagreement"] = contested
    if predicted is not None:
        columns |= _prediction_columns(data, predicted)
    if data.values is not None:
        contested = distance(data)
        columns["distance"] = contested
    return from_columns(columns, np.lexsort((-data.judges, -contested.round(9))))


def _prediction_columns(data: Annotations, predicted: Predicted) -> dict[str, np.ndarray]:
    """Return each item's predicted label, shares and error, which are blank where it has none."""
    labels = np.full(len(data), "", object)
    labels[predicted.items] = [in_one_cell(label) for label in data.task.named(predicted.labels)]
    probs = np.full((len(data), *data.task.shape), np.nan)
    probs[predicted.items] = predicted.probs
    shares = data.task.shares(probs)
    return {
        "prediction": labels,
        **{f"p_{name}": shares[:, index] for index, name in enumerate(data.classes)},
        "error": abs(probs - data.distributions).sum(-1).mean(1),
    }


def whole(numbers: np.ndarray) -> np.ndarray:
    """Return counts as integers, unless any of them is a fraction."""
    rounded = numbers.round()
    are_whole = np.allclose(numbers, rounded, rtol=0, atol=1e-9)
    return rounded.astype(int) if are_whole else numbers


def weakest(annotators: Table, count: int) -> Table:
    """Return the first `count` rows of the annotators' table, with only its main columns.

    That table is sorted so that these are the annotators who agree least with the others.
    """
    prefixes = ["annotator", "workload", "shared_items", "kappa", "control_accuracy", "quality"]
    if "noise" in annotators.header:
        prefixes += ["weighted_kappa", "offset", "noise"]
    else:
        prefixes.append("annohard")
    kept = [
        index for index, name in enumerate(annotators.header) if name.startswith(tuple(prefixes))
    ]
    header = [annotators.header[index] for index in kept]
    rows = [[row[index] for index in kept] for row in annotators.rows[:count]]
    title = f"{annotators.title} ({len(rows)} of {len(annotators.rows):,})"
    return Table(header, rows, title, CAUTION)


def groups_table(groups: Sequence[Group], task: Task) -> Table:
    """Return a row per group, with the share of its judgements that each class got."""
    header = ["trait", "group", "people", "judgements"]
    header += [f"rate_{name}" for name in task.classes]
    rows = []
    for trait, value, annotators, votes in groups:
        total = votes.sum(-1).max()
        rates = task.shares(votes) / total
        rows.append([trait, value, len(annotators), whole(total).item(), *rates])
    note = f"Groups of under {SMALLEST_GROUP} people are left out."
    return Table(header, rows, "Groups of annotators", note)


def save_tables(workdir: Workdir, tables: Mapping[str, Table | None]) -> None:
    """Write each table as a CSV file of its name. For a None, delete any earlier file of that name.

    If a user's file is in the way of any table, nothing is written.
    """
    workdir.check(*(name for name, table in tables.items() if table))
    workdir.remove(name for name, table in tables.items() if table is None)
    for name, table in tables.items():
        if table:
            save_csv(workdir, name, table.header, table.rows)
