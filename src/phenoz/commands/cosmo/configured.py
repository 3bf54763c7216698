"""From a configuration to an analysis: the runs, files and priors that it names are read here."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.commands.cosmo.footprint import with_footprint
from phenoz.commands.cosmo.survey_files import read_psf_terms, read_spline_nz
from phenoz.config.cosmo import CosmoConfig, CovarianceConfig, NzConfig
from phenoz.config.loading import read_yaml, validate
from phenoz.config.models import JointPriorConfig, load_model, priors_of
from phenoz.cosmology.covariance import whitening
from phenoz.cosmology.inference import (
    Analysis,
    GaussianCopula,
    Model,
    NzTreatment,
    PsfTerms,
    build_analysis,
    shift_stretch_prior,
)
from phenoz.cosmology.inference.analysis import FITTING_TASKS
from phenoz.cosmology.inference.nz_treatment import (
    KINDS,
    PLURAL,
    Kind,
    Marginalisation,
    shift_stretch_families,
)
from phenoz.cosmology.inference.priors import family
from phenoz.cosmology.surveys import Bins, PlannedSurvey
from phenoz.cosmology.theory import ModeBasis
from phenoz.cosmology.twopoint import Survey, TwoPoint
from phenoz.errors import InputError, blaming
from phenoz.export.twopoint import read_covariance, read_nz_file
from phenoz.modes.prior import JOINT, SCORES, AmplitudePrior, Modes, covariance_with_m
from phenoz.nz import RedshiftDistribution, summaries
from phenoz.results.reading import Results
from phenoz.results.scorecard import binned_share


@dataclass(frozen=True, eq=False)
class ConfiguredAnalysis:
    """An analysis, with what its task needs besides.

    Attributes
    ----------
    config, model, analysis
        The settings, the model that they name, and what was built from them.
    runs
        The finished runs that gave the n(z) of the sources or of the lenses.
    survey
        The survey's numbers, if the covariance is to be computed.
    """

    config: CosmoConfig
    model: Model
    analysis: Analysis
    runs: dict[Kind, Results]
    survey: Survey | None


@dataclass(frozen=True, eq=False)
class NamedRedshifts:
    """The n(z) that a configuration names for a sample, if any, and the run that it is from."""

    method: Marginalisation
    nz: RedshiftDistribution | None
    run: Results | None


def configure_analysis(
    config: CosmoConfig, data: TwoPoint, measured: Survey | None = None, model: Model | None = None
) -> ConfiguredAnalysis:
    """Check that `config` fits `data`, before any long work. `measured` fills in the survey."""
    model, joint = model or load_model(config.model), _joint_prior(config.joint_prior)
    if isinstance(config.covariance, CovarianceConfig) or config.measure:
        model = replace(model, covariance_mocks=None)
    if model.source_file and not (data.sources or config.sources):
        path = _beside_data(config, model.source_file, "Put it there, or name an n(z) as sources.")
        data = replace(data, sources=read_sample_nz(str(path), "source"))
    names = [*config.parameters, *config.priors, *joint.priors]
    named = {kind: redshifts_of(config, kind, names) for kind in KINDS}
    if isinstance(config.covariance, str):
        data = replace(data, covariance=read_covariance(config.covariance, len(data.layout)))
    elif config.covariance is not None:
        layout, area = with_footprint(data.layout, config.covariance)
        data = replace(data, layout=layout)
    analysis = build_analysis(
        data,
        model,
        task=config.task,
        synthetic=config.synthetic,
        statistics=config.statistics,
        cuts=dict(config.cuts.items()),
        parameters=config.parameters,
        priors=priors_of(config.priors),
        joint_prior=joint,
        source_nz=_treatment("source", named["source"], config.source_nz),
        lens_nz=_treatment("lens", named["lens"], config.lens_nz),
        nonlinear=config.nonlinear,
        point_mass=config.point_mass,
        psf=_psf_terms(config, model, data),
    )
    survey = None
    if isinstance(config.covariance, CovarianceConfig):
        survey = _survey(config.covariance, area, analysis.data, measured)
    elif (covariance := analysis.data.take(analysis.kept).covariance) is not None:
        whitening(covariance, what=str(config.covariance or config.data))
    elif config.task in FITTING_TASKS:
        raise InputError(
            f"{config.data} has no covariance. Name a file or the survey under covariance:"
        )
    runs = {kind: each.run for kind, each in named.items() if each.run}
    return ConfiguredAnalysis(config, model, analysis, runs, survey)


def configure_survey(config: CosmoConfig, survey: PlannedSurvey) -> ConfiguredAnalysis:
    """Lay out what a `survey` would measure of the samples that `config` names, or of its own."""
    sources, lenses = _bins_at(config.sources, "source"), _bins_at(config.lenses, "lens")
    if config.statistics:
        with_lenses = bool(set(config.statistics) - {"shear", "cl_shear"})
    else:
        with_lenses = survey.shares_bins or (sources is None and survey.lenses is not None)
    plan = survey.plan(sources, lenses, with_lenses=with_lenses)
    return configure_analysis(config, plan.data, plan.noise, plan.model)


def _bins_at(path: str | None, kind: Kind) -> Bins | None:
    """Return a run's bins with their shares of its galaxies, or a file's with equal shares."""
    if path is None:
        return None
    nz, run = read_sample_nz(path, kind), _run_at(path)
    if run is None:
        return Bins.from_counts(nz, np.ones(nz.n_bins), 1.0)
    entries = run.summary["bins"]
    effective = np.array([each.get("n_effective", each["n_galaxies"]) for each in entries])
    count = sum(each["n_galaxies"] for each in entries)
    return Bins.from_counts(nz, effective, binned_share(count, run.summary["rows"]["wide"]))


def redshifts_of(config: CosmoConfig, kind: Kind, names: Collection[str]) -> NamedRedshifts:
    """Read what `config` names for one `kind` of sample. `names` are the parameters it sets."""
    path = config.sources if kind == "source" else config.lenses
    settings = config.source_nz if kind == "source" else config.lens_nz
    run, nz = _run_at(path), read_sample_nz(path, kind) if path else None
    method = settings.marginalise or _default_method(config.task, kind, run, names)
    if method != "modes":
        return NamedRedshifts(method, nz, run)
    if run is None or run.modes is None:
        fault = f"{path} is not a run with modes" if path else "the data's own n(z) has no modes"
        raise InputError(
            f"{fault}. Under {PLURAL[kind]}:, name a finished run that has them, or "
            "marginalise by shift_stretch.",
            key=f"{kind}_nz",
        )
    return NamedRedshifts(method, RedshiftDistribution(run.modes.z_edges, run.modes.mean), run)


def read_sample_nz(path: str, kind: Kind) -> RedshiftDistribution:
    """Read the n(z) of one `kind` of sample from a file, or from a run that was made for it."""
    if (run := _run_at(path)) and (made := run.summary["sample"]) != kind:
        raise InputError(
            f"{path} is a run of {PLURAL[made]}, and is named here for {PLURAL[kind]}. If that is "
            f"what its galaxies are, set sample: {kind} in its configuration, and run it again."
        )
    return read_spline_nz(Path(path)) if path.endswith(".npz") else read_nz_file(path, kind)


def _beside_data(config: CosmoConfig, name: str, remedy: str) -> Path:
    """Return the file that a model names from the folder of the data."""
    if not (path := Path(str(config.data)).parent / name).exists():
        raise InputError(f"it needs {path}. {remedy}", key="model")
    return path


def _psf_terms(config: CosmoConfig, model: Model, data: TwoPoint) -> PsfTerms | None:
    if model.psf_files is None or data.from_phenoz or config.measure:
        return None
    remedy = "Put it there, or fit without the PSF's terms: model: {base: ..., psf_files: null}."
    return read_psf_terms(*(_beside_data(config, name, remedy) for name in model.psf_files))


def _run_at(named: str | None) -> Results | None:
    if named is None:
        return None
    path = Path(named)
    run = path if path.is_dir() else path.parent if path.name == "nz.fits" else None
    return Results.open(run) if run and (run / "summary.json").exists() else None


def _default_method(
    task: str, kind: Kind, run: Results | None, names: Collection[str]
) -> Marginalisation:
    """Choose modes if there are any, unless the configuration names shifts or stretches."""
    families = set(map(family, names))
    if f"{kind}_mode" in families:
        return "modes"
    if task not in FITTING_TASKS:
        return "fixed"
    if run is None or families & set(shift_stretch_families(kind)) or run.modes is None:
        return "shift_stretch"
    return "modes"


def _treatment(kind: Kind, named: NamedRedshifts, settings: NzConfig) -> NzTreatment:
    prior, basis, run = GaussianCopula(), None, named.run
    if named.method == "modes" and run and run.modes:
        basis = ModeBasis(_mode_names(kind, run.modes), run.modes.decoder, settings.clip)
        if basis.names:
            learnt = AmplitudePrior.of(run.modes.amplitudes)
            prior = GaussianCopula.from_quantiles(
                basis.names, SCORES, learnt.quantiles, learnt.correlation
            )
    elif settings.clip:
        raise InputError(
            f"only modes make an n(z) negative, and none are in use. "
            f"Set {kind}_nz.marginalise to modes, or remove the key.",
            key=f"{kind}_nz.clip",
        )
    elif named.method == "shift_stretch" and run and run.shift_stretch:
        prior = shift_stretch_prior(kind, run.shift_stretch.mean, run.shift_stretch.covariance)
    if run and "blending" in run.summary:
        prior = _with_m(prior, run, named.method)
    truth = None if settings.truth is None else _truth(settings.truth, kind, named.method)
    return NzTreatment(kind, named.method, named.nz, prior, basis, truth)


def _with_m(prior: GaussianCopula, run: Results, method: Marginalisation) -> GaussianCopula:
    """Join the shear biases of a `run` that was corrected for blending to its n(z)'s `prior`."""
    ensemble = run.ensemble
    assert ensemble is not None
    assert ensemble.m is not None
    draws: FloatArray = np.empty(0)
    if method == "modes" and run.modes:
        draws = run.modes.amplitudes
    elif method == "shift_stretch":
        draws = summaries(ensemble.z_edges, ensemble.draws)
    joint = GaussianCopula.normal(
        [*prior.priors, *(f"m_{index + 1}" for index in range(len(ensemble.mean)))],
        np.append(np.zeros(len(prior.priors)), ensemble.m.mean(axis=0)),
        covariance_with_m(prior.correlation, draws, ensemble.m),
    )
    return replace(prior, priors={**joint.priors, **prior.priors}, correlation=joint.correlation)


