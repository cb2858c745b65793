import json

import numpy as np
import pytest
from conftest import finish, launch, refused, wel

from wel_jax import Ensemble

TEXTS = ["stripe herd", "a cider core"]


def said(folder):
    return Ensemble.load(folder).predict_proba(TEXTS)


def stamps(folder):
    return {p.parent.name: p.stat().st_mtime_ns for p in folder.glob("members/*/*/notes.json")}


def zeroed(checkpoint):
    files = (path for path in checkpoint.rglob("d/*") if path.is_file())
    largest = max(files, key=lambda path: path.stat().st_size)
    content = largest.read_bytes()
    largest.write_bytes(content[:200] + bytes(len(content) - 400) + content[-200:])


def test_a_damaged_member_is_named_and_redone_alone(folder, saved, training, table):
    zeroed(member := folder / "members/encoder/random-01")
    message = finish(launch("predict", folder, table), status=2).err
    assert str(member) in message and "Traceback" not in message
    before = stamps(folder)
    assert "is damaged" in wel(*training(), "--workdir", folder).err
    assert [name for name in before if stamps(folder)[name] != before[name]] == ["random-01"]
    np.testing.assert_allclose(said(folder), said(saved), atol=1e-3)


def test_a_damaged_trunk_is_redone_with_its_members(folder, saved, training):
    zeroed(folder / "members/encoder/trunk")
    before = stamps(folder)
    wel(*training(), "--workdir", folder)
    assert not stamps(folder).items() & before.items()
    np.testing.assert_array_equal(said(folder), said(saved))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ensemble.json", '{"format": 1, "cla'),
        ("ensemble.json", "[]"),
        ("ensemble.json", lambda saved: saved | {"weights": [0, 0, 0]}),
        ("members/encoder/tokenizer.json", ""),
    ],
)
def test_the_advice_for_a_damaged_file_trains_nothing(
    folder, saved, training, table, name, content
):
    if callable(content):
        content = json.dumps(content(json.loads((folder / name).read_text())))
    (folder / name).write_text(content)
    assert "again, without --overwrite" in refused("predict", folder, table)
    before = stamps(folder)
    wel(*training(), "--workdir", folder)
    assert stamps(folder) == before
    np.testing.assert_array_equal(said(folder), said(saved))


def test_damaged_curves_and_records_do_not_stop_the_report(folder, training):
    (folder / "members/encoder/curves/trunk.csv").write_text("")
    (folder / "members/encoder/curves/random-00.csv").write_text("step,epoch,loss,dev_ce\n")
    for name in ("members/encoder/architecture.json", ".written.json", "stack.npz"):
        (folder / name).write_text("cut")
    (folder / "report.html").unlink()
    wel(*training(), "--workdir", folder)
    assert "dev cross-entropy by epoch" in (folder / "report.html").read_text()


@pytest.mark.parametrize("change", [{"reading": 5}, {"values": [1]}, {"settings": None}])
def test_a_damaged_record_of_the_settings_is_named(folder, training, table, change):
    record = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(record | change))
    assert "run.json is damaged" in refused(*training(), "--workdir", folder)
    assert "90 of its train texts" in wel("evaluate", folder, table).out
