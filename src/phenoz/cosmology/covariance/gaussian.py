"""The covariance of Gaussian fields, on the full sky and scaled by the observed fraction."""

from collections.abc import Callable

import numpy as np
from scipy.interpolate import BSpline
from scipy.sparse import csr_array

from phenoz.arrays import FloatArray, IntArray
from phenoz.cosmology.covariance.projection import Projection
from phenoz.cosmology.footprint import compact_pairs_kept, disc_area
from phenoz.cosmology.legendre import ARCMINUTE, spin_factor
from phenoz.cosmology.twopoint import SHEAR, STATISTICS, Layout, Survey
from phenoz.errors import InputError

SKY_DEG2 = 4 * np.pi * (180 / np.pi) ** 2
NODES_PER_DECADE = 50
# Beyond this the spectra continue as 1 / l^2. Noise dominates wherever that matters.
LAST_SPECTRUM = 30_000


def steradians(survey: Survey) -> float:
    """Return the survey's solid angle."""
    if not 0 < survey.area_deg2 <= np.ceil(SKY_DEG2):
        raise InputError(
            f"the survey's area is {survey.area_deg2:g} deg2, and must be above 0 and at most "
            f"the sky's {SKY_DEG2:,.0f}"
        )
    return 4 * np.pi * min(survey.area_deg2 / SKY_DEG2, 1.0)


def gaussian_covariance(
    layout: Layout, spectra: Callable[[IntArray], FloatArray], survey: Survey
) -> FloatArray:
    """Return the Gaussian covariance of some points.

    Cov[C_ij, C_km] = (T_ik T_jm + T_im T_jk) / ((2l + 1) f_sky), where T is signal plus noise.
    In real space the product of two noises converges slowly in l, so it is added in closed form.
    It allows for the layout's `pairs_kept`, or without those for the edges of a round footprint.

    Parameters
    ----------
    layout
        The points: correlation functions or bands of C_l, and not both.
    spectra
        Called once, with multipoles from 1 to at most `LAST_SPECTRUM`. Returns noiseless spectra
        of shape (tracers, tracers, multipoles): the survey's sources, then its lenses.
    survey
        The area, densities and shape noise.

    Returns
    -------
    ndarray
        Shape (points, points), in the layout's order.
    """
    area, noise, sources = steradians(survey), _noise(survey), len(survey.source_density)
    projection = Projection.from_layout(
        layout, sources=sources, lenses=len(noise) - sources, described_by="the survey"
    )
    count = int(NODES_PER_DECADE * np.log10(projection.ell_max))
    ell = np.unique(np.round(np.geomspace(1, projection.ell_max, count)).astype(int))
    if projection.pairs.max() < sources:  # Shear alone needs no spectra of lenses.
        signal = _signal(spectra, ell, {sources, len(noise)})
    else:
        signal = _signal(spectra, ell, {len(noise)})
    white = np.diag(noise[: len(signal)])[:, :, None] * np.ones(len(ell))
    # The kernels turn convergence into shear, and shape noise is white in shear.
    if projection.harmonic:
        white[:sources, :sources, 1:] /= spin_factor(ell[1:]) ** 2
        return _band_covariance(projection, (signal + white) * np.sqrt(4 * np.pi / area), ell)
    white[:sources, :sources, 1:] /= 1 - 2 / (ell[1:] * (ell[1:] + 1.0))
    total, (k, m) = signal + white, projection.pairs.T

    def coupling(pair: int) -> FloatArray:
        i, j = projection.pairs[pair]
        direct, crossed = (
            signal[i, a] * total[j, b] + white[i, a] * signal[j, b] for a, b in ((k, m), (m, k))
        )
        return (direct + crossed) * (4 * np.pi / area)

    covariance = projection.combine(_kernel_products(projection.kernels, ell), coupling)
    _add_pure_noise(covariance, layout, projection, noise, area, _pairs_kept(layout, survey))
    return covariance


def _pairs_kept(layout: Layout, survey: Survey) -> FloatArray:
    kept, footprint = layout.pairs_kept, "the footprint"
    if kept is None:
        kept = compact_pairs_kept(layout, survey.area_deg2)
        footprint = f"a round footprint of {survey.area_deg2:g} deg2"
    if not np.all(kept > 0):
        raise InputError(
            f"{footprint} has no pairs as far apart as {layout.angle_min[~(kept > 0)].min():.4g} "
            "arcmin, where the data have points. Check the area, and name the survey's own "
            "randoms or mask under covariance:"
        )
    return kept


