"""Fine-tuned encoders: each member a whole one, the top of a shared trunk, or adapters."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

from wel_jax.config.groups import TRUNK, GroupPlan
from wel_jax.errors import WelError
from wel_jax.members import loop, optimisers
from wel_jax.members.encoder_group import EncoderGroup, load
from wel_jax.members.folds import without_fold
from wel_jax.members.head_choice import head_fingerprint, head_for, saved_program
from wel_jax.members.inputs import (
    TrainInputs,
    check_layers,
    for_top,
    for_whole_encoder,
    tuned_on,
    without_trunk,
)
from wel_jax.members.item_weights import weight_settings
from wel_jax.members.kinds import Fitted, GroupData, Trainer
from wel_jax.members.loss_check import loss_fingerprint
from wel_jax.members.member import Member
from wel_jax.members.pretrained import encoder_settings, load_start
from wel_jax.members.recipes import with_recipe
from wel_jax.members.saving import Observer, Trainee, common_plan, make_members, train_and_save
from wel_jax.members.views import OWN, View, draw
from wel_jax.models.hub import Pretrained
from wel_jax.models.saved_head import SavedHead
from wel_jax.runtime import fingerprints
from wel_jax.runtime.leader import leader_only
from wel_jax.runtime.reuse import reused
from wel_jax.storage.group_entry import EncoderEntry, GroupEntry, HeadEntry, SavedEncoder
from wel_jax.storage.group_folder import FROZEN, HEAD_PROGRAM, GroupFolder
from wel_jax.storage.record import Settings
from wel_jax.storage.replacement import link_into

__all__ = ["EncoderGroup", "checkpoint_names", "load", "prepare", "settings", "train_together"]

log = logging.getLogger(__name__)


class _Job(NamedTuple):
    """All that training a group needs, checked and ready."""

    group: GroupPlan
    data: GroupData
    entry: GroupEntry
    start: Pretrained
    whole: TrainInputs
    """What a whole encoder trains on."""
    members_by_fold: list[list[Member]]
    """Without folds, one list."""
    missing: list[str]
    """The checkpoints that are absent or damaged."""
    head_program: SavedHead | None


def settings(group: GroupPlan, data: GroupData) -> Settings:
    """Return what saved members depend on beyond the config's values.

    That is the chosen encoder, with a checksum if it is in a folder, and a fingerprint of the loss,
    the optimiser, the head, the item weights and any view of the user's own. To take a fingerprint
    a function is run, so a faulty one is refused here.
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
        "train.loss": reused(
            "loss",
            (group.train.loss, answers),
            lambda: loss_fingerprint(group.train.loss, answers),
            keep=100,
        ),
        "train.optimiser": reused(
            "optimiser",
            (group.train.optimiser, group.train.clip, *group.changed_keys),
            lambda: optimisers.fingerprint(group.train, group.changed_keys),
            keep=100,
        ),
        "members.head": reused(
            "head", (group.head, data.digest), lambda: head_fingerprint(group, data.train), keep=100
        ),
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
    job = _plan_job(group, data, saved)
    if isinstance(job, Fitted):
        return lambda folder: job

    def train(folder: GroupFolder) -> Fitted:
        """Train and save the trunk and the members that the folder lacks."""
        _train([(job, folder)], Observer())
        if data.held_out is None:
            return Fitted(job.entry)
        out_of_fold = folder.on_its_host(_out_of_fold_logits, job, data.held_out, folder)
        folder.save_out_of_fold(job.entry.members, out_of_fold)
        return Fitted(job.entry, out_of_fold)

    return train


def train_together(
    groups: Sequence[tuple[GroupPlan, GroupData, GroupFolder]], observer: Observer
) -> list[GroupEntry]:
    """Train and save the members that groups of several runs lack, and return the groups' entries.

    Members that differ only in numbers train at the same time, in one program.
    """
    jobs = [(_plan_job(group, data, folder), folder) for group, data, folder in groups]
    _train([(job, folder) for job, folder in jobs if isinstance(job, _Job)], observer)
    return [job.entry for job, _ in jobs]


