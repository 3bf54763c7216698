"""The back ends that assign galaxies and train maps. `reference` defines the answer."""

from importlib import import_module
from typing import Protocol, cast

from phenoz.arrays import FloatArray, IntArray
from phenoz.errors import InputError, did_you_mean
from phenoz.som.metrics import Metric, Shape
from phenoz.som.schedule import Schedule

BACKENDS = {"cpu": "phenoz.som.kernels.cpu", "reference": "phenoz.som.kernels.reference"}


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
