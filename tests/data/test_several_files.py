"""Several files as one dataset."""

import json

import pytest
from conftest import refused
from samples import account, inspected, table, triples, write

from wel_jax import read_annotations


def test_one_file_per_annotator(tmp_path):
    for name in ("r1", "r2"):
        write(
            tmp_path / f"{name}.jsonl",
            [{"id": n, "text": f"t{n}", "label": n % 2} for n in (1, 2, 3)],
        )
    assert inspected(tmp_path / "r1.jsonl", tmp_path / "r2.jsonl") == (3, 2, 6, ["0", "1"])


def test_overlapping_exports_count_once_and_true_repeats_twice(tmp_path):
    head = "id,text,rater,label\n"
    first, second = (
        table(tmp_path, head + "1,a,x,0\n1,a,x,0\n", "a.csv"),
        table(tmp_path, head + "1,a,x,0\n2,b,x,1\n", "b.csv"),
    )
    assert inspected(first, second)[2] == 2
    stamped = table(tmp_path, "text,rater,label,timestamp\na,x,0,1\na,x,0,1\na,x,0,2\nb,x,1,3\n")
    assert inspected(stamped)[2] == 3


@pytest.mark.parametrize("key", ["id", "item_id"])
@pytest.mark.parametrize("step", [1, -1])
def test_texts_and_labels_in_separate_files(tmp_path, key, step):
    texts = table(tmp_path, "id,text,split\n1,a,train\n2,b,test\n3,unjudged,dev\n", "texts.csv")
    votes = table(tmp_path, f"{key},rating\n1,4\n1,4\n2.0,5\n7,4\n", "votes.csv")
    data, lines = read_annotations([texts, votes][::step]), account([texts, votes][::step])
    assert triples(data) == {(("a",), None, "4"): 2, (("b",), None, "5"): 1}
    assert (data.ids, data.split.tolist()) == (["1", "2"], ["train", "test"])
    assert {"3 rows: 2 kept, 1 left out", "4 rows: 3 kept, 1 left out"} <= set(lines)


def test_a_label_beside_the_texts_is_not_one_more_vote(tmp_path):
    texts = table(tmp_path, "id,tweet,label\n1,a,ok\n2,b,ok\n", "texts.csv")
    votes = table(tmp_path, "id,rater,label\n1,x,ok\n2,x,rude\n", "votes.csv")
    assert triples(read_annotations([texts, votes])) == {
        (("a",), "x", "ok"): 1,
        (("b",), "x", "rude"): 1,
    }


def test_one_file_of_texts_serves_the_labels_of_each_split(tmp_path):
    texts = table(tmp_path, "key,words\nk1,a\nk2,b\n", "texts.csv")
    train, dev = (table(tmp_path, f"key,tone\nk{n},{n}\n", f"{n}.csv") for n in (1, 2))
    data = read_annotations([texts, train], dev=dev, text="words", item="key", label="tone")
    assert (data.texts, data.split.tolist()) == ([("a",), ("b",)], ["", "dev"])


def test_files_that_share_no_id_are_refused(tmp_path):
    texts = table(tmp_path, "id,text\n1,a\n", "texts.csv")
    assert "--item" in refused("inspect", texts, table(tmp_path, "id,label\n5,x\n"))
    assert "another file" in refused(
        "run", "--data", tmp_path / "data.csv", "--workdir", tmp_path / "r"
    )


def test_a_vote_that_the_file_of_texts_has_too_counts_once(tmp_path):
    some = table(tmp_path, "id,text,rater,label\n1,a,x,ok\n", "some.csv")
    every = table(tmp_path, "id,rater,label\n1,x,ok\n1,y,rude\n", "every.csv")
    assert inspected(some, every) == (1, 2, 2, ["ok", "rude"])


@pytest.mark.parametrize("column", ["tweet", "comment", "stimulus"])
@pytest.mark.parametrize("text", ["It was bus {}.", "bus{}"])
def test_a_second_batch_does_not_borrow_the_texts_of_the_first(tmp_path, column, text):
    def batch(name, start):
        rows = [{"id": n, name: text.format(start + n), "label": n % 2} for n in range(4)]
        return write(tmp_path / f"{name}.csv", rows)

    files = batch("text", 0), batch(column, 4)
    assert f"{column}.csv" in refused("inspect", *files, "--text=text")
    assert f"{column}.csv" in refused("inspect", *files)


def twelve_texts(tmp_path):
    return write(tmp_path / "texts.csv", [{"id": n, "text": f"It was bus {n}."} for n in range(12)])


@pytest.mark.parametrize("key", ["text_id", "stimulus_id", "doc"])
@pytest.mark.parametrize("votes", [1, 3])
def test_a_row_id_is_not_the_key_of_the_texts(tmp_path, key, votes):
    rows = [{"id": n, key: 11 - n // votes, "label": n < votes} for n in range(12 * votes)]
    files = twelve_texts(tmp_path), write(tmp_path / "votes.csv", rows)
    if key != "text_id":
        assert f"Pass --item {key}, or --item id" in refused("inspect", *files)
    data = read_annotations(files, item=key if key != "text_id" else None)
    assert triples(data)[("It was bus 11.",), None, "True"] == votes


def test_other_columns_beside_the_labels_are_neither_keys_nor_texts(tmp_path):
    rows = [
        {"id": n, "label": n % 2, "batch_id": n // 6, "effort": n % 3, "reason": f"it says bus {n}"}
        for n in range(12)
    ]
    data = read_annotations([twelve_texts(tmp_path), write(tmp_path / "votes.csv", rows)])
    assert data.texts == [(f"It was bus {n}.",) for n in range(12)]


@pytest.mark.parametrize("column", ["created_at", "timestamp"])
def test_the_texts_own_time_makes_no_copies_of_anonymous_votes(column):
    rows = {"text": [*"aaabbb"], "label": [*"xxyyyy"]}
    assert read_annotations(rows | {column: [*"111222"]}).votes.tolist() == [[2, 1], [0, 3]]
    assert read_annotations(rows | {column: [*"123455"]}).votes.tolist() == [[2, 1], [0, 2]]


def test_label_studios_numbers_mean_nothing_in_another_file(tmp_path):
    def export(name, *data):
        result = [{"from_name": "label", "value": {"choices": ["x"]}}]
        tasks = [
            {"id": n, "data": x, "annotations": [{"id": n, "completed_by": 7, "result": result}]}
            for n, x in enumerate(data, 1)
        ]
        (tmp_path / name).write_text(json.dumps(tasks))
        return tmp_path / name

    def judges(*files, **flags):
        data = read_annotations(list(files), **flags)
        return {text: (key, n) for key, (text,), n in zip(data.ids, data.texts, data.judges)}

    (table := tmp_path / "a.csv").write_text("id,text,rater,label\n1,one,ann,y\n2,two,ann,y\n")
    more = export("b.json", {"text": "Two"}, {"text": "new"}, {"text": "own", "id": "k"})
    expected = {"one": ("1", 1), "two": ("2", 2), "new": ("2 of file 2", 1), "own": ("k", 1)}
    assert judges(table, more) == expected
    assert (
        len(judges(more, export("c.json", {"text": "another project's"}), people="per-file")) == 4
    )
    flat = "annotation_id,annotator,id,lead_time,label,text\n1,7,1,2.5,x,Two\n"
    (tmp_path / "b.csv").write_text(flat)
    assert judges(more, tmp_path / "b.csv") == judges(more)
