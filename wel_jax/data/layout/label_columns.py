"""Infer where the labels are: in one column, in a column per annotator, or in counts of votes."""

import re
from collections.abc import Sequence
from typing import NoReturn

from wel_jax.data import cells, hints, names
from wel_jax.data.cells import column_key, folded
from wel_jax.data.export import Columns, Export
from wel_jax.data.hints import SAMPLE_ROWS, flags
from wel_jax.data.layout.choosing import unclear_role_error, unused_columns
from wel_jax.data.layout.count_columns import infer_counts
from wel_jax.data.layout.label_hint import suggest_label_flags
from wel_jax.data.layout.text_columns import usual_texts
from wel_jax.data.table import Table
from wel_jax.errors import WelError, listing

# A column of a model's suggestions, such as `tone.suggestion` or `suggestions.tone`.
_SUGGESTION_COLUMN = re.compile(r"[.-]suggestion|^suggestions\.")
# The key of an object in JSON's or Python's spelling, such as `"label":`.
_OBJECT_KEY = re.compile(r"""["'](\w+)["']:""")
_DIGITS = re.compile(r"\d+")


def infer_labels(export: Export, columns: Columns) -> Columns:
    """Find the labels of a table for which neither --label nor --counts names them.

    Args:
        export: The table, with the questions that its tool says were asked.
        columns: The roles that are settled so far.

    Returns:
        `columns` with either `label` or `counts` filled in.

    Raises:
        WelError: If the labels may be in several places, or are in none of the usual ones.
    """
    table = export.table
    unused = unused_columns(table, columns)
    other_roles = {*columns.also, *columns.machine, *columns.confidence}
    tool_questions = [column for column in export.columns.label if column not in other_roles]
    if tool_questions:
        label_candidates = tool_questions
        annotator_columns = []
    else:
        label_candidates = _usual_label_columns(table, unused)
        annotator_columns = _column_per_annotator(table, unused, label_candidates)

    if annotator_columns:
        return columns._replace(label=annotator_columns)
    if len(label_candidates) == 1:
        if not export.tool:
            _check_keys_are_annotators(table, label_candidates[0])
        return columns._replace(label=[table.column(label_candidates[0])])
    if not label_candidates:
        count_columns = infer_counts(table, unused)
        if count_columns:
            return columns._replace(counts=count_columns)
        refuse_suggestions(table, unused)
    raise _unclear_labels_error(export, columns, label_candidates)


def refuse_unnamed_labels(
    export: Export, columns: Columns, other_labels: Sequence[str]
) -> NoReturn:
    """Refuse a file that has none of the columns which flags name as the other files' labels.

    Its own may answer another question, so they are only offered.
    """
    lacks = (
        f"{export.table.account.name} lacks {listing(other_labels, 4)}, and has labels of its own."
    )
    try:
        inferred = infer_labels(export, columns)
    except WelError as error:
        raise WelError(f"{error} Keep the flags for the other files too.") from error
    own_flags = flags("--label", inferred.label) or flags("--counts", inferred.counts)
    raise WelError(f"{lacks} If they answer the same question, also pass {own_flags}.")


def refuse_suggestions(table: Table, column_names: Sequence[str]) -> None:
    """Raise a `WelError` if one of these columns is named as holding a model's suggestions."""
    for column in column_names:
        if _SUGGESTION_COLUMN.search(folded(column)):
            raise WelError(
                f"{table.account.name}: {column} holds a model's suggestions, not people's"
                " judgements. Export the responses, and name their column with --label."
            )


def _usual_label_columns(table: Table, unused: Sequence[str]) -> list[str]:
    """Return the columns with a usual name for labels, or else those that list responses."""
    named = table.matching(names.LABEL, unused)
    if named:
        return named
    return [
        column
        for column in unused
        if column.endswith(".responses") or _lists_judgement_objects(table, column)
    ]


def _lists_judgement_objects(table: Table, column: str) -> bool:
    """Tell whether a column's first list of objects has keys for an annotator and for a label."""
    for cell in table[column][:50]:
        if cell.startswith("[{"):
            keys = {column_key(key) for key in _OBJECT_KEY.findall(cell[:2000])}
            has_label = not keys.isdisjoint(names.LABEL)
            has_annotator = not keys.isdisjoint(names.ANNOTATOR + names.USER)
            return has_label and has_annotator
    return False


def _column_per_annotator(
    table: Table, unused: Sequence[str], label_candidates: Sequence[str]
) -> list[str]:
    """Return the columns that each hold one annotator's labels, or none if there are under two.

    They are numbered (`rater_1`) or, failing that, named (`rater_ann`). The table is refused if it
    also has `label_candidates`, which are columns that may hold everyone's labels.
    """
    eligible = [column for column in unused if not names.DECOY.search(column_key(column))]
    per_annotator = [
        column for column in eligible if names.ANNOTATOR_COLUMN.fullmatch(column_key(column))
    ]
    if not per_annotator and not label_candidates:
        named = [
            column for column in eligible if names.NAMED_ANNOTATOR.fullmatch(column_key(column))
        ]
        per_annotator = hints.columns_sharing_values(table, named)
    if len(per_annotator) < 2:
        return []
    if label_candidates:
        raise WelError(
            f"{table.account.name} may have its labels in {label_candidates[0]}, or in a column per"
            f" annotator. Pass {flags('--label', label_candidates[:1])}, or"
            f" {flags('--label', per_annotator)}."
        )
    _refuse_parallel_series(table, per_annotator, eligible)
    return per_annotator


