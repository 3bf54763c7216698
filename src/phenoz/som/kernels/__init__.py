"""The back ends that assign galaxies and train maps, and the constants that their searches share.

`reference` defines the answer. Under SOMF, y is the logarithm of a scaled cell's S/N, f(y) is a
band's residual, and s is the scale of Eq 17 in Campos et al. (2024).
"""

from importlib import import_module
from typing import Protocol, cast

from phenoz.arrays import FloatArray, IntArray
from phenoz.errors import InputError, did_you_mean
from phenoz.som.metrics import Metric, Shape
from phenoz.som.training import Schedule

BACKENDS = {"cpu": "phenoz.som.kernels.cpu", "reference": "phenoz.som.kernels.reference"}

ROOTED_SNR = 0.3
"""Below this S/N the zero of f is too far left to be useful, and its tangent at y = 0 is used."""

ROOT_STEPS = 3
"""Newton steps that take the logarithm of the galaxy's S/N to the zero of f, within rounding."""

ASYMPTOTE = 20.0
"""Beyond this size of y, asinh(exp(y)) is y + ln 2, or zero, within rounding."""

SHORTEST_SECANT = 0.01

SCALE_TOLERANCE, MAX_STEPS = 1e-13, 100
"""Where the float64 search for s stops."""

FREE_OFFSET = 1e6
"""Under Chi2, more than any two luptitudes differ."""


class Backend(Protocol):
    """What a back end's module provides.

    Arrays arrive checked, as contiguous float64, and are not modified: `weights` has shape
    (cells, bands), and `flux` and `flux_err` have shape (galaxies, bands).
    """

    def assign(
        self,
        weights: FloatArray,
        shape: Shape,
        metric: Metric,
        flux: FloatArray,
        flux_err: FloatArray,
        threads: int,
    ) -> IntArray:
        """Return each galaxy's nearest cell as int32: the first of equals, or `NO_CELL`."""

    def train(
        self,
        weights: FloatArray,
        shape: Shape,
        metric: Metric,
        flux: FloatArray,
        flux_err: FloatArray,
        schedule: Schedule,
    ) -> FloatArray:
        """Return the weights after the steps of `schedule`."""


def get_backend(name: str) -> Backend:
    """Import and return the back end called `name`."""
    if name not in tuple(BACKENDS):
        hint = did_you_mean(str(name), BACKENDS)
        raise InputError(f"backend must be one of {tuple(BACKENDS)}, not {name!r}.{hint}")
    return cast(Backend, import_module(BACKENDS[name]))
