"""Declaring what a config key may be, and building dataclasses from keys that obey it."""

import dataclasses
import functools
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


Count = Annotated[int, Constraint(lambda x: x >= 1 and x == int(x), "a whole number from 1 up")]
Index = Annotated[int, Constraint(lambda x: x >= 0 and x == int(x), "a whole number from 0 up")]
Seed = Annotated[int, Constraint(lambda x: 0 <= x < 2**31, "from 0 to 2147483647")]
Positive = Annotated[float, Constraint(lambda x: x > 0, "above 0")]
NonNegative = Annotated[float, Constraint(lambda x: x >= 0, "a number from 0 up")]
Share = Annotated[float, Constraint(lambda x: 0 <= x < 1, "from 0 to below 1")]
Rate = Annotated[float, Constraint(lambda x: 0 <= x <= 1, "from 0 to 1")]
Function = Callable[..., Any]


def build(section: type[T], values: Mapping[str, Any], prefix: str = "", **given: Any) -> T:
    """Make a dataclass from dotted keys, checking each against its field's type.

    Args:
        section: The dataclass. A field that is a dataclass is a subsection, and one that is a
            dict is a subsection whose keys the user names.
        values: The whole config, by dotted key.
        prefix: What the section's keys start with.
        given: Fields that do not come from keys.
    """
    fields = [field for field in dataclasses.fields(section) if field.name not in given]  # type: ignore[arg-type]
    return section(**{f.name: _field(f.type, values, prefix + f.name) for f in fields}, **given)


def _field(kind: Any, values: Mapping[str, Any], key: str) -> Any:
    if dataclasses.is_dataclass(kind):
        return build(kind, values, f"{key}.")  # type: ignore[arg-type]
    if get_origin(kind) is dict:
        own = {k.removeprefix(f"{key}."): v for k, v in values.items() if k.startswith(f"{key}.")}
        return {name: _checked(get_args(kind)[1], own[name], f"{key}.{name}") for name in own}
    return _checked(kind, values[key], key)


def _checked(kind: Any, value: Any, key: str) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is tuple:
        several = value if isinstance(value, tuple | list | range) else [value]
        return tuple(_checked(parts[0], one, key) for one in several)
    if origin is Union and parts[1] == Literal["auto"]:
        return value if value == "auto" else _checked(parts[0], value, key)
    if origin is Union:  # The name of a built-in part, or the user's own function.
        if not (isinstance(value, str) or callable(value)):
            lead = "a function that gives it, as in `lambda hyper: optax.lion(1e-5)`"
            raise WelError(
                f"{key} is a {type(value).__name__}. Set it to a name, or to"
                f" {lead if hasattr(value, 'update') else 'a function'}. See docs/parts.md."
            )
        return _checked(parts[callable(value)], value, key)
    if origin is Literal and value not in parts:
        choices = [part for part in parts if part]
        hint = closest(str(value), choices)
        raise WelError(f'{key} is "{value}". Choose from {listing(choices)}.{hint}')
    if origin is Annotated:
        number, constraint = parts
        is_number = isinstance(value, int | float) and math.isfinite(value)
        if not (is_number and constraint.holds(value)):
            raise WelError(f"{key} must be {constraint.wanted}, not {value}.")
        return number(value)
    if origin is Callable:
        if not callable(value):
            raise WelError(f"{key} must be a function. See docs/parts.md.")
        # JAX remembers a function with the constants that it had, so a user's is wrapped anew.
        ours = (getattr(value, "__module__", "") or "").startswith("optax.")
        return value if ours else functools.partial(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value
