"""A shipped model holds nothing private."""

import numpy as np
import pytest
import toy
from conftest import wel

from wel_jax import Ensemble, WelError

NAMES = {"p0": "Quillon Vexley", "p1": "Zygmunt Oxbrow", "p2": "Ysolde Kwarteng", "p3": "Jax Wyvh"}
ADDRESS = "qzjx.wvkp@mxqz.example"
TEXTS = [f"stripe herd {ADDRESS}", "the old cider core", ""]


@pytest.fixture(scope="module")
def run(encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("secret-place")
    rows = [row | {"annotator": NAMES[row["annotator"]]} for row in toy.judgements()]
    for row in rows:
        if row["id"].endswith("0"):
            row["text"] += f" {ADDRESS}"
    data = toy.write_csv(folder / "votes.csv", rows)
    flags = [f"--config.encoder.name={encoder}", "--config.train.learning_rate=0.01"]
    wel("--data", data, *flags, "--config.readout.method=average", "--workdir", folder / "run")
    return folder / "run"


def found_in(folder, run, encoder):
    """The planted strings that any byte of the folder spells."""
    pieces = [ADDRESS[start : start + 5] for start in range(12)]
    planted = [*NAMES.values(), *pieces, "secret-place", str(run.parent.parent), str(encoder)]
    content = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    spellings = ("utf-8", "utf-16-le", "utf-32-le")
    return {x for x in planted for spelling in spellings if x.encode(spelling) in content}


def test_a_saved_model_predicts_the_same_crowd_with_nothing_private(run, encoder, tmp_path):
    assert found_in(run, run, encoder) >= {*NAMES.values(), ADDRESS[:5], "secret-place"}
    model = Ensemble.load(run)
    model.save(tmp_path / "shipped")
    assert not found_in(tmp_path, run, encoder)
    assert [path.name for path in tmp_path.rglob("*.npz")] == ["familiarity.npz"]
    shipped = Ensemble.load(tmp_path / "shipped")
    assert len(shipped.weights) == 2 and shipped.weights.all()
    np.testing.assert_array_equal(shipped.predict_proba(TEXTS), model.predict_proba(TEXTS))
    with pytest.raises(WelError, match="annotators=True"):
        shipped.predict(TEXTS, annotator=NAMES["p0"])


def test_named_annotators_are_shipped_when_asked_for(run, encoder, tmp_path):
    model = Ensemble.load(run)
    model.save(tmp_path / "shipped", annotators=True)
    assert found_in(tmp_path, run, encoder) == set(NAMES.values())
    shipped = Ensemble.load(tmp_path / "shipped")
    expected = model.predict_proba(TEXTS, annotator=NAMES["p1"])
    np.testing.assert_array_equal(shipped.predict_proba(TEXTS, annotator=NAMES["p1"]), expected)


def test_an_export_has_nothing_private(run, encoder, tmp_path):
    wel("export", run, tmp_path / "small")
    assert not found_in(tmp_path, run, encoder)
