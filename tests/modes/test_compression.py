from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from phenoz.errors import InputError
from phenoz.modes import compress, compress_ensemble, learn_modes

Z_EDGES = np.linspace(0, 1.5, 31)
Z = (Z_EDGES[1:] + Z_EDGES[:-1]) / 2
MEAN = np.exp(-((Z - np.array([[0.5], [0.9]])) ** 2) / 0.04) + 0.01
MEAN /= MEAN.sum(axis=1, keepdims=True)


def dirichlet(size, galaxies=3000, seed=0):
    weights = np.random.default_rng(seed).gamma(galaxies * MEAN, size=(size, *MEAN.shape))
    return weights / weights.sum(axis=2, keepdims=True)


def smooth_jacobian(points=12):
    """Ever weaker cosines, of a different phase in each bin."""
    order = np.arange(1, points + 1)[:, None, None]
    return 600 * np.cos(order * (2 * Z + np.array([[0], [1]]))) / order**2


def chi2(jacobian, change):
    return np.mean(np.sum(np.tensordot(change, jacobian, ((1, 2), (1, 2))) ** 2, axis=1))


@pytest.mark.parametrize("shape_weight", [0, 0.01])
@pytest.mark.parametrize(("size", "points"), [(400, 12), (20, 90)])
@pytest.mark.parametrize("joint", [True, False])
def test_algebra(joint, size, points, shape_weight):
    draws, jacobian = dirichlet(size), smooth_jacobian(points)
    modes = learn_modes(Z_EDGES, draws, jacobian, joint=joint, count=4, shape_weight=shape_weight)
    identity = np.eye(len(modes.bin))
    own = modes.bin == modes.bin[:, None]
    assert modes.joint == joint
    assert modes.per_bin.tolist() == [4, 4]
    assert modes.rank.tolist() == [0, 1, 2, 3] * (1 if joint else 2)
    assert_allclose(modes.encode(modes.decode(identity)), identity, atol=1e-8)
    assert_allclose(np.cov(modes.amplitudes.T, ddof=0) * own, identity, atol=1e-8)
    assert_allclose(modes.amplitudes.mean(axis=0), 0, atol=1e-10)
    assert_allclose(modes.decoder.sum(axis=2), 0, atol=1e-12)
    assert joint or not modes.decoder[:4, 1].any()


def test_the_discarded_chi2_is_the_sum_of_the_other_eigenvalues():
    draws, jacobian = dirichlet(300), smooth_jacobian()
    flat = jacobian.reshape(len(jacobian), -1)
    product = np.cov(draws.reshape(300, -1).T, ddof=0) @ flat.T @ flat
    eigenvalues = np.sort(np.linalg.eigvals(product).real)[::-1]
    modes = learn_modes(Z_EDGES, draws, jacobian, joint=True, count=3)
    left = chi2(jacobian, draws - modes.decode(modes.amplitudes))
    assert left == pytest.approx(eigenvalues[3:].sum(), rel=1e-6)


def test_the_count_is_the_one_that_the_dirichlet_covariance_calls_for():
    jacobian = smooth_jacobian()
    covariance = [(np.diag(mass) - np.outer(mass, mass)) / 3001 for mass in MEAN]
    seen = sum(jacobian[:, n] @ covariance[n] @ jacobian[:, n].T for n in range(2))
    beyond = np.cumsum(np.linalg.eigvalsh(seen))[::-1]
    limit = np.sqrt(beyond[6] * beyond[7])  # Seven is not on the ladder.
    found = compress(Z_EDGES, dirichlet(2000), jacobian, joint=True, max_chi2=limit)
    assert (found.count, len(found.modes.bin), found.reached) == (7, 7, True)
    curve = found.discarded
    assert curve.true is None
    assert np.all(np.abs(curve.linear - beyond[curve.counts]) < 4 * curve.error)


def test_few_draws_do_not_flatter_the_modes():
    """Twelve draws span eleven directions, in which their own chi-square would vanish."""
    jacobian = 100 * np.eye(60).reshape(60, 2, 30)
    found = compress(Z_EDGES, dirichlet(12), jacobian, joint=True)
    fresh = dirichlet(500, seed=1)
    left = chi2(jacobian, fresh - found.modes.decode(found.modes.encode(fresh)))
    assert not found.reached
    assert found.discarded.linear.min() == pytest.approx(left, rel=0.4)


