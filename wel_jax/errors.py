"""The one exception that stands for a user's mistake, and help in wording it."""

import contextlib
import difflib
import functools
import traceback
from collections.abc import Iterable, Iterator


class WelError(ValueError):
    """Bad input. The message gives the place, the cause and the remedy."""


def closest(word: str, known: Iterable[str], prefix: str = "") -> str:
    """' Did you mean X?' for the known word that this one may be a slip for, or nothing."""
    typed = word.casefold()
    by_folded = {name.casefold(): name for name in known if name != word}
    for match in difflib.get_close_matches(typed, by_folded, n=5, cutoff=0.75):
        # What follows a shared section or dashes must be alike too. Another first letter or
        # another number makes another thing, as with `unsafe` and `safe`, or `w12` and `w13`.
        pairs = zip(typed.lstrip("-").split("."), match.lstrip("-").split("."))
        ours, theirs = next(((a, b) for a, b in pairs if a != b), (typed, match))
        renumbered = ours != theirs and ours.strip("0123456789") == theirs.strip("0123456789")
        alike = difflib.SequenceMatcher(None, ours, theirs).ratio() >= 0.65
        if alike and ours[:1] == theirs[:1] and not renumbered:
            return f" Did you mean {prefix}{by_folded[match]}?"
    return ""


def listing(names: Iterable[object], limit: int = 20) -> str:
    """Names joined by commas, cut short so that a message stays readable."""
    words = [str(name)[:60] for name in names]
    rest = f" and {len(words) - limit} more" if len(words) > limit else ""
    return ", ".join(words[:limit]) + rest


def first_line(error: BaseException) -> str:
    """The gist of another library's error."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300].rstrip(".")


def function_name(function: object) -> str:
    """What messages, reports and records call a user's function."""
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__name__", None) or type(function).__name__


class Fault(Exception):
    """What is wrong with a function's result, in words that follow its name."""


@contextlib.contextmanager
def blaming(key: str, function: object, wanted: str) -> Iterator[None]:
    """Turn a `Fault` or a failure of a config's function into a message that names it."""
    name = f"{key} ({function_name(function)})"
    try:
        yield
    except Fault as fault:
        raise WelError(f"{name} {fault}. {wanted}") from fault
    except WelError:
        raise
    except Exception as error:  # The function is the user's own.
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.name == function_name(function)]
        place = f" at line {own[-1].lineno}" if own else ""
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise WelError(f"{name} fails{place}: {cause}. {wanted}") from error
