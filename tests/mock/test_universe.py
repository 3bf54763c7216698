from dataclasses import fields, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ks_2samp

from phenoz.errors import InputError
from phenoz.mock import GALAXY, PRESETS, QUASAR, STAR, Effects, Universe, photometry

SOURCE, LENS = "des-y3-source", "des-y6-lens"
#: Giannini et al., Table 1.
LENS_MEANS = [0.3079, 0.4343, 0.6270, 0.7771, 0.8992, 0.9970]
LENS_WIDTHS = [0.0769, 0.0947, 0.0637, 0.0756, 0.0653, 0.0970]


def small(name=SOURCE, effects=None, seed=1, **sizes):
    sizes = {"galaxies": 5000, "deep_galaxies": 20_000, "wide_clustering": False} | sizes
    return Universe(replace(PRESETS[name], **sizes), seed, effects or Effects())


def magnitude(catalog, band):
    return 30 - 2.5 * np.log10(np.maximum(catalog[f"flux_{band}"], 1e-9))


@pytest.mark.parametrize("name", PRESETS)
def test_ideal_injections_are_distributed_as_the_wide_sample(name):
    universe = small(name, Effects.ideal(), galaxies=40_000, deep_galaxies=60_000, injections=1)
    injected = universe.injections | {"z_true": universe.deep["z_true"]}
    detected = injected["detected"]
    assert 0.2 < detected.mean() < 0.9
    for column in universe.wide.keys() - {"id", "ra", "dec", "kind", "e1", "e2"}:
        test = ks_2samp(universe.wide[column], injected[column][detected], nan_policy="omit")
        assert test.pvalue > 1e-4, column
    for catalog in universe.redshifts.values():
        assert_array_equal(catalog["z"], universe.deep["z_true"][catalog["deep_row"]])
    assert ks_2samp(universe.redshifts["spectra"]["z"], universe.deep["z_true"]).pvalue > 1e-3


def test_repeated_injections_scatter_by_their_errors():
    universe = small(injections=2)
    assert_array_equal(universe.injections["deep_id"], np.repeat(universe.deep["id"], 2))
    flux, error = photometry(universe.injections, "griz")
    pulls = (flux[::2] - flux[1::2]) / np.hypot(error[::2], error[1::2])
    assert_allclose(pulls.std(axis=0), 1, atol=0.02)


def test_the_seed_fixes_the_rows_at_any_size():
    short, long = small().wide, small(galaxies=30_000).wide
    assert len(np.unique(long["id"])) == 30_000
    for name, column in short.items():
        assert_array_equal(column, long[name][:5000])
    assert not np.array_equal(small(seed=2).wide["flux_i"], short["flux_i"])


@pytest.mark.parametrize("name", [SOURCE, LENS])
def test_contaminants_only_take_the_place_of_galaxies(name):
    full, clean = small(name), small(name, Effects(contaminants=False))
    kept = full.deep["kind"] == GALAXY
    assert set(full.deep["kind"]) == {GALAXY, STAR, QUASAR}
    assert np.all(clean.deep["kind"] == GALAXY)
    assert np.all(full.deep["z_true"][full.deep["kind"] == STAR] == 0)
    for column in full.deep:
        assert_array_equal(full.deep[column][kept], clean.deep[column][kept])


@pytest.mark.parametrize(
    "effect",
    sorted(
        {field.name for field in fields(Effects)}
        - {"contaminants", "sample_variance", "lensing", "tile_variance"}
    ),
)
def test_each_switch_changes_only_its_own_columns(effect):
    def columns(effects):
        universe = small(effects=effects, deep_galaxies=3000)
        tables = {"deep": universe.deep, "injections": universe.injections, **universe.redshifts}
        return {f"{name}.{key}": table[key] for name, table in tables.items() for key in table}

    on, off = columns(Effects().including([effect])), columns(Effects().without([effect]))
    changed = {key for key in on if not np.array_equal(on[key], off.get(key))}
    allowed = {
        "zero_points": ("deep.flux_",),
        "depth_variation": ("injections.",),
        "weights": ("injections.weight", "injections.response"),
        "incomplete_spectra": ("spectra.",),
        "photo_z_faults": ("narrow_band.z", "many_band.z"),
        "redshift_failures": ("spectra.",),
        "wrong_spectra": ("spectra.z",),
    }
    assert changed
    assert all(key.startswith(allowed[effect]) for key in changed)


