"""The real 2dFLenS galaxies, split into a reference and a sample whose n(z) is to be recovered."""

import numpy as np
import pyarrow.parquet as pq

from phenoz.clustering import Objects, PairSettings, cross_correlate, kernels

Z_EDGES = np.linspace(0.15, 0.7, 12)
#: The ranges of an imagined photo-z, with errors of 0.06, that make the bins.
BINS = {"All": (-1, 2), "Near": (-1, 0.45), "Far": (0.45, 2)}


def read(folder, name):
    table = pq.read_table(folder / f"2dflens/2dflens_kidss_{name}.pqt")
    return Objects(*(table[key].to_numpy() for key in ("RA", "Dec", "wei", "redshift")))


def recover(folder, seed, bins=tuple(BINS), patches=None):
    """Return, for each bin of a random half: its size, χ², and true and recovered mean z."""
    galaxies, rng = read(folder, "data"), np.random.default_rng(seed)
    hidden = rng.random(len(galaxies)) < 0.5
    photo_z = galaxies.z + rng.normal(0, 0.06, len(galaxies))
    members = [galaxies[hidden & (photo_z > BINS[n][0]) & (photo_z <= BINS[n][1])] for n in bins]
    blind = [Objects(each.ra, each.dec, np.ones(len(each))) for each in members]
    settings = PairSettings(seed=seed, patches=patches)
    randoms = read(folder, "rand_5x")
    mask = Objects(randoms.ra, randoms.dec, np.ones(len(randoms)))
    data = cross_correlate(blind, galaxies[~hidden], randoms, Z_EDGES, settings, wide_randoms=mask)
    return [compare(data, index, each.z) for index, each in enumerate(members)]


def compare(data, index, true_z):
    """Set the measurement against the truth, with one free number: the hidden galaxies' bias."""
    slices, fine = len(data.z), np.linspace(0.1, 0.75, 66)
    own = slice(index * slices, (index + 1) * slices)
    w, covariance, response = data.w[index], data.covariance[own, own], kernels(fine, data)[0]
    template = data.bias * (np.histogram(true_z, fine)[0] / len(true_z) @ response)
    bias = template @ np.linalg.solve(covariance, w)
    bias /= template @ np.linalg.solve(covariance, template)
    covariance = covariance + np.diag((bias * template * data.bias_err / data.bias) ** 2)
    residual = w - bias * template

    # Up to a constant, w / (b_r w_m) is n(z): this mean owes nothing to the true redshifts.
    unit = data.bias * response.sum(axis=0)
    mean = np.average(data.z, weights=w / unit)
    slope = (data.z - mean) / unit / np.sum(w / unit)
    return {
        "galaxies": len(true_z),
        "bias": bias,
        "chi2": residual @ np.linalg.solve(covariance, residual),
        "points": slices - 1,
        "true": true_z.mean(),
        "mean": mean,
        "error": np.sqrt(slope @ covariance @ slope),
    }
