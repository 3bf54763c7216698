"""The tasks of ``phenoz cosmo``, and their checks. Each gives what the outputs are written from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import stats

from phenoz.commands.cosmo.chain_stages import chain_stage, first_fit_stage
from phenoz.commands.cosmo.configured import (
    ConfiguredAnalysis,
    configure_analysis,
    configure_survey,
    read_sample_nz,
)
from phenoz.commands.cosmo.measure import measure
from phenoz.config.cosmo import CosmoConfig, CovarianceConfig, MeasureConfig
from phenoz.config.surveys import load_survey
from phenoz.cosmology.covariance import analytic_covariance
from phenoz.cosmology.inference import ChainResult, Posterior, fisher_forecast, redshift_chi2
from phenoz.cosmology.inference.nz_treatment import PLURAL
from phenoz.cosmology.twopoint import Layout, Survey, TwoPoint
from phenoz.errors import InputError
from phenoz.export.twopoint import read_twopoint
from phenoz.parallel import Progress, core_count
from phenoz.results.cosmo_summary import TaskSummary
from phenoz.results.summary import Check
from phenoz.runtime.store import Store

#: The draws of a run's ensemble on which its modes are checked.
MODE_DRAWS = 200
#: A run picks its modes for one data vector, with a limit of 0.15. Another may see more.
MODE_LIMIT = 0.5
MIN_EFFICIENCY = 0.3
MIN_FIT_PROBABILITY = 0.001


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a task gives.

    Attributes
    ----------
    configured
        Its analysis, with the final values and covariance.
    parameters
        Where to show the theory.
    posterior
        That of a forecast or a chain.
    summary, checks
        The task's own part of ``summary.json``.
    """

    configured: ConfiguredAnalysis
    parameters: dict[str, float]
    posterior: Posterior | None = None
    summary: TaskSummary = field(default_factory=TaskSummary)
    checks: list[Check] = field(default_factory=list)


def plan(config: CosmoConfig) -> ConfiguredAnalysis:
    """Read the data, or lay out those to be measured, and check `config` against them."""
    if config.survey is not None:
        return configure_survey(config, load_survey(config.survey))
    if (settings := config.measure) is None:
        return configure_analysis(config, read_twopoint(str(config.data)))
    sources = read_sample_nz(settings.sources.run.path, "source") if settings.sources else None
    lenses = read_sample_nz(settings.lenses.run.path, "lens") if settings.lenses else None
    counts = [nz.n_bins if nz else 0 for nz in (sources, lenses)]
    layout = Layout.of(settings.angles.edges, sources=counts[0], lenses=counts[1])
    planned = TwoPoint(layout, np.zeros(len(layout)), None, sources, lenses)
    return configure_analysis(config, planned, Survey(1.0, *map(np.ones, (counts[0], *counts))))


def perform(config: CosmoConfig, store: Store, progress: Progress) -> Outcome:
    """Do the task of `config`, keeping what is slow in `store`."""
    configured = plan(config)
    if config.measure is not None:
        return _measure(configured, config.measure, store, progress)
    if config.synthetic or config.task == "forecast":
        configured = replace(configured, analysis=configured.analysis.synthetic())
    configured = _with_covariance(configured, configured.analysis.fiducial, store, progress)
    analysis = configured.analysis
    if config.task == "forecast":
        posterior = fisher_forecast(analysis, seed=config.seed, progress=progress)
        return Outcome(configured, analysis.fiducial, posterior, checks=_mode_checks(configured))
    if config.blind is not None:
        configured = replace(configured, analysis=analysis.blinded(str(config.blind)))
    return _chain(configured, store, progress) if config.task == "chain" else _predict(configured)


def _with_covariance(
    configured: ConfiguredAnalysis, point: Mapping[str, float], store: Store, progress: Progress
) -> ConfiguredAnalysis:
    """Compute the covariance at the parameters of `point`, if the configuration asks for one."""
    settings, analysis = configured.config.covariance, configured.analysis
    if configured.survey is None or not isinstance(settings, CovarianceConfig):
        return configured
    data, (sources, lenses) = analysis.data, analysis.treatments
    covariance = store.run(
        "covariance", analytic_covariance,
        data.layout, data.sources, data.lenses, analysis.spectra, point, configured.survey,
        terms=[term for term in settings.terms if term != "gaussian"],
        source_modes=sources.basis, lens_modes=lenses.basis, progress=progress,
    )  # fmt: skip
    return replace(configured, analysis=analysis.with_covariance(covariance))


