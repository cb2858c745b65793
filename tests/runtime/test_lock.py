import errno
import subprocess
import sys

import pytest
from conftest import refused, wel

from wel_jax.storage.lock import locked


def test_two_commands_cannot_share_a_folder(folder, training):
    with locked(folder):
        assert "another command" in refused(*training(), "--workdir", folder)


HOLD = """
import errno, fcntl, os, socket, sys, time
def flock(*args):
    raise OSError({number}, "no flock here")
fcntl.flock, socket.gethostname = flock, lambda: "another-node"
from pathlib import Path
from wel_jax.storage import lock
lock.LEASE_SECONDS = 1
with lock.locked(Path(sys.argv[1])):
    print("held", flush=True)
    time.sleep(60)
"""


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK])
def test_without_flock_a_lock_holds_until_its_holder_is_killed(
    table, tmp_path, monkeypatch, number
):
    def flock(*args):
        raise OSError(number, "no flock here")

    monkeypatch.setattr("fcntl.flock", flock)
    monkeypatch.setattr("wel_jax.storage.lock.LEASE_SECONDS", 1)
    command = [sys.executable, "-c", HOLD.format(number=number), tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as holder:
        try:
            assert holder.stdout.readline() == "held\n"
            assert "another command" in refused("inspect", table, "--workdir", tmp_path)
        finally:
            holder.kill()
    wel("inspect", table, "--workdir", tmp_path)
