"""The theory with CAMB, against CosmoSIS and against its own algebra."""

from dataclasses import replace

import numpy as np
import pytest
from cosmology.des_vectors import MAGLIM, SHEAR, Vectors
from numpy.testing import assert_allclose
from scipy.integrate import quad

from phenoz.cosmology.theory import CambSpectra, CosmologyError, ModeBasis, Theory, z_max_for
from phenoz.cosmology.theory.alignments import alignment_power
from phenoz.cosmology.theory.spectra import redshift_nodes
from phenoz.cosmology.twopoint import GAMMAT, WTHETA, XIP, Layout
from phenoz.errors import InputError
from phenoz.nz import RedshiftDistribution, moved_mass, moved_slopes

pytest.importorskip("camb")

# CosmoSIS's fiducial cosmology, so that one run of CAMB serves most of the tests.
COSMOLOGY = {"omega_m": 0.3, "omega_b": 0.048, "h": 0.69, "n_s": 0.97, "m_nu": 0.0773}
ALIGNMENTS = {"ia_a1": 0.7, "ia_a2": -1.36, "ia_eta1": -1.7, "ia_eta2": -2.5, "ia_b_ta": 1.0}
PLAIN = COSMOLOGY | {"a_s": 2.19e-9, "bias_1": 1.5, "bias_2": 1.8}
POINT = PLAIN | ALIGNMENTS | {"magnification_2": 1.2, "source_shift_1": 0.02, "lens_stretch_2": 1.1}
LAYOUT = Layout.of(np.geomspace(5, 250, 7), sources=2, lenses=2)
EDGES = np.linspace(0, 2, 201)


def gaussians(means, widths, edges=EDGES):
    z = (edges[1:] + edges[:-1]) / 2
    scaled = (z - np.array(means)[:, None]) / np.array(widths)[:, None]
    return RedshiftDistribution(edges, np.exp(-(scaled**2) / 2) * np.diff(edges))


SOURCES, LENSES = gaussians([0.6, 1.0], [0.12, 0.2]), gaussians([0.35, 0.55], [0.05, 0.07])


@pytest.fixture(scope="module")
def spectra():
    return CambSpectra()


@pytest.fixture(scope="module")
def theory(spectra):
    return Theory(LAYOUT, SOURCES, LENSES, spectra, reference=POINT)


def limber(spectra, layout=LAYOUT, sources=SOURCES, lenses=LENSES):
    return Theory(layout, sources, lenses, spectra, reference={}, non_limber=False, rsd=False)


def test_bands_average_the_angular_spectra(spectra):
    layout = Layout.of_bands([20, 40, 300, 3000], sources=2, lenses=2)
    theory, ell = limber(spectra, layout), np.arange(3000.0)
    first, second = (np.column_stack([layout.first, layout.second]) + 2 * layout.is_lens).T
    spin = np.sqrt(np.abs((ell - 1) * ell * (ell + 1) * (ell + 2))) / (ell + 0.5) ** 2
    each = theory.angular_spectra(POINT, ell)[first, second]
    each *= spin ** np.sum(~layout.is_lens, axis=1)[:, None]
    modes = (2 * ell + 1) * (layout.angle_min[:, None] <= ell) * (ell < layout.angle_max[:, None])
    assert_allclose(theory.predict(POINT)[0], np.average(each, axis=1, weights=modes), rtol=1e-9)
    assert not theory.point_mass_templates(POINT).any()


