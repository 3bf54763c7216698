"""DES Y3's data vectors, and CosmoSIS's predictions of them, read without the package's readers."""

import csv
import json
import re
from dataclasses import dataclass

import numpy as np
from astropy.io import fits

from phenoz.cosmology.twopoint import STATISTIC_NAMES, Layout, TwoPoint
from phenoz.nz import RedshiftDistribution

SHEAR, MAGLIM = "des_y3_shear_2pt.fits", "des_y3_maglim_3x2pt_gausscov.fits"

# CosmoSIS's names, as patterns, and ours.
NAMES = {
    r"cosmological_parameters/(omega_m|omega_b|n_s|a_s|w)": r"\1",
    r"cosmological_parameters/h0": "h",
    r"cosmological_parameters/mnu": "m_nu",
    r"intrinsic_alignment_parameters/(a\d)": r"ia_\1",
    r"intrinsic_alignment_parameters/alpha(\d)": r"ia_eta\1",
    r"intrinsic_alignment_parameters/bias_ta": "ia_b_ta",
    r"intrinsic_alignment_parameters/z_piv": "ia_z0",
    r"shear_calibration_parameters/m(\d)": r"m_\1",
    r"wl_photoz_errors/bias_(\d)": r"source_shift_\1",
    r"lens_photoz_errors/bias_(\d)": r"lens_shift_\1",
    r"lens_photoz_errors/width_(\d)": r"lens_stretch_\1",
    r"bias_lens/b(\d)": r"bias_\1",
    r"mag_alpha_lens/alpha_(\d)": r"magnification_\1",
}


@dataclass(frozen=True)
class Vectors:
    """A data file after DES's scale cuts, and the folder of predictions."""

    data: TwoPoint
    kept: np.ndarray
    folder: object

    @classmethod
    def read(cls, data_dir, name):
        folder = data_dir / "cosmology"
        whole = read_twopoint(folder / name)
        with (folder / "scale_cuts.csv").open() as file:
            cuts = {
                (
                    STATISTIC_NAMES.index(row["statistic"]),
                    int(row["bin1"]),
                    int(row["bin2"]),
                ): float(row["theta_min_arcmin"])
                for row in csv.DictReader(file)
            }
        layout = whole.layout
        keys = zip(layout.statistic, layout.first + 1, layout.second + 1, strict=True)
        kept = layout.angle >= [cuts[key] for key in keys]
        return cls(whole.take(kept), kept, folder / "cosmosis_reference")

    def parameters(self, name):
        """Return the parameters of one of CosmoSIS's predictions, by our names."""
        stored = json.loads((self.folder / f"{name}.json").read_text())["parameters"]
        return {
            match.expand(ours): 2 * (value - 1) if key.startswith("mag_alpha") else value
            for key, value in stored.items()
            for pattern, ours in NAMES.items()
            if (match := re.fullmatch(pattern, key))
        }

    def sigma8(self, name):
        return json.loads((self.folder / f"{name}.json").read_text())["sigma_8"]

    def cosmosis(self, name):
        return np.loadtxt(self.folder / f"{name}.txt")[self.kept]

    def distance(self, first, second):
        """Return the chi-square of the difference between vectors, or batches of them."""
        difference = np.atleast_2d(first - second)
        solved = np.linalg.solve(self.data.covariance, difference.T).T
        return np.sum(difference * solved, axis=1).squeeze()


def read_twopoint(path):
    with fits.open(path) as file:
        tables = {
            index: file[name].data for index, name in enumerate(STATISTIC_NAMES) if name in file
        }

        def joined(column, dtype=float):
            return np.concatenate([table[column] for table in tables.values()]).astype(dtype)

        statistic = np.concatenate([np.full(len(table), index) for index, table in tables.items()])
        bins = (joined(column, int) - 1 for column in ("BIN1", "BIN2"))
        layout = Layout(statistic, *bins, *map(joined, ("ANG", "ANGLEMIN", "ANGLEMAX")))
        samples = (
            read_distribution(file[name].data) if name in file else None
            for name in ("nz_source", "nz_lens")
        )
        return TwoPoint(layout, joined("VALUE"), file["COVMAT"].data.astype(float), *samples)


def read_distribution(table):
    edges = np.append(table["Z_LOW"], table["Z_HIGH"][-1])
    density = np.array([table[name] for name in table.names if name.startswith("BIN")])
    return RedshiftDistribution(edges, density * np.diff(edges))
