"""Turn labels as they were typed into classes: their spelling and their order."""

import re
from collections.abc import Sequence

from wel_jax.data.cells import folded, number
from wel_jax.data.names import MISSING
from wel_jax.errors import WelError, listing

JOINER = re.compile(r"[,;|#\n]")
"""What tools put between the labels of one judgement."""


def label_key(label: str) -> str:
    """Return the form that all spellings of one label share.

    >>> label_key("Yes"), label_key("yes "), label_key("yes.")
    ('yes', 'yes', 'yes')
    >>> label_key("1.0")
    '1'
    """
    text = folded(label)
    value = number(text)
    if value is None:
        return text.removesuffix(".") or text
    return f"{value + 0.0:.15g}"  # Adding zero turns -0 into 0.


def doubts(classes: Sequence[str]) -> list[str]:
    """Write notes on the classes that may be missing values, slips or several labels in one.

    A word among classes that are mostly numbers may be a slip. All the classes are kept.
    """
    words = [name for name in classes if number(name) is None]
    mostly_numbers = len(words) < len(classes) / 2
    notes = [
        f'"{name}" is read as a class; if it is none, pass --drop or --merge'
        for name in words
        if mostly_numbers or folded(name) in MISSING
    ]
    with_separator = [f'"{name}"' for name in words if JOINER.search(name[1:-1])]
    if with_separator:
        shown = listing(with_separator)
        notes.append(f"read as one class each, and not as several labels: {shown}")
    return notes


def in_order(
    names: Sequence[str], order: Sequence[str]
) -> tuple[tuple[str, ...], tuple[float, ...] | None]:
    """Put the classes in order, and give them values if they are a scale.

    Unless `order` lists them, numbers come first by size, and then words by the alphabet. Three or
    more classes that are all numbers are a scale.

    Args:
        names: The classes.
        order: What --order says, if anything. That is the classes from low to high, perhaps in one
            string with commas, or `numeric` to make two numbers a scale, or `none` for no scale.

    Returns:
        The classes in order, and their values, which are None unless they are a scale.

    Raises:
        WelError: If `order` does not fit the classes.

    >>> in_order(["10", "2", "1"], [])
    (('1', '2', '10'), (1.0, 2.0, 10.0))
    >>> in_order(["high", "low"], ["low, high"])
    (('low', 'high'), (0.0, 1.0))
    """
    words = [word.strip() for word in order[0].split(",")] if len(order) == 1 else list(order)
    if len(words) > 1:
        ranks = tuple(float(rank) for rank in range(len(words)))
        return _in_given_order(names, words), ranks

    numbers = {}
    for name in names:
        value = number(name)
        if value is not None:
            numbers[name] = value
    numeric_classes = [name for name in names if name in numbers]
    numeric_classes.sort(key=lambda name: (numbers[name], folded(name)))
    word_classes = sorted((name for name in names if name not in numbers), key=folded)
    classes = (*numeric_classes, *word_classes)

    all_numeric = len(numbers) == len(names)
    if not words:
        is_scale = all_numeric and len(names) > 2
    elif words == ["none"]:
        is_scale = False
    elif words == ["numeric"] and all_numeric:
        is_scale = True
    else:
        raise WelError(f"--order takes the classes from low to high. They are {listing(classes)}.")
    values = tuple(numbers[name] for name in classes) if is_scale else None
    return classes, values


def _in_given_order(names: Sequence[str], order: Sequence[str]) -> tuple[str, ...]:
    """Return the classes that --order lists, spelled as in `names` where the data has them.

    The order may add classes that nobody chose, but must have each of `names`, and none twice.
    """
    name_by_key = {label_key(name): name for name in names}
    ordered_keys = [label_key(word) for word in order]
    missing = [name for key, name in name_by_key.items() if key not in ordered_keys]
    if missing:
        raise WelError(f"--order lacks {listing(missing)}. Add each, or pass it to --drop.")
    if len(set(ordered_keys)) < len(ordered_keys):
        raise WelError("--order names a class twice. List each once, from low to high.")
    return tuple(name_by_key.get(key, word) for key, word in zip(ordered_keys, order))
