"""From a run's folder to that of one small model, scored from its own files."""

import dataclasses
import importlib.util
import itertools
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from wel_jax.annotations import Text
from wel_jax.config.constraints import build
from wel_jax.config.groups import TextPlan
from wel_jax.config.plan import ThresholdPlan
from wel_jax.config.values import base_values
from wel_jax.data.clusters import find_copies, text_key
from wel_jax.ensemble.exported import FLOAT32_MODEL, INT8_MODEL, Student, student_manifest
from wel_jax.ensemble.manifest import Manifest, Threshold
from wel_jax.ensemble.model import Ensemble
from wel_jax.ensemble.readout import read_out
from wel_jax.errors import WelError
from wel_jax.evaluation.acceptance import fit_acceptance
from wel_jax.evaluation.comparison import compare
from wel_jax.evaluation.scores import readouts
from wel_jax.evaluation.thresholds import caught, fit_thresholds
from wel_jax.export.card import model_card
from wel_jax.export.student import distil, starting_point
from wel_jax.report.tables import Table, caught_table, intervals_table
from wel_jax.runtime.files import check_empty, staged, write_text
from wel_jax.stack import Stack
from wel_jax.storage.names import FAMILIARITY, RECORD, STACK, TEXTS
from wel_jax.storage.record import RunRecord
from wel_jax.storage.texts import RunTexts

log = logging.getLogger(__name__)


def check(out: Path) -> None:
    """Refuse an export that would fail after training: ONNX is missing, or `out` is not empty."""
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        raise WelError("exporting needs the `export` extra. Install it: pip install '.[export]'.")
    check_empty(out)


def export(
    teacher: Ensemble, run: Path, out: Path, unlabelled: Sequence[Text], encoder: str
) -> list[Table]:
    """Distil an ensemble into one small model, write that, and return its tables of scores.

    Args:
        teacher: The ensemble.
        run: Its folder, which has the texts to distil on.
        out: The new folder for the model.
        unlabelled: Further texts to distil on.
        encoder: The encoder to start from. With an empty string it is the ensemble's own small
            encoder, or else a MiniLM.
    """
    from wel_jax.export import folder

    model = teacher._manifest
    stack, saved_texts = _saved_data(run, len(model.fields))
    aim = _threshold_aim(run) if model.thresholds or model.acceptance else None
    held_out = {split: _texts_of(stack, saved_texts, split) for split in stack.splits}
    train = list(saved_texts.train.values())
    texts = _texts_to_learn(
        [*train, *saved_texts.machine_only], unlabelled, held_out, len(model.fields)
    )
    start = starting_point(teacher, encoder, train)
    with staged(out.resolve()) as scratch:
        scratch.mkdir()
        # With folds the ensemble has learned dev, but its stack has what the folds say of it.
        taught_dev = read_out(stack.splits["dev"].distributions, model.readout)
        trained = distil(teacher, start, texts, held_out["dev"], model.task.shares(taught_dev))
        folder.write_model(scratch, trained, model)
        student = student_manifest(model)
        if aim:
            dev_probs = _served_probs(scratch, held_out["dev"], start.text, model)
            student = _with_rules_refitted(student, aim, model, stack, list(dev_probs.values()))
        folder.write_rules(scratch, student, start.text)
        if teacher._familiarity:
            teacher._familiarity.save(scratch / FAMILIARITY)
        split = list(stack.splits)[-1]
        models_and_probs = {
            "The run": (model, read_out(stack.splits[split].distributions, model.readout))
        }
        for name, probs in _served_probs(scratch, held_out[split], start.text, model).items():
            models_and_probs[name] = student, probs
        tables = _scores(models_and_probs, stack, split)
        write_text(scratch / "README.md", model_card(student, start.text, start.origin, tables))
        check_empty(out)  # Something may have been put there meanwhile.
    return tables


def _saved_data(run: Path, fields: int) -> tuple[Stack, RunTexts]:
    """Read a run's stack and its texts, or refuse a folder that lacks them."""
    texts = RunTexts.load(run, fields)
    if texts and (run / STACK).is_file():
        stack = Stack.load(run / STACK)
        ids = {name: set(np.asarray(split.ids).tolist()) for name, split in stack.splits.items()}
        if all(ids[name] <= getattr(texts, name).keys() for name in ids):
            return stack, texts
    raise WelError(
        f"{run} lacks its {TEXTS} or {STACK}, with the texts to distil on. Export from the folder"
        " that it was trained in. Its training command writes them again."
    )


def _texts_of(stack: Stack, texts: RunTexts, split: str) -> list[Text]:
    """Return a split's texts in the order of the stack's items."""
    by_id = getattr(texts, split)
    return [by_id[key] for key in np.asarray(stack.splits[split].ids).tolist()]


