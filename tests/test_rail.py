"""The RAIL stages, run by RAIL."""

import os
import pickle
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from surveys import DEEP_BANDS, WIDE_BANDS, Survey

from phenoz import InputError

pytest.importorskip("rail.core")

import qp
import rail.phenoz
import rail.stages
import tables_io
from rail.core.data import ModelHandle, TableHandle
from rail.phenoz import (
    PhenozClassifier,
    PhenozEstimator,
    PhenozInformer,
    PhenozMaskedSummarizer,
    PhenozPzInformer,
    PhenozSummarizer,
)

PAGE = (Path(__file__).parents[1] / "docs/other-codes.md").read_text("utf-8")
MANUAL = PAGE.split("\n## RAIL\n")[1].split("\n## ")[0] + rail.phenoz.__doc__
MEAN_Z_ATOL = 0.03  # About three times the error of a bin's mean in these small surveys.
FEW_DRAWS = {"uncertainty": {"realizations": 100}}


def names(bands, kind):
    return [f"mag_{band}_{kind}" for band in bands], [f"mag_err_{band}_{kind}" for band in bands]


WIDE = dict(zip(("bands", "err_bands"), names(WIDE_BANDS, "lsst"), strict=True))
DEEP = dict(zip(("deep_bands", "deep_err_bands"), names(DEEP_BANDS, "deep"), strict=True))


def magnitudes(columns, bands, kind):
    """In RAIL's convention: 99, and the limit in place of the error, where undetected."""
    found = {}
    for band, mag, mag_err in zip(bands, *names(bands, kind), strict=True):
        flux, flux_err = columns[f"flux_{band}"], columns[f"flux_err_{band}"]
        seen = flux > flux_err
        found[mag] = np.where(seen, 30 - 2.5 * np.log10(np.abs(flux)), 99)
        found[mag_err] = np.where(seen, 1.0857 * flux_err / flux, 30 - 2.5 * np.log10(flux_err))
    return found


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def tables():
    survey = Survey(n_wide=3000, n_deep=2000, repeats=1)
    wide = magnitudes(survey.wide, WIDE_BANDS, "lsst") | {"zp": survey.wide["zp"]}
    wide["mag_g_lsst"][::50] = -99
    spec = magnitudes(survey.injections, WIDE_BANDS, "lsst") | {"zp": survey.injections["zp"]}
    spec |= magnitudes(survey.deep, DEEP_BANDS, "deep") | {"redshift": survey.deep["z"]}
    return wide | {"z_true": survey.wide["z_true"]}, spec


@pytest.fixture(scope="module")
def som(tables):
    return PhenozInformer.make_stage(output_mode="return", **WIDE).inform(tables[1]).data


def summarizer(model, kind=PhenozSummarizer, **options):
    defaults = {"area_deg2": np.inf, "n_samples": 100, "settings": FEW_DRAWS, **WIDE, **DEEP}
    return kind.make_stage(name="nz", model=model, **defaults | options)


@pytest.fixture(scope="module")
def pz_model(tables):
    return PhenozPzInformer.make_stage(output_mode="return", **WIDE).inform(tables[1]).data


def estimated(model, table, **options):
    return PhenozEstimator.make_stage(name="pz", model=model, **WIDE | options).estimate(table).data


def classified(model, table, **options):
    stage = PhenozClassifier.make_stage(name="bins", model=model, **WIDE | options)
    return stage.classify(table).data["tomo_bin_index"]


def means(ensemble):
    edges, density = ensemble.metadata["bins"].ravel(), np.atleast_2d(ensemble.objdata["pdfs"])
    assert_allclose(density @ np.diff(edges), 1, rtol=1e-5)
    return density @ (np.diff(edges**2) / 2)


def test_rail_discovers_the_stages():
    assert "rail.phenoz" in rail.stages.RailEnv.list_rail_packages()
    rail.stages.import_and_attach_all(silent=True)
    assert rail.stages.PhenozInformer is PhenozInformer
    assert rail.stages.PhenozClassifier is PhenozClassifier


