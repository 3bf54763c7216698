"""Polynomial regression, with a ridge that grows with each term's degree."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
from scipy.special import factorial

from phenoz.arrays import FloatArray, IntArray

_MAX_DEGREE, _MAX_TERMS = 6, 240
# Terms expected to be smaller than this fraction of the noise are left out.
_NEGLIGIBLE = 0.1


@dataclass(frozen=True, eq=False)
class Polynomial:
    """Many polynomials of the same variables.

    Attributes
    ----------
    centre
        Shape (variables,).
    powers
        Shape (terms, variables).
    coefficients
        Shape (terms, outputs).
    """

    centre: FloatArray
    powers: IntArray
    coefficients: FloatArray

    @classmethod
    def fit(cls, x: FloatArray, y: FloatArray, weight: FloatArray, noise: float) -> Self:
        """Fit `y`, of shape (rows, outputs), at `x`, of shape (rows, variables).

        The variables are in units over which the outputs change by about one. The prior on the
        coefficients is then that of a Gaussian process with a squared-exponential kernel, so
        terms that the rows cannot fix stay small. A row's error is `noise / weight`.
        """
        centre = np.average(x, axis=0, weights=weight)
        powers = _largest_terms(np.sqrt(np.mean((x - centre) ** 2, axis=0)), _NEGLIGIBLE * noise)
        # Constant and linear terms are all but free.
        prior = np.where(powers.sum(axis=1) < 2, 100.0, 1.0) * _prior(powers)
        design = _monomials(x - centre, powers) * prior * weight[:, None]
        left, singular, right = np.linalg.svd(design, full_matrices=False)
        solver = (right.T * (singular / (singular**2 + noise**2))) @ left.T * weight
        mean = y.mean(axis=0)
        coefficients = prior[:, None] * (solver @ (y - mean))
        coefficients[0] += mean
        return cls(centre, powers, coefficients)

    def __call__(self, x: FloatArray) -> FloatArray:
        """Return shape (rows, outputs)."""
        return _monomials(x - self.centre, self.powers) @ self.coefficients

    def to_arrays(self, prefix: str) -> dict[str, np.ndarray]:
        """Return the attributes, with a prefix on their names."""
        return {f"{prefix}_{field.name}": getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str) -> Self:
        """Undo `to_arrays`."""
        return cls(*(np.asarray(arrays[f"{prefix}_{field.name}"]) for field in fields(cls)))


def _largest_terms(spread: FloatArray, floor: float) -> IntArray:
    """Return the powers of the terms that matter over this spread, the constant first."""
    powers = np.array(
        [
            np.bincount(np.array(factors, dtype=np.intp), minlength=len(spread))
            for degree in range(_MAX_DEGREE + 1)
            for factors in combinations_with_replacement(range(len(spread)), degree)
        ]
    )
    size = _prior(powers) * np.prod((1.5 * spread) ** powers, axis=1)
    size[powers.sum(axis=1) < 2] = np.inf
    order = np.argsort(-size, kind="stable")[:_MAX_TERMS]
    return powers[order[size[order] > floor]]


def _prior(powers: IntArray) -> FloatArray:
    return 1 / np.sqrt(factorial(powers).prod(axis=1))


def _monomials(x: FloatArray, powers: IntArray) -> FloatArray:
    raised = x[..., None] ** np.arange(powers.max(initial=0) + 1)
    return raised[:, np.arange(x.shape[1]), powers].prod(axis=-1)
