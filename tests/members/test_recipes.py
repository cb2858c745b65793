import dataclasses

import pytest
import toy
from conftest import wel

from wel_jax.config.load import load_plan
from wel_jax.members.recipes import with_recipe
from wel_jax.models.hub import load_pretrained

SIZES = {
    "MiniLM": ("bert", 12, 384, 1536, 1e-4, 0.1),
    "BERT-base": ("bert", 12, 768, 3072, 3e-5, 0.1),
    "RoBERTa-large": ("bert", 24, 1024, 4096, 1e-5, 0.1),
    "ModernBERT": ("modernbert", 22, 768, 1152, 5e-5, 0.0),
}


@pytest.mark.parametrize("name", SIZES)
def test_the_rate_and_the_dropout_follow_the_encoder_unless_they_are_set(name, encoder):
    *sizes, rate, dropout = SIZES[name]
    changes = dict(zip(("family", "layers", "hidden", "intermediate"), sizes))
    architecture = dataclasses.replace(load_pretrained(str(encoder)).architecture, **changes)
    group = with_recipe(load_plan("base:fast").groups[0], architecture)
    assert (group.train.learning_rate, group.trunk.train.learning_rate) == (rate, rate)
    assert group.train.dropout == dropout
    chosen = load_plan("base", {"train.learning_rate": "1e-4", "train.dropout": "0.1"})
    group = with_recipe(chosen.groups[0], architecture)
    assert (group.train.learning_rate, group.train.dropout) == (1e-4, 0.1)


def test_a_run_trains_with_its_encoders_recipe(table, tmp_path):
    encoder = toy.write_family(tmp_path / "encoder", "modernbert")
    flags = [f"--config.encoder.name={encoder}", "--config.train.epochs=1", "--config.linear=False"]
    err = wel("--data", table, *flags, "--workdir", tmp_path / "run").err
    assert "Learning rate 5e-05, dropout 0." in err