def test_files_in_rails_layout_give_the_true_mean(tables):
    handles = []
    for name, table in zip(("wide", "spec"), tables, strict=True):
        tables_io.write({"photometry": table}, f"{name}.hdf5")
        handles.append(TableHandle("data", path=f"{name}.hdf5"))  # One tag must not merge them.
    model = PhenozInformer.make_stage(name="inform", **WIDE).inform(handles[1])
    assert zipfile.is_zipfile(model.path)
    stage = summarizer(model.path, n_tomo_bins=3)
    draws, estimate = qp.read(stage.summarize(*handles).path), qp.read("single_NZ_nz.hdf5")

    counts = estimate.ancil["n_objects"]
    assert counts.sum() == 3000
    mean = np.average(means(estimate), weights=counts)
    assert mean == pytest.approx(tables[0]["z_true"].mean(), abs=MEAN_Z_ATOL / 2)
    assert_array_equal(draws.ancil["bin_idx"], np.repeat([0, 1, 2], 100))
    assert_array_equal(draws.ancil["i_realization"], np.tile(np.arange(100), 3))
    drawn = means(draws).reshape(3, 100)
    assert np.all(np.abs(drawn.mean(axis=1) - means(estimate)) < drawn.std(axis=1))


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({"selected_bin": 1, "n_tomo_bins": 2}, {1: [1], 2: [2]}),
        ({"selected_bin": -2}, {-2: [0, 1, 2]}),
        pytest.param({}, {-1: [-1, 0, 1, 2]}, marks=pytest.mark.slow),
    ],
)
def test_a_classifiers_bins_get_their_true_means(tables, som, options, wanted):
    wide, spec = (np.digitize(table["zp"], [0.35, 0.6, 0.9]) - 1 for table in tables)
    stage = summarizer(som, PhenozMaskedSummarizer, output_mode="return", **options)
    bins = {
        "tomography_bins": {"tomo_bin_index": np.where(wide < 0, -99, wide)},
        "spec_tomography_bins": {"class_id": spec + 1},
    }
    estimate = stage.summarize(*tables, **bins)["single_NZ"].data
    truth = [tables[0]["z_true"][np.isin(wide, members)] for members in wanted.values()]
    assert_array_equal(estimate.ancil["bin_idx"], list(wanted))
    assert_array_equal(estimate.ancil["n_objects"], [len(z) for z in truth])
    assert_allclose(means(estimate), [z.mean() for z in truth], atol=MEAN_Z_ATOL)


def test_txpipes_tomography_file_serves_a_catalogue_with_an_index(tables, som):
    kept = np.arange(0, 3000, 2)
    wide, spec = (np.digitize(table["zp"], [0.35, 0.6, 0.9]) - 1 for table in tables)
    for name, bins in (("wide", wide), ("spec", spec)):
        groups = {"tomography": {"bin": bins, "class_id": bins}, "counts": {"counts": np.ones(3)}}
        tables_io.write(groups, f"{name}_bins.hdf5")
    tables_io.write({"photometry": tables[0], "index": {"select": kept}}, "wide.hdf5")
    settings = FEW_DRAWS | {"wide": {"index": "index/select"}}
    stage = summarizer(
        som, PhenozMaskedSummarizer, output_mode="return", n_tomo_bins=2, settings=settings
    )
    bins = {"tomography_bins": "wide_bins.hdf5", "spec_tomography_bins": "spec_bins.hdf5"}
    estimate = stage.summarize("wide.hdf5", tables[1], **bins)["single_NZ"].data
    assert_array_equal(estimate.ancil["n_objects"], [np.sum(wide[kept] == n) for n in (0, 1)])


@pytest.mark.parametrize("form", ["astropyTable", "pandasDataFrame", "pyarrowTable"])
def test_any_table_in_memory_gives_the_same_map(tables, som, form):
    stage = PhenozInformer.make_stage(output_mode="return", **WIDE)
    assert_array_equal(stage.inform(tables_io.convert(tables[1], form)).data.weights, som.weights)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"area_deg2": None}, "sample variance needs the area"),
        ({"n_sample": 5}, 'Did you mean "n_samples"'),
        ({"n_samples": 101}, "keeps 100 realizations"),
        ({"settings": {"tomografy": {}}}, 'Did you mean "tomography"'),
        ({key: value[:3] for key, value in WIDE.items()}, "needs the catalogue's bands"),
        ({"kind": PhenozMaskedSummarizer}, "needs its input tomography_bins"),
    ],
)
def test_bad_options_are_refused(tables, som, options, message):
    with pytest.raises(InputError, match=message):
        summarizer(som, **options).summarize(*tables)


def test_an_option_given_too_late_is_refused(tables, som):
    with pytest.raises(InputError, match="Options go to make_stage"):
        summarizer(som).summarize(*tables, n_tomo_bins=3)


def test_bins_of_another_catalogue_are_refused(tables, som):
    bins = {"tomo_bin_index": np.zeros(3000, dtype=int)}
    stage = summarizer(som, PhenozMaskedSummarizer)
    with pytest.raises(InputError, match=r"spec_tomography_bins: .*3,000 rows"):
        stage.summarize(*tables, tomography_bins=bins, spec_tomography_bins=bins)


