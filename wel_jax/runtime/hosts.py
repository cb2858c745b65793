"""Several processes as one run.

The first process is the leader. It alone reads and writes the run's folder, and tells the others.
"""

import concurrent.futures
import hashlib
import ipaddress
import json
import logging
import os
import pickle
import re
import socket
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from wel_jax.errors import WelError, first_line
from wel_jax.runtime.leader import is_leader

log = logging.getLogger(__name__)

T = TypeVar("T")

joining = threading.Event()
"""Set once this process tries to join others. From then on, JAX waits for them at exit."""
serving = threading.Event()
"""Set once others have joined this process. From then on, they abort if it ends before they do."""

_SECONDS_IN_A_DAY = 86400
_FIRST_SLURM_PORT = 61440  # As JAX does, we give each job one of the last ports.
_SMALLEST_PIECE_BYTES = 1024
_LARGEST_PIECE_BYTES = 2**26
# A number of tasks, and optionally how many nodes in a row have that many: "2" or "2(x3)".
_SLURM_TASKS_AND_NODES = re.compile(r"(\d+)(?:\(x(\d+)\))?")
_REMEDY = (
    "Start every process with the same hosts.coordinator=HOST:PORT, on the first one's host, the"
    " same hosts.count and its own hosts.index."
)


class _Outcome(NamedTuple):
    """What the leader tells the others about a call: its result, or else an error message."""

    result: Any
    error_message: str


def join(coordinator: str, count: int, index: int, timeout: float) -> None:
    """Connect this process to the others of its run, if there are any.

    Args:
        coordinator: `HOST:PORT` of the first process, or "" for a run of one process. `auto` lets
            JAX find the others, on SLURM and TPU pods.
        count: The number of processes.
        index: This process's number, from 0.
        timeout: How many seconds to wait for the others.

    Raises:
        WelError: If the settings are wrong, or the others do not join in time.
    """
    if not coordinator:
        if count != 1 or index != 0:
            raise WelError(f"hosts.count and hosts.index need hosts.coordinator. {_REMEDY}")
        return
    if coordinator == "auto" and (count != 1 or index != 0):
        raise WelError("hosts.coordinator=auto finds hosts.count and hosts.index. Leave them out.")
    if jax.distributed.is_initialized():
        return

    options: dict[str, Any]
    if coordinator == "auto":
        options = {"local_device_ids": slurm_gpus(os.environ), **_within_one_node(os.environ)}
    else:
        options = {
            "coordinator_address": coordinator,
            "coordinator_bind_address": _checked_bind_address(coordinator, count, index),
            "num_processes": count,
            "process_id": index,
            "cluster_detection_method": "deactivate",
        }
    # That service would swallow a scheduler's SIGTERM.
    jax.config.update("jax_enable_preemption_service", False)
    log.info("Waiting up to %g seconds for the other hosts.", timeout)
    joining.set()
    _initialize_within(timeout, options)
    if is_leader() and jax.process_count() > 1:
        serving.set()
    if jax.process_count() > 1 and jax.default_backend() == "gpu":
        # GPUs share out the tuning of each program, and only the first process writes the cache.
        # One that found a program there would leave the others waiting for its share.
        jax.config.update("jax_enable_compilation_cache", False)


def _initialize_within(timeout: float, options: Mapping[str, Any]) -> None:
    """Call `jax.distributed.initialize(**options)`, and raise a WelError if it fails or is late.

    JAX aborts the process when its own time runs out. So it gets a day longer than `timeout`
    seconds, and runs in a background thread, while this thread keeps the time.
    """
    connected: concurrent.futures.Future[None] = concurrent.futures.Future()
    jax_timeout = int(timeout) + _SECONDS_IN_A_DAY

    def connect() -> None:
        """Connect to the other processes, and report success or the error through `connected`."""
        try:
            jax.distributed.initialize(**options, initialization_timeout=jax_timeout)
            connected.set_result(None)
        except Exception as error:
            connected.set_exception(error)

    threading.Thread(target=connect, daemon=True).start()
    try:
        connected.result(timeout)
    except TimeoutError:
        raise WelError(
            f"the other hosts did not join within {timeout:g} seconds. {_REMEDY} If they are only"
            " slow to start, raise hosts.timeout."
        ) from None
    except Exception as error:  # Each kind of cluster raises types of its own.
        raise WelError(f"cannot join the other hosts ({first_line(error)}). {_REMEDY}") from error


