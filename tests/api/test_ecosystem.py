import pickle

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pytest
import toy
from conftest import wel
from sklearn.base import clone
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from wel_jax import Ensemble, Run, WelClassifier, WelError, consensus, read_annotations

ROWS = toy.judgements()
DATA = read_annotations(ROWS)
TEXTS = [text for (text,) in DATA.texts]
LINEAR = {"members.kind": "linear", "linear": False}


def test_every_member_predicts_as_in_the_stack(saved, tmp_path):
    run, texts = Run(saved), DATA.part("dev").texts
    members = run.predict_members(texts)
    assert tuple(members) == run.stack.members
    np.testing.assert_allclose([*members.values()], run.stack.splits["dev"].probs, atol=1e-4)
    mixed = np.tensordot(run.report["weights"], [*members.values()], 1)
    np.testing.assert_allclose(mixed, Ensemble.load(saved).predict_proba(texts), atol=1e-5)
    assert run.predict_members([])["random-00"].shape == (0, 3)
    with pytest.raises(WelError, match="no saved ensemble"):
        Run(tmp_path)


def test_pruned_members_predict_unless_shipped(folder, training, tmp_path):
    wel(*training(search__weights="1,0,1"), "--workdir", folder)
    assert len(Run(folder).predict_members(["cider"])) == 3
    Ensemble.load(folder).save(tmp_path / "shipped")
    assert list(Run(tmp_path / "shipped").predict_members(["cider"])) == ["random-00", "random-02"]


def test_the_estimator_in_scikit_learn():
    estimator, labels = WelClassifier(overrides=LINEAR), DATA.hard * 10 - 5
    assert clone(estimator).get_params() == {"config": "base", "overrides": LINEAR}
    assert cross_val_score(estimator, np.array(TEXTS), DATA.votes, cv=2).min() > 0.8
    grid = {"welclassifier__readout.method": ["average"]}
    search = GridSearchCV(make_pipeline(estimator), grid, scoring="neg_log_loss", cv=2)
    best = pickle.loads(pickle.dumps(search.fit(pd.Series(TEXTS), labels).best_estimator_[0]))
    assert best.overrides["readout.method"] == "average" and estimator.overrides == LINEAR
    assert best.classes_.tolist() == [-5, 5, 15] and best.predict(["stripe herd"]) == [15]
    assert best.score(TEXTS, labels) == accuracy_score(labels, best.predict(TEXTS))


def test_the_estimator_takes_tables():
    pairs = pl.DataFrame({"before": TEXTS[::-1], "after": TEXTS})
    fitted = WelClassifier(overrides=LINEAR).fit(
        pairs, pd.DataFrame(DATA.soft, columns=DATA.classes)
    )
    assert fitted.ensemble_.fields == ("before", "after")
    assert fitted.predict([("a", "cider core")]) == ["apple"]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([["a"], ["a", "b"]], "y must be"),
        ([0, np.nan], "missing"),
        ([1, 1], "one class"),
        ([1, 0, 1], "3 rows"),
    ],
)
def test_the_estimator_refuses_faulty_labels(y, message):
    with pytest.raises(WelError, match=message):
        WelClassifier().fit(["a", "b"], y)
    with pytest.raises(WelError, match=r"train\.epochs"):
        WelClassifier().set_params(**{"train.epoch": 1})


def by_split(rows):
    names = {"train": "train", "dev": "validation", "test": "test"}
    whole = datasets.Dataset.from_list(rows).class_encode_column("label")
    parts = {new: whole.filter(lambda x, old=old: x["split"] == old) for old, new in names.items()}
    return datasets.DatasetDict(parts).remove_columns("split").with_format("numpy")


@pytest.mark.parametrize("make", [pl.DataFrame, pl.LazyFrame, datasets.Dataset.from_list, by_split])
def test_other_tables_read_as_pandas_does(make):
    assert read_annotations(make(ROWS)).digest() == read_annotations(pd.DataFrame(ROWS)).digest()


@pytest.mark.parametrize("make", [pl.DataFrame, datasets.Dataset.from_list])
def test_other_tables_are_taken_everywhere(make, saved):
    model, frame = Ensemble.load(saved), pd.DataFrame(ROWS[:9])
    expected = model.predict_proba(frame, annotator="annotator")
    np.testing.assert_array_equal(
        model.predict_proba(make(ROWS[:9]), annotator="annotator"), expected
    )
    assert model.predict(make(ROWS[:9])["text"]) == model.predict(frame)
    gold = [{"id": "i0", "label": "apple"}]
    ours, theirs = (consensus(x(ROWS), gold=x(gold), use_text=False) for x in (make, pd.DataFrame))
    pd.testing.assert_frame_equal(ours.labels, theirs.labels)


def test_lists_of_class_labels_are_read_by_name():
    votes = datasets.List(datasets.ClassLabel(names=["ok", "rude"]))
    features = datasets.Features(text=datasets.Value("string"), labels=votes)
    data = datasets.Dataset.from_dict({"text": ["a", "b"], "labels": [[0, 1], [1, -1]]}, features)
    found = read_annotations(data)
    assert (found.classes, found.votes.tolist()) == (("ok", "rude"), [[1, 1], [0, 1]])
