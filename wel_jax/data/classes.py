"""From judgements' labels to a question's classes, and each judgement's place among them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from wel_jax.annotations import Annotations, Extra
from wel_jax.data import answers, labels, sets
from wel_jax.data.cells import Inherited, distinct, number, recode
from wel_jax.data.controls import Controls, apply_controls, keep_labels
from wel_jax.data.labels import label_key
from wel_jax.data.table import Table
from wel_jax.errors import WelError, listing


class Question(NamedTuple):
    """Classes, and the judgements on them."""

    judged: Table
    classes: tuple[str, ...]
    values: tuple[float, ...] | None
    label: np.ndarray
    """As in `Annotations`."""


def classify(
    judged: Table, declared: Sequence[str], controls: Controls, notes: list[str]
) -> Question:
    """The question that these judgements answer. `declared` classes exist, chosen or not."""
    said, named = judged, [word.partition("=")[0] for word in [*controls.drop, *controls.merge]]
    if controls.multi_label:
        first, ticks = sets.ticks(judged, named, controls.repeats == "keep" and not declared, notes)
        judged, said = judged.take(first), keep_labels(ticks.unaccounted(), controls, notes)
        if not len(said):
            raise WelError(f"{judged.account.name} has no tick to keep. Check --label and --drop.")
        if len(said) < len(ticks):
            notes.append(f"ticks of dropped classes, left out: {len(ticks) - len(said):,}")
    items = int(np.count_nonzero(np.bincount(judged["item"])))
    answers.check_classes(said, items, bool(controls.order), controls.multi_label)
    gone = set(map(label_key, named))
    by_key = {label_key(label): label for label in declared if label_key(label) not in gone}
    by_key |= {label_key(label): label for label in distinct(said["label"])}
    plain = [key if number(key) is not None else label for key, label in by_key.items()]
    if len(plain) > answers.MAX_CLASSES and controls.multi_label:
        raise WelError(f"there are {len(plain)} classes. Name at most {answers.MAX_CLASSES}.")
    classes, values = labels.in_order(plain, ["none"] if controls.multi_label else controls.order)
    notes += labels.doubts(classes)
    index = {label_key(label): c for c, label in enumerate(classes)}
    label = recode(said["label"], lambda label: index[label_key(label)], int)
    if not controls.multi_label:
        return Question(judged, classes, values, label)
    marks = np.zeros((len(judged), len(classes)), bool)
    marks[said["judgement"], label] = True
    if marks.all() and min(marks.shape) > 1:
        raise WelError(
            f"{judged.account.name}: every judgement ticks every class. If a row asks of one class,"
            " keep only the rows that say yes."
        )
    if marks.sum(1).max() < 2 <= len(classes):
        notes.append("no judgement ticks two classes, so --multi-label may not be needed")
    if nothing := np.count_nonzero(~marks.any(1)):
        notes.append(f"judgements that tick nothing: {nothing:,}")
    return Question(judged, classes, values, marks)


def with_annotators(data: Annotations, judged: Table) -> Annotations:
    """Return the annotations with the people that the table names, who each have one vote.

    Args:
        data: Annotations that name no one.
        judged: A row for each of their judgements, perhaps with an `annotator` column.
    """
    if "annotator" not in judged.cells:
        return data
    names = tuple(sorted(distinct(judged["annotator"])))
    index = {name: number for number, name in enumerate(names)}
    annotator = recode(judged["annotator"], index.get, int)
    return replace(data, annotator=annotator, annotators=names).with_one_vote_each()


def further_question(
    name: str, rows: Table, place: np.ndarray, controls: Controls, notes: list[str]
) -> Extra:
    """An --also question, which is multi-label if its answers show that.

    Args:
        name: Its column.
        rows: Its judgements, read as sets.
        place: For each number of an item, its index in the data, or -1.
        controls: The main question's. Those on annotators apply.
        notes: Gets a line on how it was read.
    """
    inherited = tuple(map(Inherited, controls.exclude))
    own = Controls(exclude=inherited, repeats=Inherited(controls.repeats), multi_label=True)
    judged = apply_controls(rows.unaccounted(), place < 0, own, [])
    single = judged.assign({"label": recode(judged["label"], answers.as_label)})
    if not len(single := single.take(single["label"] != "")):
        raise WelError(f"--also {name} has no answer on any labelled item. Leave it out.")
    try:
        try:
            found = classify(keep_labels(single, Controls(), []), (), Controls(), [])
        except answers.SeveralLabels:
            found = classify(judged, (), own, [])
    except WelError as error:
        cause = str(error).partition(". Name a question")[0]
        raise WelError(f"{cause}. That is in {name}. --also needs a column of classes.") from error
    if len(found.classes) < 2:
        raise WelError(f'--also {name} has only the answer "{found.classes[0]}". Leave it out.')
    items, item = np.unique(place[found.judged["item"]], return_inverse=True)
    votes = item, found.label, found.judged["count"]
    answered = Annotations(items.tolist(), (), found.classes, *votes)
    answered = with_annotators(answered, found.judged)
    distributions = np.zeros((place.max() + 1, *answered.prior.shape), np.float32)
    distributions[items] = answered.distributions
    unsaid = answered.multi_label and not controls.empty
    empty = "; empty cells are missing (see --empty nothing)" * unsaid
    choice = f"{'any' if answered.multi_label else 'one'} of {listing(found.classes, 8)}"
    notes.append(f"also {name}, {choice}: answered on {len(items):,} items" + empty)
    return Extra(name, found.classes, distributions)


def in_classes(
    data: Annotations, classes: tuple[str, ...], values: Any, own: str, other: str, remedy: str
) -> Annotations:
    """The annotations in other classes, of which they may lack some.

    The last three are the words for a label that is not among those: `own` has it, `other` not.
    """
    index = {label_key(name): c for c, name in enumerate(classes)}
    used = np.flatnonzero(data.votes.sum(0))
    if unknown := [data.classes[c] for c in used if label_key(data.classes[c]) not in index]:
        found = f"{own} have the labels {listing(unknown)}"
        raise WelError(f"{found}, and {other} only {listing(classes)}. {remedy}")
    places = np.array([index.get(label_key(name), 0) for name in data.classes], np.int32)
    if data.multi_label:
        ticks = np.zeros((len(data.label), len(classes)), bool)
        ticks[:, places[used]] = data.label[:, used]
        return replace(data, classes=classes, label=ticks)
    soft = np.zeros((len(data), len(classes)), np.float32)
    soft[:, places[used]] = data.soft[:, used]
    hard = data.stored_hard
    if hard is not None:
        hard = np.where(hard >= 0, places[hard], -1)
    label = places[data.label]
    return replace(
        data, classes=classes, values=values, label=label, stored_soft=soft, stored_hard=hard
    )
