"""The plan: a config as typed, checked values. `configs/base.py` says what each key means."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from wel_jax.config.constraints import Constraint, build
from wel_jax.config.keys import GROUP_SECTIONS, Keys
from wel_jax.errors import WelError

MAIN, LINEAR = "encoder", "linear"
"""The names of the config's own group of members, and of the linear one."""
MEMBERS = 10
"""How many members a `members.count` of 0 stands for, unless the trunk is left alone."""

Precision = Literal["auto", "float32", "bfloat16"]
Count = Annotated[int, Constraint(lambda x: x >= 1 and x == int(x), "a whole number from 1 up")]
Index = Annotated[int, Constraint(lambda x: x >= 0 and x == int(x), "a whole number from 0 up")]
Seed = Annotated[int, Constraint(lambda x: 0 <= x < 2**31, "from 0 to 2147483647")]
Positive = Annotated[float, Constraint(lambda x: x > 0, "above 0")]
NonNegative = Annotated[float, Constraint(lambda x: x >= 0, "a number from 0 up")]
Share = Annotated[float, Constraint(lambda x: 0 <= x < 1, "from 0 to below 1")]
Rate = Annotated[float, Constraint(lambda x: 0 <= x <= 1, "from 0 to 1")]
Function = Callable[..., Any]
ViewPart = Literal["random", "topann", "soft"] | Function
Searcher = Literal["sep_cma_es", "cma_es", "snes", "pso", "de", "scipy", "optuna", "greedy"]


@dataclass(frozen=True)
class DataPlan:
    """Which annotations to read, how, and how to split them."""

    name: Literal[
        "",
        "armis",
        "convabuse",
        "hsbrexit",
        "mdagreement",
        "csc",
        "mp",
        "paraphrase",
        "varierrnli",
        "demo",
    ]
    files: tuple[str, ...]
    dev: tuple[str, ...]
    test: tuple[str, ...]
    text: tuple[str, ...]
    item: tuple[str, ...]
    annotator: str
    label: tuple[str, ...]
    counts: tuple[str, ...]
    multi_label: bool
    empty: Literal["", "nothing", "missing"]
    also: tuple[str, ...]
    split: str
    group: str
    exclude: tuple[str, ...]
    drop: tuple[str, ...]
    merge: tuple[str, ...]
    order: tuple[str, ...]
    repeats: Literal["keep", "first", "last"]
    encoding: str
    seed: Seed
    dev_share: Positive
    test_share: Share
    draw: Literal["stable", "stratified"]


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
    learning_rate: Positive
    weight_decay: NonNegative


@dataclass(frozen=True)
class TrainPlan:
    """Fine-tuning."""

    epochs: Count
    batch_size: Count
    learning_rate: Positive
    weight_decay: NonNegative
    warmup: NonNegative
    clip: Positive
    dropout: Share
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


@dataclass(frozen=True)
class SearchPlan:
    """The search for the members' weights."""

    seed: int
    optimiser: Searcher | Function
    population: Annotated[int, Constraint(lambda x: x >= 4, "at least 4")]
    generations: Count
    seeds: Count
    prune: Share
    weights: tuple[NonNegative, ...]


@dataclass(frozen=True)
class ReadoutPlan:
    """How the members' distributions become the ensemble's."""

    method: Literal["auto", "search", "calibrated", "average"]
    calibrate: bool
    shrink: NonNegative
    search: bool


@dataclass(frozen=True)
class AnnotatorsPlan:
    """The annotator model, and what it may know of them."""

    model: bool
    shrink: NonNegative
    profiles: str
    traits: tuple[str, ...]


@dataclass(frozen=True)
class SweepPlan:
    """The settings of the joint loss that `wel sweep` tries."""

    grid: dict[str, tuple[NonNegative, ...]]
    sample: Index
    sizes: tuple[Count, ...]
    subsets: Count
    select: str
    plots: bool


@dataclass(frozen=True)
class ThresholdPlan:
    """The classes to catch, and the recall or the precision to reach, or the threshold itself."""

    label: str
    recall: Rate
    precision: Rate
    at: Rate


@dataclass(frozen=True)
class StudyPlan:
    """`wel study`."""

    seeds: Count


@dataclass(frozen=True)
class TunePlan:
    """The ranges and the values that `wel tune` tries."""

    target: Literal["encoder", "members"]
    trials: Count
    learning_rate: tuple[Positive, ...]
    epochs: tuple[Count, ...]
    batch_size: tuple[Count, ...]
    warmup: tuple[NonNegative, ...]
    member_rates: tuple[Positive, ...]
    member_decays: tuple[NonNegative, ...]
    member_seeds: Count


@dataclass(frozen=True)
class BaselinesPlan:
    """The grid of `wel baselines`."""

    full: bool
    features: tuple[str, ...]
    learners: tuple[str, ...]
    vectors: dict[str, str]
    encoder: str
    language: str
    combine: Literal["sum", "mean"]
    splits: Count
    jobs: int


@dataclass(frozen=True)
class HostsPlan:
    """The processes of a run on several hosts."""

    coordinator: str
    count: Count
    index: Index
    timeout: Positive


@dataclass(frozen=True)
class Plan:
    """All that a command is asked to do."""

    keys: Keys
    """What it was made from."""
    seed: Seed
    require_accelerator: bool
    cpu_minutes: float
    examples: tuple[str, ...]
    data: DataPlan
    groups: tuple[GroupPlan, ...]
    """The main group first, and the linear one last."""
    loss: dict[str, NonNegative]
    terms: dict[str, Function]
    search: SearchPlan
    readout: ReadoutPlan
    annotators: AnnotatorsPlan
    sweep: SweepPlan
    threshold: ThresholdPlan
    study: StudyPlan
    tune: TunePlan
    baselines: BaselinesPlan
    hosts: HostsPlan

    @classmethod
    def of(cls, keys: Keys) -> "Plan":
        """Check a config's keys, before any work is done."""
        values = keys.values
        search = build(SearchPlan, values, "search.", seed=values["seed"])
        plan = build(cls, values, keys=keys, groups=_groups(keys, search), search=search)
        if not any(plan.loss.values()):
            raise WelError("every coefficient is 0. Set one above 0, such as --config.loss.ce=1.")
        if plan.threshold.recall and plan.threshold.precision:
            raise WelError("one threshold cannot fix both recall and precision. Set one to 0.")
        if plan.threshold.at and (plan.threshold.recall or plan.threshold.precision):
            raise WelError("threshold.at leaves no recall or precision to reach. Set one to 0.")
        people = plan.annotators
        if not people.model and (people.profiles or people.traits or people.shrink):
            raise WelError(
                "profiles, traits and annotators.shrink are for the annotator model, and"
                " annotators.model is off. Leave them out, or turn it on."
            )
        return plan

    def changed(self, values: Mapping[str, Any]) -> "Plan":
        """The plan with other values for some dotted keys."""
        return Plan.of(replace(self.keys, values={**self.keys.values, **values}))

    def seeded(self, seed: int) -> "Plan":
        """The plan with another seed. Its functions are the same, so nothing is compiled again."""
        keys = self.changed({"seed": seed}).keys
        groups = tuple(replace(group, seed=seed) for group in self.groups)
        search = replace(self.search, seed=seed)
        return replace(self, keys=keys, seed=seed, groups=groups, search=search)


def _groups(keys: Keys, search: SearchPlan) -> tuple[GroupPlan, ...]:
    """Each group has the main one's sections, with its own changes."""
    values, differing = keys.values, keys.differing()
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
        asked = len(search.weights) >= MEMBERS or any(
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
