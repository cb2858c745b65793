"""A config as plain values under dotted keys, which is all that a run depends on."""

import functools
import runpy
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeAlias

from wel_jax.errors import function_name

Values: TypeAlias = Mapping[str, Any]
"""A config's values by dotted key, as in `{"train.epochs": 3}`."""

GROUP_SECTIONS = ("text.", "encoder.", "members.", "train.")
"""The sections of which each group of members has its own copy."""
SECTIONS_OF_ONE_COMMAND = ("hosts.", "sweep.", "tune.")
"""Their keys say how a command runs, and not what a run is."""

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the configs inside the package. A checkout has them beside it.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def flatten(section: Any, prefix: str = "") -> dict[str, Any]:
    """Return the values of nested sections by their dotted keys.

    >>> flatten({"seed": 0, "train": {"epochs": 3}})
    {'seed': 0, 'train.epochs': 3}
    """
    values = {}
    for key, value in section.items():
        if hasattr(value, "items"):
            values.update(flatten(value, f"{prefix}{key}."))
        else:
            values[prefix + key] = value
    return values


def nest(values: Values) -> dict[str, Any]:
    """Return values by dotted key as JSON in nested sections, as `report.json` shows a config."""
    tree: dict[str, Any] = {"groups": {}, "terms": {}, "params": {}}
    for key, value in values.items():
        *section_names, last = key.split(".")
        section = tree
        for name in section_names:
            section = section.setdefault(name, {})
        section[last] = as_json(value)
    return tree


def as_json(value: Any) -> Any:
    """Return a key's value as JSON can hold it. A function becomes its name."""
    if isinstance(value, tuple | list | range):
        return [as_json(entry) for entry in value]
    if isinstance(value, Path):
        return str(value)
    return function_name(value) if callable(value) else value


@functools.cache
def base_values() -> Values:
    """Return every key with its value in `configs/base.py`."""
    get_config = runpy.run_path(str(SHIPPED / "base.py"))["get_config"]
    return MappingProxyType(flatten(get_config()))


def same_value(first: Any, second: Any) -> bool:
    """Return whether two values of a key mean the same. Functions must be the very same one."""
    if callable(first) or callable(second):
        return first == second
    return as_json(first) == as_json(second)


def changed_keys(values: Values, sections: tuple[str, ...]) -> list[str]:
    """Return the keys of these sections whose values are not those of `configs/base.py`.

    That depends on the values alone, and not on whether or where someone wrote them. The
    coefficient of a user's own term, which the base lacks, counts as changed unless it is 0.
    """
    base = base_values()
    keys = [key for key in values if key.startswith(sections)]
    return [key for key in keys if not same_value(values[key], base.get(key, 0))]
