"""The lens preset against Giannini et al. (2025), Table 1, and what its cuts remove."""

import numpy as np
from harness import LENS, bin_names, table, universe, written

from phenoz.mock import GALAXY, QUASAR, STAR, Effects

PAPER_MEANS = np.array([0.3079, 0.4343, 0.6270, 0.7771, 0.8992, 0.9970])
PAPER_WIDTHS = np.array([0.0769, 0.0947, 0.0637, 0.0756, 0.0653, 0.0970])


def main():
    with written(universe(LENS, 1, Effects(), wide_clustering=True)) as survey:
        runs = [
            survey.estimate(selection=dict.fromkeys(left_out), compute={"workers": None})
            for left_out in (["stars", "cleaning"], ["cleaning"], [])
        ]
        kind = survey.column("wide", "kind")
    nz, stages = runs[-1].nz, [run.assignments()["row"].to_numpy() for run in runs]
    uncalibrated = np.array([each["uncalibrated_fraction"] for each in runs[-1].summary["bins"]])
    passed = (
        np.all(np.abs(nz.mean - PAPER_MEANS) < 0.04)
        and np.all(np.abs(nz.sigma68 / PAPER_WIDTHS - 1) < 0.4)
        and np.all(uncalibrated < 0.01)
    )
    bins = [
        ["Mean z", *(f"{value:.4f}" for value in nz.mean)],
        ["Table 1", *(f"{value:.4f}" for value in PAPER_MEANS)],
        ["σ68", *(f"{value:.4f}" for value in nz.sigma68)],
        ["Table 1", *(f"{value:.4f}" for value in PAPER_WIDTHS)],
        ["Weight without redshifts", *(f"{value:.2%}" for value in uncalibrated)],
    ]
    cuts = []
    for index, (name, target) in enumerate(
        {"Star cut, of stars": STAR, "Cleaning, of quasars": QUASAR}.items()
    ):
        before, removed = kind[stages[index]], kind[np.setdiff1d(stages[index], stages[index + 1])]
        purity, completeness = (
            np.mean(removed != GALAXY),
            np.sum(removed == target) / np.sum(before == target),
        )
        cuts.append(
            [name, f"{len(removed) / len(before):.1%}", f"{purity:.1%}", f"{completeness:.1%}"]
        )
        passed &= purity > 0.5
    return passed, [
        table(["", *bin_names(6)], bins),
        table(["Step", "Removes", "Purity", "Completeness"], cuts),
    ]
