import importlib.metadata
import tomllib

import pytest
from conftest import ROOT

from wel_jax.cli import execute, version


def printed_version(capsys):
    with pytest.raises(SystemExit) as exit_info:
        execute(["--version"])
    assert exit_info.value.code == 0
    return capsys.readouterr().out


@pytest.fixture
def not_installed(monkeypatch):
    def missing(name):
        raise importlib.metadata.PackageNotFoundError(name)

    monkeypatch.setattr(importlib.metadata, "version", missing)


def test_the_version_comes_from_the_installed_metadata(monkeypatch, capsys):
    monkeypatch.setattr(importlib.metadata, "version", {"wel-jax": "7.8.9"}.get)
    assert printed_version(capsys) == "wel 7.8.9\n"


def test_a_checkout_that_is_not_installed_reads_its_pyproject(not_installed, capsys):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert printed_version(capsys) == f"wel {project['version']}\n"


def test_a_copy_in_another_project_has_no_version(not_installed, monkeypatch, tmp_path, capsys):
    pyproject = tmp_path / "pyproject.toml"
    monkeypatch.setattr(version, "_CHECKOUT_PYPROJECT", pyproject)
    assert printed_version(capsys) == "wel unknown\n"
    pyproject.write_text('[project]\nname = "other"\nversion = "3.0"\n')
    assert printed_version(capsys) == "wel unknown\n"
