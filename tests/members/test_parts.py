"""A user's own optimiser, view, item weights and search strategy."""

import dataclasses
import functools
import json

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import toy
from sklearn.linear_model import LogisticRegression

import wel_jax
from wel_jax import Ensemble, Run, Stack, WelError, load_config, parts, read_annotations
from wel_jax.config.load import load_plan
from wel_jax.members import batches, epochs, inputs, loop, optimisers, regression, views
from wel_jax.members.item_weights import weigh
from wel_jax.members.kinds import GroupData, linear
from wel_jax.members.member import Member
from wel_jax.models.hub import load_pretrained
from wel_jax.storage import checkpoint
from wel_jax.storage.group_folder import GroupFolder

GROUP = load_plan(
    "base", {"train.epochs": 1, "train.precision": "float32", "train.dropout": 0.1}
).groups[0]


@pytest.fixture(scope="module")
def train():
    return read_annotations(toy.judgements()).part("train")


@pytest.fixture(scope="module")
def task(train, encoder):
    return inputs.for_whole_encoder(load_pretrained(str(encoder)), GROUP, train, train)


def config(encoder, **keys):
    usual = {"encoder.name": str(encoder), "members.count": 3, "train.learning_rate": 0.01}
    return load_config("base:fast", usual | {k.replace("__", "."): v for k, v in keys.items()})


def test_members_with_other_lengths_follow_their_own_cosine_schedules(task, train):
    def drift(hyper):
        """Moves every parameter by the rate, whatever its gradient."""
        rate = optax.warmup_cosine_decay_schedule(0, hyper.learning_rate, 1, hyper.steps)
        ones = optax.stateless_with_tree_map(lambda gradient, _: jnp.ones_like(gradient))
        return optax.chain(ones, optax.scale_by_schedule(rate))

    members = [Member(x, 0, 0.01, 0.0) for x in views.draw("topann", train, 4, 0)]
    (last,) = loop.fit(task, members, dataclasses.replace(GROUP.train, optimiser=drift))
    steps = np.isfinite(last.losses[:, 0]).sum(1)
    expected = [(0.005 * (1 + np.cos(np.pi * np.arange(n - 1) / (n - 1)))).sum() for n in steps]
    moved = last.best["layer_0"]["up"]["bias"] - task.params["layer_0"]["up"]["bias"]
    assert len(set(steps)) > 1
    np.testing.assert_allclose(moved[:, 0], expected, rtol=1e-4)


@pytest.mark.parametrize(
    "make",
    [
        lambda hyper: optax.adafactor(hyper.learning_rate),
        lambda hyper: optax.MultiSteps(parts.adamw(hyper), 2),
        lambda hyper: optax.polyak_sgd(),
        lambda hyper: optax.inject_hyperparams(optax.sgd)(0.1, momentum=0.9),
    ],
)
def test_other_kinds_of_transformation_run(make):
    found = optimisers.fingerprint(dataclasses.replace(GROUP.train, optimiser=make), ())
    assert np.any(found["values"])


def test_an_item_weight_of_two_is_the_item_twice(task, train):
    weights = np.arange(len(train)) % 3.0
    view = views.draw("soft", train, 1, 0)[0].weighted(weights)
    member, grid = Member(view, 0, 0, 0), batches.grid_for(task.train.lengths, 16)
    layout = batches.pack(task.train.lengths[view.items], *grid[1:])
    steps = list(epochs.epoch_batches(task, member, grid, layout, 1))
    mean = sum(np.einsum("rs,rsc->c", x.weights, x.labels) for x in steps) / len(steps)
    np.testing.assert_allclose(mean, train.soft.repeat(weights.astype(int), 0).mean(0), atol=1e-5)


def test_the_linear_member_takes_the_weights(train, monkeypatch, tmp_path):
    monkeypatch.setattr(regression, "STRENGTHS", (1.0,))
    weights, texts = np.where(train.hard == 0, 2.4, 0.3), [text for (text,) in train.texts]
    plan = load_plan("base", {"train.item_weights": lambda train: weights}).groups[-1]
    linear.prepare(plan, GroupData(train, train, (), None), None)(GroupFolder(tmp_path))
    ours, (items, labels) = linear.load(tmp_path, {}, ""), np.nonzero(train.soft)
    rows = ours.vectorizer.transform(texts)
    theirs = LogisticRegression().fit(
        rows[items], labels, (train.soft.T * weights).T[items, labels]
    )
    said = jax.nn.softmax(ours.logits(train.texts)[0])
    np.testing.assert_allclose(said, theirs.predict_proba(rows), atol=0.02)


def test_annohard_and_annosoft_by_hand():
    votes = [{"ann": "x", "bo": "x", "cy": "y"}, {"ann": "y", "cy": "y"}]
    data = read_annotations([{"text": f"t{i}", "labels": x} for i, x in enumerate(votes)])
    assert parts.annohard(data).tolist() == [1 + 1 + 0.5, 1 + 0.5]
    np.testing.assert_allclose(parts.annosoft(data), [5 / 6 + 2 / 3 + 1, 5 / 6 + 1])
    plan = dataclasses.replace(GROUP.train, item_weights="annohard")
    assert weigh(plan, data).tolist() == [1.25, 0.75]


def test_a_built_in_view_can_be_wrapped_and_cannot_change_the_data(train):
    def every_other(key, train, member):
        labels, train.soft[:] = parts.random(key, train), 0
        return labels, np.arange(len(train)) % 2 == member

    ours, built_in = views.draw(every_other, train, 2, 5)[1], views.draw("random", train, 2, 5)[1]
    np.testing.assert_array_equal(ours.labels, built_in.labels[1::2])
    assert train.soft.any(1).all()


