"""A folder from `wel export`, as a model of one member. It runs on onnxruntime, with no JAX."""

import dataclasses
import importlib.util
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from wel_jax.annotations import Text
from wel_jax.config.groups import MAIN, TextPlan
from wel_jax.ensemble.manifest import Manifest
from wel_jax.ensemble.readout import Readout
from wel_jax.errors import WelError, first_line
from wel_jax.members.kinds import Group
from wel_jax.models.text import Corpus, tokenize
from wel_jax.runtime.files import read_json
from wel_jax.storage.group_entry import GroupEntry
from wel_jax.storage.names import MANIFEST

CONFIG = "config.json"
TOKENIZER = "tokenizer.json"
FLOAT32_MODEL = "model.onnx"
INT8_MODEL = "model_int8.onnx"
NOTES = "wel.json"
"""What wel-jax needs to know of the model, beside what other libraries read in `CONFIG`."""

_STUDENT = GroupEntry(MAIN, "exported", members=("student",))
EXPORT_REMEDY = "Run `wel export` again."
_TOKENS_PER_BATCH = 1024


@dataclasses.dataclass(frozen=True, eq=False)
class Student:
    """An exported model's ONNX graph, with how it reads a text."""

    graph: bytes = dataclasses.field(repr=False)
    tokenizer: Tokenizer
    text: TextPlan

    @classmethod
    def read(cls, folder: Path, text: TextPlan, file: str = FLOAT32_MODEL) -> "Student":
        """Read one of the two ONNX files in an exported folder, with its tokenizer."""
        if not importlib.util.find_spec("onnxruntime"):
            raise WelError(f"{folder} is an exported model. To run it: pip install onnxruntime.")
        try:
            tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
            student = cls((folder / file).read_bytes(), tokenizer, text)
            student._session.get_inputs()  # A damaged graph fails here, and not on first use.
        except Exception as error:  # Both libraries raise types of their own.
            cause = first_line(error)[:100]
            raise WelError(
                f"{file} or {TOKENIZER} in {folder} is missing or damaged ({cause})."
                f" {EXPORT_REMEDY}"
            ) from error
        return student

    def logits(self, texts: Sequence[Text]) -> np.ndarray:
        """Return the logits for these texts, as [1, texts, classes].

        Texts of one length make a batch, so nothing is padded.
        """
        corpus = tokenize(self.tokenizer, self.text, texts)
        class_count = self._session.get_outputs()[0].shape[-1]
        logits = np.empty((1, len(texts), class_count), np.float32)
        for length in np.unique(corpus.lengths).tolist():
            items = np.flatnonzero(corpus.lengths == length)
            batch_size = max(1, _TOKENS_PER_BATCH // length)
            for first in range(0, len(items), batch_size):
                batch = items[first : first + batch_size]
                logits[0, batch] = self._run(corpus, batch, length)
        return logits

    def save(self, folder: Path) -> None:
        """Refuse, since an exported folder is already what there is to ship."""
        raise WelError("an exported model is not saved again. Copy its folder.")

    def _run(self, corpus: Corpus, items: np.ndarray, length: int) -> np.ndarray:
        """Return the [items, classes] logits of some of a corpus's items, all of this length."""
        places = corpus.offsets[items, None] + np.arange(length)
        inputs = {
            "input_ids": corpus.inputs[places].astype(np.int64),
            "token_type_ids": corpus.types[places].astype(np.int64),
            "attention_mask": np.ones(places.shape, np.int64),
        }
        (logits,) = self._session.run(output_names=None, input_feed=inputs)
        return np.asarray(logits)

    @cached_property
    def _session(self) -> Any:
        """The graph, ready to run."""
        import onnxruntime

        return onnxruntime.InferenceSession(self.graph, providers=["CPUExecutionProvider"])

    def __getstate__(self) -> dict[str, Any]:
        """Return the fields alone, since a session cannot be pickled."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


def student_manifest(teacher: Manifest) -> Manifest:
    """Return the manifest of the student of an ensemble, before any rule is fitted for it.

    The student has learned the calibrated shares, so only the sharpened read-outs carry over.
    """
    readout = Readout.plain(np.ones(1), teacher.task.shape)._replace(
        sharpness=teacher.readout.sharpness, steepness=teacher.readout.steepness
    )
    return Manifest(teacher.task, teacher.fields, (_STUDENT,), readout, teacher.prior)


def notes_of(student: Manifest, text: TextPlan) -> dict[str, Any]:
    """Return the content of `NOTES`."""
    return {**student.as_json(), "text": vars(text)}


def is_exported(folder: Path) -> bool:
    """Tell whether a folder looks like one that `wel export` wrote, and not like a run's."""
    has_own_files = (folder / NOTES).exists() or (folder / INT8_MODEL).exists()
    return has_own_files and not (folder / MANIFEST).exists()


def read_exported(folder: Path, precision: str) -> tuple[Manifest, dict[str, Group]]:
    """Read an exported folder's manifest, and its one group by name."""
    if precision not in ("float32", "auto"):
        raise WelError(f"an exported model predicts in float32, not {precision}. Leave that out.")
    if not (folder / NOTES).exists():
        raise WelError(
            f"{folder} has no {NOTES}, which earlier releases did not write. {EXPORT_REMEDY}"
        )
    manifest = Manifest.read(folder / NOTES, EXPORT_REMEDY)
    try:
        text = TextPlan(**read_json(folder / NOTES)["text"])
    except (KeyError, TypeError) as error:
        raise WelError(f"{folder / NOTES} is damaged ({error!r}). {EXPORT_REMEDY}") from error
    return manifest, {MAIN: Student.read(folder, text)}
