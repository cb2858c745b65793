"""Fine-tuned encoders: each member a whole one, or the top layers of a shared trunk."""

import functools
import itertools
import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wel_jax.config.groups import TRUNK, GroupPlan
from wel_jax.errors import WelError
from wel_jax.members import loop, optimisers
from wel_jax.members.encoder_group import EncoderGroup, load
from wel_jax.members.folds import without_fold
from wel_jax.members.inputs import TrainInputs, for_whole_encoder, tuned_on, without_trunk
from wel_jax.members.item_weights import weight_settings
from wel_jax.members.kinds import Fitted, GroupData, Trainer
from wel_jax.members.loop import Member
from wel_jax.members.loss_check import loss_fingerprint
from wel_jax.members.pretrained import encoder_settings, load_start
from wel_jax.members.recipes import with_recipe
from wel_jax.members.saving import make_members, train_and_save
from wel_jax.members.trunk import train_trunk, trunk_member
from wel_jax.members.views import OWN, View
from wel_jax.runtime import fingerprints
from wel_jax.storage.group_entry import EncoderEntry, GroupEntry, SavedEncoder
from wel_jax.storage.group_folder import GroupFolder
from wel_jax.storage.record import Settings

__all__ = ["EncoderGroup", "load", "prepare", "settings"]

log = logging.getLogger(__name__)


class _Job(NamedTuple):
    """All that training a group needs, checked and ready."""

    group: GroupPlan
    data: GroupData
    entry: GroupEntry
    model: SavedEncoder
    tokenizer_json: str
    whole: TrainInputs
    """What a whole encoder trains on."""
    members_by_fold: list[list[Member]]
    """Without folds, one list."""
    missing: list[str]
    """The checkpoints that are absent or damaged."""


def settings(group: GroupPlan, data: GroupData) -> Settings:
    """Return what saved members depend on beyond the config's values.

    That is the chosen encoder, with a checksum if it is in a folder, and a fingerprint of the loss,
    the optimiser, the item weights and any view of the user's own. To take a fingerprint a function
    is run, so a faulty one is refused here.
    """
    weights = group.train.also_weight
    if data.train.also and len(weights) not in (1, len(data.train.also)):
        raise WelError(
            f"train.also_weight has {len(weights)} numbers, for {len(data.train.also)} --also"
            " columns. Give one for all, or one for each."
        )
    answers = data.train.prior.shape[-1]
    settings = {
        **encoder_settings(group, data.train),
        "train.loss": loss_fingerprint(group.train.loss, answers),
        "train.optimiser": optimisers.fingerprint(group.train, group.changed_keys),
        **weight_settings(group.train, data.train),
    }
    if callable(group.values.get("members.view")):
        settings["members.view"] = "your own"
    own_views = [view for view in data.views if view.name.startswith(OWN)]
    for number, view in enumerate(own_views):
        settings[f"members.view.result.{number}"] = fingerprints.of_arrays(view.items, view.labels)
    return settings


def prepare(group: GroupPlan, data: GroupData, saved: GroupFolder | None) -> Trainer:
    """Check that a group can be trained, and return the function that trains it.

    If every member is already saved, no encoder is loaded, and that function only returns them.

    Args:
        group: The group's specification.
        data: What it learns from.
        saved: Its folder, if there may be members to go on with.
    """
    views_by_fold = _views_by_fold(data)
    names = [view.name for views in views_by_fold for view in views]
    checkpoints = [TRUNK, *names] if group.trunk else names
    missing = saved.missing(checkpoints) if saved else checkpoints
    saved_model = saved.saved_encoder() if saved else None

    if saved and saved_model and not missing:
        out_of_fold = saved.saved_out_of_fold(names) if group.folds else None
        if not group.folds or out_of_fold is not None:
            used = TRUNK if names == [TRUNK] else f"{len(names)} members"
            log.info("Using the %s in %s.", used, saved.path)
            fitted = Fitted(_entry(group, names, saved_model), out_of_fold)
            return lambda folder: fitted

    start = load_start(group, data.train, saved_model)
    model = SavedEncoder(start.architecture, start.pinned)
    tokenizer_json = start.tokenizer.to_str()  # Before tokenising sets its truncation.
    group = with_recipe(group, start.architecture)
    whole = for_whole_encoder(start, group, data.train, data.dev)
    members = [make_members(views, group.seed, group.train, data.train) for views in views_by_fold]
    job = _Job(
        group, data, _entry(group, names, model), model, tokenizer_json, whole, members, missing
    )
    _dry_run(job)
    return functools.partial(_train, job)


