"""A deep field's area against its positions, in whatever unit they are declared."""

import numpy as np
import pytest
from astropy.table import Table
from small_runs import SMALL, small_survey
from surveys import means

import phenoz
from phenoz.errors import InputError


def one_square_degree():
    survey, rng = small_survey(), np.random.default_rng(0)
    survey.deep |= {"ra": rng.uniform(-0.5, 0.5, 400) % 360, "dec": rng.uniform(0, 1, 400)}
    return survey


@pytest.mark.parametrize("area", [3600, 1e6, 5, 1 / 3283])
def test_an_area_far_from_the_positions_is_refused(tmp_path, area):
    deep = {"position": ["ra", "dec"], "area_deg2": area}
    with pytest.raises(InputError, match=r"deep\.area_deg2: .* positions cover about [01]"):
        phenoz.run(one_square_degree().write(tmp_path, **SMALL, deep=deep))


def test_radians_and_velocities_give_the_area_and_the_means_of_degrees_and_redshifts(tmp_path):
    survey, position = one_square_degree(), {"position": ["ra", "dec"]}
    config = survey.write(tmp_path, **SMALL, deep=position | {"area_deg2": 1.5})
    expected = means(phenoz.run(config))

    deep = Table(survey.deep)
    for name in ("ra", "dec"):
        deep[name] = np.radians(deep[name])
        deep[name].unit = "rad"
    columns = [survey.deep["ra"] / 15, survey.deep["dec"], survey.deep["z"] * 299792.458]
    spectra = Table(columns, names=["ra", "dec", "cz"], units=["hourangle", "deg", "km/s"])
    listed = {"table": spectra, "kind": "spectroscopic", "redshift": "cz", **position}
    config["deep"] |= {"path": None, "table": deep, "redshift": [listed], "area_deg2": None}
    results = phenoz.run(config)
    assert results.summary["deep_area_deg2"] == {"deep": pytest.approx(1, rel=0.25)}
    assert means(results) == pytest.approx(expected, abs=1e-3)
