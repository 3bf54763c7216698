"""Offsets between the wide sample's photometry and the injections', and what they do to n(z).

An offset moves the wide galaxies' locus in colour away from the injections'. Each sample is
described by its means of some smooth kernels in magnitude and colour, and the offsets are fitted to
the difference by generalised least squares, with shot noise and the deep fields' sample variance.
The kernels take the fluxes themselves, because a map's cells lie along the locus, and hardly see a
move across it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from scipy.spatial.distance import cdist

from phenoz.arrays import FloatArray, IntArray, ratio
from phenoz.calibration import CalibratedPair, CalibrationSample
from phenoz.calibration.maps import WideMap
from phenoz.calibration.parts import fair_part
from phenoz.calibration.redshift_model import RedshiftModel
from phenoz.calibration.synthesis import QUANTILE_BINS, fluxes_and_colours
from phenoz.nz import midpoints
from phenoz.parallel import Map
from phenoz.photometry import flux_ratio, to_luptitude
from phenoz.seeds import Stream, stream_seed
from phenoz.uncertainty.factored import one_hot
from phenoz.uncertainty.response import GALAXY_BIAS, FixedBins, fix_bins
from phenoz.uncertainty.sampler import Slices

#: The prior: all bands' offsets are normal with one of these deviations, in magnitudes, at these
#: chances. Most surveys are calibrated to a few millimagnitudes, and a few are far off.
PRIOR_SIGMAS, PRIOR_CHANCES = np.array([0.003, 0.01, 0.03, 0.1]), np.array([0.8, 0.15, 0.04, 0.01])
#: The samples are compared in at most this many kernels, with at least this many galaxies for each.
KERNELS, GALAXIES_PER_KERNEL = 100, 20
#: A kernel is as wide as the distance to this neighbour among their centres.
WIDTH_NEIGHBOUR = 3
#: The most rows times bands of a sample that are compared, and that are assigned again.
COMPARED_FLUXES, MOVED_FLUXES = 120_000, 60_000
#: The estimate is made again from about this many galaxies with redshifts, and as many without.
RESPONDING_GALAXIES = 60_000
#: The derivatives' steps, in magnitudes. Kernels are smooth, but injections must change cells.
KERNEL_STEP, CELL_STEP = 1e-4, 0.03


@dataclass(frozen=True, eq=False)
class ColourOffsets:
    """How much fainter the wide sample is than the injections of the same galaxies would be.

    Attributes
    ----------
    mean, covariance
        Shapes (bands,) and (bands, bands): of the offsets' posterior, in magnitudes. The data tell
        the differences between bands, and little about their sum.
    response
        Shape (bands, bins, n_z): the change in the true mass of each interval, per magnitude.
    """

    mean: FloatArray
    covariance: FloatArray
    response: FloatArray

    @property
    def changes(self) -> FloatArray:
        """Independent errors of the mass, of shape (bands, bins, n_z).

        The estimate is not corrected, so they hold the offsets that are measured as well as those
        that cannot be excluded.
        """
        root = np.linalg.cholesky(self.covariance + np.outer(self.mean, self.mean))
        return np.tensordot(root.T, self.response, 1)

    def against(self, band: int) -> tuple[FloatArray, FloatArray]:
        """Return each band's offset less that of one `band`, and its error, of shape (bands,)."""
        variance = np.diag(self.covariance)
        variance = variance + variance[band] - 2 * self.covariance[band]
        return self.mean - self.mean[band], np.sqrt(variance.clip(min=0))


