"""The spectra's selection function: the odds that a galaxy of given fluxes has a spectrum."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.calibration.kernel_ridge import OUTPUTS, Kernel, fit_logistic
from phenoz.calibration.redshift_model import Features

#: It is fitted to this many of each sample, on this many of the kernel's centres.
FITTED_ROWS, CENTRES = 6000, 60


@dataclass(frozen=True, eq=False)
class SelectionFunction:
    """A kernel logistic regression that tells spectra from wide galaxies.

    Attributes
    ----------
    features, kernel
        What turns fluxes into the functions that are regressed on.
    coefficients
        Shape (centres + features + 1,).
    """

    features: Features
    kernel: Kernel
    coefficients: FloatArray

    @classmethod
    def fit(cls, spectra: FloatArray, wide: FloatArray, noise: FloatArray, band: int) -> Self:
        """Fit it to two samples.

        Parameters
        ----------
        spectra, wide
            Fluxes of shape (galaxies, bands), NaN where unobserved. `wide` is a fair subsample.
        noise
            Shape (bands,): the survey's typical flux errors.
        band
            The index of the band that stands for brightness.

        Returns
        -------
        SelectionFunction
            It is flat if the spectra are a fair sample too.
        """
        rng = np.random.default_rng(0)
        spectra, wide = (each[rng.permutation(len(each))[:FITTED_ROWS]] for each in (spectra, wide))
        features, order = (
            Features.from_sample(wide, noise, band),
            rng.permutation(len(spectra) + len(wide)),
        )
        inputs = features(np.vstack([spectra, wide])[order])
        kernel = Kernel.from_centres(inputs[:CENTRES], np.eye(inputs.shape[1]))
        return cls(features, kernel, fit_logistic(kernel, inputs, order < len(spectra)))

    def log_odds(self, flux: FloatArray) -> FloatArray:
        """Return them, up to a constant, for `flux` of shape (galaxies, bands): (galaxies,)."""
        coefficients = np.pad(self.coefficients[:, None], ((0, 0), (0, OUTPUTS - 1)))
        return self.kernel.evaluate(self.features(flux), coefficients)[:, 0].copy()
