from pathlib import Path

import jax
import numpy as np
import pytest
import toy
from conftest import refused, wel
from reference.make import KEPT, LARGE, LONG

from wel_jax import Ensemble, WelError
from wel_jax.config.groups import TextPlan
from wel_jax.members import batches
from wel_jax.models.encoder import Encoder, params_of_part, trunk_and_top
from wel_jax.models.hub import load_pretrained
from wel_jax.models.text import tokenize

REFERENCE = dict(np.load(Path(__file__).parent.with_name("reference") / "hidden.npz"))
HEAD = {"head": {"kernel": np.eye(16), "bias": np.zeros(16)}}


def batch_of(pretrained, layout, texts=LONG, **rules):
    corpus = tokenize(pretrained.tokenizer, TextPlan(**rules), texts)
    return batches.gather(corpus, np.array(layout), 160)


def run(encoder, params, batch):
    return np.asarray(jax.jit(encoder.apply)({"params": params}, batch))


@pytest.mark.parametrize("name", [*toy.FAMILIES, *LARGE])
def test_hidden_states_match_pytorch_in_a_packed_row(name, tmp_path):
    try:
        pretrained = load_pretrained(LARGE.get(name) or str(toy.write_family(tmp_path, name, 0.4)))
    except WelError as error:
        if "could not be fetched" not in str(error):
            raise
        pytest.skip(f"{LARGE[name]} cannot be downloaded")
    batch = batch_of(pretrained, [[0, 1, 2, 3, -1]])
    states = run(Encoder(pretrained.architecture), pretrained.params, batch)
    errors = abs(states[batch.slots >= 0][:, KEPT] - REFERENCE[name])
    if name == "modernbert-base":  # On a few tokens PyTorch's own kernels differ by over 1e-4.
        assert np.quantile(errors, 0.97) < 1e-4 and errors.max() < 1e-3
    else:
        assert errors.max() < 1e-4


@pytest.mark.parametrize("name", ["mpnet", "deberta-v2", "modernbert"])
def test_a_trunk_and_its_top_give_pytorchs_first_tokens(name, tmp_path):
    pretrained = load_pretrained(str(toy.write_family(tmp_path, name, 0.4)))
    x = batch = batch_of(pretrained, [[0, 1], [2, 3]])
    for part in trunk_and_top(Encoder(pretrained.architecture, 16, "cls"), 2):
        x = batch._replace(inputs=run(part, params_of_part(part, pretrained.params | HEAD), x))
    expected = REFERENCE[name][batch.positions[batch.slots >= 0] == 0]
    np.testing.assert_allclose(x.inputs.reshape(4, 16), expected, atol=1e-4)


def test_a_family_with_a_position_bias_has_no_fused_attention(training, tmp_path):
    flags = training(
        encoder__name=toy.write_family(tmp_path, "deberta-v2"), train__attention="fused"
    )
    assert "no fused attention" in refused(*flags, "--workdir", tmp_path / "run")


def test_tops_on_another_familys_trunk_learn_and_are_saved(training, tmp_path):
    own = toy.write_family(tmp_path / "encoder", "modernbert")
    flags = [*training(encoder__name=own, members__count=2), "--workdir", tmp_path / "run"]
    wel(*flags)
    texts = ["stripe herd", "cider core", "tropic lassi"]
    assert Ensemble.load(tmp_path / "run").predict(texts) == ["zebra", "apple", "mango"]


@pytest.mark.parametrize("pooling", ["cls", "mean"])
def test_windows_are_encoded_apart_and_pooled_together(pooling, tmp_path):
    pretrained, words = (
        load_pretrained(str(toy.write_encoder(tmp_path, scale=0.4))),
        LONG[0][0].split(),
    )
    encoder, params = Encoder(pretrained.architecture, 16, pooling), pretrained.params | HEAD
    parts = [(" ".join(x),) for x in (words[:10], words[10:20], words[20:24], words[:2])]
    apart = run(encoder, params, batch_of(pretrained, [[0, 1, 2, 3]], parts))[0]
    texts = [(" ".join(words[:24]),), parts[3]]
    batch = batch_of(pretrained, [[0, 1]], texts, max_length=12, windows=3)
    expected = np.average(apart[:3], 0, [12, 12, 6] if pooling == "mean" else None), apart[3]
    np.testing.assert_allclose(run(encoder.clone(window=16), params, batch)[0], expected, atol=1e-4)
    cuts = (
        tokenize(pretrained.tokenizer, TextPlan(max_length=12, windows=n), texts).cut
        for n in (2, 3)
    )
    assert [*cuts] == [1, 0]


def test_a_run_with_windows_learns_from_a_texts_end(encoder, tmp_path):
    rows = [row | {"text": "the old one " * 2 + row["text"]} for row in toy.judgements()]
    flags = ["--config=base:fast", "--data", toy.write_csv(tmp_path / "a.csv", rows)]
    flags += [
        *toy.flags(encoder, text__max_length=8, train__epochs=12),
        "--workdir",
        tmp_path / "run",
    ]
    assert "were cut" not in wel(*flags, "--config.text.windows=3").err
    assert "text.windows was 3" in refused(*flags)
    texts = [f"the old one the old one {cue} {cue}" for cue in ("herd", "cider", "lassi")]
    assert Ensemble.load(tmp_path / "run").predict(texts) == ["zebra", "apple", "mango"]


def test_a_pairs_shorter_side_is_in_every_window(tmp_path):
    tokenizer = load_pretrained(str(toy.write_encoder(tmp_path))).tokenizer
    pairs = [("herd", "old " * 9), ("new " * 9, "core core core"), ("a", "the")]
    corpus = tokenize(tokenizer, TextPlan(max_length=9, windows=3), pairs)
    ids = corpus.inputs[corpus.windows.positions >= 0]
    said = " ".join(toy.WORDS[i] for i in ids).replace(" [SEP]", ".").split("[CLS] ")
    expected = ["herd." + " old" * n + "." for n in (5, 4)]
    expected += ["new " * (n - 1) + "new. core core." for n in (4, 4, 1)] + ["a. the."]
    assert [window.strip() for window in said[1:]] == expected and corpus.cut == 1
