import dataclasses
import json

import numpy as np
import pytest

from wel_jax import read_annotations
from wel_jax.ensemble.familiarity import fit_familiarity


def texts_of(shared, name, split):
    path = shared / f"lewidi/LeWiDi_2-2023/{name}_dataset/{name}_{split}.json"
    return [item["text"] for item in json.loads(path.read_text()).values()]


def fitted(**columns):
    count = len(next(iter(columns.values())))
    data = read_annotations({**columns, "label": np.resize(["a", "b"], count)}, text=list(columns))
    return fit_familiarity(dataclasses.replace(data, split=np.full(len(data), "train")))


def test_english_tweets_against_arabic_ones_and_the_other_way_round(shared):
    english, arabic = (texts_of(shared, name, "train") for name in ("HS-Brexit", "ArMIS"))
    for learned, name, other in [(english, "HS-Brexit", arabic), (arabic, "ArMIS", english)]:
        model = fitted(text=learned)
        new = texts_of(shared, name, "dev") + texts_of(shared, name, "test")
        assert model.is_unfamiliar([(text,) for text in new]).mean() < 0.03
        assert model.is_unfamiliar([(text,) for text in other]).mean() > 0.97


@pytest.mark.parametrize(
    "odd",
    [
        "",
        "asdkjh qwpoi zmxnc",
        "这个电影真的很好看",
        "Ich weiß nicht, warum sie gegangen sind",
        "12 34",
    ],
)
def test_an_odd_side_marks_a_pair(shared, odd):
    tweets = texts_of(shared, "HS-Brexit", "train")
    model, usual = fitted(post=tweets[:390], reply=tweets[390:780]), "we should leave the EU now"
    marks = model.is_unfamiliar([(usual, usual), (odd, usual), (usual, odd)])
    assert marks.tolist() == [False, True, True]


def test_what_only_one_text_has_leaves_no_trace():
    texts = ["the cat sat", "the cat ran", "a dog sat", "a dog ran"]
    with_name, without = fitted(text=[*texts, "quixby"]), fitted(text=[*texts, "zvolen"])
    np.testing.assert_array_equal(with_name.buckets, without.buckets)
