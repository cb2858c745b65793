"""Finding a config, overriding its keys, and making its plan. Only this reads a `ConfigDict`."""

import ast
import copy
import functools
import inspect
import re
import runpy
import sys
import traceback
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from ml_collections import ConfigDict

from wel_jax.config.own_parts import PARAMS, Part, as_part, open_arguments
from wel_jax.config.plan import Plan
from wel_jax.config.values import GROUP_SECTIONS, SHIPPED, Values, base_values, flatten
from wel_jax.errors import WelError, closest, first_line, function_name, listing

Config: TypeAlias = str | Path | ConfigDict

_OPEN_SECTIONS = ("loss.", "terms.", "params.", "metrics.", "sweep.grid.", "baselines.vectors.")
"""Sections to which a user may add keys."""
_NUMBER_OR_AUTO = ("train.learning_rate", "members.learning_rate", "train.dropout")
_FILE_MODULE = "<config>"
_TAKE_FUNCTIONS = (
    *("train.loss", "train.optimiser", "train.item_weights"),
    *("members.view", "members.head", "search.optimiser"),
)
_TRUTH_WORDS = {"true": True, "1": True, "false": False, "0": False}
_TYPE_NAMES = {bool: "True or False", int: "a whole number", float: "a number", str: "text"}


def split_spec(spec: str) -> tuple[str, str]:
    """Split what `--config` takes into the config's source and its variant.

    >>> split_spec("configs/hsbrexit.py:fast"), split_spec("demo")
    (('configs/hsbrexit.py', 'fast'), ('demo', ''))
    """
    match = re.fullmatch(r"(.+):([\w-]*)", spec)
    return (match[1], match[2]) if match else (spec, "")


def load_config(
    spec: str | Path = "base", overrides: Mapping[str, Any] | None = None
) -> ConfigDict:
    """Load a config, to change and pass to `train`.

    Args:
        spec: A Python file or a shipped name, with an optional `:variant`.
        overrides: Values by dotted key.

    >>> config = load_config("hsbrexit:fast", {"members.count": 2})
    >>> config.members.count, config.members.trunk
    (2, 'shared')
    """
    config, _ = Loader(spec, overrides).load({})
    return config


def load_plan(config: Config = "base", overrides: Mapping[str, Any] | None = None) -> Plan:
    """Return the plan of a config.

    Args:
        config: What `load_config` takes, or what it gave. That is left unchanged.
        overrides: Values by dotted key.
    """
    return Loader(config, overrides).plan({})


class Loader:
    """Loads one config with many different changes. The plans share their compiled programs.

    Args:
        config: What `load_config` takes, or what it gave. That is left unchanged.
        overrides: Values by dotted key, for all plans.
    """

    def __init__(self, config: Config, overrides: Mapping[str, Any] | None = None) -> None:
        """Run the config's file, if it has one."""
        self._overrides = dict(overrides or {})
        self._loading = object()
        self._is_file = not isinstance(config, ConfigDict)
        self._source, self._variant = (
            split_spec(str(config)) if self._is_file else ("the config", "")
        )
        self._config, self._functions = self._execute() if self._is_file else (config, {})

    def plan(self, changes: Mapping[str, Any]) -> Plan:
        """Return the plan with further values by dotted key, which may be flags' texts."""
        _, plan = self.load(changes)
        return plan

    def load(self, changes: Mapping[str, Any]) -> tuple[ConfigDict, Plan]:
        """Return the changed config, and its plan. An unknown key or a wrong value is refused."""
        overrides = self._overrides | dict(changes)
        # A function that reads the config itself must see this plan's, and so needs a new one.
        is_read = self._is_file and any(map(_reads_a_config, flatten(self._config).values()))
        if is_read:
            config, functions = self._execute()
        else:
            config, functions = copy.deepcopy(self._config), self._functions
        _apply_overrides(config, overrides, functions)

        values = _checked_values(config, self._source)
        for key, value in values.items():
            seen_changes = repr(changes) if _reads_a_config(value) else ""
            chosen_name = overrides.get(key) if isinstance(overrides.get(key), str) else ""
            values[key] = as_part(value, origin=(self._loading, key, chosen_name, seen_changes))
        plan = Plan.of(values)
        if not is_read:
            _refuse_unread_params(overrides, plan, functions)
        return config, plan

    def _execute(self) -> tuple[ConfigDict, dict[str, Any]]:
        """Run the config's file, and return the config and the file's functions and classes."""
        return _execute(_find(self._source), self._variant)


