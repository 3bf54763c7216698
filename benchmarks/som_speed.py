"""The maps' rows of the benchmark, with pz-rail-sompz and MiniSom timed in the same run."""

import os
import subprocess
import sys
import tempfile
import venv
from dataclasses import dataclass, replace
from pathlib import Path

import numba
import numpy as np
from astropy.io import fits
from numpy.testing import assert_array_equal
from timing import Row, median_seconds

from phenoz.photometry import flux_ratio
from phenoz.simd.lanes import BLOCK, aligned_zeros, clip, full_block, least, load_block, minimum
from phenoz.som import SOM, SOMF, Chi2, assign_rescaled
from phenoz.som.kernels.cpu.boxes import pack
from phenoz.uncertainty import ZeroPoints, latin_hypercube

HERE = Path(__file__).resolve().parent
PEER = "pz-rail-sompz"
PEER_INSTALLS = (
    ["--no-deps", f"{PEER}==0.0.4"],
    ["numpy", "numba", "pandas", "matplotlib", "tqdm", "minisom"],
)
ASSIGNED_ROWS, PASSES, POINTS = 100_000, 20_000, 100
TWIN_VALUES = 1 << 20
"""The twin assigns as many galaxies as make this many cells times bands."""
MISSING_SHARE = 0.2
DES_METRIC = SOMF(max_snr=None, scale_steps=41)
DES_FLUX_TO_MAP = 10 ** (-0.4 * (32.5 - 30))  # The zero points of the galaxies and of the map.


@dataclass(frozen=True)
class Job:
    """Galaxies to assign to `som`, or to train its like on. The peers do the first rows only."""

    name: str
    som: SOM
    flux: np.ndarray
    flux_err: np.ndarray
    peer_rows: int = 0
    trains: bool = False

    @property
    def title(self):
        return f"{self.name}, {' × '.join(map(str, [*self.som.shape, self.flux.shape[1]]))}"

    @property
    def twin_rows(self):
        return TWIN_VALUES // self.som.weights.size


