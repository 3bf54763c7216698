# For forecasts of dark energy. The cosmology and its wide priors are those of LSST's requirements
# document (arXiv:1809.01669), with the prior on sigma8 put on S8. Alignments are NLA.
parameters:
  omega_m: 0.3156
  omega_b: 0.0492
  h: 0.6727
  n_s: 0.9645
  sigma8: 0.831
  m_nu: 0
  ia_a1: 1
priors:
  omega_m: {mean: 0.3156, sigma: 0.096}
  s8: {mean: 0.8523, sigma: 0.128}
  n_s: {mean: 0.9645, sigma: 0.064}
  w: {mean: -1, sigma: 0.32}
  wa: {mean: 0, sigma: 0.832}
  omega_b: {mean: 0.0492, sigma: 0.0032}
  h: {mean: 0.6727, sigma: 0.08}
  ia_a1: [-5, 5]
  ia_eta1: [-5, 5]
  m: {mean: 0, sigma: 0.01}
  bias: [0.5, 5]
