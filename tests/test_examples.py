"""`examples/`, with the tiny encoder in MiniLM's place."""

import json
import runpy

import pytest
from conftest import ROOT, wel

from wel_jax import Run
from wel_jax.models import language
from wel_jax.pipeline import cells

EXAMPLES = ROOT / "examples"


@pytest.fixture(autouse=True)
def tiny(encoder, tmp_path, monkeypatch):
    monkeypatch.setitem(
        language._AUTOMATIC_ENCODERS, "auto", language._EncoderChoice(*[str(encoder)] * 2)
    )
    monkeypatch.chdir(tmp_path)


def test_every_example_is_run_here():
    names = {"grid_search.py", "members.py", "new_idea.py", "own_parts.py", "tour.ipynb"}
    names.add("tutorial_files.py")  # test_manual.py runs it.
    assert {path.name for path in EXAMPLES.glob("*.*")} == names


def test_the_config():
    wel("--config", EXAMPLES / "own_parts.py", "--config.train.epochs=1", "--workdir=mine")
    report = Run("mine").report
    assert report["members"] == ["own-00", "own-01", "own-02"]
    assert report["config"]["search"]["optimiser"] == "annealing"


def test_the_new_idea_passes_every_check_before_training(monkeypatch):
    def stop(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(cells, "run_cells", stop)
    grid = ["--over", "params.gamma=1,2", "--over", "members.head=crowd,TwoLayers"]
    assert "Runs: 4" in wel("sweep", "--config", EXAMPLES / "new_idea.py", *grid, status=130).err


@pytest.mark.parametrize(
    ("name", "said"), [("members", "random-02 alone"), ("grid_search", "True")]
)
def test_the_scripts(name, said, capsys):
    runpy.run_path(str(EXAMPLES / f"{name}.py"))
    assert said in capsys.readouterr().out


def test_the_notebook():
    names = {}
    for cell in json.loads((EXAMPLES / "tour.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert list(names["shares"]) == ["the crowd", "critic", "optimist", "probe", "linear/chars"]
