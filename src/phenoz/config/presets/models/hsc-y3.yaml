# HSC Y3's correlation functions (Li et al. 2023), with the n(z) that Choppin de Janvry et al. (2025)
# measured by clustering with DESI, and the settings in github.com/JeanCHDJdev/desi-y3-hsc.
# They used HMcode-2016. The range of log_t_agn is that of DES and KiDS's joint analysis (2023).
statistics: shear
nonlinear: hmcode
parameters:
  omega_m: 0.25
  omega_b: 0.0502
  h: 0.68
  n_s: 0.97
  a_s: 2.18e-9
  m_nu: 0.06
  ia_a1: 0.8
  ia_a2: -0.9
  ia_eta1: -4.7
  ia_eta2: -4
  ia_b_ta: 0.05
priors:
  omega_m: [0.1, 0.7]
  omega_b_h2: [0.020, 0.025]
  h: [0.62, 0.80]
  n_s: [0.87, 1.07]
  a_s: [0.5e-9, 10e-9]
  log_t_agn: [7.3, 8.0]
  ia_a1: [-6, 6]
  ia_a2: [-6, 6]
  ia_eta1: [-6, 6]
  ia_eta2: [-6, 6]
  ia_b_ta: [0, 2]
  m: {mean: 0, sigma: 0.01}
  source_shift_1: {mean: 0, sigma: 0.008}
  source_shift_2: {mean: 0, sigma: 0.009}
  source_shift_3: {mean: 0, sigma: 0.020}
  source_shift_4: {mean: 0, sigma: 0.012}
cuts:
  xip: [7.13, 56.52]
  xim: [31.28, 247.75]
covariance_mocks: 1404
source_file: desi_clustering_nz.npz
psf_files: [psf_systematics.npz, psf_prior.npz]
published_for: {}
