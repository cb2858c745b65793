from pathlib import Path

import jax
import numpy as np
import pytest
import toy
from reference.make import KEPT, PRETRAINED, TEXTS
from safetensors.numpy import load_file
from transformers import AutoConfig

from wel_jax import WelError
from wel_jax.config.groups import TextPlan
from wel_jax.members import batches
from wel_jax.models.encoder import Encoder
from wel_jax.models.families import bert
from wel_jax.models.hub import load_pretrained
from wel_jax.models.layers import Compute
from wel_jax.models.text import tokenize

REFERENCE = dict(np.load(Path(__file__).parent.with_name("reference") / "hidden.npz"))


def packed(pretrained, layout):
    return batches.gather(tokenize(pretrained.tokenizer, TextPlan(), TEXTS), np.array(layout), 45)


def assert_matches_pytorch(pretrained, key, **options):
    run = jax.jit(Encoder(pretrained.architecture, compute=Compute(**options)).apply)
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
        pooled = jax.jit(Encoder(pretrained.architecture, 16, pooling).apply)(
            {"params": params}, batch
        )
    items = np.split(REFERENCE["bert"], batch.starts[0, 1:3])
    expected = [item[0] if pooling == "cls" else item.mean(0) for item in items]
    np.testing.assert_allclose(pooled[0, :3], expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_init_makes_the_pretrained_shapes_and_the_weights_map_back(tmp_path, kind):
    pretrained = load_pretrained(str(toy.write_encoder(tmp_path, kind)))
    fresh = Encoder(pretrained.architecture).init(jax.random.key(0), packed(pretrained, [[0]]))
    assert jax.tree.map(np.shape, fresh["params"]) == jax.tree.map(np.shape, pretrained.params)
    saved = load_file(tmp_path / "model.safetensors")
    saved["embeddings.position_embeddings.weight"][: kind == "roberta"] = 0  # It is never read.
    back = bert.to_hugging_face(pretrained.params, AutoConfig.from_pretrained(tmp_path))
    jax.tree.map(np.testing.assert_array_equal, back, saved)
