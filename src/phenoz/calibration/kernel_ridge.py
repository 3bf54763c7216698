"""Kernel ridge regression, with a learnt metric and with each row left out in closed form.

The kernel is Cauchy's, 1 / (1 + distance²), on a subset of the rows. Linear terms beside it let a
fit extrapolate. A first fit finds the directions along which the targets change, and distances are
stretched along those (Radhakrishnan et al. 2024, Science 383, 1461).
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.spatial.distance import pdist
from scipy.special import expit

from phenoz.arrays import BoolArray, FloatArray, ratio, row_blocks
from phenoz.simd.compiling import inlined, kernel
from phenoz.simd.lanes import (
    BLOCK,
    WIDTH,
    Lanes,
    full,
    full_block,
    load,
    load_block,
    round_up,
    store,
)

#: The amplitudes of the linear terms and of the constant, beside the kernel's of one.
LINEAR, CONSTANT = 0.3, 10.0
RIDGES = np.geomspace(3e-3, 30, 9)
#: Combinations of centres with less variance than this would only amplify rounding errors.
LEAST_VARIANCE = 1e-4
#: The centres of the first fit, and the rows for which the plain distance counts in the metric.
METRIC_CENTRES, METRIC_PRIOR = 200, 30
LOGISTIC_STEPS = 10
#: The basis of this many rows stays in the processor's cache.
CACHED_ROWS = 256
#: `Kernel.evaluate` gives this many outputs, for this many rows at a time.
OUTPUTS, ROWS = 3 * WIDTH, 4


@dataclass(frozen=True, eq=False)
class Kernel:
    """The functions of the inputs that are regressed on.

    Attributes
    ----------
    metric
        Shape (features, features): takes inputs to where the centres' median distance is one.
    centres
        Shape (centres, features), after the `metric`.
    """

    metric: FloatArray
    centres: FloatArray

    @classmethod
    def from_centres(cls, inputs: FloatArray, stretch: FloatArray) -> Self:
        """Return the kernel about each row of `inputs`, whose metric is a multiple of `stretch`."""
        scale = 1 / (float(np.median(pdist(inputs @ stretch))) or 1.0)
        return cls(scale * stretch, scale * inputs @ stretch)

    def basis(self, inputs: FloatArray) -> FloatArray:
        """Return the kernel, `inputs` and a constant: (rows, centres + features + 1)."""
        count = len(self.centres)
        basis = np.empty((len(inputs), count + inputs.shape[1] + 1))
        basis[:, count:-1], basis[:, -1] = LINEAR * inputs, CONSTANT
        for rows in row_blocks(len(inputs), CACHED_ROWS):
            basis[rows, :count] = _cauchy(inputs[rows] @ self.metric, self.centres)
        return basis

    def evaluate(self, inputs: FloatArray, coefficients: FloatArray) -> FloatArray:
        """Return ``basis(inputs) @ coefficients`` quickly, in single precision.

        Unlike a library's product of matrices, no row's result depends on the rows beside it.

        Parameters
        ----------
        inputs
            Shape (rows, features).
        coefficients
            Shape (centres + features + 1, `OUTPUTS`).

        Returns
        -------
        FloatArray
            Shape (rows, `OUTPUTS`).
        """
        count, size = len(self.centres), round_up(len(inputs), ROWS)
        padded = np.pad(inputs, ((0, size - len(inputs)), (0, 0)))
        centres = np.pad(self.centres.T, ((0, 0), (0, -count % BLOCK)))
        scratch = np.zeros((ROWS, centres.shape[1] + inputs.shape[1] + 1), dtype=np.float32)
        single = partial(np.ascontiguousarray, dtype=np.float32)
        outputs = np.empty((size, OUTPUTS), dtype=np.float32)
        _evaluate(
            single(padded),
            single(self.metric),
            single(centres),
            single(coefficients),
            scratch,
            outputs,
        )
        return outputs[: len(inputs)]


def fit_ridge(
    kernel: Kernel, inputs: FloatArray, targets: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Fit every target, with the ridge that best predicts rows that are left out.

    Parameters
    ----------
    kernel
        What is regressed on.
    inputs, targets
        Shapes (rows, features) and (rows, targets).

    Returns
    -------
    coefficients : FloatArray
        Shape (centres + features + 1, targets).
    inverse : FloatArray
        Square, of that first size. Without a row, the coefficients are lower by the outer product
        of this times its basis, and its residual.
    residual : FloatArray
        Shape (rows, targets): each row's targets, less the fit without that row.
    """
    basis, whitening = kernel.basis(inputs), _whitening(kernel)
    power, axes = np.linalg.eigh(whitening.T @ (basis.T @ basis) @ whitening)
    rotation = whitening @ axes
    projection = rotation.T @ (basis.T @ targets)
    inverses = 1 / (power.clip(min=0)[:, None] + RIDGES)
    # Single precision is enough to tell the ridges apart.
    fits = (inverses[:, :, None] * projection[:, None]).reshape(len(power), -1).astype(np.float32)
    leverage, misses = np.empty((2, len(basis), len(RIDGES)))
    for rows in row_blocks(len(basis), CACHED_ROWS):
        rotated = basis[rows] @ rotation
        miss = (rotated.astype(np.float32) @ fits).reshape(len(rotated), len(RIDGES), -1)
        miss -= targets[rows, None].astype(np.float32)
        leverage[rows], misses[rows] = rotated**2 @ inverses, np.einsum("ijk,ijk->ij", miss, miss)
    best = np.argmin(np.sum(misses / (1 - leverage) ** 2, axis=0))
    scaled = rotation * inverses[:, best]
    coefficients = scaled @ projection
    residual = (targets - basis @ coefficients) / (1 - leverage[:, best, None])
    return coefficients, rotation @ scaled.T, residual