@pytest.mark.parametrize("beta", [0.0, 1.1])
def test_alignments_follow_the_luminosity_functions(spectra, beta):
    tables, z = spectra.tables(PLAIN), redshift_nodes(spectra.z_max)
    red = {"ia_a1": 1.0, "ia_mag_limit": 24.5, "ia_beta": beta, "ia_eta_high": 2.0}
    factor = alignment_power(tables, z, red).gi / alignment_power(tables, z, {"ia_a1": 1.0}).gi
    # Krause et al. (2016), Eq 21-26, at the node where Poggianti's k + e is flat at 0.92.
    node = np.searchsorted(z, 1.0)
    z, distance = z[node], tables.distance[0, node]
    faintest = 24.5 - 5 * np.log10(distance * (1 + z)) - 25 - 0.92

    def total(density, alpha, knee, q, p, power):
        knee -= q * (z - 0.1)
        integral = quad(
            lambda x: x ** (alpha + power) / np.exp(x), 10 ** (0.4 * (knee - faintest)), 50
        )
        return density * 10 ** (0.4 * (p * z - power * (knee + 22))) * integral[0]

    share = total(1.11, -0.57, -20.34, 1.8, -1.2, beta) / total(0.94, -1.23, -20.7, 0.7, 1.8, 0)
    assert_allclose(factor[0, node], share * ((1 + z) / 1.75) ** 2, rtol=0.005)
    with pytest.raises(InputError, match='needs "ia_mag_limit"'):
        alignment_power(tables, redshift_nodes(spectra.z_max), {"ia_a1": 1.0, "ia_beta": 1.0})


def test_dark_energy_may_not_dominate_early(spectra):
    with pytest.raises(CosmologyError, match=r"w \+ wa must be negative"):
        spectra.tables(PLAIN | {"w": -0.8, "wa": 0.8})


def des_theory(vectors, spectra, name, **options):
    data, reference = vectors.data, vectors.parameters(name)
    return Theory(data.layout, data.sources, data.lenses, spectra, reference=reference, **options)


@pytest.mark.parametrize("name", ["shear_fid", "shear_noIA", "shear_bestfit"])
def test_shear_matches_cosmosis(data_dir, spectra, name):
    vectors = Vectors.read(data_dir, SHEAR)
    parameters = vectors.parameters(name)
    predicted = des_theory(vectors, spectra, name).predict(parameters)
    assert predicted.shape == (1, 227)
    assert vectors.distance(predicted, vectors.cosmosis(name)) < 0.1
    assert_allclose(spectra.amplitudes(parameters)["sigma8"], vectors.sigma8(name), rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("maglim_fid", {}),
        ("maglim_fid_nonlimber_norsd", {"rsd": False}),
        ("maglim_fid_limber", {"rsd": False, "non_limber": False}),
    ],
)
def test_clustering_options_match_cosmosis(data_dir, spectra, name, options):
    vectors = Vectors.read(data_dir, MAGLIM)
    theory = des_theory(vectors, spectra, "maglim_fid", **options)
    predicted = theory.predict(vectors.parameters("maglim_fid"))
    assert predicted.shape == (1, 462)
    # Stricter than the requirement of 1, which would not tell the last two apart.
    assert vectors.distance(predicted, vectors.cosmosis(name)) < 0.15


def test_non_limber_terms_carry_to_another_cosmology(data_dir, spectra):
    vectors = Vectors.read(data_dir, MAGLIM)
    theory = des_theory(vectors, spectra, "maglim_fid")
    predicted = theory.predict(vectors.parameters("maglim_offset"))
    assert vectors.distance(predicted, vectors.cosmosis("maglim_offset")) < 1


def test_point_masses_give_the_chi_square_of_cosmosis(data_dir, spectra):
    vectors = Vectors.read(data_dir, MAGLIM)
    theory = des_theory(vectors, spectra, "maglim_fid", non_limber=False, rsd=False)
    templates = theory.point_mass_templates(vectors.parameters("maglim_fid"))
    assert not templates[:, theory.layout.statistic != GAMMAT].any()
    assert list(templates.any(axis=1)) == [True] * 4 + [False] * 2
    whiten = np.linalg.inv(np.linalg.cholesky(vectors.data.covariance))
    residual = whiten @ (vectors.data.values - vectors.cosmosis("maglim_fid"))
    assert_allclose(np.linalg.lstsq(whiten @ templates[:4].T, residual)[1], 1272.11, atol=0.1)


