# The LSST DESC Science Requirements Document (arXiv:1809.01669) and its released files.
# The priors on the shifts and on m are its requirements. It has more bands, but none past 3000.
title: LSST year 1
area_deg2: 12300
multipoles: {min: 20, max: 3000, count: 15}
sources:
  density: 10
  shape_noise: 0.26
  requirement: 0.002
  redshifts: {z0: 0.13, alpha: 0.78, scatter: 0.05, count: 5}
lenses:
  density: 18
  bias: 1.05
  k_max: 0.3
  requirement: 0.005
  redshifts: {z0: 0.26, alpha: 0.94, scatter: 0.03, edges: [0.2, 0.4, 0.6, 0.8, 1.0, 1.2]}
model:
  base: forecast
  # The document's A_IA, beta_IA, eta_IA and eta_high-z, from its released code. That code normalises
  # alignments by 0.0134 where phenoz uses 0.0139, which is an eighth of the prior's width on ia_a1.
  parameters: {ia_a1: 5.92, ia_beta: 1.1, ia_eta1: -0.47, ia_z0: 0.3, ia_mag_limit: 24.5}
  priors:
    ia_a1: {mean: 5.92, sigma: 1.6}
    ia_beta: {mean: 1.1, sigma: 0.64}
    ia_eta1: {mean: -0.47, sigma: 0.96}
    ia_eta_high: {mean: 0, sigma: 0.32}
    m: {mean: 0, sigma: 0.013}
