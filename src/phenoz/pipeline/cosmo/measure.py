"""Measuring xi±, gamma_t and w(theta) in the bins of finished runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.catalog.problems import Problems
from phenoz.cosmology.pairs import Points, Sources, correlate
from phenoz.cosmology.twopoint import GAMMAT, STATISTICS, Layout, Survey, TwoPoint
from phenoz.errors import InputError
from phenoz.pipeline.column_reader import ColumnReader
from phenoz.pipeline.cosmo.measure_config import MeasureConfig
from phenoz.pipeline.cosmo.measure_samples import (
    Sample,
    open_randoms,
    read_lenses,
    read_randoms,
    read_sources,
)
from phenoz.pipeline.outputs.survey_tables import ARCMIN2_PER_DEG2
from phenoz.pipeline.workers import Progress, no_progress

READING = "Reading catalogues"


@dataclass(frozen=True, eq=False)
class Measured:
    """A measurement.

    Attributes
    ----------
    data
        The values and the runs' n(z), without a covariance.
    survey
        The area, densities and shape noise; None if the area is unknown.
    summary
        JSON values: the rows read, used and dropped, and each bin's response and mean shear.
    """

    data: TwoPoint
    survey: Survey | None
    summary: dict[str, Any]


def open_samples(
    settings: MeasureConfig,
) -> tuple[Sample | None, Sample | None, ColumnReader | None]:
    """Check the sources, the lenses and their random points, without reading any row."""
    problems = Problems()
    with problems.collecting():
        source = Sample.open(settings.sources) if settings.sources else None
    with problems.collecting():
        lens = Sample.open(settings.lenses) if settings.lenses else None
    with problems.collecting():
        random = open_randoms(settings.lenses.randoms) if settings.lenses else None
    problems.raise_any()
    return source, lens, random


def measure(
    settings: MeasureConfig, *, threads: int = 1, progress: Progress = no_progress
) -> Measured:
    """Read the samples that `settings` names, and correlate them."""
    source, lens, random = open_samples(settings)
    source_nz, lens_nz = (sample.run.nz if sample else None for sample in (source, lens))

    summary: dict[str, Any] = {}
    sources: list[Sources] = []
    lenses: list[Points] = []
    randoms = None
    progress(READING, 0, 1)
    if source and settings.sources:
        sources, summary["sources"] = read_sources(source, settings.sources)
    if lens and random:
        lenses, summary["lenses"] = read_lenses(lens)
        randoms, summary["randoms"] = read_randoms(random)
    progress(READING, 1, 1)

    edges = settings.angles.edges
    values = correlate(
        edges,
        sources=sources,
        lenses=lenses,
        randoms=randoms,
        bin_slop=settings.bin_slop,
        threads=threads,
        progress=partial(progress, "Counting pairs"),
    )
    layout = Layout.of(edges, sources=len(sources), lenses=len(lenses))
    _refuse_empty_bins(layout, values)
    areas = [(settings.area_deg2 or s.wide.area_deg2) if s else None for s in (source, lens)]
    survey = _survey(sources, lenses, *areas)
    summary["area_deg2"] = survey.area_deg2 if survey else None
    return Measured(TwoPoint(layout, values, None, source_nz, lens_nz), survey, summary)


def _survey(
    sources: Sequence[Sources],
    lenses: Sequence[Points],
    source_area: float | None,
    lens_area: float | None,
) -> Survey | None:
    """Give each sample its density over its own area, and the survey the smaller area."""
    area = min(filter(None, [source_area, lens_area]), default=None)
    if area is None:
        return None

    def density(bins: Sequence[Points], own_area: float | None) -> FloatArray:
        counts = np.array([each.effective_count for each in bins])
        return counts / ((own_area or area) * ARCMIN2_PER_DEG2)

    noise = np.array([each.shape_noise for each in sources])
    return Survey(area, density(sources, source_area), noise, density(lenses, lens_area))


def _refuse_empty_bins(layout: Layout, values: FloatArray) -> None:
    empty = layout.take(np.isnan(values))
    if not len(empty):
        return
    remedy = "Use fewer angular bins, or a narrower range"
    if empty.statistic[0] >= GAMMAT:
        remedy += ", and check that the samples and the random points share their sky"
    raise InputError(
        f"measure.angles: {STATISTICS[empty.statistic[0]]} of bins {empty.first[0] + 1} and "
        f"{empty.second[0] + 1} has no pairs from {empty.angle_min[0]:.3g} to "
        f"{empty.angle_max[0]:.3g} arcmin ({len(empty)} of {len(layout)} points have none). "
        f"{remedy}."
    )
