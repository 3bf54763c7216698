"""Time assignment and training per core, against pz-rail-sompz and MiniSom in the same run.

Usage: PHENOZ_TEST_DATA=FOLDER python benchmarks/som_speed.py

The other codes run as black boxes in an environment of their own, which the first run makes in
benchmarks/.peer.
"""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
import time
import venv
from dataclasses import dataclass
from pathlib import Path

import numba
import numpy as np
from astropy.io import fits
from llvmlite.binding import get_host_cpu_name

from phenoz.som import SOM, SOMF, Chi2
from phenoz.som.kernels.cpu.layout import pack
from phenoz.som.kernels.cpu.screening import make_screen, measure

HERE = Path(__file__).resolve().parent
PEER_INSTALLS = (
    ["--no-deps", "pz-rail-sompz==0.0.4"],
    ["numpy", "numba", "pandas", "matplotlib", "tqdm", "minisom"],
)
REPEATS = 5
ASSIGNED_ROWS = 200_000
THREADED_ROWS = 1_000_000
DES_FLUX_TO_MAP = 10 ** (-0.4 * (32.5 - 30))  # The zero points of the galaxies and of the map.


@dataclass(frozen=True)
class Job:
    """Galaxies to assign to `som`, or to train its like on. The peer does the first rows only."""

    name: str
    som: SOM
    flux: np.ndarray
    flux_err: np.ndarray
    peer_rows: int
    trains: bool = False


def make_jobs(data):
    des = fits.getdata(data / "des_wide" / "des_bfd_10k.fits")
    des_flux = np.column_stack([des[f"Mf_{band}"] for band in "griz"]) * DES_FLUX_TO_MAP
    des_err = np.column_stack([des[f"cov_Mf_{band}"] for band in "griz"]) ** 0.5 * DES_FLUX_TO_MAP
    des_weights = np.load(data / "des_wide" / "som_wide_32_32_1e7_y6preliminary.npy")
    wide, deep = (dict(np.load(data / "golden" / f"somf_{name}.npz")) for name in ("wide", "deep"))
    des_map, wide_map = SOM(des_weights, shape=(32, 32)), SOM(wide["weights"], shape=(32, 32))
    deep_map = SOM.train(deep["train_flux"], deep["train_err"], shape=(64, 64))

    def job(name, som, flux, flux_err, *rest):
        return Job(name, som, flux.astype(np.float64), flux_err.astype(np.float64), *rest)

    return [
        job("Assign DES galaxies, 32 x 32 x 4", des_map, des_flux, des_err, 1000),
        job("Assign faint galaxies, 32 x 32 x 4", wide_map, wide["flux"], wide["err"], 1000),
        job("Assign deep galaxies, 64 x 64 x 8", deep_map, deep["flux"], deep["err"], 150),
        job("Train, 32 x 32 x 4", wide_map, wide["train_flux"], wide["train_err"], 2000, True),
    ]


def peer_environment():
    """Return the Python of the peers' environment, making it if need be."""
    folder = HERE / ".peer"
    python, finished = folder / "bin" / "python", folder / ".installed"
    if not finished.exists():
        print(f"Installing the other codes in {folder}", file=sys.stderr)
        venv.create(folder, with_pip=True, clear=True)
        for packages in PEER_INSTALLS:
            pip = [python, "-m", "pip", "install", "--quiet", "--no-warn-conflicts"]
            subprocess.run([*pip, "--disable-pip-version-check", *packages], check=True)
        finished.touch()
    return python


def time_peers(job, python):
    """Return the peers' CPU seconds per galaxy, and the cells of pz-rail-sompz."""
    one_thread = dict.fromkeys(
        ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1"
    )
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "job.npz"), Path(folder, "result.npz")
        arrays = {name: getattr(job, name) for name in ("flux", "flux_err", "peer_rows", "trains")}
        np.savez(source, weights=job.som.weights, shape=job.som.shape, **arrays)
        command = [python, HERE / "som_speed_peer.py", source, result]
        run = subprocess.run(command, env=os.environ | one_thread, capture_output=True, text=True)
        if run.returncode:
            sys.exit(f"The other codes failed:\n{run.stderr[-2000:]}")
        return dict(np.load(result))


