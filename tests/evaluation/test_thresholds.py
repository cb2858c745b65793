import json

import numpy as np
import pandas as pd
import pytest
from conftest import refused, wel
from sklearn.metrics import precision_score, recall_score

from wel_jax import Ensemble


def test_a_threshold_on_the_top_of_a_scale_and_one_picked_from_the_table(tmp_path):
    rng, words = np.random.default_rng(0), np.array(["awful", "poor", "fair", "good", "superb"])
    level = rng.integers(5, size=400)
    told = words[(level[:, None] + rng.integers(-2, 3, (400, 3))).clip(0, 4)]
    texts = [f"{' '.join(x)} {i}" for i, x in enumerate(told)]
    rows = pd.DataFrame({"text": texts, "label": level + 1, "split": ["train", "dev"] * 200})
    rows.to_csv(tmp_path / "a.csv", index=False)
    flags = ["--data", tmp_path / "a.csv", "--config.members.kind=linear", "--config.linear=False"]
    flags += ["--workdir", tmp_path / "run", "--config.threshold.label=5, 4"]

    def scores(flag):
        assert 'would catch "4,5"' in wel(*flags, flag).out
        model, dev = Ensemble.load(tmp_path / "run"), rows[rows["split"] == "dev"]
        report = json.loads((tmp_path / "run/report.json").read_text())
        said, true = np.isin(model.predict(dev), ["4", "5"]), dev["label"] >= 4
        at = report["threshold"]["at"]
        assert (said == (model.predict_proba(dev)[:, 3:].sum(1) >= at)).all()
        found = {"at": at, "precision": precision_score(true, said), "flagged": said.mean()}
        found["recall"] = recall_score(true, said)
        assert report["caught"]["dev"]["4,5"] == pytest.approx(found)
        return found, report["threshold_choices"]["4,5"]

    found, choices = scores("--config.threshold.recall=0.9")
    assert 0.93 < found["recall"] < 0.98 and choices[0]["recall"] == 1
    assert scores(f"--config.threshold.at={choices[4]['at']:g}")[0] == pytest.approx(choices[4])
    assert "Choose from 1, 2" in refused(*flags, "--config.threshold.label=4,6")
    assert "leave out one" in refused(*flags, "--config.threshold.label=1,2,3,4,5")
    message = refused(*flags, "--config.threshold.recall=0.99")
    assert "can certify threshold.recall=0.97" in message and "more labelled items" in message
    assert "leave it out" in refused(*flags, "--config.threshold.confidence=0.8")
    both = ["--config.threshold.at=0.3", "--config.threshold.recall=0.9"]
    assert "Set one to 0" in refused(*flags, *both)