def test_the_estimators_file_holds_the_truth_as_often_as_it_says(tables):
    tables_io.write({"photometry": tables[0] | {"redshift": tables[0]["z_true"]}}, "wide.hdf5")
    model = PhenozPzInformer.make_stage(name="inform", **WIDE).inform(tables[1])
    with np.load(model.path, allow_pickle=False) as arrays:
        assert all(arrays[name].dtype != object for name in arrays)
    estimated(model.path, "wide.hdf5", chunk_size=700)
    found = qp.read("output_pz.hdf5")
    z, ancil = found.ancil["redshift"], found.ancil
    assert_array_equal(z, tables[0]["z_true"])
    # With 3000 galaxies and 2000 redshifts, 0.04 is three standard errors.
    assert np.mean((ancil["z_low"] < z) & (z < ancil["z_high"])) == pytest.approx(0.683, abs=0.04)
    assert np.mean(np.abs(ancil["zmedian"] - z)) < 0.5 * np.mean(np.abs(z - np.median(z)))
    assert_allclose(found[:200].ppf(0.5).ravel(), ancil["zmedian"][:200], atol=0.01)
    at_once = estimated(model.data, tables[0], output_mode="return")
    assert_allclose(at_once.objdata["pdfs"], found.objdata["pdfs"], atol=1e-4)


def test_a_training_galaxy_is_not_told_its_own_redshift(tables):
    """With shuffled redshifts, only a memory of a galaxy's own could correlate with it."""
    table = {name: column[:400] for name, column in tables[1].items()}
    table["redshift"] = z = np.random.default_rng(0).permutation(table["redshift"])
    model = PhenozPzInformer.make_stage(output_mode="return", **WIDE).inform(table).data
    nudged = table | {"mag_r_lsst": table["mag_r_lsst"] + 1e-4}
    known, unknown = (estimated(model, each).ancil["zmedian"] for each in (table, nudged))
    assert np.corrcoef(known, z)[0, 1] < 0.05 < np.corrcoef(unknown, z)[0, 1]


def test_every_row_gets_an_answer(tables, pz_model):
    table = {name: column[:11].copy() for name, column in tables[0].items()}
    for band in WIDE["bands"]:
        table[band][4] = np.nan
    found, usable = estimated(pz_model, table, chunk_size=5), np.arange(11) != 4
    assert_array_equal(found.ancil["usable"], usable)
    assert found.ancil["zmedian"][4] == pytest.approx(np.median(tables[1]["redshift"]), abs=0.01)
    for rule in ({"n_tomo_bins": 2}, {"zbin_edges": [0, 0.6, 3]}):
        assert_array_equal(classified(pz_model, table, **rule) != -99, usable)


def test_nan_can_mark_a_non_detection(tables, pz_model):
    table = {name: column[:50].copy() for name, column in tables[0].items()}
    table["mag_g_lsst"][1:25], table["mag_err_g_lsst"][1:25] = 99, 27
    marked = table | {
        "mag_g_lsst": np.where(table["mag_g_lsst"] == 99, np.nan, table["mag_g_lsst"])
    }
    expected = estimated(pz_model, table).ancil["zmedian"]
    assert_array_equal(estimated(pz_model, marked, nondetect_val=np.nan).ancil["zmedian"], expected)


def test_the_classifier_picks_the_bin_that_qp_finds_likeliest(tables, pz_model):
    edges = [0, 0.5, 0.8, 1.2]
    chance = np.diff(estimated(pz_model, tables[0]).cdf(np.array(edges)), append=1)
    index = classified(pz_model, tables[0], zbin_edges=edges, no_assign=3)
    assert np.all(chance[np.arange(3000), index] > chance.max(axis=1) - 0.02)  # Near ties.
    assert np.mean(index == np.digitize(tables[0]["z_true"], edges[1:])) > 0.7


def test_equal_counts_give_the_summarizer_bins_with_their_true_means(tables, som, pz_model):
    tables_io.write({"photometry": tables[0]}, "wide.hdf5")
    wide, spec = (
        classified(pz_model, table, n_tomo_bins=3, counts_from="wide.hdf5") for table in tables
    )
    assert_array_equal(np.bincount(wide), [1000, 1000, 1000])
    nearby = {name: column[wide == 0] for name, column in tables[0].items()}
    assert not classified(pz_model, nearby, n_tomo_bins=3, counts_from="wide.hdf5").any()
    stage = summarizer(som, PhenozMaskedSummarizer, output_mode="return", n_tomo_bins=3)
    found = stage.summarize(
        *tables,
        tomography_bins={"tomo_bin_index": wide},
        spec_tomography_bins={"tomo_bin_index": spec},
    )
    truth = [tables[0]["z_true"][wide == index].mean() for index in range(3)]
    assert_allclose(means(found["single_NZ"].data), truth, atol=MEAN_Z_ATOL)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give either zbin_edges"),
        ({"zbin_edges": [0, 1], "n_tomo_bins": 2}, "give either zbin_edges"),
        ({"zbin_edges": [1, 0.5]}, "increasing"),
        ({"n_tomo_bins": 2} | {key: value[:3] for key, value in WIDE.items()}, "the model needs"),
    ],
)
def test_the_classifier_refuses_bad_options(tables, pz_model, options, message):
    with pytest.raises(InputError, match=message):
        classified(pz_model, tables[0], **options)


