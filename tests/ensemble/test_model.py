import csv
import io
import json
import logging
import shutil
from concurrent.futures import ThreadPoolExecutor

import jax
import joblib
import numpy as np
import pandas as pd
import pytest
import toy
from conftest import once, wel
from scipy.special import softmax

import wel_jax
from wel_jax import Ensemble, WelError, load_config


@pytest.mark.parametrize("kind", ["saved", "independent"])
def test_a_moved_run_predicts_what_it_stacked(kind, request, tmp_path):
    moved = shutil.copytree(request.getfixturevalue(kind), tmp_path / "moved")
    stack, model = np.load(moved / "stack.npz"), Ensemble.load(moved)
    texts = {row["id"]: row["text"] for row in toy.judgements()}
    expected = np.einsum("m,mnc->nc", model.weights, softmax(stack["test_logits"], -1))
    np.testing.assert_allclose(
        model.predict_proba([texts[i] for i in stack["test_ids"]]), expected, atol=1e-4
    )
    assert model.predict_proba([]).shape == (0, 3)
    with pytest.raises(WelError, match="list of texts"):
        model.predict_proba("one text")


def test_pruned_members_are_never_read(folder, table):
    manifest = json.loads((folder / "ensemble.json").read_text())
    (folder / "ensemble.json").write_text(json.dumps(manifest | {"weights": [0, 1, 0]}))
    for name in ("random-00", "random-02"):
        shutil.rmtree(folder / "members/encoder" / name)
    rows = list(csv.DictReader(io.StringIO(wel("predict", folder, table).out)))
    assert {row["spread"] for row in rows} == {"0"}


def test_a_later_format_is_refused(folder):
    (folder / "ensemble.json").write_text('{"format": 99}')
    with pytest.raises(WelError, match="Upgrade"):
        Ensemble.load(folder)


TEXTS = ["stripe herd", "a cider core", "old " * 300 + "lassi"]


def quick(encoder, **overrides):
    settings = {"encoder.name": str(encoder), "members.count": 1, "train.epochs": 1}
    return load_config("base", settings | {"members.trunk": "independent"} | overrides)


@pytest.fixture(scope="module")
def turns(common, encoder):
    """Three text fields that are no known dialogue, with the linear member."""
    rows = [row | {"title": "the", "lead": "one"} for row in toy.judgements()]
    options = {"text": ["title", "lead", "text"], "config": quick(encoder)}
    return once(common / "turns", lambda path: wel_jax.train(rows, workdir=path, **options))


@pytest.mark.parametrize("kind", ["saved", "turns"])
def test_it_needs_its_folder_no_more_and_can_be_pickled(kind, request, tmp_path):
    folder = shutil.copytree(request.getfixturevalue(kind), tmp_path / "run")
    expected, model = Ensemble.load(folder).predict_proba(TEXTS), Ensemble.load(folder)
    shutil.rmtree(folder)
    model.weights[:] = 0
    for _ in range(2):
        joblib.dump(model, tmp_path / "model.joblib")
        for one in (joblib.load(tmp_path / "model.joblib"), model):
            np.testing.assert_array_equal(one.predict_proba(TEXTS), expected)


def test_eight_threads_get_the_same_answers(turns):
    model = Ensemble.load(turns)
    batches = [[("stripe " * 150, "a", "cider " * (50 + n))] * 20 for n in range(8)]
    expected = [model.predict_proba(batch) for batch in batches]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(model.predict_proba, batches * 12))
    np.testing.assert_array_equal(found, expected * 12)


def test_independent_members_leave_the_device_after_predicting(independent):
    def on_device():
        return sum(array.nbytes for array in jax.live_arrays())

    model, before = Ensemble.load(independent), on_device()
    model.predict_proba(TEXTS)
    assert on_device() <= before


def test_a_dict_of_lists_is_its_rows(saved):
    model = Ensemble.load(saved)
    expected = model.predict_proba([*TEXTS, ""])
    columns = {"id": [1, 2, 3, 4], "Text": [*TEXTS, None]}
    for table in (columns, pd.DataFrame(columns)):
        np.testing.assert_array_equal(model.predict_proba(table), expected)
    assert model.predict({"text": []}) == []
    for faulty, message in [
        (3, "list of texts"),
        ({"text": "one"}, "Wrap"),
        ({"text": TEXTS, "id": [1]}, "length"),
    ]:
        with pytest.raises(WelError, match=message):
            model.predict(faulty)


def test_half_an_emoji_gives_a_result(turns):
    model = Ensemble.load(turns)
    np.testing.assert_array_equal(*(model.predict_proba([f"herd {c}"]) for c in "\ud83d\ufffd"))


def test_one_string_for_three_fields_is_warned_of(turns, tmp_path, caplog):
    with caplog.at_level(logging.WARNING):
        Ensemble.load(turns).predict(["herd", "core", ("a", "b", "herd")])
    assert "only the last of the fields title, lead, text: 2." in caplog.text
    (tmp_path / "a.txt").write_text("herd\n")
    assert "warning: texts with only the last" in wel("predict", turns, tmp_path / "a.txt").err


def test_of_a_huge_text_only_the_start_is_read(turns):
    model, start = Ensemble.load(turns), "cider core " * 2000
    texts = [("", "", start + middle * 50_000 + start) for middle in ("herd ", "lassi ")]
    np.testing.assert_array_equal(*model.predict_proba(texts).round(6))


@pytest.mark.parametrize("kind", ["saved", "turns"])
def test_it_saves_a_folder_that_predicts_the_same_and_overwrites_nothing(kind, request, tmp_path):
    model = Ensemble.load(request.getfixturevalue(kind))
    model.save(tmp_path / "shipped")
    written = {path.name for path in (tmp_path / "shipped").iterdir()}
    assert written == {"ensemble.json", "familiarity.npz", "members"}
    again = Ensemble.load(tmp_path / "shipped")
    np.testing.assert_array_equal(again.predict_proba(TEXTS), model.predict_proba(TEXTS))
    with pytest.raises(WelError, match="not empty"):
        model.save(tmp_path)
