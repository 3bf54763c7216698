"""The analytic covariance against an independent Gaussian one, algebra, and DES's own."""

import csv
from dataclasses import replace

import numpy as np
import pyccl
from harness import DATA, table
from scipy.interpolate import CubicSpline

from phenoz.cosmology.covariance import gaussian_covariance, non_gaussian_covariance, whitening
from phenoz.cosmology.twopoint import STATISTIC_NAMES, Survey
from phenoz.export.twopoint import read_twopoint

FOLDER = DATA / "cosmology"
NAMES = ("xi+", "xi-", "gamma_t", "w")
# The inputs of the reference Gaussian covariance, from the README beside it.
DES = Survey(
    area_deg2=4143,
    source_density=np.array([1.476, 1.479, 1.484, 1.461]),
    shape_noise=np.array([0.243, 0.262, 0.259, 0.301]),
    lens_density=np.array([0.150, 0.107, 0.109, 0.146, 0.106, 0.100]),
)
FIDUCIAL = {
    **{"omega_m": 0.3, "omega_b": 0.048, "h": 0.69, "n_s": 0.97, "a_s": 2.19e-9},
    **{"m_nu": 0.0773, "w": -1.0},
}
BIAS = (1.5, 1.8, 1.8, 1.9, 2.3, 2.3)
ALPHA = (1.21, 1.15, 1.88, 1.97, 1.78, 2.48)
# A_s lowered from S8 = 0.826 to the 0.76 that the shear data prefer.
NEAR_BEST_FIT = FIDUCIAL | {"a_s": 2.19e-9 * (0.76 / 0.8256) ** 2}
DEFAULT = "or the file's pair counts (the default)"


def ccl_spectra(parameters, data):
    """Return Limber spectra from pyccl and halofit, with magnification and no alignments."""
    neutrinos = parameters["m_nu"] / 93.14 / parameters["h"] ** 2
    cosmology = pyccl.Cosmology(
        Omega_c=parameters["omega_m"] - parameters["omega_b"] - neutrinos,
        Omega_b=parameters["omega_b"],
        A_s=parameters["a_s"],
        mass_split="equal",
        **{name: parameters[name] for name in ("h", "n_s", "m_nu")},
    )
    if data.lenses is None:
        z = data.sources.z_mid
        tracers = [pyccl.WeakLensingTracer(cosmology, dndz=(z, n)) for n in data.sources.density]
    else:
        z, flat = data.lenses.z_mid, np.ones(len(data.lenses.z_mid))
        tracers = [
            pyccl.NumberCountsTracer(
                cosmology,
                has_rsd=False,
                dndz=(z, density),
                bias=(z, bias * flat),
                mag_bias=(z, 0.4 * alpha * flat),
            )
            for density, bias, alpha in zip(data.lenses.density, BIAS, ALPHA, strict=True)
        ]

    def spectra(ell):
        result = np.empty((len(tracers), len(tracers), len(ell)))
        for i, j in zip(*np.triu_indices(len(tracers)), strict=True):
            result[i, j] = result[j, i] = pyccl.angular_cl(
                cosmology, tracers[i], tracers[j], ell, limber_integration_method="spline"
            )
        return result

    return spectra


def fiducial_spectra(data):
    """Return CosmoSIS's spectra where there is a source, and pyccl's between lenses."""
    stored = np.load(FOLDER / "cosmosis_reference/maglim_fid_intermediate.npz")

    def at(ell, kind, i, j):
        nodes, values = stored[f"{kind}.ell"], stored[f"{kind}.bin_{i + 1}_{j + 1}"]
        return CubicSpline(np.log(nodes), values)(np.log(ell))

    def spectra(ell):
        result = np.empty((10, 10, len(ell)))
        result[4:, 4:] = ccl_spectra(FIDUCIAL, data)(ell)
        for j in range(4):
            for i in range(j, 10):
                key = ("shear_cl", i, j) if i < 4 else ("galaxy_shear_cl", i - 4, j)
                result[i, j] = result[j, i] = at(ell, *key)
        return result

    return spectra


def after_cuts(data):
    with (FOLDER / "scale_cuts.csv").open() as file:
        cuts = {
            (row["statistic"], int(row["bin1"]), int(row["bin2"])): float(row["theta_min_arcmin"])
            for row in csv.DictReader(file)
        }
    layout = data.layout
    points = zip(layout.statistic, layout.first + 1, layout.second + 1, strict=True)
    return layout.angle >= [cuts[STATISTIC_NAMES[index], i, j] for index, i, j in points]


