from dataclasses import replace

import numpy as np
import pytest
from astropy.coordinates import angular_separation
from numpy.testing import assert_allclose

from phenoz import matter
from phenoz.mock import PRESETS, Patch, Universe
from phenoz.mock.density import Placer


@pytest.mark.parametrize(("shell", "limber"), [(5, 0.0922), (15, 0.0313)])
def test_a_deep_field_has_the_variance_of_theory(shell, limber):
    """CAMB's values are for a disc of 1.27 square degrees, in shells 0.01 further away.

    3,000 fields measure a variance to 4%, and the shape and redshift change it by a few more.
    """
    patch = Universe(PRESETS["des-y6-lens"]).deep_patches[0]
    assert patch.area_deg2 == pytest.approx(1.27)
    means = [replace(patch, seed=seed).shell(shell, bias=1.6).mean() for seed in range(3000)]
    assert np.var(means) == pytest.approx(1.6**2 * limber, rel=0.15)
    assert abs(np.mean(means)) < 4 * np.std(means) / np.sqrt(len(means))


def test_a_tile_has_the_limber_spectrum_and_galaxies_trace_it():
    tile = Universe(PRESETS["des-y6-lens"]).tiles[0]
    shell = tile.shell(16)
    near, distance, far = matter.comoving_distance([0.8, 0.825, 0.85])
    pixel = distance * np.radians(1 / 60)
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(512)] * 2))
    measured = np.abs(np.fft.fft2(shell)) ** 2 * (pixel / 512) ** 2
    for low, high in [(0.01, 0.04), (0.04, 0.1)]:
        ring = (frequency > low) & (frequency < high)
        expected = matter.power(2 * np.pi * frequency[ring] / pixel, 0.825) / (far - near)
        assert np.mean(measured[ring] / expected) == pytest.approx(1, abs=0.12)
    assert np.corrcoef(shell.ravel(), tile.shell(16, bias=1.6).ravel())[0, 1] > 0.95
    assert abs(np.corrcoef(shell.ravel(), tile.shell(17).ravel())[0, 1]) < 0.03


def test_objects_are_a_poisson_sample_of_their_shell():
    patch = Patch(1, ("test", 0), 0, 0, pixel_deg=0.1, pixels=16, box_pixels=32)
    _, (x, y) = Placer([patch], 1.5).place(np.random.default_rng(1), np.full(100_000, 0.52))
    counts = np.histogram2d(y, x, 16, [(-0.8, 0.8)] * 2)[0]
    density = 1 + patch.shell(10, bias=1.5)
    expected = len(x) * density / density.sum()
    assert np.mean((counts - expected) ** 2 / expected) == pytest.approx(1, abs=0.3)


def test_the_projection_keeps_areas():
    """A cap of angular radius t has the area of a disc of radius 2 sin(t / 2)."""
    x, y = np.random.default_rng(1).uniform(-5, 5, (2, 100))
    ra, dec = Patch(1, ("test", 0), 1, -50, 1, 10, 10).to_sky(x, y)
    angle = angular_separation(*np.radians([ra, dec]), *np.radians([1, -50]))
    assert_allclose(2 * np.sin(angle / 2), np.radians(np.hypot(x, y)))
    assert np.all(np.sign((ra + 179) % 360 - 180) == np.sign(x))
