"""Runs with several questions: multi-label data, and --also."""

import ast
import io
import json
import shutil

import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
import toy
from conftest import once, refused, wel
from scipy.special import expit, log_softmax
from sklearn import metrics

from wel_jax import Ensemble, Stack, WelError, load_config, read_annotations, search_weights
from wel_jax.annotators.agreement import kappas, krippendorff_alpha
from wel_jax.evaluation.resampling import Resamples
from wel_jax.evaluation.scores import Prediction, bootstrap, score
from wel_jax.losses import TaskTargets, metrics_for
from wel_jax.members.step import item_losses
from wel_jax.members.views import draw
from wel_jax.models.encoder import Encoder
from wel_jax.questions import LabelSet

CLASSES = ["apple", "fruit", "mango", "zebra"]
TEXTS = ["the cider core", "a stripe herd", "tropic lassi herd stripe", "very old"]
LABELS = [["apple", "fruit"], ["zebra"], ["fruit", "mango", "zebra"], []]


@pytest.fixture(scope="module")
def ticks(common):
    return once(common / "ticks.csv", lambda path: toy.write_csv(path, toy.ticks()))


@pytest.fixture(scope="module")
def command(ticks, encoder):
    own = toy.flags(encoder, train__epochs=10, members__count=2)
    return ["--data", ticks, "--multi-label", "--also", "size", *own]


@pytest.fixture(scope="module")
def run(common, command):
    return once(common / "multi", lambda path: wel(*command, "--workdir", path))


def report(folder):
    return json.loads((folder / "report.json").read_text())


def test_the_metrics_equal_scikit_learns():
    rng = np.random.default_rng(0)
    soft, said = rng.integers(6, size=(80, 5)) / 5, rng.random((80, 5))
    soft[:, 4], said[:, 4] = 0, said[:, 4] / 3  # A class that is neither true nor predicted.
    task = LabelSet(tuple("abcde"))
    hard, prediction = (
        (soft > 0.5).astype(np.int32),
        Prediction(task.distributions(said), np.ones(1)),
    )
    found = score(
        prediction,
        targets := TaskTargets.of(task, task.distributions(soft), hard),
        metrics_for(False),
    )
    weights = task.distributions(soft).ravel()
    assert found == pytest.approx(
        {
            "f1": metrics.f1_score(hard, said > 0.5, average="micro"),
            "macro_f1": metrics.f1_score(hard, said > 0.5, average="macro", zero_division=0),
            "ce": metrics.log_loss([0, 1] * said.size, said.repeat(2), sample_weight=weights),
            "md": 2 * metrics.mean_absolute_error(soft, said),
        },
        abs=1e-6,
    )
    first = np.random.default_rng(0).integers(80, size=80, dtype=np.int32)
    drawn = bootstrap(prediction, targets, metrics_for(False), Resamples.of(len(targets.hard)))[
        "f1"
    ][0]
    assert drawn == pytest.approx(metrics.f1_score(hard[first], said[first] > 0.5, average="micro"))


def test_agreement_pools_the_classes():
    a, b = np.random.default_rng(0).random((2, 60, 3)) < [0.2, 0.5, 0.4]
    b[:30] = a[:30]
    rows = {"text": [*map(str, range(60))] * 2, "rater": ["a"] * 60 + ["b"] * 60}
    data = read_annotations(
        rows | dict(zip("xyz", np.r_[a, b].T)), counts=[*"xyz"], multi_label=True
    )
    chance = (a.mean(0) * b.mean(0) + (~a).mean(0) * (~b).mean(0)).mean()
    np.testing.assert_allclose(kappas(data).kappa, ((a == b).mean() - chance) / (1 - chance))
    assert kappas(data.questions[0]).kappa[0] == pytest.approx(
        metrics.cohen_kappa_score(a[:, 0], b[:, 0])
    )
    yes = np.r_[a, b].sum(0)
    expected = (2 * yes * (120 - yes) / (120 * 119)).sum()
    assert krippendorff_alpha(data) == pytest.approx(1 - (a != b).mean(0).sum() / expected)


def test_a_view_draws_one_annotators_whole_set():
    rows = [
        {"text": str(n), "labels": {"x": ["a", "b"], "y": ["c"], "z": ["c"]}} for n in range(600)
    ]
    data = read_annotations(rows, multi_label=True)
    drawn, counts = np.unique(draw("random", data, 1, 0)[0].labels, axis=0, return_counts=True)
    assert drawn.tolist() == [[0, 0, 1], [1, 1, 0]] and abs(counts[0] - 400) < 40
    assert (draw("topann", data, 1, 0)[0].labels == [1, 1, 0]).all()


