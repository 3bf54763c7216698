"""Angular spectra of every pair of tracers, at any multipole."""

import numpy as np
from scipy.interpolate import CubicSpline

from phenoz.arrays import FloatArray
from phenoz.cosmology.theory.limber import Limber
from phenoz.cosmology.theory.tables import ELL, LOG_STEP, N_ELL


def all_spectra(
    limber: Limber, sources: tuple[FloatArray, FloatArray] | None, lenses: FloatArray | None
) -> FloatArray:
    """Return E-mode spectra at `ELL`, with shape (tracers, tracers, multipoles), sources first."""
    n_sources = 0 if sources is None else sources[0].shape[1]
    n_lenses = 0 if lenses is None else lenses.shape[1]
    spectra = np.empty((n_sources + n_lenses, n_sources + n_lenses, N_ELL))
    identity = np.eye(N_ELL)

    def fill(rows: np.ndarray, columns: np.ndarray, terms: list[FloatArray]) -> None:
        spectra[rows, columns] = spectra[columns, rows] = np.sum(terms, axis=0)[0]

    if sources is not None:
        i, j = np.triu_indices(n_sources)
        fill(i, j, limber.shear(sources, i, j, identity, 0.0))
    if lenses is not None:
        i, j = np.triu_indices(n_lenses)
        fill(n_sources + i, n_sources + j, limber.clustering(lenses, i, j, identity))
    if sources is not None and lenses is not None:
        i, j = np.indices((n_lenses, n_sources)).reshape(2, -1)
        fill(n_sources + i, j, limber.galaxy_shear(lenses, sources, i, j, identity))
    return spectra


def at_multipoles(spectra: FloatArray, ell: FloatArray) -> FloatArray:
    """Interpolate the result of `all_spectra`. The monopole takes the dipole's value.

    Beyond the tables each auto-spectrum continues as a power law, and the tracers keep their
    correlation coefficients, so the matrix stays positive.
    """
    nodes, wanted = np.log(ELL + 0.5), np.log(np.asarray(ell, dtype=np.float64) + 0.5)
    inside = np.clip(wanted, nodes[0], nodes[-1])
    result = CubicSpline(nodes, spectra * (ELL + 0.5), axis=-1)(inside) / np.exp(inside)
    autos = np.diagonal(spectra[..., -2:])
    slope = np.log(np.divide(autos[1], autos[0], out=np.ones(len(spectra)), where=autos[0] > 0))
    beyond = np.exp(np.outer(slope / (2 * LOG_STEP), np.maximum(wanted - nodes[-1], 0)))
    result *= beyond
    result *= beyond[:, None]
    return result
