"""The definition of a run's ``summary.json``, and of ``assigned.json``.

Each JSON object is a `TypedDict`, so that a summary is a plain dictionary whose every index a type
checker can see. A key marked `NotRequired` is there only when its stage ran. A list "by bin" has
an item for each tomographic bin, in order. `Summary` is at the end, after its parts.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict, final

from phenoz.catalog.galaxies import RowSummary
from phenoz.errors import InputError
from phenoz.results.scorecard import ScorecardSummary

#: Of ``summary.json``, ``assigned.json`` and the output folder as a whole.
FORMAT_VERSION = 1


class CheckSummary(TypedDict):
    """One check's outcome. Several outcomes may share a name.

    Attributes
    ----------
    name
        One of those in the notes below.
    passed
        False only for a problem that the errors do not include.
    message
        What was measured and, after a failure, what to do.

    Notes
    -----
    A check that finds something names the bin whose mean it could move by the most errors. Without
    errors, 0.003 (1 + z) stands for the error. After "The errors include", the shift is a term of
    the error budget. After "Roughly", it is the share of the weight in doubt times the bin's
    width or, for failed redshifts, times the distance to z = 1.4 if that is more. Such a rough
    shift never decides a check. Any other shift is measured.

    Each check fails as follows.

    - ``uncalibrated_weight``: over half of a bin's weight is fainter than the redshifts reach, or
      is in cells without redshifts or injections. The limit is 1% if the estimator drops that
      weight, or the run has no errors.
    - ``redshift_sample``: galaxies with redshifts differ from their deep cells (p < 0.001) by over
      5% of the scatter there, in magnitude or a colour, and reweighting or the errors are off.
    - ``wrong_redshifts``: clearly over 4% of a catalogue's redshifts are wrong, beyond any stated
      ``wrong_fraction``. Under ``estimator: des``, which corrects none, any clear share fails.
    - ``failed_redshifts``: the tail of high redshifts is too thin, and the run has no errors. Under
      ``estimator: des``, a thin tail or any failed target fails.
    - ``redshift_piles``: a false pile could move a mean by more than its error. A pile is a value,
      exact or within 0.0005, that at least 10 galaxies and 0.2% of a catalogue have, and that is
      ten times as common as the six nearest values. Rounded redshifts make none. The members'
      colours say what it is. Stars lie at zero, resemble each other, and do not just continue the
      colours of the most distant fifth of the galaxies. A cluster's members resemble galaxies
      within 0.05 (1 + z) of it. Both are kept, up to 20% of the catalogue. A pile of similar
      galaxies at the highest redshift was clipped, and its effect is found by continuing the tail
      exponentially. Any other pile marks failures, and is refused if it is over 1% of the
      catalogue. Failures at zero cannot be seen among more stars, so cut stars with ``select``.
    - ``redshift_catalogs``: a catalogue in use is off from other spectra by over 0.02 (1 + z), or
      has over 12% outliers; or it is photometric, and no spectra test it; or its limits leave it
      no redshift.
    - ``halves``: one half of the deep sample gets a mean of the other wrong by over 4σ and 0.003
      (1 + z). One half's injections stand for a survey, and are calibrated by each half in turn.
      The halves are whole fields if each then has a quarter of the redshifts. Otherwise they are
      the east and west of each field, given positions, or else random, which tests only the
      method. The check is skipped if a half has under 50 redshifts.
    - ``occupancy``: the injections' shares of the wide cells differ from the wide sample's by over
      10% rms and 8σ, beyond shot noise and the deep fields' sample variance.
    - ``regions``: a region differs in that way from its own injections or, if it has none, from the
      whole survey. A direct run only reports this. A column that splits nothing also fails.
    - ``colour_offsets``: never. It names each band whose offset is over 3σ and 0.01 mag.
    - ``wrong_links``: clearly over 2% of the injections are tied to the wrong deep galaxy, and that
      could move a mean by more than its error. The deep fluxes predict each injection's brightness
      and, if the deep bands include the wide ones, its spectral slope. Outliers among the
      brightest 40% are counted against those that shuffled IDs would give. Wrong links pull each
      mean towards the whole sample's, and are not corrected. Blends are outliers too: if they are
      the cause, ``injections.check_photometry: false`` turns the test off.
    - ``unmatched_injections``: over 5% of the selected injections have no deep galaxy.
    - ``unweighted_injections``: the wide weights vary by over 10% within cells, and the injections
      have none.
    - ``unfollowed_cuts``: ``wide.select`` uses a column that synthesized injections lack.
    - ``unlike_column``: ``tomography.column`` knows more about the galaxies with redshifts than
      about similar wide galaxies. Either over 3% more of them (and 4σ) are in another bin than
      their neighbours in colour; or all of 300 or more are in their true bins; or they miss those
      bins under 0.85 times as often as their neighbours' labels would, and that could move a mean
      by its error. A photo-z that uses more than ``wide.bands`` can do the last honestly, so
      ``tomography.out_of_fold`` turns off the last two tests, as does naming the column in
      ``wide.truth``. Mild overfitting, such as a mean of five neighbours, is not seen.
    - ``redshift_feature``: redshift is a feature in assignment, and some deep galaxies have none.
    - ``star_cut``: it removes over 20% of a bin, or nothing from 10,000 galaxies or more. It gives
      no shift, since the cut changes the sample and not its calibration.
    - ``z_max``: piling the tail at ``calibration.z_max`` lowers a mean by more than its error.
    - ``clustering_fit``, ``blending_fit``: the model fits its measurements with p < 0.001.
    - ``clustering_tension``: clustering moves a mean by over 3.5 times what the errors expect.
    - ``clustering_bias``: a bin's galaxy bias is more than 3σ below 0.4.
    - ``blending_bins``: a bin's median redshift is outside the central 68% of its bin in the image
      simulations.
    - ``modes``: there are none, or they discard a χ² over ``modes.max_chi2``, or only the linear χ²
      of lenses is known, or those from your own Jacobian hold under half of a mean's error.
    """

    name: str
    passed: bool
    message: str


@dataclass(frozen=True)
class Check:
    """One check's outcome.

    Attributes
    ----------
    name
        As `CheckSummary` lists it. Several outcomes may share one.
    passed
        Whether the result is free of the fault that the check looks for.
    message
        What was measured and, after a failure, what to do.
    """

    name: str
    passed: bool
    message: str

    def as_dict(self) -> CheckSummary:
        """Return the check's entry in a summary."""
        return {"name": self.name, "passed": self.passed, "message": self.message}


