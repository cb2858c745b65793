import json
import shutil

import numpy as np
import pandas as pd
import pytest
import toy
from conftest import refused, wel
from scipy import stats

from wel_jax import Ensemble

LINEAR = ["--config.members.kind=linear", "--config.linear=False"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """`good` has all the items under other ids, and `poor` learns from shuffled labels."""
    folder, rows = tmp_path_factory.mktemp("runs"), pd.DataFrame(toy.judgements())
    more = pd.DataFrame(toy.judgements(seed=1)).query("split == 'test'")
    good = pd.concat([rows, more.assign(id="new" + more["id"])])[::-1]
    good["id"] = good["id"].factorize()[0]
    seen = rows["split"] != "test"
    rows.loc[seen, "label"] = np.random.default_rng(0).permutation(rows["label"][seen])
    for name, frame, seed in [("poor", rows, 0), ("good", good, 1)]:
        frame.to_csv(folder / f"{name}.csv", index=False)
        wel(
            "--data",
            folder / f"{name}.csv",
            *LINEAR,
            f"--config.seed={seed}",
            "--workdir",
            folder / name,
        )
    return folder / "poor", folder / "good"


def test_runs_meet_on_the_texts_that_both_test(runs):
    poor, good = map(str, runs)
    found = json.loads(wel("compare", *runs, "--json").out)
    rows = pd.DataFrame(toy.judgements()).query("split == 'test'")
    soft = pd.crosstab(rows["text"], rows["label"], normalize="index")
    each = [
        -(soft * np.log(Ensemble.load(x).predict_proba([*soft.index]))).sum(axis=1) for x in runs
    ]
    assert found["items"] == 30
    assert found["results"][good]["ce"] == pytest.approx(each[1].mean(), abs=1e-4)
    paired = found["paired"][good]["ce"]
    expected = stats.bootstrap([each[1] - each[0]], np.mean, method="percentile", rng=0)
    assert paired["interval"] == pytest.approx([*expected.confidence_interval], abs=0.03)
    assert paired["verdict"] == found["paired"][good]["f1"]["verdict"] == "better"
    assert found["settings"].keys() == {"test items", "seed", "data.files"}
    assert wel("compare", good, poor).out.startswith(f"{poor} against {good}: this model is worse")


def test_the_order_of_the_runs_changes_only_the_sign(runs, tmp_path):
    rows = pd.DataFrame(toy.judgements())
    fewer = rows.query("annotator != 'p2'").copy()
    fewer.loc[fewer["annotator"] == "p3", "label"] = "mango"
    fewer.to_csv(tmp_path / "fewer.csv", index=False)
    wel("--data", tmp_path / "fewer.csv", *LINEAR, "--exclude=p1", "--workdir", tmp_path / "run")
    first, second = str(runs[1]), str(tmp_path / "run")
    new = toy.write_csv(tmp_path / "new.csv", toy.judgements(seed=5))
    for flags in ([], ["--data", new]):
        forth = json.loads(wel("compare", first, second, *flags, "--json").out)
        back = json.loads(wel("compare", second, first, *flags, "--json").out)
        assert forth["results"] == back["results"] and forth["intervals"] == back["intervals"]
        low, high = forth["paired"][second]["ce"]["interval"]
        assert back["paired"][first]["ce"]["interval"] == pytest.approx([-high, -low])


def test_a_copy_is_no_different_even_without_its_texts(runs, tmp_path):
    copy = shutil.copytree(runs[1], tmp_path / "copy")
    (copy / "texts.json").unlink()
    (copy / "items.csv").unlink()
    done = wel("compare", runs[1], copy)
    assert "no clear difference" in done.out and "matched by their ids" in done.err


def test_on_one_file_it_agrees_with_evaluate(runs, tmp_path):
    table = toy.write_csv(tmp_path / "new.csv", toy.judgements(seed=5))
    Ensemble.load(runs[0]).save(shipped := tmp_path / "shipped")
    assert "--data FILE" in refused("compare", shipped, runs[1])
    found = json.loads(wel("compare", shipped, runs[1], "--data", table, "--json").out)
    alone = json.loads(wel("evaluate", runs[1], table, "--json").out)
    assert found["results"][str(runs[1])]["ce"] == pytest.approx(alone["results"]["wel"]["ce"])
    assert found["intervals"][str(runs[1])]["md"] == pytest.approx(alone["intervals"]["wel"]["md"])
    assert found["leaks"] == {str(shipped): None, str(runs[1]): alone["leaks"]}


def test_what_cannot_be_compared_is_refused(runs, table, tmp_path):
    assert "two or more" in refused("compare", runs[0], runs[0])
    assert "--data" in refused("compare", *runs, "--label=x")
    assert "no saved ensemble" in refused("compare", runs[0], tmp_path)
    wel("--data", table, *LINEAR, "--merge=mango=apple", "--workdir", tmp_path)
    assert "same classes" in refused("compare", runs[0], tmp_path)
