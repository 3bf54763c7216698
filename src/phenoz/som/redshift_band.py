"""Redshift as one more feature of a map (Campos et al. 2024, Section 4.3)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.som.map import SOM
from phenoz.som.metrics import SNR_CEILING, Chi2, Metric


@dataclass(frozen=True)
class RedshiftBand:
    """A made-up band, whose colour against a real one is proportional to redshift.

    That colour varies over the sample as much as a real colour does. The band's signal-to-noise
    is the real one's times the root of the weight λ, so it counts λ times as much in a distance.
    A galaxy without a redshift is not observed in it.

    If the band is used in assignment as well as in training, galaxies with redshifts fall in other
    cells than similar galaxies without.

    Attributes
    ----------
    reference
        The index of the real band, which is the one of highest median signal-to-noise.
    mean_z
        The redshift at which the two bands have equal fluxes.
    slope
        The rise of the natural logarithm of their ratio, per unit redshift.
    weight
        λ of Eq 20.
    max_snr
        The metric's cap on the real band's signal-to-noise.
    """

    reference: int
    mean_z: float
    slope: float
    weight: float
    max_snr: float

    @classmethod
    def fit(
        cls, flux: FloatArray, flux_err: FloatArray, z: FloatArray, weight: float, metric: Metric
    ) -> Self:
        """Scale the band to a sample.

        Parameters
        ----------
        flux, flux_err
            Shape (galaxies, bands), in any one unit of flux.
        z
            Shape (galaxies,); NaN where the redshift is unknown.
        weight
            λ: how many times as much as the real band it counts.
        metric
            That of the map to be trained.

        Returns
        -------
        RedshiftBand
            The band.
        """
        level = np.log(np.maximum(flux, flux_err))
        colours = np.diff(level, axis=1) if level.shape[1] > 1 else level
        return cls(
            reference=int(np.nanargmax(np.nanmedian(flux / flux_err, axis=0))),
            mean_z=float(np.nanmean(z)),
            slope=float(np.nanmedian(np.nanstd(colours, axis=0)) / max(np.nanstd(z), 0.01)),
            weight=weight,
            max_snr=SNR_CEILING if isinstance(metric, Chi2) else metric.snr_cap,
        )

    def append(
        self, flux: FloatArray, flux_err: FloatArray, z: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the fluxes and errors with this band as their last column.

        Parameters
        ----------
        flux, flux_err
            Shape (galaxies, bands), in the units and order given to `fit`.
        z
            Shape (galaxies,); NaN where the redshift is unknown.

        Returns
        -------
        flux, flux_err : FloatArray
            Shape (galaxies, bands + 1).
        """
        error = flux_err[:, self.reference]
        base = np.maximum(flux[:, self.reference], error)
        made = base * np.exp(self.slope * (z - self.mean_z))
        snr = np.sqrt(self.weight) * np.minimum(base / error, self.max_snr)
        return np.column_stack([flux, made]), np.column_stack([flux_err, made / snr])


def without_redshift(som: SOM, bands: Sequence[str] | None) -> SOM:
    """Return a map that was trained with a `RedshiftBand`, in its real bands alone.

    Parameters
    ----------
    som
        A map whose last band is the made-up one.
    bands
        Names of the others.

    Returns
    -------
    SOM
        The same cells, to which galaxies without redshifts can be assigned.
    """
    metric = som.metric
    if isinstance(metric, Chi2) and metric.softening is not None:
        metric = replace(metric, softening=metric.softening[:-1])
    return SOM(som.weights[:, :-1], shape=som.shape, metric=metric, bands=bands)
