"""Best bins against equal counts, on DC2 galaxies whose redshifts no run has seen.

The judge is the DESC tomography challenge's 3x2pt figure of merit, computed here on pyccl's matter
power. Each bin is both sources and lenses of unit bias, and seven parameters vary with no priors.
"""

from itertools import product

import numpy as np
import pyccl
from harness import in_parallel, table
from photo_z_bins import halves, run
from scipy.ndimage import gaussian_filter1d

SPLITS, BINS, BANDS, LEAST_GAIN = 3, 9, "griz", 0.2
F_SKY, DENSITY, SHAPE_NOISE = 0.25, 20.0, 0.26
ELL_EDGES, Z_EDGES = np.geomspace(100, 2000, 16), np.linspace(0, 3.2, 161)
COSMOLOGY = {"w0": -1.0, "wa": 0.0, "Omega_c": 0.27, "Omega_b": 0.045, "h": 0.67, "n_s": 0.96}
COSMOLOGY["sigma8"] = 0.8405
#: With nuisances each bin has a free bias and a shift of this error, and clustering ends at this k.
SHIFT_ERROR, K_MAX = 0.003, 0.3

SAME = {"density": DENSITY, "bias": 1.0, "requirement": 0.002, "redshifts": "sources"}
SURVEY = {
    "base": "lsst-y10",
    "area_deg2": F_SKY * 41253,
    "multipoles": {"min": 100, "max": 2000, "count": 8},
    "sources": {"density": DENSITY},
}
IDEAL = {"bias": "fixed", "m": "fixed", "ia_a1": "fixed", "ia_eta1": "fixed"}
IDEAL |= {"ia_beta": "fixed", "ia_eta_high": "fixed"}
#: The surveys that the bins are chosen for.
SURVEYS = {
    "the challenge's": SURVEY | {"lenses": SAME | {"k_max": 1000}, "model": {"priors": IDEAL}},
    "with nuisances": SURVEY | {"lenses": SAME | {"k_max": K_MAX}},
}


def spectra(parameters, z, nz):
    """Return shape (bands, tracers, tracers), with the sources first.

    Limber's sum is on one fixed grid. pyccl's own integrals are too noisy to differentiate without
    priors: they scattered this figure by 30%.
    """
    cosmology, a = pyccl.Cosmology(**parameters, transfer_function="eisenstein_hu"), 1 / (1 + z)
    distance, hubble = cosmology.comoving_radial_distance(a), parameters["h"] / 2997.92458
    depth = (z[1] - z[0]) / (hubble * cosmology.h_over_h0(a))
    mass = nz / nz.sum(axis=1, keepdims=True)
    behind = mass @ np.maximum(1 - distance / distance[:, None], 0)
    kernels = np.vstack(
        [1.5 * cosmology["Omega_m"] * hubble**2 * distance / a * behind, mass / depth]
    )
    ell = np.sqrt(ELL_EDGES[1:] * ELL_EDGES[:-1])
    power = [
        cosmology.nonlin_matter_power((ell + 0.5) / r, s) for r, s in zip(distance, a, strict=True)
    ]
    return np.einsum("iz,jz,zl,z->lij", kernels, kernels, power, depth / distance**2)


def merits(rows):
    """Return the challenge's figure of merit, and that with nuisances, of the true redshifts."""
    z = (Z_EDGES[1:] + Z_EDGES[:-1]) / 2
    counts = np.array(
        [np.histogram(rows["z"][rows["bin"] == n + 1], Z_EDGES)[0] for n in range(BINS)]
    )
    nz, mean = gaussian_filter1d(counts * 1.0, 1.5), counts @ z / counts.sum(axis=1)
    signal, slopes = spectra(COSMOLOGY, z, nz), []
    for name, value in COSMOLOGY.items():
        step = 0.03 * (abs(value) or 1)
        up, down = (spectra(COSMOLOGY | {name: value + s}, z, nz) for s in (step, -step))
        slopes.append((up - down) / (2 * step))
    # C_ij is bilinear in two bins' n(z), so one shifted copy of all the bins gives every shift.
    moved = [[np.interp(z - s, z, each) for each in nz] for s in (0.005, -0.005)]
    both = spectra(COSMOLOGY, z, np.vstack([nz, *moved]))
    own = np.r_[:BINS, 3 * BINS : 4 * BINS]
    by_shift = (both[:, own + BINS] - both[:, own + 2 * BINS])[:, :, own] / 0.01
    for change, kinds in ((signal, [BINS]), (by_shift, [0, BINS])):
        for index in range(BINS):
            half = change * np.isin(np.arange(2 * BINS), np.add(kinds, index))[:, None]
            slopes.append(half + half.swapaxes(1, 2))

    density = DENSITY * np.degrees(60) ** 2 * counts.sum(axis=1) / counts.sum()
    noise = np.tile(np.r_[SHAPE_NOISE**2 / density, 1 / density], (len(signal), 1))

    def merit(noise, slopes, prior):
        ratios = np.linalg.solve(signal + noise[:, None] * np.eye(2 * BINS), np.array(slopes))
        modes = F_SKY * np.diff(ELL_EDGES**2)
        fisher = np.einsum("l,alij,blji->ab", modes / 2, ratios, ratios) + np.diag(prior)
        return np.linalg.det(np.linalg.inv(fisher)[:2, :2]) ** -0.5 / (6.17 * np.pi)

    distance = pyccl.comoving_radial_distance(pyccl.CosmologyVanillaLCDM(), 1 / (1 + mean)) * 0.67
    cut = noise.copy()
    cut[:, BINS:] *= np.where(ELL_EDGES[1:, None] > K_MAX * distance, 1e8, 1)
    prior = np.r_[np.zeros(len(COSMOLOGY) + BINS), (SHIFT_ERROR * (1 + mean)) ** -2]
    return merit(noise, slopes[:7], np.zeros(7)), merit(cut, slopes, prior)


def trial(task):
    survey, seed = task
    wide, known = halves("DC2", seed)
    keys = {"tomography": {"count": BINS, "by": "galaxy", "optimise": survey is not None}}
    keys |= {"survey": SURVEYS.get(survey), "uncertainty": {"realizations": 10, "points": 4}}
    return merits(run(wide, known, BANDS, seed, **keys)[0])


def main():
    tasks = list(product([None, *SURVEYS], range(SPLITS)))
    equal, *chosen = np.reshape(in_parallel(trial, tasks), (-1, SPLITS, 2))
    gains = [each / equal - 1 for each in chosen]

    def listed(values):
        return f"{values.mean():+.0%} ({values.min():+.0%} to {values.max():+.0%})"

    header = ["Bins chosen for", "The challenge's metric", "With nuisances"]
    rows = [["Equal counts: figure of merit", *(f"{value:.3g}" for value in equal.mean(axis=0))]]
    rows += [
        [f"A survey like {name}".replace("like with", "with"), *map(listed, gain.T)]
        for name, gain in zip(SURVEYS, gains, strict=True)
    ]
    return bool(gains[0][:, 0].mean() >= LEAST_GAIN), [table(header, rows)]
