import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import toy

from wel_jax import WelError, devices, load_config, read_annotations
from wel_jax.hub import load_pretrained
from wel_jax.members import forward, step, tasks, train, views, waves
from wel_jax.members.encoder import Encoder
from wel_jax.text import Preprocessing

RECIPE = dataclasses.replace(train.Recipe(**load_config().train), epochs=2, precision="float32")


@pytest.fixture(scope="module")
def data():
    return read_annotations(toy.judgements())


@pytest.fixture(scope="module")
def task(data, encoder):
    pretrained = load_pretrained(str(encoder))
    return tasks.whole_task(
        pretrained, Preprocessing(), "mean", data.part("train"), data.part("dev")
    )[0]


def fitted(task, data, members=1, **changes):
    jobs = [train.Job(v, 0, 0.01, 0.01) for v in views.random_views(data.part("train"), members, 0)]
    return list(train.fit(task, jobs, dataclasses.replace(RECIPE, **changes)))


def test_random_views_draw_each_judgement_equally_often(data):
    drawn = np.stack([view.labels for view in views.random_views(data, 2000, 0)])
    assert abs(drawn.mean(0) - data.soft).max() < 0.05
    assert not drawn[:, data.soft == 0].any()
    assert (drawn[1] == views.random_views(data, 2, 0)[1].labels).all()
    assert (drawn[1] != views.random_views(data, 2, 1)[1].labels).any()


def test_topann_views_are_the_busiest_annotators(data):
    found, rows = views.topann_views(data, 10, 0), toy.judgements()
    assert len(found) == 4
    for person, view in enumerate(found):
        said = {data.ids[i]: data.classes[c] for i, c in zip(view.items, view.labels.argmax(1))}
        assert said == {r["id"]: r["label"] for r in rows if r["annotator"] == f"p{person}"}
    with pytest.raises(WelError, match="do not name"):
        views.topann_views(dataclasses.replace(data, annotator=None, annotators=None), 2, 0)


def test_the_step_is_optaxs_clipped_adamw(task, data):
    job = train.Job(views.soft_views(data.part("train"), 1, 0)[0], 0, 0.01, 0.5)
    recipe = dataclasses.replace(RECIPE, epochs=1, clip=0.05)
    (ours,) = train.fit(task, [job], recipe)

    grid = train.grid_of(task, recipe)
    layout = train.packing.pack(task.train.lengths, *grid[1:])
    lessons = list(train._lessons(task, job, recipe, grid, layout, 1))
    rates = jnp.array([rates.learning for _, rates in lessons])
    adamw = optax.adamw(lambda count: rates[count], weight_decay=0.5, mask=step._is_kernel)
    optimiser = optax.chain(optax.clip_by_global_norm(0.05), adamw)
    model = Encoder(task.architecture, "mean", recipe.dropout)

    @jax.jit
    def update(params, state, lesson):
        def loss(params):
            logits = model.apply({"params": params}, lesson.batch, lesson.noise)
            return (optax.softmax_cross_entropy(logits, lesson.labels) * lesson.shares).sum()

        updates, state = optimiser.update(jax.grad(loss)(params), state, params)
        return optax.apply_updates(params, updates), state

    params = forward.unstacked(train._first_progress(task, [job], 1).best, 0)
    state = optimiser.init(params)
    for lesson, _ in lessons:
        params, state = update(params, state, lesson)
    for name, part in [("head", "kernel"), ("embeddings", "words")]:
        np.testing.assert_allclose(ours.best[name][part][0], params[name][part], atol=2e-4)


def test_the_schedule_rises_and_falls():
    expected = [1 / 3, 2 / 3, 1, 3 / 4, 2 / 4, 1 / 4]
    assert train.learning_rates(1.0, 2, 6) == pytest.approx(expected)
    assert train.learning_rates(1.0, 0.34, 6) == pytest.approx(expected)
    assert train.learning_rates(1.0, 0, 2) == pytest.approx([1, 0.5])


def test_accumulation_and_rematerialisation_change_nothing(task, data):
    plain, saving = fitted(task, data)[-1], fitted(task, data, accumulate=3, remat=True)[-1]
    np.testing.assert_allclose(saving.losses, plain.losses, atol=1e-4)


def test_bfloat16_learns_nearly_the_same(task, data):
    half, plain = fitted(task, data, precision="bfloat16")[-1], fitted(task, data)[-1]
    assert (half.losses != plain.losses).any()
    np.testing.assert_allclose(half.dev_ce, plain.dev_ce, atol=0.05)


def test_a_member_is_the_same_alone_as_in_a_wave(task, data):
    np.testing.assert_allclose(
        fitted(task, data, 2)[-1].dev_ce[:1], fitted(task, data)[-1].dev_ce, atol=1e-4
    )


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_large_members_in_turn_learn_as_they_do_together(task, data, monkeypatch, precision):
    def dev_ce():
        step.training_step.cache_clear()
        step.forward_step.cache_clear()
        return fitted(task, data, 3, epochs=1, precision=precision)[-1].dev_ce

    with monkeypatch.context() as patch:
        patch.setattr(step, "LARGE", 0)
        in_turn = dev_ce()
    np.testing.assert_allclose(in_turn, dev_ce(), atol=1e-4 if precision == "float32" else 1e-2)


def test_the_epoch_of_lowest_dev_ce_is_kept(task, data):
    # Against dev labels that are all wrong, learning only does harm.
    misleading = task._replace(dev_soft=np.roll(task.dev_soft, 1, 1))
    first, last = fitted(misleading, data)
    assert last.dev_ce[0, 1] > last.dev_ce[0, 0]
    np.testing.assert_array_equal(last.best["head"]["kernel"], first.state.params["head"]["kernel"])


def test_cached_activations_give_the_trunks_own_logits(task, data):
    trunk, mesh = fitted(task, data)[-1].best, devices.mesh_for(1)
    top, model = (
        tasks.top_task(task, forward.unstacked(trunk, 0), 1, RECIPE),
        Encoder(task.architecture, "mean"),
    )
    assert set(top.params) == {"layer_1", "head"}
    whole = forward.logits(model, trunk, task.dev, mesh)
    np.testing.assert_allclose(
        forward.logits(model, forward.stacked([top.params]), top.dev, mesh), whole, atol=5e-3
    )


def test_running_out_of_memory_names_the_remedies():
    with pytest.raises(WelError, match=r"train\.accumulate.*train\.remat"), waves.memory_advice():
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 1 bytes.")
