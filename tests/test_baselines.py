import gzip
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import toy
from conftest import refused, wel
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from wel_jax import WelError, read_annotations
from wel_jax.baselines import (
    SifVectorizer,
    TextCleaner,
    WeightedClassifier,
    item_weights,
    learners,
    rank_annotators,
)
from wel_jax.baselines.features import word_tfidf
from wel_jax.baselines.vectors import read_vectors

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def test_scores_and_weights_by_hand():
    votes = {
        "one": {"a": "x", "b": "x", "c": "y"},
        "two": {"a": "z", "b": "z"},
        "three": {"a": "y", "b": "x", "d": "x", "e": "x"},
    }
    data = read_annotations([{"text": text, "labels": said} for text, said in votes.items()])
    ranking = rank_annotators(data, strength=2)
    assert ranking.workload.tolist() == [3, 3, 1, 1, 1]
    assert ranking.annohard == pytest.approx([2 / 3, 1, 0, 1, 1])
    assert ranking.annosoft == pytest.approx(
        [(2 / 3 + 1) / 2, (2 / 3 + 1 + 3 / 4) / 3, 0, 3 / 4, 3 / 4]
    )
    assert ranking.workload_aware[[1, 3]] == pytest.approx(
        [(3 + 2 * 7 / 9) / 5, (1 + 2 * 7 / 9) / 3]
    )
    assert item_weights(data, ranking.annohard) == pytest.approx([5 / 3, 5 / 3, 11 / 3])
    assert item_weights(data, ranking.annohard, "mean") == pytest.approx([5 / 9, 5 / 6, 11 / 12])


@pytest.mark.parametrize("learner", learners.LEARNERS)
def test_weights_change_every_learners_fit(learner):
    # Half of the items follow one rule and half its opposite. The weights pick the rule.
    X = np.random.default_rng(0).normal(size=(1200, 2))
    first = np.arange(1200) % 2 == 0
    y = ((X[:, 0] > 0) == first).astype(int)
    probes = np.random.default_rng(1).normal([1.2, 0], 0.3, (50, 2))

    def probability(weights):
        model = learners.classifier(learner, 0, {}).fit(X, y, weights)
        probs = model.predict_proba(probes)
        np.testing.assert_allclose(probs.sum(1), 1, atol=1e-5)
        return probs[:, 1].mean()

    assert probability(np.where(first, 1.0, 0.02)) > probability(np.where(first, 0.02, 1.0)) + 0.05


@pytest.mark.parametrize("learner", learners.LEARNERS)
def test_a_class_of_one_item_and_soft_labels(learner):
    X, y = np.random.default_rng(0).normal(size=(30, 3)), np.array([2] + [0, 1] * 14 + [0])
    for labels in (y, np.eye(4)[y] * 0.8 + [0.2, 0, 0, 0]):
        params = learners.tune(learner, 0, False, X, labels, None)["params"]
        probs = learners.fit_and_predict(learner, 0, params, 4, X, labels, None, X)["probs"]
        np.testing.assert_allclose(probs.sum(1), 1, atol=1e-5)


def test_oversampling_levels_hard_labels_and_leaves_soft_ones():
    X, y, model = np.zeros((100, 1)), np.arange(100) < 10, WeightedClassifier(LogisticRegression())
    assert model.fit(X, y).predict_proba(X[:1])[0] == pytest.approx([0.5, 0.5], abs=0.01)
    assert model.fit(X, np.tile([0.8, 0.2], (100, 1))).predict_proba(X[:1])[0] == pytest.approx(
        [0.8, 0.2], abs=0.01
    )


def test_stemming_and_the_papers_tfidf():
    assert TextCleaner().transform(["Running dogs! #tag"]) == ["run dog"]
    assert TextCleaner("arabic").transform(["الكاتبون!"]) == ["كتب"]
    assert set(word_tfidf("english").fit(["Dogs running"])[-1].vocabulary_) == {
        "dog",
        "run",
        "dog run",
    }


VECTORS = {
    word: np.random.default_rng(n).normal(size=4).astype("f4")
    for n, word in enumerate([*toy.WORDS[5:], "at home", "Café"])
}
LINES = "".join(
    f"{word} {' '.join(map(str, vector))}\n" for word, vector in VECTORS.items()
).encode()
HEADER = f"{len(VECTORS)} 4\n".encode()
BINARY = HEADER + b"".join(
    w.replace(" ", "_").encode() + b" " + v.tobytes() + b"\n" for w, v in VECTORS.items()
)


@pytest.mark.parametrize(
    "content", [LINES, HEADER + LINES.replace(b"\n", b" \r\n"), BINARY], ids=range(3)
)
def test_every_vector_format_plain_gzipped_and_zipped(tmp_path, content):
    (tmp_path / "plain").write_bytes(content)
    (tmp_path / "packed.gz").write_bytes(gzip.compress(content))
    with zipfile.ZipFile(tmp_path / "packed.zip", "w") as archive:
        archive.writestr("vectors.vec", content)
    for path in tmp_path.iterdir():
        found, size = read_vectors(path, {"herd", "café", "unknown"})
        assert (set(found), size) == ({"herd", "café"}, 4)
        np.testing.assert_array_equal(found["café"], VECTORS["Café"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a 1 2\nb 1\nc 1 2\n", "line 2, has 1 numbers"),
        (b"a 1.0 2.0\nb 1.0 2.0 3.0\n", "line 2, has 3 numbers"),
        (b"3 2\na 1 2\nb 1 2\n", "ends at line 3"),
        (b"b 1 2\na 1 oops\n", "line 2,"),
        (BINARY[:-9], f"line {len(VECTORS) + 1}"),
        (gzip.compress(LINES)[:-30], "cannot read"),
    ],
    ids=range(6),
)
def test_a_faulty_vector_file_names_its_line(tmp_path, content, message):
    (tmp_path / "vectors").write_bytes(content)
    with pytest.raises(WelError, match=message):
        read_vectors(tmp_path / "vectors", {"a"})


def test_sif_by_hand():
    sif = SifVectorizer(VECTORS, a=0.5)
    found = sif.fit_transform(["the herd", "the core unknown", "old"])
    weight = {
        "the": 0.5 / (0.5 + 2 / 6),
        **dict.fromkeys(("herd", "core", "old"), 0.5 / (0.5 + 1 / 6)),
    }
    means = np.array(
        [
            np.mean([weight[w] * VECTORS[w] for w in text], 0)
            for text in (["the", "herd"], ["the", "core"], ["old"])
        ]
    )
    first = np.linalg.svd(means)[2][0]
    np.testing.assert_allclose(found, means - np.outer(means @ first, first), atol=1e-5)
    assert not sif.transform(["nothing known", ""]).any()


def test_the_estimators_work_in_a_grid_search(tmp_path):
    (tmp_path / "vectors").write_bytes(LINES)
    data = read_annotations(toy.judgements())
    texts, labels = [text for (text,) in data.texts], np.array(data.classes)[data.hard]
    steps = (
        TextCleaner(stem=False),
        SifVectorizer(tmp_path / "vectors"),
        WeightedClassifier(LogisticRegression()),
    )
    grid = {"sifvectorizer__a": [0.01, 1], "weightedclassifier__estimator__C": [1, 100]}
    search = GridSearchCV(clone(make_pipeline(*steps)), grid, cv=3, error_score="raise")
    search.fit(
        texts,
        labels,
        weightedclassifier__sample_weight=item_weights(data, rank_annotators(data).annosoft),
    )
    assert search.best_score_ > 0.5
    assert set(search.predict(texts)) == set(data.classes)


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
