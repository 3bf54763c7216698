"""The memory that this process may use, and giving back what it has freed."""

import ctypes
import math
import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

PROCESS, CGROUPS = Path("/proc/self"), Path("/sys/fs/cgroup")
#: By the controllers of a cgroup, in versions 2 and 1: the file that holds its limit.
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def machine_memory() -> float:
    """Return the bytes of this machine's memory, or the limit of a container, job or ``ulimit``."""
    limits = [math.inf]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(ImportError):  # Windows has no ulimit.
        import resource

        soft = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
        limits += [limit for limit in soft if limit != resource.RLIM_INFINITY]
    with suppress(OSError):
        for path in _cgroup_files():
            with suppress(OSError, ValueError):  # With no limit, the file is absent or says "max".
                limits.append(int(path.read_text()))
    return min(limits)


def release_memory() -> None:
    """Return freed memory to the system. Arrow and glibc keep each thread's for that thread."""
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _cgroup_files() -> Iterator[Path]:
    """Yield the files that may limit this process's cgroup, or one that holds it."""
    for line in (PROCESS / "cgroup").read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        inner = Path(group.lstrip("/"))
        for controller in _LIMIT_FILES.keys() & controllers.split(","):
            for level in (inner, *inner.parents):
                yield CGROUPS / controller / level / _LIMIT_FILES[controller]
