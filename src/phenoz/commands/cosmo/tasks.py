"""The tasks of ``phenoz cosmo``. Each gives what the outputs are written from."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import stats

from phenoz.arrays import FloatArray
from phenoz.commands.cosmo.analysis import Analysis, digest
from phenoz.commands.cosmo.chain import ChainResult, run_chain
from phenoz.commands.cosmo.data import PLURAL
from phenoz.commands.cosmo.measure import measure
from phenoz.config.cosmo import CosmoConfig, MeasureConfig
from phenoz.cosmology.inference.likelihood import derivatives, fisher_covariance
from phenoz.cosmology.inference.space import DERIVED, Posterior
from phenoz.cosmology.theory.parameters import Parameters, batch_size
from phenoz.cosmology.twopoint import Layout, Survey, TwoPoint
from phenoz.errors import InputError
from phenoz.export.twopoint import read_nz_file, read_twopoint
from phenoz.parallel import Progress
from phenoz.results.summary import Check
from phenoz.runtime.store import Store
from phenoz.simd.devices import core_count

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


FORECAST_SAMPLES = 10_000
MIN_EFFICIENCY = 0.3
MIN_FIT_PROBABILITY = 0.001


@dataclass(frozen=True, eq=False)
class Outcome:
    """A task's analysis, the parameters at which to show the theory, and any posterior."""

    analysis: Analysis
    parameters: dict[str, float]
    posterior: Posterior | None = None
    summary: dict[str, Any] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)


def plan(config: CosmoConfig) -> Analysis:
    """Read the data, or lay out those to be measured, and check the settings against them."""
    if (settings := config.measure) is None:
        return Analysis.of(config, read_twopoint(str(config.data)))
    sources = read_nz_file(settings.sources.run.path, "source") if settings.sources else None
    lenses = read_nz_file(settings.lenses.run.path, "lens") if settings.lenses else None
    counts = [nz.n_bins if nz else 0 for nz in (sources, lenses)]
    layout = Layout.of(settings.angles.edges, sources=counts[0], lenses=counts[1])
    planned = TwoPoint(layout, np.zeros(len(layout)), None, sources, lenses)
    return Analysis.of(config, planned, Survey(1.0, *map(np.ones, (counts[0], *counts))))


def perform(config: CosmoConfig, store: Store, progress: Progress) -> Outcome:
    """Do the configured task."""
    if config.measure is not None:
        return measure_vector(config, config.measure, store, progress)
    analysis = plan(config)
    if config.synthetic or config.task == "forecast":
        analysis = analysis.synthetic()
    analysis = analysis.with_covariance_at(analysis.fiducial, store, progress)
    if config.task == "forecast":
        return forecast(analysis, progress)
    if config.task == "chain":
        return chain(analysis.blinded(), store, progress)
    return predict(analysis.blinded())


def measure_vector(
    config: CosmoConfig, settings: MeasureConfig, store: Store, progress: Progress
) -> Outcome:
    """Count the pairs. No fault of the other settings may lose the counts."""
    plain = plan(config)
    measured = measure(settings, threads=core_count(), progress=progress)
    summary = {"measurement": measured.summary}
    try:
        analysis = Analysis.of(config, measured.data, measured.survey)
        return Outcome(
            analysis.with_covariance_at(plain.fiducial, store, progress),
            plain.fiducial,
            summary=summary,
        )
    except InputError as error:
        check = Check("covariance", False, f"The measurement has no covariance. {error}")
        return Outcome(replace(plain, data=measured.data), plain.fiducial, None, summary, [check])


def predict(analysis: Analysis) -> Outcome:
    """Evaluate the theory at the fiducial parameters."""
    amplitudes = analysis.spectra.amplitudes(analysis.fiducial)
    summary: dict[str, Any] = {
        "fiducial": analysis.fiducial | {n: v.item() for n, v in amplitudes.items()}
    }
    if analysis.data.covariance is not None:
        summary["chi2"] = _chi2(analysis, analysis.fiducial)
    return Outcome(analysis, analysis.fiducial, summary=summary)


