"""Telling machines from people: by `--machine`, and by asking where a name is plainly a model's."""

import fnmatch
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from wel_jax.data import hints, names
from wel_jax.data.answers import as_label, as_set
from wel_jax.data.cells import Inherited, column_key, distinct, recode, tidy
from wel_jax.data.controls import Controls, person_key
from wel_jax.data.export import Columns, Export
from wel_jax.data.table import Table, plain_name
from wel_jax.errors import WelError, closest, listing

MACHINE = "machine"
"""The column of judgements that names the machine behind each. It is blank for a person's."""
CONFIDENCE = "confidence in "
"""The start of the name under which a file's column of confidences stands beside its judgements."""
_NO_MACHINES = "none"


def patterns(controls: Controls) -> list[str]:
    """Return the names and patterns that `--machine` gives, of which `none` is not one."""
    return [pattern for pattern in controls.machine if pattern != _NO_MACHINES]


def fits(name: str, pattern: str) -> bool:
    """Tell whether a name is the one given, or fits a pattern with `*`, in any case and spacing.

    >>> fits("GPT-4o", "gpt*"), fits("gpt-4o-mini", "gpt-4o")
    (True, False)
    """
    key, pattern_key = column_key(plain_name(name)), column_key(plain_name(pattern))
    return key == pattern_key or ("*" in pattern and fnmatch.fnmatchcase(key, pattern_key))


def confidence_flags(words: Iterable[str]) -> list[tuple[str, str]]:
    """Split each `MACHINE=COLUMN` of `--confidence` into a pair."""
    pairs = []
    for word in words:
        machine, _, column = word.partition("=")
        if not (machine.strip() and column.strip()):
            raise WelError(f'--confidence takes MACHINE=COLUMN, as in gpt=score, not "{word}".')
        pairs.append((machine.strip(), column.strip()))
    return pairs


def check_flags(controls: Controls) -> None:
    """Refuse `--machine none` beside a machine, and `--confidence` without one."""
    if _NO_MACHINES in controls.machine and patterns(controls):
        raise WelError("--machine none says that all are people. Pass it alone, or leave it out.")
    if confidence_flags(controls.confidence) and not patterns(controls):
        raise WelError("--confidence is a machine's. Name that machine with --machine too.")


def with_machine_columns(given: Columns, table: Table, controls: Controls) -> Columns:
    """Add to a table's named columns those of machines, which are then no people's labels.

    A pattern such as `gpt*` takes no column that is named as a confidence, a reason or a time.
    """
    if not patterns(controls):
        return given
    wanted = [column for _, column in confidence_flags(controls.confidence)]
    confidence = [table.column(name) for name in wanted if table.has(name)]
    other_roles = given._replace(label=()).names()
    taken = {*confidence, *table.matching([column_key(name) for name in other_roles])}
    machine = []
    for column in table.cells:
        fitting = [pattern for pattern in patterns(controls) if fits(column, pattern)]
        is_named_exactly = any("*" not in pattern for pattern in fitting)
        if column not in taken and (is_named_exactly or (fitting and _may_be_labels(column))):
            machine.append(column)
    label = []
    for name in given.label:
        columns = table.columns(name) if table.has(name) else [name]
        label += [column for column in columns if column not in (*machine, *confidence)]
    return given._replace(label=label, machine=machine, confidence=confidence)


def _may_be_labels(column: str) -> bool:
    """Tell whether a column's name leaves it open that it holds a machine's labels."""
    key = column_key(column)
    describes_labels = names.DOUBT.search(key) or names.REMARK.search(key)
    return not (key in names.USUAL or describes_labels or names.MEASURE.search(key))