def measure_offsets(
    pairs: Sequence[CalibratedPair],
    wide: Sequence[tuple[FloatArray, FloatArray]],
    injections: Sequence[tuple[FloatArray, FloatArray]],
    *,
    area_deg2: ArrayLike,
    galaxy_bias: float = GALAXY_BIAS,
    colour_selected: bool = False,
    photo_z: RedshiftModel | None = None,
    seed: int = 1,
    map: Map = map,
) -> ColourOffsets:
    """Measure the offsets of the wide sample's magnitudes from the injections', and their effect.

    The samples may differ in their numbers by magnitude, which says nothing of an offset: a limit
    stays where it is when the galaxies move.

    Each sample is described by its means of up to 100 Gaussian kernels in magnitude and colour,
    over at most 120,000 fluxes of galaxies that have every band. The offsets are fitted to the
    difference of those means by generalised least squares, and a reduced χ² over 1 widens their
    covariance. Under the prior, the offsets are normal with a deviation of 0.003, 0.01, 0.03 or 0.1
    mag, with probabilities of 80, 15, 4 and 1%. Samples that are too small to compare get the prior
    alone.

    The response of n(z) comes from assigning some injections again, with each band moved by ±0.03
    mag. A large deep sample is represented by 60,000 random galaxies with redshifts, and as many
    without.

    A run measures the offsets whenever it has errors, except under ``estimator: des``. It sets
    `colour_selected` for synthesized injections, and for bins from a column that have injections.
    It gives `photo_z` in direct calibration, and for bins by galaxy.

    Parameters
    ----------
    pairs
        One for the source bins, or one for each lens bin.
    wide
        For each pair, a fair subsample of its wide galaxies: their fluxes, of shape
        (galaxies, bands) and from blue to red, and their weights, of shape (galaxies,).
    injections
        For each pair, the fluxes and errors of all its injections, of shape (injections, bands).
    area_deg2, galaxy_bias
        Of the deep fields, as for `error_model`.
    colour_selected
        Whether the numbers by each band and each colour say nothing either, as when both samples
        are cut in colour, or the injections were weighted to match the wide sample. Only the shape
        of the locus is then compared.
    photo_z
        A p(z) in the wide bands, from which the offsets' effect is then taken. That is needed where
        an offset would move galaxies between pairs, or in direct calibration on the deep map too.
        The pairs are then compared as one sample.
    seed
        Fixes the kernels, and the rows that are used of a large sample.
    map
        Shares out the pairs, as the `map` of an executor does.

    Returns
    -------
    ColourOffsets
        What `error_model` takes.
    """
    bins = fix_bins(pairs, area_deg2, galaxy_bias)
    tasks = zip(bins, (pair.wide_map for pair in pairs), wide, injections, strict=True)
    stream, noise = stream_seed(seed, Stream.COLOUR_OFFSETS), pairs[0].wide_map.noise
    compared, responses = zip(*map(partial(_prepare, photo_z, stream), tasks), strict=True)
    if photo_z is not None:
        shares = [(pair.wide.weight.sum(), _own_weights(pair.sample).sum()) for pair in pairs]
        compared = (_pooled(compared, np.array(shares), stream),)
    scores, informations = zip(
        *map(partial(_compare, noise, colour_selected), compared), strict=True
    )
    mean, covariance = _posterior(np.sum(scores, axis=0), np.sum(informations, axis=0))
    return ColourOffsets(mean, covariance, np.concatenate(responses, axis=1))


def offset_covariance(offsets: ColourOffsets | None, slices: Slices) -> FloatArray:
    """Return the covariance that any `offsets` give the `slices`, of shape (slices, slices)."""
    if offsets is None:
        return np.zeros((len(slices.mass),) * 2)
    rows = np.array([slices.total(change) for change in offsets.changes])
    return rows.T @ rows


