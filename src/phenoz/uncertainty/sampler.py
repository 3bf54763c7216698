"""Drawing n(z) at one point of the hypercube. A draw depends only on the key and its number.

`Slices` cuts each bin's n(z) into a few dozen runs of grid intervals. A draw multiplies the mass in
each slice by a random factor, and keeps the shape within it. `Lognormal` makes the factors,
`Sampler` applies them, and `Mixture` puts the result back on the grid.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self, TypeVar

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from phenoz.arrays import FloatArray, IntArray
from phenoz.nz import (
    ONE_SIGMA_QUANTILES,
    RedshiftDistribution,
    made_positive,
    midpoints,
    width_gradient,
)
from phenoz.parallel import cached_property
from phenoz.uncertainty.dirichlet import PublishedSampler
from phenoz.uncertainty.factored import one_hot
from phenoz.uncertainty.kernels import normals
from phenoz.uncertainty.kernels.mixtures import mixture_quantiles
from phenoz.uncertainty.redshift_bias import transport
from phenoz.uncertainty.sample_variance import nearest_shell

#: A slice's variance over its squared mass is held to this, where the estimate nearly vanishes.
MAX_RELATIVE_VARIANCE = 9.0
#: No correlation of positive numbers can take 1 + covariance / (mass × mass) to 0.
MIN_SECOND_MOMENT = 0.05
#: Above this mean variance of their logarithms, normalising a bin's factors takes scatter away.
STRONG_SCATTER = 0.4
PILOT_DRAWS, PILOT_PASSES, MAX_STRETCH = 4000, 3, 1.5
#: Shells are cut further at this many quantiles. Scatter within such slices adds next to nothing
#: to the error on a mean or a width, and each still holds enough galaxies to be near normal.
QUANTILES = 24
Key = TypeVar("Key")


@dataclass(frozen=True, eq=False)
class Mixture:
    """The slices of every bin.

    Attributes
    ----------
    z_edges
        Shape (n_z + 1,): the grid.
    centre
        Shape (slices,): the mass that the draws scatter about.
    spreads
        For each bin, how its slices lie on the grid: shape (its slices, n_z), with rows that sum to
        one.
    """

    z_edges: FloatArray
    centre: FloatArray
    spreads: Sequence[FloatArray]

    @cached_property
    def parts(self) -> list[slice]:
        """Each bin's range of slices."""
        stops = np.cumsum([len(spread) for spread in self.spreads]).tolist()
        return [slice(stop - len(s), stop) for stop, s in zip(stops, self.spreads, strict=True)]

    def on_grid(self, mass: FloatArray) -> FloatArray:
        """Return the slices' `mass`, of shape (..., slices), as (..., bins, n_z)."""
        rows = [mass[..., part] @ s for part, s in zip(self.parts, self.spreads, strict=True)]
        return np.stack(rows, axis=-2)

    def histograms(self, mass: FloatArray) -> FloatArray:
        """Return draws `on_grid`, without the dips that smoothing can leave in extreme ones."""
        return made_positive(self.z_edges, self.on_grid(mass))

    def stretched(self, factors: FloatArray) -> Self:
        """Return the slices with each bin's redshifts times its factor, of shape (bins,)."""
        n_z, spreads = len(self.z_edges) - 1, list(self.spreads)
        steps = midpoints(self.z_edges) / np.diff(self.z_edges)
        intervals = one_hot(np.arange(n_z), n_z)
        for index in np.flatnonzero(factors != 1):
            move = transport(intervals, np.ones(n_z), (factors[index] - 1) * steps)
            spreads[index] = spreads[index] @ move
        return replace(self, spreads=spreads)

    def summaries(self, mass: FloatArray) -> FloatArray:
        """Return each draw's mean redshifts and 68% half-widths.

        Parameters
        ----------
        mass
            Shape (draws, slices); each bin's sums to one.

        Returns
        -------
        FloatArray
            Shape (draws, 2, bins), with the means first.
        """
        statistics = np.empty((len(mass), 2, len(self.parts)))
        for index, (part, (z, cumulative)) in enumerate(zip(self.parts, self._tables, strict=True)):
            in_bin = np.ascontiguousarray(mass[:, part], dtype=np.float32)
            low, high = mixture_quantiles(in_bin, cumulative, self.z_edges, ONE_SIGMA_QUANTILES)
            statistics[:, 0, index], statistics[:, 1, index] = in_bin @ z, (high - low) / 2
        return statistics

    @cached_property
    def _tables(self) -> list[tuple[FloatArray, FloatArray]]:
        """For each bin, its slices' mean redshifts and their mass below each edge."""
        z = midpoints(self.z_edges)
        below = [np.pad(np.cumsum(spread, axis=1), ((0, 0), (1, 0))).T for spread in self.spreads]
        return [
            ((spread @ z).astype(np.float32), np.ascontiguousarray(table, dtype=np.float32))
            for spread, table in zip(self.spreads, below, strict=True)
        ]


