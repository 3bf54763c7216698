from dataclasses import replace

import numpy as np
import pytest
from astropy.coordinates import position_angle
from numpy.testing import assert_allclose, assert_array_equal

from phenoz import matter
from phenoz.cosmology.pairs import Points, Sources, correlate
from phenoz.mock import PRESETS, STAR, Effects, Patch, Universe
from phenoz.mock.columns import concatenate
from phenoz.mock.density import ShearField


def small(name="des-y3-source", effects=None, **sizes):
    sizes = {"galaxies": 10_000, "tiles": 1, "tile_pixels": 64} | sizes
    return Universe(replace(PRESETS[name], **sizes), 2, effects or Effects())


def test_the_shear_has_the_limber_spectrum_and_no_b_mode():
    pixels, pixel_deg, z_source = 256, 4 / 60, 0.9
    field = ShearField(Patch(1, ("test", 0), 0, 0, pixel_deg, pixels, pixels))
    x, y = np.meshgrid(*[(np.arange(pixels) + 0.5 - pixels / 2) * pixel_deg] * 2)
    k_x, k_y = np.meshgrid(*[np.fft.fftfreq(pixels)] * 2)
    modes = np.fft.fft2(field.on_grid(x, y, np.full(x.shape, z_source)))
    # A field that is constant within each pixel has the grid's modes times the pixel's window.
    modes *= np.exp(-2j * np.arctan2(k_y, k_x)) * np.sinc(k_x) * np.sinc(k_y)
    multipole = 360 / pixel_deg * np.hypot(k_x, k_y)
    ring = (multipole > 300) & (multipole < 2000)
    convergence = np.fft.ifft2(modes * ring)
    assert convergence.imag.std() < 1e-4 * convergence.real.std()

    z, nodes = z_source * (np.arange(200)[:, None] + 0.5) / 200, np.geomspace(300, 2000, 30)
    distance = matter.comoving_distance(z)
    efficiency = 1.5 * matter.OMEGA_M * (matter.H0 / 299_792.458) ** 2 * (1 + z)
    efficiency *= 1 - distance / matter.comoving_distance(z_source)
    integrand = efficiency**2 * matter.power(nodes / distance, z) * matter.hubble_distance(z)
    limber = np.interp(multipole[ring], nodes, z_source * integrand.mean(axis=0))
    measured = np.abs(modes[ring]) ** 2 * (np.radians(pixel_deg) / pixels) ** 2
    # The nearest shells' rare peaks scatter this by a few per cent.
    assert np.mean(measured / limber) == pytest.approx(1, abs=0.08)


def test_shears_are_turned_to_each_galaxys_north():
    patch = Patch(1, ("test", 0), 2, -60, 1.0, 16, 16)
    x, y = np.random.default_rng(1).uniform(-8, 8, (2, 100))
    field, z = ShearField(patch), np.ones(100)
    shear = field.on_grid(x, y, z)
    tip = x + 1j * y + 1e-5 * np.exp(0.5j * np.angle(shear))
    ends = np.radians([*patch.to_sky(x, y), *patch.to_sky(tip.real, tip.imag)])
    east_of_north = position_angle(*ends).rad
    # From west through north. The projection bends directions by up to 0.005.
    expected = np.abs(shear) * np.exp(2j * (np.pi / 2 + east_of_north))
    assert_allclose(field.on_sky(x, y, z), expected, rtol=0.012)


def test_sources_are_tangential_to_the_lenses_of_the_same_seed():
    universe, behind = small("des-y6-lens"), small(shape_noise=0.0, wide_clustering=False)
    lens, source = universe.wide, replace(behind, effects=Effects(lensing=True)).wide
    random = concatenate(list(universe.random_blocks()))
    assert len(random["ra"]) == 20_000

    def points(catalog, rows):
        return catalog["ra"][rows], catalog["dec"][rows], np.ones(len(catalog["ra"][rows]))

    near, far = np.abs(lens["z_true"] - 0.35) < 0.1, source["z_true"] > 0.8
    shapes = np.array([source["e1"][far], source["e2"][far]]) / source["response"][far]
    only = [Sources(*points(source, far), shapes * mask) for mask in ([[1], [0]], [[0], [1]])]
    values = correlate(
        np.array([2.0, 6.0]),
        sources=only,
        lenses=[Points(*points(lens, near))],
        randoms=Points(*points(random, slice(None))),
    )
    from_e1, from_e2 = values[6:8]
    assert min(from_e1, from_e2) > 2e-4


def test_lensing_changes_only_the_shapes_and_is_off_without_clustering():
    lensed, plain = small().wide, small(effects=Effects().without(["lensing"])).wide
    for name in lensed.keys() - {"e1", "e2"}:
        assert_array_equal(lensed[name], plain[name])
    stars = lensed["kind"] == STAR
    assert_array_equal(lensed["e1"][stars], plain["e1"][stars])
    assert 0.003 < np.std(lensed["e1"] - plain["e1"]) < 0.03
    noise = plain["e2"] / plain["response"] * np.sqrt(plain["weight"])
    assert noise.std() == pytest.approx(0.26, rel=0.03)
    assert not small(wide_clustering=False, shape_noise=0.0).wide["e1"].any()
    assert not small("des-y6-lens").lensed
