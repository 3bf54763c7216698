"""The choice of a GPU, the ways of feeding it, and its guard. `test_kernels` has its answers."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from som.galaxies import observe, spoil, true_fluxes

import phenoz
from phenoz.errors import InputError
from phenoz.simd import devices
from phenoz.som import NO_CELL, SOM, SOMF, Chi2
from phenoz.som import map as som_map
from phenoz.som.kernels.cuda import somf

NO_COMPILER = 77
ON_A_BARE_NODE = """
import sys
sys.modules |= dict.fromkeys(["scipy", "hypothesis", "astropy", "pyarrow", "pydantic", "yaml"])
import conftest, compile_for_h100, phenoz.som.kernels.cuda.assignment
import phenoz.clustering.gpu_weighing
compile_for_h100.main()
"""


@pytest.fixture
def case():
    rng = np.random.default_rng(0)
    som = SOM(true_fluxes(rng, 6, 3), shape=(2, 3), bands="gri")
    flux, flux_err = spoil(rng, *observe(rng, 14, 3))
    flux[5] = np.nan
    return som, flux, flux_err, som.assign(flux, flux_err, backend="reference")


@pytest.fixture
def assignment(gpu):
    return import_module("phenoz.som.kernels.cuda.assignment")


def test_without_a_driver_auto_takes_the_cpu_and_gpu_is_refused(case, monkeypatch):
    monkeypatch.setattr(numba.config, "ENABLE_CUDASIM", 0)
    monkeypatch.setattr(devices, "DRIVER", "no-such-library")
    monkeypatch.setattr(devices, "_obstacle", devices._obstacle.__wrapped__)
    monkeypatch.setattr(devices, "import_module", None)  # Looking must import nothing.
    som, flux, flux_err, _ = case
    assert not devices.uses_gpu("auto")
    with pytest.raises(InputError, match=r"no NVIDIA driver.*compute\.device: cpu"):
        som.assign(flux, flux_err, device="gpu")
    with pytest.raises(InputError, match='Did you mean "gpu"'):
        som.assign(flux, flux_err, device="GPU")


def test_auto_never_takes_the_simulator(monkeypatch):
    monkeypatch.setattr(numba.config, "ENABLE_CUDASIM", 1)
    assert [devices.uses_gpu(each) for each in ("auto", "cpu", "gpu")] == [False, False, True]


def test_auto_takes_a_gpu_for_many_galaxies(case, assignment, monkeypatch):
    som, flux, flux_err, _ = case
    monkeypatch.setattr(numba.config, "ENABLE_CUDASIM", 0)
    monkeypatch.setattr(devices, "_obstacle", lambda: "")
    monkeypatch.setattr(som_map, "MIN_GPU_ROWS", len(flux))
    sent = []
    monkeypatch.setattr(assignment, "assign", lambda *arguments: sent.append(len(arguments[-1])))
    som.assign(flux, flux_err)
    som.assign(flux[1:], flux_err[1:])
    som.assign(flux, flux_err, device="cpu")
    som.assign(flux, flux_err, backend="reference")
    assert sent == [len(flux)]


def test_the_trial_kernel_runs(gpu):
    gpu.try_a_kernel()
    assert gpu.has_device()


def test_batches_from_several_threads_keep_their_rows(case, assignment, monkeypatch):
    som, flux, flux_err, expected = case
    monkeypatch.setattr(assignment, "BATCH_ROWS", 3)
    starts = [0, 4, len(flux)]
    with ThreadPoolExecutor(3) as pool:
        found = pool.map(lambda i: som.assign(flux[i:], flux_err[i:], device="gpu"), starts)
    for start, cells in zip(starts, found, strict=True):
        assert_array_equal(cells, expected[start:], strict=True)
    assert expected[5] == NO_CELL


def test_a_map_too_large_for_shared_memory(gpu):
    rng = np.random.default_rng(1)
    som = SOM(true_fluxes(rng, 1600, 8), shape=(40, 40), metric=Chi2(0, (1,) * 8))
    flux, flux_err = som.weights[-1:], np.ones((1, 8))
    assert som.assign(flux, flux_err, device="gpu").tolist() == [1599]


def test_arrays_on_the_gpu_stay_there(case, gpu):
    som, flux, flux_err, _ = case
    flux, flux_err = flux.astype(np.float32)[:, [2, 0, 1]], flux_err[:, [2, 0, 1]]
    resident = gpu.cuda.to_device(flux), gpu.cuda.to_device(np.ascontiguousarray(flux_err))
    expected = som.assign(flux, flux_err, bands="igr", backend="reference")
    assert_array_equal(som.assign(*resident, bands="igr").copy_to_host(), expected)
    with pytest.raises(InputError, match="both on the GPU"):
        som.assign(resident[0], flux_err)
    with pytest.raises(InputError, match="both on the host"):
        som.assign(*resident, device="cpu")
    with pytest.raises(InputError, match="must both have shape"):
        som.assign(resident[0], resident[1][1:])
    with pytest.raises(InputError, match="float32 or float64"):
        som.assign(resident[0], gpu.cuda.to_device(np.ones(flux.shape, dtype=int)))


def test_a_map_beyond_the_limits_is_refused(gpu):
    ones = np.ones((1, 65))
    with pytest.raises(InputError, match="64 bands"):
        SOM(ones, shape=(1, 1)).assign(ones, ones, device="gpu")


@pytest.mark.parametrize("resident", [False, True])
def test_a_gpu_that_disagrees_with_the_cpu_stops_the_run(
    case, gpu, assignment, monkeypatch, resident
):
    som, flux, flux_err, _ = case
    upside_down = assignment._uploaded(som.weights[::-1].tobytes(), som.n_cells, som.metric)
    monkeypatch.setattr(assignment, "_uploaded", lambda *_: upside_down)
    arrays = [gpu.cuda.to_device(each[:3]) if resident else each[:3] for each in (flux, flux_err)]
    with pytest.raises(InputError, match=r"disagree about a galaxy's cell.*compute\.device: cpu"):
        som.assign(*arrays, device="gpu")


def test_the_guard_allows_a_true_tie_and_no_stray_number(assignment):
    ones = np.ones((1, 2))
    arguments = np.ones((2, 2)), (1, 2), SOMF(), 3 * ones, ones
    assignment._check(*arguments, np.array([1]))
    for cell in NO_CELL, 2:
        with pytest.raises(InputError, match="disagree"):
            assignment._check(*arguments, np.array([cell]))


def test_the_bound_on_a_bands_curvature_holds():
    y = np.linspace(-30, 30, 2401)
    x = np.exp(y)
    for snr in [-1e4, -50, *np.linspace(-5, 9, 57), 50, 1e6]:
        terms = np.zeros((somf.TERMS, 1))
        terms[somf.FLUX], terms[somf.ERROR] = snr, 1
        somf._prepare_band(terms, 0, 0.0, 1e9)
        soft = 1 / (1 + np.exp(min(2 * (snr - 4), np.log(1000))))  # Campos et al. Eq 18-19.
        value = soft * np.arcsinh(x) + (1 - soft) * np.log(2 * x) - np.arcsinh(snr)
        rise, bend = soft * x / np.hypot(1, x) + 1 - soft, soft * x / np.hypot(1, x) ** 3
        assert somf._least_share(terms, 0) <= (1 + snr**2) * np.min(rise**2 + value * bend)
        if snr >= somf.ROOTED_SNR:
            assert_allclose(somf.residual(terms, 0, terms[somf.ZERO, 0])[0], 0, atol=1e-9)


def test_every_kernel_compiles_for_an_h100_with_numpy_and_numba_alone():
    folders = [str(Path(__file__).parents[1]), str(Path(phenoz.__file__).parents[1])]
    given = os.environ | {"NUMBA_ENABLE_CUDASIM": "0", "PYTHONPATH": os.pathsep.join(folders)}
    command = [sys.executable, "-c", ON_A_BARE_NODE]
    done = subprocess.run(command, env=given, capture_output=True, text=True)
    if done.returncode == NO_COMPILER:
        pytest.skip(done.stdout)
    assert done.returncode == 0, done.stderr
    assert len(done.stdout.splitlines()) == 7
