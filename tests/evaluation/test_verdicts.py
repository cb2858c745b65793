"""Ties, groups and rivals: what a verdict rests on."""

import json

import numpy as np
import pandas as pd
import pytest
import toy
from conftest import wel
from sklearn import metrics

from wel_jax import Ensemble, read_annotations
from wel_jax.baselines import rank_annotators
from wel_jax.evaluation.resampling import Resamples, interval

LINEAR = ["--config.members.kind=linear", "--config.linear=False"]


def test_a_tied_item_counts_in_no_score_of_labels(tmp_path):
    rows = pd.DataFrame(toy.judgements(seed=3)).query("annotator in ('p0', 'p1')")
    rows.to_csv(tmp_path / "a.csv", index=False)
    aim = ["--config.threshold.label=apple", "--config.threshold.at=0.4"]
    out = wel("--data", tmp_path / "a.csv", *LINEAR, *aim, "--workdir", tmp_path / "run").out
    report = json.loads((tmp_path / "run/report.json").read_text())
    test = rows.query("split == 'test'").groupby(["id", "text"])["label"].agg(set).reset_index()
    agreed = test[test["label"].map(len) == 1]
    true, said = agreed["label"].map(min), Ensemble.load(tmp_path / "run").predict(agreed["text"])
    assert report["ties"]["test"] == len(test) - len(agreed) > 3
    assert f"no score of labels counts them: {len(test) - len(agreed)}." in out
    scores = report["results"]["wel"]["test"]
    assert scores["f1"] == pytest.approx(metrics.accuracy_score(true, said))
    assert scores["macro_f1"] == pytest.approx(metrics.f1_score(true, said, average="macro"))
    low, high = report["intervals"]["wel"]["test"]["f1"]
    assert low - 1e-6 <= scores["f1"] <= high + 1e-6
    recall = metrics.recall_score(true == "apple", np.array(said) == "apple")
    assert report["caught"]["test"]["apple"]["recall"] == pytest.approx(recall)
    assert sum(x["items"] for x in report["per_class"]["test"].values()) == len(agreed)
    assert report["referrals"]["test"][0]["error"] == pytest.approx(1 - scores["f1"], abs=1e-6)
    items = pd.read_csv(tmp_path / "run/items.csv").query("split == 'test'")
    assert set(items.dropna(subset="majority")["id"]) == set(agreed["id"])
    searched = json.loads(wel("search", tmp_path / "run/stack.npz", "--json").out)
    assert searched["results"]["averaging"]["test"]["f1"] == pytest.approx(
        report["results"]["averaging"]["test"]["f1"]
    )


def test_a_tie_favours_neither_annotator():
    rows = [{"text": f"t{n}", "labels": {"ann": "a", "bo": "b"}} for n in range(5)]
    assert rank_annotators(read_annotations(rows)).annohard.tolist() == [0.5, 0.5]


def test_a_shared_tasks_own_hard_labels_stand(shared):
    data = read_annotations(next(shared.glob("lewidi/**/HS-Brexit_train.json")))
    assert data.tied.any() and data.has_majority.all()


@pytest.mark.parametrize("groups", [6, 40])
def test_intervals_cover_the_mean_of_grouped_items(groups):
    rng = np.random.default_rng(0)
    cluster = np.repeat(np.arange(groups), rng.integers(3, 15, groups))
    values = rng.normal(size=(groups, 1000))[cluster] + rng.normal(0, 0.5, (len(cluster), 1000))

    def coverage(resamples):
        ends = np.array([interval(samples) for samples in resamples.means(values).T])
        return ((ends[:, 0] < 0) & (ends[:, 1] > 0)).mean()

    assert coverage(Resamples(cluster)) == pytest.approx(0.95, abs=0.03)
    assert coverage(Resamples.of(len(cluster))) < 0.7


def test_a_run_resamples_its_groups(tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        {"text": f"t{thread} {n}", "thread": thread, "label": "ab"[int(thread % 4 == 0)]}
        | {"split": ("train", "dev", "test")[thread % 3]}
        for thread in range(60)
        for n in rng.integers(10**9, size=16)
    ]
    data = toy.write_csv(tmp_path / "a.csv", rows)

    def width(name, *flags):
        wel("--data", data, *LINEAR, *flags, "--workdir", tmp_path / name)
        report = json.loads((tmp_path / name / "report.json").read_text())
        return np.ptp(report["intervals"]["commonest"]["test"]["f1"])

    # Sixteen items that always agree are worth one, so the interval is four times as wide.
    assert 3.5 < width("grouped", "--group=thread") / width("plain") < 5


def test_the_terminal_and_the_page_open_with_the_verdict(folder, training):
    opening = wel(*training(), "--workdir", folder).out.splitlines()[0]
    assert opening.startswith("This model is better than ignoring the text: on 30 test items")
    assert f"<b>{opening}</b>" in (folder / "report.html").read_text()


def test_the_commonest_class_is_a_rival(saved):
    rows = pd.DataFrame(toy.judgements())
    shares = pd.crosstab([rows["split"], rows["id"]], rows["label"], normalize="index")
    commonest = shares.loc["train"].mean().idxmax()
    scores = json.loads((saved / "report.json").read_text())["results"]["commonest"]["test"]
    assert scores["md"] == pytest.approx(2 * (1 - shares.loc["test"][commonest]).mean(), abs=1e-5)
