"""A trained model in memory. It predicts, saves and loads."""

import dataclasses
import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np
from scipy.special import softmax

from wel_jax.annotations import Text
from wel_jax.annotators.profiles import read_profiles
from wel_jax.config.groups import Precision
from wel_jax.data.formats.frames import as_columns
from wel_jax.ensemble.audience import Answer, Audience, answer, strangers, warn_of_strangers
from wel_jax.ensemble.manifest import MANIFEST, Manifest, damaged
from wel_jax.ensemble.new_texts import Input, fields_of, gaps, names_of, with_all_fields
from wel_jax.ensemble.people import PEOPLE, People
from wel_jax.ensemble.readout import read_out
from wel_jax.errors import WelError, listing
from wel_jax.members.kinds import Group, load_group
from wel_jax.members.kinds.encoder import EncoderGroup
from wel_jax.models.text import cut_notice, tokenize
from wel_jax.questions import as_shares, by_answer, named, per_question
from wel_jax.runtime.files import check_empty, current_version, staged, write_json
from wel_jax.runtime.seeds import check_one_run
from wel_jax.storage import migrate

migrate.provide_pickled_names()

CHUNK = 8192

Texts = Iterable[Input] | Mapping[str, Any]


@dataclasses.dataclass(frozen=True, eq=False)
class Ensemble:
    """A trained ensemble. Get one from `Ensemble.load` or `wel_jax.train`.

    It is a value: it needs its folder no more, can be pickled, and can be shared by threads.

    >>> model = Ensemble.load("model")
    >>> model.classes
    ('apple', 'mango', 'zebra')
    >>> model.predict(["a stripe herd"])
    ['zebra']
    >>> model.predict_proba({"text": ["cider", "lassi"]}).shape
    (2, 3)
    >>> model.predict(["cider core", "cider core"], annotator=["p0", "p1"])
    ['apple', 'apple']
    >>> model.predict_proba(["tropic lassi"], panel=["p0", "p1"]).shape
    (1, 3)
    >>> model.save("shipped")
    """

    _manifest: Manifest
    _groups: Mapping[str, Group] = dataclasses.field(repr=False)
    """By their folders, and without the members that were pruned."""
    _people: People | None = dataclasses.field(default=None, repr=False)

    @property
    def classes(self) -> tuple[str, ...]:
        """The labels, in the order of a prediction's columns."""
        return self._manifest.classes

    @property
    def values(self) -> tuple[float, ...] | None:
        """The classes' places on a scale, where they are ordered."""
        return self._manifest.values

    @property
    def multi_label(self) -> bool:
        """Whether a label is a set of classes."""
        return self._manifest.multi_label

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of the text columns that it was trained on."""
        return self._manifest.fields

    @property
    def weights(self) -> np.ndarray:
        """One per member, 0 where pruned."""
        return self._manifest.readout.weights.copy()

    @classmethod
    def load(cls, folder: str | Path, *, precision: str = "float32") -> "Ensemble":
        """Read a run's folder. That needs no network, and executes nothing from the folder.

        With the `precision` `auto`, it predicts in bfloat16 on the devices where that is faster.
        """
        if precision not in (known := get_args(Precision)):
            raise WelError(f'there is no precision "{precision}". Choose {listing(known)}.')
        while True:  # Again if the run was replaced meanwhile, so that two are never mixed.
            before = current_version(Path(folder), MANIFEST)
            try:
                model = cls._read(before[0], precision)
                if current_version(Path(folder), MANIFEST) == before:
                    return model
            except WelError:
                if current_version(Path(folder), MANIFEST) == before:
                    raise

    @classmethod
    def _read(cls, folder: Path, precision: str) -> "Ensemble":
        manifest = Manifest.read(finished(folder) / MANIFEST)
        weights, groups = iter(manifest.readout.weights), {}
        for group in manifest.groups:
            if kept := [name for name in group["members"] if next(weights)]:
                try:
                    groups[group["folder"]] = load_group(folder, group, kept, precision)
                except (KeyError, TypeError) as error:
                    raise damaged(folder / MANIFEST, error) from error
        return cls(manifest, groups, People.load(folder))

    def save(self, folder: str | Path, *, annotators: bool = False) -> None:
        """Write a model to ship. It holds no text, no hash of one, no name and no path.

        Args:
            folder: A new folder.
            annotators: Also write the annotator model, with their names and groups. Without it,
                the saved model predicts only the crowd.
        """
        check_empty(folder)
        with staged(Path(folder).resolve()) as scratch:
            write_json(scratch / MANIFEST, self._manifest.as_json())
            for name, group in self._groups.items():
                group.save(scratch / name)
            if annotators:
                people_of(self).save(scratch / PEOPLE)

    def with_profiles(self, profiles: Any) -> "Ensemble":
        """The same model, which also knows this file's or table's annotators by their traits."""
        people = people_of(self)
        if not (traits := [trait.name for trait in people.roster.traits]):
            raise WelError(
                "this run knows no traits, so profiles would change nothing. Run its training"
                " command again with --profiles FILE, which trains nothing."
            )
        found = read_profiles([profiles], traits, people.roster.names)
        return dataclasses.replace(self, _people=people.with_profiles(found))

    def predict_proba(
        self, texts: Texts, readout: str = "ce", *, annotator: Any = None, panel: Any = None
    ) -> np.ndarray:
        """[texts, classes]: how people would split, or if multi-label, how many would tick each.

        Args:
            texts: A DataFrame, a dict of columns, or a list in which a text is a string, a
                sequence of its fields, or a mapping from `fields` to them.
            readout: `ce` is calibrated. `md` and `wasserstein` are sharpened for those distances.
            annotator: Predict for one person per text: a name for each, the column that has
                those, or one name for all. A stranger gets the crowd's prediction.
            panel: Predict for a group: a list of names, or a dict of traits and their values.
        """
        return as_shares(self._answer(texts, readout, annotator, panel).shares)

    def predict(self, texts: Texts, *, annotator: Any = None, panel: Any = None) -> list[Any]:
        """Each text's label: the likeliest class, unless the run saved a threshold.

        A multi-label model gives a list of classes for each. For an `annotator` or a `panel`, as
        in `predict_proba`, a scale's label is the median.
        """
        return named(self._answer(texts, "ce", annotator, panel).labels, self.classes)

    def _answer(self, texts: Texts, readout: str, annotator: Any, panel: Any) -> Answer:
        items, audience = fields_of(texts := as_columns(texts), self.fields), None
        if annotator is not None and panel is not None:
            raise WelError("a prediction is for an annotator or for a panel. Leave one out.")
        if annotator is not None:
            names = names_of(annotator, texts, len(items))
            audience = Audience.of_rows(people_of(self), names)
            warn_of_strangers(Counter(strangers(audience, names)))
        elif panel is not None:
            audience = Audience.of_panel(people_of(self), panel)
        for message, count in gaps(items, self.fields).items():
            logging.getLogger(__name__).warning(message, count)
        chunks = [items[i : i + CHUNK] for i in range(0, len(items), CHUNK)]
        say_cut(self, sum(count_cut(self, chunk) for chunk in chunks), len(items))
        probs = [
            np.empty((0, *self._manifest.prior.shape)),
            *(mix(self, chunk)[0] for chunk in chunks),
        ]
        return answer(self._manifest, np.concatenate(probs), audience, readout)


def finished(folder: Path) -> Path:
    """The folder, if it holds one saved model."""
    check_one_run(folder)
    if not (folder / MANIFEST).is_file():
        raise WelError(
            f"{folder} holds no saved ensemble. Name the --workdir of a finished `wel run`. If"
            " this one was stopped, the same command resumes it."
        )
    return folder


def people_of(ensemble: Ensemble) -> People:
    """The people whom a model knows. One that knows none says how to change that."""
    if ensemble._people is None:
        raise WelError(
            f"this run has no annotator model, or its {PEOPLE} is damaged. To add it, run the"
            " training command again with --config.annotators.model=True, which trains no member"
            " again. The annotations must name their annotators. A shipped model has it only if it"
            " was saved with annotators=True."
        )
    return ensemble._people


def encoders_of(ensemble: Ensemble) -> list[EncoderGroup]:
    """The groups of encoders that have any weight, the main one first."""
    return [group for group in ensemble._groups.values() if isinstance(group, EncoderGroup)]


def count_cut(ensemble: Ensemble, texts: Sequence[Text]) -> int:
    """How many of the texts are too long for the main encoder."""
    return sum(tokenize(x.tokenizer, x.text, texts).cut for x in encoders_of(ensemble)[:1])


def say_cut(ensemble: Ensemble, cut: int, total: int) -> None:
    """Log the share of the texts that `count_cut` found, if any."""
    if cut:
        logging.getLogger(__name__).info(
            "%s", cut_notice(cut, total, encoders_of(ensemble)[0].text)
        )


def mix(ensemble: Ensemble, texts: Sequence[Text]) -> tuple[np.ndarray, np.ndarray]:
    """The texts' distributions, and how far the members spread.

    The spread is their weighted mean total-variation distance from their mixture, between 0
    and 1. A text with one field is the last of the model's.
    """
    texts = with_all_fields(texts, ensemble.fields)
    logits = np.concatenate([group.logits(texts) for group in ensemble._groups.values()])
    members = softmax(by_answer(logits.astype(float), ensemble.multi_label), -1)
    readout = ensemble._manifest.readout.unpruned()
    apart = abs(members - np.tensordot(readout.weights, members, 1)).sum(-1) / 2
    return read_out(members, readout), per_question(np.tensordot(readout.weights, apart, 1))
