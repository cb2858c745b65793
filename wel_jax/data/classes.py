"""Find a question's classes from its judgements' labels, and each judgement's place among them."""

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
    """A question's classes, and the judgements on them.

    Attributes:
        judged: A row for each judgement.
        classes: The classes, in order.
        values: Their places on a scale, or None if they are no scale.
        label: Each judgement's index into `classes`, of shape `[judgements]`. For multi-label data,
            whether it ticks each class, of shape `[judgements, classes]`.
    """

    judged: Table
    classes: tuple[str, ...]
    values: tuple[float, ...] | None
    label: np.ndarray


def classify(
    judged: Table, declared: Sequence[str], controls: Controls, notes: list[str]
) -> Question:
    """Find the classes of these judgements, and turn their labels into indices or ticks.

    Args:
        judged: The rows that `apply_controls` kept.
        declared: Classes that exist even if no one chose them.
        controls: The flags.
        notes: Gets lines on doubtful classes, and on how sets were read.
    """
    if controls.multi_label:
        return _classify_sets(judged, declared, controls, notes)
    answers.check_classes(judged, _count_items(judged), bool(controls.order))
    names = _class_names(judged, declared, controls)
    classes, values = labels.in_order(names, controls.order)
    notes += labels.doubts(classes)
    return Question(judged, classes, values, _class_indices(judged, classes))


def _classify_sets(
    rows: Table, declared: Sequence[str], controls: Controls, notes: list[str]
) -> Question:
    """Do the work of `classify` for multi-label data, where a judgement may span several rows."""
    may_merge_rows = controls.repeats == "keep" and not declared
    first_rows, all_ticks = sets.ticks(rows, _dropped_or_merged(controls), may_merge_rows, notes)
    judged = rows.take(first_rows)
    ticks = keep_labels(all_ticks.unaccounted(), controls, notes)
    if not len(ticks):
        raise WelError(f"{judged.account.name} has no tick to keep. Check --label and --drop.")
    if len(ticks) < len(all_ticks):
        notes.append(f"ticks of dropped classes, left out: {len(all_ticks) - len(ticks):,}")

    answers.check_classes(ticks, _count_items(judged), bool(controls.order), split=True)
    names = _class_names(ticks, declared, controls)
    if len(names) > answers.MAX_CLASSES:
        raise WelError(f"there are {len(names)} classes. Name at most {answers.MAX_CLASSES}.")
    classes, values = labels.in_order(names, ["none"])
    notes += labels.doubts(classes)

    is_ticked = np.zeros((len(judged), len(classes)), bool)
    is_ticked[ticks["judgement"], _class_indices(ticks, classes)] = True
    _check_ticks(is_ticked, judged.account.name, notes)
    return Question(judged, classes, values, is_ticked)


def _count_items(judged: Table) -> int:
    """Count the different items that these rows judge."""
    return int(np.count_nonzero(np.bincount(judged["item"])))


def _dropped_or_merged(controls: Controls) -> list[str]:
    """List the labels that --drop removes, and those that --merge renames."""
    return [flag.partition("=")[0] for flag in [*controls.drop, *controls.merge]]


def _class_names(rows: Table, declared: Sequence[str], controls: Controls) -> list[str]:
    """List the rows' labels, and the declared classes that no flag removes, each once.

    A number gets its plainest spelling, such as `1` for `1.0`.
    """
    removed_keys = {label_key(name) for name in _dropped_or_merged(controls)}
    remaining = [name for name in declared if label_key(name) not in removed_keys]
    name_by_key = {label_key(name): name for name in remaining + distinct(rows["label"])}
    return [name if number(key) is None else key for key, name in name_by_key.items()]


def _class_indices(rows: Table, classes: Sequence[str]) -> np.ndarray:
    """Return the index of each row's label among the classes."""
    index_by_key = {label_key(name): index for index, name in enumerate(classes)}
    return recode(rows["label"], lambda label: index_by_key[label_key(label)], int)


