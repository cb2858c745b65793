"""The one exception that stands for a user's mistake, and help in wording it."""

import contextlib
import difflib
import functools
import string
import traceback
from collections.abc import Iterable, Iterator

# How alike, from 0 to 1, a typed name and a known one must be for the known one to be suggested.
_MIN_NAME_SIMILARITY = 0.75
_MIN_PART_SIMILARITY = 0.65
# The most characters that a message shows.
_MAX_NAME_LENGTH = 60
_MAX_CAUSE_LENGTH = 300


class WelError(ValueError):
    """Bad input. The message gives the place, the cause and the remedy."""


class Diverged(WelError):
    """Training has blown up. In a sweep that ends one cell, and not the others."""


class Uncertified(WelError):
    """Dev cannot support a threshold's promise. In a sweep that ends one cell too."""


class Unused(WelError):
    """A config's key is changed, and would have no effect.

    Args:
        key: That key.
        complaint: The rest of the message, which follows the key.
    """

    def __init__(self, key: str, complaint: str) -> None:
        """Keep the key, for a sweep in whose other cells it does have an effect."""
        super().__init__(f"{key} {complaint}")
        self.key = key


def closest(word: str, known: Iterable[str], prefix: str = "") -> str:
    """Suggest the known word that a user may have meant, or return an empty string.

    Args:
        word: What the user typed.
        known: The words that would have been valid.
        prefix: What to put before the suggestion, such as a flag.

    >>> closest("txt", ["id", "text"], "--text ")
    ' Did you mean --text text?'
    >>> closest("w12", ["w13"])
    ''
    """
    typed = word.casefold()
    name_by_folded = {name.casefold(): name for name in known if name != word}
    for match in difflib.get_close_matches(typed, name_by_folded, n=5, cutoff=_MIN_NAME_SIMILARITY):
        if _may_be_a_typo(typed, match):
            return f" Did you mean {prefix}{name_by_folded[match]}?"
    return ""


def _may_be_a_typo(typed: str, known: str) -> bool:
    """Tell whether `typed` may be a typing mistake for the similar name `known`.

    Two keys look alike merely by sharing a section, such as `train.`, so only the first dotted part
    in which they differ is compared. Another first letter or another number is taken to name
    another thing, as with `unsafe` and `safe`, or `w12` and `w13`.
    """
    typed_part, known_part = _first_differing_parts(typed, known)
    if typed_part == known_part:
        return True
    if typed_part[:1] != known_part[:1]:
        return False
    if typed_part.strip(string.digits) == known_part.strip(string.digits):
        return False
    return difflib.SequenceMatcher(None, typed_part, known_part).ratio() >= _MIN_PART_SIMILARITY


def _first_differing_parts(first: str, second: str) -> tuple[str, str]:
    """Return the first parts between dots in which two names differ, or else the whole names.

    >>> _first_differing_parts("--train.rate", "--train.steps")
    ('rate', 'steps')
    """
    first_parts = first.lstrip("-").split(".")
    second_parts = second.lstrip("-").split(".")
    for first_part, second_part in zip(first_parts, second_parts):
        if first_part != second_part:
            return first_part, second_part
    return first, second


def listing(names: Iterable[object], limit: int = 20) -> str:
    """Join names by commas, and cut the list short so that a message stays readable.

    Args:
        names: What to list.
        limit: The most names to show.

    >>> listing("abcd", limit=2)
    'a, b and 2 more'
    """
    words = [str(name)[:_MAX_NAME_LENGTH] for name in names]
    rest = f" and {len(words) - limit} more" if len(words) > limit else ""
    return ", ".join(words[:limit]) + rest


def first_line(error: BaseException) -> str:
    """Return the first line of another library's error, or its type's name if it has no message."""
    message = str(error).strip() or type(error).__name__
    return message.splitlines()[0][:_MAX_CAUSE_LENGTH].rstrip(".")


def function_name(function: object) -> str:
    """Return the name by which messages, reports and records call a user's function."""
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__name__", None) or type(function).__name__


class Fault(Exception):
    """A wrong result from a user's function, which `blaming` turns into a `WelError`.

    The message starts with a verb, as in "returns shape (3,)", since it follows the function's
    name.
    """


@contextlib.contextmanager
def blaming(key: str, function: object, wanted: str) -> Iterator[None]:
    """Report any error in the `with` block as a `WelError` that names the user's function.

    Args:
        key: The config key that holds the function, such as `train.loss`.
        function: The user's function, which the `with` block calls.
        wanted: A sentence on what the function should do, which ends the message.
    """
    name = function_name(function)
    try:
        yield
    except Fault as fault:
        raise WelError(f"{key} ({name}) {fault}. {wanted}") from fault
    except WelError:
        raise
    except Exception as error:  # The function is the user's own, and may raise anything.
        frames = traceback.extract_tb(error.__traceback__)
        lines_in_function = [frame.lineno for frame in frames if frame.name == name]
        place = f" at line {lines_in_function[-1]}" if lines_in_function else ""
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise WelError(f"{key} ({name}) fails{place}: {cause}. {wanted}") from error