def test_the_training_loss_sees_one_question_at_a_time():
    logits = np.random.default_rng(0).normal(size=(2, 5)).astype(np.float32)
    labels = np.array([[1, 0.25, 0, 0.5, 0], [0, 1, 0, 0, 0]], np.float32)
    encoder = Encoder(None, 2, task=LabelSet(("a", "b")), also=(3,))
    own = optax.sigmoid_binary_cross_entropy(logits[:, :2], labels[:, :2]).mean(1)
    further = np.array([-0.5 * log_softmax(logits[0, 2:])[1], 0])
    found = item_losses(encoder, optax.softmax_cross_entropy, logits, labels)
    np.testing.assert_allclose(found, own + further, rtol=1e-5)


def test_it_learns_labels_that_occur_together(run):
    model = Ensemble.load(run)
    assert model.multi_label and model.predict(TEXTS) == LABELS
    assert model.predict_proba(TEXTS)[2].sum() > 2
    assert model.predict_proba([]).shape == (0, 4)
    found = report(run)
    assert found["results"]["single"]["test"]["f1"] > 0.85
    assert all(x["ce"] < 0.7 * x["prior_ce"] for x in found["per_class"]["test"].values())
    assert (found["classes"], found["also"]) == (CLASSES, {"size": ["big", "small"]})


def test_the_report_agrees_with_predict_and_evaluate(run, ticks, tmp_path):
    rows = pd.read_csv(ticks, keep_default_na=False).query("split == 'test'")
    rows.drop(columns="size").to_csv(path := tmp_path / "test.csv", index=False)
    scores = json.loads(wel("evaluate", run, path, "--json").out)
    expected = report(run)["results"]["wel"]["test"]
    assert {k: scores["results"]["wel"][k] for k in expected} == pytest.approx(expected, abs=1e-3)
    said = pd.read_csv(io.StringIO(wel("predict", run, path).out), keep_default_na=False)
    assert [*said] == [
        "id",
        "label",
        *(f"p_{x}" for x in CLASSES),
        "disagreement",
        "spread",
        "unfamiliar",
    ]
    true = rows["label"].str.get_dummies()[CLASSES].groupby(rows["id"].to_numpy()).mean() > 0.5
    labels = (
        said.drop_duplicates("id")
        .set_index("id")["label"]
        .str.get_dummies()[CLASSES]
        .loc[true.index]
    )
    assert metrics.f1_score(true, labels, average="micro") == pytest.approx(expected["f1"])
    each = [x["f1"] for x in scores["per_class"].values()]
    np.testing.assert_allclose(each, metrics.f1_score(true, labels, average=None))


def test_it_predicts_people(run, tmp_path):
    model, texts = Ensemble.load(run), ["a stripe herd"] * 3
    assert model.predict(texts, annotator=["p0", "p2", "new"]) == [["zebra"], [], ["zebra"]]
    each = model.predict_proba(texts, annotator=["p0", "p1", "p2"])
    np.testing.assert_allclose(model.predict_proba(texts, panel="p0,p1,p2")[0], each.mean(0), 1e-4)
    item = {"annotation task": "", "text": texts[0], "annotators": "p0,p2,p2,p1"}
    (path := tmp_path / "T_test.json").write_text(json.dumps({"7": item}))
    found = {}
    for task in ("soft", "pe"):
        wel("predict", run, path, "--out", out := tmp_path / f"T_test_{task}.tsv")
        found[task] = ast.literal_eval(out.read_text().removeprefix("7\t"))
    assert found["pe"] == [[0, 0, 0]] * 3 + [[1, 0, 1]]
    np.testing.assert_allclose(found["soft"], [[1, 0]] * 3 + [[1 / 3, 2 / 3]], atol=1e-6)


@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
def test_labels_stay_lists_where_the_format_has_them(run, tmp_path, ending):
    (path := tmp_path / "new.txt").write_text("\n".join(TEXTS))
    wel("predict", run, path, "--out", out := tmp_path / f"out.{ending}")
    frame = pd.read_parquet(out) if ending == "parquet" else pd.read_json(out, lines=True)
    assert [*map(list, frame["label"])] == LABELS


