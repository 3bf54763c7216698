"""Real Dask and MPI runs write what a local run writes, even when processes are killed."""

import json
import os
import subprocess
import sys
import sysconfig
import time
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_equal
from surveys import Survey, assignments, configuration, exit_status
from threadpoolctl import threadpool_info

import phenoz
from phenoz.clustering import CrossCorrelation
from phenoz.config.loading import load_config
from phenoz.config.options import ComputeConfig
from phenoz.errors import InputError
from phenoz.parallel import no_progress
from phenoz.results.cross_correlations import write_measurement
from phenoz.runtime import cluster
from phenoz.runtime.workers import start_workers

SCRIPTS = Path(sysconfig.get_path("scripts"))
ROWS = 6000
#: With this launcher and these transports, MPI opens no port.
MPIEXEC = SCRIPTS / "mpiexec.gforker"
SHARED_MEMORY = {"MPIR_CVAR_CH4_NETMOD": "ucx", "UCX_TLS": "self,posix"}


def config(folder, name, **compute):
    """Return a run with every kind of task: photo-z, gold maps, a hypercube and weighed draws."""
    clustering = {"references": {"measurements": str(folder / "wz.npz")}}
    return configuration(
        folder,
        output=str(folder / name),
        compute=compute,
        report=False,
        photo_z=True,
        gold=True,
        wide={"weight": "flux_i ** 2"},
        deep={"area_deg2": 2.0},
        som={"training_rows": 2000},
        tomography={"count": 2},
        clustering=clustering | {"method": "importance", "effective_samples": 100},
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The catalogues, and a run on one thread in ``local``."""
    folder, survey = tmp_path_factory.mktemp("engines"), Survey(n_wide=ROWS)
    survey.deep["z"][1500:] = np.nan
    survey.write(folder)
    low, ones = np.arange(0.2, 1.15, 0.1), np.ones(10)
    weak = CrossCorrelation("weak", low, low + 0.1, np.zeros((2, 10)), np.eye(20), ones, 0 * ones)
    write_measurement(folder / "wz.npz", weak)
    phenoz.run(config(folder, "local", workers=1))
    return folder


def assert_same_as_local(output):
    local = output.parent / "local"
    for name in ("summary.json", "nz.fits"):
        assert (output / name).read_bytes() == (local / name).read_bytes(), name
    for name in ("ensemble.npz", "photometric_ensemble.npz"):
        with np.load(output / name) as found, np.load(local / name) as wanted:
            assert_equal(dict(found), dict(wanted))
    assert_equal(assignments(output), assignments(local))
    assert not list(output.rglob(".partial-*"))
    notes = {"lock", "written.json", "digests.json", "origin.json"}
    assert {path.name for path in (output / ".phenoz").iterdir()} <= notes


def listening(processes):
    sockets = (each for process in processes for each in process.net_connections("inet"))
    return {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}


def test_dask_listens_on_loopback_and_survives_a_killed_worker(folder):
    this, ports, killed = psutil.Process(), set(), []
    others, other_ports = set(this.children()), listening([this])

    def kill_one(description, done, total):
        if (description, done) == ("Assigning galaxies", 3):
            workers = [child for child in set(this.children()) - others if listening([child])]
            ports.update(listening([this, *workers]) - other_ports)
            assert len(workers) == 2
            workers[0].kill()
            killed.append(workers[0])
        if (description, done) == ("Writing assignments", 1):
            (folder / "dask/.phenoz/staging/assignments/.partial-of-a-killed-worker").touch()

    phenoz.run(config(folder, "dask", engine="dask", workers=2, chunk_rows=333), progress=kill_one)
    assert len(killed) == 1
    assert len(ports) >= 8  # The scheduler's two, and each worker's two and its nanny's.
    assert {address.ip for address in ports} == {"127.0.0.1"}
    assert not listening([this]) - other_ports
    assert_same_as_local(folder / "dask")


@pytest.fixture(scope="module")
def client():
    """A cluster that is already running, as a user's would be."""
    ports = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, memory_limit=0, **ports) as running,
        Client(running, set_as_default=False) as client,
    ):
        yield client


def joining(client):
    return {"engine": "dask", "scheduler": client.scheduler.address}


def test_a_named_scheduler_is_joined_and_left_running(folder, client):
    client.write_scheduler_file(folder / "scheduler.json")
    settings = config(folder, "joined", engine="dask", scheduler_file="scheduler.json")
    (folder / "joined.yaml").write_text(json.dumps(settings))
    phenoz.run(folder / "joined.yaml")
    assert_same_as_local(folder / "joined")

    where = joining(client) | {"chunk_rows": 2500}
    phenoz.assign(folder / "local", folder / "wide.parquet", output=folder / "more", compute=where)
    assert_equal(assignments(folder / "more"), assignments(folder / "local"))
    assert len(list((folder / "more/assignments").iterdir())) == 3


