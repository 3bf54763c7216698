"""The likelihood of n(z) given cross-correlations (Giannini et al. 2025, Eq 8-9).

The model is linear in the Legendre systematics and the magnification coefficients, whose priors
are normal, so they are integrated out exactly. The term of order 0 stands for the galaxy bias.

A bin's n(z) is a sum of *elements*: fixed shapes, each with some probability. The simplest are
the intervals of a grid. A *draw* is one row with the probabilities of all the first bin's
elements, then the second's, and so on.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg

from phenoz.arrays import FloatArray, IntArray
from phenoz.clustering.correlation_model import kernels, legendre_terms
from phenoz.clustering.measurement import CrossCorrelation
from phenoz.errors import InputError
from phenoz.parallel import cached_property
from phenoz.uncertainty.kernels.mixtures import squared_pivots

#: The priors where a measurement brings none. The systematics' are the widest of DES Y6.
GALAXY_BIAS = 1.5
MAGNIFICATION = (0.0, 2.0)
SYSTEMATICS = (1.0, 0.34, 0.19, 0.06)
#: The values worked on at a time, which stay in the processor's cache.
BLOCK_VALUES = 1 << 17
#: Fewer draws than this do not repay compiling the vector kernel.
MIN_VECTOR_DRAWS = 4096


@dataclass(frozen=True, eq=False)
class ClusteringLikelihood:
    """The likelihood of n(z), as a product over independent groups of bins.

    A draw of n(z) is one row that holds the probability in each element of each bin, bin after
    bin. The elements are the intervals of the grid, unless `spreads` gave others.

    The systematics multiply the clustering term by 1 + Σ s_l √(2l + 1) P_l(x) / 0.85, where the
    argument of the Legendre polynomial runs from -0.85 to 0.85 across the reference sample. There
    is one s_l for each bin, reference and order, and their default priors are the widest of DES Y6.
    Each bin and each reference has one magnification coefficient, whose prior is 0 ± 2 by default.

    Attributes
    ----------
    groups
        The sets of bins that are fitted together. Each has its `bins`, counted from 0.
    sizes
        The number of elements of each bin.
    """

    groups: list["BinGroup"]
    sizes: list[int]

    @classmethod
    def from_measurements(
        cls,
        references: Sequence[CrossCorrelation],
        z_edges: FloatArray,
        spreads: Sequence[FloatArray] | None = None,
        *,
        joint: bool,
    ) -> Self:
        """Build the likelihood of some measurements.

        Parameters
        ----------
        references
            Independent measurements of the same bins. Their `bias_err` is not used here; see
            `with_bias_errors`.
        z_edges
            Shape (intervals + 1,): the grid of the n(z).
        spreads
            For each bin, shape (elements, intervals): how each element's probability is spread
            over the grid, in rows that sum to one. By default each interval is an element.
        joint
            Whether to fit all the bins together, as for sources. Otherwise each is fitted by
            itself, unless a covariance links them.

        Returns
        -------
        ClusteringLikelihood
            With one group, or one for each bin.

        Raises
        ------
        InputError
            If the arguments disagree on the number of bins or of intervals.
        """
        counts = {len(data.w) for data in references}
        if len(counts) != 1:
            raise InputError(
                "give one or more measurements, all of the same bins.", key="references"
            )
        bins = list(range(counts.pop()))
        if spreads is None:
            spreads = [np.eye(len(z_edges) - 1)] * len(bins)
        if [spread.shape[1:] for spread in spreads] != [(len(z_edges) - 1,)] * len(bins):
            raise InputError(
                f"give {len(bins)} arrays, each of shape (elements, {len(z_edges) - 1}).",
                key="spreads",
            )
        joint = joint or any(map(_links_bins, references))
        sets = [bins] if joint else [[index] for index in bins]
        groups = [BinGroup.from_measurements(references, each, z_edges, spreads) for each in sets]
        return cls(groups, [len(spread) for spread in spreads])

    def split(self, mass: FloatArray) -> list[FloatArray]:
        """Return draws as an array for each bin.

        Parameters
        ----------
        mass
            Shape (draws, elements), or (elements,) for one draw.

        Returns
        -------
        list[FloatArray]
            For each bin, shape (draws, its elements), in float64.
        """
        rows = np.atleast_2d(np.asarray(mass, dtype=np.float64))
        if rows.shape[1:] != (sum(self.sizes),):
            raise InputError(
                f"its shape is {rows.shape}, not (draws, {sum(self.sizes)}). Put all the bins of a "
                "draw in one row, as ravel() does.",
                key="mass",
            )
        return np.split(rows, np.cumsum(self.sizes[:-1]), axis=1)

    def evaluate(self, mass: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return χ² and ln L of each draw, with the nuisance parameters integrated out.

        Parameters
        ----------
        mass
            Shape (draws, elements), or (elements,) for one draw. Each bin sums to one.

        Returns
        -------
        chi2, log_likelihood
            Each of shape (draws, groups); sum over the groups for the whole. ln L leaves out the
            constants, 2π and the determinant of the data's covariance.
        """
        masses = self.split(mass)
        chi2, log_likelihood = zip(*(group.evaluate(masses) for group in self.groups), strict=True)
        return np.transpose(chi2), np.transpose(log_likelihood)

    def residuals(self, mass: FloatArray) -> FloatArray:
        """Return the whitened misfits of the data, and the pulls of the nuisance parameters.

        Parameters
        ----------
        mass
            Shape (draws, elements), or (elements,) for one draw. Each bin sums to one.

        Returns
        -------
        FloatArray
            Shape (draws, data + nuisances), in sigmas. A row's squares sum to its whole χ².
        """
        masses = self.split(mass)
        return np.hstack([group.residuals(masses) for group in self.groups])

    def model(self, mass: FloatArray, references: Sequence[CrossCorrelation]) -> list[FloatArray]:
        """Return the cross-correlations of one n(z), with the nuisances at their best fit.

        Parameters
        ----------
        mass
            Shape (elements,). Each bin sums to one.
        references
            The measurements from which this likelihood was built.

        Returns
        -------
        list[FloatArray]
            For each reference, shape (bins, slices), as its `w`.
        """
        fitted, masses = [np.empty_like(data.w) for data in references], self.split(mass)
        for group in self.groups:
            stops = np.cumsum([len(group.bins) * len(data.z) for data in references])
            for w, part in zip(fitted, np.split(group.model(masses)[0], stops), strict=False):
                w[group.bins] = part.reshape(len(group.bins), -1)
        return fitted


