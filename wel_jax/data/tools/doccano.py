"""doccano's CSV, JSON and JSONL, which it writes as a file per annotator."""

import json

from wel_jax.data.cells import recode
from wel_jax.data.export import Columns, Export
from wel_jax.data.table import Table

_TEXT_COLUMNS = {"text", "data"}
_ANSWER_COLUMNS = {"label", "cats", "entities", "relations"}
_ALL_COLUMNS = _TEXT_COLUMNS | _ANSWER_COLUMNS | {"id", "Comments"}


def convert(table: Table) -> Export | None:
    """Read a table as doccano's export, or return None if it does not look like one.

    It is known by a column `Comments`, or by texts in a column `data`. An export that has columns
    of metadata too is left to be read as a plain table.

    Args:
        table: One file's rows, as they were read.
    """
    columns = set(table.cells)
    texts = sorted(columns & _TEXT_COLUMNS)
    answers = sorted(columns & _ANSWER_COLUMNS)
    has_telltale_column = "Comments" in columns or "data" in columns
    has_metadata = bool(columns - _ALL_COLUMNS)
    if has_metadata or not (texts and answers and has_telltale_column):
        return None
    question = answers[0]
    table = table.assign({question: recode(table[question], _split_labels)})
    return Export(table, "doccano", Columns(text=texts, label=[question]), shape="")


def _split_labels(cell: str) -> str:
    """Rewrite several labels that doccano joined with `#` as a JSON list. Keep any other cell.

    >>> _split_labels("joy#fear"), _split_labels("C#")
    ('["joy", "fear"]', 'C#')
    """
    labels = cell.split("#")
    if len(labels) > 1 and all(labels) and not cell.startswith("["):
        return json.dumps(labels)
    return cell
