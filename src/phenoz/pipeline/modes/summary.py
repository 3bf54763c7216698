"""The modes and the priors on shifts and stretches, for ``summary.json``."""

from dataclasses import asdict
from typing import Any

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.config.stages import ModesConfig
from phenoz.modes import Compression, Discarded, ShiftStretch
from phenoz.nz import Ensemble, midpoints
from phenoz.pipeline.modes.stage import ModesResult
from phenoz.results.summary import Check

MIN_HELD = 0.5


def add_modes(
    summary: dict[str, Any],
    result: ModesResult,
    settings: ModesConfig | None,
    ensemble: Ensemble,
    prior: ShiftStretch,
) -> None:
    """Add to a run's summary. `prior` moves the n(z) that the run writes."""
    columns = {"shift": prior.mean[0], "stretch": prior.mean[1], "covariance": prior.covariance}
    columns |= {"shift_err": prior.std[0], "stretch_err": prior.std[1]}
    summary["shift_stretch"] = {key: values.tolist() for key, values in columns.items()}

    found = result.compression
    if found is None or settings is None:
        summary["modes"] = {"skipped": result.description}
        if settings is not None:
            message = f"There are no modes: {result.description}."
            summary["checks"].append(asdict(Check("modes", False, message)))
        return
    for entry, count in zip(summary["bins"], found.modes.per_bin.tolist(), strict=True):
        entry["n_modes"] = count
    means = found.modes.decode(found.modes.amplitudes) @ midpoints(ensemble.z_edges)
    content = summary["modes"] = {
        "analysis": result.description,
        "joint": found.modes.joint,
        "criterion": "linear" if found.discarded.true is None else settings.criterion,
        "max_chi2": settings.max_chi2,
        "reached": found.reached,
        "shape_weight": found.shape_weight,
        "held_out_draws": found.held_out,
        "mean_z_err": means.std(axis=0).tolist(),
        **_discarded(found.discarded, found.count),
        "published_recipe": _discarded(found.published, found.published_count),
    }
    if "true_chi2" in content:
        summary["discarded_chi2"] = content["true_chi2"]
    check = _check(found, settings, content, is_lens=summary["sample"] == "lens")
    held = np.divide(content["mean_z_err"], ensemble.summary_err[0] + 1e-12)
    summary["checks"].append(asdict(_with_share(check, held, settings)))


def _with_share(check: Check, held: FloatArray, settings: ModesConfig) -> Check:
    """Say if the modes drop much of a mean's error. With a user's Jacobian, that may be a slip."""
    if held.min() >= MIN_HELD:
        return check
    message = f" They hold only {held.min():.0%} of the error on bin {held.argmin() + 1}'s mean z"
    if settings.jacobian:
        advice = ". Check that the Jacobian is per unit of probability in each interval."
        return Check(check.name, False, check.message + message + advice)
    advice = ", as that analysis cannot see the rest. A more precise one needs its own modes."
    return Check(check.name, check.passed, check.message + message + advice)


def _discarded(curve: Discarded, count: int) -> dict[str, Any]:
    named = {"linear_chi2": curve.linear, "true_chi2": curve.true, "chi2_err": curve.error}
    lists = {key: values.tolist() for key, values in named.items() if values is not None}
    counts = curve.counts.tolist()
    at_count = {key: values[counts.index(count)] for key, values in lists.items()}
    return {"count": count, **at_count, "curve": {"count": counts, **lists}}


def _check(
    found: Compression, settings: ModesConfig, content: dict[str, Any], *, is_lens: bool
) -> Check:
    kind = "true" if "true_chi2" in content else "linear"
    chi2, limit = content[f"{kind}_chi2"], settings.max_chi2
    kept = f"{found.count} {'joint' if found.modes.joint else 'for each bin'}"
    message = f"The modes, {kept}, discard a {kind} χ² of {chi2:.3g} in {content['analysis']}."
    if chi2 >= limit:
        chosen = settings.count or (found.reached and settings.criterion == "linear")
        cause = "Keep more modes" if chosen else "No number of modes tried does better"
        message += f" That is over {limit:g}. {cause}; the ensemble's own draws lose nothing."
    if unknown := is_lens and kind == "linear":
        message += " For lenses the true χ² can be 100 times more; modes.data measures it."
    return Check("modes", chi2 < limit and not unknown, message)
