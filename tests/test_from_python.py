"""The method from a notebook: functions on arrays, and runs on tables in memory."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from array_runs import calibrated_pair
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal
from small_runs import later_stages
from surveys import DEEP_BANDS, WIDE_BANDS, Survey, configuration

import phenoz
from phenoz import calibration as cal
from phenoz.clustering import CombineOptions, CrossCorrelation, combine, kernels
from phenoz.cosmology.sensitivity import survey_sensitivity
from phenoz.mock import photometry
from phenoz.modes import compress_ensemble
from phenoz.uncertainty import ErrorSource, draw_ensemble, ensemble, error_model, measure_offsets

CATALOGS = ("wide", "deep", "injections")


def test_from_arrays_to_nz_with_errors():
    survey = Survey(n_wide=20_000)
    flux, flux_err = photometry(survey.wide, WIDE_BANDS)
    z = np.where(np.arange(3000) % 2, survey.deep["z"], np.nan)
    galaxy = survey.injections["deep_id"] // 7

    deep = cal.DeepGalaxies.from_arrays(*photometry(survey.deep, DEEP_BANDS), z, bands=DEEP_BANDS)
    wide_map = cal.train_wide_map(flux, flux_err, cal.wide_map_shape(len(flux), len(galaxy)))
    cell = wide_map.assign(*photometry(survey.injections, WIDE_BANDS))
    injections = cal.Injections(galaxy, cell, weight=np.full(len(galaxy), 1 / 3))
    maps = cal.pair_maps(deep, cal.train_deep_map(deep), injections, wide_map)
    wide = wide_map.count(flux, flux_err)
    pair = cal.calibrate_pair(maps, wide, cal.EqualCounts(3, wide.count))
    errors = draw_ensemble(error_model([pair], area_deg2=np.inf), 1000)

    own_bin = pair.calibration.cell_bin[wide_map.assign(flux, flux_err)]
    truth = np.bincount(own_bin, survey.wide["z_true"]) / np.bincount(own_bin)
    error = errors.ensemble.summary_err[0]
    assert np.all(np.abs(pair.nz.mean - truth) < 3 * error)
    assert np.all(error < pair.nz.sigma68 / np.sqrt(1500 / 3) * 2)  # Each bin has 500 redshifts.


def test_the_functions_give_what_a_run_gives(tmp_path):
    survey = Survey()
    survey.deep["z"][::3] = np.nan
    results = phenoz.run(survey.write(tmp_path, tomography={"count": 2}))
    pair = calibrated_pair(survey)
    wide = photometry(survey.wide, WIDE_BANDS)[0], np.ones(6000)
    injected = photometry(survey.injections, WIDE_BANDS)
    with ThreadPoolExecutor(2) as pool:
        shared = {"area_deg2": np.inf, "map": pool.map}
        offsets = measure_offsets([pair], [wide], [injected], **shared)
        model = error_model([pair], colour_offsets=offsets, retrained_maps=1, **shared)
        errors = draw_ensemble(model, 300, map=pool.map)
    assert_allclose(model.estimate.mass, results.nz.mass, atol=1e-9)
    assert_allclose(pair.nz.mean, results.nz.mean, atol=1e-12)
    assert_allclose(errors.ensemble.summary_err, results.ensemble.summary_err, rtol=1e-4)
    assert_allclose(
        model.draws([7]),
        phenoz.realizations(survey.write(tmp_path, tomography={"count": 2}), [7]),
        atol=1e-6,
    )


def test_smoothing_keeps_every_mean_needs_no_draws_and_can_be_turned_off(tmp_path):
    survey = Survey(n_wide=3000, n_deep=1500)

    def run(**changes):
        config = survey.write(tmp_path, tomography={"count": 2}, deep={"area_deg2": 2}, **changes)
        return phenoz.Results.in_memory(phenoz.run(config).folder), config

    (smooth, config), (plain, _) = run(), run(calibration={"smoothing": False})
    assert_allclose(plain.nz.mass, phenoz.calibrated_pairs(config)[0].nz.mass, atol=1e-12)
    assert_array_equal(run(uncertainty={"realizations": 0})[0].nz.mass, smooth.nz.mass)
    assert np.sum(np.diff(smooth.nz.mass) ** 2) < 0.2 * np.sum(np.diff(plain.nz.mass) ** 2)
    assert_allclose(smooth.nz.sigma68, plain.nz.sigma68, rtol=1e-3)
    assert_allclose(*(each.ensemble.draws @ plain.nz.z_mid for each in (smooth, plain)), atol=1e-6)
    assert_allclose(smooth.ensemble.summary_err, plain.ensemble.summary_err, rtol=0.1)

    des, config = run(calibration={"estimator": "des"}, uncertainty={"realizations": 0})
    assert_allclose(des.nz.mass, phenoz.calibrated_pairs(config)[0].nz.mass, atol=1e-12)


def test_clustering_and_modes_take_the_ensemble():
    survey = Survey()
    pair = calibrated_pair(survey)
    model = error_model([pair], area_deg2=0.5)
    errors = draw_ensemble(model, 1000, for_clustering=True)
    cell = pair.wide_map.assign(*photometry(survey.wide, WIDE_BANDS))
    by_bin = [survey.wide["z_true"][pair.calibration.cell_bin[cell] == n] for n in (0, 1)]
    edges, low = np.linspace(0, 4, 81), np.linspace(0.1, 1.55, 30)
    ones = np.ones(len(low))
    data = CrossCorrelation(
        "toy", low, low + 0.05, np.zeros((2, 30)), 1e-6 * np.eye(60), ones, 0 * ones
    )
    truth = np.array([np.histogram(z, edges)[0] / len(z) for z in by_bin])
    data = replace(data, w=truth @ kernels(edges, data).clustering)

    options = CombineOptions(
        joint=True, systematics=[1.0], magnification=[(0, 0.01)] * 2, effective_samples=300
    )
    after = combine(model.estimate, errors, [data], options).ensemble
    assert np.all(after.summary_err[0] < errors.ensemble.summary_err[0])
    pulls = (after.summary_mean[0] - [z.mean() for z in by_bin]) / after.summary_err[0]
    assert np.all(np.abs(pulls) < 3)

    shear = survey_sensitivity(pair.nz, is_lens=False)
    modes = compress_ensemble(errors.ensemble, shear.jacobian, joint=True).modes
    kept = (modes.decode(modes.amplitudes) @ pair.nz.z_mid).std(axis=0)
    assert kept[1] == pytest.approx(errors.ensemble.summary_err[0, 1], rel=0.2)
    with pytest.raises(phenoz.InputError, match="for_clustering"):
        combine(model.estimate, replace(errors, prior_draws=None), [data], options)


def test_another_estimator_gives_the_estimate_and_its_errors():
    @dataclass(frozen=True)
    class Unconditioned:
        """Campos et al. 2024, Eq 11, through the interface alone."""

        drops_uncalibrated, unseen_galaxies = True, 0

        def share_out(self, sample, bin_weight, cell_bin):
            per_galaxy = sample.wide_shares @ bin_weight
            known = sample.galaxy_weight * sample.has_redshift
            share = known / (sample.members @ known)[sample.deep_cell]
            own_cell = [sample.members @ sample.in_cell > 0] * bin_weight.shape[1]
            shares = np.tile(share[:, None], bin_weight.shape[1])
            return cal.Sharing(
                bin_weight, per_galaxy, own_cell, sample.members @ per_galaxy, shares
            )

        def galaxy_weights(self, sample, wide_weight, binning, cell_bin, seed):
            bin_weight = wide_weight[:, None] * (cell_bin[:, None] == np.arange(binning.n_bins))
            return self.share_out(sample, bin_weight, cell_bin).galaxy_weight(sample)

    maps = calibrated_pair(Survey())
    binning, equation_11 = cal.EqualCounts(2, maps.wide.count), replace(cal.DES, conditioning=False)
    ours, theirs = (
        cal.calibrate_pair(maps, maps.wide, binning, estimator=each)
        for each in (equation_11, Unconditioned())
    )
    assert_allclose(theirs.nz.mass, ours.nz.mass, atol=1e-12)
    budgets = [draw_ensemble(error_model([p], area_deg2=1.0), 20).budget for p in (ours, theirs)]
    assert_allclose(budgets[1]["shot_noise"], budgets[0]["shot_noise"], rtol=1e-6)


def test_a_term_cannot_be_left_out_of_the_budget(monkeypatch):
    pair, terms = calibrated_pair(Survey()), ensemble.covariance_terms
    budget = draw_ensemble(error_model([pair], area_deg2=1.0), 20).budget
    assert list(budget) == [*ErrorSource, "cross_term"]

    def with_one_more(*args, **kwargs):
        known = terms(*args, **kwargs)
        return known | {"blending": known[ErrorSource.SHOT_NOISE]}

    monkeypatch.setattr(ensemble, "covariance_terms", with_one_more)
    with pytest.raises(LookupError, match="blending"):
        draw_ensemble(error_model([pair], area_deg2=1.0), 20)


def test_bad_arrays_are_refused_by_name():
    deep_galaxies = partial(cal.DeepGalaxies.from_arrays, bands=DEEP_BANDS)
    survey = Survey()
    pair, (flux, flux_err) = calibrated_pair(survey), photometry(survey.deep, DEEP_BANDS)
    z, links = survey.deep["z"], pair.sample.injections
    blank = np.where(np.arange(3000)[:, None] == 5, np.nan, flux)

    wide = photometry(survey.wide, WIDE_BANDS)
    counted_elsewhere = cal.train_wide_map(*wide, pair.wide_map.som.shape, seed=2).count(*wide)

    def with_links(**changes):
        return cal.pair_maps(pair.deep, pair.deep_map, replace(links, **changes), pair.wide_map)

    for key, call in [
        ("z", lambda: deep_galaxies(flux, flux_err, z[1:])),
        ("z", lambda: deep_galaxies(flux, flux_err, z + 99)),
        ("flux", lambda: deep_galaxies(blank, flux_err, z)),
        ("field", lambda: deep_galaxies(flux, flux_err, z, field=z.astype(str))),
        ("flux", lambda: cal.train_wide_map(flux.T, flux_err.T, (4, 4))),
        ("which", lambda: pair.deep.take(np.array([5, 2]))),
        ("wide", lambda: cal.calibrate_pair(pair, counted_elsewhere, cal.OneBin())),
        ("weight", lambda: pair.wide_map.count(flux[:, :4], flux_err[:, :4], np.nan * z)),
        ("injections.galaxy", lambda: with_links(galaxy=7 * links.galaxy)),
        ("injections.wide_cell", lambda: with_links(wide_cell=links.wide_cell - 1)),
        ("injections", lambda: with_links(weight=np.nan * links.weight)),
        ("area_deg2", lambda: error_model([pair], area_deg2=0)),
        ("learnt", lambda: cal.Postprocessing(sawtooth=True, learnt=True)),
        ("method", lambda: error_model([pair], area_deg2=1, method="bootstrap")),
    ]:
        with pytest.raises(phenoz.InputError) as caught:
            call()
        assert caught.value.key == key


def in_memory(section, table):
    return {key: value for key, value in section.items() if key != "path"} | {"table": table}


@pytest.mark.parametrize(
    "kind", [pd.DataFrame, pl.DataFrame, Table, pa.table, dict, lambda c: Table(c).as_array()]
)
def test_tables_give_the_nz_of_their_files_and_leave_nothing(tmp_path, monkeypatch, kind):
    survey = Survey(n_wide=2000, n_deep=800)
    config = survey.write(tmp_path, tomography={"count": 2})
    on_disk = phenoz.run(config)
    (empty := tmp_path / "empty").mkdir()
    monkeypatch.chdir(empty)
    monkeypatch.setattr(tempfile, "tempdir", str(empty))
    tables = {name: in_memory(config[name], kind(getattr(survey, name))) for name in CATALOGS}
    results = phenoz.run(config | tables | {"output": None})
    assert results.folder is None and not any(empty.iterdir())
    assert results.summary["bins"] == on_disk.summary["bins"]
    assert_array_equal(results.nz.mass, on_disk.nz.mass)
    assert_array_equal(results.ensemble.draws, on_disk.ensemble.draws)
    assert results.assignments().equals(on_disk.assignments())


def test_redshift_lists_maps_and_further_catalogues_may_be_in_memory(tmp_path):
    survey = Survey(n_wide=2000, n_deep=800)
    spectra = {"id": survey.deep["id"][::2], "z": survey.deep["z"][::2]}
    pq.write_table(pa.table(spectra), tmp_path / "spectra.parquet")
    listed = {"redshift": "z", "id": "id", "kind": "spectroscopic"}
    later = later_stages(tmp_path, np.split(np.sort(survey.wide["z_true"]), 2), noise=0.1)
    deep = {"redshift": [listed | {"path": tmp_path / "spectra.parquet"}]}
    on_disk = phenoz.run(survey.write(tmp_path, deep=deep, tomography={"count": 2}, **later))

    deep = {"redshift": [listed | {"table": pd.DataFrame(spectra)}]}
    config = configuration(tmp_path, deep=deep, tomography={"count": 2}, output=None, **later)
    config["som"] = {
        "deep": config["som"]["deep"],
        "weights": {"wide": {"map": on_disk.wide_maps[0]}},
    }
    results = phenoz.run(config)
    assert_array_equal(results.nz.mass, on_disk.nz.mass)
    assert_array_equal(results.modes.decoder, on_disk.modes.decoder)

    phenoz.assign(results, pd.DataFrame(survey.wide), output=tmp_path / "more")
    assert pq.read_table(tmp_path / "more/assignments").equals(on_disk.assignments())


def test_a_changed_table_is_not_served_from_the_store(tmp_path):
    survey = Survey(n_wide=2000, n_deep=800)
    config = survey.write(tmp_path, uncertainty={"realizations": 0})
    config["deep"] = in_memory(config["deep"], survey.deep)
    before = phenoz.run(config).nz.mean
    survey.deep["z"] += 0.5  # In place, as in a notebook.
    assert_allclose(phenoz.run(config).nz.mean, before + 0.5, atol=1e-6)
