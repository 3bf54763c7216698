"""What either sampler makes of an ensemble and a likelihood."""

from dataclasses import dataclass

from phenoz.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class Posterior:
    """Equally weighted draws, and how far they can be trusted.

    Attributes
    ----------
    draws
        Shape (draws, elements), in random order.
    effective_samples
        For each bin, the posterior variance of mean z over the Monte Carlo variance of its
        estimate.
    calls
        How many n(z) of all the bins the likelihood was given.
    """

    draws: FloatArray
    effective_samples: FloatArray
    calls: int
