"""An analysis: a data vector with its scale cuts, parameters and priors, under a model.

It gives the theory and the likelihood that forecasts and chains use. It also makes noiseless data
(Campos et al. 2024, Section 6.2), and blinds data by moving them as if to a hidden cosmology.
"""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Literal, Self, get_args

import numpy as np

from phenoz.arrays import BoolArray, FloatArray
from phenoz.cosmology.covariance import whitening
from phenoz.cosmology.inference.corrections import PsfTerms, hartlap_factor
from phenoz.cosmology.inference.fitting import Likelihood
from phenoz.cosmology.inference.model_priors import (
    fiducial_values,
    fitted_priors,
    prior_keys,
    require_within_priors,
    sampled_priors,
)
from phenoz.cosmology.inference.models import (
    CutChanges,
    Model,
    PriorChanges,
    calibrated_samples,
    kept_points,
    statistics_meant,
)
from phenoz.cosmology.inference.nz_treatment import PLURAL, Marginalisation, NzTreatment
from phenoz.cosmology.inference.priors import GaussianCopula, Prior, family
from phenoz.cosmology.theory import CambSpectra, Parameters, Theory, z_max_for
from phenoz.cosmology.twopoint import STATISTIC_NAMES, TwoPoint
from phenoz.errors import InputError, Problems, did_you_mean
from phenoz.nz import RedshiftDistribution

Task = Literal["predict", "forecast", "chain", "measure"]
#: The tasks that vary parameters, and so need priors, a covariance and a cut for every pair.
FITTING_TASKS = ("forecast", "chain")
#: The largest offsets of a hidden cosmology: a few times DES's errors.
BLINDING_OFFSETS = {"s8": 0.075, "omega_m": 0.05, "w": 0.3, "wa": 0.6}


