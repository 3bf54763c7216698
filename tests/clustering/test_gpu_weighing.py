"""Draws weighed on the GPU. Only the last test needs more than NumPy and Numba."""

import subprocess
import sys
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest
from gpu_problems import random_problem
from numpy.testing import assert_allclose, assert_array_equal

from phenoz.clustering import CrossCorrelation
from phenoz.clustering.importance import TILE
from phenoz.errors import InputError
from phenoz.nz import RedshiftDistribution
from phenoz.uncertainty.kernels import reference

FLOAT32_ATOL = 1e-5
NUMBERS = range(2**33 + 5, 2**33 + 38, 3)


@pytest.fixture
def weighing(gpu, monkeypatch):
    module = import_module("phenoz.clustering.gpu_weighing")
    monkeypatch.setattr(module, "RUN", 4)
    return module


@pytest.fixture
def problem():
    return random_problem(np.random.default_rng(0), [7, 5, 6], [0, 2, 3], points=4, rows=3)


def by_algebra(problem, numbers):
    """Return ln L, as a normal density with the nuisances in its covariance, and mean z."""
    size, starts = len(problem.factor), problem.first_slice
    normals = reference.normals(problem.key, numbers, size)
    parts = np.split(
        np.exp(normals @ problem.factor[:, :size] + problem.log_centre), starts[1:-1], 1
    )
    mass = np.hstack([part / part.sum(axis=1, keepdims=True) for part in parts])
    log_likelihood = np.empty((len(numbers), len(problem.data)))
    for draw, group in np.ndindex(log_likelihood.shape):
        own = slice(*starts[problem.first_bin[group : group + 2]])
        design = mass[draw, own] @ problem.terms[:, own]
        misfit = problem.data[group] + design[:, -1]
        covariance = np.eye(len(misfit)) + design[:, :-1] @ design[:, :-1].T
        chi2 = misfit @ np.linalg.solve(covariance, misfit)
        log_likelihood[draw, group] = -(chi2 + np.linalg.slogdet(covariance)[1]) / 2
    return log_likelihood, np.add.reduceat(mass * problem.slice_z, starts[:-1], axis=1)


def test_the_kernels_inputs_load_without_scipy():
    code = "import sys; sys.modules['scipy'] = None; import phenoz.clustering.importance"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_normals_are_the_twins(gpu, problem):
    from phenoz.clustering.gpu_kernels import make_draw

    normal, tile, mass = (np.empty(size, np.float32) for size in (2 * TILE, TILE, 18))
    make_draw(problem, NUMBERS[0], normal, tile, mass)
    assert_allclose(
        normal[:18], reference.normals(problem.key, NUMBERS[:1], 18)[0], atol=FLOAT32_ATOL
    )


def test_sums_and_picks_follow_the_weights(weighing, problem):
    kept, numbers = 160, np.array(NUMBERS)
    groups = weighing.weigh(problem, NUMBERS, kept, np.random.default_rng(1), problem.evaluate)
    log_weight, mean_z = by_algebra(problem, numbers)
    for group, own, z in zip(groups, log_weight.T, np.split(mean_z, [2], axis=1), strict=True):
        weight = np.exp(own - group.scale)
        sums = [[weight**i @ z**j for j in range(3)] for i in (1, 2)]
        assert_allclose(group.sums, sums, rtol=FLOAT32_ATOL)
        counts = np.sum(group.sample == numbers[:, None], axis=1)
        expected = kept * weight / weight.sum()
        assert counts.sum() == kept
        assert np.all(np.abs(counts - expected) < 4 * np.sqrt(expected) + 1)


@pytest.mark.parametrize(
    ("change", "what"), [({"key": np.uint64(1)}, "likelihood"), ({"slice_z": np.ones(18)}, "mean")]
)
def test_draws_that_differ_from_the_cpus_stop_the_run(weighing, problem, change, what):
    other, rng = problem._replace(**change), np.random.default_rng(2)
    with pytest.raises(InputError, match=rf"disagree about.*{what}.*compute\.device: cpu"):
        weighing.weigh(problem, NUMBERS[:2], 1, rng, other.evaluate)


@pytest.mark.parametrize("skipped", ["sum_runs", "pick_draws"])
def test_wrong_sums_or_picks_stop_the_run(weighing, problem, monkeypatch, skipped):
    launch = weighing.launch

    def faulty(kernel, threads, stream, log_weight, *rest):
        if kernel is getattr(weighing, skipped):
            backwards = weighing.download(log_weight, stream)[::-1].copy()
            log_weight = weighing.cuda.to_device(backwards - 30, stream=stream)
        launch(kernel, threads, stream, log_weight, *rest)

    monkeypatch.setattr(weighing, "launch", faulty)
    with pytest.raises(InputError, match="the sums"):
        weighing.weigh(problem, NUMBERS[:4], 1, np.random.default_rng(3), problem.evaluate)


@pytest.mark.parametrize("joint", [False, True])
def test_a_runs_task_gives_the_cpus_sums_and_true_draws(weighing, joint):
    pytest.importorskip("scipy")
    from phenoz.clustering.marginal_likelihood import ClusteringLikelihood
    from phenoz.clustering.posterior import _weigh
    from phenoz.uncertainty.sampler import Lognormal, Sampler, Slices

    rng, edges, low = np.random.default_rng(4), np.linspace(0.2, 0.8, 7), np.array([0.2, 0.4, 0.6])
    estimate = RedshiftDistribution(edges, rng.dirichlet(np.full(6, 9.0), 2))
    drawn = Slices(estimate, np.arange(12).reshape(2, 6))
    fitted = Slices(estimate, np.array([[0, 0, 1, 1, 2, 2], [3, 3, 4, 5, 5, 6]]))
    factor = Lognormal(rng.normal(0, 0.05, (12, 12)).astype(np.float32))
    sampler = Sampler(edges, drawn.mass, [drawn.spreads[0], drawn.spreads[1]], 7 << 32, factor)
    data = CrossCorrelation(
        *("toy", low, low + 0.2, np.full((2, 3), 0.02), 1e-5 * np.eye(6), np.ones(3), np.zeros(3)),
        systematics=np.array([[1, 0.3], [0.5, 0]]),
    )
    spreads = [fitted.spreads[0], fitted.spreads[1]]
    likelihood = ClusteringLikelihood.from_measurements([data], edges, spreads, joint=joint)
    mean_z = np.zeros((7, 2))
    mean_z[:3, 0], mean_z[3:, 1] = (spread @ estimate.z_mid for spread in spreads)

    model, numbers = SimpleNamespace(sampler=lambda _: sampler), range(3, 30, 5)
    on_cpu, on_gpu = (
        _weigh(model, fitted, likelihood, mean_z, 5, 1, device, (0, numbers))
        for device in ("cpu", "gpu")
    )
    every = sampler.draw(np.array(numbers)) @ fitted.conversion(sampler.spreads)
    parts = [every] if joint else np.split(every, [3], axis=1)
    for ours, theirs, draws in zip(on_gpu, on_cpu, parts, strict=True):
        assert ours.log_total == pytest.approx(theirs.log_total, abs=1e-4)
        assert_allclose(ours.sums, theirs.sums, rtol=1e-4)
        matches = np.abs(ours.sample[:, None] - draws).max(axis=2) < FLOAT32_ATOL
        assert_array_equal(matches.sum(axis=1), np.ones(5))