class VerdictSummary(TypedDict):
    """Whether a run's n(z) can be used.

    Attributes
    ----------
    usable
        Whether every check passed, apart from any that is only about the modes.
    assumes
        What the result rests on and no input can show, in sentences.
    """

    usable: bool
    assumes: list[str]


class BinSummary(TypedDict):
    """One tomographic bin, after any clustering and blending.

    Attributes
    ----------
    mean_z, sigma68
        The mean of n(z), and half the width of its central 68.3%.
    n_galaxies
        The wide galaxies in the bin.
    uncalibrated_fraction
        The share of its weight in deep cells without redshifts, in wide cells without injections,
        or fainter than the redshifts reach.
    mean_z_err, sigma68_err
        With errors: the standard deviations over the ensemble.
    mean_z_quantiles, sigma68_quantiles
        With errors: the values at 2.5, 15.9, 50, 84.1 and 97.5% of the ensemble.
    effective_samples
        With clustering: the number of independent draws that the posterior is worth.
    selection
        For a bin with its own maps: the condition that its galaxies meet.
    n_effective
        The number of equally weighted galaxies with the same noise. Runs of 0.1.0 lack it.
    n_eff_arcmin2
        With ``wide.area_deg2``: the effective number of galaxies per square arcminute.
    shape_noise
        With ``wide.shapes``: the scatter of one component of the ellipticity, over the response.
    n_modes
        With modes: how many move this bin.
    """

    mean_z: float
    sigma68: float
    n_galaxies: int
    uncalibrated_fraction: float
    mean_z_err: NotRequired[float]
    mean_z_quantiles: NotRequired[list[float]]
    sigma68_err: NotRequired[float]
    sigma68_quantiles: NotRequired[list[float]]
    effective_samples: NotRequired[float]
    selection: NotRequired[str]
    n_effective: NotRequired[float]
    n_eff_arcmin2: NotRequired[float]
    shape_noise: NotRequired[float]
    n_modes: NotRequired[int]


