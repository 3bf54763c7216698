"""The error model of n(z), and the ensemble drawn from it (Giannini et al. 2025, Section 4).

Each bin is cut into slices of redshift. The terms that are linear give the slices a covariance,
which lognormal factors reproduce. The zero points and redshift biases are not linear: they move the
centre of the draws, and draw n is made at point n of their hypercube, modulo the number of points.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from operator import matmul
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from phenoz.arrays import FloatArray, IntArray, ratio
from phenoz.calibration import CalibratedPair, DeepMap, Postprocessing, stacked_nz
from phenoz.calibration.maps import cell_positions
from phenoz.calibration.smoothing import Smoothing
from phenoz.errors import InputError
from phenoz.nz import Ensemble, RedshiftDistribution
from phenoz.parallel import Map
from phenoz.seeds import Stream, stream_seed
from phenoz.simd.devices import Device
from phenoz.uncertainty.colour_offsets import ColourOffsets, offset_covariance
from phenoz.uncertainty.dirichlet import PublishedSampler
from phenoz.uncertainty.perturbations import Perturbations, ZeroPoints, perturb
from phenoz.uncertainty.postprocess import Postprocessed, postprocess
from phenoz.uncertainty.redshift_bias import transport
from phenoz.uncertainty.response import GALAXY_BIAS, FixedBins, fix_bins
from phenoz.uncertainty.sampler import (
    QUANTILES,
    Lognormal,
    Sampler,
    Slices,
    linear_variances,
)
from phenoz.uncertainty.streaming import Totals, split_draws, sum_draws
from phenoz.uncertainty.term_scatter import TermScatter
from phenoz.uncertainty.terms import (
    ErrorInputs,
    ErrorSource,
    MapEstimate,
    covariance_terms,
    deep_map_noise,
)
from phenoz.uncertainty.thinning import thinned

Method = Literal["response", "3sdir"]
#: The draws from which 3sDir's terms of the budget are measured.
BUDGET_DRAWS = 2000
#: The draws from which the tempered sampler of `phenoz.clustering` learns its prior.
PRIOR_DRAWS = 20_000
MIN_DRAWS = 10
DES_ZERO_POINTS, DEFAULT_POSTPROCESSING = ZeroPoints(), Postprocessing(learnt=True)


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """All that the draws of n(z) are made from. `error_model` makes one.

    The draws scatter about the cross-fitted estimate. A perturbation multiplies each of its slices
    by the ratio of two `FixedBins` estimates, with the perturbation and without.

    Attributes
    ----------
    estimate
        The n(z) of every bin, after postprocessing.
    pairs, bins
        The pairs of maps, and each one's estimate with its bins held fixed. That is not balanced,
        which would undo a change of zero points that the learnt p(z) does not follow. A large
        pair keeps only a fair part of its galaxies without redshifts.
    slices
        The slices of the estimate before postprocessing.
    smoothings
        For each bin the matrix, of shape (n_z, n_z), that smooths a draw. Empty if none does.
    learnt
        Whether those matrices were learnt from the data.
    terms
        Each linear term's covariance, of shape (slices, slices).
    lognormal
        The factors that give the slices the sum of those.
    perturbations
        The hypercube.
    published
        Whether 3sDir draws the shot noise and sample variance, which `terms` then lacks.
    key
        Fixes the random numbers.
    """

    estimate: RedshiftDistribution
    pairs: Sequence[CalibratedPair]
    bins: list[FixedBins]
    slices: Slices
    smoothings: list[Smoothing]
    learnt: bool
    terms: dict[ErrorSource, FloatArray]
    lognormal: Lognormal
    perturbations: Perturbations
    published: bool
    key: int

    def draws(self, numbers: ArrayLike) -> FloatArray:
        """Make some of the draws. Each depends only on the model and on its own number.

        Parameters
        ----------
        numbers
            Shape (draws,): whole numbers from 0.

        Returns
        -------
        FloatArray
            Shape (draws, bins, n_z), float32: the probability in each interval of `estimate`.
        """
        numbers = checked_numbers(numbers)
        draws = np.empty((len(numbers), *self.estimate.mass.shape), dtype=np.float32)
        point = numbers % self.perturbations.points
        for index in np.unique(point).tolist():
            sampler = self.sampler(index)
            draws[point == index] = sampler.histograms(sampler.draw(numbers[point == index]))
        return draws

    def sampler(self, point: int | None = None) -> Sampler:
        """Return the sampler at a `point` of the hypercube or, for None, with nothing perturbed."""
        if point is None:
            return self.postprocessed(self._sampler(self.bins, self._mass, self.slices.spreads))
        return self.postprocessed(self.rough(point)).stretched(self.perturbations.stretches[point])

    def postprocessed(self, rough: Sampler) -> Sampler:
        """Return the histogram's `rough` sampler with its slices smoothed and piled up."""
        spreads, n_z = rough.spreads, self.estimate.mass.shape[1]
        if self.smoothings:
            spreads = list(map(matmul, spreads, self.smoothings))
        if n_z < len(rough.z_edges) - 1:
            spreads = [np.add.reduceat(spread, np.arange(n_z), axis=1) for spread in spreads]
        return replace(rough, z_edges=self.estimate.z_edges, spreads=spreads)

    def rough(self, point: int) -> Sampler:
        """Return the histogram's sampler at a `point`, without the stretch of failed redshifts."""
        perturbed, masses, moves = [], [], []
        step, normals = np.diff(self.slices.estimate.z_edges[:2]), self.perturbations.normals[point]
        for index, (pair, bins) in enumerate(zip(self.pairs, self.bins, strict=True)):
            if (cell := self.perturbations.deep_cells(point, index, pair)) is not None:
                bins = replace(bins, sample=replace(bins.sample, deep_cell=cell))
            perturbed.append(bins)
            groups = self.perturbations.groups[index]
            weight = (groups.members @ bins.sharing.calibrator_weight(bins.sample)).T
            masses.append(ratio(weight, weight.sum(axis=1, keepdims=True)) @ groups.interval)
            steps = groups.shifts @ normals / step
            moves += [transport(groups.interval, w, steps) if steps.any() else None for w in weight]
        spreads = [
            spread if move is None else spread @ move
            for spread, move in zip(self.slices.spreads, moves, strict=True)
        ]
        return self._sampler(perturbed, np.vstack(masses), spreads)

    @property
    def _mass(self) -> FloatArray:
        return np.vstack([bins.mass for bins in self.bins])

    def _sampler(
        self, perturbed: list[FixedBins], mass: FloatArray, spreads: list[FloatArray]
    ) -> Sampler:
        """Return the sampler about the `perturbed` estimate, whose n(z) is `mass`."""
        slices = self.slices
        centre = slices.rescaled(self._mass, mass)
        masses = np.split(slices.estimate.mass, np.cumsum([b.n_bins for b in perturbed])[:-1])
        published = (
            list(map(PublishedSampler.from_bins, perturbed, masses)) if self.published else []
        )
        return Sampler(
            slices.estimate.z_edges, centre, spreads, self.key, self.lognormal, published
        )


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The ensemble of n(z), and where its scatter comes from. `draw_ensemble` makes one.

    Attributes
    ----------
    ensemble
        The draws' moments and quantiles, and the first 1,000 of the draws themselves.
    points
        The points of the hypercube that they were made at.
    budget
        By each `ErrorSource`'s name, the variance of the means and of the widths σ68, of shape
        (2, bins). ``"cross_term"`` is the ensemble's variance less the sum of the others.
    prior_draws
        Shape (20,000, slices): draws on the estimate's slices, if they were kept for clustering.
    prior_spreads
        With learnt smoothing those slices are the histogram's, which a copula describes far better.
        These matrices, of shape (a bin's slices, n_z), then take them to the smooth n(z).
    scatter
        How each term moves n(z), if that was kept.
    """

    ensemble: Ensemble
    points: int
    budget: dict[str, FloatArray]
    prior_draws: FloatArray | None
    prior_spreads: list[FloatArray] | None = None
    scatter: TermScatter | None = None


def error_model(
    pairs: Sequence[CalibratedPair],
    *,
    area_deg2: ArrayLike,
    galaxy_bias: float = GALAXY_BIAS,
    method: Method = "response",
    zero_points: ZeroPoints | None = DES_ZERO_POINTS,
    redshift_shifts: Sequence[sparse.csr_array] | None = None,
    colour_offsets: ColourOffsets | None = None,
    points: int = 100,
    retrained_maps: int = 3,
    postprocessing: Postprocessing | Postprocessed = DEFAULT_POSTPROCESSING,
    seed: int = 1,
    device: Device = "auto",
    map: Map = map,
) -> ErrorModel:
    """Model the errors of n(z). This trains further deep maps, and can take a while.

    A pair's own ``nz`` is the histogram, because smoothing needs the fields' areas. The model's
    ``estimate`` is the smoothed n(z) that a run gives. Pass ``postprocessing=Postprocessing()`` for
    the histogram and its draws.

    In a large deep sample, the zero points and the retrained maps use every galaxy with a redshift,
    but only a random part of the others, with raised weights. That part has 100,000 galaxies, or
    half as many as there are redshifts if that is more, and only the change in n(z) is taken from
    it. ``"3sdir"`` uses them all.

    Parameters
    ----------
    pairs
        One for the source bins, or one for each lens bin.
    area_deg2
        Shape (fields,), or a number for one field: the area in square degrees, for sample
        variance. It is infinite for galaxies drawn from the whole sky.
    galaxy_bias
        The deep galaxies' linear bias.
    method
        For shot noise and sample variance: the estimate's linear ``"response"`` to each galaxy,
        or ``"3sdir"`` as published.
    zero_points
        The errors between the deep fields' zero points, or None if they are exact.
    redshift_shifts
        For each pair, how errors in its photo-z catalogues move each redshift, from `bias_shifts`.
        By default every redshift is exact.
    colour_offsets
        Of the wide sample from the injections, from `measure_offsets`. By default there are none.
    points
        The size of the hypercube of zero points and redshift biases.
    retrained_maps
        How many further deep maps measure the scatter between maps.
    postprocessing
        The smoothing and any pile-up, of the estimate and of every draw. A run passes what they
        have already made of these pairs.
    seed
        Fixes the hypercube and the draws.
    device
        Where the deep galaxies are assigned, as for `SOM.assign`.
    map
        Shares out the slow work, as the `map` of an executor does.

    Returns
    -------
    ErrorModel
        What `draw_ensemble` takes.
    """
    if method not in get_args(Method):
        raise InputError(f"choose one of {get_args(Method)}, not {method!r}", key="method")
    raw, published = stacked_nz(pairs), method == "3sdir"
    slices = Slices.from_estimate(raw, quantiles=1 if published else QUANTILES)
    # 3sDir draws its shot noise from the perturbed sample's own counts, so it needs them all.
    kept = [(pair, slice(None)) if published else thinned(pair, seed) for pair in pairs]
    parts = [part for part, _ in kept]
    if redshift_shifts is not None:
        redshift_shifts = [s[rows] for s, (_, rows) in zip(redshift_shifts, kept, strict=True)]
    fix = partial(fix_bins, area_deg2=area_deg2, galaxy_bias=galaxy_bias)
    bins = fix(parts)
    linear = partial(_linear_terms, pairs, fix, slices, not published)
    on_maps = [
        _map_tasks(*each, retrained_maps, device) for each in zip(pairs, parts, bins, strict=True)
    ]
    hypercube = partial(
        perturb, parts, zero_points, redshift_shifts, points=points, seed=seed, device=device
    )
    work: list[Callable[[], Any]] = [linear, hypercube, *chain.from_iterable(on_maps)]
    terms, perturbations, *found = map(_call, work)
    maps = [[found.pop(0) for _ in tasks] for tasks in on_maps]
    terms[ErrorSource.DEEP_MAP] = deep_map_noise(maps, [each.n_bins for each in bins], slices)
    terms[ErrorSource.COLOUR_OFFSETS] = offset_covariance(colour_offsets, slices)
    total = np.sum(list(terms.values()), axis=0)
    if isinstance(postprocessing, Postprocessing):
        postprocessing = postprocess(pairs, postprocessing, area_deg2, galaxy_bias)
    model = ErrorModel(
        estimate=postprocessing.estimate,
        pairs=parts,
        bins=[replace(each, sample=replace(each.sample, proxies=None)) for each in bins],
        slices=slices,
        smoothings=postprocessing.smoothings,
        learnt=postprocessing.learnt,
        terms=terms,
        lognormal=Lognormal.matching(total, slices.mass),
        perturbations=perturbations,
        published=False,
        # The samplers tell their own streams apart in the lower half of the key.
        key=stream_seed(seed, Stream.DRAWS) << 32,
    )
    plain = model.sampler()
    plain = plain.with_errors(linear_variances(plain, {"total": total})["total"][0])
    return replace(model, lognormal=plain.lognormal, published=published)


def draw_ensemble(
    model: ErrorModel,
    size: int = 10_000,
    *,
    for_clustering: bool = False,
    by_term: bool = False,
    map: Map = map,
) -> Uncertainty:
    """Draw the ensemble of n(z), in constant memory, and share its variance among the terms.

    Parameters
    ----------
    model
        From `error_model`.
    size
        The number of draws: at least 10, and at least one for each point of the hypercube.
    for_clustering
        Also keep the draws that `phenoz.clustering.combine` needs.
    by_term
        Also keep each term's `scatter`, to find what it does to cosmology.
    map
        Shares out the work, as the `map` of an executor does.

    Returns
    -------
    Uncertainty
        The ensemble and the budget.
    """
    plain, points = model.sampler(), model.perturbations.points
    if size < (least := max(MIN_DRAWS, points)):
        raise InputError(f"this model needs at least {least} draws, not {size}", key="size")
    prior_slices, prior_spreads = None, None
    if for_clustering:
        prior_slices = Slices.from_estimate(
            model.slices.estimate if model.learnt else model.estimate
        )
    if prior_slices is not None and model.learnt:
        prior_spreads = [*replace(model, slices=prior_slices, published=False).sampler().spreads]
    tasks, totals, prior_draws = split_draws(size, points), None, []
    effects: dict[ErrorSource, dict[int, tuple[FloatArray, FloatArray]]] = {}
    for (point, _), part in zip(
        tasks, map(partial(_draw, model, plain, prior_slices), tasks), strict=True
    ):
        totals = part.totals if totals is None else totals + part.totals
        prior_draws += [] if part.prior_draws is None else [part.prior_draws]
        for source, effect in part.alone.items():
            effects.setdefault(source, {})[point] = effect
    assert totals is not None
    ensemble = totals.ensemble(model.estimate)
    variances = linear_variances(plain, model.terms) | _published_variances(model)
    masses = {}
    for source, by_point in effects.items():
        summaries, on_grid = zip(*by_point.values(), strict=True)
        variances[source], masses[str(source)] = np.var(summaries, axis=0), np.array(on_grid)
    budget = _budget(variances, ensemble)
    covariances = {str(source): term for source, term in model.terms.items()}
    scatter = TermScatter(plain.on_grid(plain.centre), [*plain.spreads], covariances, masses)
    return Uncertainty(
        ensemble,
        points,
        budget,
        np.concatenate(prior_draws) if prior_draws else None,
        prior_spreads,
        scatter if by_term else None,
    )


def checked_numbers(numbers: ArrayLike) -> IntArray:
    """Return the `numbers` of draws as int64, or raise `InputError` unless they count from 0."""
    wanted = np.asarray(numbers)
    if wanted.ndim != 1 or wanted.dtype.kind not in "iu" or np.any(wanted < 0):
        raise InputError("give a list of whole numbers from 0", key="numbers")
    return wanted.astype(np.int64)


@dataclass(frozen=True, eq=False)
class _Part:
    """One task's sums. `alone` has the summaries and the n(z) under each of its perturbations."""

    totals: Totals
    alone: dict[ErrorSource, tuple[FloatArray, FloatArray]]
    prior_draws: FloatArray | None


def _draw(
    model: ErrorModel, plain: Sampler, prior_slices: Slices | None, task: tuple[int, range]
) -> _Part:
    point, numbers = task
    rough, stretch = model.rough(point), model.perturbations.stretches[point]
    sampler, prior_draws = model.postprocessed(rough), None
    alone = {
        source: (shapes.summaries(centre[None])[0], shapes.on_grid(centre).astype(np.float32))
        for source, shapes, centre in (
            (ErrorSource.ZERO_POINTS, plain, sampler.centre),
            (ErrorSource.REDSHIFT_BIAS, sampler, plain.centre),
            (ErrorSource.FAILED_REDSHIFTS, plain.stretched(stretch), plain.centre),
        )
    }
    sampler = sampler.stretched(stretch)
    if prior_slices is not None and numbers.start == point:
        drawn = sampler.draw(np.arange(point, PRIOR_DRAWS, numbers.step))
        spreads = (rough.stretched(stretch) if model.learnt else sampler).spreads
        prior_draws = drawn @ prior_slices.conversion(spreads)
    return _Part(sum_draws(sampler, numbers, model.estimate), alone, prior_draws)


def _budget(variances: dict[ErrorSource, FloatArray], ensemble: Ensemble) -> dict[str, FloatArray]:
    """A term that was drawn and not listed, or the reverse, would hide in the cross term."""
    if unmatched := variances.keys() ^ set(ErrorSource):
        raise LookupError(f"the budget and ErrorSource differ in {sorted(unmatched)}")
    budget = {source.value: variances[source] for source in ErrorSource}
    return budget | {"cross_term": ensemble.summary_err**2 - sum(budget.values())}


def _published_variances(model: ErrorModel) -> dict[ErrorSource, FloatArray]:
    """As in the paper, sample variance is the difference between ensembles with it and without."""
    if not model.published:
        return {}
    model = replace(model, lognormal=Lognormal(np.zeros_like(model.lognormal.factor)))
    unclustered = [replace(bins, fields=replace(bins.fields, bias=0.0)) for bins in model.bins]
    shot_noise, both = (
        sampler.summaries(sampler.draw(np.arange(BUDGET_DRAWS))).var(axis=0)
        for sampler in (replace(model, bins=unclustered).sampler(), model.sampler())
    )
    return {
        ErrorSource.SHOT_NOISE: shot_noise,
        ErrorSource.SAMPLE_VARIANCE: np.maximum(both - shot_noise, 0),
    }


def _call(task: Callable[[], Any]) -> Any:
    return task()


def _linear_terms(
    pairs: Sequence[CalibratedPair],
    fix: Callable[[Sequence[CalibratedPair]], list[FixedBins]],
    slices: Slices,
    deep_sample: bool,
) -> dict[ErrorSource, FloatArray]:
    inputs = list(map(ErrorInputs, fix(pairs), (pair.wide.weight_squared for pair in pairs)))
    return covariance_terms(inputs, slices, deep_sample=deep_sample)


def _map_tasks(
    pair: CalibratedPair, part: CalibratedPair, bins: FixedBins, count: int, device: Device
) -> list[Callable[[], MapEstimate]]:
    """Return tasks that estimate the `bins` of a pair's `part` on its map and on `count` others."""
    # With a redshift for every galaxy, the estimate does not depend on the deep map.
    if not count or pair.sample.has_redshift.all():
        return []
    retrain = partial(pair.deep_map.retrained, pair.deep, assigned=part.deep, device=device)
    others = (partial(_on_another_map, retrain, n, bins, pair.deep.noise) for n in range(count))
    return [*others, partial(MapEstimate.from_bins, bins)]


def _on_another_map(
    retrain: Callable[[int], DeepMap], number: int, bins: FixedBins, noise: FloatArray
) -> MapEstimate:
    deep_map = retrain(number)
    positions = cell_positions(deep_map.som, noise)
    sample = replace(bins.sample, deep_cell=deep_map.cell, deep_positions=positions)
    return MapEstimate.from_bins(replace(bins, sample=sample))
