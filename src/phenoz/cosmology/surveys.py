"""A survey as a forecast needs it, and the spectra that it would measure of some bins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtr

from phenoz import matter
from phenoz.arrays import FloatArray
from phenoz.cosmology.inference import Model, Prior
from phenoz.cosmology.inference.model_priors import is_overruled
from phenoz.cosmology.twopoint import CL_GALAXY, Layout, Survey, TwoPoint
from phenoz.errors import InputError
from phenoz.nz import RedshiftDistribution, midpoints

__all__ = ["SCORED", "Bins", "PlannedSample", "PlannedSurvey", "SurveyPlan", "binned_smail"]

#: The grid of a survey's own n(z).
Z_EDGES = np.linspace(0, 4, 201)
#: The parameters that a forecast for a survey must vary.
SCORED = ("s8", "w", "wa")
MAX_POINTS = 12_000


@dataclass(frozen=True, eq=False)
class Bins:
    """A sample's tomographic bins.

    Attributes
    ----------
    nz
        Their n(z).
    share
        Shape (bins,): each one's share of the whole sample, some of which may be in no bin.
    """

    nz: RedshiftDistribution
    share: FloatArray

    @classmethod
    def from_counts(cls, nz: RedshiftDistribution, effective: FloatArray, binned: float) -> Self:
        """Return bins of this `nz` and these `effective` numbers, which hold a share `binned`."""
        return cls(nz, binned * effective / effective.sum())


@dataclass(frozen=True, eq=False)
class PlannedSample:
    """A survey's sources or lenses.

    Attributes
    ----------
    density
        Effective galaxies per square arcminute, over all redshifts.
    requirement
        The error on a bin's mean redshift, over 1 + z, that the survey allows.
    bins
        The survey's own, with their shares of that density. None for lenses that are the sources.
    """

    density: float
    requirement: float
    bins: Bins | None

    def densities(self, bins: Bins) -> FloatArray:
        """Return the density of each of some `bins`, which hold no more than the survey's own."""
        most = self.bins.share.sum() if self.bins else 1.0
        return self.density * bins.share * min(most / bins.share.sum(), 1)


@dataclass(frozen=True, eq=False)
class SurveyPlan:
    """What a survey would measure. `PlannedSurvey.plan` makes one.

    Attributes
    ----------
    data
        The bands of C_l within its scale cuts, with values of zero, and the n(z).
    noise
        What their covariance needs.
    model
        With each lens bin's bias, and priors on the shifts that just meet the requirements.
    """

    data: TwoPoint
    noise: Survey
    model: Model