def _noise(survey: Survey) -> FloatArray:
    """Return each tracer's white noise spectrum, in steradians."""
    sources, sigma, lenses = (
        np.asarray(values, dtype=float)
        for values in (survey.source_density, survey.shape_noise, survey.lens_density)
    )
    if sources.shape != sigma.shape:
        raise InputError(
            f"the survey has {sources.size} source densities and {sigma.size} values of shape noise"
        )
    density = np.append(sources, lenses)
    if not (np.all(density > 0) and np.all(np.isfinite(sigma) & (sigma >= 0))):
        raise InputError("the survey's densities must be positive, and its shape noise 0 or more")
    return np.append(sigma**2, np.ones(len(lenses))) * ARCMINUTE**2 / density


def _signal(
    spectra: Callable[[IntArray], FloatArray], ell: IntArray, tracers: set[int]
) -> FloatArray:
    asked = ell[ell <= LAST_SPECTRUM]
    signal = np.asarray(spectra(asked), dtype=float)
    if signal.shape not in {(count, count, len(asked)) for count in tracers}:
        raise InputError(
            f"the survey has densities for {max(tracers)} bins of sources and lenses, and the "
            f"spectra have shape {signal.shape} at {len(asked)} multipoles"
        )
    if not np.isfinite(signal).all():
        raise InputError("the spectra for the covariance are not finite")
    tail = signal[:, :, -1:] * (asked[-1] / ell[len(asked) :]) ** 2
    return np.concatenate([signal, tail], axis=2)


def _node_weights(nodes: IntArray) -> csr_array:
    """Return each node's share of a term over 2l + 1, with shape (nodes, multipoles from 0).

    l^2 times the product of spectra is linear in ln l between nodes. The weights are then
    positive, which keeps the covariance positive definite.
    """
    ell, knots = np.arange(1, nodes[-1] + 1), np.log(np.pad(nodes, 1, "edge"))
    hats = BSpline.design_matrix(np.log(ell), knots, 1).tocoo()
    at = ell[hats.row]
    weight = hats.data * (nodes[hats.col] / at) ** 2 / (2 * at + 1)
    return csr_array((weight, (hats.col, at)))


def _kernel_products(kernels: FloatArray, nodes: IntArray) -> FloatArray:
    """Return each node's share of the sum of K_a K_b / (2l + 1) over every multipole."""
    products, weights = np.empty((len(kernels), len(kernels), len(nodes))), _node_weights(nodes)
    for number in range(len(nodes)):
        share = weights[[number]]
        weighted = kernels[:, share.indices] * np.sqrt(share.data)
        products[:, :, number] = weighted @ weighted.T
    return products


def _band_covariance(projection: Projection, total: FloatArray, nodes: IntArray) -> FloatArray:
    """Return Wick's sum for spectra `total` at `nodes`, skipping bands that share no multipole."""
    kernels, kernel_of = projection.kernels, projection.kernel_of
    tracers, weights = projection.pairs[projection.pair_of], _node_weights(nodes).tocsc()
    covariance = np.zeros((len(kernel_of), len(kernel_of)))
    for number, kernel in enumerate(kernels):
        ell = np.flatnonzero(kernel)
        shares = (kernels[number:, ell] * kernel[ell]) @ weights[:, ell].T
        rows, used = np.flatnonzero(kernel_of == number), shares.any(axis=0)
        columns = np.flatnonzero(np.isin(kernel_of, number + np.flatnonzero(shares.any(axis=1))))
        (i, j), (k, m), spectra = tracers[rows].T, tracers[columns].T, total[:, :, used]
        weighted = spectra[k] * shares[:, used][kernel_of[columns] - number, None]
        products = weighted @ spectra[m].mT  # Shape (columns, tracers, tracers).
        block = products[:, i, j] + products[:, j, i]
        covariance[np.ix_(columns, rows)], covariance[np.ix_(rows, columns)] = block, block.T
    return covariance


def _add_pure_noise(
    covariance: FloatArray,
    layout: Layout,
    projection: Projection,
    noise: FloatArray,
    area: float,
    kept: FloatArray,
) -> None:
    """Add the variance of counting pairs, which points share only where their annuli overlap.

    E and B modes have equal noise. They add in xi+ and in xi-, and cancel between the two.
    """
    inner, outer = disc_area(layout.angle_min), disc_area(layout.angle_max)
    curves = np.column_stack([layout.statistic, projection.pair_of])
    for statistic, pair in np.unique(curves, axis=0):
        rows = np.flatnonzero((layout.statistic == statistic) & (projection.pair_of == pair))
        low, high, (i, j) = inner[rows], outer[rows], projection.pairs[pair]
        shared = np.maximum(np.minimum.outer(high, high) - np.maximum.outer(low, low), 0)
        power = (
            noise[i]
            * noise[j]
            * (2 if i == j else 1)
            * (2 if STATISTICS[statistic].tracers == SHEAR else 1)
        )
        size = (high - low) * np.sqrt(kept[rows])
        covariance[np.ix_(rows, rows)] += power / area * shared / np.outer(size, size)