def forecast(analysis: Analysis, progress: Progress) -> Outcome:
    """Give the Gaussian posterior of noiseless data, from the Fisher matrix."""
    fiducial, priors = analysis.fiducial, analysis.priors

    def derived(parameters: Parameters) -> FloatArray:
        values = {**parameters, **analysis.spectra.amplitudes(parameters)}
        return np.transpose([np.broadcast_to(values[n], batch_size(values)) for n in DERIVED])

    progress("Differentiating the theory", 0, 1)
    covariance = fisher_covariance(analysis.likelihood(analysis.theory(fiducial)), fiducial, priors)
    slopes = derivatives(derived, fiducial, priors)
    progress("Differentiating the theory", 1, 1)

    # The draws are made to have exactly the Fisher matrix's mean and covariance.
    scores = np.random.default_rng(analysis.config.seed).standard_normal(
        (FORECAST_SAMPLES, len(priors))
    )
    scores = np.linalg.qr(scores - scores.mean(axis=0))[0] * np.sqrt(FORECAST_SAMPLES)
    steps = scores @ np.linalg.cholesky(covariance).T
    samples = dict(zip(DERIVED, (derived(fiducial) + steps @ slopes.T).T, strict=True))
    samples |= {name: fiducial[name] + step for name, step in zip(priors, steps.T, strict=True)}
    samples |= analysis.coupling.values(samples)
    posterior = Posterior(samples, np.ones(FORECAST_SAMPLES), -np.sum(scores**2, axis=1) / 2)
    return Outcome(analysis, fiducial, posterior, checks=mode_checks(analysis))


def chain(analysis: Analysis, store: Store, progress: Progress) -> Outcome:
    """Sample the posterior."""
    config = analysis.config
    settings = config.model_dump(exclude={"output", "report", "blind", "data", "sources", "lenses"})
    key: list[object] = [
        digest(analysis.data),
        analysis.redshift_digest,
        settings,
        {name: repr(p) for name, p in analysis.priors.items()},
    ]
    analysis, result = run_chain(analysis, store, progress, key)
    found, chi2 = result.chain, _chi2(analysis, result.best)
    summary = {
        "chi2": chi2,
        "log_evidence": found.log_evidence,
        "effective_samples": found.effective_samples,
        "calls": found.calls,
        "integrated": result.integrated,
        "integration_efficiency": found.efficiency,
        "emulator": {"error": result.emulator_error, "attempts": result.emulators},
    }
    checks = [_emulator_check(result), _fit_check(chi2, int(analysis.kept.sum()))]
    checks += mode_checks(analysis)
    if found.efficiency < MIN_EFFICIENCY:
        message = (
            "The parameters that were integrated out are far from linear, and correcting for that "
            f"left {found.efficiency:.1%} of the samples. Set sampler.marginalise to false."
        )
        checks.append(Check("integration", False, message))
    return Outcome(analysis, analysis.coupling.point(result.best), found.posterior, summary, checks)


def _chi2(analysis: Analysis, stand_ins: dict[str, float]) -> float:
    theory = analysis.theory(analysis.coupling.point(stand_ins))
    return float(np.sum(analysis.likelihood(theory).residuals(stand_ins) ** 2))


def _emulator_check(result: ChainResult) -> Check:
    if result.truncated:
        message = (
            f"The posterior of {' and '.join(result.truncated)} is cut off by the emulator's range."
        )
        return Check("emulator", False, f"{message} Check the data's units and signs.")
    passed = result.emulator_error < result.emulator_limit
    message = (
        f"On 95% of the posterior, the emulator differs from CAMB by a chi-square under "
        f"{result.emulator_error:.2g}; the limit is {result.emulator_limit:g}."
    )
    return Check("emulator", passed, message + " Narrow the priors." * (not passed))


def _fit_check(chi2: float, points: int) -> Check:
    passed = bool(stats.chi2.sf(chi2, points) > MIN_FIT_PROBABILITY)
    message = f"The best fit has a chi-square of {chi2:.1f} for {points} points."
    advice = " The model does not fit. Check the covariance, the cuts and the n(z)."
    return Check("fit", passed, message + advice * (not passed))
