import dataclasses

import jax
import numpy as np
import optax
import pytest
import toy
from scipy.special import softmax
from scipy.stats import entropy
from sklearn.metrics import f1_score

from wel_jax import WelError, read_annotations
from wel_jax.config.load import load_plan
from wel_jax.members import (
    batches,
    epochs,
    forward,
    inputs,
    loop,
    loss_scaling,
    memory,
    optimisers,
    parallel,
    step,
    views,
)
from wel_jax.members.divergence import DivergenceWatch
from wel_jax.members.member import Member
from wel_jax.members.objectives import ordinal_cross_entropy
from wel_jax.members.progress import Progress, score_on_dev
from wel_jax.models.hub import load_pretrained
from wel_jax.models.layers import Compute
from wel_jax.questions import OneLabel
from wel_jax.runtime import sharding

GROUP = load_plan(
    "base", {"train.epochs": 2, "train.precision": "float32", "train.dropout": 0.1}
).groups[0]


@pytest.fixture(scope="module")
def data():
    return read_annotations(toy.judgements())


@pytest.fixture(scope="module")
def task(data, encoder):
    pretrained = load_pretrained(str(encoder))
    return inputs.for_whole_encoder(pretrained, GROUP, data.part("train"), data.part("dev"))


def fitted(task, data, members=1, precision="float32", view="random", **changes):
    task = task._replace(encoder=task.encoder.clone(compute=Compute(jax.numpy.dtype(precision))))
    drawn = views.draw(view, data.part("train"), members, 0)
    together = [Member(one, 0, 0.01, 0.01, 0.1) for one in drawn]
    return list(loop.fit(task, together, dataclasses.replace(GROUP.train, **changes)))


def test_training_equals_adamw_written_out_in_numpy(task, data):
    member = Member(views.draw("soft", data.part("train"), 1, 0)[0], 0, 0.01, 2.0, 0.1)
    plan = dataclasses.replace(GROUP.train, epochs=1, clip=0.05, warmup=2)
    (ours,) = loop.fit(task, [member], plan)

    grid = batches.grid_for(task.train.lengths, plan.batch_size)
    steps = list(
        epochs.epoch_batches(task, member, grid, batches.pack(task.train.lengths, *grid[1:]), 1)
    )
    assert sum(batch.weights.sum() for batch in steps) == pytest.approx(len(steps))
    model = task.encoder.clone(compute=Compute(dropout=0.1))

    @jax.jit
    @jax.value_and_grad
    def gradient(params, batch):
        logits = model.apply({"params": params}, batch.tokens, batch.seeds)
        return (optax.softmax_cross_entropy(logits, batch.labels) * batch.weights).sum()

    first = parallel.unstacked(loop.first_progress(task, [member], 1).best, 0)
    paths, params = zip(*jax.tree.leaves_with_path(first))
    params, mean, square = list(params), [0] * len(paths), [0] * len(paths)
    rates = [1 / 3, 2 / 3, *np.linspace(1, 0, len(steps) - 2, endpoint=False)]
    for t, (batch, rate) in enumerate(zip(steps, rates), 1):
        loss, grads = gradient(jax.tree.unflatten(jax.tree.structure(first), params), batch)
        assert ours.losses[0, 0, t - 1] == pytest.approx(float(loss), abs=1e-4)
        grads = [np.asarray(x) for x in jax.tree.leaves(grads)]
        scale = min(1, 0.05 / np.sqrt(sum((x**2).sum() for x in grads)))
        for i, grad in enumerate(grads):
            mean[i] = 0.9 * mean[i] + 0.1 * scale * grad
            square[i] = 0.999 * square[i] + 0.001 * (scale * grad) ** 2
            update = mean[i] / (1 - 0.9**t) / (np.sqrt(square[i] / (1 - 0.999**t)) + 1e-8)
            decay = 2.0 * (paths[i][-1].key == "kernel") * params[i]
            params[i] = np.float32(params[i] - 0.01 * rate * (update + decay))
    for path, found, expected in zip(paths, jax.tree.leaves(ours.best), params):
        # A key's bias has no gradient but rounding, which Adam would scale up.
        if [part.key for part in path[1:]] != ["key", "bias"]:
            np.testing.assert_allclose(found[0], expected, atol=3e-4)


@pytest.mark.parametrize(
    ("warmup", "expected"),
    [
        (2, [1 / 3, 2 / 3, 1, 3 / 4, 2 / 4, 1 / 4]),
        (0.34, [1 / 3, 2 / 3, 1, 3 / 4, 2 / 4, 1 / 4]),
        (0, np.arange(6, 0, -1) / 6),
        (500, np.arange(1, 7) / 6),
    ],
)
def test_the_schedule_rises_and_falls(warmup, expected):
    plan = dataclasses.replace(GROUP.train, warmup=warmup)
    hyper = loop.hyperparameters(Member(None, 0, 1.0, 0.0), plan, steps_per_epoch=3)
    np.testing.assert_allclose(optimisers.schedule(hyper)(np.arange(6)), expected, rtol=1e-6)


