"""Ending on Ctrl-C or SIGTERM with one line, whatever the process is doing."""

import gc
import os
import signal
import socket
import sys
import threading
import time
import traceback
from types import FrameType
from typing import NoReturn

_GRACE_SECONDS = 5
_SIGNALS = (signal.SIGINT, signal.SIGTERM)

_said = threading.Lock()

received: list[int] = []
"""The signals so far. A library may turn the exception that one raised into any other."""


def listen() -> None:
    """Turn both signals into `KeyboardInterrupt`, and leave anyway if that is not heard."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
    for number in _SIGNALS:
        if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    sys.unraisablehook = _unraisable
    threading.Thread(target=_watch, args=(reader, writer), daemon=True).start()


def finish(status: int) -> NoReturn:
    """Exit. After a failure on several hosts, skip JAX's wait for those that may be gone."""
    for number in _SIGNALS:
        signal.signal(number, lambda *_: os._exit(status))
    if status and _hosts("joining"):
        _exit_now(status)
    gc.freeze()  # Spares a last search for garbage, which takes a second.
    sys.exit(status)


def _hosts(event: str) -> bool:
    """Whether an event of `runtime.hosts` is set, without importing JAX to ask."""
    found = getattr(sys.modules.get("wel_jax.runtime.hosts"), event, None)
    return found is not None and found.is_set()


def _exit_now(status: int) -> NoReturn:
    # Every write is whole or absent, so nothing needs to be undone.
    if _hosts("serving"):
        time.sleep(_GRACE_SECONDS + 1)
    os._exit(status)


def _leave(number: int) -> NoReturn:
    say_stopped()
    _exit_now(128 + number)


def say_stopped() -> None:
    """Tell the user, once."""
    if _said.acquire(blocking=False):
        os.write(2, b"\nStopped. Finished work is kept, and the same command goes on.\n")


def _interrupt(number: int, frame: FrameType | None) -> None:
    received.append(number)
    # An exception in the middle of importing a compiled library can crash it.
    if any("importlib._bootstrap" in f.f_code.co_filename for f, _ in traceback.walk_stack(frame)):
        _leave(number)
    if len(received) == 1:
        raise KeyboardInterrupt(number)


def _watch(reader: socket.socket, writer: socket.socket) -> None:
    """Python hears no signal while XLA compiles, or waits for another host."""
    with reader, writer:
        while (number := reader.recv(1)[0]) not in _SIGNALS:
            pass
        time.sleep(_GRACE_SECONDS)
        _leave(number)


def _unraisable(event: "sys.UnraisableHookArgs") -> None:
    # When one read of a damaged checkpoint fails, the others finish after Orbax stopped waiting.
    if not received and str(event.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(event)
