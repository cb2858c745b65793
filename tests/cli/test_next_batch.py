import io
import json

import numpy as np
import pandas as pd
import pytest
import toy
from conftest import refused, wel

from wel_jax import Ensemble, read_annotations
from wel_jax.ensemble.next_batch import Candidate, unsure, varied


def test_a_text_that_people_split_on_is_not_one_that_the_model_is_unsure_of(tmp_path):
    kinds = {"good": "yes,yes", "bad": "no,no", "odd": "yes,no"}
    rows = [{"text": f"{x} {x} {x} {x} {i}", "labels": kinds[x]} for i in range(60) for x in kinds]
    linear = ["--config.members.kind=linear", "--config.linear=False"]
    wel("--data", toy.write_csv(tmp_path / "a.csv", rows), *linear, "--workdir", tmp_path / "run")
    model, texts = Ensemble.load(tmp_path / "run"), ["odd odd odd odd", "good bad"]
    assert model.predict_proba(texts) == pytest.approx(0.5, abs=0.25)
    split, torn = unsure(model, [(x,) for x in texts])
    assert split < 1e-6 and torn > 0.1


def test_near_copies_give_way_to_other_texts():
    texts = ["the parcel came late", "the parcel came late!", "the parcel came late!!"]
    texts += ["lovely staff", "lovely staff here"]
    candidates = [Candidate(1 - i / 10, i, (x,), None) for i, x in enumerate(texts)]
    assert [x.number for x in varied(candidates, 2)] == [0, 3]
    assert sorted(x.number for x in varied(candidates, 9)) == [0, 1, 2, 3, 4]


def test_a_batch_is_new_and_comes_back_from_label_studio(saved, table, tmp_path):
    old, new = ({row["text"] for row in toy.judgements(seed=seed)} for seed in (0, 1))
    texts = [*sorted(old), *sorted(new), *sorted(new), " "]
    pool = toy.write_csv(
        tmp_path / "a.csv", [{"id": f"n{i}", "text": x} for i, x in enumerate(texts)]
    )
    everything = pd.read_csv(
        io.StringIO(wel("predict", saved, pool, "--next=1000", "--random=0").out)
    )
    assert set(everything["text"]) <= new - old and len(everything) > 50
    wel("predict", saved, pool, "--next=10", "--random=0", "--out", path := tmp_path / "tasks.json")
    tasks = json.loads(path.read_text())
    picked = everything.set_index("id").loc[[task["data"]["id"] for task in tasks]]
    assert [task["data"]["text"] for task in tasks] == picked["text"].tolist()
    assert picked["unsure"].min() >= np.quantile(everything["unsure"], 0.7)

    result = [{"from_name": "kind", "type": "choices", "value": {"choices": ["zebra"]}}]
    answered = [
        task | {"id": i, "annotations": [{"id": i, "completed_by": 1, "result": result}]}
        for i, task in enumerate(tasks)
    ]
    path.write_text(json.dumps(answered))
    both = read_annotations([table, path])
    assert len(both) == 160 and [x for (x,) in both.texts[150:]] == picked["text"].tolist()
    assert both.picked.tolist() == [False] * 150 + [True] * 10
    assert "would be overwritten" in refused("predict", saved, pool, "--next=5", "--out", path)
    assert "no text that is new" in refused("predict", saved, table, "--next=5")
    assert "from 1 to" in refused("predict", saved, pool, "--next=0")
    assert "Leave out --panel" in refused("predict", saved, pool, "--next=5", "--panel=p0")


def test_only_the_random_part_of_a_batch_is_scored(saved, tmp_path):
    batch = pd.DataFrame(toy.judgements(seed=1))
    is_picked = batch["text"].isin(batch["text"].unique()[:60])
    batch["picked_by"] = np.where(is_picked, "wel --next", "random sample")
    parts = {"whole": batch, "random": batch[~is_picked], "picked": batch[is_picked]}
    for name, part in parts.items():
        part.to_csv(tmp_path / f"{name}.csv", index=False)
    whole, random = (
        json.loads(wel("evaluate", saved, tmp_path / f"{name}.csv", "--json").out)
        for name in ("whole", "random")
    )
    assert whole["items"] == random["items"] > 0
    assert whole["results"]["wel"] == pytest.approx(random["results"]["wel"])
    assert "no fair score" in refused("evaluate", saved, tmp_path / "picked.csv")
