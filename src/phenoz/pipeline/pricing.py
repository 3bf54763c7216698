"""How far a fault could move which bin's mean redshift, in the words that every check uses."""

from dataclasses import dataclass

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.nz import Ensemble, RedshiftDistribution
from phenoz.uncertainty.terms import ErrorSource

#: In a run without errors, this much of 1 + z stands for the error on a mean.
NOMINAL_ERROR = 0.003


@dataclass(frozen=True, eq=False)
class Pricing:
    """A run's `nz`, and its `ensemble` and `budget` if it has errors. Shifts are by bin."""

    nz: RedshiftDistribution
    ensemble: Ensemble | None = None
    budget: dict[str, FloatArray] | None = None

    def sigmas(self, shift: FloatArray) -> FloatArray:
        """Return the size of a `shift` in each mean, over that mean's error."""
        error = (
            self.ensemble.summary_err[0] if self.ensemble else NOMINAL_ERROR * (1 + self.nz.mean)
        )
        return np.abs(np.nan_to_num(shift)) / np.maximum(error, 1e-9)

    def moves(self, shift: FloatArray, lead: str = "This could move") -> str:
        """Return a sentence, after a space, on the bin that a `shift` moves by the most errors."""
        worst = int(np.argmax(sigmas := self.sigmas(shift)))
        unit = "σ" if self.ensemble else f" times {NOMINAL_ERROR:g} (1 + z)"
        return (
            f" {lead} the mean of bin {worst + 1} by {abs(np.nan_to_num(shift[worst])):.4f}, "
            f"which is {sigmas[worst]:.1f}{unit}."
        )

    def held(self, source: ErrorSource) -> str:
        """Return `moves` for a term of the budget, or nothing in a run without errors."""
        if self.budget is None:
            return ""
        shift = np.sqrt(self.budget[source][0].clip(min=0))
        return self.moves(shift, "The errors include the remaining doubt, which could move")

    def misweighted(self, share: float | FloatArray) -> str:
        """Return `moves` for a `share` of each bin's weight that is off by the bin's width."""
        return self.moves(share * self.nz.sigma68, "Roughly, this could move")
