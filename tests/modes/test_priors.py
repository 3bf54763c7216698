import numpy as np
from numpy.testing import assert_allclose
from scipy.special import ndtr

from phenoz.modes import Modes, shift_stretch
from phenoz.modes.prior import G_CONVENTION, SCORES, AmplitudePrior
from phenoz.nz import moved_mass


def test_the_prior_learns_skewed_amplitudes_and_their_correlation():
    rng = np.random.default_rng(0)
    scores = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 20_000)
    prior = AmplitudePrior.of(np.column_stack([np.exp(scores[:, 0] / 2), scores[:, 1]]))
    core = np.abs(SCORES) <= 2
    assert_allclose(prior.quantiles[0, core], np.exp(SCORES[core] / 2), rtol=0.04)
    assert_allclose(prior.quantiles[1], SCORES, rtol=0.15, atol=0.04)

    normal = rng.standard_normal((5000, 2))
    drawn = prior.to_amplitudes(normal)
    assert_allclose(np.corrcoef(np.log(drawn[:, 0]), drawn[:, 1])[0, 1], 0.6, atol=0.03)


def test_a_prior_from_fewer_draws_than_modes_can_be_drawn_from():
    prior = AmplitudePrior.of(np.random.default_rng(0).standard_normal((10, 30)))
    assert np.linalg.eigvalsh(prior.correlation).min() > 0
    assert np.isfinite(prior.to_amplitudes(np.ones(30))).all()


def test_the_table_for_cosmosis_is_by_mode_and_bin():
    amplitudes = np.random.default_rng(0).standard_normal((4000, 3)) + np.array([10, 20, 30])
    shapes = np.zeros((3, 2, 4))
    modes = Modes(np.arange(5.0), shapes[0], shapes, shapes, np.array([0, 0, 1]), amplitudes)
    table, (last, step) = AmplitudePrior.of(amplitudes).pctile(modes), G_CONVENTION
    assert_allclose(np.arange(-last, last + step / 2, step), SCORES)
    assert_allclose(table[..., round(last / step)], [[10, 30], [20, 0]], atol=0.06)


def test_shifts_and_stretches_of_normal_distributions_are_found_again():
    z_edges, centre = np.linspace(0, 2, 401), np.array([[0.7], [1.2]])
    rng = np.random.default_rng(0)
    shared = rng.standard_normal((200, 1))
    shift = 0.01 + 0.02 * shared * [1, -1]
    stretch = 1.1 + 0.05 * (shared + rng.standard_normal((200, 2)))
    draws = np.diff(ndtr((z_edges - centre - shift[..., None]) / (0.1 * stretch[..., None])))
    prior = shift_stretch(z_edges, draws, np.diff(ndtr((z_edges - centre) / 0.1)))
    assert_allclose(prior.mean, [shift.mean(axis=0), stretch.mean(axis=0)], atol=3e-4)
    assert_allclose(prior.covariance, np.cov(np.hstack([shift, stretch]).T), rtol=0.01)


def test_shifts_allow_for_what_a_stretch_carries_below_zero():
    z_edges, rng = np.linspace(0, 3, 301), np.random.default_rng(1)
    z = z_edges[:-1] + 0.005
    widths = rng.normal(0.3, 0.03, (2000, 1, 1))
    draws = np.exp(-((z - 0.4) ** 2) / 2 / widths**2)
    draws /= draws.sum(axis=-1, keepdims=True)
    prior = shift_stretch(z_edges, draws, draws.mean(axis=0))
    shift, stretch = rng.multivariate_normal(prior.mean.ravel(), prior.covariance, 4000).T
    again = moved_mass(z_edges, draws.mean(axis=0)[None], shift[:, None], stretch[:, None], z_edges)
    assert abs(np.mean(again @ z) - np.mean(draws @ z)) < 0.15 * np.std(draws @ z)
    assert abs(np.std(again @ z) / np.std(draws @ z) - 1) < 0.1
