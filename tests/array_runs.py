"""The toy survey, calibrated through the functions on arrays."""

import numpy as np
from surveys import DEEP_BANDS, WIDE_BANDS

from phenoz import calibration as cal
from phenoz.mock import photometry

OPTIONS = cal.DeepMapOptions(shape=(10, 10))


def calibrated_pair(survey, *, field=None, options=OPTIONS, bins=2):
    fluxes = photometry(survey.deep, DEEP_BANDS)
    deep = cal.DeepGalaxies.from_arrays(*fluxes, survey.deep["z"], field=field, bands=DEEP_BANDS)
    wide_map = cal.train_wide_map(*photometry(survey.wide, WIDE_BANDS), (9, 11))
    galaxy = survey.injections["deep_id"] // 7
    cell = wide_map.assign(*photometry(survey.injections, WIDE_BANDS))
    injections = cal.Injections(galaxy, cell, 1 / np.bincount(galaxy)[galaxy])
    pair = cal.pair_maps(deep, cal.train_deep_map(deep, options=options), injections, wide_map)
    wide = wide_map.count(*photometry(survey.wide, WIDE_BANDS))
    return cal.calibrate_pair(pair, wide, cal.EqualCounts(bins, wide.count))
