import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from two_df_lens_split import recover

from phenoz import matter
from phenoz.clustering.correlation_model import matter_correlation
from phenoz.clustering.counting import (
    Annuli,
    PairSettings,
    cross_correlate,
    integral_constraint,
    pair_tree,
    reference_bias,
)
from phenoz.clustering.jackknife import (
    Patches,
    invertible_covariance,
    jackknife_covariance,
    with_neighbours,
)
from phenoz.clustering.sky import Footprint, Objects, Slice
from phenoz.errors import InputError

SCALES = (1.5, 5.0)


def scatter(rng, count, side=3.0, z=(0.2, 0.3)):
    """Return points in a square that straddles RA = 0."""
    ra, dec = rng.uniform(-side / 2, side / 2, (2, count))
    return Objects(ra % 360, dec, rng.uniform(0.5, 1.5, count), rng.uniform(*z, count))


def separations(first, second):
    """Return all the angles, by the haversine formula."""
    ra, dec = np.radians([first.ra, first.dec])[..., None]
    other_ra, other_dec = np.radians([second.ra, second.dec])
    across = np.cos(dec) * np.cos(other_dec) * np.sin((ra - other_ra) / 2) ** 2
    return 2 * np.arcsin(np.sqrt(np.sin((dec - other_dec) / 2) ** 2 + across))


def brute_force(first, second, edges):
    weights = np.outer(first.weight, second.weight)
    return np.histogram(separations(first, second), edges, weights=weights)[0]


def test_pairs_of_each_patch_match_brute_force():
    rng, edges = np.random.default_rng(0), np.geomspace(0.002, 0.01, 5)
    centres, others = scatter(rng, 300), scatter(rng, 500)
    others.weight[:50] *= -1
    patches = Patches(scatter(rng, 1000), 5, rng)
    pairs, _ = Annuli(edges, 0).by_patch(centres, patches, [pair_tree(others)])
    expected = [brute_force(centres[patches.assign(centres) == n], others, edges) for n in range(5)]
    assert_allclose(pairs[:, 0], expected, rtol=1e-5)  # TreeCorr keeps single precision.


@pytest.mark.parametrize("masked", [False, True])
def test_estimator_matches_brute_force(masked):
    rng, z_edges = np.random.default_rng(1), np.array([0.2, 0.3])
    reference, randoms, mask = scatter(rng, 400), scatter(rng, 1200), scatter(rng, 900)
    moved = rng.normal(0, 0.1, (2, 400))
    wide = Objects(reference.ra + moved[0], reference.dec + moved[1], rng.uniform(1, 2, 400))
    settings = PairSettings(patches=20, bias=(2.0, 0.1), bin_slop=0)
    data = cross_correlate(
        [wide], reference, randoms, z_edges, settings, wide_randoms=mask if masked else None
    )

    z = np.average(reference.z, weights=reference.weight)
    edges = np.geomspace(*SCALES, 7) / matter.comoving_distance(z)
    ratio = brute_force(reference, wide, edges) / brute_force(randoms, wide, edges)
    if masked:
        ratio /= brute_force(reference, mask, edges) / brute_force(randoms, mask, edges)
    else:
        ratio *= randoms.weight.sum() / reference.weight.sum()
    lost = integral_constraint(randoms, z, SCALES)
    # With a mask the annuli are summed before they are divided, which differs at second order.
    assert data.w[0, 0] * (1 - lost) == pytest.approx(
        ratio.mean() - 1, rel=0.03 if masked else 1e-4
    )
    assert data.w[0, 0] > 3 * data.covariance[0, 0] ** 0.5


def test_integral_constraint_is_the_mean_correlation_of_all_pairs():
    points, z = scatter(np.random.default_rng(2), 600), 0.25
    distance = separations(points, points)[np.triu_indices(600, 1)] * matter.comoving_distance(z)
    nodes = np.array([0.5, 1.5, 4, 10, 25, 50, 80])
    thin = [matter_correlation(z, (0.99 * r, 1.01 * r)) for r in nodes]
    mean = np.exp(np.interp(np.log(distance), np.log(nodes), np.log(thin))).mean()
    expected = mean / matter_correlation(z, SCALES)
    assert integral_constraint(points, z, SCALES) == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize(
    ("patches", "joint", "size"), [(80, True, 12), (30, True, 3), (30, False, 4), (20, False, 1)]
)
def test_inverse_covariance_is_unbiased_in_every_form(patches, joint, size):
    rng, inverses = np.random.default_rng(3), []
    for _ in range(300):
        values = rng.normal(size=(patches, 3, 4))
        left_out = (values.sum(axis=0) - values) / (patches - 1)
        covariance = invertible_covariance(left_out, patches, joint=joint)
        inverses.append(np.trace(np.linalg.inv(covariance)) / 12)
    assert_array_equal(np.count_nonzero(covariance, axis=1), size)
    assert (covariance[0, 4] != 0) == joint  # Two bins in one slice.
    assert np.mean(inverses) == pytest.approx(patches, rel=0.025)


