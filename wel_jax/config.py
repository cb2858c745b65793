"""Finding a config, overriding its keys, and checking its values."""

import ast
import copy
import hashlib
import inspect
import math
import re
import runpy
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from wel_jax.errors import WelError, closest, first_line, listing
from wel_jax.text import CLEANINGS, JOININGS

MAIN, LINEAR = "encoder", "linear"
"""The names of the config's own group of members, and of the linear one."""

_GROUP_SECTIONS = ("text", "encoder", "members", "train")
_PACKAGE = Path(__file__).parent
# A wheel carries the configs inside the package. A checkout has them beside it.
_SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_OPEN_SECTIONS = ("loss.", "terms.", "sweep.grid.", "baselines.vectors.")
_CHOICES = {
    "data.name": ("", "armis", "convabuse", "hsbrexit", "mdagreement", "demo"),
    "data.repeats": ("keep", "first", "last"),
    "text.clean": CLEANINGS,
    "text.join": JOININGS,
    "encoder.pooling": ("cls", "mean"),
    "members.view": ("random", "topann", "soft"),
    "members.trunk": ("independent", "shared"),
    "train.precision": ("auto", "float32", "bfloat16"),
    "train.attention": ("auto", "plain", "fused"),
    "tune.target": ("encoder", "members"),
    "baselines.combine": ("sum", "mean"),
}
_RANGES: list[tuple[str, Callable[[float], bool], str]] = [
    (
        r"members\.(count|layers|epochs)|train\.(epochs|batch_size|accumulate)|.*seeds|hosts.count"
        r"|search.generations|sweep\.(sizes|subsets)|tune\.(trials|epochs|batch_size)|.*splits",
        lambda x: x >= 1 and x == int(x),
        "a whole number from 1 up",
    ),
    (r"search.population", lambda x: x >= 4, "at least 4"),
    (r"text.max_length", lambda x: x >= 8, "at least 8"),
    (r".*(learning_rate|member_rates)|train.clip|data.dev_share", lambda x: x > 0, "above 0"),
    (r".*_share|train.dropout|search.prune", lambda x: 0 <= x < 1, "from 0 to below 1"),
    (r"threshold\.(recall|precision)", lambda x: 0 <= x <= 1, "from 0 to 1"),
    (r"(.*\.)?seed", lambda x: 0 <= x < 2**31, "from 0 to 2147483647"),
    (
        r"loss\..*|sweep\.(grid\..*|sample)|.*(warmup|decays?)|hosts.index|search.weights|.*shrink",
        lambda x: x >= 0,
        "a number from 0 up",
    ),
]


def split_spec(spec: str) -> tuple[str, str]:
    """`configs/hsbrexit.py:fast` as its source and its variant."""
    match = re.fullmatch(r"(.+):([\w-]*)", spec)
    return (match[1], match[2]) if match else (spec, "")


def load_config(
    spec: str | Path = "base", overrides: Mapping[str, Any] | None = None
) -> ConfigDict:
    """The config of a file or a shipped name, with an optional `:variant`.

    `overrides` maps dotted keys to values: `{"members.count": 2}`.
    """
    source, variant = split_spec(str(spec))
    config = _execute(_find(source), variant)
    add_own_terms(config)
    for key, value in (overrides or {}).items():
        _override(config, key, value)
    if source != "base" or overrides:
        check(config, source)
    return config


def add_own_terms(config: ConfigDict) -> None:
    """Give each of the user's losses a coefficient, as a float so that any can override it."""
    with config.ignore_type():
        for name in config.terms:
            coef = config.loss.get(name, 0)
            config.loss[name] = float(coef) if isinstance(coef, int) else coef


def _find(source: str) -> Path:
    shipped = {path.stem: path for path in sorted(_SHIPPED.glob("*.py"))}
    if source in shipped:
        return shipped[source]
    if not Path(source).is_file():
        raise WelError(
            f'there is no config "{source}". Give the path of a Python file, or one of'
            f" {listing(shipped)}.{closest(Path(source).stem, shipped, '--config ')}"
        )
    return Path(source)


def _execute(path: Path, variant: str) -> ConfigDict:
    try:
        get_config = runpy.run_path(str(path)).get("get_config")
        if get_config is None:
            raise WelError(f"{path} defines no get_config(). See configs/hsbrexit.py for one.")
        takes_variant = bool(inspect.signature(get_config).parameters)
        config = get_config(variant) if takes_variant else get_config()
    except WelError:
        raise
    except Exception as error:  # The file is the user's own program.
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        raise WelError(
            f"{path}{lines[-1] if lines else ''}: {type(error).__name__}: {first_line(error)}."
            " Correct the config."
        ) from error
    if not isinstance(config, ConfigDict) or "variants" not in config:
        raise WelError(f'get_config() in {path} must return a changed load_config("base").')
    known = config.variants if takes_variant else ()
    # A user's file may have variants of its own without declaring them.
    if variant and variant not in known and (path.parent.samefile(_SHIPPED) or not takes_variant):
        raise WelError(
            f'{path.name} has no variant "{variant}". It has {listing(known) or "none"}.'
        )
    return config


