"""A fair part of a large deep sample, on which to measure how far the estimate changes.

Galaxies without redshifts only say how weight is shared among the deep cells. A change of the map
or of the zero points moves that weight between cells that are alike, so the ratio of the estimates
after and before is measured well by a random part of those galaxies, with raised weights.

In a mock of DES's size, this changed no total error on a mean or a width by as much as 1%.
"""

from dataclasses import replace

import numpy as np

from phenoz.arrays import IntArray
from phenoz.calibration import CalibratedPair
from phenoz.calibration.parts import standing_for
from phenoz.seeds import Stream, lowest_ranks, stream_seed

#: This many galaxies without redshifts are kept or, if it is more, this many for each redshift.
FEWEST_KEPT, KEPT_PER_REDSHIFT = 100_000, 0.5


def thinned(pair: CalibratedPair, seed: int) -> tuple[CalibratedPair, IntArray]:
    """Keep all of a pair's galaxies with redshifts, and a fair part of the others.

    Parameters
    ----------
    pair
        With all its galaxies.
    seed
        Fixes the choice.

    Returns
    -------
    part : CalibratedPair
        With the same maps, bins and n(z). It is the `pair` itself if that has few galaxies.
    rows : IntArray
        Shape (kept,): their indices among the pair's galaxies.
    """
    sample, kept = pair.sample, pair.sample.redshifts.known.copy()
    others = np.flatnonzero(~kept)
    size = max(FEWEST_KEPT, int(KEPT_PER_REDSHIFT * kept.sum()))
    if len(others) <= size:
        return pair, np.arange(len(kept))
    stands_for = np.where(kept, 1, len(others) / size)
    stream = stream_seed(seed, Stream.THINNING)
    kept[others[lowest_ranks(pair.deep.row[others], size, stream)]] = True
    sample, rows = standing_for(sample, kept, stands_for)
    deep, assessment = pair.deep.take(rows), pair.assessment.take(rows)
    part = replace(
        pair,
        deep=deep,
        deep_map=replace(pair.deep_map, cell=pair.deep_map.cell[rows]),
        sample=sample,
        assessment=assessment,
        calibration=replace(pair.calibration, galaxy_weight=pair.calibration.galaxy_weight[rows]),
    )
    return part, rows
