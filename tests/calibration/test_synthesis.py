import numpy as np
from numpy.testing import assert_allclose

from phenoz.calibration.synthesis import synthesize


def observe(rng, count, noise):
    flux = rng.lognormal(2.5, 1, (count, 1)) * rng.lognormal(0, 0.2, (count, 3))
    return flux, flux + noise * rng.standard_normal(flux.shape), np.full(flux.shape, noise)


def test_injections_get_the_wide_noise_and_an_undeclared_selection():
    rng = np.random.default_rng(3)
    deep_true, *deep = observe(rng, 40_000, 0.3)
    wide_true, wide_flux, wide_err = observe(rng, 60_000, 3.0)
    kept = wide_flux[:, 1] > 15
    wide = (wide_flux[kept], wide_err[kept])
    made = synthesize(deep, wide, np.ones(kept.sum()), repeats=3, rng=rng)

    assert made.flux[:, 1].min() > 15
    assert_allclose(made.flux_err, 3.0)
    bright = deep_true[made.galaxy, 1] > 30
    assert_allclose(np.std((made.flux - deep_true[made.galaxy])[bright]), 3.0, rtol=0.02)
    # The share that noise alone lifts over the cut.
    lifted = np.average(deep_true[made.galaxy, 1] < 15, weights=made.weight)
    assert_allclose(lifted, np.mean(wide_true[kept, 1] < 15), atol=0.006)
