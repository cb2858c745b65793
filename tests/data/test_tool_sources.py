"""The less usual forms that each tool's own exporter or documentation shows it to write."""

import json

import pytest
from conftest import refused
from samples import account, as_csv, inspected, table, triples, write

from wel_jax import read_annotations
from wel_jax.data.read import read

AWKWARD_CLASSES = ["0", "False", "no", "None", "off"]


def votes(source, **options):
    """List the text, annotator and label of each vote. A vote that counts twice is there twice."""
    counts = triples(read_annotations(source, **options))
    listed = []
    for ((text,), who, label), count in counts.items():
        listed += [(text, who, label)] * round(count)
    return sorted(listed)


def label_sets(source, **options):
    """Map each text and annotator to the classes that they ticked."""
    data = read_annotations(source, multi_label=True, **options)
    sets = {}
    for item, who, marks in zip(data.item, data.annotator, data.label):
        classes = [name for name, mark in zip(data.classes, marks) if mark]
        sets[data.texts[item][0], data.annotators[who]] = classes
    return sets


def checks(path, **options):
    return read(path, (), (), options).checks


# Potato

TEXT = "The kettle sang."
POTATO_LAYOUTS = ["1.csv", "1.jsonl", "2.csv", "2.jsonl"]


def potato(tmp_path, layout, answers_by_user, **bookkeeping):
    """Write everyone's answers on one text, and return the files that are needed to read it."""
    rows = []
    for user, answers in answers_by_user.items():
        separator = ":::" if layout == "1.csv" else "."
        flat = {}
        for question, fields in answers.items():
            flat |= {f"{question}{separator}{field}": value for field, value in fields.items()}
        ids = {"instance_id": "t1", "user_id": user, **bookkeeping.get(user, {})}
        row_by_layout = {
            "1.csv": {"user": user, "instance_id": "t1", "displayed_text": TEXT, **flat},
            "1.jsonl": {**ids, "displayed_text": TEXT, "label_annotations": answers},
            "2.csv": ids | flat,
            "2.jsonl": {**ids, "labels": answers, "spans": {}, "links": {}},
        }
        rows.append(row_by_layout[layout])
    files = [write(tmp_path / f"version{layout}", rows)]
    if layout.startswith("2"):
        files.append(table(tmp_path, f"id,text\nt1,{TEXT}\n"))
    return files


def test_potatos_case_with_a_class_named_false(shared):
    path = shared / "cases" / "potato_true_false.csv"
    assert inspected(path) == (12, 3, 36, ["False", "True", "Unsure"])


@pytest.mark.parametrize("layout", POTATO_LAYOUTS)
@pytest.mark.parametrize("name", [*AWKWARD_CLASSES, "number", "slider", "scale_up", "0.5"])
def test_potatos_button_of_any_name_is_a_vote(tmp_path, layout, name):
    answers = {"x": {"tone": {name: name}}, "y": {"tone": {"ok": "ok"}}}
    assert votes(potato(tmp_path, layout, answers)) == [(TEXT, "x", name), (TEXT, "y", "ok")]


@pytest.mark.parametrize("layout", POTATO_LAYOUTS)
@pytest.mark.parametrize("question", ["tone", "label", "rating"])
@pytest.mark.parametrize("mark", ["on", "true", "0", "r", "{question}:::rude"])
def test_potatos_class_is_the_buttons_name(tmp_path, layout, question, mark):
    mark = mark.format(question=question)
    answers = {"x": {question: {"rude": mark}}, "y": {question: {"ok": "1"}}}
    assert votes(potato(tmp_path, layout, answers)) == [(TEXT, "x", "rude"), (TEXT, "y", "ok")]


@pytest.mark.parametrize("layout", POTATO_LAYOUTS)
def test_potatos_likert_point_is_not_its_key(tmp_path, layout):
    prefix = "scale_" if layout.startswith("1") else ""
    answers = {"x": {"q": {f"{prefix}10": "0"}}, "y": {"q": {f"{prefix}2": "2"}}}
    assert votes(potato(tmp_path, layout, answers)) == [(TEXT, "x", "10"), (TEXT, "y", "2")]


@pytest.mark.parametrize("layout", POTATO_LAYOUTS)
def test_potatos_boxes_beside_free_words(tmp_path, layout):
    answers = {
        "x": {"q": {"rude": "on", "spam": "on", "free_response": "and loud"}},
        "y": {"q": {"rude": "false", "spam": "on"}},
    }
    assert label_sets(potato(tmp_path, layout, answers)) == {
        (TEXT, "x"): ["rude", "spam"],
        (TEXT, "y"): ["spam"],
    }