def with_bias_errors(data: CrossCorrelation, signal: FloatArray, joint: bool) -> CrossCorrelation:
    """Add the errors of the reference sample's bias to a measurement's covariance.

    Parameters
    ----------
    data
        The measurement.
    signal
        Shape (bins, slices): the expected w, which the bias scales. Take it from
        `ClusteringLikelihood.model`, as the measured w is noisy.
    joint
        Whether the bins will be fitted together. A slice's error then moves all of them alike, as
        it also does if the covariance already links them.

    Returns
    -------
    CrossCorrelation
        A copy with the wider covariance.
    """
    shifts = (signal * data.bias_err / data.bias).ravel()
    same_slice = np.tile(np.eye(len(data.z)), (len(data.w),) * 2)
    links = same_slice if joint or _links_bins(data) else np.eye(len(shifts))
    return replace(data, covariance=data.covariance + links * np.outer(shifts, shifts))


@dataclass(frozen=True, eq=False)
class BinGroup:
    """Bins whose measurements are fitted together, with nuisance parameters in common.

    The data run over the references, then the bins, then the reference slices.

    Attributes
    ----------
    bins
        The bins' numbers, from 0.
    data
        Shape (data,): the whitened measurements.
    root
        Shape (data, data): the lower Cholesky factor of the covariance, which whitens them.
    terms
        For each bin, of shape (its n(z)'s elements, rows, data): how each element changes the
        model per sigma of some nuisance parameters and, lastly, the residual.
    rows
        For each bin, the numbers of those parameters. The residual's is −1, the last.
    nuisances
        The number of nuisance parameters.
    """

    bins: list[int]
    data: FloatArray
    root: FloatArray
    terms: list[FloatArray]
    rows: list[IntArray]
    nuisances: int

    @classmethod
    def from_measurements(
        cls,
        references: Sequence[CrossCorrelation],
        bins: list[int],
        z_edges: FloatArray,
        spreads: Sequence[FloatArray],
    ) -> Self:
        """Prepare these `bins`. The other arguments are those of the whole likelihood."""
        blocks = [_select_bins(data, bins) for data in references]
        root = linalg.cholesky(linalg.block_diag(*(block for _, block in blocks)), lower=True)
        whitening = linalg.solve_triangular(root, np.eye(len(root)), lower=True).T
        starts = np.cumsum([0, *(len(w) for w, _ in blocks)])
        terms, rows, count = [], [], len(references)
        for place, index in enumerate(bins):
            by_reference = [_terms(data, index, z_edges, spreads[index]) for data in references]
            whiteners = [
                whitening[start + place * len(data.z) :][: len(data.z)]
                for start, data in zip(starts, references, strict=False)
            ]
            mean, magnified, shared, systematics = (
                [part @ white for part, white in zip(parts, whiteners, strict=True)]
                for parts in zip(*by_reference, strict=True)
            )
            private = [sum(magnified), *np.concatenate(systematics)]
            terms.append(np.stack([*shared, *private, -sum(mean)], axis=1))
            rows.append(np.r_[: len(references), count : count + len(private), -1])
            count += len(private)
        data = np.concatenate([w for w, _ in blocks]) @ whitening
        return cls(bins, data, root, terms, rows, count)

    def evaluate(self, masses: Sequence[FloatArray]) -> tuple[FloatArray, FloatArray]:
        """Return χ² and ln L, each of shape (draws,), for `masses` as `split` gives them."""
        if len(self.bins) > 1 or len(masses[0]) < MIN_VECTOR_DRAWS:
            return self.evaluate_in_numpy(masses)
        # One bin's rows are all the nuisances in order, and then the residual.
        squares = squared_pivots(self.terms[0], self.data, masses[self.bins[0]])
        chi2 = squares[-1] - 1
        return chi2, -(chi2 + np.log(squares[:-1]).sum(axis=0)) / 2

    def evaluate_in_numpy(self, masses: Sequence[FloatArray]) -> tuple[FloatArray, FloatArray]:
        """Return what `evaluate` does, by the NumPy code that defines the answer."""
        step = max(BLOCK_VALUES // ((self.nuisances + 1) * len(self.data)), 16)
        diagonals = []
        for start in range(0, len(masses[0]), step):
            gram = _gram(self._design([mass[start : start + step] for mass in masses]))
            diagonals.append(np.diagonal(np.linalg.cholesky(gram), axis1=1, axis2=2))
        diagonal = np.concatenate(diagonals)
        chi2 = diagonal[:, -1] ** 2 - 1
        return chi2, -chi2 / 2 - np.log(diagonal[:, :-1]).sum(axis=1)

    def residuals(self, masses: Sequence[FloatArray]) -> FloatArray:
        """Return shape (draws, data + nuisances): the whitened misfits, then the pulls."""
        design = self._design(masses)
        gram = _gram(design)
        pulls = np.linalg.solve(gram[:, :-1, :-1], gram[:, :-1, -1:])
        misfit = design[:, -1] - np.sum(pulls * design[:, :-1], axis=1)
        return np.hstack([misfit, pulls[..., 0]])

    def model(self, masses: Sequence[FloatArray]) -> FloatArray:
        """Return w, of shape (draws, data), with the nuisances at their best fit."""
        return (self.data - self.residuals(masses)[:, : len(self.data)]) @ self.root.T

    def _design(self, masses: Sequence[FloatArray]) -> FloatArray:
        """Return shape (draws, nuisances + 1, data): each nuisance's slope, then the residual."""
        design = np.zeros((len(masses[0]), self.nuisances + 1, len(self.data)))
        mass = np.hstack([masses[index] for index in self.bins])
        for row, (elements, points, term) in enumerate(self._blocks):
            np.matmul(mass[:, elements], term, out=design[:, row, points])
        design[:, -1] += self.data
        return design

    @cached_property
    def _blocks(self) -> list[tuple[slice, slice, FloatArray]]:
        """For each row of the design, the elements and data that it joins, and those `terms`."""
        whole = np.zeros((self.nuisances + 1, sum(map(len, self.terms)), len(self.data)))
        by_bin = np.split(whole, np.cumsum([len(term) for term in self.terms[:-1]], dtype=int), 1)
        for part, term, rows in zip(by_bin, self.terms, self.rows, strict=True):
            part[rows] = term.swapaxes(0, 1)
        spans = ((_span(term), _span(term.T)) for term in whole)
        return [(*span, term[span].copy()) for span, term in zip(spans, whole, strict=True)]


def _span(matrix: FloatArray) -> slice:
    """Return the rows from the first that is not zero to the last, or all if every one is zero."""
    used = np.count_nonzero(matrix, axis=1) > 0
    return slice(used.argmax(), len(used) - used[::-1].argmax())


def _gram(design: FloatArray) -> FloatArray:
    # The 1 that the residual's row also gains keeps an exact fit positive definite.
    return design @ design.transpose(0, 2, 1) + np.eye(design.shape[1])


def _links_bins(data: CrossCorrelation) -> bool:
    same_bin = np.kron(np.eye(len(data.w)), np.ones((len(data.z),) * 2))
    return bool(data.covariance[same_bin == 0].any())


def _select_bins(data: CrossCorrelation, bins: list[int]) -> tuple[FloatArray, FloatArray]:
    kept = np.arange(data.w.size).reshape(data.w.shape)[bins].ravel()
    return data.w.ravel()[kept], data.covariance[np.ix_(kept, kept)]


def _terms(
    data: CrossCorrelation, index: int, z_edges: FloatArray, spread: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Return the mean model, and its change per sigma of each magnification and systematic."""
    clustering, magnified, lensed = (spread @ kernel for kernel in kernels(z_edges, data))
    clustering, magnified, lensed = (
        GALAXY_BIAS * data.bias * clustering,
        data.bias * magnified,
        GALAXY_BIAS * lensed,
    )
    bin_prior = MAGNIFICATION if data.magnification is None else data.magnification[index]
    given = data.reference_magnification
    slice_prior = MAGNIFICATION if given is None else given.T
    sigma = np.array(SYSTEMATICS) if data.systematics is None else data.systematics[index]
    shapes = (sigma[:, None] * legendre_terms(data, len(sigma)))[sigma > 0]
    mean = clustering + bin_prior[0] * magnified + slice_prior[0] * lensed
    return mean, bin_prior[1] * magnified, slice_prior[1] * lensed, shapes[:, None] * clustering
