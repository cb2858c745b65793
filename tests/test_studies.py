import numpy as np
import pandas as pd
import pytest
from conftest import refused, wel
from scipy import stats
from scipy.special import log_softmax

from wel_jax.members import train


def test_a_study_over_two_seeds(training, tmp_path):
    small = {"study__seeds": 2, "members__count": 2, "train__epochs": 1, "sweep__grid__l2": "0,1"}
    wel("study", *training(**small), "--workdir", tmp_path)
    tables = {path.stem.split("-")[1]: pd.read_csv(path) for path in tmp_path.glob("tables/*.csv")}
    assert set(tables) == {"1", "3", "4", "6", "7", "8", "9", "11"}
    assert tables["1"].iloc[0, :4].tolist() == [90, 30, 30, 4]
    assert len(tables["4"]) == len(tables["6"]) == 7

    def per_item_ce(seed, names):
        stack = np.load(tmp_path / f"study-seed{seed}/stack.npz")
        chosen = [name.startswith(names) for name in stack["members"]]
        probs = np.exp(log_softmax(stack["test_logits"][chosen], -1)).mean(0)
        return -(stack["test_soft"] * np.log(probs)).sum(1)

    single, voting = (
        np.array([per_item_ce(s, view) for s in (0, 1)]) for view in ("soft", "topann")
    )
    main = tables["8"].set_index("method")
    assert list(main.index) == ["BERT-CE", "Top-5 Voting", "WEL-Random", "WEL-TopAnn"]
    assert main["CE"]["BERT-CE"] == pytest.approx(single.mean(), abs=1e-5)
    assert main["CE sd"]["BERT-CE"] == pytest.approx(single.mean(1).std(ddof=1), abs=1e-5)
    assert main["CE p"]["Top-5 Voting"] == pytest.approx(
        stats.ttest_rel(voting.mean(0), single.mean(0)).pvalue, rel=1e-2
    )
    assert (main["CE low"] < main["CE"]).all()
    assert r"$\pm$" in (tmp_path / "tables/table-8-comparison.tex").read_text()
    assert "| WEL-Random |" in (tmp_path / "tables/table-8-comparison.md").read_text()


def test_tuning_resumes_and_prints_overrides_that_work(training, tmp_path, monkeypatch):
    space = {"tune__trials": 3, "tune__learning_rate": "0.001,0.01", "tune__batch_size": 16}
    arguments = ["tune", *training(**space), "--workdir"]
    unbroken = wel(*arguments, tmp_path / "whole").out
    real, calls = train.fit, []

    def stop_in_second_trial(*args, **options):
        calls.append(args)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return real(*args, **options)

    monkeypatch.setattr(train, "fit", stop_in_second_trial)
    wel(*arguments, tmp_path / "broken", status=130)
    assert wel(*arguments, tmp_path / "broken").out == unbroken
    assert len(calls) == 4
    trials = pd.read_csv(tmp_path / "broken/trials.csv")
    overrides = unbroken.splitlines()[-1].split()
    best = trials.loc[trials["dev_loss"].idxmin()]
    assert f"--config.train.learning_rate={best['train.learning_rate']:.6g}" in overrides
    wel(*training(), *overrides, "--workdir", tmp_path / "run")


def test_member_settings_are_tuned_together(training, tmp_path):
    arguments = training(tune__target="members", tune__member_rates="1e-7,0.003", train__epochs=1)
    assert (
        "--config.members.learning_rate=0.003" in wel("tune", *arguments, "--workdir", tmp_path).out
    )
    assert len(pd.read_csv(tmp_path / "trials.csv")) == 4
    assert "needs a trunk" in refused(
        "tune", *arguments, "--config.members.trunk=independent", "--workdir", tmp_path
    )
