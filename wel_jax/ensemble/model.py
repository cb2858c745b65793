"""A trained model in memory. It predicts, saves and loads."""

import dataclasses
import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np

from wel_jax.annotations import Text
from wel_jax.annotators.profiles import read_profiles
from wel_jax.config.groups import Precision
from wel_jax.data.formats.frames import as_columns
from wel_jax.ensemble.audience import Answer, Audience, answer, strangers, warn_of_strangers
from wel_jax.ensemble.exported import EXPORT_REMEDY, is_exported, read_exported
from wel_jax.ensemble.familiarity import Familiarity
from wel_jax.ensemble.machine_inputs import given_in_python, with_machine_labels
from wel_jax.ensemble.manifest import REMEDY, Manifest
from wel_jax.ensemble.new_texts import Input, count_gaps, fields_of, names_of, with_all_fields
from wel_jax.ensemble.people import People
from wel_jax.ensemble.readout import read_out
from wel_jax.ensemble.viewpoints import Viewpoints
from wel_jax.errors import WelError, listing
from wel_jax.members.kinds import Group, TokenReader, load_group
from wel_jax.models.text import cut_notice, tokenize
from wel_jax.questions import Task
from wel_jax.runtime.files import FORMAT, check_empty, staged, write_json
from wel_jax.storage import migrate
from wel_jax.storage.names import ANNOTATOR_MODEL, FAMILIARITY, MANIFEST, MEMBERS
from wel_jax.storage.replacement import current_version
from wel_jax.storage.run_folder import RunFolder

log = logging.getLogger(__name__)

migrate.provide_pickled_names()

