import re

import pytest
from conftest import ROOT, refused

from wel_jax import WelError, load_config
from wel_jax.config.load import load_plan


@pytest.mark.parametrize(
    ("line", "message"),
    [("config.train.epohcs = 2", "train.epochs"), ("config.seed = 1 / 0", "line 4: ZeroDivision")],
)
def test_mistakes_in_a_config_file(tmp_path, line, message):
    head = "from wel_jax import load_config\ndef get_config():\n    config = load_config('demo')"
    (tmp_path / "mine.py").write_text(f"{head}\n    {line}\n    return config\n")
    assert message in refused("--config", tmp_path / "mine.py")


@pytest.mark.parametrize("name", ["armis", "convabuse", "hsbrexit", "mdagreement"])
def test_shipped_configs_are_the_papers_system_and_two_variants(name):
    paper, fast = load_config(name), load_config(f"{ROOT}/configs/{name}.py:fast")
    assert (paper.members.count, paper.members.trunk, paper.encoder.pooling) == (
        10,
        "independent",
        "cls",
    )
    assert "bert-base" in paper.encoder.name
    assert "MiniLM" in fast.encoder.name
    assert (fast.encoder.pooling, fast.text.clean) == ("mean", "none")
    assert not any(c.linear or c.groups or c.readout.calibrate for c in (paper, fast))
    best = load_config(f"{name}:best", {"encoder.name": "other"})
    assert (best.linear, best.readout.calibrate) == (True, True)
    names = {group.name: group.encoder.name for group in load_plan(best).groups}
    assert (names["encoder"], names["frozen"], names.get("small", "auto")) == (
        "other",
        "other",
        "auto",
    )


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("train.dropout", 1.0, "train.dropout must be from 0 to below 1, not 1.0"),
        ("sweep.sizes", "1,2.5", "sweep.sizes must be a whole number from 1 up, not 2.5"),
        ("loss.ce", "nan", "loss.ce must be a number from 0 up"),
        ("groups.small.train.clip", 0.0, "groups.small.train.clip must be above 0"),
        ("readout.method", "averaged", "Did you mean average?"),
    ],
)
def test_a_key_is_held_to_its_constraint(key, value, message):
    with pytest.raises(WelError, match=re.escape(message)):
        load_config("base:best", {key: value})


DATASETS = "armis convabuse csc hsbrexit mdagreement mp paraphrase varierrnli"


@pytest.mark.parametrize("name", DATASETS.split())
def test_a_variant_means_the_same_in_every_config(name):
    def values(spec):
        return dict(load_plan(spec).values)

    assert values(f"{name}:paper") == values(name)
    paper = load_plan(f"{name}:paper").groups[0]
    assert "bert-base" in paper.encoder.name and paper.trunk is None
    assert values(f"{name}:full") == values(f"{name}:fast") | {"baselines.full": True}