def _mode_names(kind: Kind, modes: Modes) -> tuple[str, ...]:
    return tuple(
        f"{kind}_mode_{rank + 1}" if index == JOINT else f"{kind}_mode_{index + 1}_{rank + 1}"
        for index, rank in zip(modes.bin, modes.rank, strict=True)
    )


def _truth(path: str, kind: Kind, method: Marginalisation) -> RedshiftDistribution:
    run = _run_at(path)
    if method == "modes" and run is not None and run.modes is not None:
        return RedshiftDistribution(run.modes.z_edges, run.modes.mean)
    return read_sample_nz(path, kind)


def _joint_prior(settings: JointPriorConfig | str | None) -> GaussianCopula:
    """Return the configured joint prior, which is empty if there is none."""
    if settings is None:
        return GaussianCopula()
    with blaming("joint_prior"):
        if isinstance(settings, JointPriorConfig):
            return settings.copula()
        with blaming(settings):
            content = read_yaml(Path(settings))
            return validate(JointPriorConfig, content, Path()).copula()


def _survey(
    settings: CovarianceConfig, area: float | None, data: TwoPoint, measured: Survey | None
) -> Survey:
    def by_bin(key: str, nz: RedshiftDistribution | None) -> FloatArray:
        if nz is None:
            return np.empty(0)
        values = getattr(settings, key) or getattr(measured, key, [])
        if len(values) != nz.n_bins:
            raise InputError(
                f"give a value for each of the {nz.n_bins} bins", key=f"covariance.{key}"
            )
        return np.array(values)

    area = area or (measured.area_deg2 if measured else None)
    if area is None:
        raise InputError("this key is required", key="covariance.area_deg2")
    density, noise = (by_bin(key, data.sources) for key in ("source_density", "shape_noise"))
    return Survey(area, density, noise, by_bin("lens_density", data.lenses))