class OccupancySummary(TypedDict):
    """How differently the injections and the wide sample fill the wide map.

    Attributes
    ----------
    excess
        The rms fractional difference between cells that chance does not explain.
    significance
        How far χ² lies above its expectation, in standard deviations.
    """

    excess: float
    significance: float


class RedshiftSampleSummary(TypedDict):
    """How the galaxies with redshifts differ from all the galaxies of their deep cells.

    Attributes
    ----------
    p_value
        The chance of so large a difference, had redshifts been given at random within each cell.
    reweighted
        Whether the redshifts were weighted to remove it.
    offset, offset_after
        The mean difference in magnitude and then each colour, before and after the weights.
    mean_z_shift
        By bin: how far the weights moved the mean redshift.
    """

    p_value: float
    reweighted: bool
    offset: list[float]
    offset_after: list[float]
    mean_z_shift: list[float]


class HalvesSummary(TypedDict):
    """A test of one half of the redshifts against the other. Lists are by bin, None if unknown.

    Attributes
    ----------
    split
        How the halves were made: "field", "position" or "random".
    own, other
        The mean redshift of one half's galaxies, by their own redshifts and by the other half's.
    error
        Of their difference, from shot noise and sample variance.
    """

    split: str
    own: list[float | None]
    other: list[float | None]
    error: list[float | None]


class DiagnosticsSummary(TypedDict):
    """The numbers behind the checks of one pair of maps.

    Attributes
    ----------
    occupancy, redshift_sample, halves
        Those of the checks with these names. The last is None if it was not tested.
    """

    occupancy: OccupancySummary
    redshift_sample: RedshiftSampleSummary
    halves: HalvesSummary | None


class BudgetSummary(TypedDict):
    """The errors before clustering. They add in squares, but a negative ``cross_term`` subtracts.

    Attributes
    ----------
    mean_z, sigma68
        The errors on the means and on the widths, by source and then by bin.
    """

    mean_z: dict[str, list[float]]
    sigma68: dict[str, list[float]]


class BiasMapSummary(TypedDict):
    """A photo-z catalogue against spectra, in cells. Tables have shape (magnitudes, redshifts).

    Attributes
    ----------
    name
        The catalogue's.
    measured
        Whether spectra gave the bias and scatter. If not, they are assumed.
    magnitude_edges, z_edges
        The cells' edges.
    matches
        The galaxies with spectra.
    bias, scatter
        The median and the standard deviation of photo-z less spectroscopic redshift.
    """

    name: str
    measured: bool
    magnitude_edges: list[float]
    z_edges: list[float]
    matches: list[list[int]]
    bias: list[list[float]]
    scatter: list[list[float]]


class UncertaintySummary(TypedDict):
    """How the errors were found, and what they are made of.

    Attributes
    ----------
    method
        Of shot noise and sample variance: "response" or "3sdir".
    realizations, points
        The draws of n(z), and the sets of zero points and photo-z biases that they share.
    mean_z_covariance
        Shape (bins, bins), after any clustering and blending.
    budget
        Each source's part.
    requirements
        By survey and then by bin: the largest error on the mean redshift that it allows.
    bias_maps
        One for each photo-z catalogue whose bias was varied.
    """

    method: str
    realizations: int
    points: int
    mean_z_covariance: list[list[float]]
    budget: BudgetSummary
    requirements: dict[str, list[float]]
    bias_maps: list[BiasMapSummary]


