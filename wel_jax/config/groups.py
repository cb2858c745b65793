"""The specification of each group of members, and how a config's values make them."""

import re
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, NamedTuple

from wel_jax.config.constraints import (
    Auto,
    Constraint,
    Count,
    Function,
    Index,
    NonNegative,
    Positive,
    Share,
    build,
)
from wel_jax.config.own_parts import knows_annotators
from wel_jax.config.values import GROUP_SECTIONS, Values, changed_keys
from wel_jax.errors import WelError

MAIN, LINEAR = "encoder", "linear"
"""The names of the config's own group of members, and of the linear one."""
TAUGHT, TAUGHT_LINEAR = "machine_taught", "machine_taught_linear"
"""The names of the groups that learn from the items which only machines labelled."""
TRUNK = "trunk"
"""The name of an encoder that learns the soft labels, alone or under members who share it."""
AUTO_KIND = "auto"
"""It means `encoder`, unless the data turns out to be small: see `pipeline/few_items.py`."""
PAPERS_COUNT = 10
"""How many members the paper has."""

TOP_LAYER_KEYS = (
    "members.layers",
    "members.epochs",
    "members.learning_rate",
    "members.weight_decay",
)
RESOURCE_KEYS = ("train.accumulate", "train.remat", "train.attention", "train.checkpoint_minutes")
"""These change the memory and the time that fine-tuning takes, and not what it learns."""
_HEAD_KEYS = ("members.kind", "members.folds", "train.item_weights")
_KEYS_OF_KIND = {
    "linear": _HEAD_KEYS,
    "frozen": (*_HEAD_KEYS, "text.", "encoder.name", "train.precision"),
}
"""For each kind that fits only a logistic regression, the keys or whole sections that it uses."""

Folds = Annotated[int, Constraint(lambda folds: folds == 0 or folds >= 2, "0, or from 2 up")]
Precision = Literal["auto", "float32", "bfloat16", "float16"]
HeadPart = Literal["crowd", "per_annotator", "annotator_embedding"] | Function
ViewPart = Literal["random", "topann", "soft"] | Function


@dataclass(frozen=True)
class TextPlan:
    """How an item's fields become a model's input. It is saved with the members."""

    clean: Literal["none", "ascii", "arabic", "letters"] = "none"
    join: Literal["auto", "concat", "last"] = "auto"
    max_length: Annotated[int, Constraint(lambda length: length >= 8, "at least 8")] = 128
    windows: Count = 1


@dataclass(frozen=True)
class EncoderPlan:
    """The pretrained model."""

    name: str
    pooling: Literal["cls", "mean"]


@dataclass(frozen=True)
class TrainPlan:
    """How an encoder, or its top layers, is fine-tuned."""

    epochs: Count
    patience: Index
    select: Literal["ce", "calibrated_ce", "md", "f1", "macro_f1"]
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
    checkpoint_minutes: Positive


@dataclass(frozen=True)
class _MembersSection:
    """The config's `members` keys, before they are made into a specification."""

    kind: str
    count: Index
    view: ViewPart
    folds: Folds
    head: HeadPart
    trunk: Literal["independent", "shared", "adapters"]
    rank: Count
    layers: Count
    epochs: Count
    learning_rate: Positive | Auto
    weight_decay: NonNegative


class ViewPlan(NamedTuple):
    """Some members that have the same kind of view of the labels."""

    view: ViewPart
    members: int
    name: str = ""
    """What a lone member is called. Otherwise they are numbered after the view."""


class TrunkPlan(NamedTuple):
    """A first stage: one encoder on the soft labels, of which each member retrains the top."""

    train: TrainPlan
    top_layers: int


@dataclass(frozen=True)
class GroupPlan:
    """The specification of a group: members of one model, with the same input and training."""

    name: str
    seed: int
    kind: str
    """Its trainer's file in `members/kinds`."""
    text: TextPlan
    encoder: EncoderPlan
    views: tuple[ViewPlan, ...]
    """The labels that its members learn from. A kind that fits one head has none."""
    folds: int
    """With 2 or more, each member is trained once per fold, on train and dev less that fold."""
    train: TrainPlan
    """How the members are trained."""
    trunk: TrunkPlan | None
    """Without one, fine-tuned members train all of their parameters."""
    head: HeadPart
    adapter_rank: int
    """Above 0, the encoder stays frozen, and each member trains changes of this rank to it."""
    values: Values = field(compare=False)
    """The keys that it uses, with its own values."""

    @property
    def prefix(self) -> str:
        """The start of its keys in a config: `groups.NAME.`, or "" for the main group."""
        return "" if self.name == MAIN else f"groups.{self.name}."

    @property
    def is_taught_by_machines(self) -> bool:
        """Whether it learns from the items that only machines labelled, and not from people."""
        return self.name in (TAUGHT, TAUGHT_LINEAR)

    @property
    def knows_annotators(self) -> bool:
        """Whether its members have a head that predicts each annotator's own label."""
        return self.kind == "encoder" and knows_annotators(self.head)

    def trunk_alone(self) -> "GroupPlan":
        """Return the group that trains only this one's shared trunk."""
        assert self.trunk is not None
        views = (ViewPlan("soft", members=1, name=TRUNK),)
        return replace(self, views=views, train=self.trunk.train, trunk=None)

    @property
    def splits_to_learn(self) -> tuple[str, ...]:
        """The splits that it trains on. With folds, dev is one of them."""
        return ("train", "dev") if self.folds else ("train",)

    @property
    def most_members(self) -> int:
        """How many members it has at most. TopAnn gives fewer if there are too few annotators.

        A member counts once for each fold. A kind that has no views has one member.
        """
        members = sum(view.members for view in self.views)
        return members * max(self.folds, 1) or 1

    @property
    def changed_keys(self) -> list[str]:
        """The keys that it uses whose values are not those of `configs/base.py`."""
        return changed_keys(self.values, GROUP_SECTIONS)


