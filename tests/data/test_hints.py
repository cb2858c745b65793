"""Following a hint gives the right result."""

import numpy as np
import pandas as pd
import pytest
from conftest import refused
from samples import followed, inspected, write

from wel_jax import WelError, read_annotations
from wel_jax.errors import closest


def study(**more):
    rng = np.random.default_rng(0)
    return [
        {"instance_id": n, "user_id": who, "text": f"a short text, number {n}"}
        | {name: make(n, who) for name, make in more.items()}
        | {"rudeness": int(rng.integers(1, 6))}
        for n in range(30)
        for who in range(6)
    ]


DECOYS = {
    "gender": lambda n, who: "fm"[who % 2],
    "age": lambda n, who: 20 + who,
    "occupation": lambda n, who: ["nurse", "bus driver"][who // 3],
    "education": lambda n, who: ["high school", "some college"][who % 2],
    "source": lambda n, who: ["forum", "chat"][n % 2],
    "toxicity": lambda n, who: (n + who) % 7 / 7,
    "day": lambda n, who: f"2024-01-0{(n + who) % 3 + 1}",
    "batch_id": lambda n, who: (n + who) % 2,
    "num_likes": lambda n, who: (n + who) % 4,
    "certainty": lambda n, who: (n + who) % 3,
    "how_confident": lambda n, who: (n + who) % 3,
    "model_guess": lambda n, who: (n + who) % 2,
}


def test_only_a_judgement_is_offered_as_the_label(tmp_path):
    path = write(tmp_path / "a.csv", study(**DECOYS))
    assert followed(path) == (["--label", "rudeness"], (30, 6, 180, list("12345")))
    assert not any(name in refused("inspect", path).rpartition("rudeness. ")[2] for name in DECOYS)


def test_no_column_is_offered_where_none_is_plausible(tmp_path):
    rows = pd.DataFrame(study(**DECOYS)).drop(columns="rudeness")
    message = refused("inspect", write(tmp_path / "a.csv", rows))
    assert "None of them looks like classes" in message
    assert "occupation" in message


def test_hints_for_a_wide_table_with_unusual_names(tmp_path):
    rows = [
        {"stimulus": f"a text, number {n}", "Ann Lee": "xy"[n % 2], "bo": "xy"[n % 3 % 2]}
        | {"topic": ["food", "cars"][n % 2]}
        for n in range(12)
    ]
    flags = ["--label", "Ann Lee", "--label", "bo", "--text", "stimulus"]
    assert followed(write(tmp_path / "a.csv", rows)) == (flags, (12, 2, 24, ["x", "y"]))


def test_the_hint_for_one_hot_marks(tmp_path):
    rows = [
        {"text": f"t{n // 2}", "rater": n % 2, "ok": n % 3 % 2, "spam": 1 - n % 3 % 2}
        for n in range(12)
    ]
    assert followed(write(tmp_path / "a.csv", rows))[1] == (6, 2, 12, ["ok", "spam"])


@pytest.mark.parametrize("more", [{}, {"id": 1}])
def test_a_second_text_is_asked_for(tmp_path, more):
    rows = [
        {"text": "It was cold.", "hypothesis": said, "rater": who, "label": who == "x", **more}
        for said in ("He was glad.", "He was sad.")
        for who in "xy"
    ]
    flags, counts = followed(path := write(tmp_path / "a.csv", rows))
    assert (flags[:4], counts[:3]) == (["--text", "text", "--text", "hypothesis"], (2, 2, 4))
    assert inspected(path, "--item", "text")[:3] == (1, 2, 4)


def test_a_remark_is_no_second_text():
    rows = {
        "text": "a",
        "rater": "x",
        "label": [0, 1],
        "reason": ["not sure yet", "on second look"],
    }
    assert len(read_annotations(rows)) == 1


@pytest.mark.parametrize(
    ("typed", "known", "offered"),
    [
        ("txt", ["id", "text"], "text"),
        ("lable", ["table", "label"], "label"),
        ("Demo", ["demo"], "demo"),
        ("--workdr", ["--workdir"], "--workdir"),
        ("train.epoch", ["train.epochs"], "train.epochs"),
        ("trian.epochs", ["train.epochs"], "train.epochs"),
        ("text", ["text"], ""),
        ("tone", ["note", "none"], ""),
        ("rating", ["training"], ""),
        ("unsafe", ["safe"], ""),
        ("worker12", ["worker13"], ""),
        ("baselines.foo", ["baselines.folds"], ""),
    ],
)
def test_did_you_mean(typed, known, offered):
    assert closest(typed, known) == (offered and f" Did you mean {offered}?")


@pytest.mark.parametrize("label", ["sentiment", "valid", "problematic", "candidate"])
def test_the_hint_finds_an_annotator_of_an_unusual_name(tmp_path, label):
    names = {"user_id": "participant", "rudeness": label, "text": "stimulus"}
    rows = pd.DataFrame(study(**DECOYS)).drop(columns="age").rename(columns=names)
    assert followed(write(tmp_path / "a.csv", rows))[1] == (30, 6, 180, list("12345"))


def test_a_comment_that_was_judged_is_a_second_text():
    rows = {"post": "It was cold.", "comment": ["so it was", "not at all"] * 2, "rater": [*"xxyy"]}
    with pytest.raises(WelError, match="--text post --text comment"):
        read_annotations(rows | {"label": [0, 1, 1, 1]}, text="post")


@pytest.mark.parametrize("column", ["reply", "word"])
def test_a_second_text_of_one_word_is_asked_for(tmp_path, column):
    rows = [
        {"text": text, column: said, "rater": who, "label": who == "x"}
        for text in ("Was it cold?", "Was it late?")
        for said in ("Sure", "Never")
        for who in "xy"
    ]
    flags, counts = followed(write(tmp_path / "a.csv", rows))
    assert (flags, counts[:3]) == (["--text", "text", "--text", column], (4, 2, 8))


@pytest.mark.parametrize(("column", "said"), [("round", ["first", "second"]), ("n", [1, 2])])
def test_a_round_is_no_second_text(column, said):
    data = read_annotations({"text": "a", "rater": "x", column: said, "label": [0, 1]})
    assert data.votes.tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize(("slot", "label"), [("annotator_", "label_"), ("rater", "tone_")])
def test_slots_for_names_are_not_read_as_labels(tmp_path, slot, label):
    rows = [
        {"text": f"t{n}", f"{slot}1": "abc"[n % 3], f"{label}1": "xy"[n % 2]}
        | {f"{slot}2": "bca"[n % 3], f"{label}2": "xy"[n % 3 % 2]}
        for n in range(12)
    ]
    flags = ["--label", f"{label}1", "--label", f"{label}2"]
    assert followed(write(tmp_path / "a.csv", rows)) == (flags, (12, 2, 24, ["x", "y"]))


def test_annotators_who_agree_are_no_slots():
    said = {"annotator_1": [*"xyxy"], "annotator_2": [*"xyyy"]}
    rows = {"text": [*"abcd"], **said, "effort_1": [1, 2, 1, 2], "effort_2": [2, 2, 1, 1]}
    assert read_annotations(rows).votes.tolist() == [[2, 0], [0, 2], [1, 1], [0, 2]]


@pytest.mark.parametrize("likes", ["num_likes", "retweet_count"])
def test_likes_are_no_votes(tmp_path, likes):
    rows = {"text": [*"abcd"], likes: [0, 7, 31, 2], "num_shares": [1, 0, 9, 4]}
    votes = {"num_ok": [3, 2, 1, 0], "num_spam": [0, 1, 2, 4]}
    flags, counts = followed(write(tmp_path / "votes.csv", rows | votes))
    assert flags == ["--counts", "num_ok", "--counts", "num_spam"]
    assert counts == (4, None, 13, ["ok", "spam"])
    path = write(tmp_path / "a.csv", rows | {"tone": [*"xyxy"]})
    assert followed(path) == (["--label", "tone"], (4, None, 4, ["x", "y"]))


def test_a_class_may_be_named_like_a_count_of_likes(tmp_path):
    rows = {"text": [*"abc"], "n_comments": [3, 2, 0], "n_queries": [0, 1, 3]}
    assert followed(write(tmp_path / "a.csv", rows))[1] == (3, None, 9, ["comments", "queries"])


@pytest.mark.parametrize("classes", [["neg", "pos"], ["fear", "joy"]])
def test_an_object_of_counts(tmp_path, classes):
    rows = [{"text": f"t{n}", "label": dict(zip(classes, [n % 4, 3 - n % 4]))} for n in range(8)]
    path = write(tmp_path / "a.jsonl", rows)
    assert followed(path) == (["--counts", "label"], (8, None, 24, classes))
    assert read_annotations(path, counts="label").votes[1].tolist() == [1, 2]
    assert read_annotations(path, label="label").annotators == tuple(classes)
