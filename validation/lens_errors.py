"""Giannini et al. (2025), Table 3, from DES Y6's lens n(z) and the errors of their Table 1."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import DATA
from lens_table import PAPER as TABLE_1
from lens_table import PAPER_UNIT
from modes_cosmology import PAPER, PROBES, Forecast, table_3
from modes_inputs import MODEL, write_vector

import phenoz
from phenoz.cosmology.inference import NzTreatment, build_analysis, shift_stretch_prior
from phenoz.export.twopoint import read_twopoint

LENSES = DATA / "des_y6_lens_nz/desy6_nz_maglim.txt"
SOURCES = DATA / "cosmology/des_y3_maglim_3x2pt_gausscov.fits"


def lens_nz():
    """Read densities at evenly spaced redshifts from 0, which are joined by straight lines."""
    z, *density = np.loadtxt(LENSES, unpack=True)
    density = np.array(density)
    return phenoz.RedshiftDistribution(z, density[:, 1:] + density[:, :-1])


def lens_treatment(run, method):
    """Return fixed lenses, or shifts and stretches with Table 1's errors in place of the modes."""
    if method == "fixed":
        return NzTreatment("lens", method)
    stage = ["sompz", "wz"].index(run)
    (_, shift), (width, width_err) = TABLE_1["Mean z"][stage], TABLE_1["σ68"][stage]
    sigma = PAPER_UNIT * np.concatenate([shift, np.divide(width_err, width)])
    prior = shift_stretch_prior("lens", np.outer([0, 1], np.ones(len(shift))), np.diag(sigma**2))
    return NzTreatment("lens", "shift_stretch", prior=prior)


def main():
    with tempfile.TemporaryDirectory() as folder:
        data = read_twopoint(write_vector(Path(folder), read_twopoint(SOURCES).sources, lens_nz()))
    spectra = None

    def forecast(probe, run, method, sources="shift_stretch"):
        nonlocal spectra
        analysis = build_analysis(
            data,
            phenoz.load_model(MODEL["model"]),
            task="forecast",
            synthetic=True,
            statistics=PROBES[probe],
            priors={"source_shift": "fixed"} if sources == "fixed" else {},
            lens_nz=lens_treatment(run, method),
        )
        spectra = spectra or analysis.spectra  # The forecasts share their runs of CAMB.
        return Forecast.of(replace(analysis, spectra=spectra).synthetic())

    forecasts = {key: forecast(*key) for key in PAPER if key[2] != "shift_stretch"}
    all_fixed = {probe: forecast(probe, "wz", "fixed", sources="fixed") for probe in PROBES}
    passed, (_, results) = table_3(forecasts, all_fixed)
    return passed, [results]
