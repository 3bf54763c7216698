"""A run with a survey: its scorecard, bins, targets, comparison and forecast."""

import numpy as np
import pytest
from small_runs import SMALL
from surveys import Survey

import phenoz
from phenoz.errors import InputError

SURVEY = {"base": "lsst-y1", "multipoles": {"count": 6}}


@pytest.mark.slow
def test_a_survey_scores_the_run_as_phenoz_cosmo_forecasts_it(tmp_path):
    survey = Survey()
    survey.deep["z"][::2] = np.nan
    keys = {"survey": SURVEY, "tomography": {"count": 3, "optimise": True}}
    config = survey.write(tmp_path, **keys, deep={"area_deg2": 1}, modes=True, report=True)
    results = phenoz.run(config)
    summary, card = results.summary, results.summary["cosmology"]
    assert list(summary["uncertainty"]["requirements"]) == [card["survey"]]
    assert card["survey"] in summary["modes"]["analysis"]
    counts = np.array([each["n_galaxies"] for each in summary["bins"]])
    assert counts / 6000 == pytest.approx(card["best_bins"]["shares"], abs=0.002)
    assert card["best_bins"]["gain"] >= 1
    for name in ("s8", "w", "wa"):
        *terms, total = (bias[name] for bias in card["fixed"]["bias"].values())
        assert np.linalg.norm(terms) == pytest.approx(total, rel=0.25)
        assert card["fixed"]["errors"][name] < card["marginalised"]["errors"][name]
    assert "Cost to" in (results.folder / "report.html").read_text()

    forecast = {"task": "forecast", "survey": SURVEY, "sources": str(results.folder)}
    found = phenoz.cosmo(forecast | {"output": str(tmp_path / "forecast"), "report": False})
    assert found["fom"] == pytest.approx(card["marginalised"]["fom"], rel=0.05)

    assert len(phenoz.targets(config, count=20).table) == 20
    phenoz.compare([results, phenoz.run(config | {"output": None})], output=tmp_path / "both.html")
    assert "figure of merit" in (tmp_path / "both.html").read_text()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tomography": {"optimise": True}}, "needs a survey"),
        ({"tomography": {"optimise": True, "edges": [0, 1]}, "survey": "euclid"}, "only count"),
        ({"survey": SURVEY | {"lenses": None}, "sample": "lens"}, "has no lenses"),
    ],
)
def test_keys_that_do_not_suit_a_survey_are_refused(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        phenoz.run(Survey(n_wide=50, n_deep=50).write(tmp_path, **SMALL | keys))
