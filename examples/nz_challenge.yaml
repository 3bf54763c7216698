# One case of LSST DESC's n(z) data challenge. Put this file beside its folder public/, and then:
#   phenoz run nz_challenge.yaml
#   phenoz export out --challenge entry/nz_challenge_taskset_2_cardinal_1yr --first-id 4000000
output: out
wide:
  path: public/nz_challenge_taskset_2_cardinal_1yr_wfd.hdf5
  bands: [u, g, r, i, z, y, Y, J, H]
  mag: [mag_u_lsst, mag_g_lsst, mag_r_lsst, mag_i_lsst, mag_z_lsst, mag_y_lsst,
        mag_Y_roman, mag_J_roman, mag_H_roman]
  mag_err: [mag_u_lsst_err, mag_g_lsst_err, mag_r_lsst_err, mag_i_lsst_err, mag_z_lsst_err,
            mag_y_lsst_err, mag_Y_roman_err, mag_J_roman_err, mag_H_roman_err]
  nan_means: undetected
spectra:                     # the deep fields have the wide sample's bands and columns
  path: public/nz_challenge_taskset_2_cardinal_1yr_ddf_0?.hdf5
  position: [ra, dec]        # from which each catalogue's area is measured
  redshift:                  # best first
    - {name: spectra, redshift: redshift, kind: spectroscopic}
    - {name: many-band, redshift: redshift_manyband, kind: photometric}
tomography:
  by: galaxy
  edges: [0, 0.42, 0.64, 0.87, 1.2, 2.5]     # task 1: [0, 0.32, 0.47, 0.61, 0.78, 2.5]
modes: false