@pytest.mark.parametrize("layout", POTATO_LAYOUTS)
@pytest.mark.parametrize("field", ["select-one", "number"])
@pytest.mark.parametrize("values", [("0", "3"), ("3", "3"), ("False", "True")])
def test_potatos_menu_and_number(tmp_path, layout, field, values):
    answers = {"x": {"q": {field: values[0]}}, "y": {"q": {field: values[1]}}}
    files = potato(tmp_path, layout, answers)
    assert votes(files, label="q") == [(TEXT, "x", values[0]), (TEXT, "y", values[1])]


@pytest.mark.parametrize("layout", POTATO_LAYOUTS)
def test_potatos_rating_table_asks_a_question_per_row(tmp_path, layout):
    answers = {"x": {"q": {"wit": "low", "tact": "low"}}, "y": {"q": {"wit": "top", "tact": "low"}}}
    files = potato(tmp_path, layout, answers)
    assert "q.wit, q.tact" in refused("inspect", *files)
    assert votes(files, label="q.wit") == [(TEXT, "x", "low"), (TEXT, "y", "top")]


@pytest.mark.parametrize("layout", POTATO_LAYOUTS)
def test_potatos_slider_is_no_class(tmp_path, layout):
    slider = {"slider": {"heat": "40"}} if layout.startswith("1") else {"heat": {"slider": "40"}}
    answers = {"x": slider | {"q": {"ok": "ok"}}, "y": slider | {"q": {"rude": "rude"}}}
    files = potato(tmp_path, layout, answers)
    assert votes(files) == [(TEXT, "x", "ok"), (TEXT, "y", "rude")]
    assert "a slider's values" in refused("inspect", *files, "--label=heat")


@pytest.mark.parametrize("layout", ["2.csv", "2.jsonl"])
def test_potatos_machines_are_named(tmp_path, layout):
    origins = {}
    for user, kind in [("x", "human"), ("bot", "llm")]:
        origins[user] = {"annotator_origin": kind if layout == "2.csv" else {"kind": kind}}
    answers = {"x": {"q": {"ok": "ok"}}, "bot": {"q": {"rude": "rude"}}}
    files = potato(tmp_path, layout, answers, **origins)
    assert votes(files) == [(TEXT, "bot", "rude"), (TEXT, "x", "ok")]
    assert "annotators that are machines (see --exclude): bot" in account(files)


def test_potatos_final_answer_and_room(tmp_path):
    rows = "instance_id,user_id,q.ok,q.rude,q,q._room_id\nt1,x,ok,rude,rude,\nt1,y,ok,,,r7\n"
    files = [table(tmp_path, rows, "votes.csv"), table(tmp_path, f"id,text\nt1,{TEXT}\n")]
    assert votes(files) == [(TEXT, "x", "rude"), (TEXT, "y", "ok")]


def test_a_plain_table_with_potatos_ids_stays_plain(tmp_path):
    rows = "instance_id,user_id,review,label,meta.day\nt1,x,a,ok,1\nt1,y,a,rude,1\n"
    assert votes(table(tmp_path, rows)) == [("a", "x", "ok"), ("a", "y", "rude")]


# Prodigy


def prodigy(text, answer, **more):
    return {"text": text, "_input_hash": ord(text), "answer": answer, **more}


@pytest.mark.parametrize("option", [*AWKWARD_CLASSES, 0, False])
def test_prodigys_option_of_any_name_in_a_flagged_task(option):
    tasks = [prodigy("a", "accept", accept=[option], _session_id="set-x", flagged=True)]
    assert votes(tasks) == [("a", "set-x", str(option))]


def test_prodigys_session_is_the_annotator_that_other_rows_give_it():
    tasks = [
        prodigy("a", "accept", _session_id="set-x"),
        prodigy("b", "reject", _session_id="set-x", _annotator_id="x"),
    ]
    assert votes(tasks) == [("a", "x", "accept"), ("b", "x", "reject")]


def test_prodigys_shared_session_is_given_to_no_one():
    tasks = [
        prodigy("a", "accept", _session_id="desk"),
        prodigy("b", "accept", _session_id="desk", _annotator_id="x"),
        prodigy("b", "reject", _session_id="desk", _annotator_id="y"),
    ]
    assert votes(tasks)[0] == ("a", "desk", "accept")


