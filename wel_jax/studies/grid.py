"""The grid of `wel sweep --over`: its axes, and the settings that they make."""

import itertools
import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wel_jax.annotations import stable_hash
from wel_jax.config.load import Loader
from wel_jax.config.plan import Plan
from wel_jax.config.validation import validate
from wel_jax.config.values import SECTIONS_OF_ONE_COMMAND, as_json
from wel_jax.errors import Unused, WelError

MOST_RUNS = 100_000
_OF_OTHER_COMMANDS = (*SECTIONS_OF_ONE_COMMAND, "study.", "baselines.", "variants", "examples")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[(]*[\])])")
_LONGEST_FOLDER_NAME = 120


class Axis(NamedTuple):
    """A config key, and the values to try for it."""

    key: str
    values: tuple[str, ...]
    """As a flag takes them, in one spelling: 1e-4 and 0.00010 are both `0.0001`."""


class Setting(NamedTuple):
    """One value for each axis."""

    values: Mapping[str, str]
    without_effect: frozenset[str] = frozenset()
    """The keys that mean nothing beside its other values, as a rank does without adapters."""

    @property
    def changes(self) -> dict[str, str]:
        """What it changes in the config."""
        return {key: value for key, value in self.values.items() if key not in self.without_effect}

    @property
    def name(self) -> str:
        """What messages call it."""
        return ", ".join(f"{key}={value}" for key, value in self.values.items())

    @property
    def folder_name(self) -> str:
        """A name for its folder, which is the same in whichever order the axes were given."""
        whole = ",".join(f"{key}={value}" for key, value in sorted(self.values.items())) or "all"
        safe = re.sub(r"[^\w.,=+-]", "_", whole, flags=re.ASCII)[:_LONGEST_FOLDER_NAME]
        return safe if safe == whole else f"{safe}-{stable_hash(whole).hex()[:8]}"


def parse_axes(flags: Sequence[str], loader: Loader, fixed_keys: Collection[str]) -> list[Axis]:
    """Return the axes that `--over KEY=A,B` flags give, and refuse a wrong key or value.

    Args:
        flags: What followed each `--over`.
        loader: The config.
        fixed_keys: The keys to which other flags give one value.
    """
    axes: dict[str, Axis] = {}
    for flag in flags:
        key, _, listed = flag.removeprefix("config.").partition("=")
        if not listed:
            raise WelError(f"--over {flag} has no values. Write it as --over {key}=A,B.")
        if key in axes or key in fixed_keys:
            raise WelError(f"{key} is given twice. List all of its values in one --over.")
        if key.startswith(_OF_OTHER_COMMANDS):
            raise WelError(f"{key} changes no run, so it cannot be swept. Leave out --over {flag}.")
        words = [word.strip() for word in _COMMA_OUTSIDE_BRACKETS.split(listed)]
        values = tuple(_spelled(word, loader.plan({key: word}).values[key]) for word in words)
        if len(set(values)) < len(values):
            raise WelError(f"--over {flag} has one value twice. Give each once.")
        axes[key] = Axis(key, values)
    return list(axes.values())


def _spelled(word: str, value: object) -> str:
    """Return the one spelling of the value that a word was read as."""
    if callable(value):
        return word
    plain = as_json(value)
    if isinstance(plain, list):
        return f"[{','.join(_spelled(word, entry) for entry in plain)}]"
    return f"{plain:.12g}" if isinstance(plain, float) else str(plain)


def settings_of(axes: Sequence[Axis], sample: int, seed: int, seeds: int) -> list[Setting]:
    """Return every combination of the axes' values, or a random sample of them.

    Args:
        axes: The axes.
        sample: How many to draw, or 0 for all. A larger sample includes a smaller one.
        seed: The seed of that draw.
        seeds: How many runs each will have.

    >>> [each.name for each in settings_of([Axis("a", ("1", "2")), Axis("b", ("x",))], 0, 0, 1)]
    ['a=1, b=x', 'a=2, b=x']
    """
    sizes = [len(axis.values) for axis in axes]
    total = math.prod(sizes)
    count = min(sample or total, total)
    if count * seeds > MOST_RUNS:
        raise WelError(
            f"the sweep has {count * seeds:,} runs, and the limit is {MOST_RUNS:,}. List fewer"
            " values, or draw some settings with --sample 100."
        )
    points: set[tuple[int, ...]] = set()
    if count == total:
        points.update(itertools.product(*map(range, sizes)))
    rng = np.random.default_rng(seed)
    while len(points) < count:
        points.add(tuple(rng.integers(sizes).tolist()))
    return [
        Setting({axis.key: axis.values[index] for axis, index in zip(axes, point)})
        for point in sorted(points)
    ]


def validated(settings: Sequence[Setting], loader: Loader) -> list[Setting]:
    """Refuse a setting that makes no sense, and mark the keys that have no effect in some.

    A value that has no effect in any setting is refused too.
    """
    marked = []
    complaints: dict[tuple[str, str], Unused] = {}
    effective: set[tuple[str, str]] = set()
    for setting in settings:
        while unused := _unused_key(setting, loader.plan(setting.changes)):
            complaints[unused.key, setting.values[unused.key]] = unused
            setting = setting._replace(without_effect=setting.without_effect | {unused.key})
        effective.update(setting.changes.items())
        marked.append(setting)
    for key_and_value, complaint in complaints.items():
        if key_and_value not in effective:
            raise complaint
    return marked


def _unused_key(setting: Setting, plan: Plan) -> Unused | None:
    """Validate a setting's plan, and return the error for a swept key that has no effect in it."""
    try:
        validate(plan, "run")
    except WelError as error:
        if isinstance(error, Unused) and error.key in setting.changes:
            return error
        raise WelError(f"with {setting.name}: {error}") from error
    return None
