import signal
import time
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from conftest import finish, launch, wel

from wel_jax.members import checkpoint_clock
from wel_jax.storage import checkpoint

INDEPENDENT = {"members__trunk": "independent", "members__view": "topann"}


def logits(folder):
    return np.load(folder / "stack.npz")["test_logits"]


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="its processes run on the CPU")
def test_a_run_stopped_two_ways_ends_as_an_unbroken_one(independent, training, tmp_path):
    arguments, members = (
        [*training(**INDEPENDENT), "--workdir", tmp_path],
        tmp_path / "members/encoder",
    )
    stops = [
        (".partial-progress-0000-*2", signal.SIGKILL, -signal.SIGKILL),  # In the middle of a save.
        ("progress-0001", signal.SIGTERM, 143),
    ]
    for moment, number, status in stops:
        process = launch(
            *arguments, "--config.train.checkpoint_minutes=1e-9", devices=jax.device_count()
        )
        while not any(members.glob(moment)) and process.poll() is None:
            time.sleep(0.001)
        process.send_signal(number)
        err = finish(process, status).err
        assert "Traceback" not in err
        assert number != signal.SIGTERM or "Resuming topann-00" in err
    wel(*arguments)
    np.testing.assert_array_equal(logits(tmp_path), logits(independent))
    assert not list(members.glob("progress*"))


@pytest.mark.parametrize("saves", [1, 2])
@pytest.mark.usefixtures("saves_every_epoch")
def test_a_shared_run_resumes_exactly_after_any_save(saved, training, tmp_path, monkeypatch, saves):
    real, count = checkpoint.save, iter(range(1, 99))

    def save_then_stop(*args):
        real(*args)
        if next(count) == saves:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "save", save_then_stop)
        wel(*training(), "--workdir", tmp_path, status=130)
    assert "Resuming" in wel(*training(), "--workdir", tmp_path).err
    np.testing.assert_array_equal(logits(tmp_path), logits(saved))


def test_a_run_stopped_within_an_epoch_resumes_exactly(saved, training, tmp_path, monkeypatch):
    real = checkpoint.save

    def save_then_stop(path, *rest):
        real(path, *rest)
        if path.name == "progress-0001-0000002":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "save", save_then_stop)
        wel(*training(train__checkpoint_minutes=1e-9), "--workdir", tmp_path, status=130)
    assert "Resuming trunk after epoch 1 and 2 steps" in wel(*training(), "--workdir", tmp_path).err
    np.testing.assert_array_equal(logits(tmp_path), logits(saved))


def test_a_checkpoint_is_due_by_the_time_since_the_last(monkeypatch):
    now = [0]
    monkeypatch.setattr(checkpoint_clock, "time", SimpleNamespace(monotonic=lambda: now[0]))
    clock = checkpoint_clock.CheckpointClock(minutes=10)
    due = {}
    for now[0] in (59, 60, 599, 600):
        due[now[0]] = clock.is_due_after_epoch(), clock.is_due_after_step(1)
    assert due == {59: (False, False), 60: (True, False), 599: (True, False), 600: (True, True)}
    clock.restart()
    assert not clock.is_due_after_epoch()
