"""No command replaces a file that it did not write for that purpose."""

import pandas as pd
import pytest
import toy
from conftest import refused, wel

LINEAR = ["--config.members.kind=linear", "--config.linear=False"]


def contents(folder):
    files = [path for path in folder.rglob("[!.]*") if path.is_file()]
    return {path: path.read_bytes() for path in files}


@pytest.fixture
def texts(tmp_path):
    (tmp_path / "new.txt").write_text("cider core today\nstripe herd\n")
    return tmp_path / "new.txt"


@pytest.mark.parametrize("flags", [[], ["--next=1"]], ids=["predict", "next"])
@pytest.mark.parametrize("name", ["votes.csv", "votes.jsonl", "votes.parquet", "run/items.csv"])
def test_predictions_replace_no_other_file(name, flags, folder, texts, tmp_path):
    votes = pd.DataFrame(toy.judgements())
    votes.to_csv(tmp_path / "votes.csv", index=False)
    votes.to_json(tmp_path / "votes.jsonl", orient="records", lines=True)
    votes.to_parquet(tmp_path / "votes.parquet")
    before = contents(tmp_path)
    message = refused("predict", folder, texts, *flags, "--out", tmp_path / name)
    assert "would be overwritten" in message and "another --out" in message
    assert contents(tmp_path) == before


def test_a_batch_replaces_no_tasks_of_the_users(saved, texts, tmp_path):
    tasks = tmp_path / "tasks.json"
    tasks.write_text('[{"data": {"text": "mine"}}]')
    assert "would be overwritten" in refused("predict", saved, texts, "--next=1", "--out", tasks)
    tasks.unlink()
    for _ in range(2):
        wel("predict", saved, texts, "--next=1", "--out", tasks)


@pytest.mark.parametrize("name", ["p.csv", "p.tsv", "p.jsonl", "p.parquet"])
def test_earlier_predictions_are_replaced_on_any_machine(name, saved, texts, tmp_path, monkeypatch):
    wel("predict", saved, texts, "--out", tmp_path / name)
    first = (tmp_path / name).read_bytes()
    texts.write_text("tropic lassi\n")
    wel("predict", saved, texts, "--out", tmp_path / name)
    assert (tmp_path / name).read_bytes() != first
    monkeypatch.setenv("WEL_CACHE", str(tmp_path / "another cache"))
    wel("predict", saved, texts, "--out", tmp_path / name)


@pytest.mark.parametrize("edit", [{"label": "mango"}, {"checked_by": "ann"}])
def test_predictions_that_someone_worked_on_are_kept(edit, saved, texts, tmp_path):
    path = tmp_path / "p.csv"
    wel("predict", saved, texts, "--out", path)
    pd.read_csv(path).assign(**edit).to_csv(path, index=False)
    assert "would be overwritten" in refused("predict", saved, texts, "--out", path)


@pytest.fixture
def commands(saved, independent, table, training):
    """Each command that writes a folder, but for that folder, and one of its outputs."""
    small_grid = ["--config.baselines.features=chars", "--config.baselines.encoder="]
    return {
        "run": (["run", "--data", table, *LINEAR, "--workdir"], "items.csv"),
        "seeds": (["run", "--data", table, *LINEAR, "--seeds=2", "--workdir"], "seeds.csv"),
        "inspect": (["inspect", table, "--workdir"], "annotators.csv"),
        "consensus": (["consensus", table, "--workdir"], "labels.csv"),
        "compare": (["compare", saved, independent, "--workdir"], "scores.csv"),
        "sweep": (["sweep", saved / "stack.npz", "--workdir"], "sweep.csv"),
        "study": (["study", *training(), "--workdir"], "tables/table-1-data.csv"),
        "tune": (["tune", *training(), "--workdir"], "trials.csv"),
        "baselines": (["baselines", "--data", table, *small_grid, "--workdir"], "grid.csv"),
        "export": (["export", saved], "README.md"),
    }


WRITERS = "run seeds inspect consensus compare sweep study tune baselines export"


@pytest.mark.parametrize("name", WRITERS.split())
def test_every_command_leaves_a_users_file_of_its_outputs_name(name, commands, tmp_path):
    arguments, output = commands[name]
    (tmp_path / output).parent.mkdir(exist_ok=True)
    (tmp_path / output).write_text("mine")
    message = refused(*arguments, tmp_path)
    assert "would be overwritten" in message or "not empty" in message
    assert contents(tmp_path) == {tmp_path / output: b"mine"}


@pytest.mark.parametrize("has_record", [True, False])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        *(("run", "inspect"), ("run", "consensus"), ("inspect", "run")),
        *(("consensus", "run"), ("consensus", "inspect")),
    ],
)
def test_one_commands_tables_are_not_anothers(first, second, has_record, commands, tmp_path):
    wel(*commands[first][0], tmp_path)
    if not has_record:  # As format 2 kept it.
        record = pd.read_json(tmp_path / ".written.json", typ="series")
        record.drop("purposes").to_json(tmp_path / ".written.json")
    before = contents(tmp_path)
    assert "--workdir" in refused(*commands[second][0], tmp_path)
    assert contents(tmp_path) == before


def test_overwriting_a_run_keeps_a_comparison_beside_it(commands, tmp_path):
    wel(*commands["run"][0], tmp_path)
    wel(*commands["compare"][0], tmp_path)
    wel(*commands["run"][0], tmp_path, "--config.seed=1", "--overwrite")
    assert (tmp_path / "scores.csv").exists()
