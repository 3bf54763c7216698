from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline
from scipy.special import eval_jacobi, eval_legendre, lpmv

from phenoz.cosmology.covariance import (
    gaussian_covariance,
    non_gaussian,
    non_gaussian_covariance,
    whitening,
)
from phenoz.cosmology.covariance.non_gaussian import HaloModel
from phenoz.cosmology.twopoint import (
    CL_GALAXY_SHEAR,
    GAMMAT,
    WTHETA,
    XIP,
    Layout,
    Survey,
    Window,
)
from phenoz.errors import InputError
from phenoz.export.twopoint import read_twopoint
from phenoz.nz import RedshiftDistribution

ARCMINUTE = np.pi / 10800
SURVEY = Survey(1000.0, np.array([2.0, 3.0]), np.array([0.25, 0.3]), np.array([0.2]))
LAYOUT = Layout.of(np.array([20.0, 50.0, 120.0]), sources=2, lenses=1)
LAYOUT = replace(LAYOUT, pairs_kept=np.ones(len(LAYOUT)))
FIDUCIAL = {
    **{"omega_m": 0.3, "omega_b": 0.048, "h": 0.69, "n_s": 0.97, "a_s": 2.19e-9},
    **{"m_nu": 0.0773, "w": -1.0, "bias_1": 1.8},
}


def no_signal(ell):
    return np.zeros((3, 3, len(ell)))


def signal(ell):
    amplitude = np.array([[1.0, 0.8, 5.0], [0.8, 2.0, 9.0], [5.0, 9.0, 400.0]])
    return 3e-8 * amplitude[:, :, None] * np.exp(-((ell / 150) ** 2))


def worst_difference(actual, expected):
    scale = np.sqrt(expected.diagonal())
    return np.abs((actual - expected) / np.outer(scale, scale)).max()


def test_pure_noise_is_the_variance_of_a_mean_over_pairs():
    """It is 2 sigma^4 / pairs for xi+ and xi-, which do not correlate."""
    annulus = np.pi * np.array([50**2 - 20**2, 120**2 - 50**2]) * 1000 * 3600
    shear = [2 * 0.25**4 / (2 * 2 / 2), 2 * (0.25 * 0.3) ** 2 / (2 * 3), 2 * 0.3**4 / (3 * 3 / 2)]
    others = [0.25**2 / (0.2 * 2), 0.3**2 / (0.2 * 3), 1 / (0.2 * 0.2 / 2)]
    expected = np.diag(np.outer(shear + shear + others, 1 / annulus).ravel())
    # The sky's curvature is 2e-4 at 120 arcmin.
    assert_allclose(gaussian_covariance(LAYOUT, no_signal, SURVEY), expected, rtol=3e-4)


def test_lost_pairs_raise_the_noise_alone():
    kept = np.linspace(0.9, 0.4, len(LAYOUT))
    noise, whole = (gaussian_covariance(LAYOUT, each, SURVEY) for each in (no_signal, signal))
    actual = gaussian_covariance(replace(LAYOUT, pairs_kept=kept), signal, SURVEY)
    assert worst_difference(actual, whole - noise + noise / kept) < 1e-10


def test_a_footprint_is_round_by_default():
    """A disc of radius R loses 2 theta / (pi R) of its close pairs."""
    unknown = replace(LAYOUT, pairs_kept=None)
    edgeless, actual = (gaussian_covariance(each, no_signal, SURVEY) for each in (LAYOUT, unknown))
    lost = 2 * LAYOUT.angle / (np.pi * 60 * np.sqrt(1000 / np.pi))
    assert_allclose(1 - edgeless.diagonal() / actual.diagonal(), lost, rtol=0.02)
    with pytest.raises(InputError, match="has no pairs as far apart as 50 arcmin"):
        gaussian_covariance(unknown, no_signal, replace(SURVEY, area_deg2=0.5))


def test_overlapping_annuli_share_their_pairs():
    low, high = np.array([10.0, 20.0]), np.array([30.0, 40.0])
    layout = Layout(np.full(2, WTHETA), np.zeros(2, int), np.zeros(2, int), low + 5, low, high)
    covariance = gaussian_covariance(layout, no_signal, SURVEY)
    correlation = covariance[0, 1] / np.sqrt(covariance.diagonal().prod())
    assert correlation == pytest.approx(500 / np.sqrt(800 * 1200), rel=1e-4)


