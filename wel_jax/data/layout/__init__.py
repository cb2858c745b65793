"""Decide which column of a table has which role, and what shape the table has.

A role comes from the user's flags. Without a flag it is inferred where that is safe, and otherwise
the table is refused with a message that says which flag to pass. `resolve` lists the steps, and
each role has a module of its own.
"""

from collections.abc import Sequence

from wel_jax.data import names
from wel_jax.data.cells import column_key
from wel_jax.data.export import Columns, Export
from wel_jax.data.layout.annotator_column import infer_annotator
from wel_jax.data.layout.choosing import unused_columns
from wel_jax.data.layout.count_columns import unpack_counts
from wel_jax.data.layout.item_column import infer_item, refuse_second_text
from wel_jax.data.layout.label_columns import (
    infer_labels,
    refuse_suggestions,
    refuse_unnamed_labels,
)
from wel_jax.data.layout.rivals import check_rivals
from wel_jax.data.layout.table_shape import (
    combine_label_columns,
    infer_shape,
    is_one_annotators_column,
    with_labels_per_item,
)
from wel_jax.data.layout.text_columns import infer_texts, usual_texts
from wel_jax.data.table import Table
from wel_jax.errors import WelError

__all__ = ["check_rivals", "resolve", "usual_texts"]


def resolve(
    export: Export, given: Columns, other_labels: Sequence[str] = (), is_alone: bool = True
) -> Export:
    """Choose the columns for each role of a table, and work out the table's shape.

    The roles are settled one after another, and each is inferred among the columns that are left.

    Args:
        export: The table, with what its annotation tool says about the columns.
        given: The column names and patterns from the user's flags. They outrank the tool's.
        other_labels: The columns of labels that flags name in the other files, and this one lacks.
        is_alone: Whether it is the only file. Beside others, it may have only machines' labels.

    Returns:
        The export with its final `columns` and `shape`. Its table has new columns where counts
        were unpacked or several columns of labels were combined.

    Raises:
        WelError: If the flags contradict each other, or a role cannot be inferred safely.
    """
    if given.label and given.counts:
        raise WelError("--label and --counts both say where the labels are. Pass one of them.")
    tool_columns = export.columns
    columns = _look_up_flags(export.table, given)
    columns = columns._replace(annotator=columns.annotator or tool_columns.annotator)
    _refuse_also_with_another_role(export, columns)

    if not is_alone and _has_only_machines(export, columns, other_labels):
        return _resolve_items_alone(export, columns)
    if other_labels and not (columns.label or columns.counts):
        refuse_unnamed_labels(export, columns, other_labels)
    export, columns = _settle_labels(export, columns)
    columns = _settle_texts(export, columns)
    if not columns.split:
        columns = columns._replace(split=_infer_split(export.table, columns))

    per_item = with_labels_per_item(export, columns) if len(columns.label) > 1 else None
    if per_item:
        columns, shape = per_item, "long"
    else:
        if len(columns.label) > 1:
            export, columns = combine_label_columns(export, columns)
        columns = _settle_annotator(export, columns)
        shape = infer_shape(export, columns)
        if other_labels and shape == "long" and is_one_annotators_column(export, columns):
            shape = "wide"

    export = export._replace(shape=shape, columns=columns)
    item = columns.item or tool_columns.item
    if not item:
        item = infer_item(export.table, columns, export.by_row)
        if not export.by_row:
            refuse_second_text(export.table, columns._replace(item=item))
    return export._replace(columns=columns._replace(item=item))


def _has_only_machines(export: Export, columns: Columns, other_labels: Sequence[str]) -> bool:
    """Tell whether a table has columns of machines' labels, and none named as people's."""
    if not columns.machine or columns.label or columns.counts:
        return False
    if export.tool:
        return set(export.columns.label) <= set(columns.names())
    keys = [column_key(column) for column in unused_columns(export.table, columns)]
    people_patterns = (names.ANNOTATOR_COLUMN, names.NAMED_ANNOTATOR, names.COUNT_COLUMN)
    has_people = any(
        key in names.LABEL or any(pattern.fullmatch(key) for pattern in people_patterns)
        for key in keys
    )
    return bool(other_labels) or not has_people


