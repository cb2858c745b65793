"""Members and their weights: predicting with them, saving them and opening them."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from scipy.special import softmax

from wel_jax.annotations import Text
from wel_jax.errors import WelError, listing
from wel_jax.files import write_json
from wel_jax.members.group import EncoderGroup
from wel_jax.readout import Readout, as_readout, read_out
from wel_jax.schema import PRECISIONS
from wel_jax.workdir import FORMAT, IDENTITY, read_versioned

MANIFEST = "ensemble.json"
CHUNK = 8192

Input = str | Sequence[str] | Mapping[str, str]


class Group(Protocol):
    """Members of one kind, with their own preprocessing and their own files."""

    @property
    def kind(self) -> str: ...
    @property
    def folder(self) -> Path: ...
    @property
    def members(self) -> tuple[str, ...]: ...
    def logits(self, texts: Sequence[Text]) -> np.ndarray: ...
    def only(self, members: Sequence[str]) -> Self: ...
    def describe(self) -> dict[str, Any]: ...


def _restore_linear(folder: Path, described: dict[str, Any], precision: str) -> Group:
    from wel_jax.baselines.linear import LinearGroup  # scikit-learn takes a second to import.

    return LinearGroup(folder)


KINDS: dict[str, Callable[[Path, dict[str, Any], str], Group]] = {
    "independent": EncoderGroup.restore,
    "shared": EncoderGroup.restore,
    "linear": _restore_linear,
}


class Threshold(NamedTuple):
    """Say `label` whenever its probability is at least `at`."""

    label: str
    at: float


@dataclasses.dataclass(frozen=True, eq=False)
class Ensemble:
    """A trained ensemble. Get one from `Ensemble.load` or `wel_jax.train`."""

    classes: tuple[str, ...]
    values: tuple[float, ...] | None
    fields: tuple[str, ...]
    """The names of the text columns that it was trained on."""
    _readout: Readout
    _groups: tuple[Group, ...]
    _prior: np.ndarray
    _threshold: Threshold | None = None

    @property
    def weights(self) -> np.ndarray:
        """One per member, 0 where pruned."""
        return self._readout.weights

    @classmethod
    def load(cls, folder: str | Path, *, precision: str = "float32") -> "Ensemble":
        """Open a run's folder. That needs no network, and executes nothing from the folder.

        With the `precision` `auto`, it predicts in bfloat16 on the devices where that is faster.
        """
        if precision not in PRECISIONS:
            raise WelError(f'there is no precision "{precision}". Choose {listing(PRECISIONS)}.')
        path = Path(folder) / MANIFEST
        if not path.is_file():
            remedy = "Name the --workdir of a finished `wel run`."
            if (Path(folder) / IDENTITY).exists():
                remedy += " If this one was stopped, the same command resumes it."
            raise WelError(f"{folder} holds no saved ensemble. {remedy}")
        saved = read_versioned(path)
        try:
            groups = [
                KINDS[g["kind"]](Path(folder) / g["folder"], g, precision) for g in saved["groups"]
            ]
            members, own = sum(len(group.members) for group in groups), saved["readout"]
            readout = Readout(
                np.array(saved["weights"], float).reshape(members),
                np.array(own["pools"], int).reshape(members),
                float(own["temperature"]),
                np.array(own["bias"], float).reshape(len(saved["classes"])),
                float(own["sharpness"]),
            )
            return cls(
                tuple(saved["classes"]),
                saved["values"] and tuple(saved["values"]),
                tuple(saved["fields"]),
                readout,
                tuple(groups),
                np.array(saved["prior"]),
                saved["threshold"] and Threshold(**saved["threshold"]),
            )
        except (KeyError, TypeError, ValueError) as error:
            raise WelError(
                f"{path} is damaged ({error!r}). Run the training command again to rewrite it."
            ) from error

    def predict_proba(self, texts: Iterable[Input], readout: str = "ce") -> np.ndarray:
        """[texts, classes]: how people would split.

        A text is a string, a sequence of its fields, or a mapping from `fields` to them. The
        `readout` is `ce`, which is calibrated, or `md`, which is sharpened for Manhattan distance.
        """
        if isinstance(texts, str):
            raise WelError("predict_proba takes a list of texts. Wrap a single one: [text].")
        if hasattr(texts, "columns"):  # Iterating over a DataFrame would give its column names.
            texts = texts.to_dict("records")  # type: ignore[attr-defined]
        items = [self._as_fields(text) for text in texts]
        chunks = (items[i : i + CHUNK] for i in range(0, len(items), CHUNK))
        probs = [np.empty((0, len(self.classes))), *(mix(self, chunk)[0] for chunk in chunks)]
        return as_readout(np.concatenate(probs), self._readout, readout)

    def predict(self, texts: Iterable[Input]) -> list[str]:
        """Each text's label: the likeliest class, unless the run saved a threshold."""
        return [self.classes[c] for c in decide(self, self.predict_proba(texts))]

    def _as_fields(self, text: Input) -> Text:
        if isinstance(text, Mapping):
            if missing := [name for name in self.fields if name not in text]:
                raise WelError(f"a text lacks {listing(missing)}. It needs {listing(self.fields)}.")
            text = [text[name] for name in self.fields]
        fields = tuple(text) if isinstance(text, tuple | list | np.ndarray) else (text,)
        if not all(isinstance(field, str) for field in fields):
            raise WelError(f"{text!r:.60} is not text. Pass strings, with '' for a missing one.")
        # A dialogue may come as its last turn alone, but half of a pair means nothing.
        if len(fields) != len(self.fields) and not (len(fields) == 1 and len(self.fields) > 2):
            raise WelError(
                f"this ensemble reads {len(self.fields)} text fields ({listing(self.fields)}), and"
                f" got {len(fields)}. Give each item all of them."
            )
        return ("",) * (len(self.fields) - len(fields)) + fields

    @cached_property
    def _unpruned(self) -> list[Group]:
        weights = iter(self.weights)
        kept = [[name for name in group.members if next(weights)] for group in self._groups]
        return [group.only(names) for group, names in zip(self._groups, kept) if names]