def test_a_table_without_redshifts_cannot_inform(tables):
    stage = PhenozPzInformer.make_stage(output_mode="return", **WIDE)
    with pytest.raises(InputError, match="0 usable galaxies have a redshift"):
        stage.inform(tables[1] | {"redshift": np.full(2000, -1.0)})


def test_a_pickled_model_is_never_opened(tables):
    class Marker:
        def __reduce__(self):
            return os.mkdir, ("unpickled",)

    Path("model.pkl").write_bytes(pickle.dumps(Marker()))
    for model in ("model.pkl", ModelHandle("model", path="model.pkl")):
        with pytest.raises(InputError, match="not a map"):
            summarizer(model).summarize(*tables)
        with pytest.raises(InputError, match="that PhenozPzInformer made"):
            estimated(model, tables[0])
        with pytest.raises(InputError, match="that PhenozPzInformer made"):
            classified(model, tables[0], n_tomo_bins=2)
    assert not Path("unpickled").exists()


@pytest.mark.slow
def test_the_interactive_functions_run(tables):
    from rail.interactive.estimation.algos import phenoz as functions

    model = functions.phenoz_informer(training_data=tables[1], **WIDE)["model"]
    found = functions.phenoz_summarizer(
        input_data=tables[0], spec_data=tables[1], model=model, area_deg2=np.inf, **WIDE
    )
    assert found["output"].npdf == 1000
    assert_allclose(means(found["single_NZ"]), tables[0]["z_true"].mean(), atol=MEAN_Z_ATOL)


@pytest.mark.slow
def test_the_interactive_functions_give_pz_and_bins(tables):
    from rail.interactive.estimation.algos import phenoz_pz as functions

    model = functions.phenoz_pz_informer(training_data=tables[1], **WIDE)["model"]
    given = {"input_data": tables[0], "model": model, **WIDE}
    assert functions.phenoz_estimator(**given)["output"].npdf == 3000
    bins = functions.phenoz_classifier(**given, n_tomo_bins=2)["output"]["tomo_bin_index"]
    assert_array_equal(np.bincount(bins), [1500, 1500])


def run_on_dc2(pipeline, data_dir):
    """Run one of the manual's pipelines on two halves of DC2, and return the first's redshifts."""
    table = tables_io.read(str(data_dir / "dc2/test_dc2_training_9816.hdf5"))["photometry"]
    halves = np.array_split(np.random.default_rng(0).permutation(len(table["redshift"])), 2)
    for name, rows in zip(("survey", "training"), halves, strict=True):
        tables_io.write({"photometry": {k: v[rows] for k, v in table.items()}}, f"{name}.hdf5")
    for text, name in re.findall(r"```yaml\n(# (\w+\.yml).*?)```", MANUAL, re.DOTALL):
        Path(name).write_text(text)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["ceci", pipeline], check=True, env=os.environ | {"PATH": path})
    return table["redshift"][halves[0]]


@pytest.mark.slow
def test_the_manuals_photo_z_examples_run_on_dc2(data_dir):
    z = run_on_dc2("photo_z.yml", data_dir)
    index, pz = tables_io.read("bins.hdf5")["tomo_bin_index"], qp.read("pz.hdf5")
    assert np.mean(index == np.digitize(z, [0.42, 0.64, 0.87, 1.2])) > 0.8  # DESC's top tier.
    namespace = {}
    exec(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)[-1], namespace)
    assert_array_equal(namespace["bins"]["tomo_bin_index"], index)
    assert_allclose(namespace["pz"].ancil["zmedian"], pz.ancil["zmedian"], atol=1e-3)


@pytest.mark.slow
def test_the_manuals_examples_run_on_dc2(data_dir):
    z = run_on_dc2("pipeline.yml", data_dir)
    estimate = qp.read("single_NZ.hdf5")
    mean = np.average(means(estimate), weights=estimate.ancil["n_objects"])
    assert mean == pytest.approx(z.mean(), abs=MEAN_Z_ATOL)

    namespace = {}
    exec(re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1], namespace)
    assert_allclose(means(namespace["estimate"]), means(estimate))
