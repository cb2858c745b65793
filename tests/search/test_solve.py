import json

import numpy as np
import pytest
import toy
from conftest import refused, wel
from scipy import optimize
from scipy.special import softmax

from wel_jax import Stack, load_config, losses, method, search_weights
from wel_jax.config.load import load_plan
from wel_jax.search import classic, evolution, objective


def joint(path, weights, f1=1, ce=1, md=1, l2=1):
    stack = np.load(path)
    probs, soft = np.tensordot(weights, softmax(stack["dev_logits"], -1), 1), stack["dev_soft"]
    loss = -f1 * (probs.argmax(1) == stack["dev_hard"]).mean() + l2 * np.linalg.norm(weights)
    return (
        loss
        - ce * (soft * np.log(probs.clip(1e-12))).sum(1).mean()
        + md * abs(probs - soft).sum(1).mean()
    )


def searched(path, *flags, **coefs):
    flags = [*flags, *(f"--config.loss.{name}={coef}" for name, coef in coefs.items())]
    return json.loads(wel("search", path, "--json", *flags).out)


@pytest.fixture
def stack(tmp_path):
    return toy.write_stack(tmp_path / "stack.npz")


@pytest.mark.parametrize("optimiser", [*evolution.STRATEGIES, *classic.METHODS])
def test_each_optimiser_finds_scipys_convex_optimum(stack, optimiser):
    coefs = {"f1": 0, "md": 0, "l2": 0.1}
    best = optimize.minimize(
        lambda x: joint(stack, softmax(x), **coefs), np.zeros(4), method="Powell"
    ).fun
    found = searched(stack, f"--config.search.optimiser={optimiser}", **coefs)
    assert found["loss"] == pytest.approx(
        joint(stack, np.array(found["weights"]), **coefs), abs=1e-5
    )
    assert found["loss"] == pytest.approx(best, abs=5e-3 if optimiser == "optuna" else 1e-3)
    assert best < joint(stack, np.full(4, 0.25), **coefs) - 0.01


def test_a_useless_member_is_pruned_and_test_is_never_looked_at(tmp_path):
    def spoil(logits):
        return np.concatenate([logits[:3], -5 * logits[:1]])

    config = load_config("base", {"loss.l2": 0, "loss.f1": 0, "loss.ce": 0})
    one = search_weights(toy.write_stack(tmp_path / "a.npz", dev_logits=spoil), config)
    gone = dict.fromkeys(("test_logits", "test_soft", "test_hard"))
    assert one[3] == 0
    assert (
        one == search_weights(toy.write_stack(tmp_path / "b.npz", dev_logits=spoil, **gone), config)
    ).all()


def test_the_members_that_pruning_leaves_are_searched_again(stack):
    coefs = {"f1": 0, "md": 0, "l2": 1}
    whole = np.array(searched(stack, **coefs)["weights"])
    found = searched(stack, f"--config.search.prune={np.sort(whole)[:2].mean()}", **coefs)
    kept = np.eye(4)[whole > whole.min()]
    best = optimize.minimize(
        lambda x: joint(stack, softmax(x) @ kept, **coefs), np.zeros(3), method="Powell"
    )
    pruned = method.search_and_prune(
        (losses.cross_entropy, losses.l2),
        objective.SplitArrays.of(Stack.load(stack), "dev"),
        objective.Problems(np.ones((1, 2), "f4"), np.full((1, 4), 0.25, "f4"), np.zeros(1, "u4")),
        load_plan("base", {"search.prune": np.sort(whole)[:2].mean().item()}).search,
    )
    np.testing.assert_allclose(pruned[0], softmax(best.x) @ kept, atol=5e-3)
    assert found["loss"] <= best.fun + 1e-4


def test_degenerate_stacks_and_losses_work(stack, tmp_path):
    assert searched(toy.write_stack(tmp_path / "one.npz", members=1))["weights"] == [1]
    same = toy.write_stack(tmp_path / "same.npz", dev_logits=lambda x: x[[0, 0, 0, 0]])
    assert searched(same)["weights"] == pytest.approx([0.25] * 4, abs=0.01)
    for optimiser in ("sep_cma_es", "cma_es"):
        flat = searched(same, f"--config.search.optimiser={optimiser}", ce=0, md=0, l2=0)
        assert sum(flat["weights"]) == pytest.approx(1)
    assert searched(stack, ce=0, md=0, l2=0)["loss"] <= joint(stack, np.full(4, 0.25), 1, 0, 0, 0)


@pytest.mark.parametrize(
    ("body", "message"),
    [("probs[:, 0]", "shape"), ("jnp.log(-probs).mean()", "nan"), ("float(probs[0, 0])", "fails")],
)
def test_a_faulty_loss_is_named(stack, tmp_path, body, message):
    (tmp_path / "mine.py").write_text(f"""
import jax.numpy as jnp
from wel_jax import load_config
def get_config():
    config = load_config()
    config.terms.mine = lambda probs, targets, weights: {body}
    config.loss.mine = 1.0
    return config
""")
    error = refused("search", stack, "--config", tmp_path / "mine.py")
    assert '"mine"' in error
    assert message in error


def test_faulty_coefficients_are_refused(stack):
    assert "needs 4 numbers" in refused("search", stack, "--config.search.weights=1,2")
    assert "from 0 up" in refused("search", stack, "--config.loss.ce=-1")
    assert "from 0 up" in refused("sweep", stack, "--config.sweep.grid.ce=0,-1")
    terms = ("f1", "ce", "md", "l2")
    assert "is 0" in refused("search", stack, *(f"--config.loss.{n}=0" for n in terms))
    assert "is 0" in refused("sweep", stack, *(f"--config.sweep.grid.{n}=0" for n in terms))


def test_a_real_stack(shared):
    path = shared / "stacks/hsbrexit.npz"
    assert searched(path)["loss"] <= joint(path, np.full(10, 0.1))
