"""Several saved runs' predictions for the same items, whichever order the runs are named in."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wel_jax.annotations import Annotations, Text
from wel_jax.data.clusters import text_key
from wel_jax.data.labels import label_key
from wel_jax.data.near_duplicates import connect
from wel_jax.ensemble.manifest import Manifest
from wel_jax.ensemble.model import Ensemble, predict_crowd
from wel_jax.ensemble.readout import read_out
from wel_jax.errors import WelError, listing
from wel_jax.evaluation.scores import Prediction, readouts
from wel_jax.losses import TaskTargets
from wel_jax.questions import Task
from wel_jax.stack import Split, Stack, targets_of
from wel_jax.storage import migrate
from wel_jax.storage.known_texts import KnownTexts
from wel_jax.storage.names import MANIFEST, STACK

log = logging.getLogger(__name__)


class SharedItems(NamedTuple):
    """Items to compare runs on, in one order of the classes."""

    predictions: dict[Path, Prediction]
    """By the runs' folders."""
    targets: TaskTargets
    clusters: np.ndarray | None
    """[items]: those with one number are resampled together."""


class _SavedTest(NamedTuple):
    """A run's test split, as its folder keeps it."""

    folder: Path
    model: Manifest
    split: Split
    known: KnownTexts

    @property
    def ids(self) -> list[str]:
        """The items' ids, or an empty list if the stack has none."""
        return [] if self.split.ids is None else self.split.ids.tolist()

    @property
    def texts(self) -> list[Text] | None:
        """The items' texts, or None if the folder lacks even one of them."""
        saved = self.known.texts.test
        return [saved[key] for key in self.ids] if saved.keys() >= set(self.ids) else None


def reference_of(models: Mapping[Path, Manifest]) -> Path:
    """Choose the run whose order of the classes is used for all, and return its folder.

    A run whose classes are a scale is preferred, since their order means something. After that the
    classes and fields decide, so the order in which the user named the runs does not matter.
    """

    def rank(folder: Path) -> tuple[object, ...]:
        """Return a key by which the preferred run sorts first."""
        model = models[folder]
        return model.values is None, model.classes, model.values or (), model.fields

    return min(models, key=rank)


def on_data(models: Mapping[Path, Ensemble], data: Annotations) -> SharedItems:
    """Return each run's prediction for the same annotated items.

    `data` must have the classes of the run that `reference_of` chooses, in that run's order. The
    other runs' predictions are put into that order.
    """
    manifests = {folder: model._manifest for folder, model in models.items()}
    orders = _class_orders(manifests)
    predictions = {}
    for folder, model in models.items():
        probs = predict_crowd(model, data.texts)
        predictions[folder] = _prediction(probs, manifests[folder], orders[folder])
    return SharedItems(predictions, targets_of(data), data.cluster)


def on_shared_tests(folders: Sequence[Path]) -> SharedItems:
    """Return the runs' saved predictions for the test items that all of them have."""
    tests = [_saved_test(folder) for folder in folders]
    manifests = {test.folder: test.model for test in tests}
    orders = _class_orders(manifests)
    task = manifests[reference_of(manifests)].task
    rows = _shared_rows(tests)
    predictions = {}
    splits = []
    for test, test_rows in zip(tests, rows):
        probs = read_out(test.split.distributions, test.model.readout)[test_rows]
        predictions[test.folder] = _prediction(probs, test.model, orders[test.folder])
        splits.append(_labels_in_order(test.split, test_rows, orders[test.folder], task))
    return SharedItems(predictions, _fullest_labels(splits, task), _joint_clusters(splits))


def _saved_test(folder: Path) -> _SavedTest:
    """Read a run's test split, or refuse a folder that has none."""
    if not (folder / MANIFEST).is_file():
        raise WelError(f"{folder} holds no saved ensemble. Name the --workdir of a finished run.")
    model = Manifest.read(folder / MANIFEST)
    stack = Stack.load(folder / STACK) if (folder / STACK).is_file() else None
    if not (stack and "test" in stack.splits and len(stack.members) == len(model.readout.weights)):
        raise WelError(f"{folder} keeps no test items. Score the runs on a file, with --data FILE.")
    split = stack.splits["test"]
    if split.has_majority is None:
        split = split._replace(has_majority=migrate.majorities(folder, split.soft, split.hard))
    return _SavedTest(folder, model, split, KnownTexts(folder, len(model.fields)))


def _shared_rows(tests: Sequence[_SavedTest]) -> np.ndarray:
    """Find the test items that all runs have. Return [runs, items]: their rows in each run's test.

    Items are matched by their texts, since an id may be only a row's number. An item is left out if
    only some of the runs learned from it or from a near-duplicate, since it would favour those.
    """
    texts = [test.texts for test in tests]
    names = [test.ids for test in tests]
    if None in texts:
        lacking = tests[texts.index(None)].folder
        log.warning("%s lacks its texts, so items are matched by their ids.", lacking)
    else:
        names = [[text_key(text) for text in of_run or ()] for of_run in texts]
    row_by_key = [_rows_by_key(of_run, test.ids) for of_run, test in zip(names, tests)]
    keys = sorted(set.intersection(*(set(rows) for rows in row_by_key)))
    rows = np.array([[of_run[key] for key in keys] for of_run in row_by_key], int)
    if None not in texts and texts[0] and keys:
        shared_texts = [texts[0][row] for row in rows[0]]
        learned = np.stack([test.known.learned_like(shared_texts) for test in tests])
        is_unfair = learned.any(0) & ~learned.all(0)
        if is_unfair.any():
            message = "Left out, as only some runs learned from them or from a near-duplicate: %d."
            log.info(message, is_unfair.sum())
        rows = rows[:, ~is_unfair]
    if rows.shape[1] < 2:
        raise WelError("these runs share no test items. Score them on one file, with --data FILE.")
    sizes = listing(dict.fromkeys(f"{len(test.ids):,}" for test in tests))
    log.info("Test items: %s. They share %s.", sizes, f"{rows.shape[1]:,}")
    return rows


