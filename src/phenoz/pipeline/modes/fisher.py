"""How a data vector, in units of its errors, answers to an n(z)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.cosmology.covariance import whitening
from phenoz.cosmology.inference.likelihood import Likelihood
from phenoz.cosmology.theory import Theory


@dataclass(frozen=True, eq=False)
class Fisher:
    """A whitened data vector, and what it is in words.

    Attributes
    ----------
    jacobian
        Shape (points, bins, n_z): the derivative by the probability in each interval.
    predict
        From (batch, bins, n_z) to (batch, points), if the theory itself is known.
    """

    description: str
    jacobian: FloatArray
    predict: Callable[[FloatArray], FloatArray] | None


def theory_fisher(
    description: str,
    theory: Theory,
    parameters: Mapping[str, float],
    covariance: FloatArray,
    *,
    is_lens: bool,
) -> Fisher:
    """Return the response to the theory's lenses or sources, with point masses projected out."""
    white = whitening(covariance, what=f"the covariance of {description}")
    plain = Likelihood(theory.predict, np.zeros(len(white)), white)
    white = plain.without(theory.point_mass_templates(parameters)).whitening
    key = "lens_mass" if is_lens else "source_mass"

    def predict(mass: FloatArray) -> FloatArray:
        return theory.predict(parameters, **{key: mass}) @ white.T

    jacobian = theory.nz_jacobian(parameters)[is_lens]
    assert jacobian is not None
    return Fisher(description, np.tensordot(white, jacobian, 1), predict)
