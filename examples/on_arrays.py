"""The steps of a run as functions on arrays, for looking inside the method or changing it.

Fluxes and their errors have shape (galaxies, bands), with NaN where a band was not observed. The
wide sample and the injections must share their bands, units and selection. Unlike a run, these
functions do not compare the catalogues and give no verdict, and they refuse an unusable row where a
run drops it. A slow one takes a thread pool's ``map=``, which changes no result.

To begin from a configuration instead, `phenoz.calibrated_pairs` returns a run's own pairs of maps.
"""

from dataclasses import replace

import numpy as np

from phenoz import calibration as cal
from phenoz.catalog import find_ids
from phenoz.cosmology.sensitivity import survey_sensitivity
from phenoz.mock import PRESETS, Effects, Universe, photometry
from phenoz.modes import compress_ensemble
from phenoz.uncertainty import draw_ensemble, error_model

# A small mock survey, whose catalogues are dictionaries of columns.
preset = replace(PRESETS["des-y3-source"], galaxies=30_000, deep_galaxies=10_000)
mock = Universe(replace(preset, wide_clustering=False), seed=1, effects=Effects.ideal())
wide, deep, injections = mock.wide, mock.deep, mock.injections

# The maps. For direct calibration, join the spectra and a fair sample of wide galaxies in one
# DeepGalaxies, mark the wide ones with `appended`, and make each galaxy its own injection.
flux, flux_err = photometry(wide, "griz")
detected = {name: column[injections["detected"]] for name, column in injections.items()}
galaxy = find_ids(detected["deep_id"], deep["id"])  # Each injection's row in `deep`.
times = np.full(len(galaxy), preset.injections)  # Undetected injections count too.

wide_map = cal.train_wide_map(flux, flux_err, cal.wide_map_shape(len(flux), len(galaxy)))
cell = wide_map.assign(*photometry(detected, "griz"))
injected = cal.Injections(galaxy, cell, weight=1 / times, times=times)

bands = list("ugrizJHK")
deep_galaxies = cal.DeepGalaxies.from_arrays(*photometry(deep, bands), deep["z_true"], bands=bands)
deep_map = cal.train_deep_map(deep_galaxies)

# The calibration. For lenses, make a pair of maps for each bin, from deep_galaxies.take(mask) and
# assessment.take(mask), with label= its number and cal.OneBin() as the rule.
# phenoz.diagnostics.diagnose(pair, area_deg2=...) gives the figures behind a run's checks.
assessment = cal.assess_redshifts(deep_galaxies, zero_point=30)  # Wrong and failed redshifts.
maps = cal.pair_maps(deep_galaxies, deep_map, injected, wide_map, assessment)
counts = wide_map.count(flux, flux_err)
pair = cal.calibrate_pair(maps, counts, cal.EqualCounts(3, counts.count))
print("Uncalibrated fractions:", pair.calibration.uncalibrated_fraction)

# The errors. A run also passes colour_offsets=measure_offsets(...), from the wide sample's fluxes.
# With cross-correlations, phenoz.clustering.combine(nz, errors, [measurement], CombineOptions())
# then returns the posterior ensemble.
model = error_model([pair], area_deg2=np.inf)
errors = draw_ensemble(model, 2000, for_clustering=True)
nz = model.estimate  # Smoothed, as a run's is. pair.nz is the histogram, with the same means.
print("Mean redshifts:", nz.mean, "+-", errors.ensemble.summary_err[0])
for source, variance in errors.budget.items():
    print(f"  {source}:", np.sqrt(abs(variance[0])))

# The modes, for cosmic shear with DES Y6's area and density.
shear = survey_sensitivity(pair.nz, is_lens=False)
modes = compress_ensemble(errors.ensemble, shear.jacobian, joint=True, predict=shear.predict).modes
print("Modes:", len(modes.bin))
