import numpy as np
import pytest
from scipy.special import softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from wel_jax import read_annotations
from wel_jax.baselines.ngrams import CharacterTfidf
from wel_jax.config.load import load_plan
from wel_jax.members import regression
from wel_jax.members.kinds import GroupData, linear
from wel_jax.storage.group_folder import GroupFolder


def fit(train, dev, folder):
    linear.prepare(load_plan().groups[-1], GroupData(train, dev, (), None), None)(
        GroupFolder(folder)
    )


def test_the_ngrams_are_scikit_learns():
    texts = [
        "Ünï  cödé\tİstanbul ΟΔΟΣ",
        "",
        "a a the the\nTHE 😀😀",
        "中文没有空格 the a",
        "没有 ünï 😀😀",
    ]
    theirs = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True)
    ours, new = CharacterTfidf(), ["then 没有", "", "zzz"]
    np.testing.assert_allclose(*(x.fit_transform(texts).toarray() for x in (ours, theirs)))
    assert list(ours.ngrams_) == theirs.get_feature_names_out().tolist()
    np.testing.assert_allclose(*(x.transform(new).toarray() for x in (ours, theirs)))
    assert list(CharacterTfidf(1).fit(["ab c", "ab c cd cd"]).ngrams_) == [" c"]


@pytest.mark.parametrize("classes", [2, 4])
def test_folds_are_scikit_learns_cross_validation_and_then_all_is_fitted(classes, monkeypatch):
    monkeypatch.setattr(regression, "STRENGTHS", (2.0,))
    rng = np.random.default_rng(0)
    rows, weights = rng.normal(size=(300, 5)).astype("f4"), rng.uniform(0.2, 2, 300)
    labels = (rows[:, :classes] + rng.gumbel(size=(300, classes))).argmax(1)
    data = read_annotations({"text": [f"t{i}" for i in range(300)], "label": labels.tolist()})
    folds = np.arange(300) % 3 == np.arange(3)[:, None]
    head = regression.fit_head(rows, data, data, weights, folds)
    for held, logits in [
        *((x, head.held_out) for x in folds),
        (None, rows @ head.kernel + head.bias),
    ]:
        seen = np.ones(300, bool) if held is None else ~held
        theirs = LogisticRegression(C=2).fit(rows[seen], labels[seen], weights[seen])
        np.testing.assert_allclose(
            softmax(logits, 1)[held], theirs.predict_proba(rows)[held], atol=0.01
        )


@pytest.mark.parametrize("merge", [{}, {"mango": "apple"}])
def test_the_saved_linear_member_is_scikit_learns(table, tmp_path, merge):
    data = read_annotations(table, merge=merge)
    train, dev = data.part("train"), data.part("dev")
    fit(train, dev, tmp_path)
    ours = softmax(linear.load(tmp_path, {}, "").logits(dev.texts)[0], -1)

    grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True)
    rows = grams.fit_transform(text for (text,) in train.texts)[train.item]
    held = grams.transform(text for (text,) in dev.texts)
    weights = 1 / train.votes.sum(1)[train.item]
    models = (LogisticRegression(C=c).fit(rows, train.label, weights) for c in (0.3, 1, 3, 10, 30))
    best = min((m.predict_proba(held) for m in models), key=lambda p: -(dev.soft * np.log(p)).sum())
    np.testing.assert_allclose(ours, best, atol=0.01)


def test_texts_with_no_shared_ngram_give_the_prior(tmp_path):
    data = read_annotations({"text": list("abcd"), "label": list("xxxy")})
    fit(data, data, tmp_path)
    probs = softmax(linear.load(tmp_path, {}, "").logits([("",), ("q",)])[0], -1)
    np.testing.assert_allclose(probs, [[0.75, 0.25]] * 2, atol=0.1)


def test_the_linear_member_of_many_classes_is_bounded_by_its_items(tmp_path):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice([*"abcdefghijklmnop"], 12)) for _ in range(200)]
    rows = [{"text": f"{word} {k}", "label": word} for word in words for k in range(2)]
    data = read_annotations(rows)
    fit(data, data, tmp_path)
    member = linear.load(tmp_path, {}, "")
    assert member.kernel.size <= 1000 * len(data)
    assert (member.logits(data.texts)[0].argmax(1) == data.hard).mean() > 0.95
