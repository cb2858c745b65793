"""Check the reading flags, and combine them with those that a saved run was read with."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from wel_jax.data import machines
from wel_jax.data.cells import Inherited, as_cell
from wel_jax.data.controls import Controls
from wel_jax.data.export import Columns
from wel_jax.data.table import Table
from wel_jax.errors import WelError, closest

NO_SPLIT = "none"
_DEFAULTS = Columns._field_defaults | Controls._field_defaults


class Options(NamedTuple):
    """The reading flags, once they are checked.

    Attributes:
        given: The columns that the user names. The data must have them.
        inherited: The columns that a saved run used. They apply where a table has them.
        controls: What to do with the judgements.
        ignores_split: Whether `--split none` says to read no column of splits.
    """

    given: Columns
    inherited: Columns
    controls: Controls
    ignores_split: bool

    def columns_for(self, table: Table, all_tables: Sequence[Table]) -> Columns:
        """Return the columns that the flags name in one of the tables that are read together.

        Of several tables, each takes those names that it has. A name that none has is kept, so that
        it is refused. Other roles get the inherited columns, if the tables have them all.
        """

        def in_any_table(name: str) -> bool:
            return any(other.has(name) for other in all_tables)

        inherited = self.inherited
        if self.given.label or self.given.counts:
            inherited = inherited._replace(label=(), counts=())
        roles: dict[str, Any] = {}
        for role in Columns._fields:
            given_names = _as_names(getattr(self.given, role))
            inherited_names = _as_names(getattr(inherited, role))
            if given_names:
                kept = [name for name in given_names if table.has(name) or not in_any_table(name)]
            elif all(in_any_table(name) for name in inherited_names):
                kept = [name for name in inherited_names if table.has(name)]
            else:
                kept = []
            is_single = isinstance(Columns._field_defaults[role], str)
            roles[role] = "".join(kept) if is_single else kept
        return machines.with_machine_columns(Columns(**roles), table, self.controls)


def _as_names(columns: str | Sequence[str]) -> list[str]:
    """Return a role's column or columns as a list, which is empty if it has none."""
    if isinstance(columns, str):
        return [columns] if columns else []
    return list(columns)


def parse_options(flags: Mapping[str, Any], inherited_flags: Mapping[str, Any]) -> Options:
    """Check the user's flags, and fill in those that they leave out from a saved run's.

    Args:
        flags: The user's values, by the names of the fields of `Columns` and `Controls`.
        inherited_flags: A saved run's values, by the same names.

    Raises:
        WelError: If a flag is unknown, has a wrong value, or contradicts another.
    """
    given_columns, controls = _parse_flags(flags)
    inherited_columns, inherited_controls = _parse_flags(inherited_flags)
    filled_controls = {
        name: _marked_as_inherited(value)
        for name, value in inherited_controls._asdict().items()
        if name in inherited_flags and name not in flags
    }
    if "machine" in flags and "confidence" not in flags and not machines.patterns(controls):
        filled_controls.pop("confidence", None)
    controls = controls._replace(**filled_controls)
    machines.check_flags(controls)
    if controls.multi_label and list(controls.order) not in ([], ["none"]):
        raise WelError("classes that are ticked one by one are no scale. Leave out --order.")
    ignores_split = (given_columns.split or inherited_columns.split) == NO_SPLIT
    if ignores_split:
        given_columns = given_columns._replace(split="")
    return Options(given_columns, inherited_columns, controls, ignores_split)


def _marked_as_inherited(value: Any) -> Any:
    """Mark the strings in a flag's value as `Inherited`. Numbers and truth values need no mark."""
    if isinstance(value, tuple):
        return tuple(Inherited(word) for word in value)
    if isinstance(value, str):
        return Inherited(value)
    return value


def _parse_flags(flags: Mapping[str, Any]) -> tuple[Columns, Controls]:
    """Check the flags, and sort them into columns and controls. A value of None means unset."""
    column_values = {}
    control_values = {}
    for name, value in flags.items():
        if name not in _DEFAULTS:
            raise WelError(f'there is no reading option "{name}".{closest(name, _DEFAULTS)}')
        if value is None:
            continue
        if name in Controls._fields:
            control_values[name] = _parse_value(name, value)
        else:
            column_values[name] = _parse_value(name, value)

    controls = Controls(**control_values)
    if controls.repeats not in ("keep", "first", "last"):
        raise WelError(f'--repeats takes keep, first or last, not "{controls.repeats}".')
    if controls.people not in ("", "shared", "per-file"):
        raise WelError(f'--people takes shared or per-file, not "{controls.people}".')
    if controls.empty not in ("", "nothing", "missing"):
        raise WelError(f'--empty takes nothing or missing, not "{controls.empty}".')
    return Columns(**column_values), controls


def _parse_value(name: str, value: Any) -> Any:
    """Return a flag's value in the type of its default, or refuse it.

    >>> _parse_value("drop", 3), _parse_value("merge", {"maybe": "no"})
    (('3',), ('maybe=no',))
    """
    default = _DEFAULTS[name]
    if isinstance(value, Mapping):
        value = [f"{old}={new}" for old, new in value.items()]
    if isinstance(default, tuple):
        words = value if isinstance(value, list | tuple) else [value]
        return tuple(as_cell(str(word)) for word in words)
    if isinstance(default, str) and not isinstance(value, str):
        raise WelError(f"{name} takes one name, as a string, not {value!r}.")
    if isinstance(default, bool) and value not in (True, False):
        raise WelError(f"{name} is True or False, not {value!r}.")
    return value
