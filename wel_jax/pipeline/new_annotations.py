"""New annotations to score saved runs on: in their classes, and without what they learned from."""

import dataclasses
import logging
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.data.classes import in_classes
from wel_jax.data.clusters import find_clusters
from wel_jax.data.read import TO_SCORE, list_sources, logged, read
from wel_jax.data.sources import reading_options
from wel_jax.ensemble.model import Ensemble
from wel_jax.errors import WelError
from wel_jax.pipeline.recorded import as_flags, common_reading
from wel_jax.storage.known_texts import KnownTexts
from wel_jax.storage.predictions_file import check_has_peoples_labels

log = logging.getLogger(__name__)

LeftOut = dict[str, int]
"""How many items were left out for a run, by the keys of `KnownTexts.overlap`."""


def annotations_for(
    model: Ensemble,
    folders: Sequence[Path],
    source: Any,
    given: Mapping[str, Any],
    by: Sequence[str] = (),
) -> Annotations:
    """Read annotations to score a model on, in the model's classes.

    Items that `predict --next` picked for being hard are no fair sample, and are left out.

    Args:
        model: The model to be scored on them.
        folders: The folders of the runs that will be scored. The flags that they were trained with
            fill in for any that are not given, as far as the files have what they name.
        source: The annotation files, or tables.
        given: The reading flags.
        by: Further columns whose cells are wanted for each item.
    """
    check_has_peoples_labels(list_sources(source))
    usual = usual_reading(model, folders, given)
    reading = read(source, (), (), {**given, "by": list(by)}, usual, TO_SCORE)
    return _without_picked(in_models_classes(logged(reading).annotations, model))


def _without_picked(data: Annotations) -> Annotations:
    """Leave out the items that `predict --next` picked, or refuse data that has no others."""
    if data.picked is None:
        return data
    if data.picked.all():
        raise WelError(
            f"--next picked all {len(data):,} items for being hard, so no fair score is left. Name"
            " annotations of a random sample, such as a batch without --random 0."
        )
    log.info("Items that --next picked for being hard, left out: %s.", f"{data.picked.sum():,}")
    return data.select(np.flatnonzero(~data.picked))


def usual_reading(
    model: Ensemble, folders: Sequence[Path], given: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the flags that these runs were read with, and log those that fill in."""
    if given.get("multi_label") and not model.multi_label:
        raise WelError("the run gives one label per text. Leave out --multi-label.")
    recorded = common_reading(folders)
    recorded |= reading_options({"multi_label": model.multi_label}, {})
    filled_in = {name: value for name, value in recorded.items() if name not in (*given, "seed")}
    flags = as_flags(filled_in)
    if flags:
        log.info("Reading as the run did, where the files allow: %s", shlex.join(flags))
    return {"text": model.fields, **recorded}


def in_models_classes(data: Annotations, model: Ensemble) -> Annotations:
    """Return annotations with the classes of a model, or refuse a label that it does not know."""
    remedy = "Pass --merge OLD=NEW or --drop LABEL, as for training."
    return in_classes(data, model.classes, model.values, "the annotations", "the run knows", remedy)


def without_learned(
    data: Annotations, models: Mapping[Path, Ensemble]
) -> tuple[Annotations, dict[Path, LeftOut | None]]:
    """Leave out the items that any of these runs learned from, and their near-duplicates.

    Args:
        data: The annotations to score on.
        models: The runs, by their folders.

    Returns:
        The other items with their clusters, and what was left out for each run. That is None for
        a shipped model, which has no record of its texts.
    """
    is_learned = np.zeros(len(data), bool)
    left_out: dict[Path, LeftOut | None] = {}
    for folder, model in models.items():
        known = KnownTexts(folder, len(model.fields))
        if not known.has_record:
            log.warning(
                "%s has no record of its texts, so none can be left out. Unless these are all new"
                " to it, score the folder that it was trained in.",
                folder,
            )
            left_out[folder] = None
            continue
        overlap = known.overlap(data.texts)
        left_out[folder] = {kind: int(mask.sum()) for kind, mask in overlap.items()}
        for mask in overlap.values():
            is_learned |= mask
    if is_learned.all():
        raise WelError(
            f"all {len(data):,} texts, or near-duplicates of them, trained or tuned the model, so"
            " no fair score is left. Name annotations of other texts."
        )
    fresh = data.select(np.flatnonzero(~is_learned))
    return dataclasses.replace(fresh, cluster=find_clusters(fresh).number), left_out


def describe_left_out(name: str, left_out: LeftOut | None) -> list[str]:
    """Say how many items were left out because the run of this name learned from them, if any."""
    if not left_out or not any(left_out.values()):
        return []
    return [
        f"Left out, as {name} learned from them: {left_out['train']:,} of its train texts,"
        f" {left_out['dev']:,} of its dev texts and"
        f" {left_out['near_duplicates']:,} near-duplicates."
    ]
