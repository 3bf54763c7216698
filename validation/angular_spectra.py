"""C_l against the Core Cosmology Library, and LSST's figures of merit against its requirements."""

import numpy as np
import pyccl as ccl
from cosmology.ccl_vectors import ccl_cosmology, ccl_tracers, tracer_numbers
from harness import DATA, table
from scipy.special import ndtr

from phenoz.cosmology.theory import CambSpectra, Theory, z_max_for
from phenoz.cosmology.twopoint import STATISTIC_NAMES, Layout, TwoPoint
from phenoz.nz import RedshiftDistribution

FOLDER = DATA / "surveys/lsst_srd"
CL_TOLERANCE, FOM_TOLERANCE = 0.005, 0.15
#: The document's bands, of which it keeps those below l = 3,000.
EDGES, KEPT = np.geomspace(20, 15_000, 21), 15
#: Its figure of merit for shear, and its area over that of its covariance.
PUBLISHED = {"Y1": (13.11, 11808.28 / 18000), "Y10": (34.62, 14202.63 / 18000)}
#: Each parameter's fiducial value, and its prior's width over 0.64.
VARIED = {
    **{"w": (-1.0, 0.5), "wa": (0.0, 1.3), "omega_m": (0.3156, 0.15), "sigma8": (0.831, 0.2)},
    **{"n_s": (0.9645, 0.1), "omega_b": (0.0492, 0.005), "h": (0.6727, 0.125)},
    **{"ia_a1": (5.92, 2.5), "ia_beta": (1.1, 1.0), "ia_eta1": (-0.47, 1.5)},
    "ia_eta_high": (0.0, 0.5),
}
FIXED = {"m_nu": 0.0, "ia_z0": 0.3, "ia_mag_limit": 24.5}
#: CCL's nonlinear model, the changes to `POINT`, and the limit.
AGAINST_CCL = {
    "CCL's halofit, w = -1": ("halofit", {}, CL_TOLERANCE),
    "CCL's halofit, w = -0.8": ("halofit", {"w": -0.8}, CL_TOLERANCE),
    "CCL's halofit, w = -0.9, wa = -0.4": ("halofit", {"w": -0.9, "wa": -0.4}, None),
    "CAMB's halofit, w = -0.9, wa = -0.4": ("takahashi", {"w": -0.9, "wa": -0.4}, CL_TOLERANCE),
    "CAMB's halofit, w = -1.1, wa = 0.5": ("takahashi", {"w": -1.1, "wa": 0.5}, CL_TOLERANCE),
    "HMcode, w = -0.8, wa = -0.7": ("hmcode", {"w": -0.8, "wa": -0.7, "m_nu": 0.06}, CL_TOLERANCE),
}
POINT = {"omega_m": 0.3156, "omega_b": 0.0492, "h": 0.6727, "n_s": 0.9645, "a_s": 2.1e-9}
POINT |= {"m_nu": 0.0, "w": -1.0, "ia_a1": 0.5, "ia_eta1": 0.0, "ia_z0": 0.62}
POINT |= {f"bias_{i}": 1.4 + 0.18 * i for i in range(1, 6)}
POINT |= {f"magnification_{i}": 0.0 for i in range(1, 6)}


def binned(name, scatter, edges=None, *, folder=FOLDER):
    """Return a parent sample in bins of photo-z, by default five of equal counts."""
    low, z, high, density = np.loadtxt(folder / f"nz_{name}.txt").T
    if edges is None:
        edges = np.interp(
            np.linspace(0, 1, 6), np.cumsum([0, *density]) / density.sum(), [0, *high]
        )
    below = ndtr((edges[:, None] - z) / (scatter * (1 + z)))
    return RedshiftDistribution(np.append(low[0], high), density * np.diff(below, axis=0))


def at_multipoles(ell, **bins):
    """Return the layout of every spectrum at each of `ell`, with no windows."""
    curves = Layout.of_bands(np.arange(len(ell) + 1), **bins)
    scales = ell[curves.angle_min.astype(int)]
    return Layout(curves.statistic, curves.first, curves.second, scales, scales, scales)


