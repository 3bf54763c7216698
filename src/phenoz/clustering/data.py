"""The cross-correlations of every tomographic bin with the slices of one reference sample."""

from dataclasses import dataclass

from phenoz.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class CrossCorrelation:
    """A measurement, with any priors that came with it.

    Attributes
    ----------
    z_low, z_high
        Shape (slices,): the ends of each reference slice.
    w
        Shape (bins, slices): the angular correlation, averaged over `scales` with weight 1/R.
    covariance
        Of ``w.ravel()``, already corrected so that its inverse is unbiased.
    bias, bias_err
        Shape (slices,): the reference sample's linear bias.
    scales
        The range of transverse separation R, in comoving Mpc.
    slice_z, slice_density
        Shapes (points,) and (slices, points): each slice's true n(z), in place of a top hat.
    reference_magnification
        Shape (slices, 2): the mean and sigma of the reference sample's coefficient.
    magnification
        Shape (bins, 2): the same for the tomographic bins.
    systematics
        Shape (bins, terms): the sigma of each Legendre term, from order 0.
    """

    name: str
    z_low: FloatArray
    z_high: FloatArray
    w: FloatArray
    covariance: FloatArray
    bias: FloatArray
    bias_err: FloatArray
    scales: tuple[float, float] = (1.5, 5.0)
    slice_z: FloatArray | None = None
    slice_density: FloatArray | None = None
    reference_magnification: FloatArray | None = None
    magnification: FloatArray | None = None
    systematics: FloatArray | None = None

    @property
    def z(self) -> FloatArray:
        """The centre of each slice."""
        return (self.z_low + self.z_high) / 2
