"""From a run's folder to that of one small model, scored from its own files."""

import importlib.util
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import softmax

from wel_jax.annotations import Text
from wel_jax.data.splits import text_key
from wel_jax.ensemble.manifest import Manifest
from wel_jax.ensemble.model import Ensemble
from wel_jax.ensemble.readout import read_out
from wel_jax.errors import WelError
from wel_jax.evaluation.comparison import compare
from wel_jax.evaluation.scores import readouts
from wel_jax.evaluation.thresholds import caught
from wel_jax.export.card import model_card
from wel_jax.export.student import distil, starting_point
from wel_jax.models.text import model_input
from wel_jax.pipeline.saved import saved_items
from wel_jax.pipeline.stacking import STACK
from wel_jax.questions import by_answer
from wel_jax.report.audit import ITEMS
from wel_jax.report.tables import Table, caught_table, intervals_table
from wel_jax.runtime.files import check_empty, staged, write_text
from wel_jax.stack import Stack

log = logging.getLogger(__name__)


def check(out: Path) -> None:
    """Refuse what would fail after the training."""
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        raise WelError("exporting needs the `export` extra. Install it: pip install '.[export]'.")
    check_empty(out)


def export(
    teacher: Ensemble, run: Path, out: Path, unlabelled: Sequence[Text], encoder: str
) -> list[Table]:
    """Distil the ensemble of the `run`, write the folder `out`, and give its tables of scores."""
    from wel_jax.export import folder, graph

    items = saved_items(run, len(teacher.fields))
    stack = Stack.load(run / STACK) if items and (run / STACK).is_file() else None
    split, held = [*stack.splits.items()][-1] if stack else ("", None)
    if not (items and stack and held and all(key in items[split] for key in np.array(held.ids))):
        raise WelError(
            f"{run} lacks an unchanged {ITEMS} or {STACK}, with the texts to distil on. Export"
            " from the folder that it was trained in. Its training command writes them again."
        )
    train, dev = ([*items[name].values()] for name in ("train", "dev"))
    held_out = {text_key(x) for name in stack.splits for x in items[name].values()}
    padded = (("",) * (len(teacher.fields) - len(x)) + x for x in unlabelled if any(x))
    if (more := [x for x in padded if text_key(x) not in held_out]) or unlabelled:
        left = len(unlabelled) - len(more)
        log.info("Further texts: %d. Left out as empty, or in dev or test: %d.", len(more), left)
    texts = [x for x in train if text_key(x) not in held_out] or train
    start, model = starting_point(teacher, encoder, train), teacher._manifest
    with staged(out.resolve()) as scratch:
        scratch.mkdir()
        folder.write_model(scratch, distil(teacher, start, [*texts, *more], dev), model)
        inputs = [model_input(items[split][key], start.text) for key in np.array(held.ids)]
        inputs = [x if x[1:] else x[0] for x in inputs]  # type: ignore[misc]
        probs = {"The run": read_out(held.probs, model.readout)}
        for name, file in {"The student": folder.WHOLE, "In int8": folder.SMALL}.items():
            logits = graph.served_logits(scratch / file, scratch / folder.TOKENIZER, inputs)
            probs[name] = softmax(by_answer(logits.astype(float), model.multi_label), -1)
        tables = _scores(probs, model, stack, split)
        write_text(scratch / "README.md", model_card(model, start.text, start.origin, tables))
        check_empty(out)  # Something may have been put there meanwhile.
    return tables


def _scores(probs: dict[str, np.ndarray], model: Manifest, stack: Stack, split: str) -> list[Table]:
    targets = stack.targets(split)
    found = compare({name: [readouts(x, model)["wel"]] for name, x in probs.items()}, targets)
    note = "F1 is against the majority's label, and should be high. The others are distances from"
    note += " people's shares, such as cross-entropy and Manhattan. Brackets are 95% intervals."
    note += " There is no test split, and dev also tuned the models." * (split == "dev")
    scores = intervals_table(found["results"], found["intervals"], "model")
    scores = scores._replace(title=f"Scores on {found['items']:,} {split} items", note=note)
    catches = {
        f"{threshold.label}: {name}": caught(threshold, x, model.classes, targets.hard)
        for threshold in model.thresholds
        for name, x in probs.items()
    }
    return [*filter(None, [scores, caught_table(catches, "What the thresholds catch")])]
