"""Fitting a logistic regression on fixed features. The linear and frozen members both use it."""

import logging
from typing import Any

import numpy as np

from wel_jax.annotations import Text
from wel_jax.config.groups import GroupPlan
from wel_jax.members.item_weights import weigh
from wel_jax.members.kinds import Fitted, GroupData
from wel_jax.members.regression import Head, fit_head
from wel_jax.storage.group_entry import GroupEntry
from wel_jax.storage.group_folder import GroupFolder

log = logging.getLogger(__name__)


def texts_to_encode(data: GroupData) -> list[Text]:
    """Return the texts whose features `fit` needs: those of `data.train`, and then of `data.dev`.

    With folds, `data.train` already includes dev, so nothing is added to it.
    """
    if data.held_out is not None:
        return list(data.train.texts)
    return [*data.train.texts, *data.dev.texts]


def already_fitted(entry: GroupEntry, data: GroupData, folder: GroupFolder) -> Fitted | None:
    """Return a group's result from its folder, or None if it must be fitted.

    The folder must have the member's checkpoint, and with folds its out-of-fold logits too.
    """
    if folder.missing(entry.members):
        return None
    if data.held_out is None:
        return Fitted(entry)
    out_of_fold = folder.saved_out_of_fold(entry.members)
    return None if out_of_fold is None else Fitted(entry, out_of_fold)


def fit(
    group: GroupPlan, entry: GroupEntry, data: GroupData, features: Any, folder: GroupFolder
) -> tuple[Head, Fitted]:
    """Fit a logistic regression on fixed features, as the one member of a group.

    With folds, its out-of-fold logits are saved. Saving the member itself is left to the caller.

    Args:
        group: The group's specification.
        entry: Its entry, which names the one member.
        data: What it learns from.
        features: Dense or sparse [texts, features], for the `texts_to_encode`.
        folder: Its folder, from which any earlier member is deleted.
    """
    item_weights = weigh(group.train, data.train)
    head = fit_head(features, data.train, data.dev, item_weights, data.held_out)
    scored_on = "dev" if data.held_out is None else "out-of-fold"
    log.info("%s: %s CE %.4f.", entry.members[0], scored_on, head.ce)
    folder.forget(entry.members)
    if data.held_out is None:
        return head, Fitted(entry)
    out_of_fold = head.held_out[None].astype(np.float32)
    folder.save_out_of_fold(entry.members, out_of_fold)
    return head, Fitted(entry, out_of_fold)
