"""File systems without flock, and limits on memory and on the size of a file."""

import errno
import fcntl
import os
import resource
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest

from phenoz import InputError
from phenoz.cli import commands
from phenoz.export.streamed import write_blocks
from phenoz.runtime import lock, memory
from phenoz.runtime.disk import naming_full_disk
from phenoz.runtime.folder import claim, replacing

NAMES = ("summary.json",)
KILLED_ELSEWHERE = """
import os, socket, sys
socket.gethostname = lambda: "another-node"
from filelock import SoftFileLease
held = SoftFileLease(sys.argv[1], lease_duration=0.3).acquire()
os._exit(0)
"""


@pytest.fixture(params=[524, errno.ENOSYS, errno.ENOLCK])
def no_flock(request, monkeypatch):
    """Cray's DVS, Lustre without its option flock, and NFS without its lock manager."""

    def flock(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.3)


@contextmanager
def limited(kind, size):
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, before)


def test_without_flock_a_second_job_is_still_turned_away(tmp_path, no_flock):
    for _ in range(2):
        with claim(tmp_path, NAMES), replacing(tmp_path, NAMES) as staging:
            (staging / NAMES[0]).write_text("first")
            with pytest.raises(InputError, match="another phenoz job"), claim(tmp_path, NAMES):
                pass
    assert (tmp_path / NAMES[0]).read_text() == "first"


def test_the_lease_of_a_job_killed_on_another_machine_runs_out(tmp_path, no_flock):
    lease = tmp_path / ".phenoz/lease"
    subprocess.run([sys.executable, "-c", KILLED_ELSEWHERE, lease], check=True)
    assert "another-node" in lease.read_text()
    with claim(tmp_path, NAMES):
        assert "another-node" not in lease.read_text()
    assert not lease.exists()


def test_a_job_that_lost_its_lease_replaces_nothing(tmp_path, no_flock):
    refused = pytest.raises(InputError, match="lost its hold")
    with refused, claim(tmp_path, NAMES), replacing(tmp_path, NAMES) as staging:
        (staging / NAMES[0]).write_text("late")
        (tmp_path / ".phenoz/lease").unlink()
        time.sleep(0.3)
    assert not (tmp_path / NAMES[0]).exists()


@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_ulimit_counts_as_the_machine_s_memory(monkeypatch, kind):
    unlimited = (resource.RLIM_INFINITY,) * 2
    monkeypatch.setattr(resource, "getrlimit", lambda k: (3000, 9000) if k == kind else unlimited)
    assert memory.machine_memory() == 3000


@pytest.mark.parametrize(
    ("groups", "name", "no_limit"),
    [
        ("0::/job/step\n", "{}/memory.max", "max"),
        ("4:memory:/job/step\n3:cpu,cpuacct:/\n0::/\n", "memory/{}/memory.limit_in_bytes", 2**63),
    ],
)
def test_a_batch_job_s_limit_counts_too(tmp_path, monkeypatch, groups, name, no_limit):
    monkeypatch.setattr(memory, "PROCESS", tmp_path)
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    (tmp_path / "cgroup").write_text(groups)
    for group, limit in (("job", 5000), ("job/step", no_limit)):
        (path := tmp_path / name.format(group)).parent.mkdir(parents=True)
        path.write_text(f"{limit}\n")
    assert memory.machine_memory() == 5000


def test_a_lack_of_memory_is_one_message(monkeypatch, capsys):
    monkeypatch.setattr(commands, "app", lambda **_: np.empty(2**60, np.uint8))
    monkeypatch.setenv("HDF5_USE_FILE_LOCKING", "FALSE")
    with pytest.raises(SystemExit, match="2"):
        commands.main()
    assert "ulimit -v" in capsys.readouterr().err


@pytest.mark.parametrize(
    "write", [np.save, np.savez, np.savetxt, lambda path, z: write_blocks(path, [{"z": z}] * 3)]
)
def test_a_limit_on_file_size_is_named(tmp_path, write):
    refused = pytest.raises(InputError, match="ulimit -f")
    with refused, limited(resource.RLIMIT_FSIZE, 1000), naming_full_disk(tmp_path):
        write(tmp_path / "large", np.ones(10_000))


def test_a_checkpoint_that_does_not_fit_leaves_the_last_one(tmp_path):
    nautilus = pytest.importorskip("nautilus")
    from phenoz.cosmology.inference.sampling import _save

    def sampler(**more):
        return nautilus.Sampler(lambda x: x, lambda x: -x @ x, n_dim=2, n_networks=0, **more)

    first, path = sampler(), tmp_path / "0.hdf5"
    first.run(n_like_max=100)
    _save(first, path)
    first.run(n_like_max=300)
    refused = pytest.raises(InputError, match="ulimit -f")
    with refused, limited(resource.RLIMIT_FSIZE, 1000), naming_full_disk(tmp_path):
        _save(first, path)
    assert list(tmp_path.iterdir()) == [path]
    assert sampler(filepath=path).n_like == 100