def test_workers_use_one_thread_for_linear_algebra(client):
    client.run(exec, "import scipy.linalg, threadpoolctl; threadpoolctl.threadpool_limits(2)")
    with start_workers(ComputeConfig(**joining(client)), None, no_progress) as found:
        assert found.count == 1
        (pools,) = found.run("", [threadpool_info])
    assert {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"} == {1}


def test_a_workers_complaint_reads_as_a_threads_does(tmp_path, client):
    settings, messages = Survey(n_wide=500, n_deep=100).write(tmp_path), set()
    path = tmp_path / "wide.parquet"
    start = pq.read_metadata(path).row_group(0).column(2).dictionary_page_offset
    with path.open("r+b") as file:  # The footer stays sound, so only a worker meets the damage.
        file.seek(start)
        file.write(b"\xff" * 100)
    for compute in ({}, joining(client)):
        with pytest.raises(InputError, match=r"wide\.parquet cannot be read") as caught:
            phenoz.run(settings | {"compute": compute})
        messages.add(str(caught.value))
    assert len(messages) == 1


def test_a_worker_that_is_out_of_reach_does_not_end_the_job(client, monkeypatch):
    tried = []

    async def lost(address):
        tried.append(address)
        raise OSError(f"Timed out trying to connect to {address}")

    with start_workers(ComputeConfig(**joining(client)), None, no_progress) as found:
        assert found.run("", [int]) == [0]
        monkeypatch.setattr(client.cluster.scheduler.rpc, "connect", lost)
    assert tried == list(client.nthreads())


def test_workers_of_another_version_are_refused(folder, client, monkeypatch):
    monkeypatch.setattr(cluster, "__version__", "99")
    with pytest.raises(InputError, match=r"a worker on .* has phenoz .*, not phenoz 99"):
        phenoz.run(config(folder, "refused", **joining(client)))
    assert not (folder / "refused/store").exists()


def test_workers_without_our_modules_are_refused(folder, client, monkeypatch, tmp_path):
    (tmp_path / "only_here.py").write_text("def require(needs): pass")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(cluster, "require", import_module("only_here").require)
    with pytest.raises(InputError, match="a worker lacks this version of phenoz"):
        phenoz.run(config(folder, "refused", **joining(client)))


def test_workers_that_cannot_see_the_files_are_refused(folder, client, monkeypatch):
    monkeypatch.chdir(folder)  # The worker is elsewhere, so these names are private to the leader.
    whole = load_config(config(folder, "refused", **joining(client)))
    with pytest.raises(InputError, match=r"output: a worker on .* cannot see"):
        phenoz.run(whole.model_copy(update={"output": "private"}))
    wide = whole.wide.model_copy(update={"path": "wide.parquet"})
    with pytest.raises(InputError, match=r"a worker on .* cannot read the run's wide\.parquet"):
        phenoz.run(whole.model_copy(update={"wide": wide}))


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        ({"scheduler": "tcp://127.0.0.1:8786"}, "needs engine: dask"),
        ({"engine": "dask", "scheduler": "a", "scheduler_file": "b"}, "not both"),
        ({"engine": "dask", "scheduler_file": "absent.json"}, "absent.json cannot be read"),
        ({"engine": "dask", "scheduler_file": __file__}, "names no address"),
    ],
)
def test_bad_schedulers(folder, compute, message):
    with pytest.raises(InputError, match=message):
        phenoz.run(config(folder, "refused", **compute))


@contextmanager
def mpi_job(ranks, *command):
    job = psutil.Popen(
        [MPIEXEC, "-n", str(ranks), *command],
        env=os.environ | SHARED_MEMORY,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        yield job
    finally:
        processes = [job, *job.children(recursive=True)] if job.poll() is None else []
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        job.communicate(timeout=60)


def finished_chunks(output):
    return {path: path.stat().st_mtime_ns for path in output.glob("store/wide_cells-*/part-*.npz")}


@pytest.mark.slow
def test_a_killed_mpi_job_resumes_from_its_finished_chunks(folder):
    path, output, chunks = folder / "mpi.yaml", folder / "mpi", 60
    path.write_text(json.dumps(config(folder, "mpi", engine="mpi", chunk_rows=ROWS // chunks)))
    with mpi_job(2, sys.executable, "-m", "mpi4py.futures", "-m", "phenoz", "run", path) as job:
        deadline = time.monotonic() + 300
        while len(finished_chunks(output)) < 5:
            assert job.poll() is None, job.stderr.read()
            assert time.monotonic() < deadline
            time.sleep(0.02)
        assert {port.ip for port in listening([job, *job.children()])} <= {"127.0.0.1"}
    before = finished_chunks(output)
    assert 5 <= len(before) < chunks
    (next(iter(before)).parent / ".partial-of-a-killed-rank").touch()

    with mpi_job(3, SCRIPTS / "phenoz", "run", path) as job:
        errors = job.communicate(timeout=300)[1]
        assert job.returncode == exit_status(output), errors
    after = finished_chunks(output)
    assert len(after) == chunks
    assert before.items() <= after.items()
    assert_same_as_local(output)


def test_one_mpi_rank_falls_back_to_threads():
    script = "from phenoz.runtime.on_mpi import rank_pool; assert rank_pool() is None"
    with mpi_job(1, sys.executable, "-c", script) as job:
        assert "there is one rank" in job.communicate(timeout=60)[1]
        assert job.returncode == 0


@pytest.mark.parametrize("variable", ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"])
def test_several_ranks_do_not_each_make_a_local_run(folder, monkeypatch, variable):
    monkeypatch.setenv(variable, "3")
    with pytest.raises(InputError, match="3 ranks were started, but the engine is local"):
        phenoz.run(config(folder, "copies"))
    assert not (folder / "copies").exists()
