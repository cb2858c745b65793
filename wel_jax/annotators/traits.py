"""Put annotators into groups, by the values of their traits."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wel_jax.annotations import Annotations
from wel_jax.annotators.agreement import label_counts
from wel_jax.annotators.profiles import Profiles, read_profiles
from wel_jax.data.cells import column_key, folded, number
from wel_jax.data.controls import person_key
from wel_jax.errors import WelError, listing

log = logging.getLogger(__name__)

SMALLEST_GROUP = 5
"""A report says nothing of a group of fewer people."""
_MAX_NUMBERS_WITHOUT_BANDS = 7
_BANDS = 4


class Trait(NamedTuple):
    """One way to put people into groups."""

    name: str
    groups: Sequence[str]
    edges: Sequence[float] = ()
    """Where each band but the first begins, for a trait such as age."""

    @classmethod
    def of(cls, name: str, values: np.ndarray) -> "Trait":
        """Make a trait with a group for each value, or with four bands if it has many numbers.

        Args:
            name: The trait's name.
            values: `[people]`, each one's value as a string, which is empty if it is not known.

        >>> Trait.of("diet", np.array(["vegan", "Vegan", "any", "vegan", ""])).groups
        ['any', 'vegan']
        """
        uses = Counter(values[values != ""].tolist())
        parsed = [number(value) for value in uses.elements()]
        numbers = np.array([value for value in parsed if value is not None])
        is_mostly_numbers = len(numbers) >= uses.total() / 2
        if is_mostly_numbers and len(set(numbers)) > _MAX_NUMBERS_WITHOUT_BANDS:
            return cls._in_bands(name, numbers)
        # Of several spellings of one value, the commonest comes last, and so stays.
        rarest_first = sorted(uses, key=lambda value: (uses[value], value))
        spellings = {folded(value): value for value in rarest_first}
        return cls(name, sorted(spellings.values()))

    @classmethod
    def _in_bands(cls, name: str, numbers: np.ndarray) -> "Trait":
        """Make a trait whose groups are ranges, such as `18-25`, with about as many people each."""
        quantiles = np.quantile(numbers, np.arange(1, _BANDS) / _BANDS, method="higher")
        edges = np.unique(quantiles[quantiles > numbers.min()])
        band_of_number = edges.searchsorted(numbers, "right")
        groups = []
        for band in range(len(edges) + 1):
            in_band = numbers[band_of_number == band]
            groups.append(f"{in_band.min():g}-{in_band.max():g}")
        return cls(name, groups, edges.tolist())

    def group_of(self, values: Sequence[str]) -> np.ndarray:
        """Return the index in `groups` of each of these values, or -1 for one that is in none."""
        index_by_key = {folded(group): index for index, group in enumerate(self.groups)}
        index_by_value = {}
        for value in set(values):
            as_number = number(value) if self.edges else None
            if as_number is None:
                index_by_value[value] = index_by_key.get(folded(value), -1)
            else:
                index_by_value[value] = int(np.searchsorted(self.edges, as_number, "right"))
        return np.array([index_by_value[value] for value in values], int)


class Roster(NamedTuple):
    """People, and the groups that they are in."""

    names: tuple[str, ...]
    traits: tuple[Trait, ...]
    groups: np.ndarray
    """[people, traits]: indices into each trait's groups, -1 where it is not known."""

    @classmethod
    def of(cls, annotators: Sequence[str], profiles: Profiles | None = None) -> "Roster":
        """Make a roster of the annotators, and after them of anyone else who has a profile.

        Args:
            annotators: The names in the annotations.
            profiles: What is known of them and of others, if anything.
        """
        if not profiles:
            return cls(tuple(annotators), (), np.full((len(annotators), 0), -1))
        traits = tuple(Trait.of(name, values) for name, values in profiles.traits.items())
        unknown_groups = np.full((len(annotators), len(traits)), -1)
        roster = cls(tuple(annotators), traits, unknown_groups).with_profiles(profiles)
        described = (roster.groups[: len(annotators)] >= 0).any(axis=1).sum()
        summary = ", ".join(f"{trait.name} ({len(trait.groups)} groups)" for trait in traits)
        log.info("%d of %d annotators have a profile: %s.", described, len(annotators), summary)
        return roster

    def with_profiles(self, profiles: Profiles) -> "Roster":
        """Return the roster with the profiles' new people added, and unknown groups filled in.

        Groups that are known already stay, and traits that the roster lacks are ignored.
        """
        indices = self.find(profiles.names)
        newcomers = [name for name, index in zip(profiles.names, indices) if index < 0]
        groups = np.pad(self.groups, [(0, len(newcomers)), (0, 0)], constant_values=-1)
        names = (*self.names, *newcomers)
        rows = self._replace(names=names).find(profiles.names)

        values_by_key = {column_key(name): values for name, values in profiles.traits.items()}
        for column, trait in enumerate(self.traits):
            values = values_by_key.get(column_key(trait.name))
            if values is not None:
                old_groups = groups[rows, column]
                new_groups = trait.group_of(list(values))
                groups[rows, column] = np.where(old_groups < 0, new_groups, old_groups)
        return self._replace(names=names, groups=groups)

    def find(self, names: Sequence[str]) -> np.ndarray:
        """Return the index in the roster of each name, in any spelling, or -1 for a stranger."""
        index_by_name = {name: index for index, name in enumerate(self.names)}
        inexact_names = set(names) - index_by_name.keys()
        if inexact_names:
            index_by_key = {person_key(name): index for name, index in index_by_name.items()}
            for name in inexact_names:
                index_by_name[name] = index_by_key.get(person_key(name), -1)
        return np.array([index_by_name[name] for name in names], int)

    @property
    def memberships(self) -> np.ndarray:
        """[people, traits]: each one's group, numbered from 1 across traits, or 0 if unknown."""
        group_counts = [len(trait.groups) for trait in self.traits]
        first_numbers = np.cumsum([1, *group_counts])[:-1]
        return np.where(self.groups < 0, 0, self.groups + first_numbers).astype(np.int32)


