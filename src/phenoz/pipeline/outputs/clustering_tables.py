"""What clustering did to the ensemble, for ``summary.json`` and its checks."""

from dataclasses import asdict
from typing import Any

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.nz import Ensemble
from phenoz.pipeline.clustering.stage import Clustered
from phenoz.pipeline.products import Products
from phenoz.results.summary import Check

MIN_P_VALUE, MAX_TENSION, MIN_BIAS = 0.001, 3.5, 0.4
#: Where clustering says little, a mean's expected move is taken as this share of its error.
MIN_MOVE = 0.4


def clustering_summary(products: Products, before: Ensemble, found: Clustered) -> dict[str, Any]:
    """Return the fits, and each bin as the photometry alone gives it."""
    assert products.config.clustering is not None
    columns = {
        "mean_z": products.nz.mean,
        "mean_z_err": before.summary_err[0],
        "sigma68": products.nz.sigma68,
        "sigma68_err": before.summary_err[1],
    }
    return {
        "method": products.config.clustering.method,
        "likelihood_calls": found.calls,
        "fits": list(map(asdict, found.fits)),
        "bias": found.bias[0].tolist(),
        "bias_err": found.bias[1].tolist(),
        "tension": _tension(before, found.ensemble).tolist(),
        "photometric": {key: values.tolist() for key, values in columns.items()},
    }


def clustering_checks(before: Ensemble, found: Clustered) -> list[Check]:
    """Return whether the model fits the cross-correlations, and whether photometry agrees."""
    fit = min(found.fits, key=lambda fit: fit.p_value)
    whose = f"bin {fit.bins[0]}, the worst" if len(found.fits) > 1 else "all bins"
    figures = f"χ² = {fit.chi2:.1f} for the {fit.points} points of {whose} (p = {fit.p_value:.2g})"
    fits = fit.p_value >= MIN_P_VALUE
    fit_message = (
        f"The model fits the cross-correlations: {figures}."
        if fits
        else f"The model does not fit the cross-correlations: {figures}. The n(z) after "
        "clustering, and its errors, cannot be trusted. Check the scales and the covariance, or "
        "allow more in clustering.systematics."
    )
    tension = np.abs(_tension(before, found.ensemble))
    moved = f"Clustering moves the mean of bin {tension.argmax() + 1} by {tension.max():.1f} times"
    agree = bool(tension.max() <= MAX_TENSION)
    tension_message = f"{moved} the amount that the errors expect" + (
        ", and no bin by more."
        if agree
        else ". Photometry and clustering disagree, so one of them has a fault that the errors "
        "do not hold."
    )
    return [
        Check("clustering_fit", fits, fit_message),
        Check("clustering_tension", agree, tension_message),
        *_bias_check(*found.bias),
    ]


def _bias_check(bias: FloatArray, error: FloatArray) -> list[Check]:
    worst = int(np.argmin(bias + 3 * error))
    if bias[worst] + 3 * error[worst] >= MIN_BIAS:
        return []
    message = (
        f"The cross-correlations give bin {worst + 1} a bias of {bias[worst]:.2f} ± "
        f"{error[worst]:.2f}, which no galaxies have. Check the positions, the order of the bins "
        "and the sign of w: the n(z) after clustering cannot be trusted."
    )
    return [Check("clustering_bias", False, message)]


def _tension(before: Ensemble, after: Ensemble) -> FloatArray:
    """A posterior mean differs from the prior's with the variance that the data took away."""
    prior, posterior = before.summary_err[0] ** 2, after.summary_err[0] ** 2
    expected = np.sqrt(np.maximum(prior - posterior, MIN_MOVE**2 * prior)) + 1e-9
    return (after.summary_mean[0] - before.summary_mean[0]) / expected
