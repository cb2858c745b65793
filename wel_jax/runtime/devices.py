"""Devices: starting them, and laying arrays over them."""

import ctypes
import logging
import math
import mmap
import os
import platform
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from wel_jax.errors import WelError
from wel_jax.runtime.files import cache_folder, writable_cache

log = logging.getLogger(__name__)


def tune_process() -> None:
    """Settings for the whole process. The command makes them; the library leaves them alone."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        folder = writable_cache(cache_folder() / "compiled")
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    if platform.libc_ver()[0] == "glibc":
        _keep_memory(ctypes.CDLL(None))


def _keep_memory(libc: ctypes.CDLL) -> None:
    """Have one heap that does not shrink, and starts with huge pages.

    XLA frees a step's scratch memory after every step. By default glibc hands it back to the
    kernel, and the next step faults every page in again.
    """
    trim_threshold, mmap_max, arena_max, size = -1, -4, -8, 15 << 27
    libc.mallopt(arena_max, 1)
    libc.mallopt(mmap_max, 0)
    libc.mallopt(trim_threshold, 2**31 - 1)
    libc.malloc.restype = ctypes.c_void_p
    if start := libc.malloc(ctypes.c_size_t(size)):  # It takes no memory until it is used.
        page = ctypes.c_void_p(start - start % mmap.PAGESIZE)
        libc.madvise(page, ctypes.c_size_t(size), getattr(mmap, "MADV_HUGEPAGE", 0))
        libc.free(ctypes.c_void_p(start))


def announce(require_accelerator: bool) -> None:
    """Say which devices are used, or refuse to fall back to the CPU."""
    if require_accelerator and jax.default_backend() == "cpu":
        raise WelError(
            "require_accelerator is set, and JAX sees only the CPU. Install the cuda or tpu extra"
            " (pip install '.[cuda]'), or pass --config.require_accelerator=False."
        )
    hosts = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    log.info("Devices: %s%s", describe(), hosts)


def describe() -> str:
    """The devices in words, as in `4 x NVIDIA A100`."""
    kind = jax.devices()[0].device_kind
    return f"{jax.device_count()} x {kind}" + (f" ({cores()} cores)" if kind == "cpu" else "")


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def mesh_for(members: int, local: bool = False) -> Mesh:
    """Every device, on an axis that shares out `members` evenly and one that splits a batch."""
    devices = np.array(jax.local_devices() if local else jax.devices())
    grid = devices.reshape(math.gcd(members, len(devices)), -1)
    return Mesh(grid, ("members", "rows"), axis_types=(AxisType.Auto,) * 2)


def place(tree: Any, mesh: Mesh, spec: PartitionSpec) -> Any:
    """Lay arrays over the mesh. Every process has each host array whole."""
    sharding = NamedSharding(mesh, spec)
    if sharding.is_fully_addressable or isinstance(jax.tree.leaves(tree)[0], jax.Array):
        return jax.device_put(tree, sharding)
    spread = jax.make_array_from_callback
    return jax.tree.map(lambda x: spread(x.shape, sharding, x.__getitem__), tree)


def fetch(tree: Any) -> Any:
    """Whole host arrays, on every process. On a CPU they share the device's memory."""

    def whole(x: jax.Array) -> np.ndarray:
        if x.is_fully_addressable:
            return np.asarray(x)
        return multihost_utils.process_allgather(x, tiled=True)

    return jax.tree.map(whole, tree)


def fetch_behind(outputs: Iterable[jax.Array]) -> Iterator[np.ndarray]:
    """Fetch each output once two more have been started, so that the device never waits."""
    running: deque[jax.Array] = deque()
    for output in outputs:
        running.append(output)
        if len(running) > 2:
            yield fetch(running.popleft())
    yield from map(fetch, running)


def fetch_side_by_side(
    program: Callable[[Any], jax.Array], inputs: Iterable[Any]
) -> Iterator[np.ndarray]:
    """Each input's output, in order, from three threads.

    On a CPU much of a program runs on one core, so another's matrix products fill the rest.
    """
    inputs = iter(inputs)
    yield from (fetch(program(first)) for first in islice(inputs, 1))  # It compiles.
    running: deque[Future[np.ndarray]] = deque()
    with ThreadPoolExecutor(3) as pool:
        for one in inputs:
            running.append(pool.submit(lambda x: fetch(program(x)), one))
            if len(running) > 3:
                yield running.popleft().result()
        yield from (future.result() for future in running)
