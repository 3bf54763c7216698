"""Correcting n(z) for blending, with the measurements of image simulations.

A blended galaxy responds to shear at its neighbour's redshift. So lensing needs n_γ(z), the
response of a bin's mean shape to shear at z, whose integral is 1 + m. It is modelled as
n_γ = (1 + F) n + G. F and G are Gaussian processes, and the measurements are linear in them, so
their posterior is normal. They are fitted on the simulations' n(z), and applied to the data's.
"""

from dataclasses import dataclass, fields

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import chdtrc

from phenoz.arrays import FloatArray, IntArray
from phenoz.errors import InputError
from phenoz.nz import (
    LEVELS,
    Ensemble,
    RedshiftDistribution,
    made_positive,
    rebinning,
    representative,
    share_below,
    summaries,
)
from phenoz.seeds import Stream, stream_seed

#: The prior's deviation of F, and of G as a share of the neighbours' n(z).
F_SIGMA, G_SIGMA = 0.1, 0.05
#: Half the neighbours are like the sources. The rest are fainter, with this factor on redshifts.
FAINT_STRETCH = 2.0
#: The distance in redshift over which F and G are correlated.
CORRELATION_LENGTH = 0.3
#: The factors by which the prior may be widened. The one that best predicts the data is taken.
WIDENINGS = np.geomspace(1, 4, 9)
#: A response this far from its slice's share of n(z) is some other quantity, such as m.
MAX_EXCESS = 0.5


@dataclass(frozen=True, eq=False)
class ImageSimulations:
    """Each source bin's response to shear in slices of redshift, from image simulations.

    A *point* is one bin's response to one slice. A run's ``blending.path`` may name an .npz file,
    from `numpy.savez`, with the attributes below as arrays. In the file, ``nz`` has shape (bins,
    intervals) and holds densities of any normalisation, and ``z_edges``, of shape (intervals + 1,),
    gives their grid in true redshift. Make that grid as fine as you can.

    `z_high` may be infinite. Simulations that share their galaxies are correlated, so give the
    whole `covariance`.

    Attributes
    ----------
    nz
        The true n(z) of the simulated bins, weighted as the data's is.
    bin
        Shape (points,): the bin that each measurement is of, from 0.
    z_low, z_high
        Shape (points,): the ends of the slice that was sheared. Slices may overlap.
    response
        Shape (points,): the bin's measured shear over the shear that was applied. For a slice that
        holds every galaxy, it is 1 + m.
    covariance
        Shape (points, points): that of `response`.

    Raises
    ------
    InputError
        If the arrays do not fit together, or cannot be what they are named.
    """

    nz: RedshiftDistribution
    bin: IntArray
    z_low: FloatArray
    z_high: FloatArray
    response: FloatArray
    covariance: FloatArray

    def __post_init__(self) -> None:
        points = np.size(self.response)
        for name in (field.name for field in fields(self)[1:]):
            values, shape = (
                np.asarray(getattr(self, name)),
                (points,) * (1 + (name == "covariance")),
            )
            if values.shape != shape:
                raise InputError(f"{name} has shape {values.shape}, and needs {shape}")
            if not np.all(np.isfinite(values) | ((name == "z_high") & (values > 0))):
                raise InputError(f"{name} holds a value that is not finite")
            object.__setattr__(self, name, values)
        if set(self.bin.tolist()) != set(range(self.nz.n_bins)):
            raise InputError(
                f"bin must number the {self.nz.n_bins} bins of nz from 0, and each needs a response"
            )
        object.__setattr__(self, "bin", self.bin.astype(np.int64))
        if np.any(self.z_low >= self.z_high):
            raise InputError("each z_low must be below its z_high")
        asymmetry = np.abs(self.covariance - self.covariance.T).max()
        if asymmetry > 1e-6 * self.covariance.max() or np.linalg.eigvalsh(self.covariance)[0] <= 0:
            raise InputError("covariance must be symmetric and positive definite")
        worst = np.abs(self.excess).argmax()
        if abs(self.excess[worst]) > MAX_EXCESS:
            raise InputError(
                f"response[{worst}] is {self.response[worst]:.3g}, and its slice holds "
                f"{self.response[worst] - self.excess[worst]:.3g} of its bin. Give the measured "
                "shear over the applied one, which is near that share, and not m."
            )

    @property
    def in_slice(self) -> FloatArray:
        """The share of each interval of `nz` in each measurement's slice: shape (points, n_z)."""
        low, high = (share_below(self.nz.z_edges, z) for z in (self.z_low, self.z_high))
        return (high - low).T

    @property
    def excess(self) -> FloatArray:
        """Each `response` less what it would be without blending, of shape (points,)."""
        return self.response - np.sum(self.in_slice * self.nz.mass[self.bin], axis=1)

    def require_bins(self, count: int) -> None:
        """Raise `InputError` unless the simulations have `count` bins."""
        if count != self.nz.n_bins:
            raise InputError(
                f"the image simulations have {self.nz.n_bins} bins, and the n(z) has {count}. "
                "They must be of its own survey and bins."
            )