def _rows_by_key(names: Sequence[str], ids: Sequence[str]) -> dict[tuple[str, int], int]:
    """Return each item's row, under a key that matches it across runs even if names repeat.

    The key is the item's name, which is its text or its id, and how many items with a lower id have
    the same name. Shorter ids count as lower, so that numbers sort as numbers.
    """
    times_met: Counter[str] = Counter()
    rows = {}
    for row in sorted(range(len(ids)), key=lambda row: (len(ids[row]), ids[row])):
        rows[names[row], times_met[names[row]]] = row
        times_met[names[row]] += 1
    return rows


def _labels_in_order(split: Split, rows: np.ndarray, order: list[int], task: Task) -> Split:
    """Return some items of a split, with their labels put into another order of the classes.

    Args:
        split: A run's test split. Its logits are passed on unchanged.
        rows: The indices of the items to keep.
        order: For each class of `task`, its index among the split's classes.
        task: The task whose classes the result has.
    """
    assert split.votes is not None and split.has_majority is not None
    question_order, answer_order = task.reordering(order)
    new_answer = np.argsort(answer_order)
    hard = new_answer[task.with_question_axis(split.hard)[rows][:, question_order]]
    has_majority = task.with_question_axis(split.has_majority)[rows][:, question_order]
    return Split(
        logits=split.logits,
        soft=split.soft[rows][:, order],
        hard=task.for_users(hard),
        task=task,
        votes=split.votes[rows][:, order],
        has_majority=task.for_users(has_majority),
        clusters=None if split.clusters is None else split.clusters[rows],
    )


def _fullest_labels(splits: Sequence[Split], task: Task) -> TaskTargets:
    """Merge the labels that several runs have for the same items, in the same order.

    Each item takes its labels from the run that has the most votes on it. If several have as many,
    their shares are averaged, and the item counts as a tie unless they have the same majority.
    """
    vote_counts = np.stack([np.asarray(split.votes).sum(1) for split in splits])
    is_fullest = vote_counts >= vote_counts.max(0) - 1e-6
    weights = is_fullest / is_fullest.sum(0)
    soft = (weights[..., None] * np.stack([split.soft for split in splits])).sum(0)

    hard_by_run = np.stack([split.targets.hard for split in splits])
    has_majority_by_run = np.stack([split.targets.counted > 0 for split in splits])
    has_a_say = is_fullest[..., None]  # On each of the item's questions.
    hard = np.where(has_a_say, hard_by_run, -1).max(0)
    agrees = has_majority_by_run & (hard_by_run == hard)
    has_majority = (agrees | ~has_a_say).all(0)
    distributions = task.distributions(soft).astype(np.float32)
    return TaskTargets.of(task, distributions, hard.astype(np.int32), has_majority)


def _joint_clusters(splits: Sequence[Split]) -> np.ndarray:
    """Merge several runs' clusters of the same items, and return each item's cluster number.

    Two items are in one cluster if any run has them in one, directly or through other items.
    """
    items = np.arange(len(splits[0].hard))
    # Each item is linked to itself, and to the first item of its cluster in each run.
    linked_items = [items]
    for split in splits:
        if split.clusters is not None:
            _, first, cluster = np.unique(split.clusters, return_index=True, return_inverse=True)
            linked_items.append(first[cluster])
    return connect(len(items), np.tile(items, len(linked_items)), np.concatenate(linked_items))


def _class_orders(models: Mapping[Path, Manifest]) -> dict[Path, list[int]]:
    """Return, for each run, where each of the reference run's classes is among its own."""
    reference_folder = reference_of(models)
    reference = models[reference_folder]
    wanted = [label_key(name) for name in reference.classes]
    orders = {}
    for folder, model in models.items():
        places = {label_key(name): place for place, name in enumerate(model.classes)}
        if places.keys() != set(wanted) or model.task.how_many != reference.task.how_many:
            raise WelError(
                f"{folder} predicts {_choice(model)}, and {reference_folder} {_choice(reference)}."
                " Train them with the same classes, by --merge or --drop, or score each with"
                " `wel evaluate`."
            )
        orders[folder] = [places[key] for key in wanted]
    return orders


def _choice(model: Manifest) -> str:
    """Say what a model chooses from, as in `one of ok, rude`."""
    return f"{model.task.how_many} of {listing(model.classes)}"


def _prediction(probs: np.ndarray, model: Manifest, order: list[int]) -> Prediction:
    """Return a model's calibrated prediction with its labels, in another order of the classes.

    Args:
        probs: Its [items, questions, answers] distributions.
        model: The model, whose thresholds decide the labels.
        order: For each class of the result, its index among the model's classes.
    """
    prediction = readouts(probs, model)["wel"]
    question_order, answer_order = model.task.reordering(order)

    def reordered(distributions: np.ndarray) -> np.ndarray:
        """Put an [items, questions, answers] array into the new order."""
        return distributions[:, question_order][..., answer_order]

    ballots = np.asarray(prediction.ballots)
    return prediction._replace(probs=reordered(probs), ballots=reordered(ballots))
