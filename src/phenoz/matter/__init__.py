"""Distances, growth and the matter power spectrum at one fixed cosmology.

Flat LCDM with h = 0.67, Omega_m = 0.315, Omega_b = 0.045, A_s = 2.1e-9, n_s = 0.96 and massless
neutrinos. Lengths are comoving Mpc, with no factor of h.
"""

from phenoz.matter.table import H0, OMEGA_M, comoving_distance, growth, hubble_distance, power

__all__ = ["H0", "OMEGA_M", "comoving_distance", "growth", "hubble_distance", "power"]
