"""What a run does for its ``survey``: the best bins, and the scorecard of its n(z)."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.calibration.redshift_model import RedshiftModel
from phenoz.config.schema import Config
from phenoz.config.surveys import load_survey
from phenoz.cosmology.best_bins import BestBins, PhotoZSlices, find_best_bins
from phenoz.cosmology.scorecard import Constraints, Forecast
from phenoz.cosmology.surveys import SCORED, Bins, PlannedSurvey
from phenoz.cosmology.theory import CambSpectra
from phenoz.errors import blaming, require_extra
from phenoz.nz import Ensemble, RedshiftDistribution
from phenoz.parallel import Progress
from phenoz.pipeline.wide import BinnedSample
from phenoz.results.scorecard import ConstraintSummary, ScorecardSummary, binned_share
from phenoz.runtime.user_cache import cached
from phenoz.uncertainty.term_scatter import TermScatter

#: The wide galaxies whose p(z) choose the bins.
SLICED_ROWS = 30_000
#: A shift of a bin's mean redshift that is small enough to be linear.
SMALL_SHIFT = 0.003


def read_survey(config: Config) -> PlannedSurvey | None:
    """Return the survey that `config` names, if any, after checking that it suits the run."""
    if config.survey is None:
        return None
    survey = load_survey(config.survey)
    survey.sample(is_lens=config.sample_kind.is_lens)
    with blaming("survey"):
        require_extra("cosmo", "camb", "fastpt", "platformdirs")
    return survey


@dataclass(frozen=True, eq=False)
class CachedSpectra(CambSpectra):
    """CAMB, which computes each cosmology once for all a user's runs."""

    def row(self, point: dict[str, float]) -> tuple[FloatArray, float, float]:
        """See `CambSpectra.row`."""
        return _cached_row(self.nonlinear, self.z_max, tuple(sorted(point.items())))


@cache
def _cached_row(
    nonlinear: str, z_max: float, point: tuple[tuple[str, float], ...]
) -> tuple[FloatArray, float, float]:
    names = "row", "a_s", "sigma8"
    return cached(
        "table",
        CambSpectra.__module__,
        [nonlinear, z_max, point],
        lambda: dict(zip(names, CambSpectra(nonlinear, z_max).row(dict(point)), strict=True)),
        lambda arrays: (arrays["row"], float(arrays["a_s"]), float(arrays["sigma8"])),
    )


def run_forecast(
    survey: PlannedSurvey, nz: RedshiftDistribution, wide: BinnedSample, *, is_lens: bool
) -> Forecast:
    """Return the `survey`'s analysis of a run's `nz`, with the `wide` sample's shares."""
    binned = binned_share(wide.by_bin(wide.sums.cells.count).sum(), wide.sums.counts.as_dict())
    return Forecast(
        survey, Bins.from_counts(nz, wide.effective_count, binned), is_lens, CachedSpectra
    )


def choose_bins(
    survey: PlannedSurvey,
    is_lens: bool,
    n_bins: int,
    model: RedshiftModel,
    wide: tuple[FloatArray, FloatArray],
    redshifts: tuple[FloatArray, FloatArray],
    *,
    progress: Progress,
) -> BestBins:
    """Run `find_best_bins` on `wide` fluxes and weights, and on `redshifts` with their photo-z."""
    progress("Choosing the bins", 0, 1)
    slices = PhotoZSlices.from_photo_z(model.photo_z(wide[0]), wide[1], *redshifts)
    forecast = partial(Forecast, survey, is_lens=is_lens, spectra=CachedSpectra)
    best = find_best_bins(slices, n_bins, forecast)
    progress("Choosing the bins", 1, 1)
    return best


def score_nz(
    forecast: Forecast,
    ensemble: Ensemble | None,
    scatter: TermScatter | None,
    *,
    progress: Progress,
) -> ScorecardSummary:
    """Return the constraints, and the biases that the `ensemble` and each term's `scatter` give."""
    progress("Scoring the n(z)", 0, 1)
    fixed = forecast.constraints()
    card: ScorecardSummary = {
        "survey": forecast.survey.title,
        "probe": forecast.probe,
        "fixed": _described(forecast, fixed, ensemble, scatter),
    }
    if ensemble is not None:
        marginalised = forecast.marginalised(ensemble.draws.astype(np.float64))
        card["marginalised"] = _described(forecast, marginalised, ensemble, scatter)
    progress("Scoring the n(z)", 1, 1)
    return card


def bin_importance(forecast: Forecast) -> FloatArray:
    """Return the χ² in S8, w and wa of a unit shift in each bin's mean, with n(z) held fixed."""
    fixed, shift = forecast.constraints(), np.full(forecast.bins.nz.n_bins, SMALL_SHIFT)
    bias = fixed.gain @ forecast.shifted(shift).T / SMALL_SHIFT
    return np.sum(bias * np.linalg.solve(fixed.covariance, bias), axis=0)


def _described(
    forecast: Forecast, found: Constraints, ensemble: Ensemble | None, scatter: TermScatter | None
) -> ConstraintSummary:
    def by_name(values: FloatArray) -> dict[str, float]:
        return dict(zip(SCORED, values.tolist(), strict=True))

    summary: ConstraintSummary = {"errors": by_name(found.errors), "fom": found.fom}
    if ensemble is not None and scatter is not None:
        response = forecast.bias_response(found) / found.errors[:, None, None]
        total = np.tensordot(ensemble.draws, response, ((1, 2), (1, 2))).var(axis=0)
        variances = scatter.variances(response) | {"total": total}
        summary["bias"] = {name: by_name(np.sqrt(each)) for name, each in variances.items()}
    return summary
