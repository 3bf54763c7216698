"""The bias from spectra that favour bright and red galaxies, before and after reweighting."""

from functools import partial

import numpy as np
from harness import (
    NAMES,
    bin_names,
    in_parallel,
    mean_and_error,
    table,
    universe,
    with_errors,
    written,
)

from phenoz.mock import Effects

MOCKS = 12
#: Success depends on photometry alone, so the bias can be removed. What is left must be
#: within two standard errors of the LSST ten-year requirement, which is this times 1 + z.
LIMIT = 0.001
SIZES = {"galaxies": 100_000, "spectra_targeted": (1.0, 1.0, 1.0, 1.0)}
EFFECTS = Effects(contaminants=False, sample_variance=False, zero_points=False)
SPECTRA = [{"path": "spectra.parquet", "id": "id", "redshift": "z", "kind": "spectroscopic"}]


def errors(name, seed):
    """Return each mean's error without reweighting and with it, and the true means."""
    with written(universe(name, seed, EFFECTS, **SIZES)) as survey:
        runs = [
            survey.estimate(deep={"redshift": SPECTRA}, calibration={"reweight": reweight})
            for reweight in (False, True)
        ]
        true = [survey.truth(results).mean for results in runs]
    return runs[0].nz.mean - true[0], runs[1].nz.mean - true[1], true[1]


def main():
    rows, passed = [], True
    for name, title in NAMES.items():
        before, after, z = np.swapaxes(in_parallel(partial(errors, name), range(MOCKS)), 0, 1)
        rows += [
            [f"{title}, before", *with_errors(before)],
            [f"{title}, after", *with_errors(after)],
        ]
        bias, error = mean_and_error(after)
        passed &= np.linalg.norm(bias) < np.linalg.norm(before.mean(axis=0))
        passed &= np.all(np.abs(bias) < LIMIT * (1 + z.mean(axis=0)) + 2 * error)
    return passed, [table(["Estimate − truth", *bin_names(6)], rows)]
