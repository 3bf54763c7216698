"""Faults reported against similar tools, each with the input that showed it."""

import numpy as np
import pytest
from catalog.catalog_files import WRITERS, open_catalog, write
from numpy.testing import assert_allclose, assert_array_equal
from surveys import Survey, assignments, means, rows_of

import phenoz
from phenoz.commands.examples import true_means
from phenoz.som import SOM, SOMF
from phenoz.som.kernels.reference import distances

FLUXES = {"bands": list("ugr"), "flux": "f_{band}", "flux_err": "e_{band}"}
MAGNITUDES = {"bands": list("ugr"), "mag": "f_{band}", "mag_err": "e_{band}"}
#: Cell 0 is where other codes put what they cannot read. Cell 2 is bright in u, and 3 is dark.
MAP = SOM([[900, 90, 9], [9, 90, 900], [800, 1000, 1000], [0.5, 1000, 1100]], shape=(2, 2))
LIKE_CELL_2 = {"f_g": [22.5], "e_g": [0.02], "f_r": [22.5], "e_r": [0.02]}
QUIET = {"report": False}


def cells(galaxies):
    return MAP.assign(galaxies.flux, galaxies.flux_err).tolist()


@pytest.mark.parametrize(
    ("u", "form"),
    [
        *[([marker], "fits") for marker in (99.0, -99.0, np.nan, np.inf, 37.3)],
        *[(np.ma.masked_array([15.0], [True]), form) for form in ("csv", "parquet")],
    ],
    ids=["99", "-99", "nan", "inf", "configured", "empty", "masked"],
)
def test_every_missing_marker_is_understood(tmp_path, u, form):
    path = write(tmp_path, {"f_u": u, "e_u": [0.1]} | LIKE_CELL_2, form)
    galaxies = open_catalog(path, MAGNITUDES, missing=[37.3]).read_all()
    assert np.isnan(galaxies.flux[0, 0])
    assert cells(galaxies) == [2]


def test_saw_nothing_is_not_never_looked(tmp_path):
    (tmp_path / "t").write_text("f_u,e_u,f_g,e_g,f_r,e_r\n0,1,1000,20,1000,20\n,,1000,20,1000,20\n")
    assert cells(open_catalog(tmp_path / "t", FLUXES).read_all()) == [3, 2]


@pytest.mark.parametrize("u", [(-99, 0.1), (99, 99), (22, 0), (22, 1e-30)], ids=str)
def test_errors_that_underflow_give_a_finite_distance_or_a_counted_row(tmp_path, u):
    with_others = [*u, 22.5, 0.02, 22.5, 0.02]
    names = [f"{kind}_{band}" for band in "ugr" for kind in "fe"]
    columns = dict(zip(names, np.float32([with_others, 3 * u]).T, strict=True))
    galaxies = open_catalog(write(tmp_path, columns), MAGNITUDES).read_all()
    assert galaxies.counts.as_dict() == {"read": 2, "used": 1, "dropped": {"no_usable_band": 1}}
    assert np.isfinite(distances(MAP.weights, SOMF(), galaxies.flux[0], galaxies.flux_err[0])).all()
    assert cells(galaxies) == [2]


@pytest.mark.parametrize("form", WRITERS)
def test_the_format_is_not_guessed_from_the_suffix(tmp_path, form):
    cell = np.arange(20) % 4
    flux = MAP.weights[cell] * np.random.default_rng(0).normal(1, 0.002, (20, 3))
    columns = {f"f_{band}": flux[:, index] for index, band in enumerate("ugr")}
    columns |= {f"e_{band}": np.full(20, 5.0) for band in "ugr"}
    galaxies = open_catalog(write(tmp_path, columns, form, "misnamed.fits"), FLUXES).read_all()
    assert_array_equal(galaxies.flux, flux)
    assert cells(galaxies) == cell.tolist()


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    survey, folder = Survey(n_wide=2000, n_deep=1000), tmp_path_factory.mktemp("run")
    return survey, phenoz.run(survey.write(folder, uncertainty={"realizations": 0}, **QUIET))


def assign(results, columns, folder, **compute):
    phenoz.assign(results.folder, write(folder, columns), output=folder / "more", compute=compute)
    return assignments(folder / "more")


@pytest.mark.parametrize("chunk_rows", [1, 3, 1000])
@pytest.mark.parametrize("n_rows", [1, 3])
def test_fewer_rows_than_workers_get_the_same_cells(finished, tmp_path, n_rows, chunk_rows):
    survey, results = finished
    few = rows_of(survey.wide, slice(n_rows))
    assigned = assign(results, few, tmp_path, workers=4, chunk_rows=chunk_rows)
    for name, values in assignments(results.folder).items():
        assert_array_equal(assigned[name], values[:n_rows])


