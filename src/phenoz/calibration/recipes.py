"""The names in a configuration that stand for several choices: its estimator, and its sample.

Each is resolved into one of these values as the configuration is read, and the stages take the
choice that they need from it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from phenoz.calibration.estimator import DEFAULT_ESTIMATOR, DES, CellEstimator


@dataclass(frozen=True)
class Recipe:
    """One way of making the estimate.

    Attributes
    ----------
    estimator
        What turns the calibration sample into galaxy weights.
    reweight
        Whether galaxies with redshifts are weighted to resemble their cells and their bins.
    trust_redshifts
        Whether every redshift is taken to be right, and none to have failed.
    subtract_bias
        Whether photo-z catalogues are corrected for their median bias against spectra.
    colour_offsets
        Whether the errors hold offsets between the wide sample's magnitudes and the injections'.
    learn_smoothing
        Whether n(z) is smoothed on a scale learnt from the data, unless another is named.
    first_edge
        Where the redshift grid starts, in units of its step.
    linear
        Whether a redshift is shared between the two nearest intervals, or counted in one.
    abstain
        In a `Vote` for bins, whether redshifts outside the edges abstain.
    """

    estimator: CellEstimator = DEFAULT_ESTIMATOR
    reweight: bool = True
    trust_redshifts: bool = False
    subtract_bias: bool = True
    colour_offsets: bool = True
    learn_smoothing: bool = True
    first_edge: float = 0.0
    linear: bool = True
    abstain: bool = False


RECIPES = {
    "phenoz": Recipe(),
    "des": Recipe(
        DES,
        reweight=False,
        trust_redshifts=True,
        subtract_bias=False,
        colour_offsets=False,
        learn_smoothing=False,
        first_edge=-0.5,
        linear=False,
        abstain=True,
    ),
}


@dataclass(frozen=True)
class SampleKind:
    """What a sample's n(z) is for, however its bins were made.

    Attributes
    ----------
    name
        As the results and the exports' tracers have it.
    joint
        Whether its bins overlap so much that clustering and the modes treat them together.
    requirements
        The error on a mean redshift, over 1 + z, that each survey allows.
    """

    name: Literal["source", "lens"]
    joint: bool
    requirements: Mapping[str, float]

    @property
    def is_lens(self) -> bool:
        """Whether two-point functions take the galaxies' positions, and not their shapes."""
        return self.name == "lens"


#: The requirements are from the LSST DESC Science Requirements Document (arXiv:1809.01669) and the
#: Euclid Definition Study Report (arXiv:1110.3193).
SOURCES = SampleKind("source", True, {"LSST year 1": 0.002, "LSST year 10": 0.001, "Euclid": 0.002})
LENSES = SampleKind("lens", False, {"LSST year 1": 0.005, "LSST year 10": 0.003, "Euclid": 0.002})
