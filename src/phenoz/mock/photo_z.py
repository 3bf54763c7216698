"""A point photo-z from griz fluxes: a table in colour space, learnt from a training set."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.mock.columns import Columns, clipped_magnitude
from phenoz.photometry import LN_FLUX_PER_MAGNITUDE

BANDS = "griz"
#: The table's first node in g - r, r - i and i - z, its step in magnitudes, and its shape.
CORNER, STEP, SHAPE = (-0.5, -0.5, -0.5), 0.05, (60, 50, 40)
#: The widths, in steps, of the kernels. Each wider one takes over where the last finds no galaxy.
KERNELS = (0.7, 2.5)
#: The fit is to ln(z + Z_OFFSET), against the i magnitude less PIVOT, held beyond FAINTEST.
Z_OFFSET, PIVOT, FAINTEST = 0.1, 22.0, 26.0
#: The share of the fitted slope that is used. Below 1, the photo-z leans more on colours.
MAGNITUDE_WEIGHT = 0.65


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
    bias
        Pairs of a redshift and the amount by which the photo-z overestimates it, as those trained
        on real spectra do. It is linear between them and held beyond.
    """

    def __init__(
        self,
        training: Columns,
        is_galaxy: BoolArray,
        softening: Sequence[float],
        bias: Sequence[tuple[float, float]],
    ) -> None:
        self._softening, self._bias = softening, np.transpose(bias)
        z, fluxes = training["z_true"], [training[f"flux_{band}"] for band in BANDS]
        node = self._node(self._place(fluxes))
        known, ln_z = node[is_galaxy], np.log(z[is_galaxy] + Z_OFFSET)
        fainter = _fainter(fluxes)[is_galaxy]
        # At fixed colour, ln z is linear in magnitude: first the slope, then the intercept.
        dz, dm = (each - _smoothed_mean(known, each).ravel()[known] for each in (ln_z, fainter))
        covariance, variance = (_smoothed_mean(known, dm * each, KERNELS[1:]) for each in (dz, dm))
        self._slope = MAGNITUDE_WEIGHT * (covariance / variance).ravel()
        self._intercept = _smoothed_mean(known, ln_z - self._slope[known] * fainter)
        self._error = np.sqrt(_smoothed_mean(node, (z - self.rough(fluxes)) ** 2)).ravel()
        neighbour = np.full(SHAPE, np.nan, np.float32)
        occupied, first = np.unique(node, return_index=True)
        neighbour.flat[occupied] = z[first]
        nearest = ndimage.distance_transform_edt(
            np.isnan(neighbour), return_distances=False, return_indices=True
        )
        self._neighbour = neighbour[tuple(nearest)].ravel()

    def estimate(self, fluxes: Sequence[FloatArray]) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the three estimates.

        Parameters
        ----------
        fluxes
            For each of griz, shape (objects,), on a zero point of 30.

        Returns
        -------
        photo_z, error, neighbour : FloatArray
            Shape (objects,): the photo-z, its rms error, and the redshift of a training object of
            nearly the same colours.
        """
        place = self._place(fluxes)
        node = self._node(place)
        intercept = ndimage.map_coordinates(self._intercept, place, order=1)
        return self._redshift(intercept, node, fluxes), self._error[node], self._neighbour[node]

    def rough(self, fluxes: Sequence[FloatArray]) -> FloatArray:
        """Return the photo-z from the nearest node, which is faster.

        Parameters
        ----------
        fluxes
            For each of griz, shape (objects,), on a zero point of 30.

        Returns
        -------
        FloatArray
            Shape (objects,).
        """
        node = self._node(self._place(fluxes))
        return self._redshift(self._intercept.ravel()[node], node, fluxes)

    def _redshift(
        self, intercept: FloatArray, node: IntArray, fluxes: Sequence[FloatArray]
    ) -> FloatArray:
        ln_z = intercept + self._slope[node] * _fainter(fluxes)
        z = np.exp(ln_z) - Z_OFFSET
        return np.maximum(z + np.interp(z, *self._bias), 0).astype(np.float32)

    def _place(self, fluxes: Sequence[FloatArray]) -> FloatArray:
        ln_flux = [
            np.log(np.hypot(flux, 2 * soft) + flux)
            for flux, soft in zip(fluxes, self._softening, strict=True)
        ]
        return np.array(
            [
                np.clip(((red - blue) / LN_FLUX_PER_MAGNITUDE - corner) / STEP, 0, size - 1)
                for blue, red, corner, size in zip(
                    ln_flux, ln_flux[1:], CORNER, SHAPE, strict=False
                )
            ]
        )

    @staticmethod
    def _node(place: FloatArray) -> IntArray:
        first, second, third = (place + 0.5).astype(np.intp)
        return (first * SHAPE[1] + second) * SHAPE[2] + third


def _fainter(fluxes: Sequence[FloatArray]) -> FloatArray:
    return np.minimum(clipped_magnitude(fluxes[BANDS.index("i")]), FAINTEST) - PIVOT


def _smoothed_mean(
    node: IntArray, values: FloatArray, kernels: Sequence[float] = KERNELS
) -> FloatArray:
    count, total = (
        np.bincount(node, weights, np.prod(SHAPE)).reshape(SHAPE).astype(np.float32)
        for weights in (None, values)
    )
    mean = np.full(SHAPE, values.mean(), np.float32)
    for width in reversed(kernels):
        # The wider estimate weighs as much as one galaxy at the kernel's centre.
        prior = (2 * np.pi * width**2) ** -1.5
        near_total, near_count = (
            ndimage.gaussian_filter(each, width, truncate=3) for each in (total, count)
        )
        mean = (near_total + prior * mean) / (near_count + prior)
    return mean
