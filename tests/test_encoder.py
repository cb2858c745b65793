import json
from pathlib import Path

import jax
import numpy as np
import pytest
import toy
from reference.make import KEPT, PRETRAINED, TEXTS

from wel_jax import WelError
from wel_jax.hub import load_pretrained
from wel_jax.members import packing
from wel_jax.members.encoder import Encoder, keep_mask
from wel_jax.members.products import half_product
from wel_jax.text import Preprocessing, clean

REFERENCE = dict(np.load(Path(__file__).parent / "reference" / "hidden.npz"))


def packed(pretrained, layout):
    corpus = packing.tokenize(pretrained.tokenizer, Preprocessing(), TEXTS)
    return packing.gather(corpus, packing.offsets(corpus), np.array(layout), 48)


def assert_matches_pytorch(pretrained, key, **options):
    run = jax.jit(Encoder(pretrained.architecture, **options).apply)
    for layout in ([[0], [1], [2]], [[0, 1, 2, -1]]):  # Padded as PyTorch's are, then packed.
        batch = packed(pretrained, layout)
        with jax.default_matmul_precision("highest"):
            states = np.asarray(run({"params": pretrained.params}, batch))
        np.testing.assert_allclose(states[batch.slots >= 0][:, KEPT], REFERENCE[key], atol=1e-4)


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_hidden_states_match_pytorch(tmp_path, kind):
    assert_matches_pytorch(load_pretrained(str(toy.write_encoder(tmp_path, kind, 0.4))), kind)


@pytest.mark.parametrize("key", PRETRAINED)
def test_pretrained_hidden_states_match_pytorch(key):
    try:
        pretrained = load_pretrained(PRETRAINED[key])
    except WelError as error:
        if "could not be fetched" not in str(error):
            raise
        pytest.skip(f"{PRETRAINED[key]} cannot be downloaded")
    assert_matches_pytorch(pretrained, key)


def test_older_tensor_names_and_the_fused_path_give_the_same(tmp_path):
    toy.write_encoder(tmp_path, scale=0.4, prefix="bert.", norm=("gamma", "beta"))
    assert_matches_pytorch(
        load_pretrained(str(tmp_path)), "bert", fused=jax.default_backend() == "cpu"
    )


@pytest.mark.parametrize("pooling", ["cls", "mean"])
def test_pooling_reads_pytorchs_states(tmp_path, pooling):
    pretrained = load_pretrained(str(toy.write_encoder(tmp_path, scale=0.4)))
    params = {**pretrained.params, "head": {"kernel": np.eye(16), "bias": np.zeros(16)}}
    batch = packed(pretrained, [[0, 1, 2, -1]])
    with jax.default_matmul_precision("highest"):
        pooled = jax.jit(Encoder(pretrained.architecture, pooling).apply)({"params": params}, batch)
    items = np.split(REFERENCE["bert"], batch.starts[0, 1:3])
    expected = [item[0] if pooling == "cls" else item.mean(0) for item in items]
    np.testing.assert_allclose(pooled[0, :3], expected, atol=1e-4)


def test_dropout_has_its_rate_and_independent_masks():
    noise = np.arange(4, dtype=np.uint32)
    masks = np.array([keep_mask(noise, site, (100, 200), 0.1) for site in (0, 1)]).reshape(8, -1)
    assert (masks == 0).mean() == pytest.approx(0.1, abs=0.003)
    assert masks.mean() == pytest.approx(1, abs=0.005)
    assert abs(np.corrcoef(masks) - np.eye(8)).max() < 0.03
    assert abs(np.corrcoef(masks[0, 1:], masks[0, :-1])[0, 1]) < 0.03


@pytest.mark.parametrize("seed", range(5))
def test_packing_places_every_item_once_with_little_padding(seed):
    rng = np.random.default_rng(seed)
    lengths = np.clip(rng.lognormal(3, 0.6, 500), 3, 128).astype(int)
    grid = packing.grid_for(lengths, 16)
    layout = packing.reshuffle(packing.pack(lengths, *grid[1:]), lengths, rng)
    assert sorted(layout[layout >= 0]) == list(range(500))
    assert np.where(layout >= 0, lengths[layout], 0).sum(1).max() <= grid.width
    assert lengths.sum() / (len(layout) * grid.width) > 0.93
    assert 500 / len(packing.in_steps(layout, grid.rows)) == pytest.approx(16, abs=1.5)


def test_truncation_spares_the_short_side_and_the_last_turn(encoder):
    long, short = "old " * 900, "a very small new cider core"
    texts = [(long, short), (short, long), (long, "the", long, short), (short,)]
    corpus = packing.tokenize(load_pretrained(str(encoder)).tokenizer, Preprocessing(), texts)
    assert corpus.cut == 3
    assert corpus.lengths.tolist() == [128, 128, 128, 8]
    for ids in np.split(corpus.inputs, corpus.lengths.cumsum()[:-1]):
        assert short in " ".join(toy.WORDS[i] for i in ids)


def test_cleaning():
    tweet = "RT <user>: I don't &amp; won't #Brexit @you 100% http://t.co/x café مرحباً!"
    assert clean(tweet, "ascii") == "RT I dont wont caf"
    assert clean(tweet, "arabic") == "RT I dont wont caf مرحبا"
    assert clean("Grüße, 3× @du", "letters") == "Grüße"
    assert Preprocessing(join="last")(("a", "b", "c")) == ("c",)
    assert Preprocessing(join="concat")(("a", "", "c")) == ("a c",)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "vocab.txt").unlink(), "no vocabulary"),
        (lambda f: (f / "model.safetensors").unlink(), "no model.safetensors"),
        (lambda f: (f / "model.safetensors").write_bytes(b"cut"), "damaged"),
        (lambda f: (f / "config.json").unlink(), "config.json"),
        (lambda f: (f / "config.json").write_text(json.dumps({"model_type": "gpt2"})), "type gpt2"),
    ],
)
def test_unusable_models_are_named(tmp_path, damage, message):
    damage(toy.write_encoder(tmp_path))
    with pytest.raises(WelError, match=message):
        load_pretrained(str(tmp_path))


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 8, 3), (7, 1, 5), (5, 8, 1), (101, 64, 96)])
def test_half_products_and_their_gradients_match_numpy(shape):
    (tokens, inner, outer), rng = shape, np.random.default_rng(0)
    # Small whole numbers are exact in bfloat16.
    x, kernel, pull = (
        rng.integers(-8, 9, (2, *size)).astype(np.float32)
        for size in ((tokens, inner), (inner, outer), (tokens, outer))
    )

    def all_three(x, kernel, pull):
        product, backward = jax.vjp(half_product, x, kernel)
        return product, *backward(pull)

    together = jax.jit(jax.vmap(all_three))(x, kernel, pull)
    alone = jax.jit(all_three)(x[0], kernel[0], pull[0])
    expected = x @ kernel, pull @ kernel.swapaxes(1, 2), x.swapaxes(1, 2) @ pull
    for both, one, right in zip(together, alone, expected):
        np.testing.assert_array_equal(both, right)
        np.testing.assert_array_equal(one, right[0])
