"""One file per family of encoders. `bert.py` shows what a family defines.

A new file in this package is found without being registered.
"""

import importlib
import pkgutil
from types import ModuleType


def families() -> dict[str, ModuleType]:
    """Import every module of this package, and return them by name, such as `bert`."""
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    return {name: importlib.import_module(f"{__name__}.{name}") for name in names}
