"""Compressing a run's final ensemble to modes, for the analysis that it is meant for."""

from dataclasses import dataclass

from phenoz.arrays import FloatArray
from phenoz.calibration.recipes import SampleKind
from phenoz.config.options import ModesConfig
from phenoz.cosmology.scorecard import Forecast
from phenoz.cosmology.sensitivity import Sensitivity, survey_sensitivity
from phenoz.cosmology.twopoint import effective_density, shape_noise
from phenoz.errors import InputError
from phenoz.modes import Compression, Modes, compress_ensemble
from phenoz.nz import Ensemble, RedshiftDistribution, midpoints
from phenoz.parallel import Progress
from phenoz.pipeline.sensitivities import NamedAnalysis, SuppliedJacobian
from phenoz.pipeline.wide import BinnedSample

PROGRESS = "Finding the modes"


@dataclass(frozen=True, eq=False)
class SurveyNoise:
    """What a covariance needs of the wide sample. Each is None if the run cannot know it.

    Attributes
    ----------
    area_deg2
        The survey's area.
    density, shape_noise
        Shape (bins,): effective galaxies per square arcminute, and the noise in one component.
    """

    area_deg2: float | None
    density: FloatArray | None
    shape_noise: FloatArray | None


@dataclass(frozen=True, eq=False)
class ModesResult:
    """The modes and the analysis that they are for or, without them, why they were skipped."""

    compression: Compression | None
    description: str


def survey_noise(wide: BinnedSample, area_deg2: float | None) -> SurveyNoise:
    """Sum the `wide` sample's shear weights and shapes over its bins."""
    shear, density, noise = wide.sums.shear, None, None
    weight = wide.by_bin(shear.weight)
    if area_deg2 is not None:
        density = effective_density(weight, wide.by_bin(shear.weight_squared), area_deg2)
    if shear.shape_squared is not None and shear.shape_weight_squared is not None:
        shapes = wide.by_bin(shear.shape_squared), wide.by_bin(shear.shape_weight_squared)
        noise = shape_noise(*shapes, weight, wide.by_bin(wide.sums.cells.weight))
    return SurveyNoise(area_deg2, density, noise)


def modes_mean_error(modes: Modes) -> FloatArray:
    """Return the error on each bin's mean redshift that the `modes` hold, of shape (bins,)."""
    return (modes.decode(modes.amplitudes) @ midpoints(modes.z_edges)).std(axis=0)


def find_modes(
    ensemble: Ensemble,
    settings: ModesConfig,
    sample: SampleKind,
    analysis: SuppliedJacobian | NamedAnalysis | Forecast | None,
    survey: SurveyNoise,
    *,
    progress: Progress,
) -> ModesResult:
    """Compress the `ensemble` for the user's `analysis`, or else for DES's on this `survey`.

    That one, like a `Forecast`, only guesses at their use, so the modes then also hold the means.
    """
    progress(PROGRESS, 0, 1)
    nz = RedshiftDistribution(ensemble.z_edges, ensemble.mean)
    if planned := isinstance(analysis, Forecast):
        named: Sensitivity | None = analysis.sensitivity
    else:
        named = analysis.sensitivity(nz) if analysis else None
    try:
        sensitivity = named or survey_sensitivity(
            nz,
            is_lens=sample.is_lens,
            area_deg2=settings.area_deg2 or survey.area_deg2,
            density=survey.density,
            shape_noise=survey.shape_noise,
        )
        compression = compress_ensemble(
            ensemble,
            sensitivity.jacobian,
            joint=sample.joint if settings.joint is None else settings.joint,
            predict=sensitivity.predict,
            max_chi2=settings.max_chi2,
            by_linear=settings.criterion == "linear",
            count=settings.count,
            hold_means=planned or analysis is None,
        )
        result = ModesResult(compression, sensitivity.description)
    except InputError as error:  # An n(z) that suits no analysis is still a result.
        result = ModesResult(None, str(error))
    progress(PROGRESS, 1, 1)
    return result
