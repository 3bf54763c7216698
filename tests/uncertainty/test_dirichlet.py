"""Published 3sDir, against algebra, reference values and a literal dense implementation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from phenoz.errors import InputError
from phenoz.uncertainty.dirichlet import ThreeStepDirichlet, lambdas, superphenotypes
from phenoz.uncertainty.kernels import reference

KEY = 0x0123456789ABCDEF
SIGMAS = 4.5  # Allowed to each of up to a few hundred statistics.
LEAST_P_VALUE = 1e-4


@pytest.fixture(scope="module")
def check(data_dir):
    with np.load(data_dir / "clustering" / "lens_wz_check.npz") as arrays:
        return dict(arrays)


def entries(counts):
    shell, cell = np.nonzero(counts)
    return shell, cell, counts[shell, cell]


def arguments(counts, deep, variances=(0.0, 0.0), factor=None):
    """Return the arguments of `of`, for dense counts and g of shape (shells, cells, bins)."""
    counts, deep = np.asarray(counts, dtype=float), np.asarray(deep, dtype=float)
    shell, cell, count = entries(counts)
    unweighted = count / counts.sum(axis=0)[cell] * deep[cell]
    return {
        "shell": shell,
        "cell": cell,
        "count": count,
        "deep_count": deep,
        "redshift_variance": variances[0] * np.ones(len(counts)),
        "deep_variance": variances[1] * np.ones(len(counts)),
        "target": unweighted[:, None] * (1 if factor is None else factor[shell, cell]),
    }


def sampler(*args, **kwargs):
    return ThreeStepDirichlet.from_counts(**arguments(*args, **kwargs))


def survey(scale=1.0):
    """Return counts, deep counts, variances and g: 12 shells, 20 cells (one empty) and 3 bins."""
    rng = np.random.default_rng(1)
    near = np.abs(np.arange(12)[:, None] - np.linspace(1, 9, 20)) < 2
    counts = near * rng.uniform(0.3, 4, near.shape)
    counts[:, 7] = 0
    factor = rng.uniform(0.2, 2, (12, 20, 3)) * (rng.random((12, 20, 3)) < 0.7)
    factor[:, 3:, 0] = 0
    variances = np.linspace(0.3, 0.05, 12), np.linspace(0.02, 0.06, 12)
    return scale * counts, scale * rng.uniform(3, 30, 20), variances, factor


def literal_draws(counts, deep, variances, factor, size):
    """Follow the five published steps with NumPy's Dirichlet draws, f_T included."""
    rng = np.random.default_rng(2)
    used = counts.sum(axis=0) > 0
    counts, deep, factor = counts[:, used], deep[used], factor[:, used]
    groups = superphenotypes(*entries(counts), len(deep))
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    in_shell = counts.sum(axis=1)
    ratio = 1 + in_shell * variances[0]
    lambda_r = np.average(ratio, weights=in_shell)
    lambda_d = np.average(1 + variances[1] * (counts / counts.sum(axis=0) @ deep), weights=in_shell)
    f_group = rng.dirichlet([counts[:, cells].sum() / lambda_r for cells in members], size)
    d_group = rng.dirichlet([deep[cells].sum() / lambda_d for cells in members], size)
    joint, d_cell = np.zeros((size, *counts.shape)), np.zeros((size, len(deep)))
    for group, cells in enumerate(members):
        in_group = counts[:, cells].sum(axis=1)
        f_shell = rng.dirichlet(in_group / np.average(ratio, weights=in_group), size)
        for shell in np.flatnonzero(in_group):
            f_cell = rng.dirichlet(counts[shell, cells], size)
            joint[:, shell, cells] = f_group[:, [group]] * f_shell[:, [shell]] * f_cell
        d_cell[:, cells] = d_group[:, [group]] * rng.dirichlet(deep[cells], size)
    mass = np.einsum("izc,ic,zcb->ibz", joint / joint.sum(axis=1, keepdims=True), d_cell, factor)
    return mass / mass.sum(axis=2, keepdims=True)


