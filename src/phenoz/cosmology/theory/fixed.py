"""Tables at the one cosmology of `phenoz.matter`, which need no CAMB."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phenoz import matter
from phenoz.arrays import FloatArray
from phenoz.cosmology.theory.parameters import Parameters
from phenoz.cosmology.theory.tables import (
    ELL,
    HUBBLE_DISTANCE,
    N_K,
    N_LOOPS,
    Tables,
    redshift_nodes,
)


@dataclass(frozen=True)
class FixedSpectra:
    """Ignores the cosmological parameters. It serves Limber's approximation and NLA alignments."""

    z_max: float
    nonlinear: str = "halofit"

    def tables(self, parameters: Parameters) -> Tables:
        """Return the one cosmology's tables, with no one-loop spectra and an unknown sigma8."""
        return self._tables

    def amplitudes(self, parameters: Parameters) -> dict[str, FloatArray]:
        """Return none: the bundled table does not record them."""
        return {}

    @cached_property
    def _tables(self) -> Tables:
        z, h = redshift_nodes(self.z_max), matter.H0 / 100
        distance = matter.comoving_distance(z)
        return Tables(
            omega_m=np.array([matter.OMEGA_M]),
            sigma8=np.array([np.nan]),
            distance=distance[None] * h,
            expansion=HUBBLE_DISTANCE / (matter.hubble_distance(z)[None] * h),
            growth=matter.growth(z)[None],
            power=matter.power((ELL + 0.5) / distance[:, None], z[:, None])[None] * h**3,
            loops=np.zeros((1, N_LOOPS, N_K)),
        )
