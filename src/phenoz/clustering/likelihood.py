"""The likelihood of n(z) given cross-correlations (Giannini et al. 2025, Eq 8-9).

The model is linear in the Legendre systematics and the magnification coefficients, whose priors
are normal, so they are integrated out exactly. The term of order 0 stands for the galaxy bias.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg

from phenoz.arrays import FloatArray, IntArray
from phenoz.clustering.data import CrossCorrelation
from phenoz.clustering.model import kernels, legendre_terms
from phenoz.uncertainty.kernels.gram import squared_pivots

#: The priors where a measurement brings none. The systematics' are the widest of DES Y6.
GALAXY_BIAS = 1.5
MAGNIFICATION = (0.0, 2.0)
SYSTEMATICS = (1.0, 0.34, 0.19, 0.06)
#: The values worked on at a time, which stay in the processor's cache.
BLOCK_VALUES = 1 << 17
#: Fewer draws than this do not repay compiling the vector kernel.
MIN_VECTOR_DRAWS = 4096


@dataclass(frozen=True, eq=False)
class Group:
    """Bins whose measurements are fitted together, with nuisance parameters in common.

    The data run over the references, then the bins, then the reference slices.

    Attributes
    ----------
    root
        The lower Cholesky factor of the covariance. `data` and `terms` are whitened by it.
    terms
        For each bin, of shape (its n(z)'s elements, rows, data): how each element changes the
        model per sigma of some nuisance parameters and, lastly, the residual.
    rows
        For each bin, the numbers of those parameters. The residual's is `nuisances`.
    """

    bins: list[int]
    data: FloatArray
    root: FloatArray
    terms: list[FloatArray]
    rows: list[IntArray]
    nuisances: int

    @classmethod
    def of(
        cls,
        references: Sequence[CrossCorrelation],
        bins: list[int],
        z_edges: FloatArray,
        spreads: Sequence[FloatArray],
    ) -> Self:
        """Prepare these bins. `spreads` says how each element of each bin lies on `z_edges`."""
        blocks = [_of_bins(data, bins) for data in references]
        root = linalg.cholesky(linalg.block_diag(*(block for _, block in blocks)), lower=True)
        whitening = linalg.solve_triangular(root, np.eye(len(root)), lower=True).T
        starts = np.cumsum([0, *(len(w) for w, _ in blocks)])
        terms, rows, count = [], [], len(references)
        for place, index in enumerate(bins):
            found = [_terms(data, index, z_edges, spreads[index]) for data in references]
            own = [
                whitening[start + place * len(data.z) :][: len(data.z)]
                for start, data in zip(starts, references, strict=False)
            ]
            mean, magnified, shared, systematics = (
                [part @ white for part, white in zip(parts, own, strict=True)]
                for parts in zip(*found, strict=True)
            )
            private = [sum(magnified), *np.concatenate(systematics)]
            terms.append(np.stack([*shared, *private, -sum(mean)], axis=1))
            rows.append(np.r_[: len(references), count : count + len(private), -1])
            count += len(private)
        data = np.concatenate([w for w, _ in blocks]) @ whitening
        return cls(bins, data, root, terms, rows, count)

    def evaluate(self, masses: Sequence[FloatArray]) -> tuple[FloatArray, FloatArray]:
        """Return χ² and ln L of draws, given as an array (draws, elements) for every bin.

        ln L leaves out the constants, 2π and the determinant of the data's covariance.
        """
        if len(self.bins) > 1 or len(masses[0]) < MIN_VECTOR_DRAWS:
            return self.evaluate_plainly(masses)
        # One bin's rows are all the nuisances in order, and then the residual.
        squares = squared_pivots(self.terms[0], self.data, masses[self.bins[0]])
        chi2 = squares[-1] - 1
        return chi2, -(chi2 + np.log(squares[:-1]).sum(axis=0)) / 2

    def evaluate_plainly(self, masses: Sequence[FloatArray]) -> tuple[FloatArray, FloatArray]:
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
        """Return the rows whose squares sum to χ²: the data's misfit, then the nuisances' pulls."""
        design = self._design(masses)
        gram = _gram(design)
        pulls = np.linalg.solve(gram[:, :-1, :-1], gram[:, :-1, -1:])
        misfit = design[:, -1] - np.sum(pulls * design[:, :-1], axis=1)
        return np.hstack([misfit, pulls[..., 0]])

    def model(self, masses: Sequence[FloatArray]) -> FloatArray:
        """Return each draw's cross-correlations, with the nuisances at their best fit."""
        return (self.data - self.residuals(masses)[:, : len(self.data)]) @ self.root.T

    def _design(self, masses: Sequence[FloatArray]) -> FloatArray:
        design = np.zeros((len(masses[0]), self.nuisances + 1, len(self.data)))
        design[:, -1] = self.data
        for index, term, rows in zip(self.bins, self.terms, self.rows, strict=True):
            design[:, rows] += np.tensordot(masses[index], term, 1)
        return design


@dataclass(frozen=True, eq=False)
class ClusteringLikelihood:
    """The product of independent groups of bins. Draws are rows of every bin's elements."""

    groups: list[Group]
    sizes: list[int]

    @classmethod
    def of(
        cls,
        references: Sequence[CrossCorrelation],
        z_edges: FloatArray,
        spreads: Sequence[FloatArray],
        *,
        joint: bool,
    ) -> Self:
        """Fit the bins together if `joint` or if their measurements are correlated, else apart."""
        bins = list(range(len(spreads)))
        joint = joint or any(map(_links_bins, references))
        sets = [bins] if joint else [[index] for index in bins]
        groups = [Group.of(references, each, z_edges, spreads) for each in sets]
        return cls(groups, [len(spread) for spread in spreads])

    def split(self, mass: FloatArray) -> list[FloatArray]:
        """Return draws as an array for each bin."""
        rows = np.atleast_2d(np.asarray(mass, dtype=np.float64))
        return np.split(rows, np.cumsum(self.sizes[:-1]), axis=1)

    def evaluate(self, mass: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return χ² and ln L, each of shape (draws, groups)."""
        masses = self.split(mass)
        chi2, log_likelihood = zip(*(group.evaluate(masses) for group in self.groups), strict=True)
        return np.transpose(chi2), np.transpose(log_likelihood)

    def residuals(self, mass: FloatArray) -> FloatArray:
        """Return rows whose squares sum to each draw's whole χ²."""
        masses = self.split(mass)
        return np.hstack([group.residuals(masses) for group in self.groups])

    def model(self, mass: FloatArray, references: Sequence[CrossCorrelation]) -> list[FloatArray]:
        """Return the best fit to each reference's `w`, for one n(z)."""
        fitted, masses = [np.empty_like(data.w) for data in references], self.split(mass)
        for group in self.groups:
            stops = np.cumsum([len(group.bins) * len(data.z) for data in references])
            for w, part in zip(fitted, np.split(group.model(masses)[0], stops), strict=False):
                w[group.bins] = part.reshape(len(group.bins), -1)
        return fitted


def with_bias_errors(data: CrossCorrelation, signal: FloatArray, joint: bool) -> CrossCorrelation:
    """Add the reference bias's errors to the covariance. They scale `signal`, shaped as `w`."""
    shifts = (signal * data.bias_err / data.bias).ravel()
    same_slice = np.tile(np.eye(len(data.z)), (len(data.w),) * 2)
    links = same_slice if joint or _links_bins(data) else np.eye(len(shifts))
    return replace(data, covariance=data.covariance + links * np.outer(shifts, shifts))


def _gram(design: FloatArray) -> FloatArray:
    # The 1 that the residual's row also gains keeps an exact fit positive definite.
    return design @ design.transpose(0, 2, 1) + np.eye(design.shape[1])


def _links_bins(data: CrossCorrelation) -> bool:
    own = np.kron(np.eye(len(data.w)), np.ones((len(data.z),) * 2))
    return bool(data.covariance[own == 0].any())


def _of_bins(data: CrossCorrelation, bins: list[int]) -> tuple[FloatArray, FloatArray]:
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
    own = MAGNIFICATION if data.magnification is None else data.magnification[index]
    given = data.reference_magnification
    reference = MAGNIFICATION if given is None else given.T
    sigma = np.array(SYSTEMATICS) if data.systematics is None else data.systematics[index]
    shapes = (sigma[:, None] * legendre_terms(data, len(sigma)))[sigma > 0]
    mean = clustering + own[0] * magnified + reference[0] * lensed
    return mean, own[1] * magnified, reference[1] * lensed, shapes[:, None] * clustering
