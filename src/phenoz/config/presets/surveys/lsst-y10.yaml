# The same document's year 10 (arXiv:1809.01669).
base: lsst-y1
title: LSST year 10
area_deg2: 14300
sources:
  density: 27
  requirement: 0.001
  redshifts: {z0: 0.11, alpha: 0.68}
lenses:
  density: 48
  bias: 0.95
  requirement: 0.003
  redshifts: {z0: 0.28, alpha: 0.9, edges: [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2]}
model:
  priors:
    m: {mean: 0, sigma: 0.003}
