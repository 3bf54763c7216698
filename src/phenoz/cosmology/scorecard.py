"""What the errors of a sample's n(z) cost a survey in S8 and dark energy, by Fisher matrices.

With J the whitened slopes of the spectra by the parameters, and F = JᵀJ plus the priors, a whitened
change d of the spectra biases the parameters by F⁻¹ Jᵀ d. Marginalising over n(z) adds the
covariance of the spectra over its draws to that of the data. That bias is of first order, so that
the terms of a budget add up. The bias of one given n(z) is found by a fit, to all orders.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from phenoz.arrays import FloatArray
from phenoz.cosmology.covariance import gaussian_covariance, whitening
from phenoz.cosmology.inference import Analysis, NzTreatment, Prior, build_analysis
from phenoz.cosmology.inference.fitting import Likelihood, best_fit, derivatives
from phenoz.cosmology.inference.nz_treatment import KINDS, Kind
from phenoz.cosmology.sensitivity import Sensitivity
from phenoz.cosmology.surveys import SCORED, Bins, PlannedSurvey, SurveyPlan
from phenoz.cosmology.theory import CambSpectra, Emulator, Parameters, Spectra, Theory
from phenoz.cosmology.theory.parameters import COSMOLOGICAL
from phenoz.nz import moved_mass

__all__ = ["Constraints", "Forecast", "figure_of_merit"]

#: `Forecast.bias` fits tables that are trained within this many of each prior's deviations. They
#: vary slowly, and are continued beyond.
NEARBY = 1.0
#: Its fits gain nothing by a w + wa above this, so they stop short of early dark energy.
EARLY_W = -0.01


def figure_of_merit(covariance: FloatArray) -> float:
    """Return det(`covariance`)^-1/2, for the covariance of w and wa, of shape (2, 2)."""
    return float(np.linalg.det(covariance) ** -0.5)


@dataclass(frozen=True, eq=False)
class Constraints:
    """What an analysis finds of S8, w and wa, in that order.

    Attributes
    ----------
    covariance
        Shape (3, 3).
    gain
        Shape (3, points): their bias from a unit change in each whitened point.
    """

    covariance: FloatArray
    gain: FloatArray

    @property
    def errors(self) -> FloatArray:
        """Shape (3,): their standard deviations."""
        return np.sqrt(np.diag(self.covariance))

    @property
    def fom(self) -> float:
        """The figure of merit of w and wa."""
        return figure_of_merit(self.covariance[1:, 1:])


@dataclass(frozen=True, eq=False)
class Forecast:
    """A survey's analysis of one sample: cosmic shear of sources, or 3x2pt of lenses.

    The other sample is the survey's own. Lenses that are the sources always give 3x2pt. The spectra
    are in Limber's approximation and their covariance is Gaussian. Nothing is computed until it is
    asked for, and then CAMB runs twice for each cosmological parameter.

    Attributes
    ----------
    survey
        From `phenoz.load_survey`.
    bins
        The sample's n(z), and its galaxies' shares.
    is_lens
        Whether the sample is of lenses.
    spectra
        Gives the tables of distance and power, from a nonlinear model and a highest redshift.
    """

    survey: PlannedSurvey
    bins: Bins
    is_lens: bool = False
    spectra: Callable[[str, float], Spectra] = CambSpectra

    @property
    def probe(self) -> str:
        """The statistics, in words."""
        return "3×2pt" if self.is_lens or self.survey.shares_bins else "cosmic shear"

    @cached_property
    def analysis(self) -> Analysis:
        """The survey's analysis, in which the sample's n(z) is fixed."""
        fixed = {f"{kind}_nz": NzTreatment(kind, "fixed") for kind in self._kinds}
        sources, lenses = fixed.get("source_nz"), fixed.get("lens_nz")
        plan = self._plan
        return build_analysis(
            plan.data, plan.model, task="forecast", source_nz=sources, lens_nz=lenses
        )

    @cached_property
    def theory(self) -> Theory:
        """The theory of the `analysis`."""
        data, camb = self.analysis.data.take(self.analysis.kept), self.analysis.spectra
        spectra = self.spectra(camb.nonlinear, camb.z_max)
        return Theory(
            data.layout, data.sources, data.lenses, spectra,
            reference={}, non_limber=False, rsd=False,
        )  # fmt: skip

    @cached_property
    def whitening(self) -> sparse.csr_array:
        """Shape (points, points): makes the errors independent units. No two bands correlate."""
        layout = self.theory.layout
        spectra = partial(self.theory.angular_spectra, self.analysis.fiducial)
        covariance = gaussian_covariance(layout, spectra, self._plan.noise)
        bands = [np.flatnonzero(layout.angle == each) for each in np.unique(layout.angle)]
        what = f"the covariance of {self.survey.title}"
        blocks = [whitening(covariance[np.ix_(band, band)], what=what) for band in bands]
        return sparse.block_diag(blocks, "csr")[:, np.argsort(np.concatenate(bands))]

    @cached_property
    def sensitivity(self) -> Sensitivity:
        """The response of the whitened spectra to the sample's n(z)."""
        only = None if self.survey.shares_bins else KINDS[self.is_lens]
        parts = self.theory.nz_jacobian(self.analysis.fiducial, only=only)
        jacobian = np.sum([part for part in parts if part is not None], axis=0)
        whitened = (self.whitening @ jacobian.reshape(len(jacobian), -1)).reshape(jacobian.shape)
        return Sensitivity(f"{self.probe} in {self.survey.title}", whitened, self.predict)

    def predict(self, mass: FloatArray) -> FloatArray:
        """Return whitened spectra of shape (batch, points), for a `mass` of (batch, bins, n_z)."""
        return self.theory.predict(self.analysis.fiducial, **self._masses(mass)) @ self.whitening.T

    def shifted(self, shift: FloatArray) -> FloatArray:
        """Return how a `shift` of each bin in turn changes the whitened spectra: (bins, points)."""
        nz, steps = self.bins.nz, np.diag(shift)
        up, down = (
            self.predict(moved_mass(nz.z_edges, nz.mass[None], each, 1 + 0 * each, nz.z_edges))
            for each in (steps, -steps)
        )
        return (up - down) / 2

    def constraints(self, errors: FloatArray | None = None) -> Constraints:
        """Return the constraints with the sample's n(z) fixed, or marginalised.

        Parameters
        ----------
        errors
            Shape (changes, points): changes of the whitened spectra, each of which may be in the
            data with a unit normal amplitude.

        Returns
        -------
        Constraints
            With all other parameters marginalised. A flat prior counts as a normal one of its own
            variance.
        """
        priors = self.analysis.priors
        std, scored = np.array([p.std for p in priors.values()]), list(map([*priors].index, SCORED))
        weighted = slopes = self._slopes * std
        if errors is not None:
            _, size, directions = np.linalg.svd(errors, full_matrices=False)
            weighted = slopes - directions.T * (size**2 / (1 + size**2)) @ (directions @ slopes)
        covariance = np.linalg.inv(slopes.T @ weighted + np.eye(len(std)))[scored]
        covariance *= std[scored, None]
        return Constraints(covariance[:, scored] * std[scored], covariance @ weighted.T)

    def marginalised(self, draws: FloatArray) -> Constraints:
        """Return the constraints over the `draws` of n(z), of shape (draws, bins, n_z)."""
        jacobian = self.sensitivity.jacobian
        changes = np.tensordot(draws - draws.mean(axis=0), jacobian, ((1, 2), (1, 2)))
        return self.constraints(changes / np.sqrt(len(draws) - 1))

    def bias_response(self, constraints: Constraints) -> FloatArray:
        """Return an analysis's bias, to first order, per unit of probability that its n(z) lacks.

        Parameters
        ----------
        constraints
            Those of the analysis.

        Returns
        -------
        ndarray
            Shape (3, bins, n_z), for S8, w and wa.
        """
        return np.tensordot(constraints.gain, self.sensitivity.jacobian, 1)

    def bias(self, mass: FloatArray) -> FloatArray:
        """Return how far the best fit moves, with n(z) held fixed, if the true n(z) is another.

        Each takes about a tenth of a second, after a first minute of CAMB.

        Parameters
        ----------
        mass
            Shape (batch, bins, n_z): the true probability in each interval of the sample's grid.

        Returns
        -------
        ndarray
            Shape (batch, 3), for S8, w and wa. As in `constraints`, each prior counts as a normal
            one about the fiducial value.
        """
        fiducial, theory, white = self.analysis.fiducial, self._nearby, self.whitening.toarray()
        priors = {
            name: Prior(prior.low, prior.high, fiducial[name], prior.std)
            for name, prior in self.analysis.priors.items()
        }

        def predict(point: Parameters) -> FloatArray:
            return theory.predict({**point, "wa": np.minimum(point["wa"], EARLY_W - point["w"])})

        fits = (
            best_fit(Likelihood(predict, values, white).residuals, fiducial, priors)
            for values in theory.predict(fiducial, **self._masses(mass))
        )
        return np.array([[fit[name] - fiducial[name] for name in SCORED] for fit in fits])

    @cached_property
    def _nearby(self) -> Theory:
        """The `theory`, on tables that are quick to compute near the fiducial cosmology."""
        camb, fiducial = self.theory.spectra, self.analysis.fiducial
        if not isinstance(camb, CambSpectra):
            return self.theory
        priors = {name: p for name, p in self.analysis.priors.items() if name in COSMOLOGICAL}
        near = {
            name: (
                max(prior.low, fiducial[name] - NEARBY * prior.std),
                min(prior.high, fiducial[name] + NEARBY * prior.std),
            )
            for name, prior in priors.items()
        }
        emulator = Emulator.train(camb, near, fiducial)
        limits = {name: (priors[name].low, priors[name].high) for name in emulator.box}
        return self.theory.with_spectra(replace(emulator, box=limits))

    def _masses(self, mass: FloatArray) -> dict[str, FloatArray]:
        return {f"{kind}_mass": mass for kind in self._kinds}

    @property
    def _kinds(self) -> tuple[Kind, ...]:
        return KINDS if self.survey.shares_bins else (KINDS[self.is_lens],)

    @cached_property
    def _plan(self) -> SurveyPlan:
        if self.is_lens:
            return self.survey.plan(lenses=self.bins)
        return self.survey.plan(self.bins, with_lenses=self.survey.shares_bins)

    @cached_property
    def _slopes(self) -> FloatArray:
        analysis = self.analysis

        def predict(parameters: Parameters) -> FloatArray:
            return self.theory.predict({**parameters, **analysis.copula.values(parameters)})

        return self.whitening @ derivatives(predict, analysis.fiducial, analysis.priors)
