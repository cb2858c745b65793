"""The exports of annotation tools, with a module per tool.

Every module here has a function `convert`. It takes a `Table` and returns an `Export`, or None if
its tool did not write the table. The modules are tried in the order of their names.
"""

import importlib
import pkgutil

from wel_jax.data.export import Export
from wel_jax.data.table import Table

_TOOLS = [
    importlib.import_module(f"{__name__}.{module.name}")
    for module in pkgutil.iter_modules(__path__)
]


def recognise(table: Table) -> Export:
    """Return a table as the export of the tool that wrote it, or else as a plain table.

    Args:
        table: One file's rows, as they were read.
    """
    for tool in _TOOLS:
        export = tool.convert(table)
        if export is not None:
            return export
    return Export(table, shape="")