def checkpoint_names(group: GroupPlan, data: GroupData) -> list[str]:
    """Return a trained group's checkpoints: any encoder that members share, and each member."""
    members = [view.name for views in _views_by_fold(data) for view in views]
    if group.trunk:
        return [TRUNK, *members]
    return [FROZEN, *members] if group.adapter_rank else members


def _plan_job(group: GroupPlan, data: GroupData, saved: GroupFolder | None) -> _Job | Fitted:
    """Return what training a group needs, or its result if the folder `saved` has all of that."""
    views_by_fold = _views_by_fold(data)
    names = [view.name for views in views_by_fold for view in views]
    checkpoints = checkpoint_names(group, data)
    missing = saved.missing(checkpoints) if saved else checkpoints
    saved_model = saved.saved_encoder() if saved else None

    if saved and saved_model and not missing and _has_head(group, saved):
        out_of_fold = saved.saved_out_of_fold(names) if group.folds else None
        if not group.folds or out_of_fold is not None:
            used = TRUNK if names == [TRUNK] else f"{len(names)} members"
            log.info("Using the %s in %s.", used, saved.path)
            return Fitted(_entry(group, data, names, saved_model), out_of_fold)

    start = load_start(group, data.train, saved_model)
    check_layers(start.architecture, group)
    group = with_recipe(group, start.architecture)
    # In a sweep, groups with one key here get the very same inputs, and so can train together.
    shape = group.encoder.pooling, group.head, group.adapter_rank, group.train.precision
    key = (
        start.pinned or group.encoder.name,
        data.digest,
        group.text,
        group.train.also_weight,
        shape,
    )
    whole = reused(
        "inputs", key, lambda: for_whole_encoder(start, group, data.train, data.dev), keep=8
    )
    members = [make_members(views, group.seed, group.train, data.train) for views in views_by_fold]
    entry = _entry(group, data, names, SavedEncoder(start.architecture, start.pinned))
    hidden = start.architecture.hidden
    program = reused(
        "program", (whole.head, hidden), lambda: saved_program(group, whole.head, hidden)
    )
    job = _Job(group, data, entry, start, whole, members, missing, program)
    _dry_run(job)
    return job


@leader_only
def _has_head(group: GroupPlan, folder: GroupFolder) -> bool:
    """Tell whether a folder has all of a group's head, which for a user's own is a program too."""
    if isinstance(group.head, str):
        return True
    try:
        SavedHead.read(folder.path / HEAD_PROGRAM, remedy="")
    except WelError:
        return False
    return True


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


def _entry(
    group: GroupPlan, data: GroupData, members: Sequence[str], model: SavedEncoder
) -> GroupEntry:
    """Return what `ensemble.json` says of the group."""
    head = head_for(group, data.train)
    head_entry = None
    if head:
        head_entry = HeadEntry(
            name=group.head if isinstance(group.head, str) else "own",
            classes=len(data.train.classes),
            multi_label=data.train.multi_label,
            annotators=len(data.train.annotators or ()),
            crowd=list(head.crowd.annotators),
            weights=list(head.crowd.weights),
        )
    encoder = EncoderEntry(
        model,
        group.text,
        group.encoder.pooling,
        shares_trunk=group.trunk is not None,
        has_adapters=group.adapter_rank > 0,
        head=head_entry,
    )
    return GroupEntry(group.name, group.kind, tuple(members), encoder)


def _trunk_member(job: _Job) -> Member:
    """Return a group's shared trunk as a member to train, whose view is the soft labels."""
    assert job.group.trunk is not None
    (view,) = draw("soft", job.data.train, count=1, seed=job.group.seed)
    views = [view._replace(name=TRUNK)]
    return make_members(views, job.group.seed, job.group.trunk.train, job.data.train)[0]