def kernel_by_quadrature(statistic, low, high, ell):
    nodes, weights = np.polynomial.legendre.leggauss(20)
    inner, outer = np.cos(low * ARCMINUTE), np.cos(high * ARCMINUTE)
    x = (outer + (inner - outer) * (nodes + 1) / 2)[:, None]
    shear = (ell + 2) * (ell - 1) / (ell * (ell + 1))
    if statistic == WTHETA:
        values = eval_legendre(ell, x)
    elif statistic == GAMMAT:
        values = lpmv(2, ell, x) / (ell * (ell + 1))
    else:
        sign, orders = (1, (0, 4)) if statistic == XIP else (-1, (4, 0))
        values = shear * ((1 + sign * x) / 2) ** 2 * eval_jacobi(np.maximum(ell - 2, 0), *orders, x)
    return (2 * ell + 1) / (4 * np.pi) * (weights @ values) / 2


def test_signal_terms_equal_a_sum_over_every_multipole():
    ell = np.arange(1, 600)
    annuli = list(zip(LAYOUT.statistic, LAYOUT.angle_min, LAYOUT.angle_max, strict=True))
    kernels = {annulus: kernel_by_quadrature(*annulus, ell) for annulus in set(annuli)}
    noise = np.diag([0.25**2 / 2, 0.3**2 / 3, 1 / 0.2])[:, :, None] * ARCMINUTE**2
    total, modes = signal(ell) + noise, (2 * ell + 1) * 1000 / 41252.96
    first = LAYOUT.first + 2 * LAYOUT.is_lens[:, 0]
    second = LAYOUT.second + 2 * (LAYOUT.statistic == WTHETA)
    expected = gaussian_covariance(LAYOUT, no_signal, SURVEY)
    for p, q in np.ndindex(expected.shape):
        i, j, k, m = first[p], second[p], first[q], second[q]
        with_noise, alone = (t[i, k] * t[j, m] + t[i, m] * t[j, k] for t in (total, noise))
        expected[p, q] += kernels[annuli[p]] @ (kernels[annuli[q]] * (with_noise - alone) / modes)
    # Interpolating a Gaussian cut-off in l is the hard case.
    assert worst_difference(gaussian_covariance(LAYOUT, signal, SURVEY), expected) < 2e-3


def test_any_subset_and_order_of_points():
    whole = gaussian_covariance(LAYOUT, signal, SURVEY)
    which = np.random.default_rng(0).permutation(len(LAYOUT))[:11]
    part = gaussian_covariance(LAYOUT.take(which), signal, SURVEY)
    assert worst_difference(part, whole[np.ix_(which, which)]) < 1e-10


def power_law(ell):
    return signal(np.zeros(1)) * 10 / (ell + 10)


def test_bands_match_gaussian_simulations():
    """Each point has its own window. They overlap, and have negative wings."""
    rng, ell, draws = np.random.default_rng(0), np.arange(4, 16), 4000
    layout = Layout.of_bands(np.array([4, 10, 16]), sources=2, lenses=1)
    weight = np.sinc((ell - layout.angle[:, None]) / rng.uniform(3, 6, (len(layout), 1)))
    weight /= weight.sum(axis=1, keepdims=True)
    layout = replace(layout, windows=np.array([Window(ell, each) for each in weight]))
    sky = Survey(41_253.0, np.array([0.1, 0.2]), SURVEY.shape_noise, np.array([0.01]))
    noise = np.diag([0.25**2 / 0.1, 0.3**2 / 0.2, 1 / 0.01]) * ARCMINUTE**2
    i, j = (np.column_stack([layout.first, layout.second]) + 2 * layout.is_lens).T
    bands = np.zeros((draws, len(layout)))
    for n, of_multipole in zip(ell, weight.T, strict=True):
        spin = np.array([1, 1, 0]) * (np.sqrt((n - 1) * n * (n + 1) * (n + 2)) / (n + 0.5) ** 2 - 1)
        total = power_law(n)[:, :, 0] * np.outer(1 + spin, 1 + spin) + noise
        modes = rng.standard_normal((draws, 2 * n + 1, 3)) @ np.linalg.cholesky(total).T
        bands += of_multipole * (modes.mT @ modes)[:, i, j] / (2 * n + 1)
    expected = np.cov(bands.T)
    # A variance from so many draws has an error of sqrt(2 / draws).
    limit = 3.5 * np.sqrt(2 / draws)
    assert worst_difference(gaussian_covariance(layout, power_law, sky), expected) < limit


def test_bands_of_noise_have_knoxs_variance():
    edges = np.array([100, 300, 2000])
    layout = Layout.of_bands(edges, sources=2, lenses=1)
    a, b, c = np.array([0.25**2 / 2, 0.3**2 / 3, 1 / 0.2]) * ARCMINUTE**2
    modes = np.diff(edges**2) * 1000 / 41252.96
    expected = np.outer([2 * a * a, a * b, 2 * b * b, a * c, b * c, 2 * c * c], 1 / modes)
    actual = gaussian_covariance(layout, no_signal, SURVEY)
    assert_allclose(actual, np.diag(expected.ravel()), rtol=1e-3)