def fit_logistic(kernel: Kernel, inputs: FloatArray, chosen: BoolArray) -> FloatArray:
    """Fit the log odds of being chosen, with the ridge of the highest evidence.

    Parameters
    ----------
    kernel
        What is regressed on.
    inputs, chosen
        Shapes (rows, features) and (rows,).

    Returns
    -------
    FloatArray
        Shape (centres + features + 1,): the coefficients of `Kernel.basis`.
    """
    whitening = _whitening(kernel)
    basis, fitted, ridge = kernel.basis(inputs) @ whitening, np.zeros(len(whitening)), 1.0
    for _ in range(LOGISTIC_STEPS):  # Newton's steps, each followed by MacKay's for the ridge.
        chance = expit(basis @ fitted)
        inverse = np.linalg.inv(
            (basis.T * (chance * (1 - chance))) @ basis + ridge * np.eye(len(fitted))
        )
        fitted += inverse @ ((chosen - chance) @ basis - ridge * fitted)
        ridge = np.clip(
            (len(fitted) - ridge * np.trace(inverse)) / (fitted @ fitted + 1e-9), RIDGES[0], 1e3
        )
    return whitening @ fitted


def learn_stretch(inputs: FloatArray, below: FloatArray) -> FloatArray:
    """Find the directions in which the median of some quantity changes.

    Parameters
    ----------
    inputs
        Shape (rows, features), in random order.
    below
        Shape (rows, edges): one where the quantity is below an edge, and zero elsewhere.

    Returns
    -------
    FloatArray
        Shape (features, features): the root of the mean outer product of those directions. A row's
        is the slope of the fitted chance that is nearest to a half for it.
    """
    count, n_features = inputs.shape
    plain = Kernel.from_centres(inputs[:METRIC_CENTRES], np.eye(n_features))
    coefficients, _, residual = fit_ridge(plain, inputs, below)
    nearest = coefficients[:-1, np.abs(below - residual - 0.5).argmin(axis=1)].T
    (on_centres, linear), points = np.hsplit(nearest, [len(plain.centres)]), inputs @ plain.metric
    pull = 2 * _cauchy(points, plain.centres) ** 2 * on_centres
    slope = (pull @ plain.centres - pull.sum(axis=1)[:, None] * points) @ plain.metric.T
    slope += LINEAR * linear
    slope = ratio(slope, np.linalg.norm(slope, axis=1, keepdims=True))
    spread = slope.T @ slope + METRIC_PRIOR * np.eye(n_features) / n_features
    power, axes = np.linalg.eigh(spread / count)
    return axes * np.sqrt(power)


def _whitening(kernel: Kernel) -> FloatArray:
    """Return the matrix after which a plain ridge on the basis is the kernel's own prior."""
    count, n_features = kernel.centres.shape
    variance, axes = np.linalg.eigh(_cauchy(kernel.centres, kernel.centres))
    whitening = np.eye(count + n_features + 1)
    whitening[:count, :count] = axes / np.sqrt(np.maximum(variance, LEAST_VARIANCE))
    return whitening


def _cauchy(points: FloatArray, centres: FloatArray) -> FloatArray:
    """One product of matrices gives 1 + distance², as 1 + point² - 2 point · centre + centre²."""
    left = np.column_stack([points, 1 + np.sum(points**2, axis=1), np.ones(len(points))])
    right = np.vstack([-2 * centres.T, np.ones(len(centres)), np.sum(centres**2, axis=1)])
    return 1 / (left @ right)


@kernel
def _evaluate(
    inputs: FloatArray,
    metric: FloatArray,
    centres: FloatArray,
    coefficients: FloatArray,
    basis: FloatArray,
    outputs: FloatArray,
) -> None:
    """The `centres` are by feature, and padded. `basis` is room for that of `ROWS` rows."""
    for first in range(0, len(inputs), ROWS):
        for row in range(ROWS):
            _fill_basis(inputs[first + row], metric, centres, len(coefficients), basis[row])
        zero = full(0)
        a = b = c = d = (zero, zero, zero)
        for term in range(len(coefficients)):
            at = coefficients[term]
            values = load(at, 0), load(at, WIDTH), load(at, 2 * WIDTH)
            a, b = _added(a, basis[0, term], values), _added(b, basis[1, term], values)
            c, d = _added(c, basis[2, term], values), _added(d, basis[3, term], values)
        for row, sums in enumerate((a, b, c, d)):
            for part in range(3):
                store(outputs, (first + row, part * WIDTH), sums[part])


@inlined
def _fill_basis(
    inputs: FloatArray, metric: FloatArray, centres: FloatArray, size: int, basis: FloatArray
) -> None:
    n_features, point = len(inputs), basis[centres.shape[1] :]
    for feature in range(n_features):
        point[feature] = 0
        for index in range(n_features):
            point[feature] += inputs[index] * metric[index, feature]
    for start in range(0, centres.shape[1], BLOCK):
        total = full_block(1)
        for feature in range(n_features):
            offset = load_block(centres, (feature, start)) - point[feature]
            total += offset * offset
        store(basis, start, 1 / total)
    for feature in range(n_features):
        basis[size - 1 - n_features + feature] = LINEAR * inputs[feature]
    basis[size - 1] = CONSTANT


@inlined
def _added(sums: Lanes, weight: float, values: Lanes) -> Lanes:
    return sums[0] + weight * values[0], sums[1] + weight * values[1], sums[2] + weight * values[2]
