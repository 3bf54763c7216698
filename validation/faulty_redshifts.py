"""Pulls on mocks with every effect on, and the bias from many wrong or missing redshifts."""

from dataclasses import replace
from functools import partial

import numpy as np
from astropy.io import fits
from harness import DATA, NAMES, bin_names, in_parallel, table, universe, with_errors, written
from real_spectra import by_bin, configuration, rms
from spoilt_spectra import KINDS, deep2, observed_survey, survey

import phenoz
from phenoz.mock import Effects

#: One LSST mock's shifts scatter by 0.002, which is as much as their limit.
MOCKS, LSST_MOCKS, SPLITS = 20, 20, 5
SIZES = {"galaxies": 40_000, "deep_galaxies": 20_000, "injections": 3}
LSST_SIZES = {"galaxies": 100_000, "redshifts": 50_000, "injections": 2}
SETTINGS = {"som": {"training_rows": 20_000}, "clustering": False}
ERRORS = {"realizations": 1000, "points": 20}
PULLS, WRONG_BIAS, FAILURE_PULL, FAINTEST = (0.75, 1.2), 0.002, 3, 24
UNMARKED = KINDS["None past 1.4"]


def mock_pulls(name, seed):
    with written(universe(name, seed, Effects(), **SIZES)) as mock:
        results = mock.run(**SETTINGS, uncertainty=ERRORS)
        return (results.nz.mean - mock.truth(results).mean) / results.ensemble.summary_err[0]


def wrong_shifts(seed):
    """Return how far wrong spectra move the errors of the means, by default and if denied."""

    def errors(effects, *changes):
        with written(universe("lsst-y10-source", seed, effects, **LSST_SIZES)) as mock:
            runs = [mock.estimate(**SETTINGS, **change) for change in changes]
            return np.array([run.nz.mean - mock.truth(run).mean for run in runs])

    denied = {"deep": {"wrong_fraction": 0}}
    wrong = replace(Effects.ideal(), wrong_spectra=True)
    return errors(wrong, {}, denied) - errors(Effects.ideal(), denied)


def deep2_for_3dhst(seed):
    galaxies = deep2()
    in_deep2 = fits.getdata(DATA / "deep2/deep2_3dhst_ugrizy.fits")["source"] != "3D-HST"
    used = np.isfinite(galaxies.flux[:, 1:5]).all(axis=1) & (galaxies.magnitude("i") < FAINTEST)
    wide, deep = galaxies.take(used & ~in_deep2), galaxies.take(used & in_deep2)
    every = replace(UNMARKED, success=np.ones_like, count=len(deep.z))
    return observed_survey(wide, deep, wide, every, np.random.default_rng(seed))


def cut_dc2(seed):
    return survey("DC2", UNMARKED, seed)


def failure_pulls(make_tables, seed):
    tables = make_tables(seed)
    config = configuration(tables, "ugrizy", UNMARKED, seed)
    config["injections"]["check_photometry"] = False  # 3D-HST's galaxies are far fainter.
    results = phenoz.run(config)
    error = results.nz.mean - [z.mean() for z in by_bin(results, tables[0]["z_true"])]
    return error, error / results.ensemble.summary_err[0]


def main():
    mocks, failures, passed = [], [], True
    for name, title in NAMES.items():
        pulls = np.array(in_parallel(partial(mock_pulls, name), range(MOCKS)))
        mocks.append([f"{title}, {MOCKS} mocks", *(f"{rms(p):.2f}" for p in (pulls, *pulls.T))])
        passed &= PULLS[0] < rms(pulls) < PULLS[1]
    default, denied = np.swapaxes(in_parallel(wrong_shifts, range(LSST_MOCKS)), 0, 1)
    wrong = [["Default", *with_errors(default)], ["`wrong_fraction: 0`", *with_errors(denied)]]
    passed &= np.abs(default.mean(axis=0)).max() < WRONG_BIAS
    cases = {"DEEP2 for 3D-HST": deep2_for_3dhst, "DC2, cut": cut_dc2}
    for title, case in cases.items():
        error, pull = np.swapaxes(in_parallel(partial(failure_pulls, case), range(SPLITS)), 0, 1)
        figures = zip(error.mean(axis=0), np.abs(pull).max(axis=0), strict=True)
        failures.append([title, *(f"{mean:+.3f} ({worst:.1f}σ)" for mean, worst in figures)])
        passed &= np.abs(pull).max() < FAILURE_PULL
    return passed, [
        table(["Rms pull", "All bins", *bin_names(6)], mocks),
        table([f"2% wrong, {LSST_MOCKS} mocks", *bin_names(4)], wrong),
        table([f"Mean error (worst pull of {SPLITS})", *bin_names(4)], failures),
    ]