def _reads_a_config(value: Any) -> bool:
    """Tell whether a value is a function that refers to a config, as in `config.params.gamma`."""
    if isinstance(value, functools.partial):
        return _reads_a_config(value.func)
    if not inspect.isfunction(value):
        return False
    scopes = inspect.getclosurevars(value)
    referred = [*scopes.nonlocals.values(), *scopes.globals.values()]
    return any(isinstance(each, ConfigDict) for each in referred)


def _refuse_unread_params(
    overrides: Mapping[str, Any], plan: Plan, functions: Mapping[str, Any]
) -> None:
    """Refuse a param that no function takes, if it is overridden or looks like a typing mistake.

    The functions are those in the plan, and the others in the config's file.
    """
    keys = [key for key in plan.values if key.startswith(f"{PARAMS}.")]
    if not keys:
        return
    in_plan = [value for value in plan.values.values() if isinstance(value, Part)]
    in_file = [value for value in functions.values() if _is_defined_in_config(value)]
    arguments = {name for function in (*in_plan, *in_file) for name in open_arguments(function)}
    for key in keys:
        name = key.removeprefix(f"{PARAMS}.")
        unfilled = [each for each in arguments if f"{PARAMS}.{each}" not in plan.values]
        hint = closest(name, unfilled, f"{PARAMS}.")
        if not arguments & {name, PARAMS} and (key in overrides or hint):
            raise WelError(
                f"{key} is set, and none of your functions takes it. Give one an argument named"
                f" {name}.{hint} See docs/parts.md."
            )


def _is_defined_in_config(function: Any) -> bool:
    """Tell whether a function or a class was written in a config's file, and not imported."""
    return getattr(function, "__module__", "") == _FILE_MODULE


def _checked_values(config: ConfigDict, source: str) -> dict[str, Any]:
    """Return a config's values, after checking that it has every key and no unknown one."""
    values = flatten(config)
    known = _with_group_keys(base_values(), config.groups)
    for key in base_values():
        if key not in values and not key.startswith(_OPEN_SECTIONS):
            raise WelError(f'{source} lacks the key "{key}". Start it from load_config("base").')
    for key in values:
        if key not in known and not key.startswith(_OPEN_SECTIONS):
            raise WelError(f"{source}: {_unknown_key(key, known)}")
    for name, changes in config.groups.items():
        if not flatten(changes):  # A group with no changes must still show among the keys.
            values[f"groups.{name}.members.kind"] = values["members.kind"]
    return values


def _with_group_keys(values: Values, groups: Iterable[str]) -> dict[str, Any]:
    """Return the values, plus a copy under `groups.NAME.` of each key that a group may change."""
    known = dict(values)
    for name in groups:
        for key, value in values.items():
            if key.startswith(GROUP_SECTIONS):
                known[f"groups.{name}.{key}"] = value
    return known


def _unknown_key(key: str, known: Iterable[str]) -> str:
    """Say that there is no such key, and which one may be meant."""
    hint = closest(key, known, "--config.") or " configs/base.py lists them all."
    return f'the config has no key "{key}".{hint}'


