"""Comparing the survey's photometry with that of the galaxies with redshifts, for the report.

Both are taken in the wide bands, so a deep galaxy is seen through its injections. Its weight in a
bin is the estimate's own, and is only divided among them here.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from phenoz.arrays import FloatArray, IntArray, ratio
from phenoz.calibration.estimator import weight_by_bin
from phenoz.calibration.map_pairs import CalibratedPair
from phenoz.config.schema import Config
from phenoz.photometry import main_band, to_luptitude
from phenoz.pipeline.deep import BinSubset, DeepSample
from phenoz.pipeline.wide import Subsample
from phenoz.report.weighting_section import WeightingView
from phenoz.seeds import lowest_ranks

#: About so many wide galaxies, and so many injections, are used over all the pairs of maps.
WIDE_ROWS, INJECTED_ROWS = 50_000, 200_000
MAX_COLOURS, STEPS = 7, 30
#: A histogram leaves out this share of each end of the survey, and of the unweighted redshifts.
TAIL = 0.005


class _Weighted(NamedTuple):
    """One sample in one bin: its fluxes, of shape (rows, bands), and its weights."""

    flux: FloatArray
    weight: FloatArray


def compare_photometry(
    config: Config,
    subsample: Subsample,
    deep: DeepSample,
    pairs: Sequence[CalibratedPair],
    *,
    has_zero_point: bool,
) -> WeightingView:
    """Return the photometry of the survey, and of the redshifts before and after weighting."""
    bins = [
        parts
        for subset, pair in zip(deep.subsets, pairs, strict=True)
        for parts in _bins(config, subsample, deep, subset, pair)
    ]
    bands = config.wide.bands
    main = main_band(bands, config.som.magnitude_band)
    kept = np.linspace(0, len(bands) - 1, min(len(bands), MAX_COLOURS + 1)).round().astype(int)
    names = [f"{bands[main]} magnitude" + " (relative)" * (not has_zero_point)]
    names += [f"{bands[blue]} − {bands[red]}" for blue, red in pairwise(kept)]

    def quantities(part: _Weighted) -> FloatArray:
        level = to_luptitude(part.flux[:, [main, *kept]], subsample.noise[[main, *kept]]).T
        return np.vstack([level[0], level[1:-1] - level[2:]])

    means, pooled = [], []
    for parts in zip(*bins, strict=True):
        values, weights = list(map(quantities, parts)), [part.weight for part in parts]
        means.append(list(map(_means, values, weights)))
        pooled.append((np.hstack(values), np.concatenate(weights)))
    edges = np.array(list(map(_edges, pooled[0][0], pooled[1][0])))
    density = [
        [_density(row, weight, each) for row, each in zip(values, edges, strict=True)]
        for values, weight in pooled
    ]
    return WeightingView(names, edges, np.array(density), np.array(means), bool(config.spectra))


def _bins(
    config: Config, subsample: Subsample, deep: DeepSample, subset: BinSubset, pair: CalibratedPair
) -> Iterator[tuple[_Weighted, _Weighted, _Weighted]]:
    """Yield each of a pair's bins: the survey, and the redshifts before and after weighting."""
    wide, cell_bin, n_pairs = subsample.galaxies, pair.calibration.cell_bin, len(deep.subsets)
    rows = np.flatnonzero(wide.label == subset.label)
    rows = rows[lowest_ranks(wide.row[rows], WIDE_ROWS // n_pairs, config.seed)]
    cell = pair.wide_map.som.assign(wide.flux[rows], wide.flux_err[rows], threads=1, device="cpu")
    chosen, thinning = _some_injections(pair, INJECTED_ROWS // n_pairs, config.seed)
    injections, in_deep = pair.sample.injections, subset.injections[chosen]
    galaxy, injected_cell = injections.galaxy[chosen], injections.wide_cell[chosen]
    flux = deep.injections.flux[in_deep]
    before = thinning * subset.redshifts.known[galaxy] * deep.injections.weight[in_deep]
    bin_weight = weight_by_bin(pair.wide.weight, cell_bin, pair.nz.n_bins)
    own = injections.weight[chosen]
    for index, by_cell in enumerate(bin_weight.T):
        carried = own * ratio(by_cell, pair.sample.injected_weight)[injected_cell]
        # Cross-fitting can give weight in a bin to a galaxy that has no injection there.
        carried = np.where(np.bincount(galaxy, carried)[galaxy] > 0, carried, own)
        weight = pair.calibration.galaxy_weight[galaxy, index]
        weight = weight * ratio(carried, 1.0 * np.bincount(galaxy, carried)[galaxy])
        members, inside = rows[cell_bin[cell] == index], cell_bin[injected_cell] == index
        total, used = by_cell.sum(), weight != 0
        yield (
            _Weighted(wide.flux[members], _summing_to(total, wide.weight[members])),
            _Weighted(flux[inside], before[inside]),
            _Weighted(flux[used], _summing_to(total, weight[used])),
        )


def _some_injections(pair: CalibratedPair, size: int, seed: int) -> tuple[IntArray, float]:
    """Return about `size` injections of random galaxies with redshifts, and the thinning factor."""
    sample, galaxies = pair.sample, pair.sample.calibrators
    available = int(sample.has_redshift[sample.injections.galaxy].sum())
    count = min(len(galaxies), max(len(galaxies) * size // available, 1))
    kept = np.zeros(len(sample.has_redshift), dtype=bool)
    kept[galaxies[lowest_ranks(pair.deep.row[galaxies], count, seed)]] = True
    return np.flatnonzero(kept[sample.injections.galaxy]), len(galaxies) / count


def _summing_to(total: float, weight: FloatArray) -> FloatArray:
    return weight * (total / (weight.sum() or 1))


def _means(values: FloatArray, weight: FloatArray) -> FloatArray:
    """Average each row of `values` where it is measured."""
    total = np.isfinite(values) @ weight
    return np.where(total > 0, ratio(np.nan_to_num(values) @ weight, total), np.nan)


def _edges(*samples: FloatArray) -> FloatArray:
    measured = (values[np.isfinite(values)] for values in samples)
    ends = [np.quantile(each, [TAIL, 1 - TAIL]) for each in measured if each.size] or [np.zeros(2)]
    margin = max(0.08 * float(np.ptp(ends)), 0.01)
    return np.linspace(np.min(ends) - margin, np.max(ends) + margin, STEPS + 1)


def _density(values: FloatArray, weight: FloatArray, edges: FloatArray) -> FloatArray:
    measured = np.isfinite(values)
    share = _summing_to(1, weight[measured])
    return np.histogram(values[measured], STEPS, (edges[0], edges[-1]), weights=share)[0] / np.diff(
        edges
    )