@pytest.mark.parametrize(
    "sessions", [("may-x", "june-x"), ("2031-05-02_09-00-00", "2031-05-03_08-30-00")]
)
def test_prodigys_sessions_are_one_person_only_on_request(sessions):
    tasks = [prodigy(text, "accept", _session_id=name) for text, name in zip("ab", sessions)]
    assert len(read_annotations(tasks).annotators) == 2
    assert any("pass --annotator _person" in line for line in account(tasks))
    assert len(read_annotations(tasks, annotator="_person").annotators) == 1


def test_prodigys_equal_votes_without_a_name_are_different_peoples():
    tasks = [prodigy("a", "accept", _task_hash=5, _session_id=None)] * 2
    assert read_annotations(tasks).votes.tolist() == [[2]]


def reviewed(reviewer, time, *versions):
    ids = {"_annotator_id": reviewer, "_session_id": reviewer, "_timestamp": time}
    return prodigy("a", "accept", versions=versions, **ids)


def test_prodigys_reviewer_gets_no_one_elses_vote():
    task = reviewed(
        "chief",
        9,
        {"answer": "reject", "_session_id": None},
        {"answer": "accept", "_session_id": "s-x", "_annotator_id": "x", "sessions": ["s-x", "y"]},
    )
    people = [who for _, who, _ in votes([task])]
    assert len(people) == 3
    assert {"x", "y"} < set(people)
    assert "chief" not in people


def test_prodigys_versions_count_once_however_often_they_are_reviewed(tmp_path):
    originals = [
        prodigy("a", "accept", _session_id="x", _timestamp=1),
        prodigy("a", "reject", _session_id="y", _timestamp=2),
    ]
    versions = [task | {"sessions": [task["_session_id"]]} for task in originals]
    reviews = [reviewed("chief", 8, *versions), reviewed("deputy", 9, *versions)]
    files = [write(tmp_path / "review.jsonl", reviews), write(tmp_path / "raw.jsonl", originals)]
    assert inspected(files[0])[:3] == inspected(*files)[:3] == (1, 2, 2)


# doccano


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize("version", ["1.6", "1.8"])
def test_doccanos_metadata_is_about_the_text(tmp_path, suffix, version):
    def export(who, *label_lists):
        rows = []
        for number, labels in enumerate(label_lists):
            text = "abc"[number]
            metadata = {"user": f"author{number}", "status": "draft"}
            label = "#".join(labels) if suffix == "csv" else labels
            comments = "" if suffix == "csv" else []
            old_row = {"id": number, "data": text, "label": label, **metadata}
            new_row = {"id": number, "text": text, **metadata, "label": label, "Comments": comments}
            rows.append(old_row if version == "1.6" else new_row)
        return write(tmp_path / f"{who}.{suffix}", rows)

    files = [export("x", ["None"], ["0"], []), export("y", ["None"], [], [])]
    assert votes(files) == [("a", "x", "None"), ("a", "y", "None"), ("b", "x", "0")]
    assert label_sets(files) == {("a", "x"): ["None"], ("a", "y"): ["None"], ("b", "x"): ["0"]}


@pytest.mark.parametrize(("person", "ids"), [("annotator", "12"), ("user", "11")])
def test_a_sheet_with_comments_is_not_doccanos(tmp_path, person, ids):
    rows = f"id,text,{person},label,Comments\n{ids[0]},a,x,ok,\n{ids[1]},a,y,rude,hm\n"
    assert votes(table(tmp_path, rows)) == [("a", "x", "ok"), ("a", "y", "rude")]


# Toloka


def toloka(tmp_path, *rows):
    head = ["INPUT:text", "OUTPUT:q", "GOLDEN:q", "HINT:text"]
    head += ["ASSIGNMENT:worker_id", "ASSIGNMENT:status"]
    return table(tmp_path, as_csv([head, *rows], delimiter="\t"), "pool.tsv")


@pytest.mark.parametrize("status", ["ACTIVE", "SKIPPED", "EXPIRED"])
def test_tolokas_unsubmitted_page_is_no_answer(tmp_path, status):
    path = toloka(
        tmp_path,
        ["a", "ok", "", "", "x", "SUBMITTED"],
        ["a", "", "", "", "y", status],
        ["b", "", "ok", "", "y", status],
    )
    assert label_sets(path) == {("a", "x"): ["ok"]}
    assert checks(path) == {}
    assert f"{status.lower()} assignments, left out: 2" in account(path)