def test_s8_and_a_s_name_the_same_cosmology(spectra, theory):
    by_s8 = {name: value for name, value in POINT.items() if name != "a_s"}
    by_s8["s8"] = spectra.amplitudes(POINT)["s8"]
    assert_allclose(spectra.amplitudes(by_s8)["a_s"], POINT["a_s"], rtol=1e-10)
    assert_allclose(theory.predict(by_s8), theory.predict(POINT), rtol=1e-5)


def test_modes_give_the_theory_of_the_nz_that_they_make(spectra):
    """The non-Limber terms too, which are computed afresh for the expected values."""
    change = gaussians([0.353, 0.55], [0.0515, 0.068]).mass - LENSES.mass
    modes = ModeBasis(("first", "second"), np.eye(2)[..., None] * change)
    theory = Theory(LAYOUT, SOURCES, LENSES, spectra, reference=PLAIN, lens_modes=modes)
    made = RedshiftDistribution(EDGES, LENSES.mass + [[-1], [1]] * change)
    expected = Theory(LAYOUT, SOURCES, made, spectra, reference=PLAIN).predict(PLAIN)[0]
    plain, moved = theory.predict(PLAIN | {"first": np.array([0, -1]), "second": np.array([0, 1])})
    scale = np.abs(plain) + 1e-3 * (LAYOUT.statistic == WTHETA)  # w(theta) passes through zero.
    assert np.max(np.abs(plain - expected) / scale) > 0.02
    assert np.max(np.abs(moved - expected) / scale) < 1e-3  # The second order of a 3% change.


@pytest.mark.parametrize(("clip", "expected"), [(False, [-0.1, 1.1]), (True, [0, 1.1])])
def test_negative_tails_are_clipped_only_on_request(clip, expected):
    modes = ModeBasis(("u",), np.array([[[-0.1, 0.1]]]), clip)
    assert_allclose(modes.added_to(np.array([[[0.1, 0.9]]]), {"u": 2.0})[0, 0], expected)


def test_a_batch_equals_its_rows(theory):
    rng, size = np.random.default_rng(0), 70
    names = ["ia_a2", "ia_eta1", "m_2", "source_shift_1", "lens_shift_2", "bias_1"]
    varied = {name: POINT.get(name, 0) + 0.05 * rng.normal(size=size) for name in names}
    varied["n_s"] = rng.choice([0.95, 0.97], size)
    mass = SOURCES.mass * rng.uniform(0.5, 1.5, (size, *SOURCES.mass.shape))
    batch = theory.predict(POINT | varied, source_mass=mass)
    for row in (0, 33, 69):
        single = POINT | {name: values[row] for name, values in varied.items()}
        assert_allclose(batch[row], theory.predict(single, source_mass=mass[[row]])[0], rtol=1e-9)


@pytest.mark.parametrize("statistics", [[0, 1, 2, 3], [XIP], [GAMMAT, WTHETA], [WTHETA]])
def test_any_subset_in_any_order(spectra, theory, statistics):
    points = np.flatnonzero(np.isin(LAYOUT.statistic, statistics) & (LAYOUT.second == 1))
    points = np.random.default_rng(1).permutation(points)[:-2]
    sources = None if statistics == [WTHETA] else SOURCES
    part = Theory(LAYOUT.take(points), sources, LENSES, spectra, reference=POINT)
    assert_allclose(part.predict(POINT), theory.predict(POINT)[:, points], rtol=1e-9)


