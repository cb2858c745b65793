"""Infer how a table lays out its judgements. `wel_jax.data.shapes` describes the four shapes."""

from collections.abc import Sequence
from typing import Any

from wel_jax.data import cells, names, sets
from wel_jax.data.answers import other_kind
from wel_jax.data.cells import column_key, repeated, split_list, varies
from wel_jax.data.copies import often_repeat
from wel_jax.data.export import Columns, Export
from wel_jax.data.labels import label_key
from wel_jax.data.layout.annotator_column import infer_annotator
from wel_jax.data.layout.choosing import row_codes, unused_columns
from wel_jax.data.layout.item_column import infer_item
from wel_jax.data.table import Table
from wel_jax.errors import WelError, listing

_SAMPLE_CELLS = 2000


def with_labels_per_item(export: Export, columns: Columns) -> Columns | None:
    """Recognise a row per person in which all label columns but one repeat a label for the item.

    Such a column is one more annotator's, as a model's is.

    Args:
        export: The table, and whether it is read as multi-label data.
        columns: The roles that are settled so far, with two or more in `label`.

    Returns:
        The roles with the annotator and the item settled, and with the people's labels first. None
        if the table is not of this kind.
    """
    table = export.table
    if export.shape == "lists":
        return None
    if not (_has_row_per_person(table, columns) or _has_row_per_vote(table, columns)):
        return None
    columns = columns._replace(annotator=columns.annotator or infer_annotator(table, columns))
    item = columns.item or export.columns.item or infer_item(table, columns, by_row=False)
    item_codes = row_codes(table, item or columns.text)
    if not repeated(item_codes).any():
        return None
    per_item = []
    for column in columns.label:
        # An empty cell may be a set of no classes. Otherwise it is only a row that lacks the label.
        is_counted = (table[column] != "") | export.multi_label
        if not varies(table[column][is_counted], item_codes[is_counted]):
            per_item.append(column)
    of_people = [column for column in columns.label if column not in per_item]
    with_usual_name = table.matching(names.LABEL, columns.label)
    of_people = of_people or with_usual_name
    are_one_set = export.multi_label or sets.are_marks(table, columns.label)
    if len(of_people) != 1 or (are_one_set and of_people != with_usual_name):
        return None
    others = [column for column in columns.label if column not in of_people]
    return columns._replace(label=[*of_people, *others], item=item)


def _has_row_per_vote(table: Table, columns: Columns) -> bool:
    """Tell whether most texts have several rows, and one of the label columns has a usual name."""
    has_usual_name = bool(table.matching(names.LABEL, columns.label))
    return has_usual_name and often_repeat(row_codes(table, columns.item or columns.text))


def is_one_annotators_column(export: Export, columns: Columns) -> bool:
    """Tell whether a file's lone column of labels is one annotator's, as other files have others.

    It is not if a tool or a column says who judged, or if it has a usual name and several votes on
    an item, which are then unnamed people's.
    """
    if export.tool or columns.annotator or len(columns.label) != 1:
        return False
    table = export.table
    has_several_votes = repeated(row_codes(table, columns.item or columns.text)).mean() > 0.3
    return not (has_several_votes and table.matching(names.LABEL, columns.label))


def combine_label_columns(export: Export, columns: Columns) -> tuple[Export, Columns]:
    """Treat several label columns as one person's set of labels, where that is what they are.

    Multi-label data may have a column of yes or no for each class, and those become the `counts`.
    It may also have slots such as `tag1` and `tag2`, which are merged into one new label column.
    In other cases each column is an annotator, and nothing changes.

    Args:
        export: The table, and whether it is read as multi-label data.
        columns: The roles that are settled so far, with two or more in `label`.

    Returns:
        The export and the roles to go on with.

    Raises:
        WelError: If a person's row has a mark for each class, and the data is not multi-label.
    """
    table = export.table
    if sets.are_marks(table, columns.label):
        if export.multi_label:
            return export, columns._replace(label=(), counts=columns.label)
        if _has_row_per_person(table, columns):
            raise WelError(
                f"{table.account.name} has a row per person, with marks in"
                f" {listing(columns.label, 3)}. If those are classes to tick, pass --multi-label."
                " If one is chosen, pass --counts."
            )
    if export.multi_label and (export.shape == "long" or _has_row_per_person(table, columns)):
        merged_name = " + ".join(columns.label)
        merged_cells = sets.from_slots(table, columns.label)
        other_columns = [column for column in table.cells if column not in columns.label]
        table = table.only(other_columns).assign({merged_name: merged_cells})
        return export._replace(table=table), columns._replace(label=[merged_name])
    if export.shape != "lists" and _has_row_per_person(table, columns):
        columns = columns._replace(annotator=columns.annotator or infer_annotator(table, columns))
    return export, columns