def assert_dirichlet_moments(draws, alpha):
    total = alpha.sum()
    first = alpha / total
    second = (np.outer(alpha, alpha) + np.diag(alpha)) / (total * (total + 1))
    for values, expected in (draws, first), (draws[:, :, None] * draws[:, None, :], second):
        # The floor allows for products that are not small in under one draw of them all.
        error = values.std(axis=0) / np.sqrt(len(draws)) + 0.1 / len(draws)
        assert (np.abs(values.mean(axis=0) - expected) < SIGMAS * error).all()


@pytest.mark.parametrize("lens_bin", range(6))
def test_groups_and_lambdas_match_the_reference(check, lens_bin):
    sample, deep = entries(check["N_R"][lens_bin]), check["N_D"][lens_bin]
    groups = superphenotypes(*sample, len(deep))
    assert_array_equal(groups, check["T"][lens_bin])
    ratios = lambdas(*sample, deep, check["V_R"], check["V_D"], groups)
    expected = check["lambda_T"][lens_bin]
    assert_allclose(ratios.superphenotype, expected[~np.isnan(expected)], rtol=1e-12)
    assert_allclose(ratios.redshift, check["lambda_R"][lens_bin], rtol=1e-12)
    assert_allclose(ratios.deep, check["lambda_D"][lens_bin], rtol=1e-12)


@pytest.mark.parametrize("lens_bin", range(6))
def test_mean_redshift_matches_the_reference(check, lens_bin):
    model = sampler(check["N_R"][lens_bin], check["N_D"][lens_bin], (check["V_R"], check["V_D"]))
    mean_z = model.draw(KEY, np.arange(20_000))[:, 0] @ check["z"]
    mean, sigma = check["dir_prior"][lens_bin, :2]
    # Ours have standard errors of 0.007 sigma and 0.5%.
    assert mean_z.mean() == pytest.approx(mean, abs=0.04 * sigma)
    assert mean_z.std() == pytest.approx(sigma, rel=0.03)
    assert stats.ks_2samp(mean_z, check["draws"][lens_bin] @ check["z"]).pvalue > LEAST_P_VALUE


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([1] * 9, [0, 1, 2, 3, 4, 5, 5, 5, 5]),
        ([90, 0, 5, 5], [0, -1, 1, 1]),
        ([1, 1, 8], [0, 0, 1]),
    ],
)
def test_groups_close_at_a_fifth_of_the_sample_and_number_at_most_six(counts, expected):
    assert_array_equal(superphenotypes(*entries(np.diag(counts)), len(counts)), expected)


@pytest.mark.parametrize("scale", [1e-6, 1e-3, 0.05, 1, 300])
@pytest.mark.parametrize("variance", [0, 0.2])
def test_one_cell_gives_a_dirichlet_of_its_redshifts(scale, variance):
    counts = scale * np.array([1, 2, 0, 5.0])
    draws = sampler(counts[:, None], [7], (variance, 0.5)).draw(KEY, np.arange(50_000))[:, 0]
    assert_dirichlet_moments(draws, counts / (1 + variance * counts @ counts / counts.sum()))
    assert (draws[:, 2] == 0).all()


@pytest.mark.parametrize("scale", [1e-6, 1e-3, 0.05, 1, 300])
def test_cells_of_one_redshift_give_a_dirichlet_of_the_deep_counts(scale):
    # Without sample variance, the two deep steps compose to a single Dirichlet.
    deep = scale * np.array([3, 1, 2, 6, 1.0])
    counts = scale * np.diag([1, 1, 20, 1, 1.0])
    assert_dirichlet_moments(sampler(counts, deep).draw(KEY, np.arange(50_000))[:, 0], deep)


def test_a_bin_in_a_vanishing_cell_keeps_the_cells_redshifts():
    counts = np.array([[2, 0], [3, 0], [0, 50.0]])
    factor = np.eye(2) * np.ones((3, 1, 1))
    draws = sampler(counts, [1e-6, 100], factor=factor).draw(KEY, np.arange(50_000))
    assert_dirichlet_moments(draws[:, 0], counts[:, 0])