def test_clustering_is_bilinear_in_the_lenses(spectra):
    auto = Layout.of(np.geomspace(5, 250, 7), lenses=1)
    mixed = RedshiftDistribution(EDGES, [*LENSES.mass, LENSES.mass.mean(axis=0)])
    point = PLAIN | {"bias_2": 1.5, "bias_3": 1.5}

    def clustering(first, second):
        layout = replace(auto, first=auto.first + first, second=auto.second + second)
        return Theory(layout, None, mixed, spectra, reference=point).predict(point)

    expected = (clustering(0, 0) + 2 * clustering(1, 0) + clustering(1, 1)) / 4
    assert_allclose(clustering(2, 2), expected, rtol=1e-8)


def test_shear_calibration_scales_each_source(theory):
    factor = np.array([1.1, 0.8])
    expected = np.where(LAYOUT.is_lens[:, 0], 1, factor[LAYOUT.first])
    expected *= np.where(LAYOUT.is_lens[:, 1], 1, factor[LAYOUT.second])
    ratio = theory.predict(POINT | {"m_1": 0.1, "m_2": -0.2}) / theory.predict(POINT)
    assert_allclose(ratio[0], expected, rtol=1e-9)


def test_terms_are_the_powers_of_the_alignment_amplitude(theory):
    terms = theory.shear_terms(POINT)
    scale = np.array([0.0, 1.0, -2.0])
    scaled = theory.predict(POINT | {name: scale * POINT[name] for name in ("ia_a1", "ia_a2")})
    expected = terms["lensing"] + np.outer(scale, terms["gi"]) + np.outer(scale**2, terms["ii"])
    assert_allclose(scaled, expected, rtol=1e-8)


def test_nla_is_the_limit_of_tatt(theory):
    nla = PLAIN | {"ia_a1": 1.0}
    assert_allclose(theory.predict(nla | {"ia_a2": 1e-9}), theory.predict(nla), rtol=1e-6)


def test_shift_and_stretch_move_a_gaussian(spectra):
    moves = {"source_shift_2": -0.043, "lens_shift_1": 0.017, "lens_stretch_1": 1.2}
    moved = limber(
        spectra,
        sources=gaussians([0.6, 0.957], [0.12, 0.2]),
        lenses=gaussians([0.367, 0.55], [0.06, 0.07]),
    )
    # The stretch also acts on the variance of an interval, which is 0.3% of the bin's.
    assert_allclose(limber(spectra).predict(PLAIN | moves), moved.predict(PLAIN), rtol=2e-3)


def test_the_grid_of_the_distribution_does_not_matter(spectra):
    uneven = np.geomspace(0.013, 2.4, 700)
    other = limber(
        spectra,
        sources=gaussians([0.6, 1.0], [0.12, 0.2], uneven),
        lenses=gaussians([0.35, 0.55], [0.05, 0.07], uneven),
    )
    assert_allclose(other.predict(PLAIN), limber(spectra).predict(PLAIN), rtol=5e-3)


def test_jacobian_predicts_a_change_of_shape(theory):
    rng = np.random.default_rng(2)
    jacobians = theory.nz_jacobian(POINT)
    for key, sample, jacobian in zip(
        ("source_mass", "lens_mass"), (SOURCES, LENSES), jacobians, strict=True
    ):
        change = 1e-3 * sample.mass * rng.normal(size=sample.mass.shape)
        up, down = theory.predict(POINT, **{key: sample.mass + np.array([change, -change])})
        assert_allclose(np.tensordot(jacobian, change), (up - down) / 2, rtol=1e-3, atol=1e-14)
        assert_allclose(np.tensordot(jacobian, sample.mass) / up, 0, atol=1e-5)


def test_jacobian_tells_many_bins_apart(spectra):
    sources = gaussians(np.linspace(0.5, 1, 6), np.full(6, 0.2), EDGES[::10])
    theory = limber(spectra, Layout.of(np.array([10.0, 20.0]), sources=6, lenses=2), sources)
    change = 1e-3 * sources.mass * np.random.default_rng(3).normal(size=sources.mass.shape)
    up, down = theory.predict(PLAIN, source_mass=sources.mass + np.array([change, -change]))
    jacobian = theory.nz_jacobian(PLAIN, only="source")[0]
    assert_allclose(np.tensordot(jacobian, change), (up - down) / 2, rtol=1e-3, atol=1e-14)


