"""Predicting named annotators and panels, from a long table of ratings."""

import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import toy
from conftest import once, refused, wel
from scipy.stats import wasserstein_distance

from wel_jax import Ensemble, WelError, read_annotations

SHIFTS = {f"rater{n}": shift for n, shift in enumerate([-1] * 6 + [1] * 6 + [0])}
CAMPS = {-1: "sternfolk", 1: "mildfolk", 0: "lonefolk"}
TEXTS = ["stripe herd", "cider core", "tropic lassi"]
P = [f"p_{n}" for n in range(1, 6)]


def ratings():
    """The three topics are worth 2, 3 and 4, and each rater adds their shift."""
    rng, rows = np.random.default_rng(0), []
    for row in {row["id"]: row for row in toy.judgements(240)}.values():
        for name in rng.choice(list(SHIFTS), 5, replace=False):
            rating = 2 + int(row["id"][1:]) % 3 + SHIFTS[name] + rng.choice([-1, *[0] * 12, 1])
            rows.append(row | {"annotator": str(name), "label": int(np.clip(rating, 1, 5))})
    return rows


@pytest.fixture(scope="module")
def command(common, encoder):
    table = once(common / "ratings.csv", lambda path: toy.write_csv(path, ratings()))
    rates = "--config.train.learning_rate=0.01", "--config.train.epochs=2"
    return ["--data", table, f"--config.encoder.name={encoder}", *rates]


@pytest.fixture
def run(common, command, tmp_path):
    made = once(common / "rated", lambda path: wel(*command, "--workdir", path))
    return shutil.copytree(made, tmp_path / "run", symlinks=True)


def report(folder):
    return json.loads((folder / "report.json").read_text())


def predicted(run, people, *flags, texts=None):
    rows = [{"text": x, "who": name} for x, name in zip(texts or TEXTS * len(people), people)]
    done = wel("predict", run, toy.write_csv(run.with_name("new.csv"), rows), *flags)
    return pd.read_csv(io.StringIO(done.out)), done.err


def test_each_row_is_predicted_for_its_annotator_and_a_stranger_as_the_crowd(run):
    people = ["rater0"] * 3 + [" Rater7"] * 3 + ["nobody", "nobody", ""]
    (own, err), (crowd, _) = predicted(run, people, "--annotator=who"), predicted(run, people)
    assert list(own) == list(crowd) and own["label"][:6].tolist() == [1, 2, 3, 3, 4, 5]
    pd.testing.assert_frame_equal(own[6:], crowd[6:])
    assert "unknown annotators: 2, on 3 rows (nobody, an empty cell)" in err
    model, frame = Ensemble.load(run), pd.DataFrame({"text": TEXTS * 3, "who": people})
    np.testing.assert_allclose(model.predict_proba(frame, annotator="who"), own[P], atol=1e-6)
    assert model.predict(TEXTS * 3, annotator=people) == own["label"].astype(str).tolist()
    assert model.predict(TEXTS, annotator="rater7") == ["3", "4", "5"]
    assert model.predict_proba([], annotator=[]).shape == (0, 5)


def test_a_panel_is_the_mean_of_its_members(run):
    model = Ensemble.load(run)
    each = [model.predict_proba(TEXTS, annotator=name) for name in ("rater0", "rater7", "nobody")]
    shares, _ = predicted(run, "abc", "--panel", "rater0, rater7")
    np.testing.assert_allclose(shares[P], np.mean(each[:2], 0), atol=1e-6)
    shares, err = predicted(run, "abc", "--panel", "rater0,rater7,nobody")
    np.testing.assert_allclose(shares[P], np.mean(each, 0), atol=1e-6)
    assert "unknown annotators in the panel: 1 (nobody)" in err
    pair = model.predict_proba(TEXTS, "wasserstein", panel=["rater0", "rater7"])
    assert set(pair.ravel()) <= {0, 0.5, 1}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--annotator=txt"], 'has no column "txt"'),
        (["--panel=a,b"], "none of this run's annotators, who are rater0"),
        (["--panel="], "none of this run's annotators"),
        (["--panel=rater0", "--panel=rater1"], "given twice"),
        (["--panel=camp=x"], "again with --profiles FILE"),
        (["--panel=rater0", "--annotator=text"], "Leave out --panel"),
        (["--profiles=x.csv"], "Pass --annotator or --panel"),
        (["--out=X_test_pe.tsv"], "needs each item's annotators"),
    ],
)
def test_a_faulty_request_is_refused(run, command, flags, message, monkeypatch):
    monkeypatch.chdir(run)
    assert message in refused("predict", run, command[1], *flags)


def test_the_report_scores_what_predict_writes_beside_its_rivals(run, tmp_path):
    frame, results = pd.DataFrame(ratings()), report(run)["results"]
    train, test = (frame[frame["split"] == name] for name in ("train", "test"))
    own, _ = predicted(run, test["annotator"], "--annotator=who", texts=test["text"].tolist())
    crowd = Ensemble.load(run).predict_proba(test["text"].tolist())
    usual = test["annotator"].map(train.groupby("annotator")["label"].quantile(0.5, "lower"))
    guesses = {"wel": own["label"].to_numpy(), "blind": 1 + (crowd.cumsum(1) < 0.5).sum(1)}
    for name, labels in (guesses | {"usual": usual}).items():
        expected = (abs(test["label"] - labels) / 5).groupby(test["id"]).mean().mean()
        found = results[name]["test"]["annotator_error"]
        assert found == pytest.approx(expected, abs=0.02 if name == "usual" else 1e-9)  # Ties.
    assert report(run)["paired"]["blind"]["test"]["annotator_error"][1] < -0.1
    path = toy.write_csv(tmp_path / "test.csv", test.to_dict("records"))
    scored = json.loads(wel("evaluate", run, path, "--json").out)["results"]
    for name in ("wel", "blind", "panel"):
        assert scored[name] == pytest.approx(results[name]["test"], abs=1e-4)


