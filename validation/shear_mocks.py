"""From the catalogues of sheared mocks to bins, n(z), measured xi± and S8."""

from dataclasses import replace

from harness import SOURCE, in_parallel, mean_and_error, table, written

import phenoz
from phenoz import matter
from phenoz.cosmology.theory import CambSpectra
from phenoz.mock import PRESETS, Effects, Universe

#: The cosmology of `phenoz.matter`, whose spectrum is Takahashi's halofit.
TRUE_COSMOLOGY = {
    "omega_m": matter.OMEGA_M,
    "omega_b": 0.045,
    "h": matter.H0 / 100,
    "n_s": 0.96,
    "a_s": 2.1e-9,
    "m_nu": 0.0,
}
#: One tile 34 degrees wide. Without shape noise, few galaxies measure its shear well.
PRESET = replace(
    PRESETS[SOURCE],
    galaxies=100_000,
    pixel_arcmin=4.0,
    wide_clustering=False,
    shape_noise=0.0,
    deep_galaxies=30_000,
    injections=3,
    redshifts="complete",
)
EFFECTS = replace(Effects.ideal(), lensing=True)
#: Below five pixels, the mock's xi- is wrong.
ANGLES = {"min_arcmin": 20.0, "max_arcmin": 250.0, "count": 11}


MOCKS = 10
OTHERS = ("omega_m", "omega_b", "h", "n_s", "m_nu", "m", "source_shift")
ALIGNMENTS = ("ia_a1", "ia_a2", "ia_eta1", "ia_eta2", "ia_b_ta")
FIT = {
    "task": "chain",
    "parameters": TRUE_COSMOLOGY | dict.fromkeys(ALIGNMENTS, 0),
    "priors": dict.fromkeys(OTHERS + ALIGNMENTS, "fixed") | {"s8": [0.6, 1.1]},
    "cuts": {"xip": 20, "xim": 20},
    # A survey's shape noise weights the points. The scatter between mocks gives the error.
    "covariance": {
        "area_deg2": 1165,
        "source_density": [5] * 4,
        "shape_noise": [0.26] * 4,
        "terms": ["gaussian"],
    },
    "sampler": {"live_points": 100, "effective_samples": 1000},
}


def fitted_s8(seed):
    """Write a mock, run phenoz on it, measure xi± in the run's bins, and fit S8."""
    with written(Universe(PRESET, seed, EFFECTS)) as survey:
        run = phenoz.run(survey.config(uncertainty={"realizations": 0}))
        # The shapes have no additive bias, and taking out the tile's mean shear would lower xi+.
        measure = {
            "sources": {"run": {"path": run.folder}, "subtract_mean": False},
            "angles": ANGLES,
        }
        shared = {"model": "des-y3-shear", "report": False}
        phenoz.cosmo(
            shared | {"task": "measure", "measure": measure, "output": survey.folder / "xi"}
        )
        paths = {"data": survey.folder / "xi/measured.fits", "output": survey.folder / "chain"}
        return phenoz.cosmo(shared | FIT | paths)["parameters"]["s8"]["mean"]


def main():
    found = in_parallel(fitted_s8, range(1, MOCKS + 1))
    (mean, error), truth = (
        mean_and_error(found),
        CambSpectra().amplitudes(TRUE_COSMOLOGY)["s8"].item(),
    )
    row = [f"{truth:.4f}", f"{mean:.4f} ± {error:.4f}", " ".join(f"{value:.3f}" for value in found)]
    return abs(mean - truth) < 3 * error, [
        table(["Input S8", "Mean of the fits", "Each mock"], [row])
    ]
