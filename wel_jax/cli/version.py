"""The version that `wel --version` prints."""

import importlib.metadata
import tomllib
from pathlib import Path

_CHECKOUT_PYPROJECT = Path(__file__).parents[2] / "pyproject.toml"


def package_version() -> str:
    """Return the installed version of wel-jax, or else that of this checkout, or "unknown"."""
    try:
        return importlib.metadata.version("wel-jax")
    except importlib.metadata.PackageNotFoundError:
        return _checkout_version()


def _checkout_version() -> str:
    """Return the version in the pyproject.toml beside the package, if that file is wel-jax's."""
    if not _CHECKOUT_PYPROJECT.is_file():
        return "unknown"
    settings = tomllib.loads(_CHECKOUT_PYPROJECT.read_text(encoding="utf-8"))
    project = settings.get("project", {})
    if project.get("name") != "wel-jax":
        return "unknown"
    return project["version"]
