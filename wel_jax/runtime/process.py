"""Settings that speed up the whole process. The command makes them, and the library does not."""

import ctypes
import mmap
import os
import platform
import sys

from wel_jax.runtime.files import cache_folder, writable_cache

# The numbers of `mallopt`'s options, as glibc's <malloc.h> names them.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_M_ARENA_MAX = -8

_LARGEST_C_INT = 2**31 - 1
# Under the largest trim threshold, so the heap keeps this block once it is freed.
_HUGE_PAGE_BLOCK_BYTES = 1920 * 2**20


def tune_process() -> None:
    """Keep compiled programs on disk between commands, and keep freed memory for reuse."""
    if not _chosen_cache_folder():
        _set_in_jax("jax_compilation_cache_dir", str(writable_cache(cache_folder() / "compiled")))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        _set_in_jax("jax_persistent_cache_min_compile_time_secs", 0.1)

    libc_name, _ = platform.libc_ver()
    if libc_name == "glibc":
        libc = ctypes.CDLL(None)  # With no name, this is the C library that is already loaded.
        _keep_freed_memory(libc)
        _start_heap_with_huge_pages(libc)


def _chosen_cache_folder() -> str | None:
    """Return the folder that JAX was told to keep compiled programs in, if any."""
    if "jax" in sys.modules:
        return sys.modules["jax"].config.jax_compilation_cache_dir
    return os.environ.get("JAX_COMPILATION_CACHE_DIR")


def _set_in_jax(option: str, value: object) -> None:
    """Set one of JAX's options without importing it, since a command may never need it."""
    if "jax" in sys.modules:
        sys.modules["jax"].config.update(option, value)
    else:
        os.environ[option.upper()] = str(value)


def _keep_freed_memory(libc: ctypes.CDLL) -> None:
    """Make `malloc` use one heap that does not shrink.

    XLA frees a step's scratch memory after every step. By default glibc hands it back to the
    kernel, and the next step faults every page in again.
    """
    libc.mallopt(_M_ARENA_MAX, 1)  # All threads share one heap.
    libc.mallopt(_M_MMAP_MAX, 0)  # Large blocks come from that heap too.
    libc.mallopt(_M_TRIM_THRESHOLD, _LARGEST_C_INT)  # Its free end is not handed back.


def _start_heap_with_huge_pages(libc: ctypes.CDLL) -> None:
    """Grow the heap by a large block, ask for huge pages there, and free the block for later use.

    The block takes no memory until it is used.
    """
    size = ctypes.c_size_t(_HUGE_PAGE_BLOCK_BYTES)
    libc.malloc.restype = ctypes.c_void_p
    address = libc.malloc(size)
    if not address:
        return
    page_start = address - address % mmap.PAGESIZE
    libc.madvise(ctypes.c_void_p(page_start), size, getattr(mmap, "MADV_HUGEPAGE", 0))
    libc.free(ctypes.c_void_p(address))