def test_each_class_gets_its_threshold_and_profiles_work(run, command, tmp_path):
    folder = shutil.copytree(run, tmp_path / "run")
    (people := tmp_path / "people.csv").write_text("annotator,side\np0,l\np1,l\np2,r\n")
    more = ["--config.threshold.recall=1", "--config.threshold.confidence=0", "--profiles", people]
    more += ["--config.loss.brier=1", "--config.readout.method=search"]
    assert "Using the 2 members" in wel(*command, *more, "--workdir", folder).err
    found, model = report(folder), Ensemble.load(folder)
    assert [x["recall"] for x in found["per_class"]["dev"].values()] == [1] * 4
    cuts = [found["thresholds"][x] for x in CLASSES]
    assert len(set(cuts)) == 4
    above = model.predict_proba(TEXTS) >= cuts
    assert model.predict(TEXTS) == [np.array(CLASSES)[row].tolist() for row in above]
    newcomer = model.with_profiles({"annotator": ["new"], "side": ["r"]})
    assert newcomer.predict_proba(TEXTS, panel="side=r")[1, 3] < model.predict_proba(TEXTS)[1, 3]


def test_a_users_term_sees_one_question_and_the_sweep_runs(run, tmp_path):
    def squares(probs, targets, weights):
        assert probs.shape == targets.soft.shape == (40, 2) and targets.hard.shape == (40,)
        return jnp.square(probs - targets.soft)[:, 1].mean()

    config = load_config("base", {f"loss.{name}": 0 for name in ("f1", "md", "l2")})
    config.terms.squares, config.loss.squares, config.loss.ce = squares, 1.0, 0.0
    dev = Stack.load(run / "stack.npz").splits["dev"]

    def loss(weights):
        return np.square(np.tensordot(weights, expit(dev.logits), 1) - dev.soft).mean()

    rivals = np.random.default_rng(0).dirichlet(np.ones(3), 300)
    assert loss(search_weights(run / "stack.npz", config)) <= min(map(loss, rivals)) + 1e-5
    wel("sweep", run / "stack.npz", "--workdir", tmp_path, "--config.sweep.sample=8")
    row = pd.read_csv(tmp_path / "sweep.csv").iloc[0]
    said = np.tensordot(row.filter(like="w_").to_numpy(), expit(dev.logits), 1) > 0.5
    assert row["dev_f1"] == pytest.approx(metrics.f1_score(dev.hard, said, average="micro"))


def test_a_faulty_multi_label_stack_is_refused(run, tmp_path):
    arrays = dict(np.load(run / "stack.npz"))
    np.savez(path := tmp_path / "a.npz", **arrays | {"dev_soft": arrays["dev_soft"] * 2})
    with pytest.raises(WelError, match="shares from 0 to 1"):
        Stack.load(path)


def test_the_baselines_fit_each_class(ticks, tmp_path):
    own = ["learners=logistic", "features=tfidf", "encoder=", "jobs=1"]
    own = [f"--config.baselines.{x}" for x in own]
    wel("baselines", "--data", ticks, "--multi-label", *own, "--workdir", tmp_path)
    stack, results = Stack.load(tmp_path / "stack.npz"), (tmp_path / "baselines.json").read_text()
    test, found = stack.splits["test"], json.loads(results)["results"][stack.members[0]]["test"]
    assert found["f1"] == pytest.approx(
        metrics.f1_score(test.hard, test.logits[0] > 0, average="micro")
    )
    assert found["f1"] > 0.85


def test_also_shapes_the_training_and_not_the_columns(ticks, encoder, tmp_path):
    rows = pd.read_csv(ticks, keep_default_na=False)
    rows.assign(label=rows["label"].str.contains("fruit")).to_csv(path := tmp_path / "a.csv")
    command = ["--data", path, *toy.flags(encoder, members__count=0, linear=False, train__epochs=1)]
    logits = []
    for number, more in enumerate([[], ["--also", "size"]]):
        wel(*command, *more, "--workdir", folder := tmp_path / str(number))
        assert Ensemble.load(folder).predict_proba(TEXTS).shape == (4, 2)
        logits.append(Stack.load(folder / "stack.npz").splits["dev"].logits)
    assert abs(logits[0] - logits[1]).max() > 1e-3
    assert json.loads((folder / "ensemble.json").read_text())["format"] == 3
    weight = "--config.train.also_weight"
    assert "also_weight was" in refused(*command, *more, f"{weight}=2", "--workdir", folder)
    assert "2 numbers" in refused(*command, *more, f"{weight}=1,2", "--workdir", tmp_path / "new")
    assert "--also" in refused(*command, f"{weight}=2", "--workdir", tmp_path / "new")
    assert "--also" in refused("baselines", "--data", path, *more, "--workdir", tmp_path / "new")
    assert "one label" in refused("evaluate", folder, path, "--multi-label")