def test_zero_points_are_applied_and_follow_their_priors():
    shifted, plain = small(), small(effects=Effects(zero_points=False))
    field = [["COSMOS", "X3", "C3", "E2"].index(name) for name in shifted.deep["field"]]
    for ours, exact in zip(
        *(photometry(u.deep, "ugrizJHK") for u in (shifted, plain)), strict=True
    ):
        assert_allclose(ours, exact * 10 ** (-0.4 * shifted.zero_point_offsets[field]), rtol=1e-6)
    offsets = np.array([small(seed=seed).zero_point_offsets for seed in range(400)])
    assert not offsets[:, 0].any()
    assert_allclose(offsets[:, 1:].std(axis=(0, 1)), [0.055] + [0.005] * 4 + [0.008] * 3, rtol=0.08)


def test_sample_variance_shows_in_the_deep_counts():
    def chi2(effects):
        deep = small(LENS, effects).deep
        first, second = (
            np.histogram(deep["z_true"][deep["field"] == name], 16, (0.2, 1.0))[0]
            for name in ("X3", "C3")
        )
        return np.mean((first - second) ** 2 / (first + second))

    assert chi2(Effects(sample_variance=False)) < 2.5
    assert chi2(Effects()) > 8


def test_redshift_catalogues_have_their_faults():
    universe = small(deep_galaxies=60_000)
    deep, many = universe.deep, universe.redshifts["many_band"]
    i, rows = magnitude(deep, "i"), many["deep_row"]
    assert_array_equal(rows, np.flatnonzero(deep["field"] == "COSMOS"))
    assert 3600 * np.std(many["dec"] - deep["dec"][rows]) == pytest.approx(0.1, rel=0.05)
    error = np.abs(many["z"] - deep["z_true"][rows]) / (1 + deep["z_true"][rows])
    bright, faint = error[i[rows] < 22], error[i[rows] > 23.5]
    assert np.median(faint) > 1.5 * np.median(bright)
    assert 0 < np.mean(bright > 0.1) < np.mean(faint > 0.1) < 0.1
    spectra = universe.redshifts["spectra"]["deep_row"]
    assert set(deep["field"][spectra]) == {"COSMOS", "X3"}
    assert np.median(i[spectra]) < np.median(i) - 0.5
    assert_array_equal(universe.best_redshift[spectra], deep["z_true"][spectra])


def test_photo_z_do_not_pile_up_at_the_top_of_their_range():
    z = small("lsst-y10-source", seed=6).redshifts["many_band"]["z"]
    high = z[z > 3]
    assert len(np.unique(high)) == len(high) > 10
    assert high.max() < 3.5


def test_failed_targets_keep_their_rows():
    universe = small("lsst-y10-source", Effects(redshift_failures=True))
    spectra = universe.redshifts["spectra"]
    targets, bright = (
        replace(universe, effects=effects).redshifts["spectra"]["deep_row"]
        for effects in (Effects(incomplete_spectra=False), Effects())
    )
    assert_array_equal(spectra["deep_row"][spectra["targeted"]], targets)
    z, galaxy = universe.deep["z_true"][targets], universe.deep["kind"][targets] == GALAXY
    found = np.isfinite(spectra["z"])
    assert_array_equal(spectra["z"][found], z[found])
    # Ten widths from the edge, one galaxy in 20,000 goes the other way.
    spared, lost = (z < 1.2) | ~galaxy, (z > 1.6) & galaxy
    assert_array_equal(found[spared], np.isin(targets[spared], bright))
    assert np.isin(targets[lost], bright).sum() > 50
    assert not found[lost].any()
    assert np.isfinite(universe.best_redshift[universe.deep["field"] == "COSMOS"]).all()