@dataclass(frozen=True, eq=False)
class Analysis:
    """All that fixes a posterior. `build_analysis` makes one.

    Attributes
    ----------
    data
        The points of the statistics in use, before the scale cuts.
    kept
        Shape (points,): which of them pass the cuts.
    fiducial
        A value for every parameter.
    priors
        The prior of each parameter that varies. These priors are independent: they and
        `likelihood` are of the decorrelated parameters.
    copula
        Turns the decorrelated parameters into those that the theory sees.
    treatments
        How the errors of the sources' n(z) enter, and those of the lenses'.
    spectra
        CAMB, with the analysis's nonlinear model and range of redshift.
    point_mass
        Whether each lens bin's point mass is projected out of gamma_t.
    physical
        The priors on `omega_b_h2` and `omega_c_h2`, if any. A chain samples `omega_b` and
        `omega_m` from flat `priors` that hold them, and weights the samples.
    psf_covariance
        Shape (points, points), or zero: the part of the data's covariance that is the PSF's.
    """

    data: TwoPoint
    kept: BoolArray
    fiducial: dict[str, float]
    priors: dict[str, Prior]
    copula: GaussianCopula
    treatments: tuple[NzTreatment, ...]
    spectra: CambSpectra
    point_mass: bool
    physical: dict[str, Prior] = field(default_factory=dict)
    psf_covariance: FloatArray | float = 0.0

    def theory(self, reference: Mapping[str, float], *, cut: bool = True) -> Theory:
        """Return the theory on CAMB's own spectra.

        Parameters
        ----------
        reference
            The parameters at which the non-Limber terms are computed.
        cut
            Whether it predicts the kept points alone, or all.

        Returns
        -------
        Theory
            Its `with_spectra` puts an emulator in CAMB's place.
        """
        layout = self.data.layout.take(self.kept) if cut else self.data.layout
        sources, lenses = self.treatments
        return Theory(
            layout, self.data.sources, self.data.lenses, self.spectra,
            reference=reference, source_modes=sources.basis, lens_modes=lenses.basis,
        )  # fmt: skip

    def likelihood(self, theory: Theory) -> Likelihood:
        """Return the likelihood of the kept points, with any point masses projected out.

        Parameters
        ----------
        theory
            That of the kept points.

        Returns
        -------
        Likelihood
            A function of the decorrelated parameters.

        Raises
        ------
        InputError
            If the data have no covariance, or one that is not positive definite.
        """
        data = self.data.take(self.kept)
        if data.covariance is None:
            raise InputError("a likelihood needs data with a covariance", key="covariance")

        def predict(decorrelated: Parameters) -> FloatArray:
            return theory.predict({**decorrelated, **self.copula.values(decorrelated)})

        plain = Likelihood(predict, data.values, whitening(data.covariance, what="covariance"))
        if not self.point_mass:
            return plain
        return plain.without(theory.with_spectra(self.spectra).point_mass_templates(self.fiducial))

    def chi2(self, decorrelated: Mapping[str, float]) -> float:
        """Return the chi-square of the kept points at these `decorrelated` parameters, by CAMB."""
        theory = self.theory(self.copula.point(decorrelated))
        return float(np.sum(self.likelihood(theory).residuals(decorrelated) ** 2))

    def with_values(self, values: FloatArray) -> Self:
        """Return the analysis of other `values`, of shape (points,) before the cuts."""
        return replace(self, data=replace(self.data, values=values))

    def with_covariance(self, covariance: FloatArray) -> Self:
        """Return the analysis with a `covariance` of shape (points, points), before the cuts."""
        return replace(self, data=replace(self.data, covariance=covariance + self.psf_covariance))

    def synthetic(self) -> Self:
        """Return the analysis of the noiseless fiducial theory, with any n(z) given as truth."""
        sources, lenses = self.treatments
        data = replace(
            self.data,
            sources=sources.truth or self.data.sources,
            lenses=lenses.truth or self.data.lenses,
        )
        treatments = tuple(replace(t, basis=None) if t.truth else t for t in self.treatments)
        # A run's mean shifts and stretches correct its own estimate, and no other n(z).
        own = [name for t in self.treatments if t.truth for name in t.prior.priors]
        corrections = [name for name in own if family(name) != "m"]
        point = {name: value for name, value in self.fiducial.items() if name not in corrections}
        theory = replace(self, data=data, treatments=treatments).theory(point, cut=False)
        return self.with_values(theory.predict(point)[0])

    def blinded(self, secret: str) -> Self:
        """Return the analysis of data that are moved as if to a hidden cosmology.

        Parameters
        ----------
        secret
            Fixes the offsets to those of S8, Omega_m, w and wa that vary.

        Returns
        -------
        Analysis
            Its values have the hidden theory less the fiducial one added.

        Raises
        ------
        InputError
            If none of the four varies.
        """
        known = {name: value for name, value in self.fiducial.items() if name != "a_s"}
        known["s8"] = self.spectra.amplitudes(self.fiducial)["s8"].item()
        varied = {"s8" if name == "a_s" else name for name in self.priors} or {"s8", "omega_m"}
        hidden, theory = hidden_cosmology(known, varied, secret), self.theory(known, cut=False)
        if hidden == known:
            raise InputError(
                "none of s8, a_s, omega_m, w and wa varies, so nothing can be hidden", key="blind"
            )
        return self.with_values(
            self.data.values + (theory.predict(hidden) - theory.predict(known))[0]
        )


