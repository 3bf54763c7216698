"""``phenoz cosmo``: from two-point data and n(z) to cosmology."""
