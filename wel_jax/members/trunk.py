"""The shared trunk: one encoder trained on the soft labels, whose top each member then retrains."""

import dataclasses

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.config.groups import GroupPlan, TrainPlan, ViewPart
from wel_jax.errors import WelError
from wel_jax.members.inputs import TrainInputs, for_top
from wel_jax.members.item_weights import weigh
from wel_jax.members.loop import Member
from wel_jax.members.saving import PROGRESS, train_and_save
from wel_jax.members.views import View, draw
from wel_jax.runtime import checkpoint, hosts
from wel_jax.runtime.workdir import Workdir

TRUNK = "trunk"


def members_on(
    view: ViewPart, count: int, seed: int, plan: TrainPlan, train: Annotations
) -> list[Member]:
    """Members with a view, the plan's item weights and its rates."""
    weights, rates = weigh(plan, train), (float(plan.learning_rate), plan.weight_decay)
    return [Member(x.weighted(weights), seed, *rates) for x in draw(view, train, count, seed)]


def without(member: Member, fold: int, held: np.ndarray) -> Member:
    """The member's sibling that does not see the `held` items."""
    view = member.view
    if not (kept := ~held[view.items]).any():
        raise WelError(f"all items of {view.name} are in one fold. Pass --config.members.folds=0.")
    weights = None if view.weights is None else view.weights[kept] / view.weights[kept].mean()
    names = f"{view.name}-fold{fold}", (*view.stream, fold + 1)
    return member._replace(view=View(*names, view.items[kept], view.labels[kept], weights))


def trunk_member(plan: GroupPlan, train: Annotations) -> Member:
    """The trunk, as the member that it is trained as."""
    (member,) = members_on("soft", 1, plan.seed, plan.train, train)
    return member._replace(view=member.view._replace(name=TRUNK))


def training_of_members(plan: GroupPlan) -> TrainPlan:
    """How the members train: as whole encoders do, or on a shared trunk by their own keys."""
    keys = ("epochs", "learning_rate", "weight_decay") * (plan.members.trunk == "shared")
    return dataclasses.replace(plan.train, **{key: getattr(plan.members, key) for key in keys})


def train_trunk(workdir: Workdir, plan: GroupPlan, whole: TrainInputs, train: Annotations) -> None:
    """Train the trunk unless it is saved."""
    hosts.on_leader(_drop_if_damaged, workdir)
    train_and_save(workdir, whole, [trunk_member(plan, train)], plan.train)


def above_trunk(workdir: Workdir, plan: GroupPlan, whole: TrainInputs) -> TrainInputs:
    """What the members above the saved trunk train on."""
    trained = hosts.on_leader(checkpoint.load, workdir.path / TRUNK)
    return for_top(whole, trained, plan.members.layers)


def _drop_if_damaged(workdir: Workdir) -> None:
    # Members fit only the trunk that they were trained on, so they go with it.
    if not checkpoint.is_sound(workdir.path / TRUNK):
        members = [x for x in workdir.written() if "." not in x and not x.startswith(PROGRESS)]
        workdir.remove(sorted(members, key=TRUNK.__eq__))
