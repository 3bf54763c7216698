"""The one definition of the ``summary.json`` that ``phenoz cosmo`` writes."""

from typing import Any, NotRequired, TypedDict

from phenoz.catalog.galaxies import RowSummary
from phenoz.cosmology.inference.space import ParameterSummary
from phenoz.results.summary import CheckSummary


class PointCounts(TypedDict):
    """The points of the statistics in use, and those of them within the scale cuts."""

    all: int
    kept: int


class EmulatorSummary(TypedDict):
    """The chi-square of emulator less CAMB on 95% of the posterior, and the chains that it took."""

    error: float
    attempts: int


class MeasuredBin(TypedDict):
    """A bin's galaxies, and the number of equal weights that would give the same noise."""

    n_galaxies: int
    effective_count: float


class MeasuredSourceBin(MeasuredBin):
    """A bin of sources.

    Attributes
    ----------
    shear_response, selection_response, response
        The mean response of the shapes; that of the selection, in each component; and the first
        plus the mean of the second, by which the shapes are divided.
    mean_shear, shape_noise
        The mean of each component after that, and the scatter of one.
    """

    shear_response: float
    selection_response: list[float]
    response: float
    mean_shear: list[float]
    shape_noise: float


class MeasuredSources(TypedDict):
    """The sources' run, the rows of each sheared copy and of the catalogue, and the bins."""

    run: str
    sheared_rows: NotRequired[dict[str, RowSummary]]
    rows: RowSummary
    bins: list[MeasuredSourceBin]


class MeasuredLenses(TypedDict):
    """The lenses' run, the rows read, used and dropped, and the bins."""

    run: str
    rows: RowSummary
    bins: list[MeasuredBin]


class MeasuredRandoms(TypedDict):
    """The rows of random points read, used and dropped."""

    rows: RowSummary


class MeasurementSummary(TypedDict, total=False):
    """The samples that were correlated, and the survey's area in square degrees if it is known."""

    sources: MeasuredSources
    lenses: MeasuredLenses
    randoms: MeasuredRandoms
    area_deg2: float | None


class TaskSummary(TypedDict, total=False):
    """The keys that only some tasks write.

    Attributes
    ----------
    measurement
        From `measure`.
    fiducial
        From `predict`: every parameter's value, with all three amplitudes.
    chi2
        That of the kept points: at the fiducial values from `predict`, if there is a covariance,
        and at the best fit from `chain`.
    log_evidence, effective_samples, calls, emulator
        From `chain`. `calls` counts evaluations of the likelihood.
    integrated, integration_efficiency
        From `chain`: the parameters that were integrated out, and the share of the effective
        samples that correcting for that left.
    fom
        If w and wa vary, det(Cov(w, wa))^-1/2.
    parameters, priors, marginalised
        From `forecast` and `chain`: each parameter's posterior, its prior in words, and how the
        errors of the sources' and the lenses' n(z) entered.
    """

    measurement: MeasurementSummary
    fiducial: dict[str, float]
    chi2: float
    log_evidence: float
    effective_samples: float
    calls: int
    integrated: list[str]
    integration_efficiency: float
    emulator: EmulatorSummary
    fom: float
    parameters: dict[str, ParameterSummary]
    priors: dict[str, str]
    marginalised: dict[str, str]


class CosmoSummary(TaskSummary):
    """The whole file.

    Attributes
    ----------
    format_version, phenoz_version
        Those of the file, and of the code that wrote it.
    task, model, seed
        As configured.
    blinded
        Whether the data were moved as if to a hidden cosmology.
    points, statistics
        What the data vector holds.
    checks
        The task's own, and those that the runs which gave the n(z) failed.
    inputs
        Under `data`, a digest of the data vector with its covariance and n(z).
    config
        The keys that were set, but for `output` and `blind`.
    """

    format_version: int
    phenoz_version: str
    task: str
    model: str
    seed: int
    blinded: bool
    points: PointCounts
    statistics: list[str]
    checks: list[CheckSummary]
    inputs: dict[str, str]
    config: dict[str, Any]
