"""Every shape in every format gives the same judgements."""

import csv
import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from samples import (
    in_shape,
    inspected,
    random_items,
    table,
    triples,
    write,
)

from wel_jax import read_annotations


@pytest.mark.parametrize("shape", ["long", "one-hot", "wide", "lists", "counts"])
@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl", "parquet", "xlsx", "frame"])
def test_random_annotations_read_back(tmp_path, shape, suffix):
    for seed in range(4):
        classes, people, items = random_items(seed)
        rows = in_shape(shape, classes, people, items)
        name = f"data.{suffix}" + ".gz" * (seed % 3 == 0)
        source = pd.DataFrame(rows) if suffix == "frame" else write(tmp_path / name, rows)
        data = read_annotations(source, counts=[f"is.{c}" for c in classes] * (shape == "one-hot"))
        assert triples(data) == Counter(
            ((text,), None if shape == "counts" else who, label)
            for _, text, votes in items
            for who, label in votes.items()
        )
        assert data.ids == [str(n) for n, _, _ in items]


@pytest.mark.parametrize("seed", range(12))
def test_separator_encoding_and_row_order_change_nothing(tmp_path, seed):
    rng, (classes, people, items) = np.random.default_rng(seed), random_items(seed)
    clean = read_annotations(in_shape("long", classes, people, items))
    frame = pd.DataFrame(in_shape(["long", "wide", "lists"][seed % 3], classes, people, items))
    frame.sample(frac=1, random_state=seed).to_csv(
        path := tmp_path / "saved.csv",
        index=False,
        sep=str(rng.choice(list(",;\t|"))),
        encoding=str(rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])),
        quoting=int(rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    )
    data = read_annotations(path)
    assert triples(data) == triples(clean)
    assert (data.classes, data.annotators) == (clean.classes, clean.annotators)
    assert dict(zip(data.ids, data.hard)) == dict(zip(clean.ids, clean.hard))


def test_shares_are_never_rounded():
    data = read_annotations(
        {"text": ["a", "b"], "ok": [0.25, 1], "spam": [0.75, 0]}, counts=["ok", "spam"]
    )
    assert data.soft.tolist() == [[0.25, 0.75], [1, 0]]


def test_a_total_row_and_odd_spellings():
    counts = {"text": ["a", "b", "Total"], "votes_x": [1, 2, 3], "votes_y": [2, 0, 2]}
    assert read_annotations(counts).votes.tolist() == [[1, 2], [2, 0]]
    rows = {
        "id": [1] * 4,
        "text": ["it's ok", "it’s\xa0ok"] * 2,
        "label": ["no", "no", "no.", "ｎｏ"],
    }
    assert triples(read_annotations(rows, item="id")) == {(("it's ok",), None, "no"): 4}


def test_an_id_that_numbers_judgements_is_not_the_item():
    rows = [
        {"id": 3 * n + k, "text": f"t{n}", "rater": k, "label": k % 2}
        for n in range(5)
        for k in range(3)
    ]
    assert len(read_annotations(rows)) == 5


def test_labels_by_annotator(tmp_path):
    keyed = [
        {"text": "a", "annotations": {"x": 1, "y": 0}},
        {"text": "b", "annotations": [{"worker": "x", "label": 0}]},
    ]
    path = write(tmp_path / "keyed.json", keyed)
    assert inspected(path, "--label=annotations") == (2, 2, 3, ["0", "1"])


def test_records_by_id_with_tokens_and_a_list_of_annotators(tmp_path):
    said = [{"annotator_id": 4, "label": "ok", "target": []}, {"annotator_id": 0, "label": "rude"}]
    posts = {f"p{n}": {"post_tokens": ["no", "way", str(n)], "annotators": said} for n in range(2)}
    data = read_annotations(table(tmp_path, json.dumps(posts), "a.json"), text="post_tokens")
    assert (data.ids, data.texts) == (["p0", "p1"], [("no way 0",), ("no way 1",)])
    assert (data.annotators, data.votes.tolist()) == (("0", "4"), [[1, 1], [1, 1]])


def test_a_column_may_be_the_text_and_the_key():
    rows = {"id": [1, 1, 2], "text": ["a", "b", "b"], "label": [0, 1, 1]}
    assert read_annotations(rows, item="text").ids == ["a", "b"]
    assert read_annotations(rows, item="text", group="text").group.tolist() == ["a", "b"]


def test_a_file_per_format_of_json(tmp_path):
    frame = pd.DataFrame({"text": ["a", "b"], "label": [0, 1]})
    records = frame.to_dict("records")
    for document in [{"rows": records, "version": 1}, frame.to_dict(), frame.to_dict("list")]:
        data = read_annotations(table(tmp_path, json.dumps(document), "a.json"))
        assert triples(data) == {(("a",), None, "0"): 1, (("b",), None, "1"): 1}