class CleaningSummary(TypedDict):
    """The `shape` of the map that cleans a lens sample, and the `cells` that it removes."""

    shape: list[int]
    cells: list[int]


class SelectionSummary(TypedDict):
    """What a lens selection did.

    Attributes
    ----------
    removed
        The wide galaxies that it removed, by step and then by bin.
    cleaning
        With ``selection.cleaning``.
    """

    removed: dict[str, list[int]]
    cleaning: NotRequired[CleaningSummary]


class RegionSummary(TypedDict):
    """One region of the wide survey, from the photometry alone: before clustering and blending.

    Attributes
    ----------
    name
        Its value, or range of values, in the column that splits the survey.
    n_galaxies, mean_z
        By bin. A mean is None where the region has no weight in the bin.
    own_injections
        Whether its n(z) comes from the injections within it, and not from them all.
    excess
        As in `OccupancySummary`, for the pair of maps where it is largest.
    """

    name: str
    n_galaxies: list[int]
    mean_z: list[float | None]
    own_injections: bool
    excess: float


class FitSummary(TypedDict):
    """How well the model fits some bins' cross-correlations.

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


class PhotometricSummary(TypedDict):
    """Each bin's `mean_z`, `mean_z_err`, `sigma68` and `sigma68_err` before clustering."""

    mean_z: list[float]
    mean_z_err: list[float]
    sigma68: list[float]
    sigma68_err: list[float]


class ClusteringSummary(TypedDict):
    """What cross-correlations with reference samples did to the ensemble.

    Attributes
    ----------
    method, likelihood_calls
        The sampler, "tempered" or "importance", and its cost.
    fits
        One for each bin, or one for all if they were fitted together.
    bias, bias_err
        By bin: the galaxy bias that the cross-correlations give.
    tension
        By bin: the move of the mean redshift, over the move that the errors expect.
    photometric
        The bins before clustering.
    rows
        For each reference that the run measured, by name and then by catalogue.
    """

    method: str
    likelihood_calls: int
    fits: list[FitSummary]
    bias: list[float]
    bias_err: list[float]
    tension: list[float]
    photometric: PhotometricSummary
    rows: dict[str, dict[str, RowSummary]]


class BlendingSummary(TypedDict):
    """The correction for blending, and the prior that it gives on the shear biases m.

    Attributes
    ----------
    points, chi2_before, chi2
        The image simulations' measurements, and their χ² without the correction and with it.
    mean_z_shift
        By bin: what it added to the mean redshift.
    m, m_err
        By bin: the mean and standard deviation over the draws.
    shift_stretch_covariance, modes_covariance
        The joint priors: of the shifts, the stretches and then m; and of the modes and then m.
    """

    points: int
    chi2_before: float
    chi2: float
    mean_z_shift: list[float]
    m: list[float]
    m_err: list[float]
    shift_stretch_covariance: list[list[float]]
    modes_covariance: NotRequired[list[list[float]]]


class DiscardedCurve(TypedDict):
    """The `linear_chi2`, `true_chi2` and `chi2_err` for each `count` of modes that was tried."""

    count: list[int]
    linear_chi2: list[float]
    true_chi2: NotRequired[list[float]]
    chi2_err: list[float]


class DiscardedSummary(TypedDict):
    """The mean χ² between a draw of n(z) and the same draw rebuilt from modes.

    Attributes
    ----------
    count
        The modes kept: for each bin or, if they are joint, in all.
    linear_chi2, true_chi2
        By the Jacobian, and by the theory itself if it is known.
    chi2_err
        The standard error of the true χ², or else of the linear.
    curve
        The same for other counts.
    """

    count: int
    linear_chi2: float
    true_chi2: NotRequired[float]
    chi2_err: float
    curve: DiscardedCurve


