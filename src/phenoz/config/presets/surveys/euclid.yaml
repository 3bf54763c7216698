# The Euclid Collaboration's forecasts (Blanchard et al., arXiv:1910.09273), with their pessimistic
# multipoles. The requirements are the Definition Study Report's (arXiv:1110.3193). The lenses' bias
# and k_max, the alignments and the priors are phenoz's choices. So is taking the lenses as a sample
# apart, which keeps a source run's scorecard to shear: `lenses: {redshifts: sources}` joins them.
title: Euclid
area_deg2: 15000
multipoles: {min: 10, max: 1500, count: 15}
sources:
  density: 30
  shape_noise: 0.21
  requirement: 0.002
  redshifts: {z0: 0.636, alpha: 1.5, scatter: 0.05, count: 10}
lenses:
  density: 30
  bias: 0.9
  k_max: 0.3
  requirement: 0.002
  redshifts: {z0: 0.636, alpha: 1.5, scatter: 0.05, count: 10}
model:
  base: forecast
  priors:
    m: {mean: 0, sigma: 0.002}
