"""The runs and the data vector on which `modes_cosmology` works."""

import shutil

import numpy as np
from harness import LENS, SOURCE, universe, written

import phenoz
from phenoz.cosmology.twopoint import Layout, TwoPoint
from phenoz.export.twopoint import write_twopoint
from phenoz.mock import Effects

MODEL = {"model": "des-y6-3x2pt"}
#: About DES Y6's.
SURVEY = {
    "area_deg2": 4031,
    "source_density": [2.05] * 4,
    "shape_noise": [0.29] * 4,
    "lens_density": [0.13, 0.09, 0.1, 0.12, 0.1, 0.1],
    "terms": ["gaussian"],
}
KEPT = ("summary.json", "nz.fits", "ensemble.npz", "modes.npz")


def write_vector(folder, source_nz, lens_nz):
    """Write the model's noiseless vector with the survey's covariance, and return its path."""
    layout = Layout.of(np.geomspace(2.5, 250, 21), sources=4, lenses=6)
    empty = TwoPoint(layout, np.zeros(len(layout)), None, source_nz, lens_nz)
    write_twopoint(folder / "empty.fits", empty)
    files = {"data": folder / "empty.fits", "output": folder / "vector", "report": False}
    phenoz.cosmo(MODEL | files | {"task": "predict", "covariance": SURVEY})
    return folder / "vector/synthetic.fits"


def prepare(folder):
    """Write `vector/synthetic.fits`, and the runs `sources`, `sompz` and `wz` with modes for it."""
    sizes = {"galaxies": 200_000, "deep_galaxies": 50_000}
    with (
        written(universe(SOURCE, 1, Effects(), **sizes)) as sources,
        written(universe(LENS, 1, Effects(), wide_clustering=True)) as lenses,
    ):
        piled = {"calibration": {"z_max": 3}}
        source_nz, lens_nz = (survey.estimate(**piled).nz for survey in (sources, lenses))
        modes = {"modes": {"data": MODEL | {"path": str(write_vector(folder, source_nz, lens_nz))}}}
        for name, survey, changes in (
            ("sources", sources, {}),
            ("sompz", lenses, {"clustering": False}),
            ("wz", lenses, {}),
        ):
            run = phenoz.run(survey.config(**piled, **modes, **changes))
            (folder / name).mkdir()
            for file in KEPT:
                shutil.copy(run.folder / file, folder / name)