@final
class ModesSummary(DiscardedSummary):
    """How the modes were chosen. It also has the keys of `DiscardedSummary`.

    Attributes
    ----------
    analysis
        The analysis that they serve, in words.
    joint
        Whether each mode moves all the bins.
    criterion, max_chi2, reached
        Which χ², "true" or "linear", had to fall below which limit, and whether it did.
    shape_weight
        The weight given to the shape of n(z), beside the Fisher matrix.
    held_out_draws
        The draws on which χ² was measured. The modes were not learnt from them.
    mean_z_err
        By bin: the error on the mean redshift that the modes hold.
    published_recipe
        What the Fisher matrix alone gives, with modes counted by the linear χ².
    """

    analysis: str
    joint: bool
    criterion: str
    max_chi2: float
    reached: bool
    shape_weight: float
    held_out_draws: int
    mean_z_err: list[float]
    published_recipe: DiscardedSummary


@final
class SkippedModes(TypedDict):
    """For a run with errors but no modes, `skipped` says why."""

    skipped: str


class ShiftStretchSummary(TypedDict):
    """A normal prior on a shift and a stretch of each bin's n(z).

    Attributes
    ----------
    shift, stretch, shift_err, stretch_err
        By bin: the means and standard deviations. A stretch above 1 broadens.
    covariance
        Shape (2 bins, 2 bins): all the shifts, then all the stretches.
    """

    shift: list[float]
    stretch: list[float]
    covariance: list[list[float]]
    shift_err: list[float]
    stretch_err: list[float]


class RedshiftCounts(TypedDict):
    """The deep galaxies in use, by what is known of their redshifts.

    Attributes
    ----------
    known, unknown, impossible
        Those with a redshift, with none, and with only a value that no redshift can have.
    beyond_z_max
        With ``calibration.z_max``: those of the known that lie above it.
    """

    known: int
    unknown: int
    impossible: int
    beyond_z_max: NotRequired[int]


class QualitySummary(TypedDict):
    """Photo-z against spectra, in (z_phot - z_spec) / (1 + z_spec).

    Attributes
    ----------
    matches
        The galaxies that have both.
    bias, sigma68, outlier_rate
        The median, half the width of the central 68.3%, and the share beyond 0.1.
    """

    matches: int
    bias: float
    sigma68: float
    outlier_rate: float


class RedshiftCatalogSummary(TypedDict):
    """One catalogue of redshifts.

    Attributes
    ----------
    name, kind
        Its name, and "spectroscopic" or "photometric".
    rows
        What became of its rows.
    share
        By bin: the part of n(z) that it gives.
    against_spectra
        None unless it is photometric and shares galaxies with the spectra.
    """

    name: str
    kind: str
    rows: RowSummary
    share: list[float]
    against_spectra: QualitySummary | None


class LeftOutSummary(TypedDict):
    """The means without some redshifts, on the same maps and bins and before any clustering.

    Lists are by bin, with None for a bin that is left without redshifts.

    Attributes
    ----------
    kind, name
        Whose redshifts are left out: a catalogue's, a stated field's or a measured patch's.
    share
        The part of n(z) that they give.
    mean_z, shift
        The mean redshift without them, and that less the mean with them.
    shift_err
        The standard deviation of the shift, from shot noise and sample variance.
    """

    kind: Literal["catalogue", "field", "patch"]
    name: str
    share: list[float]
    mean_z: list[float | None]
    shift: list[float | None]
    shift_err: list[float | None]


class PatchSummary(TypedDict):
    """A field for sample variance, measured from the spectra's positions.

    Attributes
    ----------
    area_deg2, ra, dec
        Its area in square degrees, and its spectra's mean position in degrees.
    n_spectra, catalogs
        The spectra in it, and the names of their catalogues or, with ``spectra.field``, fields.
    share
        By bin: the part of n(z) that it gives.
    """

    area_deg2: float
    ra: float
    dec: float
    n_spectra: int
    catalogs: list[str]
    share: list[float]