def mix(ensemble: Ensemble, texts: Sequence[Text]) -> tuple[np.ndarray, np.ndarray]:
    """The [texts, classes] distribution, and how far the members spread.

    The spread is their weighted mean total-variation distance from their mixture, between 0
    and 1. Pruned members are neither read nor run.
    """
    logits = np.concatenate([group.logits(texts) for group in ensemble._unpruned])
    members, readout = softmax(logits.astype(float), -1), ensemble._readout.unpruned()
    centre = np.tensordot(readout.weights, members, 1)
    return read_out(members, readout), readout.weights @ abs(members - centre).sum(-1) / 2


def decide(ensemble: Ensemble, probs: np.ndarray) -> np.ndarray:
    """[texts] class indices."""
    if ensemble._threshold is None:
        return probs.argmax(1)
    wanted = ensemble.classes.index(ensemble._threshold.label)
    others = np.where(np.arange(probs.shape[1]) == wanted, -1, probs).argmax(1)
    return np.where(probs[:, wanted] >= ensemble._threshold.at, wanted, others)


def describe_readout(readout: Readout) -> dict[str, Any]:
    """All but its weights, as JSON."""
    return {k: np.asarray(v).tolist() for k, v in readout._asdict().items() if k != "weights"}


def save(ensemble: Ensemble, folder: Path) -> None:
    """Write the manifest. The groups' files are already in `folder`."""
    groups = [
        {**group.describe(), "folder": group.folder.relative_to(folder).as_posix()}
        for group in ensemble._groups
    ]
    manifest = {
        "format": FORMAT,
        "classes": ensemble.classes,
        "values": ensemble.values,
        "fields": ensemble.fields,
        "weights": ensemble.weights.tolist(),
        "readout": describe_readout(ensemble._readout),
        "prior": ensemble._prior.tolist(),
        "threshold": ensemble._threshold and ensemble._threshold._asdict(),
        "groups": groups,
    }
    write_json(folder / MANIFEST, manifest)
