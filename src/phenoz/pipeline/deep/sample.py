"""The deep galaxies that a run uses, with their redshifts and injections."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from phenoz.arrays import IntArray
from phenoz.calibration import Redshifts
from phenoz.catalog import Galaxies
from phenoz.errors import InputError
from phenoz.pipeline.config.schema import Config
from phenoz.pipeline.deep.injections import GALAXY, TIMES, read_injections, synthesize_injections
from phenoz.pipeline.deep.redshifts import read_redshifts
from phenoz.pipeline.inputs import (
    DENSITY,
    FIELD,
    Inputs,
)
from phenoz.pipeline.matching import NO_MATCH, find_ids
from phenoz.pipeline.survey.labels import LABEL
from phenoz.pipeline.survey.subsample import Subsample, require_bands, why_dropped
from phenoz.pipeline.workers import Workers


@dataclass(frozen=True, eq=False)
class DeepSample:
    """The deep galaxies that have selected injections, and those injections.

    An injection's weight includes one over the times that its galaxy was injected.
    """

    deep: Galaxies
    redshifts: Redshifts
    redshift_counts: dict[str, int]
    injections: Galaxies

    def of(self, label: int) -> tuple[IntArray, IntArray]:
        """Return the indices of a label's deep galaxies, increasing, and of its injections."""
        injections = np.flatnonzero(self.injections.extra[LABEL] == label)
        return np.unique(self.injections.extra[GALAXY][injections]), injections


def read_deep_sample(
    config: Config, inputs: Inputs, subsample: Subsample, workers: Workers
) -> DeepSample:
    """Read the deep catalogue and its injections, or synthesize them."""
    chunks = inputs.deep.table.chunks(config.compute.chunk_rows)
    tasks = [partial(inputs.deep.read, chunk) for chunk in chunks]
    deep = Galaxies.concatenate(workers.run("Reading the deep catalogue", tasks))
    needed = 2 if config.som.metric == "chi2" else 1  # The deep chi2 map has only colours.
    deep = deep.drop(np.isfinite(deep.flux).sum(axis=1) < needed, "no_colour")
    if not len(deep):
        raise InputError(f"deep: no galaxy is left; {why_dropped(deep.counts)}")

    require_bands(deep, config.deep.bands, key="deep")

    if inputs.injections is None:
        injections = synthesize_injections(config, deep, subsample.galaxies)
    else:
        injections = read_injections(inputs.injections, deep, workers, config.compute.chunk_rows)
    unlabelled = ~np.isin(injections.extra[LABEL], subsample.labels)
    injections = injections.drop(unlabelled, "outside_tomographic_bins")
    weight = injections.weight * deep.weight[injections.extra[GALAXY]]
    injections = replace(injections, weight=weight).drop(weight == 0, "zero_weight")
    if not len(injections):
        raise InputError(f"injections: none is left; {why_dropped(injections.counts)}")

    used, galaxy = np.unique(injections.extra[GALAXY], return_inverse=True)
    deep = deep.drop(~np.isin(np.arange(len(deep)), used), "no_selected_injection")
    _require_areas(config, deep)
    redshifts, redshift_counts = read_redshifts(config, deep)
    deep = replace(deep, extra={key: v for key, v in deep.extra.items() if key != DENSITY})
    extra = {LABEL: injections.extra[LABEL], TIMES: injections.extra[TIMES], GALAXY: galaxy}
    return DeepSample(deep, redshifts, redshift_counts, replace(injections, id=None, extra=extra))


def _require_areas(config: Config, deep: Galaxies) -> None:
    if isinstance(areas := config.deep.area_deg2, dict):
        names = np.array([str(name) for name in areas])
        unnamed = find_ids(deep.extra[FIELD], names, keys=(FIELD, "deep.area_deg2")) == NO_MATCH
        if unnamed.any():
            raise InputError(f'deep.area_deg2 lacks the field "{deep.extra[FIELD][unnamed][0]}"')