def _checked_bind_address(address: str, count: int, index: int) -> str | None:
    """Return where the first process listens, or None on the others. Refuse a wrong address.

    The first process also tries to listen there, since JAX crashes if it cannot.
    """
    host, _, port = address.rpartition(":")
    is_valid_port = port.isdigit() and 0 < int(port) < 2**16
    if not host or not is_valid_port:
        raise WelError(f'hosts.coordinator is "{address}". Write HOST:PORT, or auto.')
    if index != 0:
        return None
    try:
        matches = socket.getaddrinfo(host.strip("[]"), int(port))  # IPv6 hosts are in brackets.
        family, _type, _protocol, _name, socket_address = matches[0]
        socket.create_server(socket_address, family=family).close()
    except OSError as error:
        raise WelError(f"cannot listen on {address}: {error.strerror}. {_REMEDY}") from error
    is_alone = count == 1 or _is_on_one_node(os.environ)
    return f"{interface_for(host, str(socket_address[0]), is_alone)}:{port}"


def interface_for(host: str, resolved: str, is_one_machine: bool) -> str:
    """Return the interface on which the others can reach a coordinator, and as few as may be.

    Debian maps a machine's own name to 127.0.1.1, which no other machine can reach. They know it by
    some other address, so it then listens on all. `localhost` stays closed to the network.

    Args:
        host: The coordinator's host, as the user wrote it.
        resolved: The address that this machine finds for it.
        is_one_machine: Whether all processes are known to be on this machine.

    >>> interface_for("node0", "127.0.1.1", False), interface_for("localhost", "127.0.0.1", False)
    ('[::]', 'localhost')
    """
    asks_for_loopback = host.lower().startswith("localhost") or host.strip("[]") == resolved
    is_unreachable = ipaddress.ip_address(resolved).is_loopback and not asks_for_loopback
    return "[::]" if is_unreachable and not is_one_machine else host


def _is_on_one_node(environment: Mapping[str, str]) -> bool:
    """Tell whether SLURM has put all processes on one machine."""
    return environment.get("SLURM_JOB_NUM_NODES") == "1"


