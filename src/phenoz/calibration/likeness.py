"""How like the injections are to the wide sample and to their deep galaxies, before any map."""

import numpy as np

from phenoz.arrays import FloatArray, ratio
from phenoz.calibration.wrong_redshifts import ENOUGH_BANDS, WrongShare, measure_wrong_share

SNR_GROUPS = 8
MIN_GROUP = 5
MIN_LINKS = 100
#: Fluxes that vary by less than this many errors cannot test a link.
LEAST_SPREAD = 2.0
#: A band helps to test the links if this share of the galaxies have it.
MIN_OBSERVED = 0.8
#: The test of redshifts takes quantities that vary about as much as ln(1 + z) does.
SPREAD = 0.15
TRIMMINGS = 8
#: In bands whose median signal-to-noise is lower, noise alone makes outliers in colour.
COLOUR_SNR = 5.0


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


def measure_wrong_links(
    flux: FloatArray, noise: FloatArray, deep_flux: FloatArray, *, same_bands: bool
) -> WrongShare:
    """Count the injections that are tied to the wrong deep galaxy, as wrong redshifts are counted.

    The deep photometry predicts each injection's brightness and its spectral slope. Among the
    brightest, the outliers of each are counted against those that shuffled links would give.

    Parameters
    ----------
    flux, deep_flux
        Shapes (injections, wide bands) and (injections, deep bands): each one's fluxes, and its
        deep galaxy's, NaN where unobserved.
    noise
        Shape (wide bands,): the injections' typical errors.
    same_bands
        Whether the deep bands are the wide ones. If not, only brightness is tested.

    Returns
    -------
    WrongShare
        Of the brightness or the colour, whichever surely shows more. The links are `unrelated` if
        both say so. Nothing is measured if the injections are few, or differ only by noise.
    """
    snr, deep = (
        each[:, np.isfinite(each).mean(axis=0) >= MIN_OBSERVED]
        for each in (flux / noise, deep_flux)
    )
    same_bands &= deep.shape == deep_flux.shape
    whole = np.isfinite(snr).all(axis=1) & np.isfinite(deep).all(axis=1)
    snr, deep = snr[whole], deep[whole]
    if len(snr) < max(MIN_LINKS, 10 * deep.shape[1]) or not (snr.size and deep.size):
        return WrongShare()
    if np.all(np.ptp(np.quantile(snr, [0.16, 0.84], axis=0), axis=0) < 2 * LEAST_SPREAD):
        return WrongShare()
    # Softened alike, the two catalogues' magnitudes are nearly linear in each other.
    wide, deep = _softened(snr), _softened(deep)
    design, tests = np.column_stack([deep, np.ones(len(deep))]), []
    clear = wide[:, np.median(snr, axis=0) >= COLOUR_SNR]
    slope = clear @ np.linspace(-1, 1, clear.shape[1])
    colours = [slope] if same_bands and clear.shape[1] > 1 else []
    for values in (wide.mean(axis=1), *colours):
        if values.std() > 0:
            scaled = SPREAD * (values - values.min()) / values.std()
            predicted, faintness = _trimmed_fit(design, scaled), -deep.min(axis=1)
            share, _ = measure_wrong_share(
                np.expm1(scaled), predicted, faintness, ENOUGH_BANDS, exchanged=True
            )
            tests.append(share)
    related = [test for test in tests if not test.unrelated]
    return max(related or tests, key=lambda test: (test.least, -test.error), default=WrongShare())


def _softened(flux: FloatArray) -> FloatArray:
    """Return magnitudes that are linear in flux below each band's median, whatever its unit."""
    return np.arcsinh(ratio(flux, np.median(np.abs(flux), axis=0)))


def _trimmed_fit(design: FloatArray, values: FloatArray) -> FloatArray:
    """Return a linear fit to the half of the `values` that it fits best, which outliers leave."""
    kept = np.ones(len(values), dtype=bool)
    for _ in range(TRIMMINGS):
        fitted = design @ np.linalg.lstsq(design[kept], values[kept])[0]
        kept = np.abs(values - fitted) <= np.median(np.abs(values - fitted))
    return fitted
