import json
import shutil

import numpy as np
import pandas as pd
import pytest
from conftest import compiles, once, refused, wel

from wel_jax import Run
from wel_jax.members import step
from wel_jax.pipeline import stages


@pytest.fixture(scope="module")
def seeds(common, training):
    return once(common / "seeds", lambda path: wel(*training(), "--seeds=2", "--workdir", path))


def test_each_seed_is_the_run_that_it_would_be_alone(seeds, saved):
    runs = [Run(seeds / f"seed{seed}") for seed in (0, 1)]
    first, second = (run.stack.splits["test"] for run in runs)
    np.testing.assert_array_equal(first.logits, Run(saved).stack.splits["test"].logits)
    assert (first.ids == second.ids).all() and (first.logits != second.logits).all()
    ces = [run.report["results"]["wel"]["test"]["ce"] for run in runs]
    row = pd.read_csv(seeds / "seeds.csv").query("split == 'test' and method == 'wel'").iloc[0]
    assert [row["CE"], row["CE sd"]] == pytest.approx([np.mean(ces), np.std(ces, ddof=1)])


def test_more_seeds_train_only_those_and_compile_once(seeds, training, tmp_path):
    folder = shutil.copytree(seeds, tmp_path / "seeds")
    step.make_train_step.cache_clear()
    done = wel(*training(), "--seeds=4", "--workdir", folder)
    assert done.err.count("Using the 3 members") == 2 and "over 4 seeds" in done.out
    assert step.make_train_step.cache_info()[:2] == (2, 2)  # Hits and misses: a trunk, and tops.


def test_replacing_seeds_resumes_and_is_not_compared_half_way(table, saved, tmp_path, monkeypatch):
    command = ["--data", table, "--config.members.kind=linear", "--config.linear=False"]
    wel(*(command := [*command, "--seeds=2", "--workdir", tmp_path]))
    assert "--overwrite" in refused(*command, "--drop=mango")
    assert (tmp_path / "seeds.json").exists()
    real = stages.run
    with monkeypatch.context() as patch:
        stop = lambda own: real(own) if own.plan.seed == 0 else signal_stop()  # noqa: E731
        patch.setattr(stages, "run", stop)
        wel(*command, "--drop=mango", "--overwrite", status=130)
    assert "not finished" in refused("compare", saved, tmp_path)
    assert wel(*command, "--drop=mango", "--overwrite").err.count("chars: dev CE") == 1


def signal_stop():
    raise KeyboardInterrupt


def test_one_run_and_several_are_not_mistaken(seeds, folder, training, table):
    assert "seed0" in refused("predict", seeds, table)
    assert "--seeds N again" in refused(*training(), "--workdir", seeds)
    assert "single run" in refused(*training(), "--seeds=2", "--workdir", folder)
    assert "whole number" in refused(*training(), "--seeds=0")


def test_compare_counts_the_seeds_and_writes_tables(seeds, independent, tmp_path):
    command = ["compare", independent, seeds, "--workdir", tmp_path]
    found = json.loads(wel(*command, "--json", "--name=a_1 & 5% [λ]", "--name=é ع ^{#}").out)
    ces = json.loads((seeds / "seeds.json").read_text())["results"]["wel"]["test"]["ce"]
    assert found["verdicts"][str(seeds)].startswith("é ع ^{#} against a_1 & 5% [λ]: ")
    assert found["results"][str(seeds)]["ce"] == pytest.approx(ces["mean"], abs=1e-5)
    scores, paired = (pd.read_csv(tmp_path / f"{x}.csv") for x in ("scores", "differences"))
    assert scores["CE sd"].tolist() == pytest.approx(
        [np.nan, ces["deviation"]], abs=1e-5, nan_ok=True
    )
    assert paired["difference"][2] == pytest.approx(scores["CE"].diff()[1], abs=1e-6)
    assert r"\toprule" in (tmp_path / "scores.tex").read_text()
    assert "both the items and the seeds" in wel("compare", independent, seeds).out
    assert "--name" in refused(*command, "--name=one")
    compiles(tmp_path / "comparison.tex")