def flatten(config: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, ConfigDict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def group_configs(config: ConfigDict) -> dict[str, ConfigDict]:
    """The config of each group of encoders that has members: the main one, with its changes."""
    found = {MAIN: config}
    for name, changes in config.groups.items():
        with (own := copy.deepcopy(config)).ignore_type():
            own.update(changes)
        if own.members.count:
            found[name] = own
    return found


def _known_keys(config: ConfigDict, groups: Iterable[str]) -> dict[str, Any]:
    known = dict(flatten(config))
    inherited = {key: value for key, value in known.items() if key.split(".")[0] in _GROUP_SECTIONS}
    return known | {f"groups.{name}.{k}": v for name in groups for k, v in inherited.items()}


def _override(config: ConfigDict, key: str, value: Any) -> None:
    known = _known_keys(config, config.groups)
    known |= {f"sweep.grid.{term}": () for term in config.loss}
    if key not in known and not key.startswith("baselines.vectors."):
        raise WelError(_unknown(key, known))
    default = known.get(key, "")
    *sections, last = key.split(".")
    for section in sections:
        if section not in config:  # A group has only the sections that it changes.
            config[section] = ConfigDict()
        config = config[section]
    if callable(default) and not callable(value):
        raise WelError(f"{key} is a function, so set it in a config file. See docs/losses.md.")
    try:
        config[last] = _converted(value, default)
    except (TypeError, ValueError, KeyError) as error:
        kinds = {bool: "True or False", int: "a whole number", float: "a number", str: "text"}
        kind = kinds.get(type(default), "a list with commas")
        raise WelError(f'{key} must be {kind}, not "{value}".') from error


def _converted(value: Any, default: Any) -> Any:
    if isinstance(default, tuple):
        if isinstance(value, str):
            return tuple(_literal(x.strip()) for x in value.strip("()[] ").split(",") if x.strip())
        return tuple(value) if isinstance(value, list | range | tuple) else (value,)
    if not isinstance(value, str):
        return value
    if isinstance(default, bool):
        return {"true": True, "1": True, "false": False, "0": False}[value.lower()]
    return type(default)(value)


def _literal(word: str) -> Any:
    try:
        value = ast.literal_eval(word)
    except (ValueError, SyntaxError):
        return word
    return value if type(value) in (int, float, str) else word


def _unknown(key: str, known: Mapping[str, Any]) -> str:
    hint = closest(key, known, "--config.") or " configs/base.py lists them all."
    return f'the config has no key "{key}".{hint}'


def check(config: ConfigDict, source: str) -> None:
    """Refuse unknown keys and impossible values, before any work is done."""
    for name in config.groups:
        if name in (MAIN, LINEAR) or not re.fullmatch("[a-z][a-z0-9_]*", name):
            raise WelError(
                f'{source}: "{name}" cannot name a group. Use lower-case letters, digits and _,'
                f' and neither "{MAIN}" nor "{LINEAR}".'
            )
    known = _known_keys(load_config(), config.groups)
    for key, value in flatten(config):
        if key not in known and not key.startswith(_OPEN_SECTIONS):
            raise WelError(f"{source}: {_unknown(key, known)}")
        plain = re.sub(r"^groups\.\w+\.", "", key)
        if plain != key and (plain, value) == ("members.count", 0):
            continue
        if value not in _CHOICES.get(plain, (value,)):
            raise WelError(
                f'{key} is "{value}". Choose from {listing(filter(None, _CHOICES[plain]))}.'
            )
        if key.startswith("terms.") and not callable(value):
            raise WelError(f"{key} must be a function of (probs, targets, weights).")
        for pattern, allowed, wanted in _RANGES:
            if re.fullmatch(pattern, plain):
                for x in value if isinstance(value, tuple | list | range) else [value]:
                    if not (isinstance(x, int | float) and math.isfinite(x) and allowed(x)):
                        raise WelError(f"{key} must be {wanted}, not {x}.")
    if not any(config.loss.values()):
        raise WelError("every coefficient is 0. Set one above 0, such as --config.loss.ce=1.")
    if config.threshold.recall and config.threshold.precision:
        raise WelError("one threshold cannot fix both recall and precision. Set one of them to 0.")


def function_name(function: Any) -> str:
    return getattr(function, "__name__", None) or type(function).__name__


def function_identity(function: Any) -> str:
    """A name, and for a user's function a hash of its source, so that an edit is noticed."""
    if getattr(function, "__module__", "").startswith("optax"):
        return function_name(function)
    try:
        source = inspect.getsource(function)
    except (OSError, TypeError):
        source = re.sub(r" at 0x\w+", "", repr(function))
    return f"{function_name(function)}#{hashlib.sha256(source.encode()).hexdigest()[:8]}"


def to_json(value: Any) -> Any:
    """A config or one of its values, with functions by name."""
    if isinstance(value, ConfigDict):
        return {key: to_json(inner) for key, inner in value.items()}
    if isinstance(value, tuple | list | range):
        return [to_json(inner) for inner in value]
    if isinstance(value, Path):
        return str(value)
    return function_name(value) if callable(value) else value
