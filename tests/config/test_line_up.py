"""Which groups a config has, and how each is specified."""

import pytest

from wel_jax.config.load import load_plan
from wel_jax.models.language import resolve_encoder

ALL = ["encoder", "frozen", "small", "linear"]


@pytest.mark.parametrize(
    ("config", "keys", "names", "folds", "members"),
    [
        ("base", {}, ["encoder", "linear"], 0, 2),
        ("base", {"members.epochs": 1}, ["encoder", "linear"], 0, 2),
        ("base", {"members.count": 10}, ["encoder", "linear"], 0, 11),
        ("base:best", {}, ALL, 0, 4),
        ("base:best", {"search.weights": (0.2, 0.3, 0.5)}, ALL, 0, 4),
        ("base:best", {"groups.small.members.count": 0}, ["encoder", "frozen", "linear"], 0, 3),
        ("armis:best", {}, ["encoder", "frozen", "linear"], 4, 6),
        ("csc:best", {}, ["encoder", "small", "linear"], 0, 3),
    ],
)
def test_the_line_up(config, keys, names, folds, members):
    groups = load_plan(config, keys).groups
    assert [group.name for group in groups] == names
    assert {group.folds for group in groups} == {folds}
    assert sum(group.most_members for group in groups) == members


def test_tops_follow_the_members_keys_and_their_trunk_the_train_keys():
    keys = {"members.count": 2, "members.epochs": 4, "members.layers": 2, "train.epochs": 5}
    group = load_plan("base", keys).groups[0]
    assert (group.train.epochs, group.trunk.train.epochs, group.trunk.top_layers) == (4, 5, 2)
    whole = load_plan("base", {**keys, "members.trunk": "independent"}).groups[0]
    assert (whole.train.epochs, whole.trunk) == (5, None)


@pytest.mark.parametrize("name", ["auto", "auto-large"])
def test_a_frozen_encoder_is_chosen_for_the_language(name):
    english, arabic = [("what is this for",)], [("ما هذا",)]
    assert resolve_encoder(name, english, "frozen")[0].endswith("all-mpnet-base-v2")
    assert resolve_encoder(name, arabic, "frozen")[0].endswith("xlm-roberta-large")
    assert resolve_encoder("mine", arabic, "frozen")[0] == "mine"
