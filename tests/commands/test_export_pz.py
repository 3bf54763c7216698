"""Each galaxy's whole p(z), as qp reads it."""

import numpy as np
import pytest
import qp
from numpy.testing import assert_allclose, assert_array_equal
from small_runs import SMALL
from surveys import Survey
from typer.testing import CliRunner

import phenoz
from phenoz import InputError
from phenoz.cli.commands import app

ROWS = 5000  # More than one block.


@pytest.fixture(scope="module")
def survey():
    survey = Survey(n_wide=ROWS, n_deep=1500, repeats=1)
    survey.wide["name"] = np.array([f"galaxy {row}" for row in range(ROWS)])
    for band in "griz":
        survey.wide[f"flux_{band}"][3] = np.nan
    return survey


@pytest.fixture(scope="module")
def results(survey, tmp_path_factory):
    changes = SMALL | {"tomography": {"by": "galaxy", "edges": [0.3, 0.6, 1]}}
    return phenoz.run(survey.write(tmp_path_factory.mktemp("pz"), **changes, wide={"id": "name"}))


@pytest.fixture(scope="module")
def found(results):
    path = results.folder.parent / "pz.hdf5"
    assert (
        CliRunner().invoke(app, ["export", str(results.folder), "--pz", str(path)]).exit_code == 0
    )
    return qp.read(str(path))


def test_every_galaxy_is_there_with_the_runs_photo_z(survey, results, found):
    assert_array_equal(found.ancil["row"], np.delete(np.arange(ROWS), 3))
    assert_array_equal(found.ancil["id"].astype(str), np.delete(survey.wide["name"], 3))
    binned = results.assignments()
    assert len(binned) < found.npdf
    place = np.searchsorted(found.ancil["row"], binned["row"])
    for name in ("z_photo", "z_low", "z_high"):
        assert_array_equal(found.ancil[name][place], binned[name])
    assert_allclose(found[-200:].ppf(0.5).ravel(), found.ancil["z_photo"][-200:], atol=0.01)


def test_the_true_redshifts_fall_evenly_among_its_quantiles(survey, found):
    z, edges = survey.wide["z_true"][found.ancil["row"]], found.metadata["bins"].ravel()
    level = [np.interp(each, edges, row) for each, row in zip(z, found.cdf(edges), strict=True)]
    # Three standard errors, with 1500 redshifts to calibrate it.
    assert_allclose(np.histogram(level, 4, (0, 1))[0] / len(z), 0.25, atol=0.04)


def test_a_further_catalogue_gets_the_same(survey, results, found, tmp_path):
    table = {name.replace("flux", "f"): values[4:] for name, values in survey.wide.items()}
    settings = {"flux": "f_{band}", "flux_err": "f_err_{band}"}
    count = phenoz.export_pz(results, tmp_path / "more.hdf5", catalog=table, settings=settings)
    assert count == ROWS - 4
    more = qp.read(str(tmp_path / "more.hdf5"))
    assert_array_equal(more.objdata["pdfs"], found.objdata["pdfs"][3:])


def test_what_cannot_be_written_is_refused(survey, results, tmp_path):
    with pytest.raises(InputError, match=r"must end in \.hdf5"):
        phenoz.export_pz(results, tmp_path / "pz.fits")
    with pytest.raises(InputError, match="photo_z: true"):
        phenoz.export_pz(phenoz.run(survey.write(tmp_path, **SMALL)), tmp_path / "pz.hdf5")
