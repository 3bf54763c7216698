from dataclasses import replace

import numpy as np
import pytest
import yaml
from numpy.testing import assert_array_equal

from phenoz.commands.examples import mock_config
from phenoz.errors import InputError
from phenoz.mock import PRESETS, Universe
from phenoz.mock.presets import ReferenceSurvey

PRESET = replace(PRESETS["des-y6-lens"], galaxies=500, tiles=1, tile_pixels=64)


def test_reference_follows_the_tiles_density_and_randoms_do_not():
    survey = ReferenceSurvey(per_deg2=20_000, z_min=0.5, z_max=0.55, randoms=1)
    universe = Universe(replace(PRESET, reference=survey))
    (tile,) = universe.tiles
    centres = (np.arange(64) - 31.5) * tile.pixel_deg
    ra, dec = (each.ravel() for each in tile.to_sky(*np.meshgrid(centres, centres)))
    densest = np.argsort(tile.shell(10).ravel())[-20:]

    def near_peaks(points):
        across = (points["ra"][:, None] - ra[densest]) * np.cos(np.radians(dec[densest]))
        return np.sum(np.hypot(across, points["dec"][:, None] - dec[densest]) < tile.pixel_deg / 2)

    even = 20_000 * 20 * np.pi * (tile.pixel_deg / 2) ** 2
    density = 1 + tile.shell(10, bias=survey.bias).ravel()
    expected = even * float(density[densest].mean() / density.mean())
    assert near_peaks(universe.reference) == pytest.approx(expected, abs=4 * expected**0.5)
    assert near_peaks(universe.reference_randoms) == pytest.approx(even, abs=4 * even**0.5)


def test_reference_leaves_the_wide_sample_alone_and_needs_it_clustered():
    with_it, without = Universe(PRESET), Universe(replace(PRESET, reference=None))
    assert len(with_it.reference_randoms["z"]) == 5 * len(with_it.reference["z"])
    assert_array_equal(with_it.wide["ra"], without.wide["ra"])
    assert "clustering" in yaml.safe_load(mock_config(with_it))
    unclustered = Universe(replace(PRESET, wide_clustering=False))
    assert "clustering" not in yaml.safe_load(mock_config(unclustered))
    with pytest.raises(InputError, match="wide_clustering"):
        _ = unclustered.reference
