"""`ensemble.json`: all that a saved model is, besides its members' arrays."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wel_jax.config.groups import MAIN
from wel_jax.ensemble.readout import Readout
from wel_jax.errors import WelError
from wel_jax.members.kinds import Entry
from wel_jax.runtime.files import FORMAT, read_versioned

MANIFEST = "ensemble.json"

_REMEDY = "Run the training command again, without --overwrite: it rewrites it and trains nothing."


class Threshold(NamedTuple):
    """Say `label` whenever its probability is at least `at`.

    A label such as `4,5` is several classes, whose probabilities add up. The likeliest is said.
    """

    label: str
    at: float


def covered(label: str, classes: Sequence[str]) -> np.ndarray:
    """[classes]: whether a threshold's label is, or lists, each."""
    names = [label] if label in classes else label.split(",")
    return np.isin(np.arange(len(classes)), [classes.index(name) for name in names])


@dataclasses.dataclass(frozen=True, eq=False)
class Manifest:
    """A model's classes, its groups of members, and how their outputs become a prediction."""

    classes: tuple[str, ...]
    values: tuple[float, ...] | None
    fields: tuple[str, ...]
    groups: tuple[Entry, ...]
    readout: Readout
    prior: np.ndarray
    """The mean distribution of train."""
    thresholds: tuple[Threshold, ...] = ()
    """At most one, or for multi-label data at most one for each class."""

    @property
    def multi_label(self) -> bool:
        """Whether it asks yes or no of each class."""
        return self.prior.ndim == 2

    def decide(self, probs: np.ndarray) -> np.ndarray:
        """The labels for some distributions: the likeliest answers, or by the thresholds."""
        labels = probs.argmax(-1)
        for name, at in self.thresholds:
            wanted = covered(name, self.classes)
            if self.multi_label:
                labels[:, wanted] = probs[:, wanted, 1] >= at
            else:
                caught = probs[:, wanted].sum(1, keepdims=True) >= at
                labels = np.where(wanted == caught, probs, -1).argmax(1)
        return labels

    def decide_for_people(self, probs: np.ndarray) -> np.ndarray:
        """As `decide`, but on a scale the median, which lies nearest to a person's own rating."""
        return median_class(probs) if self.values and not self.thresholds else self.decide(probs)

    def as_json(self) -> dict[str, Any]:
        """The content of `ensemble.json`."""
        readout = {k: np.asarray(v).tolist() for k, v in self.readout._asdict().items()}
        saved = {"format": FORMAT, **vars(self), "weights": readout.pop("weights")}
        saved |= {"readout": readout, "prior": self.prior.tolist()}
        thresholds = saved.pop("thresholds")
        if self.multi_label:
            own = {"multi_label": True, "threshold": None, "thresholds": dict(thresholds)}
            return saved | own
        return saved | {"threshold": thresholds[0]._asdict() if thresholds else None}

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        """Read and check an `ensemble.json`."""
        saved = read_versioned(path, _REMEDY)
        try:
            members, own = sum(len(g["members"]) for g in saved["groups"]), saved["readout"]
            classes, multi_label = tuple(saved["classes"]), saved.get("multi_label")
            answers = (len(classes), 2) if multi_label else (len(classes),)
            readout = Readout(
                np.array(saved["weights"], float).reshape(members),
                np.array(own["pools"], int).reshape(members),
                float(own["temperature"]),
                np.array(own["bias"], float).reshape(answers),
                float(own["sharpness"]),
                float(own.get("steepness", 0)),
            )
            if not all(np.isfinite(x).all() for x in readout) or readout.temperature <= 0:
                raise ValueError("its read-out is impossible")
            if readout.weights.min() < 0 or not readout.weights.any():
                raise ValueError("its weights are impossible")
            single = [Threshold(**saved["threshold"])] if saved["threshold"] else []
            each = dict(saved.get("thresholds", ())).items()
            thresholds = (*single, *(Threshold(*pair) for pair in each))
            if not all(covered(x, classes).any() and 0 <= at <= 1 for x, at in thresholds):
                raise ValueError("its threshold is impossible")
            folders = [Path(group["folder"]) for group in saved["groups"]]
            if any(".." in folder.parts or folder.anchor for folder in folders):
                raise ValueError("a group lies outside the folder")
            values = saved["values"] and tuple(saved["values"])
            prior = np.array(saved["prior"], float).reshape(answers)
            names = classes, values, tuple(saved["fields"])
            return cls(*names, tuple(saved["groups"]), readout, prior, thresholds)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise damaged(path, error) from error


def median_class(probs: np.ndarray) -> np.ndarray:
    """[items]: the median of each distribution over a scale."""
    return (probs.cumsum(1)[:, :-1] < 0.5).sum(1)


def full_name(group: Entry, member: str) -> str:
    """What the stack and the report call a member."""
    name = Path(group["folder"]).name
    return member if name == MAIN else f"{name}/{member}"


def damaged(path: Path, error: Exception) -> WelError:
    """The error for a manifest that parses, and makes no sense."""
    return WelError(f"{path} is damaged ({error!r}). {_REMEDY}")
