"""The best fit, and the Gaussian that the curvature there implies."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import least_squares

from phenoz.arrays import FloatArray
from phenoz.cosmology.inference.likelihood import Likelihood, Predict, derivatives
from phenoz.cosmology.inference.priors import Prior

#: A flat prior pulls this feebly toward its middle, which settles directions that data leave free.
FLAT_PULL = 0.05


def best_fit(
    misfit: Predict, start: Mapping[str, float], priors: Mapping[str, Prior]
) -> dict[str, float]:
    """Return all of `start`, with the parameters of `priors` moved to the nearest peak.

    `misfit` gives residuals of unit variance.
    """
    centre, std, low, high = np.array([(p.centre, p.std, p.low, p.high) for p in priors.values()]).T
    pull = np.array([FLAT_PULL if p.sigma is None else p.std / p.sigma for p in priors.values()])

    def point(scores: FloatArray) -> dict[str, float]:
        values = np.clip(centre + std * scores, low, high)
        return {**start, **dict(zip(priors, values.tolist(), strict=True))}

    def residuals(scores: FloatArray) -> FloatArray:
        return np.append(misfit(point(scores))[0], pull * scores)

    def slopes(scores: FloatArray) -> FloatArray:
        return np.vstack([derivatives(misfit, point(scores), priors) * std, np.diag(pull)])

    limits = (low - centre) / std, (high - centre) / std
    first = np.clip((np.array([start[name] for name in priors]) - centre) / std, *limits)
    return point(least_squares(residuals, first, slopes, limits, ftol=1e-5, max_nfev=100).x)


def fisher_covariance(
    likelihood: Likelihood, at: Mapping[str, float], priors: Mapping[str, Prior]
) -> FloatArray:
    """Return the parameters' covariance, with each prior as a Gaussian of its own variance."""
    std = np.array([prior.std for prior in priors.values()])
    slopes = derivatives(likelihood.residuals, at, priors) * std
    return np.linalg.inv(slopes.T @ slopes + np.eye(len(std))) * np.outer(std, std)