def _resolve_items_alone(export: Export, columns: Columns) -> Export:
    """Settle the texts, the split and the item of a table that has no people's labels."""
    columns = _settle_texts(export, columns._replace(annotator=""))
    item = columns.item or export.columns.item or infer_item(export.table, columns, by_row=False)
    split = columns.split or _infer_split(export.table, columns)
    return export._replace(shape="long", columns=columns._replace(item=item, split=split))


def _look_up_flags(table: Table, given: Columns) -> Columns:
    """Replace each name or pattern in the user's flags by the table's columns that it means."""

    def one_column(name: str, flag: str) -> str:
        return table.column(name, flag) if name else ""

    def all_columns(patterns: Sequence[str], flag: str) -> list[str]:
        return [column for pattern in patterns for column in table.columns(pattern, flag)]

    # A file may lack the further questions that --also names.
    further_questions = [name for name in given.also if table.has(name)]
    return Columns(
        text=all_columns(given.text, "--text"),
        item=all_columns(given.item, "--item"),
        annotator=one_column(given.annotator, "--annotator"),
        label=all_columns(given.label, "--label"),
        counts=all_columns(given.counts, "--counts"),
        split=one_column(given.split, "--split"),
        group=one_column(given.group, "--group"),
        also=all_columns(further_questions, "--also"),
        machine=given.machine,
        confidence=given.confidence,
        by=[table.column(name, "--by") for name in given.by],
    )


def _refuse_also_with_another_role(export: Export, columns: Columns) -> None:
    """Refuse an --also column that has another role, or has the usual name for one.

    If --also took a column with such a name, a different column would be inferred for that role.
    """
    reserved_names = [*names.ANNOTATOR, *names.ITEM, "text", "split"]
    if not (columns.label or columns.counts or export.columns.label):
        reserved_names.extend(names.LABEL)
    clashes = export.table.matching(reserved_names, columns.also)
    if not clashes:
        with_other_role = columns._replace(also=()).names()
        clashes = sorted(set(columns.also) & set(with_other_role))
    if clashes:
        raise WelError(
            f"{export.table.account.name}: {clashes[0]} has another role. Name another column"
            " with --also."
        )


def _settle_labels(export: Export, columns: Columns) -> tuple[Export, Columns]:
    """Fill in `columns.label` or `columns.counts`, inferring them if no flag named either.

    A lone column of counts is unpacked into a column per class, which the returned export has.
    """
    if len(columns.counts) == 1:
        table, count_columns = unpack_counts(export.table, columns.counts[0])
        export = export._replace(table=table)
        columns = columns._replace(counts=count_columns)
    if not columns.label and not columns.counts:
        columns = infer_labels(export, columns)
    refuse_suggestions(export.table, [*columns.label, *columns.counts])
    return export, columns


def _settle_texts(export: Export, columns: Columns) -> Columns:
    """Fill in `columns.text` if no flag named it, and refuse a text that is also the label."""
    if not columns.text:
        columns = columns._replace(text=infer_texts(export, columns))
    if set(columns.text) & {*columns.label, *columns.counts}:
        raise WelError(
            f"{export.table.account.name}: one column cannot be both --text and --label. Name two."
        )
    return columns


def _infer_split(table: Table, columns: Columns) -> str:
    """Return the column called `split` if it has no role yet, or else an empty string."""
    candidates = table.matching(["split"], unused_columns(table, columns))
    return candidates[0] if candidates else ""


def _settle_annotator(export: Export, columns: Columns) -> Columns:
    """Fill in `columns.annotator` if it is unknown and the table can have such a column.

    Several columns of labels are one annotator each, so an annotator column beside them is refused.
    """
    has_column_per_annotator = len(columns.label) > 1
    if has_column_per_annotator and columns.annotator:
        message = (
            f"{export.table.account.name} has its annotators in {columns.annotator}. Pass one"
            " --label, or --counts."
        )
        if not export.multi_label:
            message += " If each column is a class to tick, pass --multi-label too."
        raise WelError(message)
    if columns.annotator or has_column_per_annotator or export.shape == "lists":
        return columns
    return columns._replace(annotator=infer_annotator(export.table, columns))
