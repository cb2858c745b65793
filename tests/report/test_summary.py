import json

import numpy as np
import pytest
import toy
from conftest import wel

from wel_jax import Ensemble, read_annotations


def test_the_headline_scores_the_label_that_predict_writes(folder, training, tmp_path):
    rows = [row for row in toy.judgements() if row["split"] == "test"]
    wel(
        *training(threshold__recall=1, threshold__confidence=0, threshold__label="mango"),
        "--workdir",
        folder,
    )
    results = json.loads((folder / "report.json").read_text())["results"]
    test = read_annotations(rows)
    is_right = Ensemble.load(folder).predict(test.texts) == np.array(test.classes)[test.hard]
    right = is_right[~test.tied].mean()
    assert results["wel"]["test"]["f1"] == pytest.approx(right)
    assert results["likeliest"]["test"]["f1"] > right + 0.01
    assert f"label {right:.0%} of the time" in (folder / "report.html").read_text()
    scored = wel("evaluate", folder, toy.write_csv(tmp_path / "a.csv", rows), "--json").out
    assert json.loads(scored)["results"]["wel"]["f1"] == pytest.approx(right)