def edgeless(layout):
    return replace(layout, pairs_kept=np.ones(len(layout)))


def error_ratio(ours, theirs):
    return np.sqrt(ours.diagonal() / theirs.diagonal())


def against_gaussian():
    data = read_twopoint(FOLDER / "des_y3_maglim_3x2pt_gausscov.fits")
    ours = gaussian_covariance(edgeless(data.layout), fiducial_spectra(data), DES)
    ratio, scale = error_ratio(ours, data.covariance), np.sqrt(data.covariance.diagonal())
    difference = np.abs(ours - data.covariance) / np.outer(scale, scale)
    rows = [
        [name, own.sum(), f"{ratio[own].min():.4f} to {ratio[own].max():.4f}"]
        + [f"{difference[own].max():.4f}"]
        for index, name in enumerate(NAMES)
        for own in [data.layout.statistic == index]
    ]
    header = ["Statistic", "Points", "Errors, ours / reference", "Largest difference / σiσj"]
    return np.abs(ratio - 1).max() < 0.01 and difference.max() < 0.02, table(header, rows)


def against_pair_counts():
    """Without signal, the variance is that of a mean over pairs."""
    layout = read_twopoint(FOLDER / "des_y3_maglim_3x2pt_gausscov.fits").layout
    ours = gaussian_covariance(edgeless(layout), lambda ell: np.zeros((10, 10, len(ell))), DES)
    i = layout.first + 4 * layout.is_lens[:, 0]
    j = layout.second + 4 * (layout.statistic == STATISTIC_NAMES.index("wtheta"))
    density = np.append(DES.source_density, DES.lens_density)
    variance = np.append(DES.shape_noise**2, np.ones(6))
    annulus = np.pi * (layout.angle_max**2 - layout.angle_min**2)
    pairs = DES.area_deg2 * 3600 * density[i] * density[j] * annulus / np.where(i == j, 2, 1)
    expected = np.where(layout.is_lens[:, 0], 1, 2) * variance[i] * variance[j] / pairs
    worst = np.abs((ours - np.diag(expected)) / np.sqrt(np.outer(expected, expected))).max()
    text = f"With no signal, the matrix is within {worst:.1e} of flat-sky pair counts' variance."
    return worst < 1e-3, text  # The sky's curvature is 4e-4 at 250 arcmin.


def against_des():
    data = read_twopoint(FOLDER / "des_y3_shear_fiducial.fits")
    best = np.loadtxt(FOLDER / "cosmosis_reference/shear_bestfit.txt")
    kept = after_cuts(data)
    data, best = data.take(kept), best[kept]
    spectra = ccl_spectra(NEAR_BEST_FIT, data)
    matrices = {"Gaussian, no edges": gaussian_covariance(edgeless(data.layout), spectra, DES)}
    halos = 0
    for name, term in (("+ super-sample", "super_sample"), ("+ connected", "connected")):
        halos += non_gaussian_covariance(
            data.layout, data.sources, None, NEAR_BEST_FIT, DES, [term]
        )
        matrices[name] = matrices["Gaussian, no edges"] + halos
    round_footprint = replace(data.layout, pairs_kept=None)
    for name, layout in (("+ a round footprint", round_footprint), (DEFAULT, data.layout)):
        matrices[name] = gaussian_covariance(layout, spectra, DES) + halos
    matrices["DES Y3"] = data.covariance
    rows, amplitude_error = [], {}
    for name, matrix in matrices.items():
        white, ratio = whitening(matrix, what=name), error_ratio(matrix, data.covariance)
        amplitude_error[name] = 1 / np.linalg.norm(white @ best)
        rows.append(
            [
                name,
                f"{np.median(ratio):.3f} ({ratio.min():.3f} to {ratio.max():.3f})",
                f"{np.mean(np.abs(ratio - 1) < 0.04):.0%}",
                f"{np.sum((white @ (data.values - best)) ** 2):.1f}",
                f"{amplitude_error[name]:.2%}",
            ]
        )
    header = [
        "Covariance",
        "Errors / DES's: median (range)",
        "Within 4%",
        "χ², 227 points",
        "Amplitude error",
    ]
    excess = np.abs(error_ratio(matrices[DEFAULT], data.covariance) - 1)
    close = np.median(excess) < 0.04 and excess.max() < 0.15
    close &= abs(amplitude_error[DEFAULT] / amplitude_error["DES Y3"] - 1) < 0.04
    return close, table(header, rows)


def main():
    passed, blocks = zip(against_gaussian(), against_pair_counts(), against_des(), strict=True)
    return all(passed), list(blocks)
