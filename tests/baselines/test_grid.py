import json

import numpy as np
import pandas as pd
import pytest
import toy
from conftest import refused, wel

from wel_jax.baselines import (
    learners,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


VECTORS = {
    word: np.random.default_rng(n).normal(size=4).astype("f4")
    for n, word in enumerate([*toy.WORDS[5:], "at home", "Café"])
}


LINES = "".join(
    f"{word} {' '.join(map(str, vector))}\n" for word, vector in VECTORS.items()
).encode()


def test_the_grid_reports_failures_resumes_and_feeds_the_search(
    table, encoder, tmp_path, monkeypatch
):
    (tmp_path / "vectors").write_bytes(LINES)
    settings = {
        "encoder": encoder,
        "learners": "logistic,bernoulli_nb,knn",
        "vectors.own": tmp_path / "vectors",
        "jobs": 1,
    }
    command = ["baselines", "--data", table, "--workdir", tmp_path / "grid"]
    command += [f"--config.baselines.{key}={value}" for key, value in settings.items()]
    with monkeypatch.context() as patch:
        broken = learners.LEARNERS["knn"]._replace(few={"metric": ["none such"]})
        patch.setitem(learners.LEARNERS, "knn", broken)
        result = wel(*command)
    assert "tfidf-knn-none failed" in result.err
    assert "Skipping glove" in result.err
    assert "workload" in result.out
    done = {path: path.stat().st_mtime_ns for path in (tmp_path / "grid/cells").iterdir()}

    wel(*command, "--config.baselines.jobs=2")
    assert all(path.stat().st_mtime_ns == stamp for path, stamp in done.items())
    grid, stack = pd.read_csv(tmp_path / "grid/grid.csv"), np.load(tmp_path / "grid/stack.npz")
    assert len(grid) == 4 * 3 * 5
    assert grid["error"].isna().all()
    best = grid.nsmallest(10, "ce")
    assert set(stack["members"]) == set(
        best["feature"] + "-" + best["learner"] + "-" + best["weighting"]
    )
    found = json.loads(wel("search", tmp_path / "grid/stack.npz", "--json").out)
    assert found["results"]["wel"]["test"]["f1"] > 0.8
    assert "Did you mean logistic?" in refused(*command, "--config.baselines.learners=logistc")


@pytest.mark.parametrize(
    ("columns", "note"),
    [(["text", "label"], "not named"), (["text", "annotator", "label"], "same annotators")],
)
def test_weighting_is_skipped_where_it_means_nothing(tmp_path, columns, note):
    rows = (
        pd.DataFrame(toy.judgements())
        .query("annotator < 'p2'")
        .drop_duplicates(["text", "annotator"])
    )
    rows[columns].to_csv(tmp_path / "a.csv", index=False)
    few = [
        f"--config.baselines.{flag}" for flag in ("features=tfidf", "learners=logistic", "jobs=1")
    ]
    assert note in wel("baselines", "--data", tmp_path / "a.csv", *few, "--workdir", tmp_path).err
    assert set(pd.read_csv(tmp_path / "grid.csv")["weighting"]) == {"none", "soft_labels"}


def test_the_baselines_keep_groups_on_one_side(tmp_path):
    clusters = np.arange(300) // 5
    place = learners.stratified_positions(np.arange(300) % 3, 0, clusters)
    assert pd.Series(place).groupby(clusters).nunique().max() == 1
    assert (place < 0.7).mean() == pytest.approx(0.7, abs=0.05)

    # Only the thread's own word tells its label, so a model can know it only by a leak.
    rng = np.random.default_rng(0)
    words, labels = (
        ["".join(rng.choice([*"bcdfg"], 9)) for _ in range(200)],
        rng.integers(2, size=200),
    )
    rows = [
        {"text": f"{words[n // 6]} {'x' * (n % 6 + 1)}", "thread": n // 6, "label": labels[n // 6]}
        for n in range(1200)
    ]
    few = [f"--config.baselines.{x}" for x in ("features=tfidf", "learners=logistic", "jobs=1")]
    data = toy.write_csv(tmp_path / "a.csv", rows)
    wel("baselines", "--data", data, "--group=thread", *few, "--workdir", tmp_path)
    assert pd.read_csv(tmp_path / "grid.csv")["f1"].max() < 0.75