def test_tolokas_training_is_not_audited(tmp_path):
    path = toloka(
        tmp_path,
        ["a", "0", "", "", "x", "APPROVED"],
        ["b", "0", "0", "", "x", "APPROVED"],
        ["c", "0", "1", "Read it again.", "x", "APPROVED"],
    )
    assert votes(path) == [("a", "x", "0")]
    assert checks(path) == {"x": (1, 1)}
    assert "training tasks, left out: 1" in account(path)


def test_tolokas_unticked_box_is_false(tmp_path):
    path = toloka(
        tmp_path,
        ["a", "true", "", "", "x", "APPROVED"],
        ["a", "", "", "", "y", "APPROVED"],
        ["b", "", "false", "", "y", "APPROVED"],
    )
    assert votes(path) == [("a", "x", "true"), ("a", "y", "false")]
    assert checks(path) == {"y": (1, 1)}


def test_tolokas_other_answer_to_one_text_is_no_copy(tmp_path):
    rows = [["a", label, "", "", "x", "APPROVED"] for label in ("ok", "rude", "ok")]
    assert inspected(toloka(tmp_path, *rows)) == (1, 1, 2, ["ok", "rude"])


# Mechanical Turk


def batch(tmp_path, **cells_by_worker):
    rows = []
    for worker, cells in cells_by_worker.items():
        ids = {"HITId": "h1", "WorkerId": worker, "AssignmentStatus": "Approved"}
        rows.append(ids | {"Input.text": "a"} | cells)
    return write(tmp_path / "batch.csv", rows)


def test_mechanical_turks_plain_checkboxes(tmp_path):
    path = batch(tmp_path, x={"Answer.rude": "on"}, y={"Answer.spam": "on"})
    assert votes(path, label="rude") == [("a", "x", "true"), ("a", "y", "false")]
    assert label_sets(path, label=["rude", "spam"]) == {("a", "x"): ["rude"], ("a", "y"): ["spam"]}


def test_mechanical_turks_classifiers_of_true_and_false(tmp_path):
    path = batch(
        tmp_path,
        x={"Answer.sound.label": "False", "Answer.kind.label": "True"},
        y={"Answer.sound.label": "True", "Answer.kind.label": "False"},
    )
    assert "Answer.sound.label, Answer.kind.label" in refused("inspect", path)
    assert votes(path, label="sound.label") == [("a", "x", "False"), ("a", "y", "True")]


@pytest.mark.parametrize("name", AWKWARD_CLASSES)
def test_mechanical_turks_option_of_any_name(tmp_path, name):
    form = [{"q": {name: True, "ok": False}}]
    assert votes(batch(tmp_path, x={"Answer.taskAnswers": json.dumps(form)})) == [("a", "x", name)]


def test_mechanical_turks_lone_boxes_do_not_replace_a_question(tmp_path):
    cells = {"Answer.choice.ok": True, "Answer.choice.rude": False}
    cells |= {"Answer.hard.on": True, "Answer.garbled.on": False}
    assert votes(batch(tmp_path, x=cells), label="choice") == [("a", "x", "ok")]


def test_mechanical_turks_batch_about_an_earlier_batch(tmp_path):
    earlier = {"Input.HITId": "h0", "Input.WorkerId": "w0", "Input.AssignmentStatus": "Rejected"}
    assert votes(batch(tmp_path, x=earlier | {"Answer.q": "ok"})) == [("a", "x", "ok")]


# Appen

APPEN_HEAD = ["_unit_id", "_golden", "_missed", "_worker_id", "q", "q_gold", "text"]


def test_appens_checkboxes(tmp_path):
    rows = [
        [1, "false", "", "x", "rude\nspam", "", "a"],
        [1, "false", "", "y", "None", "", "a"],
        [1, "false", "", "z", "spam", "", "a"],
        [2, "true", "", "x", "spam\nrude", "rude\nspam", "b"],
        [2, "true", "true", "y", "None", "rude\nspam", "b"],
        [2, "true", "true", "z", "spam", "rude\nspam", "b"],
    ]
    path = table(tmp_path, as_csv([APPEN_HEAD, *rows]))
    assert "--multi-label" in refused("inspect", path)
    assert label_sets(path) == {
        ("a", "x"): ["rude", "spam"],
        ("a", "y"): ["None"],
        ("a", "z"): ["spam"],
    }
    assert checks(path, multi_label=True) == {"x": (1, 1), "y": (0, 1), "z": (0, 1)}