@dataclass(frozen=True, eq=False)
class Lognormal:
    """Positive factors of mean one, whose logarithms are correlated normal values.

    Attributes
    ----------
    factor
        Shape (slices, slices), float32: a square root of the logarithms' covariance.
    """

    factor: FloatArray

    @classmethod
    def matching(cls, covariance: FloatArray, mass: FloatArray) -> Self:
        """Find the factors that give the slices a covariance.

        Parameters
        ----------
        covariance
            Shape (slices, slices): that of the mass.
        mass
            Shape (slices,): what the factors will multiply.

        Returns
        -------
        Lognormal
            The nearest match, where no positive factors have that covariance.
        """
        scale = np.maximum(mass, np.sqrt(np.abs(np.diag(covariance)) / MAX_RELATIVE_VARIANCE))
        second_moment = np.maximum(1 + covariance / scale / scale[:, None], MIN_SECOND_MOMENT)
        variance, axes = np.linalg.eigh(np.log(second_moment))
        # The symmetric root does not depend on the signs that a library gives the axes.
        root = (axes * np.sqrt(variance.clip(min=0))) @ axes.T
        return cls(root.astype(np.float32))

    @cached_property
    def variance(self) -> FloatArray:
        """The variance of each factor's logarithm, of shape (slices,)."""
        return np.sum(self.factor**2, axis=0)

    def draw(self, key: int, numbers: IntArray) -> FloatArray:
        """Return the draws of these `numbers` and this `key`: float32, of shape (draws, slices)."""
        exponent = normals(key, numbers, len(self.factor)) @ self.factor
        exponent -= self.variance / 2
        return np.exp(exponent, out=exponent)


@dataclass(frozen=True, eq=False)
class Sampler(Mixture):
    """Draws of the mass in each slice.

    Attributes
    ----------
    key
        Fixes the random numbers.
    lognormal
        The factors on the slices.
    published
        With 3sDir, a sampler for each pair of maps, whose factors multiply the `lognormal` ones.
    """

    key: int
    lognormal: Lognormal
    published: Sequence[PublishedSampler] = ()

    def draw(self, numbers: IntArray) -> FloatArray:
        """Make some of the draws.

        Parameters
        ----------
        numbers
            Shape (draws,): which, from 0.

        Returns
        -------
        FloatArray
            Shape (draws, slices), float32: the mass in each slice. Each bin's sums to one.
        """
        mass = self.lognormal.draw(self.key, numbers)
        mass *= self.centre.astype(np.float32)
        if self.published:
            keyed = enumerate(self.published, start=1)
            mass *= np.hstack([part.ratios(self.key ^ index, numbers) for index, part in keyed])
        for part in self.parts:
            mass[:, part] /= mass[:, part] @ np.ones((part.stop - part.start, 1), np.float32)
        return mass

    def with_errors(self, mean_variance: FloatArray) -> Self:
        """Restore the scatter that normalising takes from bins with very few galaxies.

        Parameters
        ----------
        mean_variance
            Shape (bins,): the variance that each bin's mean redshift should have.

        Returns
        -------
        Sampler
            A copy, with those bins' factors stretched by up to `MAX_STRETCH`.
        """
        log_variance = self.centre * self.lognormal.variance
        strong = np.array([log_variance[part].sum() > STRONG_SCATTER for part in self.parts])
        sampler, stretch = replace(self, published=()), np.ones(len(strong))
        for _ in range(PILOT_PASSES if strong.any() else 0):
            drawn = sampler.summaries(sampler.draw(np.arange(PILOT_DRAWS)))[:, 0].var(axis=0)
            stretch = np.clip(
                stretch * np.sqrt(mean_variance / (drawn + 1e-30)),
                1,
                1 + strong * (MAX_STRETCH - 1),
            )
            by_slice = np.repeat(stretch, [len(spread) for spread in self.spreads])
            sampler = replace(
                sampler, lognormal=Lognormal(self.lognormal.factor * by_slice.astype(np.float32))
            )
        return replace(self, lognormal=sampler.lognormal)


