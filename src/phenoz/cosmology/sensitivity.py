"""How a data vector, in units of its errors, responds to a change of n(z).

The modes of an ensemble are chosen to keep what such a vector can see (Giannini et al. 2025). It
may be a survey like DES Y6, the user's own two-point data, or any theory and covariance.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import gammainc

from phenoz import matter
from phenoz.arrays import FloatArray
from phenoz.cosmology.covariance import gaussian_covariance, whitening
from phenoz.cosmology.inference.fitting import Likelihood
from phenoz.cosmology.legendre import ARCMINUTE
from phenoz.cosmology.theory import CambSpectra, Theory, z_max_for
from phenoz.cosmology.theory.spectra import FixedSpectra
from phenoz.cosmology.twopoint import GAMMAT, XIP, Layout, Survey, TwoPoint
from phenoz.errors import InputError
from phenoz.nz import RedshiftDistribution

__all__ = ["Sensitivity", "data_sensitivity", "survey_sensitivity", "theory_sensitivity"]

#: DES Y6, in round numbers. Densities are per square arcminute, over all the bins.
AREA_DEG2, SOURCE_DENSITY, LENS_DENSITY, SHAPE_NOISE = 4031.0, 8.2, 0.63, 0.29
#: Those of DES's analytic sources, which stand behind a run's lenses.
SOURCE_MEANS = (0.41, 0.54, 0.85, 1.16)
SOURCE_WIDTH = 0.27
#: In arcminutes. Bins twice as wide as DES's hold the same smooth signals.
ANGLE_EDGES = np.geomspace(2.5, 250, 11)
#: DES's cuts: in arcminutes on shear, and in Mpc/h on gamma_t and w(theta).
XIP_CUT, XIM_CUT, GAMMAT_CUT, WTHETA_CUT = 5.0, 60.0, 6.0, 8.0
ALIGNMENTS = {"ia_a1": 0.3, "ia_z0": 0.3}
MAX_POINTS = 3000


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """A whitened data vector, whose squared length is a chi-square, as a function of an n(z).

    Attributes
    ----------
    description
        The data vector, in words for a report.
    jacobian
        Shape (points, bins, n_z): the derivative by the probability in each interval.
    predict
        From (batch, bins, n_z) to (batch, points), if the theory itself is known.
    """

    description: str
    jacobian: FloatArray
    predict: Callable[[FloatArray], FloatArray] | None


def theory_sensitivity(
    description: str,
    theory: Theory,
    parameters: Mapping[str, float],
    covariance: FloatArray,
    *,
    is_lens: bool,
) -> Sensitivity:
    """Return the response of a theory's points, with point masses projected out.

    Parameters
    ----------
    description
        The data vector, in words.
    theory
        Its own n(z) is where the derivatives are taken.
    parameters
        One value of each of its parameters.
    covariance
        Shape (points, points).
    is_lens
        Whether the response is to the lenses' n(z), or else to the sources'.

    Returns
    -------
    Sensitivity
        On the grid of that n(z). It has a point fewer for each point mass.
    """
    white = whitening(covariance, what=f"the covariance of {description}")
    plain = Likelihood(theory.predict, np.zeros(len(white)), white)
    white = plain.without(theory.point_mass_templates(parameters)).whitening
    key = "lens_mass" if is_lens else "source_mass"

    def predict(mass: FloatArray) -> FloatArray:
        return theory.predict(parameters, **{key: mass}) @ white.T

    jacobian = theory.nz_jacobian(parameters, only="lens" if is_lens else "source")[is_lens]
    assert jacobian is not None
    whitened = np.empty((len(white), *jacobian.shape[1:]))
    for index, slopes in enumerate(jacobian.swapaxes(0, 1)):
        own = np.flatnonzero(slopes.any(axis=1))  # A bin moves only its own points.
        whitened[:, index] = white[:, own] @ slopes[own]
    return Sensitivity(description, whitened, predict)


def data_sensitivity(
    description: str, data: TwoPoint, parameters: Mapping[str, float], *, is_lens: bool
) -> Sensitivity:
    """Return the response of a data vector's points, by CAMB with halofit.

    Parameters
    ----------
    description
        The data vector, in words.
    data
        The points within the scale cuts, with their covariance and n(z). The values are not used.
    parameters
        One value of each of the theory's parameters.
    is_lens
        Whether the response is to the lenses' n(z), or else to the sources'.

    Returns
    -------
    Sensitivity
        As from `theory_sensitivity`.
    """
    if data.covariance is None:
        raise InputError(f"{description} has no covariance")
    spectra = CambSpectra("halofit", z_max_for(data.sources, data.lenses))
    theory = Theory(data.layout, data.sources, data.lenses, spectra, reference=parameters)
    return theory_sensitivity(description, theory, parameters, data.covariance, is_lens=is_lens)


def survey_sensitivity(
    nz: RedshiftDistribution,
    *,
    is_lens: bool,
    area_deg2: float | None = None,
    density: FloatArray | None = None,
    shape_noise: FloatArray | None = None,
) -> Sensitivity:
    """Return the response of 3x2pt to lenses, or of shear to sources, in a survey like DES Y6.

    It uses Limber's approximation, a bundled halofit spectrum at Ωm = 0.315 and a Gaussian
    covariance, so it needs no extra. These are a run's defaults for choosing its modes.

    | | Sources | Lenses |
    |---|---|---|
    | Data | ξ± | 3×2pt, with point masses projected out |
    | Smallest scales | 5 arcmin for ξ+, 60 for ξ− | Also 6 Mpc/h for γt, 8 for w(θ) |
    | Largest scale | 250 arcmin | The same |
    | Default area | 4,031 deg² | The same |
    | Default density, in all | 8.2 per arcmin² | 0.63 per arcmin² |
    | Default shape noise | 0.29 | 0.29 |
    | Alignments' amplitude | 0.3 | 0.3 |

    Lenses have a bias of 1.3 over the growth factor. Behind them are 8.2 sources per arcmin², in
    four gamma distributions of width 0.27 at z = 0.41, 0.54, 0.85 and 1.16.

    Parameters
    ----------
    nz
        The sample's n(z).
    is_lens
        Whether it is of lenses, which then have sources like DES Y6's behind them.
    area_deg2
        The area, in square degrees. This and the rest are by default DES Y6's.
    density
        Shape (bins,): effective galaxies per square arcminute.
    shape_noise
        Shape (bins,): the scatter of one component of the sources' ellipticity.

    Returns
    -------
    Sensitivity
        On the grid of `nz`, for the points within DES's scale cuts.

    Raises
    ------
    InputError
        If no point of the lenses passes the cuts, or there are over 3,000 points, as with over 21
        source bins. A run then skips its modes and says so.
    """
    sources, lenses = (_analytic_sources(), nz) if is_lens else (nz, None)
    area = area_deg2 or AREA_DEG2
    if density is None:
        density = np.full(nz.n_bins, (LENS_DENSITY if is_lens else SOURCE_DENSITY) / nz.n_bins)
    if is_lens or shape_noise is None:
        shape_noise = np.full(sources.n_bins, SHAPE_NOISE)
    parameters = dict(ALIGNMENTS)
    if is_lens:
        behind = np.full(sources.n_bins, SOURCE_DENSITY / sources.n_bins)
        survey = Survey(area, behind, shape_noise, density)
        biases = 1.3 / matter.growth(nz.mean)
        parameters |= {f"bias_{n}": bias for n, bias in enumerate(biases.tolist(), start=1)}
    else:
        survey = Survey(area, density, shape_noise, np.empty(0))

    layout, spectra = _layout(sources, lenses), FixedSpectra(z_max_for(sources, lenses))
    theory = Theory(layout, sources, lenses, spectra, reference={}, non_limber=False, rsd=False)
    covariance = gaussian_covariance(layout, partial(theory.angular_spectra, parameters), survey)
    probe = "3×2pt with sources like those of DES Y6" if is_lens else "cosmic shear"
    sample = f"{density.sum():.3g} {'lenses' if is_lens else 'sources'} per arcmin²"
    size = f"{area:,.0f}" if area >= 100 else f"{area:.3g}"
    description = f"{probe}, on {size} deg² with {sample}" + " (DES Y6's area)" * (not area_deg2)
    return theory_sensitivity(description, theory, parameters, covariance, is_lens=is_lens)


def _analytic_sources() -> RedshiftDistribution:
    """Return gamma distributions of the given means and width."""
    z_edges, mean = np.linspace(0, 2, 41), np.array(SOURCE_MEANS)[:, None]
    below = gammainc((mean / SOURCE_WIDTH) ** 2, z_edges * mean / SOURCE_WIDTH**2)
    return RedshiftDistribution(z_edges, np.diff(below))


def _layout(sources: RedshiftDistribution, lenses: RedshiftDistribution | None) -> Layout:
    layout = Layout.of(ANGLE_EDGES, sources=sources.n_bins, lenses=lenses.n_bins if lenses else 0)
    smallest = np.where(layout.statistic == XIP, XIP_CUT, XIM_CUT)
    if lenses is not None:
        on_lenses = layout.is_lens[:, 0]
        distance = matter.comoving_distance(lenses.mean)[layout.first[on_lenses]] * matter.H0 / 100
        length = np.where(layout.statistic[on_lenses] == GAMMAT, GAMMAT_CUT, WTHETA_CUT)
        smallest[on_lenses] = length / distance / ARCMINUTE
    layout = layout.take(layout.angle >= smallest)
    if lenses is not None and not layout.bins_in_use[1].size:
        raise InputError("the lenses are too near for any angle to pass DES's scale cuts")
    if len(layout) > MAX_POINTS:
        raise InputError(
            f"so many bins give {len(layout):,} points of data, over the default survey's limit of "
            f"{MAX_POINTS:,}. Give modes.data or modes.jacobian"
        )
    return replace(layout, pairs_kept=np.ones(len(layout)))  # It has no edges, however small.
