"""Columns that were not read, and have the same classes as the labels that were."""

from collections.abc import Sequence
from typing import NamedTuple

from wel_jax.data import hints, names, shapes
from wel_jax.data.cells import as_cell, as_structure, column_key, number, repeated, varies
from wel_jax.data.export import Export
from wel_jax.data.formats.own import is_own
from wel_jax.data.hints import flags
from wel_jax.data.labels import label_key
from wel_jax.data.layout.choosing import row_codes, unused_columns
from wel_jax.data.table import Table
from wel_jax.errors import WelError, listing

_NO_ONES_LABELS = (
    *(names.AGGREGATE, names.NUMBERING, names.MEASURE),
    *(names.DOUBT, names.METADATA, names.ROUND),
)
_SAMPLE_ROWS = 2000
_LONGEST_LABEL = 100
_MOST_CLASSES = 12
_LEAST_SHARE_IN_CLASSES = 0.8
"""A column has the same classes if this share of its labels are among them."""


class _Rival(NamedTuple):
    """A column with the classes of the labels."""

    table: Table
    column: str


def check_rivals(exports: Sequence[Export], lenders: Sequence[Table], were_named: bool) -> None:
    """Ask about unread columns that may hold people's labels, and note all others of their classes.

    Args:
        exports: The files of judgements, with their columns resolved. A tool's are passed over,
            since it says what its questions are.
        lenders: The files that only gave texts.
        were_named: Whether flags name the labels, which leaves nothing to ask.

    Raises:
        WelError: If the labels were inferred, and another column may as well be meant.
    """
    plain = [export for export in exports if not export.tool and not is_own(export.table.cells)]
    classes = {name for export in plain for name in _classes(export)}
    read_columns = [name for export in plain for name in export.columns.label]
    doubtful = []
    for export in plain:
        unused = unused_columns(export.table, export.columns)
        same_classes = _with_classes(export.table, unused, classes)
        _note(export.table, same_classes)
        others = [name for name in unused if name not in same_classes]
        columns = same_classes + _with_other_classes(export, others, plain)
        doubtful += [_Rival(export.table, name) for name in columns if _is_doubtful(export, name)]
    for table in lenders:
        columns = _with_classes(table, list(table.cells), classes)
        _note(table, columns)
        # Under the name of the other files' labels, it is their majority, and no flag could tell.
        columns = [name for name in columns if name not in read_columns and _may_be_votes(name)]
        doubtful += [_Rival(table, name) for name in columns if column_key(name) not in names.ITEM]
    if doubtful and not were_named:
        raise _which_labels_error(plain, doubtful)