def _refuse_parallel_series(
    table: Table, per_annotator: Sequence[str], eligible: Sequence[str]
) -> None:
    """Refuse a table with two series of columns that are numbered alike and may both be the labels.

    Beside `label_1` or `tone_1`, `annotator_1` may hold a person's name and not their label.

    Args:
        table: The table that is being read.
        per_annotator: The columns that, by their names, hold one annotator's labels each.
        eligible: All columns that may belong to a series.
    """
    holds_names = _may_hold_peoples_names(table, per_annotator)
    series: dict[str, list[str]] = {}  # By stem, which is a column's name without its digits.
    for column in eligible:
        key = column_key(column)
        may_be_labels = column in per_annotator or (
            holds_names and hints.is_likely_label(table, column)
        )
        if may_be_labels and key not in names.USUAL:
            series.setdefault(_DIGITS.sub("", key), []).append(column)

    numbering_by_stem = {
        stem: _DIGITS.findall(" ".join(members))
        for stem, members in series.items()
        if len(members) > 1
    }
    numberings = list(numbering_by_stem.values())
    parallel_stems = [
        stem for stem, numbering in numbering_by_stem.items() if numberings.count(numbering) > 1
    ]
    if not parallel_stems:
        return
    # A series such as `annotator_1` is the least likely to be the labels, so it is offered last.
    parallel_stems.sort(key=lambda stem: stem.strip("_.-") in names.ANNOTATOR)
    first_option = flags("--label", series[parallel_stems[0]])
    second_option = flags("--label", series[parallel_stems[1]])
    raise WelError(
        f"{table.account.name} has several series of columns that may be the labels. Pass"
        f" {first_option}, or {second_option}. Each column then counts as one annotator. To keep"
        " people's names, give each judgement its own row."
    )


def _may_hold_peoples_names(table: Table, column_names: Sequence[str]) -> bool:
    """Tell whether the columns among these that are called like `annotator_1` may hold names.

    Labels often repeat within a row, but no name is in a row twice. One row in 20 may break that.
    """
    samples = [
        table[column][:SAMPLE_ROWS]
        for column in column_names
        if column_key(column).startswith(names.ANNOTATOR)
    ]
    rows = list(zip(*samples))
    if not rows:
        return False
    rows_with_repeat = 0
    for row in rows:
        filled = [cell for cell in row if cell]
        if len(set(filled)) < len(filled):
            rows_with_repeat += 1
    return rows_with_repeat <= len(rows) / 20


def _check_keys_are_annotators(table: Table, column: str) -> None:
    """Check a label column of objects such as `{"a": 2, "b": 1}`, whose keys are read as people.

    Such an object may be two people's ratings, or two classes' votes, so it is refused unless its
    keys have usual names for annotators. A column of anything else passes.
    """
    sample = table[column][:SAMPLE_ROWS]
    parsed = [cells.as_structure(cell) for cell in sample if cell.startswith("{")]
    records = [record for record in parsed if isinstance(record, dict) and record]
    value_types = {type(value) for record in records for value in record.values()}
    if not records or not value_types <= {int, float}:
        return
    keys = [str(key) for key in cells.by_key(records)]
    if all(names.ANNOTATOR_COLUMN.fullmatch(column_key(key)) for key in keys):
        return
    readings = [
        f"If those are annotators, pass {flags('--label', [column])}.",
        f"If those are classes with their votes, pass {flags('--counts', [column])}.",
    ]
    totals = {round(sum(record.values()), 2) for record in records}
    if len(totals) == 1:  # Votes add up to one total, so that reading is the likelier.
        readings.reverse()
    raise WelError(
        f"{table.account.name} has numbers for {listing(keys)} in {column}. {' '.join(readings)}"
    )


def _unclear_labels_error(
    export: Export, columns: Columns, label_candidates: Sequence[str]
) -> WelError:
    """Build the error for a table with several candidates for the labels, or none, with a hint."""
    table = export.table
    unused = unused_columns(table, columns)

    annotator = columns.annotator
    usual_annotators = table.matching(names.ANNOTATOR + names.USER)
    if not annotator and usual_annotators:
        annotator = usual_annotators[0]

    texts = columns.text
    text_choices = usual_texts(export, unused)
    if not texts and text_choices:
        texts = text_choices[0]

    unusual_columns = [column for column in unused if column_key(column) not in names.USUAL]
    hint = suggest_label_flags(
        table,
        candidates=label_candidates or unusual_columns,
        texts=texts,
        annotator=annotator,
        are_questions=bool(label_candidates),
    )
    if columns.machine and not label_candidates:
        return WelError(
            f"{table.account.name} has no column with a usual name for people's labels, since"
            f" --machine takes {listing(columns.machine)}. A machine's labels are checked against"
            f" people's, from this file or another. Its other columns are {listing(unused, 40)}."
            f" {hint}"
        )
    return unclear_role_error(table, label_candidates, "label", hint)
