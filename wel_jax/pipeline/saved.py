"""Saved runs on annotated items: new ones, or those of their own test splits."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wel_jax.annotations import Annotations, Text
from wel_jax.config.keys import flatten
from wel_jax.data.classes import in_classes
from wel_jax.data.labels import label_key
from wel_jax.data.read import logged, read
from wel_jax.data.splits import SPLITS, text_key
from wel_jax.ensemble.manifest import MANIFEST, Manifest
from wel_jax.ensemble.model import Ensemble
from wel_jax.ensemble.readout import read_out
from wel_jax.ensemble.seen import warn_of_leaks
from wel_jax.errors import WelError, listing
from wel_jax.evaluation.scores import Prediction, readouts
from wel_jax.losses import Targets
from wel_jax.pipeline.stacking import STACK
from wel_jax.report import escape
from wel_jax.report.audit import ITEMS
from wel_jax.report.publish import REPORT
from wel_jax.runtime.files import read_json
from wel_jax.stack import Stack, targets_of

log = logging.getLogger(__name__)


class Shared(NamedTuple):
    """Several runs' predictions for the same items, in the last run's classes."""

    predictions: list[Prediction]
    targets: Targets
    seen: list[int]
    """For each run, how many of the texts trained or tuned it."""


def read_for(model: Ensemble, files: Sequence[str], given: Any, usual: Any) -> Annotations:
    """Annotations in a model's classes, by the `given` flags and then its `usual` ones."""
    if given.get("multi_label") and not model.multi_label:
        raise WelError("the run gives one label per text. Leave out --multi-label.")
    data = logged(read(files, (), (), given, {"text": model.fields, **usual})).annotations
    remedy = "Pass --merge OLD=NEW or --drop LABEL, as for training."
    return in_classes(data, model.classes, model.values, "the annotations", "the run knows", remedy)


def leaks_of(model: Ensemble, data: Annotations, name: str = "the model") -> dict[str, int] | None:
    """How many of these texts a model was trained and tuned on, with a warning if any."""
    leaks = model._seen and model._seen.overlap(data.texts)
    warn_of_leaks(leaks or {}, "scored", len(data), name)
    if leaks is None:
        log.warning(
            "%s has no record of its texts, so it cannot tell if it was trained on these."
            " Running its training command again adds one, and trains nothing.",
            name,
        )
    return leaks


def on_data(folders: Sequence[Path], last: Ensemble, data: Annotations) -> Shared:
    """The runs' predictions for annotations that were read for the `last` of them."""
    predictions, seen = [], []
    for folder in folders:
        model = last if folder == folders[-1] else Ensemble.load(folder)
        places = _places(model._manifest, last._manifest, folder, folders[-1])
        probs = model._answer(data.texts, "ce", None, None).probs
        predictions.append(_prediction(probs, model._manifest, places))
        seen.append(sum((leaks_of(model, data, str(folder)) or {}).values()))
    return Shared(predictions, targets_of(data), seen)


def on_shared_tests(folders: Sequence[Path]) -> Shared:
    """The runs' saved predictions for the test items that all have, with the last one's labels.

    Items are matched by their texts, since an id may be only a row's number.
    """
    manifests, stacks = zip(*map(_with_test, folders))
    ids = [stack.splits["test"].ids.tolist() for stack in stacks]
    keys: Any = [_texts(folder, own) for folder, own in zip(folders, ids)]
    if None in keys:
        lacking, keys = folders[keys.index(None)], ids
        log.warning("%s lacks its %s, so items are matched by their ids.", lacking, ITEMS)
    rows = [{key: row for row, key in enumerate(own)} for own in keys]
    kept = [i for i, key in enumerate(keys[-1]) if all(key in own for own in rows)]
    if len(kept) < 2:
        raise WelError("these runs share no test items. Score them on one file, with --data FILE.")
    sizes = listing(dict.fromkeys(f"{len(own):,}" for own in keys))
    log.info(
        "Test items: %s. They share %s, whose labels are %s's.",
        sizes,
        f"{len(kept):,}",
        folders[-1],
    )
    predictions = []
    for folder, manifest, stack, own in zip(folders, manifests, stacks, rows):
        probs = read_out(stack.splits["test"].probs, manifest.readout)
        places = _places(manifest, manifests[-1], folder, folders[-1])
        predictions.append(_prediction(probs[[own[keys[-1][i]] for i in kept]], manifest, places))
    soft, hard, values = stacks[-1].targets("test")
    return Shared(predictions, Targets(soft[kept], hard[kept], values), [0] * len(folders))


