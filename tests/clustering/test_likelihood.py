from dataclasses import replace

import des_clustering as des
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from phenoz.clustering import CrossCorrelation
from phenoz.clustering import correlation_model as model
from phenoz.clustering.marginal_likelihood import (
    GALAXY_BIAS,
    MIN_VECTOR_DRAWS,
    ClusteringLikelihood,
    with_bias_errors,
)
from phenoz.errors import InputError
from phenoz.nz import triangles
from phenoz.results.cross_correlations import read_measurement

BINS = list(range(6))
EDGES = np.linspace(0, 2, 41)


def test_kernels_match_an_independent_code(data_dir):
    check, data = des.answers(data_dir), des.measurement(data_dir, [0])
    basis = triangles(check["z"], des.FINE)
    for kernel, name in zip(model.kernels(des.FINE, data), ("A", "M_u", "M_r"), strict=True):
        # The two matter spectra differ by half a percent.
        assert_allclose(basis @ kernel, check[name], atol=0.007 * check[name].max())
    assert_allclose(model.legendre_terms(data, 3), check["S"], atol=1e-12)


def test_chi_squares_of_the_real_lens_bins(data_dir):
    check = des.answers(data_dir)
    chi2, log_likelihood = des.likelihood(data_dir, BINS).evaluate(check["mean"].ravel())
    assert_allclose(chi2[0], check["chi2_mean"], atol=0.1)
    assert_allclose(log_likelihood[0], check["lnL_mean"], atol=0.05)


def test_likelihood_of_draws_with_the_same_matter_spectrum(data_dir, monkeypatch):
    check, table = des.answers(data_dir), np.load(data_dir / "clustering/ccl_wdm.npz")
    monkeypatch.setattr(
        model, "matter_correlation", lambda z, _: np.interp(z, table["z"], table["wdm"])
    )
    found = des.likelihood(data_dir, BINS).evaluate(np.hstack(check["draws"]))[1]
    assert_allclose(found.T, check["draws_lnL"], atol=0.02)


def test_real_source_bins_fit_three_references_only_in_their_own_order(data_dir):
    path = data_dir / "clustering/metadetect_wz_2024oct.npz"
    references = [read_measurement(path, prefix=f"{name}_") for name in ("boss", "qso", "rm")]
    low, *bins = np.loadtxt(data_dir / "des_y3_nz/des_y3_source.nz").T
    mass = bins / np.sum(bins, axis=1, keepdims=True)
    edges = np.append(low, 2 * low[-1] - low[-2])
    likelihood = ClusteringLikelihood.from_measurements(
        references, edges, [np.eye(len(low))] * 4, joint=True
    )
    assert [len(group.data) for group in likelihood.groups] == [4 * (26 + 14 + 37)]
    own, swapped = likelihood.evaluate(np.array([mass.ravel(), mass[[1, 0, 3, 2]].ravel()]))[0]
    assert own < swapped / 2


def toy(rng, low, count, bins=2):
    z, size = low + 0.1 * np.arange(count), bins * count
    mixing = rng.normal(size=(size, 3 * size)) * 0.002
    return CrossCorrelation(
        "toy",
        z,
        z + 0.1,
        rng.normal(0.02, 0.01, (bins, count)),
        mixing @ mixing.T,
        rng.uniform(1, 2, count),
        np.full(count, 0.1),
        reference_magnification=np.tile([0.5, 1.0], (count, 1)),
        magnification=np.array([[1.0, 0.4], [-0.5, 0.7]]),
        systematics=np.array([[1, 0.3, 0], [0.5, 0.2, 0.1]]),
    )