def test_a_quadratic_theory_needs_more_modes_than_its_jacobian_says():
    def predict(mass):
        return 1e4 * np.sum(mass**2, axis=2)

    draws, jacobian = dirichlet(2000), 2e4 * np.eye(2)[..., None] * MEAN
    fresh = dirichlet(1000, seed=1)

    def left(modes):
        rebuilt = modes.decode(modes.encode(fresh))
        return np.mean(np.sum((predict(fresh) - predict(rebuilt)) ** 2, axis=1))

    linear = compress(Z_EDGES, draws, jacobian, joint=False, predict=predict, by_linear=True)
    assert linear.count == 1
    assert linear.discarded.linear[1] < 1e-12
    assert linear.discarded.true[1] == pytest.approx(left(linear.modes), rel=0.15)
    assert left(linear.modes) > 10

    found = compress(Z_EDGES, draws, jacobian, joint=False, predict=predict)
    assert found.reached
    assert found.published_count == 1
    assert left(found.modes) < 0.17  # The sampling error of 500 held-out draws.
    fewer = compress(Z_EDGES, draws, jacobian, joint=False, predict=predict, count=found.count - 1)
    assert not fewer.reached


def test_a_bin_that_the_data_do_not_see_keeps_its_uncertainty():
    draws, jacobian = dirichlet(400), smooth_jacobian() * np.array([[1], [0]])
    modes = compress(Z_EDGES, draws, jacobian, joint=False, count=12).modes
    rebuilt = modes.decode(modes.amplitudes)
    assert rebuilt[:, 1].var(axis=0).sum() > 0.9 * draws[:, 1].var(axis=0).sum()


@pytest.mark.parametrize(
    ("draws", "message"),
    [
        (dirichlet(3), "at least 8"),
        (dirichlet(20) / 0.05, "sum to one"),
        (dirichlet(20)[:, :1], "Jacobian has shape"),
        (np.tile(MEAN, (20, 1, 1)), "all the same"),
    ],
)
def test_refusals(draws, message):
    with pytest.raises(InputError, match=message):
        compress(Z_EDGES, draws, smooth_jacobian(), joint=False)


def test_an_ensembles_modes_are_centred_on_the_mean_of_all_its_draws():
    """A data vector of one point has one mode, whatever the few stored draws' own mean."""
    draws, jacobian = dirichlet(40), smooth_jacobian(points=1)
    ensemble = SimpleNamespace(z_edges=Z_EDGES, mean=3 * MEAN, draws=2 * draws)
    modes = compress_ensemble(ensemble, jacobian, joint=True).modes
    assert_allclose(modes.mean, MEAN, atol=1e-14)
    data = np.tensordot(draws, jacobian[0], 2)
    assert_allclose(np.abs(modes.amplitudes.T), [np.abs(data - data.mean()) / data.std()])


@pytest.mark.parametrize("joint", [True, False])
def test_held_means_keep_their_errors_however_little_the_data_see(joint):
    draws, jacobian = dirichlet(400), 1e-3 * smooth_jacobian()[3:]
    plain, held = (
        compress(Z_EDGES, draws, jacobian, joint=joint, hold_means=hold) for hold in (False, True)
    )
    lost = (plain.modes.decode(plain.modes.amplitudes) @ Z).std(axis=0) / (draws @ Z).std(axis=0)
    assert lost.max() < 0.9
    assert len(held.modes.bin) == 2
    assert_allclose(held.modes.decode(held.modes.amplitudes) @ Z, draws @ Z, atol=1e-10)
    assert held.published_count == plain.count


@pytest.mark.parametrize("joint", [True, False])
def test_modes_after_the_means_are_independent_of_them_and_reach_the_limit(joint):
    draws, jacobian = dirichlet(400), smooth_jacobian()
    modes = compress(Z_EDGES, draws, jacobian, joint=joint, hold_means=True).modes
    own = modes.bin == modes.bin[:, None]
    assert_allclose(np.cov(modes.amplitudes.T, ddof=0) * own, np.eye(len(own)), atol=1e-8)
    assert_allclose(modes.decode(modes.amplitudes) @ Z, draws @ Z, atol=1e-10)
    assert len(own) > 2 and chi2(jacobian, draws - modes.decode(modes.amplitudes)) < 0.15
