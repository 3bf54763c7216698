"""Fits and blinding keep w + wa negative, where the theory exists."""

import numpy as np
import pytest

from phenoz.cosmology.inference import Prior, Space
from phenoz.cosmology.inference.analysis import hidden_cosmology
from phenoz.cosmology.inference.fitting import Likelihood, best_fit, fisher_covariance

PRIORS = {"w": Prior(-2, -0.4), "wa": Prior(-3, 3)}


# On the wall, derivatives straddle a kink, so the fit is only good to the data's error of 0.1.
@pytest.mark.parametrize(
    ("wanted", "found", "tolerance"),
    [((-0.9, -0.5), (-0.9, -0.5), 0.01), ((-0.5, 1.35), (-1, 0.85), 0.1)],
)
def test_a_fit_stops_short_of_early_dark_energy(wanted, found, tolerance):
    def predict(parameters):
        assert np.all(parameters["w"] + parameters["wa"] < 0)
        return np.column_stack([parameters["w"], parameters["wa"]])

    likelihood = Likelihood(predict, np.array(wanted), 10 * np.eye(2))
    start = {"w": -1.0, "wa": 0.0}
    fit = best_fit(Space(start, PRIORS, {}, None, None).misfit(likelihood), start, PRIORS)
    assert (fit["w"], fit["wa"]) == pytest.approx(found, abs=tolerance)
    assert np.sqrt(fisher_covariance(likelihood, fit, PRIORS).diagonal()) == pytest.approx(
        0.1, 0.05
    )


def test_a_hidden_cosmology_has_no_early_dark_energy():
    hidden = [hidden_cosmology({"w": -0.6, "wa": 0.5}, PRIORS, str(secret)) for secret in range(50)]
    assert all(each["w"] + each["wa"] < 0 for each in hidden)
    assert np.ptp([each["wa"] for each in hidden]) > 0.5
