"""The report's section on the correction for blending."""

import numpy as np

from phenoz.arrays import FloatArray, ratio
from phenoz.report.page import PageTable, Section
from phenoz.results.summary import Summary


def blending_section(summary: Summary) -> Section | None:
    """Show what the correction did, and the joint prior on m and the parameters of n(z)."""
    if not (content := summary.get("blending")):
        return None
    numbers = range(1, len(content["m"]) + 1)
    errors = summary["uncertainty"]["budget"]["mean_z"]["blending"]
    columns = zip(
        numbers, content["m"], content["m_err"], content["mean_z_shift"], errors, strict=True
    )
    rows = [
        [str(number), f"{m:+.4f} ± {m_err:.4f}", f"{shift:+.4f} ± {shift_err:.4f}"]
        for number, m, m_err, shift, shift_err in columns
    ]
    names = [f"{kind} {number}" for kind in ("m", "shift", "stretch") for number in numbers]
    with_shifts = _correlation_with_m(content["shift_stretch_covariance"], len(numbers))
    correlations = dict(zip(names, np.roll(with_shifts, len(numbers), axis=0), strict=True))
    if "modes_covariance" in content:
        with_modes = _correlation_with_m(content["modes_covariance"], len(numbers))[: -len(numbers)]
        correlations |= {f"mode {number}": row for number, row in enumerate(with_modes, start=1)}
    return Section(
        "Blending",
        [
            "Blended galaxies respond to the shear at their neighbours' redshifts too. So each "
            "n(z) of this run is corrected, to be the bin's response to shear at each redshift. "
            f"The correction takes the χ² of the image simulations' {content['points']} "
            f"measurements from {content['chi2_before']:.0f} to {content['chi2']:.0f}.",
            PageTable(
                "Use this prior on the shear bias m in place of any other.",
                ["bin", "m", "change in mean z"],
                rows,
            ),
            PageTable(
                "The correlations in the joint prior. summary.json has its covariance.",
                ["", *names[: len(numbers)]],
                [[name, *(f"{each:+.2f}" for each in row)] for name, row in correlations.items()],
            ),
        ],
        folded="The correction for overlapping galaxies, and the prior on the shear bias.",
    )


def _correlation_with_m(covariance: list[list[float]], bins: int) -> FloatArray:
    """Return each parameter's correlation with the last `bins` of them."""
    sigma = np.sqrt(np.diag(covariance))
    return ratio(np.array(covariance), np.outer(sigma, sigma))[:, -bins:]