def _within_one_node(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the options that keep a SLURM job on one machine closed to the network, or none."""
    if not (_is_on_one_node(environment) and environment.get("SLURM_JOB_ID", "").isdigit()):
        return {}
    port = _FIRST_SLURM_PORT + int(environment["SLURM_JOB_ID"]) % (2**16 - _FIRST_SLURM_PORT)
    address = f"127.0.0.1:{port}"
    return {"coordinator_address": address, "coordinator_bind_address": address}


def slurm_gpus(environment: Mapping[str, str]) -> list[int] | None:
    """Choose this SLURM task's share of the GPUs that it can see.

    Left to itself, JAX would give each task one GPU, however many it was granted.

    Args:
        environment: The process's environment variables.

    Returns:
        Indices into the visible GPUs. None leaves the choice to JAX: outside SLURM, with no GPUs,
        or if the user has set `JAX_LOCAL_DEVICE_IDS`.
    """
    if "SLURM_LOCALID" not in environment or "JAX_LOCAL_DEVICE_IDS" in environment:
        return None
    gpus_on_node = int(environment.get("SLURM_GPUS_ON_NODE", 0))
    gpu_list = environment.get("CUDA_VISIBLE_DEVICES") or environment.get("ROCR_VISIBLE_DEVICES")
    visible_gpus = len(gpu_list.split(",")) if gpu_list else gpus_on_node
    if not visible_gpus:
        return None

    tasks = _slurm_tasks_on_this_node(environment)
    # This is a count, which may follow a type of GPU, as in "a100:2".
    gpus_per_task = environment.get("SLURM_GPUS_PER_TASK", "").rpartition(":")[2]
    sees_only_its_own = (
        visible_gpus < tasks or visible_gpus < gpus_on_node or gpus_per_task == str(visible_gpus)
    )
    if sees_only_its_own:
        return list(range(visible_gpus))
    gpus_by_task = np.array_split(np.arange(visible_gpus), tasks)
    return gpus_by_task[int(environment["SLURM_LOCALID"])].tolist()


def _slurm_tasks_on_this_node(environment: Mapping[str, str]) -> int:
    """Read from SLURM's environment variables how many tasks run on this node.

    SLURM lists them for all nodes. "2(x3),1" is two tasks on each of three nodes, and then one.

    >>> _slurm_tasks_on_this_node({"SLURM_TASKS_PER_NODE": "2(x3),1", "SLURM_NODEID": "3"})
    1
    """
    layout = environment.get("SLURM_STEP_TASKS_PER_NODE") or environment.get("SLURM_TASKS_PER_NODE")
    tasks_by_node = []
    for tasks, nodes in _SLURM_TASKS_AND_NODES.findall(layout or "1"):
        node_count = int(nodes) if nodes else 1
        tasks_by_node.extend([int(tasks)] * node_count)
    node = int(environment.get("SLURM_NODEID", 0))
    last_listed_node = len(tasks_by_node) - 1
    return tasks_by_node[min(node, last_listed_node)]


def on_leader(function: Callable[..., T], *arguments: Any) -> T:
    """Call a function on the first process alone, and return its result on every process.

    A shared file system may show a file to some hosts late, so all that looks at a run's folder
    goes through here. Every process must make this call.

    Args:
        function: The function to call. Its result must be picklable.
        arguments: Its arguments.

    Raises:
        WelError: On the other processes, if the function fails. The first raises the error itself.
    """
    if jax.process_count() == 1:
        return function(*arguments)
    if not is_leader():
        outcome = _broadcast(value=None)  # Only the leader's value counts.
        if outcome.error_message:
            raise WelError(outcome.error_message)
        return outcome.result
    try:
        result = function(*arguments)
    except WelError as error:
        _broadcast(_Outcome(result=None, error_message=str(error)))
        raise
    except Exception:
        _broadcast(_Outcome(result=None, error_message="the first host failed. See its output."))
        raise
    _broadcast(_Outcome(result=result, error_message=""))
    return result


def check_same(settings: Mapping[str, Any]) -> None:
    """Check that all hosts have the same settings and data, or they would hang or train nonsense.

    Args:
        settings: This host's settings, as JSON values. A dict among them is the fingerprint of a
            function, of which only the exact part, the hash of its program, is compared.

    Raises:
        WelError: If any host's settings differ from the first one's.
    """
    if jax.process_count() == 1:
        return
    exact_settings = {
        key: value["program"] if isinstance(value, dict) else value
        for key, value in settings.items()
    }
    digest = hashlib.sha256(json.dumps(exact_settings).encode()).digest()
    digest_by_host = multihost_utils.process_allgather(np.frombuffer(digest, np.uint32))
    differs_from_first = (digest_by_host != digest_by_host[0]).any(axis=1)
    if differs_from_first.any():
        raise WelError(
            f"host {differs_from_first.argmax()} has other settings or data than the first. Give"
            " every host the same command and the same files."
        )


def _broadcast(value: Any) -> Any:
    """Return the first process's `value` on every process. The others' values are ignored.

    The value is pickled. Its length is sent first, and then its bytes in pieces of one size, so
    that a device needs little room for them.
    """
    pickled = pickle.dumps(value)
    length = int.from_bytes(_broadcast_bytes(len(pickled).to_bytes(8)))
    next_power_of_two = 1 << length.bit_length()
    piece_length = min(max(next_power_of_two, _SMALLEST_PIECE_BYTES), _LARGEST_PIECE_BYTES)
    received = bytearray()
    for start in range(0, length, piece_length):
        piece = pickled[start : start + piece_length].ljust(piece_length, b"\0")
        received += _broadcast_bytes(piece)
    return pickle.loads(received)  # It ignores the padding after the pickle's end.


def _broadcast_bytes(content: bytes) -> bytes:
    """Return the first process's `content` on every process.

    Every process must pass the same number of bytes, which must be a multiple of four.
    """
    words = np.frombuffer(content, np.uint32)
    return multihost_utils.broadcast_one_to_all(words).tobytes()