CHUNK = 8192
"""How many texts the members run on at once."""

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
    """By their names, and without the members that were pruned."""
    _people: People | None = dataclasses.field(default=None, repr=False)
    _familiarity: Familiarity | None = dataclasses.field(default=None, repr=False)
    """None in a model of format 1 or 2."""

    def __getstate__(self) -> dict[str, Any]:
        """Return the attributes to pickle, with the number of the format that they are in."""
        return {"format": FORMAT, **vars(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore the attributes from a pickle of this format or an earlier one."""
        vars(self).update(migrate.pickled_ensemble(state))

    @property
    def task(self) -> Task:
        """The questions that it answers."""
        return self._manifest.task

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
        return self.task.multi_label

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
        """Read a saved model. That needs no network, and executes nothing from the folder.

        Args:
            folder: A run's folder, or one that `save` or `wel export` wrote.
            precision: What to predict in. `auto` is bfloat16 on the devices where that is faster.
        """
        precisions = get_args(Precision)
        if precision not in precisions:
            raise WelError(f'there is no precision "{precision}". Choose {listing(precisions)}.')
        # If the run is replaced while we read it, we read again, so that two are never mixed.
        while True:
            version = current_version(Path(folder))
            try:
                model = cls._read(version.folder, precision)
            except WelError:
                if current_version(Path(folder)) == version:
                    raise
                continue
            if current_version(Path(folder)) == version:
                return model

    @classmethod
    def _read(cls, folder: Path, precision: str) -> "Ensemble":
        """Read a folder's manifest, its members, its annotator model, and which texts it knows."""
        if is_exported(folder):
            manifest, groups = read_exported(folder, precision)
            remedy = EXPORT_REMEDY
        else:
            manifest, groups = _read_run(folder, precision)
            remedy = REMEDY
        familiarity = Familiarity.load(folder / FAMILIARITY)
        if familiarity is None and (manifest.acceptance or (folder / FAMILIARITY).exists()):
            raise WelError(f"{folder / FAMILIARITY} is missing or damaged. {remedy}")
        return cls(manifest, groups, People.load(folder), familiarity)

    def save(self, folder: str | Path, *, annotators: bool = False) -> None:
        """Write a model to ship: no text, no hash of one, no path, and by default no person's name.

        Args:
            folder: A new folder.
            annotators: Also write the annotator model, with the annotators' names and traits.
                Without it, the saved model predicts only the crowd.
        """
        check_empty(folder)
        with staged(Path(folder).resolve()) as scratch:
            write_json(scratch / MANIFEST, self._manifest.as_json())
            for name, group in self._groups.items():
                group.save(scratch / MEMBERS / name)
            if self._familiarity:
                self._familiarity.save(scratch / FAMILIARITY)
            if annotators:
                people_of(self).save(scratch / ANNOTATOR_MODEL)

    def with_profiles(self, profiles: Any) -> "Ensemble":
        """Return the same model, which also knows further annotators by their traits.

        Args:
            profiles: A file or a table with a row for each annotator.
        """
        people = people_of(self)
        traits = [trait.name for trait in people.roster.traits]
        if not traits:
            raise WelError(
                "this run knows no traits, so profiles would change nothing. Run its training"
                " command again with --profiles FILE, which trains nothing."
            )
        new_profiles = read_profiles([profiles], traits, people.roster.names)
        return dataclasses.replace(self, _people=people.with_profiles(new_profiles))

    def predict_proba(
        self,
        texts: Texts,
        readout: str = "ce",
        *,
        annotator: Any = None,
        panel: Any = None,
        machine: Any = None,
        confidence: Any = None,
    ) -> np.ndarray:
        """Return [texts, classes]: the share of people who would choose, or tick, each class.

        Args:
            texts: A DataFrame, a dict of columns, or a list in which a text is a string, a
                sequence of its fields, or a mapping from `fields` to them.
            readout: `ce` is calibrated. `md` and `wasserstein` are sharpened for those distances.
            annotator: Predict for one person per text: a name for each, the column that has
                those, or one name for all. A stranger gets the crowd's prediction.
            panel: Predict for a group: a list of names, or a dict of traits and their values.
            machine: Also use the labels of a machine that the model was trained with: its name,
                which is then a column of `texts`, or a dict from its name to its labels.
            confidence: A dict from a machine's name to its confidences, or to their column.
        """
        distributions = self._answer(texts, readout, annotator, panel, machine, confidence).shares
        return self.task.shares(distributions)

    def predict(
        self,
        texts: Texts,
        *,
        annotator: Any = None,
        panel: Any = None,
        machine: Any = None,
        confidence: Any = None,
    ) -> list[Any]:
        """Return each text's label: the likeliest class, unless the run saved a threshold.

        A multi-label model gives a list of classes for each. For an `annotator` or a `panel`, as
        in `predict_proba`, a scale's label is the median.
        """
        labels = self._answer(texts, "ce", annotator, panel, machine, confidence).labels
        return self.task.named(labels)

    def _answer(
        self, texts: Texts, readout: str, annotator: Any, panel: Any, machine: Any, confidence: Any
    ) -> Answer:
        """Return the distributions and the labels of some texts, for the crowd or for people.

        Args:
            texts: A table or a list of texts, as the user gave it.
            readout: `ce` is calibrated. `md` and `wasserstein` are sharpened for those distances.
            annotator: A name for each text, the column that has those, one name for all, or None.
            panel: A list of names, a dict of traits and their values, or None.
            machine: As for `predict_proba`.
            confidence: As for `predict_proba`.
        """
        texts = as_columns(texts)
        items = fields_of(texts, self.fields)
        if annotator is not None and panel is not None:
            raise WelError("a prediction is for an annotator or for a panel. Leave one out.")
        audience = None
        if annotator is not None:
            names = names_of(annotator, texts, len(items))
            audience = Audience.of_rows(people_of(self), names)
            warn_of_strangers(Counter(strangers(audience, names)))
        elif panel is not None:
            audience = Audience.of_panel(people_of(self), panel)
        labels = given_in_python(texts, self._manifest, machine, confidence, len(items))
        crowd = with_machine_labels(predict_crowd(self, items), self._manifest, labels)
        audience = audience and having_read(audience, self, items)
        return answer(self._manifest, crowd, audience, readout)


def _read_run(folder: Path, precision: str) -> tuple[Manifest, dict[str, Group]]:
    """Read the manifest of a run or of a shipped model, and the members that were not pruned."""
    RunFolder(folder).check_finished()
    manifest = Manifest.read(folder / MANIFEST)
    weights = manifest.weight_by_member
    groups = {}
    for entry in manifest.groups:
        unpruned = [member for member in entry.members if weights[entry.full_name(member)]]
        if unpruned:
            groups[entry.name] = load_group(folder, entry.only(unpruned), precision)
    return manifest, groups


def predict_crowd(ensemble: Ensemble, texts: Sequence[Text]) -> np.ndarray:
    """Return the crowd's calibrated [texts, questions, answers] distributions.

    Texts that are incomplete, or too long to read whole, are counted in the log.
    """
    for message, count in count_gaps(texts, ensemble.fields).items():
        log.warning(message, count)
    by_chunk = [np.empty((0, *ensemble.task.shape))]
    cut = 0
    for first in range(0, len(texts), CHUNK):
        chunk = texts[first : first + CHUNK]
        distributions, _ = mix(ensemble, chunk)
        by_chunk.append(distributions)
        cut += count_cut(ensemble, chunk)
    log_cut(ensemble, cut, len(texts))
    return np.concatenate(by_chunk)


def having_read(audience: Audience, ensemble: Ensemble, texts: Sequence[Text]) -> Audience:
    """Return an audience with what any members that know its annotators make of its rows."""
    texts = with_all_fields(texts, ensemble.fields)
    viewpoints = Viewpoints.of(ensemble._manifest, ensemble._groups, texts)
    return audience._replace(viewpoints=viewpoints)


def unfamiliar(ensemble: Ensemble, texts: Sequence[Text]) -> np.ndarray | None:
    """Return [texts]: whether each is unlike those learned from, or None if it cannot say."""
    if ensemble._familiarity is None:
        return None
    by_chunk = [np.zeros(0, bool)]
    for first in range(0, len(texts), CHUNK):
        by_chunk.append(ensemble._familiarity.is_unfamiliar(texts[first : first + CHUNK]))
    return np.concatenate(by_chunk)


def people_of(ensemble: Ensemble) -> People:
    """Return a model's annotators with their annotator model, or refuse a model that has none."""
    if ensemble._people is None:
        raise WelError(
            f"this run has no annotator model, or its {ANNOTATOR_MODEL} is damaged. To add it, run"
            " the training command again with --config.annotators.model=True, which trains no"
            " member again. The annotations must name their annotators. A shipped model has it"
            " only if it was saved with annotators=True, and an exported one never."
        )
    return ensemble._people


def _main_reader(ensemble: Ensemble) -> TokenReader | None:
    """Return the ensemble's first group that reads tokens and was not pruned, or None."""
    readers = [group for group in ensemble._groups.values() if isinstance(group, TokenReader)]
    return readers[0] if readers else None


def count_cut(ensemble: Ensemble, texts: Sequence[Text]) -> int:
    """Return how many of the texts are too long for the main encoder."""
    encoder = _main_reader(ensemble)
    return tokenize(encoder.tokenizer, encoder.text, texts).cut if encoder else 0


def log_cut(ensemble: Ensemble, cut: int, total: int) -> None:
    """Log that `cut` out of `total` texts were too long for the main encoder, unless none was."""
    encoder = _main_reader(ensemble)
    if cut and encoder:
        log.info("%s", cut_notice(cut, total, encoder.text))


def mix(ensemble: Ensemble, texts: Sequence[Text]) -> tuple[np.ndarray, np.ndarray]:
    """Run the members on some texts, and mix and calibrate their predictions.

    A text with fewer fields than the model reads gets empty ones before its own.

    Returns:
        The ensemble's [texts, questions, answers] distributions, and the members' [texts] spread.
        That is their weighted mean total-variation distance from their mixture, from 0 to 1.
    """
    texts = with_all_fields(texts, ensemble.fields)
    logits = np.concatenate([group.logits(texts) for group in ensemble._groups.values()])
    by_member = ensemble.task.predicted(logits.astype(float))
    readout = ensemble._manifest.readout.unpruned()
    mixture = np.tensordot(readout.weights, by_member, axes=1)
    distances = abs(by_member - mixture).sum(-1) / 2
    spread_by_question = np.tensordot(readout.weights, distances, axes=1)
    return read_out(by_member, readout), spread_by_question.mean(1)
