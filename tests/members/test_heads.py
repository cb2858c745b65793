"""Heads that know the annotators, a user's own head, adapters, and unseen annotators."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import toy
from conftest import once, refused, wel

from wel_jax import Ensemble, Run
from wel_jax.models.hub import load_pretrained
from wel_jax.storage import checkpoint

OWN_HEAD = """
import flax.linen as nn
from wel_jax import load_config

class Deep(nn.Module):
    classes: int
    width: int

    @nn.compact
    def __call__(self, vectors):
        return nn.Dense(self.classes)(nn.gelu(nn.Dense(self.width)(vectors)))

def get_config():
    config = load_config("base:fast")
    config.params.width = 12
    config.members.head = Deep
    return config
"""
TEXTS = ["stripe herd", "cider core", "tropic lassi"]


def contrary_rows():
    """`p1` swaps apple and mango, which no bias or slope of the annotator model can express."""
    swap = {"apple": "mango", "mango": "apple", "zebra": "zebra"}
    rows = toy.judgements()
    return [
        row | {"label": swap[row["label"]]} if row["annotator"] == "p1" else row for row in rows
    ]


@pytest.fixture(scope="module")
def aware(common, encoder):
    def train(path):
        table = toy.write_csv(common / "contrary.csv", contrary_rows())
        flags = toy.flags(
            encoder, members__count=0, members__head="per_annotator", train__epochs=12
        )
        flags += ["--config.data.unseen_share=0.25", "--config.metrics.annotator_f1"]
        wel(
            "--config=base:fast", "--data", table, *flags, "--config.data.seed=2", "--workdir", path
        )

    return once(common / "aware", train)


def test_a_head_per_annotator_predicts_a_person_a_panel_and_the_crowd(aware):
    model = Ensemble.load(aware)
    assert model.predict(TEXTS, annotator="p1") == ["zebra", "mango", "apple"]
    assert model.predict(TEXTS, annotator="p0") == ["zebra", "apple", "mango"]
    people = np.array(model._people.roster.names)[model._people.judged].tolist()
    each = np.stack([model.predict_proba(TEXTS, annotator=name) for name in people])
    np.testing.assert_allclose(model.predict_proba(TEXTS, panel=people), each.mean(0), atol=1e-5)
    rows = pd.DataFrame(contrary_rows()).query("split == 'train'")
    workloads = rows["annotator"].value_counts()[people]
    expected = np.average(each, axis=0, weights=workloads)
    np.testing.assert_allclose(model.predict_proba(TEXTS), expected, atol=1e-5)


def test_seen_and_unseen_annotators_are_scored_apart(aware, common):
    model, scores = Ensemble.load(aware), Run(aware).report["results"]["wel"]["test"]
    (unseen,) = np.array(model._people.roster.names)[~model._people.judged]
    rows = pd.DataFrame(contrary_rows()).query("split == 'test'")
    wrong = rows["label"] != model.predict(rows, annotator="annotator")
    for name, is_among in {
        "seen": rows["annotator"] != unseen,
        "unseen": rows["annotator"] == unseen,
    }.items():
        expected = wrong[is_among].groupby(rows["id"]).mean().mean()
        assert scores[f"annotator_error_{name}"] == pytest.approx(expected)
    again = json.loads(wel("evaluate", aware, common / "contrary.csv", "--json").out)
    assert again["results"]["wel"] == pytest.approx(scores, abs=1e-4)


def test_a_shipped_model_has_no_annotators_name(aware, tmp_path):
    model = Ensemble.load(aware)
    model.save(tmp_path / "shipped")
    for path in filter(lambda path: path.is_file(), (tmp_path / "shipped").rglob("*")):
        assert b'"p1"' not in path.read_bytes()
    shipped = Ensemble.load(tmp_path / "shipped")
    np.testing.assert_allclose(shipped.predict_proba(TEXTS), model.predict_proba(TEXTS))


def test_embeddings_of_annotators_join_an_ensemble_on_multi_label_data(training, tmp_path):
    table = toy.write_csv(tmp_path / "ticks.csv", toy.ticks())
    flags = training(members__head="annotator_embedding", members__count=2, train__epochs=12)
    flags[2] = table
    wel(*flags, "--multi-label", "--label=label", "--workdir", tmp_path / "run")
    model = Ensemble.load(tmp_path / "run")
    zebra = model.classes.index("zebra")
    ticks, never = (model.predict_proba(TEXTS[:1], annotator=x)[0, zebra] for x in ("p0", "p2"))
    assert never < 0.5 < ticks


def test_a_users_head_takes_a_param_and_predicts_without_its_file(training, tmp_path):
    (config := tmp_path / "mine.py").write_text(OWN_HEAD)
    flags = ["--config", config, *training(members__count=0, train__epochs=6)[1:]]
    flags += ["--workdir", tmp_path / "run"]
    wel(*flags, "--config.params.width=20")
    head = checkpoint.load(tmp_path / "run/members/encoder/trunk")["head"]
    assert head["Dense_1"]["kernel"].shape == (16, 20)
    assert "members.head computes something else" in refused(*flags)
    config.write_text(OWN_HEAD.replace("nn.Dense(self.classes)", "nn.Dense(7)"))
    assert "members.head (Deep) returns shape (5, 7)" in refused(*flags)
    config.unlink()
    model = pickle.loads(pickle.dumps(Ensemble.load(tmp_path / "run")))
    assert model.predict(TEXTS) == ["zebra", "apple", "mango"]


def test_adapters_leave_one_frozen_encoder_as_it_was(training, encoder, tmp_path):
    flags = training(members__trunk="adapters", members__rank=2, members__count=2, train__epochs=8)
    wel(*flags, "--workdir", tmp_path)
    group = tmp_path / "members/encoder"
    first, second, frozen = (
        checkpoint.load(group / x) for x in ("random-00", "random-01", "frozen")
    )
    assert set(first) == {"adapters", "head"}
    assert (first["head"]["kernel"] != second["head"]["kernel"]).all()
    np.testing.assert_equal(frozen, load_pretrained(str(encoder)).params)
    assert Ensemble.load(tmp_path).predict(TEXTS) == ["zebra", "apple", "mango"]
    dev = Run(tmp_path).stack.splits["dev"]
    ce = -(dev.soft * np.log(dev.distributions[0, :, 0])).sum(1).mean()
    assert checkpoint.notes(group / "random-00")["dev_ce"] == pytest.approx(ce, abs=0.02)
