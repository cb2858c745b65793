"""Telling machines from people: by `--machine`, and by asking where a name is plainly a model's."""

import fnmatch
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from wel_jax.data import hints, names
from wel_jax.data.answers import as_label, as_set
from wel_jax.data.cells import (
    Inherited,
    codes_of,
    column_key,
    distinct,
    folded,
    recode,
    tidy,
    varies,
)
from wel_jax.data.controls import Controls, person_key
from wel_jax.data.export import Columns, Export
from wel_jax.data.table import Table, plain_name
from wel_jax.errors import WelError, closest, listing

MACHINE = "machine"
"""The column of judgements that names the machine behind each. It is blank for a person's."""
CONFIDENCE = "confidence in "
"""The start of the name under which a file's column of confidences stands beside its judgements."""
_NO_MACHINES = "none"
_MODEL_COLUMNS = ("model", "model_name", "llm", "engine")


def patterns(controls: Controls) -> list[str]:
    """Return what `--machine` says to look for: each `NAME`, or the `SOURCE` of `NAME=SOURCE`."""
    return [word.rpartition("=")[2] for word in controls.machine if word != _NO_MACHINES]


def _was_typed(controls: Controls) -> bool:
    """Tell whether the user gave `--machine`, which may also be inherited from a saved run."""
    return any(not isinstance(word, Inherited) for word in controls.machine)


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


def with_machines_named(export: Export, given: Columns, controls: Controls) -> Export:
    """Say who labelled a file that has no column of annotators, if that is a machine.

    A column such as `model` names them, if one item has several. Otherwise a file that `--machine`
    names gives its name to its one column of labels.
    """
    table = export.table
    if export.columns.annotator or given.annotator or table.matching(names.ANNOTATOR):
        return export
    for column in table.matching(_MODEL_COLUMNS):
        if _names_the_machines(table, column, controls):
            return export._replace(columns=export.columns._replace(annotator=column))
    name = _name_of_file(table, controls)
    if not name or given.machine:
        return export
    label_column = _only_label_column(table, given)
    others = table.only(column for column in table.cells if column != label_column)
    return export._replace(table=others.assign({name: table[label_column]}))


def _names_the_machines(table: Table, column: str, controls: Controls) -> bool:
    """Tell whether a column such as `model` says who labelled, and not who wrote the text."""
    values = hints.sample_values(table, column)
    if any(fits(value, pattern) for value in values for pattern in patterns(controls)):
        return True
    item_columns = table.matching(names.TEXT) or table.matching(names.ITEM)
    are_models = any(names.PLAINLY_A_MODEL.search(column_key(value)) for value in values)
    return are_models and bool(item_columns) and varies(table[column], table[item_columns[0]])


def _name_of_file(table: Table, controls: Controls) -> str:
    """Return the name by which `--machine` names a table's file, or "" if it does not."""
    file_name = Path(table.account.name).name
    for name in (file_name.partition(".")[0], Path(file_name).stem, file_name, table.account.name):
        if any(fits(name, pattern) for pattern in patterns(controls)):
            return name
    return ""


def _only_label_column(table: Table, given: Columns) -> str:
    """Return the column of labels in a machine's file: a named, a usual or the only one."""
    candidates = [table.column(name) for name in given.label if table.has(name)]
    candidates = candidates or table.matching(names.LABEL)
    if not candidates:
        other_roles = {*given.names(), *table.matching(_MODEL_COLUMNS)}
        unused = [name for name in table.cells if name not in other_roles]
        candidates = [name for name in unused if _may_be_labels(name)]
    if len(candidates) != 1:
        raise WelError(
            f"{table.account.name} is a machine's, and has the columns {listing(table.cells)}. Name"
            " the one with its labels in place of the file, as in"
            f" {hints.flags('--machine', candidates[:1] or ['COLUMN'])}."
        )
    return candidates[0]


