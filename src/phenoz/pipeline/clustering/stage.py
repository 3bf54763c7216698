"""Combining a run's ensemble with its cross-correlations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from phenoz.arrays import FloatArray
from phenoz.clustering import CrossCorrelation
from phenoz.clustering.likelihood import ClusteringLikelihood, with_bias_errors
from phenoz.clustering.model import fitted_bias
from phenoz.clustering.tempering import temper
from phenoz.config.references import ClusteringConfig
from phenoz.errors import InputError
from phenoz.nz import Ensemble, RedshiftDistribution
from phenoz.pipeline.clustering.weighing import weigh_draws
from phenoz.pipeline.ensemble.model import ErrorModel
from phenoz.pipeline.ensemble.stage import Uncertainty
from phenoz.pipeline.products import Products
from phenoz.results.cross_correlations import MAX_POINTS
from phenoz.runtime.workers import Workers
from phenoz.seeds import Stream, stream_seed
from phenoz.uncertainty.sampler import Mixture, Slices
from phenoz.uncertainty.streaming import STORED_DRAWS, ensemble_of


@dataclass(frozen=True)
class Fit:
    """How well some bins, counted from 1, fit their data.

    χ² is that of the mean n(z), before and after clustering. `p_value` is the chance of a larger
    χ² than a posterior draw's, averaged over the draws.
    """

    bins: list[int]
    points: int
    chi2_before: float
    chi2: float
    p_value: float


@dataclass(frozen=True, eq=False)
class Clustered:
    """The posterior. `before` and `after` are the mean n(z)'s best fits to each reference."""

    ensemble: Ensemble
    effective_samples: FloatArray
    calls: int
    fits: list[Fit]
    bias: FloatArray
    before: list[FloatArray]
    after: list[FloatArray]

    @property
    def nz(self) -> RedshiftDistribution:
        """The posterior mean."""
        return RedshiftDistribution(self.ensemble.z_edges, self.ensemble.mean)


def combine(
    products: Products,
    uncertainty: Uncertainty,
    measurements: Sequence[CrossCorrelation],
    workers: Workers,
) -> Clustered:
    """Sample the posterior, by the configured method."""
    config, settings = products.config, products.config.clustering
    assert settings is not None
    slices = _slices(products.nz, uncertainty.ensemble)
    spreads = [slices.spread(index) for index in range(len(slices.parts))]
    mixture = Mixture(slices.estimate.z_edges, slices.mass, spreads)
    references = [_with_priors(data, settings) for data in measurements]
    likelihood = _likelihood(references, mixture, settings, joint=not config.is_lens)

    mean_z = mixture.on_grid(np.eye(len(slices.mass))) @ slices.estimate.z_mid
    seed, wanted = stream_seed(config.seed, Stream.CLUSTERING), settings.effective_samples
    if uncertainty.prior is None:
        model, size = ErrorModel.of(products, workers), config.uncertainty.realizations
        posterior = weigh_draws(
            model, size, slices, likelihood, mean_z, wanted, seed, workers, config.compute.device
        )
    else:
        workers.progress("Combining with clustering", 0, 1)
        posterior = temper(
            uncertainty.prior, likelihood, mean_z, effective_samples=wanted, seed=seed
        )
        workers.progress("Combining with clustering", 1, 1)

    means = [slices.mass, posterior.draws.mean(axis=0, dtype=np.float64)]
    return Clustered(
        ensemble_of(mixture, posterior.draws),
        posterior.effective_samples,
        posterior.calls,
        _fits(likelihood, np.vstack([*means, posterior.draws[:STORED_DRAWS]])),
        fitted_bias(references, slices.estimate),
        *(likelihood.model(mean, references) for mean in means),
    )


def _slices(estimate: RedshiftDistribution, ensemble: Ensemble) -> Slices:
    """The estimate's slices, with the shape that the ensemble's mean has within each."""
    mean = RedshiftDistribution(estimate.z_edges, ensemble.mean + 1e-9 * estimate.mass)
    return Slices(mean, Slices.of(estimate).label)


def _with_priors(data: CrossCorrelation, settings: ClusteringConfig) -> CrossCorrelation:
    bins = len(data.w)
    if settings.systematics is not None:
        data = replace(data, systematics=np.tile(settings.systematics, (bins, 1)))
    if settings.magnification is None:
        return data
    settings.require_bins(bins)
    return replace(data, magnification=np.array(settings.magnification))


def _likelihood(
    references: list[CrossCorrelation], mixture: Mixture, settings: ClusteringConfig, *, joint: bool
) -> ClusteringLikelihood:
    if (points := sum(data.w.size for data in references)) > MAX_POINTS:
        raise InputError(
            f"clustering.references make {points:,} measurements, and the limit is "
            f"{MAX_POINTS:,}. Use wider slices or fewer references."
        )
    plain = ClusteringLikelihood.of(references, mixture.z_edges, mixture.spreads, joint=joint)
    if not settings.bias_errors:
        return plain
    signals = zip(references, plain.model(mixture.centre, references), strict=True)
    widened = [with_bias_errors(data, signal, joint) for data, signal in signals]
    return ClusteringLikelihood.of(widened, mixture.z_edges, mixture.spreads, joint=joint)


def _fits(likelihood: ClusteringLikelihood, rows: FloatArray) -> list[Fit]:
    """`rows` are the prior mean, the posterior mean, and then posterior draws."""
    return [
        Fit(
            bins=[index + 1 for index in group.bins],
            points=len(group.data),
            chi2_before=float(chi2[0]),
            chi2=float(chi2[1]),
            p_value=float(special.chdtrc(len(group.data), chi2[2:].clip(min=0)).mean()),
        )
        for group, chi2 in zip(likelihood.groups, likelihood.evaluate(rows)[0].T, strict=True)
    ]