def _texts_to_learn(
    train: list[Text], unlabelled: Sequence[Text], held_out: Mapping[str, list[Text]], fields: int
) -> list[Text]:
    """Return the texts to distil on: those of train, and then the user's unlabelled ones.

    Texts of dev or test would flatter the scores. So train texts that are also there are left out,
    unless that leaves none. So are unlabelled texts that are there, nearly there, or empty.

    Args:
        train: The run's train texts.
        unlabelled: Further texts from the user.
        held_out: The texts of dev and of any test, by split.
        fields: How many fields the model reads. A text with fewer gets empty ones at the front.
    """
    scored = [text for texts in held_out.values() for text in texts]
    scored_keys = {text_key(text) for text in scored}
    own_texts = [text for text in train if text_key(text) not in scored_keys] or train
    if not unlabelled:
        return own_texts
    further = [("",) * (fields - len(text)) + text for text in unlabelled if any(text)]
    copies = find_copies(scored, further)
    further = list(itertools.compress(further, ~copies.is_same & ~copies.is_near))
    message = "Further texts: %d. Left out as empty, or as too like a text of dev or test: %d."
    log.info(message, len(further), len(unlabelled) - len(further))
    return own_texts + further


def _served_probs(
    exported: Path, texts: Sequence[Text], text_plan: TextPlan, model: Manifest
) -> dict[str, np.ndarray]:
    """Run both ONNX models in the folder `exported` on some texts, as a server would.

    Returns:
        Each one's [texts, questions, answers] distributions, by its title in the tables.
    """
    probs = {}
    for title, file in {"The student": FLOAT32_MODEL, "In int8": INT8_MODEL}.items():
        student = Student.read(exported, text_plan, file)
        # The int8 model rounds by the largest number in a batch, so each text is a batch.
        logits = np.concatenate([student.logits([text])[0] for text in texts])
        probs[title] = model.task.predicted(logits.astype(float))
    return probs


def _threshold_aim(run: Path) -> ThresholdPlan:
    """Read the `threshold` section of the config that a run was made with."""
    values = RunRecord.read(run / RECORD).values
    return build(ThresholdPlan, {**base_values(), **values}, "threshold.")


def _with_rules_refitted(
    student: Manifest,
    aim: ThresholdPlan,
    model: Manifest,
    stack: Stack,
    students: Sequence[np.ndarray],
) -> Manifest:
    """Return a student's manifest with the thresholds and the acceptance that suit it.

    The student may be too weak for a promise that the run keeps. It is then exported without that
    rule. The other arguments are those of `_refitted_thresholds`.
    """
    dev = stack.splits["dev"]
    if model.thresholds:
        try:
            thresholds = _refitted_thresholds(aim, model, stack, students)
            student = dataclasses.replace(student, thresholds=thresholds)
        except WelError as refusal:
            log.warning("the student is exported without the run's thresholds. For it, %s", refusal)
    no_marks = np.zeros(len(dev.hard), bool)
    try:
        acceptance = fit_acceptance(aim, student, students, dev, is_unfamiliar=no_marks)
        student = dataclasses.replace(student, acceptance=acceptance)
    except WelError as refusal:
        log.warning("the student is exported without threshold.error. For it, %s", refusal)
    return student


def _refitted_thresholds(
    aim: ThresholdPlan, model: Manifest, stack: Stack, students: Sequence[np.ndarray]
) -> tuple[Threshold, ...]:
    """Choose the thresholds again for the exported model, whose probabilities are not the run's.

    If the user gave a threshold as a number, the new one reaches the recall that the old one had.

    Args:
        aim: The recall, the precision or the number that the run's config asked for.
        model: The run's model, with its thresholds.
        stack: The run's stack, which has the labels of dev.
        students: The distributions on dev of each exported file, float32 and int8.
    """
    dev = stack.splits["dev"]
    if not aim.at:
        labels = [threshold.label for threshold in model.thresholds]
        return fit_thresholds(aim, labels, students, dev)
    run_probs = read_out(dev.distributions, model.readout)
    thresholds: list[Threshold] = []
    for threshold in model.thresholds:
        recall = caught(threshold, run_probs, dev.targets)["recall"]
        if recall:
            same_recall = ThresholdPlan(
                threshold.label, recall, precision=0, at=0, error=0, confidence=0
            )
            thresholds += fit_thresholds(same_recall, [threshold.label], students, dev)
        else:
            thresholds.append(threshold)
    return tuple(thresholds)


def _scores(
    models_and_probs: Mapping[str, tuple[Manifest, np.ndarray]], stack: Stack, split: str
) -> list[Table]:
    """Return a table of some models' scores on a split, and one of any thresholds that they have.

    Args:
        models_and_probs: By title, each model's manifest and its distributions for the split.
        stack: The run's stack, which has the split's labels.
        split: `dev` or `test`.
    """
    targets = stack.targets(split)
    predictions = {
        name: [readouts(probs, model)["wel"]] for name, (model, probs) in models_and_probs.items()
    }
    comparison = compare(predictions, targets, stack.splits[split].clusters)
    note = "F1 is against the majority's label, and should be high. The others are distances from"
    note += " people's shares, such as cross-entropy and Manhattan. Brackets are 95% intervals."
    if split == "dev":
        note += " There is no test split, and dev also tuned the models."
    scores = intervals_table(comparison.results, comparison.intervals, first_column="model")
    scores = scores._replace(title=f"Scores on {comparison.items:,} {split} items", note=note)
    catches = {
        f"{threshold.label}: {name}": caught(threshold, probs, targets)
        for name, (model, probs) in models_and_probs.items()
        for threshold in model.thresholds
    }
    thresholds = caught_table(dict(sorted(catches.items())), "What the thresholds catch")
    return [scores, thresholds] if thresholds else [scores]
