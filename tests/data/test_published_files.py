"""Real files give their known counts, and what a saved run was trained on keeps its digest."""

from collections import Counter

import pytest
from conftest import ROOT, refused
from samples import followed, inspected

from wel_jax import read_annotations
from wel_jax.data.inputs import read_inputs

CONVABUSE = ["--text=user", "--annotator=annotator_id"]
CONVABUSE += [f"--item={c}" for c in ("conv_id", "prev_agent", "prev_user", "agent", "user")]
CONVABUSE += [f"--counts=is_abuse.{level}" for level in (1, 0, -1, -2, -3)]


@pytest.mark.parametrize(
    ("name", "flags", "counts"),
    [
        ("hatecheck_wide.csv", ["--text=test_case"], (3901, 10, 19505, 2)),
        ("breaking_nli_lists.jsonl", [], (8193, None, 24579, 3)),
        ("labelstudio_export.json", ["--label=is-review-bombing"], (371, 27, 631, 2)),
        ("labelstudio_export.csv", ["--label=is-review-bombing"], (371, 27, 631, 2)),
        ("convabuse_long_onehot.csv", CONVABUSE, (4185, 8, 12768, 5)),
        ("convabuse_long_onehot.csv", [*CONVABUSE, "--repeats=first"], (4185, 8, 12768 - 357, 5)),
    ],
)
def test_published_files(shared, name, flags, counts):
    *found, classes = inspected(shared / "tables" / name, *flags)
    assert (*found, len(classes)) == counts


def test_the_2025_edition(shared):
    data = read_annotations(sorted(shared.glob("lewidi/*/Paraphrase/*.json")))
    assert Counter(data.split.tolist()) == {"train": 400, "dev": 50, "test": 50}
    assert data.values == tuple(range(-5, 6))
    assert len(data.texts[0]) == 2


RECHECKS = "recheck_mira.csv recheck_tobias.csv recheck_ines.csv"
JOINED = "joined_people.json joined_model.json"
WRAPPED_SCORES = "annotations.tone.individual_human_scores"
CASES = {
    "stray_quotes.tsv": (20, 3, 60, 3),
    "appen.csv --label=sentiment": (18, 2, 36, 3),
    "argilla_flat.parquet": (20, 3, 50, 3),
    "argilla_nested.json": (20, 3, 60, 3),
    "labelstudio_taxonomy.json": (20, 3, 60, 3),
    "mturk_radio.csv": (30, 3, 90, 2),
    "toloka_no_task_id.tsv": (25, 2, 50, 2),
    "qualtrics.csv --label=Q1": (20, None, 60, 3),
    "form_column_per_text.csv": (20, 3, 60, 3),
    "token_lists.json --text=post_tokens": (20, 5, 60, 3),
    "merged_cells.xlsx": (30, 3, 90, 2),
    "texts.csv ratings.csv": (12, None, 36, 3),
    "second_text.csv --text=text --text=hypothesis": (12, 3, 36, 2),
    "arabic_windows.csv": (6, 3, 18, 2),
    "true_beside_one.jsonl": (12, None, 36, 2),
    "doccano_ann.csv doccano_bo.csv --multi-label": (20, 2, 40, 3),
    "panel_a.csv panel_b.csv --label=label_*": (8, 6, 48, 2),
    "keyed_people.json keyed_models.json": (8, 5, 40, 2),
    "keyed_by_id.json": (8, 3, 24, 2),
    f"{RECHECKS} --label=Mira --label=Tobias --label=Ines": (8, 3, 24, 2),
    f"{JOINED} --item=idx --label=annotator* --label=result": (8, 4, 32, 2),
    "other_key_texts.json other_key_labels.csv --item=_id --item=text_id": (8, 3, 24, 2),
    "ids_only.csv": (8, 3, 24, 2),
    "split_suffix.json --label=labels_task1": (8, 3, 24, 2),
    f"wrapped.json --text=instance --label={WRAPPED_SCORES}": (8, None, 24, 2),
    "potato_true_false.csv": (12, 3, 36, 3),
}
MAY_ASK = {
    "own_laptop_mira.json own_laptop_tobias.json": (8, 2, 16, 2),
    RECHECKS: (8, 3, 24, 2),
    "label_beside_raters.csv": (8, 3, 24, 2),
    "model_runs.csv --text=verbatim": (8, 3, 24, 2),
    "na_ids.csv": (5, 3, 15, 2),
    "no_annotation.csv": (8, 2, 14, 2),
    "long_with_model_column.csv --label=label --label=llm_label": (12, 3, 36, 2),
    "long_with_model_column.csv --label=label --label=llm_label --machine=none": (12, 4, 48, 2),
}


@pytest.mark.parametrize("arguments", CASES)
def test_a_file_of_each_kind(shared, monkeypatch, arguments):
    monkeypatch.chdir(shared / "cases")
    *found, classes = inspected(*arguments.split())
    assert (*found, len(classes)) == CASES[arguments]


@pytest.mark.parametrize("arguments", MAY_ASK)
def test_the_first_reading_that_a_question_offers_is_the_right_one(shared, monkeypatch, arguments):
    monkeypatch.chdir(shared / "cases")
    _, (*found, classes) = followed(*arguments.split())
    assert (*found, len(classes)) == MAY_ASK[arguments]


def test_the_kinds_that_are_not_told_by_counts(shared, monkeypatch):
    monkeypatch.chdir(shared / "cases")
    assert "multi-label" in refused("inspect", "doccano_ann.csv", "doccano_bo.csv")
    assert "multi-label" in refused("inspect", *shared.glob("lewidi/*/VariErrNLI/*dev.json"))
    assert "--label Mira" in refused("inspect", *RECHECKS.split())
    assert "--label Mira" in refused("inspect", "label_beside_raters.csv")
    assert "--text hypothesis" in refused("inspect", "second_text.csv")
    assert read_annotations("arabic_windows.csv").classes == ("جيد", "سيء")
    assert len(next(read_inputs(shared / "cases/stray_quotes_texts.tsv", ["text"])).texts) == 20


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        ("wel_jax/data/demo.csv", "78d980579be4dfb7"),
        ("tests/released/format-1/data.csv", "3d2e00d79b590206"),
    ],
)
def test_the_projects_files_keep_their_released_digests(name, digest):
    assert read_annotations(ROOT / name).digest() == digest


@pytest.mark.parametrize(
    ("name", "options", "digest"),
    [
        ("tables/hatecheck_wide.csv", {"text": "test_case"}, "58db39a48b619a57"),
        ("tables/breaking_nli_lists.jsonl", {}, "8ea1b18aa950eb7a"),
        ("tables/labelstudio_export.json", {"label": "is-review-bombing"}, "61803123f2f76f11"),
        ("lewidi/LeWiDi_2-2023/ConvAbuse_dataset/ConvAbuse_dev.json", {}, "10b919785e932e31"),
    ],
)
def test_published_files_keep_their_released_digests(shared, name, options, digest):
    assert read_annotations(shared / name, **options).digest() == digest
