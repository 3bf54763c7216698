"""What an analysis can tell without a chain: its Fisher posterior, and the cost of a wrong n(z)."""

from collections.abc import Mapping

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.cosmology.inference.analysis import Analysis
from phenoz.cosmology.inference.fitting import derivatives, fisher_covariance
from phenoz.cosmology.inference.nz_treatment import Kind
from phenoz.cosmology.inference.space import DERIVED, Posterior
from phenoz.cosmology.theory.parameters import Parameters, batch_size
from phenoz.parallel import Progress, no_progress

SAMPLES = 10_000


def fisher_forecast(
    analysis: Analysis, *, seed: int = 1, progress: Progress = no_progress
) -> Posterior:
    """Return the Gaussian posterior of noiseless data, from the Fisher matrix.

    Parameters
    ----------
    analysis
        One built with ``task="forecast"``. Its data need a covariance, and their values cancel.
    seed
        Fixes the samples, and changes neither their mean nor their covariance.
    progress
        Told when the derivatives begin and end.

    Returns
    -------
    Posterior
        10,000 samples of equal weight, of every parameter that varies and of S8, Omega_m, sigma8
        and A_s. They have exactly the fiducial mean and the Fisher matrix's covariance.
    """
    fiducial, priors = analysis.fiducial, analysis.priors

    def derived(parameters: Parameters) -> FloatArray:
        values = {**parameters, **analysis.spectra.amplitudes(parameters)}
        return np.transpose([np.broadcast_to(values[n], batch_size(values)) for n in DERIVED])

    progress("Differentiating the theory", 0, 1)
    covariance = fisher_covariance(analysis.likelihood(analysis.theory(fiducial)), fiducial, priors)
    slopes = derivatives(derived, fiducial, priors)
    progress("Differentiating the theory", 1, 1)

    scores = np.random.default_rng(seed).standard_normal((SAMPLES, len(priors)))
    scores = np.linalg.qr(scores - scores.mean(axis=0))[0] * np.sqrt(SAMPLES)
    steps = scores @ np.linalg.cholesky(covariance).T
    samples = dict(zip(DERIVED, (derived(fiducial) + steps @ slopes.T).T, strict=True))
    samples |= {name: fiducial[name] + step for name, step in zip(priors, steps.T, strict=True)}
    samples |= analysis.copula.values(samples)
    return Posterior(samples, np.ones(SAMPLES), -np.sum(scores**2, axis=1) / 2)


def redshift_chi2(
    analysis: Analysis, pairs: Mapping[Kind, tuple[FloatArray, FloatArray]]
) -> dict[Kind, float]:
    """Return how well the kept points can tell some n(z) from approximations to them.

    The theory is at the fiducial point, with the amplitudes of any modes at zero.

    Parameters
    ----------
    analysis
        Its data need a covariance.
    pairs
        For "source", "lens" or both: the n(z), and their approximations. Each has shape
        (draws, bins, n_z), and is probability in each interval of the analysis's n(z).

    Returns
    -------
    dict
        For each sample, the chi-square between the two predictions, averaged over the draws.
    """
    amplitudes = [name for each in analysis.treatments if each.basis for name in each.basis.names]
    point = analysis.fiducial | dict.fromkeys(amplitudes, 0.0)
    theory = analysis.theory(point)
    whitening, chi2 = analysis.likelihood(theory).whitening, {}
    for kind, masses in pairs.items():
        exact, approximate = (theory.predict(point, **{f"{kind}_mass": mass}) for mass in masses)
        chi2[kind] = float(np.sum(((exact - approximate) @ whitening.T) ** 2) / len(exact))
    return chi2
