"""The footprint that a ``covariance:`` section names: random points, a mask, or neither."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from phenoz.catalog.galaxies import why_dropped
from phenoz.catalog.masks import sample_mask
from phenoz.commands.cosmo.measure import open_randoms, read_randoms
from phenoz.config.cosmo import CovarianceConfig
from phenoz.cosmology.footprint import MOST_RANDOMS, pairs_kept_by_randoms
from phenoz.cosmology.pairs import Points
from phenoz.cosmology.twopoint import Layout
from phenoz.errors import InputError, blaming

logger = logging.getLogger(__name__)


def with_footprint(layout: Layout, settings: CovarianceConfig) -> tuple[Layout, float | None]:
    """Return `layout` with the pairs that the footprint of `settings` keeps, and the area."""
    # The footprint is a fact of the survey, so the draws do not follow the analysis's seed.
    area, rng = settings.area_deg2, np.random.default_rng(0)
    if settings.mask is not None:
        key = "covariance.mask"
        with blaming(key):
            *position, observed = sample_mask(Path(settings.mask.path), MOST_RANDOMS, rng)
        randoms, area = Points(position[0], position[1], np.ones(MOST_RANDOMS)), area or observed
    elif settings.randoms is not None:
        key = "covariance.randoms"
        randoms, counts = read_randoms(open_randoms(settings.randoms, key), key)
        if counts.dropped:
            logger.warning("%s: %s", key, why_dropped(counts))
    else:
        return (layout if settings.pair_counts else replace(layout, pairs_kept=None)), area
    if area is None:
        raise InputError("random points need the survey's area", key="covariance.area_deg2")
    real, kept = ~layout.harmonic, np.ones(len(layout))
    if real.any():
        with blaming(key):
            kept[real] = pairs_kept_by_randoms(layout.take(real), randoms, area, rng=rng)
    return replace(layout, pairs_kept=kept), area
