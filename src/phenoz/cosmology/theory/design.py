"""Where an emulator is trained, and the variables in which the tables are nearly polynomials."""

from collections.abc import Callable, Iterable, Mapping
from itertools import product
from math import ceil, comb

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.cosmology.theory.parameters import SLOW, Parameters, column, omega_neutrinos

Box = Mapping[str, tuple[float, float]]


def _w_at(a: float, cosmology: Parameters) -> FloatArray:
    return column(cosmology, "w") + (1 - a) * column(cosmology, "wa", 0.0)


# The variable that stands for each parameter, in units over which ln P bends appreciably.
VARIABLES: dict[str, Callable[[Parameters], FloatArray]] = {
    "omega_m": lambda p: np.log(column(p, "omega_m")) / 1.5,
    "omega_b": lambda p: column(p, "omega_b") / column(p, "omega_m") / 0.5,
    "h": lambda p: np.log(column(p, "h")),
    "m_nu": lambda p: omega_neutrinos(p) / column(p, "omega_m") / 0.15,
    "w": lambda p: np.log(-_w_at(0.75, p)) / 1.5,
    "wa": lambda p: np.log(_w_at(0.3, p) / _w_at(0.75, p)) / 4,
    "n_s": lambda p: column(p, "n_s"),
    "s8": lambda p: np.log(column(p, "s8")),
    "log_t_agn": lambda p: column(p, "log_t_agn") / 1.5,
}

# Posteriors lie about here, and within about these factors (as logarithms).
_LIKELY_OMEGA_M, _OMEGA_M_SPREAD = 0.3, 0.5
_LIKELY_A_S, _A_S_SPREAD = 2e-9, 1.2
_NARROW = 0.5


def variables(cosmology: Parameters, names: Iterable[str]) -> FloatArray:
    """Return the variables in which an emulator's polynomials are written.

    Parameters
    ----------
    cosmology
        The cosmological parameters, each of shape (batch,).
    names
        Those whose variables are wanted.

    Returns
    -------
    ndarray
        Shape (batch, names).
    """
    columns = [VARIABLES[name](cosmology) for name in names]
    return np.reshape(columns, (len(columns), len(column(cosmology, "omega_m")))).T


def number_of_runs(box: Box, fixed: Mapping[str, float]) -> int:
    """Return enough runs of CAMB for a cubic in `box`, or for a quadratic if it is narrow."""
    slow = [name for name in box if name in SLOW]
    if not slow:
        return 1
    corners = np.array(list(product(*(box[name] for name in slow))))
    cosmology = {name: np.full(len(corners), value) for name, value in fixed.items()}
    with np.errstate(all="ignore"):  # A box with unphysical corners has no width, and is wide.
        width = np.ptp(variables(cosmology | dict(zip(slow, corners.T, strict=True)), slow), axis=0)
    if width.max() < _NARROW:
        return ceil(2.4 * comb(len(slow) + 2, 2))
    return 2 * comb(len(slow) + 3, 3)


def training_points(box: Box, runs: int, seed: int) -> list[list[dict[str, float]]]:
    """Return, for each of CAMB's `runs`, points of `box` that share its transfer functions."""
    slow_box = {name: ends for name, ends in box.items() if name in SLOW}
    fast_box = {name: ends for name, ends in box.items() if name not in SLOW}
    per_run = max(len(fast_box) + 1, ceil(10 * len(fast_box) ** 2 / runs))
    rng = np.random.default_rng(seed)
    slow, fast = _sobol(slow_box, runs, rng), _sobol(fast_box, runs * per_run, rng)
    return [
        [shared | point for point in fast[run * per_run : (run + 1) * per_run]]
        for run, shared in enumerate(slow)
    ]


def training_weight(omega_m: FloatArray, a_s: FloatArray) -> FloatArray:
    """Return weights that keep a box's wild corners from spoiling its middle.

    Parameters
    ----------
    omega_m, a_s
        Shape (points,): those of the training points.

    Returns
    -------
    ndarray
        Shape (points,). The largest is one.
    """
    distance = (np.log(omega_m / _LIKELY_OMEGA_M) / _OMEGA_M_SPREAD) ** 2
    distance += (np.log(a_s / _LIKELY_A_S) / _A_S_SPREAD) ** 2
    return (1 + distance.min()) / (1 + distance)


def _sobol(box: Box, count: int, rng: np.random.Generator) -> list[dict[str, float]]:
    from scipy.stats.qmc import Sobol

    if not box:
        return [{} for _ in range(count)]
    unit = Sobol(len(box), seed=rng).random_base2(ceil(np.log2(count)))[:count]
    return [
        {name: _quantile(name, *box[name], u) for name, u in zip(box, row, strict=True)}
        for row in unit
    ]


def _quantile(name: str, low: float, high: float, unit: float) -> float:
    """Spread points evenly, but those of omega_m by a Cauchy law around its likely value."""
    if name != "omega_m":
        return float(low + (high - low) * unit)
    first, last = np.arctan(np.log(np.array([low, high]) / _LIKELY_OMEGA_M) / _OMEGA_M_SPREAD)
    return float(_LIKELY_OMEGA_M * np.exp(_OMEGA_M_SPREAD * np.tan(first + (last - first) * unit)))
