"""We read our own files as we wrote them."""

import numpy as np
import pandas as pd
import pytest
import toy
from conftest import wel

import wel_jax
from wel_jax import Ensemble, read_annotations, spreadsheet
from wel_jax.data.formats import read_table
from wel_jax.storage.texts import RunTexts

PIECES = ["@", "+", "-", "=", "'", "''", '"', ",", ";", " | ", "\n", "\t", "\\", "\\x1b", "\x1b"]
PIECES += ["\u202e", "\u2028", "shop", "1", "مانجو", " "]
CLASSES = ["@shop", "+", "-", "'=x", "No, not at all", "a;b (c", "bell\x07", "#tag"]


def awkward(rng):
    return "".join(rng.choice(PIECES, rng.integers(1, 5)))


def test_any_text_comes_back_from_its_cell_and_is_no_formula_there():
    rng = np.random.default_rng(0)
    for _ in range(5000):
        text = awkward(rng)
        cell = spreadsheet.protect(text)
        assert spreadsheet.restore(cell) == text
        assert not cell.lstrip().startswith(("=", "@")) and "\x1b" not in cell


def test_an_apostrophe_in_a_users_own_file_stays(tmp_path):
    path = toy.write_csv(tmp_path / "a.csv", [{"text": "'@ann' she said", "label": "'+"}])
    data = read_annotations(path)
    assert (data.texts, data.classes) == ([("'@ann' she said",)], ("'+",))


def judgements(seed, multi_label):
    rng = np.random.default_rng(seed)
    classes = rng.choice(CLASSES, 3, replace=False).tolist()
    rows = []
    for item in range(40):
        texts = {"first": f"{awkward(rng)}{item}x", "second": f"{awkward(rng)}y{awkward(rng)}z"}
        for person in ("@ann", "-bo", "'=cy"):
            label = classes[(item + (rng.random() < 0.2)) % 3]
            if multi_label:
                label = [name for c, name in enumerate(classes) if item >> c & 1]
            rows.append({"id": f"+i{item}", **texts, "annotator": person, "label": label})
    return rows


def column(path, name):
    return read_table(path)[name].tolist()


@pytest.mark.parametrize(("seed", "multi_label"), [(0, False), (1, False), (2, True), (3, True)])
def test_each_table_reads_back_as_it_was_written(seed, multi_label, tmp_path):
    source = tmp_path / "votes.jsonl"
    pd.DataFrame(judgements(seed, multi_label)).to_json(source, orient="records", lines=True)
    options = {"text": ["first", "second"], "multi_label": multi_label}
    flags = ["--text=first", "--text=second", *["--multi-label"] * multi_label]
    data = read_annotations(source, **options)
    texts = dict(zip(data.ids, data.texts))

    def labels_in(path, **more):
        read = read_annotations(path, **options, label="label", item="id", **more)
        assert all(texts[key] == text for key, text in zip(read.ids, read.texts))
        return {key: set(np.array(read.classes)[row > 0]) for key, row in zip(read.ids, read.votes)}

    def as_sets(ids, labels):
        return {key: set(x) if multi_label else {x} for key, x in zip(ids, labels)}

    settled = tmp_path / "settled"
    wel("consensus", source, *flags, "--workdir", settled)
    expected = wel_jax.consensus(source, **options).labels
    for name in ("labels.csv", "revisit.csv"):
        assert labels_in(settled / name) == as_sets(expected["id"], expected["label"])
    voted = {key: set(np.array(data.classes)[row > 0]) for key, row in zip(data.ids, data.votes)}
    assert labels_in(settled / "suspects.csv") == voted
    items = dict(zip(column(settled / "items.csv", "id"), column(settled / "items.csv", "text")))
    assert items == {key: " | ".join(text) for key, text in texts.items()}
    assert set(column(settled / "annotators.csv", "annotator")) == set(data.annotators)
    assert set(column(settled / "pairs.csv", "other")) <= set(data.annotators)

    run = tmp_path / "run"
    linear = ["--config.members.kind=linear", "--config.linear=False"]
    wel("--data", source, *flags, *linear, "--workdir", run)
    (run / "items.csv").write_text("edited")
    kept = RunTexts.load(run, 2)
    assert {**kept.train, **kept.dev, **kept.test} == texts
    predicted = Ensemble.load(run).predict(data.texts)
    for name in ("p.csv", "p.tsv"):
        carried = ["--item=id", "--item=first", "--item=second"]
        wel("predict", run, settled / "labels.csv", *carried, "--out", tmp_path / name)
        assert labels_in(tmp_path / name) == as_sets(data.ids, predicted)