@dataclass(frozen=True, eq=False)
class PlannedSurvey:
    """A survey. `phenoz.load_survey` reads one from YAML.

    Attributes
    ----------
    title, area_deg2
        Its name in a report, and its area in square degrees.
    multipoles
        Shape (bands + 1,): the edges of its bands.
    sources, shape_noise
        Its sources, and the scatter of one component of their ellipticity.
    model
        The fiducial values and priors. S8, w and wa must vary.
    lenses, bias, k_max
        Any lenses; their bias times the linear growth; and their largest wavenumber, in h/Mpc.
    """

    title: str
    area_deg2: float
    multipoles: FloatArray
    sources: PlannedSample
    shape_noise: float
    model: Model
    lenses: PlannedSample | None = None
    bias: float = 1.0
    k_max: float = np.inf

    def __post_init__(self) -> None:
        if self.model.statistics:
            raise InputError("a survey's follow from its samples", key="model.statistics")
        if self.lenses is not None:
            self.plan(with_lenses=True)
        for name in SCORED:
            if not isinstance(self.model.priors.get(name), Prior):
                raise InputError("a survey's model must vary it", key=f"model.priors.{name}")

    @property
    def shares_bins(self) -> bool:
        """Whether its lenses are its sources."""
        return self.lenses is not None and self.lenses.bins is None

    def sample(self, *, is_lens: bool) -> PlannedSample:
        """Return the sources or, if `is_lens`, the lenses. It must have them."""
        if (sample := self.lenses if is_lens else self.sources) is None:
            raise InputError(f"{self.title} has no lenses", key="survey.lenses")
        return sample

    def plan(
        self, sources: Bins | None = None, lenses: Bins | None = None, *, with_lenses: bool = False
    ) -> SurveyPlan:
        """Lay out the spectra of some bins.

        Parameters
        ----------
        sources, lenses
            What replaces the survey's own bins. Lenses that are the sources take either.
        with_lenses
            Whether to use the survey's own lenses, where none are given.

        Returns
        -------
        SurveyPlan
            Cosmic shear and, with lenses, their lensing and clustering. Lenses that are the sources
            overlap, so their bins are correlated with one another too.
        """
        sources = sources or (lenses if self.shares_bins else None) or self.sources.bins
        assert sources is not None
        density: FloatArray = np.empty(0)
        fiducial, lens_nz = dict(self.model.fiducial), None
        shifts = _shift_priors("source", sources, self.sources.requirement)
        if lenses or with_lenses:
            planned = self.sample(is_lens=True)
            lenses = lenses or planned.bins or sources
            density, lens_nz = planned.densities(lenses), lenses.nz
            shifts |= _shift_priors("lens", lenses, planned.requirement)
            biases = (self.bias / matter.growth(lenses.nz.mean)).tolist()
            usual = {f"bias_{number}": bias for number, bias in enumerate(biases, start=1)}
            fiducial |= {n: bias for n, bias in usual.items() if not is_overruled(n, fiducial)}
        layout, scatter = (
            self._layout(sources, lenses),
            np.full(sources.nz.n_bins, self.shape_noise),
        )
        priors = {n: p for n, p in shifts.items() if not is_overruled(n, self.model.priors)}
        return SurveyPlan(
            TwoPoint(layout, np.zeros(len(layout)), None, sources.nz, lens_nz, True),
            Survey(self.area_deg2, self.sources.densities(sources), scatter, density),
            replace(
                self.model,
                name=self.title,
                fiducial=fiducial,
                priors={**self.model.priors, **priors},
            ),
        )

    def _layout(self, sources: Bins, lenses: Bins | None) -> Layout:
        n_lenses = lenses.nz.n_bins if lenses else 0
        layout = Layout.of_bands(self.multipoles, sources=sources.nz.n_bins, lenses=n_lenses)
        if self.shares_bins:  # A copy of the first bin's bands serves each pair.
            first, second = np.repeat(
                np.triu_indices(n_lenses, 1), len(self.multipoles) - 1, axis=1
            )
            bands = np.flatnonzero((layout.statistic == CL_GALAXY) & (layout.first == 0))
            longer = layout.take(np.r_[: len(layout), np.resize(bands, len(first))])
            layout = replace(
                longer, first=np.r_[layout.first, first], second=np.r_[layout.second, second]
            )
        if lenses:
            highest = self.k_max * matter.comoving_distance(lenses.nz.mean) * matter.H0 / 100
            bins = np.where(layout.is_lens, np.column_stack([layout.first, layout.second]), -1)
            layout = layout.take(layout.angle <= np.append(highest, np.inf)[bins].min(axis=1))
            if not layout.is_lens.any():
                raise InputError("no band of any lens bin is within it", key="lenses.k_max")
        if len(layout) > MAX_POINTS:
            raise InputError(
                f"these bins and bands give {len(layout):,} points, and the limit is "
                f"{MAX_POINTS:,}. Use fewer bands.",
                key="multipoles.count",
            )
        return layout


def binned_smail(z0: float, alpha: float, scatter: float, bins: int | Sequence[float]) -> Bins:
    """Bin a sample of n(z) ∝ z² exp(-(z / z0)^alpha) by its photo-z.

    Parameters
    ----------
    z0, alpha
        The sample's parameters. It ends at z = 4.
    scatter
        The photo-z's normal error, over 1 + z.
    bins
        A number of bins of equal counts, or their edges in photo-z.

    Returns
    -------
    Bins
        The edges may leave some of the sample out.
    """
    z = midpoints(Z_EDGES)
    parent = z**2 * np.exp((z[0] / z0) ** alpha - (z / z0) ** alpha)
    parent /= parent.sum()

    def below(photo_z: FloatArray) -> FloatArray:
        return parent * ndtr((photo_z[:, None] - z) / (scatter * (1 + z)))

    if isinstance(bins, int):
        inner = np.interp(np.arange(1, bins) / bins, below(Z_EDGES).sum(axis=1), Z_EDGES)
        bins = [-np.inf, *inner, np.inf]
    mass = np.diff(below(np.array(bins)), axis=0)
    if (share := mass.sum(axis=1)).min() < 1e-6:
        raise InputError(f"bin {share.argmin() + 1} holds no galaxies")
    return Bins(RedshiftDistribution(Z_EDGES, mass), share)


def _shift_priors(kind: str, bins: Bins, requirement: float) -> dict[str, Prior]:
    errors = enumerate((requirement * (1 + bins.nz.mean)).tolist(), start=1)
    return {f"{kind}_shift_{number}": Prior(sigma=error) for number, error in errors}
