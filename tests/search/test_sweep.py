import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
import toy
from conftest import ROOT, refused, wel
from scipy.special import softmax

FEW = ["--config.sweep.grid.f1=0,1", "--config.sweep.grid.ce=0,1", "--config.sweep.plots=False"]


def joint(path, weights, f1=1, ce=1, md=1, l2=1):
    stack = np.load(path)
    probs, soft = np.tensordot(weights, softmax(stack["dev_logits"], -1), 1), stack["dev_soft"]
    loss = -f1 * (probs.argmax(1) == stack["dev_hard"]).mean() + l2 * np.linalg.norm(weights)
    return (
        loss
        - ce * (soft * np.log(probs.clip(1e-12))).sum(1).mean()
        + md * abs(probs - soft).sum(1).mean()
    )


@pytest.fixture
def stack(tmp_path):
    return toy.write_stack(tmp_path / "stack.npz")


def test_every_setting_of_the_papers_grid(stack, tmp_path):
    # One generation finds next to nothing, so it is the floor that must hold.
    wel("sweep", stack, "--workdir", tmp_path, "--config.search.generations=1")
    table = pd.read_csv(tmp_path / "sweep.csv")
    assert len(table) == len(table.filter(like="coef_").drop_duplicates()) == 1295
    assert list(table)[:8] == [
        *("coef_f1", "coef_ce", "coef_md", "coef_l2"),
        *("loss", "members", "dev_f1", "dev_macro_f1"),
    ]
    weights, coefs = table.filter(regex="^w_").to_numpy(), table.filter(like="coef_").to_numpy()
    assert ((weights == 0) | (weights > 1e-3)).all()
    np.testing.assert_allclose(weights.sum(1), 1, atol=1e-6)
    np.testing.assert_array_equal(table["members"], (weights > 0).sum(1))
    for simple in [np.full(4, 0.25), *np.eye(4)]:
        terms = [joint(stack, simple, *unit) for unit in np.eye(4)]
        assert (table["loss"] <= coefs @ terms + 1e-5).all()
    for row in range(0, 1295, 97):
        assert table["loss"][row] == pytest.approx(
            joint(stack, weights[row], *coefs[row]), abs=1e-5
        )
    for plot in ("tradeoff", "weights"):
        assert (tmp_path / f"sweep-{plot}.png").read_bytes().startswith(b"\x89PNG")


def test_the_printed_command_gives_the_run_the_best_weights(folder):
    command = wel("sweep", folder / "stack.npz", *FEW).out.splitlines()[-1]
    assert "Using the 3 members" in wel(*shlex.split(command)[1:]).err
    table, report = (
        pd.read_csv(folder / "sweep.csv"),
        json.loads((folder / "report.json").read_text()),
    )
    chosen = (
        table.filter(like="coef_")
        == [report["config"]["loss"][n] for n in ("f1", "ce", "md", "l2")]
    ).all(axis=1)
    assert table["dev_ce"][chosen].item() == pytest.approx(table["dev_ce"].min(), abs=1e-6)
    assert report["weights"] == pytest.approx(
        table.filter(regex="^w_")[chosen].to_numpy()[0], abs=1e-6
    )


@pytest.mark.parametrize(("metric", "best"), [("f1", "max"), ("md", "min")])
def test_the_best_setting_has_the_best_dev_score(stack, tmp_path, metric, best):
    out = wel("sweep", stack, "--workdir", tmp_path, *FEW, f"--config.sweep.select={metric}").out
    header, first = (line.split() for line in out.splitlines()[1:3])
    scores = pd.read_csv(tmp_path / "sweep.csv")[f"dev_{metric}"]
    assert scores.max() - scores.min() > 1e-3
    assert float(first[header.index(f"dev_{metric}")]) == pytest.approx(scores.agg(best), abs=1e-4)


def test_samples_sizes_and_seeds(stack, tmp_path):
    sizes = ["--config.sweep.sample=5", "--config.sweep.sizes=1,4", "--config.search.seeds=2"]
    wel("sweep", stack, "--workdir", tmp_path, *sizes, "--config.sweep.plots=False")
    table = pd.read_csv(tmp_path / "sweep.csv")
    assert table["size"].tolist() == [1, 4] * 5
    assert (table["members"][::2] == 1).all()
    assert (table["loss"][1::2].to_numpy() < table["loss"][::2].to_numpy()).all()
    assert table.filter(like="coef_").to_numpy().max() <= 1
    assert "only 4 members" in refused(
        "sweep", stack, "--workdir", tmp_path, "--config.sweep.sizes=5"
    )


def test_the_manuals_own_loss(stack, tmp_path):
    _, section = (ROOT / "docs/parts.md").read_text().split("## A term of the joint loss")
    example = re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]
    (tmp_path / "mine.py").write_text(example)
    wel("sweep", stack, "--config", tmp_path / "mine.py", "--workdir", tmp_path, *FEW)
    table, arrays = pd.read_csv(tmp_path / "sweep.csv"), np.load(stack)
    row = table.iloc[-1]
    probs = np.tensordot(row.filter(regex="^w_").to_numpy(), softmax(arrays["dev_logits"], -1), 1)
    expected = (0.5 * (np.sqrt(probs) - np.sqrt(arrays["dev_soft"])) ** 2).sum(1).mean()
    assert row["dev_hellinger"] == pytest.approx(expected, abs=1e-5)
    assert table["coef_hellinger"].nunique() == 3
