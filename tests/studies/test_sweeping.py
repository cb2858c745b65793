import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import toy
from conftest import compiles, once, refused, wel

from wel_jax import Run
from wel_jax.members import loop
from wel_jax.studies import grid

CONFIG = """
import jax
import jax.numpy as jnp
from wel_jax import load_config

def focal(logits, labels, gamma):
    logs = jax.nn.log_softmax(logits)
    return -(labels * (1 - jnp.exp(logs)) ** gamma * logs).sum(-1)

def sure(probs, targets, weights, params):
    return (probs.max(-1) > params.bar).mean()

def get_config():
    config = load_config("base:fast")
    config.params.gamma = 2
    config.params.bar = 0.5
    config.train.loss = focal
    config.metrics.sure = sure
    config.metrics.js = True
    return config
"""
RATES = ["--over", "members.weight_decay=0.01,1e-1", "--over", "members.count=2,3"]


def sweep_flags(training, **overrides):
    return ["sweep", *(flag for flag in training(**overrides) if "members.count" not in str(flag))]


@pytest.fixture(scope="module")
def swept(common, training):
    return once(
        common / "swept", lambda path: wel(*sweep_flags(training), *RATES, "--workdir", path)
    )


@pytest.fixture
def trained(monkeypatch):
    """The names of the members in each set that trains together."""
    real, waves = loop.fit, []

    def fit(inputs, members, *rest):
        waves.append([member.view.name for member in members])
        return real(inputs, members, *rest)

    monkeypatch.setattr(loop, "fit", fit)
    return waves


def test_a_cell_is_the_run_made_alone_and_the_tables_have_its_scores(swept, saved):
    runs = pd.read_csv(swept / "runs.csv")
    assert list(runs)[:3] == ["members.weight_decay", "members.count", "seed"]
    assert runs.iloc[:, :2].values.tolist() == [[0.01, 2], [0.01, 3], [0.1, 2], [0.1, 3]]
    cell, alone = Run(runs["folder"][1]), Run(saved)
    for split in ("dev", "test"):
        logits = [run.stack.splits[split].logits for run in (cell, alone)]
        np.testing.assert_allclose(*logits, atol=1e-3)
        expected = alone.report["results"]["wel"][split]["ce"]
        assert runs[f"{split}_ce"][1] == pytest.approx(expected, abs=1e-4)
    assert (runs["low_test_ce"] < runs["test_ce"]).all()
    summary = pd.read_csv(swept / "summary.csv")
    assert summary.iloc[runs["dev_ce"].idxmin(), -1] == "best"
    assert (swept / "by-members.count.png").read_bytes().startswith(b"\x89PNG")

    compared = wel("compare", *sorted((swept / "cells").iterdir())[:2], "--json").out
    assert list(json.loads(compared)["settings"]) == ["members.weight_decay"]
    compiles(swept / "sweep.tex")


def test_a_larger_grid_trains_only_what_is_new(swept, training, trained, tmp_path):
    flags = [*sweep_flags(training), "--workdir", shutil.copytree(swept, tmp_path / "copy")]
    assert "4 are up to date" in wel(*flags, *RATES).err
    wel(*flags, "--over", "members.count=3", "--over", "loss.l2=0,1")
    assert trained == []
    wel(*flags, "--over", "members.count=1", "--over", "members.weight_decay=0.1,0.2,0.3")
    assert trained == [["random-00", "random-00"]]
    assert "train.epochs was 3" in refused(*flags, *RATES, "--config.train.epochs=2")


def test_a_stopped_sweep_resumes(swept, training, tmp_path, monkeypatch):
    real = loop.fit

    def stop_before_the_tops_are_saved(inputs, members, *rest):
        yield from real(inputs, members, *rest)
        if len(members) > 1:
            raise KeyboardInterrupt

    command = [
        *sweep_flags(training),
        *RATES[:2],
        "--config.members.count=3",
        "--workdir",
        tmp_path,
    ]
    with monkeypatch.context() as patch:
        patch.setattr(loop, "fit", stop_before_the_tops_are_saved)
        wel(*command, "--config.train.checkpoint_minutes=1e-9", status=130)
    assert any(tmp_path.rglob("progress-*"))
    wel(*command)
    found, expected = (pd.read_csv(folder / "runs.csv") for folder in (tmp_path, swept))
    np.testing.assert_allclose(found["test_ce"], expected["test_ce"][1::2], atol=1e-4)


