"""tensorflow-datasets builders for the datasets of Le-Wi-Di 2023 and 2025."""

import contextlib
import dataclasses
import io
import json
import os
from collections.abc import Iterator
from itertools import compress, product
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core import writer

from wel_jax.annotations import Annotations
from wel_jax.data import download, lewidi
from wel_jax.data.labels import label_key
from wel_jax.data.splits import SPLITS
from wel_jax.errors import WelError
from wel_jax.runtime.files import cache_folder, writable_cache


class _WholeShardWriter(writer.ExampleWriter):
    """Given an iterator, the Parquet writer of tensorflow-datasets 4.9.10 silently skips
    examples past the first hundred. Given a list, it writes them all.
    """

    def write(self, path: Any, examples: Any) -> Any:
        return super().write(path, list(examples))


class LeWiDi(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A dataset with every annotator's vote, and the organisers' labels."""

    VERSION = tfds.core.Version("1.0.0")
    CLASSES: tuple[str, ...] = ("0", "1")
    FIELDS: tuple[str, ...] = ("text",)
    TICKS: tuple[str, ...] = ()
    """The classes of multi-label data. `CLASSES` are then all sets of them."""

    def _info(self) -> tfds.core.DatasetInfo:
        features = tfds.features
        example = {
            # The examples are shuffled as they are written. This restores the file's order.
            "index": np.int32,
            "id": features.Text(),
            "text": features.Sequence(features.Text()),
            "annotators": features.Sequence(features.Text()),
            "labels": features.Sequence(features.ClassLabel(names=self.CLASSES)),
            "hard": features.ClassLabel(names=self.CLASSES),
            "soft": features.Tensor(shape=(len(self.CLASSES),), dtype=np.float32),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.__doc__,
            features=features.FeaturesDict(example),
            homepage="https://le-wi-di.github.io",
        )

    def _example_writer(self) -> writer.ExampleWriter:
        return _WholeShardWriter(self.info.file_format)

    def _split_generators(self, dl_manager: Any) -> dict[str, Iterator[Any]]:
        key = type(self).__name__.lower()
        return {split: self._generate_examples(download.fetch(key, split)) for split in SPLITS}

    def _generate_examples(self, content: bytes) -> Iterator[tuple[int, dict[str, Any]]]:
        for index, record in enumerate(lewidi.records(json.loads(content))):
            soft = {label_key(name): share for name, share in record.soft.items()}
            if self.TICKS:  # The organisers' shares are just those of the votes.
                labels = [",".join(sorted(set(x.split(",")))) for x in record.labels]
                soft = {name: labels.count(name) / len(labels) for name in self.CLASSES}
                record = record._replace(labels=labels)
            example = {
                "index": index,
                "id": record.id,
                "text": list(record.text.values()),
                "annotators": record.annotators,
                "labels": list(map(label_key, record.labels)),
                "hard": record.hard or -1,  # The 2025 edition has none.
                "soft": [soft[name] for name in self.CLASSES],
            }
            yield index, example


class Armis(LeWiDi):
    """ArMIS: misogyny in Arabic tweets (Almanea and Poesio, 2022)."""


class Convabuse(LeWiDi):
    """ConvAbuse: abuse of conversational agents (Cercas Curry et al., 2021)."""

    FIELDS = lewidi.TURNS


class Hsbrexit(LeWiDi):
    """HS-Brexit: hate speech in tweets about Brexit (Akhtar et al., 2021)."""


class Mdagreement(LeWiDi):
    """MD-Agreement: offensive tweets on three topics (Leonardelli et al., 2021)."""


class Csc(LeWiDi):
    """The Conversational Sarcasm Corpus: a response's sarcasm, 1 to 6 (Jang and Frassinelli)."""

    CLASSES = tuple(map(str, range(1, 7)))
    FIELDS = ("context", "response")


class Mp(LeWiDi):
    """MultiPICo: irony in replies, in nine languages (Casola et al.)."""

    FIELDS = ("post", "reply")


class Paraphrase(LeWiDi):
    """Paraphrase: how alike two questions are, from -5 to 5."""

    CLASSES = tuple(map(str, range(-5, 6)))
    FIELDS = ("Question1", "Question2")


class Varierrnli(LeWiDi):
    """VariErrNLI: any of three relations between two sentences (Weber-Genzel et al., 2024)."""

    TICKS = ("contradiction", "entailment", "neutral")
    CLASSES = tuple(map(",".join, map(compress, [TICKS] * 8, product((0, 1), repeat=3))))
    FIELDS = ("context", "statement")


BUILDERS = {builder.__name__.lower(): builder for builder in LeWiDi.__subclasses__()}


def load_dataset(name: str) -> Annotations:
    """All three splits, downloaded and prepared on first use."""
    folder = cache_folder() / "datasets"
    if not os.path.isdir(folder / name / str(LeWiDi.VERSION)):
        folder = writable_cache(folder)
    builder = BUILDERS[name](data_dir=folder, file_format="parquet")
    tfds.disable_progress_bar()
    # The builder reports on stdout, which is for results.
    with contextlib.redirect_stdout(io.StringIO()):
        config = tfds.download.DownloadConfig(try_download_gcs=False)
        builder.download_and_prepare(download_config=config)
    parts = [sorted(builder.as_data_source(split), key=lambda e: e["index"]) for split in SPLITS]
    if [len(part) for part in parts] != [builder.info.splits[s].num_examples for s in SPLITS]:
        raise WelError(f"the dataset in {builder.data_dir} is incomplete. Delete that folder.")
    examples = [example for part in parts for example in part]
    names = [_text(name) for example in examples for name in example["annotators"]]
    annotators, annotator = np.unique(names, return_inverse=True)
    hard = np.array([example["hard"] for example in examples])
    is_scale = len(builder.CLASSES) > 2 and not builder.TICKS
    data = Annotations(
        ids=[_text(example["id"]) for example in examples],
        texts=[tuple(map(_text, example["text"])) for example in examples],
        classes=builder.CLASSES,
        item=np.repeat(np.arange(len(examples)), [len(e["labels"]) for e in examples]),
        label=np.concatenate([example["labels"] for example in examples]),
        count=np.ones(len(names)),
        annotator=annotator,
        annotators=tuple(annotators.tolist()),
        values=tuple(map(float, builder.CLASSES)) if is_scale else None,
        fields=builder.FIELDS,
        stored_soft=np.array([example["soft"] for example in examples], np.float32),
        stored_hard=hard if hard.min() >= 0 else None,
        split=np.repeat(SPLITS, [len(part) for part in parts]),
    ).with_one_vote_each()
    if not builder.TICKS:
        return data
    label = np.array([[x in name for x in builder.TICKS] for name in data.classes])[data.label]
    return dataclasses.replace(data, classes=builder.TICKS, label=label, stored_soft=None)


def _text(value: bytes | str) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
