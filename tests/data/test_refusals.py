"""What cannot be read safely is refused, by its name."""

import json
import zipfile

import pytest
from conftest import refused
from samples import account, followed, table, write

from wel_jax import WelError, read_annotations


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,tone.suggestion\na,ok\n", "model's suggestions"),
        (
            "a.csv",
            'text,label\na,neutral\nb,entailment\nc,"entailment,neutral"\n',
            "line 4, has several labels",
        ),
        ("a.jsonl", '{"text": "a", "rater": 1, "label": ["spam", "scam"]}\n' * 2, "multi-label"),
        (
            "a.jsonl",
            '{"text": "a", "label": ["spam", "scam"]}\n{"text": "b", "label": ["ok"]}',
            "multi-label",
        ),
        ("a.csv", "text,label,rating\na,1,2\n", "label, rating. Choose one"),
        ("a.csv", "text,alice,bob\na,x,y\nb,y,x\n", "--label alice --label bob"),
        ("a.csv", "id,text,label\n1,a,x\n1,b,y\n2,c,y\n", "line 3, gives the item"),
        ("a.csv", 'text,label\n"open,x\nb,y\nc,y\n', "line 2: a quotation mark"),
        ("a.csv", "text,label\na,x\nb, and c,y\n", "line 3, has 3 cells"),
        ("a.csv", "text,label,label\na,x,y\n", "two columns"),
        ("a.csv", "text,votes_a,votes_b\na,1,2\nb,-1,2\n", "line 3"),
        (
            "a.csv",
            "text,label\n" + "".join(f"t{n},free text {n}\n" for n in range(40)),
            "free text or ids",
        ),
        ("a.csv", "id,text,label\n1,a,x\n,,y\n2,b,x\n,,x\n", "line 3, has a label with no item"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.csv", "", "no rows"),
        ("a.csv", "text,label\na,\n", "no judgement"),
        ("a.jsonl", '{"text": "a", "label": 1}\n{"text": "b", "lab', "line 2, is not valid JSON"),
        ("a.json", "[" * 100_000, "nested"),
        ("a.json", '[{"text": "a", "label": ' + "[" * 99 + "]" * 99 + "}]", "nested"),
        (
            "a.json",
            '[{"text": "a", "annotators": [1], "labels": [0, 0]}]',
            "2 labels and 1 annotators",
        ),
        ("a.xlsx", "PK\x03\x04 cut short", "damaged"),
        ("a.parquet", "PAR1 cut short", "damaged"),
    ],
    ids=range(22),
)
def test_what_cannot_be_read_safely_is_refused(tmp_path, name, content, message):
    assert message in refused("inspect", table(tmp_path, content, name))


@pytest.mark.parametrize("mark", [",", ", ", ";", "|", "#", "\n"])
@pytest.mark.parametrize("sets", [["a", "b", "ab"], ["a", "ab", "bc"], ["ab", "ba", "c"]])
def test_joined_labels_are_multi_label_data(mark, sets):
    with pytest.raises(WelError, match="multi-label"):
        read_annotations({"text": list("xyz"), "label": [mark.join(one) for one in sets]})


@pytest.mark.parametrize(
    "classes",
    [
        ["Yes, surely", "Yes, maybe", "No, surely", "No, maybe"],
        ["Yes", "Yes, somewhat", "No", "No, not at all"],
        ["positive", "positive, strong", "positive, weak", "negative, strong"],
        ["hate", "hate, but funny, really"],
        ["sport", "sport|tennis", "sport;golf", "sport,chess"],
        ["C", "C#", "issue", "issue #1"],
        ["0", "0,5", "1,0"],
    ],
)
def test_a_class_may_have_a_separator_in_its_name(classes):
    assert set(read_annotations({"text": classes, "label": classes}).classes) == set(classes)


@pytest.mark.parametrize("mark", ["#", "\n"])
def test_a_joined_label_need_not_occur_alone(mark):
    with pytest.raises(WelError, match="row 3, has several labels"):
        read_annotations({"text": list("xyz"), "label": ["pos", "neg", f"pos{mark}other"]})


def test_a_class_that_may_be_several_labels_is_noted():
    lines = account({"text": list("xy"), "label": ["pos", "pos|other"]})
    assert lines[-1] == 'read as one class each, and not as several labels: "pos|other"'


def test_several_marks_of_one_person_are_multi_label_data():
    rows = {"text": list("abc"), "rater": "x", "joy": [1, 1, 0], "fear": [0, 1, 1]}
    for options in ({}, {"counts": ["joy", "fear"]}):
        with pytest.raises(WelError, match="multi-label"):
            read_annotations(rows, **options)


