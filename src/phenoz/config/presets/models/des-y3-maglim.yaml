# DES Y3's 3x2pt with MagLim lenses (Porredon et al. 2022, arXiv:2105.13546). Lens bins 5 and 6 are
# left out. The widths of the lenses' shift and stretch priors are unverified against that paper's
# table. Their means and the other priors agree with the CosmoSIS standard library's DES Y3 files.
base: des-y3-shear
statistics: 3x2pt
parameters:
  bias_1: 1.5
  bias_2: 1.8
  bias_3: 1.8
  bias_4: 1.9
  bias_5: 2.3
  bias_6: 2.3
  magnification_1: 0.42
  magnification_2: 0.3
  magnification_3: 1.76
  magnification_4: 1.94
  magnification_5: 1.56
  magnification_6: 2.96
priors:
  bias: [0.8, 3]
  lens_shift_1: {mean: -0.009, sigma: 0.007}
  lens_shift_2: {mean: -0.035, sigma: 0.011}
  lens_shift_3: {mean: -0.005, sigma: 0.006}
  lens_shift_4: {mean: -0.007, sigma: 0.006}
  lens_shift_5: {mean: 0.002, sigma: 0.007}
  lens_shift_6: {mean: 0.002, sigma: 0.008}
  lens_stretch_1: {mean: 0.975, sigma: 0.062}
  lens_stretch_2: {mean: 1.306, sigma: 0.093}
  lens_stretch_3: {mean: 0.87, sigma: 0.054}
  lens_stretch_4: {mean: 0.918, sigma: 0.051}
  lens_stretch_5: {mean: 1.08, sigma: 0.067}
  lens_stretch_6: {mean: 0.845, sigma: 0.073}
published_for:
  source: [0.336, 0.521, 0.741, 0.936]
  lens: [0.3007, 0.4569, 0.6206, 0.7689, 0.8853, 0.9670]
