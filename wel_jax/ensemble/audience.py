"""Whom a prediction is for: the crowd, each row's own annotators, or one panel."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.annotators.model import corrections, personal
from wel_jax.annotators.panels import median_shares
from wel_jax.data.cells import as_cell, column_key
from wel_jax.ensemble.manifest import Manifest
from wel_jax.ensemble.people import People
from wel_jax.ensemble.readout import as_readout
from wel_jax.ensemble.viewpoints import Viewpoints
from wel_jax.errors import WelError, closest, listing

log = logging.getLogger(__name__)

UNKNOWN = "unknown annotators: %d, on %d rows (%s). They get the crowd's prediction."
_NUMBERS_AT_ONCE = 2**20
"""A panel's predictions are made in pieces of about this size, to bound the memory."""
_MOST_NAMES_FOR_A_HINT = 5000


class Audience(NamedTuple):
    """The annotators for whom some rows are predicted.

    Either each row has annotators of its own, or the same annotators, a panel, judge every row.
    """

    people: People
    """All whom the model knows, with the annotator model."""
    annotators: np.ndarray
    """[annotators]: each one's index among the people, or -1 for one whom the model does not know.

    Outside a panel, a person has an entry for each row that they judge.
    """
    rows: np.ndarray | None = None
    """[annotators]: the row that each judges. None for a panel, in which each judges every row."""
    viewpoints: Viewpoints | None = None
    """What any members that know the annotators make of the rows."""

    @classmethod
    def of_rows(cls, people: People, names: Sequence[Sequence[str]]) -> "Audience":
        """Return the audience in which each row has the annotators of these names."""
        all_names = [name for row_names in names for name in row_names]
        rows = np.repeat(np.arange(len(names)), [len(row_names) for row_names in names])
        return cls(people, _find_known(people, all_names), rows)

    @classmethod
    def of_judgements(
        cls, people: People, data: Annotations, viewpoints: Viewpoints | None = None
    ) -> "Audience":
        """Return the audience with an entry for each judgement: its annotator, on its item."""
        person_of_annotator = _find_known(people, data.annotators or ())
        return cls(people, person_of_annotator[data.annotator], data.item, viewpoints)

    @classmethod
    def of_panel(cls, people: People, panel: str | Iterable[Any] | Mapping[str, Any]) -> "Audience":
        """Return the audience in which the same annotators judge every row.

        Args:
            people: The annotators whom the model knows.
            panel: Their names, or values by trait. As a string that is `A,B` or `TRAIT=VALUE`.
        """
        if isinstance(panel, str):
            panel = _parse_panel(people, panel)
        if isinstance(panel, Mapping):
            return cls(people, _people_with_traits(people, panel))
        names = [as_cell(name).strip() for name in panel]
        return cls(people, _people_named(people, [name for name in names if name]))

    def personal_distributions(self, probs: np.ndarray) -> np.ndarray:
        """Return [annotators, questions, answers]: each annotator's distribution for their row.

        This is not for a panel, whose annotators have no row of their own.

        Args:
            probs: The crowd's [rows, questions, answers] distributions.
        """
        assert self.rows is not None
        return self._personal(probs, self.rows, self._corrections())

    def shares(self, probs: np.ndarray) -> np.ndarray:
        """Return each row's distribution among its annotators: the mean of their personal ones.

        Args:
            probs: The crowd's [rows, questions, answers] distributions. The result is shaped alike.
        """
        if self.rows is not None:
            totals = np.zeros_like(probs)
            np.add.at(totals, self.rows, self.personal_distributions(probs))
            return totals / totals.sum(-1, keepdims=True)
        personal_corrections = self._corrections()
        rows_at_once = max(1, _NUMBERS_AT_ONCE // personal_corrections.size)
        pieces = [probs[:0]]  # With no rows, this gives the result its shape.
        for first in range(0, len(probs), rows_at_once):
            rows = np.arange(first, min(first + rows_at_once, len(probs)))
            pieces.append(self._personal(probs, rows[:, None], personal_corrections).mean(axis=1))
        return np.concatenate(pieces)

    def sizes(self, row_count: int, known_only: bool = False) -> np.ndarray:
        """Return [rows]: how many annotators judge each row.

        With `known_only`, those whom the model does not know are not counted.
        """
        is_counted = self.annotators >= 0 if known_only else np.ones(len(self.annotators), bool)
        if self.rows is None:
            return np.full(row_count, is_counted.sum())
        return np.bincount(self.rows[is_counted], minlength=row_count)

    def _corrections(self) -> np.ndarray:
        """Return [annotators, questions, answers + 1]: how each differs from the crowd.

        The last axis has a bias on each answer, and then a scale on their reaction to the text.
        """
        model = self.people.model
        model_of_audience = model._replace(own=model.own[self.annotators])
        memberships = self.people.roster.memberships[self.annotators]
        return np.asarray(corrections(model_of_audience, memberships))

    def _personal(
        self, probs: np.ndarray, rows: np.ndarray, personal_corrections: np.ndarray
    ) -> np.ndarray:
        """Turn the crowd's distributions into each annotator's. An unknown one keeps the crowd's.

        Args:
            probs: The crowd's [rows, questions, answers] distributions.
            rows: The rows to predict, as indices that broadcast to [..., annotators].
            personal_corrections: [annotators, questions, answers + 1], from `_corrections`.
        """
        crowd = probs[rows]
        centre = self.people.model.centre
        corrected = np.asarray(personal(centre, crowd, personal_corrections), float)
        corrected = corrected / corrected.sum(-1, keepdims=True)
        is_known = self.annotators >= 0
        has_head = is_known & self.people.judged[self.annotators]
        if self.viewpoints and has_head.any():
            rows, annotators, has_head = np.broadcast_arrays(rows, self.annotators, has_head)
            corrected[has_head] = self.viewpoints.personal(
                probs[rows[has_head]], corrected[has_head], rows[has_head], annotators[has_head]
            )
        return np.where(is_known[:, None, None], corrected, crowd)


def _find_known(people: People, names: Sequence[str]) -> np.ndarray:
    """Return each name's index among the people, or -1 if the model knows nothing of them."""
    indices = people.roster.find(names)
    return np.where(people.known[indices], indices, -1)


def _parse_panel(people: People, flag: str) -> list[str] | dict[str, str]:
    """Parse the text of `--panel`: `A,B` into a list of names, and `TRAIT=VALUE` into a dict."""
    is_one_name = _find_known(people, [flag])[0] >= 0  # A name may have a comma or an equals sign.
    if is_one_name:
        return [flag]
    if "=" in flag:
        trait, value = flag.split("=", 1)
        return {trait: value}
    return flag.split(",")


def _people_named(people: People, names: Sequence[str]) -> np.ndarray:
    """Return the index among the people of each name in a panel, or -1 for an unknown name.

    Unknown names are logged as a warning. If no name is known, that is a `WelError`.
    """
    indices = _find_known(people, names)
    known_names = np.array(people.roster.names, object)[people.known]
    unknown_names = [name for name, index in zip(names, indices) if index < 0]
    hint = closest(unknown_names[0], known_names[:_MOST_NAMES_FOR_A_HINT]) if unknown_names else ""
    if len(unknown_names) == len(names):
        raise WelError(
            "the panel names none of this run's annotators, who are"
            f" {listing(known_names, limit=8)}.{hint}"
        )
    if unknown_names:
        message = "unknown annotators in the panel: %d (%s). They count as the crowd.%s"
        log.warning(message, len(unknown_names), listing(unknown_names, limit=5), hint)
    return indices


def _people_with_traits(people: People, value_by_trait: Mapping[str, Any]) -> np.ndarray:
    """Return the indices of the people who have all of these values. Refuse if there are none."""
    roster = people.roster
    has_all_values = np.ones(len(roster.names), bool)
    for name, value in value_by_trait.items():
        trait_index = _find_trait(people, name)
        trait = roster.traits[trait_index]
        value = as_cell(value)
        (group,) = trait.group_of([value])
        if group < 0:
            raise WelError(
                f'no one\'s {name} is "{value}". Choose from {listing(trait.groups)}.'
                f"{closest(value, trait.groups)}"
            )
        has_all_values &= roster.groups[:, trait_index] == group
        message = "The panel: %s is %s, which leaves %d people."
        log.info(message, name, trait.groups[group], has_all_values.sum())
    if not has_all_values.any():
        raise WelError("no one is in all of the panel's groups. Leave one out.")
    return np.flatnonzero(has_all_values)


def _find_trait(people: People, name: str) -> int:
    """Return the index of the people's trait of this name, or refuse the name."""
    known_names = [trait.name for trait in people.roster.traits]
    for index, known_name in enumerate(known_names):
        if column_key(known_name) == column_key(name):
            return index
    remedy = "Run its training command again with --profiles FILE, which trains nothing."
    if known_names:
        remedy = f"It has {listing(known_names)}.{closest(name, known_names)}"
    raise WelError(f'this run knows no trait "{name}". {remedy}')


class Answer(NamedTuple):
    """What an audience would say of some rows."""

    probs: np.ndarray
    """[rows, questions, answers]: the calibrated distributions."""
    shares: np.ndarray
    """The same, in the read-out that was asked for."""
    labels: np.ndarray
    """[rows, questions]"""


def answer(model: Manifest, crowd: np.ndarray, audience: Audience | None, readout: str) -> Answer:
    """Return the distributions and the labels that an audience is predicted to give to some rows.

    A row whose annotators are all unknown to the model gets the crowd's.

    Args:
        model: The model, which has the read-outs and the thresholds.
        crowd: The crowd's calibrated [rows, questions, answers] distributions.
        audience: Who judges the rows, or None for the crowd.
        readout: `ce` for calibrated shares, or `md` or `wasserstein` for shares that are sharpened
            for the Manhattan or the Wasserstein distance.
    """
    of_crowd = Answer(crowd, as_readout(crowd, model.readout, readout), model.decide(crowd))
    if audience is None:
        return of_crowd
    probs = audience.shares(crowd)
    shares = probs
    if readout != "ce":
        sizes = audience.sizes(len(crowd))
        concentration = audience.people.concentration
        shares = median_shares(probs, sizes, concentration, along_scale=readout == "wasserstein")
    has_known_judge = audience.sizes(len(crowd), known_only=True) > 0
    return Answer(
        probs=np.where(has_known_judge[:, None, None], probs, of_crowd.probs),
        shares=np.where(has_known_judge[:, None, None], shares, of_crowd.shares),
        labels=np.where(has_known_judge[:, None], model.decide_for_people(probs), of_crowd.labels),
    )


def own_labels(model: Manifest, crowd: np.ndarray, audience: Audience) -> np.ndarray:
    """Return [annotators, questions]: the label that each annotator would give to their row.

    Args:
        model: The model, which has the thresholds.
        crowd: The crowd's calibrated [rows, questions, answers] distributions.
        audience: Each row's own annotators. One whom the model does not know gets the crowd's
            label.
    """
    personal_labels = model.decide_for_people(audience.personal_distributions(crowd))
    crowd_labels = model.decide(crowd)[audience.rows]
    is_known = audience.annotators >= 0
    return np.where(is_known[:, None], personal_labels, crowd_labels)


def strangers(audience: Audience, names: Sequence[Sequence[str]]) -> list[str]:
    """List the annotators whom the model does not know, once for each row that they judge.

    Args:
        audience: The result of `Audience.of_rows` for these names.
        names: The names of each row's annotators.
    """
    all_names = (name for row_names in names for name in row_names)
    return [name for name, index in zip(all_names, audience.annotators) if index < 0]


def warn_of_strangers(rows_by_name: Mapping[str, int]) -> None:
    """Log the annotators who were not known, if any, given how many rows each has."""
    if rows_by_name:
        shown = listing((name or "an empty cell" for name in rows_by_name), limit=5)
        log.warning(UNKNOWN, len(rows_by_name), sum(rows_by_name.values()), shown)
