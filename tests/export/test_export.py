import dataclasses
import importlib.util
import json
import os
import pickle
import re
import shutil
import subprocess

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import toy
from conftest import ROOT, finish, launch, once, refused, wel
from scipy.special import expit, softmax
from scipy.stats import binom
from tokenizers import Tokenizer
from toy import served_logits
from transformers import AutoConfig, AutoTokenizer

from wel_jax import Ensemble, WelError, evaluate, predict, read_annotations
from wel_jax.config.groups import TextPlan
from wel_jax.ensemble.manifest import Threshold
from wel_jax.export import student
from wel_jax.members.kinds.encoder import EncoderGroup
from wel_jax.models import naming
from wel_jax.models.encoder import Encoder
from wel_jax.models.hub import load_pretrained
from wel_jax.models.weights import read_tensors
from wel_jax.pipeline import export
from wel_jax.stack import Stack

TEXTS = ["stripe herd", "the very old cider core near here", "tropic lassi"]
EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/serving.md").read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def exported(common, saved):
    return once(common / "exported", lambda path: wel("export", saved, path))


def logits(folder, inputs, name="model.onnx"):
    return served_logits(folder / name, folder / "tokenizer.json", inputs)


def test_the_student_and_its_int8_follow_the_ensemble(exported, saved):
    rows = pd.DataFrame(toy.judgements()).query("split == 'test'")
    soft = pd.crosstab(rows["text"], rows["label"], normalize="index")
    teacher, card = (
        Ensemble.load(saved).predict_proba([*soft.index]),
        (exported / "README.md").read_text(),
    )
    for title, name in [("The student", "model.onnx"), ("In int8", "model_int8.onnx")]:
        probs = softmax(logits(exported, [*soft.index], name), 1)
        assert abs(probs - teacher).mean() < 0.05
        ce = -(soft * np.log(probs)).sum(axis=1).mean()
        assert re.search(rf"{title} [^\n]*\| +{ce:.3f} ", card)
    assert "p0" not in card and str(saved) not in card and "stripe" not in card


def test_the_onnx_model_is_the_hugging_face_one_at_any_size(exported):
    pretrained = load_pretrained(str(exported))
    heads = naming.of_modules({"pooler": "pooler.dense", "head": "classifier"})
    params = pretrained.params | naming.from_tensors(read_tensors("", exported), heads, "bert")
    encoder = Encoder(pretrained.architecture, 3, "pooler")
    flax = EncoderGroup(pretrained.tokenizer, TextPlan(), encoder, {"": params}, None)
    texts, session = [*TEXTS, "herd " * 500], onnxruntime.InferenceSession(exported / "model.onnx")
    arrays = AutoTokenizer.from_pretrained(exported)(
        texts, padding=True, truncation=True, return_tensors="np"
    )
    expected = flax.logits([(text,) for text in texts])[0]
    np.testing.assert_allclose(session.run(None, dict(arrays))[0], expected, atol=1e-4)
    assert np.isfinite(
        session.run(None, dict.fromkeys(arrays, np.ones((2, 700), np.int64)))[0]
    ).all()
    assert AutoConfig.from_pretrained(exported).id2label == {0: "apple", 1: "mango", 2: "zebra"}


@pytest.mark.parametrize("example", EXAMPLES, ids=["onnxruntime", "transformers"])
def test_the_manuals_examples(example, exported, tmp_path, monkeypatch):
    if "pipeline" in example:
        pytest.importorskip("torch", reason="transformers' pipeline needs PyTorch, from `.[peer]`")
    monkeypatch.chdir(shutil.copytree(exported, tmp_path / "small").parent)
    exec(example, names := {})
    name = "model.onnx" if "pipeline" in example else "model_int8.onnx"
    expected = softmax(logits(exported, names["texts"], name), 1)
    shares = [[own[x] for x in ("apple", "mango", "zebra")] for own in names["shares"]]
    np.testing.assert_allclose(shares, expected, atol=1e-4 if "pipeline" in example else 0.02)


