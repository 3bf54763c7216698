"""Whole runs from spectra in the survey's bands, with photo-z, bins by galaxy and gold weights."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from surveys import WIDE_BANDS, Survey, galaxies, observe, rows_of

import phenoz
from phenoz.calibration import GalaxyBins, TrainedModel, learn_redshifts

FLUXES = {"bands": list(WIDE_BANDS), "flux": "flux_{band}", "flux_err": "flux_err_{band}"}
EDGES = [0, 0.5, 0.8, 4]
BY_GALAXY = {"edges": EDGES, "by": "galaxy"}


def sample(seed, count, noise=8):
    rng = np.random.default_rng(seed)
    z, flux = galaxies(rng, count)
    return {"z": z, "zp": z + rng.normal(0, 0.08, count), **observe(rng, flux, WIDE_BANDS, noise)}


WIDE = sample(0, 8000)


def bright(count=8000, seed=1):
    spectra = sample(seed, count)
    chance = (spectra["flux_i"] / 900).clip(0.1, 1)
    return rows_of(spectra, np.random.default_rng(seed).random(count) < chance)


def colour(columns):
    return -2.5 * np.log10(columns["flux_r"].clip(1) / columns["flux_i"].clip(1))


def run(spectra, wide=WIDE, keys=None, **changes):
    config = {
        "output": None,
        "modes": False,
        "report": False,
        "wide": {"table": wide, "weight": "w" if "w" in wide else None, **FLUXES},
        "spectra": {"table": spectra, "redshift": "z", "area_deg2": np.inf, **(keys or {})},
        "uncertainty": {"realizations": 400, "points": 10, "retrained_maps": 0},
        "som": {"wide": {"shape": [6, 6]}},
    }
    return phenoz.run(config | changes)


def true_moments(results, wide=WIDE):
    rows = results.assignments().to_pydict()
    z, weight = wide["z"][rows["row"]], np.array(rows["weight"])
    count, first, second = (np.bincount(rows["bin"], weight * z**n)[1:] for n in range(3))
    return first / count, np.sqrt(second / count - (first / count) ** 2)


def pulls(results, wide=WIDE):
    return (results.nz.mean - true_moments(results, wide)[0]) / results.ensemble.summary_err[0]


def deviations(results):
    return np.sqrt(results.nz.mass @ results.nz.z_mid**2 - results.nz.mean**2)


@pytest.mark.parametrize("rule", [{"count": 3}, BY_GALAXY, {"column": "zp", "edges": EDGES}])
def test_bright_spectra_calibrate_source_bins(rule):
    spectra = bright()
    results = run(spectra, tomography=rule, sample="source")
    assert spectra["z"].mean() < WIDE["z"].mean() - 0.05
    assert np.abs(pulls(results)).max() < 3 and results.ensemble.summary_err[0].max() < 0.02
    assert results.summary["sample"] == "source" and results.summary["verdict"]["usable"]
    assert results.summary["rows"]["spectra"]["read"] == len(spectra["z"])
    assert results.summary["redshifts"]["unknown"] == 0


def test_spectra_with_deeper_photometry_are_given_the_surveys_noise():
    wide = sample(0, 8000, noise=25)
    results = run(sample(2, 4000, noise=1), wide, tomography=BY_GALAXY)
    assert_allclose(deviations(results), true_moments(results, wide)[1], rtol=0.12)
    assert np.abs(pulls(results, wide)).max() < 3


def without_bands(columns, bands, share):
    gone = np.random.default_rng(len(columns["z"])).random(len(columns["z"])) < share
    return columns | {f"flux_{b}": np.where(gone, np.nan, columns[f"flux_{b}"]) for b in bands}


@pytest.mark.parametrize(("in_wide", "in_spectra"), [(0.4, 0), (0, 0.4), (0.4, 0.4)])
def test_the_spectra_lack_bands_as_often_as_the_survey(in_wide, in_spectra):
    wide, spectra = (
        without_bands(WIDE, "gr", in_wide),
        without_bands(sample(8, 3000), "gr", in_spectra),
    )
    results = run(spectra, wide, tomography=BY_GALAXY)
    assert np.abs(pulls(results)).max() < 3
    dropped = results.summary["rows"]["spectra"]["dropped"].get("lacks_a_wide_band", 0)
    assert dropped / 3000 == pytest.approx(max(in_spectra - in_wide, 0), abs=0.03)


def test_regions_of_another_depth_are_reported_and_usable():
    parts = sample(0, 15_000, noise=4), sample(1, 15_000, noise=60)
    wide = {name: np.concatenate([each[name] for each in parts]) for name in WIDE}
    config = {"output": None, "uncertainty": {"realizations": 0}, "tomography": {"count": 1}}
    config["wide"] = {"table": wide, "regions": ["flux_err_i"], **FLUXES}
    config["spectra"] = {"table": sample(2, 1000), "redshift": "z", "area_deg2": np.inf}
    (check,) = (c for c in phenoz.run(config).summary["checks"] if c["name"] == "regions")
    assert check["passed"] and "Another depth alone" in check["message"]


def test_a_spectrum_that_is_listed_again_counts_once():
    spectra = rows_of(sample(9, 600), np.arange(1800) % 600)
    rows = run(spectra, uncertainty={"realizations": 0}).summary["rows"]["spectra"]
    assert rows["used"] == 600 and rows["dropped"] == {"repeated": 1200}


def test_undetected_galaxies_are_not_taken_for_one_galaxy():
    spectra = sample(9, 600)
    for band in WIDE_BANDS:
        spectra[f"flux_{band}"][:20] = 0
    rows = run(spectra, uncertainty={"realizations": 0}).summary["rows"]["spectra"]
    assert rows["used"] == 600


def test_spectra_that_a_cut_removes_are_not_blamed_on_their_photometry_alone():
    spectra = sample(9, 600) | {"flag": np.arange(600) % 6}
    summary = run(spectra, keys={"select": "flag > 0"}, uncertainty={"realizations": 0}).summary
    assert summary["redshift_catalogs"][0]["rows"]["dropped"] == {
        "not_selected_or_no_photometry": 100
    }


def test_edges_that_leave_out_the_tail_do_not_make_it_missing():
    def in_magnitudes(columns):
        return {"table": columns, **FLUXES, "zero_point": 28.5}

    keys = {"tomography": {"column": "zp", "edges": [0.1, 0.6, 1.1]}, "sample": "source"}
    spectra = in_magnitudes(sample(10, 6000)) | {"redshift": "z", "area_deg2": np.inf}
    config = {"output": None, "modes": False, "wide": in_magnitudes(WIDE), **keys}
    config["uncertainty"] = {"realizations": 200, "points": 10, "retrained_maps": 0}
    whole, cut = (
        phenoz.run(config | {"spectra": spectra | {"select": select}}).ensemble.summary_err[0]
        for select in (None, "z < 1.4")
    )
    assert whole.max() < 0.01 < cut.max()


@pytest.mark.parametrize("source", ["deeper photometry", "the redshift"])
def test_a_column_that_knew_more_for_the_spectra_fails(source):
    wide, spectra = sample(0, 8000, noise=30), sample(11, 3000, noise=1)
    wide["zp"] = colour(wide)
    spectra["zp"] = colour(spectra) if source == "deeper photometry" else spectra["z"]
    rule = {"column": "zp", "edges": [0.05, 0.45, 0.7, 3]}
    summary = run(spectra, wide, tomography=rule, uncertainty={"realizations": 0}).summary
    assert "unlike_column" in [check["name"] for check in summary["checks"] if not check["passed"]]


def test_weight_fainter_than_every_spectrum_is_counted():
    spectra, limit = sample(3, 6000), np.quantile(WIDE["flux_i"], 0.6)
    results = run(rows_of(spectra, spectra["flux_i"] > limit), tomography={"count": 1})
    assert results.summary["bins"][0]["uncalibrated_fraction"] == pytest.approx(0.6, abs=0.06)
    assert not results.summary["verdict"]["usable"]


def test_the_wide_weights_count_where_the_spectra_have_none():
    wide = WIDE | {"w": (WIDE["flux_i"] / 200).clip(0.1, 5)}
    weighted = run(sample(4, 2000), wide, {"weight": None}, tomography={"count": 1})
    assert weighted.nz.mean[0] < WIDE["z"].mean() - 0.04
    assert abs(pulls(weighted, wide)[0]) < 3


@pytest.mark.parametrize(
    ("change", "keys", "cause"),
    [
        (lambda s: {k: v for k, v in s.items() if k[-2:] != "_z"}, {}, "need every band of wide"),
        (lambda s: s, {"bands": ["g", "r", "i"]}, "must be the wide sample's"),
        (lambda s: s | {"flux_g": s["flux_g"] * 30}, {}, "hardly overlap .* bluer in g - r"),
        (lambda s: s | {k: 1e3 * s[k] for k in s if "flux" in k}, {}, "in magnitude.* brighter"),
        (lambda s: s | {"flux_g": s["flux_z"], "flux_z": s["flux_g"]}, {}, "swapped"),
        (lambda s: s | {"z": s["z"][::-1].copy()}, {}, "spectra.redshift: .* unrelated"),
        (lambda s: rows_of(s, slice(12)), {}, "takes at least 20"),
    ],
)
def test_spectra_that_cannot_serve_are_refused_with_the_cause(change, keys, cause):
    with pytest.raises(phenoz.InputError, match=cause):
        run(change(sample(5, 1000)), keys=keys)


def test_each_galaxy_gets_a_calibrated_photo_z_and_its_most_probable_bin():
    results = run(sample(6, 2500), tomography=BY_GALAXY, uncertainty={"realizations": 0})
    rows = {name: np.array(values) for name, values in results.assignments().to_pydict().items()}
    z = WIDE["z"][rows["row"]]
    assert np.mean((rows["z_low"] < z) & (z < rows["z_high"])) == pytest.approx(0.683, abs=0.035)
    assert np.mean(np.searchsorted(EDGES, z) == rows["bin"]) > 0.85
    scatter = 1.4826 * np.median(np.abs(rows["z_photo"] - z) / (1 + z))
    assert results.summary["photo_z"]["spectra"]["nmad"] == pytest.approx(scatter, rel=0.12)


def test_only_bins_that_are_out_of_fold_are_as_far_apart_as_they_seem():
    def photometry(columns):
        return np.column_stack([columns[f"flux_{band}"] for band in WIDE_BANDS])

    def gap(pdfs, z):
        high = GalaxyBins(np.array([0, 0.65, 9])).assign(pdfs) == 1
        return z[high].mean() - z[~high].mean()

    wide, excess = sample(0, 2000, noise=80), []
    for spectra in (sample(seed, 80, noise=80) for seed in range(10, 90)):
        flux, z = photometry(spectra), spectra["z"]
        trained = learn_redshifts(flux, z, np.full(4, 80.0), 2)
        found = trained.photo_z(flux, np.arange(80)), trained.model.photo_z(flux)
        true = gap(trained.model.photo_z(photometry(wide)), wide["z"])
        excess.append([gap(pdfs, z) - true for pdfs in found])
    out_of_fold, in_sample = np.mean(excess, axis=0) / np.std(excess, axis=0) * np.sqrt(80)
    assert abs(out_of_fold) < 3 and in_sample > 4


def test_a_run_bins_its_spectra_out_of_fold(monkeypatch):
    wide, spectra = sample(0, 3000, noise=80), sample(1, 300, noise=80)
    options = {"tomography": {"count": 2, "by": "galaxy"}, "uncertainty": {"realizations": 0}}
    folded = run(spectra, wide, **options)
    monkeypatch.setattr(TrainedModel, "photo_z", lambda self, flux, _: self.model.photo_z(flux))
    assert np.ptp(run(spectra, wide, **options).nz.mean) > np.ptp(folded.nz.mean) + 0.005


@pytest.mark.parametrize("rule", [{"count": 2}, {"count": 2, "by": "galaxy"}])
def test_gold_weights_remove_a_colour_without_spectra(rule):
    wide, spectra = sample(0, 6000, noise=2), sample(7, 2000, noise=2)
    limit = np.quantile(colour(wide), 0.8)
    results = run(rows_of(spectra, colour(spectra) < limit), wide, tomography=rule, gold=True)
    rows = results.assignments()
    gold, red = rows["gold"].to_numpy(), colour(wide)[rows["row"].to_numpy()] > limit
    assert gold[red].mean() < 0.2 and gold[~red].mean() > 0.85
    assert_array_equal(rows["weight"].to_numpy(), gold)
    assert np.abs(pulls(results, wide)).max() < 3


def test_chunks_workers_and_assign_agree(tmp_path):
    pq.write_table(pa.table(WIDE), path := tmp_path / "wide.parquet")
    options = {"tomography": BY_GALAXY, "gold": True, "uncertainty": {"realizations": 0}}
    whole = run(bright(3000), output=str(tmp_path / "out"), compute={"workers": 1}, **options)
    parts = run(bright(3000), compute={"workers": 2, "chunk_rows": 777}, **options)
    assert whole.assignments().equals(parts.assignments())
    assert_array_equal(whole.nz.mass, parts.nz.mass)
    phenoz.assign(tmp_path / "out", path, output=tmp_path / "again")
    assert pq.read_table(tmp_path / "again/assignments").equals(whole.assignments())


@pytest.mark.parametrize("rule", [{"count": 3}, BY_GALAXY])
def test_a_run_takes_anothers_bins(tmp_path, rule):
    spectra, taken = bright(4000), {"from_run": str(tmp_path / "first")}
    fine = {"tomography": rule, "som": {"wide": {"shape": [12, 12]}}}
    first = run(spectra, output=taken["from_run"], **fine)
    assert_allclose(run(spectra, tomography=taken).nz.mass, first.nz.mass, atol=1e-9)
    half = rows_of(spectra, slice(None, None, 2))
    assert not run(half, **fine).assignments()["bin"].equals(first.assignments()["bin"])
    second = run(half, tomography=taken)
    assert second.assignments().equals(first.assignments())
    assert np.abs(pulls(second)).max() < 3
    with pytest.raises(phenoz.InputError, match=r"tomography.count: from_run takes"):
        run(half, tomography=taken | {"count": 5})


def test_a_deep_field_gives_bins_by_galaxy_and_a_gold_sample(tmp_path):
    survey = Survey()
    survey.deep["z"] = np.where(np.arange(3000) % 2, survey.deep["z"], np.nan)
    results = phenoz.run(survey.write(tmp_path, tomography=BY_GALAXY, gold=True, report=True))
    assert np.abs(pulls(results, {"z": survey.wide["z_true"]})).max() < 3
    assert min(results.summary["gold"]["mean"]) > 0.85 and results.summary["sample"] == "source"
    assert "weighted like the survey" in (results.folder / "report.html").read_text("utf-8")


def test_synthesized_injections_take_a_column_from_the_deep_file(tmp_path):
    survey = Survey()
    survey.deep["zp"] = survey.deep["z"] + np.random.default_rng(0).normal(0, 0.08, 3000)
    rule = {"column": "zp", "edges": EDGES}
    config = survey.write(tmp_path, tomography=rule, sample="source")
    results = phenoz.run(config | {"injections": "synthesize"})
    assert np.abs(pulls(results, {"z": survey.wide["z_true"]})).max() < 3
    del survey.deep["zp"]
    with pytest.raises(phenoz.InputError, match=r'tomography.column: .*"zp"'):
        phenoz.run(survey.write(tmp_path, tomography=rule) | {"injections": "synthesize"})
