import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from surveys import Survey

from phenoz.parallel import no_progress
from phenoz.pipeline.ensemble import perturbations
from phenoz.pipeline.job import estimated


@pytest.mark.parametrize("feature", [{}, {"redshift_weight": 1, "redshift_in": "assignment"}])
def test_the_table_holds_the_cells_of_each_point(tmp_path, monkeypatch, feature):
    monkeypatch.setattr(perturbations, "MIN_TABLE", 1)
    monkeypatch.setattr(perturbations, "TASK_CELLS", 3000)
    survey = Survey()
    survey.deep["field"] = np.resize(["A", "B", "C"], 3000)
    config = survey.write(
        tmp_path,
        deep={"field": "field", "area_deg2": dict.fromkeys("ABC", 1.0)},
        som={"deep": {"shape": [12, 12], **feature}},
    )
    with estimated(config, None, no_progress) as (products, _, workers):
        (bins,), deep_map = products.fixed_bins(), products.pairs[0].deep_map
        plain, deep = (
            perturbations.Perturbations.of(products.config, products.deep),
            products.deep.deep,
        )
        tabulated = plain.tabulated([bins], [deep_map], deep, workers)
    tabulated, sent = pickle.loads(pickle.dumps((tabulated, bins)))  # As a worker receives them.
    for point in range(plain.points):
        expected = plain.reassigned(point, bins, deep_map, deep).sample.deep_cell
        assert np.any(expected != bins.sample.deep_cell)
        assert_array_equal(tabulated.reassigned(point, sent, None, None).sample.deep_cell, expected)
