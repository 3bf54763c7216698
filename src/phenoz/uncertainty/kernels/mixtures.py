"""Statistics of many mixtures of the same components, found without storing the mixtures.

A draw of n(z) is a weighted sum of fixed shapes. `mixture_quantiles` gives its quantiles, for
which `phenoz.nz.quantile` defines the answer. `squared_pivots` gives what its clustering likelihood
needs, in float64 and with a draw in each lane, for which `numpy.linalg.cholesky` defines it.
"""

from collections.abc import Sequence

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.simd.compiling import cached, inlined, kernel
from phenoz.simd.lanes import WIDTH, aligned_zeros, full_float64, load, round_up, store


def mixture_quantiles(
    weights: FloatArray, cumulative: FloatArray, z_edges: FloatArray, levels: Sequence[float]
) -> FloatArray:
    """Return the redshifts below which each mixture of histograms has some probabilities.

    Parameters
    ----------
    weights
        Shape (mixtures, histograms), float32; rows sum to one.
    cumulative
        Shape (edges, histograms), float32: each histogram's mass below each edge.
    z_edges
        Shape (edges,).
    levels
        The probabilities, between 0 and 1.

    Returns
    -------
    FloatArray
        Shape (levels, mixtures).
    """
    quantiles = np.empty((len(levels), len(weights)))
    for level, row in zip(levels, quantiles, strict=True):
        _bisect(weights, cumulative, z_edges, level, row)
    return quantiles


@cached(fastmath={"reassoc", "contract"}, error_model="numpy")
def _bisect(
    weights: FloatArray, cumulative: FloatArray, z_edges: FloatArray, level: float, out: FloatArray
) -> None:
    for mixture in range(len(weights)):
        low, high, at_low, at_high = 0, len(z_edges) - 1, np.float32(0), np.float32(1)
        while high - low > 1:
            middle, below = (low + high) // 2, np.float32(0)
            for index in range(weights.shape[1]):
                below += weights[mixture, index] * cumulative[middle, index]
            if below < level:
                low, at_low = middle, below
            else:
                high, at_high = middle, below
        width = z_edges[high] - z_edges[low]
        out[mixture] = z_edges[low] + width * (level - at_low) / (at_high - at_low)


def squared_pivots(terms: FloatArray, offset: FloatArray, draws: FloatArray) -> FloatArray:
    """Return the squared diagonal of each draw's Cholesky factor of ``A @ A.T + I``.

    A is ``tensordot(draw, terms, 1)``, with `offset` added to its last row. An entry of A costs
    only as many elements as lie between its first and last terms that are not zero.

    Parameters
    ----------
    terms
        Shape (elements, rows, columns).
    offset
        Shape (columns,).
    draws
        Shape (draws, elements).

    Returns
    -------
    FloatArray
        Shape (rows, draws).
    """
    n_elements, n_rows, n_columns = terms.shape
    padded = np.zeros((n_rows, round_up(n_columns, 2), n_elements + 1))
    padded[:, :n_columns, :-1], padded[-1, :n_columns, -1] = terms.transpose(1, 2, 0), offset
    used = (padded[..., :-1] != 0).reshape(n_rows, -1, 2, n_elements).any(axis=2)
    stop = (n_elements - used[..., ::-1].argmax(axis=2)) * used.any(axis=2)
    spans = np.stack([used.argmax(axis=2), stop], axis=2)
    in_lanes, design, factor = (
        aligned_zeros(*shape, WIDTH, dtype=np.float64)
        for shape in ([n_elements], padded.shape[:2], [n_rows, n_rows])
    )
    out = np.empty((n_rows, round_up(len(draws), WIDTH)))
    _fill_pivots(
        padded, spans, np.require(draws, np.float64, ["C", "W"]), in_lanes, design, factor, out
    )
    return out[:, : len(draws)]


@inlined
def _set_design(terms: FloatArray, spans: IntArray, draws: FloatArray, design: FloatArray) -> None:
    """Sum two columns at a time, to keep the processor busy. Their last terms are constants."""
    n_rows, n_columns, _ = design.shape
    for row in range(n_rows):
        for column in range(0, n_columns, 2):
            left, right = terms[row, column], terms[row, column + 1]
            first, second = full_float64(left[-1]), full_float64(right[-1])
            span = spans[row, column // 2]
            for element in range(np.uint64(span[0]), np.uint64(span[1])):
                values = load(draws, (element, 0))
                first += values * left[element]
                second += values * right[element]
            store(design, (row, column, 0), first)
            store(design, (row, column + 1, 0), second)


@inlined
def _factorise(design: FloatArray, factor: FloatArray, out: FloatArray, start: int) -> None:
    """Write D of L D Lᵀ. `factor` holds L D below its diagonal, and 1 / D on it."""
    n_rows, n_columns, _ = design.shape
    for row in range(n_rows):
        for other in range(row + 1):
            entry = full_float64(row == other)
            for column in range(n_columns):
                entry += load(design, (row, column, 0)) * load(design, (other, column, 0))
            for done in range(other):
                scaled = load(factor, (row, done, 0)) * load(factor, (done, done, 0))
                entry -= scaled * load(factor, (other, done, 0))
            if other < row:
                store(factor, (row, other, 0), entry)
            else:
                store(factor, (row, row, 0), 1.0 / entry)
                store(out, (row, start), entry)


@kernel
def _fill_pivots(
    terms: FloatArray,
    spans: IntArray,
    draws: FloatArray,
    in_lanes: FloatArray,
    design: FloatArray,
    factor: FloatArray,
    out: FloatArray,
) -> None:
    for start in range(0, len(draws), WIDTH):
        for lane in range(min(WIDTH, len(draws) - start)):
            for element in range(len(in_lanes)):
                in_lanes[element, lane] = draws[start + lane, element]
        _set_design(terms, spans, in_lanes, design)
        _factorise(design, factor, out, start)