@dataclass(frozen=True, eq=False)
class Slices:
    """Runs of grid intervals, numbered through all the bins. Each holds some of the estimate.

    Attributes
    ----------
    estimate
        The n(z) that is cut.
    label
        Shape (bins, n_z): the slice of each interval.
    """

    estimate: RedshiftDistribution
    label: IntArray

    @classmethod
    def from_estimate(cls, estimate: RedshiftDistribution, *, quantiles: int = QUANTILES) -> Self:
        """Return the `estimate` cut at the shells' edges, and at this many `quantiles` of a bin."""
        shell, labels, start = nearest_shell(estimate.z_edges).indices, [], 0
        for mass in estimate.mass:
            filled = np.flatnonzero(mass > 0)
            part = np.minimum(quantiles * (np.cumsum(mass) - mass / 2), quantiles - 1).astype(int)
            opens = np.zeros(len(mass), dtype=np.int64)
            opens[filled[1:]] = np.diff((shell + part)[filled]) > 0
            labels.append(start + np.cumsum(opens))
            start = labels[-1][-1] + 1
        return cls(estimate, np.array(labels))

    @cached_property
    def starts(self) -> IntArray:
        """Each bin's first slice, and lastly the number of slices."""
        return np.append(self.label[:, 0], self.label[-1, -1] + 1)

    @cached_property
    def parts(self) -> list[slice]:
        """Each bin's range of slices."""
        return [slice(int(start), int(stop)) for start, stop in pairwise(self.starts)]

    @cached_property
    def mass(self) -> FloatArray:
        """The estimate in each slice, of shape (slices,)."""
        return self.total(self.estimate.mass)

    def total(self, values: FloatArray) -> FloatArray:
        """Return the sum in each slice of `values`, which have shape (bins, n_z)."""
        return np.bincount(self.label.ravel(), values.ravel()).astype(np.float64)

    def rescaled(self, before: FloatArray, after: FloatArray) -> FloatArray:
        """Return `mass`, changed in proportion as an n(z) changes.

        Parameters
        ----------
        before, after
            Shape (bins, n_z): that n(z), as mass.

        Returns
        -------
        FloatArray
            Shape (slices,); each bin's sums to one.
        """
        old, new = self.total(before), self.total(after)
        mass = self.mass * np.divide(new, old, out=np.ones(len(old)), where=old > 0)
        return mass / np.repeat(np.add.reduceat(mass, self.starts[:-1]), np.diff(self.starts))

    def matrix(self, index: int) -> sparse.csr_array:
        """Return the matrix that sums bin `index` into slices, of shape (n_z, its slices)."""
        in_bin = self.label[index] - self.starts[index]
        return one_hot(in_bin, int(in_bin[-1]) + 1)

    def conversion(self, spreads: Sequence[FloatArray]) -> FloatArray:
        """Return the matrix that turns the mass in other slices into the mass in these.

        Parameters
        ----------
        spreads
            How the others lie on the grid, as in `Mixture`.

        Returns
        -------
        FloatArray
            Shape (other slices, slices), float32.
        """
        blocks = [spread @ self.matrix(index) for index, spread in enumerate(spreads)]
        return block_diag(*blocks).astype(np.float32)

    @cached_property
    def spreads(self) -> list[FloatArray]:
        """The shapes of each bin's slices: (its slices, n_z), with rows that sum to one."""
        rows = (self.matrix(n).T.toarray() * mass for n, mass in enumerate(self.estimate.mass))
        return [each / each.sum(axis=1, keepdims=True) for each in rows]


def gradients(sampler: Sampler) -> FloatArray:
    """Return the derivatives of the bins' means and widths with respect to each slice's mass.

    Parameters
    ----------
    sampler
        They are taken at its centre.

    Returns
    -------
    FloatArray
        Shape (2, bins, slices), with the means first.
    """
    nz = RedshiftDistribution(sampler.z_edges, sampler.on_grid(sampler.centre))
    by_interval = np.zeros((2, *nz.mass.shape))
    by_interval[0] = nz.z_mid
    by_interval[1] = width_gradient(nz.z_edges, nz.mass)
    by_interval -= np.sum(by_interval * nz.mass, axis=2, keepdims=True)  # Draws are normalised.

    by_slice = np.zeros((2, nz.n_bins, len(sampler.centre)))
    for index, (part, spread) in enumerate(zip(sampler.parts, sampler.spreads, strict=True)):
        by_slice[:, index, part] = by_interval[:, index] @ spread.T
    return by_slice


def linear_variances(sampler: Sampler, terms: Mapping[Key, FloatArray]) -> dict[Key, FloatArray]:
    """Propagate covariances of the slices to the bins' means and widths, to first order.

    Parameters
    ----------
    sampler
        The derivatives are taken at its centre.
    terms
        Covariances of shape (slices, slices), by name.

    Returns
    -------
    dict
        Variances of shape (2, bins), with the means first, by the same names.
    """
    slopes = gradients(sampler)
    return {
        name: np.sum(slopes @ term * slopes, axis=2).clip(min=0) for name, term in terms.items()
    }