@dataclass(frozen=True, eq=False)
class Blended:
    """An n(z) and its ensemble, corrected for blending. `correct_blending` makes one.

    Attributes
    ----------
    nz
        The estimate of n_γ, normalised.
    ensemble
        Its draws, normalised, each with its `m`. The moments are those of the stored draws.
    shift
        Shape (bins,): what the correction added to the estimate's mean redshifts.
    variance
        Shape (2, bins): that of the means and of the widths σ68, from the correction alone.
    points, chi2_before, chi2
        The number of measurements, and their χ² without the correction and with it.
    """

    nz: RedshiftDistribution
    ensemble: Ensemble
    shift: FloatArray
    variance: FloatArray
    points: int
    chi2_before: float
    chi2: float

    @property
    def p_value(self) -> float:
        """The chance of a larger `chi2` with as many degrees of freedom as `points`."""
        return float(chdtrc(self.points, self.chi2))


def correct_blending(
    nz: RedshiftDistribution, ensemble: Ensemble, simulations: ImageSimulations, *, seed: int = 1
) -> Blended:
    """Turn a source sample's n(z) into its response to shear at each redshift, n_γ(z).

    The model is n_γ = (1 + F) n + G. F(z) changes the response of a bin's own galaxies, and G(z) is
    the response to their neighbours. Both have normal priors, with a Gaussian correlation of length
    0.3 in z. F has a deviation of 0.1, and G has 0.05 times the neighbours' n(z). Half of that n(z)
    is the mean of the simulated bins. The other half is the same at twice the redshift, since most
    neighbours are fainter than the sources. Both priors are widened by up to four times, if that
    predicts the measurements better.

    Each stored draw of n(z) gets one draw of F and G. It is then normalised, and keeps its integral
    less one as its shear bias m. Clustering measures n and not n_γ, so it must come first.

    The measurements are linear in F and G, so their posterior is normal. They are fitted on the
    simulations' n(z), so that its differences from the data's do not matter. Where a corrected n(z)
    dips below zero, it is clipped and tilted back to its mean. As in DES's analyses, n_γ then
    serves for intrinsic alignments too.

    In a run, only the stored draws are corrected, so the ensemble's size is at most 1,000.
    `phenoz.realizations` and the score against ``wide.truth`` stay uncorrected. The joint prior on
    m and n(z) is exported in three ways:

    - For CosmoSIS, each treatment sets ``m1``, ``m2``... in ``shear_calibration_parameters``, for
      the module ``shear_m_bias``. Under ``fixed`` and ``hyperrank`` they are independent of n(z).
    - sacc has no object for m. The metadata ``source_shift_with_m``,
      ``source_shift_stretch_with_m`` and ``source_modes_with_m`` are JSON, with the ``mean`` and
      ``covariance`` of each object's parameters and then m.
    - In twopoint FITS from ``phenoz export --into``, the table ``nz_source_prior`` gains the rows
      ``m1``, ``m2``...

    Parameters
    ----------
    nz
        The estimate, which gets the best fit of F and G.
    ensemble
        Its draws, on the same evenly spaced grid. Any of G beyond the grid joins its ends.
    simulations
        Measurements of the same survey and bins.
    seed
        Fixes the draws of F and G.

    Returns
    -------
    Blended
        The corrected estimate and ensemble, and how well the model fits.

    Raises
    ------
    InputError
        If the bins or the grids differ, or the ensemble is already corrected.
    """
    simulations.require_bins(nz.n_bins)
    if ensemble.mean.shape != nz.mass.shape or not np.allclose(ensemble.z_edges, nz.z_edges):
        raise InputError("it must have the bins and the redshift grid of nz", key="ensemble")
    if ensemble.m is not None:
        raise InputError("it is already corrected for blending", key="ensemble")
    rng = np.random.default_rng(stream_seed(seed, Stream.BLENDING))
    best, drawn, chi2_before, chi2 = _fit(simulations, len(ensemble.draws), rng)
    z_edges, simulated = nz.z_edges, simulations.nz
    f_basis, g_basis = _basis(simulated, nz.z_mid), _g_basis(simulated)
    g_basis = g_basis @ rebinning(simulated.z_edges, z_edges)

    def corrected(mass: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        f, g = np.moveaxis(weights, -2, 0)
        response = (1 + F_SIGMA * f @ f_basis) * mass + g @ g_basis
        total = response.sum(axis=-1)
        return response / total[..., None], total - 1

    estimate = RedshiftDistribution(z_edges, made_positive(z_edges, corrected(nz.mass, best)[0]))
    draws, m = corrected(representative(ensemble), drawn)
    return Blended(
        nz=estimate,
        ensemble=_ensemble(ensemble, made_positive(z_edges, draws), m),
        shift=estimate.mean - nz.mean,
        variance=summaries(z_edges, corrected(nz.mass, drawn)[0]).var(axis=0, ddof=1),
        points=len(simulations.response),
        chi2_before=chi2_before,
        chi2=chi2,
    )


def _basis(simulated: RedshiftDistribution, z: FloatArray) -> FloatArray:
    """Return bumps, of shape (bumps, redshifts), that standard normal weights make a process of.

    It has unit variance and a Gaussian correlation, and is flat beyond the `simulated` redshifts.
    """
    low, high = simulated.z_edges[[0, -1]]
    reach = 2 * CORRELATION_LENGTH
    centres = np.arange(low - reach, high + reach, CORRELATION_LENGTH / 2)
    bumps = np.exp(-(((np.clip(z, low, high) - centres[:, None]) / CORRELATION_LENGTH) ** 2))
    return bumps / np.linalg.norm(bumps, axis=0)


def _g_basis(simulated: RedshiftDistribution) -> FloatArray:
    """Return G's mass for each weight, of shape (bumps, n_z)."""
    z_edges, sources = simulated.z_edges, simulated.mass.mean(axis=0)
    distant = sources @ np.diff(share_below(FAINT_STRETCH * z_edges, z_edges), axis=1)
    return G_SIGMA * _basis(simulated, simulated.z_mid) * (sources + distant) / 2


def _fit(
    simulations: ImageSimulations, size: int, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray, float, float]:
    """Return the best weights of F and G, `size` posterior draws, and χ² before and after.

    The weights have shape (bins, 2, bumps).
    """
    nz, in_slice, points = simulations.nz, simulations.in_slice, len(simulations.response)
    f = (in_slice * nz.mass[simulations.bin]) @ (F_SIGMA * _basis(nz, nz.z_mid)).T
    design = np.zeros((points, nz.n_bins, 2, f.shape[1]))
    design[np.arange(points), simulations.bin] = np.stack([f, in_slice @ _g_basis(nz).T], axis=1)
    factor = np.linalg.cholesky(simulations.covariance)
    excess = solve_triangular(factor, simulations.excess, lower=True)
    whitened = solve_triangular(factor, design.reshape(points, -1), lower=True)

    # Along the singular vectors, the weights and the measurements are independent pairs.
    left, singular, right = np.linalg.svd(whitened, full_matrices=False)
    measured, variances = excess @ left, 1 + (WIDENINGS[:, None] * singular) ** 2
    chosen = np.argmin(np.sum(measured**2 / variances + np.log(variances), axis=1))
    width, variance = WIDENINGS[chosen], variances[chosen]
    best = (width**2 * singular * measured / variance) @ right
    normal = rng.standard_normal((size, len(best)))
    normal -= normal.mean(axis=0)
    drawn = best + width * (normal - (normal @ right.T * (1 - variance**-0.5)) @ right)
    shape, residual = design.shape[1:], excess - whitened @ best
    chi2_before, chi2 = float(excess @ excess), float(residual @ residual)
    return best.reshape(shape), drawn.reshape(size, *shape), chi2_before, chi2


def _ensemble(before: Ensemble, draws: FloatArray, m: FloatArray) -> Ensemble:
    """Return the moments of `draws`, on the grids of the ensemble that they were `before`."""
    z_edges, size = before.z_edges, len(draws)
    coarse, statistics = (
        draws @ rebinning(z_edges, before.covariance_edges),
        summaries(z_edges, draws),
    )
    return Ensemble(
        z_edges=z_edges,
        size=size,
        mean=draws.mean(axis=0),
        covariance_edges=before.covariance_edges,
        covariance=np.cov(coarse.reshape(size, -1), rowvar=False),
        draws=draws.astype(np.float32),
        summary_mean=statistics.mean(axis=0),
        summary_covariance=np.cov(statistics.reshape(size, -1), rowvar=False),
        summary_quantiles=np.quantile(statistics, LEVELS, axis=0),
        m=m,
    )