def test_a_sampled_window_has_the_modes_between_its_samples():
    band = Layout.of_bands(np.array([100, 200]), lenses=1)
    ell = np.arange(104.5, 200, 10)
    sampled = replace(band, windows=np.array([Window(ell, ell / ell.sum())]))
    actual, expected = (gaussian_covariance(each, power_law, SURVEY) for each in (sampled, band))
    assert_allclose(actual, expected, rtol=2e-3)


def test_bands_without_width_and_mixed_spaces_are_refused():
    bands = Layout.of_bands(np.array([100, 200, 300]), lenses=1)
    with pytest.raises(InputError, match="multipole 100 has no band"):
        gaussian_covariance(replace(bands, angle_max=bands.angle_min), signal, SURVEY)
    mixed = replace(bands, statistic=np.array([WTHETA, bands.statistic[0]]))
    with pytest.raises(InputError, match="the data have wtheta, cl_galaxy"):
        gaussian_covariance(mixed, signal, SURVEY)


def test_shear_and_gamma_t_match_an_independent_covariance(data_dir):
    data = read_twopoint(data_dir / "cosmology/des_y3_maglim_3x2pt_gausscov.fits")
    stored = dict(np.load(data_dir / "cosmology/cosmosis_reference/maglim_fid_intermediate.npz"))

    def spectra(ell):
        result = np.zeros((10, 10, len(ell)))
        for kind, offset in (("shear_cl", 0), ("galaxy_shear_cl", 4)):
            for name in (name for name in stored if name.startswith(f"{kind}.bin")):
                i, j = int(name[-3]) - 1 + offset, int(name[-1]) - 1
                spline = CubicSpline(np.log(stored[f"{kind}.ell"]), stored[name])
                result[i, j] = result[j, i] = spline(np.log(ell))
        return result

    survey = Survey(
        4143,
        np.array([1.476, 1.479, 1.484, 1.461]),
        np.array([0.243, 0.262, 0.259, 0.301]),
        np.array([0.150, 0.107, 0.109, 0.146, 0.106, 0.100]),
    )
    scale = np.sqrt(data.covariance.diagonal())
    edgeless = replace(data.layout, pairs_kept=np.ones(len(scale)))  # As the reference is.
    difference = gaussian_covariance(edgeless, spectra, survey) - data.covariance
    # The rows of shear, against every column, need no spectra between lenses.
    assert np.abs(difference / np.outer(scale, scale))[:400].max() < 0.01


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"area_deg2": 0.0}, "area is 0 deg2"),
        ({"area_deg2": 50_000.0}, "at most the sky's"),
        ({"shape_noise": np.array([0.3])}, "2 source densities and 1 values"),
        ({"lens_density": np.array([0.0])}, "densities must be positive"),
        ({"lens_density": np.array([])}, "use 1 lens bins, and the survey has 0"),
        ({"lens_density": np.array([0.1, 0.1])}, "densities for 4 bins"),
    ],
)
def test_bad_surveys_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        gaussian_covariance(LAYOUT, signal, replace(SURVEY, **change))


def bump(mean, width):
    edges = np.linspace(0, 1.5, 151)
    return RedshiftDistribution(edges, np.exp(-0.5 * ((edges[1:] - mean) / width) ** 2))


@pytest.fixture(scope="module")
def halo_model():
    pytest.importorskip("pyccl")
    return HaloModel(FIDUCIAL, 1.51)


def test_halo_model_has_the_sigma8_of_cosmosis(halo_model):
    assert halo_model.cosmology["Omega_m"] == pytest.approx(0.3, abs=1e-5)
    assert halo_model.cosmology.sigma8() == pytest.approx(0.8256, abs=1e-3)


