import numpy as np
import pytest
from array_runs import calibrated_pair
from numpy.testing import assert_allclose, assert_array_equal
from surveys import Survey

from phenoz import InputError
from phenoz.calibration import DeepMapOptions
from phenoz.uncertainty import ZeroPoints, perturbations

FIELD = np.resize([0, 1, 2], 3000)


@pytest.mark.parametrize("feature", [{}, {"redshift_weight": 1, "redshift_in": "assignment"}])
def test_the_table_holds_the_cells_of_each_point(monkeypatch, feature):
    pair = calibrated_pair(Survey(), field=FIELD, options=DeepMapOptions(shape=(12, 12), **feature))
    plain = perturbations.perturb([pair], ZeroPoints(), None, points=10, seed=1)
    monkeypatch.setattr(perturbations, "MIN_TABLE", 1)
    monkeypatch.setattr(perturbations, "TASK_CELLS", 3000)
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
    with pytest.raises(InputError, match='no band "G"'):
        perturbations.perturb([pair], ZeroPoints({"G": 0.1}), None, points=20, seed=1)
