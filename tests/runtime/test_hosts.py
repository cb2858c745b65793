"""Two processes as one run, on the loopback address."""

import json
import signal
import socket
import threading
import time

import jax
import numpy as np
import pandas as pd
import pytest
from conftest import finish, launch, refused, wel

from wel_jax.runtime import hosts

INDEPENDENT = {"members__trunk": "independent", "members__view": "topann"}


def flags(count=2):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    return [f"--config.hosts.coordinator=127.0.0.1:{port}", f"--config.hosts.count={count}"]


@pytest.fixture
def start():
    """Start a command on two hosts. The second may have other arguments."""
    if jax.default_backend() != "cpu":
        pytest.skip("this compares with processes on simulated CPU devices")
    started = []

    def both(*arguments, second=()):
        common = [*arguments, *flags()]
        started.extend([launch(*common), launch(*common, "--config.hosts.index=1", *second)])
        return started[-2:]

    yield both
    for process in started:
        process.kill()


def logits(folder):
    return np.load(folder / "stack.npz")["test_logits"]


def test_two_processes_train_and_sweep_as_one(start, independent, training, tmp_path):
    grid = ["--over=train.weight_decay=0.01,1", "--workdir", tmp_path]
    first, second = map(finish, start("sweep", *training(**INDEPENDENT), *grid))
    assert "on 2 hosts" in first.err
    assert "best" in first.out and not second.out.count("best")
    cell = tmp_path / "cells/train.weight_decay=0.01/seed0"
    np.testing.assert_allclose(logits(cell), logits(independent), atol=1e-3)
    assert len(json.loads((cell / "report.json").read_text())["weights"]) == 3

    sweep = ["sweep", cell / "stack.npz", "--config.sweep.grid.l2=1", "--config.sweep.plots=0"]
    list(map(finish, start(*sweep)))
    wel(*sweep, "--workdir", tmp_path / "alone")
    together, alone = (pd.read_csv(f / "sweep.csv") for f in (cell, tmp_path / "alone"))
    np.testing.assert_allclose(together["loss"], alone["loss"], atol=1e-4)


def test_sigterm_ends_both_and_a_host_that_sees_no_files_resumes(start, saved, training, tmp_path):
    # The second host's folder stays empty, as on a file system that lags without end.
    command = [*training(), "--workdir", tmp_path / "run"]
    blind = ["--workdir", tmp_path / "lagging"]
    processes = start(*command, "--config.train.checkpoint_minutes=1e-9", second=blind)
    while not any(tmp_path.glob("run/members/*/progress-*")) and processes[0].poll() is None:
        time.sleep(0.001)
    for process in processes:
        process.send_signal(signal.SIGTERM)
    for process in processes:
        err = finish(process, 143).err
        assert "Stopped." in err and "Traceback" not in err
    first, _ = map(finish, start(*command, second=blind))
    assert "Resuming" in first.err
    np.testing.assert_allclose(logits(tmp_path / "run"), logits(saved), atol=5e-3)
    assert not (tmp_path / "lagging").exists()


def test_hosts_with_other_settings_are_refused(start, training, tmp_path):
    for process in start(*training(), "--workdir", tmp_path, second=["--config.seed=1"]):
        assert "host 1 has other settings" in finish(process, 2).err


@pytest.mark.parametrize("index", [0, 1])
def test_a_failed_join_ends_with_our_message(training, index):
    alone = [*flags(), f"--config.hosts.index={index}", "--config.hosts.timeout=1"]
    err = finish(launch(*training(), *alone), 2).err
    assert "error: the other hosts did not join within 1 seconds" in err
    assert "Traceback" not in err


def test_impossible_hosts_are_refused(training):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert "cannot listen" in refused(*training(hosts__coordinator=address))
    assert "HOST:PORT" in refused(*training(hosts__coordinator="node0"))
    assert "need hosts.coordinator" in refused(*training(hosts__count=2))
    assert "needs hosts.coordinator" in refused(*training(hosts__timeout=5))
    assert "Leave them out" in refused(*training(hosts__coordinator="auto", hosts__count=2))


@pytest.mark.parametrize(
    ("visible", "variables", "expected"),
    [
        ("0,1,2,3", {"STEP_TASKS_PER_NODE": "1(x2)"}, [0, 1, 2, 3]),
        ("0,1,2,3", {"STEP_TASKS_PER_NODE": "4(x2)", "LOCALID": "2"}, [2]),
        ("0,1,2,3", {"STEP_TASKS_PER_NODE": "4,2", "NODEID": "1", "LOCALID": "1"}, [2, 3]),
        ("2,3", {"STEP_TASKS_PER_NODE": "2", "LOCALID": "1", "GPUS_PER_TASK": "a100:2"}, [0, 1]),
        ("3", {"STEP_TASKS_PER_NODE": "4", "LOCALID": "3"}, [0]),
        ("", {"STEP_TASKS_PER_NODE": "1", "GPUS_ON_NODE": "2"}, [0, 1]),
        ("", {"STEP_TASKS_PER_NODE": "1"}, None),
    ],
)
def test_a_slurm_task_uses_all_the_gpus_that_it_was_given(visible, variables, expected):
    environment = {f"SLURM_{k}": v for k, v in ({"LOCALID": "0"} | variables).items()}
    assert hosts.slurm_gpus(environment | {"CUDA_VISIBLE_DEVICES": visible}) == expected


@pytest.mark.parametrize(
    ("host", "resolved", "is_one_machine", "expected"),
    [
        ("node0", "127.0.1.1", False, "[::]"),
        ("node0", "127.0.1.1", True, "node0"),
        ("node0", "10.0.0.5", False, "node0"),
        ("127.0.0.1", "127.0.0.1", False, "127.0.0.1"),
        ("[::1]", "::1", False, "[::1]"),
    ],
)
def test_the_coordinator_is_open_only_where_others_need_it(
    host, resolved, is_one_machine, expected
):
    assert hosts.interface_for(host, resolved, is_one_machine) == expected


def test_gpus_of_one_slurm_node_join_on_loopback_and_share_no_cache(monkeypatch):
    options, settings = {}, {}
    monkeypatch.setenv("SLURM_JOB_NUM_NODES", "1")
    monkeypatch.setenv("SLURM_JOB_ID", "4097")
    monkeypatch.setattr(jax.distributed, "initialize", options.update)
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax.config, "update", settings.__setitem__)
    monkeypatch.setattr(hosts, "joining", threading.Event())
    monkeypatch.setattr(hosts, "serving", threading.Event())
    hosts.join("auto", count=1, index=0, timeout=5)
    assert (
        options["coordinator_bind_address"] == options["coordinator_address"] == "127.0.0.1:61441"
    )
    assert settings["jax_enable_compilation_cache"] is False