def with_file_as_machine(export: Export, given: Columns, controls: Controls) -> Export:
    """Name a file's column of labels after the file, if `--machine` names that file.

    That is for a file with no column of annotators, such as `gpt.csv` with `id` and `label`.
    """
    table = export.table
    file_name = Path(table.account.name).name
    own_names = (file_name.partition(".")[0], Path(file_name).stem, file_name, table.account.name)
    fitting = [
        pattern if "*" not in pattern else name
        for name in own_names
        for pattern in patterns(controls)
        if fits(name, pattern)
    ]
    names_its_annotators = export.columns.annotator or table.matching(names.ANNOTATOR)
    if not fitting or given.machine or names_its_annotators or table.has(given.annotator or "\0"):
        return export
    labels = [table.column(name) for name in given.label if table.has(name)]
    labels = labels or table.matching(names.LABEL)
    if len(labels) != 1:
        return export
    others = table.only(column for column in table.cells if column != labels[0])
    return export._replace(table=others.assign({fitting[0]: table[labels[0]]}))


def column_judgements(export: Export, items: Table) -> list[Table]:
    """Return, for each of a file's columns of a machine, a row for each answer in it.

    Args:
        export: The file.
        items: What each of its rows says of its item.
    """
    tables = []
    for column in export.columns.machine:
        labels = recode(export.table[column], as_set if export.multi_label else as_label)
        cells = {
            MACHINE: np.full(len(items), plain_name(column), object),
            "label": labels,
            "count": np.ones(len(items)),
        }
        tables.append(items.assign(cells))
    return tables


def with_machines_marked(judged: Table, controls: Controls) -> Table:
    """Fill in the column `MACHINE` where `--machine` names a judgement's annotator."""
    if not patterns(controls):
        return judged
    excluded = {person_key(name) for name in controls.exclude}
    spelling_by_key: dict[str, str] = {}

    def machine_of(annotator: str | None) -> str:
        name = tidy(annotator or "")
        is_machine = name and any(fits(name, pattern) for pattern in patterns(controls))
        if not is_machine or person_key(name) in excluded:
            return ""
        return spelling_by_key.setdefault(column_key(name), name)

    machine = np.where(judged[MACHINE] != "", judged[MACHINE], judged["annotator"])
    marked = np.where(judged[MACHINE] != "", machine, recode(machine, machine_of))
    return judged.assign({MACHINE: marked})


def check_all_are_found(judged: Table, exports: Sequence[Export], controls: Controls) -> None:
    """Refuse a `--machine` that fits no annotator, column or file, since a typo would pass."""
    found = [name for name in distinct(judged[MACHINE]) if name]
    annotators = [name for name in distinct(judged["annotator"]) if name]
    for pattern in patterns(controls):
        if isinstance(pattern, Inherited) or any(fits(name, pattern) for name in found):
            continue
        columns = [name for export in exports for name in export.table.cells]
        known = list(dict.fromkeys([*annotators, *columns]))
        raise WelError(
            f'--machine names "{pattern}", which is no annotator and no column of labels. There'
            f" are {listing(known, 30)}.{closest(pattern, known, '--machine ')}"
        )


def check_people(
    people: Table, exports: Sequence[Export], controls: Controls, notes: list[str]
) -> None:
    """Ask about people whose names are plainly a model's, or if `--machine` was given, note them.

    Args:
        people: The judgements that count as people's.
        exports: Their files. A lone column of labels with no annotators is a name too.
        controls: The flags.
        notes: Gets a line on such names that `--machine` leaves out.
    """
    candidates = [name for name in distinct(people["annotator"]) if name]
    for export in exports:
        if not (export.tool or export.columns.annotator):
            candidates += export.columns.label
    excluded = {person_key(name) for name in controls.exclude}
    models = [
        name
        for name in dict.fromkeys(candidates)
        if names.PLAINLY_A_MODEL.search(column_key(name)) and person_key(name) not in excluded
    ]
    if not models or _NO_MACHINES in controls.machine:
        return
    if controls.machine:
        notes.append(f"counted as people, since --machine leaves them out: {listing(models)}")
        return
    raise WelError(
        f"{people.account.name} has labels by {listing(models)}, which may be a model's, and only"
        f" people's count as the truth. If so, pass {hints.flags('--machine', models)}. If all are"
        " people, pass --machine none."
    )
