"""No vote is lost as another's copy or counted twice, and no marker of a gap is data."""

import json
import re
import shlex

import krippendorff
import numpy as np
import pandas as pd
import pytest
from conftest import refused, wel
from samples import followed, inspected, table, write

from wel_jax import read_annotations
from wel_jax.annotators.agreement import krippendorff_alpha

TEXTS = [f"The bus on line {number} was late" for number in range(12)]
VOTES = pd.DataFrame(
    np.random.default_rng(1).choice(["no", "yes"], (12, 4)), columns=["Ann", "Bo", "Cy", "Di"]
)
ITEMS = pd.DataFrame({"id": range(12), "text": TEXTS})
CLASSES = ["no", "yes"]


def alpha_of(*people):
    matrix = (VOTES[list(people)] == "yes").to_numpy(float).T
    return krippendorff.alpha(matrix, level_of_measurement="nominal")


def readings_offered(*arguments):
    """What each set of flags in a refusal gives. Every one of them must be accepted."""
    offers = re.findall(r"[Pp]ass (--.*?)(?:\.\s|, or)", refused("inspect", *arguments))
    return [inspected(*arguments, *shlex.split(offer))[:3] for offer in offers]


def label_studio(path, labels, user, day=1, updated=1):
    tasks = []
    for number, (text, label) in enumerate(zip(TEXTS, labels), 1):
        annotation = {
            "id": number,
            "completed_by": user,
            "created_at": f"2024-03-0{day}T10:00:00Z",
            "updated_at": f"2024-04-0{updated}T10:00:00Z",
            "result": [{"from_name": "tone", "value": {"choices": [label]}}],
        }
        tasks.append({"id": number, "data": {"text": text}, "annotations": [annotation]})
    path.write_text(json.dumps(tasks))
    return path


def test_two_panels_on_the_same_items(tmp_path):
    first = write(tmp_path / "a.csv", ITEMS.assign(label_ann=VOTES.Ann, label_bo=VOTES.Bo))
    second = write(tmp_path / "b.csv", ITEMS.assign(label_cy=VOTES.Cy, label_di=VOTES.Di))
    data = read_annotations([first, second], label="label_*")
    assert krippendorff_alpha(data) == pytest.approx(alpha_of("Ann", "Bo", "Cy", "Di"))


def test_two_panels_that_number_their_people_alike_are_asked_about(tmp_path):
    first = write(tmp_path / "a.csv", ITEMS.assign(rater_1=VOTES.Ann, rater_2=VOTES.Bo))
    second = write(tmp_path / "b.csv", ITEMS.assign(rater_1=VOTES.Cy, rater_2=VOTES.Di))
    per_file, shared = readings_offered(first, second)
    assert per_file == (12, 4, 48)
    assert shared[:2] == (12, 2)


@pytest.mark.parametrize("second_labels", [VOTES.Bo, VOTES.Ann], ids=["differing", "agreeing"])
def test_two_installs_of_label_studio_are_two_people(tmp_path, second_labels):
    first = label_studio(tmp_path / "ann.json", VOTES.Ann, user=1)
    second = label_studio(tmp_path / "bo.json", second_labels, user=1, day=2)
    assert followed(first, second)[1] == (12, 2, 24, CLASSES)


def test_a_later_export_replaces_the_annotations_that_were_edited(tmp_path):
    earlier = label_studio(tmp_path / "may.json", VOTES.Ann, user=1)
    later = label_studio(tmp_path / "june.json", VOTES.Bo, user=1, updated=2)
    data = read_annotations([later, earlier])
    assert data.votes[:, 1].tolist() == (VOTES.Bo == "yes").tolist()


def test_a_user_who_is_a_number_in_one_export_and_an_address_in_another_is_one(tmp_path):
    plain = label_studio(tmp_path / "a.json", VOTES.Ann, user=7)
    expanded = label_studio(tmp_path / "b.json", VOTES.Ann, user={"id": 7, "email": "a@b.org"})
    assert inspected(plain, expanded) == (12, 1, 12, CLASSES)


def test_label_studios_flat_export_lists_the_newest_annotation_first(tmp_path):
    rows = [
        "id,text,annotator,annotation_id,lead_time,created_at,tone",
        "1,a,7,2,3.5,2024-03-02T10:00:00Z,yes",
        "1,a,7,1,3.5,2024-03-01T10:00:00Z,no",
        "2,b,7,3,3.5,2024-03-01T10:00:00Z,no",
        "3,c,,,,,",
    ]
    data = read_annotations(table(tmp_path, "\n".join(rows)), repeats="last")
    assert data.votes.tolist() == [[0, 1], [1, 0]]


