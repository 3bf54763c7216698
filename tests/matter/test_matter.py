import numpy as np
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.special import hyp2f1, j1

from phenoz import matter

#: The closed forms below leave out radiation, which changes H by 0.1% at z = 6.
NO_RADIATION = 2e-3


def lcdm_hubble_distance(z):
    return 299792.458 / 67 / np.sqrt(0.315 * (1 + z) ** 3 + 0.685)


def test_distances_follow_the_friedmann_equation():
    z = np.array([0.003, 0.3, 1, 3, 6])
    assert_allclose(matter.hubble_distance(z), lcdm_hubble_distance(z), rtol=NO_RADIATION)
    expected = [quad(lcdm_hubble_distance, 0, end)[0] for end in z]
    assert_allclose(matter.comoving_distance(z), expected, rtol=NO_RADIATION)
    assert matter.comoving_distance(0) == 0


def test_distances_match_ccl(data_dir):
    ccl = np.load(data_dir / "clustering/ccl_wdm.npz")
    assert_allclose(matter.comoving_distance(ccl["z"]), ccl["cda"], rtol=1e-4)
    assert_allclose(matter.hubble_distance(ccl["z"]), ccl["c_over_H"], rtol=1e-4)


def test_growth_is_that_of_lcdm():
    z = np.array([0, 0.5, 2, 6, 9])
    exact = hyp2f1(1 / 3, 1, 11 / 6, -0.685 / 0.315 / (1 + z) ** 3) / (1 + z)
    assert_allclose(matter.growth(z), exact / exact[0], rtol=5e-3)


def test_power_broadcasts_and_extrapolates():
    k, z = np.array([0, 1e-6, 1e-5, 0.01, 100, 1000]), np.array([[0], [1], [6], [13]])
    power = matter.power(k, z)
    assert power.shape == (4, 6)
    assert matter.power(0.01, 1) == power[1, 3]
    assert np.all(power[:, 0] == 0)
    assert_allclose(np.log10(power[:, 2] / power[:, 1]), 0.96, atol=0.02)
    assert np.all(power[:, 5] < power[:, 4] / 30)
    assert_allclose(power[3], power[2] / 4)
    assert_allclose(power[1, 3] / power[0, 3], matter.growth(1) ** 2, rtol=0.01)


def test_limber_variances_match_an_independent_camb_run():
    """The variance of a disc of 1.27 square degrees in shells 0.05 deep."""
    k = np.geomspace(1e-4, 30, 4000)
    for z, expected in {0.285: 0.0922, 0.485: 0.0536, 0.785: 0.0313, 0.985: 0.0240}.items():
        x = k * matter.comoving_distance(z) * np.radians(np.sqrt(1.27 / np.pi))
        integral = np.trapezoid(k * matter.power(k, z) * (2 * j1(x) / x) ** 2, k)
        assert_allclose(integral / (2 * np.pi * 0.05 * matter.hubble_distance(z)), expected, 0.05)