def test_spectra_can_fail_ever_more_often_with_redshift():
    settings = {"redshifts": "complete", "failure_z": 1.0, "failure_width": 0.4}
    universe = small(effects=Effects.ideal().including(["redshift-failures"]), **settings)
    z, found = universe.deep["z_true"], np.isfinite(universe.best_redshift)
    chance = 1 / (1 + np.exp((z - 1.0) / 0.4))
    for fifth in np.array_split(np.argsort(z), 5):
        error = float(np.sum(chance[fifth] * (1 - chance[fifth]))) ** 0.5
        assert found[fifth].sum() == pytest.approx(chance[fifth].sum(), abs=4 * error)


def test_wrong_spectra_have_the_redshifts_of_other_galaxies():
    effects = Effects.ideal().including(["wrong_spectra", "redshift_failures"])
    universe = small(effects=effects, redshifts=15_000, wrong_fraction=0.1)
    found = np.isfinite(universe.best_redshift)
    z, truth = universe.best_redshift[found], universe.deep["z_true"][found]
    wrong = z != truth
    assert wrong.mean() == pytest.approx(0.1, abs=4 * np.sqrt(0.1 * 0.9 / len(z)))
    assert np.isin(z, truth).all()
    assert ks_2samp(z[wrong], truth).pvalue > 1e-3
    assert abs(np.corrcoef(z[wrong], truth[wrong])[0, 1]) < 4 / np.sqrt(wrong.sum())


def test_complete_and_counted_redshifts():
    complete = small(redshifts="complete")
    assert_array_equal(complete.best_redshift, complete.deep["z_true"])
    some = small(redshifts=2000, redshift_fields=("COSMOS",))
    assert list(some.deep["field"][np.isfinite(some.best_redshift)]) == ["COSMOS"] * 2000


def test_lens_bins_resemble_maglim():
    universe = small(LENS, galaxies=150_000)
    wide, cuts = universe.wide, universe.preset.wide.lens
    r, i, z = (magnitude(wide, band) for band in "riz")
    passed = (i > 17.5) & (i < 18 + 4 * wide["z_photo"])
    assert 0.5 < passed.mean() < 0.9
    number = np.digitize(wide["z_photo"], [0.20, 0.40, 0.55, 0.70, 0.85, 0.95, 1.05]) - 1
    for index, (slope, intercept) in enumerate(cuts.star_lines):
        inside = passed & (number == index)
        redshifts = wide["z_true"][inside & (wide["kind"] == GALAXY)]
        low, high = np.percentile(redshifts, [16, 84])
        assert redshifts.mean() == pytest.approx(LENS_MEANS[index], abs=0.04)
        assert (high - low) / 2 == pytest.approx(LENS_WIDTHS[index], rel=0.4)
        star = wide["kind"][inside] == STAR
        removed = (z - wide["mag_w1"] <= slope * (r - z) + intercept)[inside]
        assert 0.006 < star.mean() < 0.033
        assert min(star[removed].mean(), removed[star].mean()) > 0.85
    assert np.mean(wide["kind"][wide["z_photo_err"] > 0.5] == QUASAR) > 0.5


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: small(galaxies=0), "galaxies: must be at least 1"),
        (lambda: small(seed=-1), "seed: must be 0 or more"),
        (lambda: small(failure_width=0), "failure_width: must be over 0"),
        (lambda: small(wrong_fraction=2), "wrong_fraction: must be 0 to 1"),
        (lambda: small(redshifts="all"), '"complete"'),
        (lambda: small(redshifts=10**6).redshifts, "raise deep_galaxies"),
        (lambda: small(redshift_fields=("X4",)), 'no field "X4"'),
        (lambda: small(tiles=10**4).tiles, "fit on the sky"),
        (lambda: Effects().without(["zero-point"]), 'Did you mean "zero_points"'),
    ],
)
def test_bad_requests_name_their_cause(make, message):
    with pytest.raises(InputError, match=message):
        make()