@pytest.mark.parametrize(("shift", "stretch"), [(0.0, 1.0), (-0.13, 1.3), (0.21, 0.8)])
def test_slopes_of_a_moved_bin_are_its_differences(shift, stretch):
    rng = np.random.default_rng(4)
    edges, mass = np.cumsum(rng.uniform(0.02, 0.2, 12)), rng.uniform(0.1, 1, 11)
    onto, step = np.linspace(0, 1.1, 30), 1e-6 * np.eye(11)[:, None]
    moves = np.array([[shift]]), np.array([[stretch]])
    up, down = (moved_mass(edges, mass + each, *moves, onto)[:, 0] for each in (step, -step))
    assert_allclose(moved_slopes(edges, mass, shift, stretch, onto), (up - down) / 2e-6, atol=1e-8)


def test_distant_sources_are_kept(spectra):
    edges = np.linspace(0, 9, 181)
    near, far = gaussians([0.8, 6.0], [0.15, 0.5], edges).mass
    sources = RedshiftDistribution(edges, [near, far, 0.98 * near + 0.02 * far])
    layout = Layout.of(np.geomspace(5, 250, 4), sources=3)
    with pytest.raises(InputError, match=r"reaches z = 9, but the spectra end at 3\.1"):
        limber(spectra, layout, sources, None)

    deep = limber(CambSpectra(z_max=z_max_for(sources, None)), layout, sources, None)
    xi = deep.predict(PLAIN).reshape(2, 6, 3)
    assert_allclose(xi[:, 2], 0.98 * xi[:, 0] + 0.02 * xi[:, 1], rtol=1e-9)
    assert np.all(xi[:, 1] > xi[:, 0])
    shallow = RedshiftDistribution(edges[:41], near[:40])
    alone = limber(spectra, Layout.of(np.geomspace(5, 250, 4), sources=1), shallow, None)
    assert_allclose(xi[:, 0].ravel(), alone.predict(PLAIN)[0], rtol=1e-3)


def test_angular_spectra_are_positive_at_every_multipole(spectra):
    shear_only = limber(spectra, LAYOUT.take(LAYOUT.statistic == XIP))
    result = shear_only.angular_spectra(POINT, np.array([0, 1, 2, 100, 40_000, 40_001, 200_000]))
    assert result.shape == (4, 4, 7)
    assert np.all(np.linalg.eigvalsh(result.T) > 0)
    assert_allclose(result[..., 5], result[..., 4], rtol=1e-3)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        (PLAIN | {"s8": 0.8}, 'exactly one of the parameters "a_s" and "s8"'),
        (COSMOLOGY | {"a_s": 2.19e-9, "bias_1": 1.0}, '"bias_2"'),
        (PLAIN | {"m_1": np.zeros(2), "m_2": np.zeros(3)}, "arrays of one length"),
        (PLAIN | {"lens_stretch_1": 0.0}, "must be positive"),
    ],
)
def test_bad_parameters_are_named(theory, parameters, message):
    with pytest.raises(InputError, match=message):
        theory.predict(parameters)


def test_unphysical_cosmologies_are_refused(theory):
    with pytest.raises(CosmologyError, match="unphysical"):
        theory.predict(PLAIN | {"omega_m": 0.04})


def test_distributions_must_fit_the_layout(spectra, theory):
    with pytest.raises(InputError, match=r"source bin 2, but the source n\(z\) has 1"):
        limber(spectra, sources=gaussians([0.6], [0.1]))
    with pytest.raises(InputError, match=r"no lens n\(z\)"):
        limber(spectra, lenses=None)
    with pytest.raises(InputError, match=r"not \(batch, 2, 200\)"):
        theory.predict(POINT, lens_mass=LENSES.mass)