@pytest.mark.parametrize("term", ["super_sample", "connected"])
def test_projection_matches_pyccl_with_cosmosis_kernels(term, halo_model, data_dir, monkeypatch):
    import pyccl

    halos, cosmology = pyccl.halos, halo_model.cosmology
    monkeypatch.setattr(non_gaussian, "HaloModel", lambda *_: halo_model)
    monkeypatch.setattr(non_gaussian, "AT_ONCE", 30_000)
    for slow in ("2h_22", "2h_13", "3h", "4h"):
        monkeypatch.setattr(halos, f"halomod_trispectrum_{slow}", lambda *_, **__: 0.0)
    sources, lenses = bump(0.8, 0.2), bump(0.4, 0.07)
    layout = Layout.of(np.geomspace(2.5, 250, 21), sources=1, lenses=1)
    gamma_t = layout.take(layout.statistic == GAMMAT)
    actual = non_gaussian_covariance(gamma_t, sources, lenses, FIDUCIAL, SURVEY, [term])

    z, sky = sources.z_mid, SURVEY.area_deg2 / 41252.96
    shear = pyccl.WeakLensingTracer(cosmology, dndz=(z, sources.density[0]))
    counts = pyccl.NumberCountsTracer(
        cosmology, has_rsd=False, dndz=(z, lenses.density[0]), bias=(z, np.ones_like(z))
    )
    calculator = halos.HMCalculator(mass_function="Tinker10", halo_bias="Tinker10", mass_def="200m")
    profile = halos.HaloProfileNFW(mass_def="200m", concentration="Duffy08")
    grid = {"lk_arr": np.log(np.geomspace(1e-4, 1e3, 200)), "a_arr": np.linspace(0.38, 1, 12)}
    reference = np.load(data_dir / "cosmology/cosmosis_reference/legendre_projection.npz")
    ell = reference["l"].astype(float)
    options = {"ell": ell, "fsky": sky, "integration_method": "spline"}
    if term == "connected":
        one_halo = halos.halomod_Tk3D_1h(cosmology, calculator, profile, use_log=True, **grid)
        harmonic = 1.8**2 * cosmology.angular_cl_cov_cNG(
            counts, shear, t_of_kk_a=one_halo, **options
        )
    else:
        lens_first = {"is_number_counts1": True, "is_number_counts3": True}
        response = halos.halomod_Tk3D_SSC_linear_bias(
            *(cosmology, calculator),
            **{"prof": profile, "bias1": 1.8, "bias3": 1.8, "p_of_k_a": "linear"},
            **lens_first | grid,
        )
        a = np.linspace(0.38, 0.98, 30)
        variance = (a, cosmology.sigma2_B_disc(a_arr=a, fsky=sky))
        harmonic = cosmology.angular_cl_cov_SSC(
            counts, shear, t_of_kk_a=response, sigma2_B=variance, **options
        )
    transform = reference["G"][GAMMAT]
    # The two codes interpolate on different grids.
    assert worst_difference(actual, transform @ harmonic @ transform.T) < 0.02

    bands = Layout.of_bands(np.geomspace(30, 3000, 9), sources=1, lenses=1)
    bands = bands.take(bands.statistic == CL_GALAXY_SHEAR)
    actual = non_gaussian_covariance(bands, sources, lenses, FIDUCIAL, SURVEY, [term])
    basis = CubicSpline(np.log(ell), np.eye(len(ell)))
    mean = np.array([w.weight @ basis(np.log(w.ell)) for w in map(bands.window, range(8))])
    assert worst_difference(actual, mean @ harmonic @ mean.T) < 0.02


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"terms": ["supersample"]}, 'Did you mean "super_sample"'),
        ({"sources": bump(0.8, 0.2)}, r"use 2 source bins, and the n\(z\) has 1"),
        ({"parameters": {"h": 0.7}}, "needs values of omega_m, .*bias_1"),
    ],
)
def test_bad_input_to_the_halo_terms_is_refused(change, message):
    two = RedshiftDistribution(np.array([0.0, 0.5, 1.0]), np.eye(2))
    arguments = {"sources": two, "lenses": two, "parameters": FIDUCIAL, "terms": ["connected"]}
    with pytest.raises(InputError, match=message):
        non_gaussian_covariance(LAYOUT, survey=SURVEY, **arguments | change)


def test_whitening_of_variances_that_span_thirty_decades():
    scale = np.array([1e-12, 1.0, 1e3])
    factor = np.array([[1.0, 0, 0], [0.6, 0.8, 0], [0, 0.6, 0.8]])
    covariance = factor @ factor.T * np.outer(scale, scale)
    assert_allclose(whitening(covariance, what="it") * scale, np.linalg.inv(factor), atol=1e-12)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[1, np.nan], [np.nan, 1]], "is not finite at row 1, column 2"),
        ([[1, 0], [0, -3]], "is not positive definite: point 2 of 2 has a variance of -3"),
        ([[4, 3], [3, 1]], "is not positive definite: the smallest eigenvalue .* is -0.5"),
        ([[1, 1 - 1e-15], [1 - 1e-15, 1]], "is not positive definite"),
        ([[1, 0.5], [0, 1]], "is not symmetric"),
        ([[1, 0.5]], "is not a square matrix"),
    ],
)
def test_whitening_names_the_fault(matrix, message):
    with pytest.raises(InputError, match=f"my covariance {message}"):
        whitening(np.array(matrix), what="my covariance")
