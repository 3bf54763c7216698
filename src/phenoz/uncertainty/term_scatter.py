"""How each term of the budget moves n(z), for any linear function of it."""

from dataclasses import dataclass

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.uncertainty.terms import ErrorSource


@dataclass(frozen=True, eq=False)
class TermScatter:
    """The terms of an error model, apart. `draw_ensemble` keeps them if it is asked to.

    Attributes
    ----------
    mass, spreads
        The estimate, of shape (bins, n_z), and each bin's slices on its grid: (its slices, n_z).
    covariances
        By the name of each linear term, its covariance, of shape (slices, slices).
    points
        By the name of each term of the hypercube, the n(z) under it alone: (points, bins, n_z).
    """

    mass: FloatArray
    spreads: list[FloatArray]
    covariances: dict[str, FloatArray]
    points: dict[str, FloatArray]

    def variances(self, response: FloatArray) -> dict[str, FloatArray]:
        """Return the variance that each term gives to some linear functions of n(z).

        Parameters
        ----------
        response
            Shape (functions, bins, n_z): their derivatives by the probability in each interval.

        Returns
        -------
        dict
            Shape (functions,), by the name of each `ErrorSource` that the model holds apart. It
            lacks the shot noise and sample variance of 3sDir.
        """
        response = response - np.sum(response * self.mass, axis=2, keepdims=True)  # Draws sum to 1.
        slopes = np.hstack([response[:, n] @ each.T for n, each in enumerate(self.spreads)])
        found = {
            name: np.sum(slopes @ covariance * slopes, axis=1).clip(min=0)
            for name, covariance in self.covariances.items()
        }
        for name, masses in self.points.items():
            found[name] = np.tensordot(masses, response, ((1, 2), (1, 2))).var(axis=0)
        return {source.value: found[source] for source in ErrorSource if source in found}
