"""Training groups of members of any kind, each to a value with its own held-out logits."""

from collections.abc import Sequence

import numpy as np

from wel_jax.annotations import Annotations, Text
from wel_jax.config.groups import TRUNK, GroupPlan
from wel_jax.config.values import as_json
from wel_jax.members import folds
from wel_jax.members.kinds import Fitted, GroupData, find_kind, load_group
from wel_jax.members.trained import TrainedGroup
from wel_jax.members.views import View
from wel_jax.runtime.progress import progress_bar
from wel_jax.storage.group_entry import GroupEntry
from wel_jax.storage.group_folder import GroupFolder
from wel_jax.storage.record import Settings
from wel_jax.storage.run_folder import Claim

_KEYS_WITHOUT_EFFECT = ("members.count", "train.accumulate", "train.remat", "train.attention")
"""These change how many members there are, or the memory and the speed, but no member's result."""


def group_data(group: GroupPlan, views: Sequence[View], data: Annotations) -> GroupData:
    """Return what a group with these views learns from, out of data that was split."""
    train = data.part(*group.splits_to_learn)
    if group.folds:
        return GroupData(train, train, views, folds.assign_folds(train, group.folds, group.seed))
    return GroupData(train, data.part("dev"), views, None)


def group_settings(group: GroupPlan, data: GroupData) -> Settings:
    """Return all that a group's saved members depend on, by the keys of the whole config."""
    settings = {key: as_json(value) for key, value in group.values.items()}
    for key in _KEYS_WITHOUT_EFFECT:
        settings.pop(key, None)
    if not data.train.also:
        settings.pop("train.also_weight", None)
    settings.update(find_kind(group.kind).settings(group, data))
    return {group.prefix + key: value for key, value in settings.items()}


def train_groups(
    claim: Claim, groups: Sequence[GroupPlan], inputs: Sequence[GroupData], data: Annotations
) -> list[TrainedGroup]:
    """Begin a claim, train the members that its folder lacks, and return every group.

    All groups are prepared before any is trained, since that is where a mistake shows.

    Args:
        claim: The right to work in a folder.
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
    for trainer, folder in zip(trainers, folders):
        fitted = trainer(folder)
        trained.append(folder.on_its_host(_with_held_out_logits, fitted, folder, data))
    return trained


def _with_held_out_logits(fitted: Fitted, folder: GroupFolder, data: Annotations) -> TrainedGroup:
    """Run a group's saved members on dev and test.

    Members with folds have learned dev, so its logits are their out-of-fold ones.
    """
    entry, out_of_fold = fitted
    test_texts = list(data.part("test").texts)
    if out_of_fold is not None:
        logits = out_of_fold[:, len(data.indices("train")) :]
        if test_texts:
            logits = np.concatenate([logits, _logits(entry, folder, test_texts)], axis=1)
        return TrainedGroup(entry, logits, logits[0], out_of_fold)
    texts = [*data.part("dev").texts, *test_texts]
    if entry.encoder and entry.encoder.shares_trunk:
        # The trunk's own top runs among the others, in one pass.
        logits = _logits(entry.only([*entry.members, TRUNK]), folder, texts)
        return TrainedGroup(entry, logits[:-1], logits[-1], None)
    logits = _logits(entry, folder, texts)
    return TrainedGroup(entry, logits, logits[0], None)


def _logits(entry: GroupEntry, folder: GroupFolder, texts: Sequence[Text]) -> np.ndarray:
    """Return [members, texts, classes] logits, running only the members whose are not saved."""
    by_member = folder.saved_logits(entry, texts)
    missing = [member for member in entry.members if member not in by_member]
    with progress_bar(f"Stacking {entry.name}", len(missing)) as bar:
        for together in entry.loaded_together(missing):
            logits = load_group(folder.root, together).logits(texts)
            by_member.update(zip(together.members, logits))
            bar.update(len(together.members))
    if missing:
        folder.save_logits(entry, texts, by_member)
    return np.stack([by_member[member] for member in entry.members])
