"""Routing texts, carrying columns through, and explaining a prediction."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import toy
from conftest import refused, wel

import wel_jax
from wel_jax import Ensemble, WelError
from wel_jax.ensemble.explanation import words_of

LINEAR = ["--config.members.kind=linear", "--config.linear=False"]


def test_accepted_items_keep_the_promise_and_are_never_unfamiliar(tmp_path):
    rng = np.random.default_rng(0)
    good, bad = ["lovely", "splendid", "charming"], ["dreadful", "awful", "dismal"]
    cues = rng.choice(good + bad, (2600, 3))
    is_good = rng.random(2600) < np.array([0.01, 0.4, 0.6, 0.99])[np.isin(cues, good).sum(1)]
    texts = [" ".join([*words, *rng.choice(toy.FILLER, 6)]) for words in cues]
    rows = pd.DataFrame(
        {"id": range(2600), "text": texts, "label": np.where(is_good, "up", "down")}
    )
    rows[:1200].assign(split=["train", "dev"] * 600).to_csv(tmp_path / "a.csv", index=False)
    flags = ["--data", tmp_path / "a.csv", *LINEAR, "--workdir", tmp_path / "run"]
    message = refused(*flags, "--config.threshold.error=0.01")
    assert "can certify threshold.error=0.0" in message and "members are kept" in message
    done = wel(*flags, "--config.threshold.error=0.1")
    assert "at most 10% of what it accepts" in done.out and "dev CE" not in done.err

    Ensemble.load(tmp_path / "run").save(tmp_path / "shipped")
    new = rows[1200:]
    routed = wel_jax.predict(tmp_path / "shipped", new, keep="label")
    passed = routed[routed["action"] == "accept"]
    error = (passed["label"] != passed["input_label"]).mean()
    assert len(passed) > 0.2 * len(new) and error < 0.1 and routed["unfamiliar"].mean() < 0.03
    scored = wel_jax.evaluate(tmp_path / "shipped", new)["accepted"]
    assert (scored["share"], scored["error"]) == pytest.approx((len(passed) / len(new), error))
    assert scored["interval"][0] < error < scored["interval"][1]

    sure = "lovely splendid charming"
    odd = wel_jax.predict(
        tmp_path / "shipped", [sure, f"{sure} مرحبا بالعالم " + "كيف حالك " * 4, ""]
    )
    assert odd[["unfamiliar", "action"]].values.tolist() == [[0, "accept"], *[[1, "review"]] * 2]
    (tmp_path / "shipped/familiarity.npz").unlink()
    with pytest.raises(WelError, match="missing or damaged"):
        Ensemble.load(tmp_path / "shipped")


def test_columns_are_carried_through_as_they_are(saved, tmp_path):
    rows = {"id": ["a", "b"], "text": ["cider", "你好"], "zip": ["007", ""], "label": ["=1", "x"]}
    pd.DataFrame(rows).to_csv(tmp_path / "new.csv", index=False)
    command = ["predict", saved, tmp_path / "new.csv", "--keep=zip", "--keep=label"]
    done = wel(*command, "--json")
    assert "marked unfamiliar: 1 of 2 (50.0%)" in done.err
    first = json.loads(done.out)[0]
    assert list(first.items())[:4] == [
        *[("id", "a"), ("zip", "007"), ("input_label", "=1"), ("label", "apple")]
    ]
    assert pd.read_csv(io.StringIO(wel(*command).out))["input_label"][0] == "'=1"
    assert "Did you mean --keep zip" in refused(*command[:3], "--keep=zipp")
    assert "no room for --keep" in refused(*command, "--out", tmp_path / "x_results.tsv")


def test_the_top_word_moves_a_prediction_more_than_a_random_one(saved):
    model, rng = Ensemble.load(saved), np.random.default_rng(0)
    cues = [word for words in toy.CUES.values() for word in words] * 4
    texts = [" ".join(rng.permutation([cue, *rng.choice(toy.FILLER, 6)])) for cue in cues]
    explained = wel_jax.predict(model, texts, explain=True)
    top = explained["explanation"].str.extract(r": (\w+) \((.*?)\)")
    assert (top[0] == cues).mean() > 0.6  # A text with no cue is taken for one of the classes.

    def drop_without(words):
        rest = [" ".join(x for x in text.split() if x != word) for text, word in zip(texts, words)]
        change = model.predict_proba(texts) - model.predict_proba(rest)
        return change[range(len(texts)), explained["label"].map(model.classes.index)]

    np.testing.assert_allclose(drop_without(top[0]), top[1].astype(float), atol=1e-3)
    at_random = [rng.choice(text.split()) for text in texts]
    assert drop_without(top[0]).mean() > 3 * drop_without(at_random).mean()


def test_the_page_keeps_text_as_text_and_replaces_only_itself(saved, tmp_path):
    texts = ["<script>alert(1)</script> cider", "مرحبا stripe", ""]
    pd.DataFrame({"id": [1, 2, 3], "text": texts}).to_csv(tmp_path / "new.csv", index=False)
    command = ["predict", saved, tmp_path / "new.csv", "--explain", "--out", tmp_path / "p.csv"]
    wel(*command), wel(*command)
    page = (tmp_path / "p.html").read_text()
    assert "<script" not in page and "script&gt;" in page and ">cider</mark>" in page
    (tmp_path / "p.html").write_text("mine")
    assert "would be overwritten" in refused(*command)


def test_words_in_scripts_with_marks_or_without_spaces():
    spellings = [word.spelling for word in words_of(("«नमस्ते», @bo 很好看!!",))]
    assert spellings == ["नमस्ते", "@bo", "很好", "看", "!!"]
