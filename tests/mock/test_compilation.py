"""Spectra in the wide bands, from several surveys."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import ks_2samp

from phenoz.errors import InputError
from phenoz.mock import GALAXY, PRESETS, Effects, Universe, clipped_magnitude

KIDS = replace(PRESETS["kids-source"], galaxies=10_000, wide_clustering=False)


def test_ideal_spectra_are_distributed_as_the_wide_sample():
    universe = Universe(KIDS, effects=Effects.ideal())
    spectra, wide = universe.compilation, universe.wide
    assert_array_equal(spectra["z"], spectra["z_true"])
    assert len(np.unique(spectra["id"])) == sum(survey.targets for survey in KIDS.compilation)
    for column in wide.keys() - {"id", "ra", "dec", "e1", "e2"}:
        assert ks_2samp(wide[column], spectra[column]).pvalue > 1e-4, column


def test_each_survey_keeps_to_its_sky_and_its_cuts_and_marks_its_failures():
    preset = replace(KIDS, wrong_fraction=0.1)
    spectra = Universe(
        preset, effects=Effects(redshift_failures=True, wrong_spectra=True)
    ).compilation
    i, z, galaxy = clipped_magnitude(spectra["flux_i"]), spectra["z"], spectra["kind"] == GALAXY
    for survey in KIDS.compilation:
        rows, field = spectra["survey"] == survey.field.name, survey.field
        assert spectra["targeted"][rows].sum() == survey.targets
        assert i[rows].max() == pytest.approx(survey.faintest - 0.01, abs=0.01)
        assert spectra["z_photo"][rows].min() >= survey.lowest_photo_z
        assert np.ptp(spectra["dec"][rows]) ** 2 == pytest.approx(field.area_deg2, rel=0.02)
        assert np.median(spectra["ra"][rows]) == pytest.approx(field.ra, abs=0.5)
    assert np.isnan(z[galaxy & (spectra["z_true"] > 1.6)]).all()
    assert np.isnan(z[i > 23]).mean() > 3 * np.isnan(z[i < 21]).mean() > 0
    assert np.mean((z != spectra["z_true"])[galaxy & ~np.isnan(z)]) == pytest.approx(0.1, abs=0.01)


def test_a_survey_that_can_have_no_target_is_refused():
    survey = replace(KIDS.compilation[0], lowest_photo_z=9)
    with pytest.raises(InputError, match="GAMA has no target"):
        Universe(replace(KIDS, compilation=(survey,))).compilation  # noqa: B018