def _labels_in(table: Table, column: str) -> list[str]:
    """Return the key of each label in a sample of a column, where a cell may list several."""
    labels: list[object] = []
    for cell in table[column][:: len(table) // _SAMPLE_ROWS + 1]:
        entries = as_structure(cell) or [cell]
        labels += entries.values() if isinstance(entries, dict) else entries
    spellings = [as_cell(label)[:_LONGEST_LABEL] for label in labels]
    key_by_spelling = {spelling: label_key(spelling) for spelling in set(spellings)}
    return [key_by_spelling[spelling] for spelling in spellings if key_by_spelling[spelling]]


def _classes(export: Export) -> set[str]:
    """Return the keys of the classes that a sample of a file's labels has."""
    classes = {label_key(name) for name in shapes.count_classes(export.columns.counts)}
    for column in export.columns.label:
        classes.update(_labels_in(export.table, column))
    return classes


def _with_classes(table: Table, columns: Sequence[str], classes: set[str]) -> list[str]:
    """Return those of the columns whose labels are nearly all among the classes.

    One number on every row, such as a version, is no sign of that.
    """
    matching = []
    for column in columns:
        labels = _labels_in(table, column)
        known = [label for label in labels if label in classes]
        is_one_number = len(set(known)) == 1 and number(known[0]) is not None
        is_within_classes = len(known) >= _LEAST_SHARE_IN_CLASSES * len(labels)
        # A mean or a majority may never reach the ends of the scale that people use.
        has_every_class = len(classes) > 2 and classes <= set(labels)
        is_wider_scale = has_every_class and len(set(labels)) <= len(classes) + 2
        if known and (is_within_classes or is_wider_scale) and not is_one_number:
            matching.append(column)
    return matching


def _with_other_classes(
    export: Export, columns: Sequence[str], all_exports: Sequence[Export]
) -> list[str]:
    """Return those of a file's columns that may be labels, though their classes are other ones.

    Such a column has a few short values that do not follow from the label. It is named as labels
    are, or it is the one column in which a person's file differs from the others'. Where columns
    merely share a scale with each other, the account names them.
    """
    table = export.table
    if len(export.columns.label) != 1:
        return []
    label = table[export.columns.label[0]]
    categorical = []
    for column in filter(_may_be_votes, columns):
        values = hints.sample_values(table, column)
        has_few_values = 2 <= len(values) <= min(_MOST_CLASSES, len(table) / 2)
        if has_few_values and hints.mean_word_count(values) < 4 and varies(table[column], label):
            categorical.append(column)
    other_tables = [other.table for other in all_exports if other is not export]
    own = [name for name in table.cells if not any(other.has(name) for other in other_tables)]
    rivals = [
        name
        for name in categorical
        if names.LABEL_WORD.search(column_key(name)) or (len(other_tables) > 1 and own == [name])
    ]
    on_one_scale = hints.columns_sharing_values(table, categorical)
    if rivals or on_one_scale:
        unread = listing(dict.fromkeys(rivals + on_one_scale))
        table.account.notes.append(f"not read, though they may be labels: {unread}")
    return rivals


def _note(table: Table, columns: Sequence[str]) -> None:
    """Say in a file's account that these columns have the same classes, and are not read."""
    if columns:
        table.account.notes.append(f"not read, though with the same classes: {listing(columns)}")


def _may_be_votes(column: str) -> bool:
    """Return whether a column's name leaves it open that it has a person's or a model's labels."""
    key = column_key(column)
    return not any(pattern.search(key) for pattern in _NO_ONES_LABELS)


def _is_doubtful(export: Export, column: str) -> bool:
    """Return whether an unread column may be the labels, or further annotators' labels.

    Beside a column of annotators, one that only describes them or the items is neither.
    """
    if not _may_be_votes(column):
        return False
    table, columns = export.table, export.columns
    if export.by_row or not columns.annotator or names.MODEL.search(column_key(column)):
        return True
    groupings = [table[columns.annotator], row_codes(table, columns.item or columns.text)]
    return all(varies(table[column], keys) for keys in groupings if repeated(keys).any())


def _which_labels_error(exports: Sequence[Export], rivals: Sequence[_Rival]) -> WelError:
    """Return the error that gives the flags for each likely reading of files with such columns."""
    counts = list(dict.fromkeys(name for export in exports for name in export.columns.counts))
    read = list(dict.fromkeys(name for export in exports for name in export.columns.label))
    read_flags = f"{flags('--label', read)} {flags('--counts', counts)}".strip()
    unread = list(dict.fromkeys(rival.column for rival in rivals))
    models = [name for name in unread if names.MODEL.search(column_key(name))]
    others = [name for name in unread if name not in models]

    readings = [f"To read only {listing([*read, *counts], 4)}, pass {read_flags}."]
    tables_with_annotators = [export.table for export in exports if export.columns.annotator]
    are_questions = any(
        rival.table is table for rival in rivals for table in tables_with_annotators
    )
    is_in_each_file = len(exports) > 1 and all(export.table.has(*others) for export in exports)
    if len(others) == 1 and is_in_each_file:
        readings.insert(0, f"If {others[0]} has the answers, pass {flags('--label', others)}.")
    elif others and (are_questions or counts):
        readings.append(f"If {others[0]} is the question, pass {flags('--label', others[:1])}.")
    elif len(others) > 1 and len(read) == 1:
        annotators = f"If {listing(others)} are the annotators, pass {flags('--label', others)}."
        readings.insert(0, annotators)
    elif others:
        readings.append(f"If each column is an annotator, pass {flags('--label', read + others)}.")
    if models and not others:
        readings.insert(0, f"If a model gave them, pass {flags('--machine', models)}.")
    elif models:
        readings.append(f"For a model's labels, add {flags('--machine', models)}.")
    return WelError(
        f"{rivals[0].table.account.name} may have labels in {listing([*read, *counts], 4)}, or in"
        f" {listing(unread)}. {' '.join(readings)}"
    )
