# DES Y6's 3x2pt: Giannini et al. (2025), Table 2.
# The cuts and the joint prior are those released in the CosmoSIS standard library (examples/desy6
# and likelihood/des-y6). DES leaves out lens bin 2; like Giannini et al., this model keeps it.
# DES chose these cuts for `nonlinear: hmcode` with log_t_agn at 7.7.
# Where the paper is inconsistent or silent, this model chooses as follows:
# - m_nu is 0.077 eV, and varies as in Table 2. The paper lists 0.77, outside its prior, and its text
#   fixes 0.06.
# - The prior on the first magnification has its fiducial mean, 0.43. The paper lists 1.58.
# - b_TA is fixed, as in Table 2. The text varies it.
# - The joint prior is DES's released one, on m and the source shifts, since the paper does not list
#   its own on m and the modes. A run's n(z) or `joint_prior` replaces its part of that prior, and a
#   run that is corrected for blending replaces the whole.
# - A mode's prior is learnt from the draws, as in the text. Table 2 has a unit normal.
statistics: 3x2pt
parameters:
  omega_m: 0.31
  omega_b: 0.051
  h: 0.69
  n_s: 0.965
  a_s: 1.831e-9
  m_nu: 0.077
  ia_z0: 0.3
  ia_a1: 0.13
  ia_a2: -0.2
  ia_eta1: 2
  ia_eta2: 2
  ia_b_ta: 1
  bias_1: 1.54
  bias_2: 1.81
  bias_3: 1.85
  bias_4: 1.76
  bias_5: 1.93
  bias_6: 1.9
  magnification_1: 0.43
  magnification_2: 0.3
  magnification_3: 1.75
  magnification_4: 1.94
  magnification_5: 1.56
  magnification_6: 2.96
priors:
  omega_m: [0.1, 0.6]
  omega_b: [0.03, 0.07]
  h: [0.58, 0.8]
  n_s: [0.93, 1.0]
  a_s: [0.5e-9, 5e-9]
  m_nu: [0.06, 0.6]
  ia_a1: [-1, 3]
  ia_a2: [-3, 3]
  ia_eta1: {mean: 0, sigma: 3, limits: [-5, 5]}
  ia_eta2: {mean: 0, sigma: 3, limits: [-5, 5]}
  bias: [0.8, 3]
  magnification_1: {mean: 0.43, sigma: 0.51}
  magnification_2: {mean: 0.3, sigma: 0.48}
  magnification_3: {mean: 1.75, sigma: 0.39}
  magnification_4: {mean: 1.94, sigma: 0.35}
  magnification_5: {mean: 1.56, sigma: 0.71}
  magnification_6: {mean: 2.96, sigma: 0.95}
  # Their Table 1, SOMPZ+WZ: the errors on the means, and those on the widths over the widths.
  lens_shift_1: {mean: 0, sigma: 0.0063}
  lens_shift_2: {mean: 0, sigma: 0.0077}
  lens_shift_3: {mean: 0, sigma: 0.0073}
  lens_shift_4: {mean: 0, sigma: 0.0065}
  lens_shift_5: {mean: 0, sigma: 0.0062}
  lens_shift_6: {mean: 0, sigma: 0.0131}
  lens_stretch_1: {mean: 1, sigma: 0.03405}
  lens_stretch_2: {mean: 1, sigma: 0.04367}
  lens_stretch_3: {mean: 1, sigma: 0.03471}
  lens_stretch_4: {mean: 1, sigma: 0.03035}
  lens_stretch_5: {mean: 1, sigma: 0.04636}
  lens_stretch_6: {mean: 1, sigma: 0.09899}
joint_prior:
  names: [m_1, m_2, m_3, m_4, source_shift_1, source_shift_2, source_shift_3, source_shift_4]
  mean: [-0.003398, 0.006455, 0.015939, 0.001698, 0, 0, 0, 0]
  covariance:
    - [3.3459e-5, -1.2151e-5, 1.0185e-6, -1.8690e-5, -4.4570e-6, -4.5316e-6, -6.3225e-6, -9.1723e-6]
    - [-1.2151e-5, 4.3876e-5, -9.9975e-6, 2.1138e-5, 1.2912e-5, 1.3836e-5, 3.8337e-6, 1.0032e-5]
    - [1.0185e-6, -9.9975e-6, 3.5261e-5, -1.6575e-5, -1.1915e-5, -5.4026e-6, 5.2223e-6, -2.0523e-6]
    - [-1.8690e-5, 2.1138e-5, -1.6575e-5, 1.4885e-4, 4.4718e-5, 1.7964e-5, 1.3938e-5, 5.0796e-5]
    - [-4.4570e-6, 1.2912e-5, -1.1915e-5, 4.4718e-5, 6.6665e-5, 3.8558e-6, 9.9841e-6, 1.7487e-5]
    - [-4.5316e-6, 1.3836e-5, -5.4026e-6, 1.7964e-5, 3.8558e-6, 3.5683e-5, -7.5108e-8, 8.4573e-6]
    - [-6.3225e-6, 3.8337e-6, 5.2223e-6, 1.3938e-5, 9.9841e-6, -7.5108e-8, 2.7728e-5, 3.8150e-6]
    - [-9.1723e-6, 1.0032e-5, -2.0523e-6, 5.0796e-5, 1.7487e-5, 8.4573e-6, 3.8150e-6, 9.3050e-5]
cuts:
  xip:
    {"1,1": [2.9697, 250], "1,2": [2.9697, 250], "1,3": [2.9697, 250], "1,4": [2.9697, 250],
     "2,2": [2.9697, 250], "2,3": [3.7386, 250], "2,4": [3.7386, 250], "3,3": [3.7386, 250],
     "3,4": [5.9253, 250], "4,4": [3.7386, 250]}
  xim:
    {"1,1": [2.9697, 250], "1,2": [14.8837, 250], "1,3": [23.589, 250], "1,4": [18.7374, 250],
     "2,2": [14.8837, 250], "2,3": [37.3861, 250], "2,4": [37.3861, 250], "3,3": [47.0663, 250],
     "3,4": [74.595, 250], "4,4": [47.0663, 250]}
  gammat:
    {"1,1": [24.268, 250], "1,2": [24.268, 250], "1,3": [24.268, 250], "1,4": [24.268, 250],
     "2,1": [17.6, 250], "2,2": [17.6, 250], "2,3": [17.6, 250], "2,4": [17.6, 250],
     "3,1": [12.99, 250], "3,2": [12.99, 250], "3,3": [12.99, 250], "3,4": [12.99, 250],
     "4,1": [10.858, 250], "4,2": [10.858, 250], "4,3": [10.858, 250], "4,4": [10.858, 250],
     "5,1": [9.677, 250], "5,2": [9.677, 250], "5,3": [9.677, 250], "5,4": [9.677, 250],
     "6,1": [8.7, 250], "6,2": [8.7, 250], "6,3": [8.7, 250], "6,4": [8.7, 250]}
  wtheta:
    {"1,1": [36.402, 250], "2,2": [26.596, 250], "3,3": [19.485, 250],
     "4,4": [16.287, 250], "5,5": [14.515, 250], "6,6": [13.322, 250]}
published_for: {}
