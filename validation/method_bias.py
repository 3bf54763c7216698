"""The bias of each bin's mean redshift, on ideal mocks."""

from dataclasses import replace
from functools import partial

import numpy as np
from harness import LENS, SOURCE, bin_names, in_parallel, table, universe, with_errors, written

from phenoz.calibration import DES, CellEstimator, EqualCounts, Redshifts, calibrate
from phenoz.mock import Effects

SOURCE_MOCKS, LENS_MOCKS = 40, 30
SPARSE_REDSHIFTS, SPARSE_DRAWS = 2000, 5
COMPLETE_LIMIT, SPARSE_LIMIT = 0.001, 0.004
SIZES = {"galaxies": 200_000, "redshifts": "complete"}


def complete(name, seed):
    """Return the error of each mean over 1 + z and, for sources, errors with few redshifts."""
    with written(universe(name, seed, Effects.ideal(), **SIZES)) as survey:
        results = survey.estimate()
        truth = survey.truth(results).mean
        scaled = (results.nz.mean - truth) / (1 + truth)
        return scaled, sparse(survey, seed) if name == SOURCE else None


def sparse(survey, seed):
    """Return the mean error of our estimator and DES's, over random choices of the redshifts."""
    som = {"deep": {"shape": [32, 32]}}
    results, (pair,) = survey.estimate(som=som), survey.pairs(som=som)
    full, binning = pair.sample, EqualCounts(4, pair.wide.count)
    rng, errors = np.random.default_rng(seed), []
    for _ in range(SPARSE_DRAWS):
        z = np.full(len(full.deep_cell), np.nan)
        chosen = rng.choice(len(z), SPARSE_REDSHIFTS, replace=False)
        z[chosen] = full.redshifts.point[chosen]
        sample = replace(full, redshifts=Redshifts.from_points(z, full.redshifts.z_edges))
        both = [
            calibrate(sample, pair.wide.weight, binning, estimator=estimator, seed=seed)
            for estimator in (CellEstimator(), DES)
        ]
        errors.append([c.nz.mean - survey.truth(results, c.cell_bin + 1).mean for c in both])
    return np.mean(errors, axis=0)


def main():
    sources, few = zip(*in_parallel(partial(complete, SOURCE), range(SOURCE_MOCKS)), strict=True)
    lenses, _ = zip(*in_parallel(partial(complete, LENS), range(LENS_MOCKS)), strict=True)
    ours, des = np.swapaxes(few, 0, 1)
    worst = [np.abs(np.mean(errors, axis=0)).max() for errors in (sources, lenses, ours)]
    rows = [
        ["Sources, complete, over 1 + z", SOURCE_MOCKS, COMPLETE_LIMIT, *with_errors(sources)],
        ["Lenses, complete, over 1 + z", LENS_MOCKS, COMPLETE_LIMIT, *with_errors(lenses)],
        ["Sources, 2,000 redshifts", SOURCE_MOCKS, SPARSE_LIMIT, *with_errors(ours)],
        ["The same, with `estimator: des`", SOURCE_MOCKS, "", *with_errors(des)],
    ]
    passed = max(worst[:2]) < COMPLETE_LIMIT and worst[2] < SPARSE_LIMIT
    return passed, [table(["Estimate − truth", "Mocks", "Limit", *bin_names(6)], rows)]