def test_a_head_starts_at_the_class_prior(task):
    view = views.View("v", (0, 0), np.arange(7), np.eye(3)[[0, 0, 0, 0, 0, 1, 1]])
    head = loop.first_progress(task, [Member(view, 0, 1, 0)], 1).best["head"]
    np.testing.assert_allclose(np.exp(head["bias"][0]), [0.6, 0.3, 0.1])


def test_accumulation_and_rematerialisation_change_nothing(task, data):
    plain, saving = fitted(task, data)[-1], fitted(task, data, accumulate=3, remat=True)[-1]
    np.testing.assert_allclose(saving.losses, plain.losses, atol=1e-4)


def test_bfloat16_learns_nearly_the_same(task, data):
    half, plain = fitted(task, data, precision="bfloat16")[-1], fitted(task, data)[-1]
    assert (half.losses != plain.losses).any()
    np.testing.assert_allclose(half.dev_ce, plain.dev_ce, atol=0.05)


def test_a_member_with_a_shorter_epoch_is_the_same_alone_as_with_others(task, data):
    together = fitted(task, data, 4, view="topann")[-1]
    rarest = Member(views.draw("topann", data.part("train"), 4, 0)[3], 0, 0.01, 0.01, 0.1)
    *_, alone = loop.fit(task, [rarest], GROUP.train)
    steps = alone.losses.shape[2]
    assert np.isnan(together.losses[3, :, steps:]).all() and steps < together.losses.shape[2]
    np.testing.assert_allclose(together.losses[3, :, :steps], alone.losses[0], atol=1e-4)
    np.testing.assert_allclose(together.dev_ce[3], alone.dev_ce[0], atol=1e-4)


def test_members_side_by_side_learn_as_they_do_under_an_accelerators_vmap(task, data, monkeypatch):
    def dev_ce():
        step.make_train_step.cache_clear()
        step.compile_gradients.cache_clear()
        forward.compile_forward.cache_clear()
        return fitted(task, data, 3, epochs=1, attention="plain")[-1].dev_ce

    with monkeypatch.context() as patch:
        patch.setattr(jax, "default_backend", lambda: "tpu")
        under_vmap = dev_ce()
    np.testing.assert_allclose(under_vmap, dev_ce(), atol=1e-4)


@pytest.mark.usefixtures("saves_every_epoch")
def test_the_epoch_of_lowest_dev_ce_is_kept(task, data):
    # Against dev labels that are all wrong, learning only does harm.
    misleading = task._replace(dev_soft=np.roll(task.dev_soft, 1, -1))
    first, last = fitted(misleading, data)
    assert last.dev_ce[0, 1] > last.dev_ce[0, 0]
    np.testing.assert_array_equal(last.best["head"]["kernel"], first.state.params["head"]["kernel"])


def test_the_best_epoch_is_kept_and_patience_counts_from_it():
    progress = Progress.at_start({"w": np.zeros(2)}, members=2, steps=1)
    for epoch, scores in enumerate(np.array([[0.3, 0.9], [0.9, 0.5], [0.5, 0.7]]), 1):
        progress = progress.after_epoch({"w": np.full(2, epoch)}, scores, scores, np.zeros((2, 1)))
    assert progress.best["w"].tolist() == [1, 2]
    assert progress.is_training(patience=2).tolist() == [False, True]


def test_training_stops_when_dev_no_longer_improves(task, data):
    misleading = task._replace(dev_soft=np.roll(task.dev_soft, 1, -1))
    last = fitted(misleading, data, epochs=20, patience=2, warmup=0)[-1]
    assert last.epoch == last.best_epochs[0] + 2 < 20


@pytest.mark.parametrize(("metric", "average"), [("f1", "micro"), ("macro_f1", "macro")])
def test_an_epochs_f1_is_that_of_scikit_learn(metric, average):
    rng = np.random.default_rng(0)
    logits, soft = rng.normal(size=(2, 40, 3)), rng.dirichlet([1, 1, 1], (40, 1))
    _, scores = score_on_dev(logits, soft, OneLabel(("a", "b", "c")), metric)
    expected = [f1_score(soft[:, 0].argmax(1), x.argmax(1), average=average) for x in logits]
    np.testing.assert_allclose(-scores, expected, atol=1e-3)