def test_draws_match_a_literal_implementation_jointly_over_bins():
    size = 10_000
    ours, theirs = sampler(*survey()).draw(KEY, np.arange(size)), literal_draws(*survey(), size)
    statistics = []
    for draws in ours, theirs:
        mean = draws @ np.arange(12)
        statistics.append(np.hstack([draws.reshape(size, -1), mean, mean - np.roll(mean, 1, 1)]))
    # Rounding hides the different ways in which the two underflow.
    result = stats.ks_2samp(*np.round(statistics, 9), method="asymp")
    assert result.pvalue.min() > LEAST_P_VALUE


@pytest.mark.parametrize("scale", [1e-6, 1e-3, 0.02, 1, 1e4])
def test_draws_are_normalised_and_match_their_twin(scale):
    model, numbers = sampler(*survey(scale)), 10**12 + np.arange(200)
    draws = model.draw(KEY, numbers)
    assert draws.min() >= 0
    assert_allclose(draws.sum(axis=2), 1, rtol=1e-14)
    twin = reference.histograms(KEY, numbers, model.concentration, model.splits, model.terms, 12)
    assert_allclose(draws, twin, rtol=0, atol=3e-6 / min(scale, 1) ** 0.5)


def test_large_counts_return_the_point_estimate():
    counts, deep, _, factor = survey(1e9)
    given = arguments(counts, deep)
    given["target"] = factor[given["shell"], given["cell"]]
    expected = np.einsum("zc,zcb->bz", counts > 0, factor)
    expected /= expected.sum(axis=1, keepdims=True)
    model = ThreeStepDirichlet.from_counts(**given)
    assert_allclose(model.point_estimate, expected, rtol=1e-12)
    assert_allclose(model.draw(KEY, np.arange(100)).mean(axis=0), expected, rtol=1e-4)


@pytest.mark.parametrize("scale", [0.003, 1])
def test_a_draw_is_the_same_in_any_batch(scale):
    model, numbers = sampler(*survey(scale)), 10**12 + np.arange(100)
    draws = model.draw(KEY, numbers)
    for rows in [37], [5, 99, 5], slice(None, None, -3), slice(0):
        assert_array_equal(model.draw(KEY, numbers[rows]), draws[rows])
    assert not np.array_equal(model.draw(KEY + 1, numbers), draws)


def test_the_order_and_type_of_the_entries_do_not_matter():
    given = arguments(*survey())
    expected = ThreeStepDirichlet.from_counts(**given).draw(KEY, np.arange(20))
    order = np.random.default_rng(3).permutation(len(given["count"]))
    given |= {name: given[name][order] for name in ("count", "target")}
    given |= {name: given[name][order].astype(np.int8) for name in ("shell", "cell")}
    assert_array_equal(ThreeStepDirichlet.from_counts(**given).draw(KEY, np.arange(20)), expected)


@pytest.mark.parametrize(
    ("counts", "deep", "expected"),
    [
        ([[1e-6]], [1e-6], [1]),
        ([[2, 0, 3]], [4, 5, 6], [1]),
        ([[0, 0], [0, 3], [0, 0]], [9, 3], [0, 1, 0]),
        ([[2, 0], [0, 3]], [0, 3], [0, 1]),
    ],
)
def test_one_possible_shell_takes_all_the_mass(counts, deep, expected):
    draws = sampler(counts, deep, (0.1, 0.1)).draw(KEY, np.arange(40))
    assert_allclose(draws[:, 0], np.tile(expected, (40, 1)), rtol=1e-14)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("shell", [0, 1], "one length"),
        ("shell", [0, 1, 2], "shell: some are out of range"),
        ("cell", [0, -1, 1], "cell: some are out of range"),
        ("cell", [0, 0, 1], "listed twice"),
        ("count", [1, 0, 1], "count: some are 0"),
        ("count", [1, np.nan, 1], "count: some are negative"),
        ("deep_count", [1, 0], "deep_count: it is 0"),
        ("deep_variance", [0.1], "per shell"),
        ("redshift_variance", [0.1, -0.1], "redshift_variance: some are negative"),
        ("target", [1, 1, 1], "target: its shape"),
        ("target", [[1, 0]] * 3, "column 1 has no mass"),
    ],
)
def test_bad_input_is_refused(name, value, message):
    given = arguments([[1, 2], [0, 3]], [4, 5]) | {name: np.array(value)}
    with pytest.raises(InputError, match=message):
        ThreeStepDirichlet.from_counts(**given)