def test_submissions_come_from_a_file_with_no_labels_and_score_as_reported(run, tmp_path):
    items = pd.DataFrame(ratings()).query("split == 'test'").groupby("id", sort=False)
    document = {
        key: {"annotation task": "rating", "text": {"text": rows["text"].iloc[0]}}
        | {"annotators": ",".join(rows["annotator"]), "annotations": "", "soft_label": ""}
        | {"other_info": {"explanations": ["tropic lassi"]}}
        for key, rows in items
    }
    (path := tmp_path / "X_test.json").write_text(json.dumps(document))
    found = []
    for name in ("X_test_soft.tsv", "X_test_pe.tsv"):
        wel("predict", run, path, "--out", tmp_path / name)
        lines = (line.split("\t") for line in (tmp_path / name).read_text().splitlines())
        found.append({key: json.loads(cells) for key, cells in lines})
        assert list(found[-1]) == list(document)
    a = [wasserstein_distance(range(1, 6), x["label"], found[0][key]) for key, x in items]
    b = [abs(x["label"] - found[1][key]).mean() / 5 for key, x in items]
    tasks = report(run)["tasks"]["test"]
    assert [tasks["A"]["score"], tasks["B"]["score"]] == pytest.approx(np.mean([a, b], 1), abs=1e-6)
    assert tasks["A"]["score"] < report(run)["results"]["wel_wasserstein"]["test"]["wasserstein"]


def test_profiles_predict_newcomers_and_groups_and_stay_in_one_folder(run, command, tmp_path):
    camps = {name: CAMPS[shift] for name, shift in SHIFTS.items()} | {"newrater": "mildfolk"}
    people = [{"annotator": name, "camp": camp} for name, camp in camps.items()]
    profiles = toy.write_csv(tmp_path / "people.csv", people)
    assert "Using the trunk" in wel(*command, "--workdir", run, "--profiles", profiles).err
    assert predicted(run, ["newrater"] * 3, "--annotator=who")[0]["label"].tolist() == [3, 4, 5]
    later = toy.write_csv(tmp_path / "later.csv", [{"annotator": "zed", "camp": "SternFolk"}])
    own, _ = predicted(run, ["zed"] * 3, "--annotator=who", "--profiles", later)
    assert own["label"].tolist() == [1, 2, 3]
    model = Ensemble.load(run)
    stern = model.predict_proba(TEXTS, panel=list(SHIFTS)[:6])
    np.testing.assert_allclose(
        predicted(run, "abc", "--panel=camp=sternfolk")[0][P], stern, 0, 1e-6
    )
    with pytest.raises(WelError, match="Did you mean sternfolk"):
        model.predict(TEXTS, panel={"camp": "sternfolks"})
    page = (run / "report.html").read_text()
    assert "sternfolk" in page and "mildfolk" in page and "lonefolk" not in page
    model.save(tmp_path / "shipped", annotators=True)
    assert Ensemble.load(tmp_path / "shipped").predict(TEXTS, annotator="newrater") == [*"345"]

    shutil.rmtree(run / "annotators")
    assert not [x for x in run.rglob("*") if not x.is_dir() and b"rater" in x.read_bytes()]
    np.testing.assert_array_equal(
        Ensemble.load(run).predict_proba(TEXTS), model.predict_proba(TEXTS)
    )


def test_a_run_without_the_model_says_how_to_add_it(run, command):
    before = report(run)["results"]
    wel(*command, "--workdir", run, "--config.annotators.model=False")
    assert report(run)["results"]["wel"] == before["blind"]
    assert "--config.annotators.model=True" in refused("predict", run, command[1], "--panel=rater0")
    shutil.rmtree(run / "annotators")
    wel(*command, "--workdir", run, "--config.annotators.model=True")
    assert report(run)["results"] == before
    assert len(pd.read_csv(run / "annotators/annotators.csv")) == len(SHIFTS)


def test_the_default_is_the_trunk_and_the_linear_member_and_tops_can_be_added(run, command):
    before, trunk = report(run), (run / "members/encoder/trunk/notes.json").stat().st_mtime_ns
    assert before["members"] == ["trunk", "linear/chars"]
    assert before["results"]["wel"]["dev"]["ce"] <= before["results"]["single"]["dev"]["ce"]
    wel(*command, "--workdir", run, "--config.members.view=topann", "--config.members.count=10")
    after = report(run)
    assert after["members"] == [*(f"topann-{n:02}" for n in range(10)), "linear/chars"]
    assert (run / "members/encoder/trunk/notes.json").stat().st_mtime_ns == trunk
    single = after["results"]["single"]["test"]
    assert single == pytest.approx(before["results"]["encoder_alone"]["test"], abs=1e-4)
    low, high = after["paired"]["single"]["test"]["ce"]
    assert low < after["results"]["wel"]["test"]["ce"] - single["ce"] < high


def test_unnamed_annotators_get_no_model(command, tmp_path):
    rows = [{k: v for k, v in row.items() if k != "annotator"} for row in ratings()]
    assert read_annotations(rows).annotators is None
    wel("--data", toy.write_csv(tmp_path / "a.csv", rows), *command[2:], "--workdir", tmp_path)
    assert "annotator_error" not in report(tmp_path)["results"]["wel"]["test"]
    assert not (tmp_path / "annotators").exists()