def column_judgements(export: Export, items: Table, empty: str) -> list[Table]:
    """Return, for each of a file's columns of a machine, a row for each answer in it.

    Args:
        export: The file.
        items: What each of its rows says of its item.
        empty: With `nothing`, an empty cell is a set of no classes. Otherwise it is no answer.
    """
    tables = []
    for column in export.columns.machine:
        labels = recode(export.table[column], as_set if export.multi_label else as_label)
        if export.multi_label and empty == "nothing":
            labels = np.where(labels == "", "[]", labels)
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

    is_from_column = judged[MACHINE] != ""
    names_by_row = np.where(is_from_column, judged[MACHINE], judged["annotator"])
    marked = np.where(is_from_column, judged[MACHINE], recode(names_by_row, machine_of))
    return judged.assign({MACHINE: marked})


def check_all_are_found(judged: Table, exports: Sequence[Export], controls: Controls) -> None:
    """Refuse a `--machine` that fits no annotator, column or file, since a typo would pass."""
    if not _was_typed(controls):
        return
    found = [name for name in distinct(judged[MACHINE]) if name]
    annotators = [name for name in distinct(judged["annotator"]) if name]
    for pattern in patterns(controls):
        if any(fits(name, pattern) for name in found):
            continue
        columns = [name for export in exports for name in export.table.cells]
        known = list(dict.fromkeys([*annotators, *columns]))
        raise WelError(
            f'--machine names "{pattern}", which is no annotator and no column of labels. There'
            f" are {listing(known, 30)}.{closest(pattern, known, '--machine ')}"
        )


def with_names_given(judged: Table, controls: Controls) -> Table:
    """Call each machine that a flag `NAME=SOURCE` names by that `NAME`."""
    renamings = [word.rpartition("=") for word in controls.machine if "=" in word]
    if not renamings:
        return judged

    def called(machine: str) -> str:
        for name, _, source in renamings:
            if machine and fits(machine, source):
                return name
        return machine

    return judged.assign({MACHINE: recode(judged[MACHINE], called)})


def on_peoples_items(judged: Table, key_columns: Sequence[str], texts: Sequence[str]) -> Table:
    """Move machines' answers to the items of people that have the same text, and to their splits.

    A machine's file may have ids of its own, or texts in another case or spacing. It serves the
    files of all splits.

    Args:
        judged: The judgements of people and of machines.
        key_columns: The columns that identify an item.
        texts: The columns of its texts.
    """
    is_machines = judged[MACHINE] != ""
    peoples_rows = np.flatnonzero(~is_machines)

    def first_persons_row(codes: np.ndarray) -> np.ndarray:
        """Return, for each row, the first of people's rows with the same code, or else -1."""
        first = np.full(codes.max(initial=0) + 1, -1)
        first[codes[peoples_rows[::-1]]] = peoples_rows[::-1]
        return first[codes]

    folded_texts = [recode(judged[name], folded) for name in texts]
    text_codes = codes_of(*folded_texts)
    has_text = np.any([text != "" for text in folded_texts], axis=0)
    row_with_key = first_persons_row(codes_of(*(judged[name] for name in key_columns)))
    row_with_text = first_persons_row(text_codes)

    # A row with a known key and another text matches in neither way, and is refused later.
    has_known_key = row_with_key >= 0
    matches_by_key = has_known_key & (text_codes[row_with_key] == text_codes)
    matches_by_text = ~has_known_key & has_text & (row_with_text >= 0)
    moves_by_key = is_machines & matches_by_key & (judged["split"] == "")
    moves_by_text = is_machines & matches_by_text

    source_row = np.arange(len(judged))
    source_row[moves_by_key] = row_with_key[moves_by_key]
    source_row[moves_by_text] = row_with_text[moves_by_text]
    item_columns = [*key_columns, *texts, "split"]
    return judged.assign({name: judged[name][source_row] for name in item_columns})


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
    if _was_typed(controls):
        notes.append(f"counted as people, since --machine leaves them out: {listing(models)}")
        return
    is_theirs = people["annotator"] == models[0]
    account = people.origins[is_theirs][0] if is_theirs.any() else people.account
    raise WelError(
        f"{account.name} has labels by {listing(models)}, which may be a model's, and only"
        f" people's count as the truth. If so, pass {hints.flags('--machine', models)}. If all are"
        " people, pass --machine none."
    )