def test_joint_fit_is_the_normal_density_with_nuisances_in_the_covariance():
    rng = np.random.default_rng(0)
    references, mass = [toy(rng, 0.2, 5), toy(rng, 0.6, 7)], rng.dirichlet(np.ones(40), 2)
    means, shared, systematics, magnified = [], [], [], []
    for data in references:
        a, m_u, m_r = (mass @ kernel for kernel in model.kernels(EDGES, data))
        a, m_u, m_r = GALAXY_BIAS * data.bias * a, data.bias * m_u, GALAXY_BIAS * m_r
        means.append((a + data.magnification[:, :1] * m_u + 0.5 * m_r).ravel())
        shared.append(m_r.reshape(1, -1))
        one_bin = np.eye(2)[:, :, None]
        magnified.append((one_bin * data.magnification[:, 1:] * m_u).reshape(2, -1))
        shapes = model.legendre_terms(data, 3)[:, None] * data.systematics.T[:, :, None] * a
        systematics.append((one_bin[:, None] * shapes).reshape(6, -1))
    apart = [des.block_diag(*parts) for parts in (shared, systematics)]
    slopes = np.vstack([*apart, np.hstack(magnified)])
    covariance = des.block_diag(*(data.covariance for data in references))
    misfit = np.concatenate([data.w.ravel() for data in references]) - np.concatenate(means)
    total = covariance + slopes.T @ slopes

    likelihood = ClusteringLikelihood.from_measurements(references, EDGES, joint=False)
    (chi2,), (log_likelihood,) = likelihood.evaluate(mass.ravel())
    assert chi2 == pytest.approx([misfit @ np.linalg.solve(total, misfit)])
    constant = stats.multivariate_normal(cov=covariance).logpdf(0 * misfit)
    expected = stats.multivariate_normal(cov=total).logpdf(misfit) - constant
    assert log_likelihood == pytest.approx([expected])
    assert np.sum(likelihood.residuals(mass.ravel()) ** 2) == pytest.approx(chi2[0])
    fitted = np.concatenate([w.ravel() for w in likelihood.model(mass.ravel(), references)])
    best = np.concatenate(means) + slopes.T @ slopes @ np.linalg.solve(total, misfit)
    assert_allclose(fitted, best, atol=1e-10)


def test_arguments_of_the_wrong_shape_are_named():
    data = toy(np.random.default_rng(0), 0.2, 5)
    with pytest.raises(InputError, match=r"^references: "):
        ClusteringLikelihood.from_measurements([], EDGES, joint=True)
    with pytest.raises(InputError, match=r"^spreads: give 2 arrays"):
        ClusteringLikelihood.from_measurements([data], EDGES, [np.eye(40)], joint=True)
    with pytest.raises(InputError, match=r"^mass: .* not \(draws, 80\)"):
        ClusteringLikelihood.from_measurements([data], EDGES, joint=True).evaluate(
            np.full((2, 40), 1 / 40)
        )


def test_a_slice_of_known_shape_acts_as_the_top_hat_that_it_is():
    data, z = toy(np.random.default_rng(1), 0.2, 5), np.arange(0, 1, 0.0001)
    density = 1.0 * ((z >= data.z_low[:, None]) & (z < data.z_high[:, None]))
    shaped = replace(data, slice_z=z, slice_density=density)
    for ours, theirs in zip(model.kernels(EDGES, shaped), model.kernels(EDGES, data), strict=True):
        assert_allclose(ours, theirs, atol=0.02 * theirs.max())


def test_an_error_on_a_slices_bias_moves_all_bins_together():
    data = toy(np.random.default_rng(2), 0.2, 5)
    added = with_bias_errors(data, data.w, joint=True).covariance - data.covariance
    assert added[2, 7] == pytest.approx(data.w[0, 2] * data.w[1, 2] * (0.1 / data.bias[2]) ** 2)
    assert added[2, 3] == 0


def test_the_vector_kernel_gives_the_twins_likelihood():
    rng = np.random.default_rng(3)
    references = [toy(rng, 0.2, 5), toy(rng, 0.6, 7)]
    apart = [replace(data, covariance=np.diag(np.diag(data.covariance))) for data in references]
    likelihood = ClusteringLikelihood.from_measurements(apart, EDGES, [np.eye(40)] * 2, joint=False)
    masses = likelihood.split(rng.dirichlet(np.ones(40), (MIN_VECTOR_DRAWS + 7, 2)).reshape(-1, 80))
    assert [group.bins for group in likelihood.groups] == [[0], [1]]
    for group in likelihood.groups:
        assert_allclose(group.evaluate(masses), group.evaluate_in_numpy(masses), rtol=1e-11)
