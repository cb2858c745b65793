"""From labels as they were typed to classes: spelling, merging, dropping and order."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from wel_jax.data.cells import factorize, folded, number, tidy
from wel_jax.errors import WelError, closest, listing

MAX_CLASSES = 200


def label_key(label: str) -> str:
    """`Yes`, `yes ` and `yes.` are one label, and so are `1` and `1.0`."""
    value = number(label := folded(label))
    return label.removesuffix(".") or label if value is None else f"{value + 0.0:.15g}"


class Spellings(NamedTuple):
    codes: np.ndarray
    """For each cell, an index into the two lists."""
    keys: list[str]
    names: list[str]
    merged: list[str]
    """The spellings that were read as another."""


def unify(cells: np.ndarray, key: Callable[[str], str]) -> Spellings:
    """Group cells by `key`, and name each group by its commonest spelling."""
    codes, distinct = factorize(cells)
    uses = np.bincount(codes, minlength=len(distinct))
    groups, keys = pd.factorize(np.array([key(cell) for cell in distinct], object))
    # Among equally common spellings the alphabet decides, so the order of rows does not.
    ranked = sorted(range(len(distinct)), key=lambda i: (uses[i], tidy(distinct[i])))
    best = {groups[i]: tidy(distinct[i]) for i in ranked}
    names = [best[group] for group in range(len(keys))]
    merged = [
        f'"{cell}" as "{names[group]}" ({count:,})'
        for cell, group, count in zip(distinct, groups, uses)
        if tidy(cell) != names[group]
    ]
    return Spellings(groups[codes], list(keys), names, merged)


def known_key(word: str, keys: Sequence[str], flag: str, key: Callable[[str], str]) -> str:
    """A flag's value must name something in the data, or a typo would change nothing."""
    if key(word) not in keys:
        raise WelError(
            f'{flag} names "{word}", which is not in the data. There are {listing(sorted(keys))}.'
            + closest(word, keys, f"{flag} ")
        )
    return key(word)


def renames(merges: Sequence[str], keys: Sequence[str]) -> dict[str, str]:
    """From each merged label's key to its new name."""
    pairs = [merge.partition("=") for merge in merges]
    for merge, (old, _, new) in zip(merges, pairs):
        if not (old.strip() and new.strip()):
            raise WelError(f'--merge takes OLD=NEW, as in --merge maybe=no, not "{merge}".')
    return {known_key(old, keys, "--merge", label_key): tidy(new) for old, _, new in pairs}


def combined(names: Sequence[str]) -> str | None:
    """A label such as `a,b` whose parts also stand alone, if there is one."""
    keys = {label_key(name) for name in names}
    for name in names:
        parts = [label_key(part) for part in re.split(r"[,;|]", name)]
        if len(parts) > 1 and keys.issuperset(parts):
            return name
    return None


def check_class_count(where: str, names: Sequence[str], judgements: int, items: int) -> None:
    count = len(names)
    if count > MAX_CLASSES or (count > 12 and count > 0.6 * judgements) or 30 < count >= items:
        raise WelError(
            f"{where} has {count:,} different labels in {judgements:,} judgements, such as"
            f" {listing(names[:3])}. That looks like free text or ids, and the limit is"
            f" {MAX_CLASSES} classes. Name the right column with --label, or --merge some."
        )


def doubts(classes: Sequence[str]) -> list[str]:
    """Notes on classes that may be missing values or slips. They are kept, since they may not."""
    words = [name for name in classes if number(name) is None]
    among_numbers = len(words) < len(classes) - len(words)
    return [
        f'"{name}" is read as a class; if it is none, pass --drop or --merge'
        for name in words
        if among_numbers or folded(name) in ("na", "n/a", "nan", "null")
    ]


def in_order(
    names: Sequence[str], order: Sequence[str]
) -> tuple[tuple[str, ...], tuple[float, ...] | None]:
    """The classes, and their values if they are a scale.

    Numbers sort as numbers, and three or more of them are a scale unless `order` is `none`.
    """
    words = [word.strip() for word in order[0].split(",")] if len(order) == 1 else list(order)
    if len(words) > 1:
        by_key, keys = {label_key(name): name for name in names}, [label_key(w) for w in words]
        if missing := [name for key, name in by_key.items() if key not in keys]:
            raise WelError(
                f"--order lacks {listing(missing)}. Add each, or leave it out with --drop."
            )
        if len(set(keys)) < len(keys):
            raise WelError("--order names a class twice. List each once, from low to high.")
        classes = tuple(by_key.get(key, word) for key, word in zip(keys, words))
        return classes, tuple(map(float, range(len(classes))))
    numbers = {name: value for name in names if (value := number(name)) is not None}
    classes = tuple(sorted(names, key=lambda x: (x not in numbers, numbers.get(x), folded(x))))
    if words not in ([], ["none"], ["numeric"]) or (
        words == ["numeric"] and len(numbers) < len(names)
    ):
        raise WelError(f"--order takes the classes from low to high. They are {listing(classes)}.")
    scale = len(numbers) == len(names) and words != ["none"] and (len(names) > 2 or bool(words))
    return classes, tuple(numbers[name] for name in classes) if scale else None
