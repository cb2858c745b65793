import json
import shutil

import numpy as np
import pandas as pd
import pytest
from conftest import compiles, wel
from scipy import stats
from scipy.special import softmax

from wel_jax import read_annotations
from wel_jax.ensemble.manifest import Manifest
from wel_jax.members.kinds import load_group
from wel_jax.studies.paper_tables import _over_seeds

SMALL = {"sweep__grid__l2": "0,1", "sweep__grid__f1": "0,1", "sweep__subsets": 2}
OWN = """
from wel_jax import load_config

def worst_gap(probs, targets, weights):
    return abs(probs - targets.soft).max(1).mean()

def get_config():
    config = load_config("base:fast")
    config.terms.worst_gap = worst_gap
    return config
"""


def tables_in(folder):
    return {path.stem.split("-")[1]: pd.read_csv(path) for path in folder.glob("tables/*.csv")}


def mean_of(path, view):
    stack = np.load(path)
    chosen = [name.startswith(view) for name in stack["members"]]
    return softmax(stack["test_logits"][chosen], -1).mean(0), stack["test_soft"]


def per_item_ce(path, view):
    probs, soft = mean_of(path, view)
    return -(soft * np.log(probs)).sum(1)


def test_a_study_of_independent_members(training, tmp_path):
    small = SMALL | {"members__count": 2, "train__epochs": 1}
    wel("study", *training(members__trunk="independent", **small), "--workdir", tmp_path)
    tables = tables_in(tmp_path)
    assert set(tables) == {"1", "3", "4", "6", "7", "8", "9", "11"}
    assert tables["1"].iloc[0, :4].tolist() == [90, 30, 30, 4]
    assert len(tables["4"]) == len(tables["6"]) == 7
    single, voting = (
        per_item_ce(tmp_path / "study-seed0/stack.npz", x) for x in ("soft", "topann")
    )
    main = tables["8"].set_index("method")
    assert list(main.index) == ["BERT-CE", "Top-5 Voting", "WEL-Random", "WEL-TopAnn"]
    assert main["CE"]["BERT-CE"] == pytest.approx(single.mean(), abs=1e-5)
    expected = stats.ttest_rel(voting, single).pvalue
    assert main["CE p"]["Top-5 Voting"] == pytest.approx(expected, rel=1e-2)
    assert (main["CE low"] < main["CE"]).all()
    assert "| WEL-Random " in (tmp_path / "tables/table-8-comparison.md").read_text()
    # The first releases trained independent members whatever the config said.
    record = tmp_path / "study-seed0/run.json"
    record.write_text(
        json.dumps({"format": 1, "settings": json.loads(record.read_text())["settings"]})
    )
    assert "Using the 7 members" in wel("study", *training(**small), "--workdir", tmp_path).err


def test_a_study_takes_a_runs_trunk_and_has_the_users_term(saved, training, table, tmp_path):
    folder = shutil.copytree(saved, tmp_path / "run")
    (tmp_path / "own.py").write_text(OWN)
    flags = [*training(**SMALL), "--config", tmp_path / "own.py", "--seeds=2", "--workdir", folder]
    said = wel("study", *flags).err
    assert said.count("trunk: dev CE") == said.count("random-02: dev CE") == 1  # Of seed 1.
    tables = tables_in(folder)
    test = read_annotations(table).part("test")
    trunk = Manifest.read(saved / "ensemble.json").groups[0].only(["trunk"])
    runs = [saved, folder / "study-seed0", folder / "study-seed1"]
    lent, *trunks = [softmax(load_group(run, trunk).logits(test.texts)[0], -1) for run in runs]
    np.testing.assert_array_equal(lent, trunks[0])
    single = [-(test.soft * np.log(probs)).sum(1).mean() for probs in trunks]
    main = tables["8"].iloc[0]
    assert [main["CE"], main["CE sd"]] == pytest.approx(
        [np.mean(single), np.std(single, ddof=1)], abs=1e-5
    )
    gaps = [abs(probs - test.soft).max(1).mean() for probs in trunks]
    assert main["worst_gap"] == pytest.approx(np.mean(gaps), abs=1e-5)
    assert len(tables["4"]) == 15 and "F1 + CE + MD + worst_gap" in set(tables["4"]["terms"])
    assert "worst_gap" in set(tables["7"]["parameter"]) and "p worst_gap" in tables["7"]
    assert "p CE sd" not in tables["7"]
    compiles(folder / "tables/tables.tex")


def test_p_values_are_not_averaged():
    ((_, figure, p),) = _over_seeds([{("x",): [0.2, 0.001]}, {("x",): [0.4, 0.08]}], 1)
    assert (figure.mean, p) == (pytest.approx(0.3), 0.08)