def _views_by_fold(data: GroupData) -> list[Sequence[View]]:
    """Return a list of the members' views for each fold, without that fold's items.

    Without folds there is one list, of the views as they are.
    """
    if data.held_out is None:
        return [data.views]
    return [
        [without_fold(view, fold, is_held_out) for view in data.views]
        for fold, is_held_out in enumerate(data.held_out)
    ]


def _entry(group: GroupPlan, members: Sequence[str], model: SavedEncoder) -> GroupEntry:
    """Return what `ensemble.json` says of the group."""
    encoder = EncoderEntry(
        model, group.text, group.encoder.pooling, shares_trunk=group.trunk is not None
    )
    return GroupEntry(group.name, group.kind, tuple(members), encoder)


def _dry_run(job: _Job) -> None:
    """Refuse an attention kernel or a user's optimiser that would fail on the real shapes."""
    group = job.group
    loop.training_encoder(job.whole, group.train, members=1)  # This tries the attention kernel.
    inputs = job.whole
    if group.trunk:
        trunk = trunk_member(group.trunk, group.seed, job.data.train)
        loop.dry_run(job.whole, [trunk], group.trunk.train)
        inputs = without_trunk(job.whole, group.trunk.top_layers)
    members = [member for of_fold in job.members_by_fold for member in of_fold]
    loop.dry_run(inputs, members, group.train)


def _train(job: _Job, folder: GroupFolder) -> Fitted:
    """Train and save the trunk and the members that the folder lacks."""
    group, held_out = job.group, job.data.held_out
    folder.save_encoder(job.model, job.tokenizer_json)
    folder.forget(job.missing)
    inputs = job.whole
    if group.trunk:
        trunk = trunk_member(group.trunk, group.seed, job.data.train)
        inputs = train_trunk(folder, group.trunk, trunk, job.whole)
    if held_out is None:
        train_and_save(folder, inputs, job.members_by_fold[0], group.train)
        return Fitted(job.entry)
    for members, is_held_out in zip(job.members_by_fold, held_out):
        train_and_save(folder, tuned_on(inputs, is_held_out), members, group.train)
    out_of_fold = folder.on_its_host(_out_of_fold_logits, job, held_out, folder)
    folder.save_out_of_fold(job.entry.members, out_of_fold)
    return Fitted(job.entry, out_of_fold)


def _out_of_fold_logits(job: _Job, held_out: np.ndarray, folder: GroupFolder) -> np.ndarray:
    """Return each train and dev item's logits from the members that were not trained on it.

    Each view has a member for each fold. Together those give the view one row of logits, in which
    each item is predicted by the member that held it out. That row is repeated for each of them.

    Args:
        job: The group, whose members are saved.
        held_out: [folds, items], whether each fold holds the item out.
        folder: The group's folder.

    Returns:
        [folds * views, items, classes] logits, in the order of the group's members.
    """
    items = job.data.train
    logits = np.empty((len(job.data.views), len(items), len(items.classes)), np.float32)
    for members, is_held_out in zip(job.members_by_fold, held_out):
        texts = list(itertools.compress(items.texts, is_held_out))
        for view_number, member in enumerate(members):
            entry = job.entry.only([member.view.name])
            fold_member = load(folder.path, entry, job.group.train.precision)
            logits[view_number, is_held_out] = fold_member.logits(texts)[0]
    return np.tile(logits, (len(held_out), 1, 1))
