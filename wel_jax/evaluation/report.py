"""A run's report: its scores beside those of its rivals, and how it was made."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypedDict

from wel_jax.evaluation.acceptance import Accepted
from wel_jax.evaluation.decisions import ClassScores, Referral
from wel_jax.evaluation.scores import Intervals, Scores
from wel_jax.evaluation.thresholds import Caught
from wel_jax.runtime.files import FORMAT

Results: TypeAlias = dict[str, dict[str, Scores]]
"""Scores by method and split."""


class TaskScore(TypedDict):
    """The score on one task of the 2025 shared task."""

    score: float
    interval: list[float]


class PeopleFacts(TypedDict):
    """What a report says of the annotator model."""

    known: int
    """How many annotators it knows by their judgements or their profiles."""
    unknown: int
    """How many are only in dev or test, and get the crowd's prediction."""
    shrink: float | dict[str, float | None] | None
    """How firmly each is held to the crowd. None where knowing them did not help on dev."""
    heads: bool
    """Whether members with heads of their own predict each annotator too."""


@dataclasses.dataclass(frozen=True)
class Report:
    """The content of `report.json`, which `docs/training.md` explains."""

    config: Mapping[str, Any]
    """Every value, in nested sections."""
    parts: Mapping[str, str]
    """By key, the name of each of the user's functions, and a hash of its code."""
    versions: dict[str, str]
    encoder: str
    pretrained: dict[str, str]
    """By group, the name and the commit of the encoder that it started from."""
    devices: str
    classes: Sequence[str]
    multi_label: bool
    also: dict[str, Sequence[str]]
    items: dict[str, int]
    """By split."""
    ties: dict[str, int]
    members: Sequence[str]
    weights: list[float]
    readout: Mapping[str, object]
    loss: float
    """The joint loss on dev."""
    results: Results
    intervals: dict[str, dict[str, Intervals]]
    """By method, for the last split alone."""
    paired: dict[str, dict[str, Intervals]]
    """By rival, those of the model's score less the rival's."""
    tasks: dict[str, dict[str, TaskScore]]
    """By split, Tasks A and B. It is empty where the annotators are not named."""
    threshold: Mapping[str, Any] | None
    """The `label` and the `at` of a model of one label."""
    thresholds: dict[str, float]
    threshold_choices: dict[str, list[Caught]]
    """By label, what some thresholds would catch on dev."""
    caught: dict[str, dict[str, Caught]]
    """By split and label, what the thresholds in use catch."""
    acceptance: Mapping[str, float] | None
    """The `at`, the `error` and the `confidence` of any rule that accepts predictions."""
    accepted: dict[str, Accepted]
    """By split, what that rule accepts."""
    unfamiliar: dict[str, float]
    """By split, the share of the items that are unlike those that it learned from."""
    per_class: dict[str, dict[str, ClassScores]]
    referrals: dict[str, list[Referral]]
    leaks: dict[str, dict[str, int]]
    annotators: PeopleFacts | None
    machine_only: int = 0
    """How many further items it learned from machines' labels alone."""
    seconds: float = 0.0
    """How long all commands that finished in the run's folder took."""

    @property
    def last_split(self) -> str:
        """The split that the run is judged on: `test`, or `dev` where there is none."""
        return list(self.per_class)[-1]

    def as_json(self) -> dict[str, object]:
        """Return the content of the file."""
        return {"format": FORMAT, **vars(self)}
