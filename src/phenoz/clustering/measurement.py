"""The cross-correlations of every tomographic bin with the slices of one reference sample."""

from dataclasses import dataclass

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.errors import InputError

#: The smallest eigenvalue of a correlation matrix that can be inverted safely.
MIN_EIGENVALUE = 1e-8
MAX_REDSHIFT = 20.0


@dataclass(frozen=True, eq=False)
class CrossCorrelation:
    """Cross-correlations with one reference sample, and any priors that came with them.

    Attributes
    ----------
    name
        What tables and messages call the reference sample.
    z_low, z_high
        Shape (slices,): the redshifts at the ends of each reference slice.
    w
        Shape (bins, slices): the angular correlation, averaged over `scales` with weight dR/R.
    covariance
        Shape (bins × slices, bins × slices): that of ``w.ravel()``, already corrected so that its
        inverse is unbiased.
    bias, bias_err
        Shape (slices,): the reference sample's linear bias, and its error.
    scales
        The range of transverse separation R, in comoving Mpc.
    slice_z, slice_density
        Shapes (points,) and (slices, points): each slice's true n(z), a density of any
        normalisation, in place of a top hat.
    reference_magnification
        Shape (slices, 2): the mean and sigma of the reference sample's coefficient, 2.5 s − 1.
    magnification
        Shape (bins, 2): the same for the tomographic bins.
    systematics
        Shape (bins, terms): the sigma of each Legendre term, from order 0.

    Raises
    ------
    InputError
        If a shape or value is not valid, or the covariance cannot be inverted.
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

    def __post_init__(self) -> None:
        self._check_shapes()
        low, high = self.z_low, self.z_high
        if not np.all((low >= 0) & (low < high) & (high <= MAX_REDSHIFT)):
            self._refuse(f"each slice needs 0 <= z_low < z_high <= {MAX_REDSHIFT:g}")
        if np.any(np.diff(self.z) <= 0):
            self._refuse("the slices must be in order of redshift")
        if not 0 < self.scales[0] < self.scales[1] < np.inf:
            self._refuse("scales must be two positive separations, the smaller first")
        if np.any(self.bias <= 0):
            self._refuse("the reference bias must be positive in every slice")
        for key in ("bias_err", "systematics", "reference_magnification", "magnification"):
            if (values := getattr(self, key)) is not None:
                sigma = values[:, 1] if key.endswith("magnification") else values
                if np.any(sigma < 0):
                    self._refuse(f"{key} holds a negative sigma")
        self._check_slice_density()
        self._check_covariance()

    @property
    def z(self) -> FloatArray:
        """The redshift at the centre of each slice, of shape (slices,)."""
        return (self.z_low + self.z_high) / 2

    def _check_shapes(self) -> None:
        if self.w.ndim != 2 or not self.w.size:
            self._refuse(f"w must have the shape (bins, slices), not {self.w.shape}")
        bins, slices = self.w.shape
        points = 0 if self.slice_z is None else self.slice_z.size
        terms = 0 if self.systematics is None else self.systematics.size // bins
        shapes: dict[str, tuple[int, ...]] = {
            "w": (bins, slices),
            "covariance": (self.w.size, self.w.size),
            "slice_z": (points,),
            "slice_density": (slices, points),
            "reference_magnification": (slices, 2),
            "magnification": (bins, 2),
            "systematics": (bins, terms),
        } | dict.fromkeys(("z_low", "z_high", "bias", "bias_err"), (slices,))
        for key, shape in shapes.items():
            if (values := getattr(self, key)) is None:
                continue
            if values.shape != shape:
                self._refuse(f"{key} has the shape {values.shape}, where w calls for {shape}")
            if not np.isfinite(values).all():
                self._refuse(f"{key} holds NaN or infinity")

    def _check_slice_density(self) -> None:
        z, density = self.slice_z, self.slice_density
        if (z is None) != (density is None):
            self._refuse("slice_z and slice_density go together")
        if z is None or density is None:
            return
        if len(z) < 2 or np.any(np.diff(z) <= 0) or z[0] < 0 or z[-1] > MAX_REDSHIFT:
            self._refuse(f"the redshifts of the slices' n(z) must rise, from 0 to {MAX_REDSHIFT:g}")
        if np.any(density < 0) or not density.any(axis=1).all():
            self._refuse("each slice's n(z) must be positive somewhere, and negative nowhere")

    def _check_covariance(self) -> None:
        variance = np.diag(self.covariance)
        if np.any(variance <= 0):
            self._refuse("the covariance has a variance that is not positive")
        correlation = self.covariance / np.sqrt(np.outer(variance, variance))
        if not np.allclose(correlation, correlation.T, rtol=0, atol=1e-5):
            self._refuse("the covariance is not symmetric")
        if np.linalg.eigvalsh(correlation)[0] < MIN_EIGENVALUE:
            self._refuse(
                "the covariance is not positive definite. Estimate it from many more patches than "
                "it has rows, or keep only its diagonal blocks"
            )

    def _refuse(self, problem: str) -> None:
        raise InputError(f'reference "{self.name}": {problem}.')
