# For any survey and any number of bins: no scale cuts, and NLA alignments.
# The cosmology and its priors are DES Y3's. The calibrations' widths are round numbers.
parameters:
  omega_m: 0.3
  omega_b: 0.048
  h: 0.69
  n_s: 0.97
  a_s: 2.19e-9
  m_nu: 0.0773
  ia_a1: 0.7
  bias: 1.5
priors:
  omega_m: [0.1, 0.9]
  omega_b: [0.03, 0.07]
  h: [0.55, 0.91]
  n_s: [0.87, 1.07]
  a_s: [0.5e-9, 5e-9]
  m_nu: [0.056, 0.6]
  ia_a1: [-5, 5]
  ia_eta1: [-5, 5]
  m: {mean: 0, sigma: 0.01}
  source_shift: {mean: 0, sigma: 0.02}
  bias: [0.5, 5]
  lens_shift: {mean: 0, sigma: 0.01}
  lens_stretch: {mean: 1, sigma: 0.05}
