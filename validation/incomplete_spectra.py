"""The bias from spectra that favour bright and red galaxies, before and after reweighting."""

from functools import partial

import numpy as np
from harness import NAMES, bin_names, in_parallel, table, universe, with_errors, written

from phenoz.mock import Effects

MOCKS = 12
SIZES = {"galaxies": 100_000, "spectra_targeted": (1.0, 1.0, 1.0, 1.0)}
EFFECTS = Effects(contaminants=False, sample_variance=False, zero_points=False)
SPECTRA = [{"path": "spectra.parquet", "id": "id", "redshift": "z", "kind": "spectroscopic"}]


def errors(name, seed):
    """Return each mean's error without reweighting, and with it."""
    with written(universe(name, seed, EFFECTS, **SIZES)) as survey:
        runs = [
            survey.estimate(deep={"redshift": SPECTRA}, calibration={"reweight": reweight})
            for reweight in (False, True)
        ]
        return [products.nz.mean - survey.truth(products).mean for products in runs]


def main():
    rows, passed = [], True
    for name, title in NAMES.items():
        before, after = np.swapaxes(in_parallel(partial(errors, name), range(MOCKS)), 0, 1)
        rows += [
            [f"{title}, before", *with_errors(before)],
            [f"{title}, after", *with_errors(after)],
        ]
        passed &= np.linalg.norm(after.mean(axis=0)) < np.linalg.norm(before.mean(axis=0))
    return passed, [table(["Estimate − truth", *bin_names(6)], rows)]
