"""On mocks, clustering must shrink the errors, undo part of a bias, and keep the coverage."""

import shutil

import numpy as np
from coverage_of_errors import CLEAN, cells, outcome
from harness import LENS, in_parallel, table, universe, written

from phenoz.calibration import stacked_nz

UNIVERSES, BIAS = 24, 0.01
SIZES = {"galaxies": 400_000, "deep_galaxies": 10_000, "injections": 3, "wide_clustering": True}
SETTINGS = {
    "uncertainty": {"realizations": 2000, "points": 10, "redshift_bias": False},
    "som": {"training_rows": 20_000},
}
QUICK = {"effective_samples": 300}


def before_and_after(survey, truth, **changes):
    final = survey.run(**SETTINGS, **changes)
    estimate, truth = stacked_nz(survey.pairs(**SETTINGS, **changes)), truth or survey.truth(final)
    pairs = (estimate, final.photometric_ensemble), (final.nz, final.ensemble)
    return truth, final, [outcome(nz, truth, ensemble) for nz, ensemble in pairs]


def one_universe(seed):
    effects = CLEAN.without(["photo_z_faults"])
    with written(universe(LENS, 7000 + seed, effects, **SIZES)) as survey:
        truth, final, fair = before_and_after(survey, None, clustering=QUICK)
        # A lens bin's galaxies do not depend on the redshifts, so the measurement still holds.
        shutil.copy(survey.folder / "out/clustering/reference.npz", survey.folder / "wz.npz")
        for name in survey.mock.redshifts:
            survey.edit(name, lambda columns: {"z": columns["z"] + BIAS})
        again = QUICK | {"references": [{"measurements": "wz.npz"}]}
        biased = before_and_after(survey, truth, clustering=again)[2]
    return [fair, biased], [f["chi2"] / f["points"] for f in final.summary["clustering"]["fits"]]


def main():
    found, chi2 = map(np.array, zip(*in_parallel(one_universe, range(UNIVERSES)), strict=True))
    rows, passed = [], True
    for summary, name in enumerate(("Mean z", "Width σ68")):
        quoted = []
        for stage, label in enumerate(("photometry", "+ clustering")):
            fair, biased = found[:, 0, stage, :, summary], found[:, 1, stage, 0, summary]
            described, covers = cells(fair)
            quoted.append(np.median(fair[:, 0] / fair[:, 1]))
            scatter, offset = np.sqrt(np.mean(fair[:, 0] ** 2)), biased.mean(axis=1)
            rows.append([name, label, f"{quoted[-1]:.4f}", f"{scatter:.4f}", *described])
            if summary == 0:
                rows[-1].append(f"{offset.mean():+.4f} ± {offset.std() / UNIVERSES**0.5:.4f}")
                passed &= covers
        passed &= quoted[1] < quoted[0]
    passed &= np.mean(np.diff(found[:, 1, :, 0, 0].mean(axis=2)) < 0) > 0.8
    header = ["", "", "Quoted error", "True rms", "68%", "95%", "Each bin's rms pull", "Biased"]
    return passed, [
        table(header, rows),
        f"{UNIVERSES} universes of six lens bins. The mean χ² per point is {chi2.mean():.2f}.",
    ]
