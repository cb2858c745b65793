"""Values that make no sense together are refused, with the key that would mend them."""

import re

import pytest

from wel_jax import WelError
from wel_jax.config.load import load_plan
from wel_jax.config.validation import validate


@pytest.mark.parametrize(
    ("config", "keys", "remedy"),
    [
        ("base", {"loss.f1": 0}, "readout.method=search"),
        ("base", {"search.seeds": 2}, "readout.method=search"),
        ("base", {"search.weights": (1, 1), "readout.method": "average"}, "readout.method=search"),
        ("base", {"readout.calibrate": False}, "readout.calibrate=True"),
        ("base:fast", {"readout.method": "calibrated"}, "readout.calibrate=True"),
        ("base:fast", {"readout.shrink": 1}, "readout.calibrate=True"),
        ("base", {"members.epochs": 2}, "members.count=10"),
        ("base", {"members.view": "topann"}, "members.count=10"),
        ("base", {"members.trunk": "independent"}, "members.count=10"),
        ("base:paper", {"members.layers": 2}, "members.trunk=shared"),
        ("base:fast", {"members.folds": 3}, "members.trunk=independent"),
        ("base", {"members.kind": "linear", "train.epochs": 9}, "members.kind=encoder"),
        ("base:best", {"groups.frozen.train.epochs": 9}, "groups.frozen.members.kind=encoder"),
        ("base", {"annotators.model": False, "annotators.shrink": 1}, "annotators.model=True"),
    ],
)
def test_the_key_that_a_refusal_names_mends_it(config, keys, remedy):
    with pytest.raises(WelError, match=re.escape(f"--config.{remedy}")):
        validate(load_plan(config, keys), "run")
    key, value = remedy.split("=")
    validate(load_plan(config, {**keys, key: value}), "run")


@pytest.mark.parametrize("command", ["search", "sweep", "study", "tune"])
def test_a_command_that_uses_the_joint_loss_takes_its_keys_alone(command):
    validate(load_plan("base", {"loss.f1": 0}), command)
    no_loss = load_plan("base", {f"loss.{term}": 0 for term in ("f1", "ce", "md", "l2")})
    with pytest.raises(WelError, match="every coefficient is 0"):
        validate(no_loss, command)


def test_an_unused_key_that_the_folder_was_made_with_is_let_through():
    plan = load_plan("base:paper", {"members.layers": 2})
    validate(plan, "run", recorded={"members.layers": 2})
    with pytest.raises(WelError, match=r"members\.layers"):
        validate(plan, "run", recorded={"members.layers": 1})