def make_groups(values: Values) -> tuple[GroupPlan, ...]:
    """Return the groups of a config: the main one, then the named ones, and the linear one last."""
    seed = values["seed"]
    groups = [_make_group(MAIN, seed, group_values(values, MAIN), prefix="")]
    for name in group_names(values):
        if values.get(f"groups.{name}.members.count") != 0:
            groups.append(_make_group(name, seed, group_values(values, name), f"groups.{name}."))
    if values["linear"]:
        linear_values = {**group_values(values, MAIN), "members.kind": LINEAR}
        groups.append(_make_group(LINEAR, seed, linear_values, prefix=""))
    return tuple(groups)


def taught_groups(values: Values) -> tuple[GroupPlan, ...]:
    """Return the groups that machines teach: one like the main group, and any linear one."""
    lone_member = {
        **group_values(values, MAIN),
        "members.count": 0,
        "members.folds": 0,
        "members.head": "crowd",
        "members.trunk": "shared",
        "train.item_weights": "equal",
    }
    groups = [_make_group(TAUGHT, values["seed"], lone_member, prefix="")]
    if values["linear"] and groups[0].kind != LINEAR:
        linear_values = {**lone_member, "members.kind": LINEAR}
        groups.append(_make_group(TAUGHT_LINEAR, values["seed"], linear_values, prefix=""))
    return tuple(groups)


def group_names(values: Values) -> list[str]:
    """Return the names under `config.groups`, and refuse any that cannot name a folder."""
    names = sorted({key.split(".")[1] for key in values if key.startswith("groups.")})
    for name in names:
        if name in (MAIN, LINEAR, TAUGHT, TAUGHT_LINEAR) or not re.fullmatch(
            "[a-z][a-z0-9_]*", name
        ):
            raise WelError(
                f'"{name}" cannot name a group. Use lower-case letters, digits and _, and neither'
                f' "{MAIN}" nor "{LINEAR}".'
            )
    return names


def group_values(values: Values, name: str) -> Values:
    """Return a group's values for the sections `text`, `encoder`, `members` and `train`.

    Each is the config's own value, unless `groups.NAME` changes it. The keys have no such prefix.
    """
    keys = [key for key in values if key.startswith(GROUP_SECTIONS)]
    return {key: values.get(f"groups.{name}.{key}", values[key]) for key in keys}


def _make_group(name: str, seed: int, values: Values, prefix: str) -> GroupPlan:
    """Check a group's values, and return its specification.

    Args:
        name: The group's name.
        seed: The run's seed.
        values: Its values for the sections `text`, `encoder`, `members` and `train`.
        prefix: What an error message puts before a key, such as `groups.big.`.
    """
    if values["members.kind"] == AUTO_KIND:
        values = {**values, "members.kind": "encoder"}
    named_values = {prefix + key: value for key, value in values.items()}
    members = build(_MembersSection, named_values, f"{prefix}members.")
    train = build(TrainPlan, named_values, f"{prefix}train.")
    used = {key: value for key, value in values.items() if _is_used(key, members)}
    # With a `members.count` of 0 there is one encoder, on the soft labels, or one for each fold.
    # A head that knows the annotators learns from all of their judgements.
    view = "soft" if knows_annotators(members.head) else members.view
    views: tuple[ViewPlan, ...] = (ViewPlan(view, members.count),)
    trunk = None
    if members.kind != "encoder":
        views = ()
    elif not members.count and members.folds:
        views = (ViewPlan("soft", members=1),)
        used |= {"members.view": "soft", "members.trunk": "independent"}
    elif not members.count:
        views = (ViewPlan("soft", members=1, name=TRUNK),)
    elif members.trunk == "shared":
        # The `train` section is then the trunk's, and the `members` section has the members' own.
        trunk = TrunkPlan(train, members.layers)
        train = replace(
            train,
            epochs=members.epochs,
            learning_rate=members.learning_rate,
            weight_decay=members.weight_decay,
        )
    text = build(TextPlan, named_values, f"{prefix}text.")
    encoder = build(EncoderPlan, named_values, f"{prefix}encoder.")
    return GroupPlan(
        name=name,
        seed=seed,
        kind=members.kind,
        text=text,
        encoder=encoder,
        views=views,
        folds=members.folds,
        train=train,
        trunk=trunk,
        head=members.head,
        adapter_rank=members.rank if members.trunk == "adapters" else 0,
        values=used,
    )


def is_used_by_frozen(key: str) -> bool:
    """Return whether a key of a group's sections has any effect on a frozen encoder."""
    return key.startswith(_KEYS_OF_KIND["frozen"])


def _is_used(key: str, members: _MembersSection) -> bool:
    """Return whether a key of a group's sections has any effect on members such as these."""
    if members.kind in _KEYS_OF_KIND:
        is_its_one_member = key == "members.count" and members.count <= 1
        return is_its_one_member or key.startswith(_KEYS_OF_KIND[members.kind])
    if key in TOP_LAYER_KEYS:
        return members.count > 0 and members.trunk == "shared"
    if key == "members.rank":
        return members.trunk == "adapters"
    if key == "members.view":
        return members.count > 0 and not knows_annotators(members.head)
    return True
