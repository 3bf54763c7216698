"""Two-point functions of galaxies on the sphere, with pairs counted by TreeCorr.

Shapes are calibrated as in metacalibration: each bin's are divided by its mean response, plus the
response of its selection (Campos et al. 2024, Appendix C).
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from phenoz.arrays import FloatArray, IntArray, effective_count
from phenoz.cosmology.twopoint import ARCMIN2_PER_DEG2, GAMMAT, XIM, XIP, Layout, Survey
from phenoz.errors import InputError

__all__ = ["Points", "Sources", "correlate", "measured_survey", "selection_response"]

#: The default error in a pair's separation, as a fraction of it, and in its direction.
TOLERANCE = 0.05
#: TreeCorr's top layers. Its default follows the number of threads, and changes the result.
TOP_LAYERS = 6


@dataclass(frozen=True, eq=False)
class Points:
    """Weighted positions on the sky.

    Attributes
    ----------
    ra, dec
        Shape (points,): right ascension and declination, in degrees.
    weight
        Shape (points,), in any unit.
    """

    ra: FloatArray
    dec: FloatArray
    weight: FloatArray

    @property
    def effective_count(self) -> float:
        """The number of equal weights that would give the same noise."""
        return effective_count(self.weight)


@dataclass(frozen=True, eq=False)
class Sources(Points):
    """One bin's galaxies, with ellipticities in TreeCorr's convention.

    Attributes
    ----------
    ra, dec, weight
        As for `Points`.
    ellipticity
        Shape (2, galaxies). The first is positive east-west, the second northwest-southeast.
    response
        The bin's mean shear response plus its selection response.
    subtract_mean
        Whether `shear` has the weighted mean taken out.
    """

    ellipticity: FloatArray
    response: float = 1.0
    subtract_mean: bool = True

    @property
    def mean_shear(self) -> FloatArray:
        """The weighted mean of each component, over the response, of shape (2,)."""
        return np.average(self.ellipticity, axis=1, weights=self.weight) / self.response

    @property
    def shear(self) -> FloatArray:
        """Each galaxy's estimate of the shear, of shape (2, galaxies)."""
        shear = self.ellipticity / self.response
        return shear - self.mean_shear[:, None] if self.subtract_mean else shear

    @property
    def shape_noise(self) -> float:
        """The noise per component of `shear` that goes with `effective_count`."""
        return float(np.sqrt(np.average(self.shear**2, axis=1, weights=self.weight**2).mean()))


def correlate(
    edges: FloatArray,
    *,
    sources: Sequence[Sources] = (),
    lenses: Sequence[Points] = (),
    randoms: Points | None = None,
    bin_slop: float | None = None,
    threads: int = 1,
    progress: Callable[[int, int], None] | None = None,
    shares: FloatArray | None = None,
) -> FloatArray:
    """Measure xi+, xi-, gamma_t and w(theta).

    xi± follow Campos et al. (2024), Eq 23-24, with each bin's mean response. gamma_t is the
    tangential shear around lenses less that around random points, and w is Landy and Szalay's.

    Parameters
    ----------
    edges
        Great-circle angles in arcminutes, evenly spaced in their logarithm.
    sources, lenses
        The galaxies of each tomographic bin.
    randoms
        Needed with `lenses`, all of which share them.
    bin_slop
        The error allowed in a separation, in bin widths. 0 is exact. By default it is `TOLERANCE`
        of the separation, or half a bin if that is less.
    threads
        How many TreeCorr uses.
    progress
        Called with the pairs of bins done, and their number.
    shares
        Shape (points,). If given, it is filled with the share of the weight of all distinct pairs
        that is in each angular bin. For w these are the pairs of random points.

    Returns
    -------
    ndarray
        Shape (points,), in the order of `Layout.of`. It is NaN where there is no pair.
    """
    if lenses and randoms is None:
        raise InputError("lenses need random points over their footprint", key="randoms")
    counter = _Counter(_binning(edges, bin_slop), threads, sources, lenses, randoms)
    blocks = Layout.of(edges[:2], sources=len(sources), lenses=len(lenses))
    keys = np.column_stack([blocks.statistic, blocks.first, blocks.second]).tolist()
    counted = [key for key in keys if key[0] != XIM]
    values, share = {}, {}
    for done, (statistic, i, j) in enumerate(counted):
        if progress:
            progress(done, len(counted))
        if statistic == XIP:
            values[XIP, i, j], values[XIM, i, j], share[XIP, i, j] = counter.shear_shear(i, j)
            share[XIM, i, j] = share[XIP, i, j]
        elif statistic == GAMMAT:
            values[statistic, i, j], share[statistic, i, j] = counter.tangential_shear(i, j)
        else:
            values[statistic, i, j] = counter.clustering(i)
            share[statistic, i, j] = counter.random_pairs
    if progress:
        progress(len(counted), len(counted))
    if shares is not None:
        shares[:] = np.concatenate([share[tuple(key)] for key in keys])
    return np.concatenate([values[tuple(key)] for key in keys])


def pair_shares(edges: FloatArray, points: Points) -> FloatArray:
    """Return the share of the pairs of `points` between `edges`, as `correlate` takes them."""
    return _Counter(_binning(edges, None), 1, (), (), points).random_pairs


