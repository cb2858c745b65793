import json

import numpy as np
import pandas as pd
import pytest
import toy
from conftest import refused, wel
from scipy.special import softmax
from sklearn.metrics import f1_score

from wel_jax.storage import checkpoint


def report(folder):
    return json.loads((folder / "report.json").read_text())


def stamps(folder):
    return {p: p.stat().st_mtime_ns for p in folder.glob("members/*/*/notes.json")}


def test_the_report_follows_from_the_stack(saved):
    found, stack = report(saved), np.load(saved / "stack.npz")
    assert stack["dev_logits"].dtype == np.float32
    assert stack["test_logits"].shape == (3, 30, 3)
    assert found["config"]["train"]["loss"] == "softmax_cross_entropy"
    assert set(found["results"]) == {
        *("wel", "wel_md", "single", "averaging", "voting", "prior", "blind", "panel", "usual"),
        "commonest",
    }
    for split in ("dev", "test"):
        probs = np.einsum("m,mnc->nc", found["weights"], softmax(stack[f"{split}_logits"], -1))
        soft, hard = stack[f"{split}_soft"], stack[f"{split}_hard"]
        untied = (soft == soft.max(1, keepdims=True)).sum(1) == 1
        expected = {
            "f1": f1_score(hard[untied], probs[untied].argmax(1), average="micro"),
            "macro_f1": f1_score(hard[untied], probs[untied].argmax(1), average="macro"),
            "ce": -(soft * np.log(probs)).sum(1).mean(),
            "md": abs(probs - soft).sum(1).mean(),
        }
        ours = {name: found["results"]["wel"][split][name] for name in expected}
        assert ours == pytest.approx(expected, abs=1e-5)
    dev = found["results"]["wel"]["dev"]
    joint = -dev["f1"] + dev["ce"] + dev["md"] + np.linalg.norm(found["weights"])
    assert found["loss"] == pytest.approx(joint)
    assert found["results"]["wel"]["test"]["ce"] < found["results"]["prior"]["test"]["ce"] - 0.2


def test_the_trunk_is_saved_once(saved):
    assert set(checkpoint.load(saved / "members/encoder/random-00")) == {"layer_1", "head"}
    curve = pd.read_csv(saved / "members/encoder/curves/trunk.csv")
    assert curve["dev_ce"].count() == 3
    assert pd.read_csv(saved / "members/encoder/curves/random-00.csv")["dev_ce"].count() == 1
    assert curve["loss"].tail(5).mean() < curve["loss"].head(5).mean()


def test_the_same_seed_gives_the_same_and_test_labels_change_no_weight(saved, encoder, tmp_path):
    swap = {"zebra": "apple", "apple": "mango", "mango": "zebra"}
    rows = [
        r | {"label": swap[r["label"]]} if r["split"] == "test" else r for r in toy.judgements()
    ]
    wel(
        "--config=base:fast",
        "--data",
        toy.write_csv(tmp_path / "a.csv", rows),
        *toy.flags(encoder),
        "--workdir",
        tmp_path / "a",
    )
    ours, theirs = report(tmp_path / "a"), report(saved)
    assert ours["weights"] == theirs["weights"]
    assert ours["results"]["wel"]["dev"] == theirs["results"]["wel"]["dev"]
    assert ours["results"]["wel"]["test"]["f1"] < 0.3 < theirs["results"]["wel"]["test"]["f1"]


def test_running_again_trains_only_what_is_new(folder, training):
    before = stamps(folder)
    wel(*training(loss__l2=0, loss__f1=0, loss__ce=0), "--workdir", folder)
    assert stamps(folder) == before
    assert report(folder)["config"]["loss"]["l2"] == 0
    wel(*training(members__count=4), "--workdir", folder)
    assert before.items() < stamps(folder).items()
    assert len(report(folder)["weights"]) == 4


def test_another_run_is_refused_until_told_to_overwrite(folder, training, encoder, tmp_path):
    before = stamps(folder)
    (folder / "mine.txt").touch()
    message = refused(*training(train__epochs=1, seed=1), "--workdir", folder)
    assert "train.epochs was 3 and is now 1" in message
    assert "seed was 0" in message
    assert "--overwrite" in message
    other = toy.write_csv(tmp_path / "other.csv", toy.judgements(seed=1))
    assert "data" in refused("--data", other, *toy.flags(encoder), "--workdir", folder)
    assert "command was run" in refused(
        "baselines", "--data", other, "--config.baselines.encoder=", "--workdir", folder
    )
    refused(*training(encoder__name=tmp_path), "--workdir", folder, "--overwrite")
    assert stamps(folder) == before
    wel(*training(seed=1), "--workdir", folder, "--overwrite")
    assert not stamps(folder).items() & before.items()
    assert (folder / "mine.txt").exists()


def test_a_diverging_run_can_be_corrected_in_place(training, tmp_path):
    assert "diverged" in refused(*training(train__learning_rate=1e6), "--workdir", tmp_path)
    wel(*training(), "--workdir", tmp_path)


def test_a_full_disk_harms_no_finished_member(folder, training, table, monkeypatch):
    def full(*args):
        raise ValueError(
            "RESOURCE_EXHAUSTED: Failed to write [OS error 28: No space left on device]"
        )

    before = stamps(folder)
    monkeypatch.setattr(checkpoint.ocp.Checkpointer, "save", full)
    assert "No space left" in refused(*training(members__count=4), "--workdir", folder)
    assert stamps(folder) == before
    assert not list(folder.rglob(".partial*"))
    wel("predict", folder, table)
