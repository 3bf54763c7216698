import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from surveys import galaxies

from phenoz.calibration.labels import compare_labels

KNOWN, OTHER, WIDE = slice(0, 2500), slice(2500, 5000), slice(5000, None)


@pytest.fixture(scope="module")
def sample():
    rng = np.random.default_rng(0)
    z, flux = galaxies(rng, 13_000)
    return z, np.column_stack([flux[band] for band in "griz"]) + rng.normal(0, 15, (len(z), 4))


def compared(sample, photo_z):
    z, flux = sample
    label = np.searchsorted([0.45, 0.65, 0.9], photo_z)
    known, wide = (flux[KNOWN], label[KNOWN], z[KNOWN]), (flux[WIDE], label[WIDE])
    return compare_labels(known, wide, np.full(4, 15.0))


@pytest.mark.parametrize("trained_on", [KNOWN, OTHER])
def test_a_forest_is_caught_only_if_it_was_trained_on_the_same_galaxies(sample, trained_on):
    z, level = sample[0], np.arcsinh(sample[1] / 30)
    features = np.column_stack([level[:, 2], np.diff(level)])
    forest = RandomForestRegressor(10, random_state=0).fit(features[trained_on], z[trained_on])
    test = compared(sample, forest.predict(features))
    assert test.too_good == (trained_on == KNOWN) and not test.exact


@pytest.mark.parametrize("scatter", [0.01, 0.03, 0.1])
def test_a_photo_z_from_other_data_passes_however_good(sample, scatter):
    test = compared(sample, np.random.default_rng(1).normal(sample[0], scatter))
    assert not (test.too_good or test.exact or test.excess)


def test_the_redshift_itself_is_exact(sample):
    assert compared(sample, sample[0]).exact