def selection_response(
    selections: Iterable[tuple[IntArray, FloatArray, FloatArray]], step: float
) -> FloatArray:
    """Return how each bin's mean unsheared shape moves with the shear that selects its galaxies.

    Parameters
    ----------
    selections
        The galaxies chosen in four sheared copies of a catalogue: by +`step` and by -`step` in the
        first component, then in the second. Each is three arrays of shape (galaxies,): the bin,
        from 0; the weight; and that component of the unsheared ellipticity. No bin may be empty.
    step
        The shear of each copy.

    Returns
    -------
    ndarray
        Shape (bins, 2): the response of each component, which adds to that of the shapes.
    """
    plus_1, minus_1, plus_2, minus_2 = (
        np.bincount(bins, weight * ellipticity) / np.bincount(bins, weight)
        for bins, weight, ellipticity in selections
    )
    return np.column_stack([plus_1 - minus_1, plus_2 - minus_2]) / (2 * step)


def measured_survey(
    sources: Sequence[Sources],
    lenses: Sequence[Points],
    source_area: float | None,
    lens_area: float | None,
) -> Survey | None:
    """Return what a covariance needs of the galaxies that were correlated.

    Parameters
    ----------
    sources, lenses
        The galaxies of each tomographic bin.
    source_area, lens_area
        Each sample's area in square degrees. One that is None is taken to be the other.

    Returns
    -------
    Survey or None
        Each sample's density is over its own area, and the survey has the smaller. It is None if
        neither area is known.
    """
    area = min(filter(None, [source_area, lens_area]), default=None)
    if area is None:
        return None

    def density(bins: Sequence[Points], sample_area: float | None) -> FloatArray:
        counts = np.array([each.effective_count for each in bins])
        return counts / ((sample_area or area) * ARCMIN2_PER_DEG2)

    noise = np.array([each.shape_noise for each in sources])
    return Survey(area, density(sources, source_area), noise, density(lenses, lens_area))


def _binning(edges: FloatArray, bin_slop: float | None) -> dict[str, Any]:
    """Return TreeCorr's settings."""
    if not (
        len(edges) > 1
        and 0 < edges[0] < edges[-1]
        and np.allclose(edges, np.geomspace(edges[0], edges[-1], len(edges)), rtol=1e-6, atol=0)
    ):
        raise InputError("angular bins must rise in equal steps of their logarithm", key="edges")
    width = float(np.log(edges[1] / edges[0]))
    if bin_slop is None:
        bin_slop = min(TOLERANCE / width, 0.5)
    return {
        "min_sep": float(edges[0]),
        "max_sep": float(edges[-1]),
        "nbins": len(edges) - 1,
        "sep_units": "arcmin",
        "metric": "Arc",
        "bin_slop": bin_slop,
        "angle_slop": min(bin_slop * width, 0.1),
        "min_top": TOP_LAYERS,
        "verbose": 0,
    }


class _Counter:
    """Counts pairs, keeping the trees and the sums over random points that bins share."""

    def __init__(
        self,
        binning: dict[str, Any],
        threads: int,
        sources: Sequence[Sources],
        lenses: Sequence[Points],
        randoms: Points | None,
    ) -> None:
        self._binning, self._threads = binning, threads
        self._sources = [_catalog(each, each.shear) for each in sources]
        self._lenses = [_catalog(each) for each in lenses]
        self._randoms: Any = _catalog(randoms) if randoms else None

    def shear_shear(self, first: int, second: int) -> tuple[FloatArray, FloatArray, FloatArray]:
        catalogs = [self._sources[i] for i in dict.fromkeys([first, second])]
        pairs = self._count("GG", *catalogs)
        return _if_paired(pairs.xip, pairs), _if_paired(pairs.xim, pairs), _share(pairs, *catalogs)

    def tangential_shear(self, lens: int, source: int) -> tuple[FloatArray, FloatArray]:
        catalogs = self._lenses[lens], self._sources[source]
        pairs = self._count("NG", *catalogs)
        shear = _if_paired(pairs.xi, pairs) - self._shear_around_randoms[source]
        return shear, _share(pairs, *catalogs)

    def clustering(self, lens: int) -> FloatArray:
        data, random = self._lenses[lens], self.random_pairs
        cross = self._pair_fraction(data, self._randoms)
        # Random points that are nowhere near the lenses say nothing of their footprint.
        usable = (random > 0) & cross.any()
        return (self._pair_fraction(data) - 2 * cross) / np.where(usable, random, np.nan) + 1

    @cached_property
    def _shear_around_randoms(self) -> list[FloatArray]:
        counts = (self._count("NG", self._randoms, source) for source in self._sources)
        return [_if_paired(pairs.xi, pairs) for pairs in counts]

    @cached_property
    def random_pairs(self) -> FloatArray:
        return self._pair_fraction(self._randoms)

    def _pair_fraction(self, *catalogs: Any) -> FloatArray:
        return _share(self._count("NN", *catalogs), *catalogs)

    def _count(self, kind: str, *catalogs: Any) -> Any:
        import treecorr

        pairs = getattr(treecorr, f"{kind}Correlation")(**self._binning)
        pairs.process(*catalogs, num_threads=self._threads)
        return pairs


def _catalog(points: Points, shear: FloatArray | None = None) -> Any:
    import treecorr

    shapes = {} if shear is None else {"g1": shear[0], "g2": shear[1]}
    units = {"ra_units": "deg", "dec_units": "deg"}
    return treecorr.Catalog(ra=points.ra, dec=points.dec, w=points.weight, **shapes, **units)


def _share(pairs: Any, first: Any, second: Any = None) -> FloatArray:
    """Return the share of the weight of all distinct pairs that is in each angular bin."""
    if second is not None:
        return pairs.weight / (first.w.sum() * second.w.sum())
    return pairs.weight / ((first.w.sum() ** 2 - np.sum(first.w**2)) / 2 or np.nan)


def _if_paired(values: FloatArray, pairs: Any) -> FloatArray:
    return np.where(pairs.weight > 0, values, np.nan)