def median_seconds(work, clock=time.process_time):
    """Return the median time of several calls, after one that compiles."""
    work()
    seconds = []
    for _ in range(REPEATS):
        start = clock()
        work()
        seconds.append(clock() - start)
    return float(np.median(seconds))


def repeated(job, rows):
    return (np.resize(array, (rows, array.shape[1])) for array in (job.flux, job.flux_err))


def time_phenoz(job, som):
    """Return CPU seconds per galaxy through the public interface."""
    if job.trains:
        options = {"shape": som.shape, "metric": som.metric}
        return median_seconds(lambda: SOM.train(job.flux, job.flux_err, **options)) / len(job.flux)
    flux, flux_err = repeated(job, ASSIGNED_ROWS)
    return median_seconds(lambda: som.assign(flux, flux_err, threads=1)) / len(flux)


def same_cells(job, peer_cells):
    """Return how many of the peer's cells we give, with its settings."""
    if job.trains:
        return ""
    som = SOM(job.som.weights, shape=job.som.shape, metric=SOMF(max_snr=None, scale_steps=41))
    cells = som.assign(job.flux[: job.peer_rows], job.flux_err[: job.peer_rows])
    return f"{np.sum(cells == peer_cells)} of {len(cells)}"


def table_row(job, python):
    peers = time_peers(job, python)
    ours = time_phenoz(job, job.som)
    chi2 = SOM.train(job.flux, job.flux_err, shape=job.som.shape, metric=Chi2(magnitude_band=2))
    return [
        job.name,
        f"{ours * 1e6:.2f}",
        f"{peers['rail'] * 1e6:,.0f}",
        f"{peers['rail'] / ours:,.0f}",
        same_cells(job, peers["cells"]),
        f"{time_phenoz(job, chi2) * 1e6:.2f}",
        f"{peers['minisom'] * 1e6:.0f}",
    ]


def two_thread_gain(job):
    flux, flux_err = repeated(job, THREADED_ROWS)
    one, two = (
        median_seconds(lambda n=n: job.som.assign(flux, flux_err, threads=n), time.perf_counter)
        for n in (1, 2)
    )
    return one / two


@numba.njit(_nrt=False)
def bare_passes(cells, screen, count):
    total = 0.0
    for turn in range(count):
        screen.intercept[0] = turn / count
        total += measure(cells, screen, 6.25, 1.2)
    return total


def bare_pass_seconds(som):
    cells = pack(np.log(som.weights), som.shape)
    screen = make_screen(cells)
    screen.slope[:] = 1
    return median_seconds(lambda: bare_passes(cells, screen, ASSIGNED_ROWS)) / ASSIGNED_ROWS


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=os.environ.get("PHENOZ_TEST_DATA"))
    parser.add_argument("--peer-python", help="a Python that has pz-rail-sompz and MiniSom")
    arguments = parser.parse_args()
    if arguments.data is None:
        parser.error("give --data, or set PHENOZ_TEST_DATA, to the folder of test data")
    python = arguments.peer_python or peer_environment()
    jobs = make_jobs(arguments.data)

    print(
        f"{get_host_cpu_name()}, {os.cpu_count()} cores; Python {platform.python_version()}, ",
        end="",
    )
    print(f"NumPy {np.__version__}, Numba {numba.__version__}. CPU microseconds per galaxy.\n")
    header = ["Work", "phenoz", "pz-rail-sompz", "Ratio", "Same cells", "phenoz, Chi2", "MiniSom"]
    line = "| {:<34} | {:>6} | {:>13} | {:>6} | {:>12} | {:>12} | {:>7} |".format
    print(line(*header), line("---", *["---:"] * 6), sep="\n")
    for job in jobs:
        print(line(*table_row(job, python)), flush=True)
    print(f"\nTwo threads against one, by the wall clock: {two_thread_gain(jobs[0]):.2f} times.")
    for job in jobs[0], jobs[2]:
        cells, bands = job.som.weights.shape
        microseconds = bare_pass_seconds(job.som) * 1e6
        print(
            f"One bare vector pass, {cells} cells x {bands} bands: {microseconds:.2f} microseconds."
        )


if __name__ == "__main__":
    main()
