"""From the catalogues of sheared mocks to bins, n(z) and measured xi±."""

from dataclasses import replace
from pathlib import Path

from harness import SOURCE, Survey

import phenoz
from phenoz import matter
from phenoz.mock import PRESETS, Effects, Universe
from phenoz.pipeline.cosmo.measure import Measured, measure
from phenoz.pipeline.cosmo.measure_config import MeasureConfig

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


def measured_mock(seed, folder) -> Measured:
    """Write a mock in `folder`, run phenoz on it, and measure xi± in the run's bins."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    survey = Survey(Universe(PRESET, seed, EFFECTS), folder)
    run = phenoz.run(survey.config(uncertainty={"realizations": 0}))
    # The shapes have no additive bias, and taking out the tile's mean shear would lower xi+.
    sources = {"run": {"path": run.folder}, "subtract_mean": False}
    return measure(MeasureConfig(sources=sources, angles=ANGLES), threads=1)
