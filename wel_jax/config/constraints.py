"""Declaring what a config key may be, and building dataclasses from keys that obey it."""

import dataclasses
import math
import os
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

from wel_jax.errors import WelError, closest, listing

T = TypeVar("T")


class Constraint(NamedTuple):
    """A test of a number, and the words that complete "must be"."""

    holds: Callable[[float], bool]
    wanted: str


Count = Annotated[
    int,
    Constraint(lambda number: number >= 1 and number == int(number), "a whole number from 1 up"),
]
Index = Annotated[
    int,
    Constraint(lambda number: number >= 0 and number == int(number), "a whole number from 0 up"),
]
Seed = Annotated[int, Constraint(lambda number: 0 <= number < 2**31, "from 0 to 2147483647")]
Positive = Annotated[float, Constraint(lambda number: number > 0, "above 0")]
NonNegative = Annotated[float, Constraint(lambda number: number >= 0, "a number from 0 up")]
Share = Annotated[float, Constraint(lambda number: 0 <= number < 1, "from 0 to below 1")]
Rate = Annotated[float, Constraint(lambda number: 0 <= number <= 1, "from 0 to 1")]
Function = Callable[..., Any]
Auto = Literal["auto"]
"""In place of a number, the one that suits the encoder: see `members/recipes.py`."""


def build(section: type[T], values: Mapping[str, Any], prefix: str = "", /, **given: Any) -> T:
    """Make a dataclass from dotted keys, and check each value against its field's type.

    Args:
        section: The dataclass. A field that is a dataclass is a subsection, and one that is a
            dict is a subsection whose keys the user names.
        values: The whole config, by dotted key.
        prefix: What the section's keys start with.
        given: The fields that do not come from keys.
    """
    arguments = dict(given)
    for field in dataclasses.fields(section):  # type: ignore[arg-type]
        if field.name not in given:
            arguments[field.name] = _build_field(field.type, values, prefix + field.name)
    return section(**arguments)


def _build_field(field_type: Any, values: Mapping[str, Any], key: str) -> Any:
    """Return the checked value of the field at `key`.

    For a dataclass or a dict, that is built from all the keys under `key`.
    """
    prefix = f"{key}."
    if dataclasses.is_dataclass(field_type):
        return build(field_type, values, prefix)  # type: ignore[arg-type]
    if get_origin(field_type) is dict:
        _, entry_type = get_args(field_type)
        keys = [name for name in values if name.startswith(prefix)]
        return {name.removeprefix(prefix): check(entry_type, values[name], name) for name in keys}
    return check(field_type, values[key], key)


def check(field_type: Any, value: Any, key: str) -> Any:
    """Return a value in the form that its type asks for, or refuse it.

    Args:
        field_type: A plain type, or a tuple, a `Literal`, a number with a `Constraint` or a union.
        value: What the config has.
        key: Its dotted key, for the message.

    >>> check(tuple[Count, ...], [1.0, 2], "sweep.sizes")
    (1, 2)
    """
    form, parts = get_origin(field_type), get_args(field_type)
    if form is tuple:
        entries = value if isinstance(value, tuple | list | range) else [value]
        return tuple(check(parts[0], entry, key) for entry in entries)
    if form is Union and parts[1] == Auto:
        return value if value == "auto" else check(parts[0], value, key)
    if form is Union:
        return _check_part(parts[0], value, key)
    if form is Literal:
        return _check_choice(parts, value, key)
    if form is Annotated:
        number_type, constraint = parts
        return number_type(_check_number(constraint, value, key))
    if form is Callable:
        return _check_function(value, key)
    if field_type is str and isinstance(value, os.PathLike | int | float):
        return str(value)
    return value


def _check_part(names: Any, value: Any, key: str) -> Any:
    """Check a key that takes either a built-in name or a user's function, such as `members.view`.

    `names` is the `Literal` type that lists the built-in names.
    """
    if callable(value):
        return _check_function(value, key)
    if isinstance(value, str):
        return check(names, value, key)
    wanted = "a function"
    if hasattr(value, "update"):  # It is an optax transformation itself.
        wanted = "a function that gives it, as in `lambda hyper: optax.lion(1e-5)`"
    raise WelError(
        f"{key} is a {type(value).__name__}. Set it to a name, or to {wanted}. See docs/parts.md."
    )


def _check_choice(choices: tuple[str, ...], value: Any, key: str) -> str:
    """Return a value if it is one of the choices, and otherwise refuse it.

    An empty string among the choices means "not set", and the message does not offer it.
    """
    if value not in choices:
        shown = [choice for choice in choices if choice]
        hint = closest(str(value), shown)
        raise WelError(f'{key} is "{value}". Choose from {listing(shown)}.{hint}')
    return value


def _check_number(constraint: Constraint, value: Any, key: str) -> float:
    """Check that a value is a finite number that meets its constraint."""
    is_number = isinstance(value, int | float) and math.isfinite(value)
    if not (is_number and constraint.holds(value)):
        raise WelError(f"{key} must be {constraint.wanted}, not {value}.")
    return value


def _check_function(value: Any, key: str) -> Function:
    """Check that a value is a function."""
    if not callable(value):
        raise WelError(f"{key} must be a function. See docs/parts.md.")
    return value
