# rail_sompz's Cardinal test files: 500 galaxies with redshifts calibrate 5,000.
output: out
wide:
  path: cardinal/deep_0.hdf5_5000.hdf5
  bands: [G, R, I, Z, Y]
  flux: FLUX_{band}
  flux_err: FLUX_ERR_{band}
deep:
  path: cardinal/deep_0.hdf5_spec_500.hdf5
  bands: [U, G, R, I, Z, Y, J, H, F]
  flux: FLUX_{band}
  flux_err: FLUX_ERR_{band}
  redshift: z
  wrong_fraction: 0          # these are the simulation's true redshifts
  area_deg2: .inf
injections:                  # an overlap sample: the deep rows themselves, in the wide bands
  path: cardinal/deep_0.hdf5_spec_500.hdf5
