import jax
import numpy as np
import pytest
from scipy.special import softmax

from wel_jax.models.layers import attend_without_mask, dropout
from wel_jax.models.precision import half_product


def test_dropout_has_its_rate_and_independent_masks():
    noise = np.arange(4, dtype=np.uint32)
    masks = np.array(
        [dropout(np.ones((4, 100, 200), "f4"), noise, site, 0.1) for site in (0, 1)]
    ).reshape(8, -1)
    assert (masks == 0).mean() == pytest.approx(0.1, abs=0.003)
    assert masks.mean() == pytest.approx(1, abs=0.005)
    assert abs(np.corrcoef(masks) - np.eye(8)).max() < 0.03
    assert abs(np.corrcoef(masks[0, 1:], masks[0, :-1])[0, 1]) < 0.03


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


@pytest.mark.parametrize("width", [7, 300])
def test_attention_without_a_mask_keeps_items_apart(width):
    rng = np.random.default_rng(0)
    query, key, value = rng.normal(size=(3, 2, width, 2, 16)).astype(np.float32)
    slots = np.sort(rng.integers(-1, width, (2, width)))
    scores = np.einsum("rqhd,rkhd->rhqk", query, key) / 4
    is_same_item = slots[:, None, :, None] == slots[:, None, None, :]
    weights = softmax(np.where(is_same_item, scores, -np.inf), -1)
    expected = np.einsum("rhqk,rkhd->rqhd", weights, value)
    found = np.asarray(attend_without_mask(query, key, value, slots, slots, "xla"))
    np.testing.assert_allclose(found[slots >= 0], expected[slots >= 0], atol=2e-3)
