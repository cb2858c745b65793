"""Real processes: killed and resumed, on odd numbers of devices, and two at a time."""

import json
import signal
import socket
import time

import jax
import numpy as np
import pandas as pd
import pytest
from conftest import finish, launch, wel

from wel_jax import checkpoint

INDEPENDENT = {"members__trunk": "independent", "members__view": "topann"}

pytestmark = pytest.mark.skipif(
    jax.default_backend() != "cpu", reason="these compare with processes on simulated CPU devices"
)


def logits(folder):
    return np.load(folder / "stack.npz")["test_logits"]


def test_a_run_stopped_three_ways_ends_as_an_unbroken_one(independent, training, tmp_path):
    arguments, members = (
        [*training(**INDEPENDENT), "--workdir", tmp_path],
        tmp_path / "members/encoder",
    )
    stops = [
        (".partial-progress-0002", signal.SIGKILL, -signal.SIGKILL),  # In the middle of a save.
        ("topann-00", signal.SIGTERM, 143),
        ("topann-01", signal.SIGINT, 130),
    ]
    for moment, number, status in stops:
        process = launch(*arguments, devices=jax.device_count(), preexec_fn=_hear_interrupts)
        while not (members / moment).exists() and process.poll() is None:
            time.sleep(0.001)
        process.send_signal(number)
        err = finish(process, status).err
        assert "Traceback" not in err
        assert number != signal.SIGTERM or "Resuming topann-00" in err
    wel(*arguments)
    np.testing.assert_array_equal(logits(tmp_path), logits(independent))
    assert not list(members.glob("progress*"))


def _hear_interrupts():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell's background job starts deaf to them.


@pytest.mark.parametrize("saves", [1, 3, 5, 7])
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


@pytest.fixture(scope="module")
def ten(training, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ten")
    wel(*training(members__count=10), "--workdir", folder)
    return folder


@pytest.mark.parametrize("devices", [3, 4, 8])
def test_ten_members_on_any_number_of_devices(ten, training, tmp_path, devices):
    done = finish(launch(*training(members__count=10), "--workdir", tmp_path, devices=devices))
    assert f"Devices: {devices} x cpu" in done.err
    np.testing.assert_allclose(logits(tmp_path), logits(ten), atol=5e-3)


def test_three_uneven_members_on_eight_devices(independent, training, tmp_path):
    finish(launch(*training(**INDEPENDENT), "--workdir", tmp_path, devices=8))
    np.testing.assert_allclose(logits(tmp_path), logits(independent), atol=1e-3)


def on_two_hosts(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    hosts = [f"--config.hosts.coordinator=127.0.0.1:{port}", "--config.hosts.count=2"]
    processes = [launch(*arguments, *hosts, f"--config.hosts.index={index}") for index in (0, 1)]
    try:
        return [finish(process) for process in processes]
    finally:
        processes[1].kill()


def test_two_processes_train_and_sweep_as_one(independent, training, tmp_path):
    first, second = on_two_hosts(*training(**INDEPENDENT), "--workdir", tmp_path)
    assert "on 2 hosts" in first.err
    assert "averaging" in first.out
    assert "averaging" not in second.out
    np.testing.assert_allclose(logits(tmp_path), logits(independent), atol=1e-3)
    assert len(json.loads((tmp_path / "report.json").read_text())["weights"]) == 3

    sweep = ["sweep", tmp_path / "stack.npz", "--config.sweep.grid.l2=1", "--config.sweep.plots=0"]
    on_two_hosts(*sweep)
    wel(*sweep, "--workdir", tmp_path / "alone")
    together, alone = (pd.read_csv(f / "sweep.csv") for f in (tmp_path, tmp_path / "alone"))
    np.testing.assert_allclose(together["loss"], alone["loss"], atol=1e-4)
