"""An analysis: data, cuts, parameters and covariance, ready to give theories and likelihoods."""

import hashlib
from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from phenoz.arrays import BoolArray, FloatArray
from phenoz.commands.cosmo.data import (
    KINDS,
    NzTreatment,
    des_samples,
    kept_points,
    prepared,
    redshifts_of,
)
from phenoz.commands.cosmo.parameters import (
    centred_on,
    fiducial_values,
    joint_prior,
    named_priors,
    priors_for,
)
from phenoz.config.cosmo import CosmoConfig, CovarianceConfig
from phenoz.cosmology.covariance import gaussian_covariance, non_gaussian_covariance, whitening
from phenoz.cosmology.inference.blinding import hidden_cosmology
from phenoz.cosmology.inference.likelihood import Likelihood
from phenoz.cosmology.inference.priors import GaussianCopula, Prior
from phenoz.cosmology.theory import CambSpectra, Parameters, Theory, z_max_for
from phenoz.cosmology.twopoint import Survey, TwoPoint
from phenoz.errors import InputError
from phenoz.nz import RedshiftDistribution
from phenoz.parallel import Progress
from phenoz.runtime.store import Store


@dataclass(frozen=True, eq=False)
class Analysis:
    """`data` is uncut. `survey` is known if the covariance is to be computed.

    `samples` are the sources and the lenses. `priors` are independent: they and `likelihood` are of
    the stand-ins that `coupling` turns into the theory's parameters.
    """

    config: CosmoConfig
    data: TwoPoint
    kept: BoolArray
    fiducial: dict[str, float]
    priors: dict[str, Prior]
    spectra: CambSpectra
    survey: Survey | None
    samples: tuple[NzTreatment, ...]
    coupling: GaussianCopula

    @classmethod
    def of(cls, config: CosmoConfig, data: TwoPoint, measured: Survey | None = None) -> Self:
        """Check that the configuration fits the data, before any long work."""
        fits, des = config.task in ("chain", "forecast"), des_samples(data)
        joint = joint_prior(config)
        keys = [*config.parameters, *config.priors, *joint.priors]
        samples = tuple(redshifts_of(config, kind, keys) for kind in KINDS)
        data = data if config.task == "measure" else prepared(config, data, samples)
        kept = kept_points(config, data.layout, strict=fits)
        fiducial = fiducial_values(config, data, samples)
        named, priors, coupling = (
            named_priors(config, fiducial),
            dict[str, Prior](),
            GaussianCopula(),
        )
        if fits:
            layout = data.layout.take(kept)
            fiducial, priors, coupling = priors_for(config, fiducial, layout, des, samples, joint)
        survey = None
        if isinstance(config.covariance, CovarianceConfig):
            survey = _survey(config.covariance, data, measured)
        else:
            _check_covariance(config, data.take(kept), required=fits)
        if fits and not priors:
            raise InputError("every parameter is fixed. Use task: predict.", key="priors")

        z_max = max(z_max_for(data.sources, data.lenses), z_max_for(*(s.truth for s in samples)))
        spectra = CambSpectra(config.nonlinear, z_max)
        for varied, other in (("a_s", "s8"), ("s8", "a_s")):
            if varied in (*priors, *named) and other in fiducial:
                fiducial[varied] = spectra.amplitudes(fiducial)[varied].item()
                del fiducial[other]
        if fits and (config.synthetic or config.task == "forecast"):
            priors = centred_on(fiducial, priors, forecast=config.task == "forecast")
        if config.task == "forecast":
            coupling = replace(coupling, shapes={}).among({n: priors[n] for n in coupling.priors})
        return cls(config, data, kept, fiducial, priors, spectra, survey, samples, coupling)

    def theory(self, reference: Mapping[str, float], *, cut: bool = True) -> Theory:
        """Return the direct theory, of the kept points or of all."""
        layout = self.data.layout.take(self.kept) if cut else self.data.layout
        sources, lenses = self.samples
        return Theory(
            layout, self.data.sources, self.data.lenses, self.spectra,
            reference=reference, source_modes=sources.basis, lens_modes=lenses.basis,
        )  # fmt: skip

    def synthetic(self) -> Self:
        """Return the analysis of the noiseless fiducial theory, with any n(z) given as truth."""
        sources, lenses = self.samples
        data = replace(
            self.data,
            sources=sources.truth or self.data.sources,
            lenses=lenses.truth or self.data.lenses,
        )
        samples = tuple(replace(s, basis=None) if s.truth else s for s in self.samples)
        # A run's mean shifts and stretches correct its own estimate, and no other n(z).
        own = [name for sample in self.samples if sample.truth for name in sample.prior.priors]
        point = {name: value for name, value in self.fiducial.items() if name not in own}
        theory = replace(self, data=data, samples=samples).theory(point, cut=False)
        return self.with_values(theory.predict(point)[0])

    def likelihood(self, theory: Theory) -> Likelihood:
        """Return the likelihood of the kept points, with any point masses projected out."""
        data = self.data.take(self.kept)
        assert data.covariance is not None

        def predict(stand_ins: Parameters) -> FloatArray:
            return theory.predict({**stand_ins, **self.coupling.values(stand_ins)})

        plain = Likelihood(predict, data.values, whitening(data.covariance, what="covariance"))
        if not self.config.point_mass:
            return plain
        return plain.without(theory.with_spectra(self.spectra).point_mass_templates(self.fiducial))

    @property
    def redshift_digest(self) -> str:
        """A fingerprint of the modes, and of the priors' coupling."""
        arrays = [sample.basis.decoder for sample in self.samples if sample.basis]
        arrays += [self.coupling.correlation, *self.coupling.shapes.values()]
        content = repr(list(self.coupling.priors)).encode() + b"".join(a.tobytes() for a in arrays)
        return hashlib.sha256(content).hexdigest()

    def with_values(self, values: FloatArray) -> Self:
        """Return the analysis of other values."""
        return replace(self, data=replace(self.data, values=values))

    def blinded(self) -> Self:
        """Return the analysis of data that are moved as if to a hidden cosmology."""
        if self.config.blind is None:
            return self
        known = {name: value for name, value in self.fiducial.items() if name != "a_s"}
        known["s8"] = self.spectra.amplitudes(self.fiducial)["s8"].item()
        varied = {"s8" if name == "a_s" else name for name in self.priors} or {"s8", "omega_m"}
        hidden, theory = (
            hidden_cosmology(known, varied, str(self.config.blind)),
            self.theory(known, cut=False),
        )
        if hidden == known:
            raise InputError(
                "none of s8, a_s, omega_m and w varies, so nothing can be hidden", key="blind"
            )
        return self.with_values(
            self.data.values + (theory.predict(hidden) - theory.predict(known))[0]
        )

    def with_covariance_at(
        self, parameters: Mapping[str, float], store: Store, progress: Progress
    ) -> Self:
        """Return the analysis with its covariance computed at `parameters`, if it is to be."""
        settings, survey, data = self.config.covariance, self.survey, self.data
        if survey is None or not isinstance(settings, CovarianceConfig):
            return self

        def compute() -> FloatArray:
            progress("Computing the covariance", 0, 1)
            spectra = partial(self.theory(parameters, cut=False).angular_spectra, parameters)
            covariance = gaussian_covariance(data.layout, spectra, survey)
            if terms := [term for term in settings.terms if term != "gaussian"]:
                given = {**parameters, "a_s": self.spectra.amplitudes(parameters)["a_s"].item()}
                covariance += non_gaussian_covariance(
                    data.layout, data.sources, data.lenses, given, survey, terms
                )
            progress("Computing the covariance", 1, 1)
            return covariance

        geometry = digest(replace(data, values=np.empty(0), covariance=None))
        depends_on = [
            geometry,
            settings.terms,
            np.hstack(astuple(survey)).tolist(),
            parameters,
            self.config.nonlinear,
        ]
        found = store.stage("covariance", np.ndarray, depends_on, lambda _: compute()).value
        return replace(self, data=replace(data, covariance=found))


