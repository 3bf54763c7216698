import numpy as np
import pytest
from numpy.testing import assert_allclose

from phenoz.mock.columns import clipped_magnitude
from phenoz.mock.contaminants import draw_quasars
from phenoz.mock.population import (
    REDSHIFT,
    TEMPLATE_FILE,
    GalaxyPopulation,
    distribution,
    galaxy_counts,
    galaxy_fluxes,
    igm_transmission,
)

DECAM = {band: f"decam_{band}" for band in "ugriz"}


def test_template_colours_match_sedpy_integration():
    """sedpy integrates f_lambda on the templates' own grid. The forest lies blueward of g here."""
    from astropy.io import fits
    from sedpy.observate import getSED, load_filters

    path = distribution("kcorrect").locate_file(TEMPLATE_FILE)
    table = fits.getdata(str(path), "FLUX")
    wavelength, flux = table["wave"][0].astype(float), table["flux"][0].astype(float)
    names = ["decam_g", "decam_i", "lsst_baseline_y", "vista_vircam_Ks", "wise_w1"]
    rest = getSED(wavelength, flux, load_filters(["bessell_B"]))
    for index in (0, 400, 900):
        stretch = 1 + REDSHIFT[index]
        expected = getSED(wavelength * stretch, flux / stretch**2, load_filters(names)) - rest
        ours = np.transpose([galaxy_fluxes(name)[:, index] for name in names])
        assert_allclose(-2.5 * np.log10(ours), expected, atol=0.01)


def test_the_forest_follows_madau():
    observed = np.array([3000, 4500, 5000])
    expected = [0, np.exp(-0.0036 * (4500 / 1216) ** 3.46), 1]
    assert_allclose(igm_transmission(observed, np.array(3.0)), expected)


@pytest.mark.parametrize("limit", [22, 23, 24])
def test_counts_and_redshifts_are_near_the_lsst_formulae(limit):
    counts = galaxy_counts("lsst_baseline_i", limit).sum() / 3600
    assert counts == pytest.approx(42.9 * 10 ** (0.359 * (limit - 25)), rel=0.25)
    population = GalaxyPopulation("decam_i", limit)
    drawn = population.draw(np.random.default_rng(1), 20_000, DECAM)
    assert clipped_magnitude(drawn["i"]).max() == pytest.approx(limit, abs=0.01)
    assert np.median(drawn["z_true"]) == pytest.approx(2.674 * (0.0417 * limit - 0.744), rel=0.25)


def test_counts_follow_the_shells():
    population, density = GalaxyPopulation("decam_i", 23), np.ones(60)
    density[[8, 12]] = 0, 2
    even, uneven = (
        np.histogram(
            population.draw(np.random.default_rng(1), 100_000, {"i": "decam_i"}, each)["z_true"],
            60,
            (0, 3),
        )[0]
        for each in (None, density)
    )
    expected = even * density / (even @ density) * even.sum()
    assert np.all(np.abs(uneven - expected) <= 5 * np.sqrt(2 * expected) + 3)


def test_quasars_lose_their_ultraviolet_excess_to_the_forest():
    """In SDSS, quasars below z = 2.2 are chosen by u - g < 0.6, which fails toward z = 3."""
    quasars = draw_quasars(np.random.default_rng(1), 5000, {b: f"sdss_{b}0" for b in "ugi"}, 22)
    colour = clipped_magnitude(quasars["u"]) - clipped_magnitude(quasars["g"])
    assert np.mean(colour[quasars["z_true"] < 2.2] < 0.6) > 0.95
    assert np.median(colour[quasars["z_true"] > 2.8]) > 0.6
