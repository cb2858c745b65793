import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
import toy
from conftest import ROOT, refused, wel
from scipy import optimize
from scipy.special import softmax

from wel_jax import load_config, search_weights
from wel_jax.report.figures import pareto_front
from wel_jax.search.solve import OPTIMISERS

FEW = ["--config.sweep.grid.f1=0,1", "--config.sweep.grid.ce=0,1", "--config.sweep.plots=False"]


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


@pytest.mark.parametrize("optimiser", OPTIMISERS)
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


def test_every_setting_of_the_papers_grid(stack, tmp_path):
    # One generation finds next to nothing, so it is the floor that must hold.
    wel("sweep", stack, "--workdir", tmp_path, "--config.search.generations=1")
    table = pd.read_csv(tmp_path / "sweep.csv")
    assert len(table) == len(table.filter(like="coef_").drop_duplicates()) == 1295
    assert list(table)[:8] == [
        *("coef_f1", "coef_ce", "coef_md", "coef_l2"),
        *("loss", "members", "dev_f1", "dev_macro_f1"),
    ]
    weights, coefs = table.filter(regex="^w_").to_numpy(), table.filter(like="coef_").to_numpy()
    assert ((weights == 0) | (weights > 1e-3)).all()
    np.testing.assert_allclose(weights.sum(1), 1, atol=1e-6)
    np.testing.assert_array_equal(table["members"], (weights > 0).sum(1))
    for simple in [np.full(4, 0.25), *np.eye(4)]:
        terms = [joint(stack, simple, *unit) for unit in np.eye(4)]
        assert (table["loss"] <= coefs @ terms + 1e-5).all()
    for row in range(0, 1295, 97):
        assert table["loss"][row] == pytest.approx(
            joint(stack, weights[row], *coefs[row]), abs=1e-5
        )
    for plot in ("tradeoff", "weights"):
        assert (tmp_path / f"sweep-{plot}.png").read_bytes().startswith(b"\x89PNG")


def test_the_printed_command_gives_the_run_the_best_weights(folder):
    command = wel("sweep", folder / "stack.npz", *FEW).out.splitlines()[-1]
    assert "Using the 3 members" in wel(*shlex.split(command)[1:]).err
    table, report = (
        pd.read_csv(folder / "sweep.csv"),
        json.loads((folder / "report.json").read_text()),
    )
    chosen = (
        table.filter(like="coef_")
        == [report["config"]["loss"][n] for n in ("f1", "ce", "md", "l2")]
    ).all(axis=1)
    assert table["dev_ce"][chosen].item() == pytest.approx(table["dev_ce"].min(), abs=1e-6)
    assert report["weights"] == pytest.approx(
        table.filter(regex="^w_")[chosen].to_numpy()[0], abs=1e-6
    )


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


def test_degenerate_stacks_and_losses_work(stack, tmp_path):
    assert searched(toy.write_stack(tmp_path / "one.npz", members=1))["weights"] == [1]
    same = toy.write_stack(tmp_path / "same.npz", dev_logits=lambda x: x[[0, 0, 0, 0]])
    assert searched(same)["weights"] == pytest.approx([0.25] * 4, abs=0.01)
    for optimiser in ("sep_cma_es", "cma_es"):
        flat = searched(same, f"--config.search.optimiser={optimiser}", ce=0, md=0, l2=0)
        assert sum(flat["weights"]) == pytest.approx(1)
    assert searched(stack, ce=0, md=0, l2=0)["loss"] <= joint(stack, np.full(4, 0.25), 1, 0, 0, 0)


def test_samples_sizes_and_seeds(stack, tmp_path):
    sizes = ["--config.sweep.sample=5", "--config.sweep.sizes=1,4", "--config.search.seeds=2"]
    wel("sweep", stack, "--workdir", tmp_path, *sizes, "--config.sweep.plots=False")
    table = pd.read_csv(tmp_path / "sweep.csv")
    assert table["size"].tolist() == [1, 4] * 5
    assert (table["members"][::2] == 1).all()
    assert (table["loss"][1::2].to_numpy() < table["loss"][::2].to_numpy()).all()
    assert table.filter(like="coef_").to_numpy().max() <= 1
    assert "only 4 members" in refused(
        "sweep", stack, "--workdir", tmp_path, "--config.sweep.sizes=5"
    )


def test_the_manuals_own_loss(stack, tmp_path):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/losses.md").read_text(), re.DOTALL)[1]
    (tmp_path / "mine.py").write_text(example)
    wel("sweep", stack, "--config", tmp_path / "mine.py", "--workdir", tmp_path, *FEW)
    table, arrays = pd.read_csv(tmp_path / "sweep.csv"), np.load(stack)
    row = table.iloc[-1]
    probs = np.tensordot(row.filter(regex="^w_").to_numpy(), softmax(arrays["dev_logits"], -1), 1)
    expected = (0.5 * (np.sqrt(probs) - np.sqrt(arrays["dev_soft"])) ** 2).sum(1).mean()
    assert row["dev_hellinger"] == pytest.approx(expected, abs=1e-5)
    assert table["coef_hellinger"].nunique() == 3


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


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dev_soft": lambda x: x[:-1]}, "[members, items, classes]"),
        ({"test_logits": lambda x: x[:2]}, "same members"),
        ({"dev_logits": lambda x: np.where(x == x[1, 2, 0], np.nan, x)}, "dev_logits[1, 2]"),
        ({"dev_hard": None}, "no dev_hard"),
        ({"test_soft": lambda x: x * 1.04}, "more than .03"),
        ({"dev_hard": lambda x: x + 1}, "no class"),
        ({"values": np.array([1, 2, 3], object)}, "not objects"),
    ],
)
def test_a_faulty_stack_is_refused(tmp_path, changes, message):
    assert message in refused("search", toy.write_stack(tmp_path / "bad.npz", **changes))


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


def test_the_pareto_front_matches_its_definition():
    costs = np.random.default_rng(0).integers(6, size=(80, 3))
    beaten = [((costs <= row).all(1) & (costs < row).any(1)).any() for row in costs]
    assert (pareto_front(costs) != beaten).all()