def build_analysis(
    data: TwoPoint,
    model: Model,
    *,
    task: Task = "chain",
    synthetic: bool = False,
    statistics: str | Sequence[str] | None = None,
    cuts: CutChanges = MappingProxyType({}),
    parameters: Mapping[str, float] = MappingProxyType({}),
    priors: PriorChanges = MappingProxyType({}),
    joint_prior: GaussianCopula | None = None,
    source_nz: NzTreatment | None = None,
    lens_nz: NzTreatment | None = None,
    nonlinear: str | None = None,
    point_mass: bool = True,
    psf: PsfTerms | None = None,
) -> Analysis:
    """Set up a model for the bins and statistics of some data, and check that the two agree.

    CAMB runs once if a prior is on `s8` and the fiducial amplitude is `a_s`, or the reverse.

    A published model's priors on m, shifts, stretches and magnifications are centred on its
    survey's calibrations only for that survey's data: a file that phenoz did not write, whose bins
    have the model's `published_for` mean redshifts to 0.005. "des-y6-3x2pt" and "hsc-y3" list no
    redshifts, so any file that phenoz did not write counts as their survey's. For other data those
    priors are centred on the fiducial values. A "fixed" calibration is held at its prior's centre,
    unless `parameters` gives it.

    Parameters
    ----------
    data
        The data vector, with its n(z) and any covariance.
    model
        From `phenoz.load_model`.
    task
        What the analysis is for. Only "chain" and "forecast" have priors, and a forecast's are
        normal about the fiducial values wherever they are not flat. "measure" keeps every
        statistic, and allows cuts that leave no point.
    synthetic
        Whether `Analysis.synthetic` will replace the values. No prior is then centred on a
        survey's calibrations.
    statistics
        "shear", "2x2pt" or "3x2pt", in the data's space; or some of "xip", "cl_shear" and so on.
        By default, those of the model's that the data have.
    cuts
        Changes to the model's scale cuts, as for `kept_points`.
    parameters
        Changes to its fiducial values. A name without a number, such as "m", sets every bin's.
    priors
        Changes to its priors, named in the same way: each is a `Prior`, or "fixed".
    joint_prior
        A correlated prior on calibrations, from `joint_calibration_prior`.
    source_nz, lens_nz
        Each sample's n(z) and the treatment of its errors. By default, the data's n(z) with the
        model's shifts and stretches.
    nonlinear
        "halofit" or "hmcode". By default, the model's.
    point_mass
        Whether to project each lens bin's point mass out of gamma_t.
    psf
        What the PSF adds to xi+. Its mean is taken from the values, and its covariance is added to
        theirs. A fit of a model that has `psf_files` needs it.

    Returns
    -------
    Analysis
        What `fisher_forecast` and `run_chain` take.

    Raises
    ------
    InputError
        If an argument does not suit the data. Its key says which.
    """
    _require_known(task, get_args(Task), "task")
    fits, noiseless = task in FITTING_TASKS, synthetic or task == "forecast"
    method: Marginalisation = "shift_stretch" if fits else "fixed"
    treatments = source_nz or NzTreatment("source", method), lens_nz or NzTreatment("lens", method)
    calibrated = set() if noiseless else calibrated_samples(model, data)
    nonlinear = nonlinear or model.nonlinear
    if fits and model.psf_files and psf is None and not data.from_phenoz:
        raise InputError(f"{model.name} needs the PSF's terms", key="psf")
    if task != "measure":
        data = _with_redshifts(_with_statistics(data, model, statistics), treatments)
    kept = kept_points(model, data.layout, cuts, strict=False)
    if not kept.any() and task != "measure":
        raise InputError("no point is left. Scales are in arcminutes or multipoles.", key="cuts")

    problems = Problems()  # Data with more bins than the model lack cuts, values and priors.
    with problems.collecting():
        kept_points(model, data.layout, cuts, strict=fits)
    with problems.collecting():
        fiducial = fiducial_values(
            model, data, treatments, parameters=parameters, nonlinear=nonlinear, problems=problems
        )
        named, varied, copula = prior_keys(priors, fiducial), dict[str, Prior](), GaussianCopula()
        if fits:
            fiducial, varied, copula = fitted_priors(
                model, fiducial, data.layout.take(kept), treatments, parameters=parameters,
                changes=priors, joint=joint_prior or GaussianCopula(), calibrated=calibrated,
            )  # fmt: skip
    problems.raise_any()
    if fits and not varied:
        raise InputError("every parameter is fixed. Use task: predict.", key="priors")

    varied, physical = sampled_priors(varied, fiducial)
    z_max = max(z_max_for(data.sources, data.lenses), z_max_for(*(t.truth for t in treatments)))
    spectra = CambSpectra(nonlinear, z_max)
    for amplitude, other in (("a_s", "s8"), ("s8", "a_s")):
        if amplitude in (*varied, *named) and other in fiducial:
            fiducial[amplitude] = spectra.amplitudes(fiducial)[amplitude].item()
            del fiducial[other]
    if noiseless:
        require_within_priors(fiducial, varied)
    if task == "forecast":  # It uses only the priors' widths and correlations.
        varied |= {n: replace(p, mean=fiducial[n]) for n, p in varied.items() if p.sigma}
        copula = replace(copula, shapes={}).among({name: varied[name] for name in copula.priors})
    analysis = Analysis(
        data, kept, fiducial, varied, copula, treatments, spectra, point_mass, physical
    )
    return _corrected(analysis, None if data.from_phenoz else model.covariance_mocks, psf)


