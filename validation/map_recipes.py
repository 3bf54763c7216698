"""Campos et al. (2024), Tables 2 and 3, Fig 3 and Appendix B, on the source mock."""

from itertools import combinations

import numpy as np
from harness import (
    COLOURS,
    FIGURES,
    LINES,
    SOURCE,
    bin_names,
    in_parallel,
    table,
    universe,
    written,
)
from matplotlib.figure import Figure

from phenoz.mock import Effects

MOCKS = 4
SIZES = {"galaxies": 300_000, "deep_galaxies": 200_000}
SHAPES = {"deep": {"shape": [64, 64]}, "wide": {"shape": [32, 32]}}
RECIPES = {
    "Y3 riz": ("chi2", "riz"),
    "SOMF riz": ("somf", "riz"),
    "Y3 griz": ("chi2", "griz"),
    "SOMF griz": ("somf", "griz"),
}
FEATURES = [(use, weight) for use in ("training", "assignment") for weight in (0.05, 0.1, 1)]
#: Table 2, by recipe and bin.
PAPER_MEANS = [
    [0.335, 0.518, 0.750, 0.936],
    [0.327, 0.510, 0.735, 0.928],
    [0.328, 0.473, 0.729, 0.968],
    [0.312, 0.467, 0.725, 0.976],
]
#: Table 3, by pair of bins and recipe.
PAPER_OVERLAPS = [
    [0.6974, 0.6767, 0.5399, 0.5207],
    [0.1354, 0.1407, 0.1634, 0.1393],
    [0.1283, 0.1283, 0.1306, 0.1112],
    [0.4536, 0.4329, 0.3880, 0.3053],
    [0.3258, 0.3253, 0.1574, 0.1113],
    [0.7216, 0.6812, 0.6210, 0.4986],
]
PAIRS = list(combinations(range(4), 2))
NEIGHBOURS = [index for index, (low, high) in enumerate(PAIRS) if high == low + 1]
#: The mock's galaxies are not DES's, so a gain may differ from the paper's by this factor.
FACTOR = 2


def recipe(metric, bands, **deep):
    """Return the changes to the mock's configuration that make one of the paper's recipes."""
    som = SHAPES | {"metric": metric, "deep": SHAPES["deep"] | deep}
    return {"wide": {"bands": list(bands)}, "som": som}


def measure(survey, changes):
    results = survey.estimate(**changes)
    nz, truth = results.nz, survey.truth(results)
    mean, sigma = (results.wide_cells[name].to_numpy() for name in ("mean_z", "sigma_z"))
    known = np.isfinite(sigma)
    return {
        "mean": nz.mean,
        "error": nz.mean - truth.mean,
        "overlap": [nz.overlap[pair] for pair in PAIRS],
        "true_overlap": [truth.overlap[pair] for pair in PAIRS],
        "quartiles": np.percentile(sigma[known], [25, 50, 75]),
        "uncalibrated": np.mean([b["uncalibrated_fraction"] for b in results.summary["bins"]]),
        "cells": (mean[known], sigma[known]),
    }


def one_mock(seed):
    changes = [recipe(*parts) for parts in RECIPES.values()]
    changes += [recipe("chi2", "riz", redshift_in=use, redshift_weight=w) for use, w in FEATURES]
    with written(universe(SOURCE, seed, Effects.ideal(), **SIZES)) as survey:
        return [measure(survey, each) for each in changes]


def draw_scatter(runs):
    """Write the paper's Fig 3, from the measurements of each recipe on one mock."""
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    cells, spread = figure.subplots(1, 2, sharey=True, width_ratios=[3, 1])
    for name, run, colour, line, marker in zip(RECIPES, runs, COLOURS, LINES, "o^sx", strict=True):
        mean, sigma = run["cells"]
        cells.plot(mean, sigma, marker, color=colour, ms=3, mew=0.5, alpha=0.5)
        cells.axhline(np.median(sigma), color=colour, ls=line)
        spread.ecdf(sigma, orientation="horizontal", color=colour, ls=line, label=name)
    cells.set(xlabel="mean z of the wide cell", ylabel="σ(z | wide cell)", ylim=(0, None))
    spread.set(xlabel="share of cells below")
    figure.legend(loc="outside upper center", ncols=len(RECIPES), frameon=False)
    figure.savefig(FIGURES / "wide_cell_scatter.png", dpi=90)


def gains_as_the_paper(ours, paper):
    """Return whether each fractional fall from the first recipe to the last is like the paper's.

    Both arguments have a row for each quantity and a column for each recipe.
    """
    gain, expected = (1 - each[:, -1] / each[:, 0] for each in map(np.asarray, (ours, paper)))
    return bool(np.all((expected / FACTOR < gain) & (gain < expected * FACTOR)))


def reductions(overlaps):
    return [
        f"{value:.3f}" + f" ({1 - value / overlaps[0]:.0%})" * (n > 0)
        for n, value in enumerate(overlaps)
    ]


def main():
    mocks = in_parallel(one_mock, range(MOCKS))
    found = {
        key: np.mean([[run[key] for run in runs] for runs in mocks], axis=0)
        for key in mocks[0][0]
        if key != "cells"
    }
    draw_scatter(mocks[0][: len(RECIPES)])

    means = [
        [
            name,
            *(
                f"{ours:.3f} ({paper:.3f})"
                for ours, paper in zip(found["mean"][n], PAPER_MEANS[n], strict=True)
            ),
        ]
        + [" / ".join(f"{value:.3f}" for value in found["quartiles"][n])]
        for n, name in enumerate(RECIPES)
    ]
    overlaps = [
        [f"{low + 1}-{high + 1}", origin, *reductions(values)]
        for n, (low, high) in enumerate(PAIRS)
        for origin, values in (("mock", found["overlap"][:4, n]), ("paper", PAPER_OVERLAPS[n]))
    ]
    labels = {0: ["none", 0]} | {4 + n: list(feature) for n, feature in enumerate(FEATURES)}
    features = [
        [
            *label,
            *(f"{found[key][n, NEIGHBOURS].mean():.3f}" for key in ("overlap", "true_overlap")),
        ]
        + [f"{found['uncalibrated'][n]:.1%}", f"{np.abs(found['error'][n]).max():.4f}"]
        for n, label in labels.items()
    ]
    passed = gains_as_the_paper(
        found["overlap"][: len(RECIPES), NEIGHBOURS].T, [PAPER_OVERLAPS[n] for n in NEIGHBOURS]
    )
    return passed, [
        table(["Mean z (the paper's)", *bin_names(4), "Quartiles of σ(z given wide cell)"], means),
        table(["Overlap (its reduction)", "", *RECIPES], overlaps),
        table(
            [
                "Redshift in",
                "λ",
                "Overlap of neighbours",
                "Their true overlap",
                "Uncalibrated",
                "Largest error of a mean",
            ],
            features,
        ),
    ]
