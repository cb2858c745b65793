"""Members of several kinds in one calibrated ensemble."""

import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import toy
from conftest import once, refused, wel
from scipy.special import softmax

from wel_jax import Ensemble, WelError

CONFIG = """
from wel_jax import load_config
def get_config():
    config = load_config()
    config.groups.{name} = {{"members": {{"count": 2, "view": "topann"}}, "train": {{"{key}": 2}}}}
    return config
"""


MEMBERS = [
    *("random-00", "random-01", "random-02"),
    *("other/topann-00", "other/topann-01", "linear/chars"),
]


@pytest.fixture(scope="module")
def command(common, table, encoder):
    text = CONFIG.format(name="other", key="epochs")
    config = once(common / "groups.py", lambda path: path.write_text(text))
    return ["--config", config, "--data", table, *toy.flags(encoder)]


@pytest.fixture
def mixed(common, command, tmp_path):
    made = once(common / "mixed", lambda path: wel(*command, "--workdir", path))
    return shutil.copytree(made, tmp_path / "moved")


def report(folder):
    return json.loads((folder / "report.json").read_text())


def test_it_saves_and_predicts_as_one(mixed, tmp_path):
    found, stack = report(mixed), np.load(mixed / "stack.npz")
    assert found["members"] == MEMBERS
    weights, own = np.array(found["weights"]), found["readout"]
    assert weights.sum() == pytest.approx(1)
    assert weights[0] == weights[1] == weights[2]
    probs = softmax(stack["test_logits"].astype(float), -1)
    pools = [slice(3), slice(3, 5), slice(5, 6)]
    pooled = sum(weights[pool].sum() * np.log(probs[pool].mean(0)) for pool in pools)
    logits = pooled / own["temperature"] + own["bias"]

    texts = {row["id"]: row["text"] for row in toy.judgements()}
    (tmp_path / "a.txt").write_text("\n".join(texts[i] for i in stack["test_ids"]))
    for name, method, power in (("ce", "wel", 1), ("md", "wel_md", own["sharpness"])):
        expected = softmax(power * logits, -1)
        out = wel("predict", mixed, tmp_path / "a.txt", "--readout", name).out
        np.testing.assert_allclose(
            pd.read_csv(io.StringIO(out)).filter(like="p_"), expected, atol=1e-4
        )
        distance = abs(expected - stack["test_soft"]).sum(1).mean()
        assert found["results"][method]["test"]["md"] == pytest.approx(distance, abs=1e-5)
    spread = weights @ abs(probs - np.tensordot(weights, probs, 1)).sum(-1) / 2
    np.testing.assert_allclose(pd.read_csv(io.StringIO(out))["spread"], spread, atol=1e-4)
    alone = abs(probs[5] - stack["test_soft"]).sum(1).mean()
    assert found["results"]["linear_alone"]["test"]["md"] == pytest.approx(alone, abs=1e-5)
    with pytest.raises(WelError, match="ce, md"):
        Ensemble.load(mixed).predict_proba(["a"], readout="median")
    files = [path for path in mixed.rglob("*") if path.is_file()]
    assert not any(path.read_bytes()[:2] in (b"\x80\x04", b"\x80\x05") for path in files)


def test_test_labels_change_nothing_that_is_fitted(mixed, command, tmp_path):
    rows = [
        r | {"label": "apple"} if (r["split"], r["label"]) == ("test", "zebra") else r
        for r in toy.judgements()
    ]
    changed = [*command[:3], toy.write_csv(tmp_path / "a.csv", rows), *command[4:]]
    wel(*changed, "--workdir", tmp_path / "a")
    ours, theirs = report(tmp_path / "a"), report(mixed)
    assert (ours["weights"], ours["readout"]) == (theirs["weights"], theirs["readout"])
    assert ours["results"]["wel"]["test"] != theirs["results"]["wel"]["test"]


def test_a_group_can_be_left_out_but_not_changed(mixed, command):
    wel(*command, "--workdir", mixed, "--config.groups.other.members.count=0", "--config.linear=0")
    assert report(mixed)["members"] == MEMBERS[:3]
    message = refused(*command, "--workdir", mixed, "--config.groups.other.text.clean=ascii")
    assert "groups.other.text.clean was none and is now ascii" in message
    assert wel(*command, "--workdir", mixed).err.count("Using the") == 2
    assert report(mixed)["members"] == MEMBERS


def test_a_changed_loss_is_searched_and_then_calibrated(mixed, command):
    wel(*command, "--workdir", mixed, "--config.loss.l2=0", "--config.readout.method=search")
    searched = wel("search", mixed / "stack.npz", "--config.loss.l2=0", "--json").out
    found, plain = report(mixed), json.loads(searched)
    assert found["weights"] == pytest.approx(plain["weights"])
    assert found["results"]["wel"]["dev"]["ce"] < plain["results"]["wel"]["dev"]["ce"]


@pytest.mark.parametrize(
    ("name", "key", "flags", "message"),
    [
        ("linear", "epochs", [], "cannot name a group"),
        ("other", "epohcs", [], "groups.other.train.epochs"),
        ("other", "epochs", ["--config.groups.other.members.view=top"], "random, topann"),
        ("other", "epochs", ["--config.groups.other.encoder.name=no/such/one"], "not a folder"),
    ],
)
def test_a_mistake_in_a_group_stops_all_training(command, tmp_path, name, key, flags, message):
    (config := tmp_path / "mine.py").write_text(CONFIG.format(name=name, key=key))
    assert message in refused(*command, "--config", config, *flags, "--workdir", tmp_path)
    assert not (tmp_path / "members").exists()