class MapPairSummary(TypedDict):
    """A deep map and its wide map.

    Attributes
    ----------
    label
        The label of their lens bin, or 1 for sources.
    deep_shape, wide_shape
        Rows and columns of cells.
    unphysical_colours
        The deep galaxies left out of training for their colours.
    deep_cells_without_redshifts, wide_cells_without_injections
        The cells that hold uncalibrated weight.
    """

    label: int
    deep_shape: list[int]
    wide_shape: list[int]
    unphysical_colours: int
    deep_cells_without_redshifts: list[int]
    wide_cells_without_injections: list[int]


class ScoreSummary(TypedDict):
    """The run against ``wide.truth``, by the metrics of LSST DESC's n(z) data challenge.

    Attributes
    ----------
    n_galaxies, unbinned
        The selected rows that have a true redshift, and those of them that are in no bin.
    z_max
        The end of the 150 intervals on which n(z) is compared.
    metrics, tiers, by_bin
        Those of `phenoz.challenge.Score`, and its arrays by their names.
    skipped
        In their place, why there are none.
    """

    n_galaxies: int
    unbinned: int
    z_max: float
    metrics: NotRequired[dict[str, float]]
    tiers: NotRequired[dict[str, int]]
    by_bin: NotRequired[dict[str, list[float]]]
    skipped: NotRequired[str]


class PhotoZQualitySummary(TypedDict):
    """How good the photo-z are, as in `phenoz.calibration.PhotoZQuality`.

    Attributes
    ----------
    bias, nmad, outlier_rate
        The bias, the robust scatter and the share of outliers, in (z_phot - z) / (1 + z).
    coverage
        The share of the redshifts that lie within their 68% intervals.
    levels
        The histogram of each p(z)'s share below its redshift, as a density. It should be flat.
    """

    bias: float
    nmad: float
    outlier_rate: float
    coverage: float
    levels: list[float]


class PhotoZSummary(TypedDict):
    """The learnt p(z) in the wide bands, tested out of fold.

    Attributes
    ----------
    galaxies
        The galaxies with redshifts that it was tested on.
    spectra, weighted
        Its quality for them as they are, and weighted as in the n(z), so as to be like the survey.
    """

    galaxies: int
    spectra: PhotoZQualitySummary
    weighted: PhotoZQualitySummary


class GoldSummary(TypedDict):
    """A gold sample: its number of `maps`, and the `mean` gold weight on each pair of maps."""

    maps: int
    mean: list[float]


