import numpy as np
import pytest
from array_runs import calibrated_pair
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from surveys import Survey

from phenoz import InputError
from phenoz.calibration import DeepMapOptions, Redshifts, redshift_grid
from phenoz.uncertainty import ZeroPoints, perturbations, thinning
from phenoz.uncertainty.redshift_bias import ShiftGroups, transport

FIELD = np.resize([0, 1, 2], 3000)


@pytest.mark.parametrize("feature", [{}, {"redshift_weight": 1, "redshift_in": "assignment"}])
def test_the_table_holds_the_cells_of_each_point(monkeypatch, feature):
    pair = calibrated_pair(Survey(), field=FIELD, options=DeepMapOptions(shape=(12, 12), **feature))
    plain = perturbations.perturb([pair], ZeroPoints(), None, points=10, seed=1)
    monkeypatch.setattr(perturbations, "MIN_TABLE", 1)
    monkeypatch.setattr(perturbations, "BLOCK_CELLS", 3000)
    tabulated = perturbations.perturb([pair], ZeroPoints(), None, points=10, seed=1)
    assert plain.tables == [None] != tabulated.tables
    for point in range(plain.points):
        expected = plain.deep_cells(point, 0, pair)
        assert np.any(expected != pair.deep_map.cell)
        assert_array_equal(tabulated.deep_cells(point, 0, pair), expected)


def test_zero_points_scatter_as_given_about_the_field_with_most_redshifts():
    survey = Survey()
    survey.deep["z"][(FIELD != 1) & (np.arange(3000) % 2 == 0)] = np.nan
    pair = calibrated_pair(survey, field=FIELD)
    offsets = perturbations.perturb([pair], ZeroPoints({"g": 0.1}), None, points=20, seed=1).offsets
    des = [0.055, 0.1, 0.005, 0.005, 0.005, 0.008]  # Giannini et al. 2025, Section 4.2, but for g.
    assert_allclose(offsets.std(axis=0), [des, np.zeros(6), des])
    with pytest.raises(InputError, match='no band "Y"'):
        perturbations.perturb([pair], ZeroPoints({"Y": 0.1}), None, points=20, seed=1)


def test_a_thinned_sample_keeps_every_redshift_and_the_weight_of_the_rest(monkeypatch):
    survey = Survey()
    survey.deep["z"][np.arange(3000) % 6 > 0] = np.nan
    pair = calibrated_pair(survey, field=FIELD)
    assert thinning.thinned(pair, 1)[0] is pair
    monkeypatch.setattr(thinning, "FEWEST_KEPT", 1000)
    part, rows = thinning.thinned(pair, 1)
    assert len(rows) == 1500 and part.sample.has_redshift.sum() == pair.sample.has_redshift.sum()
    raised = np.where(rows % 6 > 0, 2500 / 1000, 1)
    assert_allclose(part.sample.galaxy_weight, raised * pair.sample.galaxy_weight[rows])
    assert_array_equal(
        part.deep_map.cell, part.deep_map.assign(part.deep.flux, part.deep.flux_err, None)
    )


def test_redshifts_that_move_together_give_the_same_nz_as_one_by_one():
    rng = np.random.default_rng(0)
    mass = Redshifts.from_points(rng.uniform(0, 1, 500), redshift_grid(1, 0.1)).mass
    shifts = sparse.csr_array(rng.normal(size=(4, 3))[rng.integers(0, 4, 500)])
    weight, normals, groups = rng.random(500), rng.normal(size=3), ShiftGroups.of(mass, shifts)
    together = transport(groups.interval, groups.members @ weight, groups.shifts @ normals)
    assert groups.members.shape[0] <= 4 * mass.shape[1]
    assert_allclose(together.toarray(), transport(mass, weight, shifts @ normals).toarray())
