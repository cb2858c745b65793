"""Le-Wi-Di's files, once `lewidi.table_rows` has made a row of each item."""

from wel_jax.data.export import Columns, Export
from wel_jax.data.lewidi import HARD, PANEL, SOFT
from wel_jax.data.table import Table

_NOT_TEXTS = {"id", "annotators", "annotations", "split", SOFT, HARD, PANEL}


def convert(table: Table) -> Export | None:
    """Read a table as a Le-Wi-Di file, or return None if it lacks the organisers' soft labels.

    Args:
        table: One file's rows, as they were read.
    """
    if SOFT not in table.cells:
        return None
    texts = [column for column in table.cells if column not in _NOT_TEXTS]
    columns = Columns(text=texts, item=["id"], annotator="annotators", label=["annotations"])
    return Export(table, "Le-Wi-Di", columns, shape="lists")
