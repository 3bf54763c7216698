"""Whether targeted spectra shrink the errors more than random ones, and as predicted."""

from dataclasses import replace

import numpy as np
from harness import SOURCE, bin_names, in_parallel, table, universe, written

from phenoz.calibration import Redshifts
from phenoz.mock import Effects
from phenoz.nz import midpoints
from phenoz.uncertainty import fix_bins, plan_targets

MOCKS, DRAWS = 16, 25
KNOWN, NEW = 1000, 500
SIZES = {"galaxies": 200_000, "deep_galaxies": 40_000, "redshifts": "complete"}
SETTINGS = {"som": {"deep": {"shape": [10, 10]}, "training_rows": 50_000}}
TOLERANCE = 0.15


def one_mock(seed):
    """Return the squared errors with no new spectra, random and targeted; and two predictions."""
    with written(universe(SOURCE, seed, Effects.ideal(), **SIZES)) as survey:
        truth = survey.truth(survey.estimate(**SETTINGS)).mean
        (complete,) = fix_bins(survey.pairs(**SETTINGS), area_deg2=np.inf)
    redshifts, rng, found = complete.sample.redshifts, np.random.default_rng(seed), []

    def knowing(galaxies):
        z = np.where(np.isin(complete.galaxies, galaxies), redshifts.point, np.nan)
        sample = replace(complete.sample, redshifts=Redshifts.from_points(z, redshifts.z_edges))
        return replace(complete, sample=sample)

    for _ in range(DRAWS):
        known, random = np.split(rng.choice(complete.galaxies, KNOWN + NEW, replace=False), [KNOWN])
        start = knowing(known)
        plan = plan_targets(start.mean_responses(), ~start.sample.has_redshift, NEW, rng)
        runs = [start, *(knowing(np.append(known, new)) for new in (random, plan.galaxies))]
        errors = [bins.mass @ midpoints(redshifts.z_edges) - truth for bins in runs]
        found.append([*np.square(errors), plan.before, plan.after])
    return np.mean(found, axis=0) / (1 + truth) ** 2


def main():
    variances = np.mean(in_parallel(one_mock, range(MOCKS)), axis=0)
    errors = np.sqrt(np.column_stack([variances.mean(axis=1), variances]))
    names = [
        "No new spectra",
        "500 at random",
        "500 targeted",
        "Predicted for none",
        "Predicted for the targeted",
    ]
    start, random, targeted, before, after = errors[:, 0]
    passed = targeted < random and abs(targeted / start / (after / before) - 1) < TOLERANCE
    rows = [
        [name, *(f"{value:.4f}" for value in row)] for name, row in zip(names, errors, strict=True)
    ]
    return passed, [table(["Rms error of mean z, over 1 + z", "All bins", *bin_names(4)], rows)]
