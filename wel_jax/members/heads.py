"""What the kinds share whose one member is a regression on fixed features."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from wel_jax.annotations import Annotations, Text
from wel_jax.config.groups import GroupPlan
from wel_jax.members import folds
from wel_jax.members.item_weights import weigh
from wel_jax.members.regression import Head, fit_head
from wel_jax.runtime import checkpoint
from wel_jax.runtime.workdir import Workdir

log = logging.getLogger(__name__)


def texts_of(plan: GroupPlan, train: Annotations, dev: Annotations) -> list[Text]:
    """The texts whose features `fitter` takes, those of train first."""
    return [*train.texts, *(() if plan.members.folds else dev.texts)]


def is_fitted(plan: GroupPlan, folder: Path | None, member: str) -> bool:
    """Whether a folder has all of the member."""
    if folder is None or (plan.members.folds and folds.saved(folder, [member]) is None):
        return False
    return checkpoint.is_sound(folder / member)


def fitter(
    plan: GroupPlan, train: Annotations, dev: Annotations, member: str
) -> Callable[[Workdir, Any], Head]:
    """A function that fits the member's head to features, and saves any out-of-fold logits."""
    held: np.ndarray | None = folds.deal(plan, train) if plan.members.folds else None

    def fit(workdir: Workdir, rows: Any) -> Head:
        head = fit_head(rows, train, dev, weigh(plan.train, train), held)
        log.info("%s: %s CE %.4f.", member, "dev" if held is None else "out-of-fold", head.ce)
        workdir.remove([member])
        if held is not None:
            folds.save(workdir, [member], head.held_out[None])
        return head

    return fit
