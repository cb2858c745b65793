"""Finding a config, overriding its keys, and making its plan. Only this reads a `ConfigDict`."""

import ast
import copy
import inspect
import re
import runpy
import traceback
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from ml_collections import ConfigDict

from wel_jax.config.keys import GROUP_SECTIONS, Keys, as_json, flatten
from wel_jax.config.plan import Plan
from wel_jax.errors import WelError, closest, first_line, listing

Config: TypeAlias = str | Path | ConfigDict

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the configs inside the package. A checkout has them beside it.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
# In a dataset's config whose checksum differs, the values are a user's and not defaults.
CHECKSUMS = {
    "armis": "6709178c",
    "convabuse": "1ed0bad8",
    "csc": "dd9d4721",
    "demo": "35c12186",
    "hsbrexit": "629d3647",
    "mdagreement": "21ceb5c2",
    "mp": "64e76677",
    "paraphrase": "8df169a5",
    "varierrnli": "d07840b7",
}

_NUMBER_OR_AUTO = ("train.learning_rate", "members.learning_rate", "train.dropout")
_OPEN_SECTIONS = ("loss.", "terms.", "sweep.grid.", "baselines.vectors.")


def split_spec(spec: str) -> tuple[str, str]:
    """`configs/hsbrexit.py:fast` as its source and its variant."""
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
    source, variant = split_spec(str(spec))
    config = _execute(path := _find(source), variant)
    unedited = path.stem in CHECKSUMS and CHECKSUMS[path.stem] == checksum(path)
    if unedited or path.samefile(SHIPPED / "base.py"):
        config.origin, config.overridden = f"{path.stem}:{variant}".rstrip(":"), ()
    _add_own_terms(config)
    for key, value in (overrides or {}).items():
        _override(config, key, value)
    if source != "base" or overrides:
        _plan(config, source)
    return config


def load_plan(config: Config = "base", overrides: Mapping[str, Any] | None = None) -> Plan:
    """The plan of a config, or of one that `load_config` can load, with these overrides."""
    if not isinstance(config, ConfigDict):
        config, overrides = load_config(config, overrides), {}
    _add_own_terms(config := copy.deepcopy(config))
    for key, value in (overrides or {}).items():
        _override(config, key, value)
    return _plan(config, "the config")


def checksum(path: Path) -> str:
    """A config file's entry in `CHECKSUMS`."""
    return f"{zlib.crc32(path.read_text('latin-1').encode()):08x}"


def _plan(config: ConfigDict, source: str) -> Plan:
    base, values = load_config(), dict(flatten(config))
    known = _known_keys(base, config.groups)
    if unknown := [k for k in values if k not in known and not k.startswith(_OPEN_SECTIONS)]:
        raise WelError(f"{source}: {_unknown_key(unknown[0], known)}")
    # A config that a program stored under an earlier release lacks the later keys.
    values = {k: v for k, v in flatten(base) if not k.startswith(_OPEN_SECTIONS)} | values
    for name in [name for name, changes in config.groups.items() if not changes]:
        values[f"groups.{name}.members.kind"] = config.members.get("kind", "encoder")
    origin, overridden = values.pop("origin"), values.pop("overridden")
    name, variant = split_spec(origin)
    defaults = {k: as_json(v) for k, v in flatten(_execute(_find(name), variant)) if k in values}
    return Plan.of(Keys(dict(sorted(values.items())), origin, defaults, frozenset(overridden)))


def _known_keys(config: ConfigDict, groups: Iterable[str]) -> dict[str, Any]:
    known = dict(flatten(config))
    inherited = {key: value for key, value in known.items() if key.startswith(GROUP_SECTIONS)}
    return known | {f"groups.{name}.{k}": v for name in groups for k, v in inherited.items()}


def _unknown_key(key: str, known: Mapping[str, Any]) -> str:
    hint = closest(key, known, "--config.") or " configs/base.py lists them all."
    return f'the config has no key "{key}".{hint}'


def _add_own_terms(config: ConfigDict) -> None:
    """Give each of the user's losses a coefficient, as a float so that any can override it."""
    with config.ignore_type():
        for name in config.terms:
            coef = config.loss.get(name, 0)
            config.loss[name] = float(coef) if isinstance(coef, int) else coef


def _find(source: str) -> Path:
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.py"))}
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
    if variant and variant not in known and (path.parent.samefile(SHIPPED) or not takes_variant):
        raise WelError(
            f'{path.name} has no variant "{variant}". It has {listing(known) or "none"}.'
        )
    return config


def _override(config: ConfigDict, key: str, value: Any) -> None:
    known = _known_keys(config, config.groups)
    known |= {f"sweep.grid.{term}": () for term in config.loss}
    if key not in known and not key.startswith("baselines.vectors."):
        raise WelError(_unknown_key(key, known))
    default = known.get(key, "")
    config.overridden = (*config.get("overridden", ()), key)
    *sections, last = key.split(".")
    for section in sections:
        if section not in config:  # A group has only the sections that it changes.
            config[section] = ConfigDict()
        config = config[section]
    if (key.endswith("train.loss") or key.startswith("terms.")) and not callable(value):
        raise WelError(f"{key} is a function, so set it in a config file. See docs/parts.md.")
    try:
        if callable(value) or callable(config.get(last)):  # A part is a name or a function.
            with config.ignore_type():
                config[last] = value
        elif key.endswith(_NUMBER_OR_AUTO):
            default = 0.0
            with config.ignore_type():
                config[last] = value if value == "auto" else float(value)
        else:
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
