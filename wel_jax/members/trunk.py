"""The shared trunk: one encoder trained on the soft labels, whose top each member then retrains."""

from wel_jax.annotations import Annotations
from wel_jax.config.groups import TRUNK, TrunkPlan
from wel_jax.members.inputs import TrainInputs, for_top
from wel_jax.members.loop import Member
from wel_jax.members.saving import make_members, train_and_save
from wel_jax.members.views import draw
from wel_jax.storage.group_folder import GroupFolder


def trunk_member(plan: TrunkPlan, seed: int, train: Annotations) -> Member:
    """Return the shared trunk as a `Member` to train, whose view is the soft labels of `train`."""
    (view,) = draw("soft", train, count=1, seed=seed)
    (member,) = make_members([view._replace(name=TRUNK)], seed, plan.train, train)
    return member


def train_trunk(
    folder: GroupFolder, plan: TrunkPlan, member: Member, whole: TrainInputs
) -> TrainInputs:
    """Train the shared encoder unless it is saved, and return the inputs for its members.

    Each member retrains only its top layers, so the inputs hold the states of the layers below.

    Args:
        folder: The group's folder.
        plan: How the trunk is trained, and where it ends.
        member: The `trunk_member`.
        whole: What a whole encoder trains on.
    """
    train_and_save(folder, whole, [member], plan.train)
    return for_top(whole, folder.load_member(TRUNK), plan.top_layers)