def faulty(key, train):
    return train.soft[:, 7]


@pytest.mark.parametrize(
    ("key", "function", "message"),
    [
        ("members.view", faulty, r"\(faulty\) fails at line \d+: IndexError"),
        ("members.view", lambda key, train: train.hard, r"returns shape \(90,\)"),
        ("members.view", lambda key, train: train.soft * np.nan, 'NaN or infinity for item "i0"'),
        ("members.view", lambda key, train: train.soft / 2, "sum to neither"),
        ("members.view", lambda key, train: train.soft * 0, "no item"),
        ("members.view", lambda key, train: np.random.permutation(train.soft), "each time"),
        ("train.item_weights", lambda train: train.soft, "returns shape"),
        ("train.item_weights", lambda train: train.judges - 3, "gives -1"),
        ("train.item_weights", lambda train: train.judges * np.inf, "gives inf"),
        ("train.optimiser", lambda hyper: hyper.steps, "returns a int"),
        ("train.optimiser", lambda hyper: optax.sgd(np.nan), "gives nan"),
        ("train.optimiser", lambda hyper: optax.sgd(0.1), r"not use hyper\.learning_rate"),
        ("train.optimiser", optax.lion(0.1), "a function that gives it"),
        (
            "train.optimiser",
            lambda hyper: optax.sgd(optax.warmup_cosine_decay_schedule(0, hyper[0], 19, hyper[3])),
            "It had Hyperparameters",
        ),
        ("train.loss", lambda logits, labels: jnp.log(logits).sum(1), "gives nan"),
        ("train.loss", lambda logits, labels: (logits * jnp.log(labels)).sum(1), "share is 0"),
        ("search.optimiser", lambda size, solution: size, "returns a int"),
    ],
)
def test_a_faulty_part_is_named_before_training(key, function, message, table, encoder, tmp_path):
    with pytest.raises(WelError, match=message) as caught:
        wel_jax.train(table, workdir=tmp_path, config=config(encoder, **{key: function}))
    assert key in str(caught.value) and not (tmp_path / "members").exists()


@pytest.mark.usefixtures("saves_every_epoch")
def test_own_parts_resume_exactly_and_are_the_runs_identity(table, encoder, tmp_path, monkeypatch):
    def noisy(hyper, decay=0.9):
        lion = optax.lion(hyper.learning_rate / 3, decay, mu_dtype=jnp.bfloat16)
        return optax.chain(optax.add_noise(0.01, 0.55, key=jax.random.key(0)), lion)

    def crowd(key, train, prior=0.1):
        return np.array(
            [
                np.random.default_rng(np.asarray(jax.random.key_data(key))).dirichlet(x + prior)
                for x in train.votes
            ]
        )

    own = {
        "train.optimiser": noisy,
        "members.view": crowd,
        "members.trunk": "independent",
        "members.count": 2,
        "train.item_weights": lambda x: x.judges,
    }

    def run(name, **changes):
        return wel_jax.train(
            table, workdir=tmp_path / name, config=config(encoder, **own | changes)
        )

    def save_then_stop(*args, real=checkpoint.save):
        real(*args)
        raise KeyboardInterrupt

    run("whole")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoint, "save", save_then_stop)
        run("stopped")
    run("stopped")
    whole, stopped = (Run(tmp_path / x).stack.splits["test"].logits for x in ("whole", "stopped"))
    np.testing.assert_array_equal(whole, stopped)
    assert Ensemble.load(tmp_path / "whole").predict(["cider core"]) == ["apple"]
    others = [
        ("train.optimiser", functools.partial(noisy, decay=0.8)),
        ("train.optimiser", "adamw"),
        ("members.view", functools.partial(crowd, prior=0.2)),
        ("train.item_weights", lambda train: train.judges**2),
    ]
    for key, other in others:
        with pytest.raises(WelError, match=f"another run: {key} computes something else. Pass"):
            run("whole", **{key: other})


def test_a_folder_from_before_the_parts_had_the_built_in_ones(folder, table, encoder):
    record = json.loads((folder / "run.json").read_text())
    del record["settings"]["train.optimiser"], record["settings"]["train.item_weights"]
    (folder / "run.json").write_text(json.dumps({"format": 1, "settings": record["settings"]}))
    own = config(encoder, train__item_weights="annosoft", members__learning_rate=0.003)
    with pytest.raises(WelError, match=r"run: train\.item_weights was equal and is now annosoft"):
        wel_jax.train(table, workdir=folder, config=own)


def test_any_evosax_strategy_searches_with_its_parameters(tmp_path):
    from evosax import algorithms

    def spread(population_size, solution, std):
        strategy = algorithms.SimpleES(population_size, solution)
        return strategy, strategy.default_params.replace(std_init=std)

    stack = Stack.load(toy.write_stack(tmp_path / "stack.npz"))

    def searched(part):
        settings = {"search.optimiser": part, "loss.f1": 0, "loss.md": 0, "search.prune": 0}
        return wel_jax.search_weights(stack, load_config("base", settings))

    expected = searched("scipy")
    for part in algorithms.xNES, functools.partial(algorithms.SV_CMA_ES, num_populations=2):
        np.testing.assert_allclose(searched(part), expected, atol=0.01)
    assert abs(searched(functools.partial(spread, std=1e-6)) - 0.25).max() < 0.01
    with pytest.raises(WelError, match=r"search\.optimiser \(spread\) gives NaN"):
        searched(functools.partial(spread, std=np.nan))
