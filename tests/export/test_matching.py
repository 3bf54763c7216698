from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from phenoz.export.matching import as_cosmosis, as_firecrown, completed, matched
from phenoz.modes import ShiftStretch, learn_modes
from phenoz.nz import Ensemble, midpoints, representative, sigma68

EDGES = np.linspace(0, 2, 201)
Z = midpoints(EDGES)


def ensemble_of(draws, mean, errors):
    return Ensemble(EDGES, 0, None, None, None, draws, np.array(mean), np.diag(errors) ** 2, None)


@pytest.mark.parametrize("move", [as_cosmosis, as_firecrown])
def test_a_matched_prior_allows_for_what_is_lost_below_zero(move):
    """A normal that is cut at zero has a known mean, which a shift moves by less than itself."""
    prior = ShiftStretch(np.array([[0.0], [1.0]]), np.diag([0.02**2, 0]))
    ensemble = ensemble_of(None, [[0.33], [0.2]], [0.02, 0])
    z = np.linspace(-1, 2, 301)
    density = norm.pdf(z, 0.3, 0.2)[None]

    def cut_at_zero(_, __, shift, stretch):
        return move(z, density[0], shift, stretch)[:, 100:]

    found = matched(prior, z[100:], density[:, 100:], ensemble, cut_at_zero)
    centres = 0.3 + found.mean[0] + found.std[0] * norm.ppf((np.arange(999) + 0.5) / 999)
    means = centres + 0.2 * norm.pdf(centres / 0.2) / norm.cdf(centres / 0.2)
    assert_allclose([means.mean(), means.std()], [0.33, 0.02], atol=2e-4)
    assert found.mean[1] == 1


def test_stored_draws_take_the_mean_and_error_of_the_whole_ensemble():
    centre = np.random.default_rng(1).normal(0.6, 0.01, (50, 1, 1))
    ensemble = ensemble_of(np.diff(norm.cdf(EDGES, centre, 0.1)), [[0.6], [0.1]], [0.01, 0])
    means = representative(replace(ensemble, size=1000)) @ Z
    assert_allclose([means.mean(), means.std()], [0.6, 0.01], atol=1e-8)


@pytest.mark.parametrize("joint", [True, False])
def test_modes_that_hold_only_the_means_gain_the_widths(joint):
    rng = np.random.default_rng(1)
    centre, width = rng.normal([0.6, 1.0], 0.01, (200, 2)), rng.normal(0.1, 0.004, (200, 2))
    draws = np.diff(norm.cdf(EDGES, centre[..., None], width[..., None]))
    modes = learn_modes(EDGES, draws, np.eye(2)[..., None] * Z, joint=joint, count=1 + joint)
    modes = completed(modes, ensemble_of(draws, [], []))
    decoded = modes.decode(modes.amplitudes)
    assert list(modes.bin) == ([-1] * 4 if joint else [0, 0, 1, 1])
    assert_allclose((decoded @ Z).std(axis=0), centre.std(axis=0), rtol=0.02)
    assert_allclose(sigma68(EDGES, decoded).std(axis=0), width.std(axis=0), rtol=0.04)


@pytest.mark.parametrize("move", [as_cosmosis, as_firecrown])
def test_a_shift_off_the_grid_leaves_nothing_and_no_nan(move):
    assert not move(Z, norm.pdf(Z, 0.5, 0.1), np.array([[-3.0]]), np.ones((1, 1))).any()
