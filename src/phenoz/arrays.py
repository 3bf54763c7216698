"""Names for the array types in signatures, and arithmetic that many packages need."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]


def ratio(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    """Return the quotient, or zero where the denominator is zero.

    Parameters
    ----------
    numerator, denominator
        They broadcast against each other.

    Returns
    -------
    FloatArray
        Of the broadcast shape, float64.
    """
    shape = np.broadcast_shapes(np.shape(numerator), np.shape(denominator))
    return np.divide(numerator, denominator, out=np.zeros(shape), where=denominator != 0)


def effective_count(weight: FloatArray) -> float:
    """Return the number of equal weights that would give the same noise.

    Parameters
    ----------
    weight
        Of any shape, and not all zero.

    Returns
    -------
    float
        The square of their sum, over the sum of their squares.
    """
    return float(weight.sum() ** 2 / np.sum(weight**2))


def renumbered(index: IntArray, size: int) -> tuple[IntArray, IntArray]:
    """Do as ``np.unique(index, return_inverse=True)``, with no sort.

    Parameters
    ----------
    index, size
        Shape (rows,): whole numbers from 0, and below `size`.

    Returns
    -------
    used, place : IntArray
        The numbers that occur, in order, and each row's place among them.
    """
    occurs = np.zeros(size, dtype=bool)
    occurs[index] = True
    return np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[index]


def row_blocks(count: int, size: int) -> list[slice]:
    """Return the slices that take `count` rows in turn, up to `size` at a time."""
    return [slice(start, start + size) for start in range(0, count, size)]


def unit_vectors(ra: FloatArray, dec: FloatArray) -> FloatArray:
    """Return the directions of positions on the sky.

    Parameters
    ----------
    ra, dec
        Shape (objects,): right ascension and declination, in degrees.

    Returns
    -------
    FloatArray
        Shape (objects, 3), with x towards RA = 0 on the equator and z towards the north pole.
    """
    ra, dec = np.radians(ra), np.radians(dec)
    return np.column_stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])
