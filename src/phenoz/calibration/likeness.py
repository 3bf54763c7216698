"""Measures of how alike the injections and the wide sample are, before any map."""

import numpy as np
from scipy.stats import rankdata

from phenoz.arrays import FloatArray

SNR_GROUPS = 8
MIN_GROUP = 5


def noise_ratio(
    flux: FloatArray, flux_err: FloatArray, wide: tuple[FloatArray, FloatArray]
) -> float:
    """Return one band's errors over the wide sample's at equal signal-to-noise, or NaN.

    One survey has one relation between error and signal-to-noise, whatever galaxies are selected.

    Parameters
    ----------
    flux, flux_err
        Shape (injections,), NaN where unobserved.
    wide
        The same two for the wide galaxies, in the same unit.

    Returns
    -------
    float
        The median over groups of signal-to-noise; 1 if the noise is alike.
    """
    seen, wide_seen = np.isfinite(flux_err), np.isfinite(wide[1])
    if not (seen.any() and wide_seen.any()):
        return np.nan
    flux_err, wide_err = flux_err[seen], wide[1][wide_seen]
    snr, wide_snr = flux[seen] / flux_err, wide[0][wide_seen] / wide_err
    edges = np.quantile(wide_snr, np.linspace(0.02, 0.98, SNR_GROUPS + 1))
    group, wide_group = np.searchsorted(edges, snr), np.searchsorted(edges, wide_snr)
    pairs = [(flux_err[group == k], wide_err[wide_group == k]) for k in range(1, SNR_GROUPS + 1)]
    pairs = [pair for pair in pairs if min(map(len, pair)) >= MIN_GROUP] or [(flux_err, wide_err)]
    return float(np.median([np.median(injected) / np.median(real) for injected, real in pairs]))


def brightness(flux: FloatArray, noise: FloatArray) -> FloatArray:
    """Return each galaxy's mean flux over its observed bands, in units of each band's `noise`.

    Parameters
    ----------
    flux
        Shape (galaxies, bands), NaN where unobserved.
    noise
        Shape (bands,): a typical error, in the same unit.

    Returns
    -------
    FloatArray
        Shape (galaxies,).
    """
    return np.nanmean(flux / noise, axis=1)


def largest_gap(
    values: FloatArray, weight: FloatArray, other: FloatArray, other_weight: FloatArray
) -> float:
    """Return the Kolmogorov-Smirnov distance between two weighted samples.

    Parameters
    ----------
    values, weight
        Shape (galaxies,): the first sample, and its weights in any unit.
    other, other_weight
        The same for the second, which may be of another size.

    Returns
    -------
    float
        The largest difference between their cumulative distributions, from 0 to 1.
    """
    _, place = np.unique(np.concatenate([values, other]), return_inverse=True)
    signed = np.concatenate([weight / weight.sum(), -other_weight / other_weight.sum()])
    return float(np.abs(np.cumsum(np.bincount(place, signed))).max())


def best_rank_correlation(first: FloatArray, second: FloatArray) -> float:
    """Return the largest rank correlation between a column of `first` and one of `second`.

    Parameters
    ----------
    first, second
        Shape (galaxies, columns), with the same rows; NaN where unknown.

    Returns
    -------
    float
        Spearman's coefficient, from -1 to 1.
    """
    scores = []
    for columns in (first, second):
        ranks = rankdata(columns, axis=0, nan_policy="omit")
        centred = np.nan_to_num(ranks - (np.isfinite(ranks).sum(axis=0) + 1) / 2)
        scores.append(centred / np.maximum(np.linalg.norm(centred, axis=0), 1))
    return float(np.max(scores[0].T @ scores[1]))
