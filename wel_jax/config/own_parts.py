"""A user's functions in a config, and the values from `config.params` that they are given.

A function gets each param that it has an argument for, by name:

    def focal(logits, labels, gamma): ...   # config.params.gamma

An argument named `params` gets all of them.
"""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from wel_jax.errors import WelError, function_name, listing

PARAMS = "params"
_RESERVED = (
    *("probs", "targets", "weights", "logits", "labels", "hyper", "key", "train", "member"),
    *("classes", "annotators", "population_size", "solution", "name", "parent", PARAMS),
)
"""The arguments that wel-jax itself gives to users' functions, and those of every Flax module."""


class ParamValues(dict[str, Any]):
    """All of `config.params`, which a function may read as `params.gamma` or `params["gamma"]`."""

    def __getattr__(self, name: str) -> Any:
        """Return the param of this name."""
        if name not in self:
            raise AttributeError(f"config.params has no {name}")
        return self[name]


@dataclasses.dataclass(frozen=True)
class Part:
    """A user's function with its params. Call it as the function, without those.

    JAX remembers a function with the constants that it had when it was traced. So two parts are
    equal only if they come from one loading of a config. A sweep's cells then share their compiled
    programs, and a notebook that changes a constant and trains again gets a new one.
    """

    func: Callable[..., Any] = dataclasses.field(compare=False)
    origin: object
    """What tells it from other functions, and from the same one when it is loaded again."""
    params: tuple[tuple[str, Any], ...] = ()
    """The name and the value of each param that it takes."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Call the function with its params."""
        names = open_arguments(self.func)
        given = {name: value for name, value in self.params if name in names}
        if PARAMS in names:
            given[PARAMS] = ParamValues(self.params)
        return self.func(*arguments, **given, **keywords)

    @property
    def __name__(self) -> str:
        """The function's name."""
        return function_name(self.func)

    def taking(self, params: Mapping[str, Any]) -> "Part":
        """Return the part with those of these params that its function takes."""
        names = open_arguments(self.func)
        taken = [
            (name, value) for name, value in params.items() if name in names or PARAMS in names
        ]
        return dataclasses.replace(self, params=tuple(taken))


def argument_names(function: Callable[..., Any]) -> tuple[str, ...]:
    """Return the names of a function's arguments, or of a class's fields."""
    with contextlib.suppress(TypeError, ValueError):  # Some built-in functions do not say.
        return tuple(
            inspect.signature(function.func if isinstance(function, Part) else function).parameters
        )
    return ()


def open_arguments(function: Callable[..., Any]) -> set[str]:
    """Return the arguments that a param may fill: all but those which a `partial` has fixed."""
    inner = function.func if isinstance(function, Part) else function
    fixed = inner.keywords if isinstance(inner, functools.partial) else {}
    return set(argument_names(inner)) - set(fixed)


def as_part(value: Any, origin: object) -> Any:
    """Return a user's function or Flax module as a `Part`, and any other value as it is."""
    module_name = getattr(value, "__module__", None) or ""
    is_built_in = module_name.startswith(("optax.", "wel_jax.")) and inspect.isfunction(value)
    if is_built_in or not callable(value):
        return value
    if _is_module(type(value)):  # The numbers of classes and of annotators are not known yet.
        fields = [field.name for field in dataclasses.fields(value) if field.name not in _RESERVED]
        module_class: Any = type(value)
        value = functools.partial(module_class, **{name: getattr(value, name) for name in fields})
    return Part(value, origin)


def _is_module(kind: Any) -> bool:
    """Tell whether something is a class of Flax modules, without importing Flax."""
    return isinstance(kind, type) and dataclasses.is_dataclass(kind) and hasattr(kind, "apply")


def knows_annotators(head: Any) -> bool:
    """Tell whether a value of `members.head` predicts each annotator's own label.

    A user's module does if its `__call__` has an argument such as `annotator` or `annotator_ids`.
    """
    if isinstance(head, str):
        return head != "crowd"
    while isinstance(head, Part | functools.partial):
        head = head.func
    if not _is_module(head):
        raise WelError(
            f"members.head is {function_name(head)}, which is no Flax module. Set it to a subclass"
            " of flax.linen.Module. See docs/parts.md."
        )
    return any(name.startswith("annotator") for name in argument_names(head.__call__))


def checked_params(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return a config's `params` by their names, given all of its values, or refuse one."""
    params = {}
    for key, value in values.items():
        section, _, name = key.partition(".")
        if section != PARAMS:
            continue
        if name in _RESERVED or not name.isidentifier():
            raise WelError(
                f"{key} cannot be passed to a function by that name. Choose one word that is none"
                f" of {listing(_RESERVED)}."
            )
        entries = tuple(value) if isinstance(value, list | tuple) else (value,)
        if not all(isinstance(entry, int | float | str | None) for entry in entries):
            raise WelError(f"{key} must be a number, a string, True or False, or a list of those.")
        params[name] = entries if isinstance(value, list | tuple) else value
    return params
