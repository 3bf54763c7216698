"""How the errors of a sample's n(z) enter an analysis: by modes, by shifts and stretches, or not.

Modes follow Giannini et al. (2025), Eq 11-12, and shifts and stretches their Eq 13-15.
"""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.cosmology.inference.priors import GaussianCopula, Prior, possible_range
from phenoz.cosmology.theory import ModeBasis
from phenoz.nz import RedshiftDistribution

Kind = Literal["source", "lens"]
Marginalisation = Literal["modes", "shift_stretch", "fixed"]
KINDS: tuple[Kind, Kind] = ("source", "lens")
PLURAL = {"source": "sources", "lens": "lenses"}
#: Added to the variance of each shift and stretch, so that one which no draw moves has a prior.
LEAST_VARIANCE = 1e-12


@dataclass(frozen=True, eq=False)
class NzTreatment:
    """The n(z) of the sources or of the lenses, and the parameters that stand for its errors.

    Attributes
    ----------
    kind
        "source" or "lens".
    method
        "modes", "shift_stretch" or "fixed".
    nz
        What replaces the data's n(z), if anything. With modes, it is the ensemble's mean.
    prior
        That of the modes' amplitudes, or of the shifts and stretches. Shifts and stretches that
        it leaves out have the model's priors.
    basis
        The modes, if they are the method.
    truth
        The n(z) that synthetic values are made from, if it is not the one that is fitted.
    """

    kind: Kind
    method: Marginalisation
    nz: RedshiftDistribution | None = None
    prior: GaussianCopula = field(default_factory=GaussianCopula)
    basis: ModeBasis | None = None
    truth: RedshiftDistribution | None = None

    def modes_moving(self, bins: IntArray) -> list[str]:
        """Return the parameters of the modes that move any of these `bins`, counted from 0."""
        if self.basis is None:
            return []
        modes = zip(self.basis.names, self.basis.decoder, strict=True)
        return [name for name, mode in modes if mode[bins].any()]


def shift_stretch_families(kind: Kind) -> tuple[str, str]:
    """Return the names of the shifts and of the stretches of one `kind`, without a bin's number."""
    return f"{kind}_shift", f"{kind}_stretch"


def shift_stretch_prior(kind: Kind, mean: FloatArray, covariance: FloatArray) -> GaussianCopula:
    """Return the joint normal prior of a sample's shifts and stretches.

    Parameters
    ----------
    kind
        "source" or "lens".
    mean
        Shape (2, bins): the shifts in redshift, then the stretches, which are 1 for no change.
    covariance
        Shape (2 bins, 2 bins): that of ``mean.ravel()``.

    Returns
    -------
    GaussianCopula
        The prior of `source_shift_1`, `source_shift_2` and so on, cut to their possible ranges.
    """
    numbers = range(1, mean.shape[1] + 1)
    names = [f"{family}_{number}" for family in shift_stretch_families(kind) for number in numbers]
    prior = GaussianCopula.normal(
        names, mean.ravel(), covariance + LEAST_VARIANCE * np.eye(len(names))
    )
    return prior.among(
        {name: Prior(*possible_range(name), p.mean, p.sigma) for name, p in prior.priors.items()}
    )