def ccl_errors(nonlinear, changes, ell):
    """Return each statistic's worst error, for LSST Y1's bins."""
    sources, lenses = binned("Y1_source", 0.05), binned("Y1_lens", 0.03, np.linspace(0.2, 1.2, 6))
    layout, point = at_multipoles(ell, sources=5, lenses=5), POINT | changes
    spectra = CambSpectra(nonlinear.replace("takahashi", "halofit"), z_max_for(sources, lenses))
    theory = Theory(layout, sources, lenses, spectra, reference={}, non_limber=False, rsd=False)
    cosmology = ccl_cosmology(point, nonlinear)
    tracers = ccl_tracers(cosmology, TwoPoint(layout, None, None, sources, lenses), point)
    first, second = tracer_numbers(layout, 5)[:, :: len(ell)]
    theirs = np.concatenate(
        [
            ccl.angular_cl(cosmology, tracers[i], tracers[j], ell)
            for i, j in zip(first, second, strict=True)
        ]
    )
    error = np.abs(theory.predict(point)[0] / theirs - 1)
    # With the source in front, lensing and alignments cancel, and a ratio means nothing.
    behind = sources.mean[layout.second] > lenses.mean[layout.first]
    compared = behind | (layout.is_lens[:, 0] == layout.is_lens[:, 1])
    return {
        STATISTIC_NAMES[index]: error[compared & (layout.statistic == index)].max()
        for index in np.unique(layout.statistic)
    }


def against_ccl():
    passed, rows = True, []
    for name, (*case, limit) in AGAINST_CCL.items():
        errors = ccl_errors(*case, np.geomspace(20, 3000, 30).round())
        passed &= limit is None or bool(max(errors.values()) < limit)
        rows.append(
            [
                name,
                *(f"{error:.2%}" for error in errors.values()),
                f"{limit:.1%}" if limit else "None",
            ]
        )
    return passed, table(
        ["Worst difference from CCL", *(f"`{name}`" for name in errors), "Limit"], rows
    )


def forecast(year, spectra):
    """Return the figure of merit, and the median and worst errors of the fiducial spectra."""
    layout = Layout.of_bands(EDGES, sources=5)
    kept = layout.angle_min < EDGES[KEPT]
    centres = at_multipoles(np.sqrt(EDGES[1:] * EDGES[:-1]), sources=5).take(kept)
    theory = Theory(centres, binned(f"{year}_source", 0.05), None, spectra, reference={})
    fiducial, widths = np.transpose(list(VARIED.values())) * [[1], [0.64]]

    def predict(rows):
        point = dict(zip(VARIED, np.atleast_2d(rows).T, strict=True))
        s8 = point["sigma8"] * np.sqrt(point["omega_m"] / 0.3)
        return theory.predict(point | FIXED | {"s8": s8})

    steps = np.diag(0.1 * widths)
    slopes = (predict(fiducial + steps) - predict(fiducial - steps)) / (0.2 * widths[:, None])
    inverse = np.loadtxt(FOLDER / f"shear_{year}_inverse_cov.txt")[:, 2].reshape(300, 300)
    fisher = slopes @ (PUBLISHED[year][1] * inverse[np.ix_(kept, kept)]) @ slopes.T
    covariance = np.linalg.inv(fisher + np.diag(widths**-2))
    theirs = np.loadtxt(FOLDER / f"shear_{year}_fid.txt")[kept, 1]
    error = np.abs(predict(fiducial)[0] / theirs - 1)
    return np.linalg.det(covariance[:2, :2]) ** -0.5, np.median(error), error.max()


def against_requirements():
    passed, rows, spectra = True, [], CambSpectra(z_max=4.1)
    for year, (published, _) in PUBLISHED.items():
        merit, *errors = forecast(year, spectra)
        passed &= bool(abs(merit / published - 1) < FOM_TOLERANCE)
        change = f"{merit / published - 1:+.1%}"
        rows.append([year, f"{merit:.2f}", published, change, *(f"{e:.1%}" for e in errors)])
    header = ["LSST shear", "Figure of merit", "Published", "Difference"]
    return passed, table([*header, "Median difference in C_l", "Worst"], rows)


def main():
    passed, tables = zip(against_ccl(), against_requirements(), strict=True)
    return all(passed), list(tables)
