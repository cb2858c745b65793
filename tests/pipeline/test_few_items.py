import json

import numpy as np
import pytest
import toy
from conftest import wel

from wel_jax import Run, read_annotations
from wel_jax.config.load import load_plan
from wel_jax.pipeline import few_items


@pytest.fixture(scope="module")
def data():
    return read_annotations(toy.judgements())


def kinds(plan):
    return [(group.kind, group.folds) for group in plan.groups]


def test_few_items_keep_the_small_encoder_frozen_and_more_fine_tune_it(data, monkeypatch):
    plan = few_items.suited_to(load_plan("base", {"text.max_length": 64}), data)
    assert kinds(plan) == [("frozen", 5), ("linear", 5)]
    assert "MiniLM" in plan.groups[0].encoder.name and plan.groups[0].text.max_length == 64
    monkeypatch.setattr(few_items, "MOST_ITEMS", len(data.part("train", "dev")) - 1)
    assert kinds(few_items.suited_to(load_plan(), data)) == [("encoder", 0), ("linear", 0)]


@pytest.mark.parametrize(
    ("config", "changes"),
    [
        ("base", {"members.kind": "encoder"}),
        ("base", {"members.folds": 2}),
        ("base", {"members.head": "per_annotator"}),
        ("base", {"train.epochs": 2}),
        ("base", {"encoder.pooling": "cls"}),
        ("base:fast", {}),
        ("base:best", {}),
    ],
)
def test_whoever_asks_for_fine_tuning_gets_it(data, config, changes):
    plan = load_plan(config, changes)
    assert few_items.suited_to(plan, data).groups == plan.groups
    assert plan.groups[0].kind == "encoder"


def test_a_key_that_only_saves_memory_changes_no_member(data):
    plan = few_items.suited_to(load_plan("base", {"train.accumulate": 2}), data)
    assert kinds(plan) == [("frozen", 5), ("linear", 5)]


@pytest.mark.parametrize(("clusters", "folds"), [(3, 3), (1, 0)])
def test_few_groups_of_items_get_fewer_folds(data, monkeypatch, clusters, folds):
    monkeypatch.setattr(few_items, "cluster_numbers", lambda items: np.arange(clusters))
    assert kinds(few_items.suited_to(load_plan(), data)) == [("frozen", folds), ("linear", folds)]


def test_a_default_run_learns_few_items_and_goes_on(table, encoder, tmp_path):
    command = ["--data", table, f"--config.encoder.name={encoder}", "--workdir", tmp_path]
    command += ["--config.threshold.error=0.3"]
    printed = wel(*command)
    assert "only 120 items" in printed.err
    assert "holds only roughly" in " ".join(printed.out.split())
    page = (tmp_path / "report.html").read_text()
    assert "in 5 folds" in page and "by epoch" not in page
    report = Run(tmp_path).report
    assert report["members"] == ["probe", "linear/chars"]
    assert report["config"]["members"]["kind"] == "frozen"
    assert report["results"]["wel"]["test"]["ce"] < report["results"]["prior"]["test"]["ce"] - 0.2
    assert "out-of-fold CE" not in wel(*command).err


def test_a_sweep_fine_tunes_the_default_value_like_the_others(table, encoder, tmp_path):
    flags = ["--data", table, f"--config.encoder.name={encoder}", "--workdir", tmp_path]
    assert "members.kind=encoder" in wel("sweep", *flags, "--over=train.epochs=3").out
    (report,) = tmp_path.glob("cells/*/seed0/report.json")
    assert json.loads(report.read_text())["members"] == ["trunk", "linear/chars"]