def _check_covariance(config: CosmoConfig, data: TwoPoint, *, required: bool) -> None:
    if data.covariance is not None:
        whitening(data.covariance, what=str(config.covariance or config.data))
    elif required:
        raise InputError(
            f"{config.data} has no covariance. Name a file or the survey under covariance:"
        )


def digest(data: TwoPoint) -> str:
    """Return a fingerprint of everything in a data vector."""
    arrays = [*astuple(data.layout), data.values, data.covariance]
    arrays += [array for nz in (data.sources, data.lenses) if nz for array in (nz.z_edges, nz.mass)]
    return hashlib.sha256(b"".join(a.tobytes() for a in arrays if a is not None)).hexdigest()


def _survey(settings: CovarianceConfig, data: TwoPoint, measured: Survey | None) -> Survey:
    def by_bin(key: str, nz: RedshiftDistribution | None) -> FloatArray:
        if nz is None:
            return np.empty(0)
        values = getattr(settings, key) or getattr(measured, key, [])
        if len(values) != nz.n_bins:
            raise InputError(
                f"give a value for each of the {nz.n_bins} bins", key=f"covariance.{key}"
            )
        return np.array(values)

    area = settings.area_deg2 or (measured and measured.area_deg2)
    if not isinstance(area, float):
        raise InputError("this key is required", key="covariance.area_deg2")
    density, noise = (by_bin(key, data.sources) for key in ("source_density", "shape_noise"))
    return Survey(area, density, noise, by_bin("lens_density", data.lenses))
