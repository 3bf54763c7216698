"""A run's error model: all that its draws are made from."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse

from phenoz.arrays import FloatArray, IntArray
from phenoz.catalog import Galaxies
from phenoz.nz import SPACING, RedshiftDistribution, smoothing_matrix
from phenoz.pipeline import maps
from phenoz.pipeline.deep.injections import TIMES
from phenoz.pipeline.ensemble.perturbations import Perturbations
from phenoz.pipeline.products import MapPair, Products
from phenoz.runtime.workers import Workers
from phenoz.seeds import Stream, stream_seed
from phenoz.uncertainty.dirichlet import PublishedSampler
from phenoz.uncertainty.redshift_bias import transport
from phenoz.uncertainty.response import FixedBins
from phenoz.uncertainty.sampler import QUANTILES, Lognormal, Sampler, Slices, linear_variances
from phenoz.uncertainty.terms import ErrorInputs, MapEstimate, covariance_terms


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """The slices of the unfinished estimate, their covariances, and the hypercube.

    Attributes
    ----------
    smoothings
        For each bin, the matrix that smooths it, if the configuration asks.
    published
        Whether 3sDir draws the shot noise and sample variance, which `terms` then lacks.
    times
        For each pair of maps, how often each injection's galaxy was injected.
    """

    key: int
    estimate: RedshiftDistribution
    slices: Slices
    smoothings: list[FloatArray]
    terms: dict[str, FloatArray]
    lognormal: Lognormal
    perturbations: Perturbations
    pairs: list[FixedBins]
    deep_maps: list[maps.DeepMap]
    deep: Galaxies
    published: bool
    times: list[FloatArray]

    @classmethod
    def of(cls, products: Products, workers: Workers) -> Self:
        """Build the configured model."""
        config, published = products.config, products.config.uncertainty.method == "3sdir"
        evidence = _evidence(products, workers)
        raw = RedshiftDistribution(products.deep.z_edges, products.mass)
        slices = Slices.of(raw, quantiles=1 if published else QUANTILES)
        terms = covariance_terms(evidence, slices, deep_sample=not published)
        total = np.sum(list(terms.values()), axis=0)
        model = cls(
            # The samplers tell their own streams apart in the lower half of the key.
            key=stream_seed(config.seed, Stream.DRAWS) << 32,
            estimate=products.nz,
            slices=slices,
            smoothings=_smoothings(products, raw),
            terms=terms,
            lognormal=Lognormal.matching(total, slices.mass),
            perturbations=Perturbations.of(config, products.deep),
            pairs=[each.bins for each in evidence],
            deep_maps=[pair.deep_map for pair in products.pairs],
            deep=products.deep.deep,
            published=False,
            times=[each.times for each in evidence],
        )
        plain = model.sampler_for(model.pairs)
        plain = plain.with_errors(linear_variances(plain, {"total": total})["total"][0])
        moved = model.perturbations.tabulated(model.pairs, model.deep_maps, model.deep, workers)
        return replace(model, lognormal=plain.lognormal, published=published, perturbations=moved)

    def sampler(self, point: int) -> Sampler:
        """Return the sampler at a point of the hypercube."""
        reassign = partial(self.perturbations.reassigned, point, deep=self.deep)
        pairs = list(map(reassign, self.pairs, self.deep_maps))
        moves = []
        for index, bins in enumerate(pairs):
            redshifts = bins.sample.redshifts
            steps = self.perturbations.redshift_shift(point, index) / np.diff(redshifts.z_edges[:2])
            moves += [
                transport(redshifts.mass, w, steps) if steps.any() else None for w in bins.weight.T
            ]
        return self.sampler_for(pairs, moves)

    def sampler_for(
        self, pairs: list[FixedBins], moves: list[sparse.csr_array | None] | None = None
    ) -> Sampler:
        """Return the sampler about the estimate of `pairs`, with each bin's redshifts moved."""
        slices, n_z = self.slices, self.estimate.mass.shape[1]
        centre = slices.rescaled(
            *(np.vstack([b.mass for b in each]) for each in (self.pairs, pairs))
        )
        spreads = []
        for index, move in enumerate(moves or [None] * len(slices.parts)):
            spread = slices.spread(index) if move is None else slices.spread(index) @ move
            spread = spread @ self.smoothings[index] if self.smoothings else spread
            spreads.append(np.add.reduceat(spread, np.arange(n_z), axis=1))  # Piles up the tail.
        masses = np.split(slices.estimate.mass, np.cumsum([b.n_bins for b in pairs])[:-1])
        published = (
            list(map(PublishedSampler.of, pairs, self.times, masses)) if self.published else []
        )
        return Sampler(self.estimate.z_edges, centre, spreads, self.key, self.lognormal, published)

    def draws(self, numbers: IntArray) -> FloatArray:
        """Return the draws of these numbers, of shape (draws, bins, n_z)."""
        found = np.empty((len(numbers), *self.estimate.mass.shape), dtype=np.float32)
        point = numbers % self.perturbations.points
        for index in np.unique(point).tolist():
            sampler = self.sampler(index)
            found[point == index] = sampler.on_grid(sampler.draw(numbers[point == index]))
        return found


def _smoothings(products: Products, raw: RedshiftDistribution) -> list[FloatArray]:
    settings = products.config.calibration
    window = max(settings.smoothing or 0, 4 * SPACING * bool(settings.sawtooth))
    rows = zip(raw.mass, products.smoothed(raw.mass).mass, strict=True)
    return [smoothing_matrix(raw.z_mid, *row, window) for row in rows] if window else []


def _evidence(products: Products, workers: Workers) -> list[ErrorInputs]:
    fixed, count = products.fixed_bins(), products.config.uncertainty.retrained_maps
    # With a redshift for every galaxy, the estimate does not depend on the deep map.
    wanted = [
        (index, number)
        for index, bins in enumerate(fixed)
        for number in range(0 if bins.sample.has_redshift.all() else count)
    ]
    tasks = [partial(_retrained, products, products.pairs[i], fixed[i], n) for i, n in wanted]
    retrained = workers.run("Retraining the deep map", tasks) if tasks else []
    return [
        ErrorInputs(
            fixed[index],
            products.deep.injections.extra[TIMES][pair.members.injections],
            products.by_map("weight_squared")[index],
            [bins for (own, _), bins in zip(wanted, retrained, strict=True) if own == index],
        )
        for index, pair in enumerate(products.pairs)
    ]


def _retrained(products: Products, pair: MapPair, bins: FixedBins, number: int) -> MapEstimate:
    config, deep = products.config, products.deep.deep
    seed = stream_seed(config.seed, Stream.RETRAINED_MAP, pair.members.label, number)
    own, z = pair.members.of(deep), pair.members.redshifts.point
    trained = maps.fit_deep_map(config, own, z, pair.deep_map.som.shape, seed, threads=1)
    positions = maps.cell_positions(trained.som, deep)
    return MapEstimate.of(replace(bins, sample=bins.sample.on_deep_cells(trained.cell, positions)))
