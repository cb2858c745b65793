"""Keeping two commands out of one folder."""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path

from wel_jax.errors import WelError

LEASE_SECONDS = 15


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Lock a folder against other processes while the block runs, and create it if need be.

    If another process holds the lock, that is a `WelError`. A killed process's lock is released.
    """
    from filelock import FileLock, SoftFileLease, Timeout

    with contextlib.ExitStack() as held:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            try:
                held.enter_context(FileLock(folder / ".lock", timeout=0, fallback_to_soft=False))
            except OSError as error:
                if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                    raise
                # With no flock, the holder keeps renewing a lease, and we wait to see if it does.
                lease = SoftFileLease(folder / ".lease", lease_duration=LEASE_SECONDS)
                held.enter_context(lease.acquire(timeout=1.5 * LEASE_SECONDS))
        except Timeout:
            raise WelError(
                f"another command is working in {folder}. Wait for it, or pass another --workdir."
            ) from None
        except OSError as error:
            raise WelError(
                f"cannot work in {folder}: {error.strerror}. Pass another --workdir."
            ) from error
        yield