def test_params_metrics_seeds_and_a_cell_that_diverges(table, encoder, trained, tmp_path):
    (config := tmp_path / "mine.py").write_text(CONFIG)
    flags = [flag for flag in toy.flags(encoder, members__count=0) if "rate" not in flag]
    command = ["sweep", "--config", config, "--data", table, *flags, "--workdir", tmp_path]
    rates = ["--over", "train.learning_rate=0.01,1e9"]
    said = wel(*command, *rates, "--over", "params.bar=0.5,0.99", "--seeds", 2)
    assert "diverged in 2 of 2" in said.out and len(trained) == 4
    runs = pd.read_csv(tmp_path / "runs.csv")
    assert runs["status"].tolist() == ["done"] * 4 + ["diverged"] * 4
    assert runs["seed"].tolist() == [0, 1] * 4 and runs["test_ce"][4:].isna().all()
    shares = Run(runs["folder"][0]).stack.splits["test"].distributions[0, :, 0]
    assert runs["test_sure"][0] == pytest.approx((shares.max(1) > 0.5).mean())
    assert runs["test_sure"][2] < runs["test_sure"][0] and runs["test_js"][0] > 0
    summary = pd.read_csv(tmp_path / "summary.csv")
    assert summary["CE sd"][0] == pytest.approx(runs["test_ce"][:2].std(), rel=1e-4)

    config.write_text(CONFIG.replace("** gamma", "** gamma / 2"))
    alone = [*command[1:-1], tmp_path / "alone", "--config.train.learning_rate=0.01"]
    wel("run", *alone)
    pair = runs["folder"][0], tmp_path / "alone"
    compared = json.loads(wel("compare", *pair, "--config", config, "--json").out)
    assert list(compared["settings"]) == ["train.loss"]
    assert {"sure", "js"} < set(compared["results"][pair[0]])
    assert "To see sure too" in wel("evaluate", pair[0], table).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["train.epoch=1,2"], "Did you mean --config.train.epochs"),
        (["train.batch_size=4,many"], 'must be a whole number, not "many"'),
        (["train.clip=1,1.0"], "one value twice"),
        (["train.clip"], "has no values"),
        (["train.epochs=1,2"], "given twice"),
        (["tune.trials=1,2"], "changes no run"),
        (["members.rank=4,8"], "is that of adapters"),
        (["members.layers=1,9"], "with members.layers=9, seed 0: members.layers is 9"),
        (["seed=1,2", "--seeds=2"], "both list the seeds"),
        (["seed=1,2", "--config.sweep.select=speed"], 'sweep.select is "speed"'),
    ],
)
def test_a_wrong_grid_is_refused_before_anything_is_written(training, tmp_path, flags, message):
    assert message in refused("sweep", *training(), "--workdir", tmp_path / "new", "--over", *flags)
    assert not (tmp_path / "new").exists()


def test_a_larger_sample_of_a_huge_grid_includes_a_smaller_one():
    axes = [grid.Axis(key, tuple("0123456789")) for key in "abcdefghijkl"]
    few, more = ({each.name for each in grid.settings_of(axes, size, 0, 1)} for size in (5, 9))
    assert len(few) == 5 and few < more


def test_an_edited_helper_of_a_metric_scores_again(table, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    own = "config.metrics.level = lambda probs, targets, weights: beside.LEVEL + 0 * probs.sum()"
    lines = ["import beside", "from wel_jax import load_config", "def get_config():"]
    lines += ["  config = load_config('base')", f"  {own}", "  return config"]
    (config := tmp_path / "mine.py").write_text("\n".join(lines))
    command = ["sweep", "--config", config, "--data", table, "--over", "members.kind=linear"]
    for level in (1, 25):
        (tmp_path / "beside.py").write_text(f"LEVEL = {level}")
        wel(*command, "--config.linear=False", "--config.sweep.plots=0", "--workdir", tmp_path)
        del sys.modules["beside"]
        assert pd.read_csv(tmp_path / "runs.csv")["test_level"].tolist() == [level]
