"""doccano's CSV, JSON and JSONL, which it writes as a file per annotator."""

import json

from wel_jax.data import names
from wel_jax.data.cells import column_key, recode, repeated
from wel_jax.data.export import Columns, Export
from wel_jax.data.table import Table

_TEXT_COLUMNS = {"text", "data"}
_ANSWER_COLUMNS = {"label", "cats", "entities", "relations"}
_ALL_COLUMNS = _TEXT_COLUMNS | _ANSWER_COLUMNS | {"id", "Comments"}


def convert(table: Table) -> Export | None:
    """Read a table as doccano's export, or return None if it does not look like one.

    It is known by a column `Comments`, or by texts in a column `data`. Any further columns are the
    metadata that was imported with the texts.

    Args:
        table: One file's rows, as they were read.
    """
    columns = set(table.cells)
    texts = sorted(columns & _TEXT_COLUMNS)
    answers = sorted(columns & _ANSWER_COLUMNS)
    has_telltale_column = "Comments" in columns or "data" in columns
    if not (texts and answers and has_telltale_column):
        return None
    metadata = [column for column in table.cells if column not in _ALL_COLUMNS]
    if metadata and not _is_export_with_metadata(table, metadata):
        return None

    question = answers[0]
    table = table.assign({question: recode(table[question], _split_labels)})
    table = _with_metadata_set_apart(table, metadata)
    return Export(table, "doccano", Columns(text=texts, label=[question]), shape="")


def _is_export_with_metadata(table: Table, metadata: list[str]) -> bool:
    """Return whether a table with further columns is doccano's, and not a sheet of someone's own.

    doccano writes a row for each id. Up to version 1.6 the metadata follows `id`, `data` and
    `label`. Since then it stands between `text` and the answers, which `Comments` follows.
    """
    columns = list(table.cells)
    if repeated(table["id"]).any():
        return False
    if columns[:2] == ["id", "text"] and "Comments" in columns:
        if all(cell.startswith("[") for cell in table["Comments"]):
            return True  # In JSON every row has a list of comments, as no sheet would.
        before_comments = columns[columns.index("Comments") - 1]
        has_doccanos_order = before_comments in _ANSWER_COLUMNS
    else:
        has_doccanos_order = columns[:3] == ["id", "data", "label"]
    # A sheet may have the same order. One that names its annotators is read as a plain table.
    return has_doccanos_order and not any(map(_is_about_annotators, metadata))


def _is_about_annotators(column: str) -> bool:
    """Return whether a column has a name such as `annotator`, `rater_1` or `rater_ann`."""
    key = column_key(column)
    is_one_persons = names.ANNOTATOR_COLUMN.fullmatch(key) or names.NAMED_ANNOTATOR.fullmatch(key)
    return key in names.ANNOTATOR or bool(is_one_persons)


def _with_metadata_set_apart(table: Table, metadata: list[str]) -> Table:
    """Put `meta.` before the metadata whose name would make it the annotator or a vote's status.

    Metadata is the same in everyone's file, so a `user` is the text's author and not who judged it.
    """
    for column in table.matching(names.ANNOTATOR + names.USER + names.STATUS, metadata):
        other_columns = [other for other in table.cells if other != column]
        table = table.only(other_columns).assign({f"meta.{column}": table[column]})
        table.account.notes.append(f"{column} is the texts' metadata, and is named meta.{column}")
    return table


def _split_labels(cell: str) -> str:
    """Rewrite several labels that doccano joined with `#` as a JSON list. Keep any other cell.

    >>> _split_labels("joy#fear"), _split_labels("C#")
    ('["joy", "fear"]', 'C#')
    """
    labels = cell.split("#")
    if len(labels) > 1 and all(labels) and not cell.startswith("["):
        return json.dumps(labels)
    return cell
