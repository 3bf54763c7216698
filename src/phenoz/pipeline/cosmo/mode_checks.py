"""Whether a run's modes hold what these data can see of its ensemble."""

import numpy as np

from phenoz.pipeline.cosmo.analysis import Analysis
from phenoz.pipeline.cosmo.redshifts import PLURAL
from phenoz.pipeline.outputs.checks import Check

DRAWS = 200
#: A run picks its modes for one data vector, with a limit of 0.15. Another may see more.
LIMIT = 0.5


def mode_checks(analysis: Analysis) -> list[Check]:
    """Compare the theory of the ensemble's draws with that of their modes, in these data."""
    samples = [sample for sample in analysis.samples if sample.modes is not None]
    if not samples:
        return []
    amplitudes = [name for sample in samples for name in sample.prior.priors]
    point = analysis.fiducial | dict.fromkeys(amplitudes, 0.0)
    theory = analysis.theory(point)
    whitening, checks = analysis.likelihood(theory).whitening, []
    for sample in samples:
        modes, ensemble = sample.modes, sample.run.ensemble if sample.run else None
        assert modes is not None
        assert ensemble is not None
        draws, key = ensemble.draws[:DRAWS].astype(float), f"{sample.kind}_mass"
        whole, kept = (
            theory.predict(point, **{key: mass})
            for mass in (draws, modes.decode(modes.encode(draws)))
        )
        chi2 = float(np.sum(((whole - kept) @ whitening.T) ** 2) / len(draws))
        message = (
            f"In these data, the {PLURAL[sample.kind]}' modes leave out a mean chi-square of "
            f"{chi2:.2g}; the limit is {LIMIT:g}."
        )
        advice = " Make the run's modes for these data, or keep more of them."
        checks.append(
            Check(f"{sample.kind}_modes", chi2 < LIMIT, message + advice * (chi2 >= LIMIT))
        )
    return checks
