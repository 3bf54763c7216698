"""Keeping a second job out of a folder, on file systems with flock and without."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, SoftFileLease, Timeout

from phenoz.errors import InputError
from phenoz.runtime.disk import MARKER

#: A lease that is not renewed for this long is taken to be a killed job's.
LEASE_SECONDS = 20.0

_leases: dict[Path, SoftFileLease] = {}


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold `folder`, or raise `InputError` if another job does.

    The system frees an flock when its job dies. Where there is none, the job holds a lease: a file
    that it keeps renewing. A job that has flock heeds a lease too, since another machine may not.

    The lease is ``.phenoz/lease``, and is renewed every two seconds. A second job is refused after
    24 seconds if the holder still runs. A holder that was paused, and has lost its lease, stops
    before it replaces any result.
    """
    marker = folder / MARKER
    with ExitStack() as stack:
        try:
            marker.mkdir(parents=True, exist_ok=True)
            if not _take_flock(marker / "lock", stack) or (marker / "lease").exists():
                lease = SoftFileLease(
                    marker / "lease",
                    lease_duration=LEASE_SECONDS,
                    heartbeat_interval=LEASE_SECONDS / 10,
                )
                stack.enter_context(lease.acquire(timeout=1.2 * LEASE_SECONDS))
                _leases[folder] = lease
                stack.callback(_leases.pop, folder)
        except Timeout:
            raise InputError(f"another phenoz job is writing to {folder}", key="output") from None
        except OSError as error:
            raise InputError(f"cannot write to {folder}: {error.strerror}", key="output") from error
        yield


def require_held(folder: Path) -> None:
    """Raise `InputError` if this job has lost its lease on `folder`."""
    if folder in _leases and _leases[folder].compromise:
        raise InputError(
            f"this job lost its hold on {folder}, as it does if it is paused and another starts "
            "there. Repeat the command once the folder is free.",
            key="output",
        )


def _take_flock(path: Path, stack: ExitStack) -> bool:
    """Return False if there is no flock, which each file system says with an error of its own."""
    try:
        stack.enter_context(FileLock(path, fallback_to_soft=False).acquire(blocking=False))
    except Timeout:
        raise
    except OSError:
        return False
    return True
