"""tensorflow-datasets builders for the datasets of Le-Wi-Di 2023 and 2025."""

import contextlib
import dataclasses
import io
import json
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core import writer

from wel_jax.annotations import Annotations
from wel_jax.data.labels import label_key
from wel_jax.data.lewidi import TURNS, records
from wel_jax.data.splits import SPLITS
from wel_jax.errors import WelError
from wel_jax.lewidi import download
from wel_jax.runtime.files import cache_folder, writable_cache

Example = dict[str, Any]
"""One item as tensorflow-datasets stores it, with the features that `LeWiDi._info` lists."""


class _WholeShardWriter(writer.ExampleWriter):
    """A writer that collects a shard's examples in a list before it writes them.

    Given an iterator, the Parquet writer of tensorflow-datasets 4.9.10 silently skips examples past
    the first hundred. Given a list, it writes them all.
    """

    def write(self, path: Any, examples: Any) -> Any:
        """Write all of these examples to the shard at `path`."""
        return super().write(path, list(examples))


class LeWiDi(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A dataset with every annotator's vote, and the organisers' labels."""

    VERSION = tfds.core.Version("1.0.0")
    CLASSES: tuple[str, ...] = ("0", "1")
    FIELDS: tuple[str, ...] = ("text",)
    TICKS: tuple[str, ...] = ()
    """The classes of multi-label data. `CLASSES` are then all sets of them."""

    def _info(self) -> tfds.core.DatasetInfo:
        """Describe the dataset and the features of an example."""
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
        """Return a writer that loses no examples."""
        return _WholeShardWriter(self.info.file_format)

    def _split_generators(self, dl_manager: Any) -> dict[str, Iterator[Any]]:
        """Download each split's file, and return a generator of its examples."""
        name = type(self).__name__.lower()
        return {split: self._generate_examples(download.fetch(name, split)) for split in SPLITS}

    def _generate_examples(self, content: bytes) -> Iterator[tuple[int, Example]]:
        """Yield each item of a split's JSON file as an example, with its index as the key."""
        for index, record in enumerate(records(json.loads(content))):
            if self.TICKS:
                labels = [",".join(sorted(set(label.split(",")))) for label in record.labels]
                # The organisers' shares are just those of the votes.
                soft = {name: labels.count(name) / len(labels) for name in self.CLASSES}
            else:
                labels = record.labels
                soft = {label_key(name): share for name, share in record.soft.items()}
            example = {
                "index": index,
                "id": record.id,
                "text": list(record.text.values()),
                "annotators": record.annotators,
                "labels": [label_key(label) for label in labels],
                "hard": record.hard or -1,  # The 2025 edition has none.
                "soft": [soft[name] for name in self.CLASSES],
            }
            yield index, example


class Armis(LeWiDi):
    """ArMIS: misogyny in Arabic tweets (Almanea and Poesio, 2022)."""


class Convabuse(LeWiDi):
    """ConvAbuse: abuse of conversational agents (Cercas Curry et al., 2021)."""

    FIELDS = TURNS


class Hsbrexit(LeWiDi):
    """HS-Brexit: hate speech in tweets about Brexit (Akhtar et al., 2021)."""


class Mdagreement(LeWiDi):
    """MD-Agreement: offensive tweets on three topics (Leonardelli et al., 2021)."""


class Csc(LeWiDi):
    """The Conversational Sarcasm Corpus: a response's sarcasm, 1 to 6 (Jang and Frassinelli)."""

    CLASSES = tuple(str(rating) for rating in range(1, 7))
    FIELDS = ("context", "response")


class Mp(LeWiDi):
    """MultiPICo: irony in replies, in nine languages (Casola et al.)."""

    FIELDS = ("post", "reply")


class Paraphrase(LeWiDi):
    """Paraphrase: how alike two questions are, from -5 to 5."""

    CLASSES = tuple(str(rating) for rating in range(-5, 6))
    FIELDS = ("Question1", "Question2")


class Varierrnli(LeWiDi):
    """VariErrNLI: any of three relations between two sentences (Weber-Genzel et al., 2024)."""

    TICKS = ("contradiction", "entailment", "neutral")
    CLASSES = (
        "",
        "neutral",
        "entailment",
        "entailment,neutral",
        "contradiction",
        "contradiction,neutral",
        "contradiction,entailment",
        "contradiction,entailment,neutral",
    )
    FIELDS = ("context", "statement")


BUILDERS = {builder.__name__.lower(): builder for builder in LeWiDi.__subclasses__()}


def load_dataset(name: str) -> Annotations:
    """Return all three splits of a dataset, which is downloaded and cached on first use.

    Args:
        name: A key of `BUILDERS`, such as `hsbrexit`.

    Raises:
        WelError: If the download fails, or the cached copy is incomplete.
    """
    builder = _prepare(name)
    examples = []
    split_sizes = []
    for split in SPLITS:
        split_examples = sorted(builder.as_data_source(split), key=lambda example: example["index"])
        if len(split_examples) != builder.info.splits[split].num_examples:
            raise WelError(f"the dataset in {builder.data_dir} is incomplete. Delete that folder.")
        examples += split_examples
        split_sizes.append(len(split_examples))
    data = _as_annotations(builder, examples, np.repeat(SPLITS, split_sizes))
    return _as_multi_label(data, builder.TICKS) if builder.TICKS else data


def _prepare(name: str) -> LeWiDi:
    """Return a dataset's builder, after downloading the dataset unless it is in the cache."""
    folder = cache_folder() / "datasets"
    if not os.path.isdir(folder / name / str(LeWiDi.VERSION)):
        folder = writable_cache(folder)
    builder = BUILDERS[name](data_dir=folder, file_format="parquet")
    tfds.disable_progress_bar()
    # The builder reports on stdout, which is for results.
    with contextlib.redirect_stdout(io.StringIO()):
        config = tfds.download.DownloadConfig(try_download_gcs=False)
        builder.download_and_prepare(download_config=config)
    return builder


def _as_annotations(builder: LeWiDi, examples: Sequence[Example], split: np.ndarray) -> Annotations:
    """Gather a builder's examples as annotations. `split` names the split of each example."""
    texts = []
    annotator_names = []
    for example in examples:
        texts.append(tuple(_decode(field) for field in example["text"]))
        annotator_names += [_decode(name) for name in example["annotators"]]
    annotators, annotator = np.unique(annotator_names, return_inverse=True)
    votes_per_item = [len(example["labels"]) for example in examples]
    hard = np.array([example["hard"] for example in examples])
    is_scale = len(builder.CLASSES) > 2 and not builder.TICKS
    data = Annotations(
        ids=[_decode(example["id"]) for example in examples],
        texts=texts,
        classes=builder.CLASSES,
        item=np.repeat(np.arange(len(examples)), votes_per_item),
        label=np.concatenate([example["labels"] for example in examples]),
        count=np.ones(len(annotator_names)),
        annotator=annotator,
        annotators=tuple(annotators.tolist()),
        values=tuple(float(name) for name in builder.CLASSES) if is_scale else None,
        fields=builder.FIELDS,
        stored_soft=np.array([example["soft"] for example in examples], np.float32),
        stored_hard=hard if hard.min() >= 0 else None,
        split=split,
    )
    return data.with_one_vote_each()


def _as_multi_label(data: Annotations, ticks: tuple[str, ...]) -> Annotations:
    """Turn annotations whose classes are sets, such as `a,b`, into multi-label annotations.

    `ticks` are the single classes, such as `a` and `b`.
    """
    ticks_of_set = []
    for label_set in data.classes:
        ticks_of_set.append([name in label_set.split(",") for name in ticks])
    label = np.array(ticks_of_set)[data.label]
    return dataclasses.replace(data, classes=ticks, label=label, stored_soft=None)


def _decode(value: bytes | str) -> str:
    """Return a stored text as a string, since tensorflow-datasets may give it as bytes."""
    return value.decode() if isinstance(value, bytes) else str(value)