def hidden_cosmology(
    known: Mapping[str, float], varied: Collection[str], secret: str
) -> dict[str, float]:
    """Return the `known` parameters, with the offsets that `secret` fixes on those `varied`.

    The offset of a fixed parameter would only spoil the fit. Those of w and wa are reversed if
    they would leave w + wa no longer negative.
    """
    rng = np.random.default_rng(int.from_bytes(hashlib.sha256(secret.encode()).digest()))
    offsets = {name: largest * rng.uniform(-1, 1) for name, largest in BLINDING_OFFSETS.items()}
    offsets = {name: offset * (name in varied) for name, offset in offsets.items()}
    if known.get("w", -1) + known.get("wa", 0) + offsets["w"] + offsets["wa"] >= 0:
        offsets |= {name: -offsets[name] for name in ("w", "wa")}
    return {name: value + offsets.get(name, 0) for name, value in known.items()}


def _require_known(name: str, known: Collection[str], key: str) -> None:
    if name not in known:
        raise InputError(
            f'"{name}" is not one of {", ".join(known)}.{did_you_mean(name, known)}', key=key
        )


def _corrected(analysis: Analysis, mocks: int | None, psf: PsfTerms | None) -> Analysis:
    """Allow for a covariance from so many `mocks`, and for the `psf`."""
    data = analysis.data
    if psf is not None:
        mean, covariance = psf.moments(data.layout)
        analysis = replace(analysis.with_values(data.values - mean), psf_covariance=covariance)
    if data.covariance is None:
        return analysis
    factor = hartlap_factor(mocks, int(analysis.kept.sum())) if mocks else 1
    return analysis.with_covariance(data.covariance / factor)


def _with_statistics(
    data: TwoPoint, model: Model, statistics: str | Sequence[str] | None
) -> TwoPoint:
    names = [statistics] if isinstance(statistics, str) else statistics or model.statistics
    wanted, present = statistics_meant(names, data.layout), data.layout.statistic_names
    lacking = [name for name in wanted if name not in present]
    if len(lacking) == len(wanted) or (statistics and lacking):
        raise InputError(
            f"the data have {', '.join(present)}, and no {lacking[0]}", key="statistics"
        )
    return data.take(
        np.isin(data.layout.statistic, [STATISTIC_NAMES.index(name) for name in wanted])
    )


def _with_redshifts(data: TwoPoint, treatments: Sequence[NzTreatment]) -> TwoPoint:
    problems, found = Problems(), []
    for treatment, data_nz, bins in zip(
        treatments, (data.sources, data.lenses), data.layout.bins_in_use, strict=True
    ):
        with problems.collecting():
            found.append(_redshifts(treatment, data_nz, int(bins.max(initial=-1)) + 1))
    problems.raise_any()
    return replace(data, sources=found[0], lenses=found[1])


def _redshifts(
    treatment: NzTreatment, data_nz: RedshiftDistribution | None, n_bins: int
) -> RedshiftDistribution | None:
    """Return the n(z) to use for a sample of which the points need `n_bins` bins."""
    sample = PLURAL[treatment.kind]
    for key, nz in ((sample, treatment.nz), (f"{treatment.kind}_nz.truth", treatment.truth)):
        if nz is not None and not n_bins:
            raise InputError(f"none of the statistics in use has {sample}", key=key)
        if nz is not None and nz.n_bins not in (n_bins, data_nz and data_nz.n_bins):
            raise InputError(
                f"this n(z) has {nz.n_bins} bins, and the data have {n_bins}. "
                "Give an n(z) of the same bins.",
                key=key,
            )
    if n_bins and not (treatment.nz or data_nz):
        raise InputError(
            f"the data have no n(z) of their {sample}. Name a run or a file that has it.",
            key=sample,
        )
    return (treatment.nz or data_nz) if n_bins else None
