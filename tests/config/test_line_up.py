"""Which groups the `:best` configs have, and how that gives way to the user's keys."""

import json
from pathlib import Path

import pytest

import wel_jax.config
from wel_jax.config.groups import line_up, most_members
from wel_jax.config.load import load_plan
from wel_jax.models.language import resolve_encoder

ALL = ["encoder", "frozen", "small", "linear"]
UNFROZEN = ["encoder", "small", "linear"]


@pytest.mark.parametrize(
    ("config", "keys", "names", "folds", "members"),
    [
        ("base:best", {}, ALL, 0, 4),
        ("base:best", {"search.weights": (0.2, 0.3, 0.5)}, UNFROZEN, 0, 3),
        ("base:best", {"search.weights": (0.25,) * 4}, ALL, 0, 4),
        ("armis:best", {}, ["encoder", "frozen", "linear"], 4, 6),
        ("armis:best", {"members.trunk": "shared"}, ["encoder", "frozen", "linear"], 0, 3),
        ("armis:best", {"groups.small.train.epochs": 1}, ALL, 4, 10),
        ("csc:best", {}, UNFROZEN, 0, 3),
    ],
)
def test_the_line_up(config, keys, names, folds, members):
    groups = load_plan(config, keys).groups
    assert [group.name for group in groups] == names
    assert ({group.members.folds for group in groups}, most_members(groups)) == ({folds}, members)


@pytest.mark.parametrize("name", ["base", "armis", "convabuse", "hsbrexit", "mdagreement"])
def test_a_folder_of_the_first_release_keeps_its_line_up(name):
    first = json.loads(Path(wel_jax.config.__file__).with_name("first_defaults.json").read_text())
    was = first["base"] | first[f"{name}:best"]
    groups = line_up(load_plan(f"{name}:best").keys.resumed({"values": {}}), ())
    assert [(x.name, x.members.folds) for x in groups] == [(x, 0) for x in UNFROZEN]
    assert groups[0].encoder.name == was["encoder.name"]
    assert groups[0].train.learning_rate == was["train.learning_rate"]


@pytest.mark.parametrize("name", ["auto", "auto-large"])
def test_a_frozen_encoder_is_chosen_for_the_language(name):
    english, arabic = [("what is this for",)], [("ما هذا",)]
    assert resolve_encoder(name, english, "frozen")[0].endswith("all-mpnet-base-v2")
    assert resolve_encoder(name, arabic, "frozen")[0].endswith("xlm-roberta-large")
    assert resolve_encoder("mine", arabic, "frozen")[0] == "mine"
