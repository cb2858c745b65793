"""A config as dotted keys, which knows its defaults, so that a saved folder can keep its own."""

import dataclasses
import json
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from wel_jax.errors import function_name

log = logging.getLogger(__name__)

GROUP_SECTIONS = ("text.", "encoder.", "members.", "train.")

# A key that is added with a default that changes results is listed here, with the value that a
# folder from before it goes on with.
_BEFORE_IT_EXISTED: dict[str, Any] = {"data.draw": "stratified", "members.folds": 0}
_BEFORE_IT_EXISTED["data.join_near_duplicates"] = False


@dataclasses.dataclass(frozen=True)
class Keys:
    """A config's values, and which of them the user left to a shipped config."""

    values: Mapping[str, Any]
    origin: str
    """The shipped config that it started from, as in `hsbrexit:fast`."""
    defaults: Mapping[str, Any]
    """That config's values, as JSON."""
    given: frozenset[str] = frozenset()
    """The keys that were overridden, if only with their defaults."""

    def differing(self) -> list[str]:
        """The keys whose values are not their defaults."""

        def differs(key: str, value: Any) -> bool:
            own = callable(value) and not key.endswith("train.loss")  # Whatever its name.
            return own or as_json(value) != self.defaults.get(key, ...)

        return [key for key, value in self.values.items() if differs(key, value)]

    def nested(self) -> dict[str, Any]:
        """The values as JSON, in sections."""
        tree: dict[str, Any] = {"groups": {}, "terms": {}}
        for key, value in self.values.items():
            *path, last = key.split(".")
            section = tree
            for name in path:
                section = section.setdefault(name, {})
            section[last] = as_json(value)
        return tree

    def record(self) -> dict[str, Any]:
        """What a folder keeps for `resumed`."""
        values = {key: as_json(self.values[key]) for key in self.differing()}
        return {"origin": self.origin, "defaults": dict(self.defaults), "values": values}

    def resumed(self, record: Mapping[str, Any]) -> "Keys":
        """These keys, but with a folder's defaults where the user leaves a key to its default.

        Args:
            record: The folder's `record`. The first release wrote none, and then `values` is
                what else the folder says of its settings.
        """
        if "defaults" not in record:
            first = json.loads(Path(__file__).with_name("first_defaults.json").read_text())
            known = first["base"] | first[self.origin] if self.origin in first else {}
            record = {**record, "origin": self.origin, "defaults": known}
        was = {k: v for k, v in _BEFORE_IT_EXISTED.items() if k not in record["defaults"]}
        if record["origin"] == self.origin and record["defaults"]:
            groups = {key.split(".")[1] for key in record["defaults"] if key.startswith("groups.")}
            added = {key.split(".")[1] for key in self.defaults if key.startswith("groups.")}
            was |= {f"groups.{name}.members.count": 0 for name in added - groups}
            was |= {k: v for k, v in record["defaults"].items() if not callable(self.values.get(k))}
            # A group's new key would change what it used to take from the main one.
            inherited = (k for k in self.defaults if k.startswith("groups.") and k not in was)
            was |= {k: was[x] for k in inherited if (x := k.split(".", 2)[2]) in was}
        chosen, kept = self.given.union(self.differing()), {}
        for key in was.keys() - chosen:
            if as_json(self.values.get(key)) not in (was[key], record["values"].get(key, ...)):
                kept[key] = was[key]
        if kept:
            shown = ", ".join(f"{key}={value}" for key, value in sorted(kept.items()))
            log.info("The folder goes on with the defaults that it was made under: %s.", shown)
        values, defaults = {**self.values, **kept}, {**self.defaults, **was}
        return dataclasses.replace(self, values=dict(sorted(values.items())), defaults=defaults)


def flatten(section: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The dotted keys and the values of nested sections."""
    for key, value in section.items():
        if hasattr(value, "items"):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def as_json(value: Any) -> Any:
    """A key's value, with a function as its name."""
    if isinstance(value, tuple | list | range):
        return [as_json(inner) for inner in value]
    if isinstance(value, Path):
        return str(value)
    return function_name(value) if callable(value) else value
