"""A command replaces only what a command wrote, and only once the replacement is whole."""

import os
import shutil

import numpy as np
import pytest
import toy
from conftest import refused, wel

from wel_jax import Ensemble

TEXTS = ["stripe herd", "a cider core"]


def said(folder):
    return Ensemble.load(folder).predict_proba(TEXTS)


def stamps(folder):
    return {p.parent.name: p.stat().st_mtime_ns for p in folder.glob("members/*/*/notes.json")}


def test_no_command_overwrites_its_input(table, folder, training, tmp_path):
    own = shutil.copy(table, tmp_path / "items.csv")
    assert "is an input" in refused("inspect", own, "--workdir", tmp_path)
    assert "is an input" in refused(*training(), "--data", own, "--workdir", tmp_path)
    os.link(own, tmp_path / "alias.csv")
    assert "is an input" in refused("predict", folder, own, "--out", tmp_path / "alias.csv")
    assert own.read_bytes() == table.read_bytes()
    assert not (tmp_path / "members").exists()


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("run", "report.html"),
        ("run", "run.json"),
        ("run", "stack.npz"),
        ("run", "members/encoder/tokenizer.json"),
        ("study", "tables/table-3-views.md"),
        ("tune", "trials.csv"),
        ("baselines", "grid.csv"),
    ],
)
def test_a_users_file_in_the_way_is_refused_before_any_work(training, tmp_path, command, name):
    (mine := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    mine.write_text("mine")
    flags = [*training(baselines__encoder=""), "--workdir", tmp_path, "--overwrite"]
    assert f"{mine} would be overwritten" in refused(command, *flags)
    assert not [*tmp_path.rglob("notes.json"), *tmp_path.glob("cells")]
    assert mine.read_text() == "mine"


def test_an_edited_table_is_the_users(table, tmp_path):
    for _ in range(2):
        wel("inspect", table, "--workdir", tmp_path)
    with (tmp_path / "items.csv").open("a") as file:
        file.write("my note\n")
    assert "was changed" in refused("inspect", table, "--workdir", tmp_path)
    (tmp_path / "sweep.csv").write_text("mine")
    stack = toy.write_stack(tmp_path / "mine.npz")
    assert "did not write" in refused("sweep", stack, "--workdir", tmp_path)


def test_overwriting_keeps_the_users_files(folder, training):
    names = ("grid.csv", "members/list.txt", "members/encoder/curves/mine.csv", "trials.txt")
    for name in names:
        (folder / name).write_text("mine")
    wel(*training(members__count=1), "--workdir", folder, "--overwrite")
    assert [(folder / name).read_text() for name in names] == ["mine"] * 4
    assert set(stamps(folder)) == {"trunk", "random-00"}
    assert not [path for path in folder.glob(".*") if path.is_dir()]


def test_a_failed_overwrite_keeps_the_old_model(folder, training):
    before, report = said(folder), (folder / "report.json").read_bytes()
    assert "diverged" in refused(
        *training(train__learning_rate=1e30), "--workdir", folder, "--overwrite"
    )
    np.testing.assert_array_equal(said(folder), before)
    assert (folder / "report.json").read_bytes() == report
    assert "Using the 3 members" in wel(*training(), "--workdir", folder).err


@pytest.mark.usefixtures("saves_every_epoch")
def test_a_whole_model_answers_wherever_an_overwrite_stops(folder, training, monkeypatch):
    command = [*training(seed=1, members__count=1), "--workdir", folder, "--overwrite"]
    before, real, answers, calls = said(folder), os.replace, [], []

    def replace(source, target):
        real(source, target)
        name = os.path.basename(target)
        if name != ".written.json":
            answers.append(said(folder))
            calls.append(name)
        if (name, calls.count(name)) in [("progress-0002", 1), ("trunk", 2)]:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace)
        wel(*command, status=130)
        np.testing.assert_array_equal(said(folder), before)
        assert "Resuming trunk after epoch 2" in wel(*command, status=130).err
        assert "Using the 1 members" in wel(*command[:-1]).err
    old, new = ([np.array_equal(a, x) for a in answers] for x in (before, said(folder)))
    assert old == [not x for x in new] == sorted(old, reverse=True)
    assert old[0] and new[-1]


def test_a_users_file_within_a_checkpoint_or_a_replacement_is_kept(table, tmp_path):
    command = [
        "--data",
        table,
        "--config.members.kind=linear",
        "--workdir",
        tmp_path,
        "--overwrite",
    ]
    wel(*command)
    for name in ("members/linear/chars/mine.txt", ".next/mine.txt"):
        (mine := tmp_path / name).parent.mkdir(exist_ok=True)
        mine.write_text("mine")
        assert "wel-jax did not write" in refused(*command)
        assert mine.read_text() == "mine"
        mine.unlink()
    wel(*command)