def _find(source: str) -> Path:
    """Return the file of a shipped config's name, or of a path."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.py"))}
    if source in shipped:
        return shipped[source]
    if not Path(source).is_file():
        raise WelError(
            f'there is no config "{source}". Give the path of a Python file, or one of'
            f" {listing(shipped)}.{closest(Path(source).stem, shipped, '--config ')}"
        )
    return Path(source)


def _execute(path: Path, variant: str) -> tuple[ConfigDict, dict[str, Any]]:
    """Run a config file's `get_config`. Return the config, and the file's functions by name.

    `variant` is the word after the colon in `--config`, or an empty string. One that the config
    does not list is refused, except in a user's file that takes a variant, which may accept any.
    """
    folder = str(path.parent.resolve())
    if folder not in (*sys.path, str(SHIPPED.resolve())):
        sys.path.append(folder)  # Like a script, it may import the files beside it.
    try:
        names = runpy.run_path(str(path), run_name=_FILE_MODULE)
        get_config = names.get("get_config")
        if get_config is None:
            raise WelError(f"{path} defines no get_config(). See configs/hsbrexit.py for one.")
        takes_variant = bool(inspect.signature(get_config).parameters)
        config = get_config(variant) if takes_variant else get_config()
    except WelError:
        raise
    except Exception as error:  # The file is the user's own program.
        raise _failure_in(path, error) from error
    if not isinstance(config, ConfigDict) or "variants" not in config:
        raise WelError(f'get_config() in {path} must return a changed load_config("base").')
    declared = config.variants if takes_variant else ()
    may_have_others = takes_variant and not path.parent.samefile(SHIPPED)
    if variant and variant not in declared and not may_have_others:
        raise WelError(
            f'{path.name} has no variant "{variant}". It has {listing(declared) or "none"}.'
        )
    return config, {name: value for name, value in names.items() if callable(value)}


def _failure_in(path: Path, error: Exception) -> WelError:
    """Return a `WelError` for an exception in a config file, with the line that raised it."""
    place = str(path)
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.filename == str(path):
            place = f"{path}, line {frame.lineno}"
    return WelError(f"{place}: {type(error).__name__}: {first_line(error)}. Correct the config.")


def _apply_overrides(
    config: ConfigDict, overrides: Mapping[str, Any], functions: Mapping[str, Any]
) -> None:
    """Set these dotted keys in a config, in place. A value may name one of its file's `functions`.

    First each of the user's own loss terms gets a coefficient `loss.NAME`, which is 0 by default,
    so that it can be overridden too.
    """
    with config.ignore_type():
        for name in config.terms:
            coefficient = config.loss.get(name, 0)
            # As a float, any number can override it.
            config.loss[name] = float(coefficient) if isinstance(coefficient, int) else coefficient
    for key, value in overrides.items():
        if isinstance(value, str) and (key.endswith(_TAKE_FUNCTIONS) or key.startswith("terms.")):
            value = _function_named(value, key, functions)
        _override(config, key, value)


def _function_named(name: str, key: str, functions: Mapping[str, Any]) -> Any:
    """Return the function that a flag names for a key, or the name itself if there is none.

    That is one in the config's file, or the key's default.
    """
    default = base_values().get(key.split(".", 2)[-1] if key.startswith("groups.") else key)
    if callable(default) and name == function_name(default):
        return default
    return functions.get(name, name)


def _override(config: ConfigDict, key: str, value: Any) -> None:
    """Set one dotted key, with a flag's text converted to the key's type."""
    known = _with_group_keys(flatten(config), config.groups)
    known |= {f"sweep.grid.{term}": () for term in config.loss}
    known = {name: False for name in base_values() if name.startswith("metrics.")} | known
    if key not in known and not key.startswith("baselines.vectors."):
        raise WelError(_unknown_key(key, known))
    takes_function = key.endswith("train.loss") or key.startswith("terms.")
    if takes_function and not callable(value):
        raise WelError(
            f"{key} is a function, so set it in a config file, or name one that is defined there."
            " See docs/parts.md."
        )

    *section_names, name = key.split(".")
    section = config
    for section_name in section_names:
        if section_name not in section:  # A group has only the sections that it changes.
            section[section_name] = ConfigDict()
        section = section[section_name]

    example = 0.0 if key.endswith(_NUMBER_OR_AUTO) else known.get(key, "")
    may_be_function = callable(value) or callable(example)
    try:
        if key.endswith(_NUMBER_OR_AUTO):
            with section.ignore_type():
                section[name] = value if value == "auto" else float(value)
        elif key.startswith(f"{PARAMS}.") and type(example) in (int, float):
            with section.ignore_type():  # A param that starts as 2 may become 0.5.
                section[name] = _number(value)
        elif may_be_function:  # It may change from a name to a function, or back.
            with section.ignore_type():
                section[name] = value
        else:
            section[name] = _converted(value, example)
    except (TypeError, ValueError, KeyError) as error:
        example = 0.0 if key.startswith(f"{PARAMS}.") and type(example) is int else example
        wanted = _TYPE_NAMES.get(type(example), "a list with commas")
        raise WelError(f'{key} must be {wanted}, not "{value}".') from error


def _converted(value: Any, example: Any) -> Any:
    """Return a value, which may be a flag's text, in the type of an example value of its key."""
    if isinstance(example, tuple):
        if isinstance(value, str):
            words = [word.strip() for word in value.strip("()[] ").split(",")]
            return tuple(_number_or_word(word) for word in words if word)
        return tuple(value) if isinstance(value, list | range | tuple) else (value,)
    if not isinstance(value, str):
        return value
    if isinstance(example, bool):
        return _TRUTH_WORDS[value.lower()]
    return type(example)(value)


def _number(value: Any) -> int | float:
    """Return a number or its text as an int if it is written as one, and otherwise as a float."""
    is_whole = isinstance(value, int) or (isinstance(value, str) and value.lstrip("-").isdigit())
    return int(value) if is_whole else float(value)


def _number_or_word(word: str) -> Any:
    """Return an entry of a list as the number or the quoted string that it spells, or as it is."""
    try:
        value = ast.literal_eval(word)
    except (ValueError, SyntaxError):
        return word
    return value if type(value) in (int, float, str) else word