def roster_for(
    data: Annotations,
    profiles: Any,
    traits: Sequence[str],
    sources: Sequence[Any],
    options: Mapping[str, Any],
) -> Roster | None:
    """Return the data's annotators with their groups, or None if they are not named.

    Args:
        data: The annotations.
        profiles: A file or a table of profiles, or None.
        traits: The columns to use. With no `profiles` they are columns of the `sources`.
        sources: The files or tables that the annotations were read from.
        options: The flags that they were read with.
    """
    if profiles is None and not traits:
        return Roster.of(data.annotators) if data.annotators else None
    if not data.annotators:
        raise WelError("profiles and traits need the annotators' names. Pass --annotator COLUMN.")
    if profiles is None and not sources:
        raise WelError("--trait names a column of the profiles. Pass --profiles FILE too.")

    all_profiles = read_profiles(
        sources if profiles is None else [profiles],
        traits,
        data.annotators,
        column=options.get("annotator", ""),
        encoding=options.get("encoding", ""),
    )
    kept_profiles = _without_people(all_profiles, options.get("exclude", ()))
    kept_profiles = _without_people(kept_profiles, data.machines.names if data.machines else ())
    roster = Roster.of(data.annotators, kept_profiles)
    annotator_groups = roster.groups[: len(data.annotators)]
    if (annotator_groups < 0).all():
        raise WelError(
            "the profiles describe none of the annotators, who are"
            f" {listing(data.annotators, limit=5)}."
            f" They are of {listing(kept_profiles.names, limit=5)}. Use the same names in both."
        )
    return roster


def _without_people(profiles: Profiles, excluded: Sequence[str]) -> Profiles:
    """Return the profiles without those of the excluded people, in any spelling of their names."""
    excluded_keys = {person_key(name) for name in excluded}
    is_kept = np.array([person_key(name) not in excluded_keys for name in profiles.names])
    names = np.array(profiles.names, object)[is_kept]
    traits = {trait: values[is_kept] for trait, values in profiles.traits.items()}
    return Profiles(tuple(names), traits)


class Group(NamedTuple):
    """The annotators who share one value of a trait."""

    trait: str
    value: str
    annotators: np.ndarray
    """Their indices among the data's annotators."""
    votes: np.ndarray
    """[questions, answers]: how many of their judgements gave each answer."""


def shown_groups(roster: Roster, data: Annotations) -> list[Group]:
    """List the groups with enough annotators that no one can be singled out.

    Args:
        roster: The data's annotators, and perhaps other people after them, who do not count.
        data: The annotations.
    """
    votes_per_annotator = label_counts(data)
    annotator_groups = roster.groups[: len(votes_per_annotator)]
    shown = []
    for trait, group_of_annotator in zip(roster.traits, annotator_groups.T):
        sizes = np.bincount(group_of_annotator[group_of_annotator >= 0])
        for group in np.flatnonzero(sizes >= SMALLEST_GROUP).tolist():
            annotators = np.flatnonzero(group_of_annotator == group)
            votes = votes_per_annotator[annotators].sum(0)
            shown.append(Group(trait.name, trait.groups[group], annotators, votes))
    return shown
