"""The stages that assess a run's redshifts, calibrate its pairs of maps, and test the result."""

from collections.abc import Callable
from functools import partial

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration.assessment import Assessment, assess_redshifts
from phenoz.calibration.estimator import Calibration, Estimator, calibrate
from phenoz.calibration.map_pairs import CalibratedPair
from phenoz.calibration.maps import DeepGalaxies, WideCounts
from phenoz.calibration.redshifts import NO_CATALOG, Redshifts
from phenoz.calibration.sample import CalibrationSample
from phenoz.calibration.tomography import Binning, EqualCounts, OneBin, Vote
from phenoz.config.samples import DeepConfig, TomographyConfig
from phenoz.config.schema import Config
from phenoz.diagnostics import Diagnosis, RegionSplit, diagnose
from phenoz.photometry import ZERO_POINT
from phenoz.pipeline.deep import DeepSample
from phenoz.pipeline.wide import BinnedSample, ExpectedBins, WeightSums, WideMaps
from phenoz.runtime.workers import Workers

#: The assignments of this many galaxies are written again in a fraction of a second.
MOST_REWRITTEN_ROWS = 5_000_000
#: The error allowed in a bin's share of the galaxies. The default subsample's is under 0.001.
SHARE_TOLERANCE = 0.003


def redshift_assessor(
    config: Config, deep: DeepSample, *, has_zero_point: bool
) -> Callable[..., Assessment]:
    """Return `assess_redshifts` with the run's arguments. Whole p(z) count as a last catalogue."""
    rows, source, point = deep.galaxies, deep.source, deep.point
    redshifts = Redshifts.from_points(point, deep.subsets[0].redshifts.z_edges)
    field, stated = deep.sources.field, [*config.calibrators.catalogs, config.calibrators]
    complete = np.array([bool(each.complete) for each in stated])
    failed = deep.targeted & ~complete & np.isnan(point)[:, None]
    # Marks that show no failure may have missed them all, so they vouch for nothing.
    accounted_for = complete | failed.any(axis=0) | failed[:, -1].any()
    return partial(
        assess_redshifts,
        DeepGalaxies(
            rows.flux,
            rows.flux_err,
            redshifts,
            field,
            rows.row,
            deep.noise,
            deep.bands,
            deep.appended,
        ),
        catalog=source,
        wrong_fractions=[each.wrong_fraction for each in stated],
        failed=failed.any(axis=1),
        complete=bool(accounted_for[source[source != NO_CATALOG]].all()),
        zero_point=ZERO_POINT if has_zero_point else None,
        has_tail=not config.sample_kind.is_lens,
        whole_tail=deep.whole_tail if config.tomography.own_maps else None,
        magnitude_band=config.calibrators.magnitude_band,
        seed=config.seed,
    )


def run_assessment(assess: Callable[..., Assessment], *, workers: Workers) -> Assessment:
    """Test the redshifts against the photometry."""
    return assess(map=workers.mapper("Testing the redshifts"))


def wide_counts(maps: WideMaps, sums: WeightSums) -> list[list[WideCounts]]:
    """Return `sums` by region and then by wide map. The whole sample is one region."""
    count, weight, squared = (
        each.total.reshape(-1, maps.starts[-1])
        for each in (sums.count, sums.weight, sums.weight_squared)
    )
    regions = zip(count.astype(np.int64), weight, squared, strict=True)
    return [list(map(WideCounts, *map(maps.split, region))) for region in regions]


def binning(rule: TomographyConfig, wide_count: IntArray, *, abstain: bool) -> Binning:
    """Return the rule that gives each cell of a wide map its bin."""
    if rule.own_maps:
        return OneBin()
    if rule.edges is not None:
        return Vote(np.array(rule.edges), abstain)
    assert rule.n_bins is not None
    return EqualCounts(rule.n_bins, wide_count)


def expect_bins(sample: CalibrationSample, rule: Binning) -> ExpectedBins:
    """Return the bins that a `rule` gives before the whole wide sample has been counted."""
    return ExpectedBins(rule.cell_bins(sample, sample.has_redshift) + 1)


def counts_for_bins(count: IntArray, sampled: IntArray | None, expected: ExpectedBins) -> IntArray:
    """Return the numbers by cell that bins of equal counts are to divide.

    They are the whole sample's `count`, unless it is large and the subsample's, `sampled`, put the
    right share in each `expected` bin. The assignments then need not be written again.
    """
    if sampled is None or count.sum() <= MOST_REWRITTEN_ROWS:
        return count
    error = np.bincount(expected.cell_bin, sampled / sampled.sum() - count / count.sum())
    return sampled if np.abs(error).max() <= SHARE_TOLERANCE else count


def calibrate_samples(
    samples: list[CalibrationSample],
    wide_weights: list[FloatArray],
    rule: Binning,
    estimator: Estimator,
    seed: int,
    *,
    workers: Workers,
) -> list[Calibration]:
    """Calibrate each pair of maps."""
    tasks = [
        partial(calibrate, sample, weight, rule, estimator=estimator, seed=seed)
        for sample, weight in zip(samples, wide_weights, strict=True)
    ]
    return workers.run("Calibrating", tasks)


def numbered_bins(calibrations: list[Calibration]) -> IntArray:
    """Return the bin of each cell of all the wide maps, from 1, with 0 for none."""
    return np.concatenate([each.cell_bin + 1 + index for index, each in enumerate(calibrations)])


def diagnosis_tasks(
    settings: DeepConfig,
    deep: DeepSample,
    wide: BinnedSample,
    pairs: list[CalibratedPair],
    seed: int,
) -> list[Callable[..., Diagnosis]]:
    """Return `diagnose` with the arguments of each pair of maps."""
    counts = [wide_counts(wide.maps, sums) for sums in wide.sums.regions]
    columns = deep.injections.regions or [None] * len(counts)
    injected_in = [
        None if column is None else regions.locate(column)
        for regions, column in zip(wide.regions, columns, strict=True)
    ]
    ra, areas = deep.galaxies.ra, deep.areas
    return [
        partial(
            diagnose,
            pair,
            area_deg2=areas,
            galaxy_bias=settings.galaxy_bias,
            ra=None if ra is None else ra[subset.galaxies],
            splits=[
                RegionSplit(
                    [by_map[index] for by_map in by_region],
                    None if region is None else region[subset.injections],
                )
                for by_region, region in zip(counts, injected_in, strict=True)
            ],
            seed=seed,
        )
        for index, (pair, subset) in enumerate(zip(pairs, deep.subsets, strict=True))
    ]


def run_diagnoses(tasks: list[Callable[..., Diagnosis]], *, workers: Workers) -> list[Diagnosis]:
    """Run the diagnostics of each pair of maps."""
    return workers.run_or_share("Checking", tasks)