def _has_row_per_person(table: Table, columns: Columns) -> bool:
    """Tell whether an annotator column is known, or one with a usual name varies within a text."""
    if columns.annotator:
        return True
    text_codes = row_codes(table, columns.text)
    candidates = table.matching(names.ANNOTATOR, unused_columns(table, columns))
    return any(varies(table[column], text_codes) for column in candidates)


def infer_shape(export: Export, columns: Columns) -> str:
    """Return the table's shape: `long`, `wide`, `lists` or `counts`.

    Args:
        export: The table, with the shape that its tool gives it, if any.
        columns: The settled roles of the labels or counts, and of the annotator.
    """
    if columns.counts:
        # In multi-label data, the columns per class hold the ticks of one judgement.
        return "long" if export.multi_label else "counts"
    if len(columns.label) > 1:
        return "wide"
    if export.shape:
        return export.shape
    if columns.annotator:
        has_lists = _annotators_are_lists(export.table, columns.annotator, columns.label[0])
    else:
        has_lists = _labels_are_lists(export.table, columns.label[0], export.multi_label)
    return "lists" if has_lists else "long"


def _annotators_are_lists(table: Table, annotator_column: str, label_column: str) -> bool:
    """Tell whether the annotator column lists several people in a cell.

    A cell does if it is written as a list, or if it splits into as many parts as its row's label.
    """
    annotator_cells = table[annotator_column][:_SAMPLE_CELLS]
    if any(isinstance(cells.as_structure(cell), list) for cell in set(annotator_cells)):
        return True
    for annotator_cell, label_cell in zip(annotator_cells, table[label_column]):
        people = len(split_list(annotator_cell))
        if people > 1 and people == len(split_list(label_cell)):
            return True
    return False


def _labels_are_lists(table: Table, label_column: str, multi_label: bool) -> bool:
    """Tell whether a cell of the label column holds several people's judgements, and not one."""
    distinct_cells = cells.distinct(table[label_column])[:_SAMPLE_CELLS]
    sample = [cell for cell in distinct_cells if cell.strip()]
    if table.account.delimiter == ";" and _are_decimal_comma_numbers(sample):
        return False
    answers = [split_list(cell) for cell in sample]
    if multi_label:
        return any(_holds_several_sets(answer) for answer in answers)
    # People often agree, so a list of judgements repeats a label somewhere. A set of tags never.
    if any(_repeats_a_label(answer) or _has_objects(answer) for answer in answers):
        return True
    # A very short table may have no repeat by chance, so there a plural name is enough.
    is_short_and_plural = len(table) < 10 and column_key(label_column).endswith("s")
    return is_short_and_plural and any(len(answer) > 1 for answer in answers)


def _are_decimal_comma_numbers(sample: Sequence[str]) -> bool:
    """Tell whether every cell is a number once its comma is read as a decimal point."""
    return all(cells.number(cell.replace(",", ".")) is not None for cell in sample)


def _repeats_a_label(answer: Any) -> bool:
    """Tell whether two entries of a parsed cell are the same label, however they are spelled."""
    distinct_labels = {label_key(str(label)) for label in answer}
    return len(distinct_labels) < len(answer)


def _has_objects(answer: Any) -> bool:
    """Tell whether a parsed cell is a dict, or a list with a dict in it."""
    return isinstance(answer, dict) or any(isinstance(entry, dict) for entry in answer)


def _holds_several_sets(answer: Any) -> bool:
    """Tell whether a parsed cell of multi-label data holds a set for each of several people.

    A flat list is one person's set, and so is a dict of booleans or a tool's `choices` or
    `taxonomy`. Any other dict is keyed by people, and a list of lists or dicts has one per person.
    """
    if isinstance(answer, dict):
        is_ticks = all(isinstance(mark, bool) for mark in answer.values())
        return not (is_ticks or "choices" in answer or "taxonomy" in answer)
    return any(isinstance(entry, list | dict) and not other_kind(entry) for entry in answer)