@pytest.mark.usefixtures("saves_every_epoch")
def test_float16_learns_nearly_the_same_and_skips_steps_that_overflow(task, data, monkeypatch):
    half, plain = fitted(task, data, precision="float16")[-1], fitted(task, data)[-1]
    assert (half.losses != plain.losses).any()
    np.testing.assert_allclose(half.dev_ce, plain.dev_ce, atol=0.01)

    monkeypatch.setattr(loss_scaling, "_FIRST_FACTOR", 2.0**24)
    first, _ = fitted(task, data, precision="float16")
    assert first.state.loss_scale.factor[0] < 2.0**23
    assert all(np.isfinite(array).all() for array in jax.tree.leaves(first.state.params))


def test_float16_gradients_that_no_scale_makes_finite_are_a_divergence(task, data, monkeypatch):
    def kinked(logits, labels):
        return jax.numpy.sqrt(0 * logits.sum(-1))  # It is 0, and its gradient is NaN.

    monkeypatch.setattr(loss_scaling, "_FIRST_FACTOR", 4.0)
    with pytest.raises(WelError, match="diverged in epoch 1"):
        fitted(task, data, precision="float16", loss=kinked)


def test_a_resumed_wave_knows_who_diverged_and_when(data):
    members = [Member(view, 0, 0.01, 0.01) for view in views.draw("random", data, 4, 0)]
    progress = Progress.at_start({}, members=4, steps=3)._replace(
        epoch=2,
        dev_scores=np.array([[np.inf, np.nan], [2, 1], [2, 1], [2, 1]]),
        open_losses=np.array([[np.nan, np.nan], [1, np.nan], [1, np.nan], [1, 1]]),
    )
    errors = {}
    watch = DivergenceWatch(members, GROUP.train, errors.__setitem__)
    watch.check_resumed(progress, steps=np.array([3, 3, 1, 3]))  # The third has had its one batch.
    assert watch.is_sound.tolist() == [False, False, True, True]
    assert "in epoch 1" in str(errors[0]) and "in epoch 3" in str(errors[1])


def test_members_that_do_not_fit_the_device_are_made_lighter_or_refused(task, data, monkeypatch):
    members = [Member(views.draw("soft", data.part("train"), 1, 0)[0], 0, 0.01, 0.01)]
    needed = memory.bytes_needed(task, members, GROUP.train)
    monkeypatch.setattr(memory, "device_memory", lambda: 2 * needed)
    assert memory.fitting_wave(task, members, GROUP.train) == (1, GROUP.train)
    monkeypatch.setattr(memory, "device_memory", lambda: needed)
    assert memory.fitting_wave(task, members, GROUP.train)[1].accumulate > 1
    monkeypatch.setattr(memory, "device_memory", lambda: 1000)
    monkeypatch.setattr(memory, "bytes_needed", lambda *arguments: needed)
    with pytest.raises(WelError, match=r"even with the least memory.*text\.max_length"):
        memory.fitting_wave(task, members, GROUP.train)


def test_a_top_on_cached_states_gives_the_whole_encoders_logits_and_dev_ce(task, data):
    last, mesh = fitted(task, data)[-1], sharding.mesh_for(1)
    top = inputs.for_top(task, task.vocabulary.expand(parallel.unstacked(last.best, 0)), 1)
    assert set(top.params) == {"layer_1", "head"}
    whole = forward.logits(forward.bind(task.encoder, last.best, mesh), task.dev, mesh)
    above = forward.bind(top.encoder, parallel.stacked([top.params]), mesh)
    np.testing.assert_allclose(forward.logits(above, top.dev, mesh), whole, atol=5e-3)
    expected = optax.softmax_cross_entropy(whole[0], task.dev_soft[:, 0]).mean()
    assert last.dev_ce.min() == pytest.approx(float(expected), abs=1e-5)


def test_running_out_of_memory_names_the_remedies():
    with pytest.raises(WelError, match=r"train\.accumulate.*train\.remat"), memory.memory_advice():
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 1 bytes.")


def test_the_ordinal_loss_adds_each_steps_binary_cross_entropy():
    logits, labels = np.log([[0.5, 0.3, 0.2]]), np.array([[0.0, 0.75, 0.25]])
    plain = -0.75 * np.log(0.3) - 0.25 * np.log(0.2)
    steps = -np.log(0.5) - 0.75 * np.log(0.8) - 0.25 * np.log(0.2)
    assert ordinal_cross_entropy(logits, labels) == pytest.approx([plain + steps], abs=1e-5)


def test_calibrated_ce_forgives_confidence_and_not_a_wrong_order():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(200, 3))
    soft = softmax(truth, 1)[:, None]
    timid, overconfident = 0.8 * truth + 0.3 * rng.normal(size=truth.shape), 3 * truth
    task = OneLabel(("a", "b", "c"))
    ce, calibrated = score_on_dev(np.stack([timid, overconfident]), soft, task, "calibrated_ce")
    assert ce[0] < ce[1] and calibrated[1] < calibrated[0]
    assert calibrated[1] == pytest.approx(entropy(soft[:, 0], axis=1).mean(), abs=1e-3)
