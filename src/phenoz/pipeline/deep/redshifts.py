"""The deep galaxies' redshifts, merged from their catalogues and put on a grid."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.calibration import Redshifts, redshift_grid
from phenoz.calibration.redshifts import NO_CATALOG, merge
from phenoz.catalog import Galaxies
from phenoz.config.samples import DeepConfig
from phenoz.config.schema import CalibrationConfig, Config
from phenoz.errors import InputError
from phenoz.pipeline.deep.redshift_catalogs import HIGHEST_REDSHIFT, refuse_one_value
from phenoz.pipeline.inputs import DENSITY
from phenoz.uncertainty.redshift_bias import BiasMap, measure_bias


@dataclass(frozen=True, eq=False)
class RedshiftSources:
    """What the catalogues offer for each deep galaxy, and what their limits are set by.

    Attributes
    ----------
    z
        Shape (galaxies, catalogues): NaN where there is none, and infinite where it is impossible.
    magnitude, field
        In `deep.magnitude_band`; and as an index of `deep.area_deg2`.
    bias_maps
        For each catalogue, or None for spectra.
    """

    z: FloatArray
    magnitude: FloatArray
    field: IntArray
    bias_maps: list[BiasMap | None]

    @classmethod
    def of(cls, deep: DeepConfig, z: FloatArray, magnitude: FloatArray, field: IntArray) -> Self:
        """Measure each photometric catalogue against the spectra."""
        exact = is_spectroscopic(deep)
        spectra = merge(z, exact)[0]
        maps = [
            None if exact[n] else measure_bias(magnitude, z[:, n], spectra)
            for n in range(len(exact))
        ]
        return cls(z, magnitude, field, maps)

    def usable(self, settings: CalibrationConfig) -> FloatArray:
        """Return `z`, corrected for bias if the settings ask."""
        z = self.z.copy()
        for column, found in zip(z.T, self.bias_maps, strict=True):
            if found is not None and settings.subtracts_bias:
                column[:] = found.corrected(self.magnitude, column)
        return z

    def allowed(self, deep: DeepConfig, number: int) -> BoolArray:
        """Return where each catalogue may be used, for the lens bin of this number."""
        allowed, names = np.ones(self.z.shape, dtype=bool), list(deep.areas)
        for column, catalog in zip(allowed.T, deep.catalogs, strict=True):
            if catalog.fields is not None:
                column &= np.isin(self.field, [names.index(str(name)) for name in catalog.fields])
            if catalog.magnitude is not None:
                low, high = catalog.magnitude
                column &= (self.magnitude >= low) & (self.magnitude < high)
            column &= catalog.bins is None or number in catalog.bins
        return allowed

    def spectra(self, deep: DeepConfig) -> FloatArray:
        """Return each galaxy's best spectroscopic redshift, whatever the limits, or NaN."""
        return merge(self.z, is_spectroscopic(deep))[0]


def is_spectroscopic(deep: DeepConfig) -> BoolArray:
    """Return which catalogues hold spectra."""
    return np.array([catalog.kind == "spectroscopic" for catalog in deep.catalogs], dtype=bool)


def _grid(config: Config, z: FloatArray) -> FloatArray:
    """Return edges that reach the highest redshift that any bin may use."""
    pdf, step = config.deep.redshift_pdf, config.calibration.z_step
    highest = np.max(z, where=np.isfinite(z), initial=0)
    z_top = max(float(highest), pdf.z_range[1] if pdf else 0)
    first_edge = -step / 2 if config.calibration.estimator == "des" else 0
    return redshift_grid(z_top, step, first_edge=first_edge)


def choose_redshifts(
    config: Config, deep: Galaxies, candidates: RedshiftSources, members: IntArray, number: int
) -> tuple[Redshifts, IntArray]:
    """Return the redshifts of one pair of maps' `members`, and the catalogue that gave each.

    Whole p(z) count as one more catalogue, after the last.
    """
    z = candidates.usable(config.calibration)
    point, source = merge(z[members], candidates.allowed(config.deep, number)[members])
    linear = config.calibration.estimator != "des"
    redshifts = Redshifts.from_points(point, _grid(config, z), linear=linear)
    if (pdf := config.deep.redshift_pdf) is None:
        return redshifts, source

    density = deep.numbers(DENSITY)[members]
    if density.ndim != 2:
        raise InputError("this column must hold a vector of numbers per row", key=DENSITY)
    given = np.all(density >= 0, axis=1) & np.isfinite(density).all(axis=1) & density.any(axis=1)
    if isinstance(config.deep.redshift, list):
        given &= (source == NO_CATALOG) | ~is_spectroscopic(config.deep)[source]
    nodes = np.linspace(*pdf.z_range, density.shape[1])
    redshifts = redshifts.with_densities(np.flatnonzero(given), nodes, density[given])
    return redshifts, np.where(given, len(config.deep.catalogs), source)


def refuse_missing_redshifts(z: FloatArray) -> None:
    """Raise `InputError` unless the known redshifts `z` can calibrate something."""
    if not z.size:
        raise InputError(
            "no deep galaxy with a selected injection has a redshift between 0 and "
            f"{HIGHEST_REDSHIFT:g}, within any limits by field, magnitude and bin",
            key="deep.redshift",
        )
    refuse_one_value(z, "deep.redshift")