@pytest.mark.parametrize(
    ("label", "kind"),
    [
        (lambda n: [[0, 4, "PER"]], "spans"),
        (lambda n: [[0, 4, "PER"], [5, 9, "LOC"]], "spans"),
        (lambda n: [{"start": 0, "end": 4, "label": "PER"}], "spans"),
        (lambda n: n % 50 / 49, "slider"),
        (lambda n: n * 7 % 101, "slider"),
        (lambda n: f"well, I think {n}", "free text"),
    ],
)
def test_answers_that_are_no_classes_are_named(label, kind):
    with pytest.raises(WelError, match=kind) as error:
        read_annotations([{"text": f"t{n}", "label": label(n)} for n in range(400)])
    assert "multi-label" not in str(error.value)


def test_many_numbered_classes_are_no_slider():
    rows = [{"text": f"t{n}", "label": n % 100} for n in range(400)]
    assert len(read_annotations(rows).classes) == 100


@pytest.mark.parametrize(
    ("classes", "flags"),
    [
        (range(0, 101, 10), []),
        (range(0, 101, 5), []),
        (range(101), ["--order", "numeric"]),
        ([n / 8 for n in range(41)], ["--order", "numeric"]),
        ([*range(0, 101, 2), "unsure"], ["--order", "none"]),
    ],
)
def test_a_scale_is_read_and_a_slider_names_the_flag_that_reads_it(tmp_path, classes, flags):
    rows = [{"text": f"t{n}", "label": classes[n % len(classes)]} for n in range(400)]
    names = [str(value).removesuffix(".0") for value in classes]
    assert followed(write(tmp_path / "a.csv", rows)) == (flags, (400, None, 400, names))


@pytest.mark.parametrize("option", ["annotator", "split", "group", "repeats", "encoding"])
def test_a_list_for_an_option_that_takes_one_name(option):
    with pytest.raises(WelError, match=f"{option} takes one name"):
        read_annotations({"text": ["a"], "label": [1]}, **{option: ["annotator"]})


def test_an_annotator_column_is_not_ignored_beside_several_labels():
    rows = {"text": ["a"], "rater": ["x"], "tone": [1], "topic": [2]}
    with pytest.raises(WelError, match="Pass one --label"):
        read_annotations(rows, annotator="rater", label=["tone", "topic"])


ARGILLA = {"text": "a", "q.responses": "[b'x', ...]", "q.responses.users": [1, 2]}
LE_WI_DI = {"text": "a", "annotation task": "", "annotations": "1", "annotators": "x"}


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (json.dumps([ARGILLA]), {}),
        (json.dumps({"1": LE_WI_DI | {"soft_label": 1.5}}), {}),
        (json.dumps({"1": LE_WI_DI | {"soft_label": "x"}}), {}),
        ("text,label,\\ud800\na,x,y\n", {"encoding": "unicode_escape"}),
    ],
)
def test_a_garbled_file_gives_a_result_or_a_message(tmp_path, content, options):
    try:
        outcome = read_annotations(table(tmp_path, content), **options).texts == [("a",)]
    except WelError as error:
        outcome = "data.csv" in str(error)
    assert outcome


def test_a_workbook_that_lists_no_sheet(tmp_path):
    whole = zipfile.ZipFile(write(tmp_path / "a.xlsx", [{"text": "a", "label": 1}]))
    with whole, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as damaged:
        for name in whole.namelist():
            damaged.writestr(name, whole.read(name).replace(b"<sheet ", b"<shet "))
    assert "damaged" in refused("inspect", tmp_path / "b.xlsx")


def test_a_parquet_file_whose_footer_is_damaged(tmp_path):
    path = write(tmp_path / "a.parquet", [{"text": "a", "labels": ["x", "x"]}])
    whole, messages = path.read_bytes(), []
    # A 2 marks a column as optional. Arrow's own account of such a column aborts the process.
    for place in (n for n, byte in enumerate(whole) if byte == 2):
        path.write_bytes(whole[:place] + b"\0" + whole[place + 1 :])
        try:
            read_annotations(path)
        except WelError as error:
            messages.append(str(error))
    assert any("damaged" in message for message in messages)


def test_an_item_in_two_splits_is_refused_only_where_the_split_is_used(tmp_path):
    path = table(tmp_path, "text,label,split\na,x,train\na,y,dev\n")
    assert "another split" in refused("run", "--data", path, "--workdir", tmp_path / "run")
    assert followed(path) == ([], (1, None, 2, ["x", "y"]))