def test_an_old_label_that_everyones_file_has_is_not_their_vote(tmp_path):
    people = ["Ann", "Bo", "Cy"]
    files = [
        write(tmp_path / f"{name}.csv", ITEMS.assign(label=VOTES.Di, **{name: VOTES[name]}))
        for name in people
    ]
    assert followed(*files)[1] == (12, 3, 36, CLASSES)
    data = read_annotations(files, label=people)
    assert krippendorff_alpha(data) == pytest.approx(alpha_of(*people))


def test_a_label_beside_peoples_columns_does_not_hide_them(tmp_path):
    path = write(tmp_path / "a.csv", ITEMS.join(VOTES).assign(label=VOTES.Ann))
    assert readings_offered(path) == [(12, 4, 48), (12, None, 12)]


def test_an_items_columns_on_a_row_for_each_run_count_once(tmp_path):
    item_columns = ITEMS.assign(rater_1=VOTES.Ann, rater_2=VOTES.Bo)
    runs = pd.concat([item_columns.assign(run=run) for run in range(3)])
    assert inspected(write(tmp_path / "a.csv", runs)) == (12, 2, 24, CLASSES)


def test_files_whose_keys_and_labels_have_other_names_join(tmp_path):
    people = ITEMS.rename(columns={"id": "idx"}).assign(rater_1=VOTES.Ann, rater_2=VOTES.Bo)
    further = pd.DataFrame({"key": range(12), "result": VOTES.Cy})[::-1]
    files = [
        write(tmp_path / "a.json", people.to_dict("records")),
        write(tmp_path / "b.csv", further),
    ]
    data = read_annotations(files, item=["idx", "key"], label=["rater_*", "result"])
    assert krippendorff_alpha(data) == pytest.approx(alpha_of("Ann", "Bo", "Cy"))


def test_a_label_that_a_long_table_repeats_for_each_item_is_one_more_annotators():
    long = pd.concat(
        ITEMS.assign(rater=name, label=VOTES[name], second_opinion=VOTES.Di)
        for name in ["Ann", "Bo", "Cy"]
    )
    data = read_annotations(long, label=["label", "second_opinion"])
    assert krippendorff_alpha(data) == pytest.approx(alpha_of("Ann", "Bo", "Cy", "Di"))


@pytest.mark.parametrize("index", [TEXTS, range(12), [f"q{number}" for number in range(12)]])
@pytest.mark.parametrize("orient", ["columns", "index"])
def test_labels_under_two_levels_of_keys(tmp_path, index, orient):
    VOTES.set_axis(index).to_json(tmp_path / "a.json", orient=orient)
    assert followed(tmp_path / "a.json")[1] == (12, 4, 48, CLASSES)


def test_trailing_commas_are_read_and_a_cut_file_is_not(tmp_path):
    content = '[{"text": "a, ]", "label": "no",}, {"text": "b", "label": "yes"},]'
    assert read_annotations(table(tmp_path, content, "a.json")).texts == [("a, ]",), ("b",)]
    assert "not valid JSON" in refused("inspect", table(tmp_path, content[:-9], "b.json"))


def test_only_training_asks_for_texts_and_a_split(tmp_path):
    rows = VOTES.add_prefix("rater_").assign(id=range(12), split="DEV_EN")
    path = write(tmp_path / "a.csv", rows)
    assert inspected(path) == (12, 4, 48, CLASSES)
    wel("consensus", path, "--workdir", tmp_path / "labels")
    assert "--text" in refused("run", "--data", path, "--workdir", tmp_path / "run")
    path = write(tmp_path / "b.csv", rows.assign(text=TEXTS))
    assert "--split none" in refused("run", "--data", path, "--workdir", tmp_path / "run")


@pytest.mark.parametrize("marker", ["NA", "NULL", "#N/A", "<NA>"])
def test_a_missing_id_pools_no_items(tmp_path, marker):
    long = pd.concat(ITEMS.assign(rater=name, label=VOTES[name]) for name in ["Ann", "Bo"])
    long["id"] = [marker if number < 3 else number for number in long["id"]]
    path = write(tmp_path / "a.csv", long)
    assert "--item text" in refused("inspect", path)
    assert inspected(path, "--item=text") == (12, 2, 24, CLASSES)
    assert followed(write(tmp_path / "b.csv", long.drop(columns="text")))[1] == (9, 2, 18, CLASSES)


