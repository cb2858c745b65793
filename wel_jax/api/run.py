"""A finished run's insides: its report, its stack, and every member."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from wel_jax.ensemble.manifest import MANIFEST, Manifest, full_name
from wel_jax.ensemble.model import CHUNK, Texts, finished
from wel_jax.ensemble.new_texts import fields_of, with_all_fields
from wel_jax.members.kinds import load_group
from wel_jax.pipeline.stacking import STACK
from wel_jax.questions import as_shares, by_answer
from wel_jax.report.publish import REPORT
from wel_jax.runtime.files import read_versioned
from wel_jax.stack import Stack


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run's folder, which is read as its parts are asked for.

    >>> run = Run("model")
    >>> run.report["items"], run.stack.members
    ({'train': 90, 'dev': 30, 'test': 30}, ('random-00', 'random-01', 'random-02'))
    >>> run.predict_members(["cider core", "a stripe"])["random-02"].shape
    (2, 3)
    """

    folder: str | Path

    def __post_init__(self) -> None:
        finished(Path(self.folder))

    @functools.cached_property
    def report(self) -> dict[str, Any]:
        """The content of `report.json`."""
        remedy = "A shipped model has none. In a run, the training command writes it again."
        return read_versioned(Path(self.folder, REPORT), remedy)

    @functools.cached_property
    def stack(self) -> Stack:
        """Every member's logits on dev and test, with those items' labels."""
        return Stack.load(Path(self.folder, STACK))

    def predict_members(self, texts: Texts) -> dict[str, np.ndarray]:
        """Each member's [texts, classes] shares before calibration, by its name in the stack.

        Pruned members are among them, except in a model that `Ensemble.save` wrote.
        """
        folder = Path(self.folder)
        manifest, found = Manifest.read(folder / MANIFEST), dict[str, np.ndarray]()
        items = with_all_fields(fields_of(texts, manifest.fields), manifest.fields)
        weights = iter(manifest.readout.weights)
        for group in manifest.groups:
            place = folder / group["folder"]
            names = [x for x in group["members"] if next(weights) or (place / x).exists()]
            # Independent members are read one at a time, so memory does not grow with their number.
            for some in filter(
                None, [[x] for x in names] if group["kind"] != "shared" else [names]
            ):
                members, none = (
                    load_group(folder, group, some),
                    (len(some), 0, len(manifest.classes)),
                )
                chunks = (members.logits(items[i : i + CHUNK]) for i in range(0, len(items), CHUNK))
                logits = np.concatenate([np.empty(none), *chunks], 1)
                probs = softmax(by_answer(logits, manifest.multi_label), -1)
                found |= {full_name(group, x): as_shares(p) for x, p in zip(some, probs)}
        return found
