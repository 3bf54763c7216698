# DES Y6's area, densities and lens bins (Giannini et al. 2025; arXiv:2601.14559), in round numbers.
# The requirements are about the errors that DES reached. DES works in real space, so the multipoles
# and k_max are phenoz's stand-ins for its scale cuts, and the two n(z) only resemble DES's.
title: DES year 6
area_deg2: 4031
multipoles: {min: 20, max: 1000, count: 12}
sources:
  density: 8.2
  shape_noise: 0.29
  requirement: 0.005
  redshifts: {z0: 0.13, alpha: 0.78, scatter: 0.12, count: 4}
lenses:
  density: 0.87
  bias: 1.3
  k_max: 0.2
  requirement: 0.005
  redshifts: {z0: 0.26, alpha: 1.04, scatter: 0.035, edges: [0.2, 0.4, 0.55, 0.7, 0.85, 0.95, 1.05]}
model: forecast
