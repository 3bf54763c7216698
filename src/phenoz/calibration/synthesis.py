"""Injections made from deep galaxies, with the wide sample's noise and selection."""

from dataclasses import dataclass

import numpy as np

from phenoz.arrays import BoolArray, FloatArray, IntArray, ratio

#: A galaxy takes its depth from a wide galaxy within this share of the sample in brightness.
DONOR_WINDOW = 0.02
QUANTILE_BINS = 12
RAKING_PASSES = 5


@dataclass(frozen=True, eq=False)
class Synthesized:
    """The injections that the wide survey would select.

    Attributes
    ----------
    galaxy
        Shape (injections,): the index of each one's deep galaxy.
    flux, flux_err
        Shape (injections, bands), in the unit of the inputs; NaN where unobserved.
    weight
        Shape (injections,). It includes one over the times that the galaxy was injected.
    """

    galaxy: IntArray
    flux: FloatArray
    flux_err: FloatArray
    weight: FloatArray


def synthesize(
    deep: tuple[FloatArray, FloatArray],
    wide: tuple[FloatArray, FloatArray],
    wide_weight: FloatArray,
    *,
    repeats: int,
    rng: np.random.Generator,
) -> Synthesized:
    """Observe each deep galaxy `repeats` times as the wide survey would.

    The selection is learnt from the wide sample, so it may have been made before the file was
    written. Injections outside its range of any flux, colour or signal-to-noise ratio are not
    selected, and the rest are weighted to share its distribution in each flux and colour.

    Parameters
    ----------
    deep, wide
        Fluxes and errors of shape (galaxies, bands), in the same bands and units, NaN where
        unobserved. `wide` is a fair subsample of the selected wide galaxies.
    wide_weight
        Shape (wide galaxies,), in any unit.
    repeats
        How often each deep galaxy is injected.
    rng
        Draws the noise, and the wide galaxies whose errors are copied.

    Returns
    -------
    Synthesized
        The selected injections, in the order of their deep galaxies.
    """
    galaxy = np.repeat(np.arange(len(deep[0])), repeats)
    deep_flux, deep_err = deep[0][galaxy], deep[1][galaxy]
    flux_err = _wide_errors(deep_flux, *wide, rng)
    added = np.sqrt(np.maximum(flux_err**2 - deep_err**2, 0))
    flux = deep_flux + added * rng.standard_normal(deep_flux.shape)
    flux_err = np.where(np.isfinite(flux), np.maximum(flux_err, deep_err), np.nan)

    noise = np.nanmedian(wide[1], axis=0)
    features, wide_features = fluxes_and_colours(flux, noise), fluxes_and_colours(wide[0], noise)
    selected = (
        np.isfinite(flux).any(axis=1)
        & _within_range(features, wide_features)
        & _within_range(_signal_to_noise(flux, flux_err), _signal_to_noise(*wide))
    )
    weight = _rake(features[selected], wide_features, wide_weight) / repeats
    return Synthesized(galaxy[selected], flux[selected], flux_err[selected], weight)


def _wide_errors(
    flux: FloatArray, wide_flux: FloatArray, wide_err: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Borrow a similar wide galaxy's errors, scaled along each band's trend with flux."""
    noise = np.nanmedian(wide_err, axis=0)
    brightness = np.nansum(wide_flux / noise, axis=1)
    order = np.argsort(brightness, kind="stable")
    rank = np.searchsorted(brightness[order], np.nansum(flux / noise, axis=1))
    window = max(1, int(DONOR_WINDOW * len(order)))
    low, high = np.maximum(rank - window, 0), np.minimum(rank + window, len(order))
    donor = order[rng.integers(low, high)]

    flux_err = wide_err[donor]
    for band in range(flux.shape[1]):
        trend = running_median(wide_flux[:, band], wide_err[:, band])
        at_donor = np.interp(wide_flux[donor, band], *trend)
        flux_err[:, band] *= np.interp(flux[:, band], *trend) / at_donor
    return flux_err


def running_median(x: FloatArray, y: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the medians of `x` and of `y`, both of shape (rows,), in up to 30 ranges of `x`."""
    order = np.argsort(x, kind="stable")[: np.isfinite(x).sum()]
    parts = np.array_split(order, np.clip(len(order) // 50, 1, 30))
    medians = np.array([[np.median(x[part]), np.median(y[part])] for part in parts])
    return medians[:, 0], medians[:, 1]


def fluxes_and_colours(flux: FloatArray, noise: FloatArray) -> FloatArray:
    """Return the features that are matched: each band's asinh flux, then each adjacent colour.

    Parameters
    ----------
    flux, noise
        Shapes (galaxies, bands) and (bands,). The features are softened far below the `noise`, so
        that a cut in ordinary colour is a cut in these too.

    Returns
    -------
    FloatArray
        Shape (galaxies, 2 bands - 1).
    """
    level = np.arcsinh(flux / (0.01 * noise))
    return np.hstack([level, np.diff(level, axis=1)])


def _signal_to_noise(flux: FloatArray, flux_err: FloatArray) -> FloatArray:
    per_band = flux / flux_err
    return np.column_stack([per_band, np.sqrt(np.nansum(per_band.clip(min=0) ** 2, axis=1))])


def _within_range(values: FloatArray, reference: FloatArray) -> BoolArray:
    low, high = np.fmin.reduce(reference, axis=0), np.fmax.reduce(reference, axis=0)
    return ~np.any((values < low) | (values > high), axis=1)


def _rake(features: FloatArray, wide_features: FloatArray, wide_weight: FloatArray) -> FloatArray:
    """Weight rows to match the wide sample in each feature, by iterative proportional fitting."""
    margins = []
    for column, wide_column in zip(features.T, wide_features.T, strict=True):
        seen, wide_seen = np.isfinite(column), np.isfinite(wide_column)
        if wide_seen.any():
            edges = np.quantile(wide_column[wide_seen], np.arange(1, QUANTILE_BINS) / QUANTILE_BINS)
            wide_group = np.searchsorted(edges, wide_column[wide_seen])
            target = np.bincount(wide_group, wide_weight[wide_seen], QUANTILE_BINS)
            margins.append((seen, np.searchsorted(edges, column[seen]), target / target.sum()))

    weight = np.ones(len(features))
    for seen, group, target in margins * RAKING_PASSES:
        current = np.bincount(group, weight[seen], QUANTILE_BINS).astype(np.float64)
        weight[seen] *= ratio(target * current.sum(), current)[group]
    return weight
