"""An ensemble of n(z), updated by cross-correlations (Giannini et al. 2025, Section 5).

The photometric ensemble is the prior, and the cross-correlations give the likelihood. `combine`
samples the posterior by tempering, and `importance_sample` by weighting the draws, as in the paper.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
from scipy import special

from phenoz.arrays import FloatArray, IntArray
from phenoz.clustering.correlation_model import fitted_bias
from phenoz.clustering.importance import WeighingProblem, WeightedDraws
from phenoz.clustering.marginal_likelihood import ClusteringLikelihood, with_bias_errors
from phenoz.clustering.measurement import CrossCorrelation
from phenoz.clustering.tempering import LearntPrior, PosteriorDraws, temper
from phenoz.errors import InputError
from phenoz.nz import Ensemble, RedshiftDistribution
from phenoz.parallel import Map
from phenoz.seeds import Stream, stream_seed
from phenoz.simd.devices import Device, uses_gpu
from phenoz.uncertainty.ensemble import ErrorModel, Uncertainty
from phenoz.uncertainty.sampler import Mixture, Sampler, Slices
from phenoz.uncertainty.streaming import STORED_DRAWS, ensemble_of, split_draws

BATCH = 1 << 15
#: A task with fewer draws would leave most of a GPU idle, so "auto" gives it to the CPU.
MIN_GPU_DRAWS = 20_000
#: The draws that are kept for each effective sample that is asked for.
KEPT = 5
#: The least share of the hypercube's points that must still count.
MIN_POINT_SHARE = 0.1
#: Where clustering says little, a mean's expected move is taken as this share of its error.
MIN_MOVE = 0.4


@dataclass(frozen=True)
class CombineOptions:
    """How cross-correlations are set against an ensemble.

    Attributes
    ----------
    joint
        Whether all the bins are fitted together, as for sources, or each alone, as for lenses.
    systematics
        The prior's deviation for each Legendre term, from order 0. By default the measurements'.
    magnification
        The mean and deviation of each bin's magnification. By default the measurements'.
    bias_errors
        Whether the errors on the reference samples' bias count.
    effective_samples
        What every bin's mean redshift must reach.
    seed
        Fixes the sampling.
    """

    joint: bool
    systematics: Sequence[float] | None = None
    magnification: Sequence[tuple[float, float]] | None = None
    bias_errors: bool = True
    effective_samples: int = 1000
    seed: int = 1


@dataclass(frozen=True)
class Fit:
    """How well some bins fit their cross-correlations.

    Attributes
    ----------
    bins, points
        The bins, counted from 1, and the number of their measurements.
    chi2_before, chi2
        Of the mean n(z), before and after clustering.
    p_value
        The chance of a larger χ² than a posterior draw's, averaged over the draws.
    """

    bins: list[int]
    points: int
    chi2_before: float
    chi2: float
    p_value: float


@dataclass(frozen=True, eq=False)
class Clustered:
    """The posterior of n(z), and how well it fits.

    Attributes
    ----------
    ensemble
        The posterior's draws and moments.
    effective_samples
        Shape (bins,): the independent draws that each bin's mean is worth.
    calls
        The evaluations of the likelihood.
    fits
        One for each bin, or one for all if they were fitted together.
    bias
        Shape (2, bins): the galaxy bias that the measurements give, and its error.
    before, after
        For each reference, shape (bins, slices): the best fits of the prior's and the posterior's
        mean n(z) to its w.
    """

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

    def tension(self, prior: Ensemble) -> FloatArray:
        """Return each mean's move from the `prior`, over the move to be expected: shape (bins,).

        A posterior mean differs from the prior's with the variance that the data took away.
        """
        before, after = prior.summary_err[0] ** 2, self.ensemble.summary_err[0] ** 2
        expected = np.sqrt(np.maximum(before - after, MIN_MOVE**2 * before)) + 1e-9
        return (self.ensemble.summary_mean[0] - prior.summary_mean[0]) / expected


def combine(
    estimate: RedshiftDistribution,
    errors: Uncertainty,
    measurements: Sequence[CrossCorrelation],
    options: CombineOptions,
) -> Clustered:
    """Sample the posterior of n(z) by tempering, from a prior that is learnt from the draws.

    The prior is learnt from the slices of the histogram, and any learnt smoothing is applied after
    its copula. The effective sample size comes from the scatter between families of particles, and
    not from their number.

    Parameters
    ----------
    estimate
        The photometric n(z): the `estimate` of the error model.
    errors
        From `phenoz.uncertainty.draw_ensemble`, with ``for_clustering=True``.
    measurements
        The cross-correlations of the same bins with each reference sample.
    options
        The nuisance priors, and the sampling.

    Returns
    -------
    Clustered
        The posterior, on the grid of `estimate`.
    """
    if errors.prior_draws is None:
        raise InputError("draw them with for_clustering=True", key="errors")
    mixture = None
    if errors.prior_spreads is not None:
        centre = errors.prior_draws.mean(axis=0, dtype=np.float64)
        mixture = Mixture(estimate.z_edges, centre, errors.prior_spreads)
    target = _target(estimate, errors.ensemble, measurements, options, mixture)
    starts = np.array([part.start for part in target.mixture.parts])
    prior = LearntPrior.from_draws(errors.prior_draws, starts)
    seed, wanted = stream_seed(options.seed, Stream.CLUSTERING), options.effective_samples
    posterior = temper(prior, target.likelihood, target.mean_z, effective_samples=wanted, seed=seed)
    return _clustered(target, posterior)


def importance_sample(
    model: ErrorModel,
    errors: Uncertainty,
    measurements: Sequence[CrossCorrelation],
    options: CombineOptions,
    *,
    device: Device = "auto",
    map: Map = map,
) -> Clustered:
    """Sample the posterior of n(z) by weighting every draw of the ensemble, and resampling.

    Parameters
    ----------
    model, errors
        The error model, and the ensemble drawn from it. Its draws are made again.
    measurements, options
        As for `combine`.
    device
        Where the draws are weighed.
    map
        Shares out the work, as the `map` of an executor does.

    Returns
    -------
    Clustered
        The posterior, on the grid of the model's estimate.

    Raises
    ------
    InputError
        If the weights leave fewer effective samples than `options` asks for.
    """
    target = _target(model.estimate, errors.ensemble, measurements, options)
    seed, wanted = stream_seed(options.seed, Stream.CLUSTERING), options.effective_samples
    size, points, rng = errors.ensemble.size, errors.points, np.random.default_rng(seed)
    tasks, likelihood = split_draws(size, points), target.likelihood
    weigh = partial(
        _weigh, model, target.slices, likelihood, target.mean_z, KEPT * wanted, seed, device
    )
    totals: list[WeightedDraws] = []
    by_point = np.full((points, len(likelihood.groups)), -np.inf)
    for (point, _), part in zip(tasks, map(weigh, tasks), strict=True):
        by_point[point] = np.logaddexp(by_point[point], [group.log_total for group in part])
        totals = _merged(rng, totals, part)

    reached = np.concatenate([group.effective_samples for group in totals])
    counting = (1 / np.sum(special.softmax(by_point, axis=0) ** 2, axis=0)).min()
    if reached.min() < wanted or counting < MIN_POINT_SHARE * points:
        raise InputError(
            f"importance sampling collapsed: of {size:,} draws at {points} points, bin "
            f"{reached.argmin() + 1} keeps {reached.min():,.0f} effective samples, where "
            f"clustering.effective_samples asks for {wanted:,}, and as few as {counting:.0f} "
            "points count. Raise uncertainty.realizations, or use clustering.method: tempered."
        )
    draws = np.hstack([group.sample for group in totals])
    return _clustered(target, PosteriorDraws(draws, reached, size))


@dataclass(frozen=True, eq=False)
class _Target:
    """What both samplers need. `mean_z`, of shape (slices, bins), turns a draw into its means."""

    slices: Slices
    mixture: Mixture
    references: list[CrossCorrelation]
    likelihood: ClusteringLikelihood
    mean_z: FloatArray


def _target(
    estimate: RedshiftDistribution,
    ensemble: Ensemble,
    measurements: Sequence[CrossCorrelation],
    options: CombineOptions,
    mixture: Mixture | None = None,
) -> _Target:
    # The estimate's slices, with the shape that the ensemble's mean has within each.
    mean = RedshiftDistribution(estimate.z_edges, ensemble.mean + 1e-9 * estimate.mass)
    slices = Slices(mean, Slices.from_estimate(estimate).label)
    spreads = mixture.spreads if mixture else slices.spreads
    mixture = mixture or Mixture(mean.z_edges, slices.mass, spreads)
    references = [_with_priors(data, options, estimate.n_bins) for data in measurements]
    likelihood = ClusteringLikelihood.from_measurements(
        references, mean.z_edges, spreads, joint=options.joint
    )
    if options.bias_errors:
        signals = zip(references, likelihood.model(mixture.centre, references), strict=True)
        widened = [with_bias_errors(data, signal, options.joint) for data, signal in signals]
        likelihood = ClusteringLikelihood.from_measurements(
            widened, mean.z_edges, spreads, joint=options.joint
        )
    mean_z = mixture.on_grid(np.eye(len(mixture.centre))) @ mean.z_mid
    return _Target(slices, mixture, references, likelihood, mean_z)


def _with_priors(data: CrossCorrelation, options: CombineOptions, bins: int) -> CrossCorrelation:
    if len(data.w) != bins:
        raise InputError(
            f'"{data.name}" has {len(data.w)} tomographic bins, and the n(z) has {bins}. '
            "The measurements must be of its own bins.",
            key="measurements",
        )
    if options.systematics is not None:
        data = replace(data, systematics=np.tile(options.systematics, (bins, 1)))
    if options.magnification is not None:
        data = replace(data, magnification=np.array(options.magnification))
    return data


def _clustered(target: _Target, posterior: PosteriorDraws) -> Clustered:
    likelihood, references = target.likelihood, target.references
    means = [target.mixture.centre, posterior.draws.mean(axis=0, dtype=np.float64)]
    return Clustered(
        ensemble_of(target.mixture, posterior.draws),
        posterior.effective_samples,
        posterior.calls,
        _fits(likelihood, np.vstack([*means, posterior.draws[:STORED_DRAWS]])),
        fitted_bias(references, target.slices.estimate),
        *(likelihood.model(mean, references) for mean in means),
    )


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


def _weigh(
    model: ErrorModel,
    slices: Slices,
    likelihood: ClusteringLikelihood,
    mean_z: FloatArray,
    kept: int,
    seed: int,
    device: Device,
    task: tuple[int, range],
) -> list[WeightedDraws]:
    point, numbers = task
    sampler, rng = model.sampler(point), np.random.default_rng([seed, numbers.start, 1])
    conversion, starts = slices.conversion(sampler.spreads), slices.starts
    worthwhile = device == "gpu" or len(numbers) >= MIN_GPU_DRAWS
    if worthwhile and WeighingProblem.suits(sampler, likelihood) and uses_gpu(device):
        return _weigh_on_gpu(sampler, conversion, likelihood, mean_z, numbers, kept, rng)

    def weighed(batch: range) -> list[WeightedDraws]:
        mass = sampler.draw(np.arange(batch.start, batch.stop, batch.step)) @ conversion
        means, groups = mass @ mean_z, []
        for group, log_weight in zip(
            likelihood.groups, likelihood.evaluate(mass)[1].T, strict=True
        ):
            own = mass[:, starts[group.bins[0]] : starts[group.bins[-1] + 1]]
            groups.append(
                WeightedDraws.from_batch(log_weight, means[:, group.bins], own, kept, rng)
            )
        return groups

    batches = (numbers[start : start + BATCH] for start in range(0, len(numbers), BATCH))
    return reduce(partial(_merged, rng), map(weighed, batches))


def _weigh_on_gpu(
    sampler: Sampler,
    conversion: FloatArray,
    likelihood: ClusteringLikelihood,
    mean_z: FloatArray,
    numbers: range,
    kept: int,
    rng: np.random.Generator,
) -> list[WeightedDraws]:
    """The GPU returns the numbers of the draws that it keeps, and the CPU makes them again."""
    from phenoz.clustering.gpu_weighing import weigh

    def on_cpu(some: IntArray) -> tuple[FloatArray, FloatArray]:
        mass = sampler.draw(some) @ conversion
        return likelihood.evaluate(mass)[1], mass @ mean_z

    def remade(group: WeightedDraws, columns: FloatArray) -> WeightedDraws:
        distinct, places = np.unique(group.sample.astype(np.int64), return_inverse=True)
        return replace(group, sample=(sampler.draw(distinct) @ columns)[places])

    problem = WeighingProblem.from_sampler(sampler, conversion, likelihood, mean_z)
    ends = np.cumsum(likelihood.sizes)[problem.first_bin[1:-1] - 1]
    groups = weigh(problem, numbers, kept, rng, on_cpu)
    return list(map(remade, groups, np.split(conversion, ends, axis=1)))


def _merged(
    rng: np.random.Generator, totals: list[WeightedDraws], part: list[WeightedDraws]
) -> list[WeightedDraws]:
    return [a.merged(b, rng) for a, b in zip(totals, part, strict=True)] if totals else part