def _measure(
    planned: ConfiguredAnalysis, settings: MeasureConfig, store: Store, progress: Progress
) -> Outcome:
    """Count the pairs. No fault of the other settings may lose the counts."""
    measured = measure(settings, threads=core_count(), progress=progress)
    fiducial, summary = planned.analysis.fiducial, TaskSummary(measurement=measured.summary)
    try:
        configured = configure_analysis(planned.config, measured.data, measured.survey)
        configured = _with_covariance(configured, fiducial, store, progress)
    except InputError as error:
        check = Check("covariance", False, f"The measurement has no covariance. {error}")
        configured = replace(planned, analysis=replace(planned.analysis, data=measured.data))
        return Outcome(configured, fiducial, summary=summary, checks=[check])
    return Outcome(configured, fiducial, summary=summary)


def _predict(configured: ConfiguredAnalysis) -> Outcome:
    analysis = configured.analysis
    amplitudes = analysis.spectra.amplitudes(analysis.fiducial)
    summary = TaskSummary(fiducial=analysis.fiducial | {n: v.item() for n, v in amplitudes.items()})
    if analysis.data.covariance is not None:
        summary["chi2"] = analysis.chi2(analysis.fiducial)
    return Outcome(configured, analysis.fiducial, summary=summary)


def _chain(configured: ConfiguredAnalysis, store: Store, progress: Progress) -> Outcome:
    config, copula = configured.config, configured.analysis.copula
    start = store.run("first_fit", first_fit_stage, configured.analysis, progress=progress)
    if isinstance(config.covariance, CovarianceConfig) and config.covariance.at_best_fit:
        configured = _with_covariance(configured, copula.point(start.best), store, progress)
    analysis = configured.analysis
    result = store.run_in_folder(
        "chain",
        chain_stage,
        analysis,
        start,
        live_points=config.sampler.live_points,
        effective_samples=config.sampler.effective_samples,
        marginalise=config.sampler.marginalise,
        seed=config.seed,
        progress=progress,
    ).value
    chain, chi2 = result.chain, analysis.chi2(result.best)
    summary = TaskSummary(
        chi2=chi2,
        log_evidence=chain.log_evidence,
        effective_samples=chain.effective_samples,
        calls=chain.calls,
        integrated=result.integrated,
        integration_efficiency=chain.efficiency,
        emulator={"error": result.emulator_error, "attempts": result.attempts},
    )
    checks = [_emulator_check(result), _fit_check(chi2, int(analysis.kept.sum()))]
    checks += _mode_checks(configured)
    if chain.efficiency < MIN_EFFICIENCY:
        message = (
            "The parameters that were integrated out are far from linear, and correcting for that "
            f"left {chain.efficiency:.1%} of the samples. Set sampler.marginalise to false."
        )
        checks.append(Check("integration", False, message))
    return Outcome(configured, copula.point(result.best), chain.posterior, summary, checks)


def _mode_checks(configured: ConfiguredAnalysis) -> list[Check]:
    """Compare the theory of each ensemble's draws with that of their modes, in these data."""
    pairs = {}
    for kind in (each.kind for each in configured.analysis.treatments if each.basis):
        modes, ensemble = configured.runs[kind].modes, configured.runs[kind].ensemble
        assert modes is not None
        assert ensemble is not None
        draws = ensemble.draws[:MODE_DRAWS].astype(float)
        pairs[kind] = draws, modes.decode(modes.encode(draws))
    if not pairs:
        return []
    checks = []
    for kind, chi2 in redshift_chi2(configured.analysis, pairs).items():
        message = (
            f"In these data, the {PLURAL[kind]}' modes leave out a mean chi-square of "
            f"{chi2:.2g}; the limit is {MODE_LIMIT:g}."
        )
        advice = " Make the run's modes for these data, or keep more of them."
        passed = chi2 < MODE_LIMIT
        checks.append(Check(f"{kind}_modes", passed, message + advice * (not passed)))
    return checks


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
