# The area and density of the High Latitude Wide Area Survey's medium tier, as CosmoLike's Roman
# forecasts have them (github.com/CosmoLike). All else is LSST year 10's, but for eight bins of
# sources and Euclid's requirement on their means.
base: lsst-y10
title: Roman
area_deg2: 2415
sources:
  density: 41.3
  requirement: 0.002
  redshifts: {count: 8}
lenses:
  density: 41.3
