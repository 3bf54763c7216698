"""Weights that are negative through noise, or are fill values."""

import numpy as np
import pytest
from small_runs import SMALL, small_survey
from surveys import Survey, assignments, means

import phenoz
from phenoz.calibration import cancel_negative_weights
from phenoz.catalog.weights import refuse_outlying_weights
from phenoz.errors import InputError


def noisy_response(z, rng):
    """Its mean is 1 at any redshift, so only leaving out the negative ones changes n(z)."""
    return 1 + rng.normal(size=len(z)) * 2 * z**2


def test_negative_responses_count_with_their_sign(tmp_path):
    survey, rng = Survey(n_wide=20_000, n_deep=4000), np.random.default_rng(1)
    z = survey.wide["z_true"].clip(max=1.2)
    survey.wide["R"] = noisy_response(z, rng)
    survey.injections["R"] = noisy_response(np.repeat(survey.deep["z"].clip(max=1.2), 3), rng)
    changes = SMALL | {"wide": {"response": "R"}, "tomography": {"count": 1}, "compute": {}}
    results = phenoz.run(survey.write(tmp_path, **changes))

    signed, clipped = (
        np.average(survey.wide["z_true"], weights=weight)
        for weight in (survey.wide["R"], survey.wide["R"].clip(min=0))
    )
    assert abs(means(results)[0] - signed) < (clipped - signed) / 3
    assert np.array_equal(assignments(results.folder)["weight"], survey.wide["R"])
    cancelled = results.summary["rows"]["injections"]["dropped"]["weight_cancelled"]
    assert cancelled == np.sum(survey.injections["R"] < 0)


def test_cancelling_keeps_the_weight_at_each_redshift_that_colours_cannot_tell():
    rng = np.random.default_rng(0)
    z, flux = rng.uniform(0, 1.2, 30_000), rng.lognormal(5, 0.5, (30_000, 4))
    weight = noisy_response(z, rng)
    cancelled = cancel_negative_weights(weight, flux, np.ones_like(flux), redshift=z)
    signed, kept, clipped = (
        np.average(z, weights=each) for each in (weight, cancelled, weight.clip(min=0))
    )
    assert cancelled.min() == 0 and abs(kept - signed) < (clipped - signed) / 8


@pytest.mark.parametrize("fill", [9999, 1e20, 3.4e38, 1e300])
def test_fill_values_are_refused_and_wide_ranges_of_weights_are_not(fill):
    weight = np.random.default_rng(0).uniform(0, 16, 5000)
    for spread in (weight, 10**-weight, 1 / weight, np.r_[weight, 1e-9], np.zeros(3)):
        refuse_outlying_weights(spread, "wide")
    with pytest.raises(InputError, match=r"wide\.weight: 1 of 5,001 rows hold"):
        refuse_outlying_weights(np.r_[weight, fill], "wide")


@pytest.mark.parametrize("section", ["wide", "deep", "injections"])
def test_a_fill_value_in_any_catalogue_is_refused(tmp_path, section):
    survey = small_survey()
    columns = getattr(survey, section)
    columns["w"] = np.where(np.arange(len(columns["flux_g"])) == 7, 1e20, 1.0)
    changes = {"injections": {"weight": None}} | {section: {"weight": "w"}}
    changes["som"] = SMALL["som"] | {"training_rows": 300}  # Which leaves that wide row out.
    with pytest.raises(InputError, match=rf"{section}\.weight: 1 of"):
        phenoz.run(survey.write(tmp_path, **SMALL | changes))
