"""Drawing a run's ensemble, and sharing its variance out among the sources of error."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.clustering.tempering import LEARNING_DRAWS, LearntPrior
from phenoz.nz import Ensemble
from phenoz.pipeline.ensemble.model import ErrorModel
from phenoz.pipeline.products import Products
from phenoz.runtime.store import Stage, Store
from phenoz.runtime.workers import Workers
from phenoz.uncertainty.sampler import Lognormal, Sampler, Slices, linear_variances
from phenoz.uncertainty.streaming import Totals, split_draws, sum_draws

#: The sources of error, in the order in which they are shown.
SOURCES = (
    *("shot_noise", "sample_variance", "zero_points", "redshift_bias", "injections"),
    *("uncalibrated", "reweighting", "deep_map", "wide_sample"),
)
BUDGET_DRAWS = 2000


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The ensemble, and each source's variance of the means and widths, of shape (2, bins).

    The budget's ``cross_term`` is the ensemble's variance less the sum of the others. `prior` is
    the ensemble on the slices of the finished estimate, for the tempered sampler.
    """

    ensemble: Ensemble
    points: int
    budget: dict[str, FloatArray]
    prior: LearntPrior | None


def uncertainty_stage(products: Products, store: Store, workers: Workers) -> Stage[Uncertainty]:
    """Return the errors, which the configuration must ask for."""
    config = products.config
    learn = config.clustering is not None and config.clustering.method == "tempered"
    depends_on = [products.stage, config.uncertainty, config.calibration, config.deep, learn]

    def compute() -> Uncertainty:
        model = ErrorModel.of(products, workers)
        return draw_ensemble(model, config.uncertainty.realizations, workers, learn=learn)

    return store.stage("uncertainty", Uncertainty, depends_on, lambda _: compute())


def draw_ensemble(
    model: ErrorModel, size: int, workers: Workers, *, learn: bool = False
) -> Uncertainty:
    """Make `size` draws, a point at a time."""
    plain, points = model.sampler_for(model.pairs), model.perturbations.points
    split, slices = split_draws(size, points), Slices.of(model.estimate)
    tasks = (partial(_draw, model, plain, *task, slices if learn else None) for task in split)
    totals, effects, lessons = None, np.zeros((points, 2, 2, model.estimate.n_bins)), []
    for (point, _), (part, effect, lesson) in zip(
        split, workers.map("Drawing n(z)", tasks, len(split)), strict=True
    ):
        totals, effects[point] = part if totals is None else totals + part, effect
        lessons += lesson
    assert totals is not None
    ensemble = totals.ensemble(model.estimate)

    found = linear_variances(plain, model.terms) | _published_variances(model)
    found["zero_points"], found["redshift_bias"] = effects.var(axis=0)
    budget = {name: found[name] for name in SOURCES}
    budget["cross_term"] = ensemble.summary_err**2 - sum(budget.values())
    prior = LearntPrior.of(np.concatenate(lessons), slices.starts[:-1]) if learn else None
    return Uncertainty(ensemble, points, budget, prior)


def _draw(
    model: ErrorModel, plain: Sampler, point: int, numbers: range, learn_on: Slices | None
) -> tuple[Totals, FloatArray, list[FloatArray]]:
    """Return the sums, the summaries under this point's zero points or its shifts alone, and
    any draws to learn the prior from.
    """
    sampler = model.sampler(point)
    lesson: list[FloatArray] = []
    alone = [plain.summaries(sampler.centre[None]), sampler.summaries(plain.centre[None])]
    if learn_on is not None and numbers.start == point:
        drawn = sampler.draw(np.arange(point, LEARNING_DRAWS, numbers.step))
        lesson = [drawn @ learn_on.conversion(sampler.spreads)]
    return sum_draws(sampler, numbers, model.estimate), np.concatenate(alone), lesson


def _published_variances(model: ErrorModel) -> dict[str, FloatArray]:
    """As in the paper, sample variance is the difference between ensembles with it and without."""
    if not model.published:
        return {}
    model = replace(model, lognormal=Lognormal(np.zeros_like(model.lognormal.factor)))
    unclustered = [replace(bins, fields=replace(bins.fields, bias=0.0)) for bins in model.pairs]
    shot_noise, both = (
        sampler.summaries(sampler.draw(np.arange(BUDGET_DRAWS))).var(axis=0)
        for sampler in map(model.sampler_for, (unclustered, model.pairs))
    )
    return {"shot_noise": shot_noise, "sample_variance": np.maximum(both - shot_noise, 0)}
