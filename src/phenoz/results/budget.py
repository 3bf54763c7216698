"""What limits each bin of a run, and what would help, from the budget in its ``summary.json``."""

from collections.abc import Mapping, Sequence

import numpy as np

from phenoz.arrays import FloatArray, ratio
from phenoz.results.summary import Summary

CROSS_TERM = "cross_term"

#: For each source of error: what it is, and what would shrink it.
SOURCES = {
    "shot_noise": (
        "Only so many galaxies calibrate the bin, so their redshifts are a noisy sample of it.",
        "More redshifts would help, and the command phenoz targets says which to take.",
    ),
    "sample_variance": (
        "A small field holds clusters and voids, so its redshifts are not typical of the sky.",
        "Redshifts from other fields would help more than further ones in the same fields. "
        "Clustering redshifts also lower this error.",
    ),
    "zero_points": (
        "The deep fields' photometry may be offset from one field to the next.",
        "Redshifts in every field would help. If your zero points are better known than the run "
        "assumes, set uncertainty.zero_points.",
    ),
    "colour_offsets": (
        "The survey's colours may be offset from those of the galaxies that calibrate it.",
        "It would help to measure both in the same way, on the same zero points.",
    ),
    "redshift_bias": (
        "The photometric redshifts that calibrate the survey may be biased.",
        "Spectra of faint galaxies would help, by testing those redshifts or replacing them.",
    ),
    "wrong_redshifts": (
        "Some redshifts are wrong, and their share is known only roughly.",
        "A stricter cut on quality would help, as would a known wrong_fraction.",
    ),
    "failed_redshifts": (
        "Galaxies whose redshifts failed may lie further away than those that succeeded.",
        "Near-infrared spectra or many-band photo-z of such galaxies would help.",
    ),
    "injections": (
        "Each deep galaxy was injected into the survey only a few times.",
        "More injections of the same galaxies would help.",
    ),
    "uncalibrated": (
        "Some of the survey's galaxies resemble none that has a redshift.",
        "Redshifts of such galaxies would help. You can also leave them out, by a brighter cut or "
        "with gold: true.",
    ),
    "reweighting": (
        "The galaxies with redshifts are unlike the survey's, and weights mend that only in part.",
        "Redshifts of a fairer sample would help, as would a cut to the galaxies that they cover.",
    ),
    "deep_map": (
        "The result changes when the deep map is trained again with another seed.",
        "More redshifts in each cell of that map would help.",
    ),
    "wide_sample": (
        "The bin holds few galaxies, so their n(z) differs by chance from what their colours say.",
        "A larger sample or fewer bins would help.",
    ),
    "blending": (
        "The image simulations measure the correction for blending only so well.",
        "Larger simulations would help.",
    ),
}


def source_name(source: str) -> str:
    """Return a source of error as it is shown."""
    return source.replace("_", " ")


def total_error(errors: Mapping[str, Sequence[float]]) -> FloatArray:
    """Return each bin's total, from a budget's `errors`, which are signed roots of variances."""
    roots = np.array([*errors.values()])
    return np.sqrt(np.sum(roots * np.abs(roots), axis=0).clip(min=0))


def variance_shares(errors: Mapping[str, Sequence[float]]) -> dict[str, FloatArray]:
    """Return each source's share of each bin's variance. A negative term counts as none."""
    variance = np.array([*errors.values()]).clip(min=0) ** 2
    return dict(zip(errors, ratio(variance, variance.sum(axis=0)), strict=True))


def largest_sources(summary: Summary) -> list[str]:
    """Return the largest source of error on each bin's mean, before any clustering."""
    errors = summary["uncertainty"]["budget"]["mean_z"]
    names = [name for name in errors if name != CROSS_TERM]
    return [names[index] for index in np.argmax([errors[name] for name in names], axis=0)]


def relative_errors(summary: Summary) -> FloatArray:
    """Return the error on each bin's mean over 1 + z, which is what surveys set limits on."""
    return np.array([each["mean_z_err"] / (1 + each["mean_z"]) for each in summary["bins"]])


def requirements(summary: Summary) -> dict[str, float]:
    """Return the largest of the `relative_errors` that each survey allows."""
    scale = 1 + summary["bins"][0]["mean_z"]
    allowed = summary["uncertainty"]["requirements"]
    return {survey: round(by_bin[0] / scale, 9) for survey, by_bin in allowed.items()}
