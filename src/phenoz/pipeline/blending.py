"""A run's correction for blending: its checks, its term of the budget, and its summary."""

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.modes import Modes, ShiftStretch, covariance_with_m
from phenoz.nz import ONE_SIGMA_QUANTILES, Ensemble, RedshiftDistribution, quantile, summaries
from phenoz.results.summary import BlendingSummary, Check
from phenoz.uncertainty.blending import Blended

MIN_P_VALUE = 0.001


def blending_checks(blended: Blended, simulated: RedshiftDistribution) -> list[Check]:
    """Return whether the model fits the image simulations, and whether their bins are the run's."""
    fits = blended.p_value >= MIN_P_VALUE
    fit_message = (
        f"The model of blending {'fits' if fits else 'does not fit'} the image simulations: "
        f"χ² = {blended.chi2:.1f} for {blended.points} points (p = {blended.p_value:.2g})."
    ) + " Check their covariance, and that their n(z) is weighted as the shapes are." * (not fits)
    median = quantile(blended.nz.z_edges, blended.nz.mass, 0.5)
    low, high = (quantile(simulated.z_edges, simulated.mass, at) for at in ONE_SIGMA_QUANTILES)
    outside = np.maximum(low - median, median - high)
    worst, alike = outside.argmax(), bool(outside.max() <= 0)
    bins_message = (
        "Each bin's median redshift is within the central 68% of its simulated bin."
        if alike
        else f"Bin {worst + 1} has a median redshift of {median[worst]:.2f}, and the central 68% "
        f"of its simulated bin is {low[worst]:.2f} to {high[worst]:.2f}. Image simulations "
        "calibrate only their own survey and bins."
    )
    return [Check("blending_fit", fits, fit_message), Check("blending_bins", alike, bins_message)]


def budget_with_blending(
    budget: dict[str, FloatArray], before: Ensemble, blended: Blended
) -> dict[str, FloatArray]:
    """Add what the correction did to the variances of the ensemble `before` it to the `budget`."""
    terms = dict(budget)
    added = blended.ensemble.summary_err**2 - before.summary_err**2
    cross_term = terms.pop("cross_term") + added - blended.variance
    return terms | {"blending": blended.variance, "cross_term": cross_term}


def summarise_blending(
    blended: Blended, shift_stretch: ShiftStretch, modes: Modes | None
) -> BlendingSummary:
    """Return the fit, and the joint priors of m with the `shift_stretch` and with any `modes`."""
    ensemble, m = blended.ensemble, blended.ensemble.m
    assert m is not None
    moves = summaries(ensemble.z_edges, ensemble.draws)
    summary: BlendingSummary = {
        "points": blended.points,
        "chi2_before": blended.chi2_before,
        "chi2": blended.chi2,
        "mean_z_shift": blended.shift.tolist(),
        "m": m.mean(axis=0).tolist(),
        "m_err": m.std(axis=0, ddof=1).tolist(),
        "shift_stretch_covariance": covariance_with_m(shift_stretch.covariance, moves, m).tolist(),
    }
    if modes is not None:
        summary["modes_covariance"] = np.cov(np.hstack([modes.amplitudes, m]).T).tolist()
    return summary
