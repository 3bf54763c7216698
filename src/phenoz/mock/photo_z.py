"""A point photo-z from griz fluxes: a table in colour space, learnt from a training set."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from phenoz.arrays import BoolArray, FloatArray
from phenoz.mock.columns import LN_PER_MAG, Columns

BANDS = "griz"
#: The table's first node in g - r, r - i and i - z, its step in magnitudes, and its shape.
CORNER, STEP, SHAPE = (-0.6, -0.6, -0.6), 0.04, (80, 64, 52)
#: The widths, in steps, of the kernels. Each wider one takes over where the last finds no galaxy.
KERNELS = (0.8, 4.0)


class PhotoZ:
    """Three estimates, each a fixed function of the observed fluxes.

    Parameters
    ----------
    training
        Noisy `flux_{band}` and `z_true`.
    is_galaxy
        The rows from which the redshift is learnt. The rest, quasars, still count in the error and
        as neighbours.
    softening
        For each of griz, the flux below which magnitudes turn linear.
    """

    def __init__(self, training: Columns, is_galaxy: BoolArray, softening: Sequence[float]) -> None:
        self._softening = softening
        z = training["z_true"]
        place = self._place([training[f"flux_{band}"] for band in BANDS])
        node = self._node(place)
        self._mean = _smoothed_mean(node[is_galaxy], z[is_galaxy])
        squared = (z - ndimage.map_coordinates(self._mean, place, order=1)) ** 2
        self._error = np.sqrt(_smoothed_mean(node, squared)).ravel()
        neighbour = np.full(SHAPE, np.nan, np.float32)
        occupied, first = np.unique(node, return_index=True)
        neighbour.flat[occupied] = z[first]
        nearest = ndimage.distance_transform_edt(
            np.isnan(neighbour), return_distances=False, return_indices=True
        )
        self._neighbour = neighbour[tuple(nearest)].ravel()

    def estimate(self, fluxes: Sequence[FloatArray]) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the mean redshift at these colours, its rms error, and a neighbour's redshift."""
        place = self._place(fluxes)
        node = self._node(place)
        mean = ndimage.map_coordinates(self._mean, place, order=1)
        return mean, self._error[node], self._neighbour[node]

    def rough(self, fluxes: Sequence[FloatArray]) -> FloatArray:
        """Return the mean redshift at the nearest node, which is faster."""
        return self._mean.ravel()[self._node(self._place(fluxes))]

    def _place(self, fluxes: Sequence[FloatArray]) -> FloatArray:
        ln_flux = [
            np.log(np.hypot(flux, 2 * soft) + flux)
            for flux, soft in zip(fluxes, self._softening, strict=True)
        ]
        return np.array(
            [
                np.clip(((red - blue) / LN_PER_MAG - corner) / STEP, 0, size - 1)
                for blue, red, corner, size in zip(
                    ln_flux, ln_flux[1:], CORNER, SHAPE, strict=False
                )
            ]
        )

    @staticmethod
    def _node(place: FloatArray) -> np.ndarray:
        first, second, third = (place + 0.5).astype(np.intp)
        return (first * SHAPE[1] + second) * SHAPE[2] + third


def _smoothed_mean(node: np.ndarray, values: FloatArray) -> FloatArray:
    count, total = (
        np.bincount(node, weights, np.prod(SHAPE)).reshape(SHAPE).astype(np.float32)
        for weights in (None, values)
    )
    mean = np.full(SHAPE, values.mean(), np.float32)
    for width in reversed(KERNELS):
        # The wider estimate weighs as much as one galaxy at the kernel's centre.
        prior = (2 * np.pi * width**2) ** -1.5
        near_total, near_count = (ndimage.gaussian_filter(each, width) for each in (total, count))
        mean = (near_total + prior * mean) / (near_count + prior)
    return mean
