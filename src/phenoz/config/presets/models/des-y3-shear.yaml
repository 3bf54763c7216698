# DES Y3's cosmic shear: Campos et al. (2024), Table 5. The cuts are those of Krause et al. (2021)
# and Porredon et al. (2022). This model departs from the paper in three places:
# - The fiducial values are DES Y3's. The paper's give a sigma8 of 0.91, not the stated 0.79, and
#   an Omega_nu h^2 below its own prior.
# - The priors on m are DES Y3's. The paper gives other values under that name.
# - The DES cuts leave 166 + 61 points, where the paper counts 167 + 60.
statistics: shear
parameters:
  omega_m: 0.3
  omega_b: 0.048
  h: 0.69
  n_s: 0.97
  a_s: 2.19e-9
  m_nu: 0.0773
  ia_a1: 0.7
  ia_a2: -1.36
  ia_eta1: -1.7
  ia_eta2: -2.5
  ia_b_ta: 1
priors:
  omega_m: [0.1, 0.9]
  omega_b: [0.03, 0.07]
  h: [0.55, 0.91]
  n_s: [0.87, 1.07]
  a_s: [0.5e-9, 5e-9]
  m_nu: [0.056, 0.6]  # Omega_nu h^2 from 0.0006 to 0.00644.
  ia_a1: [-5, 5]
  ia_a2: [-5, 5]
  ia_eta1: [-5, 5]
  ia_eta2: [-5, 5]
  ia_b_ta: [0, 2]
  m_1: {mean: -0.0063, sigma: 0.0091}
  m_2: {mean: -0.0198, sigma: 0.0078}
  m_3: {mean: -0.0241, sigma: 0.0076}
  m_4: {mean: -0.0369, sigma: 0.0076}
  source_shift_1: {mean: 0, sigma: 0.018}
  source_shift_2: {mean: 0, sigma: 0.015}
  source_shift_3: {mean: 0, sigma: 0.011}
  source_shift_4: {mean: 0, sigma: 0.017}
cuts:
  xip:
    {"1,1": 2.475, "1,2": 6.217, "1,3": 6.217, "1,4": 4.938, "2,2": 6.217,
     "2,3": 6.217, "2,4": 6.217, "3,3": 6.217, "3,4": 6.217, "4,4": 4.938}
  xim:
    {"1,1": 24.75, "1,2": 62.17, "1,3": 62.17, "1,4": 49.38, "2,2": 62.17,
     "2,3": 78.27, "2,4": 78.27, "3,3": 78.27, "3,4": 78.27, "4,4": 62.17}
  # These are 6 and 8 Mpc/h. Lens bins 5 and 6 are left out.
  gammat:
    {"1,1": 25.41, "1,2": 25.41, "1,3": 25.41, "1,4": 25.41,
     "2,1": 18.26, "2,2": 18.26, "2,3": 18.26, "2,4": 18.26,
     "3,1": 13.06, "3,2": 13.06, "3,3": 13.06, "3,4": 13.06,
     "4,1": 10.87, "4,2": 10.87, "4,3": 10.87, "4,4": 10.87,
     "5,1": .inf, "5,2": .inf, "5,3": .inf, "5,4": .inf,
     "6,1": .inf, "6,2": .inf, "6,3": .inf, "6,4": .inf}
  wtheta:
    {"1,1": 33.88, "2,2": 24.35, "3,3": 17.41, "4,4": 14.49, "5,5": .inf, "6,6": .inf}
published_for:
  source: [0.336, 0.521, 0.741, 0.936]
