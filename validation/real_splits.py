"""The errors against the truth, on random splits of real zCOSMOS galaxies."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import DATA, bin_names, in_parallel, table
from real_surveys import ZCOSMOS_SETTINGS, zcosmos

import phenoz

SPLITS = 50
LIMITS = (0.8, 1.25)
CASES = {"Every deep galaxy": 1.0, "A quarter of them": 0.25}
SETTINGS = {
    "report": False,
    "exports": False,
    "compute": {"workers": 1},
    "uncertainty": {"realizations": 2000},
}


def pulls(share, seed):
    survey = zcosmos(DATA, seed)
    known = np.random.default_rng([seed, 1]).random(len(survey.deep["z"])) < share
    survey.deep["z"] = np.where(known, survey.deep["z"], np.nan)
    with tempfile.TemporaryDirectory() as folder:
        results = phenoz.run(survey.write(Path(folder), seed=seed, **ZCOSMOS_SETTINGS, **SETTINGS))
        row, number, weight = (
            results.assignments()[n].to_numpy() for n in ("row", "bin", "weight")
        )
        z = survey.wide["z_true"][row]
        truth = np.bincount(number, weight * z)[1:] / np.bincount(number, weight)[1:]
        return (results.nz.mean - truth) / results.ensemble.summary_err[0]


def main():
    rows, passed = [], True
    for description, share in CASES.items():
        squares = np.square(in_parallel(partial(pulls, share), range(SPLITS)))
        rms = np.sqrt([squares.mean(), *squares.mean(axis=0)])
        passed &= LIMITS[0] < rms[0] < LIMITS[1]
        rows.append([description, *(f"{value:.2f}" for value in rms)])
    return passed, [table(["Redshifts for", "Rms pull", *bin_names(4)], rows)]
