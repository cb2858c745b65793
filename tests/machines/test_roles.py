"""A machine's labels are read in every layout, and never count as a person's."""

import json

import krippendorff
import numpy as np
import pandas as pd
import pytest
from conftest import refused, wel

from wel_jax import WelError, read_annotations
from wel_jax.data.machine_classes import answers_of

RANDOM = np.random.default_rng(0)
ITEMS = pd.DataFrame({"id": range(12), "text": [f"The bus {n} was late" for n in range(12)]})
PEOPLE = pd.DataFrame(RANDOM.choice(["no", "yes"], (9, 3)), columns=["ann", "bo", "cy"])
SAID = ["yes", "no", "I cannot say", "Yes."] * 3
SURE = np.linspace(0.45, 1, 12).round(2)
BY_PEOPLE = pd.concat(ITEMS[:9].assign(annotator=name, label=PEOPLE[name]) for name in PEOPLE)
WIDE = ITEMS.join(PEOPLE.add_prefix("rater_"))

LAYOUTS = {
    "an annotator": [pd.concat([BY_PEOPLE, ITEMS.assign(annotator="gpt", label=SAID, sure=SURE)])],
    "a column of a wide table": [WIDE.assign(gpt=SAID, sure=SURE)],
    "a column of a long table": [ITEMS.assign(gpt=SAID, sure=SURE).merge(BY_PEOPLE, how="left")],
    "a column in another file": [BY_PEOPLE, ITEMS.assign(gpt=SAID, sure=SURE * 100)],
    "a file of its name": [WIDE, ITEMS.assign(label=SAID, sure=SURE)],
    "a file with no texts": [
        pd.concat([BY_PEOPLE, ITEMS[9:]]),
        ITEMS[["id"]].assign(gpt=SAID, sure=[f"{share:.0%}" for share in SURE]),
    ],
    "a file with no ids": [BY_PEOPLE, ITEMS[["text"]].assign(gpt=SAID, sure=SURE)],
    "the file of texts": [BY_PEOPLE.drop(columns="text"), ITEMS.assign(gpt=SAID, sure=SURE)],
}


def saved(tmp_path, layout):
    paths = [tmp_path / name for name in ("people.csv", "gpt.csv")]
    for path, frame in zip(paths, LAYOUTS[layout]):
        frame.to_csv(path, index=False)
    return paths[: len(LAYOUTS[layout])]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_machine_gives_no_vote_no_class_and_no_item(tmp_path, layout):
    files = saved(tmp_path, layout)
    data = read_annotations(files, machine="gpt", confidence={"gpt": "sure"})
    assert data.classes == ("no", "yes")
    assert data.votes[:, 1].tolist() == (PEOPLE == "yes").sum(axis=1).tolist()
    everything = data.with_machine_only_items()
    assert [text for (text,) in everything.texts] == ITEMS["text"].tolist()
    assert answers_of(everything.machines, data.task).ravel().tolist() == [1, 0, -2, 1] * 3
    np.testing.assert_allclose(everything.machines.confidence[:, 0], SURE, atol=1e-6)

    facts = json.loads(wel("inspect", *files, "--machine=gpt", "--json").out)
    assert (facts["items"], facts["annotators"], facts["judgements"]) == (9, 3, 27)
    matrix = (PEOPLE == "yes").to_numpy(float).T
    assert facts["alpha"] == pytest.approx(krippendorff.alpha(matrix, None, None, "nominal"))
    assert facts["machines"]["gpt"]["no_class"] == 2


@pytest.mark.parametrize("name", ["gpt-4o", "llm_label", "Claude 3.5 Sonnet", "gemini_pro"])
def test_a_models_name_is_asked_about(tmp_path, name):
    WIDE[:9].assign(**{name: PEOPLE.ann}).to_csv(tmp_path / "a.csv", index=False)
    command = ["inspect", tmp_path / "a.csv", "--label=rater_*", "--label", name]
    assert "--machine none" in refused(*command)
    assert "4 annotators" in wel(*command, "--machine=none").out
    assert "3 annotators" in wel(*command, "--machine", name).out
    assert "3 annotators" in wel(*command, "--exclude", name).out


@pytest.mark.parametrize("name", ["Claude", "Gemma", "A3GPT7", "Hallman", "Ai"])
def test_a_persons_name_is_not(name):
    assert name in read_annotations(BY_PEOPLE.replace({"ann": name})).annotators


def test_a_pattern_takes_no_confidence_and_no_reason_for_a_machine():
    table = WIDE.assign(gpt_4=SAID, gpt_5=SAID, gpt_4_confidence=SURE, gpt_4_reason="because")
    assert read_annotations(table, machine="gpt*").machines.names == ("gpt_4", "gpt_5")


def test_merge_and_drop_apply_to_a_machines_labels():
    table = WIDE.assign(gpt=["maybe", "unsure", "no"] * 4)
    table.loc[:1, "rater_ann"] = ["maybe", "unsure"]
    data = read_annotations(table, machine="gpt", merge={"maybe": "yes"}, drop="unsure")
    assert answers_of(data.machines, data.task)[:3].ravel().tolist() == [1, -1, 0]


def test_one_file_of_a_machine_serves_every_split():
    dev = BY_PEOPLE[BY_PEOPLE.id > 5]
    sources = [BY_PEOPLE[BY_PEOPLE.id <= 5], ITEMS.assign(gpt=SAID)]
    data = read_annotations(sources, dev=dev, machine="gpt")
    assert data.part("dev").machines.said[:, 0].tolist() == SAID[6:9]
    assert data.machine_only.ids == ["9", "10", "11"]