def test_an_export_predicts_as_its_files_do_and_marks_as_its_run_does(exported, saved):
    texts = [*TEXTS, "herd stripe", "herd " * 500, "\u0642\u0637\u064a\u0639"]
    table = predict(exported, texts)
    expected = softmax(logits(exported, texts), 1)
    np.testing.assert_allclose(table.filter(like="p_"), expected, atol=1e-5)
    assert table["unfamiliar"].tolist() == predict(saved, texts)["unfamiliar"].tolist()
    assert table["unfamiliar"].iloc[-1] == 1
    model = pickle.loads(pickle.dumps(Ensemble.load(exported)))
    assert model.predict(texts) == table["label"].tolist()


def test_an_export_scores_as_its_card_says(exported, tmp_path):
    rows = [row for row in toy.judgements() if row["split"] == "test"]
    ce = evaluate(exported, toy.write_csv(tmp_path / "new.csv", rows))["results"]["wel"]["ce"]
    assert re.search(rf"The student [^\n]*\| +{ce:.3f} ", (exported / "README.md").read_text())


def test_the_three_commands_run_an_export_with_no_jax(exported, table, tmp_path):
    pool = pd.DataFrame(toy.judgements()).drop_duplicates("text")[["text"]]
    pool.to_csv(tmp_path / "pool.csv", index=False)
    commands = [
        ["predict", exported, tmp_path / "pool.csv", "--explain"],
        ["evaluate", exported, table, "--by", "split"],
        ["estimate", tmp_path / "pool.csv", "--labels", table, "--run", exported],
    ]
    script = f"""
import sys
from wel_jax.cli import execute
assert not any(map(execute, {[list(map(str, words)) for words in commands]}))
assert not set(sys.modules) & {{"jax", "sklearn", "transformers", "onnx"}}
"""
    out = finish(launch(program=("-c", script))).out
    assert "p_zebra" in out and "Each slice" in out and "95%" in out


def test_what_an_export_cannot_do_is_refused(exported, table, tmp_path):
    predicting = ["predict", exported, table]
    assert "an exported one never" in refused(*predicting, "--panel", "p0")
    assert "float32" in refused(*predicting, "--precision", "bfloat16")
    assert "folder that it was trained in" in refused("export", exported, tmp_path / "again")
    for name in ("model.onnx", "tokenizer.json", "wel.json"):
        damaged = shutil.copytree(exported, tmp_path / name)
        (damaged / name).write_bytes((exported / name).read_bytes()[:200])
        message = refused("predict", damaged, table)
        assert name in message and "`wel export` again" in message
    assert "earlier release" in refused("predict", ROOT / "tests/released/format-2/exported", table)


def test_an_export_has_what_other_servers_read(exported):
    config = json.loads((exported / "config.json").read_text())
    # These are the fields without a default in Text Embeddings Inference's two structures.
    needed = """architectures model_type id2label label2id vocab_size hidden_size num_hidden_layers
        num_attention_heads intermediate_size hidden_act hidden_dropout_prob type_vocab_size
        max_position_embeddings initializer_range layer_norm_eps pad_token_id"""
    assert set(needed.split()) <= set(config)
    tensors = read_tensors("", exported)
    assert {"bert.pooler.dense.weight", "classifier.weight"} <= set(tensors)
    for name, copy in [("model", "model"), ("model_int8", "model_quantized")]:
        assert (exported / f"{name}.onnx").samefile(exported / f"onnx/{copy}.onnx")


def test_the_manuals_example_for_transformers_js(exported, tmp_path):
    if not (modules := os.environ.get("WEL_NODE_MODULES")):
        pytest.skip("WEL_NODE_MODULES does not name a folder with @huggingface/transformers")
    (example,) = re.findall(r"```js\n(.*?)```", (ROOT / "docs/serving.md").read_text(), re.DOTALL)
    (tmp_path / "node_modules").symlink_to(modules)
    shutil.copytree(exported, tmp_path / "small")
    (tmp_path / "try.mjs").write_text(example + "console.log(JSON.stringify([texts, shares]));")
    printed = subprocess.check_output(["node", "try.mjs"], cwd=tmp_path, text=True)
    texts, rows = json.loads(printed.splitlines()[-1])
    shares = [[each["score"] for each in sorted(row, key=lambda x: x["label"])] for row in rows]
    np.testing.assert_allclose(shares, softmax(logits(exported, texts), 1), atol=1e-4)