def test_zero_rows_is_a_clear_error(finished, tmp_path):
    with pytest.raises(phenoz.InputError, match="has no rows"):
        assign(finished[1], rows_of(finished[0].wide, slice(0)), tmp_path, workers=4)


def test_sheared_copies_of_unequal_length_get_the_frozen_bins(finished, tmp_path):
    survey, results = finished
    cell_bin = results.wide_cells["bin"].to_numpy()
    for copy, length in enumerate([10, 11, 9, 10, 12]):
        sheared = rows_of(survey.wide, slice(copy, copy + length))
        sheared["flux_i"] = sheared["flux_i"] * (1 + 0.01 * copy)
        flux = np.column_stack([sheared[f"flux_{band}"] for band in "griz"])
        cell = results.wide_maps[0].assign(flux, np.full_like(flux, 8))
        assigned = assign(results, sheared, tmp_path)
        assert_array_equal(assigned["row"], np.arange(length))
        assert_array_equal(assigned["bin"], cell_bin[cell])


def one_wide_cell(z, *, repeats=1):
    """Deep galaxies of these redshifts, which the wide survey cannot tell apart."""
    survey = Survey(n_wide=10_000, n_deep=len(z), repeats=repeats)
    rng = np.random.default_rng(1)
    survey.deep["z"] = z
    for columns in (survey.wide, survey.deep, survey.injections):
        for name in [name for name in columns if name.startswith("flux_err")]:
            columns[name.replace("_err", "")] = rng.normal(500, columns[name])
    return survey


def run_one_bin(survey, folder, deep_cells=1, **changes):
    som = {"deep": {"shape": [1, deep_cells]}, "wide": {"shape": [1, 1]}}
    settings = {"som": som, "tomography": {"count": 1}, "uncertainty": {"realizations": 2000}}
    return phenoz.run(survey.write(folder, **settings, **QUIET, **changes)).summary


def test_uncovered_galaxies_do_not_vanish(tmp_path):
    uncovered = np.arange(400) % 2 == 1
    z = np.random.default_rng(2).normal(0.7, 0.1, 400)
    survey = one_wide_cell(np.where(uncovered, np.nan, z))
    survey.deep["flux_J"][uncovered] *= 4
    summary = run_one_bin(survey, tmp_path, deep_cells=2)

    weights = SOM.load(tmp_path / "out/maps/deep_1.npz").weights
    assert summary["maps"][0]["deep_cells_without_redshifts"] == [weights[:, -1].argmax()]
    assert summary["bins"][0]["uncalibrated_fraction"] == pytest.approx(0.5)
    # Half of the weight could lie anywhere that the known redshifts do: far beyond 0.1 / √200.
    assert summary["bins"][0]["mean_z_err"] > 0.8 * 0.5 * 0.1


def test_weights_are_used_and_named(tmp_path):
    survey = one_wide_cell(np.array([0.2, 1.0]))
    survey.injections["w"] = np.array([3.0, 1.0])
    summary = run_one_bin(survey, tmp_path, injections={"weight": "w"})
    assert summary["bins"][0]["mean_z"] == pytest.approx(0.4)
    assert "w" in summary["weights"]["injections"]


@pytest.mark.parametrize("repeats", [1, 10])
def test_injections_are_not_new_galaxies(tmp_path, repeats):
    z = np.random.default_rng(3).standard_normal(100)
    survey = one_wide_cell(0.7 + 0.1 * (z - z.mean()) / z.std(), repeats=repeats)
    assert_allclose(run_one_bin(survey, tmp_path)["bins"][0]["mean_z_err"], 0.01, rtol=0.1)


def test_the_spread_between_maps_is_available_and_is_mostly_not_error(tmp_path):
    survey = Survey()
    survey.deep["z"][2400:] = np.nan
    settings = {"som": {"wide": {"shape": [5, 5]}}, "uncertainty": {"realizations": 0}} | QUIET
    config = survey.write(tmp_path, **settings)
    runs = [phenoz.run(config | {"seed": n, "output": tmp_path / str(n)}) for n in range(5)]
    compared = np.array([run.nz.mean for run in phenoz.compare([run.folder for run in runs])])
    assert_allclose(compared, [means(run) for run in runs], atol=1e-6)

    # Each map's bins hold other galaxies, whose true means move with the estimates.
    error = compared - [true_means(run, survey.wide["z_true"]) for run in runs]
    assert np.all(compared.std(axis=0) > 0)
    assert error.var(axis=0).sum() < 0.25 * compared.var(axis=0).sum()
