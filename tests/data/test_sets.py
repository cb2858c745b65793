"""Reading multi-label data and further questions."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from conftest import refused, wel

from wel_jax import WelError, read_annotations
from wel_jax.data.read import read

CLASSES = ["anger", "fear", "joy"]
RNG = np.random.default_rng(0)
SETS = {
    (f"text number {n}", who): [x for x in CLASSES if RNG.random() < 0.4]
    for n in range(20)
    for who in ("ann", "bo", "cy")
}
TEXTS = list(dict.fromkeys(text for text, _ in SETS))


def sets(source, **options):
    data = read_annotations(source, multi_label=True, **options)
    people = (
        np.array(data.annotators)[data.annotator] if data.annotators else [None] * len(data.item)
    )
    rows = zip(data.item, people, data.label)
    return Counter((data.texts[i][0], who, *np.array(data.classes)[x]) for i, who, x in rows)


def long(spell):
    return [{"text": text, "rater": who, **spell(x)} for (text, who), x in SETS.items()]


def by_item(spell):
    return [{"text": x, **spell({who: SETS[x, who] for who in ("ann", "bo", "cy")})} for x in TEXTS]


EXPECTED = Counter((*key, *labels) for key, labels in SETS.items())
MARKS = {"counts": ["type.anger", "type.fear", "type.joy"]}
SHAPES = {
    **{mark: (long(lambda x, m=mark: {"label": m.join(x)}), {}) for mark in [*",;|#\n", ", "]},
    "list": (long(lambda x: {"label": x[::-1]}), {}),
    "python": (long(lambda x: {"label": str(x)}), {}),
    "spellings": (long(lambda x: {"label": " | ".join([*x, *(y.upper() for y in x[1:])])}), {}),
    "trailing": (long(lambda x: {"label": "".join(f"{y};" for y in x)}), {}),
    "tuple": (long(lambda x: {"label": str(tuple(x))}), {}),
    "set": (long(lambda x: {"label": str(set(x))}), {}),
    "postgres": (long(lambda x: {"label": "{" + ",".join(x) + "}"}), {}),
    "brackets": (long(lambda x: {"label": f"[{', '.join(x)}]"}), {}),
    "quoted": (long(lambda x: {"label": ", ".join(map(repr, x))}), {}),
    "slots": (long(lambda x: dict(zip(["label_1", "label_2", "label_3"], [*x, "", "", ""]))), {}),
    "choices": (long(lambda x: {"label": {"choices": x}}), {}),
    "booleans": (long(lambda x: {"label": {c: c in x for c in CLASSES}}), {}),
    "ones": (long(lambda x: {f"type.{c}": int(c in x) for c in CLASSES}), MARKS),
    "crosses": (long(lambda x: {f"type.{c}": "x" * (c in x) for c in CLASSES}), MARKS),
    "names": (long(lambda x: {f"type.{c}": c * (c in x) for c in CLASSES}), MARKS),
    "pattern": (long(lambda x: {f"type.{c}": c in x for c in CLASSES}), {"counts": "type.*"}),
    "labels": (long(lambda x: {c: float(c in x) for c in CLASSES}), {"label": CLASSES}),
    "keyed": (by_item(lambda x: {"labels": x}), {}),
    "nested": (by_item(lambda x: {"raters": [*x], "labels": [*x.values()]}), {}),
    "wide": (
        by_item(lambda x: {k: "|".join(x[k]) or "[]" for k in x}),
        {"label": ["ann", "bo", "cy"]},
    ),
    "a row per tick": (
        [{"text": t, "rater": w, "label": c} for (t, w), x in SETS.items() for c in x or [""]],
        {},
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_spelling_gives_the_same_sets(shape, tmp_path):
    rows, options = SHAPES[shape]
    pd.DataFrame(rows).to_csv(path := tmp_path / "a.csv", index=False)
    assert sets(rows, **options) == sets(path, **options) == EXPECTED


@pytest.mark.parametrize("shape", ["|", "trailing", "list", "ones", "labels", "nested", "wide"])
def test_without_the_flag_it_is_refused_by_that_name(shape):
    with pytest.raises(WelError, match="--multi-label"):
        read_annotations(SHAPES[shape][0], **SHAPES[shape][1])


def test_the_hint_for_columns_of_ticks_reads_them():
    with pytest.raises(WelError, match=r"--multi-label --counts type\.anger --counts type\.fear"):
        read_annotations(SHAPES["ones"][0])


def test_shares_and_majorities():
    rows = {"text": ["a"] * 3, "rater": [*"xyz"], "label": ["p|q", "p", ""]}
    data = read_annotations(rows, multi_label=True)
    np.testing.assert_allclose(data.soft, [[2 / 3, 1 / 3]])
    assert (data.hard.tolist(), data.judges.tolist()) == ([[1, 0]], [3])


@pytest.mark.parametrize(
    ("named", "rule", "judgements", "note"),
    [
        (True, None, 3, "answers that ticked nothing: 1 (see --empty missing)"),
        (True, "missing", 2, "answers that are missing: 1"),
        (False, None, 2, "answers that are missing: 1 (see --empty nothing)"),
        (False, "nothing", 3, "answers that ticked nothing: 1"),
    ],
)
def test_an_empty_cell_counts_where_it_was_submitted(named, rule, judgements, note):
    rows = {"text": [*"abc"], "label": ["p|q", "p" if rule else "[]", ""]} | (
        {"rater": [*"xyz"]} if named else {}
    )
    data, account, *_ = read(rows, (), (), {"multi_label": True, "empty": rule})
    assert len(data.item) == judgements
    assert f"  empty cells, read as {note}" in account


def test_doccano_does_not_show_that_an_empty_list_was_submitted():
    rows = [
        {"id": n, "text": f"t{n}", "label": x, "Comments": []} for n, x in enumerate([[*"ab"], []])
    ]
    assert len(read_annotations(rows, multi_label=True)) == 1


@pytest.mark.parametrize(
    "cells",
    [
        ["Hate, slur|spam", "Hate, slur", "spam", "spam|Hate, slur"],
        ["Hate, slur, spam", "Hate, slur", "spam", "spam, Hate, slur"],
        ['["Hate, slur", "spam"]', "Hate, slur", "spam", '["spam"]'],
    ],
)
def test_a_comma_within_a_class_stays(cells):
    data = read_annotations({"text": [*"abcd"], "label": cells}, multi_label=True)
    assert data.classes == ("Hate, slur", "spam")


def test_label_studios_short_json_has_several_choices_in_an_object():
    own = {"id": 1, "text": "a", "lead_time": 1}
    said = ["joy", {"choices": ["joy", "fear"]}]
    rows = [own | {"annotation_id": n, "annotator": n, "emo": x} for n, x in enumerate(said)]
    assert sets(rows) == {("a", "0", "joy"): 1, ("a", "1", "fear", "joy"): 1}
    with pytest.raises(WelError, match="--multi-label"):
        read_annotations(rows)


def test_a_further_question_counts_a_person_once_and_may_be_in_the_texts_file():
    texts = {"id": [1, 2], "text": ["a", "b"], "genre": ["news", "chat"]}
    ticks = {"id": [1, 1, 1, 2], "rater": [*"xxyx"], "label": [*"pqpq"], "tone": [*"hhcc"]}
    frames = [pd.DataFrame(texts), pd.DataFrame(ticks)]
    tone, genre = read_annotations(frames, multi_label=True, also=["tone", "genre"]).also
    assert tone.distributions[:, 0].tolist() == [[0.5, 0.5], [1, 0]]
    assert genre.distributions[:, 0].tolist() == [[0, 1], [1, 0]]


def test_merge_and_drop_act_on_classes():
    rows = {"text": [*"abc"], "label": ["mad|angry", "none", "glad|mad"]}
    found = sets(rows, merge={"mad": "angry"}, drop="none")
    assert found == {("a", None, "angry"): 1, ("b", None): 1, ("c", None, "angry", "glad"): 1}


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"a": [2, 0], "b": [1, 1]}, {"counts": ["a", "b"]}, 'row 1, has "2" in a'),
        ({"label": ["a|b", "b"]}, {"order": "a,b"}, "no scale"),
        ({"label": ["[]", "[]"]}, {}, "no tick"),
        ({"label": ["a|b", "b|a"]}, {}, "every class"),
        ({"label": [[1, 0, 1], [0, 0, 1]]}, {}, "names no class"),
        ({"label": ["a", "b"], "rater": ["x", "y"]}, {"also": "rater"}, "another role"),
        ({"label": ["a|b", "b"]}, {"empty": "yes"}, "nothing or missing"),
        ({"label": ["a", "b"]}, {"multi_label": False, "empty": "nothing"}, "--multi-label"),
        ({"label": [[{"start": 1, "end": 2}]] * 2}, {}, "spans"),
        ({"label": ["a", "b"]}, {"also": "tone"}, 'no column "tone"'),
        ({"label": ["a", "b"]}, {"label": "label", "also": "label"}, "another role"),
        ({"label": ["a", "b"], "tone": ["x", "x"]}, {"also": "tone"}, 'only the answer "x"'),
        ({"label": ["a", "b"], "tone": ["", ""]}, {"also": "tone"}, "no answer"),
    ],
)
def test_refusals(columns, options, message):
    with pytest.raises(WelError, match=message):
        read_annotations({"text": ["t", "u"], **columns}, **{"multi_label": True, **options})


def test_further_questions_have_their_own_classes_and_gaps():
    rows = {"text": [*"aaabbc"], "rater": [*"xyzxyx"], "label": ["p", "q", "", "p", "p", ""]}
    rows |= {"tone": ["hot", "Hot ", "cold", "", "", "mild"], "tags": ["m|n", "m", "", "n", "", ""]}
    tone, tags = read_annotations(rows, also=["tone", "tags"]).also
    assert (tone.task.classes, tags.task.classes) == (("cold", "hot"), ("m", "n"))
    np.testing.assert_allclose(tone.distributions[:, 0], [[1 / 3, 2 / 3], [0, 0]])
    np.testing.assert_allclose(tags.distributions[..., 1], [[1, 1 / 2], [0, 1]])
    (tags,) = read_annotations(rows, also="tags", empty="nothing").also
    np.testing.assert_allclose(tags.distributions[..., 1], [[2 / 3, 1 / 3], [0, 1 / 2]])


def test_a_further_question_changes_neither_the_main_one_nor_its_account():
    rows = {"text": [*"ab"], "labels": ["p,q,p", "q,q"], "raters": ["x,y,z", "x,y"]}
    rows |= {"tone": ["hot,hot,cold", ""], "topic": ["food", "war"]}
    plain = read(rows, (), (), {"exclude": "x"})
    data, account, *_ = read(rows, (), (), {"exclude": "x", "also": ["tone", "topic"]})
    assert (data.votes == plain.annotations.votes).all() and data.texts == plain.annotations.texts
    assert account[1:-2] == plain.account[1:]
    assert [x.distributions[:, 0].tolist() for x in data.also] == [
        [[0.5, 0.5], [0, 0]],
        [[1, 0], [0, 1]],
    ]
    assert data.digest() != plain.annotations.digest()


def test_published_sets(shared, monkeypatch):
    files = [shared / "cases" / f"doccano_{who}.csv" for who in ("ann", "bo")]
    facts = json.loads(wel("inspect", *files, "--multi-label", "--json").out)
    assert [facts[k] for k in ("items", "annotators", "judgements")] == [20, 2, 40]
    assert len(facts["classes"]) == 3
    assert "--multi-label" in refused("inspect", *files)

    from wel_jax.lewidi.builders import load_dataset

    monkeypatch.setenv("WEL_LEWIDI", str(shared / "lewidi"))
    data = load_dataset("varierrnli")
    for split in ("train", "dev", "test"):
        (path,) = shared.glob(f"lewidi/*/VariErrNLI/*_{split}.json")
        items = json.loads(path.read_text()).values()
        stored = [[x["soft_label"][name]["1"] for name in data.classes] for x in items]
        np.testing.assert_allclose(data.part(split).soft, stored, atol=0.011)
        np.testing.assert_array_equal(
            read_annotations(path, multi_label=True).soft, data.part(split).soft
        )
