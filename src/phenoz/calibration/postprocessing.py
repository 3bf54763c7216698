"""What is done to the weighted histogram of redshifts: smoothing, and the pile-up of its tail."""

from dataclasses import dataclass

from phenoz.arrays import FloatArray
from phenoz.errors import InputError
from phenoz.nz import SPACING, RedshiftDistribution, sawtooth, smooth, smoothing_matrix


@dataclass(frozen=True)
class Postprocessing:
    """What is done to an estimate, and to each of its draws, in this order.

    The learnt smoothing leaves three things as they are: a peak in the first interval, where stars
    lie, everything beyond `z_max`, and a bin whose σ68 is under one interval. Its tails end where
    they fall below 0.001 galaxies per unit redshift. With a few dozen redshifts in a bin, an
    extreme draw can dip below zero. It is then clipped, and tilted back to its mean. The estimate
    is the same with draws or without.

    Attributes
    ----------
    smoothing
        The window of a smoothing filter, in redshift.
    sawtooth
        Whether n(z) is made a sum of triangles 0.05 apart.
    keep_width
        Whether those triangles keep each bin's variance. DES's do not.
    z_max
        Where the grid ends, with the tail piled in its last interval.
    learnt
        Whether n(z) is smoothed on a scale that is learnt from the data, in place of `smoothing`
        and `sawtooth`. That needs their noise, so `phenoz.uncertainty.error_model` does it, and
        `apply` does not.
    """

    smoothing: float | None = None
    sawtooth: bool = False
    keep_width: bool = True
    z_max: float | None = None
    learnt: bool = False

    def __post_init__(self) -> None:
        if self.learnt and (self.smoothing or self.sawtooth):
            raise InputError("it replaces smoothing and sawtooth, so give neither", key="learnt")

    def smoothed(self, nz: RedshiftDistribution) -> RedshiftDistribution:
        """Return `nz` after the steps that keep its grid."""
        nz = nz if self.smoothing is None else smooth(nz, self.smoothing)
        return sawtooth(nz, keep_width=self.keep_width) if self.sawtooth else nz

    def apply(self, nz: RedshiftDistribution) -> RedshiftDistribution:
        """Return `nz` after all the steps."""
        nz = self.smoothed(nz)
        return nz if self.z_max is None else nz.pile_up(self.z_max)

    def matrices(self, raw: RedshiftDistribution) -> list[FloatArray]:
        """Return for each bin of `raw` any matrix, of shape (n_z, n_z), that smooths its draws."""
        window = max(self.smoothing or 0, 4 * SPACING * self.sawtooth)
        smoothed = self.smoothed(RedshiftDistribution(raw.z_edges, raw.mass))
        rows = zip(raw.mass, smoothed.mass, strict=True)
        return [smoothing_matrix(raw.z_mid, *row, window) for row in rows] if window else []
