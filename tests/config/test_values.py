"""A config is its values: how, where or whether a key was written changes nothing."""

import dataclasses
import functools

import numpy as np
import pytest
from conftest import ROOT

from wel_jax import WelError, load_config
from wel_jax.config.load import load_plan
from wel_jax.config.validation import validate

DATASETS = [
    "armis",
    "convabuse",
    "csc",
    "hsbrexit",
    "mdagreement",
    "mp",
    "paraphrase",
    "varierrnli",
]
SHIPPED = ["base", "demo"] + [
    f"{name}:{variant}" for name in ["base", *DATASETS] for variant in ("paper", "fast", "best")
]
OTHER_VALUES = {
    "seed": [1, 7],
    "linear": [True, False],
    "members.count": [0, 2, 10],
    "members.epochs": [1, 2],
    "members.view": ["random", "topann"],
    "members.trunk": ["shared", "independent"],
    "members.folds": [0, 3],
    "train.learning_rate": ["auto", 1e-4],
    "loss.ce": [1.0, 2.0],
    "search.seeds": [1, 2],
    "search.weights": [(), (0.5, 0.5)],
    "readout.method": ["calibrated", "search", "average"],
    "readout.calibrate": [True, False],
    "data.text": [(), ("premise", "hypothesis")],
}


def as_flag(value):
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def outcome(plan):
    """All that a run would do with a plan: its fields, each group's keys, and any refusal."""
    try:
        validate(plan, "run")
        refusal = None
    except WelError as error:
        refusal = str(error)
    return plan, [dict(group.values) for group in plan.groups], refusal


@pytest.mark.parametrize("spec", SHIPPED)
def test_setting_a_key_to_the_value_that_it_has_changes_nothing(spec):
    config = load_config(spec)
    plan = load_plan(config)
    expected = outcome(plan)
    assert expected[-1] is None
    keys = [key for key in plan.values if key != "variants"]
    # A flag holds no function, and no text with a comma as an entry of a list.
    flaggable = [key for key in keys if not callable(plan.values[key]) and key != "examples"]
    as_flags = {key: as_flag(plan.values[key]) for key in flaggable}
    assert outcome(load_plan(config, {key: plan.values[key] for key in keys})) == expected
    assert outcome(load_plan(config, as_flags)) == expected
    # Each key alone for a few configs, and a seeded few keys for the others.
    if spec not in ("base", "hsbrexit:fast", "armis:best"):
        keys = np.random.default_rng(0).choice(keys, 5).tolist()
    for key in keys:
        assert outcome(load_plan(config, {key: plan.values[key]})) == expected, key


@pytest.mark.parametrize("seed", range(12))
def test_equal_values_give_one_plan_from_a_file_from_flags_and_from_python(seed, tmp_path):
    rng = np.random.default_rng(seed)
    spec = str(rng.choice(SHIPPED))
    keys = rng.choice(list(OTHER_VALUES), 5, replace=False).tolist()
    values = {key: OTHER_VALUES[key][rng.integers(len(OTHER_VALUES[key]))] for key in keys}

    lines = [f"config = load_config({spec!r})"]
    lines += [f"config.{key} = {value!r}" for key, value in values.items()]
    body = "".join(f"    {line}\n" for line in [*lines, "return config"])
    (tmp_path / "mine.py").write_text(f"from wel_jax import load_config\ndef get_config():\n{body}")
    in_python = load_config(spec)
    for key, value in values.items():
        *sections, name = key.split(".")
        setattr(functools.reduce(getattr, sections, in_python), name, value)

    from_flags = load_plan(spec, {key: as_flag(value) for key, value in values.items()})
    assert outcome(load_plan(tmp_path / "mine.py")) == outcome(from_flags)
    assert outcome(load_plan(in_python)) == outcome(from_flags)
    assert {key: from_flags.values[key] for key in values} == values


def test_a_comment_in_a_copy_of_a_shipped_config_changes_nothing(tmp_path):
    copy = tmp_path / "hsbrexit.py"
    copy.write_text((ROOT / "configs/hsbrexit.py").read_text() + "# A comment.\n")
    assert outcome(load_plan(f"{copy}:best")) == outcome(load_plan("hsbrexit:best"))


def test_every_key_reaches_the_plan():
    plan = load_plan("base", {"members.count": 3, "members.kind": "encoder"})
    main = plan.groups[0]
    for key, value in plan.values.items():
        if key in main.values:
            assert main.values[key] == value
        elif key not in ("linear", "variants", "members.rank"):
            field = plan
            for name in key.split("."):
                field = getattr(field, name) if dataclasses.is_dataclass(field) else field[name]
            assert field == value, key
    assert plan.changed({"members.trunk": "adapters"}).groups[0].adapter_rank == 8
