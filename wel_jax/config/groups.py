"""The groups of members in a plan: each one's sections, and which groups a config's keys make."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from wel_jax.config.constraints import (
    Constraint,
    Count,
    Function,
    Index,
    NonNegative,
    Positive,
    Share,
    build,
)
from wel_jax.config.keys import GROUP_SECTIONS, Keys
from wel_jax.errors import WelError

MAIN, LINEAR = "encoder", "linear"
"""The names of the config's own group of members, and of the linear one."""
MEMBERS = 10
"""How many members a `members.count` of 0 stands for, unless the trunk is left alone."""

Auto = Literal["auto"]
"""A number that follows the encoder. `members/recipes.py` fills it in."""
Precision = Literal["auto", "float32", "bfloat16"]
ViewPart = Literal["random", "topann", "soft"] | Function


@dataclass(frozen=True)
class TextPlan:
    """How an item's fields become a model's input. It is saved with the members."""

    clean: Literal["none", "ascii", "arabic", "letters"] = "none"
    join: Literal["auto", "concat", "last"] = "auto"
    max_length: Annotated[int, Constraint(lambda x: x >= 8, "at least 8")] = 128
    windows: Count = 1


@dataclass(frozen=True)
class EncoderPlan:
    """The pretrained model."""

    name: str
    pooling: Literal["cls", "mean"]


@dataclass(frozen=True)
class MembersPlan:
    """How many members there are, and how they differ. The last four are for a shared trunk."""

    kind: str
    count: Index
    view: ViewPart
    folds: Annotated[int, Constraint(lambda x: x == 0 or x >= 2, "0, or from 2 up")]
    trunk: Literal["independent", "shared"]
    layers: Count
    epochs: Count
    learning_rate: Positive | Auto
    weight_decay: NonNegative


@dataclass(frozen=True)
class TrainPlan:
    """Fine-tuning."""

    epochs: Count
    batch_size: Count
    learning_rate: Positive | Auto
    weight_decay: NonNegative
    warmup: NonNegative
    clip: Positive
    dropout: Share | Auto
    loss: Function
    optimiser: Literal["adamw"] | Function
    item_weights: Literal["equal", "annohard", "annosoft"] | Function
    also_weight: tuple[Positive, ...]
    precision: Precision
    attention: Literal["auto", "plain", "fused"]
    accumulate: Count
    remat: bool


@dataclass(frozen=True)
class GroupPlan:
    """A group: members of one kind, with the same input and training."""

    name: str
    seed: int
    views: tuple[tuple[ViewPart, int], ...]
    """Each view, and how many members have it. With none, the trunk is the one member."""
    chosen: frozenset[str]
    """The keys of its sections that the user gave other values than their defaults."""
    text: TextPlan
    encoder: EncoderPlan
    members: MembersPlan
    train: TrainPlan


def line_up(keys: Keys, weights: Sequence[float]) -> tuple[GroupPlan, ...]:
    """The groups. A shipped config's choice of them gives way to the user's keys.

    A group that it leaves out comes back if a key of that group is set. Its folds go if there is
    a shared trunk, and they and its frozen group if `search.weights` has none for them.
    """
    values, chosen = dict(keys.values), keys.given.union(keys.differing())
    for name in {key.split(".")[1] for key in chosen if key.startswith("groups.")}:
        if (count := f"groups.{name}.members.count") not in chosen and values.get(count) == 0:
            del values[count]
    unfolded = values | ({} if "members.folds" in chosen else {"members.folds": 0})
    shared = any(key.endswith("members.trunk") and values[key] == "shared" for key in values)
    line_ups = [unfolded if shared else values, unfolded]
    if not any(key.startswith("groups.frozen.") for key in chosen):
        line_ups.append(unfolded | {"groups.frozen.members.count": 0})
    found = [_groups(keys, own, weights) for own in line_ups[: None if weights else 1]]
    return next((x for x in found if most_members(x) == len(weights)), found[0])


def most_members(groups: Sequence[GroupPlan]) -> int:
    """How many members these groups have, if the data has enough annotators for every view."""
    each = (
        sum(n for _, n in x.views) * (x.members.folds or 1) * (x.members.kind == "encoder")
        for x in groups
    )
    return sum(count or 1 for count in each)


def _groups(
    keys: Keys, values: Mapping[str, Any], weights: Sequence[float]
) -> tuple[GroupPlan, ...]:
    """Each group has the main one's sections, with its own changes."""
    differing = keys.differing()
    main = {key: value for key, value in values.items() if key.startswith(GROUP_SECTIONS)}
    kinds = {value for key, value in values.items() if key.endswith("members.kind")}

    def group(name: str, prefix: str, changes: Mapping[str, Any]) -> GroupPlan:
        own = {prefix + key: value for key, value in main.items()} | dict(changes)
        chosen = frozenset(
            k for k in main if (prefix + k if prefix + k in values else k) in differing
        )
        given = {"name": name, "seed": values["seed"], "views": (), "chosen": chosen}
        plan = build(GroupPlan, own, prefix, **given)
        members = replace(plan.members, count=plan.members.count or MEMBERS)
        # Someone who sets a key of the members, or gives them weights, means to have some.
        asked = len(weights) >= MEMBERS or any(
            own[prefix + key] != keys.defaults[key] or keys.given & {key, prefix + key}
            for key in main
            if key.startswith("members.") and key not in ("members.count", "members.folds")
        )
        alone = not (plan.members.count or asked) and members.trunk == "shared"
        if members.kind == "frozen":
            # The main group's keys are also those of any group that fine-tunes.
            inherited = not prefix and "encoder" in kinds
            changed = {x: own[prefix + x] for x in main if prefix + x in differing}
            _check_frozen(prefix, {} if inherited else changed)
        elif members.folds and members.kind == "encoder" and members.trunk == "shared":
            if not alone:
                raise WelError(
                    f"{prefix}members.folds needs whole encoders, and these members share a trunk."
                    f" Pass --config.{prefix}members.trunk=independent, or leave out the folds."
                )
            members, alone = replace(members, count=1, view="soft", trunk="independent"), False
        return replace(plan, members=members, views=((members.view, members.count),) * (not alone))

    groups = [group(MAIN, "", {})]
    for name in sorted({key.split(".")[1] for key in values if key.startswith("groups.")}):
        if name in (MAIN, LINEAR) or not re.fullmatch("[a-z][a-z0-9_]*", name):
            raise WelError(
                f'"{name}" cannot name a group. Use lower-case letters, digits and _, and neither'
                f' "{MAIN}" nor "{LINEAR}".'
            )
        if values.get(f"groups.{name}.members.count") != 0:
            groups.append(group(name, f"groups.{name}.", values))
    return (*groups, *[group(LINEAR, "", {"members.kind": LINEAR})] * bool(values["linear"]))


def _check_frozen(prefix: str, changed: Mapping[str, Any]) -> None:
    used: tuple[str, ...] = ("text.", "encoder.name", "members.kind", "members.folds")
    used += ("train.item_weights", "train.precision")
    for key, value in changed.items():
        if not key.startswith(used) and (key, value) != ("members.count", 1):
            raise WelError(f"{prefix}{key} is for fine-tuning, not a frozen encoder. Leave it out.")
