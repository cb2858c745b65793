"""A score is never taken on what the model learned from, and a given split's leaks are told."""

import json

import numpy as np
import pandas as pd
import pytest
import toy
from conftest import refused, wel

from wel_jax import Ensemble

LINEAR = ["--config.members.kind=linear", "--config.linear=False"]


@pytest.fixture(scope="module")
def rows():
    """Three test texts repeat others, and one is an edited copy."""
    rng, frame = np.random.default_rng(0), pd.DataFrame(toy.judgements())
    texts = {}
    for key, text in zip(frame["id"], frame["text"]):
        texts[key] = " ".join([text, *map("".join, rng.choice(list("bcdfgjklmq"), (14, 5)))])
    texts |= {"i147": texts["i0"], "i148": texts["i1"].upper(), "i149": texts["i92"]}
    texts["i146"] = f"RT @ann: {texts['i2']} indeed"
    return frame.assign(text=frame["id"].map(texts))


@pytest.fixture(scope="module")
def run(rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaks")
    rows.to_csv(folder / "all.csv", index=False)
    out = wel("--data", folder / "all.csv", *LINEAR, "--workdir", folder / "run").out
    (folder / "out.txt").write_text(out)
    return folder / "run"


def test_a_given_split_is_kept_and_its_leaks_are_counted(run):
    report = json.loads((run / "report.json").read_text())
    assert report["items"]["test"] == 30
    assert report["leaks"]["test"] == {"train": 2, "dev": 1, "related": 1}
    for path in (run / "report.html", run.parent / "out.txt"):
        assert "of the 30 test texts, 2 were trained on and 1 are in dev" in path.read_text()


def test_evaluate_leaves_out_what_was_learned(run, rows):
    retweet = rows[:1].assign(id="new", text="RT @bo: " + rows["text"][:1] + " !!")
    pd.concat([rows, retweet]).to_csv(run.parent / "more.csv", index=False)
    scored = json.loads(wel("evaluate", run, run.parent / "more.csv", "--json").out)
    assert scored["leaks"] == {"train": 92, "dev": 31, "near_duplicates": 1}
    fresh = rows[rows["id"].isin([f"i{n}" for n in range(120, 147)])]
    soft = pd.crosstab(fresh["text"], fresh["label"], normalize="index")
    ce = -(soft * np.log(Ensemble.load(run).predict_proba([*soft.index]))).sum(axis=1).mean()
    assert scored["items"] == 27
    assert scored["results"]["wel"]["ce"] == pytest.approx(ce, abs=1e-5)
    assert "92 of its train texts" in wel("evaluate", run, run.parent / "all.csv").out


def test_nothing_is_scored_if_all_was_learned(run, rows, tmp_path):
    rows.query("split == 'train'").to_csv(tmp_path / "train.csv", index=False)
    assert "no fair score is left" in refused("evaluate", run, tmp_path / "train.csv")


def test_compare_leaves_out_what_any_run_learned(run, rows, tmp_path):
    moved = rows["id"].isin([f"i{n}" for n in range(120, 130)])
    rows.assign(split=rows["split"].mask(moved, "train")).to_csv(tmp_path / "b.csv", index=False)
    wel("--data", tmp_path / "b.csv", *LINEAR, "--workdir", tmp_path / "other")
    data = ["--data", run.parent / "all.csv"]
    assert json.loads(wel("compare", run, tmp_path / "other", *data, "--json").out)["items"] == 17
