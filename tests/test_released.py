"""Runs as each format saved them. These fixtures are never regenerated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import wel

from wel_jax import Ensemble

RUNS = [path.parent for path in sorted(Path(__file__).parent.glob("released/*/*/ensemble.json"))]


@pytest.fixture(params=RUNS, ids=lambda run: f"{run.parent.name}-{run.name}")
def run(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param.parent, tmp_path / "copy"))
    return Path(request.param.name)


def test_it_predicts_the_same(run):
    expected, model = pd.read_csv(run / "expected.csv"), Ensemble.load(run)
    texts = pd.read_csv("texts.csv")["text"]
    np.testing.assert_allclose(model.predict_proba(texts), expected.filter(like="p_"), atol=1e-3)
    np.testing.assert_allclose(
        model.predict_proba(texts, "md"), expected.filter(like="md_"), atol=1e-3
    )
    assert model.predict(texts) == expected["label"].tolist()


def test_its_command_reuses_its_members_and_its_stack(run):
    before = json.loads((run / "report.json").read_text())
    arguments = json.loads((run / "run.json").read_text())["arguments"]
    assert "Using the 2 members" in wel(*arguments, "--workdir", run).err
    after = json.loads((run / "report.json").read_text())
    assert after["results"]["averaging"]["test"] == pytest.approx(
        before["results"]["averaging"]["test"], abs=1e-5
    )
