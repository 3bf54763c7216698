from dataclasses import replace

import numpy as np
import pytest
import yaml
from numpy.testing import assert_array_equal

from phenoz.commands.examples import mock_config
from phenoz.errors import InputError
from phenoz.mock import PRESETS, SHELL_EDGES, Effects, Universe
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


@pytest.mark.parametrize("varies", [True, False])
def test_a_denser_tile_holds_more_of_a_shell_with_tile_variance(varies):
    survey = ReferenceSurvey(per_deg2=20_000, z_min=0.2, z_max=1.0)
    sizes = {"galaxies": 40_000, "tiles": 2, "tile_pixels": 64, "reference": survey}
    effects = Effects(contaminants=False, tile_variance=varies)
    universe = Universe(replace(PRESETS["des-y3-source"], **sizes), 1, effects)
    border, shells = np.mean([tile.ra for tile in universe.tiles]), range(4, 20)
    for catalog, column, bias in (
        (universe.reference, "z", survey.bias),
        (universe.wide, "z_true", universe.preset.galaxy_bias),
    ):
        first, second = (
            np.histogram(catalog[column][side], SHELL_EDGES[4:21])[0]
            for side in (catalog["ra"] < border, catalog["ra"] > border)
        )
        means = [[1 + t.shell(index, bias=bias).mean() for index in shells] for t in universe.tiles]
        # Each tile has as many wide rows as the other, so one factor is free.
        excess, variance = np.log(first / second / np.divide(*means)), 1 / first + 1 / second
        chi2 = np.sum((excess - np.average(excess, weights=1 / variance)) ** 2 / variance)
        assert (chi2 < 37.7) == varies  # The 99.9% point for 15 degrees of freedom.


def test_reference_leaves_the_wide_sample_alone_and_needs_it_clustered():
    with_it, without = Universe(PRESET), Universe(replace(PRESET, reference=None))
    assert len(with_it.reference_randoms["z"]) == 5 * len(with_it.reference["z"])
    assert_array_equal(with_it.wide["ra"], without.wide["ra"])
    assert "clustering" in yaml.safe_load(mock_config(with_it))
    unclustered = Universe(replace(PRESET, wide_clustering=False))
    assert "clustering" not in yaml.safe_load(mock_config(unclustered))
    with pytest.raises(InputError, match="wide_clustering"):
        _ = unclustered.reference