@pytest.mark.parametrize("marker", ["<no annotation>", "NA", "#N/A"])
def test_a_missing_label_is_no_class(tmp_path, marker):
    rows = ITEMS.assign(rater_1=VOTES.Ann, rater_2=[marker, marker, *VOTES.Bo[2:]])
    assert inspected(write(tmp_path / "a.csv", rows)) == (12, 2, 22, CLASSES)


def test_a_label_that_may_be_missing_or_a_class_is_asked_about(tmp_path):
    path = table(tmp_path, "text,label\na,NA\na,yes\nb,no\n")
    assert readings_offered(path) == [(2, None, 2), (2, None, 3)]


@pytest.mark.parametrize("keys", [TEXTS, [f"t{number}" for number in range(12)]])
def test_a_file_for_each_person_that_maps_items_to_labels(tmp_path, keys):
    files = [
        table(tmp_path, json.dumps(dict(zip(keys, VOTES[name]))), f"{name}.json") for name in VOTES
    ]
    assert inspected(*files) == (12, 4, 48, CLASSES)


def test_records_under_two_levels_of_keys_or_in_two_wrappers(tmp_path):
    keyed = {
        name: {text: {"label": label, "seconds": 3} for text, label in zip(TEXTS, VOTES[name])}
        for name in VOTES
    }
    assert inspected(table(tmp_path, json.dumps(keyed), "a.json")) == (12, 4, 48, CLASSES)
    records = ITEMS.assign(label=VOTES.Ann).to_dict("records")
    wrapped = {"status": "ok", "result": {"count": 12, "records": records}}
    assert inspected(table(tmp_path, json.dumps(wrapped), "b.json")) == (12, None, 12, CLASSES)


def test_raters_who_use_more_of_a_scale_than_their_mean_are_all_offered(tmp_path):
    ratings = pd.DataFrame(
        {"Ann": [1, 5, 1, 4] * 3, "Bo": [3, 3, 5, 2] * 3, "Cy": [2, 4, 3, 1] * 3}
    )
    ratings = ratings.assign(Ann=[2, 3, *ratings.Ann[2:]], Bo=[4, *ratings.Bo[1:]])
    path = write(tmp_path / "a.csv", ITEMS.join(ratings).assign(label=[2, 4, 3, 2] * 3))
    assert readings_offered(path)[0] == (12, 3, 36)


@pytest.mark.parametrize("spelling", [{}, {"no": "negative", "yes": "positive"}])
def test_each_persons_new_answers_beside_an_old_label(tmp_path, spelling):
    files = [
        write(
            tmp_path / f"{name}.csv",
            ITEMS.assign(label=VOTES.Di, my_answer=VOTES[name].replace(spelling)),
        )
        for name in ["Ann", "Bo", "Cy"]
    ]
    flags, counts = followed(*files)
    assert (flags[-2:], counts[:3]) == (["--label", "my_answer"], (12, 3, 36))


def test_unnamed_votes_beside_a_label_for_each_item_are_all_kept():
    long = pd.concat(ITEMS.assign(label=VOTES[name], second=VOTES.Di) for name in ["Ann", "Bo"])
    data = read_annotations(long, label=["label", "second"])
    assert data.votes[:, 1].tolist() == (VOTES[["Ann", "Bo", "Di"]] == "yes").sum(axis=1).tolist()


def test_a_key_that_is_named_like_a_text_or_beside_a_databases_own(tmp_path):
    texts = write(tmp_path / "texts.csv", ITEMS.rename(columns={"id": "_id"}))
    votes = VOTES.add_prefix("rater_").assign(post=range(12))
    by_post = write(tmp_path / "a.csv", votes)
    assert inspected(texts, by_post, "--item=_id", "--item=post") == (12, 4, 48, CLASSES)
    votes = votes.rename(columns={"post": "text_id"}).assign(_id=range(100, 112))
    assert inspected(texts, write(tmp_path / "b.csv", votes)) == (12, 4, 48, CLASSES)


def test_missing_texts_pool_no_items():
    rows = {"text": ["NA", "NA", "Hi"], "rater": ["ann"] * 3, "label": ["no", "yes", "no"]}
    assert read_annotations(rows).texts == [("Hi",)]