class Summary(TypedDict):
    """A run's ``summary.json``.

    Attributes
    ----------
    format_version, phenoz_version, seed
        `FORMAT_VERSION`, the release that wrote the file, and the run's seed.
    verdict
        Whether the n(z) can be used. For a run of release 0.1.0, which wrote none, `Results`
        derives it from the checks, with no assumptions.
    sample, bins
        The kind of sample, "source" or "lens", and its tomographic bins.
    overlap
        Shape (bins, bins): the normalised Gram matrix of n(z) (Campos et al. 2024, Eq 21-22).
    checks
        The outcome of every check that applies.
    diagnostics, maps
        One for each pair of maps: bins of cells share one pair, and other bins have their own.
    uncertainty, modes, shift_stretch
        In a run with errors: their budget, their modes, and the priors on shifts and stretches.
    selection
        With a lens selection: what each step removed.
    photo_z
        The quality of any p(z) that the run learnt in the wide bands, as every direct run does.
    gold
        With ``gold``: how much of the sample the gold weights keep.
    regions
        With ``wide.regions``: by column, the regions that hold galaxies.
    clustering, blending
        With those sections of the configuration: what each did to the n(z).
    rows
        For "wide", and for "deep" and "injections" or else "spectra": the rows that were "read"
        and "used", and those "dropped", by reason.
    redshifts, redshift_catalogs
        The redshift sample, and the catalogues that it comes from, best first.
    left_out
        With several redshift catalogues or fields: the means without each.
    deep_area_deg2
        If ``deep.area_deg2`` was left out: each field's area, as measured from the positions.
    patches
        With ``spectra.position``: the patches of sky that the spectra cover, the fullest first.
    weights
        For "wide sample", and "injections" or "spectra": the factors in their weights.
    flux_zero_point
        Of the maps' fluxes, in magnitudes, or None if they are in the catalogue's own units.
    inputs
        A fingerprint of each catalogue by name, and of every other input by its key.
    config
        The settings that were given, apart from ``compute`` and ``output``. Paths are as written,
        and `Results.config` makes them absolute.
    discarded_chi2
        The modes' ``true_chi2``, where it is known.
    cosmology
        With ``survey``: the scorecard.
    score
        With ``wide.truth``: the run against the true redshifts.
    """

    format_version: int
    phenoz_version: str
    sample: Literal["source", "lens"]
    seed: int
    verdict: VerdictSummary
    bins: list[BinSummary]
    overlap: list[list[float]]
    checks: list[CheckSummary]
    diagnostics: list[DiagnosticsSummary]
    uncertainty: NotRequired[UncertaintySummary]
    selection: NotRequired[SelectionSummary]
    photo_z: NotRequired[PhotoZSummary]
    gold: NotRequired[GoldSummary]
    regions: NotRequired[dict[str, list[RegionSummary]]]
    clustering: NotRequired[ClusteringSummary]
    blending: NotRequired[BlendingSummary]
    rows: dict[str, RowSummary]
    redshifts: RedshiftCounts
    redshift_catalogs: list[RedshiftCatalogSummary]
    left_out: NotRequired[list[LeftOutSummary]]
    deep_area_deg2: NotRequired[dict[str, float]]
    patches: NotRequired[list[PatchSummary]]
    weights: dict[str, list[str]]
    maps: list[MapPairSummary]
    flux_zero_point: float | None
    inputs: dict[str, str]
    config: dict[str, Any]
    shift_stretch: NotRequired[ShiftStretchSummary]
    modes: NotRequired[ModesSummary | SkippedModes]
    discarded_chi2: NotRequired[float]
    cosmology: NotRequired[ScorecardSummary]
    score: NotRequired[ScoreSummary]


class AssignedBin(TypedDict):
    """One of a run's bins, in which `n_galaxies` of a further catalogue fell."""

    n_galaxies: int


class AssignedSummary(TypedDict):
    """The ``assigned.json`` that ``phenoz assign`` writes.

    Attributes
    ----------
    format_version, phenoz_version
        As in `Summary`.
    run
        The run whose maps and bins were used, as its path was written.
    bins
        One for each of that run's.
    rows, inputs, config
        As in `Summary`, with the further catalogue under "wide".
    """

    format_version: int
    phenoz_version: str
    run: str
    bins: list[AssignedBin]
    rows: dict[str, RowSummary]
    inputs: dict[str, str]
    config: dict[str, Any]


def read_summary(folder: Path, *, needs: str) -> Any:
    """Return the content of a folder's ``summary.json``.

    Parameters
    ----------
    folder
        The output of ``phenoz run`` or ``phenoz cosmo``.
    needs
        A key that tells the wanted kind of summary from others: "bins" for a `Summary`.

    Raises
    ------
    InputError
        If there is no such summary, or a later release's format.
    """
    try:
        summary = json.loads((folder / "summary.json").read_bytes())
        version, _ = summary["format_version"], summary[needs]
    except (OSError, ValueError, KeyError, TypeError) as error:
        inside = folder / "out"
        hint = f" Did you mean {inside}?" if (inside / "summary.json").exists() else ""
        raise InputError(
            f"{folder} is not a finished run: it has no readable summary.json.{hint}"
        ) from error
    if version != FORMAT_VERSION:
        raise InputError(
            f"{folder} has format version {version}, and this phenoz reads version "
            f"{FORMAT_VERSION}. Upgrade phenoz."
        )
    return summary