def _dry_run(job: _Job) -> None:
    """Refuse an attention kernel or a user's optimiser that would fail on the real shapes."""
    group = job.group
    loop.training_encoder(job.whole, group.train, members=1)  # This tries the attention kernel.
    inputs = job.whole
    if group.trunk:
        loop.dry_run(job.whole, [_trunk_member(job)], group.trunk.train)
        inputs = without_trunk(job.whole, group.trunk.top_layers)
    members = [member for of_fold in job.members_by_fold for member in of_fold]
    loop.dry_run(inputs, members, group.train)


def _train(jobs: Sequence[tuple[_Job, GroupFolder]], observer: Observer) -> None:
    """Train and save what the jobs' folders lack: any trunks first, and then the members.

    A cohort is members that have the same inputs and the same plan but for its numbers.
    """
    for job, folder in jobs:
        _save_start(job, folder)
        if job.group.trunk:
            trunk = Trainee(_trunk_member(job), folder)
            train_and_save(job.whole, [trunk], job.group.trunk.train, observer)

    cohorts = defaultdict(list)
    for job, folder in jobs:
        trunk_and_top = job.group.trunk and (folder.stamp(TRUNK), job.group.trunk.top_layers)
        for fold in range(len(job.members_by_fold)):
            held_out = None if job.data.held_out is None else job.data.held_out[fold].tobytes()
            key = id(job.whole), trunk_and_top, held_out, common_plan(job.group.train)
            cohorts[key].append((job, folder, fold))
    for cohort in cohorts.values():
        trainees = [
            Trainee(member, folder)
            for job, folder, fold in cohort
            for member in job.members_by_fold[fold]
        ]
        first_job, first_folder, first_fold = cohort[0]
        inputs = _inputs_of_members(first_job, first_folder, first_fold)
        train_and_save(inputs, trainees, first_job.group.train, observer)


def _save_start(job: _Job, folder: GroupFolder) -> None:
    """Write what a group's members have in common, and delete any that are damaged."""
    start = job.start
    source = start.pinned or job.group.encoder.name
    tokenizer_json = reused("tokenizer", source, lambda: _untruncated(start.tokenizer))
    folder.save_encoder(SavedEncoder(start.architecture, start.pinned), tokenizer_json)
    folder.forget(job.missing)
    if FROZEN in job.missing:
        # A sweep's runs all link to the first one's copy.
        first_copy = reused("frozen", source, lambda: folder.path / FROZEN)
        folder.on_its_host(_save_frozen, start, first_copy, folder)
    if job.head_program:
        folder.write_bytes(HEAD_PROGRAM, job.head_program.program)


def _untruncated(tokenizer: Tokenizer) -> str:
    """Return a tokenizer as JSON, without the truncation that tokenising has set in it."""
    copy = Tokenizer.from_str(tokenizer.to_str())
    copy.no_truncation()
    return copy.to_str()


def _save_frozen(start: Pretrained, earlier_copy: Path, folder: GroupFolder) -> None:
    """Put the pretrained encoder into a group's folder, as links to any earlier copy."""
    if earlier_copy.exists():
        link_into(folder, FROZEN, earlier_copy)
    else:
        folder.save_member(FROZEN, start.params, notes={})


def _inputs_of_members(job: _Job, folder: GroupFolder, fold: int) -> TrainInputs:
    """Return what a group's members in one fold learn on: tokens, or the states of its trunk."""
    if job.data.held_out is not None:
        return tuned_on(job.whole, job.data.held_out[fold])
    if job.group.trunk is None:
        return job.whole
    layers = job.group.trunk.top_layers
    key = folder.stamp(TRUNK), layers, job.data.digest, job.group.text, job.whole.encoder
    return reused(
        "states", key, lambda: for_top(job.whole, folder.load_member(TRUNK), layers), keep=1
    )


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