def test_a_machines_sets():
    people = {"text": [*"abcd"], "rater": "ann", "label": ["x|y", "y", "x", "y"]}
    table = pd.DataFrame(people).assign(gpt=["y, x", "[]", "z", ""])
    data = read_annotations(table, machine="gpt", multi_label=True)
    assert answers_of(data.machines, data.task)[:, 0].tolist() == [
        [1, 1],
        [0, 0],
        [-2, -2],
        [-1, -1],
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"machine": "gpt5"}, "There are .*gpt"),
        ({"machine": ["gpt", "none"]}, "Pass it alone"),
        ({"machine": ["gpt", "rater_*"], "label": "rater_*"}, "label"),
        ({"confidence": "gpt=sure"}, "--machine too"),
        ({"machine": "gpt", "confidence": "sure"}, "MACHINE=COLUMN"),
        ({"machine": "gpt", "confidence": "gpt=sur"}, 'no column "sur"'),
        ({"machine": "gpt", "confidence": "bot=sure"}, '"bot" is no machine'),
        ({"machine": "gpt", "confidence": "gpt=mood"}, 'row 1, has "high" in mood'),
    ],
)
def test_flags_that_cannot_apply_are_refused(flags, message):
    with pytest.raises(WelError, match=message):
        read_annotations(WIDE.assign(gpt=SAID, sure=SURE, mood="high"), **flags)


@pytest.mark.parametrize(
    "machines",
    [
        ITEMS.assign(id=[f"request-{number}" for number in range(12)], response=SAID),
        pd.DataFrame({"text": ITEMS["text"].str.upper().str.replace(" ", "  "), "label": SAID}),
        ITEMS.assign(prediction=[f"**{label}**" for label in SAID]),
    ],
    ids=["ids of its own", "another spelling of the texts", "bold answers"],
)
def test_a_machines_file_as_people_save_it(tmp_path, machines):
    machines.to_csv(tmp_path / "june.csv", index=False)
    data = read_annotations([tmp_path / "june.csv", BY_PEOPLE], machine="gpt=june")
    assert (data.machines.names, len(data.machine_only)) == (("gpt",), 3)
    assert answers_of(data.machines, data.task).ravel().tolist() == ([1, 0, -2, 1] * 3)[:9]


def test_a_column_of_models_names_them_unless_they_wrote_the_texts():
    models = pd.concat(ITEMS.assign(model=name, label=SAID) for name in ("gpt-4o", "llama-3"))
    with pytest.raises(WelError, match="--machine gpt-4o --machine llama-3"):
        read_annotations([BY_PEOPLE, models])
    data = read_annotations([BY_PEOPLE, models], machine=["gpt*", "llama*"])
    assert data.machines.names == ("gpt-4o", "llama-3")
    written_by_models = ITEMS.assign(model=["gpt-4o", "llama-3"] * 6, label=["no", "yes"] * 6)
    assert read_annotations(written_by_models).annotators is None


def test_flags_may_name_labels_that_only_a_machine_uses():
    table = WIDE.assign(gpt=["POS", "no", "pass"] * 4)
    data = read_annotations(table, machine="gpt", merge={"POS": "yes"}, drop="pass")
    assert answers_of(data.machines, data.task)[:3].ravel().tolist() == [1, 0, -1]
    sets = {
        "text": [*"abc"],
        "rater": [*"ppp"],
        "label": ["x|y", "y", "x"],
        "gpt": ["None", "", "x"],
    }
    data = read_annotations(sets, machine="gpt", multi_label=True, drop="none", empty="nothing")
    assert answers_of(data.machines, data.task)[:, 0].tolist() == [[0, 0], [0, 0], [1, 0]]


def test_label_studios_tasks_are_joined_by_the_ids_that_they_were_imported_with(tmp_path):
    def export(with_ids):
        tasks = []
        for number, label in enumerate(PEOPLE.ann):
            result = [{"from_name": "late", "value": {"choices": [label]}}]
            data = {"text": ITEMS["text"][number], **({"id": number} if with_ids else {})}
            annotation = {"id": number, "completed_by": 1, "result": result}
            tasks.append({"id": number + 2, "data": data, "annotations": [annotation]})
        (tmp_path / "tasks.json").write_text(json.dumps(tasks))
        return [tmp_path / "tasks.json", ITEMS[["id"]].assign(gpt=SAID)]

    assert read_annotations(export(True), machine="gpt").machines.said[:, 0].tolist() == SAID[:9]
    with pytest.raises(WelError, match="own numbers"):
        read_annotations(export(False), machine="gpt")


def test_consensus_labels_the_items_that_only_a_machine_did(tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=600)

    def answers(accuracy):
        return np.where(rng.random(600) < accuracy, truth, 1 - truth)

    people = {f"rater_{number}": pd.Series(answers(0.8)[:200]) for number in range(3)}
    pd.DataFrame({"id": range(600), "bot": answers(0.9)}).assign(**people).to_csv(
        tmp_path / "a.csv"
    )
    wel("consensus", tmp_path / "a.csv", "--machine=bot", "--workdir", tmp_path / "final")
    labels = pd.read_csv(tmp_path / "final/labels.csv").set_index("id")["label"]
    is_right = labels[range(600)] == truth
    majority = sum(people.values()) >= 2
    assert is_right[:200].mean() > (majority == truth[:200]).mean()
    assert is_right[200:].mean() > 0.85
    assert len(pd.read_csv(tmp_path / "final/annotators.csv")) == 3


def test_a_machine_that_takes_the_only_labels_is_named_as_the_cause(tmp_path):
    BY_PEOPLE.to_csv(tmp_path / "people.csv", index=False)
    with pytest.raises(WelError, match="people's labels, since --machine takes label"):
        read_annotations(tmp_path / "people.csv", machine="label")
