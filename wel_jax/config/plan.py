"""The plan: a config as typed, checked values. `configs/base.py` says what each key means."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from wel_jax.config.constraints import (
    Constraint,
    Count,
    Function,
    Index,
    NonNegative,
    Positive,
    Rate,
    Seed,
    Share,
    build,
)
from wel_jax.config.groups import GroupPlan, make_groups
from wel_jax.config.own_parts import Part, checked_params
from wel_jax.config.values import Values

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
    people: Literal["", "shared", "per-file"]
    machine: tuple[str, ...]
    confidence: tuple[str, ...]
    encoding: str
    seed: Seed
    dev_share: Positive
    test_share: Share
    unseen_share: Share
    draw: Literal["stable", "stratified"]
    join_near_duplicates: bool


@dataclass(frozen=True)
class MachinesPlan:
    """How machines' labels are learned from."""

    teach: bool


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

    method: Literal["calibrated", "search", "average"]
    calibrate: bool
    shrink: NonNegative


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
    """The classes to catch and how, and the most error among the items that are accepted."""

    label: str
    recall: Rate
    precision: Rate
    at: Rate
    error: Share
    confidence: Annotated[
        float, Constraint(lambda x: x == 0 or 0.5 <= x < 1, "from 0.5 to below 1, or 0 for none")
    ]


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

    values: Values = field(compare=False)
    """The config's values, of which the other fields are made."""
    seed: Seed
    require_accelerator: bool
    cpu_minutes: float
    examples: tuple[str, ...]
    data: DataPlan
    groups: tuple[GroupPlan, ...]
    """The main group first, and the linear one last."""
    machines: MachinesPlan
    loss: dict[str, NonNegative]
    terms: dict[str, Function]
    metrics: dict[str, object]
    """By name, a user's function, or whether to report the built-in metric."""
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
    def of(cls, values: Values) -> "Plan":
        """Check each of a config's values, and return their plan.

        Whether they make sense together depends on the command: see `config/validation.py`.
        """
        values = dict(sorted(values.items()))
        if values["data.files"]:  # A dataset's config also serves for other data of its kind.
            values["data.name"] = ""
        params = checked_params(values)
        for key, value in values.items():
            if isinstance(value, Part):
                values[key] = value.taking(params)
        search = build(SearchPlan, values, "search.", seed=values["seed"])
        return build(cls, values, "", values=values, groups=make_groups(values), search=search)

    def changed(self, changes: Values) -> "Plan":
        """Return the plan with other values for some dotted keys."""
        return Plan.of({**self.values, **changes})

    def seeded(self, seed: int) -> "Plan":
        """Return the plan with another seed."""
        return self.changed({"seed": seed})