def _check_ticks(is_ticked: np.ndarray, file_name: str, notes: list[str]) -> None:
    """Refuse `[judgements, classes]` ticks that are all set, and note if few of them are."""
    judgement_count, class_count = is_ticked.shape
    if is_ticked.all() and judgement_count > 1 and class_count > 1:
        raise WelError(
            f"{file_name}: every judgement ticks every class. If a row asks of one class,"
            " keep only the rows that say yes."
        )
    ticks_per_judgement = is_ticked.sum(axis=1)
    if class_count > 1 and ticks_per_judgement.max() < 2:
        notes.append("no judgement ticks two classes, so --multi-label may not be needed")
    empty_count = np.count_nonzero(ticks_per_judgement == 0)
    if empty_count:
        notes.append(f"judgements that tick nothing: {empty_count:,}")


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
    """Read an --also question, which is multi-label if its answers show that.

    Args:
        name: Its column.
        rows: Its judgements, read as sets.
        place: For each number of an item, its index in the data, or -1.
        controls: The main question's. Those on annotators apply.
        notes: Gets a line on how it was read.
    """
    question = _classify_further(name, rows, place < 0, controls)
    items, item_of_judgement = np.unique(place[question.judged["item"]], return_inverse=True)
    answered = Annotations(
        ids=items.tolist(),
        texts=(),
        classes=question.classes,
        item=item_of_judgement,
        label=question.label,
        count=question.judged["count"],
    )
    answered = with_annotators(answered, question.judged)
    distributions = np.zeros((place.max() + 1, *answered.prior.shape), np.float32)
    distributions[items] = answered.distributions

    choices = listing(question.classes, 8)
    note = f"also {name}, {answered.task.how_many} of {choices}: answered on {len(items):,} items"
    if answered.multi_label and not controls.empty:
        note += "; empty cells are missing (see --empty nothing)"
    notes.append(note)
    return Extra(name, answered.task, distributions)


def _classify_further(
    name: str, rows: Table, is_left_out: np.ndarray, main_controls: Controls
) -> Question:
    """Find a further question's classes, with one label per answer if possible, or else as sets.

    Args:
        name: Its column.
        rows: Its judgements, read as sets.
        is_left_out: A mask of shape `[items]`, true for those that the main question left out.
        main_controls: The main question's flags. Those on annotators apply where they can.
    """
    set_controls = Controls(
        exclude=tuple(Inherited(annotator) for annotator in main_controls.exclude),
        repeats=Inherited(main_controls.repeats),
        multi_label=True,
    )
    as_sets = apply_controls(rows.unaccounted(), is_left_out, set_controls, notes=[], has_gaps=True)
    as_labels = as_sets.assign({"label": recode(as_sets["label"], answers.as_label)})
    as_labels = as_labels.take(as_labels["label"] != "")
    if not len(as_labels):
        raise WelError(f"--also {name} has no answer on any labelled item. Leave it out.")

    try:
        try:
            as_labels = keep_labels(as_labels, Controls(), notes=[])
            question = classify(as_labels, (), Controls(), notes=[])
        except answers.SeveralLabels:
            question = classify(as_sets, (), set_controls, notes=[])
    except WelError as error:
        cause = str(error).partition(". Name a question")[0]  # That remedy is for --label.
        raise WelError(f"{cause}. That is in {name}. --also needs a column of classes.") from error
    if len(question.classes) < 2:
        raise WelError(f'--also {name} has only the answer "{question.classes[0]}". Leave it out.')
    return question


def in_classes(
    data: Annotations, classes: tuple[str, ...], values: Any, own: str, other: str, remedy: str
) -> Annotations:
    """Renumber the annotations' labels to follow another list of classes, such as a model's.

    Args:
        data: The annotations. They need not use all of the new classes.
        classes: The new classes.
        values: Their places on a scale, or None.
        own: What the error message calls the data, such as `the annotations`.
        other: Its words for what has the classes, such as `the run knows`.
        remedy: Its last sentence.

    Raises:
        WelError: If the data has votes for a label that is not among the new classes.
    """
    index_by_key = {label_key(name): index for index, name in enumerate(classes)}
    used = np.flatnonzero(data.votes.sum(0))
    used_names = [data.classes[index] for index in used]
    unknown = [name for name in used_names if label_key(name) not in index_by_key]
    if unknown:
        raise WelError(
            f"{own} have the labels {listing(unknown)}, and {other} only {listing(classes)}."
            f" {remedy}"
        )
    # An old class that is not among the new ones has no votes, so any index will do for it.
    new_index = np.array([index_by_key.get(label_key(name), 0) for name in data.classes], np.int32)

    if data.multi_label:
        ticks = np.zeros((len(data.label), len(classes)), bool)
        ticks[:, new_index[used]] = data.label[:, used]
        return replace(data, classes=classes, label=ticks)
    soft = np.zeros((len(data), len(classes)), np.float32)
    soft[:, new_index[used]] = data.soft[:, used]
    hard = data.stored_hard
    if hard is not None:
        hard = np.where(hard >= 0, new_index[hard], -1)
    label = new_index[data.label]
    return replace(
        data, classes=classes, values=values, label=label, stored_soft=soft, stored_hard=hard
    )