@dataclass(frozen=True, eq=False)
class _Sample:
    """Rows of `flux` whose `weight` sums to one. The rows of one `galaxy` are not independent."""

    flux: FloatArray
    weight: FloatArray
    galaxy: IntArray

    @classmethod
    def thinned(
        cls, flux: FloatArray, weight: FloatArray, galaxy: IntArray, rng: np.random.Generator
    ) -> Self:
        """Keep some of the rows that have weight and every band, in a random order."""
        usable = np.flatnonzero(np.isfinite(flux).all(axis=1) & (weight > 0))
        rows = rng.permutation(usable)[: COMPARED_FLUXES // flux.shape[1]]
        return cls(flux[rows], weight[rows] / weight[rows].sum(), galaxy[rows])

    def scatter(self, values: FloatArray) -> FloatArray:
        """Return each row's influence on the means of `values`, of shape (rows, kernels)."""
        return self.weight[:, None] * (values - self.weight @ values)

    def shot_noise(self, values: FloatArray) -> FloatArray:
        """Return the covariance of the means of `values`."""
        galaxies, index = np.unique(self.galaxy, return_inverse=True)
        by_galaxy = one_hot(index, len(galaxies)).T @ self.scatter(values)
        return by_galaxy.T @ by_galaxy

    def slopes(self, kernels: "_Kernels") -> FloatArray:
        """Return the means' change per magnitude in each half, of shape (2, bands, kernels)."""
        half = np.unique(self.galaxy, return_inverse=True)[1] % 2
        weight = self.weight * (half == np.arange(2)[:, None])
        weight /= weight.sum(axis=1, keepdims=True)
        return kernels.slopes(self.flux, weight)


@dataclass(frozen=True, eq=False)
class _Compared:
    """Two samples, and `_structure` for the `injected` rows. `rng` goes on where it left off."""

    wide: _Sample
    injected: _Sample
    structure: FloatArray
    rng: np.random.Generator


def _own_weights(sample: CalibrationSample) -> FloatArray:
    """Return the injections' weights, but zero for any that are wide galaxies themselves."""
    injections = sample.injections
    return injections.weight * (
        1 if sample.appended is None else ~sample.appended[injections.galaxy]
    )


def _prepare(
    photo_z: RedshiftModel | None,
    seed: int,
    task: tuple[FixedBins, WideMap, tuple[FloatArray, FloatArray], tuple[FloatArray, FloatArray]],
) -> tuple[_Compared, FloatArray]:
    """Return what is compared of one pair, and its response."""
    bins, wide_map, (wide_flux, wide_weight), (flux, flux_err) = task
    galaxy, rng = bins.sample.injections.galaxy, np.random.default_rng(seed)
    wide = _Sample.thinned(wide_flux, wide_weight, np.arange(len(wide_flux)), rng)
    injected = _Sample.thinned(flux, _own_weights(bins.sample), galaxy, rng)
    if photo_z is None:
        response = _response(bins, wide_map, flux, flux_err, rng)
    else:
        response = _learnt_response(bins, photo_z, flux, rng)
    structure = _structure(bins, injected.galaxy)
    return _Compared(
        wide, replace(injected, galaxy=bins.galaxies[injected.galaxy]), structure, rng
    ), response


def _pooled(parts: Sequence[_Compared], shares: FloatArray, seed: int) -> _Compared:
    """Join the pairs, whose wide samples and injections have these `shares`: (pairs, 2)."""
    rng, joined = np.random.default_rng(seed), []
    for samples, share in zip(
        zip(*((p.wide, p.injected) for p in parts), strict=True), shares.T, strict=True
    ):
        weight = np.concatenate(
            [each.weight * part for each, part in zip(samples, share, strict=True)]
        )
        joined.append((np.vstack([each.flux for each in samples]), weight))
    wide = _Sample.thinned(*joined[0], np.arange(len(joined[0][1])), rng)
    rows = _Sample.thinned(*joined[1], np.arange(len(joined[1][1])), rng)
    galaxy = np.concatenate([each.injected.galaxy for each in parts])[rows.galaxy]
    structure = np.vstack([each.structure for each in parts])[rows.galaxy]
    return _Compared(wide, replace(rows, galaxy=galaxy), structure, rng)


def _compare(
    noise: FloatArray, colour_selected: bool, samples: _Compared
) -> tuple[FloatArray, FloatArray]:
    """Return the score and the information, as `_least_squares` does."""
    wide, injected, bands = samples.wide, samples.injected, len(noise)
    fewest = min(len(wide.galaxy), len(np.unique(injected.galaxy)))
    count = min(KERNELS, fewest // GALAXIES_PER_KERNEL)
    if bands == 1 or count <= max(bands, WIDTH_NEIGHBOUR):
        return np.zeros(bands), np.zeros((bands, bands))

    kernels = _Kernels.placed(wide.flux, noise, count, colour_selected).beyond_margins(injected)
    # A galaxy at the centre of a kernel would count in it more than chance allows.
    wide = _Sample.thinned(wide.flux[count:], wide.weight[count:], wide.galaxy[count:], samples.rng)
    of_wide, of_injected = kernels.at(wide.flux), kernels.at(injected.flux)
    covariance = wide.shot_noise(of_wide) + injected.shot_noise(of_injected)
    shells = injected.scatter(of_injected).T @ samples.structure
    # The samples lie at either end of the offset, so their mean slope serves for a large one too.
    slopes = wide.slopes(kernels) + injected.slopes(kernels)
    difference = wide.weight @ of_wide - injected.weight @ of_injected
    return _least_squares(difference, covariance + shells @ shells.T, slopes / 2)


@dataclass(frozen=True, eq=False)
class _Kernels:
    """Gaussians in magnitude and colour, less the part that a sample's margins can predict.

    The margins are the numbers by magnitude or, if `colour_selected`, by every band and colour.
    `knots` are where their piecewise linear functions bend, and `by_margin` is the regression.
    """

    noise: FloatArray
    colour_selected: bool
    whitening: FloatArray
    centres: FloatArray
    variance: FloatArray
    knots: FloatArray
    by_margin: FloatArray | None = None

    @classmethod
    def placed(cls, flux: FloatArray, noise: FloatArray, count: int, colour_selected: bool) -> Self:
        """Centre kernels on the first `count` of the galaxies that have this `flux`."""
        place = _coordinates(flux, noise)
        whitening = _whitening(np.cov(place, rowvar=False))
        centres = place[:count] @ whitening
        distance = np.sort(cdist(centres, centres, "sqeuclidean"), axis=1)[:, WIDTH_NEIGHBOUR]
        quantiles = np.linspace(0.01, 0.99, QUANTILE_BINS)
        knots = np.quantile(_margins(flux, noise, colour_selected), quantiles, axis=0).T
        return cls(noise, colour_selected, whitening, centres, distance.clip(min=1e-6), knots)

    def beyond_margins(self, sample: _Sample) -> Self:
        """Return kernels whose means do not change, to first order, with the `sample`'s margins."""
        ramps = self._ramps(sample.flux)
        weighted = ramps.T * sample.weight
        inverse = np.linalg.pinv(weighted @ ramps, rcond=1e-10, hermitian=True)
        return replace(self, by_margin=inverse @ (weighted @ self.at(sample.flux)))

    def at(self, flux: FloatArray) -> FloatArray:
        """Return their values for each galaxy, of shape (galaxies, kernels)."""
        values = self._gaussians(self._powers(flux))
        if self.by_margin is not None:
            values -= self._ramps(flux) @ self.by_margin
        return values

    def slopes(self, flux: FloatArray, weight: FloatArray) -> FloatArray:
        """Return the change per magnitude of ``weight @ at(flux)``: (sums, bands, kernels)."""
        assert self.by_margin is not None
        powers, ramps, changes = self._powers(flux), weight @ self._ramps(flux), []
        gaussians = self._gaussians(powers)
        for scale in flux_ratio(-KERNEL_STEP * np.eye(flux.shape[1])):
            moved = weight[:, None] * (self._powers(flux * scale) - powers).T
            of_margins = (weight @ self._ramps(flux * scale) - ramps) @ self.by_margin
            changes.append(np.sum(moved @ gaussians * self._exponents, axis=1) - of_margins)
        return np.stack(changes, axis=1) / KERNEL_STEP

    @property
    def _exponents(self) -> FloatArray:
        """The logarithm of each Gaussian is `_powers` times this."""
        squares = np.sum(self.centres**2, axis=1)
        distance = np.vstack([-2 * self.centres.T, np.ones(len(squares)), squares])
        return distance / (-2 * self.variance)

    def _powers(self, flux: FloatArray) -> FloatArray:
        place = _coordinates(flux, self.noise) @ self.whitening
        return np.column_stack([place, np.einsum("ij,ij->i", place, place), np.ones(len(place))])

    def _gaussians(self, powers: FloatArray) -> FloatArray:
        values = powers @ self._exponents
        return np.exp(values.clip(min=-100, out=values), out=values)  # Underflow is slow.

    def _ramps(self, flux: FloatArray) -> FloatArray:
        margins = np.ascontiguousarray(_margins(flux, self.noise, self.colour_selected).T)
        ramps = np.ones((1 + self.knots[:, 1:].size, len(flux)))
        past = ramps[1:].reshape(len(margins), -1, len(flux))
        np.subtract(margins[:, None], self.knots[:, :-1, None], out=past)
        past /= np.diff(self.knots).clip(min=1e-9)[..., None]
        return ramps.clip(0, 1, out=ramps).T


def _coordinates(flux: FloatArray, noise: FloatArray) -> FloatArray:
    level = to_luptitude(flux, noise)
    return np.column_stack([level[:, len(noise) // 2], np.diff(level, axis=1)])


def _margins(flux: FloatArray, noise: FloatArray, colour_selected: bool) -> FloatArray:
    every = fluxes_and_colours(flux, noise)
    return every if colour_selected else every[:, [len(noise) // 2]]


def _whitening(covariance: FloatArray) -> FloatArray:
    """Return the columns that have unit variance, without the directions that have none."""
    variance, axes = np.linalg.eigh(covariance)
    kept = variance > 1e-9 * variance.max()
    return axes[:, kept] / np.sqrt(variance[kept])


def _structure(bins: FixedBins, galaxy: IntArray) -> FloatArray:
    """Return how one standard deviation of each shell changes the weight of each `galaxy`."""
    sample = bins.sample
    weight = np.bincount(sample.injections.galaxy, _own_weights(sample), len(sample.deep_cell))
    by_cell = sample.deep_cell_means(bins.shells, sample.has_redshift)
    known, own = sample.has_redshift[galaxy, None], bins.shells[galaxy].toarray()
    variance = bins.fields.combined_variance(sample.redshifts.z_edges[-1], 1.0 * weight)
    return np.where(known, own, by_cell[sample.deep_cell[galaxy]]) * np.sqrt(variance)


def _least_squares(
    difference: FloatArray, covariance: FloatArray, slopes: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return s and F, where the offsets δ have the log-likelihood s · δ - δ · F · δ / 2.

    `slopes` are measured twice, on independent halves. Their product has no noise squared in it,
    which would shrink the offsets. If the samples differ in other ways too, the covariance is
    widened by the reduced χ².
    """
    whitening = _whitening(covariance)
    difference, (first, second) = difference @ whitening, slopes @ whitening
    template = (first + second) / 2
    residual = difference - np.linalg.lstsq(template.T, difference, rcond=None)[0] @ template
    reduced_chi2 = residual @ residual / max(len(residual) - len(template), 1)
    # The projection on the templates has the mean gain · δ, and the covariance of their products.
    gain = (first @ second.T + second @ first.T) / 2
    weighted = gain @ np.linalg.pinv(template @ template.T, hermitian=True) / max(reduced_chi2, 1)
    return weighted @ template @ difference, weighted @ gain


def _posterior(score: FloatArray, information: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the offsets' mean and covariance, under the prior's mixture of normals."""
    variance = PRIOR_SIGMAS[:, None, None] ** 2
    covariances = np.linalg.inv(information + np.eye(len(score)) / variance)
    means = covariances @ score
    log_evidence = (means @ score + np.linalg.slogdet(covariances / variance)[1]) / 2
    chance = special.softmax(log_evidence + np.log(PRIOR_CHANCES))
    mean = chance @ means
    return mean, np.tensordot(chance, covariances, 1) + ((means - mean).T * chance) @ (means - mean)


def _response(
    bins: FixedBins,
    wide_map: WideMap,
    flux: FloatArray,
    flux_err: FloatArray,
    rng: np.random.Generator,
) -> FloatArray:
    """Make the estimate again with some injections moved each way, and scale the change to all."""
    part, kept = fair_part(bins.sample, RESPONDING_GALAXIES, rng)
    injections, count, bands = part.injections, kept.sum(), flux.shape[1]
    rows = np.sort(rng.permutation(count)[: MOVED_FLUXES // bands])
    flux, flux_err = (each[np.flatnonzero(kept)[rows]] for each in (flux, flux_err))

    def mass(offsets: FloatArray) -> FloatArray:
        cell = injections.wide_cell.copy()
        moved = flux * flux_ratio(-offsets)
        cell[rows] = wide_map.som.assign(moved, flux_err, threads=1, device="cpu")
        sample = replace(part, injections=replace(injections, wide_cell=cell))
        return replace(bins, sample=sample).mass

    changes = np.array([mass(step) - mass(-step) for step in CELL_STEP * np.eye(bands)])
    return changes * count / len(rows) / (2 * CELL_STEP)


def _learnt_response(
    bins: FixedBins, photo_z: RedshiftModel, flux: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Tilt each bin as its galaxies' expected redshifts move, once an offset is undone."""
    injections, (count, bands) = bins.sample.injections, flux.shape
    rows = rng.permutation(count)[: MOVED_FLUXES // bands]
    inside = bins.cell_bin[injections.wide_cell[rows]] == np.arange(bins.n_bins)[:, None]
    weight = inside * injections.weight[rows]

    def mean(offsets: FloatArray) -> FloatArray:
        z = np.expm1(photo_z.outputs(flux[rows] * flux_ratio(offsets))[:, 0])
        return ratio(weight @ z, weight.sum(axis=1))

    shifts = np.array([mean(step) - mean(-step) for step in CELL_STEP * np.eye(bands)])
    z, mass = midpoints(bins.sample.redshifts.z_edges), bins.mass
    tilt = mass * (z - (mass @ z)[:, None])
    return shifts[..., None] / (2 * CELL_STEP) * ratio(tilt, (tilt @ z)[:, None])
