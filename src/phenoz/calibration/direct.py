"""What direct calibration needs beyond the estimator: spectra that are like the survey.

Where spectra have only the survey's own bands, a fair subsample of the wide galaxies is appended to
them, and the two together take the deep sample's place, each galaxy as its own one injection. The
appended galaxies say how the survey fills each cell, and the spectra say its redshifts.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from phenoz.arrays import BoolArray, FloatArray, IntArray, ratio
from phenoz.calibration.redshift_model import RedshiftModel
from phenoz.calibration.selection_function import SelectionFunction
from phenoz.calibration.synthesis import DONOR_WINDOW, running_median
from phenoz.photometry import to_luptitude

#: A catalogue needs this many measurements in a band for its depth there to be judged.
MIN_MEASURED = 20
#: A wide galaxy is like a spectrum that is as near as this share of them are to a wide galaxy.
NEAR = 0.95
COMPARED_ROWS = 5000
#: Two samples lack a set of bands unequally often if their counts differ by this many errors.
CLEAR_GAP = 3.0


def with_survey_noise(
    spectra: tuple[FloatArray, FloatArray],
    wide: tuple[FloatArray, FloatArray],
    catalog: IntArray,
    rng: np.random.Generator,
) -> tuple[FloatArray, FloatArray]:
    """Add the noise that spectra lack, if their photometry is deeper than the survey's.

    Less noisy galaxies scatter less between bins, so their n(z) would be too narrow.

    Parameters
    ----------
    spectra, wide
        Fluxes and errors of shape (galaxies, bands), in the same bands and unit, NaN where
        unobserved. `wide` is a fair subsample.
    catalog
        Shape (spectra,): a number for each field or catalogue that has its own depth.
    rng
        Draws the noise.

    Returns
    -------
    flux, flux_err : FloatArray
        Of the spectra. At each flux, a catalogue's median error is no less than the survey's.

    Notes
    -----
    This is the first step of a direct calibration, in which a run goes on as follows.

    1. Where the survey lacks some bands more often than the spectra do, as many spectra have those
       bands hidden. Where the spectra lack them more often, the surplus is dropped and counted. So
       is a second row with the very same fluxes, if two or more of them are not zero.
    2. Up to 200,000 wide galaxies are appended to the spectra, and the two together take the deep
       sample's place. To do that on arrays, join them in one `DeepGalaxies`, mark the wide ones
       with `appended`, and make each galaxy its own injection.
    3. Spectra that were chosen on other photometry have true fluxes that lean towards the
       selection, by the variance of the noise times the slope of ln(chance of being chosen), which
       is Tweedie's formula. The run fits that chance, and turns the lean into redshift through the
       learnt p(z). This finds about half of the real bias, and there is none if the survey's own
       fluxes chose the spectra. So the run corrects by what it finds, and counts as much again in
       the ``reweighting`` error.

    The ``halves`` and ``occupancy`` checks do not apply, and nor do the errors of the deep fields'
    zero points. Offsets between the spectra's photometry and the survey's are measured as colour
    offsets. Spectra that were chosen by colour can look like such an offset, and then widen the
    errors.
    """
    (flux, flux_err), added = spectra, np.zeros(spectra[0].shape)
    for band in range(flux.shape[1]):
        wanted = running_median(wide[0][:, band], wide[1][:, band])
        for index in np.unique(catalog):
            rows = np.flatnonzero((catalog == index) & np.isfinite(flux[:, band]))
            if len(rows) >= MIN_MEASURED:
                at, own = running_median(flux[rows, band], flux_err[rows, band])
                # Beyond the survey's range of flux, the same noise is lacking as at its ends.
                inside = flux[rows, band].clip(wanted[0][0], wanted[0][-1])
                lacking = np.interp(inside, *wanted) ** 2 - np.interp(inside, at, own) ** 2
                added[rows, band] = np.sqrt(lacking.clip(min=0))
    return flux + added * rng.standard_normal(flux.shape), np.hypot(flux_err, added)


@dataclass(frozen=True, eq=False)
class Overlap:
    """How far the spectra reach into the survey's magnitudes and colours.

    Attributes
    ----------
    share
        Of the wide galaxies, those with a spectrum nearby. It is `NEAR` for a fair sample.
    offset, scatter
        Shape (bands,), in magnitudes: the spectra's median less the survey's, and the survey's
        scatter, in the main band and then in each neighbouring colour.
    """

    share: float
    offset: FloatArray
    scatter: FloatArray


def measure_overlap(spectra: FloatArray, wide: FloatArray, noise: FloatArray, band: int) -> Overlap:
    """Compare each wide galaxy's distance to the nearest spectrum with that to other wide galaxies.

    Parameters
    ----------
    spectra, wide
        Fluxes of shape (galaxies, bands) in one unit, NaN where unobserved, in any order.
    noise
        Shape (bands,): the survey's typical flux errors.
    band
        The index of the band that stands for brightness.

    Returns
    -------
    Overlap
        From at most `COMPARED_ROWS` of each.
    """
    thinned = (
        np.random.default_rng(0).permutation(each)[:COMPARED_ROWS] for each in (spectra, wide)
    )
    own, other = (magnitude_and_colours(flux, noise, band) for flux in thinned)
    low, centre, high = np.nanquantile(other, [0.16, 0.5, 0.84], axis=0)
    scatter = np.maximum((high - low) / 2, 1e-3)
    offset = np.ma.median(np.ma.masked_invalid(own - centre), axis=0).filled(0)
    own, other = (np.nan_to_num((each - centre) / scatter) for each in (own, other))
    count = max(min(len(own), len(other) // 2), 1)
    usual = np.quantile(KDTree(other[-count:]).query(other[: -count or None])[0], NEAR)
    return Overlap(float(np.mean(KDTree(own).query(other)[0] <= usual)), offset, scatter)


def selection_shifts(
    flux: FloatArray, flux_err: FloatArray, appended: BoolArray, model: RedshiftModel
) -> FloatArray:
    """Return how far the spectra's selection may bias redshift at fixed photometry.

    Spectra are usually chosen on other photometry than the survey's. Among galaxies that the survey
    measures alike, those chosen then have true fluxes that lean towards the selection, by the
    variance of the noise times the slope of ln(chance of being chosen). That is Tweedie's formula.
    No weight on the survey's own fluxes can undo it.

    Noise flattens both measured slopes, so this is about half of that bias. The bias is zero if the
    survey's own fluxes chose the spectra. So this value is midway, and its error is as large.

    Parameters
    ----------
    flux, flux_err
        Shape (galaxies, bands): of the spectra and of a fair sample of the wide galaxies.
    appended
        Shape (galaxies,): which are those wide galaxies.
    model
        p(z) in these bands.

    Returns
    -------
    FloatArray
        Shape (galaxies,): the bias in each spectrum's redshift, and zero for the wide galaxies.
    """
    noise, main = model.features.noise, model.features.band
    selection = SelectionFunction.fit(flux[~appended], flux[appended], noise, main)

    def log_odds_and_z(at: FloatArray) -> FloatArray:
        return np.array([selection.log_odds(at), model.outputs(at)[:, 0]])

    own, shifts = np.flatnonzero(~appended), np.zeros(len(flux))
    for block in np.array_split(own, 1 + len(own) // COMPARED_ROWS):
        for band in np.eye(flux.shape[1]):
            step = np.nan_to_num(flux_err[block]) * band
            high, low = log_odds_and_z(flux[block] + step), log_odds_and_z(flux[block] - step)
            shifts[block] += (high[0] - low[0]) * (np.exp(high[1]) - np.exp(low[1])) / 4
    return shifts


def with_survey_gaps(
    spectra: FloatArray, wide: FloatArray, band: int, rng: np.random.Generator
) -> tuple[BoolArray, BoolArray]:
    """Find what makes the spectra lack each set of bands as often as wide galaxies as bright do.

    A galaxy that lacks a band is placed less well, so the spectra must share the survey's gaps.

    Parameters
    ----------
    spectra, wide
        Fluxes of shape (galaxies, bands), NaN where unobserved. `wide` is a fair subsample.
    band
        The index of the band that stands for brightness.
    rng
        Chooses the spectra.

    Returns
    -------
    hidden : BoolArray
        Shape (spectra, bands): the fluxes to take as unobserved.
    surplus : BoolArray
        Shape (spectra,): those to leave out, since they lack bands that the survey has.
    """
    own, other = (
        np.where(np.isnan(f[:, band]), np.nanmean(f, axis=1), f[:, band]) for f in (spectra, wide)
    )
    order = np.argsort(other, kind="stable")
    window = max(1, int(DONOR_WINDOW * len(order)))
    rank = np.searchsorted(other[order], own) + rng.integers(-window, window, len(own))
    donor_gaps = np.isnan(wide[order[rank.clip(0, len(order) - 1)]])
    gaps, kind = np.unique(np.vstack([np.isnan(spectra), donor_gaps]), axis=0, return_inverse=True)
    kind, wanted = kind.reshape(2, -1)
    have, want = (1.0 * np.bincount(each, minlength=len(gaps)) for each in (kind, wanted))
    whole, draw = gaps.sum(axis=1) == 0, rng.random(len(own))
    clear = ~whole & (np.abs(want - have) > CLEAR_GAP * np.sqrt(want + have))
    # Kept in proportion to the complete spectra, those of a kind are as common as in the survey.
    fair = (
        want * min(have[whole].sum() / max(want[whole].sum(), 1), 1) if want[whole].any() else want
    )
    hide = whole[kind] & (draw < (clear * ratio(want - have, want))[wanted])
    surplus = (clear & (have > want))[kind] & (draw >= ratio(fair, have)[kind])
    return donor_gaps & hide[:, None], surplus


def magnitude_and_colours(flux: FloatArray, noise: FloatArray, band: int) -> FloatArray:
    """Return the luptitude in one `band`, then the colours, of `flux` softened at `noise`."""
    level = to_luptitude(flux, noise)
    return np.column_stack([level[:, band], -np.diff(level, axis=1)])
