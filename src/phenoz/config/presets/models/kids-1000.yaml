# KiDS-1000's correlation functions (Asgari et al. 2021), with the settings and the shifts in
# github.com/KiDS-WL/Cat_to_Obs_K1000_P1. There is no m: its error is in KiDS's covariance.
# KiDS used HMcode-2016. The range of log_t_agn is that of DES and KiDS's joint analysis (2023).
statistics: shear
nonlinear: hmcode
parameters:
  omega_m: 0.2918
  omega_b: 0.0473
  h: 0.6898
  n_s: 0.969
  s8: 0.8128
  m_nu: 0.06
  ia_a1: 1
priors:
  omega_c_h2: [0.051, 0.255]
  omega_b_h2: [0.019, 0.026]
  h: [0.64, 0.82]
  n_s: [0.84, 1.1]
  s8: [0.1, 1.3]
  log_t_agn: [7.3, 8.0]
  ia_a1: [-6, 6]
joint_prior:
  names: [source_shift_1, source_shift_2, source_shift_3, source_shift_4, source_shift_5]
  mean: [0, -0.002, -0.013, -0.011, 0.006]
  covariance:
    - [1.1201e-4, 2.5999e-5, 1.5616e-5, 5.5821e-7, 6.2218e-6]
    - [2.5999e-5, 1.2780e-4, 4.0808e-5, -1.6917e-5, -2.1404e-6]
    - [1.5616e-5, 4.0808e-5, 1.3808e-4, -1.1392e-5, 5.2503e-6]
    - [5.5821e-7, -1.6917e-5, -1.1392e-5, 7.5510e-5, 3.0536e-5]
    - [6.2218e-6, -2.1404e-6, 5.2503e-6, 3.0536e-5, 9.4960e-5]
cuts:
  xip: [0.5, 300]
  xim: [4, 300]
published_for:
  source: [0.257, 0.403, 0.564, 0.792, 0.984]