@pytest.mark.parametrize("shared", [0, 1])
def test_neighbours_restore_the_variance_that_patches_share(shared):
    noise = np.random.default_rng(7).normal(size=(100, 400, 1))
    values = noise + shared * np.roll(noise, 1, axis=0)
    ring = np.column_stack([np.arange(100), np.roll(np.arange(100), 1)])
    left_out = with_neighbours((values.sum(axis=0) - values) / 99, ring, np.array([800.0]))
    variance = np.diag(jackknife_covariance(left_out[..., 0])).mean()
    assert variance == pytest.approx((1 + shared) ** 2 / 100, rel=0.05)


def test_a_noisy_slice_borrows_its_neighbours_bias():
    rng, edges = np.random.default_rng(4), [0.2, 0.25, 0.3, 0.35]
    parts = [scatter(rng, 20_000, z=edges[n : n + 2]) for n in range(3)]
    slices = [Slice(*edges[n : n + 2], parts[n], parts[n]) for n in range(3)]
    unit = [matter_correlation(z + 0.025, SCALES) / 0.05 for z in edges[:3]]
    wobble = np.array([0, 0.1, -0.1])
    auto = [each * (squared + wobble) for each, squared in zip(unit, [4, -1, 9], strict=True)]
    bias, error = reference_bias(slices, auto, SCALES)
    assert_allclose([bias, error], [[2, 2, 3], [0.025, 0.025, 0.1 / 6]], rtol=0.005)
    with pytest.raises(InputError, match="not detected"):
        reference_bias(slices, [wobble] * 3, SCALES)


def test_footprint_has_no_chance_holes():
    rng = np.random.default_rng(5)
    randoms, probes = scatter(rng, 5000), scatter(rng, 20_000, side=6)
    footprint = Footprint(randoms[np.tile(np.arange(5000), 5)], rng)
    offset = np.maximum(np.abs((probes.ra + 180) % 360 - 180), np.abs(probes.dec))
    assert footprint.holds(probes[offset < 1.5]).all()
    assert not footprint.holds(probes[offset > 1.7]).any()
    assert footprint.area == pytest.approx(np.radians(3) ** 2, rel=0.1)


@pytest.mark.parametrize(
    ("side", "z_edges", "message"),
    [(1.0, [0.2, 0.3], "too little for 20"), (3.0, [0.2, 0.3, 0.4], "0.3 to 0.4 has 0 usable")],
)
def test_refusals(side, z_edges, message):
    points = scatter(np.random.default_rng(6), 500, side)
    with pytest.raises(InputError, match=message):
        cross_correlate([points], points, points, np.array(z_edges), PairSettings())


@pytest.mark.parametrize("fault", [{"dec": 91.0}, {"ra": np.nan}, {"weight": np.inf}])
def test_a_bad_row_is_refused_by_its_argument(fault):
    points, bad = (scatter(np.random.default_rng(6), 500) for _ in range(2))
    for column, value in fault.items():
        getattr(bad, column)[3] = value
    with pytest.raises(InputError, match="1 objects have no valid") as caught:
        cross_correlate([points, bad], points, points, np.array([0.2, 0.3]))
    assert caught.value.key == "bins[1]"


def test_objects_take_any_sequences_of_one_length():
    points = Objects([0, 90, 0], (0, 0, 90), [1, 1, 1])
    assert_allclose(points[np.array([2, 0])].directions, np.eye(3)[[2, 0]], atol=1e-15)
    with pytest.raises(InputError, match="one number for each") as caught:
        Objects([0, 90, 0], [0, 0, 90], [1, 1])
    assert caught.value.key == "weight"
    with pytest.raises(InputError, match=r"^z: some values are masked"):
        Objects([0, 90], [0, 0], [1, 1], np.ma.masked_equal([0.3, -99], -99))


def test_real_galaxies(data_dir):
    (fit,) = recover(data_dir, seed=1, bins=["Near"], patches=25)
    assert stats.chi2.sf(fit["chi2"], fit["points"]) > 0.001
    assert abs(fit["mean"] - fit["true"]) < 3 * fit["error"] < 0.15
    assert 1.5 < fit["bias"] < 3  # Luminous red galaxies have a bias near 2.
