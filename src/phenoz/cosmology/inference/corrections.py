"""What published data may need before a fit: Hartlap's factor, and the PSF's terms."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import make_interp_spline

from phenoz.arrays import FloatArray
from phenoz.cosmology.twopoint import XIP, Layout
from phenoz.errors import InputError


@dataclass(frozen=True, eq=False)
class PsfTerms:
    """What leakage from the PSF, and errors in its model, add to xi+ (Li et al. 2023).

    It is ``a @ correlations @ a`` for every pair of bins, where the amplitudes ``a`` are normal.

    Attributes
    ----------
    angle
        Shape (angles,): increasing, in arcminutes.
    correlations
        Shape (angles, terms, terms): xi+ between the PSF's moments and their residuals.
    mean, covariance
        Shapes (terms,) and (terms, terms): the amplitudes' prior.
    """

    angle: FloatArray
    correlations: FloatArray
    mean: FloatArray
    covariance: FloatArray

    def moments(self, layout: Layout) -> tuple[FloatArray, FloatArray]:
        """Return the mean and the covariance, over the prior, of what is added to the data.

        Parameters
        ----------
        layout
            The points. Between the angles, the correlations are linear in the logarithm.

        Returns
        -------
        mean, covariance : ndarray
            Shapes (points,) and (points, points). They are zero outside xi+.

        Raises
        ------
        InputError
            If xi+ reaches beyond the angles.
        """
        is_xip, (low, high) = layout.statistic == XIP, self.angle[[0, -1]]
        if np.any(is_xip & ((layout.angle < low) | (layout.angle > high))):
            raise InputError(
                f"the PSF's terms are known from {low:.3g} to {high:.3g} arcmin, and the data's "
                "xip reaches beyond that. Are they of the same survey?",
                key="model.psf_files",
            )
        at = make_interp_spline(np.log(self.angle), self.correlations, k=1)(np.log(layout.angle))
        form = is_xip[:, None, None] * (at + at.swapaxes(1, 2)) / 2
        half_slope, spread = form @ self.mean, form @ self.covariance
        mean = half_slope @ self.mean + np.trace(spread, axis1=1, axis2=2)
        linear = 4 * half_slope @ self.covariance @ half_slope.T
        return mean, linear + 2 * np.einsum("pij,qji->pq", spread, spread)


def hartlap_factor(mocks: int, points: int) -> float:
    """Return Hartlap et al.'s (2007) factor on the inverse covariance of `points` from `mocks`."""
    if mocks <= points + 2:
        raise InputError(
            f"{mocks} mocks are too few for a covariance of {points} points",
            key="model.covariance_mocks",
        )
    return (mocks - points - 2) / (mocks - 1)