def _with_test(folder: Path) -> tuple[Manifest, Any]:
    if not (folder / MANIFEST).is_file():
        raise WelError(f"{folder} holds no saved ensemble. Name the --workdir of a finished run.")
    manifest = Manifest.read(folder / MANIFEST)
    stack = Stack.load(folder / STACK) if (folder / STACK).is_file() else None
    if not (
        stack and "test" in stack.splits and len(stack.members) == len(manifest.readout.weights)
    ):
        raise WelError(f"{folder} keeps no test items. Score the runs on a file, with --data FILE.")
    return manifest, stack


def _texts(folder: Path, ids: Sequence[str]) -> list[str] | None:
    texts = (saved_items(folder, 1) or {}).get("test", {})
    return [text_key(texts[key]) for key in ids] if all(key in texts for key in ids) else None


def saved_items(folder: Path, fields: int) -> dict[str, dict[str, Text]] | None:
    """The texts in a run's `items.csv`, by split and id, or None if that is not there to read."""
    try:
        rows = pd.read_csv(
            folder / ITEMS, usecols=["id", "split", "text"], dtype=str, na_filter=False
        )
    except (OSError, ValueError):
        return None
    found: dict[str, dict[str, Text]] = {name: {} for name in SPLITS}
    for key, split, text in rows[["id", "split", "text"]].map(escape.as_written).to_numpy():
        parts = text.rsplit(" | ", fields - 1)
        found.setdefault(split, {})[key] = (*[""] * (fields - len(parts)), *parts)
    return found if found["train"] and found["dev"] else None


def _places(model: Manifest, last: Manifest, folder: Path, other: Path) -> list[int]:
    """Where each of the last run's classes is among this one's."""
    own = {label_key(name): c for c, name in enumerate(model.classes)}
    if own.keys() != {*map(label_key, last.classes)} or model.multi_label != last.multi_label:
        kinds = [
            f"{'any' if x.multi_label else 'one'} of {listing(x.classes)}" for x in (model, last)
        ]
        raise WelError(
            f"{folder} predicts {kinds[0]}, and {other} {kinds[1]}. Train them with the same"
            " classes, by --merge or --drop, or score each with `wel evaluate`."
        )
    return [own[label_key(name)] for name in last.classes]


def _prediction(probs: np.ndarray, model: Manifest, places: list[int]) -> Prediction:
    said = readouts(probs, model)["wel"]
    return said._replace(probs=probs[:, places], ballots=np.asarray(said.ballots)[:, places])


def differing_settings(folders: Sequence[Path]) -> dict[str, list[Any]]:
    """The config keys and split sizes that differ among the runs, with None where one lacks it."""

    def settings(folder: Path) -> Mapping[str, Any]:
        try:
            report = read_json(folder / REPORT)
            sizes = {f"{name} items": size for name, size in report["items"].items()}
            return sizes | dict(flatten(report["config"]))
        except (WelError, KeyError, TypeError, AttributeError):
            log.warning("%s lacks its %s, so its settings are not known.", folder, REPORT)
            return {}

    each, found = [*map(settings, folders)], {}
    for key in dict.fromkeys(key for own in each for key in own):
        # A run of an earlier release lacks the later keys, which is no difference.
        optional = key.startswith(("groups.", "loss.", "terms."))
        values = [own.get(key) for own in each if key in own or (own and optional)]
        if any(value != values[0] for value in values):
            found[key] = [own.get(key) for own in each]
    return found