def test_appens_miss_on_another_question_is_not_held_against_this_one(tmp_path):
    rows = [
        [*APPEN_HEAD, "topic", "topic_gold"],
        [1, "false", "", "x", "ok", "", "a", "food", ""],
        [2, "true", "true", "x", "ok", "ok", "b", "food", "sport"],
    ]
    path = table(tmp_path, as_csv(rows))
    assert checks(path, label="q") == {"x": (1, 1)}
    assert checks(path, label="topic") == {"x": (0, 1)}


def test_appens_aggregated_report_says_what_it_lacks(tmp_path):
    head = "_unit_id,_golden,_unit_state,_trusted_judgments,q,q:confidence,q_gold,text\n"
    path = table(tmp_path, head + "1,false,finalized,3,no,0.6,,a\n2,true,golden,40,ok,1,ok,b\n")
    assert votes(path) == [("a", None, "no")]
    assert any("the full report" in line for line in account(path))


# Argilla


def argilla_record(text, responses, status="completed"):
    record = {"id": text, "fields": {"text": text}, "responses": responses}
    return record | {"status": status, "_server_id": f"server {text}"}


@pytest.mark.parametrize("value", [*AWKWARD_CLASSES, 0])
def test_argillas_value_of_any_name_in_a_pending_record(value):
    nested = argilla_record("a", {"q": [{"value": value, "user_id": "x"}]}, status="pending")
    flat = {"text": "a", "status": "pending", "_server_id": "s", "q.responses": [value]}
    flat |= {"q.responses.users": ["x"], "q.responses.status": ["submitted"]}
    assert votes([nested]) == votes([flat]) == [("a", "x", str(value))]
    assert any("no response has a status" in line for line in account([nested]))
    assert not any("no response has a status" in line for line in account([flat]))


def test_argillas_first_response_may_come_late():
    records = [argilla_record(f"t{number}", {}, status="pending") for number in range(5001)]
    records.append(argilla_record("a", {"q": [{"value": "ok", "user_id": "x"}]}))
    assert votes(records, label="q") == [("a", "x", "ok")]


def test_argillas_empty_lists_are_no_ones_response():
    records = [
        {"text": "a", "q": {"value": [["ok"]], "user_id": ["x"], "status": ["submitted"]}},
        {"text": "b", "q": {"value": [], "user_id": [], "status": []}},
    ]
    assert label_sets(records) == {("a", "x"): ["ok"]}


# Qualtrics


def qualtrics(tmp_path, rows, spell=json.dumps, **more_ids):
    import_ids = {"Status": "status", "Finished": "finished", "text": "text", "tone": "QID1"}
    import_ids |= more_ids
    head = [
        ["ResponseId", *import_ids],
        ["Response ID", *import_ids],
        [spell({"ImportId": name}) for name in ["_recordId", *import_ids.values()]],
    ]
    body = [[f"R_{number}", *row] for number, row in enumerate(rows)]
    return table(tmp_path, as_csv(head + body))


@pytest.mark.parametrize(
    "status", ["9", "Survey Preview Spam", "40", "EX Spam", "256", "Synthetic"]
)
def test_qualtrics_keeps_only_participants(tmp_path, status):
    rows = [[real, "1", "a", "0"] for real in ("0", "4", "16", "32", "Offline")]
    rows += [[status, "1", "a", "1"], ["0", "0", "a", "1"]]
    assert votes(qualtrics(tmp_path, rows)) == [("a", None, "0")] * 5


def test_qualtrics_legacy_header_is_no_response(tmp_path):
    path = qualtrics(tmp_path, [["0", "1", "a", "False"]], spell=repr)
    assert votes(path) == [("a", None, "False")]


def test_qualtrics_unanswered_question_is_no_class(tmp_path):
    path = qualtrics(tmp_path, [["0", "1", "a", "2"], ["0", "1", "a", "-99"]])
    assert votes(path) == [("a", None, "2")]
    assert "-99, read as unanswered: 1" in account(path)


def test_qualtrics_order_timing_and_own_status_are_passed_over(tmp_path):
    more_ids = {"Q1_DO": "QID1_DO", "Q2_Click Count": "QID2_CLICK_COUNT", "status": "own"}
    path = qualtrics(tmp_path, [["0", "1", "a", "ok", "2|1", "3", "1"]], **more_ids)
    assert votes(path) == [("a", None, "ok")]
