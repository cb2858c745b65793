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
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_STDERR_DESCRIPTOR = 2

_stop_message_lock = threading.Lock()
"""Taken by the first thread that prints the message, and never released."""

received: list[int] = []
"""The signals so far. A library may turn the exception that one raised into any other."""


def exit_status(signal_number: int) -> int:
    """Return the status by which a shell knows that a signal ended a process.

    Args:
        signal_number: The signal, such as `signal.SIGINT`.
    """
    return 128 + signal_number


def listen() -> None:
    """Turn Ctrl-C and SIGTERM into `KeyboardInterrupt`, and exit anyway if that has no effect."""
    # Python writes each signal's number to this socket at once, even if the main thread is busy.
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)

    # A process that was started with Ctrl-C ignored, such as a background job, keeps ignoring it.
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, _handle_signal)
    signal.signal(signal.SIGTERM, _handle_signal)
    sys.unraisablehook = _report_unraisable
    threading.Thread(target=_force_exit_after_signal, args=(reader, writer), daemon=True).start()


def finish(status: int) -> NoReturn:
    """End the process. After a failure on several hosts, skip JAX's wait for the other hosts.

    Args:
        status: The exit status. A signal that arrives from now on does not change it.
    """
    for signal_number in _STOP_SIGNALS:
        signal.signal(signal_number, lambda *_: os._exit(status))
    if status != 0 and _hosts_event_is_set("joining"):  # The other hosts may be gone.
        _exit_without_cleanup(status)
    gc.freeze()  # Spares a last search for garbage, which takes a second.
    sys.exit(status)


def say_stopped() -> None:
    """Tell the user that the command was stopped, unless that has been said already."""
    is_first_call = _stop_message_lock.acquire(blocking=False)
    if is_first_call:
        message = b"\nStopped. Finished work is kept, and the same command resumes it.\n"
        os.write(_STDERR_DESCRIPTOR, message)


def _hosts_event_is_set(event_name: str) -> bool:
    """Tell whether an event of `runtime.hosts` is set, without importing JAX to ask."""
    hosts = sys.modules.get("wel_jax.runtime.hosts")
    event = getattr(hosts, event_name, None)
    return event is not None and event.is_set()


def _exit_without_cleanup(status: int) -> NoReturn:
    """End the process with no exit handlers. Every write is whole or absent, so none is needed."""
    if _hosts_event_is_set("serving"):
        # The other hosts abort if this one ends before they do, so they get time to stop.
        time.sleep(_GRACE_SECONDS + 1)
    os._exit(status)


def _stop_now(signal_number: int) -> NoReturn:
    """Say that the command was stopped, and end the process with the signal's status."""
    say_stopped()
    _exit_without_cleanup(exit_status(signal_number))


def _handle_signal(signal_number: int, frame: FrameType | None) -> None:
    """Record a signal, and raise `KeyboardInterrupt` for the first. During an import, exit."""
    received.append(signal_number)
    # An exception in the middle of importing a compiled library can crash it.
    if _is_importing(frame):
        _stop_now(signal_number)
    if len(received) == 1:
        raise KeyboardInterrupt(signal_number)


def _is_importing(frame: FrameType | None) -> bool:
    """Tell whether a stack frame, or any of its callers, is part of an import."""
    for caller, _ in traceback.walk_stack(frame):
        if "importlib._bootstrap" in caller.f_code.co_filename:
            return True
    return False


def _force_exit_after_signal(reader: socket.socket, writer: socket.socket) -> None:
    """Wait for a signal on `reader`, and end the process if it still runs a few seconds later.

    This runs in a thread, because the main thread handles no signal while XLA compiles or waits
    for another host. `writer` is only kept open here.
    """
    with reader, writer:
        signal_number = reader.recv(1)[0]
        while signal_number not in _STOP_SIGNALS:
            signal_number = reader.recv(1)[0]
        time.sleep(_GRACE_SECONDS)
        _stop_now(signal_number)


def _report_unraisable(event: "sys.UnraisableHookArgs") -> None:
    """Print an exception that Python could not raise, as in a `__del__`, unless it is noise."""
    if received:
        return
    # When one read of a damaged checkpoint fails, the others finish after Orbax stopped waiting.
    if str(event.exc_value) == "Event loop is closed":
        return
    sys.__unraisablehook__(event)
