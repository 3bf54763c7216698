"""Campos et al. (2024), Table 4 and Fig 9-10, with the n(z) of the source mock."""

import numpy as np
from getdist import loadMCSamples, plots
from harness import COLOURS, DATA, FIGURES, LINES, SOURCE, in_parallel, table, universe, written
from map_recipes import RECIPES, gains_as_the_paper, recipe

import phenoz
from phenoz.export import write_nz
from phenoz.mock import Effects

SETTINGS = {
    "task": "chain",
    "report": False,
    "data": DATA / "cosmology/des_y3_shear_fiducial.fits",
    "model": "des-y3-shear",
    "synthetic": True,
    "parameters": {"omega_m": 0.29, "omega_b": 0.052, "h": 0.75, "n_s": 0.99, "s8": 0.77},
    "covariance": {
        "area_deg2": 4143,
        "source_density": [1.476, 1.479, 1.484, 1.461],
        "shape_noise": [0.243, 0.262, 0.259, 0.301],
        "terms": ["gaussian"],
    },
}
#: Table 4: the error on S8, and those on Omega_m above and below.
PAPER = [(0.024, 0.044, 0.056), (0.025, 0.041, 0.061), (0.022, 0.042, 0.058), (0.022, 0.039, 0.054)]


def draw_contours(folders):
    """Write the paper's Fig 9 and 10, from the output folder of each recipe's chain."""
    chains = [loadMCSamples(str(folder / "chain"), no_cache=True) for folder in folders]
    style = {"legend_labels": list(RECIPES), "contour_colors": COLOURS, "contour_ls": LINES}
    for name, pair in ("cosmology", ["omega_m", "s8"]), ("alignments", ["ia_a1", "ia_a2"]):
        plotter = plots.get_subplot_plotter(width_inch=5)
        plotter.triangle_plot(chains, pair, **style)
        plotter.export(str(FIGURES / f"recipe_{name}.png"), dpi=90)


def main():
    sizes = {"galaxies": 300_000, "deep_galaxies": 200_000}
    with written(universe(SOURCE, 0, Effects.ideal(), **sizes)) as survey:
        configs = []
        for index, parts in enumerate(RECIPES.values()):
            nz = survey.estimate(**recipe(*parts), calibration={"z_max": 3}).nz
            write_nz(path := survey.folder / f"{index}.fits", nz, name="nz_source")
            configs.append(SETTINGS | {"sources": path, "output": survey.folder / str(index)})
        summaries = in_parallel(phenoz.cosmo, configs)
        draw_contours([config["output"] for config in configs])

    rows, errors = [], []
    for name, summary, paper in zip(RECIPES, summaries, PAPER, strict=True):
        found = summary["parameters"]
        errors.append(
            [
                (q[3] - q[1]) / 2
                for q in (found[key]["quantiles"] for key in ("s8", "omega_m", "ia_a1", "ia_a2"))
            ]
        )
        s8, omega_m, a1, a2 = errors[-1]
        rows.append(
            [
                name,
                f"{s8:.3f}",
                paper[0],
                f"{omega_m:.3f}",
                f"+{paper[1]} −{paper[2]}",
                f"{a1:.2f}",
                f"{a2:.2f}",
            ]
        )
    header = ["Half of the 68% interval", "S8", "Table 4", "Ωm", "Table 4", "A1", "A2"]
    published = [(s8, (above + below) / 2) for s8, above, below in PAPER]
    passed = gains_as_the_paper(np.transpose(errors)[:2], np.transpose(published))
    return passed, [table(header, rows)]
