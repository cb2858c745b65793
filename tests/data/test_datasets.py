import functools
import http.server
import json
import shutil
import tarfile
import threading

import numpy as np
import pytest

from wel_jax import WelError, read_annotations
from wel_jax.config.load import load_plan
from wel_jax.data import sources
from wel_jax.evaluation.judgements import Judgements
from wel_jax.evaluation.people import usual
from wel_jax.lewidi import download
from wel_jax.lewidi.builders import BUILDERS, load_dataset
from wel_jax.models import language


@pytest.fixture
def server(shared, tmp_path, monkeypatch):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=shared / "lewidi")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        monkeypatch.setenv("WEL_LEWIDI", f"http://127.0.0.1:{running.server_port}")
        monkeypatch.setenv("WEL_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield running
        running.shutdown()


@pytest.mark.parametrize("name", ["armis", "convabuse"])
def test_a_dataset_is_downloaded_whole_and_in_order(name, server, shared):
    data, title = load_dataset(name), download.TITLES[name]
    for split in ("train", "dev", "test"):
        path = shared / f"lewidi/LeWiDi_2-2023/{title}_dataset/{title}_{split}.json"
        items, part = json.loads(path.read_text(encoding="utf-8")), data.part(split)
        assert part.ids == list(items)
        assert part.hard.tolist() == [int(item["hard_label"]) for item in items.values()]
        soft = [[item["soft_label"][c] for c in "01"] for item in items.values()]
        np.testing.assert_allclose(part.soft, soft, atol=1e-6)
        share = np.bincount(part.item, part.label) / np.bincount(part.item)
        np.testing.assert_allclose(share, np.array(soft)[:, 1], atol=0.025)
    as_users_file = read_annotations(path)
    np.testing.assert_array_equal(as_users_file.votes, part.votes)
    np.testing.assert_array_equal(as_users_file.hard, part.hard)
    assert len(data.texts[0]) == (4 if name == "convabuse" else 1)
    assert language.detect(data.texts) == ("arabic" if name == "armis" else "english")


@pytest.mark.parametrize(
    ("name", "sizes", "task_b"),
    [("csc", [5628, 704, 704], 0.213), ("paraphrase", [400, 50, 50], 0.291)],
)
def test_a_dataset_of_2025_gives_the_tasks_own_baseline(name, sizes, task_b, server, shared):
    data = load_dataset(name)
    assert [len(data.indices(split)) for split in ("train", "dev", "test")] == sizes
    as_users_file = read_annotations(shared / "lewidi" / download.path_of(name, "test"))
    test = data.part("test")
    texts = [tuple(map(str.strip, text)) for text in test.texts]
    assert (as_users_file.values, as_users_file.texts) == (data.values, texts)
    np.testing.assert_allclose(test.votes / test.votes.sum(1, keepdims=True), test.soft, atol=0.011)
    errors = usual(data.part("train"), Judgements(test)).own_labels.item_errors
    assert errors.mean() == pytest.approx(task_b, abs=0.002)


def test_mp_spells_its_classes_in_two_ways(shared, tmp_path, monkeypatch):
    with tarfile.open(shared / "lewidi/LeWiDi_3-2025/MP.tar.xz") as archive:
        archive.extractall(tmp_path / "LeWiDi_3-2025", filter="data")
    monkeypatch.setenv("WEL_LEWIDI", str(tmp_path))
    for split, first in (("dev", "0.0"), ("test", "0")):
        items = json.loads(content := download.fetch("mp", split)).values()
        examples = BUILDERS["mp"](data_dir=tmp_path)._generate_examples(content)
        assert [x["soft"][0] for _, x in examples] == [x["soft_label"][first] for x in items]


def test_the_cache_serves_offline_and_an_empty_one_names_the_remedy(server):
    digest = load_dataset("armis").digest()
    server.shutdown()
    server.server_close()
    assert load_dataset("armis").digest() == digest
    with pytest.raises(WelError, match="WEL_LEWIDI"):
        load_dataset("hsbrexit")


def test_a_changed_file_fails_its_checksum(shared, tmp_path, monkeypatch):
    inside = "LeWiDi_2-2023/ArMIS_dataset"
    shutil.copytree(shared / "lewidi" / inside, tmp_path / inside, copy_function=shutil.copyfile)
    with (tmp_path / inside / "ArMIS_dev.json").open("a") as file:
        file.write(" ")
    monkeypatch.setenv("WEL_LEWIDI", str(tmp_path))
    monkeypatch.setenv("WEL_CACHE", str(tmp_path / "cache"))
    with pytest.raises(WelError, match=r"ArMIS_dev\.json has the SHA-256 checksum"):
        load_dataset("armis")


def test_the_demos_viewpoints_really_differ():
    data = sources.load(load_plan("demo").data).annotations
    assert len(set(data.texts)) == len(data) > 300
    assert set(data.split) == {"train", "dev", "test"}
    labels = data.label.reshape(-1, 5).T
    assert all(0.15 < (a != b).mean() < 0.7 for i, a in enumerate(labels) for b in labels[:i])


def test_an_unwritable_cache_does_not_stop_a_dataset(server, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("WEL_CACHE", str(tmp_path / "file/cache"))
    assert len(load_dataset("armis")) == 657 + 141 + 145
    assert "cannot write the cache" in caplog.text
