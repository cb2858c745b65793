"""Training groups of members of any kind, and getting their logits on held-out items."""

import dataclasses
import json
from collections.abc import Sequence

import numpy as np

from wel_jax.annotations import Annotations, Text, stable_hash
from wel_jax.config.groups import RESOURCE_KEYS, TRUNK, GroupPlan
from wel_jax.config.values import as_json
from wel_jax.members import encoder_group, folds
from wel_jax.members.kinds import Fitted, GroupData, find_kind, load_group
from wel_jax.members.trained import TrainedGroup
from wel_jax.members.views import View, items_to_learn
from wel_jax.runtime.progress import progress_bar
from wel_jax.storage.group_entry import GroupEntry
from wel_jax.storage.group_folder import GroupFolder
from wel_jax.storage.record import Settings
from wel_jax.storage.run_folder import Claim

_KEYS_WITHOUT_EFFECT = ("members.count", *RESOURCE_KEYS)
"""These change how many members there are, or what they cost, but no member's result."""
_TOPS_AT_ONCE = 48


def group_data(group: GroupPlan, views: Sequence[View], data: Annotations) -> GroupData:
    """Return the items that a group trains on and is tuned on, with its members' views.

    Usually those are train and dev. With folds, both are train and dev together, and the items are
    also assigned to folds. A group that machines teach is tuned on people's train and dev, neither
    of which it learns from.
    """
    train = items_to_learn(group, data)
    held_out = None
    if group.is_taught_by_machines:
        dev = data.part("train", "dev")
    elif group.folds:
        dev = train
        held_out = folds.assign_folds(train, group.folds, group.seed)
    else:
        dev = data.part("dev")
    return GroupData(train, dev, views, held_out, digest=train.digest() + dev.digest())


def group_settings(group: GroupPlan, data: GroupData) -> Settings:
    """Return every setting that a group's saved members depend on, by its full config key.

    A later command compares these with its own, to tell whether it can use those members.
    """
    settings = {key: as_json(value) for key, value in group.values.items()}
    for key in _KEYS_WITHOUT_EFFECT:
        settings.pop(key, None)
    if not data.train.also:
        settings.pop("train.also_weight", None)
    lessons = data.train.machines
    if group.is_taught_by_machines and lessons:
        content = [data.train.texts, lessons.said.tolist(), lessons.confidence.tolist()]
        settings["labels.checksum"] = stable_hash(json.dumps(content)).hex()
    settings.update(find_kind(group.kind).settings(group, data))
    return {group.prefix + key: value for key, value in settings.items()}


def train_groups(
    claim: Claim, groups: Sequence[GroupPlan], inputs: Sequence[GroupData], data: Annotations
) -> list[TrainedGroup]:
    """Train and save the members that a run's folder lacks, and return every group.

    All groups are prepared before the folder is touched and any is trained, since preparing is
    where a mistake shows.

    Args:
        claim: The folder to work in, and whether to clear it first. This function begins it.
        groups: The groups' specifications.
        inputs: What each learns from.
        data: All items, with their splits.
    """
    folders = [GroupFolder.of(claim.folder, group.name) for group in groups]
    trainers = []
    for group, group_inputs, folder in zip(groups, inputs, folders):
        saved = None if claim.starts_afresh else folder
        trainers.append(find_kind(group.kind).prepare(group, group_inputs, saved))
    claim.begin()
    trained = []
    for group, trainer, folder in zip(groups, trainers, folders):
        fitted = trainer(folder)
        add_logits = _with_logits_of_all if group.is_taught_by_machines else _with_held_out_logits
        trained.append(folder.on_its_host(add_logits, fitted, folder, data))
    return trained


def _with_logits_of_all(fitted: Fitted, folder: GroupFolder, data: Annotations) -> TrainedGroup:
    """Return a group that machines taught. All people's items are held out from it, train too."""
    logits = _cached_logits(fitted.entry, folder, list(data.part("train", "dev", "test").texts))
    held_out = logits[:, len(data.indices("train")) :]
    train_and_dev = logits[:, : len(data) - len(data.indices("test"))]
    return TrainedGroup(fitted.entry, held_out, held_out[0], out_of_fold=train_and_dev)


def _with_held_out_logits(fitted: Fitted, folder: GroupFolder, data: Annotations) -> TrainedGroup:
    """Return a group whose members were just saved, with their logits on dev and then test.

    Members with folds were trained on dev too. So for dev they give their out-of-fold logits, which
    come from models that did not see the item.
    """
    entry, out_of_fold = fitted
    test_texts = list(data.part("test").texts)
    if out_of_fold is not None:
        logits = out_of_fold[:, len(data.indices("train")) :]
        if test_texts:
            logits = np.concatenate([logits, _cached_logits(entry, folder, test_texts)], axis=1)
        return TrainedGroup(entry, logits, single_logits=logits[0], out_of_fold=out_of_fold)
    texts = [*data.part("dev").texts, *test_texts]
    if entry.encoder and entry.encoder.shares_trunk:
        # The trunk is run as one more member, the last, to give the logits of one model alone.
        logits = _cached_logits(entry.only([*entry.members, TRUNK]), folder, texts)
        return TrainedGroup(entry, logits[:-1], single_logits=logits[-1], out_of_fold=None)
    logits = _cached_logits(entry, folder, texts)
    return TrainedGroup(entry, logits, single_logits=logits[0], out_of_fold=None)


def stack_tops_together(
    groups: Sequence[tuple[GroupEntry, GroupFolder]], data: Annotations
) -> None:
    """Cache the held-out logits of several runs' groups, which all are tops of the same trunk.

    The trunk is then loaded once, and runs once for many of them.
    """
    texts = [*data.part("dev").texts, *data.part("test").texts]
    lacking = [
        (entry, folder)
        for entry, folder in groups
        if len(folder.saved_logits(entry, texts)) < len(entry.members)
    ]
    if not lacking:
        return
    first_entry, first_folder = lacking[0]
    trunk = encoder_group.load(first_folder.path, first_entry.only([TRUNK]), "float32")
    groups_at_once = max(1, _TOPS_AT_ONCE // len(first_entry.members))
    for first in range(0, len(lacking), groups_at_once):
        some = lacking[first : first + groups_at_once]
        tops = {
            str(folder.path / member): folder.load_member(member)
            for entry, folder in some
            for member in entry.members
        }
        together = dataclasses.replace(trunk, members={**tops, **trunk.members})
        logits = dict(zip(together.members, together.logits(texts)))
        for entry, folder in some:
            by_member = {member: logits[str(folder.path / member)] for member in entry.members}
            by_member[TRUNK] = logits[TRUNK]
            folder.save_logits(entry.only(list(by_member)), texts, by_member)


def _cached_logits(entry: GroupEntry, folder: GroupFolder, texts: Sequence[Text]) -> np.ndarray:
    """Return the [members, texts, classes] logits of a group's saved members.

    Logits that the folder has cached for these texts are used again. The other members are loaded
    and run, and the cache is then written anew with the logits of all.
    """
    by_member = folder.saved_logits(entry, texts)
    missing = [member for member in entry.members if member not in by_member]
    with progress_bar(f"Stacking {entry.name}", len(missing)) as bar:
        for subset in entry.loaded_together(missing):
            logits = load_group(folder.root, subset).logits(texts)
            by_member.update(zip(subset.members, logits))
            bar.update(len(subset.members))
    if missing:
        folder.save_logits(entry, texts, by_member)
    return np.stack([by_member[member] for member in entry.members])