def make_jobs(data):
    table = fits.getdata(data / "des_wide" / "des_bfd_10k.fits")
    flux, variance = (
        np.column_stack([table[f"{name}_{band}"] for band in "griz"]).astype(np.float64)
        for name in ("Mf", "cov_Mf")
    )
    des = flux * DES_FLUX_TO_MAP, variance**0.5 * DES_FLUX_TO_MAP
    des_weights = np.load(data / "des_wide" / "som_wide_32_32_1e7_y6preliminary.npy")
    golden = [dict(np.load(data / "golden" / f"somf_{name}.npz")) for name in ("wide", "deep")]
    faint, faint_sample, deep, deep_sample = (
        [arrays[prefix + name].astype(np.float64) for name in ("flux", "err")]
        for arrays in golden
        for prefix in ("", "train_")
    )
    des_map, faint_map = (SOM(w, shape=(32, 32)) for w in (des_weights, golden[0]["weights"]))
    des_metric_map = SOM(des_weights, shape=(32, 32), metric=DES_METRIC)
    deep_map = SOM.train(*deep_sample, shape=(64, 64))
    chi2_map = SOM.train(*faint_sample, shape=(32, 32), metric=Chi2(magnitude_band=2))
    deep_chi2_map = SOM.train(*deep_sample, shape=(64, 64), metric=Chi2())
    holed = np.where(np.random.default_rng(0).random(flux.shape) < MISSING_SHARE, np.nan, des[0])
    many_deep = [np.resize(array, (72_000, 8)) for array in deep_sample]  # So one pass is made.
    return [
        Job("Assign a DES galaxy to DES's map", des_map, *des, 500),
        Job("The same with the DES metric", des_metric_map, *des, 500),
        Job("Assign a faint galaxy", faint_map, *faint, 500),
        Job("Assign a deep galaxy", deep_map, *deep, 100),
        Job("Assign a DES galaxy, a fifth of fluxes missing", des_map, holed, des[1]),
        Job("Assign by Chi2", chi2_map, *faint),
        Job("Assign by Chi2", deep_chi2_map, *deep),
        Job("Train on a galaxy", faint_map, *faint_sample, 1500, trains=True),
        Job("Train on a galaxy", deep_map, *many_deep, trains=True),
        Job("Train by Chi2", chi2_map, *faint_sample, trains=True),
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


@numba.njit(_nrt=False)
def bare_passes(features, slope, count):
    """Find the least of a quadratic with a free scale over every cell, and do nothing else."""
    total = 0.0
    for turn in range(count):
        nearest, intercept = full_block(np.inf), np.float32(turn / count)
        for start in range(0, features.shape[1], BLOCK):
            squares, tilt = full_block(0.0), full_block(0.0)
            for band in range(len(features)):
                residual = load_block(features, (band, start)) * slope[band] - intercept
                squares += residual * residual
                tilt += residual * slope[band]
            scale = clip(tilt * -0.1, 1.2)
            nearest = minimum(nearest, squares + scale * (scale * 10.0 + (tilt + tilt)))
        total += least(nearest)
    return total


def bare_pass_seconds(som):
    cells = pack(np.arcsinh(som.weights), som.shape)
    features = aligned_zeros(len(cells.centre), len(cells.number))
    features[:] = cells.rounded[:, : len(cells.number)]
    slope = np.ones(len(features), dtype=np.float32)
    return median_seconds(lambda: bare_passes(features, slope, PASSES)) / PASSES


def training_row(job):
    options = {"shape": job.som.shape, "metric": job.som.metric}
    cost = median_seconds(lambda: SOM.train(job.flux, job.flux_err, **options))
    return Row(job.title, cost / len(job.flux))


def assignment_row(job):
    som, size = job.som, (ASSIGNED_ROWS, job.flux.shape[1])
    first = job.flux[: job.twin_rows], job.flux_err[: job.twin_rows]
    assert_array_equal(som.assign(*first), som.assign(*first, backend="reference"), job.title)
    flux, flux_err = np.resize(job.flux, size), np.resize(job.flux_err, size)
    cost = (
        median_seconds(lambda: som.assign(flux, flux_err, threads=1, device="cpu")) / ASSIGNED_ROWS
    )
    return Row(job.title, cost, bare_pass=bare_pass_seconds(som), checked=job.twin_rows)


def with_peers(row, job, python):
    peers = time_peers(job, python)
    if not job.trains:
        som = SOM(job.som.weights, shape=job.som.shape, metric=DES_METRIC)
        cells = som.assign(job.flux[: job.peer_rows], job.flux_err[: job.peer_rows])
        assert_array_equal(cells, peers["cells"], f"{job.title}, with the settings of {PEER}")
    return replace(row, baseline=PEER, theirs=float(peers["rail"]), minisom=float(peers["minisom"]))


def reassignment_row(job):
    """Time the default hypercube of zero points, against assigning at each of its points."""
    sigma = ZeroPoints().by_band("ugrizjhk")
    ratios = flux_ratio(latin_hypercube(POINTS, len(sigma), np.random.default_rng(0)) * sigma)
    som, flux, flux_err = job.som, job.flux[:2000], job.flux_err[:2000]

    def one_by_one():
        return [
            som.assign(flux * ratio, flux_err * ratio, threads=1, device="cpu") for ratio in ratios
        ]

    cells, own = assign_rescaled(som, flux, flux_err, ratios), np.arange(job.twin_rows)
    assert_array_equal(cells, one_by_one())
    twin = som.assign(flux[own] * ratios[own], flux_err[own] * ratios[own], backend="reference")
    assert_array_equal(cells[own, own], twin)
    return Row(
        replace(job, name="Reassign a deep galaxy at one of 100 zero points").title,
        median_seconds(lambda: assign_rescaled(som, flux, flux_err, ratios)) / cells.size,
        "`SOM.assign`",
        median_seconds(one_by_one) / cells.size,
        bare_pass=bare_pass_seconds(som),
        checked=len(own),
    )


def rows(data, python):
    jobs = make_jobs(data)
    for job in jobs:
        row = training_row(job) if job.trains else assignment_row(job)
        yield with_peers(row, job, python) if job.peer_rows else row
    yield reassignment_row(jobs[3])