def test_no_test_text_reaches_the_student(saved, table, tmp_path, monkeypatch):
    def stop(start, train, dev):
        taught.extend({text for (text,) in part.texts} for part in (train, dev))
        dev_shares.extend(dev.soft)
        raise KeyboardInterrupt

    taught, dev_shares, rows = [], [], pd.DataFrame(toy.judgements())
    monkeypatch.setattr(student, "_train_student", stop)
    monkeypatch.setattr(student, "_shares_by", lambda _, texts: np.ones((len(texts), 3)) / 3)
    monkeypatch.setattr(student, "variants", lambda texts, count: [])
    (tmp_path / "more.txt").write_text("a text of my own\n")
    wel("export", saved, tmp_path / "out", "--texts", table, tmp_path / "more.txt", status=130)
    by_split = rows.groupby("split")["text"].agg(set)
    assert taught == [
        by_split["train"] - by_split["dev"] - by_split["test"] | {"a text of my own"},
        by_split["dev"],
    ]
    assert [path.name for path in tmp_path.iterdir()] == ["more.txt"]
    # Dev's shares are the stack's held-out ones, and the teacher is not asked for them.
    assert np.max(dev_shares) > 0.4


def test_a_threshold_that_the_student_cannot_keep_leaves_its_acceptance(saved, monkeypatch):
    def refuse(*arguments):
        raise WelError("no threshold reaches it.")

    monkeypatch.setattr(export, "_refitted_thresholds", refuse)
    monkeypatch.setattr(export, "fit_acceptance", lambda *arguments, **options: "the rule")
    plain = Ensemble.load(saved)._manifest
    model = dataclasses.replace(plain, thresholds=(Threshold(plain.classes[0], 0.5),))
    refitted = export._with_rules_refitted(plain, None, model, Stack.load(saved / "stack.npz"), [])
    assert (refitted.thresholds, refitted.acceptance) == ((), "the rule")


def test_pairs_with_sets_of_labels_and_thresholds(tmp_path, monkeypatch):
    monkeypatch.setitem(student._TRAINING, "train.epochs", 25)  # It starts from random weights.
    rows = [row | {"context": "@the old one"} for row in toy.ticks()]
    flags = [
        "--data",
        toy.write_csv(tmp_path / "a.csv", rows),
        "--multi-label",
        "--text=context",
        "--text=text",
    ]
    flags += [
        "--config.members.kind=linear",
        "--config.linear=False",
        "--config.threshold.recall=0.8",
    ]
    wel(*flags, "--workdir", tmp_path / "run")
    start, out = toy.write_family(tmp_path / "start", "distilbert"), tmp_path / "out"
    assert (
        "What the thresholds catch" in wel("export", tmp_path / "run", out, "--encoder", start).out
    )
    config, pair = json.loads((out / "config.json").read_text()), ("@the old one", "stripe herd")
    assert config["problem_type"] == "multi_label_classification"
    dev = read_annotations([row for row in rows if row["split"] == "dev"], multi_label=True)
    pairs = [("@the old one", text) for (text,) in dev.texts]
    shares = [expit(logits(out, pairs, name)) for name in ("model.onnx", "model_int8.onnx")]
    is_caught = np.array(shares) >= [config["thresholds"][name] for name in dev.classes]
    misses, positives = (~is_caught & dev.wins).sum(1).max(0), dev.wins.sum(0)
    assert (binom.cdf(misses, positives, 0.2) <= 0.1).all()
    assert (binom.cdf(misses + 1, positives, 0.2) > 0.1).all()
    assert "a pair of texts (context, text)" in (out / "README.md").read_text()
    assert Tokenizer.from_file(str(out / "tokenizer.json")).encode(*pair).type_ids[-1] == 1
    expected = Ensemble.load(tmp_path / "run").predict_proba([pair])
    np.testing.assert_allclose(expit(logits(out, [pair])), expected, atol=0.25)


def test_what_cannot_be_exported_is_refused_at_once(saved, tmp_path, monkeypatch):
    out, other = tmp_path / "out", toy.write_family(tmp_path / "other", "mpnet")
    assert "not empty" in refused("export", saved, other)
    assert "must be a BERT" in refused("export", saved, out, "--encoder", other)
    Ensemble.load(saved).save(tmp_path / "shipped")
    assert "texts.json" in refused("export", tmp_path / "shipped", out)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert ".[export]" in refused("export", saved, out)
    assert not out.exists()
