# RAIL's cosmoDC2 training file, in magnitudes. Half of its rows calibrate the other half.
output: out
wide:
  path: dc2/test_dc2_training_9816.hdf5
  group: photometry
  bands: [g, r, i, z]
  mag: mag_{band}_lsst
  mag_err: mag_err_{band}_lsst
  select: id % 4 == 0
deep:
  path: dc2/test_dc2_training_9816.hdf5
  group: photometry
  bands: [u, g, r, i, z, y]
  mag: mag_{band}_lsst
  mag_err: mag_err_{band}_lsst
  select: id % 4 != 0
  redshift: redshift
  area_deg2: .inf
injections:                  # an overlap sample: the deep rows themselves, in the wide bands
  path: dc2/test_dc2_training_9816.hdf5
  select: id % 4 != 0
