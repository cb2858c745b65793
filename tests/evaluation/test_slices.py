import json

import numpy as np
import pandas as pd
import pytest
import toy
from conftest import refused, wel
from sklearn.metrics import log_loss

from wel_jax import Ensemble
from wel_jax.evaluation.scores import Prediction
from wel_jax.evaluation.slices import score_slices
from wel_jax.losses import TaskTargets
from wel_jax.questions import OneLabel


def test_a_weak_slice_is_named_and_scored_as_by_hand(saved, tmp_path):
    rows = pd.DataFrame(toy.judgements(400, seed=3)).drop_duplicates("id")
    rows["text"] += [" " + np.random.default_rng(row).bytes(30).hex() for row in range(len(rows))]
    rows["Source"] = np.resize(["web", "app", "mail", ""], len(rows))
    rows.loc[rows["Source"] == "app", "label"] = "apple"
    rows.drop(columns="split").to_csv(tmp_path / "new.csv", index=False)
    flags = ["evaluate", saved, tmp_path / "new.csv", "--by=source"]
    assert "clearly worse on these than on the other items: source = app." in wel(*flags).out
    slices = json.loads(wel(*flags, "--by=label", "--json").out)["slices"]
    assert [each["value"] for each in slices[:4]] == ["app", "mail", "web", ""]

    model, web = Ensemble.load(saved), rows[rows["Source"] == "web"]
    assert slices[2]["items"] == len(web)
    assert slices[2]["results"]["f1"] == pytest.approx((model.predict(web) == web["label"]).mean())
    wanted = log_loss(web["label"], model.predict_proba(web))
    assert slices[2]["results"]["ce"] == pytest.approx(wanted, abs=1e-4)
    assert "Did you mean --by Source" in refused(*flags[:3], "--by=sourse")


def test_among_many_like_slices_one_is_seldom_named_and_their_intervals_cover():
    rng, task = np.random.default_rng(0), OneLabel(("a", "b"))
    cells = (np.arange(600) % 20).astype(str).astype(object)
    named, covered = [], []
    for _ in range(40):
        share = rng.beta(0.3, 0.3, 600).clip(0.001, 0.999)
        truth = (rng.random(600) < share).astype(np.int32)[:, None]
        probs = np.stack([1 - share, share], -1)[:, None]
        targets = TaskTargets.of(task, np.eye(2, dtype=np.float32)[truth], truth, None)
        prediction = Prediction(probs, np.ones(1), ballots=probs)
        slices = score_slices(prediction, targets, np.arange(600), {"shard": cells})
        named.append(any(each["worse"] for each in slices))
        for metric in ("f1", "ce"):
            overall = np.mean([each["results"][metric] for each in slices])
            ends = np.array([each["intervals"][metric] for each in slices])
            covered.append(((ends[:, 0] <= overall) & (overall <= ends[:, 1])).mean())
    assert np.mean(named) <= 0.05
    assert min(np.mean(covered[::2]), np.mean(covered[1::2])) > 0.93
